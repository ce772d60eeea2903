"""Between processes: from a read to the writes that it got its bytes from, and back."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from c2sr.lineage import matching
from c2sr.lineage.filemap import CUT, UNWRITTEN, Filemap
from c2sr.lineage.hops import OUTSIDE, UNREAD, UNSHOWN, Bytes, Found, Hop
from c2sr.lineage.moves import SLOT_BITS, Ledger, Moves, Way, channel_of, move_of, place_in
from c2sr.lineage.sides import MAX_SIDE_BYTES
from c2sr.lineage.spans import Numbers, Spans, distinct, groups, numbers
from c2sr.lineage.views import Focuses, view_of
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Kind, Medium

CHANGED = "the file held other bytes there than were last written, so something that is not recorded changed it"
BEFORE = "no recorded call wrote them: they were in the file before, or something that is not recorded put them there"
ZEROS = "they are zeros that making the file longer left, or something that is not recorded put them there"
_BY_CONTENT = "the stream was not read as it was written, so these bytes were paired by their content"
_UNADDRESSED = "the sender's address is not known, so these bytes were paired by their content"


def _parts(table: Moves, spans: Spans) -> list[bytes | Content]:
    data, starts = table.all_data(distinct(move_of(spans.start))), place_in(spans.start)
    places = zip(move_of(spans.start).tolist(), starts.tolist(), (starts + spans.sizes).tolist(), strict=True)
    return [each[a:b] if isinstance(each := data[at], bytes) else each.slice(a, b) for at, a, b in places]


def _agree(one: bytes | Content, other: bytes | Content) -> bool:
    if isinstance(one, bytes) and isinstance(other, bytes):
        return one == other
    first, second = (Content.of(each) if isinstance(each, bytes) else each for each in (one, other))
    return first.contradicts(0, second) is None


def _checkable(table: Moves, spans: Spans) -> NDArray[np.bool_]:
    moves = move_of(spans.start)
    return table.are_at_hand(moves) & bool(table.size[distinct(moves)].sum() <= MAX_SIDE_BYTES)


class Crossings:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._takes, self._gives, self._model = ledger, ledger.takes, ledger.gives, ledger.model
        self.filemap = Filemap(ledger)

    def talk(self, channel: int) -> Conversation | None:
        resource, number = (channel >> 32) - 1, channel & 0xFFFFFFFF
        return self._model.conversation(self._model.resources[resource], number) if resource >= 0 else None

    @cached_property
    def _sockets(self) -> dict[int, int]:
        """The channels at the two ends of each connection between recorded processes."""
        found, model, columns = {}, self._model, self._model.columns
        for resource in (each for each in model.resources if each.kind == Kind.SEQUENTIAL):
            for number, talk in enumerate(model.talks(resource), 1):
                if talk.serving and talk.other_end is not None:
                    row = model.row_of(talk.other_end)
                    pairs = numbers([[resource.index, columns.resource[row]], [number, columns.conversation[row]]])
                    ours, theirs = channel_of(*pairs).tolist()
                    found[ours], found[theirs] = theirs, ours
        return found

    def _other_end(self, channel: int) -> int | None:
        if (talk := self.talk(channel)) is None:
            return None
        if talk.medium == Medium.PIPE:
            is_pair = talk.resource.name.startswith("pipe:") and self._model.talk_count(talk.resource) == 2
            return channel + (1 if talk.number == 1 else -1) * is_pair
        return self._sockets.get(channel) if talk.internal else None

    def agree(self, written: Spans, read: Spans) -> NDArray[np.bool_]:
        """Pair by pair, as far as both sides are known."""
        same = np.ones(len(read), np.bool_)
        if len(at := np.flatnonzero(_checkable(self._gives, written) & _checkable(self._takes, read))):
            same[at] = list(map(_agree, _parts(self._gives, written[at]), _parts(self._takes, read[at])))
        return same

    def _hop(self, linkage: str, written: Spans, read: Spans, focuses: Focuses, note: str = "") -> Hop:
        ends = Bytes(self._gives, written.tagged(), focuses), Bytes(self._takes, read.tagged(), focuses)
        return Hop(linkage, *ends, note=note)

    def _in_file(self, channel: int, read: Spans) -> tuple[Spans, Spans, Numbers]:
        """The reads in parts, as addresses and as places, and what wrote each."""
        places = self._takes.in_channel(read)
        parts, writers = self.filemap.writers(channel, places, self._takes.row[move_of(read.start)])
        return parts.shifted((read.start - places.start)[parts.tag]), parts, writers

    def _file_back(self, channel: int, asked: Bytes, found: Found) -> None:
        read, places, writers = self._in_file(channel, asked.spans)
        written, pairs = self.filemap.addresses(places[writers >= 0], writers[writers >= 0]), read[writers >= 0]
        same = self.agree(written, pairs)
        found.hop(self._hop("file", written[same], pairs[same], asked.focuses))
        for spans, message in (
            (pairs[~same], CHANGED),
            (read[writers == UNWRITTEN], BEFORE),
            (read[writers == CUT], ZEROS),
        ):
            found.rest(self._takes, spans, OUTSIDE, message)

    def reads_of(self, channel: int, places: Spans, after: int = -1) -> tuple[Spans, Spans, Numbers]:
        """As `_in_file`, of all that was read of these places."""
        takes, moves = self._takes, self._takes.on(numbers([channel]))
        parts = takes.in_channel(takes.whole(moves[takes.row[moves] > after])) & places
        return self._in_file(channel, parts.shifted((parts.tag << SLOT_BITS) - takes.offset[parts.tag]))

    def _file_on(self, channel: int, asked: Bytes, found: Found) -> None:
        first = int(self._gives.row[move_of(asked.spans.start)].min())
        read, places, writers = self.reads_of(channel, self._gives.in_channel(asked.spans), first)
        written, read = self.filemap.addresses(places[writers >= 0], writers[writers >= 0]), read[writers >= 0]
        own = written.tagged() & asked.spans
        read = own.shifted((read.start - written.start)[own.tag])
        same = self.agree(own, read)
        found.hop(self._hop("file", own[same], read[same], asked.focuses))
        found.rest(self._gives, asked.spans - own[same], UNREAD, "no recorded call read them from the file")

    def _by_content(self, near: Moves, spans: Spans, far: Moves, moves: Numbers) -> tuple[Spans, Spans]:
        if far.size[moves].sum() > MAX_SIDE_BYTES:
            return Spans.of(), Spans.of()
        ours, theirs = view_of(near, distinct(move_of(spans.start))), view_of(far, moves)
        wanted = ours.coding.down(spans)
        matches = matching.find(ours, wanted.tagged(1), theirs, theirs.coding.inner.tagged(0))[0]
        won = matching.claim(matches[np.argsort(-matches["strength"], kind="stable")], ours)[0]
        parts = matching.outputs(won) & wanted
        others = parts.shifted((won["input"] - won["output"])[parts.tag])
        # Both ends are cut wherever a call of either ends, so that they pair up.
        others = others.tagged().meet(theirs.coding.inner)[0]
        shifts = parts.start[others.tag] - (parts.start + (won["input"] - won["output"])[parts.tag])[others.tag]
        parts = others.shifted(shifts).tagged().meet(ours.coding.inner)[0]
        return ours.addresses(parts), theirs.addresses(parts.shifted(-shifts[parts.tag]))

    def _stream(self, channel: int, other: int, asked: Bytes, found: Found) -> Spans:
        """Returns what is left."""
        near, far = asked.table, self._takes if asked.table.gives else self._gives
        places, moves = near.in_channel(asked.spans), far.on(numbers([other]))
        parts, at = places.tagged().meet(far.in_channel(far.whole(moves)))
        ours = parts.shifted((asked.spans.start - places.start)[parts.tag])
        theirs = parts.shifted((moves[at] << SLOT_BITS) - far.offset[moves[at]])
        talk, way = self.talk(channel), 1 if near.gives else -1
        linkage = "socket" if talk and talk.medium == Medium.SOCKET else "pipe"
        written, read = (ours, theirs)[::way]
        same = self.agree(written, read)
        found.hop(self._hop(linkage, written[same], read[same], asked.focuses))
        left = asked.spans - ours[same]
        if not same.all() or (len(left) and not self._ends_alike(near, channel, far, moves)):
            left = self._pair(linkage, asked._replace(spans=left), moves, _BY_CONTENT, found)
            found.rest(near, left, UNSHOWN, "the stream was not read as it was written")
            return Spans.of()
        return left

    def _ends_alike(self, near: Moves, channel: int, far: Moves, moves: Numbers) -> bool:
        """Whether the far side's last call is in step. If not, bytes beyond it may have been moved all the same."""
        last, own = far.whole(moves[-1:]), near.whole(near.on(numbers([channel])))
        places = near.in_channel(own)
        parts, at = far.in_channel(last).meet(places)
        ours, theirs = parts.shifted((own.start - places.start)[at]), parts.shifted(last.start - far.offset[last.tag])
        return bool(self.agree(*(ours, theirs)[:: 1 if near.gives else -1]).all())

    def _pair(self, linkage: str, asked: Bytes, moves: Numbers, note: str, found: Found) -> Spans:
        """With the other table's moves, by content. Returns what is left."""
        near, far = asked.table, self._takes if asked.table.gives else self._gives
        if not (len(moves) and len(asked.spans)):
            return asked.spans
        ours, theirs = self._by_content(near, asked.spans, far, moves)
        written, read = (ours, theirs)[:: 1 if near.gives else -1]
        # A datagram is sent before it is read, but a long write to a stream may end after some of it has been.
        in_order = (self._gives.row[move_of(written.start)] < self._takes.row[move_of(read.start)]) | (
            note == _BY_CONTENT
        )
        found.hop(self._hop(linkage, written[in_order], read[in_order], asked.focuses, note))
        return asked.spans - ours[in_order]

    def _is_unpaired_datagram(self, channel: int, gives: bool) -> bool:
        """Whether a recorded process may be at the other end, though no address says which."""
        if (talk := self.talk(channel)) is None:
            return not gives
        return talk.datagrams and channel not in self._sockets and (talk.internal if gives else talk.serving)

    def _unpaired(self, channel: int, asked: Bytes, found: Found) -> None:
        near, far = asked.table, self._takes if asked.table.gives else self._gives
        left, talk, resource = asked.spans, self.talk(channel), (channel >> 32) - 1
        if resource >= 0 and self._is_unpaired_datagram(channel, near.gives):
            channels = distinct(far.channel[(far.resource == resource) & (far.channel > 0)]).tolist()
            moves = far.on(numbers([each for each in channels if self._is_unpaired_datagram(each, far.gives)]))
            left = self._pair("socket", asked, moves, _UNADDRESSED, found)
        if talk and talk.internal:
            verb = "read" if near.gives else "sent"
            found.rest(near, left, UNSHOWN, f"the other end is recorded, but no call is shown to have {verb} them")
        else:
            found.rest(near, left, OUTSIDE, self._outside(channel, near.gives))

    def _outside(self, channel: int, gives: bool) -> str:
        talk, number = self.talk(channel), (channel >> 32) - 1
        name = self._model.resources[number].title if number >= 0 else "a descriptor of unknown origin"
        if talk and talk.serving and talk.remote:
            name = f"the client {talk.remote}" if talk.remote.host else f"a client of {name}"
        return f"they {'went to' if gives else 'came from'} {name}"

    def _arguments(self, asked: Bytes, found: Found) -> None:
        spans = asked.spans
        if not asked.table.gives:
            images = self._ledger.previous[self._takes.image[move_of(spans.start)]].tolist()
            is_first = np.array([image <= 0 for image in images])
            found.rest(self._takes, spans[is_first], OUTSIDE, "they are in the recorded command or its environment")
            spans = spans[~is_first]
        passed, got = (spans, asked.table.twins(spans))[:: 1 if asked.table.gives else -1]
        found.hop(self._hop("exec", passed, got, asked.focuses))

    def cross(self, asked: Bytes) -> Found:
        """Backward from takes, and forward from gives."""
        found, table = Found(), asked.table
        for channel, at in groups(table.channel[move_of(asked.spans.start)]):
            self._ledger.progress(0)
            part = asked._replace(spans=asked.spans[at])
            if channel < 0:
                (self._file_on if table.gives else self._file_back)(channel, part, found)
            elif table.way[move_of(part.spans.start[0])] == Way.ARGUMENTS:
                self._arguments(part, found)
            elif (other := self._other_end(channel)) is None:
                self._unpaired(channel, part, found)
            else:
                why = (
                    (UNREAD, "no recorded call read them") if table.gives else (OUTSIDE, "no recorded call wrote them")
                )
                found.rest(table, self._stream(channel, other, part, found), *why)
        return found
