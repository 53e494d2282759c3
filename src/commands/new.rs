use trafspec_names::suggest;

use crate::failure::{Exit, Failure, Result};
use crate::terminal;

macro_rules! shipped {
    ($($path:literal)*) => { &[$(($path, include_str!(concat!("../../specs/", $path)))),*] };
}

/// Every file under specs/, with its text.
const TEMPLATES: &[(&str, &str)] = shipped! {
    "acl.traf" "bgp.traf" "diffserv.traf" "ecmp.traf" "failover.traf" "firewall.traf" "hero.traf" "icmp.traf" "packets-per-second.traf"
    "quickstart.traf" "rfc2544.traf" "router.traf" "server.traf" "switch-latency.traf" "vxlan.traf"
    "labs/bgp-dpdk.toml" "labs/bgp-linux.toml" "labs/bgp-neighbours.sh" "labs/bgp.sh"
    "roce.traf" "nat44.traf" "labs/nat44-dpdk.toml" "labs/nat44-linux.toml" "labs/nat44.sh"
    "labs/device.sh" "labs/dpdk.toml" "labs/firewall-dpdk.toml" "labs/firewall-linux.toml" "labs/firewall.sh"
    "labs/htb-dpdk.toml" "labs/htb-linux.toml" "labs/htb.sh" "labs/linux.toml" "labs/plumbing.sh" "labs/qos.sh"
    "labs/router.sh" "labs/server.sh" "labs/services.py" "labs/vxlan.sh" "labs/xdp.toml"
};

#[derive(clap::Args)]
pub struct New {
    /// A spec such as `rfc2544`, or a file of the example labs such as `labs/linux.toml`
    #[arg(default_value = "quickstart")]
    template: String,
    /// List the templates
    #[arg(long, conflicts_with = "template")]
    list: bool,
}

impl New {
    pub fn execute(self) -> Result {
        if self.list {
            terminal::print(list())?;
        } else {
            terminal::print(find(&self.template)?)?;
        }
        Ok(Exit::Done)
    }
}

fn name(path: &str) -> &str {
    path.trim_end_matches(".traf")
}

/// Takes a file's path in the source tree too, since that is how the templates name each other.
fn find(typed: &str) -> Result<&'static str> {
    let wanted = name(typed.trim_start_matches("specs/"));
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
