//! The rules that one declaration must keep, whatever test uses it.

mod answer;
pub(crate) mod dut;
mod ending;
mod flow;
mod fragment;
mod packet;
pub(crate) mod replay;
mod replay_matches;
mod traffic;

pub(crate) use traffic::{check_size, check_traffic};

use crate::source::Problem;

/// For what only a changed IR file can hold.
pub(crate) fn damaged(what: &str) -> Problem {
    Problem::error(format!("the IR is damaged: {what}")).help("write it again with `trafspec compile`")
}
