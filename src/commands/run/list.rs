//! `run --list`: the tests that would run, with their tags and how long they take.

use trafspec_ir::units::Time;
use trafspec_runtime::plan::{rounded, test_duration};
use trafspec_runtime::report::{Report, Table};

use crate::failure::{Exit, Result};
use crate::input::Loaded;
use crate::terminal;

/// `earlier` has the results that `--resume` would keep.
pub fn print(specs: &[Loaded], earlier: &Report) -> Result {
    let mut table = Table::new(&["spec", "test", "tags", "time"], 3);
    let mut count = 0;
    let mut total = Time::ZERO;
    for spec in specs {
        let ports = spec.ports();
        for test in spec.program.tests.iter().filter(|test| !earlier.has_result(&spec.program, test)) {
            let time = test_duration(&spec.program, &ports, test).map_err(|problems| spec.failure(&problems))?;
            let tags = if test.tags.is_empty() { "-".to_owned() } else { test.tags.join(",") };
            table.row([spec.path.display().to_string(), test.name.clone(), tags, rounded(time)]);
            count += 1;
            total = total + time;
        }
    }
    let tests = if count == 1 { "test" } else { "tests" };
    terminal::print(format_args!("{table}\n{count} {tests}, about {} on a device\n", rounded(total)))?;
    Ok(Exit::Done)
}
