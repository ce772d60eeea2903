"""Events, processes and resources in a few words. All text from here is printable."""

import re
import stat

from c2sr.model import dns
from c2sr.model.automata import first_line
from c2sr.model.content import Content
from c2sr.model.contents import held, is_unheard
from c2sr.model.decoded import is_logged, logged_text
from c2sr.model.entities import Conversation, Event, Kind, Medium, Process, Resource
from c2sr.model.model import Model
from c2sr.model.names import open_flags
from c2sr.model.timelines import SECOND, clock_value
from c2sr.protocols.quic import FIRST_BYTES, starts_quic
from c2sr.protocols.tls_hellos import START_BYTES, starts_tls
from c2sr.syscalls import arguments, constants
from c2sr.syscalls.structs import AT_FDCWD, Address, strings
from c2sr.syscalls.table import Argument, Capture, Family
from c2sr.text import byte_count, command_line, count, moment, printable
from c2sr.trace.records import Flag, Moment, Part

_LIMIT = 200
_AUDIT = re.compile(r'^[^("\n]{0,400}?(?:audit\([^)\n]{1,60}\) ?:?| audit(?:\[\d+\])?: [A-Z_]+) ')
_SHOWN_AS_NUMBERS = (Capture.VALUE, Capture.FD, Capture.SOURCE, Capture.DIRFD, Capture.OFFSET, Capture.ROOM)
_TYPE_NAMES = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link", stat.S_IFREG: "file", stat.S_IFSOCK: "socket"}


def _argument(event: Event, argument: Argument) -> str | None:
    value = event.value(argument.name)
    if argument.capture in (Capture.PATH, Capture.TEXT):
        text = event.pointed(argument.name)
        return None if text is None else printable(text, _LIMIT)
    if argument.capture not in _SHOWN_AS_NUMBERS or argument.type == "address":
        return None
    if argument.capture == Capture.DIRFD and value == AT_FDCWD:
        return None
    if argument.type == "open_flags":
        return arguments.open_flags(value & 0xFFFFFFFF)
    if name := constants.named(event.call.name, argument.name, event.value):
        return name
    return {"hex": hex(value), "mode": f"{value & 0xFFFF:04o}"}.get(argument.type, str(value))


def decoded_arguments(event: Event) -> list[tuple[str, str]]:
    found = ((argument.name, _argument(event, argument)) for argument in event.call.arguments)
    return [(name, text) for name, text in found if text is not None]


def redacted_bytes(content: Content) -> int:
    return sum(end - start for start, end in content.removed())


def _moved(event: Event) -> str:
    if lookups := dns.lookups(event):
        return printable("; ".join(map(str, lookups)), _LIMIT)
    if event.data is None:
        return ""
    if event.data.size == 0:
        return "nothing" if event.family in (Family.WRITE, Family.SEND) else "the end"
    removed = redacted_bytes(event.data)
    if event.offset is not None and not event.messages:
        text = f"bytes {event.offset:,}–{event.offset + event.data.size - 1:,}"
    elif event.resource and event.resource.kind == Kind.TIMING:
        text = event.data.head(16).hex() + "…" * (event.data.size > 16)
    else:
        shown = event.data.slice(0, event.data.removed()[0][0]) if removed else event.data
        text = "peek: " * any(message.peeked for message in event.messages) + first_line(shown) * bool(shown.size)
    text = f"{text} ⟦{count(removed, 'redacted byte')}⟧".lstrip() if removed else text
    return f"{text} from {printable(event.source.title, _LIMIT)}" if event.source else text


def _clock(event: Event) -> str:
    value = clock_value(event) if event.succeeded else None
    if value is None or event.resource is None:
        return ""
    return moment(value) if "realtime" in event.resource.name and 0 <= value < 1 << 63 else f"{value / SECOND:.6f} s"


def _audited(event: Event, text: str) -> str:
    """Every audit record starts with the same stamp and identities, which would fill the column."""
    if event.family == Family.REMARK:
        record = _AUDIT.sub("", text.partition("\n")[0].partition("\x1d")[0], count=1)
        said = record.partition(" msg='")[2].rstrip("' ") or record
        return printable(f"{printable(event.pointed('kind') or b'')} {said}".strip(), _LIMIT)
    shown = (each for at, each in enumerate(event.call.arguments) if is_logged(event, at) or each.name == "target")
    return " ".join(f"{each.name}={value}" for each in shown if (value := _argument(event, each)) is not None)


def summarise(event: Event) -> str:
    if event.record.flags & Flag.INTENT:
        why = "the log has no result" if logged_text(event) else "killed during the call"
        return f"{why}; {_summarise(event)}".rstrip("; ")
    return "stopped by the program's seccomp filter" if event.record.flags & Flag.TRAPPED else _summarise(event)


def _summarise(event: Event) -> str:
    family = event.family
    is_bare = event.family == Family.CONNECT or not (event.data and event.data.size)
    if not event.is_call and is_bare and (text := logged_text(event)):
        return _audited(event, text) if _AUDIT.match(text) else printable(text.partition("\n")[0], _LIMIT)
    if family == Family.TAKEOVER:
        is_attach = event.call.name == "attach"
        return printable(command_line(event.image.argv), _LIMIT) if is_attach else "the recorder let go"
    if family == Family.STORES:
        if event.value("moment") == Moment.MAPPED:
            return "a shared mapping became writable"
        return f"{_moved(event) or 'unknown bytes'}, through a shared mapping"
    if family == Family.EXEC:
        return printable(command_line(strings(event.pointed("argv"))), _LIMIT)
    if family in (Family.READ, Family.WRITE, Family.SEND, Family.RECEIVE, Family.TRANSFER, Family.RANDOM):
        return _moved(event)
    if family == Family.CLOCK:
        return _clock(event)
    if family == Family.OPEN:
        created = " (created)" if event.record.flags & Flag.CREATED else ""
        return arguments.open_flags(open_flags(event) & 0xFFFFFFFF) + created
    if family in (Family.CONNECT, Family.ACCEPT, Family.BIND):
        address = Address.unpack(event.record.part(Part.ADDRESS) or event.record.part(Part.LOCAL))
        return printable(str(address or ""), _LIMIT)
    if event.child:
        return f"{'thread' if event.child.process is event.process else 'process'} {event.child.tid}"
    if event.source:
        return f"from {printable(event.source.title, _LIMIT)}"
    if _AUDIT.match(text := logged_text(event)):
        return _audited(event, text)
    if text := text.partition("\n")[0]:
        name, _, rest = text.partition("(")
        return printable(rest.rpartition(") = ")[0] if name == event.call.name and ") = " in rest else text, _LIMIT)
    known = ("path", "dirfd") if event.resource else ()
    telling = ((name, text) for name, text in decoded_arguments(event) if (name, text) != ("flags", "0x0"))
    return " ".join(f"{name}={text}" for name, text in telling if name not in known)


def result_text(event: Event) -> str:
    if event.result is None or event.family in (Family.EXIT, Family.REMARK):
        return "?" if event.result is None and event.family != Family.EXIT else ""
    if event.family == Family.MAP and event.succeeded:
        return hex(event.result)
    return arguments.error_name(event.result) or str(event.result)


def short_name(event: Event) -> str:
    """Such as "execve update" or "dns cdn.ads.test"."""
    if lookups := dns.lookups(event):
        return f"dns {printable(lookups[0].name, 40)}"
    return call_on_subject(event)


def call_on_subject(event: Event) -> str:
    if event.family == Family.EXEC and not event.result:
        return f"{event.call.name} {printable(event.image.name, 40)}"
    subject = event.resource.title.rstrip("/").rpartition("/")[2] if event.resource else event.image.name
    return f"{event.call.name} {printable(subject, 40)}"


def describe_event(event: Event) -> str:
    on = f" on {printable(event.resource.name, _LIMIT)}" if event.resource else ""
    return f"event {event.id} ({event.call.name}{on}, by {printable(event.image.name, 40)})"


def ending_text(process: Process) -> str:
    if process.signal:
        return f"killed by {arguments.signal_name(process.signal)}"
    return "end not recorded" if process.status is None else f"exit {process.status}"


def _cipher(talks: list[Conversation]) -> str:
    """By no more than the index keeps: a first datagram, and a client's first request."""
    for talk in talks:
        first = next((m.data for m in talk.messages[: 1 if talk.datagrams else None] if m.sent != talk.serving), None)
        if first and talk.datagrams and starts_quic(first.head(FIRST_BYTES), first.size):
            return "QUIC (not decoded), "
        if first and talk.medium == Medium.SOCKET and not talk.serving and starts_tls(first.head(START_BYTES)):
            return "TLS, "
    return ""


def describe_resource(model: Model, resource: Resource) -> str:
    if resource.kind == Kind.TIMING:
        return count(len(resource.zones), "zone")
    if resource.kind == Kind.SEQUENTIAL:
        talks = resource.conversations
        protocol = "DNS, " if any(conversation.protocol for conversation in talks) else _cipher(talks)
        if is_unheard(model, talks):
            return f"{count(len(talks), 'conversation')}, bytes not logged"
        sent, received = sum(c.sent for c in talks), sum(c.received for c in talks)
        return (
            f"{protocol}{count(len(talks), 'conversation')}, {byte_count(sent)} sent, {byte_count(received)} received"
        )
    found = held(model, resource)
    if found is None:
        return "not found"
    history = found.node.history
    content = (history.at(found.event) if found.event else history.current) if history else None
    return describe_path(found.node.type, content, bool(history and history.modified), found.gone)


def describe_path(type: int, content: Content | None, written: bool, gone: bool) -> str:
    words = [_TYPE_NAMES.get(type, "exists")]
    if content is not None:
        size = byte_count(content.size)
        words.append(size if not content.endless else f"at least {size}" if content.size else "size unknown")
        if not content.complete:
            why = content.lack()
            words.append(f"partly {'known' if why == 'unknown' else why}" if content.known() else f"content {why}")
    return ", ".join([*words, *["written"] * written, *["deleted or renamed"] * gone])
