//! What a `measure` will send, and about how long it will take.

use std::fmt::{self, Display, Formatter};

use serde_json::{Map, Value as Json, json};
use trafspec_ir::program::{Measure, Port, Procedure, Program, Step, Test, Traffic};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::MeasureTraffic;
use trafspec_ir::units::{BitRate, Exact, FrameRate, Quantity, Time, Unit};

use super::columns::Columns;
use super::duration::{measure_duration, rounded};
use super::frames::{Decoder, Frames};
use super::written::Contents;
use crate::procedures::most_trials;
use crate::report::{count, json_number};

pub(super) struct MeasurePlan {
    name: String,
    procedure: &'static str,
    at: Option<String>,
    /// With its mean size, and the most that it can be offered at.
    traffic: Vec<(String, Quantity, FrameRate, BitRate)>,
    /// In the order of `traffic`.
    frames: Vec<(Contents, Frames)>,
    of_flows: bool,
    /// For `connection_capacity`, the most that it tries to hold.
    most_connections: Option<u64>,
    background: Vec<String>,
    /// On a real device, if none is repeated.
    trials: u32,
    trial_duration: Time,
    duration: Time,
}

impl MeasurePlan {
    pub fn new(
        program: &Program,
        ports: &[Port],
        test: &Test,
        measure: &Measure,
        decoder: &mut Decoder,
    ) -> Result<Self, Vec<Problem>> {
        let measure_traffic = MeasureTraffic::new(program, ports, measure)?;
        let name = |id| program.traffic(id).name.clone();
        let contents = |id| {
            let traffic = program.traffic(id);
            Contents::new(program, &Traffic { size: measure.size.clone().or(traffic.size.clone()), ..traffic.clone() })
        };
        let traffic =
            measure_traffic.members.iter().zip(most_rates(&measure_traffic, measure)).map(|(member, rate)| {
                let size = match &program.traffic(member.id).flow {
                    Some(flow) => {
                        member.bits_per_frame / (8 * flow.steps.len()).into() - trafspec_wire::FRAME_OVERHEAD.into()
                    }
                    None => member.mean_size,
                };
                let size = Quantity::new(size, Unit::Size);
                (name(member.id), size, FrameRate(rate), BitRate(rate * member.bits_per_frame))
            });
        let mut frames = match decoder.is_wanted() {
            true => decoder.of_procedure(&measure_traffic.trial(&measure_traffic.first_rates())?)?,
            false => Default::default(),
        };
        let trials = most_trials(&measure_traffic, measure, false);
        Ok(Self {
            name: measure.name.clone(),
            procedure: measure.procedure.name(),
            at: measure
                .at
                .and_then(|at| if let Step::Measure(m) = &test.steps[at] { Some(m.name.clone()) } else { None }),
            traffic: traffic.collect(),
            frames: measure_traffic
                .members
                .iter()
                .map(|member| (contents(member.id), frames.remove(&member.id).unwrap_or_default()))
                .collect(),
            of_flows: measure.procedure.is_of_flows(),
            most_connections: (measure.procedure == Procedure::ConnectionCapacity)
                .then(|| measure_traffic.most_connections()),
            background: measure.background.iter().map(|&id| name(id)).collect(),
            trials,
            trial_duration: measure.duration(),
            duration: measure_duration(&measure_traffic, measure),
        })
    }

    pub fn to_json(&self) -> (String, Json) {
        let traffic =
            self.traffic.iter().zip(&self.frames).map(|(&(ref name, size, pps, bps), (contents, first_frames))| {
                let (frames, key) = (json_number(pps), if self.of_flows { "cps" } else { "pps" });
                let mut most = json!({ key: frames, "bps": json_number(bps) });
                if let Some(connections) = self.most_connections {
                    most["connections"] = json!(connections);
                }
                let mut keys = json!({ "size": { "mean": json_number(size) }, "most": most });
                contents.add_to(&mut keys);
                first_frames.add_to(&mut keys);
                (name.clone(), keys)
            });
        let keys = json!({
            "procedure": self.procedure,
            "at": self.at,
            "traffic": traffic.collect::<Map<_, _>>(),
            "background": self.background,
            "trials": self.trials,
            "trial_duration": json_number(self.trial_duration),
            "duration": json_number(self.duration),
        });
        (self.name.clone(), keys)
    }
}

fn most_rates(measure_traffic: &MeasureTraffic<'_>, measure: &Measure) -> Vec<Exact> {
    let written = measure_traffic.declared_rates();
    match (&measure.procedure, measure.at) {
        // The rates that `at` will give are not known yet, and may be in any proportion.
        (Procedure::ClassThroughput { .. }, _) | (Procedure::Latency { .. } | Procedure::FrameLoss { .. }, Some(_)) => {
            (0..written.len())
                .map(|member| measure_traffic.room_for(member, &vec![Exact::ZERO; written.len()]))
                .collect()
        }
        (Procedure::FrameLoss { .. }, None) => measure_traffic.scaled_to_line_rate(&written, true),
        (Procedure::Latency { .. }, None) => {
            measure_traffic.first_rates().into_iter().zip(written).map(|(a, b)| a.min(b)).collect()
        }
        _ => measure_traffic.first_rates(),
    }
}

impl Display for MeasurePlan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { name, procedure, trial_duration, .. } = self;
        let at = self.at.as_ref().map(|at| format!(" at {at}")).unwrap_or_default();
        let trials = format!("{} trial{}", count(self.trials.into()), if self.trials == 1 { "" } else { "s" });
        // Only its `timeout` limits the trials of this search.
        let bound = if *procedure == "mlrsearch" { "usually" } else { "up to" };
        let whole = rounded(self.duration);
        writeln!(
            out,
            "  measure {name}: {procedure}{at}, {bound} {trials} of {trial_duration}, about {whole} on a device"
        )?;
        let (kind, most, unit) = match self.of_flows {
            true => ("flow", "most rate", Unit::ConnectionRate),
            false => ("stream", "most frames", Unit::FrameRate),
        };
        let table = Columns { indent: 4, columns: [("mean size", 15), (most, 20), ("most layer 1", 14)] };
        table.headings(out)?;
        for ((name, size, pps, bps), (contents, frames)) in self.traffic.iter().zip(&self.frames) {
            let cells = [size.to_string(), Quantity::new(pps.0, unit).to_string(), bps.to_string()];
            table.row(out, format!("{kind} {name}"), cells)?;
            contents.named(name).fmt(out)?;
            frames.named(name).fmt(out)?;
        }
        self.most_connections.iter().try_for_each(|&most| writeln!(out, "    up to {} connections", count(most)))?;
        self.background.iter().try_for_each(|name| writeln!(out, "    background {name}"))
    }
}
