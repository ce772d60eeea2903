"""A scene: SBEGIN, SEND, and the command that should lead from one to the other."""

import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.model.content import Content
from c2sr.model.entities import Event, Image, Process
from c2sr.model.model import Model
from c2sr.reconstruct.results import Finding
from c2sr.trace.records import Flag

_BROWSERS = re.compile(r"firefox(-esr|-bin)?|librewolf|chromium(-browser)?|chrome|google-chrome(-stable)?")


def is_browser(image: Image) -> bool:
    return bool(_BROWSERS.fullmatch(image.name))


@dataclass(frozen=True)
class Variant:
    """One of the ways to play a scene. The default is that of its first attempt."""

    added: tuple[int, ...] = ()  # the first calls of further clients' requests
    files: tuple[str, ...] = ()  # that only left-out events came upon
    why: str = ""
    in_full: bool = False  # no peer starts from SBEGIN


class SceneOrder(NamedTuple):
    """As `choose_scene` takes it."""

    begin: int | None
    end: int | None
    command: list[bytes] | None
    variant: Variant | None = None
    root: str | None = None  # the folder that has the programs of an imported log


class Excerpt(NamedTuple):
    """How a model of some events differs from that of all."""

    context: frozenset[Event]  # these only explain files and descriptors, and are no part of the task
    zone_numbers: dict[int, int]  # as the whole recording counts them, by the event's id
    calls: int  # in the whole recording


class Request(NamedTuple):
    """One that is played to a server."""

    read: Event  # of its first bytes
    events: list[Event]  # the calls that were made for it
    moment: dict[str, int]  # each clock as the server had last read it
    chosen: bool  # by SBEGIN and SEND, and not added to them


class Clients(NamedTuple):
    """Where a server is played only some of its clients. The others are not in the model."""

    requests: list[Request]  # in the order of their reads
    ready: Event | None  # the last call of the server's start
    timed: frozenset[Event]  # the calls that keep their own times when the clock is put forward
    idle: frozenset[int]  # the pids of the workers that served none of them
    end_moment: dict[str, int]  # if SEND came after the requests were dealt with
    shares: dict[Event, Content]  # the played requests' lines, of a write that logged several


class Trial(NamedTuple):
    """How an attempt at a variant went."""

    is_good: bool  # no other variant could do better
    has_begun: bool  # SBEGIN was reproduced
    findings: tuple[Finding, ...]


Variants = Generator["Scene", Trial, None]


@dataclass(frozen=True, eq=False)
class Scene:
    model: Model
    begin: Event
    end: Event
    start: Event  # the nearest execve from which both descend
    command: list[bytes] | None  # the analyst's, in place of the one that `start` ran
    begin_given: bool
    end_given: bool
    excerpt: Excerpt | None = None
    clients: Clients | None = None
    unprompted: bool = False  # SBEGIN's peer starts speaking from there
    notes: tuple[Finding, ...] = ()  # on what is left out and added
    variants: Callable[[Trial], Variants] | None = None  # other ways to play it, given how this one went
    variant: Variant = field(default_factory=Variant)
    root: str | None = None
    borrowed: Finding | None = None  # the deviation that this is

    @property
    def argv(self) -> list[bytes]:
        return self.command or self.start.image.argv

    @property
    def origin(self) -> int:
        """The event from which automata are counted."""
        return self.begin.id if self.command else self.start.id

    @property
    def file_origin(self) -> int:
        """A browser's profile is only whole as it was at its start."""
        return self.start.id if self.is_free else self.origin

    @cached_property
    def is_free(self) -> bool:
        """Whether its attempts run free: see `free`."""
        return any(is_browser(image) and image.event and image.event.id <= self.end.id for image in self.images)

    @cached_property
    def task(self) -> list[Event]:
        """All that `start` and its descendants did, before SBEGIN and after SEND too."""
        return [event for event in self.model.events[self.model.row_of(self.start.id) :] if self.includes(event)]

    @cached_property
    def images(self) -> set[Image]:
        images = {self.start.image}
        for image in self.model.images[self.start.image.index :]:
            if image.previous in images:
                images.add(image)
        return images

    def includes(self, event: Event) -> bool:
        return event.image in self.images and not (self.excerpt and event in self.excerpt.context)

    @cached_property
    def recorded_calls(self) -> int:
        """In the whole recording."""
        return self.excerpt.calls if self.excerpt else sum(event.is_call for event in self.model.events)


def _ancestry(event: Event) -> Iterator[Event]:
    image: Image | None = event.image
    while image and image.event:
        yield image.event
        image = image.previous


def _first_execve(model: Model) -> Event:
    first = next((image.event for image in model.images if image.event), None)
    if first is None and model.header.attached:
        raise Error("the processes were running before the recording and started no program, so none can be run again")
    if first is None and model.header.imported:
        raise Error("the log shows no program being started, so none can be run again")
    return first if first and (model.header.attached or model.header.imported) else model.events[0]


def _last_call(process: Process) -> Event:
    if exit := process.exit:
        return exit
    calls = (event for event in reversed(process.events) if event.is_call and not event.record.flags & Flag.INTENT)
    return next(calls, process.events[-1])


def choose_scene(
    model: Model, begin: int | None = None, end: int | None = None, command: list[bytes] | None = None
) -> Scene:
    """By default, from the first event to the root process's exit. Raises Error if there is no such scene."""
    if not model.events:
        raise Error("the trace has no events, so there is nothing to reconstruct")
    first = _first_execve(model) if begin is None and end is None else None
    last = _last_call(first.process if first else model.processes[0]) if end is None else model.event(end)
    first = first or (model.event(begin) if begin is not None else [last, *_ancestry(last)][-1])
    if end is None and (model.header.attached or model.header.imported):
        last = _last_call([first, *_ancestry(first)][-1].process)
    if last.id < first.id:
        which = "SEND" if end is not None else "the default SEND, the command's exit,"
        raise Error(f"{which} (event {last.id}) comes before SBEGIN (event {first.id})")
    common = set(_ancestry(last))
    start = next((event for event in _ancestry(first) if event in common), None)
    if start is None:
        why = ": a program that was running before the recording cannot be run again" * bool(model.header.attached)
        raise Error(f"events {first.id} and {last.id} descend from no common recorded execve{why}")
    return Scene(model, first, last, start, command or None, begin is not None, end is not None)
