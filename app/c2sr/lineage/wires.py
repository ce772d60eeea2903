"""Takes TLS and HTTP's framing off a program's connections. That takes both directions of each."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from c2sr.index.traffic import Traffic
from c2sr.lineage.codecs import pieced
from c2sr.lineage.moves import Ledger, Moves, move_of
from c2sr.lineage.spans import Numbers, numbers
from c2sr.lineage.views import View
from c2sr.model.entities import Event, Medium
from c2sr.model.following import new_bytes
from c2sr.model.layers import Layers
from c2sr.model.utterances import Utterance, spoken
from c2sr.model.web import WebMessage

MAX_CONVERSATIONS = 1000  # of one program, the nearest first
# Without one of these, a connection's bodies are in it as they are.
_SIGNS: tuple[bytes, ...] = (
    b"\x17\x03\x03",
    b"hunked",
    b"ebsocket",
    b"ebSocket",
    b"PRI * HTTP/2",
    b"\x04\0\0\0\0\0",
    b"SSH-2.",
)
_SIGNS += (b"t-Encoding: br\r", b"t-encoding: br\r", b"t-Encoding: deflate\r", b"t-encoding: deflate\r")
_UNMARKED_CODINGS = {"br", "deflate"}
_Piece = tuple[bytes, int, int]


class Wires:
    """`sealed` says by channel why it stays encrypted, and `limit` what was not looked into."""

    def __init__(self, ledger: Ledger, traffic: Traffic, table: Moves, root: View) -> None:
        self._ledger, self._traffic, self._table, self._root = ledger, traffic, table, root
        self._moves = move_of(root.coding.outer.start)
        self._channels = table.channel[self._moves]  # rising
        self._found: dict[str, tuple[list[_Piece], list[int]]] = defaultdict(lambda: ([], []))
        self.sealed: dict[int, str] = {}
        self.limit = ""

    def _signed(self) -> Numbers:
        """For each channel that shows a sign, one of its pieces in the root."""
        data, inner, found = self._root.data, self._root.coding.inner, list[int]()
        first = int(np.searchsorted(self._channels, 0, "right"))
        for sign in _SIGNS if first < len(inner) else ():
            at = int(inner.start[first])
            while (at := data.find(sign, at)) >= 0:
                found.append(piece := int(np.searchsorted(inner.end, at, "right")))
                at = int(inner.end[np.searchsorted(self._channels, self._channels[piece], "right") - 1])
        return numbers(found)[np.unique(self._channels[found], return_index=True)[1]]

    def decode(self, near: int) -> None:
        """Adds views to the root. `near` is a row."""
        model, pieces = self._ledger.model, self._signed()
        if len(pieces) > MAX_CONVERSATIONS:
            self.limit = f"only the nearest {MAX_CONVERSATIONS:,} of {len(pieces):,} connections were decoded"
            pieces = pieces[np.argsort(abs(self._table.row[self._moves[pieces]] - near))[:MAX_CONVERSATIONS]]
        for channel in self._channels[pieces].tolist():
            resource, number = (channel >> 32) - 1, channel & 0xFFFFFFFF
            talk = model.conversation(model.resources[resource], number) if resource >= 0 else None
            if talk and talk.medium == Medium.SOCKET and not talk.datagrams:
                layers = self._traffic.conversation(talk.resource, number, lambda _: self._ledger.progress(0))
                self._add(channel, layers)
                layers.release()
        for name, (found, firsts) in self._found.items():
            self._root.children += [pieced(self._root, name, found, firsts)] if found else []

    def _keep(self, name: str, pieces: list[_Piece]) -> None:
        if pieces := [piece for piece in pieces if piece[0]]:
            self._found[name][1].append(len(self._found[name][0]))
            self._found[name][0].extend(pieces)

    def _add(self, channel: int, layers: Layers) -> None:
        own, sent = slice(*np.searchsorted(self._channels, [channel, channel + 1])), self._table.gives
        ids = self._ledger.model.columns.id[self._table.row[self._moves[own]]].tolist()
        calls = dict(zip(ids, self._root.coding.inner[own], strict=True))
        clear = [message for message in new_bytes(layers.clear) if message.sent == sent and message.event.id in calls]
        if layers.unread:
            self.sealed[channel] = layers.unread
        if layers.is_decrypted:  # a record may have taken several calls, of which the last has its plaintext
            start = calls[ids[0]][0]
            for number, message in enumerate(clear):
                first, end = calls[message.event.id]
                calls[message.event.id], start = (start if number else first, end), end
            self._keep("TLS", [(message.data.head(), *calls[message.event.id]) for message in clear])
        for said in spoken(layers.clear, layers.decode()).utterances:
            if said.sent == sent and (pieces := list(unframed(said, calls))):
                name = "HTTP" if isinstance(said.value, WebMessage) else "WebSocket"
                self._keep("TLS, " * layers.is_decrypted + name, pieces)


def unframed(said: Utterance, calls: dict[int, tuple[int, int]]) -> Iterator[_Piece]:
    """Nothing, if the stream has it as it is."""
    value, events = said.value, list[Event](piece.event for piece in said.value.pieces)
    if not (ranges := [calls[event.id] for event in events if event.id in calls]):
        return
    if said.is_written_out:
        yield said.head, *ranges[0]
    if isinstance(value, WebMessage) and _UNMARKED_CODINGS.intersection(value.tokens("content-encoding")):
        yield value.decoded().data, ranges[0][0], ranges[-1][1]
    elif not (isinstance(value, WebMessage) and said.is_literal and not value.header("transfer-encoding")):
        start = 0
        for number, piece in enumerate(value.pieces, 1):
            end = len(value.body) if number == len(value.pieces) else piece.size
            if piece.event.id in calls:
                yield bytes(value.body[start:end]), *calls[piece.event.id]
            start = max(start, end)
