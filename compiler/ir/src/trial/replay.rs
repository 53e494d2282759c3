//! Lowers a replay to one stream, or with `split` to one for each side.

use std::sync::Arc;

use trafspec_wire::Protocol;

use super::instantiate::{endless, extent, pace};
use super::{Sizes, Stream};
use crate::limits;
use crate::program::{Destination, Layer, Pace, Packet, Port, RateSpec, Replay, Send, Side, Traffic};
use crate::replay::{Playback, PlaybackRate, Preparation, Pushed, ReplayFile, Rewrite, Selection};
use crate::source::{Problem, Spanned};
use crate::units::{Exact, FrameRate};

/// For a capture whose frames all have one time, or none.
const UNTIMED: FrameRate = FrameRate(Exact::whole(1000));

impl Replay {
    /// The frames of each side: the clients', then if it is split the servers'.
    pub(crate) fn replay_files(&self) -> Result<Vec<Arc<ReplayFile>>, Problem> {
        let sides = match &self.split {
            Some(split) => [Side::Client, Side::Server].map(|side| Some((split.value.clone(), side))).to_vec(),
            None => vec![None],
        };
        let preparation = Preparation {
            only: self.only.iter().map(|pattern| pattern.value.clone()).collect(),
            skip: self.skip.iter().map(|pattern| pattern.value.clone()).collect(),
            mtu: self.mtu.map(|mtu| mtu.value as usize),
            pop: self.pop.iter().flat_map(|pattern| pattern.value.headers.clone()).collect(),
            push: self.push.iter().filter_map(Pushed::new).collect(),
        };
        let max_gap = self.max_gap.map(|gap| gap.value.nanos());
        let open = |side| {
            let file = self.file.value.clone();
            ReplayFile::open(Selection { file, side, cut: self.cut, max_gap, preparation: preparation.clone() })
                .map_err(|cause| {
                    Problem::error(format!("cannot read {}: {cause}", self.file.value.display()))
                        .at(self.file.span, "this capture")
                        .help("name a pcap or pcapng file; the path is relative to the file that declares the replay")
                })
        };
        sides.into_iter().map(open).collect()
    }

    /// The size of its largest frame, less any 802.1Q tag; `None` if the file cannot be read.
    pub fn largest_untagged(&self) -> Option<u32> {
        self.replay_files().ok()?.iter().map(|file| file.largest_untagged()).max()
    }

    /// What is set in the frames of one side: first in the headers of `push`, and then in the capture's own.
    pub(crate) fn rewrite_of(&self, side: Side, name: &str) -> Rewrite {
        let mut rewrite = Rewrite::default();
        for layer in &self.push {
            // The constants were written as the file was read.
            let mut varying = layer.clone();
            varying.fields.retain(|field| field.value.constant().is_none());
            rewrite.add(&seeded(varying, name, &rewrite), |_| 0);
        }
        let of_reply = side == Side::Server && self.reply_rewrite.is_some();
        let layers = self.reply_rewrite.as_ref().filter(|_| of_reply).unwrap_or(&self.rewrite);
        for (number, layer) in layers.iter().enumerate() {
            let is_udp = |layer: &Layer| layer.protocol() == Some(Protocol::Udp);
            let is_tunnel = is_udp(layer) && layers[number + 1..].iter().any(is_udp);
            let mut packet = Packet { layers: vec![seeded(layer.clone(), name, &rewrite)] };
            if side == Side::Server && !of_reply && !is_tunnel {
                packet.reverse();
            }
            rewrite.add(&packet.layers[0], |field| {
                let mut own = self.kept_bits.iter().filter(|kept| kept.of_reply == of_reply && kept.layer == number);
                own.find(|kept| kept.field == layer.fields[field].name).map_or(0, |kept| kept.bits)
            });
        }
        rewrite
    }
}

/// Gives each `random` a seed that depends on the replay's name, and on the headers that come `before` this one.
fn seeded(layer: Layer, name: &str, before: &Rewrite) -> Layer {
    let mut place = format!("{name} {}", layer.header.name());
    if let Some(occurrence @ 1..) = layer.protocol().map(|protocol| before.count(protocol)) {
        place += &format!(" {occurrence}");
    }
    let mut packet = Packet { layers: vec![layer] };
    packet.seed_randoms(&place);
    packet.layers.remove(0)
}

pub(super) fn lower_replay<'a>(
    traffic: &Traffic,
    replay: &Replay,
    send: &Send,
    ports: &[Port],
    rivals: impl Iterator<Item = &'a Stream>,
) -> Result<Vec<Stream>, Problem> {
    let files = replay.replay_files()?;
    let pace = pace(traffic, send, &ports[traffic.from.0], rivals)?;
    let (pace, playback_rate) = match traffic.rate.value {
        RateSpec::Captured(speed) if files[0].stats.period.nanos > 0 => (pace, PlaybackRate::captured(speed)),
        RateSpec::Captured(speed) => {
            let pace = Pace::Frames(UNTIMED * speed);
            (pace, PlaybackRate::even(pace))
        }
        _ => (pace, PlaybackRate::even(pace)),
    };
    let (mut streams, mut unsent) = (Vec::new(), None);
    for (file, side) in files.into_iter().zip([Side::Client, Side::Server]).filter(|(file, _)| file.stats.frames > 0) {
        let frames = file.stats.frames.saturating_mul(replay.loops.value).min(limits::FRAMES + 1);
        let count = traffic.count.map_or(frames, |count| count.value.min(frames));
        let mut part = Traffic { count: Some(Spanned { value: count, span: replay.loops.span }), ..traffic.clone() };
        if side == Side::Server {
            part.from = traffic.to.value.ports()[0];
            part.to.value = Destination::Each(vec![traffic.from]);
        }
        let mut stream = endless(&part, send, ports, pace)?;
        let rewrite = replay.rewrite_of(side, &traffic.name);
        let playback = Arc::new(Playback::new(file.clone(), playback_rate, rewrite, replay.readdress));
        if !playback.needs_next_hop() {
            stream.next_hop = None;
        }
        (stream.sizes, stream.replay, stream.spans.size) =
            (Sizes::replayed(file), Some(playback.clone()), replay.file.span);
        match extent(&stream, &part, send) {
            Ok(extent) => (stream.count, stream.window) = extent,
            // A short `for` may end before one side has spoken.
            Err(problem) if send.duration.is_some_and(|duration| playback.frames_within(duration) == 0) => {
                unsent = Some(problem);
                continue;
            }
            Err(problem) => return Err(problem),
        }
        if !playback.is_even {
            stream.pace = Pace::Frames(FrameRate(Exact::from(stream.count) / stream.window.0));
        }
        if replay.split.is_some() {
            stream.name = format!("{} {}", traffic.name, side.name());
        }
        streams.push(stream);
    }
    unsent.filter(|_| streams.is_empty()).map_or(Ok(streams), Err)
}
