"""What an imported log lacks for a reconstruction, and what would have kept it."""

from collections.abc import Collection

from c2sr.errors import Error
from c2sr.model.entities import Event
from c2sr.model.hearsay import UNLOGGED
from c2sr.model.summary import describe_event
from c2sr.model.tree import Node
from c2sr.reconstruct.scene import Scene
from c2sr.syscalls.table import Family
from c2sr.text import count
from c2sr.trace.entries import Header
from c2sr.trace.records import Flag

_ROOMY = 1 << 20
_MOVES = (Family.READ, Family.RECEIVE, Family.WRITE, Family.SEND)


def _advice(size: int = 0) -> str:
    return f"`strace -f -v -yy -ttt -s {max(_ROOMY, 1 << size.bit_length())}`"


def require_strace(header: Header) -> None:
    if header.imported != "strace":
        what = "an audit log, which holds none of the bytes that were read and written"
        what = what if header.imported == "auditd" else "a capture of packets, which holds no program"
        raise Error(f"the trace is from {what}. A reconstruction needs `c2sr record`, or a log of {_advice()}")


def require_whole(scene: Scene, events: list[Event], programs: Collection[Node | None], has_root: bool) -> None:
    """`events` are those of the task that worked, up to SEND."""

    def is_cut(event: Event) -> bool:
        if event.family not in _MOVES or event.data is None:
            return bool(event.record.flags & Flag.PARTIAL)
        return not event.data.complete and not (event.family == Family.READ and event.node and event.node in programs)

    ids, gaps, found = {event.id for event in events}, scene.model.gaps, list[str]()
    if cut := list(filter(is_cut, events)):
        found.append(f"the whole bytes of {count(len(cut), 'call')} (-s), first of {describe_event(cut[0])}")
    if child := next((gap for gap in gaps if gap.kind == UNLOGGED and gap.first in ids), None):
        found.append(f"the process or thread that event {child.first} started (-f)")
    if any(gap.kind == "filtered" and gap.first <= scene.end.id for gap in gaps):
        found.append("the calls that strace was told to leave out (-e)")
    if found:
        size = max((event.data.size for event in cut if event.data), default=0)
        raise Error(f"the log lacks {'; and '.join(found)}. {_advice(size)} would have kept all that is needed")
    if not has_root:
        raise Error(
            "an strace log holds no programs: name a root folder that has the host's own, such as its mounted disk "
            "(--root, or Root folder beside the command)"
        )
