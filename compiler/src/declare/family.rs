//! Expands `for i in 1..4, j in 1..4 if i != j`, and names the members.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use trafspec_grammar::tree::{self, Binder, BlockKind};
use trafspec_ir::limits;
use trafspec_ir::source::Span;
use trafspec_ir::units::Unit;

use crate::eval::Compiler;
use crate::failure::{Fail, Outcome, error};
use crate::scope::Scope;
use crate::value::{Value, join};

/// An index with more parts than this would make an unreadable name.
const MAX_INDEX_WEIGHT: usize = 64;
const MAX_LABEL_CHARS: usize = 200;

pub(crate) struct Family {
    pub kind: BlockKind,
    pub name: String,
    pub members: Vec<Value>,
    by_key: HashMap<String, usize>,
}

/// One set of values for a family's variables.
pub(crate) struct Instance<'a> {
    pub scope: Scope<'a>,
    pub indices: Vec<Value>,
    pub key: String,
    /// Tells apart members whose indices differ but read alike, such as two packets with one stack.
    suffix: String,
}

impl Family {
    pub(super) fn new(kind: BlockKind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), members: Vec::new(), by_key: HashMap::new() }
    }

    pub(super) fn add(&mut self, key: String, member: Value) {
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

impl Instance<'_> {
    pub(crate) fn name(&self, family: &str) -> String {
        match &self.indices[..] {
            [] => family.to_owned(),
            indices => format!("{family}[{}]{}", join(indices, ", ", Value::label), self.suffix),
        }
    }

    pub(crate) fn slug(&self, family: &str) -> String {
        self.indices.iter().fold(family.to_owned(), |slug, index| slug + "-" + &index.slug()) + &self.suffix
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
    fn slug(&self) -> String {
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

impl<'a> Compiler<'a> {
    /// Every instance of a family, or the one instance of something that is not a family.
    pub(crate) fn expand(&mut self, family: Option<&'a tree::Family>, scope: &Scope<'a>) -> Outcome<Vec<Instance<'a>>> {
        let instance = |scope, indices| Instance { scope, indices, key: String::new(), suffix: String::new() };
        let Some(family) = family else { return Ok(vec![instance(scope.clone(), Vec::new())]) };
        let span = scope.span(family.span);
        let (mut instances, mut keys, mut slugs) = (Vec::new(), HashSet::new(), HashSet::new());
        for scope in self.bindings(family, scope)? {
            let variables = &scope.locals[scope.locals.len() - family.binders.len()..];
            let indices: Vec<Value> = variables.iter().map(|(_, value)| value.clone()).collect();
            self.charge(indices.iter().map(Value::weight).fold(0, usize::saturating_add), span)?;
            let mut member = Instance { key: join(&indices, ",", Value::key), ..instance(scope, indices) };
            if !keys.insert(member.key.clone()) {
                return error(span, format!("this family has the member `{}` twice", member.name("")))
                    .help("members are told apart by these values, so each may come only once")
                    .fail();
            }
            if !slugs.insert(member.slug("")) {
                member.suffix = format!("~{}", instances.len() + 1);
            }
            instances.push(member);
        }
        Ok(instances)
    }

    /// A scope for each set of values that passes the filter. The first variable changes slowest.
    pub(crate) fn bindings(&mut self, family: &'a tree::Family, scope: &Scope<'a>) -> Outcome<Vec<Scope<'a>>> {
        self.check_variables(family.binders.iter().map(|binder| &binder.name), scope)?;
        let mut scopes = Vec::new();
        self.bind_from(family, &family.binders, &mut scope.clone(), &mut scopes)?;
        Ok(scopes)
    }

    fn bind_from(
        &mut self,
        family: &'a tree::Family,
        binders: &'a [Binder],
        scope: &mut Scope<'a>,
        scopes: &mut Vec<Scope<'a>>,
    ) -> Outcome<()> {
        let span = scope.span(family.span);
        if let [binder, rest @ ..] = binders {
            let values = self.given(&binder.values, scope)?;
            for value in values.items()? {
                self.charge(1, span)?;
                scope.bind(&binder.name, value.clone());
                self.bind_from(family, rest, scope, scopes)?;
                Rc::make_mut(&mut scope.locals).pop();
            }
        } else if family.filter.as_ref().map_or(Ok(true), |filter| self.given(filter, scope)?.truth())? {
            if scopes.len() == limits::MEMBERS {
                return error(span, "this family has more than 65,536 members, which is the limit")
                    .help("to vary a field over many values, use one stream with `inc(start, count = …)`")
                    .fail();
            }
            self.charge(scope.locals.len(), span)?;
            scopes.push(scope.clone());
        }
        Ok(())
    }
}
