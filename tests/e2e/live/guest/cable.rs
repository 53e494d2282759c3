//! What joins the guest's two NICs. It stands for the device under test, and counts what the NICs really sent.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;

/// What the cable makes of a frame, given how many came before it. `None` drops it.
pub type Device = fn(u64, Vec<u8>) -> Option<Vec<u8>>;

pub const SOUND: Device = |_, frame| Some(frame);

/// Drops one frame in 50, and corrupts the payload of one in 100.
pub const BROKEN: Device = |number, mut frame| {
    if number % 100 == 10 {
        frame[50] ^= 0xff;
    }
    (number % 50 != 25).then_some(frame)
};

/// Adds the 50 bytes of `eth() / ipv4() / udp() / vxlan(vni = 7)`.
pub const TUNNELS: Device = |_, frame| {
    let udp_length = frame.len() as u16 + 16;
    let mut ipv4 = [0x4500, udp_length + 20, 0, 0, 0x4011, 0, 0xc612, 0x0501, 0xc612, 0x0502];
    let sum: u32 = ipv4.iter().copied().map(u32::from).sum();
    ipv4[5] = !((sum % 0xffff) as u16);
    let udp_and_vxlan = [4789, 4789, udp_length, 0, 0x0800, 0, 0, 0x0700];
    let words = [0x0800].into_iter().chain(ipv4).chain(udp_and_vxlan);
    let headers: Vec<u8> = words.flat_map(u16::to_be_bytes).collect();
    Some([&frame[..12], &headers, &frame].concat())
};

struct State {
    device: Device,
    /// The length of each frame that either NIC has sent, with its FCS.
    sizes: Vec<usize>,
}

pub struct Cable {
    state: Arc<Mutex<State>>,
    to_second_nic: Arc<Mutex<UnixStream>>,
}

/// QEMU puts its length before each frame.
fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

/// Ends when QEMU does.
fn carry(from: UnixStream, to: &Mutex<UnixStream>, state: &Mutex<State>) -> io::Result<()> {
    let mut from = BufReader::new(from);
    loop {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        from.read_exact(&mut frame)?;
        let mut state = state.lock().unwrap();
        let number = state.sizes.len() as u64;
        state.sizes.push(frame.len() + 4);
        let delivered = (state.device)(number, frame);
        drop(state);
        if let Some(frame) = delivered {
            to.lock().unwrap().write_all(&framed(&frame))?;
        }
    }
}

impl Cable {
    pub fn between(first: UnixStream, second: UnixStream) -> Self {
        let state = Arc::new(Mutex::new(State { device: SOUND, sizes: Vec::new() }));
        let [to_first_nic, to_second_nic] = [&first, &second].map(|nic| Arc::new(Mutex::new(nic.try_clone().unwrap())));
        for (from, to) in [(first, to_second_nic.clone()), (second, to_first_nic)] {
            let state = state.clone();
            thread::spawn(move || carry(from, &to, &state));
        }
        Self { state, to_second_nic }
    }

    /// Becomes this device, and counts from zero.
    pub fn reset(&self, device: Device) {
        *self.state.lock().unwrap() = State { device, sizes: Vec::new() };
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.state.lock().unwrap().sizes.clone()
    }

    /// Sends the second NIC frames that belong to no trial.
    pub fn flood(&self, frames: usize) {
        let mut frame = [0; 60];
        frame[..14].copy_from_slice(&[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 9, 0x88, 0xb5]);
        self.to_second_nic.lock().unwrap().write_all(&framed(&frame).repeat(frames)).unwrap();
    }
}
