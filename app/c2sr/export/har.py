"""HTTP and WebSocket as an HTTP Archive 1.2. Fields that begin with _ are Chrome's, or ours."""

import base64
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, BinaryIO
from urllib.parse import parse_qsl

from c2sr.export.connections import Connection, connections, is_chosen, url_of
from c2sr.export.source import Source
from c2sr.export.spool import spool_in
from c2sr.export.times import SECOND, iso
from c2sr.index.traffic import unpacked_bytes_limit
from c2sr.model.layers import Layers
from c2sr.model.web import WebExchange, WebMessage, WebSocketMessage
from c2sr.protocols.messages import TEXT
from c2sr.text import printable
from c2sr.version import __version__

Json = dict[str, Any]
MAX_BODY_BYTES = 64 << 20  # a reader holds the whole archive in memory
_UNKNOWN = -1
_STARS = "redacted bytes of a header or a URL read as stars"


def _pairs(pairs: list[tuple[str, str]]) -> list[Json]:
    return [{"name": printable(name), "value": printable(value)} for name, value in pairs]


def _cookie(text: str) -> tuple[str, str]:
    name, _, value = text.strip().partition("=")
    return name, value


def _text(data: bytes, encoding_field: str, is_text: bool = True) -> Json:
    try:
        if is_text and b"\0" not in data:
            return {"text": data.decode()}
    except UnicodeDecodeError:
        pass
    return {"text": base64.b64encode(data).decode(), encoding_field: "base64"}


def _shared(message: WebMessage) -> Json:
    fields = {"httpVersion": f"HTTP/{printable(message.version)}", "headers": _pairs(message.headers)}
    sizes = {"headersSize": _UNKNOWN, "bodySize": len(message.body) if message.complete else _UNKNOWN}
    return fields | sizes | ({"_trailers": _pairs(message.trailers)} if message.trailers else {})


class _Entries:
    def __init__(self, source: Source) -> None:
        self._source, self._times = source, source.times
        self._room = int(unpacked_bytes_limit(source.traffic.file_size))

    def _body(self, message: WebMessage, encoding_field: str) -> tuple[Json, int]:
        """Without its Content-Encoding, and with its size."""
        data, flaw = message.decoded(max(min(MAX_BODY_BYTES, self._room), 0)) if message.body else (b"", None)
        if len(data) > MAX_BODY_BYTES:
            data, flaw = data[:MAX_BODY_BYTES], f"only its first {MAX_BODY_BYTES >> 20} MiB are exported"
        self._room -= len(data)
        body = {"mimeType": printable(message.header("content-type"))} | _text(data, encoding_field)
        if flaw := flaw or "the body is cut short" * (not message.complete):
            self._source.note("message", f"of HTTP without a whole body: {flaw}")
            body |= {"comment": f"Not the whole body: {printable(flaw)}", "_complete": False}
        return body, len(data)

    def _request(self, request: WebMessage, url: str) -> Json:
        cookies = [_cookie(each) for each in request.header("cookie").split(";") if each.strip()]
        query = parse_qsl(request.path.partition("?")[2], keep_blank_values=True, errors="surrogateescape")
        fields = {"method": printable(request.method), "url": url, "cookies": _pairs(cookies)}
        posted = {"postData": self._body(request, "_encoding")[0]} if request.body or not request.complete else {}
        return fields | {"queryString": _pairs(query)} | _shared(request) | posted

    def _response(self, exchange: WebExchange) -> Json:
        if (response := exchange.response) is None:
            why = "no response is in the trace" if exchange.reset is None else "the server reset the stream"
            empty = {"statusText": "", "httpVersion": "", "cookies": [], "headers": [], "redirectURL": ""}
            sizes = {"headersSize": _UNKNOWN, "bodySize": _UNKNOWN, "content": {"size": 0, "mimeType": ""}}
            return {"status": 0, "comment": why, "_error": why} | empty | sizes
        cookies = [_cookie(value.partition(";")[0]) for name, value in response.headers if name == "set-cookie"]
        content, size = self._body(response, "encoding")
        fields = {"status": response.status, "statusText": printable(response.reason), "cookies": _pairs(cookies)}
        more = {"content": content | {"size": size}, "redirectURL": printable(response.header("location"))}
        return fields | _shared(response) | more

    def _socket_message(self, message: WebSocketMessage) -> Json:
        event, data = message.pieces[0].event, message.payload[:MAX_BODY_BYTES]
        body = _text(data, "_encoding", message.opcode == TEXT)
        is_whole = message.complete and len(data) == len(message.body)
        self._source.note("WebSocket message", "cut short", not is_whole)
        fields = {"type": "send" if message.from_client else "receive", "time": self._times.stamp(event.time) / SECOND}
        more = {"opcode": message.opcode, "data": body.pop("text"), "_event": event.id}
        return fields | more | body | ({} if is_whole else {"_complete": False})

    def _timings(self, exchange: WebExchange) -> dict[str, float]:
        """In milliseconds, between the calls that moved the first and the last byte each way."""
        messages = filter(None, (exchange.request, exchange.response))
        times = [each.pieces[at].event.time for each in messages if each.pieces for at in (0, -1)]
        spans = [max(b - a, 0) / 1e6 for a, b in pairwise(times) if self._times.are_measured]
        unknown: dict[str, float] = dict.fromkeys(("blocked", "dns", "connect", "ssl", "send", "wait", "receive"), -1)
        return unknown | dict(zip(("send", "wait", "receive"), spans, strict=False))

    def _entry(self, connection: Connection, layers: Layers, exchange: WebExchange, remark: str) -> Json:
        talk, timings = connection.talk, self._timings(exchange)
        event = exchange.request.pieces[0].event if exchange.request.pieces else talk.messages[0].event
        entry: Json = {
            "startedDateTime": iso(self._times.stamp(event.time)),
            "time": round(sum(each for each in timings.values() if each > 0), 6),
            "request": self._request(exchange.request, url_of(connection, layers, exchange)),
            "response": self._response(exchange),
            "cache": {},
            "timings": timings,
            "connection": f"{printable(talk.resource.name)}#{talk.number}",
            "_seen_by": "server" if talk.serving else "client",
            "_event": event.id,
            "_pid": event.process.pid or None,
            "_process": printable(event.image.name),
        }
        if connection.server.ip:
            entry["serverIPAddress"] = str(connection.server.ip)
        if exchange.messages:
            entry["_resourceType"] = "websocket"
            entry["_webSocketMessages"] = [self._socket_message(each) for each in exchange.messages if each.pieces]
        words = remark, "the server pushed it" * exchange.pushed, "the time is not real" * (not self._times.are_true)
        return entry | ({"comment": "; ".join(filter(None, words))} if any(words) else {})

    def of(self, connection: Connection) -> Iterator[Json]:
        talk, note = connection.talk, self._source.note
        if talk.protocol or not (talk.sent or talk.received):
            return
        layers = self._source.library.layers(talk)
        if (web := layers.decode()) is None:
            note("connection", f"left out: {layers.unread or 'not HTTP, or not known to be'}")
        else:
            if problem := layers.unread or web.problem:
                note("connection", f"not read to the end: {problem}")
            is_redacted = any(message.data.removed() for message in layers.clear.messages)
            note("connection", f"in which {_STARS}", is_redacted)
            for exchange in (each for each in web.exchanges if is_chosen(self._source, connection, each)):
                note("interim response", "(1xx) left out: HAR has no place for them", len(exchange.interim))
                yield self._entry(connection, layers, exchange, _STARS * is_redacted)
        layers.release()


def write_har(source: Source, file: BinaryIO, folder: str) -> int:
    if not source.times.are_true:
        source.say(source.times.stamps_caveat)
    entries, progress = _Entries(source), source.stage("Decoding the connections")
    with spool_in(folder) as spool:
        for entry in (entry for connection in connections(source, progress) for entry in entries.of(connection)):
            progress(0)
            time = source.times.stamp(source.model.event(entry["_event"]).time)
            spool.add(time, entry["_event"], json.dumps(entry, ensure_ascii=False).encode())
        log = {"version": "1.2", "creator": {"name": "c2sr", "version": __version__}}
        head = json.dumps(log | {"comment": source.origin_lines()[0], "_c2sr": source.origin()})
        file.write(f'{{"log": {head[:-1]}, "entries": ['.encode())
        for number, piece in enumerate(spool.in_order(source.stage("Writing the requests"))):
            file.writelines((b",\n" if number else b"\n", piece))
        file.write(b"\n]}}\n")
        return len(spool)
