//! A number that stands for what a trial sends, by which `verify` knows a run's capture for this trial's.
//!
//! A stream that the device drops leaves no frame in that capture, so nothing else shows that it was sent. The MACs
//! that come from the lab are left out, because `verify` may not know them.

use trafspec_ir::frames::{FrameBuilder, SLACK};
use trafspec_ir::program::scramble;
use trafspec_ir::trial::Trial;
use trafspec_wire::MAX_FRAME;
use trafspec_wire::signature::{Stamp, TrialTag};

const MACS: usize = 12;
/// So many frames of each stream are built, to take in its sizes, its payload and what it replays.
const SAMPLES: u64 = 16;

/// It must be the same in every release, so it uses no hasher of a library.
struct Digest(u64);

impl Digest {
    fn add_number(&mut self, number: u64) {
        self.0 = scramble(self.0 ^ number);
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        self.add_number(bytes.len() as u64);
        for word in bytes.chunks(8) {
            self.add_number(word.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)));
        }
    }
}

/// Returns 16 hexadecimal digits.
pub(crate) fn digest_of(trial: &Trial) -> String {
    let mut digest = Digest(0);
    let mut frame = vec![0; MAX_FRAME + SLACK];
    digest.add_number(trial.settle.nanos().0);
    for (id, stream) in trial.numbered() {
        digest.add_bytes(trial.port(stream.from).name.as_bytes());
        digest.add_number(stream.count);
        for (number, layer) in stream.packet.layers.iter().enumerate() {
            // A field that the spec did not write has the place of its header.
            for field in layer.fields.iter().filter(|field| number > 0 || field.span != layer.span) {
                digest.add_bytes(&serde_json::to_vec(&field.value).unwrap_or_default());
            }
        }
        let builder = FrameBuilder::new(id, stream);
        let samples = SAMPLES.min(stream.count);
        for sample in 1..=samples {
            let index = stream.count / samples * sample - 1;
            let len = builder.len(index);
            builder.write(index, len, Stamp::new(TrialTag::default(), 0), &mut frame);
            digest.add_bytes(frame.get(MACS..len).unwrap_or_default());
            digest.add_number(stream.due(index).nanos().0);
        }
    }
    format!("{:016x}", digest.0)
}
