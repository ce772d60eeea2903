"""Chooses a slice's events: those of a scene, of a process, or of ranges of time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from c2sr.errors import Error
from c2sr.index.library import Library
from c2sr.model.content import Range
from c2sr.model.entities import Event, Kind, Medium
from c2sr.model.model import Model
from c2sr.model.timelines import ended
from c2sr.reconstruct.casting import scene_in
from c2sr.reconstruct.context import Sheet
from c2sr.reconstruct.excerpt import excerpt_of
from c2sr.reconstruct.results import Verdict
from c2sr.reconstruct.scene import Scene, SceneOrder, choose_scene
from c2sr.reconstruct.script import alters, is_supplied, reads, writes
from c2sr.reconstruct.search import Options, Series
from c2sr.reconstruct.verdict import Judgement
from c2sr.saving import refuse_early
from c2sr.syscalls.table import Family
from c2sr.text import count, encode, printable
from c2sr.trace import format
from c2sr.trace.entries import Derived, Gap
from c2sr.transform.checking import Tell, check, watcher
from c2sr.transform.distil import Extra, distil, with_origins
from c2sr.transform.moments import rows_within
from c2sr.transform.shadow import ALL
from c2sr.transform.unsealing import unseal
from c2sr.transform.values import Cut, Derivation

_FEW_ATTEMPTS = 5


class _TooNarrow(Exception):
    pass


@dataclass
class _Choice:
    model: Model
    events: list[Event]
    root: Event | None
    stage: Derived
    extras: list[Extra] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    verdict: Verdict | None = None  # the parent's
    attempts: int = _FEW_ATTEMPTS


def _files_of(scene: Scene, judgement: Judgement) -> Iterator[Extra]:
    """All that the attempt looked at, with what it read."""
    found: dict[str, list[Range]] = defaultdict(list)
    for event in judgement.model.events:
        taken = event.source if event.family == Family.TRANSFER else event.resource if reads(event) else None
        for resource in filter(None, (event.resource, event.source, *(each for each, _ in event.loaded))):
            start = event.source_offset if resource is event.source else event.offset or 0
            ranges = [(start, start + event.data.size)] if resource is taken and event.data else []
            is_whole = event.family in (Family.MAP, Family.EXEC)
            if resource.kind == Kind.RANDOM_ACCESS and not is_supplied(resource.name):
                is_own = (
                    (node := event.source_node if resource is event.source else event.node)
                    and node.history
                    and node.history.modified
                )
                found[judgement.matcher.pairing.name_of(resource)] += [] if is_own else [ALL] if is_whole else ranges
    moment = scene.begin.id if scene.clients else scene.file_origin
    return (Extra(encode(name), moment, ranges) for name, ranges in found.items())


def _touched(scene: Scene, judgement: Judgement, paired: set[Event], names: set[str]) -> Iterator[Event]:
    """Of the task, with the analyst's command: what that needed."""
    talks = {event.conversation for event in paired} - {None}
    seen: set[str] = set()
    for event in scene.task:
        resource, talk = event.resource, event.conversation
        if talk and talk.medium == Medium.SOCKET:
            is_needed = talk in talks and (event.id <= scene.end.id or scene.is_free)
        elif resource and resource.kind == Kind.RANDOM_ACCESS:
            is_needed = resource.name in names and (event.id <= scene.end.id or resource.name not in seen)
            seen.add(resource.name)
        else:
            is_needed = scene.begin.id <= event.id <= scene.end.id and not scene.is_free
        if is_needed:
            yield event


def _until_end(scene: Scene, paired: set[Event]) -> Iterator[Event]:
    """Another thread is held at its next effect that came after SEND, so the slice must have that too."""
    last, stopped = {event.thread: event.id for event in sorted(paired, key=lambda e: e.id)}, {scene.end.thread}
    for event in scene.task:
        if event.id <= scene.end.id:
            yield event
        elif event.thread not in stopped and event.thread in last:
            yield event
            if (writes(event) or alters(event)) and event.id > last[event.thread] and event.time > ended(scene.end):
                stopped.add(event.thread)


def _of_scene(library: Library, cut: Cut, stage: Derived, tell: Tell) -> Iterator[_Choice]:
    """The narrowest first."""
    index, doing = library.model.index, "Reconstructing the scene"
    order = SceneOrder(cut.begin, cut.end, list(cut.command) or None)
    series = Series(scene_in(index.trace, order, lambda _: tell(doing), indexed=lambda: index), Options())
    result = series.search(watcher(tell, doing), {}, {})
    if result.verdict == Verdict.FAILED:
        cause = result.deciding.cause.message if result.deciding.cause else ""
        raise Error(
            f"the scene does not reconstruct, so nothing tells what it needs; slice by process or by time. {cause}"
        )
    scene, judgement = series.deciding
    matcher, variant, extras = judgement.matcher, scene.variant, list(_files_of(scene, judgement))
    paired = {*matcher.reproduced, *(pair.recorded for pair in matcher.pairs if pair.recorded), scene.begin, scene.end}
    # Quoted or cut short, a secret among the command's words would escape a later redaction.
    by = ", by the analyst's command" * bool(scene.command)
    detail = f"a slice of the scene from event {scene.begin.id} to {scene.end.id}{by}"
    stage = replace(stage, detail=detail, begin=scene.begin.id, end=scene.end.id, command=scene.command or [])
    stage = replace(stage, added=list(variant.added), why=variant.why, in_full=variant.in_full)
    until_end = list(_until_end(scene, paired))
    names = {extra.path.decode("utf-8", "surrogateescape") for extra in extras}
    choices = [list(_touched(scene, judgement, paired, names))] * bool(scene.command) + [until_end]
    aside = [e for e in scene.excerpt.context if e.image in scene.images and e.messages] if scene.excerpt else []
    choices += [scene.task + aside] * (len(scene.task) + len(aside) > len(until_end))
    for events in choices:
        kept = with_origins(scene.model, {*events, *(e for e in paired if e.image in scene.images)}, scene.start)
        yield _Choice(scene.model, kept, scene.start, stage, extras, [], result.verdict, 2 * len(result.attempts) + 1)


def _model_with(library: Library, rows: np.ndarray, tell: Tell) -> tuple[Model, list[Event]]:
    def progress(_: float) -> None:
        tell("Reading the events")

    if len(rows) > format.MAX_LOADED_RECORDS:
        raise Error(f"the slice would have {len(rows):,} events, and the limit is {format.MAX_LOADED_RECORDS:,}")
    model = (
        library.whole(progress) if library.is_small else excerpt_of(Sheet(library.model.index), rows, (), progress)[0]
    )
    return model, [model.event(id) for id in library.model.columns.id[rows].tolist()]


def _with_scene(choice: _Choice, begin: Event, end: Event) -> _Choice:
    try:
        choose_scene(choice.model, begin.id, end.id)
    except Error:
        return choice
    return replace(choice, stage=replace(choice.stage, begin=begin.id, end=end.id))


def _of_process(library: Library, cut: Cut, stage: Derived, tell: Tell) -> _Choice:
    """From its first execve. Before that it is still its parent's program."""
    own = [process for process in library.model.processes if process.pid == cut.pid]
    if not own:
        raise Error(f"the trace has no process {cut.pid}; `c2sr processes` lists them")
    family = own[-1:]
    for process in family if not cut.alone else ():
        family += process.children
    rows = library.order.rows_of(library.order.of_processes([process.index for process in family]))
    if not len(rows):
        raise Error(f"process {cut.pid} made no recorded call")
    model, events = _model_with(library, rows, tell)
    top = [event for event in events if event.process.pid == cut.pid] or events
    root = next((event for event in top if event is event.image.event), None)
    if root:
        images = {root.image}
        for image in model.images[root.image.index :]:
            images |= {image} if image.previous in images else set()
        events = [event for event in events if event.image in images]
    what = f"process {cut.pid} ({printable(top[-1].image.name, 60)})"
    stage = replace(stage, detail=f"a slice of {what}{' and its descendants' * (len(family) > 1)}")
    root = root or events[0].image.event
    last = next((event for event in reversed(top) if event.is_call), top[-1])
    return _with_scene(_Choice(model, with_origins(model, events, root), root, stage), events[0], last)


def _of_ranges(library: Library, cut: Cut, stage: Derived, tell: Tell) -> _Choice:
    rows = np.flatnonzero(rows_within(library.model, cut.ranges))
    model, events = _model_with(library, rows, tell)
    ids, kept = library.model.columns.id, with_origins(model, events, None)
    # By time, a range may have a few holes of its own, where a call began earlier than it was logged.
    spans = sorted(
        (int(own[0]), int(own[-1]))
        for each in cut.ranges
        if len(own := np.flatnonzero(rows_within(library.model, [each])))
    )
    gaps, reach = list[Gap](), 0
    for first, last in spans:
        if first > reach:
            text = f"{count(first - reach, 'event')} are left out of this slice, but for those that began its processes"
            gaps.append(Gap("slice", text, int(ids[reach]), int(ids[first - 1])))
        reach = max(reach, last + 1)
    listed = ", ".join(f"{ids[first]} to {ids[last]}" for first, last in spans)
    stage = replace(stage, detail=f"a slice of the events {printable(listed, 200)}")
    begin, end = (model.event(int(ids[row])) for row in spans[0])
    return _with_scene(_Choice(model, kept, None, stage, gaps=gaps), begin, end)


def _choices(library: Library, cut: Cut, tell: Tell) -> list[_Choice]:
    trace, is_scene = library.model.index.trace, cut.begin is not None or cut.end is not None or bool(cut.command)
    if is_scene + (cut.pid is not None) + bool(cut.ranges) > 1 or (cut.alone and cut.pid is None):
        raise Error("a slice is of a scene, of a process or of ranges of time; slice a slice to combine them")
    stage = Derived(trace.sha256, "slice", "", len(library.model.events))
    if cut.pid is not None or cut.ranges:
        return [(_of_ranges if cut.ranges else _of_process)(library, cut, stage, tell)]
    return list(_of_scene(library, cut, stage, tell))


def _make(
    library: Library, choice: _Choice, cut: Cut, output: tuple[str, bool], is_last: bool, tell: Tell
) -> Derivation:
    def progress(_: float) -> None:
        tell("Writing the slice")

    parent, stage = library.model.index.trace, choice.stage
    draft = distil(parent, choice.model, choice.events, choice.root, choice.extras, progress)
    draft.entries += choice.gaps
    caveats = unseal(draft, draft.model(progress)) if cut.plaintext else []
    stage = replace(
        stage, detail=stage.detail + ", with the plaintext of TLS in place of its keys and ciphertext" * cut.plaintext
    )
    with draft.written(*output, stage, progress) as made:
        checked, order = (
            check(made, tell, choice.attempts),
            [Verdict.CONSISTENT, Verdict.DEVIATED, Verdict.FAILED, None],
        )
        is_good = order.index(checked.verdict) <= order.index(choice.verdict or Verdict.DEVIATED)
        if not is_good and not is_last:
            raise _TooNarrow
        sizes = len(draft.records), stage.parent_events, made.size, parent.size
        return Derivation(
            output[0],
            made.sha256,
            parent.sha256,
            stage.detail,
            *sizes,
            *checked,
            choice.verdict,
            is_good,
            caveats=caveats,
        )


def make_slice(library: Library, cut: Cut, path: str, force: bool, tell: Tell = lambda _: None) -> Derivation:
    """Raises Error, or whatever `tell` raises, and then leaves no file."""
    refuse_early(path, force, library.model.index.trace.file.fd, may_be_trace=True)
    if library.model.header.imported:
        raise Error("an imported log cannot be sliced, since a slice needs the state of its files; export a part of it")
    *narrow, widest = _choices(library, cut, tell)
    for choice in narrow:
        try:
            return _make(library, choice, cut, (path, force), False, tell)
        except _TooNarrow:
            continue
    return _make(library, widest, cut, (path, force), True, tell)
