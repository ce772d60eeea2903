"""Runs a command beside a name server and a site. Start it in new user, mount and network namespaces.

usage: with_names.py RESOLV_CONF COMMAND...      Every name under .test is 127.0.0.9, which serves port 80.
"""

import fcntl
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import dns.message
import dns.rrset


def answer_names(listener):
    while True:
        data, client = listener.recvfrom(512)
        reply = dns.message.make_response(dns.message.from_wire(data))
        if reply.question[0].rdtype.name == "A":
            reply.answer.append(dns.rrset.from_text(reply.question[0].name, 60, "IN", "A", "127.0.0.9"))
        listener.sendto(reply.to_wire(), client)


def answer_requests(listener):
    while True:
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\nnamed\n")


with socket.socket() as handle:
    fcntl.ioctl(handle, 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running
Path(sys.argv[1]).write_text("nameserver 127.0.0.53\n")
subprocess.run(["mount", "--bind", sys.argv[1], "/etc/resolv.conf"], check=True)
names = socket.socket(type=socket.SOCK_DGRAM)
names.bind(("127.0.0.53", 53))
threading.Thread(target=answer_names, args=(names,), daemon=True).start()
threading.Thread(target=answer_requests, args=(socket.create_server(("127.0.0.9", 80)),), daemon=True).start()
sys.exit(subprocess.call(sys.argv[2:]))
