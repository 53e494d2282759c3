//! `listen`, which counts what the device itself sends.

use std::rc::Rc;

use trafspec_ir::program::{Listen, PortId};

use crate::eval::Compiler;
use crate::failure::Outcome;
use crate::packet::patterns::arrival_pattern;
use crate::value::{Given, Member};

impl Compiler<'_> {
    /// Adds it to the program, or reports why not.
    pub(super) fn lower_listen(&mut self, member: &Rc<Member>) {
        if let Ok(listen) = self.listen(member) {
            member.lowered.set(Some(self.listens.len()));
            self.listens.push(listen);
        }
    }

    fn listen(&mut self, member: &Rc<Member>) -> Outcome<Listen> {
        let on = self.required(member, ("on", "a"), Self::set_of_ports);
        let pattern = self.required(member, ("match", "ipv4() / icmp()"), |_, given| arrival_pattern(given));
        self.check_sound(member)?;
        Ok(Listen { name: member.name.clone(), span: member.span, on: on?, pattern: pattern? })
    }

    fn set_of_ports(&mut self, given: &Given) -> Outcome<Vec<PortId>> {
        let mut ports = self.flatten(given)?.iter().map(|port| self.port(port)).collect::<Outcome<Vec<_>>>()?;
        ports.sort_unstable();
        ports.dedup();
        Ok(ports)
    }
}
