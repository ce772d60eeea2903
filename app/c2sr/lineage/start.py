"""From a question to the calls' bytes that it is about."""

from collections.abc import Iterator

import numpy as np

from c2sr.errors import Error, NotKnown
from c2sr.lineage.codecs import Decoder
from c2sr.lineage.crossings import BEFORE, CHANGED, ZEROS, Crossings
from c2sr.lineage.filemap import CUT, FAR, UNWRITTEN
from c2sr.lineage.graph import FULL, Graph, sample
from c2sr.lineage.hops import BUDGET, OUTSIDE, UNREAD, Bytes
from c2sr.lineage.moves import SLOT_BITS, Ledger, Moves, Way, move_of, place_in
from c2sr.lineage.native import copy_pieces
from c2sr.lineage.sides import MAX_SIDE_BYTES, Sides
from c2sr.lineage.spans import Numbers, Spans, distinct, groups, numbers
from c2sr.lineage.texts import MAX_PLACES, places_of
from c2sr.lineage.values import Question
from c2sr.lineage.views import Coding, Focus, Focuses, View, view_of
from c2sr.model.content import Content
from c2sr.model.entities import Kind, Medium, Resource
from c2sr.syscalls.table import Family
from c2sr.text import byte_count, printable

_SMALL_RECORDS = 20_000
_UNKNOWN = "the trace does not hold all of the bytes"


class Start:
    """Raises Error if the question makes no sense, and NotKnown if the trace has no such bytes."""

    def __init__(self, ledger: Ledger, crossings: Crossings, sides: Sides, graph: Graph, question: Question) -> None:
        self._ledger, self._crossings, self._sides, self._graph = ledger, crossings, sides, graph
        self._model, self._question = ledger.model, question
        self._is_ranged = question.start is not None or question.end is not None
        self._is_cut = False  # the text stands in too many places
        self._range = Spans.of(min(question.start or 0, FAR), FAR if question.end is None else min(question.end, FAR))

    def _describe(self, what: str) -> str:
        question = self._question
        if self._is_ranged:
            last = "the end" if question.end is None else f"{question.end - 1:,}"
            what = f"bytes {question.start or 0:,} to {last} of {what}"
        if question.text is not None:
            what = f"“{printable(question.text, 60)}” in {what}"
        return what + f" after event {question.at}" * (question.at is not None)

    def _places(self, root: View, text: bytes, within: Spans, doubts: set[str]) -> tuple[Spans, Focuses]:
        spans, focuses, self._is_cut = places_of(root, text, within)
        if not len(spans):
            raise NotKnown(
                f"{self._graph.subject} was not found" + "".join(f", but {each}" for each in sorted(doubts)[:1])
            )
        return spans, focuses

    def _of_calls(self, table: Moves, spans: Spans, context: Numbers) -> Iterator[Bytes]:
        focuses: Focuses = ()
        if (text := self._question.text) is not None and len(spans):
            side = self._sides.of(table, context, int(table.row[move_of(spans.start[0])]))
            if text not in side.root.data:
                side.decode()
            doubts = side.limits | {f"it cannot all be read: {why}" for why in side.sealed.values()}
            spans, focuses = self._places(side.root, text, spans, doubts | ({_UNKNOWN} if len(side.unknown) else set()))
        if len(spans):
            nodes = self._graph.place(asked := Bytes(table, spans, focuses), asked=True)
            self._graph.stop_at(0, BUDGET, FULL, spans[nodes < 0])
            yield asked._replace(spans=spans[nodes >= 0])

    def _of_event(self, id: int) -> Iterator[Bytes]:
        row, ledger = self._model.row_of(self._model.event(id).id), self._ledger
        self._graph.subject = self._describe(f"the data of event {id}")
        takes_first = self._question.forward or self._model.at(row).family == Family.EXEC
        for table in (ledger.takes, ledger.gives)[:: 1 if takes_first else -1]:
            if len(moves := np.arange(*np.searchsorted(table.row, [row, row + 1]))):
                whole = table.whole(moves[table.way[moves] != Way.PROGRAM] if self._question.forward else moves)
                spans = whole.shifted(-(whole.tag << SLOT_BITS)) & self._range
                context = table.on(table.channel[moves]) if table.channel[moves[0]] else moves
                yield from self._of_calls(table, spans.shifted(spans.tag << SLOT_BITS), context)
                return

    def _of_stream(self, resource: Resource) -> Iterator[Bytes]:
        question, ledger, total = self._question, self._ledger, self._model.talk_count(resource)
        if question.conversation is not None and not 1 <= question.conversation <= total:
            raise Error(f"{resource.name} has {f'conversations 1 to {total}' if total else 'no conversations'}")
        own = {table: np.flatnonzero(table.resource == resource.index) for table in (ledger.takes, ledger.gives)}
        is_pipe = (talk := self._model.conversation(resource, 1)) is not None and talk.medium == Medium.PIPE
        sent = question.direction == "sent" if question.direction else is_pipe or not question.forward
        if not question.direction and not len(own[ledger.gives if sent else ledger.takes]):
            sent = not sent
        moves = own[table := ledger.gives if sent else ledger.takes]
        if question.conversation is not None:
            moves = moves[table.channel[moves] & 0xFFFFFFFF == question.conversation]
        if self._is_ranged and len(distinct(table.channel[moves])) > 1:
            raise Error(f"{resource.name} has conversations 1 to {total}: choose one with --conversation")
        where = f"conversation {question.conversation} of " * (question.conversation is not None) + resource.title
        self._graph.subject = self._describe(f"what was {'sent to' if sent else 'received from'} {where}")
        spans = table.whole(moves if question.at is None else moves[table.row[moves] < self._row])
        if self._is_ranged:
            parts = table.in_channel(spans) & self._range
            spans = parts.shifted((parts.tag << SLOT_BITS) - table.offset[parts.tag])
        yield from self._of_calls(table, spans, moves)

    @property
    def _row(self) -> int:
        """The first after the version that is asked about."""
        at = self._question.at
        return len(self._model.events) if at is None else self._model.row_of(self._model.event(at).id) + 1

    def _files(self, resource: Resource) -> list[int]:
        """The channels of those that had the name, the latest last."""
        columns, rows = self._model.index.columns, self._ledger.library.rows_of(resource)
        rows = rows[rows < self._row] if len(rows) and rows[0] < self._row else rows[:1]
        is_own = np.asarray(columns["resource"])[rows] == resource.index
        files = np.where(is_own, np.asarray(columns["file"])[rows], np.asarray(columns["source_file"])[rows])
        files = numbers(files[files > 0])
        return list((-files[np.sort(len(files) - 1 - np.unique(files[::-1], return_index=True)[1])]).tolist())

    def _version(self, resource: Resource, channel: int) -> tuple[int, Content | None]:
        """Its size, and its content unless that would take a pass and the recorded calls settle it."""
        size, ledger = self._crossings.filemap.size(channel, self._row), self._ledger
        if size is not None and self._model.index.trace.records > _SMALL_RECORDS:
            return size, None
        if (content := ledger.content(resource, self._question.at)) is None:
            raise NotKnown(f"{resource.name} did not exist at that event")
        return content.size, content

    def _find_text(self, text: bytes, channel: int, size: int, content: Content | None) -> tuple[Spans, Focuses]:
        if size > MAX_SIDE_BYTES:
            raise Error(f"text is looked for in files of up to {byte_count(MAX_SIDE_BYTES)}; give the bytes' range")
        if content is None:
            parts, writers = self._crossings.filemap.writers(channel, Spans.of(0, size), numbers([self._row]))
            unknown = parts[writers == UNWRITTEN]
            parts, writers = parts[writers >= 0], writers[writers >= 0]
            written, data = view_of(self._ledger.gives, distinct(writers)), bytearray(size)
            addresses = self._crossings.filemap.addresses(parts, writers).tagged()
            pieces = written.coding.down(addresses)
            copy_pieces(
                written.data,
                pieces,
                data,
                (parts.start - addresses.start)[pieces.tag] + written.address_at(pieces.start),
            )
            content, lacking = Content.of(bytes(data)), (addresses - written.coding.outer)
            known = Spans.of(0, size) - unknown - lacking.shifted((parts.start - addresses.start)[lacking.tag])
        else:
            known = Spans.of(*zip(*content.known(), strict=True)) if content.known() else Spans.of()
        inner = Spans.of(np.cumsum(known.sizes) - known.sizes, np.cumsum(known.sizes))
        root = View(b"".join(content.read(*each) for each in known), np.append(0, inner.end), Coding(inner, known))
        decoder = Decoder(self._ledger.progress)
        if text not in root.data:
            decoder.decode(root)
        return self._places(root, text, self._range, decoder.limits | ({_UNKNOWN} if known.size < size else set()))

    def _differ(self, content: Content | None, table: Moves, addresses: Spans, places: Spans) -> np.ndarray:
        """Pair by pair: whether the calls moved other bytes than the version has."""
        found, moves = np.zeros(len(places), np.bool_), move_of(addresses.start)
        if content is not None and len(places) <= _SMALL_RECORDS and places.size <= MAX_SIDE_BYTES:
            at_hand = np.flatnonzero(table.are_at_hand(moves))
            for move, own in groups(moves[at_hand]):
                self._ledger.progress(0)
                data = table.data(move)
                for at in at_hand[own].tolist():
                    first, size = int(place_in(addresses.start[at])), int(places.sizes[at])
                    found[at] = content.contradicts(int(places.start[at]), data.slice(first, first + size)) is not None
        return found

    def _attach(self, held: int, moved: Bytes) -> Iterator[Bytes]:
        nodes = self._graph.place(moved)
        self._graph.stop_at(held, BUDGET, FULL, moved.spans[nodes < 0])
        for node, at in groups(nodes):
            if node >= 0:
                ends = (held, node) if self._question.forward else (node, held)
                self._graph.connect(*ends, "file", sample(moved.table, moved.spans[at]))
        yield moved._replace(spans=moved.spans[nodes >= 0])

    def _read(self, channel: int, wanted: Spans, content: Content | None) -> Spans:
        """The reads that got this version's bytes."""
        filemap = self._crossings.filemap
        read, places, writers = self._crossings.reads_of(channel, wanted)
        version, own = filemap.writers(channel, wanted, np.full(len(wanted), self._row))
        parts, at = places.tagged().meet(version)
        parts = parts[writers[parts.tag] == own[at]]
        read = parts.shifted((read.start - places.start)[parts.tag])
        return read[~self._differ(content, self._ledger.takes, read, parts)]

    def _of_file(self, resource: Resource) -> Iterator[Bytes]:
        question, graph, takes, gives = self._question, self._graph, self._ledger.takes, self._ledger.gives
        graph.subject, focuses = self._describe(resource.name), tuple[Focus, ...]()
        if not (files := self._files(resource)):
            raise NotKnown(f"no recorded call moved a byte of {resource.name} as a regular file")
        size, content = self._version(resource, channel := files[-1])
        wanted = Spans.of(0, size) & self._range
        if question.text is not None:
            wanted, focuses = self._find_text(question.text, channel, size, content)
        is_any_version = question.forward and not self._is_ranged and question.at is None and question.text is None
        if not len(wanted) and not (is_any_version and takes.size[takes.on(numbers(files))].any()):
            has = f"has {size:,} bytes" if size else "is empty"
            has = f"has {size:,} bytes that the log can place" if self._model.header.imported else has
            raise NotKnown(f"there is nothing to follow in {graph.subject}: the file {has}")
        held = graph.add_file(resource, None if question.at is None else self._model.event(question.at), "held", wanted)
        if question.forward:
            read = takes.whole(takes.on(numbers(files))) if is_any_version else self._read(channel, wanted, content)
            read = read[read.sizes > 0]
            unread = wanted - takes.in_channel(read)
            graph.stop_at(held, UNREAD, "no recorded call read them from the file", unread)
            yield from self._attach(held, Bytes(takes, read, focuses)) if len(read) else ()
            return
        parts, writers = self._crossings.filemap.writers(channel, wanted, np.full(len(wanted), self._row))
        places = parts[writers >= 0]
        written = self._crossings.filemap.addresses(places, writers[writers >= 0])
        differ = self._differ(content, gives, written, places)
        for spans, message in (
            (places[differ], CHANGED),
            (parts[writers == UNWRITTEN], BEFORE),
            (parts[writers == CUT], ZEROS),
        ):
            graph.stop_at(held, OUTSIDE, message, spans)
        yield from self._attach(held, Bytes(gives, written[~differ], focuses)) if not differ.all() else ()

    def find(self, resource: Resource | None) -> list[Bytes]:
        question = self._question
        if resource is None:
            found = list(self._of_event(question.event or 0))
        elif resource.kind == Kind.RANDOM_ACCESS:
            if question.conversation is not None or question.direction:
                raise Error(f"{resource.name} is no stream: it has no conversations or directions")
            found = list(self._of_file(resource))
        elif resource.name.startswith("clock:"):
            raise Error(f"{resource.name} is a clock, whose values lineage does not follow")
        else:
            found = list(self._of_stream(resource))
        if not found and not (resource and resource.kind == Kind.RANDOM_ACCESS):
            raise NotKnown(f"the trace has no such bytes as {self._graph.subject}")
        if self._is_cut:
            message = f"only the first {MAX_PLACES:,} places of the text are followed"
            self._graph.stop_at(0, BUDGET, message, Spans.of(0, len(question.text or b"")))
        return found
