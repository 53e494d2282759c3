//! The shipped SRv6 spec against Linux's own SRv6, which the guest's kernel has and a host's may lack.

use super::cable::SOUND;
use super::machine::Guest;
use crate::support::lab::example;

/// This is the router of labs/router.sh, which needs a shell that the guest does not have.
const ROUTER: &str = "ip netns add router
for n in 0 1; do
  ip link add name t$n up type veth peer name r$n netns router
  ip netns exec router sh -ec \"
    echo 0 >/proc/sys/net/ipv6/conf/r$n/accept_dad
    echo 0 >/proc/sys/net/ipv6/conf/r$n/disable_ipv6
    echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
    echo 1 >/proc/sys/net/ipv4/ip_forward
    ip link set dev r$n up
    ip address add 198.18.$n.1/24 dev r$n
    ip address add 2001:2:0:$n::1/64 dev r$n nodad\"
done";

#[test]
fn the_srv6_spec_passes_through_linux_and_fails_a_wrong_segment_list() {
    let Some(mut guest) = Guest::boot("virtio-net-pci") else { return };
    let script = example("labs/srv6.sh");
    let routes = script.split_once("routes='").and_then(|(_, rest)| rest.split_once('\'')).unwrap().0;
    // BusyBox's shell would take its own `ip`, which knows neither namespaces nor SRv6.
    let with_iproute2 = |script: &str| script.replace("ip ", "/usr/bin/ip ");
    guest.must(&with_iproute2(&format!("{ROUTER}\nip netns exec router sh -ec '{routes}'")));
    let ports = "[ports.a]\ndriver = 'linux'\ninterface = 't0'\n[ports.b]\ndriver = 'linux'\ninterface = 't1'";
    guest.write("lab.toml", &format!("{ports}\n[tolerance]\nrate = '50%'\nlateness = '20s'"));

    let spec = example("srv6.traf").replace("= 1000pps", "= 100pps").replace("= 1s", "= 200ms");
    let run = guest.run(SOUND, &spec).exits(0);
    assert_eq!(run.results["tests"].as_array().unwrap().len(), 3);
    for stream in ["transit", "inline", "leaving", "entering"] {
        assert_eq!(run.count(stream, "received"), 20, "{stream}");
    }

    let shortcut = "ip -n router route replace 198.19.0.1 encap seg6 mode encap segs 2001:2:0:b::1 dev r1";
    guest.must(&with_iproute2(shortcut));
    let (declarations, tests) = spec.split_once("test forwards").unwrap();
    let test = &tests[tests.find("test rewrites_headers").unwrap()..tests.find("test drops_broken_lists").unwrap()];
    let run = guest.run(SOUND, &format!("{declarations}{test}")).exits(1).says("FAIL entering.altered == 0");
    assert_eq!(run.count("transit", "altered"), 0);
    assert_eq!(run.count("entering", "altered"), 20);
}
