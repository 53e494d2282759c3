//! Finds TCP conversations that all take the same steps, which is what a `flow` sends.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use trafspec_wire::Protocol;
use trafspec_wire::tcp_flags::{ACK, SYN};

use super::frame::{Fill, Frame, Part};
use super::pattern::FEW;
use super::stream::Stream;
use super::timing::{Grade, Link, roundest};
use super::{Key, Side};

const MOST_FLOWS: usize = 8;
const MOST_STEPS: usize = 64;

/// What one step has in common in all the conversations.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StepKind {
    pub is_clients: bool,
    pub side: Side,
    pub flags: u8,
    /// This is `None` for a segment with no payload.
    pub size: Option<u32>,
    pub is_signed: bool,
}

pub(super) struct Step {
    pub kind: StepKind,
    /// This is in nanoseconds from the conversation's first step.
    pub offset: f64,
    /// These are the time and the digest of its frame in each conversation.
    pub frames: Vec<(f64, u64)>,
}

pub(super) struct Flow {
    /// These are fitted to each side's first frame of every conversation.
    pub client: Stream,
    pub server: Stream,
    pub steps: Vec<Step>,
    pub fill: Fill,
    /// These are the places in the sample of all its frames.
    pub numbers: Vec<usize>,
    first_sequence_number: u128,
}

type Conversation<'a> = Vec<(StepKind, &'a Key, &'a Frame)>;

/// Returns the flows among these groups of frames, in the order that gives them their own sequence numbers again.
pub(super) fn find(groups: &[(Key, Vec<Frame>)], links: &BTreeMap<Side, Link>) -> Vec<Flow> {
    let mut segments: Vec<(&Key, &Frame)> = Vec::new();
    for (key, frames) in groups.iter().filter(|(key, _)| !key.made_header && ip_and_tcp(key).is_some()) {
        segments.extend(frames.iter().map(|frame| (key, frame)));
    }
    segments.sort_by(|(_, one), (_, other)| one.time.total_cmp(&other.time).then(one.number.cmp(&other.number)));

    let mut alike: HashMap<(&[Part], Vec<StepKind>), Vec<Conversation>> = HashMap::new();
    for conversation in conversations(&segments) {
        let stack = &conversation[0].1.stack;
        if conversation.len() <= MOST_STEPS && conversation.iter().all(|(_, key, _)| key.stack == *stack) {
            let kinds = conversation.iter().map(|&(kind, ..)| kind).collect();
            alike.entry((stack, kinds)).or_default().push(conversation);
        }
    }
    let mut sets: Vec<_> = alike.into_values().filter(|set| set.len() > FEW).collect();
    sets.sort_by_key(|set| (Reverse(set.len()), set[0][0].2.number));
    let mut flows: Vec<Flow> = sets.iter().take(MOST_FLOWS).filter_map(|set| Flow::fit(set, links)).collect();
    flows.sort_by_key(|flow| flow.first_sequence_number);
    flows
}

fn ip_and_tcp(key: &Key) -> Option<(&Part, &Part)> {
    let (tcp, outer) = key.stack.split_last().filter(|(last, _)| last.protocol == Protocol::Tcp)?;
    Some((outer.iter().rfind(|part| part.protocol.is_ip())?, tcp))
}

/// Sorts segments, which are in order of time, into the conversations that SYNs open.
fn conversations<'a>(segments: &[(&'a Key, &'a Frame)]) -> Vec<Conversation<'a>> {
    let mut conversations: Vec<Conversation> = Vec::new();
    let mut open = HashMap::new();
    for &(key, frame) in segments {
        let Some((ip, tcp)) = ip_and_tcp(key) else { continue };
        let [source, destination] = ["src", "dst"].map(|end| (ip.read(frame, end), tcp.read(frame, end)));
        let flags = tcp.read(frame, "flags").unwrap_or(0) as u8;
        if flags & (SYN | ACK) == SYN {
            open.remove(&(destination, source));
            open.insert((source, destination), conversations.len());
            conversations.push(Vec::new());
        }
        let as_clients = open.get(&(source, destination));
        let Some(&number) = as_clients.or(open.get(&(destination, source))) else { continue };
        let headers_len = frame.head.len() - ip.start - ip.protocol.length_excludes().unwrap_or(0);
        let has_payload = ip.read(frame, "length") != Some(headers_len as u128);
        let kind = StepKind {
            is_clients: as_clients.is_some(),
            side: key.side,
            flags,
            size: has_payload.then_some(frame.size),
            is_signed: key.signed.is_some(),
        };
        conversations[number].push((kind, key, frame));
    }
    conversations
}

impl Flow {
    /// The conversations all have the same kinds of steps. Returns `None` if they are no flow.
    fn fit(conversations: &[Conversation], links: &BTreeMap<Side, Link>) -> Option<Self> {
        let first = &conversations[0];
        let frames_of = |step: usize| conversations.iter().map(|steps| steps[step].2).collect::<Vec<_>>();
        let side = |is_clients: bool| {
            let step = first.iter().position(|(kind, ..)| kind.is_clients == is_clients)?;
            let key = first[step].1;
            let mut stream = Stream::fit(key, &frames_of(step), links[&key.side]);
            stream.leave_to_flow();
            let has_one_port = first.iter().all(|(kind, ..)| kind.is_clients != is_clients || kind.side == key.side);
            (has_one_port && stream.is_patterned()).then_some(stream)
        };
        let client = side(true)?;
        let server = side(false)?;
        if client.timing.grade == Grade::Irregular || client.timing.burst > 1 {
            return None;
        }
        let slot = client.timing.slot(client.mean_size());
        let tick = links[&client.key.side].tick;
        let mut steps: Vec<Step> = Vec::new();
        for (number, &(kind, ..)) in first.iter().enumerate() {
            let frames: Vec<(f64, u64)> = frames_of(number).iter().map(|frame| (frame.time, frame.digest)).collect();
            // Frames are held up but never early, so the soonest shows the step's own time.
            let offsets =
                frames.iter().enumerate().map(|(at, (time, _))| time - client.timing.start - at as f64 * slot);
            let soonest = offsets.fold(f64::MAX, f64::min);
            let offset = steps.last().map_or(0.0, |last| roundest(soonest - tick, soonest + tick).max(last.offset));
            steps.push(Step { kind, offset, frames });
        }
        let with_payload = first.iter().filter(|(kind, ..)| kind.size.is_some());
        let longest = with_payload.max_by_key(|(kind, ..)| kind.size);
        Some(Self {
            fill: longest.map_or(Fill::Zeros, |(.., frame)| frame.fill.clone()),
            numbers: conversations.iter().flatten().map(|(.., frame)| frame.number).collect(),
            first_sequence_number: ip_and_tcp(first[0].1)?.1.read(first[0].2, "seq")?,
            client,
            server,
            steps,
        })
    }

    /// Returns the conversations that start in a second.
    pub fn rate(&self) -> f64 {
        1e9 / self.client.timing.slot(self.client.mean_size())
    }
}
