"""What the supervisor says when a thread asks: go ahead, take this recorded result, or no."""

import errno
import os
import socket
import stat
import struct
from collections import deque
from typing import NamedTuple

from c2sr.model.builder import Builder
from c2sr.model.contents import held
from c2sr.model.entities import Description, Event, Kind, Medium
from c2sr.model.timelines import clock_result
from c2sr.model.tree import Listing, Node
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.peers import Peers
from c2sr.reconstruct.projection import Projection
from c2sr.reconstruct.script import Script, is_supplied, verb_of
from c2sr.reconstruct.stage import Stage
from c2sr.reconstruct.staging import Staged
from c2sr.record import ring
from c2sr.record.walk import reopen, walk
from c2sr.sandbox.holder import PRIVATE, Sandbox
from c2sr.syscalls.structs import STAT_BYTES, Address, FolderEntry, Stat
from c2sr.syscalls.table import MAX_NUMBER, SYSCALLS, Capture, Family
from c2sr.text import encode
from c2sr.trace.records import Part, Side


class Answer(NamedTuple):
    action: int = ring.PROCEED
    result: int = 0
    stores: tuple[tuple[int, bytes], ...] = ()  # into what these arguments point to


PROCEED = Answer()
# Refusals that depend on who asks or on the file system, which the stage does not rebuild.
_REPEATED_ERRORS = {
    -getattr(errno, name)
    for name in ["EACCES", "EPERM", "EROFS", "ENXIO", "ENODEV", "ENOSPC", "EDQUOT", "EXDEV", "EBUSY", "ETXTBSY", "ENOTSUP", "EIO", "ENOTEMPTY"]
}
_AFFECT_OTHERS = (
    *(Family.WRITE, Family.SEND, Family.TRANSFER, Family.RESIZE, Family.OPEN, Family.CHANGE, Family.CONNECT),
    *(Family.BIND, Family.CLONE, Family.EXEC, Family.EXIT, Family.SIGNAL),
)
_ANSWERED = (Family.CLOCK, Family.RANDOM, Family.FACT, Family.LIST, Family.PROBE)
_GENERATED = ("/proc", "/sys")


def affects_others(event: Event) -> bool:
    return event.family in _AFFECT_OTHERS


def watch_table(script: Script) -> bytes:
    """Which calls the runtime stops at."""
    end = script.scene.end
    failing = {e.call.number for e in script.scene.task if e.family == Family.STAT and e.result in _REPEATED_ERRORS}
    like_end = (Family.WRITE, Family.SEND, Family.TRANSFER) if verb_of(end) == "write" else (end.family,)
    like_end = (Family.READ, Family.RECEIVE) if verb_of(end) == "read" else like_end
    table = bytearray(MAX_NUMBER)
    for call in SYSCALLS:
        is_like_end = call.family in like_end and (call.family != Family.DESCRIPTOR or call is end.call)
        if call.family in _AFFECT_OTHERS or call.family in _ANSWERED or call.number in failing or is_like_end:
            table[call.number] |= ring.WATCH_BEFORE
        if call.family == Family.STAT:
            table[call.number] |= ring.WATCH_AMEND
        if call.family in (Family.CONNECT, Family.ACCEPT, Family.BIND, Family.EXEC) or is_like_end:
            table[call.number] |= ring.WATCH_AFTER
        if call.family in (Family.READ, Family.RECEIVE, Family.WRITE, Family.SEND, Family.TRANSFER, Family.CLONE):
            table[call.number] |= ring.WATCH_AFTER_STREAM
    return bytes(table)


def _refuse(number: int) -> Answer:
    return Answer(ring.REFUSE, -number)


class Answers:
    def __init__(
        self,
        script: Script,
        builder: Builder,
        matcher: Matcher,
        projection: Projection,
        peers: Peers,
        stage: Stage,
        sandbox: Sandbox,
    ) -> None:
        self._script, self._scene, self._builder, self._matcher = script, script.scene, builder, matcher
        self._pairing, self._projection = matcher.pairing, projection
        self._peers, self._stage, self._sandbox = peers, stage, sandbox
        self._listings: dict[Description, tuple[deque[FolderEntry], Listing] | None] = {}
        self._listed: set[Listing] = set()

    def before(self, event: Event) -> Answer:
        family = event.family
        if (
            event.resource
            and event.resource.kind == Kind.TIMING
            and family in (Family.CLOCK, Family.RANDOM, Family.READ)
        ):
            return self._timing(event, event.resource.name)
        if wanted := event.record.part(Part.OFFSET, Side.SOURCE):
            return self._guarded_read(event, *struct.unpack("<qq", wanted[:16].ljust(16, b"\0")))
        if family in (Family.CONNECT, Family.SEND):
            return self._call_peer(event)
        if family == Family.LIST:
            return self._list(event)
        if family == Family.CLONE:
            if (recorded := self._pairing.find_own(event)) and recorded.child:
                self._sandbox.suggest_pid(recorded.child.tid)
        elif event.call.name == "bind":
            return self._bind(event)
        elif family in (Family.FACT, Family.OPEN, Family.PROBE, Family.CHANGE, Family.STAT, Family.EXEC):
            return self._repeat(event)
        return PROCEED

    def _timing(self, event: Event, name: str) -> Answer:
        track = self._pairing.track(event)
        if event.family != Family.CLOCK:
            if not event.has("buffer"):
                return PROCEED
            data = self._projection.randomness(event, track, name, event.value("size"))[: event.value("size")]
            return Answer(ring.RESULT, len(data), ((event.call.positions["buffer"], data),))
        value = self._projection.clock(event, track, name)
        if value is None:
            return PROCEED
        result, data = clock_result(event.call.name, value)
        stores = (("time", data), ("zone", bytes(8)))
        return Answer(ring.RESULT, result, tuple((event.call.positions[n], d) for n, d in stores if event.value(n)))

    def _staged(self, node: Node | None) -> Staged | None:
        """What the attempt's node was staged as, if it is a staged one."""
        if node is None or node.created:
            return None
        return self._stage.by_inode(node.identity) if node.identity else None

    def _guarded_read(self, event: Event, offset: int, length: int) -> Answer:
        node = event.source_node if event.family == Family.TRANSFER else event.node
        staged = self._staged(node)
        if node is None or node.history is None or staged is None or staged.content is None:
            return PROCEED if node is None or node.type == stat.S_IFCHR else _refuse(errno.EIO)
        offset, history = max(offset, 0), node.history
        if staged.open_ended and offset >= staged.content.size and not history.modified:
            return _refuse(errno.EIO)
        unknown = staged.content.unknown(offset, offset + length % (1 << 64))
        return _refuse(errno.EIO) if any(history.current.unknown(*span) for span in unknown) else PROCEED

    def _call_peer(self, event: Event) -> Answer:
        kind = event.description.socket if event.description else None
        address = self._builder.streams.address_of(event)
        if kind is None or address is None or event.resource is None or not kind.family_has_peers:
            return PROCEED
        datagrams = kind.type == socket.SOCK_DGRAM
        if (event.conversation and not event.conversation.error) or self._builder.streams.listener(datagrams, address):
            return PROCEED
        recorded = self._matcher.transfers.counterpart(event)
        if self._matcher.transfers.peer(event.resource.name) is None:
            return PROCEED if datagrams else _refuse(errno.ECONNREFUSED)
        if recorded and self._script.runs_for_real(recorded):
            return PROCEED
        if recorded and recorded.error and recorded.opened:
            if recorded.opened.result == -recorded.error:
                return Answer(ring.RESULT, -recorded.error)
            self._peers.withdraw(address)  # it failed later, as a call to a closed port does
        else:
            self._peers.serve(address, datagrams)
        return PROCEED

    def _bind(self, event: Event) -> Answer:
        """A server that leaves its port to the kernel gets the recorded one."""
        given, thread = Address.unpack(event.record.part(Part.ADDRESS)), self._pairing.track(event).thread
        if given and given.is_internet and given.port == 0 and thread:
            binds = (e for e in thread.events if e.call is event.call and e.succeeded and not self._pairing.is_used(e))
            alike = (e for e in binds if e.record.part(Part.ADDRESS) == event.record.part(Part.ADDRESS))
            if chosen := next((e.record.part(Part.LOCAL) for e in alike), None):
                return Answer(stores=((event.call.positions["address"], chosen[:4]),))
        return PROCEED

    def _repeat(self, event: Event) -> Answer:
        recorded = self._pairing.find(event)
        staged = (
            self._stage.by_path(event.place.path) if event.place and not (event.node and event.node.created) else None
        )
        if recorded and recorded.result is not None:
            if event.family == Family.FACT or verb_of(event) in ("chown", "setxattr"):
                outputs = (Capture.OUT, Capture.OUT_RESULT)
                arguments = enumerate(event.call.arguments)
                parts = (
                    (i, recorded.record.part(i)) for i, a in arguments if a.capture in outputs and event.record.args[i]
                )
                return Answer(ring.RESULT, recorded.result, tuple((i, data) for i, data in parts if data))
            too_early = recorded.result == -errno.ENOENT and staged and not self._pairing.is_used(recorded)
            if recorded.result in _REPEATED_ERRORS or (too_early and not self._scene.command):
                return Answer(ring.RESULT, recorded.result)
        if staged is None or staged.node is None or staged.type != stat.S_IFREG or not staged.guarded:
            return PROCEED
        untouched = event.node is None or event.node.history is None or not event.node.history.modified
        if event.family == Family.EXEC and untouched:
            return _refuse(errno.EIO)
        is_stand_in = staged.node.type not in (0, stat.S_IFREG)
        uses_it = event.family == Family.OPEN or verb_of(event) == "readlink"
        return _refuse(errno.ENXIO) if is_stand_in and uses_it else PROCEED

    def _list(self, event: Event) -> Answer:
        """File systems differ in the order of a folder's names, so the recorded order is repeated."""
        description = event.description
        if description is None or event.resource is None or event.node is None or is_supplied(event.resource.name):
            return PROCEED
        name = self._pairing.name_of(event.resource)
        resource = self._scene.model.find_resource(name)
        folders = [node for _, node in resource.nodes] if resource else []
        if description.listing is None:
            chosen = self._choose_listing(event.resource.name, folders) if event.call.name == "getdents64" else None
            self._listings[description] = (deque(chosen.entries), chosen) if chosen else None
        reading = self._listings.get(description)
        if reading is None:
            staged = self._stage.by_path(encode(event.resource.name))
            known = event.node.created or (staged and staged.node and staged.node.knows_all_names)
            return PROCEED if known or any(folder.knows_all_names for folder in folders) else _refuse(errno.EACCES)
        entries, listing = reading
        data = b""
        while entries and len(data) + len(entries[0].packed) <= event.value("size"):
            data += entries.popleft().packed
        if not data and (entries or not listing.complete):
            return Answer(ring.RESULT, -errno.EINVAL) if entries else _refuse(errno.EACCES)
        return Answer(ring.RESULT, len(data), ((event.call.positions["entries"], data),))

    def _choose_listing(self, path: str, folders: list[Node]) -> Listing | None:
        handle = walk(self._sandbox.root, encode(path))
        if handle is None:
            return None
        try:
            fd = reopen(handle, os.O_RDONLY | os.O_DIRECTORY)
            present = {*map(os.fsencode, os.listdir(fd)), b".", b".."} - {PRIVATE}
            os.close(fd)
        except OSError:
            return None
        finally:
            os.close(handle)

        def fits(listing: Listing) -> bool:
            names = {entry.name for entry in listing.entries} | {b".", b".."}
            return path.startswith(_GENERATED) or (names == present if listing.complete else names <= present)

        fitting = [listing for folder in folders for listing in folder.listings if fits(listing)]
        chosen = min(fitting, key=lambda each: (each in self._listed, each.event < self._scene.origin), default=None)
        self._listed |= {chosen} if chosen else set()
        return chosen

    def amend(self, event: Event) -> Answer:
        """A stat tells of the stage's own inode, owner and times. The recorded ones take their place."""
        argument = "statx" if event.has("statx") else "stat"
        data = event.pointed(argument)
        if not data or event.resource is None or is_supplied(event.resource.name):
            return PROCEED
        real, name = Stat.unpack(data), self._pairing.name_of(event.resource)
        staged = self._stage.by_inode(real.identity)
        inherited = event.conversation is not None and event.conversation.medium == Medium.INHERITED
        stands_in = (
            inherited or name.startswith(_GENERATED) or bool(staged and staged.node and staged.node.history is None)
        )

        def fits(status: Stat) -> bool:
            return stands_in or (status.type == real.type and (status.size == real.size or real.type != stat.S_IFREG))

        recorded = self._pairing.find(event)
        exact = (recorded.pointed("statx") or recorded.pointed("stat")) if recorded else None
        if exact and len(exact) == len(data) and fits(Stat.unpack(exact)):
            return Answer(ring.RESULT, 0, ((event.call.positions[argument], exact),))
        resource = self._scene.model.find_resource(name)
        found = held(self._scene.model, resource) if resource and resource.kind == Kind.RANDOM_ACCESS else None
        node = staged.node if staged and staged.node else found.node if found else None
        if node is None or not node.stats:
            unknown = node is not None and staged is not None and not node.created
            return _refuse(errno.EACCES) if unknown else PROCEED
        now = self._pairing.track(event).anchor.id
        _, status = min(node.stats, key=lambda item: (not fits(item[1]), abs(item[0] - now)))
        if not fits(status):
            status = real._replace(device=status.device, inode=status.inode, uid=status.uid, gid=status.gid)
        packed = status.pack() if len(data) == STAT_BYTES else status.pack_statx()
        return Answer(ring.RESULT, 0, ((event.call.positions[argument], packed),))
