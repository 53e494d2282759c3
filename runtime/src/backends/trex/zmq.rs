//! The client's end of a ZeroMQ request socket: ZMTP 3.0 over TCP, with no security, which is all that TRex speaks.
//!
//! The ZeroMQ crates need either libzmq or an asynchronous runtime, and one exchange at a time needs neither.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;
const READY: &[u8] = b"\x05READY";
const REQUEST_SOCKET: &[u8] = b"\x0bSocket-Type\0\0\0\x03REQ";
/// No reply to a call of ours comes near this.
const LONGEST_FRAME: u64 = 1 << 26;

pub(super) struct RequestSocket {
    stream: TcpStream,
    timeout: Duration,
    deadline: Instant,
}

fn not_zmq() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "what answers there is no ZeroMQ server")
}

impl RequestSocket {
    /// `timeout` bounds the handshake, and then each exchange.
    pub fn connect(address: impl ToSocketAddrs, timeout: Duration) -> io::Result<Self> {
        let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in address.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = connected?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(timeout))?;
        let mut socket = Self { stream, timeout, deadline: Instant::now() + timeout };

        let mut greeting = [0; 64];
        greeting[..16].copy_from_slice(b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL");
        socket.stream.write_all(&greeting)?;
        let signature = socket.read(10)?;
        if signature[0] != 0xff || signature[9] != 0x7f {
            return Err(not_zmq());
        }
        socket.read(greeting.len() - signature.len())?;
        let ready = [READY, REQUEST_SOCKET].concat();
        socket.stream.write_all(&[&[COMMAND, ready.len() as u8], &ready[..]].concat())?;
        let (flags, command) = socket.read_frame()?;
        if flags & COMMAND == 0 || !command.starts_with(READY) {
            return Err(not_zmq());
        }
        Ok(socket)
    }

    /// After an error the socket is of no more use, since the reply may still come.
    pub fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.deadline = Instant::now() + self.timeout;
        // An empty frame comes before each request and each reply.
        let length = (request.len() as u64).to_be_bytes();
        self.stream.write_all(&[&[MORE, 0, LONG], &length[..], request].concat())?;
        loop {
            let (flags, body) = self.read_frame()?;
            if flags & (MORE | COMMAND) == 0 {
                return Ok(body);
            }
        }
    }

    fn read_frame(&mut self) -> io::Result<(u8, Vec<u8>)> {
        let flags = self.read(1)?[0];
        let length = self.read(if flags & LONG == 0 { 1 } else { 8 })?;
        let length = length.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
        if length > LONGEST_FRAME {
            return Err(not_zmq());
        }
        Ok((flags, self.read(length as usize)?))
    }

    fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let mut filled = 0;
        while filled < length {
            let left = self.deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            self.stream.set_read_timeout(Some(left))?;
            match self.stream.read(&mut bytes[filled..]) {
                Ok(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
                Ok(count) => filled += count,
                Err(error) if matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(bytes)
    }
}
