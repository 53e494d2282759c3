//! What ports, streams and other blocks share: members, `like` and attributes.

use std::cell::Cell;
use std::rc::Rc;

use trafspec_grammar::MAX_NESTING;
use trafspec_grammar::tree::{Attribute, Block, BlockKind, Expr, ExprKind};
use trafspec_ir::source::Span;

use super::{dut, replay};
use crate::eval::Compiler;
use crate::failure::{Fail, Failure, Outcome, error, suggest};
use crate::scope::{Lazy, MemberState, Scope};
use crate::value::{Family, Given, Member, Value, is_reserved_result};
use crate::vocabulary::attributes_of;

/// The steps that a member costs, for the memory that it takes.
const MEMBER_COST: usize = 20;

/// The members that a block's name stands for.
pub(super) fn members_in(value: &Value) -> Vec<Rc<Member>> {
    let all = value.items().unwrap_or(std::slice::from_ref(value)).iter();
    all.filter_map(|item| if let Value::Member(member) = item { Some(member.clone()) } else { None }).collect()
}

impl<'a> Compiler<'a> {
    /// The value of a block's name. Its attributes are not evaluated yet.
    pub(crate) fn block(&mut self, block: &'a Block, scope: &Scope<'a>) -> Outcome<Value> {
        let (kind, name, span) = (block.kind, &block.name.text, scope.span(block.name.span));
        match kind {
            BlockKind::Port | BlockKind::Header if scope.table != 0 => {
                return error(span, format!("a {} cannot be declared in a test", kind.keyword()))
                    .help("move it to the top level")
                    .fail();
            }
            BlockKind::Header => return self.header(block, scope),
            BlockKind::Dut if block.family.is_some() => {
                return error(span, "a `dut` cannot be a family")
                    .help("to try several devices, declare it in a family of tests")
                    .fail();
            }
            BlockKind::Stream | BlockKind::Flow | BlockKind::Replay if is_reserved_result(name) => {
                return error(span, format!("`{name}` is the name of a result, so traffic cannot have it"))
                    .help("choose another name")
                    .fail();
            }
            BlockKind::Listen if is_reserved_result(name) => {
                return error(span, format!("`{name}` is the name of a result, so a `listen` cannot have it"))
                    .help("choose another name")
                    .fail();
            }
            BlockKind::Port | BlockKind::Stream | BlockKind::Flow | BlockKind::Replay => {}
            BlockKind::Listen | BlockKind::Dut => {}
        }
        let flawed = !self.check_attribute_names(block, scope) || block.damaged;
        let instances = self.expand(block.family.as_ref(), scope)?;
        self.charge(instances.len() * MEMBER_COST, span)?;
        let mut family = Family::new(kind, name);
        for instance in instances {
            let (name, slug) = (instance.name(name), instance.slug(name));
            let member = Member { kind, name, slug, span, state: self.members.len(), lowered: Cell::new(None) };
            let values = vec![Lazy::Waiting; block.attributes.len().min(attributes_of(kind).len() * 2)];
            self.members.push(MemberState { block, scope: instance.scope, flawed, base: Lazy::Waiting, values });
            let member = Value::Member(Rc::new(member));
            if block.family.is_none() {
                return Ok(member);
            }
            family.add(instance.key, member);
        }
        Ok(Value::Family(Rc::new(family)))
    }

    fn check_attribute_names(&mut self, block: &Block, scope: &Scope) -> bool {
        let known = attributes_of(block.kind);
        let mut first = vec![None; known.len()];
        let mut sound = true;
        for Attribute { name, .. } in &block.attributes {
            let (text, span) = (&name.text, scope.span(name.span));
            let problem = match known.iter().position(|known| known == text).map(|at| first[at].replace(span)) {
                Some(None) => continue,
                Some(Some(first)) => error(span, format!("`{text}` is set twice")).at(first, "first"),
                None => {
                    error(span, format!("a {} has no attribute `{text}`", block.kind.keyword())).help(match &**text {
                        "duration" => "a duration belongs to the test: `send name for 10s`".to_owned(),
                        "interface" | "device" | "driver" if block.kind == BlockKind::Port => {
                            format!(
                                "`{text}` belongs in a lab file, under `[ports.{}]`; give that to `--lab`",
                                block.name.text
                            )
                        }
                        "src" | "dst" if known.contains(&"from") => {
                            "ports are `from` and `to`; addresses go in the `packet`, as in `ipv4(dst = …)`".to_owned()
                        }
                        "size" if block.kind == BlockKind::Flow => {
                            "each step has its own: `client(size = 500B)`".to_owned()
                        }
                        _ => suggest(text, known, "attributes"),
                    })
                }
            };
            self.report.add(problem);
            sound = false;
        }
        sound
    }

    /// The member that this one is `like`.
    fn base(&mut self, member: &Member) -> Outcome<Option<Rc<Member>>> {
        let state = &mut self.members[member.state];
        let Some(like) = &state.block.like else { return Ok(None) };
        // A test's own `stream voice like voice` adapts the one at the top level, and a search's adapts the test's.
        let hides_base = matches!(&like.kind, ExprKind::Name(name) if *name == state.block.name.text);
        let scope =
            if hides_base { state.scope.in_table(self.tables[state.scope.table].outer) } else { state.scope.clone() };
        match &state.base {
            Lazy::Done(base) => return base.clone(),
            Lazy::Running => return error(scope.span(like.span), format!("`{}` is like itself", member.name)).fail(),
            Lazy::Waiting => state.base = Lazy::Running,
        }
        let base = self.apart(|this| this.given(like, &scope)?.member(member.kind).map(Some));
        self.members[member.state].base = Lazy::Done(base.clone());
        base
    }

    /// The member, and then each that it takes attributes from.
    fn lineage(&mut self, member: &Rc<Member>) -> Outcome<Vec<Rc<Member>>> {
        let mut lineage = vec![member.clone()];
        let mut last = member.clone();
        while let Some(base) = self.base(&last)? {
            let message = if lineage.iter().any(|earlier| earlier.state == base.state) {
                format!("`{}` is like itself", last.name)
            } else if lineage.len() > MAX_NESTING {
                format!("a chain of `like` is limited to {MAX_NESTING} links")
            } else {
                lineage.push(base.clone());
                last = base;
                continue;
            };
            self.members[last.state].base = Lazy::Done(Err(Failure::Reported));
            return self.report.recover(error(last.span, message).fail());
        }
        Ok(lineage)
    }

    /// Fails if any of the member's attributes could not be taken as written.
    pub(super) fn check_sound(&mut self, member: &Rc<Member>) -> Outcome<()> {
        let flawed = self.lineage(member)?.iter().any(|owner| self.members[owner.state].flawed);
        if flawed { Err(Failure::Reported) } else { Ok(()) }
    }

    /// The expression of an attribute, not evaluated, with the scope that it was written in.
    pub(super) fn written_attribute(
        &mut self,
        member: &Rc<Member>,
        name: &str,
    ) -> Outcome<Option<(&'a Expr, Scope<'a>)>> {
        for owner in self.lineage(member)? {
            let state = &self.members[owner.state];
            if let Some(attribute) = state.block.attributes.iter().find(|attribute| attribute.name.text == name) {
                return Ok(Some((&attribute.value, state.scope.clone())));
            }
        }
        Ok(None)
    }

    /// How many links of `like` lead to the block that sets this attribute, if one does.
    pub(super) fn inheritance_depth(&mut self, member: &Rc<Member>, name: &str) -> Option<usize> {
        let owners = self.lineage(member).ok()?;
        owners.iter().position(|owner| self.members[owner.state].block.attributes.iter().any(|it| it.name.text == name))
    }

    pub(crate) fn attribute(&mut self, member: &Rc<Member>, name: &str) -> Outcome<Option<Given>> {
        for owner in self.lineage(member)? {
            let state = &mut self.members[owner.state];
            let mut written = state.block.attributes.iter().zip(&mut state.values).enumerate();
            let Some((at, (attribute, value))) = written.find(|(_, (attribute, _))| attribute.name.text == name) else {
                continue;
            };
            let scope = state.scope.clone();
            match value {
                Lazy::Done(given) => return given.clone().map(Some),
                Lazy::Running => {
                    let message = format!("`{}.{name}` is defined in terms of itself", owner.name);
                    return error(scope.span(attribute.value.span), message).fail();
                }
                Lazy::Waiting => *value = Lazy::Running,
            }
            let given = self.apart(|this| this.given(&attribute.value, &scope));
            self.members[owner.state].values[at] = Lazy::Done(given.clone());
            return given.map(Some);
        }
        Ok(None)
    }

    /// Converts an attribute, if it is set. Errors are reported, so the caller can go on to the next.
    pub(super) fn optional<T>(
        &mut self,
        member: &Rc<Member>,
        name: &str,
        convert: impl FnOnce(&mut Self, &Given) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        let converted = self.attribute(member, name).and_then(|given| {
            given
                .map(|given| self.charge(given.value.weight(), given.span).and_then(|()| convert(self, &given)))
                .transpose()
        });
        self.report.recover(converted)
    }

    pub(super) fn required<T>(
        &mut self,
        member: &Rc<Member>,
        (name, example): (&str, &str),
        convert: impl FnOnce(&mut Self, &Given) -> Outcome<T>,
    ) -> Outcome<T> {
        if let Some(value) = self.optional(member, name, convert)? {
            return Ok(value);
        }
        self.check_sound(member)?;
        let declared = &self.members[member.state].block.name.text;
        let problem = error(member.span, format!("{} `{declared}` has no `{name}`", member.kind.keyword()));
        self.report.recover(problem.help(format!("add one, such as `{name} = {example}`")).fail())
    }

    /// `a.speed`: the attribute as written, or its default.
    pub(crate) fn read_attribute(&mut self, member: &Rc<Member>, name: &str, span: Span) -> Outcome<Value> {
        if name == "track" {
            return error(span, "`track` lists fields, so it has no value").help("name the fields again here").fail();
        }
        let written = self.attribute(member, name)?.map(|given| given.value);
        let value = match member.kind {
            BlockKind::Port => self.port_attribute(member, name, written, span)?,
            BlockKind::Stream => self.stream_attribute(member, name, written, span)?,
            BlockKind::Flow => self.flow_attribute(member, name, written, span)?,
            BlockKind::Dut => written.or_else(|| dut::default_attribute(name)),
            BlockKind::Replay => written.or_else(|| replay::default_attribute(name)),
            BlockKind::Listen | BlockKind::Header => written,
        };
        match value {
            Some(value) => Ok(value),
            None => {
                self.check_sound(member)?;
                error(span, format!("`{}` does not set `{name}`", member.name)).at(member.span, "declared here").fail()
            }
        }
    }
}
