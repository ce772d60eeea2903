"""Follows an attempt call by call, and notes which recorded events it reproduces and where it departs.

No IO: the supervisor feeds it while the attempt runs, and the verdict feeds it again from the attempt's trace.
"""

import errno
from collections import Counter, deque
from dataclasses import replace
from typing import NamedTuple

from c2sr.model.entities import Event, Kind, Medium
from c2sr.model.summary import describe_event
from c2sr.model.timelines import SECOND, clock_value, is_timing
from c2sr.model.tree import walk
from c2sr.protocols.keylog import Keys
from c2sr.reconstruct import findings
from c2sr.reconstruct.asides import Asides
from c2sr.reconstruct.pairing import Pairing
from c2sr.reconstruct.results import Finding
from c2sr.reconstruct.script import Script, alters, is_supplied, key_of, reads, verb_of, writes
from c2sr.reconstruct.states import file_difference
from c2sr.reconstruct.transfers import Transfers
from c2sr.syscalls.table import Family
from c2sr.text import command_line, encode, printable
from c2sr.trace.records import Flag, Part, Side

_MAX_FINDINGS = 500  # of one kind
_TAKES_BYTES = (Family.READ, Family.MAP, Family.TRANSFER, Family.EXEC)
_OPENS = (Family.OPEN, *_TAKES_BYTES)


class Pair(NamedTuple):
    """An attempt's call, and a recorded one that it was taken for."""

    event: Event
    recorded: Event | None  # None for bytes that the recording has nothing like
    agrees: bool  # as far as it goes: a write may be only a part of the recorded one
    in_step: bool = True


def _timing_value(event: Event) -> int | bytes | None:
    return clock_value(event) if event.family == Family.CLOCK else event.record.part(Part.DATA)


def _connected(event: Event) -> bool:
    return event.succeeded or event.result == -errno.EINPROGRESS


def _values_set(event: Event) -> tuple[object, ...]:
    """The times or the attribute that a change sets. Where utimensat is told "now" or "leave it", seconds are junk."""
    data = event.pointed("times") or b""
    pairs = [(data[at : at + 8], int.from_bytes(data[at + 8 : at + 16], "little")) for at in range(0, len(data), 16)]
    times = [(seconds if event.call.name != "utimensat" or rest < SECOND else None, rest) for seconds, rest in pairs]
    return times, event.pointed("name"), event.pointed("value")


def _same_outcome(event: Event, recorded: Event) -> bool:
    if is_timing(recorded) and recorded.succeeded and event.succeeded:
        return _timing_value(event) == _timing_value(recorded)
    supplied = event.resource is not None and is_supplied(event.resource.name)
    if not supplied and any(moves(each) for moves in (reads, writes) for each in (event, recorded)):
        return False  # such a call is reproduced by its bytes alone
    return event.succeeded == recorded.succeeded and (event.succeeded or event.result == recorded.result)


class Matcher:
    def __init__(self, script: Script, keys: Keys) -> None:
        """`keys` are the attempt's own."""
        self._script, self._scene = script, script.scene
        self.pairing, self.asides = Pairing(script), Asides(script.is_debugged)
        self.transfers = Transfers(script, self.pairing, self.report, keys)
        self.reproduced: dict[Event, int] = {}  # each recorded event, with the id of the call that completed it
        self.pairs: list[Pair] = []
        self.latest: Event | None = None  # the recorded event that was last reproduced in step
        self.findings: list[Finding] = []
        self._reported: set[tuple[str, str | None, bool]] = set()
        self._counts: Counter[tuple[str, bool]] = Counter()
        self._latest: dict[int, list[Finding]] = {}
        self._first: Event | None = None
        self._values: dict[str, set[int | bytes]] = {}
        self._by_value: dict[tuple[Event, str], dict[int | bytes | None, deque[Event]]] = {}
        self.owed = dict.fromkeys(script.effects)

    @property
    def begin_at(self) -> int | None:
        return self.reproduced.get(self._scene.begin)

    @property
    def end_at(self) -> int | None:
        return self.reproduced.get(self._scene.end)

    def report(self, finding: Finding) -> None:
        """For a resource, one of each kind is kept. A departure may be kept twice: before SBEGIN, and after."""
        if self._scene.model.header.altered and finding.kind in findings.BY_BYTES and not finding.expected:
            finding = replace(finding, message=f"{finding.message}, or nothing that is not redacted")
        key = finding.kind, finding.resource, self.begin_at is None and finding.kind not in findings.NOTES
        if key not in self._reported and self._counts[key[0], key[2]] < _MAX_FINDINGS:
            self._reported.add(key)
            self._counts[key[0], key[2]] += 1
            self.findings.append(finding)
        elif key[2] and finding.attempt_event:  # its call may yet turn out to be SBEGIN
            self._latest = {finding.attempt_event: [*self._latest.get(finding.attempt_event, ()), finding]}

    def _note(self, kind: str, message: str, event: Event, recorded: Event | None = None) -> None:
        name = self.pairing.name_of(event.resource) if event.resource else None
        self.report(Finding(kind, message, name, recorded.id if recorded else None, event.id))

    def _reproduce(self, event: Event, recorded: Event) -> None:
        self.reproduced.setdefault(recorded, event.id)
        self.pairs.append(Pair(event, recorded, True, in_step := self.pairing.is_in_step(event, recorded)))
        self.latest = recorded if in_step else self.latest
        self.owed.pop(recorded, None)
        self.pairing.use(event, recorded)
        if self._scene.clients and recorded.conversation and recorded.conversation.serving:
            self.pairing.track(event).thread = recorded.thread  # which thread takes a client is not repeated
        if recorded is self._scene.begin:
            for finding in self._latest.pop(event.id, ()):
                self.report(finding)
        if self._script.is_after_end(recorded) and self._script.is_effect(recorded) and self.end_at is None:
            text = f"{describe_event(recorded)} was done before SEND, and in the recording only after it"
            end = self._scene.end
            # The threads of a pool take whichever job is next, so their order is not kept.
            in_a_pool = recorded.process is end.process and recorded.thread is not end.thread
            self._note(findings.CONCURRENT if in_a_pool else findings.TOO_EARLY, text, event, recorded)

    def feed(self, event: Event) -> None:
        self.pairing.track(event)
        first = self._first = self._first or event
        if self.asides.take(event):
            return
        if event.record.flags & Flag.REFUSED:
            self._on_refusal(event)
        elif event.family == Family.EXEC and not event.result:
            self._on_exec(event, event is first)
        elif event.call.name == "exit_group" or event is event.process.exit:
            self._on_exit(event, event.process is first.process)
        elif (
            event.family in (Family.CONNECT, Family.ACCEPT)
            and event.conversation
            and event.conversation.opened is event
        ):
            self._on_connection(event)
        else:
            self._on_other(event)
        self._check_content(event)

    def _was_opened(self, name: str | None) -> bool:
        resource = self._scene.model.find_resource(name) if name else None
        return resource is not None and any(e.succeeded and e.family in _OPENS for e in resource.events)

    def _on_refusal(self, event: Event) -> None:
        subject = event.source or event.resource
        name = self.pairing.name_of(subject) if subject else None
        # A browser's chores run on timers, so it may get to one that the recording ended before.
        if event.family in _TAKES_BYTES and (not self._scene.is_free or self._was_opened(name)):
            offset = event.record.offset(Side.SOURCE) or 0
            what = f"from byte {offset:,} on" if event.family != Family.EXEC else "as a program"
            text = f"{name} was to be read {what}, but the recording does not hold all of those bytes"
            text += ": they may be redacted" * bool(self._scene.model.header.altered)
            self.report(Finding(findings.UNKNOWN_BYTES, text, name, None, event.id, offset))
        elif event.family == Family.CONNECT:
            self._note(
                findings.UNRECORDED_REQUEST, f"a connection to {name} was refused: the recording has none", event
            )
        else:
            self._note(
                findings.UNRECORDED_ACCESS, f"{event.call.name} on {name} was refused: it is not recorded", event
            )

    def _on_exec(self, event: Event, is_first: bool) -> None:
        scene = self._scene
        recorded, same = self.pairing.find_exec(event)
        if is_first and not scene.command:
            recorded, same = scene.start, True
        self.pairing.follow_exec(event, recorded)
        if recorded and same and ((is_first and self._script.is_restarted) or self._is_same_file(event, recorded)):
            self._reproduce(event, recorded)
        else:
            self.pairs.append(Pair(event, recorded, False))
            if not scene.command:
                text = "was run, which the recording did not run like this"
                self._note(
                    findings.OTHER_PROGRAM, f"{printable(command_line(event.image.argv), 200)} {text}", event, recorded
                )
        if is_first and scene.command and not scene.begin_given:
            self.reproduced.setdefault(scene.begin, event.id)

    def _is_same_file(self, event: Event, recorded: Event) -> bool:
        difference = file_difference(event, recorded)
        if difference and event.resource:
            name = self.pairing.name_of(event.resource)
            self.report(
                findings.differing(findings.OTHER_BYTES, f"at its {event.call.name}, {name}", name, event, difference)
            )
        return difference is None

    def _is_same_call(self, event: Event, recorded: Event) -> bool:
        """Beyond their keys, which are equal."""
        if not _same_outcome(event, recorded):
            return False
        if event.family == Family.SIGNAL:
            return self.pairing.recorded_pid(event.value("pid")) == recorded.value("pid")
        if event.family != Family.CHANGE or not event.succeeded:
            return True
        if event.call is recorded.call and _values_set(event) != _values_set(recorded):
            return False
        return event.source is None or recorded is not self._scene.end or self._is_same_file(event, recorded)

    def _on_exit(self, event: Event, is_command: bool) -> None:
        thread = self.pairing.track(event).thread
        # A child may be paired with the recorded command, but only the command's own exit stands for that exit.
        processes = [self._scene.start.process] if is_command else []
        if thread and thread.process is not self._scene.start.process:
            processes.append(thread.process)
        for process in processes:
            if process.exit and process.exit.value("status") & 0xFF == event.value("status") & 0xFF:
                self._reproduce(event, process.exit)
            elif process.exit:
                self.pairs.append(Pair(event, process.exit, False))

    def _on_connection(self, event: Event) -> None:
        talk = event.conversation
        assert talk is not None
        recorded = self.transfers.begin(event, talk) if talk.medium == Medium.SOCKET else None
        opened = recorded.opened if recorded else None
        if opened and opened.family == event.family and (_connected(event), _connected(opened)) != (False, True):
            self._reproduce(event, opened)
        elif opened and opened.family == event.family:
            self.pairs.append(Pair(event, opened, False))

    def _on_other(self, event: Event) -> None:
        pairing = self.pairing
        outcomes = self.transfers.match(event)
        for outcome in outcomes:
            for recorded in outcome.reproduced:
                self._reproduce(event, recorded)
            if outcome.difference:
                self.pairs.append(Pair(event, outcome.difference.event, False))
            elif outcome.reached and outcome.reached not in outcome.reproduced:
                self.pairs.append(Pair(event, outcome.reached, True))
            if outcome.reached:
                pairing.reach(event, outcome.reached)
        if outcomes and (event.messages or writes(event) or outcomes[0].reached):
            return
        if pairing.alias(event) and event.resource:
            text = f"the temporary {pairing.name_of(event.resource)} was made as {event.resource.name}"
            self._note(findings.TEMPORARY_NAME, text, event)
        found = self._scene.end if self._names_the_download(event) else pairing.find_own(event)
        if is_timing(event) and not (found and _same_outcome(event, found)):
            found = self._zone_taken(event) or found
        if found and self._is_same_call(event, found):
            self._reproduce(event, found)
        elif found and not writes(found) and not found.messages and (event.succeeded or not reads(found)):
            if pairing.is_in_step(event, found):
                self.pairs.append(Pair(event, found, False))
            pairing.use(event, found)
        if event.child:
            pairing.adopt(event, found if found and found.child else None)
        elif found and found.resource and event.resource and verb_of(event) == "pipe":
            pairing.pipes[event.resource] = found.resource
        self._check_access(event, found)

    def _names_the_download(self, event: Event) -> bool:
        """Through which temporary names a browser's download goes is a race, so only its last name and bytes count."""
        end = self._scene.end
        if not (self._scene.is_free and event.call is end.call and event.source and self.could_be_end(event)):
            return False
        ours, theirs = (each.node.history if each.node else None for each in (event, end))
        is_known = ours and theirs and ours.at(event.id).complete and theirs.at(end.id).complete
        return bool(is_known and theirs and theirs.modified) and end.family == Family.CHANGE and self.end_at is None

    def _zone_taken(self, event: Event) -> Event | None:
        """An adjusted timing call stands for the recorded one whose value it got, and not for the next in turn."""
        if event.resource is None or not event.succeeded:
            return None
        place = self.pairing.track(event).anchor, event.resource.name
        if place not in self._by_value:
            self._by_value[place] = {}
            for zone in self._script.zones.get(place, ()):
                self._by_value[place].setdefault(zone.value, deque()).append(zone.event)
        alike = self._by_value[place].get(_timing_value(event))
        while alike and alike[0] in self.reproduced:
            alike.popleft()
        return alike[0] if alike and key_of(alike[0]) == self.pairing.key(event) else None

    def _check_access(self, event: Event, found: Event | None) -> None:
        if event.resource is None:
            if event.family == Family.FACT and not event.record.flags & Flag.ANSWERED:
                self.report(Finding(findings.SUPPLIED, f"the sandbox answered {event.call.name}", event.call.name))
            return
        name, model = self.pairing.name_of(event.resource), self._scene.model
        if is_supplied(name):
            if self._script.supplies(name):
                self._note(findings.SUPPLIED, f"the sandbox supplied {name}", event)
        elif self._script.trust.expects(name) and not alters(event):
            if event.succeeded:
                self._note(findings.SUPPLIED, f"the stage's own certificate authority was added to {name}", event)
        elif alters(event) and not (found and self.reproduced.get(found) == event.id):
            self._note(findings.OTHER_CHANGE, f"{event.call.name} changed {name} as the recording did not", event)
        elif event.result == -errno.ENOENT and event.place and not event.source_place and found is None:
            if not walk(model.root, model.root, encode(name), follow=False).known:
                self._note(findings.UNRECORDED_ACCESS, f"{name} is not in the recording, so it was not found", event)
        elif event.resource.kind == Kind.TIMING and is_timing(event) and event.succeeded:
            self._check_value(event, name)

    def _check_value(self, event: Event, name: str) -> None:
        if name not in self._values:
            resource = self._scene.model.find_resource(name)
            self._values[name] = {zone.value for zone in resource.zones} if resource else set()
        if _timing_value(event) not in self._values[name]:
            self._note(findings.MADE_UP, f"{name} gave values that are not in the recording, having run out", event)

    def _check_content(self, event: Event) -> None:
        """Other bytes that were written before SBEGIN are no deviation, until the scene reads them."""
        node = event.source_node if event.family == Family.TRANSFER else event.node
        subject = event.source if event.family == Family.TRANSFER else event.resource
        if event.family in _TAKES_BYTES and event.succeeded and subject and node in self.transfers.tainted:
            name = self.pairing.name_of(subject)
            text = f"{name} was read, and holds other bytes than in the recording"
            self.report(Finding(findings.OTHER_BYTES, text, name, None, event.id))

    def could_be_end(self, event: Event) -> bool:
        """Of a call that has yet to run."""
        end = self._scene.end
        if end.family == Family.EXIT:
            return event.family == Family.EXIT
        return self.pairing.key(event)[:2] == key_of(end)[:2]

    def is_next_end(self, event: Event) -> bool:
        """Whether the call is where SEND was in its thread."""
        scene, earlier = self._scene, self._script.before_end
        if scene.command or not self.could_be_end(event):
            return self.could_be_end(event)
        if reads(scene.end) or writes(scene.end):  # the number of such calls may differ
            return self.pairing.track(event).thread is scene.end.thread and (
                not earlier or self.pairing.is_used(earlier)
            )
        return self.pairing.find_own(event) is scene.end
