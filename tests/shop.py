"""One recording with each protocol that is decoded, and with some that are not."""

import base64
import contextlib
import gzip
import random
import shlex
import socketserver
import sys
import threading

import brotli
import h2.config
import h2.connection
import h2.events
import wsproto
from wsproto import events, extensions

from incidents import PROGRAMS, Recording
from secure import HOST, certificate, server_context

TOOL = random.Random(2).randbytes(40_000) + b"the packed words" + b"\0" * 9000
PAGE = b"<p>the open words</p>"
LOOT = b"loot=" + base64.b64encode(b"user alice has the stolen words")
PACKED = {"/tool": ("gzip", gzip.compress(TOOL)), "/page": ("br", brotli.compress(PAGE * 9)), "/drop": ("", b"ok")}
RAW = {
    "/cut": b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\nonly this",
    "/split": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n8\r\nthe chun\r\n9\r\nked words\r\n0\r\n\r\n",
    "/wrong": b"HTTP/1.1 two hundred\r\n\r\n",
    "/old": b"HTTP/1.0 200 OK\r\n\r\nto the end",
}


def _http2(link, _):
    talk, paths = h2.connection.H2Connection(h2.config.H2Configuration(False, "utf-8")), {}
    talk.initiate_connection()
    while data := link.recv(65536):
        for event in talk.receive_data(data):
            if isinstance(event, h2.events.RequestReceived):
                paths[event.stream_id] = dict(event.headers)[":path"].partition("?")[0]
            elif isinstance(event, h2.events.StreamEnded):
                coding, body = PACKED.get(paths[event.stream_id], ("", b""))
                fields = [(":status", "200" if body else "404"), *[("content-encoding", coding)] * bool(coding)]
                talk.send_headers(event.stream_id, fields)
                for at in range(0, len(body), 9000):
                    talk.send_data(event.stream_id, body[at : at + 9000])
                talk.end_stream(event.stream_id)
        link.sendall(talk.data_to_send())


def _socket(link, _):
    talk = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
    accept = events.AcceptConnection(extensions=[extensions.PerMessageDeflate()])
    for answer in (accept, events.BytesMessage(b"\0\1the second stage")):
        talk.receive_data(link.recv(4096))
        list(talk.events())
        link.sendall(talk.send(answer))


def _starttls(link, context):
    link.recv(99)
    link.sendall(b"+OK\r\n")
    with context.wrap_socket(link, True) as secured:
        secured.recv(99)
        secured.sendall(b"+OK welcome\r\n")


def _http1(link, _):
    path = link.recv(4096).split()[1].decode()
    link.sendall(RAW.get(path) or b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(PAGE), PAGE))


class Shop:
    """`peers` has each server's resource by a short name."""

    def __init__(self, folder):
        pem, self.ports = certificate(folder), {}
        ways = {"h2": _http2, "https": _http1, "wss": _socket, "http": _http1, "mail": _starttls}
        with contextlib.ExitStack() as servers:
            for name, serve in ways.items():
                context = server_context(pem)
                context.set_alpn_protocols(["h2"] * (name == "h2"))
                self.ports[name] = self._start(servers, serve, context, name not in ("http", "mail"))
            self.recording = Recording(folder, self._script(pem))
        self.path, self.peers = (
            self.recording.path,
            {name: f"tcp:127.0.0.1:{port}" for name, port in self.ports.items()},
        )
        self.peers["quic"] = f"udp:127.0.0.1:{self.ports['http']}"

    @staticmethod
    def _start(servers, serve, context, secure):
        def handle(link, *_):
            with context.wrap_socket(link, True) if secure else link as own:
                serve(own, context)

        server = servers.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.callback(server.shutdown)
        return server.server_address[1]

    def url(self, name, path):
        return f"https://{HOST}:{self.ports[name]}{path}"

    def _script(self, pem):
        names = " ".join(f"--resolve {HOST}:{port}:127.0.0.1" for port in self.ports.values())
        curl, shopper = f"-s --cacert {pem} {names}", shlex.join([sys.executable, str(PROGRAMS / "shopper.py")])
        fetches = [f"{curl} -o /dev/null {self.url('h2', path)}" for path in ("/tool", "'/page?id=7'", "/gone")]
        fetches.append(f"{curl} -o /dev/null -d {LOOT.decode()} {self.url('h2', '/drop')}")
        ways = {"socket": "wss", "starttls": "mail", "quic": "http"} | {path[1:]: "http" for path in RAW}
        return "\n".join(
            [
                f"curl {' --next '.join(fetches)}",
                f"curl {curl} -o /dev/null {self.url('https', '/front')}",
                *(f"{shopper} {way} {self.ports[name]}" for way, name in ways.items()),
            ]
        )
