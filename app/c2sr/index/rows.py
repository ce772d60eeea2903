"""What a row says of an event beyond its record, and the way back from both to an event that can be summarised."""

import os
import stat
from socket import MSG_TRUNC
from typing import NamedTuple

from c2sr._native._index import lib
from c2sr.index.mirror import FileCopies
from c2sr.model.content import Content
from c2sr.model.entities import Event, Message
from c2sr.model.files import logged_data
from c2sr.model.names import open_flags
from c2sr.model.summary import summarise
from c2sr.syscalls.table import Family
from c2sr.trace.frames import Blob
from c2sr.trace.records import Flag, Part

# native/index/index.h explains these.
LOGGED: int = lib.FORM_LOGGED
STORED: int = lib.FORM_STORED
ELSEWHERE: int = lib.FORM_ELSEWHERE
DATA: int = lib.FORM_DATA
OFFSET: int = lib.FORM_OFFSET
MESSAGE: int = lib.FORM_MESSAGE
PEEKED: int = lib.FORM_PEEKED
RESULT: int = lib.FORM_RESULT
TOLD: int = lib.FORM_TOLD
ZONE: int = lib.FORM_ZONE

_TAKES = (Family.READ, Family.RECEIVE, Family.TRANSFER)
_MOVES = (*_TAKES, Family.WRITE, Family.SEND, Family.RANDOM)
_LARGEST = (1 << 63) - 1
FOUND_CHANGED = -1
_ON_CONTENT = (*_MOVES, Family.MAP, Family.STORES, Family.EXEC, Family.RESIZE, Family.CHANGE, Family.OPEN)


class Told(NamedTuple):
    """What is shown of an event."""

    offset: int | None
    size: int | None
    summary: str


def tell(event: Event) -> Told:
    return Told(event.offset, event.data.size if event.data else None, summarise(event))


def _data_form(event: Event, data: Content, files: FileCopies) -> tuple[int, int]:
    family, record = event.call.family, event.record
    if family not in _MOVES or data.size != event.result or event.has("messages") or record.part(Part.CONTROL):
        return ELSEWHERE | TOLD, 0
    if (Part.REMOVED, 0) in record.parts or (Part.CUT, 0) in record.parts or data.removed():
        return ELSEWHERE | TOLD, 0
    if family == Family.TRANSFER and record.part(Part.TEXT):  # no log has its bytes, but the model may know them
        return ELSEWHERE | TOLD, 0
    if family == Family.RECEIVE and event.value("flags") & MSG_TRUNC:
        return ELSEWHERE | TOLD, 0
    node = event.source_node if family == Family.TRANSFER else event.node
    if not (record.flags & Flag.REFERS and family in _TAKES and node and node.type == stat.S_IFREG):
        return LOGGED, 0
    into_file = family == Family.TRANSFER and event.node and event.node.type == stat.S_IFREG
    if not into_file and event.offset is not None and (content := files.content(node)):
        return STORED, content
    return ELSEWHERE | (TOLD if event.messages or event.offset is None else 0), 0


def form_of(event: Event, files: FileCopies) -> tuple[int, int, int]:
    """The row's form, content and offset."""
    form, content = _data_form(event, event.data, files) if event.data else (0, 0)
    offset, messages = event.offset, event.messages
    if event.result is not None:
        form |= RESULT
    if event.resource and event.resource.zones and event.resource.zones[-1].event is event:
        form |= ZONE
    if offset is not None:
        form |= OFFSET if abs(offset) < _LARGEST else TOLD
    if messages:
        talk = messages[0].conversation
        own = len(messages) == 1 and talk is event.conversation and talk.resource is event.resource
        form |= MESSAGE | PEEKED * messages[0].peeked | (0 if own else TOLD)
    if event.child or not event.is_call or event.record.flags & (Flag.INWARD | Flag.INTENT):
        form |= TOLD
    if form & TOLD and form & DATA:
        form, content = form | ELSEWHERE, 0
    return form, content, (offset or 0) if form & OFFSET else 0


def files_of(event: Event, files: FileCopies) -> tuple[int, int, int]:
    """The row's file, source_file and source_offset."""
    if not (event.call.family in _ON_CONTENT or event.data):
        return 0, 0, 0
    own, source = (files.number(node) if node and node.history else 0 for node in (event.node, event.source_node))
    return own, source, min(max(event.source_offset, 0), _LARGEST)


def cut_by(event: Event) -> int | None:
    """The size that the call gave its file, or FOUND_CHANGED if it found that changed by somebody else."""
    if not (event.node and event.node.history and event.succeeded):
        return None
    if event.family == Family.OPEN and (event.node.created == event.id or open_flags(event) & os.O_TRUNC):
        return 0
    if event.call.name in ("truncate", "ftruncate"):
        return max(event.value("length"), 0)
    return FOUND_CHANGED if event.record.flags & Flag.FRESH and event.node.history.modified else None


def data_of(event: Event, form: int, blob: Blob | None) -> tuple[Content | None, tuple[Message, ...]]:
    """The event's data and its message. Data that is elsewhere stays unknown."""
    size, offset = event.result or 0, event.offset or 0
    if not form & DATA:
        return None, ()
    if form & DATA == LOGGED:
        data = logged_data(event, size)
    else:
        data = Content.of(blob).slice(offset, offset + size) if blob else Content(size)
    if not (form & MESSAGE and event.conversation):
        return data, ()
    sent = event.call.family not in (Family.READ, Family.RECEIVE)
    return data, (Message(event, event.conversation, sent, 0, data, bool(form & PEEKED)),)
