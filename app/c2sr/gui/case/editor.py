"""Writes or changes one item of the case. What is typed is saved at once, so there is nothing to lose."""

from dataclasses import replace

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QLineEdit, QPlainTextEdit, QWidget

from c2sr.case.case import MAX_TITLE_CHARACTERS, Case, Item
from c2sr.gui import theme
from c2sr.gui.case.folder import CaseFolder
from c2sr.gui.widgets.forms import form, make_default
from c2sr.gui.widgets.labels import Label, button, sentence
from c2sr.gui.widgets.panels import column, row

PAUSE_MS = 500
_TITLES = {"bookmark": "Title", "tag": "Tag", "scene": "Name", "finding": "Finding", "figure": "Title"}


class ItemEditor(QDialog):
    def __init__(self, folder: CaseFolder, item: Item, parent: QWidget) -> None:
        """An item with the number 0 is new."""
        super().__init__(parent)
        self._folder, self._item, self._number = folder, item, [item.number]
        self.setWindowTitle(item.label.capitalize() if item.number else f"New {item.kind}")
        self.title, self.text = QLineEdit(item.title, maxLength=MAX_TITLE_CHARACTERS), QPlainTextEdit(item.text)
        self.events = QLineEdit(" ".join(map(str, item.events)), placeholderText="Their ids, parted by spaces")
        self.events.setFont(theme.monospace())
        self.text.setTabChangesFocus(True)
        self.state = Label("It is saved as you type.", theme.MUTED, wrap=True)
        rows: list[tuple[str, QWidget]] = [(_TITLES[item.kind], self.title)] if item.kind in _TITLES else []
        rows += [("Text", self.text)] * (item.kind in ("note", "finding"))
        rows += [("Events", self.events)] * (item.kind not in ("scene", "figure"))
        # What has not been changed here is not written, since another process may have changed it.
        self._saved = [replace(item, title=self.title.text(), text=self.text.toPlainText())]
        self.done_button = button("Done", self.accept, primary=True)
        ending = row(self.state, self.done_button, grow=self.state)
        self.setLayout(column(form(*rows), ending, margins=(12, 12, 12, 12), gap=12))
        self.setMinimumWidth(520)
        make_default(self, self.done_button)
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._pause.timeout.connect(self._save)
        for changed in (self.title.textChanged, self.text.textChanged, self.events.textChanged):
            changed.connect(self._typed)
        folder.failed.connect(self._complain)
        folder.flushes.append(self._save)
        self.finished.connect(self._finish)

    def _typed(self) -> None:
        if not self._pause.isActive():
            self._pause.start()

    def _complain(self, message: str) -> None:
        self.state.say(f"{sentence(message)}.", theme.RED)

    def _save(self) -> None:
        words = self.events.text().replace(",", " ").split()
        is_valid = all(word.isdecimal() and len(word) < 19 for word in words)
        events = [int(word) for word in words] if is_valid else self._item.events
        item = replace(self._item, title=self.title.text(), text=self.text.toPlainText(), events=events)
        if item.kind == "finding" and item.text.strip() and not item.title.strip():
            item = replace(item, title="Untitled")
        self.state.say(*(("It is saved as you type.", theme.MUTED) if is_valid else ("Events are ids.", theme.RED)))
        numbers = self._number

        def store(case: Case) -> None:
            """The words come first, so that a wrong id cannot lose them."""
            if not numbers[0]:
                numbers[0] = case.add(replace(item, events=first_events)).number
            if (item.title, item.text) != (saved[0].title, saved[0].text):
                case.edit(numbers[0], title=item.title, text=item.text)
                saved[0] = replace(saved[0], title=item.title, text=item.text)
            if item.events != saved[0].events:
                case.edit(numbers[0], events=item.events)
                saved[0] = item

        first_events, saved = self._item.events, self._saved
        if (item.title + item.text).strip() or item.kind in ("bookmark", "figure"):
            self._folder.change(store)

    def _finish(self) -> None:
        self._pause.stop()
        self._folder.flushes.remove(self._save)
        self._save()
        self.deleteLater()
