use crate::failure::Result;

#[derive(clap::Args)]
pub struct Lsp {
    /// Talk over standard input and output, which is the only way; some editors always pass this
    #[arg(long)]
    stdio: bool,
}

impl Lsp {
    pub fn execute(self) -> Result {
        crate::lsp::serve()
    }
}
