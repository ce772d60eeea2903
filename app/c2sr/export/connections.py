"""The chosen connections, each once even if both of its ends were recorded."""

import errno
import ipaddress
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from c2sr.export.source import Source
from c2sr.index.tables import TalkRow
from c2sr.index.traffic import _batches
from c2sr.model.entities import Conversation, Event, Kind, Medium, Resource
from c2sr.model.layers import Layers
from c2sr.model.web import WebExchange
from c2sr.syscalls.structs import Address
from c2sr.text import encode
from c2sr.trace.frames import Progress

Ip = ipaddress.IPv4Address | ipaddress.IPv6Address
_NETWORKS = ("tcp:", "udp:", "inet:")
_AUTHORITY = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9._-]+)(:[0-9]{1,5})?")
_ABSOLUTE = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/?#]*)(.*)", re.DOTALL)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class Endpoint(NamedTuple):
    """None is unknown."""

    ip: Ip | None = None
    port: int | None = None


def ip_of(host: str) -> Ip | None:
    try:
        return ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return None


def _endpoint(*views: tuple[int, str, int] | None) -> Endpoint:
    """From what either end knew of it. A socket that is bound to all addresses does not tell which one was used."""
    known = [address for view in views if view and (address := Address(*view)).is_internet]
    ips = (ip for address in known if (ip := ip_of(address.host)) and not ip.is_unspecified)
    return Endpoint(next(ips, None), next((each.port for each in known if 0 < each.port < 1 << 16), None))


@dataclass(eq=False, slots=True)
class _End:
    resource: Resource
    number: int
    row: TalkRow
    calls: int  # that are its own
    chosen: int  # of those
    last: int  # the row of the last
    reset: int | None  # the row of the first that found it reset
    other: "_End | None" = None

    @property
    def client(self) -> tuple[int, str, int] | None:
        return self.row.remote if self.row.serving else self.row.local

    @property
    def server(self) -> tuple[int, str, int] | None:
        return self.row.local if self.row.serving else self.row.remote

    @property
    def weight(self) -> tuple[int, bool]:
        return self.row.sent + self.row.received, not self.row.serving


class Connection(NamedTuple):
    talk: Conversation  # with its messages, of the end that saw more
    client: Endpoint
    server: Endpoint
    host: str  # the server's name
    transport: str  # tcp, udp, inet if a log did not tell, raw, or empty if it is on no network
    last: Event | None  # its last call
    reset: Event | None  # the first that failed with ECONNRESET
    is_partly_chosen: bool
    is_chosen_whole: bool  # all of this end's calls are chosen, or only some of the other's
    other: Conversation | None  # the other end, without its messages


def _ends(source: Source, resource: Resource) -> Iterator[_End]:
    columns, talks = source.model.columns, source.model.talks(resource)
    own = source.library.rows_of(resource)
    own = own[(columns.resource[own] == resource.index) & (columns.conversation[own] > 0)]
    numbers, size = columns.conversation[own], len(talks) + 1
    calls = np.bincount(numbers, minlength=size)
    chosen = calls if source.mask is None else np.bincount(numbers[source.mask[own]], minlength=size)
    lasts = np.full(len(calls), -1)
    np.maximum.at(lasts, numbers, own)
    failed = own[columns.result[own] == -errno.ECONNRESET][::-1]
    resets = dict(zip(columns.conversation[failed].tolist(), failed.tolist(), strict=True))
    for number, row in enumerate(talks, 1):
        if row.medium == Medium.SOCKET:
            counts = int(calls[number]), int(chosen[number])
            yield _End(resource, number, row, *counts, int(lasts[number]), resets.get(number))


def _keys(end: _End) -> Iterator[tuple[object, ...]]:
    """What both ends have in common, the surest first. An unbound socket does not learn its own port."""
    row, client, port = end.row, _endpoint(end.client), _endpoint(end.server).port
    if call := row.other_end if row.serving else row.opened:
        yield "call", call, port
    if client.port and (client.ip or not row.serving):
        yield "port", row.datagrams, port, client.port, client.ip or (row.internal and _endpoint(end.server).ip)
    is_near = client.ip and (client.ip.is_loopback or client.ip == _endpoint(end.server).ip)
    if port and (is_near if row.serving else row.internal and not client.port):
        yield "size", row.datagrams, port, row.received if row.serving else row.sent


def _pair(ends: list[_End]) -> None:
    callers = defaultdict[tuple[object, ...], deque[_End]](deque)
    for end in ends:
        for key in _keys(end) if not end.row.serving and not end.row.error else ():
            callers[key].append(end)
    for way in ("call", "port", "size") if callers else ():
        for end in (each for each in ends if each.row.serving and not each.other):
            waiting = next((callers.get(key) for key in _keys(end) if key[0] == way), None)
            while waiting and not end.other:
                if not (caller := waiting.popleft()).other:
                    end.other, caller.other = caller, end


def _transport(end: _End, server: Endpoint) -> str:
    name = end.resource.name
    if not name.startswith(_NETWORKS):
        is_internet = any(each and Address(*each).is_internet for each in (end.client, end.server))
        return ("udp" if end.row.datagrams else "inet") if is_internet else ""
    # ping's sockets are of datagrams too, and have no port.
    is_raw = end.row.datagrams and (name.startswith("inet:") or (server.ip and not server.port))
    return "raw" if is_raw else name.partition(":")[0]


def _connection(source: Source, end: _End, talk: Conversation) -> Connection:
    both, other = [end, *filter(None, [end.other])], end.other
    client, server = _endpoint(*(each.client for each in both)), _endpoint(*(each.server for each in both))
    return Connection(
        talk,
        client,
        server,
        next((each.row.host for each in both if not each.row.serving), ""),
        _transport(end, server),
        source.model.at(end.last) if end.last >= 0 else None,
        None if end.reset is None else source.model.at(end.reset),
        not any(each.chosen == each.calls for each in both),
        end.chosen in (0, end.calls),
        source.model.conversation(other.resource, other.number) if other else None,
    )


def connections(source: Source, progress: Progress) -> Iterator[Connection]:
    """Of any socket. Each has its messages only until the next is asked for."""
    library, ends = source.library, list[_End]()
    for resource in (each for each in source.model.resources if each.kind == Kind.SEQUENTIAL):
        progress(0)
        ends += _ends(source, resource)
    _pair(ends)
    wanted = defaultdict[Resource, dict[int, _End]](dict)
    for end in ends:
        is_chosen = source.mask is None or end.chosen or (end.other and end.other.chosen)
        if is_chosen and (not end.other or end.weight > end.other.weight):
            wanted[end.resource][end.number] = end
    # One pass for all that the rows cannot tell, where each batch would otherwise take its own.
    library.excerpts(sorted({row for resource in wanted for row in library.untold(resource)}), lambda _: progress(0))
    total, done = sum(map(len, wanted.values())), 0
    for resource, own in wanted.items():
        for batch, limit in _batches(library, resource, list(own)):
            for talk in library.conversations(resource, batch, lambda _: progress(0), limit=limit):
                progress((done := done + 1) / total)
                yield _connection(source, own[talk.number], talk)
                talk.messages = []


def is_chosen(source: Source, connection: Connection, exchange: WebExchange) -> bool:
    """Nothing tells which exchanges the other end's calls carried, so a choice among those takes all."""
    messages = filter(None, (exchange.request, exchange.response, *exchange.messages))
    return connection.is_chosen_whole or any(source.has(piece.event.id) for each in messages for piece in each.pieces)


def url_of(connection: Connection, layers: Layers, exchange: WebExchange) -> str:
    """Valid as a URL, whatever the request's bytes were."""
    request, (ip, port) = exchange.request, connection.server
    scheme = ("ws" if request.upgrade.lower() == "websocket" else "http") + "s" * layers.is_decrypted
    address = connection.host or (f"[{ip}]" if ip and ip.version == 6 else str(ip or ""))
    authority, rest = request.host or address + f":{port}" * bool(port), request.path
    if absolute := _ABSOLUTE.fullmatch(rest):  # as a proxy is asked
        scheme, authority, rest = absolute.groups()
    elif request.method == "CONNECT" and not rest.startswith("/"):
        authority, rest = rest or authority, ""
    if not _AUTHORITY.fullmatch(authority):
        authority = quote(encode(authority), "") or "unknown.invalid"
    rest = _LONE_PERCENT.sub("%25", quote(encode(rest), "/?:@!$&'()*+,;=%"))
    return f"{scheme}://{authority}{'/' * (rest[:1] not in '/?')}{rest}"
