"""Asks a WebSocket for each name, and saves each answer under it.     usage: socket_client.py tls|plain PORT NAME..."""

import base64
import hashlib
import os
import socket
import ssl
import sys
import zlib

stream = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
if sys.argv[1] == "tls":
    stream = ssl.create_default_context(cafile="ca.pem").wrap_socket(stream, server_hostname="a.test")
key, file, inflater = base64.b64encode(os.urandom(16)), stream.makefile("rb"), zlib.decompressobj(-15)
stream.sendall(
    b"GET /socket HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Extensions: permessage-deflate\r\nSec-WebSocket-Key: %s\r\n\r\n" % key
)
head = b"".join(iter(file.readline, b"\r\n"))
digest = hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
assert base64.b64encode(digest) in head


def send(opcode, payload):
    mask = os.urandom(4)
    masked = bytes(byte ^ mask[index % 4] for index, byte in enumerate(payload))
    stream.sendall(bytes([0x80 | opcode, 0x80 | len(payload)]) + mask + masked)


def receive():
    first, size = file.read(2)
    payload = file.read(size if size < 126 else int.from_bytes(file.read(2 if size == 126 else 8), "big"))
    return inflater.decompress(payload + b"\0\0\xff\xff") if first & 0x40 else payload


assert receive() == b"hello"
for name in sys.argv[3:]:
    send(1, b"/" + name.encode())
    answer = receive()
    with open(name, "wb") as output:
        output.write(answer)
send(8, b"\x03\xe8")
receive()
