"""What one conversation brought in or took out: bodies of HTTP, WebSocket messages, or else its bare bytes."""

from collections.abc import Iterator
from typing import NamedTuple

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Message
from c2sr.model.layers import Layers
from c2sr.model.utterances import Utterance, spoken
from c2sr.model.web import Web, WebMessage
from c2sr.protocols.compression import MAX_DECODED_BYTES, Decoded, decompress


class Cargo(NamedTuple):
    first: Message
    protocol: str
    content: Content  # as it was sent, without framing
    flaw: str  # why it is not all there
    host: str
    url: str = ""
    method: str = ""
    status: int = 0
    content_type: str = ""
    codings: tuple[str, ...] = ()
    sealed: str = ""  # why it is still encrypted

    def decoded(self, limit: int = MAX_DECODED_BYTES) -> Decoded:
        """Raises NotKnown if any of its bytes is unknown."""
        return decompress(self.content.read(), list(self.codings), limit)


def _url(layers: Layers, utterance: Utterance) -> str:
    request, is_socket = utterance.exchange.request, not isinstance(utterance.value, WebMessage)
    if not request.path.startswith("/"):
        return request.path  # as a proxy is asked
    scheme = ("ws" if is_socket else "http") + "s" * layers.is_decrypted
    return f"{scheme}://{request.host or layers.wire.resource.title.removeprefix('tcp:')}{request.path}"


def _peer(talk: Conversation) -> str:
    return talk.host or (talk.remote.host if talk.remote else "")


def host_of(authority: str) -> str:
    """Without the port."""
    host, colon, port = authority.rpartition(":")
    return (host if colon and port.isdigit() else authority).lower()


def _is_cargo(utterance: Utterance) -> bool:
    """Each request shows at least once, through its response if it has one."""
    value, exchange = utterance.value, utterance.exchange
    if not isinstance(value, WebMessage):
        return not value.is_control
    return value is exchange.response or (utterance.is_request and (bool(value.body) or not exchange.response))


def _of_utterance(layers: Layers, decoded: Web, utterance: Utterance) -> Cargo:
    value, exchange = utterance.value, utterance.exchange
    request, first = exchange.request, utterance.messages[0]
    reset = f"the server reset its stream with code {exchange.reset}" * (exchange.reset is not None)
    flaw = "" if value.complete else reset or layers.unread or decoded.problem or "it is cut short"
    host = _peer(layers.wire) if layers.wire.serving else host_of(request.host) or _peer(layers.wire)
    cargo = Cargo(first, "WebSocket", Content.of(bytes(value.body)), flaw, host, _url(layers, utterance))
    if not isinstance(value, WebMessage):
        return cargo
    return cargo._replace(
        protocol=f"HTTP/{value.version}",
        method=request.method,
        status=value.status,
        content_type=value.header("content-type"),
        codings=tuple(each for each in value.tokens("content-encoding") if each != "identity"),
    )


def _bare(layers: Layers, messages: list[Message], problem: str) -> Cargo:
    content, wire = Content.joined(message.data for message in messages), layers.wire
    sealed = (layers.sealed or "only its handshake went") if layers.cipher and not layers.is_decrypted else ""
    flaw = problem or f"some of its bytes are {content.lack()}" * (not content.complete)
    flaw = flaw or (layers.cut if sealed else layers.unread)
    host = _peer(wire) if wire.serving else (layers.tls and layers.tls.sni) or _peer(wire)
    return Cargo(messages[0], layers.name() or ("UDP" if wire.datagrams else "TCP"), content, flaw, host, sealed=sealed)


def cargoes(layers: Layers, decoded: Web | None) -> Iterator[Cargo]:
    """Bare bytes count only on a network, where each direction is one cargo."""
    utterances, rest = spoken(layers.clear, decoded)
    if decoded:
        yield from (_of_utterance(layers, decoded, each) for each in utterances if _is_cargo(each))
    if decoded or layers.wire.resource.name.startswith(("tcp:", "udp:", "inet:")):
        for sent in (True, False):
            if own := [message for message in rest if message.sent == sent]:
                yield _bare(layers, own, (decoded.problem or "it is no whole message") if decoded else "")
