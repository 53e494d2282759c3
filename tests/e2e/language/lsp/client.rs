//! An editor's side of the protocol, written without the server's own types.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{BINARY, Scratch};

pub struct Client {
    pub scratch: Scratch,
    server: Child,
    input: Option<ChildStdin>,
    messages: Receiver<Value>,
    /// Diagnostics that came while something else was awaited.
    pub published: VecDeque<Value>,
    versions: HashMap<String, i64>,
}

pub fn framed(body: &str) -> String {
    format!("Content-Length: {}\r\n\r\n{body}", body.len())
}

/// The position just after this text.
pub fn position_after(text: &str) -> Value {
    let line = text.rsplit('\n').next().unwrap();
    json!({ "line": text.matches('\n').count(), "character": line.encode_utf16().count() })
}

impl Client {
    pub fn spawned() -> Self {
        let scratch = Scratch::default();
        let mut command = scratch.command(BINARY);
        let mut server = command.args(["lsp", "--stdio"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, (sender, messages)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut head = String::new();
            while output.read_line(&mut head).unwrap() > 0 {
                if let Some(length) = head.strip_suffix("\r\n\r\n") {
                    let mut body = vec![0; length.strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
                    output.read_exact(&mut body).unwrap();
                    let _ = sender.send(serde_json::from_slice(&body).unwrap());
                    head.clear();
                }
            }
        });
        let input = server.stdin.take();
        Self { scratch, server, input, messages, published: VecDeque::new(), versions: HashMap::new() }
    }

    pub fn started() -> Self {
        let mut client = Self::spawned();
        let answer = client.request("initialize", json!({ "capabilities": {} }));
        assert_eq!(answer["result"]["capabilities"]["hoverProvider"], true);
        client.notify("initialized", json!({}));
        client
    }

    pub fn uri(&self, name: &str) -> String {
        format!("file://{}", self.scratch.path(name).display()).replace(' ', "%20").replace('é', "%C3%A9")
    }

    pub fn write(&mut self, bytes: &str) {
        self.input.as_mut().unwrap().write_all(bytes.as_bytes()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&framed(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()));
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.write(&framed(&json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }).to_string()));
        let response = self.response();
        assert_eq!(response["id"], method);
        response
    }

    fn next(&self) -> Value {
        self.messages.recv_timeout(Duration::from_secs(60)).expect("the server says nothing")
    }

    pub fn response(&mut self) -> Value {
        loop {
            match self.next() {
                message if message["method"].is_null() => return message,
                message => self.published.push_back(message["params"].clone()),
            }
        }
    }

    /// Opens the file, or replaces its text.
    pub fn edit(&mut self, name: &str, text: &str) {
        let version = *self.versions.entry(name.to_owned()).and_modify(|version| *version += 1).or_insert(1);
        let mut document = json!({ "uri": self.uri(name), "version": version });
        if version > 1 {
            let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
            return self.notify("textDocument/didChange", params);
        }
        document["text"] = json!(text);
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    pub fn close(&mut self, name: &str) {
        self.versions.remove(name);
        self.notify("textDocument/didClose", json!({ "textDocument": { "uri": self.uri(name) } }));
    }

    /// The result of a request at the `|` in this text, which becomes that of `spec.traf`.
    #[track_caller]
    pub fn ask(&mut self, method: &str, marked: &str) -> Value {
        let (before, after) = marked.split_once('|').unwrap();
        self.edit("spec.traf", &format!("{before}{after}"));
        let params = json!({ "textDocument": { "uri": self.uri("spec.traf") }, "position": position_after(before) });
        let response = self.request(&format!("textDocument/{method}"), params);
        response.get("result").unwrap_or_else(|| panic!("{response} for:\n{marked}")).clone()
    }

    /// What is next published for a file.
    pub fn next_published(&mut self, name: &str) -> Value {
        loop {
            if let Some(at) = self.published.iter().position(|params| params["uri"] == self.uri(name)) {
                return self.published.remove(at).unwrap();
            }
            let message = self.next();
            assert_eq!(message["method"], "textDocument/publishDiagnostics");
            self.published.push_back(message["params"].clone());
        }
    }

    pub fn diagnostics(&mut self, name: &str) -> Vec<Value> {
        self.next_published(name)["diagnostics"].as_array().unwrap().clone()
    }

    pub fn hang_up(&mut self) {
        self.input = None;
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        // The server's end of its output closes as it exits.
        while self.messages.recv_timeout(Duration::from_secs(60)).is_ok() {}
        let _ = self.server.kill();
        self.server.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
