"""Checks OTG configs with snappi, and prints the frames that each would send: one line of JSON for each file.

It follows the OTG model alone, and knows nothing of the exporter.
"""

import ipaddress
import json
import sys

import otg_model
import snappi
from google.protobuf import json_format

# Each header's fields in wire order: name, bits, and the default. None is for the tester to fill in.
LAYOUTS = {
    "ethernet": [("dst", 48, None), ("src", 48, 0), ("ether_type", 16, None)],
    "vlan": [("priority", 3, 0), ("cfi", 1, 0), ("id", 12, 0), ("tpid", 16, None)],
    "mpls": [("label", 20, None), ("traffic_class", 3, 0), ("bottom_of_stack", 1, None), ("time_to_live", 8, 64)],
    "ipv4": [("version", 4, 4), ("header_length", 4, 5), ("phb", 6, 0), ("ecn", 2, 0), ("total_length", 16, None),
             ("identification", 16, 0), ("reserved", 1, 0), ("dont_fragment", 1, 0), ("more_fragments", 1, 0),
             ("fragment_offset", 13, 0), ("time_to_live", 8, 64), ("protocol", 8, None), ("header_checksum", 16, 0),
             ("src", 32, 0), ("dst", 32, 0)],
    "ipv6": [("version", 4, 6), ("traffic_class", 8, 0), ("flow_label", 20, 0), ("payload_length", 16, None),
             ("next_header", 8, None), ("hop_limit", 8, 64), ("src", 128, 0), ("dst", 128, 0)],
    "udp": [("src_port", 16, 0), ("dst_port", 16, 0), ("length", 16, None), ("checksum", 16, 0)],
    "tcp": [("src_port", 16, 0), ("dst_port", 16, 0), ("seq_num", 32, 0), ("ack_num", 32, 0), ("data_offset", 4, 0),
            ("", 3, 0), *[(flag, 1, 0) for flag in "ecn_ns ecn_cwr ecn_echo ctl_urg ctl_ack ctl_psh".split()],
            ("ctl_rst", 1, 0), ("ctl_syn", 1, 0), ("ctl_fin", 1, 0), ("window", 16, 0), ("checksum", 16, 0), ("", 16, 0)],
    "icmp": [("type", 8, 8), ("code", 8, 0), ("checksum", 16, 0), ("identifier", 16, 0), ("sequence_number", 16, 0)],
    "arp": [("hardware_type", 16, 1), ("protocol_type", 16, 2048), ("hardware_length", 8, 6), ("protocol_length", 8, 4),
            ("operation", 16, 1), ("sender_hardware_addr", 48, 0), ("sender_protocol_addr", 32, 0),
            ("target_hardware_addr", 48, 0), ("target_protocol_addr", 32, 0)],
    "vxlan": [("flags", 8, 8), ("reserved0", 24, 0), ("vni", 24, None), ("reserved1", 8, 0)],
    "gre": [("checksum_present", 1, 0), ("reserved0", 12, 0), ("version", 3, 0), ("protocol", 16, None)],
    "gtpv1": [("version", 3, 1), ("protocol_type", 1, 1), ("", 4, 0), ("message_type", 8, 0), ("message_length", 16, 0),
              ("teid", 32, 0)],
}
LAYOUTS["icmpv6"] = [("type", 8, 128), *LAYOUTS["icmp"][1:]]
CHECKSUM_AT = {"ipv4": 10, "udp": 6, "tcp": 16, "icmp": 2, "icmpv6": 2}
PSEUDO_PROTOCOL = {"udp": 17, "tcp": 6, "icmpv6": 58}


def chosen(union):
    assert set(union) <= {"choice", union["choice"]}, union
    return union["choice"], union.get(union["choice"])


def number(value, width):
    if isinstance(value, int):
        return value
    return int(value.replace(":", ""), 16) if width == 48 else int(ipaddress.ip_address(value))


def value_at(pattern, width, index):
    choice, member = chosen(pattern)
    if choice == "generated":
        return 0
    if choice in ("value", "custom"):
        return number(member, width)
    if choice == "values":
        return number(member[index % len(member)], width)
    step = {"increment": 1, "decrement": -1}[choice] * number(member["step"], width)
    return number(member["start"], width) + step * (index % member["count"])


def checksum(data):
    data += bytes(len(data) % 2)
    total = sum(int.from_bytes(data[at:at + 2], "big") for at in range(0, len(data), 2))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


def size_at(flow, index):
    choice, size = chosen(flow["size"])
    if choice == "fixed":
        return size
    assert choice == "increment", "the tester draws these sizes"
    sizes = range(size["start"], size["end"] + 1, size["step"])
    return sizes[index % len(sizes)]


def frame_at(flow, index):
    length, frame, placed = size_at(flow, index) - 4, bytearray(), []
    headers = [chosen(header) for header in flow["packet"]]
    for (name, fields), (following, _) in zip(headers, headers[1:] + [(None, None)]):
        if name == "custom":
            frame += bytes.fromhex(fields["bytes"])
            continue
        if name.startswith("icmp"):
            fields = chosen(fields)[1] if fields else {}
        if name == "ipv4" and "priority" in fields:
            fields = {**fields, **chosen(fields["priority"])[1]}
        left, word, bits = length - len(frame), 0, 0
        filled = {"total_length": left, "payload_length": left - 40, "length": left, "message_length": left - 8,
                  "tpid": {"ipv4": 0x0800, "ipv6": 0x86DD, "vlan": 0x8100}.get(following)}
        for field, width, default in LAYOUTS[name]:
            value = value_at(fields[field], width, index) if field in fields else filled.get(field, default)
            assert value is not None and 0 <= value < 1 << width, (name, field, value)
            word, bits = word << width | value, bits + width
        placed.append((name, fields, len(frame)))
        frame += word.to_bytes(bits // 8, "big")
    choice, payload = chosen(flow.get("payload", {"choice": "fixed", "fixed": {"pattern": "00"}}))
    pattern = bytes(range(256)) if choice == "increment_byte" else bytes.fromhex(payload["pattern"])
    assert len(frame) <= length
    frame += (pattern * (length // len(pattern) + 1))[:length - len(frame)]
    for depth, (name, fields, start) in reversed(list(enumerate(placed))):
        mode = fields.get("header_checksum") or fields.get("checksum") or {}
        if name not in CHECKSUM_AT or "custom" in mode:
            continue
        covered = frame[start:start + 20]
        if name != "ipv4":
            ip, _, at = placed[depth - 1]
            if ip == "ipv4":
                addresses, end = frame[at + 12:at + 20], at + int.from_bytes(frame[at + 2:at + 4], "big")
            else:
                addresses, end = frame[at + 8:at + 40], at + 40 + int.from_bytes(frame[at + 4:at + 6], "big")
            covered = frame[start:end]
            if name in PSEUDO_PROTOCOL:
                covered = addresses + bytes([0, PSEUDO_PROTOCOL[name]]) + len(covered).to_bytes(2, "big") + covered
        value = checksum(covered) or (0xFFFF if name == "udp" else 0)
        at = start + CHECKSUM_AT[name]
        frame[at:at + 2] = (value ^ (0x0101 if mode.get("generated") == "bad" else 0)).to_bytes(2, "big")
    return frame


def seconds(gap, speed):
    unit, amount = chosen(gap)
    return amount * {"bytes": 8 / speed, "nanoseconds": 1e-9, "microseconds": 1e-6}[unit]


def frames(config):
    otg_model.check(config)
    speeds = {port: int(link["speed"].split("_")[1]) * (1e9 if link["speed"].endswith("gbps") else 1e6)
              for link in config["layer1"] for port in link["port_names"]}
    for flow in config["flows"]:
        sender, _ = otg_model.ports_of(config, flow)
        assert flow["metrics"]["enable"] and flow["metrics"]["latency"]["enable"]
        if flow["tx_rx"]["choice"] == "device":
            # The gateway's MAC is not known here. The pcap has the receiving port's in its place.
            receiver, _ = otg_model.endpoints(config)[flow["tx_rx"]["device"]["rx_names"][0]]
            flow["packet"][0]["ethernet"]["dst"] = {"choice": "value", "value": receiver["mac"]}
        speed, (unit, rate), (kind, duration) = speeds[sender], chosen(flow["rate"]), chosen(flow["duration"])
        assert unit == "pps" or unit == "percentage" and 0 < rate <= 100
        time = seconds(duration["delay"], speed) if "delay" in duration else 0
        for index in range(duration["packets"] * (duration["bursts"] if kind == "burst" else 1)):
            frame = frame_at(flow, index)
            yield sender, time, frame.hex()
            wire_time = (len(frame) + 24) * 8 / speed
            if kind == "burst" and (index + 1) % duration["packets"] == 0:
                time += wire_time - 12 * 8 / speed + seconds(duration["inter_burst_gap"], speed)
            else:
                time += 1 / int(rate) if unit == "pps" else wire_time * 100 / rate


for path in sys.argv[1:]:
    with open(path, encoding="utf-8") as file:
        text = file.read()
    # The first finds bad values, and the second unknown keys.
    snappi.Config().deserialize(json.loads(text)).serialize("dict")
    json_format.Parse(text, snappi.otg_pb2.Config())
    config = json.loads(text)
    drawn = any(flow["size"]["choice"] in ("random", "weight_pairs") for flow in config["flows"])
    drawn = drawn or '"choice": "random"' in text
    print(json.dumps(None if drawn else list(frames(config))))
