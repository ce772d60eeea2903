"""All that is known of one event or one process, as lines, each with the filter that finds more like it.

These read records and contents, which may take a while. The text is the trace's own: escape it to show it.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from c2sr.clock import Clock
from c2sr.index import phrases, rows
from c2sr.index.library import Library, NeedsPass
from c2sr.index.skeleton import Skeleton
from c2sr.model.content import Content
from c2sr.model.decoded import arguments_of, recorder_notes
from c2sr.model.entities import Event, Image, Process, Resource
from c2sr.model.summary import ending_text, result_text
from c2sr.syscalls.arguments import error_meaning
from c2sr.syscalls.table import Capture, Family
from c2sr.text import command_line, count, decode, duration
from c2sr.trace.entries import Gap
from c2sr.trace.frames import Progress

DATA_BYTES = 256
_FILTERED_BYTES = 40
_LISTED_GAPS = 20
_LONGEST_PATH = 4096


class Tone(Enum):
    PLAIN = auto()
    HEADING = auto()
    REMARK = auto()  # c2sr's words, where the trace's would stand
    ERROR = auto()
    WARNING = auto()
    PENDING = auto()  # it takes a pass


class Line(NamedTuple):
    name: str
    text: str = ""
    test: str = ""
    tone: Tone = Tone.PLAIN
    is_part: bool = False  # of the line above


class GapFinder:
    def __init__(self, gaps: list[Gap]) -> None:
        self._gaps = gaps
        self._first, self._last, self._pid = (
            np.array([getattr(gap, name) for gap in gaps], np.uint64) for name in ("first", "last", "pid")
        )

    def covering(self, event: Event) -> list[Gap]:
        own = (self._pid == 0) | (self._pid == event.process.pid)
        found = np.flatnonzero((self._first <= event.id) & (event.id <= self._last) & own)
        return [self._gaps[at] for at in found[:_LISTED_GAPS].tolist()]


def _heading(title: str) -> Line:
    return Line(title, tone=Tone.HEADING)


def _result(event: Event) -> Line:
    test, meaning = phrases.on_result(event.result), error_meaning(event.result)
    if event.family == Family.EXIT or event.result is None:
        return Line(
            "result", "it does not return" if event.family == Family.EXIT else "not recorded", test, Tone.REMARK
        )
    if meaning:
        return Line("result", f"{result_text(event)}: {meaning}", test, Tone.ERROR)
    return Line("result", result_text(event), test)


def _duration(nanoseconds: int) -> Line:
    if nanoseconds <= 0:
        return Line("duration", "not measured", tone=Tone.REMARK)
    return Line("duration", f"{nanoseconds / 1000:.1f} µs" if nanoseconds < 10**6 else duration(nanoseconds))


def _arguments(event: Event, clock: Clock, with_lists: bool) -> Iterator[Line]:
    kinds = {argument.name: argument.capture for argument in event.call.arguments}
    for name, text, parts in arguments_of(event, Clock(clock.zone).moment):
        kind, test = kinds.get(name), f"call == {event.call.name}"
        if kind == Capture.STRINGS and not with_lists:
            yield Line(name, f"{text}, as above", test, Tone.REMARK)
            continue
        if kind in (Capture.PATH, Capture.FD, Capture.SOURCE, Capture.ADDRESS_IN) and event.resource:
            other = event.source if name in ("old", "source") else None
            test = phrases.on_resource(other or event.resource)
        yield Line(name, text, test)
        for part in parts:
            yield Line(part.name, part.text, phrases.equals(name, part.text) if name == "argv" else test, is_part=True)


def _subject(model: Skeleton, event: Event) -> Iterator[Line]:
    if resource := event.resource:
        yield Line("resource", resource.name, phrases.on_resource(resource))
        if resource.label:
            yield Line("host", resource.label, phrases.equals("resource", resource.title))
        yield Line("kind", resource.kind, f"kind == {resource.kind}")
        if talk := event.conversation:
            test = f"{phrases.equals('resource', resource.name)} and conversation == {talk.number}"
            yield Line("conversation", str(talk.number), test)
            ends = ("local", talk.local), ("remote", talk.remote)
            yield from (Line(name, str(end), test, is_part=True) for name, end in ends if end and end.is_internet)
    if event.source:
        yield Line("source", event.source.name, phrases.equals("source", event.source.name))
    if event.offset is not None:
        yield Line("offset", f"{event.offset:,}")
    for lookup in model.lookups(event):
        yield Line("dns", str(lookup), phrases.equals("dns.name", lookup.name))


def _data_lines(data: Content) -> Iterator[Line]:
    unknown, head = sum(end - start for start, end in data.unknown()), data.head(DATA_BYTES)
    size = count(data.size, "byte") + f", of which {unknown:,} are {data.lack()}" * bool(unknown)
    yield Line("size", size, tone=Tone.WARNING if unknown else Tone.PLAIN)
    if head:
        test = f"data contains {phrases.literal(head[:_FILTERED_BYTES], quoted=True)}"
        is_text = sum(not (c.isprintable() or c in "\t\r\n") for c in decode(head)) * 10 <= len(head)
        name = "bytes" if len(head) == data.size else f"first {len(head)}"
        yield Line(name, decode(head) if is_text else head.hex(" "), test)


class Details:
    """Unless `patient`, what would take a pass over the trace is left out, with a line that says so."""

    def __init__(self, library: Library, clock: Clock, progress: Progress, patient: bool) -> None:
        self._library, self._model, self._clock = library, library.model, clock
        self._progress, self._patient = progress, patient

    def of_event(self, event: Event, gaps: list[Gap], with_process: bool = False) -> Iterator[Line]:
        model, record, row = self._model, event.record, self._model.row_of(event.id)
        if with_process:
            yield from self.of_process(event.process, event.image)
        yield _heading("Call")
        yield Line("call", event.call.name, f"call == {event.call.name}")
        yield _result(event)
        yield from (Line("gap", gap.message, tone=Tone.WARNING) for gap in gaps)
        yield from _subject(model, event)
        if event.call.arguments or event.family in (Family.OTHER, Family.UNSUPPORTED, Family.WAIT):
            yield _heading("Arguments")
            yield from _arguments(event, self._clock, with_lists=not (with_process and event.image.event is event))
        if model.columns.form[row] & rows.DATA:
            yield _heading("Data")
            try:
                data = self._library.data(row, self._progress, self._patient)
                yield from _data_lines(data) if data else ()
            except NeedsPass:
                yield Line("bytes", "not read yet", tone=Tone.PENDING)
        yield _heading("Event")
        yield Line("id", str(event.id), f"id == {event.id}")
        yield Line("time", self._clock.moment(event.time), f"time >= {event.time}")
        yield _duration(record.duration)
        yield Line("process", str(record.pid or "unknown"), f"pid == {record.pid}")
        yield Line("thread", str(record.tid or "unknown"), f"tid == {record.tid}")
        yield Line(
            "program", decode(event.image.path) or event.image.name, phrases.equals("process.name", event.image.name)
        )
        yield from (Line("recorder", note, tone=Tone.REMARK) for note in recorder_notes(event))

    def of_process(self, process: Process, image: Image) -> Iterator[Line]:
        tables, parent = self._model.index.tables, process.parent
        own, started = tables.processes[process.index], tables.images[image.index]
        yield _heading("Process")
        yield Line("pid", str(process.pid or "unknown"), f"pid == {process.pid}")
        yield Line("program", decode(image.path) or image.name, phrases.equals("process.name", image.name))
        yield Line("command", command_line(image.argv))
        if started.process != process.index:
            yield Line("", "It goes on with its parent's program, and has that one's arguments", tone=Tone.REMARK)
        if parent:
            name = process.started.image.name if process.started else parent.image.name
            yield Line("parent", f"{name} {parent.pid or '?'}", f"pid == {parent.pid}")
        else:
            yield Line("parent", "not recorded", tone=Tone.REMARK)
        first = started.uid if started.process == process.index else own.uid
        users = ["unknown" if uid is None else str(uid) for uid in dict.fromkeys((first, own.uid))]
        yield Line("user id", ", in the end ".join(users))
        yield Line(
            "folder", decode(image.folder), f"resource contains {phrases.literal(image.folder[-_LONGEST_PATH:])}"
        )
        ending = Tone.REMARK if process.status is None else Tone.ERROR if process.status else Tone.PLAIN
        yield Line("ending", ending_text(process), tone=ending)
        try:
            digest = self._library.program_sha256(image, self._progress, self._patient)
            unknown = Line("SHA-256", "unknown: the program is not stored whole", tone=Tone.WARNING)
            yield Line("SHA-256", digest, f"call in {{execve, execveat}} and sha256 == {digest}") if digest else unknown
        except NeedsPass:
            yield Line("SHA-256", "not worked out yet", tone=Tone.PENDING)
        yield Line("arguments", str(len(image.argv)), tone=Tone.REMARK)
        yield from (Line(str(n), decode(w), phrases.equals("argv", w), is_part=True) for n, w in enumerate(image.argv))
        variables = image.env
        is_known = not self._model.header.imported or variables
        yield Line("environment", count(len(variables), "variable") if is_known else "not in the log", tone=Tone.REMARK)
        yield from (Line(str(n), decode(variable), is_part=True) for n, variable in enumerate(variables))

    def of_resource(self, resource: Resource) -> Iterator[Line]:
        row = self._model.index.tables.resources[resource.index]
        yield _heading("Resource")
        yield Line("name", resource.name, phrases.on_resource(resource))
        if resource.label:
            yield Line("host", resource.label, phrases.equals("resource", resource.title))
        yield Line("kind", resource.kind, f"kind == {resource.kind}")
        yield Line("holds", row.summary)
        yield Line("events", f"{row.events:,}", phrases.on_resource(resource))
