"""A conversation with TLS taken off and HTTP decoded, as far as that goes, and why it goes no further."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from c2sr.model import web
from c2sr.model.entities import Conversation, Image, Medium, Message
from c2sr.model.following import is_cut
from c2sr.model.plaintext import NO_WHOLE_RECORD, UNFINISHED, Plain, first_bytes, is_tls, plaintext
from c2sr.model.web import Web
from c2sr.protocols import quic
from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls import NO_KEYS
from c2sr.protocols.tls_hellos import START_BYTES, resembles_record, starts_tls
from c2sr.text import count

TLS, QUIC, SSH = "TLS", "QUIC", "SSH"
_PRELUDE_MESSAGES, _PRELUDE_BYTES = 512, 16 << 10  # before STARTTLS, or a proxy's tunnel. Some read byte by byte


@dataclass(eq=False)
class Layers:
    wire: Conversation
    clear: Conversation  # the plaintext, after any prelude. It is `wire` if nothing was decrypted
    cipher: str = ""  # TLS, QUIC or SSH
    tls: Plain | None = None
    sealed: str = ""  # why some or all of it stays encrypted
    prelude: tuple[int, int] = (0, 0)  # the bytes received and sent before TLS began

    @property
    def is_decrypted(self) -> bool:
        return self.clear is not self.wire

    def decode(self) -> Web | None:
        """Its positions are those of `clear`."""
        if self.wire.medium != Medium.SOCKET:
            return None
        inner = self.tls.conversation if self.tls and self.tls.conversation else self.wire
        lacks_end = is_cut(self.wire) or bool(self.sealed)
        found = web.decode(inner, False if lacks_end else True if self.tls and self.tls.closed else None, to_show=True)
        for exchange in found.exchanges if found and any(self.prelude) and self.is_decrypted else ():
            for each in (exchange.request, exchange.response, *exchange.interim, *exchange.messages):
                if each:
                    shift = self.prelude[each.from_client != self.wire.serving]
                    each.pieces = [p._replace(start=p.start + shift, end=p.end + shift) for p in each.pieces]
        return found

    @property
    def unread(self) -> str:
        """Why there is more in it than can be read. Empty if there is not."""
        return self.cut or self.sealed

    @property
    def cut(self) -> str:
        return f"only its first {count(len(self.wire.messages), 'message')} are read" * is_cut(self.wire)

    def release(self) -> None:
        """Of a copy of a conversation. Its messages refer to it, and Python's collector may be long in coming."""
        for talk in (self.wire, self.clear, (self.tls and self.tls.conversation) or self.wire):
            talk.messages = []

    def name(self, decoded: Web | None = None) -> str:
        """Such as "HTTP/2 in TLS 1.3". Empty at the wire level."""
        outer = (self.tls and self.tls.version) or self.cipher
        inner = decoded.protocol.upper() if decoded else ""
        if decoded and any(exchange.messages for exchange in decoded.exchanges):
            inner = "WebSocket"
        return " in ".join(filter(None, (inner, outer)))

    def describe(self, decoded: Web | None = None, wire: bool = False) -> str:
        state = (", as on the wire" if wire else ", decrypted") * self.is_decrypted
        return "; ".join(filter(None, (self.name(decoded) + state, self.sealed, decoded.problem if decoded else "")))


def is_quic(conversation: Conversation) -> bool:
    if not conversation.datagrams or conversation.protocol:
        return False
    first = next((m.data for m in conversation.messages[:1] if m.sent != conversation.serving), None)
    return first is not None and quic.starts_quic(first.head(quic.FIRST_BYTES), first.size)


def _prelude_end(conversation: Conversation) -> int | None:
    """Where in the messages a client turns to TLS, after it began without."""
    for at, message in enumerate(conversation.messages[:_PRELUDE_MESSAGES]):
        if message.position > _PRELUDE_BYTES:
            break
        if message.sent != conversation.serving and message.position and message.data.head(1) == b"\x16":
            tail = (m for m in conversation.messages[at : at + START_BYTES] if m.sent == message.sent)
            moved = [m._replace(position=m.position - message.position) for m in tail]
            if starts_tls(first_bytes(replace(conversation, messages=moved), message.sent, START_BYTES)):
                return at
    return None


def _moved(messages: list[Message], by: tuple[int, int], sign: int) -> list[Message]:
    return [m._replace(position=m.position + sign * by[m.sent]) for m in messages]


def _upgraded(wire: Conversation, keys: Keys, at: int) -> Layers:
    before = [message for message in wire.messages[:at] if not message.peeked]
    prelude = sum(m.data.size for m in before if not m.sent), sum(m.data.size for m in before if m.sent)
    plain = plaintext(replace(wire, messages=_moved(wire.messages[at:], prelude, -1)), keys)
    layers = Layers(wire, wire, TLS, plain, plain.problem if plain else "its handshake is malformed", prelude)
    if plain and (inner := plain.conversation):
        layers.clear = replace(inner, received=inner.received + prelude[0], sent=inner.sent + prelude[1])
        layers.clear.messages = before + _moved(inner.messages, prelude, 1)
    return layers


def _peel(wire: Conversation, keys: Keys) -> Layers:
    if wire.datagrams:
        return Layers(wire, wire, QUIC, sealed="QUIC is not decoded") if is_quic(wire) else Layers(wire, wire)
    if is_tls(wire) and (plain := plaintext(wire, keys)):
        return Layers(wire, plain.conversation or wire, TLS, plain, plain.problem)
    if wire.medium != Medium.SOCKET:
        return Layers(wire, wire)
    heads = [head for sent in (True, False) if (head := first_bytes(wire, sent, START_BYTES))]
    if any(head.startswith(b"SSH-2.") for head in heads):
        return Layers(wire, wire, SSH, sealed="SSH is not decrypted")
    if heads and all(map(resembles_record, heads)):
        return Layers(wire, wire, TLS, sealed="its handshake is not in the trace")
    return Layers(wire, wire) if (at := _prelude_end(wire)) is None else _upgraded(wire, keys, at)


def peel(wire: Conversation, keys: Keys, why_no_keys: Callable[[Image], str] = lambda _: NO_KEYS) -> Layers:
    layers = _peel(wire, keys)
    if layers.sealed == NO_KEYS:
        layers.sealed = why_no_keys(wire.messages[0].event.image)
    elif layers.sealed == UNFINISHED:
        layers.sealed = ""  # nothing was encrypted
    if layers.sealed.endswith(NO_WHOLE_RECORD) and is_cut(wire):
        layers.sealed = ""
    return layers
