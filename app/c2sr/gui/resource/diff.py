"""The differences between the version on show and any other."""

from collections.abc import Callable
from itertools import accumulate

from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.asking import Ask, Source, refusal
from c2sr.gui.jobs import Job, Jobs
from c2sr.gui.resource.dump import width_of
from c2sr.gui.widgets.labels import ShortLabel, sentence
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.reader import Reader, Span
from c2sr.gui.widgets.stepper import Stepper
from c2sr.index.excerpts import PathContents
from c2sr.model.content import Content
from c2sr.model.differences import Difference, compare, hex_rows
from c2sr.text import count, encode

_PAGE_LINES, _PAGE_CHARACTERS = 400, 24_000
_LINE_CHARACTERS = 2000
_HEX_WIDTH = 8
_LOOKS = {
    "+": (theme.GREEN, theme.Colour.GREEN_TINT),
    "-": (theme.RED, theme.Colour.RED_TINT),
    " ": (theme.TEXT, None),
}


def _spans(line: str, is_hex: bool) -> list[Span]:
    colour, behind = _LOOKS.get(line[0], (theme.MUTED, None))
    doubtful = is_hex and ("unknown" in line or "not compared" in line)
    colour = theme.YELLOW if doubtful else theme.REDACTED if is_hex and "redacted" in line else colour
    spans = [Span(line[:_LINE_CHARACTERS], colour, behind=behind)]
    if (more := len(line) - _LINE_CHARACTERS) > 0:
        spans.append(Span(f"⟦{count(more, 'more character')}⟧", theme.YELLOW))
    return [*spans, Span("\n")]


def _work(contents: PathContents, old: int, new: int, job: Job) -> tuple[Difference, list[list[str]]]:
    before, after = contents.versions[old].content(), contents.versions[new].content()
    difference, pages, room = compare(before, after, job.progress), list[list[str]](), 0
    for line in difference.lines or hex_rows(before, after, difference.ranges, _HEX_WIDTH):
        if room <= 0 or len(pages[-1]) == _PAGE_LINES:
            job.progress()
            pages.append([])
            room = _PAGE_CHARACTERS
        pages[-1].append(line)
        room -= min(len(line), _LINE_CHARACTERS)
    return difference, pages


class DiffView(QWidget):
    """It compares with the suggested version, until the analyst has chosen one."""

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs, self._contents, self._new = jobs, PathContents([]), 0
        self._chosen = self._stale = self._is_hex = False
        self._pages: list[list[str]] = []
        self._shown: list[str] = []
        self.source_of: Callable[[int], Source] = lambda _: Source(None)  # of a version
        self.base, self.pager, self.lines = Stepper(), Stepper(), Reader(fixed_pitch=True)
        self.summary = ShortLabel(colour=theme.MUTED)
        self.base.moved.connect(self._choose)
        self.pager.moved.connect(self._show_page)
        summary = row(self.summary, margins=(9, 2, 9, 2))
        self.setLayout(column(self.base, self.lines, self.pager, summary, grow=self.lines))

    def offer(self, contents: PathContents, new: int, suggested: int) -> None:
        same_file = contents is self._contents
        if not same_file or new != self._new:
            self._contents, self._new, self._chosen = contents, new, self._chosen and same_file
            self.base.offer("Against", len(contents.versions), self.base.index if self._chosen else suggested)
            self._stale = True

    def _choose(self) -> None:
        self._chosen = self._stale = True
        self.refresh()

    def _clear(self, why: str) -> None:
        self.lines.empty = sentence(why)
        self.lines.clear()
        self._shown = []
        self.summary.say("")
        self.pager.offer("Page", 0)

    def refresh(self) -> None:
        contents, old, new = self._contents, self.base.index, self._new
        if not self._stale:
            return

        def show(result: tuple[Difference, list[list[str]]]) -> None:
            difference, self._pages = result
            self._is_hex = not difference.lines
            self._clear("These two versions have the same bytes" if difference.same else "No known byte differs")
            title = f"Version {contents.number(old):,} → {contents.number(new):,}: {difference.summary()}"
            self.summary.say(title, theme.YELLOW if difference.same is None else theme.MUTED)
            self.pager.offer("Page", len(self._pages))
            self._show_page(0)

        self._stale = False
        self._jobs.drop(self)
        if len(contents.versions) < 2:
            self._clear("The file has only one version")
        elif old == new:
            self._clear("This is the version on show. Choose another to compare it with")
        else:
            self._clear("Comparing…")
            self._jobs.start(self, lambda job: _work(contents, old, new, job), show, self._clear)

    def _selected(self) -> list[tuple[str, int, int]]:
        """Each line that has a part in the selection, with that part's first character and its end."""
        cursor, found = self.lines.textCursor(), []
        for number, line in enumerate(self._shown if cursor.hasSelection() else ()):
            block = self.lines.document().findBlockByNumber(number)
            start, end = cursor.selectionStart() - block.position(), cursor.selectionEnd() - block.position()
            if start < block.length() and end > 0:
                edges = [0, *accumulate(map(width_of, line[:_LINE_CHARACTERS]))]
                last = len(line) + 1 if end >= block.length() else min(sum(edge < end for edge in edges), len(line))
                found.append((line, max(sum(edge <= start for edge in edges) - 1, 1), last))
        return found

    def ask(self) -> Ask | None:
        """About the selected bytes of the version on show, or of the other if only removed lines differ in them."""
        parts = self._selected()
        while parts and parts[0][0][0] == "@":
            del parts[0]
        signs = {line[0] for line, _, _ in parts}
        if "@" in signs:
            return refusal("the selection runs over several parts of the diff; select within one")
        sign, version = ("-", self.base.index) if "-" in signs and "+" not in signs else ("+", self._new)
        if not (own := [part for part in parts if part[0][0] in (sign, " ")]):
            return None
        source = self.source_of(version)
        if self._is_hex:
            first, last = (line[1:].split() for line, _, _ in (own[0], own[-1]))
            return source.some(Content(), int(first[0], 16), int(last[0], 16) + len(last) - 1)
        text = encode("".join(f"{line}\n"[start:end] for line, start, end in own).removesuffix("\n"))
        return source._replace(shift=None).some(Content.of(text), 0, len(text)) if text else None

    def _show_page(self, page: int) -> None:
        lines = self._shown = self._pages[page] if self._pages else []
        self.lines.display(span for line in lines for span in _spans(line, self._is_hex))
