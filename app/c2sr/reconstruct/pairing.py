"""Pairs an attempt's threads, names and calls with the recording's."""

import posixpath
import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from c2sr.model.entities import Event, Resource, Thread
from c2sr.reconstruct.script import Key, Script, key_of
from c2sr.syscalls.structs import strings
from c2sr.syscalls.table import Family
from c2sr.text import encode

_NEAR_ANCHORS = 8
_RANDOM_RUN = re.compile(r"[\w-]{6,}", re.ASCII)


@dataclass(slots=True)
class Track:
    """Where one thread of the attempt is in the recording."""

    thread: Thread | None
    anchor: Event  # the recorded call that it last matched on an external resource
    since: int  # when it did, by the attempt's clock
    all: "dict[Thread, Track]" = field(default_factory=dict, repr=False, compare=False)


def _id(event: Event) -> int:
    return event.id


class Pairing:
    def __init__(self, script: Script) -> None:
        self._script, self._scene = script, script.scene
        self._tracks: dict[Thread, Track] = {}
        self._used: set[Event] = set()
        self._onward: dict[tuple[int, int], int] = {}  # by the identity of a list in the script, and a used index
        self.pipes: dict[Resource, Resource] = {}
        self.aliases: dict[str, str] = {}  # temporary names: the attempt's to the recording's
        self.floor = self._scene.start.id  # a call is matched before this only if it has no match after it

    def track(self, event: Event) -> Track:
        if event.thread not in self._tracks:
            first = not self._tracks
            self._tracks[event.thread] = Track(
                self._scene.start.thread if first else None, self._scene.start, event.time, self._tracks
            )
        return self._tracks[event.thread]

    def adopt(self, event: Event, recorded: Event | None) -> None:
        """Pairs the thread that a clone made."""
        if event.child:
            thread, anchor = (recorded.child, recorded) if recorded else (None, self.track(event).anchor)
            self._tracks[event.child] = Track(thread, anchor, event.time, self._tracks)

    def recorded_pid(self, pid: int) -> int | None:
        """A negative one is a process group, named by its leader."""
        track = next((track for thread, track in reversed(self._tracks.items()) if thread.tid == abs(pid)), None)
        if track is None:
            return pid
        return track.thread.tid * (1 if pid > 0 else -1) if track.thread else None

    def name_of(self, resource: Resource) -> str:
        """What the recording calls one of the attempt's resources."""
        if resource in self.pipes:
            return self.pipes[resource].name
        name = folder = resource.name
        while self.aliases and len(folder) > 1 and folder.startswith("/"):
            if folder in self.aliases:
                return self.aliases[folder] + name[len(folder) :]
            folder = posixpath.dirname(folder.rstrip("/"))
        return name

    def translate(self, data: bytes) -> bytes:
        """Puts the recorded temporary names into arguments, or into bytes that only pass between processes."""
        for ours, theirs in self.aliases.items():
            data = data.replace(encode(posixpath.basename(ours)), encode(posixpath.basename(theirs)))
        return data

    def key(self, event: Event) -> Key:
        return key_of(event, self.name_of)

    def is_used(self, recorded: Event) -> bool:
        return recorded in self._used

    def _unused(self, events: list[Event], start: int = 0) -> Event | None:
        passed, at = [], start
        while at < len(events) and events[at] in self._used:
            passed.append((id(events), at))
            at = self._onward.get(passed[-1], at + 1)
        self._onward.update(dict.fromkeys(passed, at))
        return events[at] if at < len(events) else None

    def _next_on_track(self, track: Track, own: list[Event]) -> Event | None:
        upcoming = self._unused(own, bisect_right(own, track.anchor.id, key=_id))
        if upcoming is None or not upcoming.is_anchor:
            return upcoming
        counts = self._script.anchors_before
        on_this_thread = track.anchor.thread is upcoming.thread
        passed = counts[upcoming] - (counts.get(track.anchor, 0) if on_this_thread else 0)
        return upcoming if passed <= _NEAR_ANCHORS else None

    def find(self, event: Event) -> Event | None:
        """The recorded call that this one stands for, without using it up. It is a used one only if all are."""
        key, track, scene = self.key(event), self.track(event), self._scene
        everyone = self._script.by_key.get(key)
        if not everyone:
            return None
        if scene.command and scene.begin not in self._used and key == key_of(scene.begin):
            return scene.begin
        own = self._script.by_thread.get((track.thread, key)) if track.thread else None
        if own and (found := self._next_on_track(track, own)):
            return found
        for events in (own, everyone):
            if events is everyone and track.thread and not scene.command:
                # Which of a pool's threads does a job differs between runs; which process does it does not.
                start = bisect_left(everyone, track.anchor.id, key=_id)
                nearby = everyone[max(0, start - 64) : start + 64]
                found = next((e for e in nearby if e.process is track.thread.process and e not in self._used), None)
            elif events:
                found = self._unused(events, bisect_left(events, self.floor, key=_id)) or self._unused(events)
            else:
                found = None
            if found:
                return found
        events = own or everyone
        return events[max(0, bisect_right(events, track.anchor.id, key=_id) - 1)]

    def find_own(self, event: Event) -> Event | None:
        """Like `find`, but only an unused call, and with the recorded command only one of the paired process."""
        found, thread = self.find(event), self.track(event).thread
        if found is None or found in self._used:
            return None
        return found if self._scene.command or thread is None or found.process is thread.process else None

    def is_in_step(self, event: Event, recorded: Event) -> bool:
        """A wait or a clock call that is one too many gets paired with the next of its kind, however far off."""
        anchor, counts = self.track(event).anchor, self._script.anchors_before
        passed = counts.get(anchor, 0) if anchor.thread is recorded.thread else 0
        return recorded.is_anchor or counts.get(recorded) == passed

    def use(self, event: Event, recorded: Event) -> None:
        self._used.add(recorded)
        self.reach(event, recorded)

    def reach(self, event: Event, recorded: Event) -> None:
        track = self.track(event)
        if recorded.is_anchor and track.anchor is not recorded:
            track.anchor, track.since = recorded, event.time + event.record.duration
        if self._scene.command and recorded is self._scene.begin:
            track.thread, self.floor = recorded.thread, recorded.id

    def find_exec(self, event: Event) -> tuple[Event | None, bool]:
        """The recorded execve to follow from here, and whether it had the same arguments."""
        scene, thread = self._scene, self.track(event).thread
        argv = [self.translate(word) for word in strings(event.pointed("argv"))]
        same_program = [e for e in self._script.by_key.get(self.key(event), ()) if not e.result]

        def preference(recorded: Event) -> tuple[bool, ...]:
            in_scene = recorded.image is scene.begin.image or recorded.id >= scene.begin.id
            elsewhere = not in_scene if scene.command else recorded.thread is not thread
            return strings(recorded.pointed("argv")) != argv, recorded in self._used, elsewhere

        best = min(same_program, key=preference, default=None)
        return best, best is not None and not any(preference(best)[:2])

    def follow_exec(self, event: Event, recorded: Event | None) -> None:
        track = self.track(event)
        track.thread = recorded.thread if recorded else None
        if recorded:
            self.use(event, recorded)

    def alias(self, event: Event) -> bool:
        """Pairs a new temporary file with a recorded one whose name is as long, in the same folder."""
        thread = self.track(event).thread
        if event.resource is None or not _looks_temporary(event):
            return False
        name = self.name_of(event.resource)
        if self._scene.model.find_resource(name):
            return False
        own = thread.events[bisect_left(thread.events, self.floor, key=_id) :] if thread else []
        for recorded in self._scene.task if self._scene.is_free else own:
            if (
                recorded.resource
                and _looks_temporary(recorded)
                and recorded not in self._used
                and _is_variant(name, recorded.resource.name)
            ):
                self.aliases[event.resource.name] = recorded.resource.name
                return True
        return False


def _looks_temporary(event: Event) -> bool:
    """The call made something that had to be new, under a name that the program was not told."""
    node = event.node
    if node is None or event.place is None or not node.exclusive or node.created != event.id:
        return False
    is_private = event.family == Family.OPEN or event.value("mode") & 0o777 == 0o700
    return is_private and not any(event.place.name in word for word in event.image.argv)


def _is_variant(one: str, other: str) -> bool:
    """mkstemp and its kin fill a run of at least six letters and digits, and leave the rest of a name alone."""
    if len(one) != len(other):
        return False
    differing = [at for at, (a, b) in enumerate(zip(one, other, strict=True)) if a != b]
    runs = (found.span() for found in _RANDOM_RUN.finditer(one) if _RANDOM_RUN.fullmatch(other, *found.span()))
    return len(differing) >= 3 and any(start <= differing[0] and differing[-1] < end for start, end in runs)
