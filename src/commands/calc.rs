use crate::failure::{Exit, Result};
use crate::terminal;

#[derive(clap::Args)]
pub struct Calc {
    /// Several words are joined by spaces
    #[arg(value_name = "EXPR", required = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

impl Calc {
    pub fn execute(self) -> Result {
        let value = trafspec_compiler::calc(&self.words.join(" "))?;
        terminal::print(format_args!("{value}\n"))?;
        Ok(Exit::Done)
    }
}
