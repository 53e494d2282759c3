//! Runs trafspec beside the example router, in namespaces of the test's own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

/// Generous, because these tests check counts, on machines that stall.
pub const TOLERANCE: &str = "[tolerance]\nrate = '50%'\nlateness = '3s'\nburst = '4s'\n";
/// Pacing and polling each take a CPU.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Shell functions for a test's script. `sending` waits until the router has had 50 frames.
const SCRIPT_TOOLS: &str = r#"
run() { exec "$TRAFSPEC" run spec.traf --lab lab.toml --json results.json "$@"; }
device() { "$LABS/device.sh" "$@"; }
sending() { until [ "$(device awk '$1 == "r0:" { print $3 }' /proc/net/dev)" -gt 50 ]; do sleep 0.02; done; }
"#;

fn specs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("specs")
}

/// The text of a file under specs/.
pub fn example(path: &str) -> String {
    fs::read_to_string(specs().join(path)).unwrap()
}

/// The example spec's ports, followed by other traffic and tests.
pub fn on_router_ports(rest: &str) -> String {
    format!("{}\n{rest}", example("router.traf").split_once("\nlet datagram").unwrap().0)
}

/// Declares each function, which takes a driver's name, as a test on both drivers.
macro_rules! on_both_drivers {
    ($($name:ident),* $(,)?) => {
        mod linux {
            $(#[test] fn $name() { super::$name("linux") })*
        }
        #[cfg(feature = "dpdk")]
        mod dpdk {
            $(#[test] fn $name() { super::$name("dpdk") })*
        }
    };
}
pub(crate) use on_both_drivers;

pub struct Lab {
    pub file: String,
    device: &'static str,
    options: Vec<String>,
    script: String,
}

impl Lab {
    /// The example lab of this driver.
    pub fn new(driver: &str) -> Self {
        Self::of_file(&example(&format!("labs/{driver}.toml")))
    }

    /// The example lab with HTB classes.
    pub fn htb(driver: &str) -> Self {
        Self::with_actions("htb", driver)
    }

    pub fn firewall(driver: &str) -> Self {
        Self::with_actions("firewall", driver)
    }

    pub fn nat44(driver: &str) -> Self {
        Self::with_actions("nat44", driver)
    }

    pub fn server(driver: &str) -> Self {
        Self { device: "server", ..Self::new(driver) }
    }

    pub fn bgp(driver: &str) -> Self {
        Self::with_actions("bgp", driver).edit("[tolerance]\nlateness = \"50ms\"\n", "")
    }

    pub fn bridge() -> Self {
        Self::with_actions("bridge", "linux").edit("[tolerance]\nrate = \"20%\"\nlateness = \"200ms\"\n", "")
    }

    pub fn y1564() -> Self {
        Self { device: "y1564", ..Self::new("linux") }
    }

    pub fn vxlan(driver: &str) -> Self {
        Self { device: "vxlan", ..Self::new(driver) }
    }

    fn with_actions(device: &'static str, driver: &str) -> Self {
        Self { device, ..Self::of_file(&example(&format!("labs/{device}-{driver}.toml")).replace("./", "labs/")) }
    }

    pub fn of_file(text: &str) -> Self {
        Self { file: format!("{text}\n{TOLERANCE}"), device: "router", options: Vec::new(), script: "run".to_owned() }
    }

    /// An option of the lab's script.
    pub fn with(mut self, option: &str, value: &str) -> Self {
        self.options.extend([option.to_owned(), value.to_owned()]);
        self
    }

    /// Replaces some text of the lab file.
    pub fn edit(mut self, from: &str, to: &str) -> Self {
        assert!(self.file.contains(from), "{from} is not in {}", self.file);
        self.file = self.file.replace(from, to);
        self
    }

    /// What to run in the tester's namespace. Its `run` becomes trafspec.
    pub fn script(mut self, script: &str) -> Self {
        script.clone_into(&mut self.script);
        self
    }

    pub fn run(&self, spec: &str) -> Run {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        fs::write(file("spec.traf"), spec).unwrap();
        fs::write(file("lab.toml"), &self.file).unwrap();
        std::os::unix::fs::symlink(specs().join("labs"), file("labs")).unwrap();
        let output = File::create(file("output")).unwrap();
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        // A higher priority keeps other work from starving the sender. Without the right to it, `nice` only warns.
        let status = Command::new("nice")
            .args(["-n", "-15", "timeout", "--signal=KILL", "180"])
            .arg(specs().join("labs").join(self.device).with_extension("sh"))
            .args(&self.options)
            .args(["bash", "-ec", &format!("{SCRIPT_TOOLS}{}", self.script)])
            .env("TRAFSPEC", env!("CARGO_BIN_EXE_trafspec"))
            .env("LABS", specs().join("labs"))
            .env("NO_COLOR", "1")
            .current_dir(folder.path())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .status()
            .unwrap();
        let results = fs::read(file("results.json")).map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap());
        Run { code: status.code(), output: fs::read_to_string(file("output")).unwrap(), results }
    }
}

pub struct Run {
    pub code: Option<i32>,
    /// Standard output and standard error together.
    pub output: String,
    pub results: Value,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.output);
        self
    }

    /// Ignores how the output's lines are wrapped.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let plain = |text: &str| text.replace(|c: char| c.is_whitespace() || c == '│', "");
        assert!(plain(&self.output).contains(&plain(words)), "`{words}` is not in:\n{}", self.output);
        self
    }

    /// A stream's results in the first trial of the first test.
    pub fn stream(&self, name: &str) -> &Value {
        &self.results["tests"][0]["trials"][0]["traffic"][name]
    }

    #[track_caller]
    pub fn count(&self, stream: &str, result: &str) -> u64 {
        self.stream(stream)[result].as_u64().unwrap_or_else(|| panic!("no {stream}.{result} in {}", self.results))
    }
}
