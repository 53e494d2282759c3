//! The call whose arguments are being typed.

use super::definition::comment_on;
use super::index::{Meaning, SymbolKind};
use super::signature::Signature;
use super::typing::Typing;
use crate::Input;
use crate::scope::DeclarationKind;

pub struct CallHelp {
    pub name: String,
    /// Each is as its declaration has it, so with its default if it has one.
    pub parameters: Vec<String>,
    /// This is the index of the parameter that the cursor's argument is for, if that is known.
    pub active: Option<usize>,
    /// These are the lines of the comment on its declaration.
    pub comment: Vec<String>,
}

pub fn call_help(input: &Input, offset: usize) -> Option<CallHelp> {
    let typing = Typing::at(input.text, offset).filter(|typing| !typing.is_quoted())?;
    let call = typing.call()?;
    let text = typing.mended();
    super::at_offset(&Input { text: &text, ..*input }, typing.word.start, |compiler, place| {
        compiler.declare_top_level();
        let scope = compiler.enter(place);
        let signature =
            if call.is_method { Signature::of_method(call.name) } else { compiler.signature(call.name, &scope) }?;
        let mut parameters = signature.parameters();
        let active = match call.label {
            Some(label) => parameters.iter().position(|name| name == label),
            // A header takes its fields only by name.
            None if matches!(signature, Signature::Header(_)) => None,
            None => Some(call.position).filter(|&position| position < parameters.len()),
        };
        let mut comment = Vec::new();
        if let Some(id) = compiler.find_function(call.name, &scope).filter(|_| !call.is_method) {
            let declaration = &compiler.declarations[id.0];
            let declared = Meaning::Declared(SymbolKind::Function, declaration.scope.span(declaration.name.span));
            comment = comment_on(compiler.files, declared);
            if let DeclarationKind::Function(function) = declaration.form {
                for (shown, parameter) in parameters.iter_mut().zip(function.parameters.iter().flatten()) {
                    let Some(default) = &parameter.default else { continue };
                    let default = compiler.files.text(declaration.scope.span(default.span));
                    *shown += &format!(" = {}", trafspec_grammar::on_one_line(default).trim_end());
                }
            }
        }
        Some(CallHelp { name: call.name.to_owned(), parameters, active, comment })
    })
}
