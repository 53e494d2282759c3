//! The command line.

mod captures;
mod commands;
mod evidence;
mod failure;
mod input;
mod live_rates;
mod output;
mod reports;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use commands::{calc, check, compile, export, import, inspect, plan, ports, run, verify};
use failure::Exit;

const EXIT_CODES: &str = "\
Exit codes:
  0  Done, and no criterion failed
  1  A criterion failed in a valid trial
  2  The spec, a file or the command line is wrong
  3  Invalid: the tester or the lab failed, so there is no verdict on the device";

#[derive(Parser)]
#[command(name = "trafspec", version, about, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Report every error and warning in specs
    Check(check::Check),
    /// Show the frames, rates and loads of each trial
    Plan(plan::Plan),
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
    /// Print a spec for a capture or an Open Traffic Generator config
    Import(import::Import),
    /// Show what capture files hold
    Inspect(inspect::Inspect),
    /// List the ports that this host could give to a lab
    Ports,
}

fn main() -> ExitCode {
    let done = match Arguments::parse().command {
        Command::Check(check) => check.execute(),
        Command::Plan(plan) => plan.execute(),
        Command::Calc(calc) => calc.execute(),
        Command::Compile(compile) => compile.execute(),
        Command::Export(export) => export.execute(),
        Command::Run(run) => run.execute(),
        Command::Verify(verify) => verify.execute(),
        Command::Import(import) => import.execute(),
        Command::Inspect(inspect) => inspect.execute(),
        Command::Ports => ports::execute(),
    };
    let exit: Exit = done.unwrap_or_else(|failure| failure.report());
    ExitCode::from(exit as u8)
}
