"""Runs a shell script beside a few servers, and saves the loopback's packets. It belongs in a network namespace.

usage: unshare -rn python sniffed.py CAPTURE PEM SCRIPT
"""

import fcntl
import gzip
import random
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from incidents import Site
from secure import server_context

SET_FLAGS, SET_MTU, UP, ALL_PROTOCOLS = 0x8914, 0x8922, 1, 3
LAST = b"this frame ends the capture"
PAGES = {
    "/tool": random.Random(1).randbytes(40_000),
    "/note": b"meet at the old mill\n" * 20,
    "/packed": gzip.compress(b"packed " * 99, mtime=0),
}


def answer_datagrams(listener):
    """As a name server that knows one address, or else as an echo."""
    while True:
        query, peer = listener.recvfrom(1 << 16)
        record = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x7f\0\0\1"
        reply = query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0" + query[12:] + record
        listener.sendto(reply if query[4:6] == b"\0\1" else query, peer)


def save(tap, path):
    with open(path, "wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B23C4D, 2, 4, 1 << 18, 1))
        while LAST not in (frame := tap.recvfrom(1 << 17))[0]:
            if frame[1][2] != socket.PACKET_OUTGOING:
                file.write(struct.pack("<4I", *divmod(time.time_ns(), 10**9), *[len(frame[0])] * 2) + frame[0])


def main(capture, pem, script):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("this is no network namespace of its own")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_MTU, struct.pack("16si20x", b"lo", 1500))
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS))
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
    tap.bind(("lo", 0))
    saver = threading.Thread(target=save, args=(tap, capture))
    saver.start()
    names = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    names.bind(("::", 53))
    threading.Thread(target=answer_datagrams, args=(names,), daemon=True).start()
    plain, secure = Site(PAGES), Site(PAGES)
    secure._server.socket = server_context(pem).wrap_socket(secure._server.socket, True, do_handshake_on_connect=False)
    with plain, secure:
        status = subprocess.run(["sh", "-ec", f"PLAIN={plain.port} SECURE={secure.port}; {script}"]).returncode
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as last:
        last.sendto(bytes(12) + b"\x88\xb5" + LAST, ("lo", 0))
    saver.join()
    print(plain.port, secure.port)
    sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
