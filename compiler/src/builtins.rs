//! The built-in functions of the language.

use crate::eval::Builtins;
use crate::{declare, eval, packet, test_block};

/// Each module with functions of its own lists them here.
pub(crate) const BUILTINS: &[Builtins] = &[
    eval::FUNCTIONS,
    packet::FUNCTIONS,
    packet::GENERATORS,
    packet::OPTIONS,
    declare::FUNCTIONS,
    declare::STEP_FUNCTIONS,
    declare::SWITCHING_FUNCTIONS,
    declare::TRANSLATION_FUNCTIONS,
    test_block::BASELINE_FUNCTIONS,
    test_block::EVENT_FUNCTIONS,
];
