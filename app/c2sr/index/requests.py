"""What the filter's fields for HTTP and TLS stand on: requests and server names, with the rows that carried them."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.index.columns import Mask
from c2sr.index.traffic import Account, Traffic
from c2sr.model.cargo import host_of
from c2sr.model.entities import Event
from c2sr.text import encode
from c2sr.trace.frames import Progress

MAX_REQUESTS = 5_000_000
_MAX_HELD_BYTES = 1 << 30


class Request(NamedTuple):
    rows: "array[int]"  # of the request, its response and its WebSocket's messages
    method: str
    host: str
    path: str
    status: int  # or 0


class Survey(NamedTuple):
    requests: list[Request]
    names: list[tuple["array[int]", str]]  # that clients of TLS asked for
    account: Account

    def values(self, field: str) -> Iterator[tuple["array[int]", list[str]]]:
        """A host also goes by its name without the port, and a path without the query."""
        if field == "tls.sni":
            return ((rows, [name]) for rows, name in self.names)
        return ((request.rows, _VALUES[field](request)) for request in self.requests)

    def by_row(self, field: str, among: Mask) -> Iterable[tuple[int, list[bytes]]]:
        found: dict[int, list[bytes]] = {}
        for rows, values in self.values(field):
            encoded = [encode(value) for value in dict.fromkeys(values) if value]
            for row in rows:
                if among[row]:
                    found.setdefault(row, []).extend(encoded)
        return found.items()


_VALUES: dict[str, Callable[[Request], list[str]]] = {
    "http.method": lambda request: [request.method],
    "http.host": lambda request: [host_of(request.host), request.host.lower()],
    "http.path": lambda request: [request.path.partition("?")[0], request.path],
    "http.status": lambda request: [str(request.status or "")],
}
FIELD_NAMES = (*_VALUES, "tls.sni")


def survey(traffic: Traffic, progress: Progress) -> Survey:
    found, held = Survey([], [], Account()), 0

    def rows_of(events: Iterable[Event | None]) -> "array[int]":
        return array("i", [traffic.model.row_of(id) for id in sorted({event.id for event in events if event})])

    for layers in traffic.layers(progress, sockets_only=True):
        wire, decoded = layers.wire, layers.decode()
        found.account.add(wire, layers.unread or (decoded and decoded.problem) or "")
        if layers.tls and layers.tls.sni:
            found.names.append((rows_of([wire.opened, *(m.event for m in wire.messages)]), layers.tls.sni.lower()))
        for exchange in decoded.exchanges if decoded else ():
            request, response = exchange.request, exchange.response
            said = filter(None, (request, *exchange.interim, response, *exchange.messages))
            rows = rows_of(piece.event for each in said for piece in each.pieces)
            found.requests.append(
                Request(rows, request.method, request.host, request.path, response.status if response else 0)
            )
            held += len(request.host) + len(request.path)
        if len(found.requests) > MAX_REQUESTS or held > _MAX_HELD_BYTES:
            raise Error(
                f"the trace has over {MAX_REQUESTS:,} requests or 1 GiB of addresses, the limits for these fields"
            )
    return found
