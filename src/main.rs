//! The command line.

mod captures;
mod choice;
mod commands;
mod failure;
mod help;
mod input;
mod lsp;
mod output;
mod reports;
mod several;
mod signals;
mod spec_files;
mod stale_reports;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use commands::{calc, check, compile, export, fmt, import, inspect, plan, ports, report, run, verify};
use commands::{completions, man, new, schema};
use failure::Exit;
use stale_reports::StaleReports;

#[derive(Parser)]
#[command(name = "trafspec", version, about, after_help = help::overview(), mut_subcommands = help::with_examples)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a starter spec, or any shipped spec or lab file by name
    New(new::New),
    /// Report every error and warning in specs
    Check(check::Check),
    /// Rewrite specs in the standard layout
    Fmt(fmt::Fmt),
    /// Show the frames, rates and loads of each trial
    Plan(plan::Plan),
    /// Compare two specs, or two folders of them, by what their tests send and judge
    Diff(commands::diff::Diff),
    /// Evaluate one expression, such as 'line_rate(10Gbps, 64B)'
    Calc(calc::Calc),
    /// Write a spec's IR as JSON, which the other commands take in place of the spec
    Compile(compile::Compile),
    /// Write each trial's traffic as files for another tool
    Export(export::Export),
    /// Run the tests on a lab's devices, or without `--lab` on the simulator
    Run(run::Run),
    /// Judge captures of one trial by its criteria
    Verify(verify::Verify),
    /// Make the reports again from stored results
    Report(report::Report),
    /// Print a spec for a capture or an Open Traffic Generator config
    Import(import::Import),
    /// Show what capture files hold
    Inspect(inspect::Inspect),
    /// Serve an editor over the Language Server Protocol
    Lsp(commands::lsp::Lsp),
    /// List the ports that this host could give to a lab
    Ports,
    /// Measure this host as a tester, on two ports that a cable joins
    Selftest(commands::selftest::Selftest),
    /// Print the JSON Schema of the IR or of the results
    Schema(schema::Schema),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Completions),
    /// Print the manual page, as roff
    Man,
}

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let parsed = Arguments::try_parse_from(&words);
    // Asking for help is no run, and leaves the reports alone.
    if let Err(help) = &parsed
        && !help.use_stderr()
    {
        help.exit();
    }
    let _stale_reports = StaleReports::clear(&words);
    let exit = match parsed {
        Ok(arguments) => execute(arguments.command),
        Err(mistake) => {
            terminal::usage(&mistake, &words);
            Exit::Wrong
        }
    };
    ExitCode::from(exit as u8)
}

fn execute(command: Command) -> Exit {
    let done = match command {
        Command::New(new) => new.execute(),
        Command::Check(check) => check.execute(),
        Command::Fmt(fmt) => fmt.execute(),
        Command::Plan(plan) => plan.execute(),
        Command::Diff(diff) => diff.execute(),
        Command::Calc(calc) => calc.execute(),
        Command::Compile(compile) => compile.execute(),
        Command::Export(export) => export.execute(),
        Command::Run(run) => run.execute(),
        Command::Verify(verify) => verify.execute(),
        Command::Report(report) => report.execute(),
        Command::Import(import) => import.execute(),
        Command::Inspect(inspect) => inspect.execute(),
        Command::Lsp(lsp) => lsp.execute(),
        Command::Ports => ports::execute(),
        Command::Selftest(selftest) => selftest.execute(),
        Command::Schema(schema) => schema.execute(),
        Command::Completions(completions) => completions.execute(Arguments::command()),
        Command::Man => man::execute(Arguments::command()),
    };
    done.unwrap_or_else(terminal::report)
}
