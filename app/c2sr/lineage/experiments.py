"""Runs one recorded program again in the sandbox, with some of its input changed, and gives what it wrote."""

import contextlib
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from c2sr.errors import Error
from c2sr.index.index import Index
from c2sr.index.library import Library
from c2sr.index.order import Order
from c2sr.index.rows import ZONE
from c2sr.index.skeleton import Skeleton
from c2sr.index.traffic import Traffic
from c2sr.lineage.changes import changed
from c2sr.lineage.moves import Ledger, move_of, place_in
from c2sr.lineage.sides import Side
from c2sr.lineage.spans import Numbers, groups, numbers
from c2sr.lineage.views import View
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Medium
from c2sr.model.files import is_generated
from c2sr.model.timelines import timing_value
from c2sr.model.web import decode
from c2sr.reconstruct.casting import scene_in
from c2sr.reconstruct.moments import Moments
from c2sr.reconstruct.pins import Pins
from c2sr.reconstruct.projection import Projection
from c2sr.reconstruct.scene import SceneOrder
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.staging import Staged
from c2sr.reconstruct.supervisor import Setting, run_attempt
from c2sr.syscalls.structs import strings
from c2sr.text import count
from c2sr.trace.entries import Ending

MAX_CALLS = 200_000  # of the program
MAX_OUTPUTS = 64
_MAX_DRAWS = 1000  # the latest, whose values are compared
_PATIENCE, _LEAST_SECONDS = 5, 2.0  # a changed run may take so many times as long as the control run
_PIPE = re.compile(r"pipe:[0-9]+")
OutputKey = tuple[int, str, int]  # a descriptor, a name, and how many such came before


@dataclass(eq=False)
class Input:
    """One channel's bytes: as they were read, or the plaintext of TLS."""

    view: View
    moves: Numbers
    title: str
    is_arguments: bool = False

    def changed(self, variant: int) -> bytes:
        if not self.is_arguments:
            return changed(self.view.data, variant)
        return b"\0".join(changed(word, variant) for word in self.view.data.split(b"\0"))


Changes = dict[Input, bytes]


def outputs_of(ledger: Ledger, process: int, image: int) -> dict[OutputKey, Numbers]:
    """By keys that are the same in each run."""
    gives, moves, seen = ledger.gives, ledger.outputs_of(process, image), Counter[tuple[int, str]]()
    found: dict[OutputKey, Numbers] = {}
    for _, at in sorted(groups(gives.channel[moves]), key=lambda group: group[1][0]):
        event = ledger.model.at(int(gives.row[moves[at[0]]]))
        key = event.value("fd", -1), _PIPE.sub("pipe", event.resource.name if event.resource else "")
        found[*key, seen[key]] = moves[at]
        seen[key] += 1
    return found


def layer(side: Side, steps: tuple[str, ...]) -> View | None:
    if steps:
        side.decode()
    return next((view for view in side.root.every() if view.steps == steps), None)


class Outcome(NamedTuple):
    ending: str  # in words
    complaints: int  # the bytes written to standard error
    outputs: dict[OutputKey, bytes]
    draws: tuple[object, ...] = ()  # the clock values and random numbers that it got before its last wanted write


def _draws(ledger: Ledger, process: int, until: int) -> tuple[object, ...]:
    model, rows = ledger.model, np.asarray(ledger.library.order.of_process(process))
    rows = rows[(rows < until) & (model.columns.form[rows] & ZONE != 0)]
    return len(rows), *(timing_value(model.at(row)) for row in rows[-_MAX_DRAWS:].tolist())


class _Interrupt(threading.Event):
    """Lets the supervisor's loop hear of a query's end."""

    def __init__(self, tick: Callable[[float], None]) -> None:
        super().__init__()
        self._tick = tick

    def is_set(self) -> bool:
        self._tick(0)
        return False


class Experiment:
    """Raises Error if the program cannot be run."""

    def __init__(self, ledger: Ledger, process: int, image: int) -> None:
        self._ledger, model, row = ledger, ledger.model, ledger.tables.processes[process]
        if (start := model.images[image].event) is None:
            raise Error("the program's start is not recorded")
        if (calls := len(ledger.library.order.of_process(process))) > MAX_CALLS:
            raise Error(f"the program made {count(calls, 'call')}, and the limit is {MAX_CALLS:,}")
        order = SceneOrder(start.id, row.exit or row.last, None)
        # A model of its own, since it is changed for each run.
        self._scene = scene_in(model.index.trace, order, ledger.progress, indexed=lambda: model.index)
        if self._scene.is_free:
            raise Error("a browser does not run twice alike")
        self._pid, self._is_first = row.pid, start.process.index == process
        self._plain = Setting(Script(self._scene))
        self._seconds: float | None = None

    def _events(self, source: Input) -> list[Event]:
        ids = self._ledger.model.columns.id[self._ledger.takes.row[source.moves]]
        return [self._scene.model.event(id) for id in ids.tolist()]

    def _staged(self, event: Event) -> Staged | None:
        return next((each for each in self._plain.staging.entries if each.content and each.node is event.node), None)

    def why_fixed(self, source: Input) -> str:
        """Why an input cannot be changed. Empty if it can."""
        first, script = self._events(source)[0], self._plain.script
        if source.is_arguments:
            return ""
        if first.node and first.node.history:
            staged = self._staged(first)
            if is_generated(first.node.path):
                return "the kernel makes it"
            is_staged = (
                staged and staged.content and not staged.content.contradicts(first.offset or 0, first.data or Content())
            )
            return "" if is_staged else "the task writes it itself"
        talk = first.conversation
        if talk is None or talk.protocol or talk.medium == Medium.KERNEL:
            return "it is no file or stream"
        is_played = talk in script.inherited or (talk.medium == Medium.SOCKET and not script.runs_for_real(talk))
        return "" if is_played else "a part of the task writes it"

    def _pieces(self, source: Input, data: bytes) -> Iterator[tuple[Event, int, bytes]]:
        """For each call, where in its data the new bytes go. Of TLS, that is in its plaintext."""
        view, takes = source.view, self._ledger.takes
        last = view.addresses(view.coding.inner.tagged())
        last = last[np.searchsorted(last.tag, np.arange(len(view.coding.inner)), "right") - 1]
        ids = self._ledger.model.columns.id[takes.row[move_of(last.start)]].tolist()
        places = place_in(last.start) * (view.parent is None)
        for (start, end), id, place in zip(view.coding.inner, ids, places.tolist(), strict=True):
            if data[start:end] != view.data[start:end]:
                yield self._scene.model.event(id), place, data[start:end]

    def _change_model(self, source: Input, data: bytes, undo: contextlib.ExitStack) -> None:
        image = self._scene.start.image
        if source.is_arguments:
            for words, part in ((image.argv, slice(len(image.argv))), (image.env, slice(len(image.argv), None))):
                undo.callback(words.__setitem__, slice(None), list(words))
                words[:] = strings(data)[part]
            return
        for event, place, piece in self._pieces(source, data):
            for message in event.messages[:1]:
                undo.callback(message.data.put, 0, message.data.slice())
                message.data.put(place, Content.of(piece[: message.data.size - place]))

    def _change_plaintext(self, script: Script, source: Input, data: bytes) -> None:
        new = {event: piece for event, _, piece in self._pieces(source, data)}
        talk: Conversation | None = self._events(source)[0].conversation
        if talk and (lifted := script.lifting.of(talk)) and lifted.plain:
            for message in lifted.plain.messages:
                if not message.sent and message.event in new:
                    message.data.put(0, Content.of(new[message.event]))
            lifted.web = lifted.web and decode(lifted.plain, True if lifted.said_goodbye else None)
            vars(lifted).pop("received", None)

    def _change_file(self, setting: Setting, source: Input, data: bytes) -> None:
        staging, contents = setting.staging, dict[object, Content]()
        for event, place, piece in self._pieces(source, data):
            if (staged := self._staged(event)) and staged.content:
                contents.setdefault(event.node, staged.content.slice()).put(
                    (event.offset or 0) + place, Content.of(piece)
                )
        staging.entries = [replace(each, content=contents.get(each.node, each.content)) for each in staging.entries]
        staging.by_path = {b"/" + each.path: each for each in staging.entries}

    def _setting(self, changes: Changes, undo: contextlib.ExitStack) -> Setting:
        files = {source for source in changes if self._ledger.takes.channel[source.moves[0]] < 0}
        for source, data in changes.items():
            if source not in files and source.view.parent is None:
                self._change_model(source, data, undo)
        script = Script(self._scene)
        for source, data in changes.items():
            if source.view.parent:
                self._change_plaintext(script, source, data)
        setting = Setting(script, self._seconds, cancel=_Interrupt(self._ledger.progress))
        for source in files:
            self._change_file(setting, source, changes[source])
        return setting

    def run(self, changes: Changes, wanted: dict[OutputKey, tuple[str, ...]]) -> Outcome:
        """`wanted` says under which encodings each output is to be taken."""
        started = time.monotonic()
        with contextlib.ExitStack() as undo:
            setting = self._setting(changes, undo)
            kind = Moments if self._scene.clients else Projection
            trace = run_attempt(setting, kind(setting.script, "order", {}, Pins({})))
        self._seconds = self._seconds or max(_PATIENCE * (time.monotonic() - started), _LEAST_SECONDS)
        try:
            model = Skeleton(Index(trace))
            library = Library(model, Order(model.index))
            return self._outcome(
                Ledger(library, self._ledger.progress), Traffic(library), trace.of_type(Ending), wanted
            )
        finally:
            os.ftruncate(trace.file.fd, 0)

    def _outcome(
        self, ledger: Ledger, traffic: Traffic, endings: list[Ending], wanted: dict[OutputKey, tuple[str, ...]]
    ) -> Outcome:
        tables, stopped = ledger.tables, "".join(each.stopped for each in endings)
        image = next((n for n, each in enumerate(tables.images) if each.event is not None), -1)
        process = 0 if self._is_first else next((n for n, p in enumerate(tables.processes) if p.pid == self._pid), -1)
        if process < 0 or image < 0:
            return Outcome("did not get as far", 0, {})
        row, outputs = tables.processes[process], outputs_of(ledger, process, image)
        status = endings[0].status if endings and row.status is None and not stopped and not process else row.status
        signal = row.signal or (status - 128 if status and status > 128 and row.exit is None else 0)
        ending = (
            f"was killed by signal {signal}" if signal else "did not end" if status is None else f"exited with {status}"
        )
        sides = {key: Side(ledger, traffic, ledger.gives, outputs[key], 0) for key in wanted if key in outputs}
        data = {key: view.data for key, side in sides.items() if (view := layer(side, wanted[key]))}
        complaints = ledger.gives.size[np.concatenate([numbers([]), *(m for key, m in outputs.items() if key[0] == 2)])]
        last = max((int(ledger.gives.row[outputs[key][-1]]) for key in sides), default=0)
        return Outcome(ending, int(complaints.sum()), data, _draws(ledger, process, last))
