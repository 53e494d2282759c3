//! `selftest`: what this host can do as a tester, measured on two of its ports that a cable joins.

mod cable;
mod frame_kinds;
mod rates;
mod report;

use std::path::PathBuf;

use trafspec_ir::lab::{Driver, Lab, LabPort};
use trafspec_ir::source::Problem;
use trafspec_ir::units::{BitRate, Exact, Quantity, Time, Unit};
use trafspec_names::suggest;
use trafspec_runtime::backend::BackendError;
use trafspec_wire::{MAX_FRAME, MIN_FRAME};

use self::cable::Cable;
use self::frame_kinds::FrameKind;
use self::report::Report;
use crate::failure::{Failure, Result, unless_pipe_closed};
use crate::{input, signals, terminal};

/// The frame sizes of RFC 2544.
const STANDARD_SIZES: [u32; 7] = [64, 128, 256, 512, 1024, 1280, LARGEST_STANDARD];
const LARGEST_STANDARD: u32 = 1518;
const USUAL_JUMBO: u32 = 9018;
const MOST_SIZES: usize = 32;

#[derive(clap::Args)]
pub struct Selftest {
    /// The lab file, with two ports that a cable joins
    #[arg(long, value_name = "FILE")]
    lab: PathBuf,
    /// One end of the cable, where the lab has more than two ports; give it twice
    #[arg(long = "port", value_name = "NAME")]
    ports: Vec<String>,
    /// About how long to take; longer trials meet more of the host's stalls
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time)]
    time: Time,
    /// The frame sizes to find a rate for, in place of those of RFC 2544 and the jumbo size
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = size)]
    sizes: Vec<u32>,
    /// The jumbo size that must come through, or `none`; without this, 9018B or what the MTU allows
    #[arg(long, value_name = "SIZE", value_parser = jumbo)]
    jumbo: Option<Jumbo>,
    /// The highest rate to try on each port; without this, the link's speed
    #[arg(long, value_name = "RATE", value_parser = speed)]
    speed: Option<BitRate>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Jumbo {
    None,
    Size(u32),
}

type Parsed<T> = std::result::Result<T, &'static str>;

fn between(text: &str, unit: Unit, least: i128, most: i128) -> Option<Exact> {
    let quantity = text.trim().parse::<Quantity>().ok()?;
    let is_within = (Exact::whole(least)..=Exact::whole(most)).contains(&quantity.value);
    (quantity.unit == unit && is_within).then_some(quantity.value)
}

fn time(text: &str) -> Parsed<Time> {
    let seconds = between(text, Unit::Time, 1, 3600).ok_or("write a time from 1s to 1h, such as 10s")?;
    Ok(Time::millis((seconds * 1000.into()).floor_u64()))
}

fn speed(text: &str) -> Parsed<BitRate> {
    let bits = between(text, Unit::BitRate, 10_000_000, 10_000_000_000_000);
    Ok(BitRate(bits.ok_or("write a bit rate from 10Mbps to 10Tbps, such as 1Gbps")?.floor()))
}

fn size(text: &str) -> Parsed<u32> {
    let of_unit = |unit| between(text, unit, MIN_FRAME as i128, MAX_FRAME as i128);
    let bytes = of_unit(Unit::Size).or_else(|| of_unit(Unit::Number));
    bytes.and_then(Exact::to_whole).ok_or("write sizes from 64B to 16KiB, such as 64B,1518B")
}

fn jumbo(text: &str) -> Parsed<Jumbo> {
    match size(text) {
        Ok(size) if size > LARGEST_STANDARD => Ok(Jumbo::Size(size)),
        _ if text == "none" => Ok(Jumbo::None),
        _ => Err("write a size from 1519B to 16KiB, or `none`"),
    }
}

impl Selftest {
    pub fn execute(self) -> Result {
        if self.sizes.len() > MOST_SIZES {
            let message = format!("`--sizes` has {} sizes, and the limit is {MOST_SIZES}", self.sizes.len());
            return Err(Failure::new(message, "give fewer"));
        }
        let mut lab = input::read_lab(&self.lab)?;
        lab.ports = self.cabled_ports(&lab)?;
        let stop = signals::stop_flag()?;
        let mut report = Report::default();
        let largest = self.sizes.iter().copied().chain(self.wanted_jumbo()).fold(LARGEST_STANDARD, u32::max);
        match Cable::open(lab, largest, self.speed, self.time, &stop) {
            Err(BackendError::Refused(problem)) => return Err(Failure::from_problems(&[], &[problem])),
            Err(BackendError::Failed(problem)) => report.problem = Some(problem),
            Ok(mut cable) => {
                report.problem = self.measure(&mut cable, &mut report).err();
                report.setup = Some(cable.close());
            }
        }
        if self.json {
            unless_pipe_closed(terminal::print(format_args!("{:#}\n", report.to_json())))?;
        } else if report.setup.is_some() {
            unless_pipe_closed(terminal::print(&report))?;
        }
        if let Some(problem) = &report.problem {
            terminal::report(Failure::from_problems(&[], std::slice::from_ref(problem)));
        }
        Ok(report.exit())
    }

    fn wanted_jumbo(&self) -> Option<u32> {
        match self.jumbo {
            Some(Jumbo::Size(size)) => Some(size),
            Some(Jumbo::None) => None,
            None => Some(USUAL_JUMBO),
        }
    }

    fn cabled_ports(&self, lab: &Lab) -> Result<Vec<LabPort>> {
        let names: Vec<&str> = lab.ports.iter().map(|port| port.name.as_str()).collect();
        let named = |name: &String| {
            let unknown = || Failure::new(format!("the lab file has no port `{name}`"), suggest(name, &names, "ports"));
            lab.port(name).cloned().ok_or_else(unknown)
        };
        if lab.ports.len() < 2 {
            let help = "give it a section for each end of the cable; `trafspec new labs/linux.toml` prints an example";
            return Err(Failure::new("`selftest` needs a lab file with two ports", help));
        }
        let mut ports = lab.ports.clone();
        if !self.ports.is_empty() {
            ports = self.ports.iter().map(named).collect::<Result<_>>()?;
        }
        if ports.len() != 2 || ports[0].name == ports[1].name {
            let help = format!("name its two ends, as in `--port {} --port {}`", names[0], names[1]);
            return Err(Failure::new("`selftest` does not know which two ports the cable joins", help));
        }
        for port in &ports {
            if let Driver::Tester(tester) = &port.driver {
                let message =
                    format!("`selftest` measures this host, but port `{}` is on `{}`", port.name, tester.kind);
                return Err(Failure::new(message, "for another tester, cable its ports together and `run` a spec"));
            }
        }
        Ok(ports)
    }

    /// Fills in the report as it goes, so that an interrupted run keeps what it has found.
    fn measure(&self, cable: &mut Cable<'_>, report: &mut Report) -> std::result::Result<(), Problem> {
        let jumbo = match self.jumbo {
            None if cable.largest_frame() > LARGEST_STANDARD => Some(cable.largest_frame().min(USUAL_JUMBO)),
            _ => self.wanted_jumbo(),
        };
        let kinds = FrameKind::all(jumbo, self.jumbo.is_some());
        let bar = terminal::progress_bar(kinds.len() as u64, "{msg} {wide_bar} {pos}/{len}");
        bar.set_message("kinds of frame");
        for kind in &kinds {
            report.checks.push(kind.check(cable)?);
            bar.inc(1);
        }
        // Ports that are not cabled to each other may lead to a network, which must not be flooded.
        if !report.has_come_through(frame_kinds::PLAIN) {
            return Ok(());
        }

        let mut sizes = self.sizes.clone();
        if sizes.is_empty() {
            sizes.extend(STANDARD_SIZES);
            sizes.extend(jumbo.filter(|_| report.has_come_through(frame_kinds::JUMBO)));
        }
        let duration = rates::trial_duration(self.time, cable.settle(), kinds.len(), sizes.len());
        report.trial_duration = Some(duration);
        bar.set_position(0);
        bar.set_length(sizes.len() as u64);
        for size in sizes {
            bar.set_message(format!("rate at {size}B"));
            report.sizes.push(rates::measure(cable, size, duration)?);
            bar.inc(1);
        }
        Ok(())
    }
}
