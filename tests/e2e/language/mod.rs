//! The spec language as the binary takes it: shipped specs, spellings, `fmt` and the language server.

mod fmt;
mod hero;
mod include;
mod lsp;
mod reference_figures;
mod specs;
mod spellings;
mod switching;
