//! Messages over standard input and output.
//!
//! `lsp_server` writes them. Its `Connection::stdio` does not read them, because it allocates whatever length a header
//! claims, and ends the session at the first body that it cannot parse. Editors do send such bodies: a buffer that
//! holds half an emoji is one.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use lsp_server::{ErrorCode, Message, Notification, RequestId, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::failure::{Failure, Result};

/// Room for the largest spec, with every character escaped.
const LONGEST_BODY: usize = 32 << 20;
const LONGEST_HEADER: u64 = 1024;

pub enum Incoming {
    Message(Message),
    /// A request that cannot be read, with its id if it has one. Without one it may have been a notification.
    Malformed(Option<RequestId>, Refusal),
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

/// Reads a message's parameters as one of the protocol's types.
pub fn typed<T: DeserializeOwned>(params: &Value) -> std::result::Result<T, Refusal> {
    T::deserialize(params).map_err(|cause| Refusal::of_params(cause.to_string()))
}

/// Reads on a thread of its own, so that the server can tell when the editor is quiet. Ends with standard input.
pub fn listen() -> Receiver<Incoming> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            let incoming = match read_body(&mut input) {
                Ok(body) => parse(body),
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

fn parse(mut body: Vec<u8>) -> Incoming {
    replace_lone_surrogates(&mut body);
    let value: Value = match serde_json::from_slice(&body) {
        Ok(value) => value,
        Err(cause) => return Incoming::Malformed(None, Refusal::new(ErrorCode::ParseError, cause.to_string())),
    };
    let id = value["id"].clone();
    match serde_json::from_value(value) {
        // A request with an id of the wrong type would pass for a notification.
        Ok(message) if id.is_null() || !matches!(message, Message::Notification(_)) => Incoming::Message(message),
        _ => {
            let message = "a request needs a `method` that is text, and an `id` that is text or an integer";
            Incoming::Malformed(typed(&id).ok(), Refusal::new(ErrorCode::InvalidRequest, message))
        }
    }
}

/// JSON can escape half of a surrogate pair, which a Rust string cannot hold. U+FFFD takes its place, and is one UTF-16
/// code unit too, so every position stays right.
fn replace_lone_surrogates(json: &mut [u8]) {
    const ESCAPE_LEN: usize = 6;
    let unit_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + ESCAPE_LEN)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while at < json.len() {
        if json[at] != b'\\' {
            at += 1;
            continue;
        }
        at += match (unit_at(json, at), unit_at(json, at + ESCAPE_LEN)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 2 * ESCAPE_LEN,
            (Some(0xd800..=0xdfff), _) => {
                json[at..at + ESCAPE_LEN].copy_from_slice(br"\ufffd");
                ESCAPE_LEN
            }
            // The escaped character is skipped too, since it may be a backslash.
            _ => 2,
        };
    }
}

pub fn respond(id: Option<RequestId>, answer: std::result::Result<Value, Refusal>) -> Result<()> {
    match (id, answer) {
        (Some(id), Ok(result)) => send(Response::new_ok(id, result).into()),
        (Some(id), Err(refusal)) => send(Response::new_err(id, refusal.code as i32, refusal.message).into()),
        (None, Ok(_)) => Ok(()),
        // JSON-RPC asks for a null id here, which `Response` cannot hold.
        (None, Err(Refusal { code, message })) => {
            let error = json!({ "code": code as i32, "message": message });
            let body = json!({ "jsonrpc": "2.0", "id": null, "error": error }).to_string();
            let mut out = io::stdout();
            write!(out, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| out.flush()).map_err(cannot_write)
        }
    }
}

pub fn notify<N: gen_lsp_types::Notification>(params: N::Params) -> Result<()> {
    send(Notification::new(N::METHOD.as_str().to_owned(), params).into())
}

fn send(message: Message) -> Result<()> {
    message.write(&mut io::stdout().lock()).map_err(cannot_write)
}

fn cannot_write(cause: io::Error) -> Failure {
    Failure::cannot_write(Path::new("-"), &cause)
}
