//! One of IxTclHal's scratch objects, as a script fills it.

use serde::Serialize;

/// The words that name the port in hand.
pub(super) const PORT: &str = "$chassis $card $port";

/// Holds only words of our own and numbers, never a user's text.
#[derive(Serialize)]
pub(super) struct Object {
    command: &'static str,
    /// Whether it starts with `setDefault`.
    fresh: bool,
    options: Vec<(String, String)>,
    /// Sub-commands that follow the options.
    calls: Vec<String>,
}

impl Object {
    pub fn new(command: &'static str) -> Self {
        Self { command, fresh: true, options: Vec::new(), calls: Vec::new() }
    }

    /// Goes on with an object that was begun earlier.
    pub fn resumed(command: &'static str) -> Self {
        Self { fresh: false, ..Self::new(command) }
    }

    pub fn is(&self, command: &str) -> bool {
        self.command == command
    }

    pub fn put(&mut self, option: &str, value: impl ToString) {
        self.options.push((option.to_owned(), value.to_string()));
    }

    pub fn replace(&mut self, option: &str, value: &str) {
        for (_, old) in self.options.iter_mut().filter(|(name, _)| name == option) {
            value.clone_into(old);
        }
    }

    pub fn with(mut self, option: &str, value: impl ToString) -> Self {
        self.put(option, value);
        self
    }

    pub fn then(mut self, call: impl Into<String>) -> Self {
        self.calls.push(call.into());
        self
    }

    pub fn set_on_port(self) -> Self {
        self.then(format!("set {PORT}"))
    }
}

pub(super) fn pairs(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(" ")
}

/// Bytes as one Tcl word.
pub(super) fn hex(bytes: &[u8]) -> String {
    format!("{{{}}}", pairs(bytes))
}
