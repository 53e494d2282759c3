//! From spec text to verdicts, with no driver.

mod analyser;
mod broken_devices;
mod broken_headers;
mod criteria;
mod disguises;
mod fast_paths;
mod faulty_devices;
mod flows;
mod frames_in_doubt;
mod identical_frames;
mod links;
mod mangle;
mod merge;
mod no_evidence;
mod prediction;
mod procedure_holes;
mod procedures;
mod random_spec;
mod reference_sender;
mod replay;
mod search_ends;
mod simulator;
mod stalls;
mod support;
mod traps;
mod verdict_holes;
