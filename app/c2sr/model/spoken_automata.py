"""A conversation's automaton at the highest level that can be read: whole requests, responses and messages."""

from dataclasses import dataclass, field, replace

from c2sr.model.automata import LABEL_CHARACTERS, Exchange, exchanges
from c2sr.model.content import Content
from c2sr.model.layers import TLS, Layers
from c2sr.model.utterances import Utterance, spoken
from c2sr.model.web import Web
from c2sr.protocols.tls_hellos import HELLO_BYTES, offered_name, starts_tls
from c2sr.text import byte_count


@dataclass(slots=True, eq=False)
class SpokenExchange(Exchange):
    utterances: dict[bool, Utterance] = field(default_factory=dict)  # by whether it was sent
    with_host: bool = False

    def content(self, sent: bool) -> Content:
        return self.utterances[sent].content if sent in self.utterances else Content()

    def label(self, sent: bool, limit: int = LABEL_CHARACTERS) -> str:
        if sent in self.utterances:
            return self.utterances[sent].label(limit, self.with_host)
        return "(the peer goes on)" if sent and self.index else Exchange.label(self, sent, limit)


@dataclass(slots=True, eq=False)
class _SealedExchange(Exchange):
    cipher: str = ""

    def label(self, sent: bool, limit: int = LABEL_CHARACTERS) -> str:
        content = self.content(sent)
        if self.cipher == TLS and starts_tls(head := content.head(HELLO_BYTES)):
            return f"TLS ClientHello {offered_name(head)[:limit]}".rstrip()
        return f"{byte_count(content.size)} of {self.cipher}" if content.size else Exchange.label(self, sent, limit)


def wire_exchanges(layers: Layers) -> list[Exchange]:
    """Encrypted bytes are named for what they are."""
    return [
        _SealedExchange(e.conversation, e.index, e.sent, e.received, layers.cipher)
        if layers.cipher and all(m.position >= layers.prelude[m.sent] for m in (*e.sent[:1], *e.received[:1]))
        else e
        for e in exchanges(layers.wire)
    ]


def spoken_exchanges(layers: Layers, decoded: Web | None) -> list[Exchange]:
    """Whatever is no HTTP, or is malformed, follows at the level of its bytes."""
    clear = layers.clear
    if decoded is None:
        return exchanges(clear) if layers.is_decrypted else wire_exchanges(layers)
    utterances, rest = spoken(clear, decoded)
    with_host = len({exchange.request.host for exchange in decoded.exchanges}) > 1
    found: list[SpokenExchange] = []
    for utterance in utterances:
        if utterance.sent or not found or found[-1].received:
            found.append(SpokenExchange(clear, len(found), with_host=with_host))
        found[-1].utterances[utterance.sent] = utterance
        found[-1].said(utterance.sent).extend(utterance.messages)
    before = [m for m in clear.messages if m.position < layers.prelude[m.sent]] if layers.is_decrypted else []
    first, last = (exchanges(replace(clear, messages=messages)) for messages in (before, rest))
    joined = [*first, *found, *last]
    for index, exchange in enumerate(joined):
        exchange.conversation, exchange.index = clear, index
    return joined
