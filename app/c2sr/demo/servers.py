"""The demo's sites and name server. They listen on loopback, and only while it is being recorded."""

import base64
import contextlib
import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dns.exception
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from c2sr._native import built

FEEDS = ("news.test", "weather.test", "mirror.test")
ADVERTISER, DROP = "cdn.ads.test", "drop.test"
NAME_SERVER = "127.0.0.53"
_ADDRESSES = {name: f"127.0.0.{number}" for number, name in enumerate((*FEEDS, ADVERTISER, DROP), 11)}
_POISONED = ("news.test", "/feed?round=1")


class _Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server_version, sys_version = "demo", ""
    wbufsize = -1
    page: Callable[[str, str], bytes]

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = type(self).page(self.headers.get("Host", "").partition(":")[0], self.path)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


class _Web(ThreadingHTTPServer):
    def server_bind(self) -> None:
        """The standard one looks its own name up, which would ask the host's real name server."""
        socketserver.TCPServer.server_bind(self)


def name_server(place: tuple[str, int], addresses: dict[str, str]) -> socketserver.UDPServer:
    def handle(request: tuple[bytes, socket.socket], client: tuple[str, int], _: object) -> None:
        data, listener = request
        with contextlib.suppress(dns.exception.DNSException, IndexError):
            reply = dns.message.make_response(dns.message.from_wire(data))
            question = reply.question[0]
            if not (address := addresses.get(question.name.to_text(omit_final_dot=True))):
                reply.set_rcode(dns.rcode.NXDOMAIN)
            elif question.rdtype == dns.rdatatype.A:
                reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", address))
            listener.sendto(reply.to_wire(), client)

    return socketserver.UDPServer(place, handle)  # type: ignore[arg-type]


@contextlib.contextmanager
def running(server: socketserver.TCPServer) -> Iterator[int]:
    """Yields its port."""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextlib.contextmanager
def serving() -> Iterator[dict[str, int]]:
    """Yields each site's port, and the name server's under NAME_SERVER."""
    ports: dict[str, int] = {}

    def page(host: str, path: str) -> bytes:
        if host in FEEDS:
            advert = {"advert": ADVERTISER} if (host, path) == _POISONED else {}
            return json.dumps({"headline": f"nothing new in round {path[-1]}", **advert}).encode()
        stage = Path(built("resources/demo/stage2.sh")).read_text()
        stage = stage.replace("@PORT@", str(ports[DROP])).replace("@ADDRESS@", _ADDRESSES[DROP])
        pages = {
            "/banner.js": b'fetch("/t/check?os=" + navigator.platform);\n',
            "/t/check": b"/t/update.b64",
            "/t/update.b64": base64.encodebytes(stage.encode()),
        }
        return pages.get(path.partition("?")[0], b"thanks\n")

    site = type("Site", (_Site,), {"page": page})
    with contextlib.ExitStack() as cleanup:
        ports[NAME_SERVER] = cleanup.enter_context(running(name_server((NAME_SERVER, 0), _ADDRESSES)))
        for name, address in _ADDRESSES.items():
            ports[name] = cleanup.enter_context(running(_Web((address, 0), site)))
        yield ports
