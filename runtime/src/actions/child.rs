//! Runs one command, for no longer than its time-out.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use trafspec_ir::lab::Command;

pub(super) const KEPT_BYTES: usize = 2048;
const SHOWN_LINES: usize = 10;
const STOP_POLL_MILLIS: u8 = 2;
/// The most that a process can make a pipe hold without privileges.
const PIPE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 1 << 14;

/// One of a child's outputs, of which only the end is kept.
struct Tail {
    /// `None` once it has been closed.
    pipe: Option<File>,
    bytes: Vec<u8>,
    /// Whether its start has been thrown away.
    is_cut: bool,
}

/// What a command wrote to one of its outputs.
pub(super) struct Printed {
    pub text: String,
    /// Whether `text` is only the end of a longer output.
    pub is_cut: bool,
}

impl Tail {
    fn of(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self { pipe: pipe.map(|pipe| File::from(pipe.into())), bytes: Vec::new(), is_cut: false }
    }

    /// Reads once if that will not block, and says whether there may be more.
    fn read(&mut self) -> bool {
        let Some(pipe) = self.pipe.as_mut().filter(|pipe| readable([&**pipe], 0)) else { return false };
        let mut chunk = [0; READ_BYTES];
        match pipe.read(&mut chunk) {
            Ok(0) | Err(_) => self.pipe = None,
            Ok(length) => self.bytes.extend(&chunk[..length]),
        }
        self.is_cut |= self.bytes.len() > KEPT_BYTES;
        self.bytes.drain(..self.bytes.len().saturating_sub(KEPT_BYTES));
        true
    }

    /// Does not wait for the pipe to close, since a daemon that the command started may hold it for ever.
    fn finish(mut self) -> Printed {
        (0..PIPE_BYTES / READ_BYTES).take_while(|_| self.read()).for_each(drop);
        Printed { text: String::from_utf8_lossy(&self.bytes).into_owned(), is_cut: self.is_cut }
    }
}

fn readable<'a>(pipes: impl IntoIterator<Item = &'a File>, millis: u8) -> bool {
    let mut pipes: Vec<_> = pipes.into_iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    poll(&mut pipes, millis).is_ok_and(|ready| ready > 0)
}

/// Gives its standard output, or why it failed.
pub(super) fn run(command: &Command, folder: &Path) -> Result<Printed, String> {
    let name = &command.program;
    let mut child = process::Command::new(if name.contains('/') { folder.join(name) } else { name.into() })
        .args(&command.arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // A group of its own is out of reach of the terminal's Ctrl-C, and can be ended as a whole.
        .process_group(0)
        .spawn()
        .map_err(|cause| format!("cannot start `{name}`: {cause}"))?;
    let mut outputs = [Tail::of(child.stdout.take()), Tail::of(child.stderr.take())];
    let ended = wait(&mut child, &mut outputs, command.timeout.duration());
    let [stdout, stderr] = outputs.map(Tail::finish);
    let how = match ended {
        Ok(Some(status)) if status.success() => return Ok(stdout),
        Ok(Some(status)) => format!("`{name}` ended with {status}"),
        Ok(None) => format!("`{name}` timed out after {}", command.timeout),
        Err(cause) => format!("cannot wait for `{name}`: {cause}"),
    };
    Err(format!("{how}{}", quoted(&format!("{}\n{}", stdout.text, stderr.text))))
}

/// `None` if it timed out.
fn wait(child: &mut Child, outputs: &mut [Tail; 2], timeout: Duration) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        if started.elapsed() >= timeout {
            // The child has not been reaped, so its id still names its group and no other.
            let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
            // One that has become another user cannot be ended, and so must not be waited for.
            let _ = child.kill().and_then(|()| child.wait());
            return Ok(None);
        }
        readable(outputs.iter().filter_map(|tail| tail.pipe.as_ref()), STOP_POLL_MILLIS);
        outputs.iter_mut().for_each(|tail| _ = tail.read());
    }
}

/// The last lines of some output, to follow a message, with nothing in them that a terminal would obey.
pub(super) fn quoted(output: &str) -> String {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let shown = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
    shown.iter().flat_map(|line| ["\n  > ".to_owned(), line.replace(char::is_control, " ")]).collect()
}
