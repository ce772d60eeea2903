"""The model's builder, made to let go of each event and to say when the file tree changes."""

from collections.abc import Callable
from typing import Any, cast

from c2sr.index.memos import Memos
from c2sr.index.mirror import FileCopies, FileKey, Mirror
from c2sr.model import dns
from c2sr.model.budget import Budget
from c2sr.model.builder import Builder
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Medium, Process, Resource
from c2sr.model.facts import Fact
from c2sr.model.names import Names
from c2sr.model.tree import Node
from c2sr.syscalls.structs import Stat
from c2sr.syscalls.table import Family
from c2sr.trace.entries import PathFact
from c2sr.trace.frames import Blob
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag, Record

_TELLING_MESSAGES = 8  # the first so many show a conversation's protocol
_HEAD_BYTES = 2048
_STALE_VERSIONS = 16


class _Names(Names):
    """Tells the loop's copies what they cannot tell from an event: a stat or a fact may concern any node."""

    builder: "LeanBuilder"

    def note_stat(self, node: Node, event: int, status: Stat) -> None:
        holder, identity = self.node_with(status.identity), node.identity
        super().note_stat(node, event, status)
        del node.stats[1:]
        for other in (node,) if holder is node else (node, holder):
            if other in self.builder.files.numbers:
                self.builder.mirror.seen.append(other)
                if holder is not node or identity != node.identity:
                    self.builder.memos.changed(other)

    def note_fact(self, fact: Fact, event: int) -> None:
        super().note_fact(fact, event)
        if isinstance(fact, PathFact) and fact.target:
            self.builder.memos.forget_all()


class LeanBuilder(Builder):
    """Its model has every process, resource, conversation and gap, but no more of the rest than `finish` needs."""

    def __init__(
        self, trace: Trace, indexer: Any, watched: Callable[[FileKey], bool], kept: Callable[[Conversation], bool]
    ) -> None:
        super().__init__(trace.header, trace.blob, _Names)
        self.model.budget = Budget(trace.size)
        cast(_Names, self.names).builder = self
        self._indexer, self._kept = indexer, kept
        self.files = FileCopies(indexer, self.names, watched)
        self.mirror = Mirror(indexer, self.names, self.files, lambda d: bool(d.conversation and kept(d.conversation)))
        self.memos = Memos(indexer, self.model.root, self.mirror, self.files)

    def _register(self, process: Process) -> Process:
        self.mirror.adopt(process)
        return super()._register(process)

    def _list(self, resource: Resource, event: Event, node: Node | None) -> None:
        if resource.index < 0:
            super()._list(resource, event, None)
            resource.events.clear()

    def preview(self, record: Record) -> Event:
        restored = self.restoring.count
        event = super().preview(record)
        if restored != self.restoring.count:
            self.mirror.seen += [node for node in self.restoring.take_touched() if node in self.files.numbers]
            self.memos.forget_all()
        node = event.node
        self._before = node, node and node.type, node and node.target, self.names.renames
        # Learning costs more than asking, and most paths come once. A file that has been open is a better bet.
        if (memo := self._indexer.memo) >= 0 and (self._indexer.repeated or node in self.files.numbers):
            self.memos.consider(event, memo)
        return event

    def add(self, record: Record) -> Event:
        event = super().add(record)
        node, kind, target, renames = self._before
        if renames != self.names.renames or (node and kind and node.type != kind):
            self.mirror.rename()
            self.memos.forget_all()
        elif node and node.target != target:
            self.memos.forget_all()
        for events in (self.model.events, event.thread.events, event.process.events):
            events.clear()
        return event

    def decided_by(self, event: Event) -> Node | None:
        """The file, if any, whose earlier content decides the event's row or gap."""
        node, data, flags = event.node, event.data, event.record.flags
        if flags & Flag.INTENT:
            is_settled = event.offset is not None and data and data.size and data.complete
            looked_at = node and node.identity and self._files.snapshot_at(event, node.identity)
            return node if looked_at and not is_settled else None
        copies = flags & Flag.REFERS or event.call.family != Family.TRANSFER or self.model.header.imported
        return event.source_node if data and copies else None

    def program(self, event: Event) -> Blob | None:
        """What an execve ran, if that is certain and stored in one piece."""
        node, status = event.node, event.record.stat()
        if node is None or node.history is None:
            return None
        if not self.files.stale(node) and (blob := node.history.current.blob):
            return blob
        found = self._files.snapshot_at(event, status.identity) if status else None
        return found.blob if found and status and found.size == status.size else None

    def let_go(self, event: Event) -> None:
        """Of what the event has added to its resources."""
        if event.resource:
            event.resource.zones.clear()
        for talk in {message.conversation for message in event.messages}:
            if not self._kept(talk):
                _thin(talk, event)
        if event.data and event.description and event.description.listing:
            event.description.listing.entries.clear()
        history = event.node.history if event.node else None
        if history and len(history.versions) > _STALE_VERSIONS and self.files.stale(event.node):
            unknown = Content(history.current.size)
            unknown.endless = history.current.endless
            history.versions[1:], history.current = [], unknown


def _thin(talk: Conversation, event: Event) -> None:
    """Keeps what names hosts: a client's first request, and DNS."""
    messages = talk.messages
    client = talk.medium == Medium.SOCKET and not talk.serving
    if client and talk.datagrams:
        if len(messages) <= _TELLING_MESSAGES or dns.speaks_dns(talk):
            return
        first = _TELLING_MESSAGES
    else:
        first = 1
    request = [next((m for m in messages if m.sent), None)] if client else []
    messages[first:] = [message for message in messages[first:] if any(message is m for m in request)]
    if not talk.datagrams:
        for at, message in enumerate(messages):
            if message.event is event:
                head = Content.of(message.data.head(_HEAD_BYTES)) if client and message.sent else Content()
                messages[at] = message._replace(event=talk.opened or event, data=head)
