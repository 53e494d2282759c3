//! One stream, fitted to its frames.

use trafspec_ir::program::Generator;
use trafspec_ir::values::Values;
use trafspec_wire::{FCS_LEN, Protocol, signature};

use super::frame::{Fill, Frame, Marks, Slot};
use super::timing::{Grade, Link, Timing};
use super::{Key, pattern};
use crate::import::spec_text::{Header, Packet};

pub(super) struct Column {
    pub generator: Generator,
    /// `None` if the generator is only like the values.
    exact: Option<Values>,
}

impl Column {
    fn exact(generator: Generator) -> Self {
        Self { exact: Some(Values::new(&generator)), generator }
    }

    /// Whether frame `index` may hold `value`, and if so whether a counter has to grow for it.
    fn admits(&self, index: u64, value: u128) -> Option<bool> {
        if self.exact.as_ref().is_none_or(|values| values.at(index, index) == value) {
            return Some(false);
        }
        let Generator::Counter { start, step, count, every, down } = self.generator else { return None };
        let reach = step.checked_mul(count.into())?;
        let next = if down { start.checked_sub(reach) } else { start.checked_add(reach) };
        (index == count * every && next == Some(value)).then_some(true)
    }

    fn grow(&mut self) {
        if let Generator::Counter { count, .. } = &mut self.generator {
            *count += 1;
            self.exact = Some(Values::new(&self.generator));
        }
    }
}

pub(super) struct Stream {
    pub key: Key,
    /// Those of the sample: each one's time and digest.
    pub frames: Vec<(f64, u64)>,
    /// Their places in the sample.
    pub numbers: Vec<usize>,
    pub count: u64,
    bytes: u64,
    last: f64,
    fields: Vec<(Slot, Column)>,
    pub size: Column,
    pub fill: Fill,
    pub timing: Timing,
    /// What it does not say as the capture does.
    pub notes: Vec<String>,
}

impl Stream {
    pub fn fit(key: &Key, frames: &[&Frame], link: Link) -> Self {
        let (mut notes, mut loose) = (Vec::new(), Vec::<(&str, Vec<String>)>::new());
        let mut column = |name: String, values: Vec<u128>, kind| {
            pattern::exact(&values).map(Column::exact).unwrap_or_else(|| {
                let (generator, how) = pattern::similar(&values, kind);
                match loose.iter_mut().find(|(it, _)| *it == how) {
                    Some((_, names)) => names.push(name),
                    None => loose.push((how, vec![name])),
                }
                Column { generator, exact: None }
            })
        };
        let name = |slot: &Slot| format!("{}.{}", key.stack[slot.header].protocol.name(), slot.field.name);
        let values = |slot: &Slot| frames.iter().map(|frame| slot.read(frame)).collect::<Vec<_>>();
        let (computed, plain): (Vec<Slot>, Vec<Slot>) = Slot::all(&key.stack).into_iter().partition(Slot::is_computed);
        let plain =
            plain.into_iter().filter(|slot| !(key.made_header && slot.header == 0 && slot.field.name != "type"));
        let mut fields: Vec<_> =
            plain.map(|slot| (slot, column(name(&slot), values(&slot), Some(slot.field.kind)))).collect();
        let size = column("size".to_owned(), frames.iter().map(|frame| frame.size.into()).collect(), None);
        notes.extend(loose.iter().map(|(how, names)| format!("no pattern in {}: {how}", names.join(", "))));

        let any = |mark: fn(&Marks) -> u16| frames.iter().fold(0, |all, frame| all | mark(&frame.marks));
        let options = any(|marks| marks.options);
        let with_options = key.stack.iter().enumerate().filter(|(at, _)| options >> at & 1 == 1);
        notes.extend(
            with_options.map(|(_, part)| format!("{} options or extensions are left out", part.protocol.name())),
        );

        let longest =
            frames.iter().max_by_key(|frame| frame.payload_len).map_or(Fill::Zeros, |frame| frame.fill.clone());
        let room = size
            .generator
            .bounds()
            .map_or(0, |(least, _)| least as usize)
            .saturating_sub(frames[0].head.len() + FCS_LEN + key.signed.map_or(0, |_| signature::LEN));
        let room = frames.iter().map(|frame| frame.payload_len).fold(room, usize::min);
        let spelled = !matches!(longest, Fill::Other(_)) && frames.iter().all(|frame| longest.gives(frame));
        let fill = match longest {
            Fill::Prefix(bytes) if spelled && bytes.len() > room => Fill::Other(0),
            _ if spelled => longest,
            _ => Fill::Other(0),
        };
        if matches!(fill, Fill::Other(_)) {
            notes.push("the payloads vary or are too long to write out: random bytes are sent".to_owned());
        }

        // A length or checksum that was right for other bytes would make the frames invalid.
        let faithful = notes.is_empty();
        let (lengths, checksums) = (any(|marks| marks.odd_length), any(|marks| marks.odd_checksum));
        let always_bad = !any(|marks| !marks.bad_checksum);
        let odd = |slot: &&Slot| if slot.field.name == "length" { lengths } else { checksums } >> slot.header & 1 == 1;
        let (mut written, mut mended) = (Vec::new(), Vec::new());
        for slot in computed.iter().filter(odd) {
            let is_checksum = slot.field.name != "length";
            match pattern::exact(&values(slot)) {
                Some(Generator::Constant(0)) if is_checksum && key.stack[slot.header].protocol == Protocol::Udp => {
                    fields.push((*slot, Column::exact(Generator::Constant(0))));
                }
                _ if is_checksum && always_bad >> slot.header & 1 == 1 => {
                    fields.push((*slot, Column { generator: Generator::BadChecksum, exact: None }));
                }
                Some(generator) if faithful => written.push((*slot, Column::exact(generator))),
                _ => mended.push(name(slot)),
            }
        }
        if mended.is_empty() {
            fields.extend(written);
        } else {
            mended.extend(written.iter().map(|(slot, _)| name(slot)));
            notes
                .push(format!("computed here, though not so in the capture (padding, offload): {}", mended.join(", ")));
        }
        Self {
            key: key.clone(),
            frames: frames.iter().map(|frame| (frame.time, frame.digest)).collect(),
            numbers: frames.iter().map(|frame| frame.number).collect(),
            count: frames.len() as u64,
            bytes: frames.iter().map(|frame| u64::from(frame.size)).sum(),
            last: frames[frames.len() - 1].time,
            fields,
            size,
            fill,
            timing: Timing::of(frames, link),
            notes,
        }
    }

    pub fn is_patterned(&self) -> bool {
        self.fields.iter().all(|(slot, column)| column.exact.is_some() || slot.is_computed())
    }

    /// Drops the fields that a flow fills in for each step.
    pub fn leave_to_flow(&mut self) {
        let tcp = self.key.stack.len() - 1;
        self.fields.retain(|(slot, column)| {
            let is_numbering = slot.header == tcp && matches!(slot.field.name, "seq" | "ack" | "flags");
            let is_absent_checksum = slot.header < tcp && column.generator.constant() == Some(0);
            !is_numbering && (!slot.is_computed() || is_absent_checksum)
        });
        self.fill = Fill::Zeros;
    }

    /// Whether its TCP flags change, as they do when connections open and close.
    pub fn is_conversation(&self) -> bool {
        self.fields.iter().any(|(slot, column)| slot.field.name == "flags" && column.generator.constant().is_none())
    }

    /// Counts a frame from beyond the sample, if it is the one that comes next.
    pub fn follow(&mut self, frame: &Frame) -> bool {
        let index = self.count;
        let fields = self.fields.iter_mut().map(|(slot, column)| (slot.read(frame), column));
        let mut growing = Vec::new();
        for (value, column) in fields.chain([(frame.size.into(), &mut self.size)]) {
            match column.admits(index, value) {
                None => return false,
                Some(grows) => growing.extend(grows.then_some(column)),
            }
        }
        growing.into_iter().for_each(Column::grow);
        (self.count, self.bytes, self.last) = (index + 1, self.bytes + u64::from(frame.size), frame.time);
        true
    }

    /// Call this after the last frame.
    pub fn settle_rate(&mut self) {
        let (first, slot) = (self.frames[0].0, self.timing.slot(self.mean_size()));
        let span = self.last - first;
        let drift = (slot * (self.count - 1) as f64 - span).abs();
        let drifts = drift > span / 1000.0 + slot * (self.timing.burst + 64) as f64;
        if self.count > self.frames.len() as u64 && (drifts || self.timing.grade == Grade::Irregular) {
            self.timing = Timing::average(self.count, first, span);
        }
        if self.timing.grade == Grade::Irregular {
            self.notes.push("the timing is irregular: the rate is its average".to_owned());
        }
    }

    pub fn mean_size(&self) -> f64 {
        self.bytes as f64 / self.count as f64
    }

    /// An outer MAC, if it never changes.
    pub fn mac(&self, name: &str) -> Option<u128> {
        let (_, column) = self.fields.iter().find(|(slot, _)| slot.header == 0 && slot.field.name == name)?;
        column.generator.constant()
    }

    pub fn packet(&self) -> Packet {
        let header = |part: &super::Part| Header {
            protocol: Some(part.protocol),
            blank: part.blank.to_vec(),
            fields: Vec::new(),
        };
        let mut headers: Vec<Header> = self.key.stack.iter().map(header).collect();
        for (slot, column) in &self.fields {
            headers[slot.header].fields.push((slot.field, column.generator.clone()));
        }
        if let Fill::Prefix(bytes) = &self.fill {
            headers.push(Header { protocol: None, blank: bytes.to_vec(), fields: Vec::new() });
        }
        Packet(headers)
    }
}
