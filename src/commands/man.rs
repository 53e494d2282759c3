//! One manual page, with a section for each command.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::failure::{Exit, Failure, Result};
use crate::{help, terminal};

pub fn execute(command_line: Command) -> Result {
    let mut roff = Vec::new();
    page(command_line, &mut roff).map_err(|cause| Failure::cannot_write("the manual page".as_ref(), &cause))?;
    terminal::print(String::from_utf8_lossy(&roff))?;
    Ok(Exit::Done)
}

fn page(command_line: Command, out: &mut dyn Write) -> io::Result<()> {
    let mut command_line = command_line.disable_help_subcommand(true);
    command_line.build();
    let man = Man::new(command_line.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_options_section(out)?;
    verbatim("SH", "EXAMPLES", help::FIRST_STEPS).to_writer(out)?;
    verbatim("SH", "EXIT STATUS", help::EXIT_CODES).to_writer(out)?;
    command_line.get_subcommands().try_for_each(|command| section(command, out))
}

fn section(command: &Command, out: &mut dyn Write) -> io::Result<()> {
    let name = command.get_name();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    Roff::new().control("SH", [&*format!("trafspec {name}")]).text([roman(about)]).to_writer(out)?;
    let (man, mut parts) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut parts)?;
    man.render_options_section(&mut parts)?;
    out.write_all(String::from_utf8_lossy(&parts).replace("\n.SH ", "\n.SS ").as_bytes())?;
    verbatim("SS", "EXAMPLES", help::examples(name)).to_writer(out)
}

/// Lines that are not refilled, under a heading of this level.
fn verbatim(level: &str, heading: &str, lines: &[&str]) -> Roff {
    let mut roff = Roff::new();
    roff.control(level, [heading]).control("nf", []);
    for &line in lines {
        roff.text([roman(line)]);
    }
    roff.control("fi", []);
    roff
}
