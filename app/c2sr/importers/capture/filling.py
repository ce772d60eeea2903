"""Copies an imported strace log, with the bytes that it cut off taken from a capture."""

from collections import Counter
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.importers.capture.datagrams import Datagrams
from c2sr.importers.capture.loading import Capture
from c2sr.importers.capture.matching import Connections, Ends, Match, Verdict
from c2sr.importers.sink import Sink
from c2sr.model.builder import build
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Medium, Message
from c2sr.model.files import logged_data
from c2sr.model.model import Model
from c2sr.text import byte_count, count
from c2sr.trace import format
from c2sr.trace.entries import Header
from c2sr.trace.logged import pack_cut
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag, Part

_WORDS = {
    Verdict.MATCHED: "matched",
    Verdict.AMBIGUOUS: "ambiguous",
    Verdict.CONTRADICTED: "contradicted by the capture",
    Verdict.UNALIGNED: "begun before the log or the capture",
    Verdict.ABSENT: "not in the capture",
}
_ADVICE = {
    Verdict.AMBIGUOUS: "strace -yy and a larger -s would have told ambiguous ones apart",
    Verdict.CONTRADICTED: "a connection also contradicts the capture if the log lacks some of its calls, "
    "as with strace -e trace=network or without -f",
}


class _Source(NamedTuple):
    """Where a message's bytes are: in a stream, or else in one place of the store."""

    message: Message
    stream: int | None
    place: int = 0
    known: int = 0


def logged_model(trace: Trace, sink: Sink) -> Model:
    if not trace.loadable:
        raise Error(
            f"the strace log is too large to be merged with a capture: the limit is {format.MAX_LOADED_RECORDS:,} "
            f"events in {byte_count(format.MAX_LOADED_BYTES)}; import each by itself"
        )
    trace.load(lambda _: sink.report())
    return build(trace, lambda _: sink.report())


def _on_the_network(talk: Conversation) -> bool:
    return talk.medium == Medium.SOCKET and talk.resource.name.startswith(("tcp:", "udp:", "inet:"))


def _closed(model: Model) -> set[Conversation]:
    last = {event.conversation: event for event in model.events if event.conversation}
    return {
        talk
        for talk, event in last.items()
        if event.result is not None and (event.call.name == "close" or event.process.exit)
    }


def _index_of(message: Message) -> int | None:
    """Among its call's messages."""
    event = message.event
    if not event.has("messages"):
        return 0
    is_whole = len(event.messages) == event.result
    return next(index for index, each in enumerate(event.messages) if each is message) if is_whole else None


def _known_bytes(content: Content) -> int:
    return sum(end - start for start, end in content.known())


def _tally(verdicts: Counter[Verdict]) -> str:
    return ", ".join(f"{verdicts[verdict]:,} {word}" for verdict, word in _WORDS.items() if verdicts[verdict])


class Filling:
    def __init__(self, capture: Capture, sink: Sink) -> None:
        self._capture, self._store, self._sink = capture, capture.store, sink
        self._sources: dict[Event, list[_Source]] = {}
        self._calls = self._filled = 0

    def _want(self, source: _Source) -> None:
        if not source.message.data.complete:
            self._sources.setdefault(source.message.event, []).append(source)

    def _fill(self, event: Event, source: _Source) -> int:
        """Returns how many bytes have become known."""
        message, size = source.message, source.message.data.size
        if (index := _index_of(message)) is None:
            return 0
        if source.stream is None:
            captured = Content.of(self._store.read(source.place, source.known))
        else:
            captured = self._store.content(source.stream, message.position, size)
        content = logged_data(event, size, index)
        before = _known_bytes(content)
        content.fill(0, captured)
        if gained := _known_bytes(content) - before:
            parts = event.record.parts
            parts[Part.DATA, index] = content.head()
            parts[Part.CUT, index] = pack_cut(size, ((a, content.read(a, b)) for a, b in content.known() if a))
            if content.complete:
                del parts[Part.CUT, index]
            event.record.flags |= Flag.CAPTURED
        return gained

    def _copy(self, trace: Trace, model: Model) -> None:
        for entry in trace.entries:
            if not isinstance(entry, Header):
                self._sink.note(entry)
        for event in model.events:
            gained = sum(self._fill(event, source) for source in self._sources.get(event, ()))
            self._calls, self._filled = self._calls + bool(gained), self._filled + gained
            self._sink.add(event.record)
            if gained:
                event.record.parts = {}  # or the whole capture would gather in memory

    def _note_disputes(self, matches: dict[Conversation, Match]) -> None:
        for talk, match in matches.items():
            if match.verdict == Verdict.MATCHED and match.end:
                totals = (self._store.total(match.end.stream_of(sent)) for sent in (False, True))
                if any(total.disputes for total in totals):
                    text = f"packets of {talk.resource.name} disagree about some bytes, which are not filled in"
                    self._sink.gap("disputed", text, talk.messages[0].event.id, talk.messages[-1].event.id)

    def write(self, trace: Trace, model: Model) -> None:
        capture, store = self._capture, self._store
        store.settle("Piece (stream, start)")
        talks = [t for resource in model.resources for t in resource.conversations if t.messages and _on_the_network(t)]
        ends = Ends(store.flows(), talks, not trace.header.timing)
        matches = Connections(store, ends, _closed(model), capture.step).match([t for t in talks if not t.datagrams])
        datagrams = Datagrams(store, ends, capture.step)
        by_datagram = Counter(datagrams.match([talk for talk in talks if talk.datagrams]))
        for message, piece in datagrams.found:
            self._want(_Source(message, None, piece.place, piece.known))
        used = set(datagrams.flows)
        for talk, (verdict, end, reach) in matches.items():
            if verdict == Verdict.MATCHED and end:
                used.add(end.stream // 2)
                for message in talk.messages:
                    if message.position + message.data.size <= reach[message.sent]:
                        self._want(_Source(message, end.stream_of(message.sent)))
        lacking = sum(m.data.size - _known_bytes(m.data) for talk in talks for m in talk.messages)
        self._copy(trace, model)
        by_connection = Counter(match.verdict for match in matches.values())
        self._tell(by_connection, by_datagram, lacking, len(used))
        self._note_disputes(matches)

    def _tell(self, connections: Counter[Verdict], datagrams: Counter[Verdict], lacking: int, used: int) -> None:
        capture, caveats = self._capture, self._sink.caveats
        caveats.append(
            f"the capture filled in {self._filled:,} of the {count(lacking, 'byte')} that the log lacks of its "
            f"network traffic, in {count(self._calls, 'call')}"
        )
        caveats.append(f"the log's connections: {_tally(connections) or 'none with data'}")
        if datagrams:
            caveats.append(f"the datagrams that it cut off: {_tally(datagrams)}")
        caveats += [text for verdict, text in _ADVICE.items() if connections[verdict]]
        (total,) = self._store.rows("SELECT count(DISTINCT stream / 2) FROM Piece WHERE size").fetchone()
        if total > used:
            caveats.append(
                f"matched with nothing in the log, and left out: {total - used:,} of the capture's "
                f"{count(total, 'conversation')} with data; importing the capture by itself shows all"
            )
        caveats += [*capture.left_out(), *(text for _, text in capture.doubts())]
