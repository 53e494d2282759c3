//! What names mean at a place in a spec.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use trafspec_grammar::tree::{self, Block, Definition, Name, Search};
use trafspec_ir::program::Dut;
use trafspec_ir::source::Span;

use crate::failure::Outcome;
use crate::value::{Given, Member, Value};

#[derive(Clone)]
pub(crate) struct Scope<'a> {
    file: u32,
    /// An index into `Compiler::tables`: 0 for the top level, else a test's own names, which come first.
    pub table: usize,
    /// Function parameters and `for` variables, innermost last.
    pub locals: Rc<Vec<(&'a str, Value)>>,
}

impl<'a> Scope<'a> {
    pub(crate) fn of_file(file: u32) -> Self {
        Self { file, table: 0, locals: Rc::default() }
    }

    pub(crate) fn span(&self, span: tree::Span) -> Span {
        Span { file: self.file, start: span.start as u32, end: span.end as u32 }
    }

    pub(crate) fn bind(&mut self, name: &'a Name, value: Value) {
        Rc::make_mut(&mut self.locals).push((&name.text, value));
    }

    pub(crate) fn local(&self, name: &str) -> Option<&Value> {
        self.locals.iter().rev().find(|(local, _)| *local == name).map(|(_, value)| value)
    }

    /// The same file, with the names of another table and no variables.
    pub(crate) fn in_table(&self, table: usize) -> Self {
        Self { table, ..Self::of_file(self.file) }
    }
}

/// The declarations of the top level, of one test, or of one round of a search.
#[derive(Default)]
pub(crate) struct Table<'a> {
    pub values: HashMap<&'a str, DeclarationId>,
    /// Functions and headers have a namespace of their own.
    pub functions: HashMap<&'a str, DeclarationId>,
    /// So have trials, so that one may be named after what it sends.
    pub trials: HashMap<&'a str, Span>,
    /// And probes, so that one may be named like the param that it is compared with.
    pub probes: HashSet<&'a str>,
    pub dut: Option<Dut>,
    /// For a round of a search, the table of the test or round that holds it. Otherwise 0, which is the top level.
    pub outer: usize,
}

impl<'a> Table<'a> {
    /// Takes in the names of the table around it, except those that it has declared itself.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        for (&name, &id) in &outer.values {
            self.values.entry(name).or_insert(id);
        }
        for (&name, &id) in &outer.functions {
            self.functions.entry(name).or_insert(id);
        }
        for (&name, &span) in &outer.trials {
            self.trials.entry(name).or_insert(span);
        }
        self.probes.extend(&outer.probes);
    }

    pub(crate) fn names(&self) -> usize {
        self.values.len() + self.functions.len() + self.trials.len() + self.probes.len()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DeclarationId(pub usize);

pub(crate) struct Declaration<'a> {
    pub name: &'a Name,
    pub form: DeclarationKind<'a>,
    pub scope: Scope<'a>,
    pub value: Lazy<Value>,
}

#[derive(Clone, Copy)]
pub(crate) enum DeclarationKind<'a> {
    Let(&'a Definition),
    Function(&'a Definition),
    Param(&'a Definition),
    Block(&'a Block),
    /// The name of a search, outside its block.
    Search(&'a Search),
    /// The value, or its failure, was known when the name was declared.
    Given,
}

/// Declarations come in any order, so each is evaluated when it is first needed.
#[derive(Clone, Default)]
pub(crate) enum Lazy<T> {
    #[default]
    Waiting,
    Running,
    Done(Outcome<T>),
}

/// Attributes are evaluated one by one, so two blocks may read each other's.
pub(crate) struct MemberState<'a> {
    pub block: &'a Block,
    pub scope: Scope<'a>,
    /// An attribute was unreadable, unknown or repeated, so one that seems to be missing may not be.
    pub flawed: bool,
    pub base: Lazy<Option<Rc<Member>>>,
    pub values: Vec<Lazy<Given>>,
}
