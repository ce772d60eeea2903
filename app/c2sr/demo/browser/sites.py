"""The browser demo's HTTPS sites, WebSocket and name server. They run only in a private network namespace."""

import contextlib
import os
import socket
import socketserver
import ssl
from collections.abc import Callable, Iterator

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import wsproto
import wsproto.events

from c2sr.demo.browser import pages
from c2sr.demo.servers import NAME_SERVER, name_server, running

HOSTS = (*pages.SITES, pages.ADVERTISER, pages.RELAY, pages.FILES)
ADDRESSES = {host: f"127.0.1.{number}" for number, host in enumerate(HOSTS, 1)}
_READ_BYTES = 1 << 16


class Sites:
    def __init__(self, download: bytes) -> None:
        self._download = download
        self.asked: set[tuple[str, str]] = set()  # hosts and paths

    def _speak_http2(self, stream: ssl.SSLSocket, host: str) -> None:
        link = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        link.initiate_connection()
        unsent: dict[int, bytes] = {}
        while data := stream.recv(_READ_BYTES):
            for event in link.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    path = dict(event.headers)[b":path"].decode()
                    status, headers, unsent[event.stream_id] = pages.page(host, path, self._download)
                    length = "content-length", str(len(unsent[event.stream_id]))
                    link.send_headers(event.stream_id, [(":status", str(status)), *headers, length])
                    self.asked.add((host, path))
                elif isinstance(event, h2.events.StreamReset):
                    unsent.pop(event.stream_id, None)
            for number, body in list(unsent.items()):
                while body and (room := min(link.local_flow_control_window(number), link.max_outbound_frame_size)):
                    link.send_data(number, body[:room])
                    body = unsent[number] = body[room:]
                if not body:
                    link.end_stream(number)
                    del unsent[number]
            stream.sendall(link.data_to_send())

    @staticmethod
    def _speak_websocket(stream: ssl.SSLSocket) -> None:
        link = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        while data := stream.recv(_READ_BYTES):
            link.receive_data(data)
            for event in link.events():
                if isinstance(event, wsproto.events.Request):
                    stream.sendall(link.send(wsproto.events.AcceptConnection()))
                elif isinstance(event, wsproto.events.TextMessage):
                    stream.sendall(link.send(wsproto.events.TextMessage(pages.SECOND_STAGE)))

    def _server(self, host: str, certificate: bytes) -> socketserver.TCPServer:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
            file.write(certificate)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        context.set_alpn_protocols(["http/1.1" if host == pages.RELAY else "h2"])

        def handle(client: socket.socket, *_: object) -> None:
            gone = OSError, h2.exceptions.H2Error, wsproto.utilities.ProtocolError
            with contextlib.suppress(*gone), context.wrap_socket(client, server_side=True) as stream:
                self._speak_websocket(stream) if host == pages.RELAY else self._speak_http2(stream, host)

        server = socketserver.ThreadingTCPServer((ADDRESSES[host], 443), handle)  # type: ignore[arg-type]
        server.daemon_threads = True
        return server

    @contextlib.contextmanager
    def serving(self, certify: Callable[[list[str]], bytes]) -> Iterator[None]:
        servers = [name_server((NAME_SERVER, 53), ADDRESSES), *(self._server(h, certify([h])) for h in HOSTS)]
        with contextlib.ExitStack() as cleanup:
            for server in servers:
                cleanup.enter_context(running(server))
            yield
