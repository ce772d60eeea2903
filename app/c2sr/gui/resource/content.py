"""Shows bytes as text, as hex, decoded or as an image, a page at a time, and says which part is on show."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.asking import Ask, Source, by_text
from c2sr.gui.context import questions_menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.resource import dump, imaging
from c2sr.gui.resource.diff import DiffView
from c2sr.gui.resource.dump_view import DumpView
from c2sr.gui.resource.keeping import KeepBar
from c2sr.gui.resource.picture import PictureView
from c2sr.gui.widgets.labels import Label, ShortLabel, sentence, tooltip
from c2sr.gui.widgets.panels import Panel, column, holding, row
from c2sr.gui.widgets.stepper import Stepper
from c2sr.model import dns
from c2sr.model.content import Content, Range
from c2sr.model.decoding import Payload, payloads
from c2sr.model.utterances import Utterance
from c2sr.text import byte_count, count

_DECODED_UNASKED = 256 << 10


class Shown(NamedTuple):
    subject: str
    content: Content
    marked: Range = (0, 0)  # its start is brought into view, even if it is empty
    lookups: tuple[Content, ...] = ()  # the DNS messages that it is made of
    utterance: Utterance | None = None  # that it shows
    source: Source | None = None  # without one, lineage cannot be asked about it

    def ask(self, runs: Sequence[dump.Run] = ()) -> Ask | None:
        """About these bytes of it, or all."""
        if self.source and self.source.place and self.utterance and self.utterance.is_written_out:
            body = Content.of(bytes(self.utterance.value.body))
            if not runs and body.size:
                return by_text(self.source.place, body)
        return self.source.selected(self.content, runs) if self.source else None


def _payloads(shown: Shown, job: Job) -> list[Payload]:
    if shown.lookups:
        return [Payload("".join(f"{dns.parse(each.head()) or '(not DNS)'}\n" for each in shown.lookups).encode(), ())]
    if shown.utterance and not shown.utterance.is_literal and (found := shown.utterance.payloads()):
        return found
    return payloads(shown.content, job.progress)


def _find_image(shown: Shown, preferred: int, job: Job) -> tuple[Content, str, imaging.Picture]:
    content, steps = shown.content, ""
    if not (format := imaging.format_of(content.head(imaging.MAGIC_BYTES))):
        try:
            found = _payloads(shown, job)
        except Error:
            found = []
        for payload in [*found[preferred : preferred + 1], *found]:
            if format := imaging.format_of(payload.data[: imaging.MAGIC_BYTES]):
                content, steps = Content.of(payload.data), "; ".join(filter(None, (payload.describe(), payload.flaw)))
                break
    if not format:
        raise Error(f"there is no {imaging.NAMES} image here")
    if content.size > imaging.MAX_BYTES:
        raise Error(f"this image takes {byte_count(content.size)}, and the limit is {imaging.MAX_BYTES >> 20} MiB")
    return content, steps, imaging.decode_image(content.read(), format, job.progress)


class ContentPanel(Panel):
    """It picks the tab that suits the bytes, until the analyst picks one for this resource."""

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._jobs, self._name = investigation, investigation.jobs, ""
        self._pictured: Content | None = None
        self._shown: Shown | None = None
        self._paged = Content()  # the content, or what it decodes to
        self._payloads: list[Payload] | None = None
        self._tab_is_chosen = self._switching = False
        self.text, self.hex, self.decoded = DumpView(), DumpView(in_hex=True), DumpView()
        self.image, self.diff = PictureView(), DiffView(self._jobs)
        self.part, self.pager, self.steps = Stepper(), Stepper(), Label(colour=theme.MUTED, wrap=True)
        self.steps.setFont(theme.font(larger=-1))
        self.steps.setContentsMargins(9, 4, 9, 0)
        self.subject, self.extent = ShortLabel(colour=theme.MUTED), ShortLabel(colour=theme.MUTED)
        self.keep = KeepBar(investigation)
        pages = self.text, self.hex, self.decoded, self.image, self.diff
        for title, page in zip(("Text", "Hex", "Decoded", "Image", "Diff"), pages, strict=True):
            self.add_page(title, page)
        self.body.insertWidget(1, self.steps)
        self.body.insertWidget(1, self.part)
        lines = row(self.extent, None, self.subject, margins=(9, 2, 9, 0)), row(self.keep, margins=(4, 0, 9, 0))
        self._footer = holding(column(self.pager, *lines))
        self.body.addWidget(self._footer)
        self.pager.moved.connect(self._load)
        self.part.moved.connect(self._show_payload)
        self.tabs.currentChanged.connect(self._follow_tab)
        for view in (self.text, self.hex, self.decoded):
            view.menu_at = lambda _: self._menu()
            view.redaction_wanted.connect(investigation.redaction_wanted)
        self.image.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        for widget in (self.image, self.diff.lines):
            widget.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            widget.customContextMenuRequested.connect(self._offer_menu)
        investigation.askers[self] = self.ask
        self.begin("", has_versions=False)

    def ask(self) -> Ask | None:
        """About the selected bytes, or all that the tab in front shows."""
        shown, page = self._shown, self.pages.currentWidget()
        if not (shown and shown.source):
            return None
        if page is self.diff:
            return self.diff.ask() or shown.ask()
        runs = page.selected_runs() if isinstance(page, DumpView) else []
        content = self._pictured if page is self.image else self._paged
        if content is shown.content:
            return shown.ask(runs)
        if content is None or shown.lookups:  # their lines are our own words
            return shown.ask()
        return shown.source._replace(shift=None).selected(content, runs)

    def _menu(self) -> QMenu:
        return questions_menu(self, self._investigation, self.ask())

    def _offer_menu(self, point: QPoint) -> None:
        menu, lines = self._menu(), self.diff.lines
        if is_diff := self.pages.currentWidget() is self.diff:
            menu.addAction("Copy", lines.copy).setEnabled(lines.textCursor().hasSelection())
            menu.addAction("Select this page", lines.selectAll)
        menu.popup((lines if is_diff else self.image).mapToGlobal(point))

    def begin(self, name: str, has_versions: bool) -> None:
        """Another resource."""
        self._name, self._tab_is_chosen = name, False
        self.show_nothing("")
        self._switch(self.text)
        self.tabs.setTabVisible(self.pages.indexOf(self.diff), has_versions)

    def _clear(self, why: str) -> None:
        self._jobs.drop(self)
        self._pictured = None
        for view in (self.text, self.hex, self.decoded):
            view.empty = sentence(why)
            view.show_blocks([])
        self.image.show_picture(None, sentence(why))
        self.extent.say("")
        self.steps.hide()
        self.part.hide()
        self.pager.offer("Page", 0)
        self.keep.offer(None)

    def show_nothing(self, why: str) -> None:
        self._shown = None
        self._forget_payloads()
        self.subject.say("")
        self._clear(why)

    def _forget_payloads(self) -> None:
        self._payloads = None
        self._jobs.drop(self.decoded)
        self.retitle(self.decoded, "Decoded")
        self.tabs.setTabToolTip(self.pages.indexOf(self.decoded), "")

    def show_content(self, shown: Shown) -> None:
        self._shown = shown
        self._forget_payloads()
        self.subject.say(shown.subject)
        if shown.marked[0] < shown.marked[1] and self.pages.currentWidget() not in (self.text, self.hex):
            self._tab_is_chosen = False
        if not self._tab_is_chosen:
            self._switch(self.hex if self.pages.currentWidget() is self.hex else self.text)
        self._refresh()
        if shown.content.size <= _DECODED_UNASKED and self.pages.currentWidget() is not self.decoded:
            self._jobs.start(self.decoded, lambda job: _payloads(shown, job), self._take_payloads, lambda _: None)

    def _switch(self, page: QWidget) -> None:
        self._switching = True
        self.show_page(page)
        self._switching = False

    def _follow_tab(self) -> None:
        self._footer.setVisible(self.pages.currentWidget() is not self.diff)
        if not self._switching:
            self._tab_is_chosen = True
            if self._shown and self._paged is self._shown.content and not self._shown.marked[1] > self._shown.marked[0]:
                start = self.pager.index * dump.PAGE_BYTES if self.pager.isVisibleTo(self._footer) else 0
                self._shown = self._shown._replace(marked=(start, start))
            self._refresh()

    def _refresh(self) -> None:
        shown, page = self._shown, self.pages.currentWidget()
        if shown is None:
            return
        if page is self.diff:
            self._clear("")
            self.diff.refresh()
        elif page is self.image:
            self._clear("Decoding…")
            preferred = self.part.index if self._payloads else 0
            self._jobs.start(self, lambda job: _find_image(shown, preferred, job), self._show_image, self._clear)
        elif page is self.decoded:
            self._clear("Decoding…")
            known = self._payloads
            self._jobs.start(self, lambda job: known or _payloads(shown, job), self._show_decoded, self._clear)
        else:
            self.steps.hide()
            self.part.hide()
            self._page_through(shown.content, shown.subject, shown.marked[0])

    def _take_payloads(self, found: list[Payload]) -> None:
        if self._payloads is None:
            self._payloads, deepest = found, max(range(len(found)), key=lambda at: len(found[at].steps))
            self.part.offer("Payload", len(found), deepest)
            self.part.hide()
            if (
                any("HTTP" not in step.name and "WebSocket" not in step.name for step in found[deepest].steps)
                or not found[deepest].steps
            ):
                self.retitle(self.decoded, "Decoded •")
                hint = found[deepest].describe() if found[deepest].steps else "DNS"
                self.tabs.setTabToolTip(self.pages.indexOf(self.decoded), tooltip(hint))

    def _show_decoded(self, found: list[Payload]) -> None:
        self._take_payloads(found)
        self.part.setVisible(len(found) > 1)
        self._show_payload(self.part.index)

    def _say_steps(self, steps: str, flaw: str | None = None) -> None:
        self.steps.say(f"{steps}. {sentence(flaw)}." if flaw else steps, theme.YELLOW if flaw else theme.MUTED)
        self.steps.setVisible(bool(steps))

    def _show_payload(self, index: int) -> None:
        if self._payloads and self._shown:
            payload = self._payloads[index]
            self._say_steps(payload.describe() if payload.steps else "DNS, each message as a line", payload.flaw)
            self._page_through(Content.of(payload.data), f"{self._shown.subject} decoded", 0)

    def _show_image(self, found: tuple[Content, str, imaging.Picture]) -> None:
        content, steps, picture = found
        self._pictured = content
        self.image.show_picture(picture)
        self._say_steps(steps)
        self.extent.say(f"{picture.format}, {picture.width:,} × {picture.height:,}", theme.MUTED)
        self.keep.offer(content, f"{self._name} image")

    def _page_through(self, content: Content, subject: str, offset: int) -> None:
        self._paged = content
        said = self._shown.utterance if self._shown and content is self._shown.content else None
        self.keep.offer(content, f"{self._name} {subject}", "fields written out" * bool(said and said.is_written_out))
        self.pager.offer("Page", -(-content.size // dump.PAGE_BYTES), offset // dump.PAGE_BYTES)
        self._load(self.pager.index, choose_tab=not self._tab_is_chosen)

    def _load(self, page: int, choose_tab: bool = False) -> None:
        content, start = self._paged, page * dump.PAGE_BYTES

        def loaded(runs: list[dump.Run]) -> None:
            assert self._shown
            marked, is_binary = self._shown.marked, dump.looks_binary(runs)
            if choose_tab and marked[0] == marked[1] and not start and runs and imaging.format_of(runs[0].data or b""):
                self._switch(self.image)
                self._refresh()
                return
            if choose_tab:
                self._switch(self.hex if is_binary else self.text)
            self._describe(runs)
            if isinstance(view := self.pages.currentWidget(), DumpView):
                self.decoded.in_hex, view.empty, self.keep.near = is_binary, "Empty", start
                view.show_blocks([dump.Block(runs)], (0, 0) if view is self.decoded else marked)

        self._jobs.start(self, lambda _: dump.read_runs(content, start, start + dump.PAGE_BYTES), loaded, self._clear)

    def _describe(self, runs: list[dump.Run]) -> None:
        size, unknown = self._paged.size, sum(run.end - run.start for run in runs if run.data is None)
        redacted = sum(run.end - run.start for run in runs if run.redacted)
        unknown -= redacted
        words = [f"{total:,} {why}" for total, why in ((unknown, "unknown"), (redacted, "redacted")) if total]
        lacking = f" ({', '.join(words)})" if words else ""
        if size > dump.PAGE_BYTES:
            text = f"Bytes {runs[0].start:,}–{runs[-1].end - 1:,}{lacking} of {size:,}"
        else:
            text = count(size, "byte") + lacking
        self.extent.say(text, theme.YELLOW if unknown else theme.REDACTED if redacted else theme.MUTED)
