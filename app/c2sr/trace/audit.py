"""Checks what the frames hold: that each unpacks, that chunks match their keys, and that none is missing."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from c2sr.errors import Error
from c2sr.text import byte_count, count
from c2sr.trace.damage import Problem, about
from c2sr.trace.entries import Entry, Header
from c2sr.trace.format import CHUNK_BYTES, HASH_BYTES, UNPACKED_BYTES, Frame
from c2sr.trace.frames import MALFORMED, Progress, chunk_content, decompress
from c2sr.trace.packing import unpack_records
from c2sr.trace.records import HEAD, Note
from c2sr.trace.seal import Seal
from c2sr.trace.survey import MAX_RUNS, Head, Run, State, Survey
from c2sr.trace.unpacking import EntryUnpacker

_FREE_BYTES, _BYTES_PER_BYTE = UNPACKED_BYTES
_LOCATED = ("changed", "dropped", "moved", "repeated", "cut", "unsealed", "unchecked")
_FIELDS = np.dtype(
    {
        "names": ["id", "time", "number", "size"],
        "formats": ["<u8", "<i8", "<u2", "<u4"],
        "offsets": [0, 8, HEAD.size - 8, HEAD.size - 4],
        "itemsize": HEAD.size,
    }
)


class Moment(NamedTuple):
    event: int
    time: int


class Span(NamedTuple):
    first: Moment
    last: Moment


class Audit:
    """`chunks` is a database, because it spills to disk: a trace may have any number of them."""

    def __init__(self, survey: Survey, runs: list[Run], chunks: sqlite3.Connection) -> None:
        self._survey, self._chunks = survey, chunks
        self._runs = sorted((run for run in runs if run.state == State.INTACT), key=lambda run: run.first.number)
        self._entries = EntryUnpacker()
        self._spans: list[tuple[Run, Span]] = []
        self.problems: list[Problem] = []
        self.seal: tuple[Head, Seal] | None = None
        chunks.execute("create table chunks (key blob primary key, size integer) without rowid")

    def run(self, name: str, progress: Progress) -> None:
        total = 0
        for _, head in self._frames():
            progress(0)
            total += head.size + head.end - head.at
        if total > _FREE_BYTES + _BYTES_PER_BYTE * self._survey.size:
            raise Error(
                f"{name} unpacks to {byte_count(total)}, and the limit is {_BYTES_PER_BYTE:,} times its size "
                f"plus {byte_count(_FREE_BYTES)}"
            )
        done = 0
        for chunks in (True, False):
            for run, head in self._frames():
                if (head.kind == Frame.CHUNK) != chunks:
                    continue
                progress(done / total)
                done += head.size + head.end - head.at
                if len(self.problems) >= MAX_RUNS:
                    self.problems.append(Problem("unchecked", "too many frames are malformed to list more", head.at))
                    return
                try:
                    self._check(run, head)
                except MALFORMED as error:
                    self.problems.append(about(head, head, "malformed", f"is malformed: {error}"))

    def with_events(self, problem: Problem) -> Problem:
        """Adds the events in the frames, where those can be read, and else the nearest on either side."""
        if problem.frame is None or problem.holds in ("chunk", "seal") or problem.kind not in _LOCATED:
            return problem
        low, high = problem.frame, 1 << 32 if problem.last_frame is None else problem.last_frame
        if problem.kind in ("moved", "repeated"):
            inside = [span for run, span in self._spans if low <= run.first.number <= high]
            first, last = min((s.first for s in inside), default=None), max((s.last for s in inside), default=None)
        else:
            first = max((span.last for run, span in self._spans if run.last.number < low), default=None)
            last = min((span.first for run, span in self._spans if run.first.number > high), default=None)
            if first and last and last < first:  # threads are drained one after the other
                first, last = last, first
        if first:
            problem = replace(problem, first_event=first.event, first_ns=first.time)
        return replace(problem, last_event=last.event, last_ns=last.time) if last else problem

    def _frames(self) -> Iterator[tuple[Run, Head]]:
        return ((run, head) for run in self._runs for head in self._survey.heads(run))

    def _check(self, run: Run, head: Head) -> None:
        body = self._survey.body(head)
        if head.number == 0 and head.kind != Frame.ENTRIES:
            raise ValueError("the header is missing")
        if head.kind == Frame.CHUNK:
            chunk_content(body[:HASH_BYTES], body[HASH_BYTES:], head.size)
            self._chunks.execute("insert or ignore into chunks values (?, ?)", (body[:HASH_BYTES], head.size))
            return
        data = decompress(body, head.size)
        if head.kind == Frame.ENTRIES:
            self._check_entries(head, self._entries.unpack(data, head.stored))
        elif head.kind == Frame.RECORDS:
            self._check_records(run, data)
        elif head.kind == Frame.SEAL:
            self.seal = head, Seal.unpack(data)

    def _check_records(self, run: Run, data: bytes) -> None:
        heads, payloads = unpack_records(data)
        records = np.frombuffer(heads, _FIELDS)
        if int(records["size"].sum(dtype=np.uint64)) != len(payloads):
            raise ValueError("its payloads are not of the sizes that its records declare")
        calls = np.flatnonzero(records["number"] < Note.PARTS)
        if len(calls):
            ids = records["id"][calls]
            first, last = (Moment(*records[calls[index]].item()[:2]) for index in (ids.argmin(), ids.argmax()))
            if self._spans and self._spans[-1][0] is run:
                earlier = self._spans.pop()[1]
                first, last = min(first, earlier.first), max(last, earlier.last)
            self._spans.append((run, Span(first, last)))

    def _check_entries(self, head: Head, entries: list[Entry]) -> None:
        if head.number == 0 and not (entries and isinstance(entries[0], Header)):
            raise ValueError("the header is missing")
        if lacking := [entry for entry in entries if not self._has_content(entry)]:
            events = [event for entry in lacking if (event := getattr(entry, "event", None)) is not None]
            what = f"names {count(len(lacking), 'stored file')} whose content is damaged or absent"
            problem = about(head, head, "missing", what)
            self.problems.append(
                replace(problem, first_event=min(events, default=None), last_event=max(events, default=None))
            )

    def _has_content(self, entry: Entry) -> bool:
        keys: list[bytes] = getattr(entry, "chunks", [])
        if not keys:
            return True
        query = "select size from chunks where key = ?"
        found = {key: self._chunks.execute(query, (key,)).fetchone() for key in set(keys)}
        if None in found.values():
            return False
        sizes = [found[key][0] for key in keys]
        if sum(sizes) != getattr(entry, "size", None) or any(size != CHUNK_BYTES for size in sizes[:-1]):
            raise ValueError("the chunks that it names do not add up to their file")
        return True
