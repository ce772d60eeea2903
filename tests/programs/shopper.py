"""Talks to the servers of tests/shop.py in ways that curl cannot.   usage: shopper.py WAY PORT"""

import socket
import ssl
import sys

import wsproto
from wsproto import events, extensions

way, address = sys.argv[1], ("127.0.0.1", int(sys.argv[2]))


def secured(link):
    return ssl._create_unverified_context().wrap_socket(link, server_hostname="shop.test")


if way == "socket":
    link, talk = secured(socket.create_connection(address)), wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
    for event in (
        events.Request("shop.test", "/live", extensions=[extensions.PerMessageDeflate()]),
        events.TextMessage("the masked words " * 3),
    ):
        link.sendall(talk.send(event))
        talk.receive_data(link.recv(4096))
        list(talk.events())
elif way == "starttls":
    link = socket.create_connection(address)
    link.sendall(b"STARTTLS\r\n")
    link.recv(99)
    link = secured(link)
    link.sendall(b"PASS the late password\r\n")
    link.recv(99)
elif way == "quic":
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"\xc0\0\0\0\1".ljust(1200, b"x"), address)
else:
    link = socket.create_connection(address)
    link.sendall(b"GET /%s HTTP/1.1\r\nHost: shop.test\r\n\r\n" % way.encode())
    link.makefile("rb").read()
