"""All that can be read in a conversation: its bytes, and what lies under HTTP, compression and base64."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from c2sr.errors import Error, NotKnown
from c2sr.model.content import Content
from c2sr.model.decoding import payloads
from c2sr.model.entities import Message
from c2sr.model.following import turns_of
from c2sr.model.layers import Layers
from c2sr.model.utterances import Utterance, spoken
from c2sr.model.web import Web, WebMessage


class Text(NamedTuple):
    messages: Sequence[Message]  # that carried it
    data: bytes
    steps: tuple[str, ...] = ()  # that were taken off the stream's bytes, apart from TLS
    is_packed: bool = False  # so none of its words show in the stream's bytes


class Texts:
    def __init__(self, layers: Layers, decoded: Web | None, spend: Callable[[int], None]) -> None:
        """`spend` gets the size of whatever is unpacked, and may raise."""
        self._layers, self._decoded, self._spend = layers, decoded, spend
        self.unread = layers.unread  # why there is more. It is final only after the last text

    def __iter__(self) -> Iterator[Text]:
        layers, decoded = self._layers, self._decoded
        if decoded and decoded.problem:
            self._note(decoded.problem)
        utterances, rest = spoken(layers.clear, decoded)
        if decoded and layers.is_decrypted:
            rest = [m for m in layers.clear.messages if m.position < layers.prelude[m.sent]] + rest
        for utterance in utterances:
            yield from self._of_utterance(utterance)
        is_opaque = bool(layers.cipher) and not layers.is_decrypted
        for turn in turns_of(rest, layers.clear.datagrams):
            if not turn.content.complete:
                self._note(f"some of its bytes are {turn.content.lack()}")
            for start, end in turn.content.known():
                text = Text(turn.messages, turn.content.read(start, end))
                yield from [text] if is_opaque and turn.position >= layers.prelude[turn.sent] else self._opened(text)

    def _note(self, flaw: str | None) -> None:
        self.unread = self.unread or flaw or ""

    def _of_utterance(self, utterance: Utterance) -> Iterator[Text]:
        value, said = utterance.value, utterance.messages
        if not isinstance(value, WebMessage):
            yield from self._opened(Text(said, bytes(value.body), ("WebSocket",)))
            return
        framing = () if utterance.is_literal else ("HTTP/2",)
        yield from self._opened(Text(said, utterance.head, framing))
        if not (codings := [each for each in value.tokens("content-encoding") if each != "identity"]):
            yield from self._opened(Text(said, bytes(value.body), framing or ("HTTP",)))
        elif value.body:
            data, flaw = value.decoded()
            self._note(flaw)
            self._spend(len(data))
            yield from self._opened(Text(said, data, (*framing, *reversed(codings)), is_packed=True))

    def _opened(self, text: Text) -> Iterator[Text]:
        if not text.data:
            return
        yield text
        try:
            found = payloads(Content.of(text.data), lambda _: self._spend(0))
        except NotKnown:
            return
        except Error as error:
            self._spend(0)  # which raises again if the limit was the caller's own
            self._note(f"it was not looked through for base64, since {error}")
            return
        for payload in found:
            self._note(payload.flaw)
            self._spend(len(payload.data))
            steps = tuple(step.name for step in payload.steps)
            is_packed = text.is_packed or any("HTTP" not in step for step in steps)
            yield Text(text.messages, payload.data, (*text.steps, *steps), is_packed)
