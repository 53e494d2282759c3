//! Allows for reordering that may be the work of the sender or of the capturing host, and not of the device.

use trafspec_ir::program::{Metric, PortId};

use super::Validity;
use super::gaps::ANY_NUMBER;
use crate::backends::captures::pass::Pass;
use crate::results::Margin;

impl Validity<'_> {
    pub(super) fn check_order(&mut self, pass: &Pass<'_>) {
        let left_out_of_order: u64 = pass.send_times.streams.iter().map(|stream| stream.out_of_order).sum();
        if left_out_of_order > 0 {
            let why = "the transmit captures hold frames out of order, so the device may not have reordered them; \
                       send each stream on one queue";
            self.add_order_margin(None, left_out_of_order, left_out_of_order, why.to_owned());
        }
        // A run writes its frames in the order in which it counted them.
        if !self.is_run_record {
            self.check_order_in_files(pass);
        }
    }

    /// Order is judged by the frames' places in the file. Where their timestamps disagree, either may be right: a host
    /// with several receive queues writes frames out of turn, but a clock may also have been set back.
    fn check_order_in_files(&mut self, pass: &Pass<'_>) {
        let mut out_of_turn = vec![0; self.trial.ports.len()];
        let mut may_hide_reordering = vec![false; self.trial.ports.len()];
        for (stream, observed) in self.trial.streams.iter().zip(&pass.observed) {
            for (port, delays) in stream.to.ports().iter().zip(&observed.delays) {
                out_of_turn[port.0] += delays.written_out_of_turn;
                may_hide_reordering[port.0] |= delays.may_hide_reordering;
            }
        }
        for (port, &frames) in out_of_turn.iter().enumerate().filter(|&(_, &frames)| frames > 0) {
            let why = format!(
                "the capture of port `{}` is not in the order of its own timestamps; if its clock was steady, \
                 sort it with `reordercap`",
                self.trial.ports[port].name
            );
            let above = if may_hide_reordering[port] { ANY_NUMBER } else { frames };
            self.add_order_margin(Some(PortId(port)), frames, above, why);
        }
    }

    fn add_order_margin(&mut self, port: Option<PortId>, below: u64, above: u64, why: String) {
        let metrics = |metric| metric == Metric::Reordered;
        self.margins.push(Margin { metrics, port, below: below.into(), above: above.into(), why });
    }
}
