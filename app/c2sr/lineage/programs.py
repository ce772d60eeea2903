"""A program's own text: its file, its libraries and its modules. Bytes that stand there need no other source."""

import posixpath

import numpy as np

from c2sr.lineage import matching
from c2sr.lineage.moves import Ledger
from c2sr.lineage.spans import Spans, distinct, numbers
from c2sr.lineage.views import Coding, View
from c2sr.model.content import Content
from c2sr.text import decode
from c2sr.trace.entries import Snapshot

MAX_TEXT_BYTES = 128 << 20  # the smallest files first


class ProgramTexts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._model = ledger, ledger.model
        self._snapshots: dict[tuple[int, int], Snapshot] | None = None
        self._files: dict[int, list[Content]] = {}
        self._views: dict[object, View] = {}

    def _loaded(self, path: bytes, identity: tuple[int, int] | None) -> Content | None:
        ledger, trace = self._ledger, self._model.index.trace
        if (resource := self._model.find_resource(decode(posixpath.normpath(path)))) and (
            content := ledger.only_content(resource)
        ):
            return content
        if self._snapshots is None:
            self._snapshots = {each.stat.identity: each for each in trace.peek_at(Snapshot)}
        snapshot = self._snapshots.get(identity) if identity else None
        return Content.of(blob) if snapshot and (blob := trace.blob(snapshot.chunks, snapshot.size)) else None

    def _contents(self, image: int) -> list[Content]:
        ledger, event = self._ledger, self._model.images[image].event
        used = distinct(ledger.takes.resource[ledger.takes.image == image])
        found = [ledger.only_content(self._model.resources[each]) for each in used[ledger.is_program_text[used]]]
        if (blob := self._model.index.blob(ledger.tables.images[image].content)) and blob.read(0, 2) != b"#!":
            found.append(Content.of(blob))
        for note in event.record.loaded if event else ():
            found.append(self._loaded(note.part(0) or b"", status.identity if (status := note.stat()) else None))
        files = {each.blob.keys: each for each in found if each and each.blob}
        if blob and image in ledger.takes.image[ledger.made_programs]:
            files.pop(blob.keys, None)
        contents = sorted(files.values(), key=lambda each: each.size)
        return contents[: int(np.searchsorted(np.cumsum([each.size for each in contents]), MAX_TEXT_BYTES))]

    def _view(self, content: Content) -> View:
        if (key := content.blob and content.blob.keys) not in self._views:
            if sum(len(each.data) for each in self._views.values()) > 2 * MAX_TEXT_BYTES:
                self._views.clear()
            whole = Spans.of(0, content.size)
            self._views[key] = View(content.read(), numbers([0, content.size]), Coding(whole, whole))
        return self._views[key]

    def within(self, image: int, view: View, spans: Spans) -> Spans:
        """What of these is the program's text."""
        if not len(spans):
            return spans
        if image not in self._files:
            self._files[image] = self._contents(image)
        own, found = spans.merged().meet(view.stretches)[0].tagged(1), []
        for text in map(self._view, self._files[image]):
            self._ledger.progress(0)
            found.append(matching.outputs(matching.find(view, own, text, text.coding.inner)[0]))
        return spans & Spans.joined(found)
