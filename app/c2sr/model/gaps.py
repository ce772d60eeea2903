"""What the model says where the runtime could not follow."""

from dataclasses import replace

from c2sr.trace.entries import OPEN_END, Gap, Header
from c2sr.trace.records import Reason

_LISTED_ALIKE = 3

_WHY = {
    Reason.PRIVILEGED: "it gains privileges (set-uid, set-gid or file capabilities)",
    Reason.NOT_64_BIT: "it is a 32-bit program, or one for another processor",
    Reason.NOT_INJECTED: "it needs the runtime injected, and ptrace was refused or the collector was out of reach",
    Reason.OTHER_RECORDER: "another c2sr records it",
}
_LET_GO = {
    Reason.SECCOMP: (
        "seccomp",
        "went into a seccomp sandbox that forbids the recorder's own calls (--enter-sandboxes follows it there)",
    ),
    Reason.STRICT_SECCOMP: ("seccomp", "went into seccomp's strict mode"),
    Reason.SWITCHED_OFF: ("switched-off", "took over the interception of its calls"),
    Reason.DEBUGGED: ("program", "asked to be traced by its parent, as a debugger's child does"),
    Reason.NOT_64_BIT: ("program", "made a 32-bit system call"),
}


def why_unfollowed(reason: int) -> str:
    return _WHY.get(reason, "the runtime did not start in it, or it was killed as it started")


def let_go(name: str, reason: int) -> tuple[str, str]:
    """A gap's kind and message."""
    kind, what = _LET_GO.get(reason, ("switched-off", "left the recording"))
    return kind, f"{name} {what}; from there on it ran unrecorded, with all that it started"


def killed_in(name: str, call: str, header: Header) -> str:
    what = f"the log has no result for this {call}" if header.imported else f"{name} was killed in this {call}"
    return f"{what}, which may or may not have taken effect"


def folded(gaps: list[Gap]) -> list[Gap]:
    """In order. Where a process leaves the same gap again and again, one from the first to the last stands for all."""
    alike: dict[tuple[str, str, int], list[Gap]] = {}
    for gap in sorted(gaps, key=lambda gap: gap.first):
        alike.setdefault((gap.kind, gap.message, gap.pid), []).append(gap)
    found: list[Gap] = []
    for first, *rest in alike.values():
        if len(rest) < _LISTED_ALIKE:
            found += first, *rest
        else:
            last = max(gap.last for gap in (first, *rest))
            found.append(replace(first, message=f"{first.message} ({len(rest) + 1:,} times)", last=last))
    return sorted(found, key=lambda gap: gap.first)


def reopen(gaps: list[Gap]) -> None:
    """A program that ran unrecorded may have left others running, and then its gap does not end with it."""
    for gap in gaps:
        if gap.kind in ("program", "seccomp", "switched-off"):
            gap.last = OPEN_END
