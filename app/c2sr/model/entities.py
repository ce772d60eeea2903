"""What a trace is made of, once its calls are understood."""

from dataclasses import dataclass, field
from enum import StrEnum
from socket import AF_INET, AF_INET6, AF_UNIX, AF_UNSPEC
from typing import NamedTuple

from c2sr.model.content import Content
from c2sr.model.tree import Listing, Node, Place
from c2sr.syscalls.structs import Address, signed
from c2sr.syscalls.table import FIRST_NOTICE, Capture, Family, Syscall
from c2sr.trace.entries import Inherited
from c2sr.trace.records import Record


class Kind(StrEnum):
    RANDOM_ACCESS = "random-access"
    SEQUENTIAL = "sequential"
    TIMING = "timing"


class Medium(StrEnum):
    SOCKET = "socket"
    PIPE = "pipe"  # socket pairs and named pipes too
    INHERITED = "inherited"
    DEVICE = "device"
    KERNEL = "kernel"  # netlink and the like


@dataclass(slots=True, eq=False)
class Resource:
    name: str
    kind: Kind
    index: int = -1  # in Model.resources, once an event has really touched it
    label: str = ""  # a peer's host name, if it has just one
    events: list["Event"] = field(default_factory=list)
    nodes: list[tuple[int, Node]] = field(default_factory=list)  # what the name led to, by event
    conversations: list["Conversation"] = field(default_factory=list)
    zones: list["Zone"] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.label}:{self.name.rpartition(':')[2]}" if self.label else self.name


class Message(NamedTuple):
    """What one call sent or received. `position` counts the bytes before it, in its direction."""

    event: "Event"
    conversation: "Conversation"
    sent: bool
    position: int
    data: Content
    peeked: bool = False
    partial: bool = False  # the call's other bytes belong to the next state


@dataclass(slots=True, eq=False)
class Conversation:
    resource: Resource
    number: int  # from 1, within its resource
    medium: Medium
    opened: "Event | None" = None
    datagrams: bool = False
    serving: bool = False  # the recorded program is the listening side
    internal: bool = False  # the other end is a recorded process too
    other_end: "Event | None" = None  # for such a socket, that process's connect, bind or listen
    local: Address | None = None
    remote: Address | None = None
    host: str = ""
    protocol: str = ""  # "dns", or empty for the wire level
    messages: list[Message] = field(default_factory=list)
    sent: int = 0
    received: int = 0
    ended: "Event | None" = None  # the call that found the other side gone
    error: int = 0  # the errno of a connect that failed

    def content(self, sent: bool) -> Content:
        """Everything in one direction, with what was only peeked at."""
        content = Content()
        for message in self.messages:
            if message.sent == sent:
                content.put(message.position, message.data)
        return content


class Zone(NamedTuple):
    """A timing call's value, placed `delta` nanoseconds after its anchor."""

    event: "Event"
    anchor: "Event"
    delta: int
    value: int | bytes  # a clock in nanoseconds, or random bytes


@dataclass(slots=True, eq=False)
class Socket:
    family: int
    type: int
    local: Address | None = None
    listening: bool = False
    bound: "Event | None" = None
    talks: dict[Address, Conversation] = field(default_factory=dict)  # of a datagram socket

    @property
    def family_has_peers(self) -> bool:
        """Any other socket talks to the kernel."""
        return self.family in (AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6)


@dataclass(slots=True, eq=False)
class Description:
    """An open file description, which duplicated and inherited descriptors share."""

    resource: Resource | None = None
    flags: int = 0
    place: Place | None = None
    position: int = 0
    conversation: Conversation | None = None
    socket: Socket | None = None
    listing: Listing | None = None
    inherited: Inherited | None = None
    opened: int = 0
    renames: int = 0  # how many there had been when `resource` was named
    placed: bool = True  # `position` is known
    described: bytes = b""  # what a log last said of it


class Descriptor(NamedTuple):
    description: Description
    close_on_exec: bool = False
    made: int = 0


@dataclass(slots=True, eq=False)
class Image:
    """A program as a process started it: all that is needed to start it again."""

    name: str
    event: "Event | None" = None
    path: bytes = b""
    argv: list[bytes] = field(default_factory=list)
    env: list[bytes] = field(default_factory=list)
    folder: bytes = b"/"
    umask: int = 0o22
    descriptors: dict[int, tuple[Description, int]] = field(default_factory=dict)  # with their positions
    previous: "Image | None" = None  # the program that called execve
    index: int = -1  # in Model.images


@dataclass(slots=True, eq=False)
class Process:
    pid: int
    image: Image
    folder: Node
    umask: int
    descriptors: dict[int, Descriptor]
    parent: "Process | None" = None
    started: "Event | None" = None  # the clone
    index: int = 0  # in Model.processes
    children: list["Process"] = field(default_factory=list)
    events: list["Event"] = field(default_factory=list)
    exit: "Event | None" = None
    status: int | None = None  # 128 + N for signal N
    signal: int = 0
    root: Node | None = None  # after a chroot


@dataclass(slots=True, eq=False)
class Thread:
    tid: int
    process: Process
    anchor: "Event | None" = None  # the last call on an external resource
    events: list["Event"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Event:
    record: Record
    id: int
    time: int
    call: Syscall
    result: int | None
    thread: Thread
    image: Image  # for an execve that worked, the new one
    resource: Resource | None = None
    source: Resource | None = None  # the other resource of a transfer, rename or link
    description: Description | None = None
    source_description: Description | None = None
    place: Place | None = None
    source_place: Place | None = None
    node: Node | None = None
    source_node: Node | None = None
    conversation: Conversation | None = None
    offset: int | None = None
    source_offset: int = 0  # of a transfer out of a file
    data: Content | None = None
    messages: tuple[Message, ...] = ()
    loaded: tuple[tuple[Resource, Node], ...] = ()  # what the loader mapped for an execve
    child: Thread | None = None
    is_anchor: bool = False

    def __repr__(self) -> str:
        """Its fields lead to the whole model."""
        return f"<event {self.id}, {self.call.name}>"

    @property
    def process(self) -> Process:
        return self.thread.process

    @property
    def family(self) -> Family:
        return self.call.family

    @property
    def is_call(self) -> bool:
        return self.call.number < FIRST_NOTICE

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not -4096 < self.result < 0

    def has(self, name: str) -> bool:
        return name in self.call.positions

    def value(self, name: str, default: int = 0) -> int:
        """An argument that is a number, with the sign that its type has."""
        position = self.call.positions.get(name)
        if position is None:
            return default
        argument, raw = self.call.arguments[position], self.record.args[position]
        if argument.type == "int" or argument.capture in (Capture.FD, Capture.SOURCE, Capture.DIRFD):
            return signed(raw)
        return signed(raw, 64) if argument.type in ("long", "offset") else raw

    def pointed(self, name: str) -> bytes | None:
        """What an argument points to, if that was captured."""
        position = self.call.positions.get(name)
        return None if position is None else self.record.part(position)
