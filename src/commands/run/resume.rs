//! The report that a run begins with: an empty one, or that of `--resume`.

use std::path::Path;

use trafspec_ir::program::Program;
use trafspec_ir::source::Problem;
use trafspec_runtime::backends::captures::Captures;
use trafspec_runtime::report::{Report, RunFlags};

use crate::failure::{Failure, Result};
use crate::input;
use crate::several::Specs;

pub fn first_report(specs: &Specs, resumed: Option<&Path>, flags: &RunFlags<'_>) -> Result<Report> {
    let programs: Vec<&Program> = specs.loaded.iter().map(|spec| &spec.program).collect();
    let Some(path) = resumed else {
        let mut report = Report::new(&programs, specs.several.clone());
        programs.iter().for_each(|program| report.expect(program));
        report.set_flags(flags);
        return Ok(report);
    };
    let cannot_resume = |problem: Problem| {
        let message = format!("cannot resume {}: {}", path.display(), problem.message);
        Failure::from_problems(&[], &[Problem { message, ..problem }])
    };
    let mut report = input::read_results(path)?.report;
    // `verify` may have judged only one trial of a test.
    if report.backend() == Captures::NAME {
        return Err(cannot_resume(Problem::error("`verify` wrote it").help("give a file that `run --json` wrote")));
    }
    let simulated = specs.loaded.iter().all(|spec| spec.live_lab().is_none());
    report.resume(&programs, specs.several.is_some(), simulated, flags).map_err(cannot_resume)?;
    for spec in &specs.passed_over {
        report.check_kept_spec(&spec.program).map_err(cannot_resume)?;
    }
    Ok(report)
}
