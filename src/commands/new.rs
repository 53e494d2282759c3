use std::io::Write;
use std::path::{Path, PathBuf};

use trafspec_names::suggest;

use crate::failure::{Exit, Failure, Result};
use crate::output::Batch;
use crate::terminal;

macro_rules! shipped {
    ($($path:literal)*) => { &[$(($path, include_str!(concat!("../../specs/", $path)))),*] };
}

/// Every spec and example lab under specs/, with its text.
const TEMPLATES: &[(&str, &str)] = shipped! {
    "acl.traf" "bgp.traf" "diffserv.traf" "ecmp.traf" "failover.traf" "firewall.traf" "hero.traf" "icmp.traf" "packets-per-second.traf"
    "quickstart.traf" "rfc2544.traf" "router.traf" "server.traf" "switch-latency.traf" "vxlan.traf"
    "labs/bgp-dpdk.toml" "labs/bgp-linux.toml" "labs/bgp-neighbours.sh" "labs/bgp.sh"
    "roce.traf" "nat44.traf" "labs/nat44-dpdk.toml" "labs/nat44-linux.toml" "labs/nat44.sh"
    "srv6.traf" "labs/srv6.sh" "5g-user-plane.traf"
    "rfc2889.traf" "rfc3918.traf" "labs/bridge-flush.sh" "labs/bridge-linux.toml" "labs/bridge.sh"
    "ndr-pdr.traf" "rfc2544-recovery.traf" "rfc6201.traf" "rfc8239.traf" "y1564.traf" "labs/y1564.sh"
    "labs/device.sh" "labs/dpdk.toml" "labs/firewall-dpdk.toml" "labs/firewall-linux.toml" "labs/firewall.sh"
    "labs/htb-dpdk.toml" "labs/htb-linux.toml" "labs/htb.sh" "labs/linux.toml" "labs/plumbing.sh" "labs/qos.sh"
    "labs/router.sh" "labs/server.sh" "labs/services.py" "labs/vxlan.sh" "labs/xdp.toml"
};

/// The files of the example repository.
const REPOSITORY: &[(&str, &str)] = shipped! {
    "repository/README.md" "repository/lib/network.traf"
    "repository/suites/forwarding.traf" "repository/suites/qos.traf"
    "repository/products/core.traf" "repository/products/edge.traf"
    "repository/labs/bench.toml" "repository/labs/rack.toml"
    "repository/.github/workflows/traffic.yml" "repository/.gitlab-ci.yml"
};

#[derive(clap::Args)]
pub struct New {
    /// A spec such as `rfc2544`, or a file of the example labs such as `labs/linux.toml`
    #[arg(default_value = "quickstart")]
    template: String,
    /// List the templates
    #[arg(long, conflicts_with = "template")]
    list: bool,
    /// Write an example repository into this folder: a library, two products, labs and CI files
    #[arg(long, value_name = "DIR", conflicts_with_all = ["template", "list"])]
    repository: Option<PathBuf>,
}

impl New {
    pub fn execute(self) -> Result {
        if let Some(folder) = &self.repository {
            write_repository(folder)?;
        } else if self.list {
            terminal::print(list())?;
        } else {
            terminal::print(find(&self.template)?)?;
        }
        Ok(Exit::Done)
    }
}

/// The folder may exist, as a fresh clone does, but no file in it is replaced.
fn write_repository(folder: &Path) -> Result<()> {
    let mut batch = Batch::new(&[])?;
    for (path, text) in REPOSITORY {
        let path = folder.join(path.trim_start_matches("repository/"));
        if path.symlink_metadata().is_ok() {
            return Err(Failure::new(format!("{} already exists", path.display()), "name a new folder"));
        }
        batch.add(&path, |file| file.write_all(text.as_bytes()))?;
    }
    batch.commit()?;
    terminal::note(format_args!("Wrote {}. There, try `trafspec run products --tag smoke`.\n", folder.display()));
    Ok(())
}

fn name(path: &str) -> &str {
    path.trim_end_matches(".traf")
}

/// Takes a file's path in the source tree too, since that is how the templates name each other.
fn find(typed: &str) -> Result<&'static str> {
    let wanted = name(typed.trim_start_matches("specs/"));
    if wanted == "repository" {
        return Err(Failure::new("the example repository has many files", "write `trafspec new --repository DIR`"));
    }
    let found = TEMPLATES.iter().find(|(path, _)| name(path) == wanted || path.strip_prefix("labs/") == Some(wanted));
    found.map(|&(_, text)| text).ok_or_else(|| {
        let names: Vec<_> = TEMPLATES.iter().map(|(path, _)| name(path)).collect();
        Failure::new(format!("there is no template `{typed}`"), suggest(wanted, &names, "templates"))
    })
}

fn list() -> String {
    let width = TEMPLATES.iter().map(|(path, _)| name(path).len()).max().unwrap_or(0);
    TEMPLATES.iter().map(|(path, text)| format!("{:width$}  {}\n", name(path), summary(text))).collect()
}

/// The first sentence of the opening comment.
fn summary(text: &str) -> String {
    let lines = text.lines().skip_while(|line| line.starts_with("#!")).map_while(|line| line.strip_prefix("# "));
    let mut words = Vec::new();
    for word in lines.flat_map(str::split_whitespace) {
        words.push(word.trim_end_matches(['.', ':']));
        if word.ends_with(['.', ':', '?']) {
            break;
        }
    }
    words.join(" ")
}
