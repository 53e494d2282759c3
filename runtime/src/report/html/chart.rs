//! Lays out a chart of any quantities, for the template to draw.

use serde::Serialize;
use trafspec_ir::units::{Exact, Quantity, Unit};

/// The plot's edges within the picture.
const LEFT: f64 = 66.0;
const RIGHT: f64 = 446.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 210.0;
/// The style sheet has this many colours, and this many kinds of line.
pub(super) const COLOURS: usize = 8;
pub(super) const DASHES: usize = 3;

pub(super) enum Axis {
    /// Includes 0.
    Linear(Unit),
    /// Logarithmic if the values span more than two powers of ten, and otherwise linear.
    Wide(Unit),
    /// From 0 to 100%.
    Percent,
    /// Evenly spaced. A value is an index.
    Named(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Line,
    /// A line with a dot at each point.
    Dots,
    Bars,
}

pub(super) struct Series {
    pub name: String,
    /// `None` is grey, for a reference.
    pub colour: Option<usize>,
    pub dash: usize,
    /// A point with no value breaks the line.
    pub points: Vec<(f64, Option<f64>)>,
}

/// Something that happened at a value of x, or from one to another.
#[derive(Clone, Serialize)]
pub(super) struct Marker {
    pub name: String,
    pub from: f64,
    pub to: f64,
}

pub(super) struct Chart {
    pub title: String,
    pub x_title: &'static str,
    pub x: Axis,
    pub y: Axis,
    pub mark: Mark,
    pub series: Vec<Series>,
    pub markers: Vec<Marker>,
}

#[derive(Serialize)]
pub(super) struct Drawing {
    title: String,
    x_title: &'static str,
    edges: [f64; 4],
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    traces: Vec<Trace>,
    /// These have their places in the picture.
    markers: Vec<Marker>,
}

#[derive(Serialize)]
struct Trace {
    name: String,
    /// For a reader who hovers, or cannot see it.
    highest: String,
    class: String,
    line: String,
    dots: String,
    bar_width: Option<f64>,
}

struct Scale {
    from: f64,
    to: f64,
    logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

impl Scale {
    /// From 0 to 1.
    fn share(&self, value: f64) -> f64 {
        let bend = |value: f64| if self.logarithmic { value.ln() } else { value };
        (bend(value) - bend(self.from)) / (bend(self.to) - bend(self.from))
    }

    fn of(ticks: impl Iterator<Item = f64>, unit: Unit, logarithmic: bool) -> Self {
        let ticks: Vec<_> = ticks.map(|value| (value, shown(value, unit))).collect();
        Self { from: ticks[0].0, to: ticks[ticks.len() - 1].0, logarithmic, ticks }
    }

    fn linear(least: f64, most: f64, unit: Unit) -> Self {
        let (least, most) = (least.min(0.0), if most > 0.0 { most } else { 1.0 });
        let rough = (most - least) / 6.0;
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= rough).unwrap_or(10.0) * power;
        let steps = (least / step).floor() as i32..=(most / step - 1e-6).ceil() as i32;
        Self::of(steps.map(|at| f64::from(at) * step), unit, false)
    }
}

impl Axis {
    fn scale(&self, values: impl Iterator<Item = f64>) -> Scale {
        let (least, most) =
            values.fold((f64::MAX, f64::MIN), |(least, most), value| (least.min(value), most.max(value)));
        match self {
            Self::Wide(unit) if least > 0.0 && most > 100.0 * least => {
                let powers = least.log10().floor() as i32..=most.log10().ceil() as i32;
                Scale::of(powers.map(|power| 10f64.powi(power)), *unit, true)
            }
            Self::Linear(unit) | Self::Wide(unit) => Scale::linear(least, most, *unit),
            Self::Percent => Scale::linear(0.0, 1.0, Unit::Ratio),
            Self::Named(names) => {
                let ticks = (0..).map(f64::from).zip(names.iter().cloned()).step_by(names.len().div_ceil(10).max(1));
                Scale { from: -0.5, to: names.len() as f64 - 0.5, logarithmic: false, ticks: ticks.collect() }
            }
        }
    }

    fn unit(&self) -> Unit {
        match self {
            Self::Linear(unit) | Self::Wide(unit) => *unit,
            Self::Percent => Unit::Ratio,
            Self::Named(_) => Unit::Number,
        }
    }
}

/// Short enough for an axis.
fn shown(value: f64, unit: Unit) -> String {
    let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let counted = matches!(unit, Unit::Number | Unit::FrameRate | Unit::ConnectionRate);
    let (one, prefix) = prefixes.into_iter().find(|&(one, _)| counted && value.abs() >= one).unwrap_or((1.0, ""));
    let exact = Exact::ratio(((value / one).clamp(-1e15, 1e15) * 1e12).round() as i128, 1_000_000_000_000);
    let text = Quantity::new(exact, unit).to_string();
    let number = text.trim_end_matches(char::is_alphabetic);
    format!("{number}{prefix}{}", &text[number.len()..])
}

fn rounded(position: f64) -> f64 {
    (position * 10.0).round() / 10.0
}

impl Chart {
    /// `None` if there is nothing to show.
    pub fn draw(mut self) -> Option<Drawing> {
        self.series.retain(|series| series.points.iter().any(|(_, y)| y.is_some()));
        self.series.iter().find(|series| series.colour.is_some())?;
        let points = || self.series.iter().flat_map(|series| &series.points);
        let across = self.x.scale(points().map(|&(x, _)| x).chain(self.markers.iter().map(|marker| marker.to)));
        let up = self.y.scale(points().filter_map(|&(_, y)| y));
        let x_at = |x| rounded(LEFT + across.share(x) * (RIGHT - LEFT));
        let y_at = |y| rounded(BOTTOM - up.share(y) * (BOTTOM - TOP));
        let bar = (0.75 * (x_at(1.0) - x_at(0.0)) / self.series.len() as f64).min(40.0);
        let trace = |(number, series): (usize, &Series)| {
            let (mut line, mut dots, mut joined) = (String::new(), String::new(), false);
            for &(x, y) in &series.points {
                if let Some((x, y)) = y.map(|y| (x_at(x), y_at(y))) {
                    let beside = rounded(x + bar * (number as f64 - (self.series.len() - 1) as f64 / 2.0));
                    line += &match self.mark {
                        Mark::Bars => format!("M{beside} {BOTTOM}V{y}"),
                        _ => format!("{}{x} {y}", if joined { 'L' } else { 'M' }),
                    };
                    dots.extend((self.mark == Mark::Dots).then(|| format!("M{x} {y}h0")));
                }
                joined = y.is_some();
            }
            let colour = series.colour.map_or_else(|| "reference".to_owned(), |at| format!("c{}", at % COLOURS));
            Trace {
                name: series.name.clone(),
                highest: shown(series.points.iter().filter_map(|&(_, y)| y).fold(f64::MIN, f64::max), self.y.unit()),
                class: format!("{colour} d{}", series.dash % DASHES),
                line,
                dots,
                bar_width: (self.mark == Mark::Bars).then(|| rounded(bar * 0.9)),
            }
        };
        let placed =
            |marker: &Marker| Marker { name: marker.name.clone(), from: x_at(marker.from), to: x_at(marker.to) };
        Some(Drawing {
            markers: self.markers.iter().map(placed).collect(),
            edges: [LEFT, RIGHT, TOP, BOTTOM],
            x_ticks: across.ticks.iter().map(|(x, label)| (x_at(*x), label.clone())).collect(),
            y_ticks: up.ticks.iter().map(|(y, label)| (y_at(*y), label.clone())).collect(),
            traces: self.series.iter().enumerate().map(trace).collect(),
            x_title: self.x_title,
            title: self.title,
        })
    }
}
