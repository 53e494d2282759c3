//! The XDP program that hands each arrival to the socket of its queue (see bpf(2)).
//!
//! It is five instructions, so it is written out here, and building needs neither clang nor libbpf. A BPF link attaches
//! it, and the kernel detaches it when the link's descriptor closes, however the process ends.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;

// From linux/bpf.h.
const MAP_CREATE: libc::c_int = 0;
const MAP_UPDATE_ELEM: libc::c_int = 2;
const PROG_LOAD: libc::c_int = 5;
const LINK_CREATE: libc::c_int = 28;
const MAP_TYPE_XSKMAP: u32 = 17;
const PROG_TYPE_XDP: u32 = 6;
const ATTACH_TYPE_XDP: u32 = 37;
const PSEUDO_MAP_FD: u8 = 1;
const FUNC_REDIRECT_MAP: i32 = 51;
const XDP_PASS: i32 = 2;
/// The offset of this field in `xdp_md`.
const RX_QUEUE_INDEX: i16 = 16;

// The operation codes of the instructions.
const LOAD_WORD: u8 = 0x61;
const LOAD_WIDE_CONSTANT: u8 = 0x18;
const MOVE_CONSTANT: u8 = 0xb7;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;

/// Where the program runs. The values are the `XDP_FLAGS` of linux/if_link.h.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// In the network stack, on any interface.
    Generic = 2,
    /// In the NIC's driver, which zero-copy needs.
    Native = 4,
}

#[repr(C)]
struct Instruction {
    operation: u8,
    registers: u8,
    offset: i16,
    constant: i32,
}

impl Instruction {
    fn new(operation: u8, to: u8, from: u8, offset: i16, constant: i32) -> Self {
        let registers = if cfg!(target_endian = "little") { from << 4 | to } else { to << 4 | from };
        Self { operation, registers, offset, constant }
    }
}

// Each of these is the start of one member of `bpf_attr`, with no padding. The kernel takes the rest to be zero.
#[repr(C)]
struct MapCreate {
    kind: u32,
    key_size: u32,
    value_size: u32,
    entries: u32,
}

#[repr(C)]
struct MapUpdate {
    map: u32,
    unused: u32,
    key: u64,
    value: u64,
}

#[repr(C)]
struct ProgramLoad {
    kind: u32,
    instruction_count: u32,
    instructions: u64,
    license: u64,
    unused: [u32; 6],
    name: [u8; 16],
}

#[repr(C)]
struct LinkCreate {
    program: u32,
    interface: u32,
    attach_type: u32,
    flags: u32,
}

/// # Safety
/// `request` must be what the command takes, and each address in it must be valid.
unsafe fn bpf<T>(command: libc::c_int, request: &T) -> io::Result<libc::c_long> {
    // SAFETY: the caller's promise. These commands only read.
    Ok(Errno::result(unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_ref(request), size_of::<T>()) })?)
}

/// # Safety
/// As for [`bpf`], and the command must be one that returns a new descriptor.
unsafe fn create<T>(command: libc::c_int, request: &T) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(command, request)? as i32)) }
}

pub(super) struct Program {
    /// The socket of each queue.
    map: OwnedFd,
    code: OwnedFd,
}

impl Program {
    pub fn load(queues: u32) -> io::Result<Self> {
        let request = MapCreate { kind: MAP_TYPE_XSKMAP, key_size: 4, value_size: 4, entries: queues };
        // SAFETY: the request holds no address.
        let map = unsafe { create(MAP_CREATE, &request)? };
        // This is `return bpf_redirect_map(&map, frame->rx_queue_index, XDP_PASS)`. A frame on a queue without a socket
        // goes on to the network stack, where it can be counted.
        let instructions = [
            Instruction::new(LOAD_WORD, 2, 1, RX_QUEUE_INDEX, 0),
            Instruction::new(LOAD_WIDE_CONSTANT, 1, PSEUDO_MAP_FD, 0, map.as_raw_fd()),
            // This holds the upper half of the wide constant.
            Instruction::new(0, 0, 0, 0, 0),
            Instruction::new(MOVE_CONSTANT, 3, 0, 0, XDP_PASS),
            Instruction::new(CALL, 0, 0, 0, FUNC_REDIRECT_MAP),
            Instruction::new(EXIT, 0, 0, 0, 0),
        ];
        let request = ProgramLoad {
            kind: PROG_TYPE_XDP,
            instruction_count: instructions.len() as u32,
            instructions: instructions.as_ptr() as u64,
            license: c"MIT OR Apache-2.0".as_ptr() as u64,
            unused: [0; 6],
            name: *b"trafspec\0\0\0\0\0\0\0\0",
        };
        // SAFETY: the instructions and the licence outlive the call.
        let code = unsafe { create(PROG_LOAD, &request)? };
        Ok(Self { map, code })
    }

    /// The program stays on the interface for as long as the result is open. It never replaces another.
    pub fn attach(&self, interface: u32, mode: Mode) -> io::Result<OwnedFd> {
        let program = self.code.as_raw_fd() as u32;
        let request = LinkCreate { program, interface, attach_type: ATTACH_TYPE_XDP, flags: mode as u32 };
        // SAFETY: the request holds no address.
        unsafe { create(LINK_CREATE, &request) }
    }

    pub fn redirect(&self, queue: u32, socket: BorrowedFd<'_>) -> io::Result<()> {
        let socket = socket.as_raw_fd();
        let map = self.map.as_raw_fd() as u32;
        let request = MapUpdate { map, unused: 0, key: &raw const queue as u64, value: &raw const socket as u64 };
        // SAFETY: the key and the value are four bytes each, as the map's are, and outlive the call.
        unsafe { bpf(MAP_UPDATE_ELEM, &request).map(drop) }
    }
}
