"""The verdict: a function of the recording and the attempt's trace, and of nothing else."""

import errno
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace

from c2sr.model.builder import build
from c2sr.model.content import Content
from c2sr.model.contents import held
from c2sr.model.entities import Event
from c2sr.model.model import Model
from c2sr.model.summary import describe_event
from c2sr.reconstruct import findings
from c2sr.reconstruct.free import HEADLESS
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.results import Finding, Verdict
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.script import Script, writes
from c2sr.reconstruct.states import differing_files
from c2sr.syscalls.table import Family
from c2sr.text import count, decode
from c2sr.trace.entries import OPEN_END, Ending, Handled, Heard, Inherited, Left
from c2sr.trace.reader import Trace

_SYMPTOMS = ("stderr", "stdout")  # a program that fails says so here, which is seldom the cause
_FREE_RUNNING = (
    "the browser ran free: its files and peers were the recorded ones, but its clocks and random numbers were not, "
    "and what its processes said to each other was not compared"
)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    cause: Finding | None
    deviations: tuple[Finding, ...]
    notes: tuple[Finding, ...]
    begin_reproduced: bool
    end_reproduced: bool
    recorded_content_only: bool
    progress: int  # how many of the scene's writes and sends were reproduced
    model: Model  # the attempt's
    matcher: Matcher


def _name(event: Event) -> str | None:
    return event.resource.name if event.resource else None


def _missing(matcher: Matcher, script: Script, end_at: int) -> Iterator[Finding]:
    explained = {f.resource for f in matcher.findings if f.kind in findings.BY_BYTES}
    late = [event for event in script.effects if matcher.reproduced.get(event, OPEN_END) > end_at]
    by_resource: dict[str | None, list[Event]] = {}
    for event in late:
        by_resource.setdefault(_name(event), []).append(event)
    for name, (first, *rest) in by_resource.items():
        if name not in explained or not any(f.resource == name and _is_within(f, matcher) for f in matcher.findings):
            more = f", like {count(len(rest), 'later call')} there" if rest else ""
            yield Finding(findings.MISSING, f"{describe_event(first)} is missing{more}", name, first.id)


def _is_within(finding: Finding, matcher: Matcher) -> bool:
    at = finding.attempt_event
    return finding.kind not in findings.NOTES and at is not None and (matcher.begin_at or 0) <= at


def _gaps(script: Script, attempt: Model, begin_at: int, end_at: int) -> Iterator[Finding]:
    scene = script.scene
    pids = {0} | {event.process.pid for event in scene.task}
    unfinished = [spell for spell in scene.model.blind_spells if spell.last > scene.end.id]
    for gap in (*scene.model.gaps, *unfinished):
        if gap.pid in pids and gap.first <= scene.end.id and gap.last >= scene.begin.id:
            yield Finding(findings.GAP, f"the recording has a gap: {gap.message}", event=gap.first)
    for gap in attempt.gaps:
        if gap.first <= end_at and gap.last >= begin_at:
            yield Finding(findings.GAP, f"the attempt has a gap: {gap.message}", attempt_event=gap.first)


def _unconfirmed(trace: Trace, attempt: Model, matcher: Matcher) -> Iterator[Finding]:
    """The target can write to its own log. What it claims to have written must also be seen from outside."""

    def differs(claimed: Content, chunks: list[bytes], size: int) -> bool:
        blob = trace.blob(chunks, size)
        return blob is None or size < claimed.size or claimed.contradicts(0, Content.of(blob)) is not None

    def finding(name: str) -> Finding:
        return Finding(findings.UNCONFIRMED, f"the attempt's log claims bytes that did not arrive at {name}", name)

    terminals = {entry.name for entry in trace.of_type(Inherited) if entry.terminal}  # they may change line ends
    for heard in trace.of_type(Heard):
        resource = attempt.find_resource(heard.resource)
        if resource and heard.resource not in terminals and 0 < heard.conversation <= len(resource.conversations):
            claimed = resource.conversations[heard.conversation - 1].content(sent=True)
            if differs(claimed, heard.chunks, heard.size):
                yield finding(heard.resource)
    left = {decode(entry.path): entry for entry in trace.of_type(Left)}
    for resource in attempt.resources:
        found = held(attempt, resource) if resource.nodes and any(map(writes, resource.events)) else None
        if (
            found
            and not found.gone
            and found.node.history
            and found.node.history.modified
            and not found.node.history.generated
        ):
            entry = left.get(resource.name)
            if entry is None or (not entry.skipped and differs(found.node.history.current, entry.chunks, entry.size)):
                yield finding(matcher.pairing.name_of(resource))


def _how_it_ended(trace: Trace, attempt: Model) -> str:
    ending = next(iter(trace.of_type(Ending)), None)
    if ending is None or ending.stopped:
        return ending.stopped if ending else "the attempt's trace is not complete"
    exited = bool(attempt.processes) and attempt.processes[0].exit is not None
    if ending.status > 128 and not exited:
        return f"the command was killed by signal {ending.status - 128}"
    return f"the command exited with status {ending.status}"


def _is_beside_end(scene: Scene, finding: Finding) -> bool:
    name = _name(scene.end) or ""
    return name.startswith("/") and (finding.resource or "").startswith(posixpath.dirname(name) + "/")


def _is_chore(scene: Scene, finding: Finding) -> bool:
    """A browser rewrites dozens of its profile's files in every run, and never with the same bytes."""
    return (finding.resource or "").startswith("/") and not _is_beside_end(scene, finding)


def _not_reproduced(script: Script, matcher: Matcher, ending: str, gaps: list[Finding]) -> Finding:
    scene = script.scene
    role, goal = ("SBEGIN", scene.begin) if matcher.begin_at is None else ("SEND", scene.end)
    if matcher.begin_at is not None and matcher.end_at is not None:
        return Finding(findings.NOT_REPRODUCED, "SEND was reproduced before SBEGIN", _name(goal), goal.id)
    status = f" with status {goal.value('status') & 0xFF}" if goal.family == Family.EXIT else ""
    lacking = f"{role}, {describe_event(goal)}{status}, was not reproduced"
    departures = [finding for finding in matcher.findings if finding.kind not in findings.NOTES]
    if scene.is_free:
        departures = [f for f in departures if _is_beside_end(scene, f)] or [
            f for f in departures if not _is_chore(scene, f)
        ]

    def weight(finding: Finding) -> tuple[int, int]:
        """The first differing bytes explain the most. Of refused lookups, the last is likeliest to have mattered."""
        at = finding.attempt_event or 0
        if finding.resource in _SYMPTOMS and finding.resource != _name(goal):
            return 2, at
        return (0, at) if finding.kind in findings.BY_BYTES else (1, -at)

    if reason := min(departures, key=weight, default=None) or next(iter(gaps), None):
        return replace(reason, message=f"{reason.message}. {lacking}: {ending}")
    owed = next(iter(matcher.owed), goal)
    first = f". The first call missing is {describe_event(owed)}" if owed is not goal else ""
    if goal.family in (Family.WAIT, Family.CLOCK) or goal.result == -errno.EAGAIN:
        later = (event for event in goal.thread.events if event.id > goal.id and event.is_anchor)
        if steadier := next(later, None):
            first += f". How often such a call is made differs between runs; try event {steadier.id}"
    return Finding(findings.NOT_REPRODUCED, f"{lacking}: {ending}{first}", _name(goal), goal.id)


def _by_the_analyst(scene: Scene, trace: Trace) -> tuple[list[Finding], list[Finding]]:
    """The deviations and the notes."""
    found = [
        Finding(each.kind, each.message, each.resource or None, each.event or None) for each in trace.of_type(Handled)
    ]
    if scene.model.header.altered:
        text = f"the trace itself is altered: {'; '.join(scene.model.header.altered.splitlines())}"
        found.append(Finding(findings.ALTERED, text))
    return [f for f in found if f.kind not in findings.NOTES], [f for f in found if f.kind in findings.NOTES]


def judge(script: Script, trace: Trace, strict: bool = False) -> Judgement:
    scene, attempt = script.scene, build(trace)
    matcher = Matcher(script, attempt.keys)
    handled, remarks = _by_the_analyst(scene, trace)
    if displaced := next((note for note in remarks if note.kind == findings.DISPLACED), None):
        said = tuple(handled), tuple(note for note in remarks if note is not displaced)
        return Judgement(Verdict.UNJUDGED, displaced, *said, False, False, False, 0, attempt, matcher)
    for event in attempt.events:
        matcher.feed(event)
        if matcher.end_at is not None:
            break
    matcher.transfers.conclude()
    begin_at, end_at = matcher.begin_at, matcher.end_at
    if end_at is None:  # then nothing came before SEND
        matcher.findings = [f for f in matcher.findings if f.kind not in (findings.TOO_EARLY, findings.CONCURRENT)]
    reached = begin_at is not None and end_at is not None and begin_at <= end_at

    unknown = [finding for finding in matcher.findings if finding.kind == findings.UNKNOWN_BYTES]
    others = [finding for finding in matcher.findings if finding.kind != findings.UNKNOWN_BYTES]
    deviations = [finding for finding in others if _is_within(finding, matcher)]
    notes = [
        finding if finding.kind in findings.NOTES else replace(finding, message=f"before SBEGIN, {finding.message}")
        for finding in others
        if not _is_within(finding, matcher)
    ]
    notes[:0] = scene.notes
    gaps = list(_gaps(script, attempt, begin_at or 0, end_at or OPEN_END))
    unconfirmed = list(_unconfirmed(trace, attempt, matcher))
    deviations += [*(_missing(matcher, script, end_at) if end_at is not None else ()), *gaps, *unconfirmed]
    calls = attempt.events[attempt.row_of(begin_at or 0) : attempt.row_of((end_at or 0) + 1)] if reached else []
    explained = {finding.resource for finding in deviations}
    deviations += [f for f in differing_files(scene, attempt, matcher.pairing, calls) if f.resource not in explained]
    if scene.command and not scene.end_given:
        text = "the analyst gave a command but no SEND, so only its exit status was required of it"
        deviations.append(Finding(findings.NO_SEND, text))

    if scene.is_free:
        deviations.sort(key=lambda finding: (_is_chore(scene, finding), finding.kind == findings.GAP))
        deviations.insert(0, Finding(findings.FREE_RUNNING, _FREE_RUNNING))
        if HEADLESS not in scene.start.image.env and any(HEADLESS in image.env for image in attempt.images):
            notes.insert(0, Finding(findings.SUPPLIED, "MOZ_HEADLESS was set, since the stage had no display"))
    deviations += [scene.borrowed] if scene.borrowed else []
    deviations, notes = handled + deviations, remarks + notes

    forged = [finding for finding in unconfirmed if finding.resource == _name(scene.end) and reached]
    if unknown or forged:
        verdict, cause = Verdict.FAILED, (unknown or forged)[0]
    elif not reached:
        verdict, cause = Verdict.FAILED, _not_reproduced(script, matcher, _how_it_ended(trace, attempt), gaps)
    elif deviations:
        verdict, cause = Verdict.FAILED if strict else Verdict.DEVIATED, deviations[0]
    else:
        verdict, cause = Verdict.CONSISTENT, None
    pure = not unknown and not gaps and not handled and not any(f.kind in findings.FOREIGN for f in deviations)
    first = scene.begin.id if scene.clients else 0  # or each client that is added would count as getting further
    progress = sum(writes(event) for event in matcher.reproduced if event.id >= first)
    return Judgement(
        verdict,
        cause,
        tuple(deviations),
        tuple(notes),
        begin_at is not None,
        end_at is not None,
        pure,
        progress,
        attempt,
        matcher,
    )
