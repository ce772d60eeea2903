"""A page of content as text or hex. Unknown bytes are shown as unknown."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from c2sr.gui import theme
from c2sr.gui.widgets.reader import Span
from c2sr.model.content import Content
from c2sr.text import count, decode

PAGE_BYTES = 8192
_SNIFFED_CHARACTERS = 512


class Run(NamedTuple):
    start: int
    end: int
    data: bytes | None  # None if unknown


def read_page(content: Content, page: int) -> list[Run]:
    """Slow: it may have to unpack."""
    start, end = page * PAGE_BYTES, (page + 1) * PAGE_BYTES
    known = [Run(first, last, content.read(first, last)) for first, last in content.known(start, end)]
    return sorted([*known, *(Run(first, last, None) for first, last in content.unknown(start, end))])


def looks_binary(runs: list[Run]) -> bool:
    text = decode(b"".join(run.data or b"" for run in runs))[:_SNIFFED_CHARACTERS]
    return 10 * sum(not c.isprintable() and c not in "\n\r\t\x1b" for c in text) > len(text)


def as_text(runs: list[Run]) -> Iterator[Span]:
    for start, end, data in runs:
        if data is None:
            yield Span(f"⟦{count(end - start, 'unknown byte')}: {start:,}–{end - 1:,}⟧", theme.YELLOW)
            continue
        for number, line in enumerate(decode(data).split("\r\n")):
            if number:
                yield Span("\r\n", theme.FAINT)
            yield Span(line)


def _character(byte: int | None) -> str:
    return "?" if byte is None else chr(byte) if 0x20 <= byte < 0x7F else "·"


def as_hex(runs: list[Run], width: int) -> Iterator[Span]:
    values: list[int | None] = []
    for start, end, data in runs:
        values.extend([None] * (end - start) if data is None else data)
    for at in range(0, len(values), width):
        line = values[at : at + width]
        parts = [(list(same), theme.TEXT if known else theme.YELLOW) for known, same in groupby(line, _is_known)]
        yield Span(("\n" if at else "") + f"{runs[0].start + at:08x}  ", theme.MUTED)
        for part, colour in parts:
            yield Span("".join("?? " if byte is None else f"{byte:02x} " for byte in part), colour)
        yield Span(" " + "   " * (width - len(line)))
        for part, colour in parts:
            yield Span("".join(map(_character, part)), colour)


def _is_known(byte: int | None) -> bool:
    return byte is not None
