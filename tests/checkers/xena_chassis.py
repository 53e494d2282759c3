"""xena_chassis.py FOLDER [silent]: loads a folder's .xpc files into a stand-in chassis, and runs its script against it.

The ports are 0/0, 0/1 ... in the order of their names. A gateway's MAC is 02:99, its VLAN id and its address's last
two bytes; with `silent`, no gateway answers. Prints JSON: how the script ended, the addresses that each port answers
for, and each stream's destination MAC.
"""

import ipaddress
import json
import pathlib
import shlex
import socket
import subprocess
import sys
import threading

from xena_frames import SEGMENTS, read
from xoa_driver.functions.cli import CLIConverter

folder, is_silent = pathlib.Path(sys.argv[1]), sys.argv[2:] == ["silent"]
ports = {path.stem: read(path) for path in sorted(folder.glob("*.xpc"))}
session = {"logged_on": False, "owner": None, "asked": 0}


def answered(port):
    """Each address that the port answers for. Its tables must give its own MAC."""
    found = []
    for reply, own, table, size in (("P_ARPREPLY", "P_IPADDRESS", "P_ARPRXTABLE", 4),
                                    ("P_ARPV6REPLY", "P_IPV6ADDRESS", "P_NDPRXTABLE", 16)):
        if port.get(reply) != ["ON"]:
            continue
        found.append(port[own][0])
        entries = bytes.fromhex(port.get(table, ["0x"])[0][2:])
        for entry in (entries[at:at + size + 9] for at in range(0, len(entries), size + 9)):
            assert entry[size + 2:] == b"\0" + bytes.fromhex(port["P_MACADDRESS"][0][2:])
            found += map(str, ipaddress.ip_network((entry[:size], int.from_bytes(entry[size:size + 2], "big"))))
    return found


def resolve(port, stream):
    """As the manual says: the stream's destination is asked for, or the gateway if that is on another network."""
    header, segments = bytes.fromhex(stream["PS_PACKETHEADER"][0][2:]), stream["PS_HEADERPROTOCOL"]
    assert sum(SEGMENTS[name] for name in segments) == len(header)
    if segments[-1] == "IP":
        target, (address, mask, gateway, _) = header[-4:], port["P_IPADDRESS"]
    else:
        target, (address, gateway, mask, _) = header[-16:], port["P_IPV6ADDRESS"]
    if ipaddress.ip_address(target) not in ipaddress.ip_network(f"{address}/{mask}", strict=False):
        target = ipaddress.ip_address(gateway).packed
    session["asked"] += 1
    # The first request is lost, as it often is on a link that has just come up.
    if is_silent or session["asked"] == 1:
        return "<FAILED>"
    return "0x0299" + (header[14:16] if "VLAN" in segments else bytes(2)).hex() + target[-2:].hex()


def answer(line):
    words = shlex.split(line)
    if words[0] in ("C_LOGON", "C_OWNER"):
        session["logged_on" if words[0] == "C_LOGON" else "owner"] = words[1]
        return "<OK>"
    location, name, index, *values = words
    CLIConverter.convert_each_command(line.partition(" ")[2]).as_request(module_num=0, port_num=0)
    settings, index = list(ports.values())[int(location[2:])], tuple(json.loads(index))
    if session["logged_on"] != "xena" or session["owner"] != "tester":
        return "<NOTRESERVED>"
    if (index in settings) == (name == "PS_CREATE"):
        return "<BADINDEX>"
    if values == ["?"]:
        value = resolve(settings[()], settings[index]) if name == "PS_ARPREQUEST" else settings[index][name][0]
        return value if value.startswith("<") else f"{location}  {name}  [{index[0]}]  {value}"
    if name == "PS_DELETE":
        del settings[index]
    else:
        settings[index][name] = values
    return "<OK>"


def serve(listener):
    with listener.accept()[0] as connection, connection.makefile("rw", newline="") as link:
        while line := link.readline():
            link.write(answer(line.strip()) + "\r\n")
            link.flush()


listener = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=serve, args=[listener], daemon=True).start()
locations = [f"{name}=0/{number}" for number, name in enumerate(ports)]
command = [sys.executable, folder / "resolve_gateways.py", f"127.0.0.1:{listener.getsockname()[1]}", "tester", *locations]
ended = subprocess.run(command, capture_output=True, text=True)
print(json.dumps({
    "code": ended.returncode,
    "said": ended.stderr,
    "answered": {name: answered(settings[()]) for name, settings in ports.items()},
    "macs": {name: [settings[key]["PS_PACKETHEADER"][0][2:14].upper() for key in settings if len(key) == 1]
             for name, settings in ports.items()},
}))
