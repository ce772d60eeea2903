"""A loopback server of HTTP/1.1, HTTP/2 and WebSocket, with or without TLS, for the HTTPS scenes and the tests."""

import contextlib
import socket
import socketserver
import ssl
import tempfile
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h11
import wsproto
import wsproto.events
import wsproto.extensions

from c2sr.reconstruct.authority import Authority

HOSTS = ["a.test", "b.test", "c.test", "127.0.0.1"]
_READ_BYTES = 1 << 16


class Request(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


Reply = tuple[int, list[tuple[str, str]], bytes]


def certificates() -> tuple[bytes, bytes]:
    """An authority's certificate, and a server's with its key. The authority's name is not the stage's."""
    authority = Authority(time.time_ns(), time.time_ns(), "test authority")
    return authority.pem, authority.leaf(HOSTS)


class WebSite(socketserver.ThreadingTCPServer):
    """A WebSocket says hello, and then answers each message with `page` of it."""

    daemon_threads = True

    def __init__(self, page: Callable[[Request], Reply], leaf: bytes | None, old: bool = False) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port, self._page, self._context = self.server_address[1], page, None
        self.url = f"{'https' if leaf else 'http'}://127.0.0.1:{self.port}"
        self.resource = f"tcp:127.0.0.1:{self.port}"
        if leaf:
            self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._context.set_alpn_protocols(["h2", "http/1.1"])
            self._context.maximum_version = ssl.TLSVersion.TLSv1_2 if old else ssl.TLSVersion.TLSv1_3
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(leaf)
                self._context.load_cert_chain(file.name)

    def __enter__(self) -> "WebSite":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError, h11.ProtocolError, h2.exceptions.H2Error),
            self._context.wrap_socket(request, server_side=True) if self._context else request as stream,
        ):
            first = stream.recv(_READ_BYTES)
            self._http2(stream, first) if first.startswith(b"PRI ") else self._http1(stream, first)

    def _http1(self, stream: socket.socket, data: bytes) -> None:
        link, asked = h11.Connection(h11.SERVER), Request("", "", {}, b"")
        link.receive_data(data)
        while not isinstance(event := link.next_event(), h11.ConnectionClosed):
            if event is h11.NEED_DATA:
                if link.they_are_waiting_for_100_continue:
                    stream.sendall(link.send(h11.InformationalResponse(status_code=100, headers=[])) or b"")
                link.receive_data(stream.recv(_READ_BYTES))
            elif isinstance(event, h11.Request):
                headers = {name.decode(): value.decode() for name, value in event.headers}
                asked = Request(event.method.decode(), event.target.decode(), headers, b"")
                if headers.get("upgrade") == "websocket":
                    return self._websocket(stream, event)
            elif isinstance(event, h11.Data):
                asked = asked._replace(body=asked.body + event.data)
            elif asked.headers.get("upgrade") == "h2c":
                stream.sendall(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
                return self._http2(stream, b"", asked)
            else:
                status, fields, body = self._page(asked)
                for part in (h11.Response(status_code=status, headers=fields), h11.Data(body), h11.EndOfMessage()):
                    stream.sendall(link.send(part) or b"")
                if link.our_state is h11.MUST_CLOSE:
                    break
                link.start_next_cycle()
        if isinstance(stream, ssl.SSLSocket):
            stream.unwrap()
        return None

    def _http2(self, stream: socket.socket, data: bytes, upgraded: Request | None = None) -> None:
        link = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="ascii"))
        asked: dict[int, Request] = {}
        unsent: dict[int, bytes] = {}

        def answer(number: int, request: Request) -> None:
            status, fields, unsent[number] = self._page(request)
            link.send_headers(number, [(":status", str(status)), *fields])

        if upgraded:
            link.initiate_upgrade_connection(upgraded.headers["http2-settings"].encode())
            stream.sendall(link.data_to_send())
            data = stream.recv(_READ_BYTES)
            answer(1, upgraded)
        else:
            link.initiate_connection()
        while data:
            for event in link.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    headers = {str(name): str(value) for name, value in event.headers}
                    asked[event.stream_id] = Request(headers[":method"], headers[":path"], headers, b"")
                elif isinstance(event, h2.events.DataReceived):
                    link.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                    so_far = asked[event.stream_id]
                    asked[event.stream_id] = so_far._replace(body=so_far.body + event.data)
                elif isinstance(event, h2.events.StreamEnded):
                    answer(event.stream_id, asked.pop(event.stream_id))
            for number, body in list(unsent.items()):
                while body and (room := min(link.local_flow_control_window(number), link.max_outbound_frame_size)):
                    link.send_data(number, body[:room])
                    body = unsent[number] = body[room:]
                if not body:
                    link.end_stream(number)
                    del unsent[number]
            stream.sendall(link.data_to_send())
            data = stream.recv(_READ_BYTES)

    def _websocket(self, stream: socket.socket, request: h11.Request) -> None:
        link = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        link.initiate_upgrade_connection(list(request.headers), request.target)
        stream.sendall(link.send(wsproto.events.AcceptConnection(extensions=[wsproto.extensions.PerMessageDeflate()])))
        stream.sendall(link.send(wsproto.events.TextMessage("hello")))
        while data := stream.recv(_READ_BYTES):
            link.receive_data(data)
            for event in link.events():
                if isinstance(event, wsproto.events.TextMessage):
                    body = self._page(Request("GET", event.data, {}, b""))[2]
                    stream.sendall(link.send(wsproto.events.BytesMessage(body)))
                elif isinstance(event, wsproto.events.CloseConnection):
                    return stream.sendall(link.send(event.response()))
        return None
