//! Works out which parts a trial must count, from its criteria and from `track`, and holds them to the limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Selection, SentFields};
use crate::limits;
use crate::program::{Metric, Program, ResultRef, Selectors, Statistic, Subject, Test, TrafficId};
use crate::source::{Problem, Span};
use crate::trial::{PartRequest, Stream, Trial};
use crate::units::Quantity;
use crate::validate::damaged;

/// What the reports give for each part of `track`, beside the counts that every part has.
const TRACKED: [Metric; 2] = [Metric::LongestOutage, Metric::Latency(Statistic::Max)];

/// Returns the results of a test's criteria that are about parts, by the index of their step.
pub fn results_of_parts(test: &Test) -> HashMap<usize, Vec<&ResultRef>> {
    let mut by_step: HashMap<usize, Vec<&ResultRef>> = HashMap::new();
    for result in test.results() {
        // A `listen` keeps counts of its own.
        if result.is_of_part() && !matches!(result.subject, Subject::Listen(_)) {
            by_step.entry(result.step).or_default().push(result);
        }
    }
    by_step
}

impl Trial {
    /// Has the analyser count the parts that these results of the trial are about, and those of `track`.
    pub fn count_parts(&mut self, program: &Program, results: &[&ResultRef]) -> Result<(), Problem> {
        for (at, parts) in requests(program, self, results)? {
            self.streams[at].parts = parts;
        }
        Ok(())
    }
}

/// Returns the requests of each stream that has any, by its position in the trial.
pub(crate) fn requests(
    program: &Program,
    trial: &Trial,
    results: &[&ResultRef],
) -> Result<HashMap<usize, Vec<PartRequest>>, Problem> {
    let mut requests = Requests { trial, by_stream: HashMap::new(), selections: 0, counters: 0, histograms: 0 };
    let mut by_traffic: HashMap<TrafficId, Vec<usize>> = HashMap::new();
    for (at, stream) in trial.streams.iter().enumerate() {
        if !results.is_empty() {
            by_traffic.entry(stream.traffic).or_default().push(at);
        }
        if let Some(track) = &program.traffic(stream.traffic).track {
            let selectors = Arc::new(Selectors { each: track.value.clone(), ..Selectors::default() });
            if track.value.is_empty() || !selectors.are_well_formed() {
                return Err(damaged("`track` names a field that does not exist"));
            }
            let asker = Asker { text: "track", span: track.span };
            for metric in TRACKED {
                requests.add(at, &selectors, metric, asker)?;
            }
            // A flow's `reply` may have other headers than its `packet`.
            let is_reply = stream.from != program.traffic(stream.traffic).from;
            if !requests.by_stream.contains_key(&at) && !is_reply {
                return Err(Problem::error(format!("`{}` does not send every field of its `track`", stream.name))
                    .at(track.span, format!("its headers are {}", stream.packet.stack()))
                    .help("name fields of those headers"));
            }
        }
    }

    let mut seen = HashSet::new();
    for result in results {
        if !seen.insert((&result.subject, &result.selectors, result.metric)) {
            continue;
        }
        if !result.selectors.are_well_formed() {
            return Err(damaged("a selector names a field or a time that does not exist"));
        }
        let selectors = Arc::new(result.selectors_with_class());
        let streams_of = |id| by_traffic.get(id).into_iter().flatten().copied();
        let streams: Vec<usize> = match &result.subject {
            Subject::Traffic(ids) => ids.iter().flat_map(streams_of).collect(),
            Subject::Step(flow, number) => {
                streams_of(flow).filter(|&at| is_step(&trial.streams[at], *number)).collect()
            }
            _ => (0..trial.streams.len()).collect(),
        };
        for at in streams {
            requests.add(at, &selectors, result.metric, Asker { text: &result.text, span: result.span })?;
        }
    }
    Ok(requests.by_stream)
}

fn is_step(stream: &Stream, number: usize) -> bool {
    stream.step.as_ref().is_some_and(|step| step.number == number)
}

/// What asks for parts, for an error.
#[derive(Clone, Copy)]
struct Asker<'a> {
    text: &'a str,
    span: Span,
}

impl Asker<'_> {
    fn refuse(self, why: String, help: &str) -> Result<(), Problem> {
        Err(Problem::error(format!("`{}` cannot be measured", self.text)).at(self.span, why).help(help))
    }
}

struct Requests<'a> {
    trial: &'a Trial,
    by_stream: HashMap<usize, Vec<PartRequest>>,
    /// These three are totals over all streams, each of which has its limit.
    selections: usize,
    counters: u64,
    histograms: u64,
}

impl Requests<'_> {
    fn add(&mut self, at: usize, selectors: &Arc<Selectors>, metric: Metric, asker: Asker<'_>) -> Result<(), Problem> {
        let stream = &self.trial.streams[at];
        let known = self.by_stream.get(&at).and_then(|all| all.iter().position(|it| it.selectors == *selectors));
        let position = match known {
            Some(position) => position,
            None => {
                self.selections += 1;
                if self.selections > limits::SELECTIONS_IN_ALL {
                    let limit = Quantity::number(limits::SELECTIONS_IN_ALL);
                    let why = format!("the trial's streams have more than {limit} chains of selectors in all");
                    return asker.refuse(why, "ask about fewer streams, or use `.each` in place of many `.where`");
                }
                let selection = match Selection::new(&mut SentFields::new(stream), selectors) {
                    Ok(Some(selection)) => selection,
                    Ok(None) => return Ok(()),
                    Err(why) => return asker.refuse(why, "choose by another field, or use `.arrived` or `distinct`"),
                };
                let request = PartRequest {
                    selectors: selectors.clone(),
                    metrics: Vec::new(),
                    most_parts: selection.most_parts(),
                };
                self.add_request(at, request, asker)?;
                self.by_stream[&at].len() - 1
            }
        };

        let request = &mut self.by_stream.entry(at).or_default()[position];
        let had_histograms = request.histograms();
        if !request.metrics.contains(&metric) {
            request.metrics.push(metric);
        }
        if !selectors.each.is_empty() {
            self.histograms += (request.histograms() - had_histograms) * request.most_parts * ports_of(stream);
        }
        if self.histograms > limits::PART_HISTOGRAMS {
            let limit = Quantity::number(limits::PART_HISTOGRAMS);
            let why = format!("percentiles are kept for at most {limit} parts of a trial, counting each port of `to`");
            return asker.refuse(why, "ask for `max` or `mean`, or divide into fewer parts");
        }
        Ok(())
    }

    fn add_request(&mut self, at: usize, request: PartRequest, asker: Asker<'_>) -> Result<(), Problem> {
        let stream = &self.trial.streams[at];
        let fewer_parts = "vary the fields over fewer values, or narrow the frames with `.during`";
        if request.most_parts > limits::PARTS {
            let parts = Quantity::number(request.most_parts);
            let limit = Quantity::number(limits::PARTS);
            return asker
                .refuse(format!("`{}` may have {parts} parts, and the limit is {limit}", stream.name), fewer_parts);
        }
        self.counters += request.most_parts * ports_of(stream);
        if self.counters > limits::PARTS_IN_ALL {
            let limit = Quantity::number(limits::PARTS_IN_ALL);
            let why = format!("the trial may have more than {limit} parts in all, counting each port of `to`");
            return asker.refuse(why, fewer_parts);
        }
        let requests = self.by_stream.entry(at).or_default();
        requests.push(request);
        if requests.len() > limits::SELECTIONS {
            let limit = Quantity::number(limits::SELECTIONS);
            let why = format!("`{}` has more than {limit} different chains of selectors in this trial", stream.name);
            return asker.refuse(why, "use `.each` in place of many `.where`, or longer times in `.during`");
        }
        Ok(())
    }
}

fn ports_of(stream: &Stream) -> u64 {
    stream.to.ports().len().max(1) as u64
}
