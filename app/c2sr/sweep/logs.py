"""What a question could not see because the trace was made from another tool's log."""

from collections import deque
from collections.abc import Callable

import numpy as np

from c2sr.index.columns import Mask, Reading, where
from c2sr.index.library import Library
from c2sr.model.tree import UNPLACED
from c2sr.sweep.coverage import WatchedColumns
from c2sr.sweep.values import Question
from c2sr.syscalls.table import BY_NAME
from c2sr.text import count, decode

_PARTIAL = {
    "auditd": "it was imported from an audit log, which has only the calls that its rules chose, without their bytes",
    "pcap": "it was imported from a capture, which has only packets, and no process or file",
}
# Nearly every program makes one of each group, and no class of `strace -e trace=` has both.
_EVERYDAY = (("brk", "munmap", "mprotect", "madvise"), ("close",))
_NAMELESS = ("socket:", f"/{decode(UNPLACED)}", *(f"{kind}:(unknown" for kind in ("tcp", "udp", "inet", "unix")))
_BY_NAME = {"resource", "source", "file", "kind"}
_OF_STREAMS = {"decoded", "tls.sni", "http.host", "http.path", "http.method", "http.status"}


def _on(columns: WatchedColumns, *starts: str) -> Mask:
    """The rows on a resource whose name starts so, and those that moved bytes on an unknown one."""
    named = np.array([*(resource.name.startswith(starts) for resource in columns.resources), False])
    return where(named, columns.resource) | (columns.moving() & (columns.resource < 0))


def _calls(columns: WatchedColumns, rows: Mask, what: str) -> list[str]:
    return (
        [f"its log lacks {what} for {count(int(rows.sum()), 'call')}, first at event {columns.id[rows.argmax()]}"]
        if rows.any()
        else []
    )


def _seems_filtered(columns: WatchedColumns) -> bool:
    """In a way that left no gap."""
    if any(gap.kind == "filtered" for gap in columns.index.tables.gaps):
        return False
    return not all(columns.calls(BY_NAME[name].number for name in group).any() for group in _EVERYDAY)


def log_caveats(columns: WatchedColumns, question: Question, library: Callable[[], Library]) -> list[str]:
    """Cut bytes on the streams that the question decodes are left to the caveats of `columns`."""
    header, fields, for_leads = columns.index.trace.header, question.fields, question.is_for_leads
    found = []
    if header.imported != "strace":
        found.append(_PARTIAL.get(header.imported, f"it was imported from a log of {header.imported}"))
    elif _seems_filtered(columns):
        found.append("its log lacks everyday calls, so strace was probably told to leave some out")
    if question.hashes:
        found.append("a log holds no copy of a program or a file, only the bytes that it saw move")
    if for_leads or fields & _BY_NAME:
        found += _calls(columns, _on(columns, *_NAMELESS), "the resource's whole name")
    if for_leads or fields & {"process.name", "process.argv"}:
        codes, images = columns.images
        unknown = where(np.array([*(not argv for argv in images), True]), codes)
        found += _calls(columns, unknown, "the command line")
    carriers = ["udp:"] * (for_leads or "dns.name" in fields) + ["tcp:", "unix:"] * bool(fields & _OF_STREAMS)
    if carriers:
        among = _on(columns, *carriers, "inet:", "socket:")
        deque(columns.data(among, Reading(lambda _: None, library().excerpts)), maxlen=0)
    return found
