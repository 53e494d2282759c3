//! A stream's first frame, field by field.

use serde_json::{Value as Json, json};
use trafspec_wire::bits;

use super::object::pairs;
use crate::export::tester::Blueprint;

pub(super) fn first_frame(blueprint: &Blueprint<'_>) -> Json {
    let frame = blueprint.frame(0);
    let layers = blueprint.stream.packet.placed().map(|(start, layer)| {
        let fields = layer.places().into_iter().map(|(name, place)| {
            let offset = place.within(start);
            let varies = blueprint.variations.iter().any(|field| field.offset == offset);
            let value = place.kind.show(bits::read(&frame, offset, place.width));
            json!({ "name": name, "offset": offset / 8, "value": value, "varies": varies })
        });
        json!({ "name": layer.header.name(), "fields": fields.collect::<Vec<_>>() })
    });
    let lines = frame.chunks(16).enumerate().map(|(line, bytes)| format!("{:06X}  {}", line * 16, pairs(bytes)));
    json!({ "layers": layers.collect::<Vec<_>>(), "dump": lines.collect::<Vec<_>>() })
}
