"""A page of content as text or hex, in pieces that know which bytes they stand for. Missing bytes are shown as such."""

from collections.abc import Iterator
from typing import NamedTuple

from c2sr.gui import theme
from c2sr.gui.widgets.reader import Span
from c2sr.model import differences
from c2sr.model.content import Content
from c2sr.readings import missing
from c2sr.text import count, decode, encode, printable

PAGE_BYTES = 8192
_ESCAPED_BYTES = 100  # a longer stretch of binary data gets a dot for each byte that is not plain ASCII
_LETTERS = {byte: "·" for byte in range(256) if not 0x20 <= byte < 0x7F}


class Run(NamedTuple):
    start: int
    end: int
    data: bytes | None  # None if unknown
    redacted: bool = False  # which is why

    @property
    def lack(self) -> str:
        """For one that has no data."""
        return count(self.end - self.start, "redacted byte" if self.redacted else "unknown byte")

    @property
    def digits(self) -> str:
        return (
            self.data.hex(" ") if self.data else " ".join(["××" if self.redacted else "??"] * (self.end - self.start))
        )

    def colour(self, known: theme.Colour) -> theme.Colour:
        return known if self.data is not None else theme.REDACTED if self.redacted else theme.YELLOW

    def cut(self, start: int, end: int) -> "Run":
        start, end = max(start, self.start), min(end, self.end)
        return Run(start, end, self.data and self.data[start - self.start : end - self.start], self.redacted)


class Block(NamedTuple):
    """Bytes that follow each other, under a heading."""

    runs: list[Run]
    colour: theme.Colour = theme.TEXT
    heading: str = ""
    shift: int = 0  # is added to an offset before it is shown


class Piece(NamedTuple):
    span: Span
    run: Run  # empty if the span only stands before these bytes
    stride: int = 0  # characters for each byte, if that is the same for all

    def edges(self) -> Iterator[tuple[int, int]]:
        """Where it can be cut: how far into the text, as Qt counts, and before which byte."""
        start, end, data, _ = self.run
        if self.stride:
            yield from ((self.stride * at, start + at) for at in range(end - start))
        elif data:
            position = 0
            for character in self.span.text:
                yield position, start
                position, start = position + width_of(character), start + len(encode(character))
        else:
            yield 0, start
        yield width_of(self.span.text), end


def width_of(text: str) -> int:
    return len(printable(text, keep="\n\t").encode("utf-16-le")) // 2


def read_runs(content: Content, start: int, end: int, shift: int = 0) -> list[Run]:
    """Slow: it may have to unpack."""
    known = [Run(a + shift, b + shift, content.read(a, b)) for a, b in content.known(start, end)]
    return sorted([*known, *(Run(a + shift, b + shift, None, own) for a, b, own in missing(content, start, end))])


def looks_binary(runs: list[Run]) -> bool:
    return differences.looks_binary(b"".join(run.data or b"" for run in runs))


def _letters(data: bytes) -> str:
    return data.decode("latin-1").translate(_LETTERS)


def _before(offset: int, text: str, colour: theme.Colour = theme.MUTED, bold: bool = False) -> Piece:
    return Piece(Span(text, colour, bold), Run(offset, offset, None))


def _text(block: Block) -> Iterator[Piece]:
    for run in block.runs:
        if run.data is None:
            first, last = run.start + block.shift, run.end + block.shift - 1
            yield Piece(Span(f"⟦{run.lack}: {first:,}–{last:,}⟧", run.colour(block.colour)), run)
            continue
        at = run.start - 2
        for line in run.data.split(b"\r\n"):
            if at >= run.start:
                yield Piece(Span("\r\n", theme.FAINT), Run(at, at + 2, b"\r\n"))
            own = Run(at + 2, at := at + 2 + len(line), line)
            if len(line) > _ESCAPED_BYTES and differences.looks_binary(line):
                # Escapes would bury its strings, and finding a font for each chance character takes Qt long.
                yield Piece(Span(_letters(line), block.colour), own, 1)
            else:
                yield Piece(Span(decode(line), block.colour), own)


def _hex(block: Block, width: int) -> Iterator[Piece]:
    runs, first = block.runs, 0
    for at in range(runs[0].start, runs[-1].end, width):
        while runs[first].end <= at:
            first += 1
        parts = [run.cut(at, at + width) for run in runs[first : first + width] if run.start < at + width]
        yield _before(at, "\n" * (at > runs[0].start) + f"{at + block.shift:08x}  ")
        for part in parts:
            padding = " " + "   " * (at + width - part.end) if part is parts[-1] else ""
            yield Piece(Span(f"{part.digits} {padding}", part.colour(block.colour)), part, 3)
        for part in parts:
            letters = _letters(part.data) if part.data else ("×" if part.redacted else "?") * (part.end - part.start)
            yield Piece(Span(letters, part.colour(block.colour)), part, 1)


def pieces(blocks: list[Block], hex_width: int) -> Iterator[Piece]:
    """As text if `hex_width` is 0."""
    gap = ""
    for block in blocks:
        if not block.runs:
            continue
        if block.heading:
            yield _before(block.runs[0].start, gap)
            heading = _before(block.runs[0].start, printable(block.heading), block.colour, bold=True)
            yield heading._replace(span=heading.span._replace(behind=theme.RAISED))
            yield _before(block.runs[0].start, "\n")
        is_empty = block.runs[0].start == block.runs[-1].end
        yield from () if is_empty else _hex(block, hex_width) if hex_width else _text(block)
        gap = "" if is_empty or (not hex_width and (block.runs[-1].data or b"").endswith(b"\n")) else "\n"
