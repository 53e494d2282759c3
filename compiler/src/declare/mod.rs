//! Declarations, and the program that they add up to. Each kind of block has a module.

mod block;
mod dut;
mod family;
mod flow;
mod header;
mod include;
mod listen;
mod param;
mod port;
mod replay;
mod steps;
mod stream;
mod switching;
mod translation;
mod unused;

use std::collections::HashSet;

pub(crate) use dut::FUNCTIONS;
pub(crate) use steps::FUNCTIONS as STEP_FUNCTIONS;
pub(crate) use stream::size as stream_size;
pub(crate) use switching::FUNCTIONS as SWITCHING_FUNCTIONS;
use trafspec_grammar::tree::{Block, BlockKind, Definition, ItemKind, Name};
use trafspec_ir::program::Program;
use trafspec_ir::source::Span;
pub(crate) use translation::FUNCTIONS as TRANSLATION_FUNCTIONS;

use crate::eval::{Compiler, MAX_VARIABLES};
use crate::failure::{Failure, Outcome, error};
use crate::scope::{Declaration, DeclarationId, DeclarationKind, Lazy, Scope};
use crate::value::Value;

impl<'a> Compiler<'a> {
    /// As much of the program as compiles, so that the IR can add its problems to the errors found here.
    pub(crate) fn program(&mut self) -> Option<Program> {
        self.declare_top_level();
        self.check_settings();
        let params = self.params();
        let ports = self.lower_ports();
        self.complete_declarations(0);
        let mut tests = Vec::new();
        let mut test_names = std::collections::HashMap::new();
        for (file, item) in self.files.items() {
            let scope = Scope::of_file(file);
            match &item.kind {
                ItemKind::Expect(expect) => self.check_now(expect, &scope),
                ItemKind::Test(test) => {
                    let span = scope.span(test.name.span);
                    if let Some(first) = test_names.insert(&test.name.text, span) {
                        let message = format!("there are two tests named `{}`", test.name.text);
                        self.report.add(error(span, message).at(first, "the first"));
                    } else {
                        tests.extend(self.tests(test, &scope));
                    }
                }
                _ => {}
            }
        }
        if self.has_given_up() {
            return None;
        }
        let mut program = Program {
            format: Program::FORMAT,
            sources: self.files.sources.clone(),
            params,
            ports: ports.ok()?,
            traffic: std::mem::take(&mut self.traffic),
            listens: std::mem::take(&mut self.listens),
            tests,
        };
        program.format = program.least_format();
        program.problems().into_iter().for_each(|problem| self.report.add(problem));
        if !self.report.has_errors() {
            self.warn_of_unused(&program);
        }
        Some(program)
    }

    pub(crate) fn declare_top_level(&mut self) {
        let mut broken = Vec::new();
        for (file, item) in self.files.items() {
            let scope = Scope::of_file(file);
            match &item.kind {
                ItemKind::Let(definition) => self.declare_let(definition, &scope),
                ItemKind::Param(definition) => {
                    self.declare(&definition.name, DeclarationKind::Param(definition), &scope)
                }
                ItemKind::Block(block) => self.declare_block(block, &scope),
                ItemKind::Broken(Some(name)) => broken.push((name, scope)),
                _ => {}
            }
        }
        broken.into_iter().for_each(|(name, scope)| self.declare_failed(name, &scope));
        self.choose_included_defaults();
    }

    pub(crate) fn name_span(&self, id: DeclarationId) -> Span {
        let declaration = &self.declarations[id.0];
        declaration.scope.span(declaration.name.span)
    }

    pub(crate) fn declare_let(&mut self, definition: &'a Definition, scope: &Scope<'a>) {
        let Some(parameters) = &definition.parameters else {
            return self.declare(&definition.name, DeclarationKind::Let(definition), scope);
        };
        match self.check_variables(parameters.iter().map(|parameter| &parameter.name), scope) {
            Ok(()) => self.declare(&definition.name, DeclarationKind::Function(definition), scope),
            Err(_) => self.declare_failed(&definition.name, scope),
        }
    }

    pub(crate) fn declare_block(&mut self, block: &'a Block, scope: &Scope<'a>) {
        self.declare(&block.name, DeclarationKind::Block(block), scope);
    }

    fn check_variables(&mut self, names: impl Iterator<Item = &'a Name>, scope: &Scope) -> Outcome<()> {
        let mut seen = HashSet::new();
        for name in names {
            let message = match seen.insert(&name.text) {
                false => format!("`{}` is named twice", name.text),
                true if seen.len() > MAX_VARIABLES => format!("the limit is {MAX_VARIABLES} names here"),
                true => continue,
            };
            self.report.add(error(scope.span(name.span), message));
            return Err(Failure::Reported);
        }
        Ok(())
    }

    pub(crate) fn declare(&mut self, name: &'a Name, form: DeclarationKind<'a>, scope: &Scope<'a>) {
        let id = DeclarationId(self.declarations.len());
        let table = &mut self.tables[scope.table];
        let is_function = matches!(
            form,
            DeclarationKind::Function(_) | DeclarationKind::Block(Block { kind: BlockKind::Header, .. })
        );
        let first =
            *(if is_function { &mut table.functions } else { &mut table.values }).entry(&name.text).or_insert(id);
        if first == id {
            self.declarations.push(Declaration { name, form, scope: scope.clone(), value: Lazy::Waiting });
        } else {
            let first = &mut self.declarations[first.0];
            let problem = error(scope.span(name.span), format!("`{}` is declared twice", name.text));
            self.report
                .add(problem.at(first.scope.span(first.name.span), "first declared here").help("rename one of them"));
            // Nobody knows which of the two a use means.
            (first.form, first.value) = (DeclarationKind::Given, Lazy::Done(Err(Failure::Reported)));
        }
    }

    /// Declares a name whose value is known, such as a variable of a family of tests.
    pub(crate) fn declare_given(&mut self, name: &'a Name, value: Value, scope: &Scope<'a>) {
        let id = self.declarations.len();
        self.declare(name, DeclarationKind::Given, scope);
        if let Some(declaration) = self.declarations.get_mut(id) {
            declaration.value = Lazy::Done(Ok(value));
        }
    }

    /// Makes every use of a name fail in silence, because its declaration has been reported.
    pub(crate) fn declare_failed(&mut self, name: &'a Name, scope: &Scope<'a>) {
        let id = DeclarationId(self.declarations.len());
        self.declarations.push(Declaration {
            name,
            form: DeclarationKind::Given,
            scope: scope.clone(),
            value: Lazy::Waiting,
        });
        let table = &mut self.tables[scope.table];
        table.values.entry(&name.text).or_insert(id);
        table.functions.entry(&name.text).or_insert(id);
    }

    /// Evaluates the declarations from number `first` on, used or not, and lowers their traffic and device.
    pub(crate) fn complete_declarations(&mut self, first: usize) {
        for at in first..self.declarations.len() {
            let declaration = &self.declarations[at];
            let (form, span) = (declaration.form, declaration.scope.span(declaration.name.span));
            let table = declaration.scope.table;
            if let (Ok(value), DeclarationKind::Block(_)) = (self.force(DeclarationId(at), span), form) {
                for member in block::members_in(&value) {
                    match member.kind {
                        _ if self.has_given_up() => {}
                        BlockKind::Stream | BlockKind::Flow | BlockKind::Replay => self.lower_traffic(&member),
                        BlockKind::Listen => self.lower_listen(&member),
                        BlockKind::Dut => self.lower_dut(&member, table),
                        _ => {}
                    }
                }
            }
        }
    }
}
