//! Declared things, their families, and the names that their indices give them.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use trafspec_grammar::tree::BlockKind;
use trafspec_ir::source::Span;
use trafspec_ir::units::Unit;

use super::{Value, join};
use crate::failure::{Fail, Outcome, error};

/// An index with more parts than this would make an unreadable name.
const MAX_INDEX_WEIGHT: usize = 64;

const MAX_LABEL_CHARS: usize = 200;

/// A declared thing, alone or in a family.
pub(crate) struct Member {
    pub kind: BlockKind,
    /// `p[3]`
    pub name: String,
    /// `p-3`
    pub slug: String,
    /// Of the name in its declaration.
    pub span: Span,
    /// An index into `Compiler::members`.
    pub state: usize,
    /// Its index among the program's ports or traffic. A stream that failed to compile never gets one.
    pub lowered: Cell<Option<usize>>,
}

pub(crate) struct Family {
    pub kind: BlockKind,
    pub name: String,
    pub members: Vec<Value>,
    by_key: HashMap<String, usize>,
}

impl Family {
    pub(crate) fn new(kind: BlockKind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), members: Vec::new(), by_key: HashMap::new() }
    }

    pub(crate) fn add(&mut self, key: String, member: Value) {
        self.by_key.insert(key, self.members.len());
        self.members.push(member);
    }

    pub(crate) fn member(&self, indices: &[Value], span: Span) -> Outcome<Value> {
        if let Some(at) = self.by_key.get(&join(indices, ",", Value::key)) {
            return Ok(self.members[*at].clone());
        }
        let help = match &self.members[..] {
            [] => "this family is empty".to_owned(),
            [only] => format!("its one member is `{only}`"),
            [first, .., last] => format!("its members run from `{first}` to `{last}`"),
        };
        error(span, format!("there is no `{}[{}]`", self.name, join(indices, ", ", Value::label))).help(help).fail()
    }
}

impl Value {
    /// Equal for equal values, and only for those. Charge the weight first.
    pub(crate) fn key(&self) -> String {
        match (self, self.quantity(), self.items()) {
            (_, Some(number), _) if number.unit.is_scalar() || number.value.is_zero() => number.value.to_string(),
            (_, Some(rate), _) if rate.unit.is_per_second() => format!("{}/s", rate.value),
            (_, Some(quantity), _) => format!("{}{:?}", quantity.value, quantity.unit),
            (_, _, Some(items)) => format!("[{}]", join(items, ",", Self::key)),
            (Self::Member(member), ..) => format!("@{}", member.state),
            (Self::Generator(sequence), ..) => format!("{:?}", sequence.generator),
            (Self::Packet(packet), ..) => format!("{:p}", Rc::as_ptr(packet)),
            (Self::Pending(pending), ..) => format!("{:p}", Rc::as_ptr(pending)),
            (Self::Fill(ratio), ..) => format!("fill{ratio}"),
            _ => self.to_string(),
        }
    }

    /// As an index in a member's name. It has no thousands separators, which would read as more indices.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::Quantity(size) if size.unit == Unit::Size => format!("{}B", size.value),
            Self::Quantity(quantity) => quantity.to_string().replace(',', ""),
            Self::List(list) if list.weight > MAX_INDEX_WEIGHT => format!("list of {}", list.items.len()),
            Self::List(list) => format!("[{}]", join(&list.items, ", ", Self::label)),
            _ => self.to_string().chars().take(MAX_LABEL_CHARS).collect(),
        }
    }

    /// As part of a file name.
    pub(crate) fn slug(&self) -> String {
        match self {
            Self::List(list) if list.items.is_empty() => "none".to_owned(),
            Self::List(list) if list.weight <= MAX_INDEX_WEIGHT => join(&list.items, "+", Self::slug),
            Self::Member(member) => member.slug.chars().take(MAX_LABEL_CHARS).collect(),
            _ => (self.label().trim_matches('"').replace(" / ", "+").chars())
                .map(|c| if c.is_alphanumeric() || ".+-%".contains(c) { c } else { '_' })
                .collect(),
        }
    }
}
