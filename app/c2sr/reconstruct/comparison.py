"""Keeps each attempt beside the recording, packed, so that neither its trace nor its model has to be kept."""

import threading
from collections.abc import Iterator, Sequence
from typing import overload

import msgpack
import zstandard

from c2sr.errors import Cancelled
from c2sr.model.entities import Event
from c2sr.model.summary import result_text, summarise
from c2sr.reconstruct.alignment import Line, align
from c2sr.reconstruct.keep import TOOL_OUTPUT, heard_on, stream_of
from c2sr.reconstruct.results import Call, Comparison, Match, Row, Verdict
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.verdict import Judgement
from c2sr.text import printable
from c2sr.trace.reader import Trace

MAX_ROWS = 100_000
TOOL_OUTPUT_BYTES = 200_000
OUTPUT_BYTES = 32_000
_PAGE_ROWS = 256
_NAME_CHARACTERS = 500


def _cells(event: Event | None) -> tuple[object, ...] | None:
    if event is None:
        return None
    process, resource = printable(event.image.name, 40), event.resource
    name = printable(resource.name, _NAME_CHARACTERS) if resource else None
    return event.id, process, event.call.name, name, summarise(event), result_text(event)


class Rows(Sequence[Row]):
    """Unpacked a page at a time."""

    def __init__(self, lines: list[Line], cancel: threading.Event) -> None:
        self.matches = "".join(line.match[0] for line in lines)  # each row's initial, to search and count quickly
        self.blamed = [row for row, line in enumerate(lines) if line.findings]
        self._pages: list[bytes] = []
        self._open: tuple[int, list[Row]] = -1, []
        compressor = zstandard.ZstdCompressor(1)
        for start in range(0, len(lines), _PAGE_ROWS):
            if cancel.is_set():
                raise Cancelled
            page = [
                (str(line.match), _cells(line.recorded), _cells(line.attempt), line.findings)
                for line in lines[start : start + _PAGE_ROWS]
            ]
            # A copy, since the compressor's result holds on to room for the worst case.
            packed = compressor.compress(msgpack.packb(page, unicode_errors="surrogatepass"))
            self._pages.append(memoryview(packed).tobytes())

    @property
    def size(self) -> int:
        return len(self.matches) + sum(map(len, self._pages))

    def count_of(self, match: Match) -> int:
        return self.matches.count(match[0])

    def next_difference(self, row: int, forward: bool = True) -> int | None:
        """The first row of the next run of rows that are not the same, or the next that a finding points to."""
        for other in range(row + 1, len(self)) if forward else range(row - 1, -1, -1):
            if self.matches[other] != "s" and (other == 0 or self.matches[other - 1] == "s"):
                break
        else:
            other = len(self) if forward else -1
        blamed = [each for each in self.blamed if min(row, other) < each < max(row, other)]
        other = blamed[0 if forward else -1] if blamed else other
        return other if 0 <= other < len(self) else None

    def _page(self, number: int) -> list[Row]:
        packed = zstandard.decompress(self._pages[number])
        return [
            Row(Match(match), recorded and Call(*recorded), attempt and Call(*attempt), findings)
            for match, recorded, attempt, findings in msgpack.unpackb(
                packed, use_list=False, unicode_errors="surrogatepass"
            )
        ]

    def __len__(self) -> int:
        return len(self.matches)

    def __iter__(self) -> Iterator[Row]:
        return (row for number in range(len(self._pages)) for row in self._page(number))

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        number, at = divmod(range(len(self))[index], _PAGE_ROWS)
        if (page := self._open)[0] != number:
            page = self._open = number, self._page(number)
        return page[1][at]


def _excerpt(lines: list[Line]) -> list[Line]:
    """All that a finding points to, and the stretch around the first of those, or else the end."""
    first = next((row for row, line in enumerate(lines) if line.findings), len(lines))
    start = max(min(first - MAX_ROWS // 2, len(lines) - MAX_ROWS), 0)
    return [line for row, line in enumerate(lines) if start <= row < start + MAX_ROWS or line.findings]


def compare(number: int, script: Script, judgement: Judgement, trace: Trace, cancel: threading.Event) -> Comparison:
    lines = [] if judgement.verdict == Verdict.UNJUDGED else align(script, judgement)
    rows, (stdout, stderr) = Rows(_excerpt(lines), cancel), (stream_of(trace, fd) for fd in (1, 2))
    heads = stdout.head(OUTPUT_BYTES), stderr.head(OUTPUT_BYTES)
    tool = heard_on(trace, TOOL_OUTPUT)
    end = tool.read(max(tool.size - TOOL_OUTPUT_BYTES, 0))
    return Comparison(number, rows, len(lines) - len(rows), *heads, stdout.size, stderr.size, end, tool.size)


def size_of(comparison: Comparison) -> int:
    assert isinstance(comparison.rows, Rows)
    return comparison.rows.size + len(comparison.stdout) + len(comparison.stderr) + len(comparison.tool_output)
