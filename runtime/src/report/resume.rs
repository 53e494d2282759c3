//! Carrying on from the results of an earlier run.

use std::collections::HashSet;

use trafspec_ir::program::{Program, Test};
use trafspec_ir::source::Problem;

use super::head::{SpecSetup, now, spec_name};
use super::{Report, checksum};
use crate::judge::Verdict;

/// The flags of a run on which its verdicts depend, or which say what they are of.
pub struct RunFlags<'a> {
    pub skips_actions: bool,
    /// The text of the file of `--baseline`.
    pub baseline: Option<&'a str>,
    pub about: &'a [(String, String)],
}

impl RunFlags<'_> {
    fn baseline_checksum(&self) -> Option<String> {
        self.baseline.map(|text| checksum::in_hex([&checksum::digest(&text.into())]))
    }
}

fn refusal(cause: String) -> Problem {
    Problem::error(cause).help("give the command line of that run, or begin again with `--json` in place of `--resume`")
}

impl Report {
    /// Keeps what `resume` compares with the flags of a later run.
    pub fn set_flags(&mut self, flags: &RunFlags<'_>) {
        self.head.skips_actions = flags.skips_actions;
        self.head.baseline_checksum = flags.baseline_checksum();
    }

    fn check_same_flags(&self, flags: &RunFlags<'_>) -> Result<(), String> {
        if flags.skips_actions != self.head.skips_actions {
            return Err("only one of the two runs has `--skip-actions`".to_owned());
        }
        if flags.baseline_checksum() != self.head.baseline_checksum {
            return Err("the two runs do not have the same `--baseline`".to_owned());
        }
        for (key, value) in flags.about {
            if let Some(earlier) = self.head.about.get(key).filter(|&earlier| earlier != value) {
                return Err(format!("it is of a run with `--about {key}={earlier}`"));
            }
        }
        Ok(())
    }

    /// Makes stored results the report of a run of these specs. Nothing in them is dropped: an invalid test stays until
    /// it has been run again, and so does a test that this run does not choose.
    pub fn resume(
        &mut self,
        programs: &[&Program],
        is_several: bool,
        simulated: bool,
        flags: &RunFlags<'_>,
    ) -> Result<(), Problem> {
        if self.head.specs.is_empty() {
            return Err(refusal("it does not say which spec it is of, as the results of `run` do".to_owned()));
        }
        if is_several != self.head.several {
            return Err(refusal(format!("it is of a run of {}", self.head.spec)));
        }
        for program in programs {
            self.check_same_spec(&SpecSetup::of(program)).map_err(refusal)?;
        }
        if self.head.backend != Self::NO_BACKEND && self.head.simulated != simulated {
            let cause =
                if simulated { "it is of a device, and this run is simulated" } else { "it is of a simulated run" };
            return Err(refusal(cause.to_owned()));
        }
        self.check_same_flags(flags).map_err(refusal)?;
        let pending: HashSet<String> = self.head.pending.iter().cloned().collect();
        for program in programs {
            for test in &program.tests {
                let name = self.head.full_name(spec_name(program), &test.name);
                if !self.places.contains_key(&name) && !pending.contains(&name) {
                    self.head.pending.push_back(name);
                }
            }
        }
        self.head.resumed.push(now());
        Ok(())
    }

    /// Holds a spec of which this run chooses no test to its stored results, if there are any, since those are kept.
    pub fn check_kept_spec(&self, program: &Program) -> Result<(), Problem> {
        if self.head.specs.iter().all(|earlier| earlier.name != spec_name(program)) {
            return Ok(());
        }
        self.check_same_spec(&SpecSetup::of(program)).map_err(refusal)
    }

    fn check_same_spec(&self, spec: &SpecSetup) -> Result<(), String> {
        let earlier = self.head.specs.iter().find(|earlier| !self.head.several || earlier.name == spec.name);
        let earlier = earlier.ok_or_else(|| format!("it is of a run without {}", spec.name))?;
        if earlier.checksum != spec.checksum {
            return Err(format!("{}, or a file that it imports, is not as it was in that run", spec.name));
        }
        spec.params.difference_from(&earlier.params).map_or(Ok(()), Err)
    }

    /// Whether a test has a verdict on the device already, or has been measured.
    pub fn has_result(&self, program: &Program, test: &Test) -> bool {
        let place = self.places.get(&self.head.full_name(spec_name(program), &test.name));
        place.is_some_and(|&place| self.tests[place].verdict != Verdict::Invalid)
    }
}
