//! From spec text to verdicts, with no driver.

mod analyser;
mod broken_devices;
mod criteria;
mod fast_paths;
mod flows;
mod merge;
mod no_evidence;
mod prediction;
mod procedures;
mod random_spec;
mod reference_sender;
mod replay;
mod search_ends;
mod simulator;
mod stalls;
mod support;
mod traps;
