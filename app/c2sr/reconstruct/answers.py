"""What the supervisor says when a thread asks: go ahead, take this recorded result, or no."""

import errno
import socket
import struct

from c2sr.model import dns
from c2sr.model.entities import Conversation, Event
from c2sr.model.streams import Streams
from c2sr.model.timelines import clock_result, is_timing
from c2sr.reconstruct.answer import PROCEED, Answer, give, refuse
from c2sr.reconstruct.file_answers import FileAnswers
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.peers import Peers
from c2sr.reconstruct.projection import Projection
from c2sr.reconstruct.script import Script, verb_of
from c2sr.reconstruct.stage import Stage
from c2sr.record import ring
from c2sr.sandbox.holder import Sandbox
from c2sr.syscalls.structs import Address
from c2sr.syscalls.table import MAX_NUMBER, SYSCALLS, Capture, Family, Syscall
from c2sr.trace.records import Part, Side

# Refusals that depend on who asks or on the file system, which the stage does not rebuild.
_REPEATED_ERRORS = {
    *(-errno.EACCES, -errno.EPERM, -errno.EROFS, -errno.ENXIO, -errno.ENODEV, -errno.ENOSPC, -errno.EDQUOT),
    *(-errno.EXDEV, -errno.EBUSY, -errno.ETXTBSY, -errno.ENOTSUP, -errno.EIO),
}
_AFFECT_OTHERS = (
    *(Family.WRITE, Family.SEND, Family.TRANSFER, Family.RESIZE, Family.OPEN, Family.CHANGE, Family.CONNECT),
    *(Family.BIND, Family.CLONE, Family.EXEC, Family.EXIT, Family.SIGNAL),
)
_ANSWERED = (Family.CLOCK, Family.RANDOM, Family.FACT, Family.LIST, Family.PROBE)
_RANGE = struct.Struct("<qQ")


def affects_others(event: Event) -> bool:
    return event.family in _AFFECT_OTHERS


def _found_nobody(talk: Conversation) -> bool:
    refused = talk.ended is not None and talk.ended.result == -errno.ECONNREFUSED
    return refused and all(message.sent for message in talk.messages)


def is_like_end(script: Script, call: Syscall) -> bool:
    """Whether such a call could be SEND."""
    end = script.scene.end
    alike = {"write": (Family.WRITE, Family.SEND, Family.TRANSFER), "read": (Family.READ, Family.RECEIVE)}
    is_alike = call.family in alike.get(verb_of(end), (end.family,))
    return is_alike and (call.family != Family.DESCRIPTOR or call is end.call)


def watch_table(script: Script) -> bytes:
    """Which calls the runtime stops at."""
    failing = {e.call.number for e in script.scene.task if e.family == Family.STAT and e.result in _REPEATED_ERRORS}
    table = bytearray(MAX_NUMBER)
    for call in SYSCALLS:
        like_end = is_like_end(script, call)
        if call.family in _AFFECT_OTHERS or call.family in _ANSWERED or call.number in failing or like_end:
            table[call.number] |= ring.WATCH_BEFORE
        if call.family == Family.STAT:
            table[call.number] |= ring.WATCH_AMEND
        if call.family in (Family.CONNECT, Family.ACCEPT, Family.BIND, Family.EXEC) or like_end:
            table[call.number] |= ring.WATCH_AFTER
        if call.family in (Family.READ, Family.RECEIVE, Family.WRITE, Family.SEND, Family.TRANSFER, Family.CLONE):
            table[call.number] |= ring.WATCH_AFTER_STREAM
    return bytes(table)


class Answers:
    def __init__(
        self,
        script: Script,
        streams: Streams,
        matcher: Matcher,
        projection: Projection,
        peers: Peers,
        stage: Stage,
        sandbox: Sandbox,
    ) -> None:
        self._script, self._scene, self._streams, self._matcher = script, script.scene, streams, matcher
        self._pairing, self._projection = matcher.pairing, projection
        self._peers, self._sandbox = peers, sandbox
        self._files = FileAnswers(script, matcher.pairing, stage)

    def amend(self, event: Event) -> Answer:
        return self._files.amend_stat(event)

    def before(self, event: Event) -> Answer:
        family = event.family
        if event.resource and is_timing(event):
            return PROCEED if self._matcher.asides.includes(event) else self._timing(event, event.resource.name)
        if wanted := event.record.part(Part.OFFSET, Side.SOURCE):
            return self._files.read(event, *_RANGE.unpack(wanted))
        if family in (Family.CONNECT, Family.SEND):
            return self._call_peer(event)
        if family == Family.LIST:
            return self._files.list_folder(event)
        if event.call.name == "bind":
            return self._bind(event)
        if family in (Family.FACT, Family.OPEN, Family.PROBE, Family.CHANGE, Family.STAT, Family.EXEC):
            return self._repeat(event) or self._files.use(event)
        if family == Family.CLONE and (recorded := self._pairing.find_own(event)) and recorded.child:
            self._sandbox.suggest_pid(recorded.child.tid)
        return PROCEED

    def _timing(self, event: Event, name: str) -> Answer:
        track = self._pairing.track(event)
        if event.family != Family.CLOCK:
            if not event.has("buffer"):
                return PROCEED
            data = self._projection.randomness(event, track, name, event.value("size"))[: event.value("size")]
            return give(event, len(data), buffer=data)
        value = self._projection.clock(event, track, name)
        if value is None:
            return PROCEED
        result, data = clock_result(event.call.name, value)
        return give(event, result, time=data, zone=bytes(8))

    def _call_peer(self, event: Event) -> Answer:
        kind = event.description.socket if event.description else None
        address = self._streams.address_of(event)
        if kind is None or address is None or event.resource is None or not kind.family_has_peers:
            return PROCEED
        if self._script.is_by_hand(event.resource.name):
            return PROCEED
        datagrams = kind.type == socket.SOCK_DGRAM
        if (event.conversation and not event.conversation.error) or self._streams.listener(datagrams, address):
            return PROCEED
        recorded = self._matcher.transfers.counterpart(event)
        if (peer := self._matcher.transfers.peer(event.resource.name)) is None:
            if datagrams and address.is_internet and address.port == dns.PORT:
                self._peers.refuse_lookups(address)
            return PROCEED if datagrams else refuse(errno.ECONNREFUSED)
        if recorded and self._script.runs_for_real(recorded):
            return PROCEED
        if recorded and recorded.error and recorded.opened:
            if recorded.opened.result == -recorded.error:
                return give(event, -recorded.error)
            self._peers.withdraw(address)  # it failed later, as a call to a closed port does
        elif datagrams and all(map(_found_nobody, [recorded] if recorded else peer.conversations)):
            self._peers.withdraw(address, datagrams)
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

    def _repeat(self, event: Event) -> Answer | None:
        """The recorded result, where the stage's own would differ for no fault of the program."""
        recorded = self._pairing.find(event)
        is_trust = event.resource is not None and self._script.trust.covers(event.resource.name)
        if recorded is None or is_trust or self._files.is_edited(event):
            return None
        if recorded.result is None:
            # We would not hear from this program either, so it could not be stopped. The call itself is SEND.
            ends_scene = event.family == Family.EXEC and self._matcher.is_next_end(event)
            return give(event, 0) if ends_scene else None
        if event.family == Family.FACT or verb_of(event) in ("chown", "setxattr"):
            outputs = [a.name for a in event.call.arguments if a.capture in (Capture.OUT, Capture.OUT_RESULT)]
            if self._scene.borrowed and recorded.succeeded and not all(map(recorded.pointed, outputs)):
                return None
            return give(event, recorded.result, **{name: recorded.pointed(name) or b"" for name in outputs})
        # A file that somebody else made later is on the stage from the start.
        not_yet = recorded.result == -errno.ENOENT and not self._scene.command and not self._pairing.is_used(recorded)
        if recorded.result in _REPEATED_ERRORS or (not_yet and not (event.node and event.node.created)):
            return give(event, recorded.result)
        return None
