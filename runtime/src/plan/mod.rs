//! What each trial will offer and what should come of it.

mod columns;
mod duration;
mod flows;
mod frames;
mod json;
mod links;
mod listens;
mod measure;
mod parts;
mod prediction;
mod search;
mod text;
mod written;

use std::collections::BTreeMap;

use trafspec_ir::parts::results_of_parts;
use trafspec_ir::program::{Destination, Dut, Param, Port, PortId, Program, Test, TrialSpec};
use trafspec_ir::source::Problem;
use trafspec_ir::trial::{Peak, Stream, Trial};
use trafspec_ir::units::{BitRate, Exact, FrameRate, Quantity, Time, Unit};

pub use self::duration::{rounded, test_duration};
use self::flows::{ConnectionsPlan, FlowPlan};
use self::frames::{Decoder, Frames};
use self::links::LinksPlan;
use self::listens::ListenPlan;
use self::measure::MeasurePlan;
use self::parts::PartsPlan;
use self::prediction::Prediction;
use self::search::SearchPlan;
use self::written::{Contents, CriterionPlan};

pub struct Plan {
    params: Vec<Param>,
    tests: Vec<TestPlan>,
}

struct TestPlan {
    name: String,
    trials: Vec<TrialPlan>,
    measures: Vec<MeasurePlan>,
    searches: Vec<SearchPlan>,
    criteria: Vec<CriterionPlan>,
    duration: Time,
}

struct TrialPlan {
    name: Option<String>,
    /// The rates that read a measure, as written. The figures are for the load that `Trial::planned` puts in their place.
    measured_rates: Vec<String>,
    frames: u64,
    duration: Time,
    settle: Time,
    streams: Vec<StreamPlan>,
    ports: Vec<PortPlan>,
    connections: Option<ConnectionsPlan>,
    links: Option<LinksPlan>,
    listens: Vec<ListenPlan>,
    parts: Vec<PartsPlan>,
    prediction: Prediction,
}

/// A stream, or a flow with both its sides together.
struct StreamPlan {
    name: String,
    from: String,
    to: Vec<String>,
    /// One of `to` gets each frame, rather than all of them.
    shared: bool,
    headers: String,
    contents: Contents,
    /// This is the pattern of its `answer`.
    answer: Option<String>,
    least_size: u32,
    most_size: u32,
    mean_size: Quantity,
    start: Time,
    duration: Time,
    burst: u64,
    /// This is the rate within a burst, if that is below line rate.
    burst_rate: Option<FrameRate>,
    bad_fcs: bool,
    /// These are its `fragment`, and how many fragments a frame makes on average.
    fragments: Option<(u32, Quantity)>,
    rates: Rates,
    flow: Option<FlowPlan>,
    first_frames: Frames,
}

struct PortPlan {
    name: String,
    speed: BitRate,
    tx: Rates,
    /// What is addressed to it. Frames for `any` of several ports are taken to spread evenly.
    rx: Rates,
}

/// For a port, each rate is its peak over the trial.
struct Rates {
    frames: u64,
    pps: FrameRate,
    bps: BitRate,
    l2_bps: BitRate,
    load: Quantity,
}

impl Plan {
    /// `ports` are the program's, with what the lab replaces.
    pub fn new(program: &Program, ports: &[Port]) -> Result<Self, Vec<Problem>> {
        Self::with_frames(program, ports, 0)
    }

    /// With the first `frames` of every stream decoded.
    pub fn with_frames(program: &Program, ports: &[Port], frames: u64) -> Result<Self, Vec<Problem>> {
        let mut decoder = Decoder::new(frames);
        let tests = program.tests.iter().map(|test| TestPlan::new(program, ports, test, 0, &mut decoder));
        Ok(Self { params: program.params.clone(), tests: tests.collect::<Result<_, _>>()? })
    }

    /// About how long all its tests take on a device.
    pub fn duration(&self) -> Time {
        Time(self.tests.iter().map(|test| test.duration.0).sum())
    }
}

impl TestPlan {
    /// `first` is the index of the first step that is run, which is not 0 for a round of a search.
    fn new(
        program: &Program,
        ports: &[Port],
        test: &Test,
        first: usize,
        decoder: &mut Decoder,
    ) -> Result<Self, Vec<Problem>> {
        let mut parts_by_step = results_of_parts(test);
        let trials = test.trials().filter(|(step, _)| *step >= first).map(|(step, spec)| {
            let mut trial = Trial::planned(program, ports, spec)?;
            let parts = parts_by_step.remove(&step).unwrap_or_default();
            trial.count_parts(program, &parts).map_err(|problem| vec![problem])?;
            Ok(TrialPlan::new(program, spec, &test.dut, &trial, decoder.of_trial(&trial)?))
        });
        let trials = trials.collect::<Result<_, Vec<Problem>>>()?;
        let searches = test.searches().filter(|(step, _)| *step >= first);
        let searches = searches.map(|search| SearchPlan::new(program, ports, test, search, decoder));
        let searches = searches.collect::<Result<_, _>>()?;
        let measures = test.measures().filter(|(step, _)| *step >= first);
        let measures = measures.map(|(_, measure)| MeasurePlan::new(program, ports, test, measure, decoder));
        Ok(Self {
            name: test.name.clone(),
            duration: duration::duration_from(program, ports, test, first)?,
            trials,
            searches,
            measures: measures.collect::<Result<_, _>>()?,
            criteria: CriterionPlan::all_of(program, test),
        })
    }
}

impl TrialPlan {
    fn new(program: &Program, spec: &TrialSpec, dut: &Dut, trial: &Trial, frames: Vec<Frames>) -> Self {
        let mut by_port: BTreeMap<PortId, [Vec<(&Stream, Exact)>; 2]> = BTreeMap::new();
        for stream in &trial.streams {
            by_port.entry(stream.from).or_default()[0].push((stream, Exact::ONE));
            for &to in stream.to.ports() {
                let share = Exact::from(stream.to.copies()) / stream.to.ports().len().into();
                by_port.entry(to).or_default()[1].push((stream, share));
            }
        }
        let ports = by_port.into_iter().map(|(id, [sent, addressed])| {
            let Port { name, speed, .. } = trial.port(id);
            PortPlan {
                name: name.clone(),
                speed: *speed,
                tx: Rates::peak(&sent, *speed),
                rx: Rates::peak(&addressed, *speed),
            }
        });
        let mut frames = frames.into_iter();
        let streams = trial
            .by_send()
            .map(|streams| StreamPlan::new(program, trial, streams, frames.by_ref().take(streams.len()).collect()));
        Self {
            name: spec.name.clone(),
            measured_rates: spec.measured_rates().map(|rate| rate.source.clone()).collect(),
            frames: trial.frames(),
            duration: trial.end(),
            settle: trial.settle,
            streams: streams.collect(),
            ports: ports.collect(),
            connections: ConnectionsPlan::new(dut, trial),
            links: LinksPlan::new(trial),
            listens: ListenPlan::all_of(trial),
            parts: PartsPlan::of(trial),
            prediction: Prediction::new(program, dut, trial),
        }
    }
}

impl StreamPlan {
    /// Of one plain stream, or of a flow's steps.
    fn new(program: &Program, trial: &Trial, streams: &[Stream], first_frames: Frames) -> Self {
        let (first, flow) = (&streams[0], FlowPlan::new(trial, streams));
        let from = trial.port(first.from);
        let rates = match &flow {
            Some(FlowPlan { sides: [(_, client, _), (_, server, _)], .. }) => {
                let both: Vec<_> = streams.iter().map(|stream| (stream, Exact::ONE)).collect();
                let load = Quantity::new(client.load.value.max(server.load.value), Unit::Ratio);
                Rates { load, ..Rates::peak(&both, from.speed) }
            }
            None => Rates {
                frames: first.count,
                pps: first.frame_rate(),
                bps: first.bit_rate(),
                l2_bps: first.l2_bit_rate(),
                load: load(first.bit_rate(), from.speed),
            },
        };
        let traffic = program.traffic(first.traffic);
        // Each side of a split replay has a row of its own.
        let (name, from, to, headers) = match first.replay {
            Some(_) => (&first.name, first.from, &first.to, "replay".to_owned()),
            None => (&traffic.name, traffic.from, &traffic.to.value, first.packet.stack()),
        };
        let mean_size = streams.iter().map(Stream::mean_size).sum::<Exact>() / streams.len().into();
        Self {
            name: name.clone(),
            from: trial.port(from).name.clone(),
            to: to.ports().iter().map(|&port| trial.port(port).name.clone()).collect(),
            shared: matches!(first.to, Destination::Any(_)),
            headers,
            contents: Contents::new(program, traffic),
            answer: first.answer.as_ref().map(|answer| answer.pattern.to_string()),
            least_size: streams.iter().map(|stream| stream.sizes.min()).min().unwrap_or_default(),
            most_size: streams.iter().map(|stream| stream.sizes.max()).max().unwrap_or_default(),
            mean_size: Quantity::new(mean_size, Unit::Size),
            start: first.start,
            duration: first.window,
            burst: first.burst,
            burst_rate: first.burst_pace.map(|pace| pace.frame_rate(first.mean_size())),
            bad_fcs: first.bad_fcs,
            fragments: first.fragmentation.as_ref().map(|it| (it.mtu.value, Quantity::number(it.mean_fragments))),
            rates,
            flow,
            first_frames,
        }
    }
}

impl Rates {
    /// Of streams, each with the share of it that counts.
    fn peak(streams: &[(&Stream, Exact)], speed: BitRate) -> Self {
        let peak = |rate: fn(&Stream) -> Exact| {
            Peak::of(streams.iter().map(|&(stream, share)| (stream.start, stream.end(), rate(stream) * share))).value
        };
        let bps = BitRate(peak(|stream| stream.bit_rate().0));
        Self {
            frames: streams.iter().map(|&(stream, share)| share * stream.count.into()).sum::<Exact>().floor_u64(),
            pps: FrameRate(peak(|stream| stream.frame_rate().0)),
            bps,
            l2_bps: BitRate(peak(|stream| stream.l2_bit_rate().0)),
            load: load(bps, speed),
        }
    }
}

fn load(rate: BitRate, speed: BitRate) -> Quantity {
    Quantity::new(rate.0 / speed.0, Unit::Ratio)
}
