//! What the word under the pointer stands for.

use std::ops::Range;
use std::rc::Rc;

use trafspec_grammar::tree::Step;
use trafspec_ir::program::{Program, Traffic, TrafficId};
use trafspec_ir::source::Span;

use super::definition::comment_on;
use super::index;
use super::place::{Place, Target, Variables};
use super::signature::Signature;
use crate::Input;
use crate::eval::Compiler;
use crate::scope::Scope;
use crate::value::{Given, Member, Selection, Value};
use crate::vocabulary::attributes_of;

/// A heavier value is summed up rather than written out.
const MOST_WEIGHT_SHOWN: usize = 100;

pub struct Hover {
    /// Plain text, for a fixed-width font.
    pub text: String,
    /// The word that it is about.
    pub range: Range<usize>,
}

pub fn hover(input: &Input, offset: usize) -> Option<Hover> {
    super::at_offset(input, offset, |compiler, place| {
        let names = index::occurrences(compiler.files);
        let name = index::name_at(&names, offset);
        let mut lines = name.map_or(Vec::new(), |name| comment_on(compiler.files, name.meaning));
        lines.extend(described(compiler, place).unwrap_or_default());
        let of_target = place.target.map(|(_, span)| span.start..span.end);
        let range = of_target.or(name.map(|name| name.span.start as usize..name.span.end as usize))?;
        (!lines.is_empty()).then(|| Hover { text: lines.join("\n"), range })
    })
}

fn described<'a>(compiler: &mut Compiler<'a>, place: &Place<'a>) -> Option<Vec<String>> {
    let (target, _) = place.target?;
    let program = compiler.program();
    let first = compiler.declarations.len();
    let scope = compiler.enter(place);
    // A test with a mistake in it is not in the program, and nor is its own traffic.
    compiler.complete_declarations(first);
    let mut lines = Describer { compiler, program, place, scope }.target(target)?;
    let is_family = |variables: &Variables| !matches!(variables, Variables::Parameter(_));
    let in_family = place.variables.iter().any(is_family) || place.test.is_some_and(|test| test.family.is_some());
    if in_family && !matches!(target, Target::Literal(_)) {
        lines.push("# in the family's first member".to_owned());
    }
    Some(lines)
}

struct Describer<'c, 'a> {
    compiler: &'c mut Compiler<'a>,
    program: Option<Program>,
    place: &'c Place<'a>,
    scope: Scope<'a>,
}

impl<'a> Describer<'_, 'a> {
    fn target(&mut self, target: Target<'a>) -> Option<Vec<String>> {
        let (compiler, scope) = (&mut *self.compiler, &self.scope);
        let (name, value) = match target {
            Target::Value(name, [step, ..]) if compiler.means_trial(name, step, scope) => {
                (name, Selection::trial(name))
            }
            Target::Value(name, steps) => match (compiler.value_of(name, scope)?, steps) {
                (value @ Value::Family(_), [Step::Index(indices, _), ..]) => {
                    let family = Given { value, span: Span::default() };
                    (name, compiler.index(&family, indices, scope, family.span).unwrap_or(family.value))
                }
                (value, _) => (name, value),
            },
            Target::Member(base, steps) => {
                let written = compiler.files.text(scope.span(base.span.to(steps.last()?.span())));
                (written, compiler.path(base, steps, scope).ok()?)
            }
            Target::Attribute(attribute) => (&*attribute.name.text, compiler.eval(&attribute.value, scope).ok()?),
            Target::Literal(expr) => (compiler.files.text(scope.span(expr.span)), compiler.eval(expr, scope).ok()?),
            Target::Label(call, label, value) => {
                let width = match compiler.signature(&call.name.text, scope) {
                    Some(Signature::Header(header)) => header.field_type(&label.text).map(|field| field.width),
                    _ => None,
                };
                let value = compiler.eval(value, scope).ok().map(|value| equation(&label.text, &value));
                let width = width.map(|width| format!("# a {width}-bit field of {}", call.name.text));
                return Some(Vec::from_iter(value.into_iter().chain(width))).filter(|lines| !lines.is_empty());
            }
            Target::Function(name, call) => {
                let signature = compiler.signature(name, scope)?;
                let call = call.filter(|_| matches!(signature, Signature::Function(_)));
                let value =
                    call.and_then(|call| compiler.eval(call, scope).ok()).map(|value| equation("this call", &value));
                return Some([signature.show(name)].into_iter().chain(value).collect());
            }
            Target::Import(_) => return None,
        };
        Some(match &value {
            Value::Member(member) => self.member(member),
            Value::Family(family) => {
                let size = format!("# {name} is {}, with {} members", value.kind(), family.members.len());
                let first = if let Some(Value::Member(first)) = family.members.first() {
                    self.member(first)
                } else {
                    Vec::new()
                };
                [vec![size], first].concat()
            }
            _ => vec![equation(name, &value)],
        })
    }

    fn member(&mut self, member: &Rc<Member>) -> Vec<String> {
        let title = format!("{} {}", member.kind.keyword(), member.name);
        let offered = self.program.as_mut().and_then(|program| {
            let is_it = |traffic: &&Traffic| traffic.span == member.span && traffic.name == member.name;
            if !program.traffic.iter().any(|traffic| is_it(&traffic)) {
                program.traffic.push(self.compiler.traffic.iter().find(is_it)?.clone());
            }
            let id = program.traffic.iter().position(|traffic| is_it(&traffic))?;
            super::traffic::describe(program, TrafficId(id), self.place.test.map(|test| &*test.name.text))
        });
        let attributes = || {
            let values = attributes_of(member.kind).iter().filter_map(|&name| {
                Some(equation(name, &self.compiler.read_attribute(member, name, member.span).ok()?))
            });
            values.collect()
        };
        [title].into_iter().chain(offered.unwrap_or_else(attributes)).collect()
    }
}

fn equation(name: &str, value: &Value) -> String {
    match (value, value.quantity()) {
        (Value::Pending(_), _) => format!("{name}: {}", value.describe()),
        (Value::Selection(selection), _) => format!("{name}: {}; {}", value.kind(), selection.next_step()),
        (Value::Word(_), Some(number)) => format!("{name} = {number}"),
        (Value::Word(_), None) if name == value.to_string() => format!("{name}: {}", value.kind()),
        (Value::Generator(_), _) => format!("{name}: {}", value.describe()),
        (Value::List(list), _) if list.weight > MOST_WEIGHT_SHOWN => format!("{name}: a list of {}", list.items.len()),
        (Value::Packet(packet), _) => format!("{name} = {value}  # {}B of headers", packet.header_len()),
        _ if value.weight() > MOST_WEIGHT_SHOWN => format!("{name}: {}", value.kind()),
        _ => format!("{name} = {value}"),
    }
}
