//! Messages over standard input and output.
//!
//! `lsp_server`'s own reader and writer are not used: the one allocates whatever length a header claims and gives up at
//! the first bad body, and the other cannot answer a request whose id is unknown.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver};

use lsp_server::{ErrorCode, Message};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::terminal;

/// Room for the largest spec, with every character escaped.
const LONGEST_BODY: usize = 32 << 20;
const LONGEST_HEADER: u64 = 1024;

pub enum Incoming {
    Message(Message),
    /// With the id that it seems to have.
    Malformed(Value, Refusal),
    /// There is no telling where the next message starts.
    Lost(io::Error),
}

/// An error response.
pub struct Refusal {
    code: ErrorCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn of_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidParams, message)
    }
}

/// Reads on a thread of its own, so that the server can tell when the editor is quiet. Ends with standard input.
pub fn listen() -> Receiver<Incoming> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            let incoming = match read_body(&mut input) {
                Ok(body) => parse(&body),
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return,
                Err(cause) => return drop(sender.send(Incoming::Lost(cause))),
            };
            if sender.send(incoming).is_err() {
                return;
            }
        }
    });
    receiver
}

fn read_body(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut length = None;
    loop {
        let mut line = String::new();
        if input.take(LONGEST_HEADER).read_line(&mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match line.trim_end().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse().ok(),
            Some(_) => {}
            None => break,
        }
    }
    let length = length.filter(|&length| length <= LONGEST_BODY);
    let mut body = vec![0; length.ok_or_else(|| io::Error::other("it has no Content-Length of at most 32MiB"))?];
    input.read_exact(&mut body).map(|()| body)
}

fn parse(body: &[u8]) -> Incoming {
    let value: Value = match serde_json::from_slice(body) {
        Ok(value) => value,
        Err(cause) => return Incoming::Malformed(Value::Null, Refusal::new(ErrorCode::ParseError, cause.to_string())),
    };
    let id = value["id"].clone();
    match serde_json::from_value(value) {
        // A request with an id of the wrong type would pass for a notification.
        Ok(message) if id.is_null() || !matches!(message, Message::Notification(_)) => Incoming::Message(message),
        _ => {
            let message = "a request needs a `method` that is text, and an `id` that is text or an integer";
            let id = if id.is_string() || id.is_number() { id } else { Value::Null };
            Incoming::Malformed(id, Refusal::new(ErrorCode::InvalidRequest, message))
        }
    }
}

pub fn respond(id: Value, answer: std::result::Result<Value, Refusal>) -> Result<()> {
    send(&match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(Refusal { code, message }) => {
            json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code as i32, "message": message } })
        }
    })
}

pub fn notify(method: &str, params: Value) -> Result<()> {
    send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }))
}

fn send(message: &Value) -> Result<()> {
    let body = message.to_string();
    terminal::print(format_args!("Content-Length: {}\r\n\r\n{body}", body.len()))
}
