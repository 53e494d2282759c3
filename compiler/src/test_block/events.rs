//! `allow` and `link`, and the times of actions and link changes: `action(cut).start`, `link(b).down`.

use trafspec_grammar::tree::{Argument, BlockKind, Call, Expr, ExprKind, Name};
use trafspec_ir::program::{AllowedDown, PlannedLinkChange, PortId, Subject};
use trafspec_ir::source::Span;

use crate::eval::{Arguments, Builtins, Compiler};
use crate::failure::{Fail, Outcome};
use crate::scope::Scope;
use crate::value::{Selection, Value};

pub(crate) const FUNCTIONS: Builtins = &[("action", |_, a| action(a)), ("link", link)];

fn action(arguments: &Arguments) -> Outcome<Value> {
    let [name] = arguments.exactly(["name"])?;
    match &name.value {
        Value::Text(text) => Ok(times_of_action(super::actions::named(text, name.span)?.name)),
        _ => name.mismatch("the name of an action").fail(),
    }
}

fn times_of_action(name: String) -> Value {
    let text = format!("action({name})");
    Selection::event(Subject::Action(name), text)
}

fn link(compiler: &mut Compiler, arguments: &Arguments) -> Outcome<Value> {
    let [port] = arguments.exactly(["port"])?;
    let text = format!("link({})", port.member(BlockKind::Port)?.name);
    Ok(Selection::event(Subject::Link(compiler.port(&port)?), text))
}

impl<'a> Compiler<'a> {
    /// A call of the built-in `action` or `link`.
    pub(crate) fn event_times(&mut self, call: &'a Call, scope: &Scope<'a>) -> Outcome<Value> {
        if call.name.text == "link" {
            let arguments = self.arguments(call, scope)?;
            return link(self, &arguments);
        }
        // The names of actions are declared nowhere, so a plain name is read as `do` reads it.
        if let [Argument { name: None, value: Expr { kind: ExprKind::Name(text), span } }] = &call.arguments[..] {
            let name = Name { text: text.clone(), span: *span };
            return Ok(times_of_action(self.action(&name, scope)?.name));
        }
        action(&self.arguments(call, scope)?)
    }

    pub(super) fn allowed_down(&mut self, ports: &'a Expr, span: Span, scope: &Scope<'a>) -> Outcome<Vec<AllowedDown>> {
        Ok(self.link_ports(ports, scope)?.into_iter().map(|port| AllowedDown { port, span }).collect())
    }

    pub(super) fn link_changes(
        &mut self,
        ports: &'a Expr,
        up: bool,
        after: &'a Expr,
        span: Span,
        scope: &Scope<'a>,
    ) -> Outcome<Vec<PlannedLinkChange>> {
        let ports = self.link_ports(ports, scope)?;
        let after = self.given(after, scope)?.time()?;
        Ok(ports.into_iter().map(|port| PlannedLinkChange { port, up, after, span }).collect())
    }

    /// One port, or a list or family of them.
    fn link_ports(&mut self, ports: &'a Expr, scope: &Scope<'a>) -> Outcome<Vec<PortId>> {
        let given = self.given(ports, scope)?;
        self.flatten(&given)?.iter().map(|port| self.port(port)).collect()
    }
}
