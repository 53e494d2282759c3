//! The DSCPs that a generator can give.

use std::collections::BTreeSet;

use crate::program::Generator;

pub(crate) fn classes_of(dscp: &Generator) -> Vec<Option<u8>> {
    let codes: BTreeSet<u128> = match dscp {
        Generator::Cycle { values, .. } | Generator::Mix { values, .. } => values.iter().copied().collect(),
        _ => {
            let (least, most) = dscp.bounds().unwrap_or_default();
            let step = if let Generator::Counter { step, .. } = dscp { (*step).clamp(1, 64) as usize } else { 1 };
            (least..=most).step_by(step).collect()
        }
    };
    codes.into_iter().map(|code| Some(code as u8)).collect()
}
