//! Boots the guest of `tests/guest/boot`, and runs commands in it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::cable::{Cable, Device};
use crate::support::lab::Run;
use crate::support::{BINARY, Scratch, project, require_that};

/// QEMU is ended after this many seconds, or when the test dies.
const LIFETIME: &str = "600";
const LONGEST_COMMAND: Duration = Duration::from_secs(180);
const MONITOR_PROMPT: &[u8] = b"(qemu) ";

/// `ask WORDS` in the guest has the test do something outside it, and waits until that is done.
const ASK: &str = r#"#!/bin/sh
echo "@ask $*" >/dev/ttyS1
read -r answer </tmp/answers
"#;

pub struct Guest {
    pub cable: Cable,
    qemu: Child,
    shell: BufReader<UnixStream>,
    monitor: UnixStream,
    folder: Scratch,
}

fn logs(folder: &Scratch) -> String {
    ["errors", "console"].map(|name| fs::read_to_string(folder.path(name)).unwrap_or_default()).concat()
}

fn accept(listener: &UnixListener, qemu: &mut Child, folder: &Scratch) -> UnixStream {
    listener.set_nonblocking(true).unwrap();
    loop {
        if let Ok((stream, _)) = listener.accept() {
            return stream;
        }
        assert!(qemu.try_wait().unwrap().is_none(), "QEMU did not start:\n{}", logs(folder));
        thread::sleep(Duration::from_millis(10));
    }
}

impl Guest {
    /// `device` is QEMU's name for the NICs, with its options. Gives `None` if the test must be skipped.
    pub fn boot(device: &str) -> Option<Self> {
        if !require_that(project("target/guest/fetch").exists(), "tests/guest/fetch has not unpacked a guest") {
            return None;
        }
        let folder = Scratch::default();
        let listeners = ["shell", "monitor", "nic0", "nic1"].map(|name| UnixListener::bind(folder.path(name)).unwrap());
        let mut command = folder.command("setpriv");
        command.args(["--pdeathsig=TERM", "timeout", "--kill-after=5", LIFETIME]);
        command.arg(project("tests/guest/boot")).args([device, BINARY]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder.path("errors")).unwrap());
        let mut qemu = command.spawn().unwrap();
        let [shell, monitor, first, second] = listeners.map(|listener| accept(&listener, &mut qemu, &folder));
        shell.set_read_timeout(Some(LONGEST_COMMAND)).unwrap();
        let cable = Cable::between(first, second);
        let mut guest = Self { cable, qemu, shell: BufReader::new(shell), monitor, folder };
        guest.await_prompt();
        guest.await_status();
        guest.write("/bin/ask", ASK);
        guest.must("chmod +x /bin/ask; mkfifo /tmp/answers");
        Some(guest)
    }

    fn await_prompt(&mut self) {
        let mut reply = Vec::new();
        while !reply.ends_with(MONITOR_PROMPT) {
            let mut byte = [0];
            self.monitor.read_exact(&mut byte).unwrap_or_else(|_| panic!("QEMU ended:\n{}", logs(&self.folder)));
            reply.push(byte[0]);
        }
    }

    fn tell_qemu(&mut self, command: &str) {
        writeln!(self.monitor, "{command}").unwrap();
        self.await_prompt();
    }

    fn type_in(&mut self, line: &str) {
        writeln!(self.shell.get_mut(), "{line}").unwrap();
    }

    fn answer(&mut self, request: &str) {
        match request.split_once(' ') {
            Some(("link", state)) => self.tell_qemu(&format!("set_link nic1 {state}")),
            Some(("flood", frames)) => {
                self.cable.flood(frames.parse().unwrap());
                // Each command takes QEMU round its main loop, where it also hands the NIC up to 64KiB of frames.
                (0..16).for_each(|_| self.tell_qemu("info status"));
            }
            _ => panic!("the guest asks for `{request}`"),
        }
        self.type_in("echo >/tmp/answers");
    }

    /// The exit code of the command that is running, and what it printed.
    fn await_status(&mut self) -> (i32, String) {
        let mut output = String::new();
        loop {
            let mut line = String::new();
            let length = self.shell.read_line(&mut line).unwrap_or(0);
            assert!(length > 0, "the guest ended or hung:\n{output}\n{}", logs(&self.folder));
            match line.trim_end().split_once(' ') {
                Some(("@done", code)) => return (code.parse().unwrap(), output),
                Some(("@ask", request)) => self.answer(request),
                _ => output += &line,
            }
        }
    }

    /// The script runs in the background, so that the shell is free to take the answers to `ask`.
    fn shell(&mut self, script: &str) -> (i32, String) {
        self.type_in(&format!(
            "{{ (set -e\n{script}\n) >output 2>&1; code=$?; cat output; echo; echo @done $code; }} &"
        ));
        self.await_status()
    }

    /// Gives what the script printed.
    #[track_caller]
    pub fn must(&mut self, script: &str) -> String {
        let (code, output) = self.shell(script);
        assert_eq!(code, 0, "{script}\n{output}\n{}", logs(&self.folder));
        output.trim().to_owned()
    }

    pub fn write(&mut self, path: &str, text: &str) {
        self.must(&format!("cat >{path} <<'END'\n{text}\nEND"));
    }

    /// Runs the spec on `lab.toml`, with the cable acting as this device.
    pub fn run(&mut self, device: Device, spec: &str) -> Run {
        self.run_under("", device, spec)
    }

    /// `wrapper` is shell text that comes before the command.
    pub fn run_under(&mut self, wrapper: &str, device: Device, spec: &str) -> Run {
        self.write("spec.traf", spec);
        self.cable.reset(device);
        let (code, output) =
            self.shell(&format!("{wrapper} trafspec run spec.traf --lab lab.toml --json results.json"));
        let results = serde_json::from_str(&self.must("tr -d ' \\n' <results.json")).unwrap_or(Value::Null);
        Run { code: Some(code), output, results }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = writeln!(self.monitor, "quit");
        let _ = self.qemu.wait();
    }
}
