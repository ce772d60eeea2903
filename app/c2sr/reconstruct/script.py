"""The recording, indexed for matching. It is worked out once, and every attempt at the scene reads it."""

import copy
import errno
import os
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

from c2sr.model.automata import Exchange, exchanges
from c2sr.model.entities import Conversation, Event, Medium, Message, Resource, Thread, Zone
from c2sr.model.names import open_flags
from c2sr.model.timelines import ended
from c2sr.reconstruct.lifting import Lifting
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.trust import Trust
from c2sr.syscalls.table import Capture, Family
from c2sr.trace.records import Flag

Key = tuple[object, ...]  # two calls with the same key do the same to the same resource

_VERBS = {
    **dict.fromkeys((Family.READ, Family.RECEIVE), "read"),
    **dict.fromkeys((Family.WRITE, Family.SEND, Family.TRANSFER), "write"),
    **{family: family.name.lower() for family in (Family.OPEN, Family.STAT, Family.CLONE, Family.ACCEPT, Family.EXEC)},
}
_SYNONYMS = {
    "rmdir": "unlink",
    "socketpair": "pipe",
    "utimens": "utime",
    "utimes": "utime",
    "futimes": "utime",
    **{prefix + name: name for name in ("chmod", "chown", "truncate", "setxattr", "access") for prefix in "fl"},
}
_ABOUT_THE_HOST = tuple(
    f"/proc/self/{name}" for name in ("mount", "cgroup", "status", "limits", "loginuid", "attr/", "net/", "uid_map")
)
_IDLE_SECONDS = 2.0
_TELLING_MODE = 0o7755  # programs differ in whether they leave the write bits to the umask
_MEANINGFUL_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def verb_of(event: Event) -> str:
    """Calls that differ only in how they name their subject have one verb."""
    if event.family in _VERBS:
        return _VERBS[event.family]
    if event.family in (Family.FACT, Family.OTHER):
        return event.call.name
    name = event.call.name.removesuffix("2").removesuffix("at")
    return _SYNONYMS.get(name, name)


def _own_name(resource: Resource) -> str:
    return resource.name


def key_of(event: Event, name_of: Callable[[Resource], str] = _own_name) -> Key:
    verb, family = verb_of(event), event.family
    name = name_of(event.resource) if event.resource and verb != "pipe" else None
    if family == Family.OPEN:
        flags = open_flags(event) & _MEANINGFUL_OPEN_FLAGS
        return verb, name, flags, event.value("mode") & _TELLING_MODE if flags & os.O_CREAT else 0
    if family in (Family.CHANGE, Family.RESIZE):
        numbers = (event.value(argument) for argument in ("length", "offset", "owner", "group"))
        source = name_of(event.source) if event.source else event.pointed("target")
        return verb, name, source, event.value("mode") & 0o7777, *numbers
    if family == Family.FACT:
        plain = (Capture.VALUE, Capture.ROOM)
        return (
            verb,
            name,
            event.pointed("name") if event.has("value") else None,
            *(event.value(argument.name) for argument in event.call.arguments if argument.capture in plain),
        )
    return verb, name, event.value("signal"), event.value("mode")


def writes(event: Event) -> bool:
    """Whether the call put bytes somewhere."""
    giving = event.family in (Family.WRITE, Family.SEND, Family.TRANSFER, Family.DESCRIPTOR)
    giving &= event.result is not None or event.offset is not None  # not if its thread was killed in it
    return giving and event.data is not None and (event.data.size > 0 or bool(event.messages))


def reads(event: Event) -> bool:
    taking = event.family in (Family.READ, Family.RECEIVE)
    return taking and event.data is not None and (event.data.size > 0 or bool(event.messages))


def alters(event: Event) -> bool:
    """Whether the call changed a name, a size or a file's metadata."""
    if event.family == Family.OPEN and event.node and event.node.history:
        return event.succeeded and bool(event.record.flags & Flag.CREATED or open_flags(event) & os.O_TRUNC)
    return event.succeeded and event.family in (Family.CHANGE, Family.RESIZE)


def is_supplied(name: str) -> bool:
    """Whether the sandbox provides this resource, and not the recording."""
    devices = ("/dev/null", "/dev/zero", "/dev/full", "netlink")
    return name in devices or name.startswith(("/proc/self/", "/.c2sr/", "socket:")) or name == "/proc/self"


def _in_a_row(messages: list[Message]) -> list[Message]:
    """Closes the spaces where other processes read from the same stream."""
    position, found = 0, []
    for message in messages:
        found.append(message._replace(position=position))
        position += message.data.size * (not message.peeked)
    return found


class Script:
    def __init__(self, scene: Scene, level: str = "auto") -> None:
        self.scene, self.level = scene, level
        self.by_key: dict[Key, list[Event]] = defaultdict(list)
        self.by_thread: dict[tuple[Thread, Key], list[Event]] = defaultdict(list)
        self.anchors_before: dict[Event, int] = {}  # within the event's thread
        anchors: dict[Thread, int] = defaultdict(int)
        for event in scene.task:
            key = key_of(event)
            self.by_key[key].append(event)
            self.by_thread[event.thread, key].append(event)
            anchors[event.thread] += event.is_anchor
            self.anchors_before[event] = anchors[event.thread]
        self.zones: dict[tuple[Event, str], list[Zone]] = defaultdict(list)
        self.zone_numbers: dict[Event, int] = {}
        for resource in scene.model.resources:
            for number, zone in enumerate(resource.zones, 1):
                self.zones[zone.anchor, resource.name].append(zone)
                self.zone_numbers[zone.event] = scene.excerpt.zone_numbers[zone.event.id] if scene.excerpt else number
        self._exchanges: dict[Conversation, list[Exchange]] = {}
        self._requests: dict[Exchange, bytes | None] = {}
        self._by_hand: frozenset[str] = frozenset()
        self.is_debugged = False  # see `asides`
        self.is_restarted = False  # by its interpreter's name, in place of its #! line

    def varied(self, edited: dict[Conversation, list[Exchange]], by_hand: frozenset[str]) -> "Script":
        """With other exchanges in those conversations, and with resources that the analyst supplies."""
        other = copy.copy(self)
        other._exchanges, other._by_hand = self._exchanges | edited, by_hand
        vars(other).pop("effects", None)
        return other

    def is_by_hand(self, name: str) -> bool:
        """Whether somebody real is at the other end, so that nothing is played or matched."""
        return name in self._by_hand

    def exchanges(self, conversation: Conversation) -> list[Exchange]:
        """Of a stream that the command inherited, only the task's own part is left to play."""
        if conversation not in self._exchanges:
            scene = self.scene
            if conversation not in self.inherited:
                self._exchanges[conversation] = exchanges(conversation)
            elif conversation.medium == Medium.SOCKET:
                self._exchanges[conversation] = exchanges(conversation, scene.includes)
            else:
                taken = [m for m in conversation.messages if not m.sent and scene.includes(m.event)]
                self._exchanges[conversation] = [Exchange(conversation, 0, [], _in_a_row(taken))] if taken else []
        return self._exchanges[conversation]

    def request(self, exchange: Exchange) -> bytes | None:
        """None if some of its bytes are unknown, so that nothing can match it."""
        if exchange not in self._requests:
            content = exchange.request
            self._requests[exchange] = content.read() if content.complete else None
        return self._requests[exchange]

    @cached_property
    def inherited(self) -> set[Conversation]:
        descriptions = (description for description, _ in self.scene.start.image.descriptors.values())
        return {description.conversation for description in descriptions if description.conversation}

    @cached_property
    def lifting(self) -> Lifting:
        return Lifting(self.level, self.scene.model.keys, self.inherited)

    @cached_property
    def trust(self) -> Trust:
        return Trust(self.scene, self.lifting)

    def supplies(self, name: str) -> bool:
        """Like `is_supplied`, but what /proc/self says of the host is repeated if it was recorded."""
        is_repeated = name.startswith(_ABOUT_THE_HOST) and not self.scene.is_free
        resource = self.scene.model.find_resource(name) if is_repeated else None
        return is_supplied(name) and not (resource and any(event.data for event in resource.events))

    def is_checked(self, conversation: Conversation) -> bool:
        """A process's pipes to itself only wake it up, as often as it happens to need."""
        if conversation.medium == Medium.PIPE and conversation not in self.inherited:
            return not self.scene.command and conversation.resource in self._between_processes
        return conversation.medium != Medium.KERNEL

    def is_cut_short(self, conversation: Conversation) -> bool:
        """How much gets into a pipe that its reader leaves early, as `head` does, is a race."""
        internal = conversation.medium == Medium.PIPE and conversation not in self.inherited
        talks = conversation.resource.conversations
        broken = conversation.ended is not None and conversation.ended.result == -errno.EPIPE
        return internal and (broken or not any(talk.ended for talk in talks))

    @cached_property
    def _between_processes(self) -> set[Resource]:
        return {
            resource
            for resource in self.scene.model.resources
            if len({message.event.process for talk in resource.conversations for message in talk.messages}) > 1
        }

    def runs_for_real(self, conversation: Conversation) -> bool:
        """Whether the other end of a recorded connection is re-executed too."""
        other_end = conversation.other_end
        return other_end is not None and not self.scene.command and self.scene.includes(other_end)

    def needs_client(self, conversation: Conversation) -> bool:
        """Whether the supervisor plays this client of a re-executed server."""
        scene, opened = self.scene, conversation.opened
        if opened is None or opened.id > scene.end.id or not scene.includes(opened):
            return False
        if scene.clients:
            return True
        last = conversation.messages[-1].event if conversation.messages else opened
        return last.id >= scene.begin.id and not self.runs_for_real(conversation)

    def is_effect(self, event: Event) -> bool:
        if event.family == Family.EXEC:
            return not event.result
        if event.resource is None or is_supplied(event.resource.name) or self.is_by_hand(event.resource.name):
            return False
        talk = event.conversation
        checked = self.is_checked(talk) and not self.is_cut_short(talk) if talk else event.node is not None
        return alters(event) or (writes(event) and checked and not self.lifting.is_control(event))

    @cached_property
    def effects(self) -> list[Event]:
        """What the recorded command must do again: the task's writes, sends, changes and execves in the scene."""
        scene = self.scene

        def is_over(event: Event) -> bool:
            return event.thread is scene.end.thread or ended(event) <= scene.end.time

        within = (event for event in scene.task if scene.begin.id <= event.id <= scene.end.id)
        return [] if scene.command or scene.is_free else [e for e in within if self.is_effect(e) and is_over(e)]

    def is_after_end(self, event: Event) -> bool:
        end = self.scene.end
        is_later = event.id > end.id and not self.scene.is_free
        return is_later and (event.thread is end.thread or event.time > ended(end))

    @cached_property
    def before_end(self) -> Event | None:
        """The last call before SEND in which its thread moved bytes the same way."""
        end = self.scene.end
        alike = self.by_thread[end.thread, key_of(end)]
        return next((e for e in reversed(alike) if e.id < end.id and (reads(e) or writes(e))), None)

    @cached_property
    def pauses(self) -> list[float]:
        """Between two calls of the task, up to SEND, in seconds. The clock jumps to a played request."""
        scene = self.scene
        calls = [event for event in scene.task if event.id <= scene.end.id]
        waited = {e for r in scene.clients.requests for e in r.events[1:]} if scene.clients else None
        pauses = ((later, (later.time - earlier.time) / 1e9) for earlier, later in pairwise(calls))
        return [s if waited is None or e in waited else min(s, _IDLE_SECONDS) for e, s in pauses]

    @property
    def longest_pause(self) -> float:
        return max(self.pauses, default=0)
