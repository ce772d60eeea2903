"""Turns the copies of a stream's segments into pieces that follow one another."""

from collections.abc import Callable, Iterable, Iterator

from c2sr.errors import Error
from c2sr.importers.capture.canvas import Canvas, runs
from c2sr.importers.capture.store import Copy, Hint, Piece, Store, Stream, Total, What

MAX_COPIES = 100_000  # that overlap within one cluster
_CLUSTER_BYTES = 1 << 20


def _from(copy: Copy, start: int) -> Copy:
    by = start - copy.start
    return copy._replace(start=start, size=copy.size - by, known=max(copy.known - by, 0), place=copy.place + by)


def _until(copy: Copy, end: int) -> Copy:
    return copy._replace(size=min(copy.size, end - copy.start), known=min(copy.known, end - copy.start))


def _clusters(copies: Iterable[Copy]) -> Iterator[list[Copy]]:
    """From copies in the order of their starts, the runs of those that overlap. A long run is cut across."""
    cluster: list[Copy] = []
    end = 0
    for copy in copies:
        if cluster and copy.start >= end:
            yield cluster
            cluster = []
        elif cluster and copy.start - cluster[0].start > _CLUSTER_BYTES:
            yield [_until(each, copy.start) for each in cluster if each.start < copy.start]
            cluster = [_from(each, copy.start) for each in cluster if each.start + each.size > copy.start]
        end = max(end, copy.start + copy.size) if cluster else copy.start + copy.size
        cluster.append(copy)
        if len(cluster) > MAX_COPIES:
            raise Error(f"more than {MAX_COPIES:,} packets of one connection overlap, which is the limit")
    if cluster:
        yield cluster


class _Assembly:
    def __init__(self, store: Store, stream: Stream, report: Callable[[], None]) -> None:
        self._store, self._stream, self._report = store, stream, report
        self._first = stream.first
        self._at = self._turn = self._time = self._lost = self._cut = self._disputes = 0
        self._dispute = 0, 0, 0
        query = "SELECT * FROM Hint WHERE stream = ? ORDER BY reach"
        self._hints = map(Hint._make, store.rows(query, stream.stream))
        self._hint = next(self._hints, None)

    def _add(self, size: int, known: int, place: int, turn: int, time: int, what: int = What.DATA) -> None:
        if turn > self._turn:
            self._turn, self._time = turn, time
        self._store.add(Piece(self._stream.stream, self._at, size, known, place, self._turn, self._time, what))
        self._at += size
        if what == What.LOST:
            self._lost += size
        else:
            self._cut += size - known

    def _lose(self, end: int, turn: int, time: int) -> None:
        """Up to `end`, which was reached by that turn. What was acknowledged sooner was sent sooner."""
        while self._hint and self._hint.turn <= turn and self._at < end:
            if (reach := min(self._hint.reach - (self._first or 0), end)) > self._at:
                self._add(reach - self._at, 0, 0, self._hint.turn, self._hint.time, What.LOST)
            if self._hint.reach - (self._first or 0) <= end:
                self._hint = next(self._hints, None)
        if self._at < end:
            self._add(end - self._at, 0, 0, turn, time, What.LOST)

    def _paint(self, cluster: list[Copy]) -> None:
        """The copy that was captured first counts."""
        canvas, base, firsts, disputed = Canvas(), cluster[0].start, list[tuple[int, int, Copy]](), bytearray()
        for copy in sorted(cluster, key=lambda copy: copy.turn):
            start, data = copy.start - base, self._store.read(copy.place, copy.known)
            differs = canvas.differs(start, data)
            firsts += [(first, end, copy) for first, end in canvas.put(start, copy.size, data)]
            if differs is not None:
                self._dispute = self._dispute if self._disputes else (self._at + differs, copy.log, copy.packet)
                self._disputes += 1
                disputed += bytes(len(canvas.data) - len(disputed))
                disputed[differs : start + len(data)] = b"\1" * (start + len(data) - differs)
        for first, end, copy in sorted(firsts):
            starts = sorted({first, *(start for start, _ in runs(canvas.known, 1, first, end))})
            for start, stop in zip(starts, [*starts[1:], end], strict=True):
                data, what = canvas.head(start, stop), What.DATA if disputed.find(1, start, stop) < 0 else What.DISPUTED
                self._add(stop - start, len(data), self._store.keep(data), copy.turn, copy.time, what)

    def _copies(self) -> Iterator[Copy]:
        query = "SELECT * FROM Copy WHERE stream = ? ORDER BY start"
        for copy in map(Copy._make, self._store.rows(query, self._stream.stream)):
            self._report()
            if self._first is None:
                self._first = copy.start
            if copy.start + copy.size > self._first:
                yield copy if copy.start >= self._first else _from(copy, self._first)

    def _finish(self) -> bool:
        """Returns whether one more sequence number was used, for a byte or for a FIN that was not captured."""
        stream = self._stream
        if self._first is None:
            self._first = self._hint.reach if self._hint else stream.fin
        first = self._first or 0
        if stream.fin is not None:
            self._lose(stream.fin - first, stream.end_turn, stream.end_time)
            return False
        query = "SELECT * FROM Hint WHERE stream = ? ORDER BY reach DESC LIMIT 1"
        for last in map(Hint._make, self._store.rows(query, stream.stream) if self._hint else ()):
            if last.reach - first > self._at:
                self._lose(last.reach - first - 1, last.turn, last.time)
                return True
        return False

    def run(self) -> None:
        stream = self._stream
        for cluster in _clusters(self._copies()):
            copy = cluster[0]
            if (start := copy.start - (self._first or 0)) > self._at:
                self._lose(start, copy.turn, copy.time)
            if len(cluster) == 1:
                self._add(copy.size, copy.known, copy.place, copy.turn, copy.time)
            else:
                self._paint(cluster)
        doubt = self._finish()
        if stream.end_turn:
            self._add(0, 0, 0, stream.end_turn, stream.end_time, What.RESET if stream.fin is None else What.FIN)
        facts = stream.first is not None, stream.fin is not None, self._lost, self._cut, doubt, self._disputes
        self._store.add(Total(stream.stream, self._at, *facts, *self._dispute))


def assemble(store: Store, report: Callable[[], None]) -> None:
    store.settle("Copy (stream, start)", "Hint (stream, reach)")
    for stream in map(Stream._make, store.rows("SELECT * FROM Stream")):
        report()
        _Assembly(store, stream, report).run()
    store.settle()
