"""What a report says of a trace that was made from another tool's log."""

import os
from collections.abc import Iterator

from c2sr.clock import Timing
from c2sr.report.voice import Voice, code
from c2sr.text import count, decode
from c2sr.trace.entries import Header
from c2sr.trace.reader import Trace

_LISTED = 12
_CASE = " Times of the case and of this report are in UTC."
TIMES = {
    Timing.NO_ZONE: "Not known: events have the local times of the log." + _CASE,
    Timing.NO_DATE: "Neither the date nor the zone is known: events have the log's times of day." + _CASE,
    Timing.RELATIVE: "The log has only the times since its start." + _CASE,
    Timing.NONE: "The log has no times, only an order." + _CASE,
}
_KINDS = {
    "strace": ("a log of strace", "It has the bytes that were read and written only as far as strace printed them."),
    "auditd": ("an audit log", "It has only the calls that the audit rules asked for, and no content of any file."),
    "pcap": ("a capture of packets", "It shows no program and no file."),
}


def opening(voice: Voice, header: Header, start: int, length: str, did: str) -> str:
    kind, limit = _KINDS.get(header.imported, ("a log", ""))
    text = f"The evidence is {kind}" + f" from the machine {voice.name(header.host)}" * bool(header.host)
    text += f", which follows {code(voice.words(header.command, 80))}." if header.command else "."
    if voice.clock.timing == Timing.NONE:
        text += " It has no times."
    elif voice.clock.timing:
        text += f" It covers {length}, at a time that it does not fully tell."
    else:
        text += f" It begins on {voice.moment(start)} and covers {length}."
    return f"{text} As far as it shows, {did}. {limit}"


def sources(voice: Voice, trace: Trace) -> Iterator[tuple[str, str]]:
    for source in trace.sources[:_LISTED]:
        name = voice.name(os.path.basename(decode(source.name)))
        unread = f" Of its lines or packets, {source.unread:,} were not understood." * bool(source.unread)
        what = f"{name} ({voice.plain(source.format)}), {count(source.size, 'byte')}"
        yield "Imported from", f"{what}, with the SHA-256 {code(voice.plain(source.sha256))}.{unread}"
    if more := len(trace.sources[_LISTED:]):
        yield "Imported from", f"{count(more, 'more file')}, which {code('c2sr info')} lists."
