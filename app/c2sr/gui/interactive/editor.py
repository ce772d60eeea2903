"""The dialog in which a file or a response is edited for a what-if."""

from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from c2sr.gui import theme
from c2sr.gui.widgets.forms import ask_for_path, make_default
from c2sr.gui.widgets.labels import Label, button, sentence
from c2sr.gui.widgets.panels import Panel, column, row
from c2sr.reconstruct.interactive.interaction import MAX_EDIT_BYTES
from c2sr.reconstruct.interactive.notation import from_text, to_text
from c2sr.reconstruct.interactive.originals import Original
from c2sr.text import byte_count

MAX_TYPED_BYTES = 256 << 10
_FORMS = {
    "files": ("Content", ""),
    "bodies": ("Body", "It is sent without compression or chunks, and its length is mended."),
    "responses": ("Whole response", "These very bytes are sent: no length is mended."),
}
_NOTATION = "Bytes that are not text are written as ⟦0d⟧."


class Edit(NamedTuple):
    title: str
    name: int | str
    form: str  # the field of `Interaction`
    content: bytes


class _Page(QPlainTextEdit):
    """Content that is too large to type in is only held."""

    def __init__(self, content: bytes | None) -> None:
        super().__init__()
        self.setFont(theme.monospace())
        self.setTabChangesFocus(False)
        self.take(content or b"")
        if content is None:
            self.setPlaceholderText("The recorded bytes are not all known. Type new ones, or load a file.")

    def take(self, content: bytes) -> None:
        self._large = content if len(content) > MAX_TYPED_BYTES else None
        self.setReadOnly(self._large is not None)
        self.setPlaceholderText(
            f"{byte_count(len(content))} are too many to edit here. Load a file." * self.isReadOnly()
        )
        self.setPlainText("" if self._large else to_text(content))

    def content(self) -> bytes:
        return self._large or from_text(self.toPlainText())


class Editor(QDialog):
    edited = Signal(object)

    def __init__(self, original: Original, earlier: Edit | None, parent: QWidget) -> None:
        super().__init__(parent)
        self._original, self._forms = original, list(original.forms)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("What if…")
        self.panel, self.message = Panel(), Label(wrap=True)
        for form, content in original.forms.items():
            is_earlier = earlier is not None and earlier.form == form
            self.panel.add_page(_FORMS[form][0], page := _Page(earlier.content if earlier and is_earlier else content))
            if is_earlier:
                self.panel.show_page(page)
        self.panel.pages.currentChanged.connect(self._explain)
        self.load = button("Load a file…", self._ask)
        self.keep = button("Use this", self._keep, "The recording itself is never changed", primary=True)
        title = Label(sentence(original.title), wrap=True)
        title.setFont(theme.font(bold=True))
        bottom = row(self.message, self.load, button("Cancel", self.reject), self.keep, grow=self.message, gap=8)
        self.setLayout(column(title, self.panel, bottom, grow=self.panel, margins=(12, 12, 12, 12), gap=10))
        make_default(self, self.keep)
        self.resize(820, 520)
        self._explain()

    @property
    def page(self) -> _Page:
        page = self.panel.pages.currentWidget()
        assert isinstance(page, _Page)
        return page

    @property
    def _form(self) -> str:
        return self._forms[self.panel.pages.currentIndex()]

    def _explain(self) -> None:
        self.message.say(f"{_FORMS[self._form][1]} {_NOTATION}".strip(), theme.MUTED)
        self.page.setFocus()

    def _ask(self) -> None:
        ask_for_path(self, "Load the new content", "file").fileSelected.connect(self.load_from)

    def load_from(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                content = file.read(MAX_EDIT_BYTES + 1)
        except OSError as error:
            self.message.say(f"Cannot read {path}: {error.strerror}", theme.RED)
            return
        if len(content) > MAX_EDIT_BYTES:
            self.message.say(f"{path} has more than {byte_count(MAX_EDIT_BYTES)}, which is the limit", theme.RED)
        else:
            self.page.take(content)

    def _keep(self) -> None:
        self.accept()
        self.edited.emit(Edit(self._original.title, self._original.name, self._form, self.page.content()))
