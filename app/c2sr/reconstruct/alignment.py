"""Lines an attempt's calls up with the recording's, as the matcher that gave the verdict paired them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from c2sr.model.entities import Event, Thread
from c2sr.reconstruct.results import Finding, Match
from c2sr.reconstruct.script import Key, Script, key_of
from c2sr.reconstruct.verdict import Judgement
from c2sr.syscalls.table import Family

_LOOK_AHEAD = 8


@dataclass(slots=True)
class Line:
    match: Match
    recorded: Event | None
    attempt: Event | None
    in_step: bool = True
    findings: tuple[str, ...] = ()


def _is_read(event: Event) -> bool:
    return event.family in (Family.READ, Family.RECEIVE)


def _read_the_same(event: Event, recorded: Event) -> bool:
    """The matcher checks what is read from a file or a pipe only where that is SBEGIN or SEND."""
    ours, theirs = event.data, recorded.data
    if not (_is_read(event) and _is_read(recorded) and ours and theirs and ours.complete and theirs.complete):
        return False
    return (event.offset, ours.size) == (recorded.offset, theirs.size) and ours.contradicts(0, theirs) is None


def _expected(script: Script) -> list[Event]:
    scene = script.scene
    return [event for event in scene.task if scene.origin <= event.id <= scene.end.id]


def _paired(script: Script, judgement: Judgement) -> Iterator[Line]:
    """In the attempt's order. A call that repeats several recorded ones has a line for each."""
    matcher, pairing = judgement.matcher, judgement.matcher.pairing
    lines: dict[Event, list[Line]] = defaultdict(list)
    for event, recorded, agrees, in_step in matcher.pairs:
        if recorded:
            is_goal = recorded in (script.scene.begin, script.scene.end)
            same = recorded in matcher.reproduced if agrees else not is_goal and _read_the_same(event, recorded)
            lines[event].append(Line(Match.SAME if same else Match.DIFFERING, recorded, event, in_step))
    taken = {pair.recorded for pair in matcher.pairs} | {script.scene.begin, script.scene.end}
    unread: dict[tuple[Thread | None, Key], deque[Event]] = defaultdict(deque)
    for recorded in _expected(script):
        if recorded not in taken and _is_read(recorded):
            unread[recorded.thread, key_of(recorded)].append(recorded)
    for event in judgement.model.events:
        if _is_read(event) and event not in lines:
            queue = unread[pairing.track(event).thread, pairing.key(event)]
            if twin := next((each for each in islice(queue, _LOOK_AHEAD) if _read_the_same(event, each)), None):
                queue.remove(twin)
                lines[event].append(Line(Match.SAME, twin, event))
        yield from lines.get(event) or [Line(Match.EXTRA, None, event)]
        if event.id == matcher.end_at:
            return


def _with_missing(script: Script, lines: list[Line]) -> list[Line]:
    """A recorded call that was not made follows the one before it in its thread, or else in the task."""
    rows = {line.recorded: row for row, line in enumerate(lines) if line.in_step}
    made = {line.recorded for line in lines}
    after: dict[int, list[Line]] = defaultdict(list)
    latest: dict[Thread, int] = {}
    expected = _expected(script)
    row = next((rows[event] - 1 for event in expected if event in rows), len(lines) - 1)
    for event in expected:
        row = latest[event.thread] = rows.get(event, latest.get(event.thread, row))
        if event not in made:
            after[row].append(Line(Match.MISSING, event, None))
    return [*after[-1], *(each for row, line in enumerate(lines) for each in (line, *after.get(row, ())))]


def _attach(lines: list[Line], findings: list[Finding]) -> None:
    ours = {line.attempt.id: line for line in lines if line.attempt}
    theirs = {line.recorded.id: line for line in lines if line.recorded}
    for finding in findings:
        line = ours.get(finding.attempt_event or 0) or theirs.get(finding.event or 0)
        if line is None:
            lines.append(line := Line(Match.DIFFERING, None, None))
        line.findings += (finding.message,)


def align(script: Script, judgement: Judgement) -> list[Line]:
    lines, cause = _with_missing(script, list(_paired(script, judgement))), judgement.cause
    # A cause that comes from a deviation begins with that one's words.
    others = [each for each in judgement.deviations if not (cause and cause.message.startswith(each.message))]
    _attach(lines, [cause, *others] if cause else others)
    return lines
