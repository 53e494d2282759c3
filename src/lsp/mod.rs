//! The language server: its life from `initialize` to `exit`. What it knows of specs is the compiler's `editor`.

mod completion;
mod diagnostics;
mod documents;
mod positions;
mod references;
mod rename;
mod requests;
mod symbols;
mod tokens;
mod transport;
mod uri;
mod workspace;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use gen_lsp_types::PublishDiagnosticsNotification;
use lsp_server::{ErrorCode, Message, Notification, Request};
use serde_json::{Value, json};

use self::diagnostics::Diagnostics;
use self::documents::Documents;
use self::transport::{Incoming, Refusal, typed};
use self::workspace::Workspace;
use crate::failure::{Exit, Failure, Result};
use crate::terminal;

/// Specs are compiled once the editor has been quiet for this long, so that a burst of changes compiles once.
const QUIET: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Starting,
    Serving,
    ShutDown,
}

#[derive(Default)]
struct Server {
    stage: Stage,
    documents: Documents,
    workspace: Workspace,
    diagnostics: Diagnostics,
}

pub fn serve() -> Result {
    let (mut server, incoming) = (Server::default(), transport::listen());
    loop {
        let next = match server.pause_before_compiling() {
            Some(pause) => incoming.recv_timeout(pause),
            None => incoming.recv().map_err(Into::into),
        };
        match next {
            Ok(Incoming::Message(Message::Request(request))) => {
                let answer = server.answer(&request);
                transport::respond(Some(request.id), answer)?;
            }
            // The protocol asks for 1 when no `shutdown` came first.
            Ok(Incoming::Message(Message::Notification(note))) if note.method == "exit" => {
                return Ok(if server.stage == Stage::ShutDown { Exit::Done } else { Exit::Failed });
            }
            Ok(Incoming::Message(Message::Notification(note))) => server.hear(note),
            Ok(Incoming::Message(Message::Response(_))) => {}
            Ok(Incoming::Malformed(id, refusal)) => {
                if id.is_none() {
                    server.lose_sync();
                }
                transport::respond(id, Err(refusal))?;
            }
            Ok(Incoming::Lost(cause)) => {
                let help = "`trafspec lsp` is for an editor to start; to see a spec's errors, use `trafspec check`";
                return Err(Failure::new(format!("cannot read the editor's message: {cause}"), help));
            }
            Err(RecvTimeoutError::Timeout) => {
                for params in server.diagnostics.refresh(&server.documents, &mut server.workspace) {
                    transport::notify::<PublishDiagnosticsNotification>(params)?;
                }
            }
            Err(RecvTimeoutError::Disconnected) => return Ok(Exit::Done),
        }
    }
}

/// A fault of ours over one half-written spec must not end the help for every other.
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

impl Server {
    /// `None` if there is nothing to compile.
    fn pause_before_compiling(&self) -> Option<Duration> {
        match self.stage {
            Stage::Serving if self.diagnostics.has_changes() => Some(QUIET),
            Stage::Serving if self.diagnostics.has_waiting_specs() => Some(Duration::ZERO),
            _ => None,
        }
    }

    fn answer(&mut self, request: &Request) -> std::result::Result<Value, Refusal> {
        match (self.stage, request.method.as_str()) {
            (Stage::Starting, "initialize") => {
                self.stage = Stage::Serving;
                self.workspace = Workspace::new(&request.params);
                Ok(json!(requests::initialize()))
            }
            (Stage::Starting, _) => Err(Refusal::new(ErrorCode::ServerNotInitialized, "send `initialize` first")),
            (Stage::ShutDown, _) => Err(Refusal::new(ErrorCode::InvalidRequest, "only `exit` may follow `shutdown`")),
            (Stage::Serving, "initialize") => Err(Refusal::new(ErrorCode::InvalidRequest, "`initialize` comes once")),
            (Stage::Serving, "shutdown") => {
                self.stage = Stage::ShutDown;
                Ok(Value::Null)
            }
            (Stage::Serving, method) => {
                guarded(|| requests::answer(&self.documents, &mut self.workspace, method, &request.params))
                    .unwrap_or_else(|| Err(Refusal::new(ErrorCode::InternalError, "this is a bug in trafspec")))
            }
        }
    }

    fn hear(&mut self, Notification { method, params }: Notification) {
        let changed = match method.as_str() {
            _ if self.stage != Stage::Serving => return,
            "textDocument/didOpen" => self.documents.open(params).inspect(|_| self.workspace.forget_listing()),
            "textDocument/didChange" => self.documents.change(&params).inspect_err(|_| self.lose_sync()),
            "textDocument/didClose" => self.documents.close(&params),
            // Imports that are not open, and captures, may have changed on disk.
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => return self.outdate_disk(&params),
            "workspace/didChangeWorkspaceFolders" => return self.workspace.change_folders(&params),
            _ => return,
        };
        match changed {
            Ok(path) => self.diagnostics.outdate(&path),
            // A notification has no response, so this goes to the editor's log.
            Err(refusal) => terminal::note(format_args!("ignored {method}: {}\n", refusal.message)),
        }
    }

    /// A change may have been lost, and there is no telling to which document.
    fn lose_sync(&mut self) {
        self.documents.mark_out_of_sync();
        self.outdate_all();
    }

    fn outdate_disk(&mut self, params: &Value) {
        self.workspace.forget_listing();
        for change in params["changes"].as_array().into_iter().flatten() {
            typed(&change["uri"]).iter().for_each(|file| self.diagnostics.outdate(&uri::to_path(file)));
        }
        self.outdate_all();
    }

    fn outdate_all(&mut self) {
        for path in self.documents.paths() {
            self.diagnostics.outdate(path);
        }
    }
}
