"""Searches what lies under TLS, HTTP, compression and base64, and lists what the streams' own bytes do not show."""

from c2sr.index.search.hits import Found, Hit, Needle, Where, found_in
from c2sr.index.search.runs import Run
from c2sr.index.search.tally import Tally
from c2sr.index.traffic import Account, Traffic
from c2sr.model.entities import Message
from c2sr.model.layers import TLS, Layers
from c2sr.model.texts import Text, Texts
from c2sr.trace.frames import Progress

_ALIKE_BYTES = 8  # of context on each side, by which a hit is known again


def _words(found: Found) -> bytes:
    return found.before[-_ALIKE_BYTES:] + found.match + found.after[:_ALIKE_BYTES]


class _Search:
    def __init__(self, traffic: Traffic, layers: Layers, needle: Needle, tally: Tally) -> None:
        self._model, self._layers, self._needle, self._tally = traffic.model, layers, needle, tally

    def _add(self, message: Message, found: Found, steps: tuple[str, ...], position: int) -> None:
        talk, outer = self._layers.wire, (TLS,) * self._layers.is_decrypted
        where, row = Where.SENT if message.sent else Where.RECEIVED, self._model.row_of(message.event.id)
        self._tally.add(Hit(row, talk.resource.index, where, talk.number, found, (*outer, *steps), position))

    def plaintext(self) -> None:
        runs = {sent: Run(self._needle) for sent in (True, False)}
        for message in self._layers.clear.messages:
            if message.position >= self._layers.prelude[message.sent]:
                for found in runs[message.sent].feed_content(message.position, message.data, self._tally.spend):
                    self._add(message, found, (), found.offset)

    def _hits(self, data: bytes) -> list[Found]:
        places = zip(self._needle.places(data), range(2 * self._tally.coverage.limit + 1), strict=False)
        return [found_in(data, at, len(self._needle.data)) for at, _ in places]

    def text(self, text: Text) -> None:
        if not text.steps or not (hits := self._hits(text.data)):
            return
        said = text.messages
        if not text.is_packed:
            shown = {_words(found) for found in self._hits(b"".join(message.data.head() for message in said))}
            joined = b"\0".join(shown)  # at a body's edge there is less context
            hits = [found for found in hits if _words(found) not in shown and _words(found) not in joined]
        for found in hits:
            self._add(said[-1], found, text.steps, said[0].position)


def search_beneath(traffic: Traffic, needle: Needle, tally: Tally, progress: Progress) -> None:
    account = tally.coverage.account = Account()

    def spend(size: int) -> None:
        progress(0)
        tally.spend(size)

    for layers in traffic.layers(progress):
        search, texts = _Search(traffic, layers, needle, tally), Texts(layers, layers.decode(), spend)
        if layers.is_decrypted:
            search.plaintext()
        for text in texts:
            search.text(text)
        account.add(layers.wire, texts.unread)
