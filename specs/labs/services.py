# The services of server.sh: a TCP listener, DNS and UDP echo. They run in the background until the lab ends.

import os
import select
import socket

# A pointer to the question's name, the type A, the class IN, a TTL of 60s, and the address 198.18.0.1.
ADDRESS_RECORD = bytes.fromhex("c00c 0001 0001 0000003c 0004 c6120001")
# A response with authority, no error, one question and one answer.
RESPONSE_HEADER = bytes.fromhex("8400 0001 0001 0000 0000")


def bound(kind: socket.SocketKind, port: int) -> socket.socket:
    """Opens a socket for both IPv4 and IPv6."""
    opened = socket.socket(socket.AF_INET6, kind)
    opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    opened.bind(("::", port))
    return opened


def resolve(query: bytes) -> bytes:
    """Gives every name the same address."""
    end_of_question = query.find(0, 12) + 5
    return query[:2] + RESPONSE_HEADER + query[12:end_of_question] + ADDRESS_RECORD


def main() -> None:
    # This path exists for as long as the lab's command runs.
    lab = os.environ["TRAFSPEC_DEVICE_NETNS"]
    listener = bound(socket.SOCK_STREAM, 80)
    listener.listen()
    echo = bound(socket.SOCK_DGRAM, 7)
    dns = bound(socket.SOCK_DGRAM, 53)
    # The lab goes on only now that the ports are open.
    if os.fork():
        return
    # Whoever reads the lab's output would otherwise wait for this process too.
    os.closerange(0, 3)
    while os.path.exists(lab):
        for ready in select.select([echo, dns], [], [], 0.2)[0]:
            request, client = ready.recvfrom(65535)
            try:
                ready.sendto(resolve(request) if ready is dns else request, client)
            except OSError:
                # A filter may refuse the reply, which is then simply lost.
                continue


main()
