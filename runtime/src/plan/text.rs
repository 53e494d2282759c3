//! A plan as text that is the same on every machine, with one line for each thing that can change.

use std::fmt::{self, Display, Formatter};

use super::columns::Columns;
use super::flows::FlowPlan;
use super::{Plan, Rates, StreamPlan, TestPlan, TrialPlan, rounded};
use crate::report::count;

const RATES: Columns<5> = Columns {
    indent: 4,
    columns: [("frames", 15), ("frame rate", 20), ("layer 1", 14), ("layer 2", 14), ("load", 10)],
};
pub(super) const FIGURE_WIDTH: usize = 13;

impl Display for Plan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for param in &self.params {
            writeln!(out, "param {} = {}", param.name, param.value)?;
        }
        for (at, test) in self.tests.iter().enumerate() {
            if at > 0 || !self.params.is_empty() {
                writeln!(out)?;
            }
            writeln!(out, "test {}", test.name)?;
            test.fmt(out)?;
            writeln!(out, "  takes about {} on a device", rounded(test.duration))?;
        }
        if self.tests.len() > 1 {
            let tests = count(self.tests.len() as u64);
            writeln!(out, "\n{tests} tests take about {} on a device", rounded(self.duration()))?;
        }
        Ok(())
    }
}

impl Display for TestPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.trials.iter().try_for_each(|trial| trial.fmt(out))?;
        self.measures.iter().try_for_each(|measure| measure.fmt(out))?;
        self.searches.iter().try_for_each(|search| search.fmt(out))?;
        self.criteria.iter().try_for_each(|criterion| criterion.fmt(out))
    }
}

impl Display for TrialPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let name = self.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        writeln!(
            out,
            "  trial{name}: {} frames in {}, then {} to settle",
            count(self.frames),
            self.duration,
            self.settle
        )?;
        for rate in &self.measured_rates {
            writeln!(out, "    at {rate}, which is known only in the run; these figures are for the load shown")?;
        }
        self.streams.iter().try_for_each(|stream| stream.fmt(out))?;
        self.listens.iter().try_for_each(|listen| listen.fmt(out))?;
        self.links.iter().try_for_each(|links| links.fmt(out))?;
        self.parts.iter().try_for_each(|parts| parts.fmt(out))?;
        RATES.headings(out)?;
        for stream in &self.streams {
            match &stream.flow {
                Some(flow) => {
                    for (side, rates, _) in flow.sides.iter().filter(|(_, rates, _)| rates.frames > 0) {
                        row(out, format!("flow {} {side}", stream.name), rates)?;
                    }
                }
                None => row(out, format!("stream {}", stream.name), &stream.rates)?,
            }
        }
        for port in &self.ports {
            for (direction, rates) in [("tx", &port.tx), ("rx", &port.rx)] {
                if rates.pps.0.is_positive() {
                    row(out, format!("port {} {direction}", port.name), rates)?;
                }
            }
        }
        self.connections.iter().try_for_each(|connections| connections.fmt(out))?;
        if self.measured_rates.is_empty() { self.prediction.fmt(out) } else { Ok(()) }
    }
}

fn row(out: &mut Formatter<'_>, name: String, rates: &Rates) -> fmt::Result {
    let Rates { frames, pps, bps, l2_bps, load } = rates;
    RATES.row(out, name, [count(*frames), pps.to_string(), bps.to_string(), l2_bps.to_string(), load.to_string()])
}

impl Display for StreamPlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let to = match self.to.as_slice() {
            [] => "none".to_owned(),
            [one] => one.clone(),
            several if self.shared => format!("any({})", several.join(", ")),
            several => format!("[{}]", several.join(", ")),
        };
        write!(out, "    {}: {} -> {to}, {}, {}B", self.name, self.from, self.headers, self.least_size)?;
        if self.most_size > self.least_size {
            write!(out, " to {}B (mean {})", self.most_size, self.mean_size)?;
        }
        if let Some(FlowPlan { conversations, rate, steps, length, remembered, .. }) = &self.flow {
            let plural = if *steps == 1 { "" } else { "s" };
            write!(out, ", {} conversations at {rate}, each {steps} step{plural} in {length}", count(*conversations))?;
            if let Some(remembered) = remembered {
                write!(out, ", reflected with state for {}", count(*remembered))?;
            }
        }
        if let Some(answer) = &self.answer {
            write!(out, ", answered by {answer}")?;
        }
        if self.burst > 1 {
            write!(out, ", in bursts of {}", count(self.burst))?;
        }
        if let Some(rate) = self.burst_rate {
            write!(out, " at {rate}")?;
        }
        if let Some((mtu, mean)) = self.fragments {
            write!(out, ", each in {mean} IP fragments of at most {mtu}B")?;
        }
        if self.bad_fcs {
            write!(out, ", with a bad FCS")?;
        }
        if self.start.0.is_positive() {
            write!(out, ", after {}", self.start)?;
        }
        writeln!(out, ", for {}", self.duration)?;
        self.contents.named(&self.name).fmt(out)?;
        self.first_frames.named(&self.name).fmt(out)
    }
}
