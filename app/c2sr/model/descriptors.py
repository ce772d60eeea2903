"""What calls do to a process's table of descriptors."""

import fcntl
import os
import struct

from c2sr.model.entities import Description, Descriptor, Event
from c2sr.model.files import Files
from c2sr.model.model import Model
from c2sr.model.streams import Streams
from c2sr.trace.entries import Gap

_CLOSE_RANGE_UNSHARE, _CLOSE_RANGE_CLOEXEC = 2, 4
_FIONCLEX, _FIOCLEX, _FICLONE, _FICLONERANGE = 0x5450, 0x5451, 0x40049409, 0x4020940D


def install(event: Event, fd: int, description: Description, flags: int) -> None:
    event.process.descriptors[fd] = Descriptor(description, bool(flags & os.O_CLOEXEC), event.id)


def close(event: Event, fd: int) -> None:
    # While an attempt runs, a close may be seen after the open that reuses its number.
    descriptor = event.process.descriptors.get(fd)
    if descriptor and descriptor.made < event.id:
        del event.process.descriptors[fd]


class Descriptors:
    def __init__(self, model: Model, streams: Streams, files: Files) -> None:
        self._model, self._streams, self._files = model, streams, files

    def apply(self, event: Event) -> None:
        name, description, result = event.call.name, event.description, event.result or 0
        table, fd = event.process.descriptors, event.value("fd")
        command = event.value("command", event.value("request") & 0xFFFFFFFF)
        if name in ("pipe", "pipe2", "socketpair"):
            for end, made in zip(
                struct.unpack("<ii", event.pointed("fds") or b""), self._streams.pipe(event), strict=True
            ):
                install(event, end, made, event.value("flags") | event.value("type"))
        elif name == "socket":
            install(event, result, self._streams.socket(event), event.value("type"))
        elif name == "close_range":
            self._close_range(event)
        elif name.startswith("dup") or (name == "fcntl" and command in (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC)):
            flags = os.O_CLOEXEC if command == fcntl.F_DUPFD_CLOEXEC else event.value("flags")
            if result != fd:
                install(event, result, description or Description(), flags)
        elif description is None:
            return
        elif (name, command) in (("fcntl", fcntl.F_SETFD), ("ioctl", _FIOCLEX), ("ioctl", _FIONCLEX)):
            closes = command == _FIOCLEX or (name == "fcntl" and bool(event.value("value") & fcntl.FD_CLOEXEC))
            table[fd] = table[fd]._replace(close_on_exec=closes)
        elif (name, command) == ("fcntl", fcntl.F_SETFL):
            description.flags = description.flags & ~os.O_APPEND | event.value("value") & os.O_APPEND
        elif name == "ioctl" and command in (_FICLONE, _FICLONERANGE):
            self._reflink(event, table.get(event.value("value")) if command == _FICLONE else None)
        elif name == "lseek":
            self._files.seek(event, description)
        elif name == "fchdir" and event.node:
            event.process.folder = event.node
        elif name == "getsockopt":
            self._streams.note_option(event)

    def _reflink(self, event: Event, source: Descriptor | None) -> None:
        place = source.description.place if source else None
        if source and place and place.node and event.node:
            event.source, event.source_node = source.description.resource, place.node
            self._files.reflink(event, event.node, place.node)
        else:
            text = "what a reflink copied is not recorded"
            self._model.gaps.append(Gap("unsupported", text, event.id, event.id, event.process.pid))

    def _close_range(self, event: Event) -> None:
        process, flags = event.process, event.value("flags")
        if flags & _CLOSE_RANGE_UNSHARE:
            process.descriptors = dict(process.descriptors)
        first, last = event.value("first") & 0xFFFFFFFF, event.value("last") & 0xFFFFFFFF
        for fd in [fd for fd in process.descriptors if first <= fd <= last]:
            if flags & _CLOSE_RANGE_CLOEXEC:
                process.descriptors[fd] = process.descriptors[fd]._replace(close_on_exec=True)
            else:
                close(event, fd)
