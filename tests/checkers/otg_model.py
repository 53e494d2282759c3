"""What the OTG model demands of a config beyond what snappi checks, and what Ixia-c lacks of it."""

import ipaddress


def endpoints(config):
    """The Ethernet interface and the address, if it is one, behind each name at which a device flow can end."""
    found = {}
    for ethernet in (ethernet for device in config.get("devices", []) for ethernet in device["ethernets"]):
        found[ethernet["name"]] = ethernet, None
        for address in ethernet.get("ipv4_addresses", []) + ethernet.get("ipv6_addresses", []):
            found[address["name"]] = ethernet, address
    return found


def ports_of(config, flow):
    """The names of a flow's sending port and of its receiving ports."""
    ends = flow["tx_rx"][flow["tx_rx"]["choice"]]
    if flow["tx_rx"]["choice"] == "port":
        return ends["tx_name"], ends["rx_names"]
    # With more names, the tester would divide the flow among them.
    (sender,), (receiver,) = ends["tx_names"], ends["rx_names"]
    port = lambda name: endpoints(config)[name][0]["connection"]["port_name"]
    return port(sender), [port(receiver)]


def names(item):
    if isinstance(item, dict):
        return ([item["name"]] if "name" in item else []) + names(list(item.values()))
    return [name for member in item for name in names(member)] if isinstance(item, list) else []


def check(config):
    everything = names(config)
    assert len(everything) == len(set(everything)), "names must be unique in the whole config"
    ports, ends = {port["name"] for port in config["ports"]}, endpoints(config)
    for ethernet, address in ends.values():
        assert ethernet["connection"]["port_name"] in ports and "mac" in ethernet
        if address and "gateway_mac" not in address:
            gateway = ipaddress.ip_address(address["gateway"])
            assert gateway != ipaddress.ip_address(address["address"]), "an interface is its own gateway"
    for flow in config["flows"]:
        sender, receivers = ports_of(config, flow)
        assert {sender, *receivers} <= ports
        assert not flow["metrics"].get("loss"), "Ixia-c lacks the metric `loss`"
        first = flow["packet"][0]
        is_auto = first["choice"] == "ethernet" and first["ethernet"].get("dst", {"choice": "auto"})["choice"] == "auto"
        assert is_auto == (flow["tx_rx"]["choice"] == "device"), "only a device flow resolves its destination MAC"
        if is_auto:
            _, address = ends[flow["tx_rx"]["device"]["tx_names"][0]]
            network = ipaddress.ip_network((address["address"], address["prefix"]), strict=False)
            gateway = ipaddress.ip_address(address["gateway"])
            assert gateway in network or gateway.is_link_local, "the gateway is not on the interface's network"
