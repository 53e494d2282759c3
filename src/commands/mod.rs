//! One module for each command.

pub mod calc;
pub mod check;
pub mod compile;
pub mod completions;
pub mod diff;
pub mod export;
pub mod fmt;
pub mod import;
pub mod inspect;
pub mod lsp;
pub mod man;
pub mod new;
pub mod plan;
pub mod ports;
pub mod report;
pub mod run;
pub mod schema;
pub mod selftest;
pub mod verify;
