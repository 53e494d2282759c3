//! DPDK's start-up, and its record of threads.

use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;
use std::{fmt, io, ptr, thread};

use crate::ffi;

/// A step that DPDK refused.
#[derive(Debug)]
pub struct Error {
    step: String,
    cause: String,
    kind: io::ErrorKind,
}

impl Error {
    /// Passes on the result of a shim call, which is a negative errno on failure.
    pub(crate) fn check(result: c_int, step: &str) -> Result<(), Error> {
        if result >= 0 {
            return Ok(());
        }
        // SAFETY: the text is terminated, and lasts until this thread's next call.
        let cause = unsafe { CStr::from_ptr(ffi::ts_strerror(-result)) };
        let kind = io::Error::from_raw_os_error(-result).kind();
        Err(Error { step: step.to_owned(), cause: cause.to_string_lossy().into_owned(), kind })
    }

    pub fn is_lack_of_memory(&self) -> bool {
        self.kind == io::ErrorKind::OutOfMemory
    }

    pub(crate) fn c_string(text: &str) -> Result<CString, Error> {
        CString::new(text).map_err(|error| Error {
            step: format!("take {text:?}"),
            cause: error.to_string(),
            kind: io::ErrorKind::InvalidInput,
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DPDK cannot {}: {}", self.step, self.cause)
    }
}

impl std::error::Error for Error {}

/// Proof that DPDK has started. It starts once in a process, and is never stopped, since no call may follow that.
#[derive(Clone, Copy, Debug)]
pub struct Eal(());

impl Eal {
    /// Starts DPDK with these arguments, the program's name aside. A second call fails.
    pub fn init(arguments: &[String]) -> Result<Eal, Error> {
        let words = ["trafspec"].into_iter().chain(arguments.iter().map(String::as_str));
        let words = words.map(Error::c_string).collect::<Result<Vec<_>, _>>()?;
        // DPDK pins its caller to one CPU, which every later thread and child process would inherit.
        let starter = thread::spawn(move || {
            let count = words.len() as c_int;
            let argv: Vec<*mut c_char> = words.into_iter().map(CString::into_raw).chain([ptr::null_mut()]).collect();
            // SAFETY: the strings and the array are writable and leaked, so DPDK may rewrite and keep them.
            Error::check(unsafe { ffi::ts_eal_init(count, argv.leak().as_mut_ptr()) }, "start")
        });
        starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| Eal(()))
    }

    /// Takes one more device, written as for `--allow` or `--vdev`.
    pub fn add_device(self, arguments: &str) -> Result<(), Error> {
        let text = Error::c_string(arguments)?;
        // SAFETY: DPDK has started, and copies the text.
        Error::check(unsafe { ffi::ts_device_add(text.as_ptr()) }, &format!("take {arguments}"))
    }

    /// The bytes that DPDK has taken from the kernel, all of which it maps for its NICs to reach.
    pub fn memory_in_use(self) -> u64 {
        // SAFETY: DPDK has started.
        unsafe { ffi::ts_memory_in_use() }
    }

    /// Gives the calling thread a buffer cache of its own. Pin the thread first.
    pub fn register_thread(self) -> Result<Lcore, Error> {
        // SAFETY: DPDK has started.
        Error::check(unsafe { ffi::ts_thread_register() }, "register a thread").map(|()| Lcore(PhantomData))
    }
}

/// A thread's registration, which ends when this is dropped.
pub struct Lcore(PhantomData<*const ()>);

impl Drop for Lcore {
    fn drop(&mut self) {
        // SAFETY: the value cannot leave the thread that registered.
        unsafe { ffi::ts_thread_unregister() }
    }
}
