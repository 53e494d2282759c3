//! The parameters of whatever can be called, from the tables and the code that check a call.

use std::cell::RefCell;

use trafspec_ir::program::Header;
use trafspec_ir::source::Span;
use trafspec_wire::Protocol;

use crate::eval::{Arguments, Compiler};
use crate::scope::{DeclarationKind, Scope};
use crate::value::Value;
use crate::vocabulary::procedure_parameters;

pub(super) enum Signature {
    Header(Header),
    Function(Vec<String>),
    Procedure(Vec<String>),
}

impl Signature {
    /// For a call that follows a dot.
    pub fn of_method(name: &str) -> Option<Self> {
        let parameters: &[&str] = match name {
            "at" | "link" => &["port"],
            "step" => &["number"],
            "during" => &["from", "to"],
            "where" | "arrived" => &["pattern"],
            "each" | "distinct" => &["field", "…"],
            "class" => &["dscp"],
            "action" => &["name"],
            _ => return None,
        };
        Some(Self::Function(parameters.iter().map(|&parameter| parameter.to_owned()).collect()))
    }

    pub fn parameters(&self) -> Vec<String> {
        match self {
            Self::Header(header) => header.argument_names().into_iter().map(str::to_owned).collect(),
            Self::Function(names) | Self::Procedure(names) => names.clone(),
        }
    }

    pub fn show(&self, name: &str) -> String {
        let parameters = self.parameters();
        format!("{name}({})", parameters.join(", "))
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn signature(&mut self, name: &str, scope: &Scope<'a>) -> Option<Signature> {
        if let Some(id) = self.find_function(name, scope) {
            if let DeclarationKind::Function(definition) = self.declarations[id.0].form {
                let names = definition.parameters.iter().flatten().map(|parameter| parameter.name.text.clone());
                return Some(Signature::Function(names.collect()));
            }
            let Value::Header(header) = self.force(id, Span::default()).ok()? else { return None };
            return Some(Signature::Header(Header::Custom(header)));
        }
        if let Some(protocol) = Protocol::from_name(name) {
            return Some(Signature::Header(Header::Standard(protocol)));
        }
        if name == "bits" {
            return Some(Signature::Function(["width", "default", "computed"].map(str::to_owned).to_vec()));
        }
        if let Some((_, names)) = procedure_parameters().find(|(known, _)| *known == name) {
            return Some(Signature::Procedure(names.into_iter().map(str::to_owned).collect()));
        }
        let (_, builtin) = self.builtins().find(|(known, _)| *known == name)?;
        // A built-in function names its parameters only as it takes them, so it is called with none.
        let asked = RefCell::default();
        let made =
            builtin(self, &Arguments { function: name, span: Span::default(), list: Vec::new(), asked: Some(&asked) });
        // `client` and `server` take any number of flags, so they read their arguments for themselves.
        Some(Signature::Function(match made {
            Ok(Value::Step(_)) => vec!["flags".to_owned(), "size".to_owned(), "options".to_owned()],
            _ => asked.take(),
        }))
    }
}
