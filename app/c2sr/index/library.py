"""The contents behind an index, each from the cheapest source that gives it exactly.

First come the rows. What they cannot tell comes from the whole model while a trace is small, and otherwise from
another pass, which may take as long as indexing did.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from c2sr.errors import Error
from c2sr.index import rows
from c2sr.index.apart import run_apart
from c2sr.index.bulk import Bulk
from c2sr.index.columns import Column
from c2sr.index.excerpts import (
    Excerpt,
    PathContents,
    contents_of,
    every_version,
    excerpt_of,
    pass_for_events,
    pass_for_path,
)
from c2sr.index.indexer import Focus, run_passes
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.index.tables import Mark
from c2sr.index.zones import Zones
from c2sr.model.builder import build
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Image, Message, Resource
from c2sr.model.history import History, Origin
from c2sr.model.keyless import why_no_keys
from c2sr.model.layers import Layers, peel
from c2sr.model.model import Model
from c2sr.model.versions import PathVersion
from c2sr.syscalls.table import BY_NAME, SYSCALLS, Family
from c2sr.trace.frames import Progress

MAX_SMALL_RECORDS = 400_000  # the whole model takes about 2 kB and 30 microseconds for each
MAX_MESSAGES = 200_000  # of one conversation
_PROGRESS_STEP = 256
_KEPT_PATHS = 8
_TAKES = [call.number for call in BY_NAME.values() if call.family in (Family.READ, Family.RECEIVE)]
_SINGLE = [c.number for c in SYSCALLS if c.family in (Family.SEND, Family.RECEIVE) and "messages" not in c.positions]
_WAIT_SECONDS = 0.05


class NeedsPass(Error):
    """The answer takes another pass over a large trace. Ask again with `patient` to get it."""

    def __init__(self) -> None:
        super().__init__("this takes another pass over the trace, which lasts about as long as indexing it did")


def _quiet(_: float) -> None:
    pass


class Library:
    """It may be used from several threads. `progress` may raise Cancelled."""

    def __init__(self, model: Skeleton, order: Order, settled: Callable[[], None] = lambda: None) -> None:
        """`settled` is called now and then while objects are made that will stay."""
        self.model, self.order, self._settled = model, order, settled
        self._index, self._trace, self._columns = model.index, model.index.trace, model.columns
        self._form = model.columns.form
        self._whole: Model | None = None
        self._building = threading.Lock()
        self._excerpts: dict[int, Excerpt] = {}
        self._paths: dict[Resource, PathContents] = {}
        self._hashes: dict[int, str | None] = {}
        self._keyless: dict[object, str] = {}
        self._last_rows: tuple[Resource, Column] | None = None

    @property
    def is_small(self) -> bool:
        """Whether everything can be had without a pass."""
        return self._whole is not None or (self._trace.records <= MAX_SMALL_RECORDS and self._trace.loadable)

    def whole(self, progress: Progress = _quiet) -> Model:
        """Its events are other objects than the skeleton's, with the same rows and ids. Raises Error if too large."""

        def report(share: float) -> None:
            self._settled()
            progress(share)

        while not self._building.acquire(timeout=_WAIT_SECONDS):
            progress(0)
        try:
            if self._whole is None:
                self._trace.load(lambda share: report(0.3 * share))
                self._whole = build(self._trace, lambda share: report(0.3 + 0.7 * share))
                self._settled()
            return self._whole
        finally:
            self._building.release()

    def find(self, name: str) -> Resource:
        """As `Model.resource`. Only a path that is not a resource's own name needs the file tree."""
        resources = self.model.resources
        if found := self.model.find_resource(name) or next((r for r in resources if r.title == name), None):
            return found
        model = self.whole() if self.is_small else run_passes(self._trace, Focus)[0].model
        return resources[model.resource(name).index]

    def rows_of(self, resource: Resource) -> Column:
        if (last := self._last_rows) is None or last[0] is not resource:
            last = self._last_rows = resource, self.order.rows_of(self.order.of_resource(resource.index))
        return last[1]

    def excerpts(self, wanted: Iterable[int], progress: Progress = _quiet, patient: bool = True) -> dict[int, Excerpt]:
        """By row: what these events moved or ran, where their rows do not say."""
        if not (wanted := list(wanted)):
            return {}
        if self.is_small:
            events = self.whole(progress).events
            return {row: excerpt_of(events[row]) for row in wanted}
        if missing := [row for row in wanted if row not in self._excerpts]:
            if not patient:
                raise NeedsPass
            packed = np.array(missing, np.int32).tobytes()
            self._excerpts.update(run_apart(self._trace, pass_for_events, packed, progress=progress))
        return {row: self._excerpts[row] for row in wanted}

    def is_elsewhere(self, wanted: Column) -> np.ndarray:
        """Which of these rows have data that only `excerpts` can give."""
        found: np.ndarray = self._form[wanted] & rows.DATA == rows.ELSEWHERE
        return found

    def data(self, row: int, progress: Progress = _quiet, patient: bool = True) -> Content | None:
        """The bytes that an event read or wrote."""
        if self._form[row] & rows.DATA == rows.ELSEWHERE:
            return self.excerpts([row], progress, patient)[row].data
        return self.model.at(row).data

    def program(self, image: Image, progress: Progress = _quiet, patient: bool = True) -> Content | None:
        """The file that it ran, as it was then."""
        if blob := self._index.blob(self._index.tables.images[image.index].content):
            return Content.of(blob)
        if image.event is None:
            return None
        row = self.model.row_of(image.event.id)
        return self.excerpts([row], progress, patient)[row].program

    def program_sha256(self, image: Image, progress: Progress = _quiet, patient: bool = True) -> str | None:
        """None unless all of it was recorded."""
        number = self._index.tables.images[image.index].content
        if not number or number not in self._hashes:
            program = self.program(image, progress, patient)
            digest = program.sha256() if program and program.size else None
            return self._hashes.setdefault(number, digest) if number else digest
        return self._hashes[number]

    def path(self, resource: Resource, progress: Progress = _quiet, patient: bool = True) -> PathContents:
        """What a random-access resource held."""
        row = self._index.tables.resources[resource.index]
        if not row.marks & Mark.MET:
            return PathContents([], None, f"{resource.name} did not exist while the recording looked")
        if blob := self._index.blob(row.content):
            history = History(0, Origin.FOUND, blob.size)
            history.learn(0, 0, Content.of(blob))
            return PathContents([PathVersion(0, 0, Origin.FOUND, history)])
        if self.is_small:
            whole = self.whole(progress)
            return contents_of(whole, whole.resources[resource.index])
        if (found := self._paths.get(resource)) is None:
            if not patient:
                raise NeedsPass
            own = self.rows_of(resource).tobytes()
            (found,) = run_apart(self._trace, pass_for_path, resource.index, resource.name, own, progress=progress)
            self._paths = dict([*self._paths.items(), (resource, found)][-_KEPT_PATHS:])
        return found

    def every_version(self, resource: Resource, progress: Progress = _quiet) -> PathContents:
        """As `path`, with none left out. Any pass runs in this process."""
        try:
            if not (found := self.path(resource, progress, patient=False)).numbers:
                return found
        except NeedsPass:
            pass
        return every_version(self._trace, progress, resource.index, resource.name, self.rows_of(resource).tobytes())

    def batches(self, resource: Resource, messages: int, most: int) -> list[range]:
        """Its conversations' numbers, in runs of up to `most` that have about so many messages, or of one."""
        own, total = self.rows_of(resource), len(self.model.talks(resource))
        numbers = self._columns.conversation[own[self._form[own] & rows.MESSAGE != 0]]
        ends = np.cumsum(np.bincount(numbers[numbers > 0], minlength=total + 1))
        found, first = [], 1
        while first <= total:
            end = int(np.searchsorted(ends, ends[first - 1] + messages, side="right"))
            found.append(range(first, min(max(end, first + 1), first + most, total + 1)))
            first = found[-1].stop
        return found

    def conversations(
        self,
        resource: Resource,
        numbers: Sequence[int],
        progress: Progress = _quiet,
        patient: bool = True,
        limit: int = MAX_MESSAGES,
    ) -> list[Conversation]:
        """With their messages, whose events are the skeleton's. One with more than `limit` is cut off there,
        which shows in that its messages add up to less than `sent` or `received`."""
        talks = {n: replace(talk, messages=[]) for n in numbers if (talk := self.model.conversation(resource, n))}
        positions = {(number, sent): 0 for number in talks for sent in (False, True)}
        for event_row, said in self._said(resource, list(talks), progress, patient, limit):
            talk = talks.get(said[0])
            if talk is not None and len(talk.messages) < limit:
                number, sent, data, peeked = said
                talk.messages.append(
                    Message(self.model.at(event_row), talk, sent, positions[number, sent], data, peeked)
                )
                positions[number, sent] += data.size * (not peeked)
        self._note_ends(resource, talks)
        return list(talks.values())

    def _note_ends(self, resource: Resource, talks: dict[int, Conversation]) -> None:
        """The reads that found the other side gone."""
        own, columns = self.rows_of(resource), self._columns
        own = own[(columns.result[own] == 0) & (self._form[own] & (rows.RESULT | rows.MESSAGE) == rows.RESULT)]
        own = own[np.isin(columns.call[own], _TAKES) & np.isin(columns.conversation[own], list(talks))]
        for row in own.tolist():
            talk = talks[int(columns.conversation[row])]
            if not talk.ended and not talk.datagrams and (event := self.model.at(row)).value("size", 1):
                talk.ended = event

    def layers(self, talk: Conversation) -> Layers:
        """Of a conversation with its messages."""
        return peel(talk, self.model.keys, self._why_no_keys)

    def _why_no_keys(self, image: Image) -> str:
        content = self._index.tables.images[image.index].content
        if (key := (content, image.name, image.event and image.event.call.name)) not in self._keyless:
            blob = self._index.blob(content)
            self._keyless[key] = why_no_keys(self.model.header, image, Content.of(blob) if blob else None)
        return self._keyless[key]

    def untold(self, resource: Resource) -> list[int]:
        """The rows for whose messages `conversations` needs `excerpts`."""
        own = self.rows_of(resource)
        own = own[self.is_elsewhere(own) & (self._form[own] & rows.MESSAGE != 0)]
        logged = self._logged(own[self._speak_once(own)])
        return [row for row in own.tolist() if row not in logged]

    def _speak_once(self, wanted: Column) -> np.ndarray:
        """Which of these calls have one message, in the conversation that their row names."""
        found: np.ndarray = np.isin(self._columns.call[wanted], _SINGLE) & (self._columns.conversation[wanted] > 0)
        return found

    def _logged(self, wanted: Column) -> dict[int, bytes]:
        """By row, for those of such calls whose record has their bytes after all."""
        if not len(wanted):
            return {}
        bulk = Bulk(self._index)
        return {row: pieces[0] for row in wanted.tolist() if (pieces := bulk.plain_pieces(row))}

    def _said(
        self, resource: Resource, numbers: list[int], progress: Progress, patient: bool, limit: int
    ) -> Iterator[tuple[int, tuple[int, bool, Content, bool]]]:
        """Each message's row, with its conversation's number, its direction, its bytes and whether it only peeked."""
        own = self.rows_of(resource)
        own = own[self._form[own] & rows.MESSAGE != 0]
        # A call whose row does not say all may have spoken in any conversation.
        elsewhere = self.is_elsewhere(own)
        anywhere = elsewhere & ~self._speak_once(own)
        plain = ~anywhere & np.isin(self._columns.conversation[own], numbers)
        within = np.cumsum(plain, dtype=np.int32) <= min(limit * len(numbers), len(own))
        own, elsewhere, anywhere = (each[(plain | anywhere) & within] for each in (own, elsewhere, anywhere))
        logged = self._logged(own[elsewhere & ~anywhere])
        excerpts = self.excerpts([row for row in own[elsewhere].tolist() if row not in logged], progress, patient)
        for step, row in enumerate(own.tolist()):
            if step % _PROGRESS_STEP == 0:
                progress(step / len(own))
            if row in logged:
                sent, peeked = self.model.at(row).family == Family.SEND, bool(self._form[row] & rows.PEEKED)
                yield row, (int(self._columns.conversation[row]), sent, Content.of(logged[row]), peeked)
            elif row in excerpts:
                yield from ((row, said[1:]) for said in excerpts[row].messages if said.resource == resource.index)
            else:
                _, messages = self.model.moved(self.model.at(row), row)
                yield from ((row, (m.conversation.number, m.sent, m.data, m.peeked)) for m in messages)

    def zones(self, resource: Resource) -> Zones:
        """Each is worked out when it is asked for."""
        own = self.rows_of(resource)
        return Zones(self.model, own[self._form[own] & rows.ZONE != 0])
