//! Lowers a replay to one stream, or with `split` to one for each side.

use std::sync::Arc;

use super::instantiate::{endless, extent, pace};
use super::{Sizes, Stream};
use crate::limits;
use crate::program::{Destination, Layer, Pace, Packet, Port, RateSpec, Replay, Send, Side, Traffic};
use crate::replay::{Playback, PlaybackRate, ReplayFile, Selection};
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
        let open = |side| {
            ReplayFile::open(Selection { file: self.file.value.clone(), side, cut: self.cut }).map_err(|cause| {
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

    fn rewrite_of(&self, side: Side, name: &str) -> Vec<Layer> {
        let seeded = |layer: &Layer, reversed: bool| {
            let mut packet = Packet { layers: vec![layer.clone()] };
            packet.seed_randoms(&format!("{name} {}", layer.header.name()));
            if reversed {
                packet.reverse();
            }
            packet.layers.remove(0)
        };
        match (side, &self.reply_rewrite) {
            (Side::Server, Some(own)) => own.iter().map(|layer| seeded(layer, false)).collect(),
            _ => self.rewrite.iter().map(|layer| seeded(layer, side == Side::Server)).collect(),
        }
    }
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
        let playback = Arc::new(Playback::new(file.clone(), playback_rate, &rewrite, replay.readdress));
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
