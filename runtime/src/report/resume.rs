//! Carrying on from the results of an earlier run.

use std::collections::HashSet;

use trafspec_ir::program::{Program, Test};
use trafspec_ir::source::Problem;

use super::Report;
use super::head::{SpecSetup, now, spec_name};
use crate::judge::Verdict;

impl Report {
    /// Makes stored results the report of a run of these specs. Nothing in them is dropped: an invalid test stays until
    /// it has been run again, and so does a test that this run does not choose.
    pub fn resume(&mut self, programs: &[&Program], is_several: bool, simulated: bool) -> Result<(), Problem> {
        let refusal = |cause: String| {
            Problem::error(cause)
                .help("give the command line of that run, or begin again with `--json` in place of `--resume`")
        };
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
