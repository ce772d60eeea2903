"""One request of a server: the rows of its start and of that request, and the Scene that they make."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from c2sr.index import rows as forms
from c2sr.model.content import Content
from c2sr.model.entities import Event
from c2sr.model.plaintext import plaintext
from c2sr.model.summary import describe_event
from c2sr.model.timelines import clock_value
from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls_hellos import START_BYTES, starts_tls
from c2sr.reconstruct import findings
from c2sr.reconstruct.attribution import NOBODY, Attribution
from c2sr.reconstruct.context import Rows, as_rows
from c2sr.reconstruct.outline import Outline
from c2sr.reconstruct.results import Finding
from c2sr.reconstruct.scene import Clients, Request, Scene, Variant
from c2sr.syscalls.table import Family
from c2sr.text import count
from c2sr.trace.records import Part

_LATE_START_ROWS = 20_000  # of a worker that was still starting, or idle, when the first client came
_WARMING_REQUESTS, _WARMING_FILES = 3, 400
_BACKEND_ROWS = 2000
_LISTED = 8
_SAME_TLS = "since a later request came on the same connection of TLS"


class Serving:
    """`chosen` are the visits from SBEGIN to SEND. It is empty if the scene is not that of a client."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.sheet = outline, outline.sheet
        self.visits = visits = Attribution(self.sheet, outline.in_task)
        self.chosen: set[int] = set()
        self._secure: dict[int, bool] = {}
        first, last = (int(visits.owner[row]) for row in (outline.begin, outline.end))
        if first == NOBODY or self._calls_itself():
            return
        if first == visits.opening[first] and first + 1 in self.connection(first):
            first += 1
        self.chosen = {first}
        if outline.end in self._batches(self.chosen):
            return
        if last in self.connection(first):
            self.chosen = set(range(min(first, last), last + 1))
        elif last != NOBODY or self.sheet.family[outline.end] == Family.EXIT:
            self.chosen = self.overlapping()

    def _calls_itself(self) -> bool:
        """Then its clients are re-executed, and not played."""
        sheet = self.sheet

        def ports(rows: Rows) -> set[str]:
            return {sheet.resources[number].name.rpartition(":")[2] for number in sheet.touched(rows)}

        connects = np.flatnonzero((sheet.family == Family.CONNECT) & self.outline.in_task)
        return bool(ports(connects) & ports(self.visits.accepts))

    def connection(self, visit: int) -> range:
        opening = self.visits.opening
        return range(int(opening[visit]), int(np.searchsorted(opening, opening[visit], "right")))

    def is_secure(self, visit: int) -> bool:
        """Whether its connection began with TLS."""
        visits, own = self.visits, self.connection(visit)
        if own.start not in self._secure and len(own) > 1:
            first, last = np.searchsorted(visits.asked, [visits.first[own[1]], visits.last[own[1]] + 1])
            rows = visits.asked[first:last][visits.owner[visits.asked[first:last]] == own[1]][:START_BYTES].tolist()
            pieces = [(self.sheet.record(row).part(Part.DATA) or b"")[: self.sheet.result[row]] for row in rows]
            # The first call may only have peeked.
            self._secure[own.start] = any(starts_tls(b"".join(pieces[at:])) for at in (0, 1))
        return self._secure.get(own.start, False)

    def played(self, added: Iterable[int]) -> set[int]:
        """A record of TLS can be read only after the handshake and all of its connection's earlier records."""
        found = self.chosen | set(added)
        last = {self.connection(visit).start: visit for visit in sorted(found)}
        return found.union(*(range(first + 1, visit) for first, visit in last.items() if self.is_secure(visit)))

    def overlapping(self, rounds: int = 1) -> set[int]:
        """The visits that overlap the scene, and in each further round those that overlap them."""
        visits, first, last = self.visits, self.outline.begin, self.outline.end
        ends = np.maximum(visits.first, visits.answered)
        for _ in range(rounds):
            found = np.flatnonzero((visits.first <= last) & (ends >= first))
            first, last = int(visits.first[found].min(initial=first)), int(ends[found].max(initial=last))
        return self.chosen | set(found.tolist())

    def _batches(self, played: set[int]) -> dict[int, bytes]:
        """By row: the played requests' part of each write to SEND's log that has one line for each of several."""
        sheet, visits, end = self.sheet, self.visits, self.outline.end
        if sheet.family[end] != Family.WRITE or visits.on_client[end]:
            return {}
        logs = np.flatnonzero((sheet.resource == sheet.resource[end]) & (sheet.family == Family.WRITE))
        answers, found = np.sort(visits.answered[visits.requests]), dict[int, bytes]()
        ours = visits.answered[as_rows(played)]
        for process in np.unique(sheet.process[ours[ours >= 0]]).tolist():
            own, served = (rows[(rows >= 0) & (sheet.process[rows] == process)] for rows in (logs, answers))
            for at in np.unique(np.searchsorted(own, np.intersect1d(ours, served))).tolist():
                if at < len(own) and (row := int(own[at])) <= end:
                    since = served[(served > (own[at - 1] if at else 0)) & (served < row)]
                    *lines, rest = (sheet.record(row).part(Part.DATA) or b"")[: max(sheet.result[row], 0)].split(b"\n")
                    if len(lines) == len(since) > 1 and not rest and not (wanted := np.isin(since, ours)).all():
                        found[row] = b"".join(lines[place] + b"\n" for place in np.flatnonzero(wanted).tolist())
        return found

    def _start(self, workers: set[int]) -> Rows:
        """All up to the first client, and what these processes and their ancestors did before their own first."""
        sheet, visits, in_task = self.sheet, self.visits, self.outline.in_task
        first, lineage = int(visits.accepts[0]), set[int]()
        found = [np.flatnonzero(in_task[:first])]
        for worker in workers:
            process: int | None = worker
            own = visits.first[sheet.process[visits.first] == worker]
            until = int(own.min()) if len(own) else first
            while process is not None and process not in lineage:
                lineage.add(process)
                idle = (sheet.process[first:until] == process) & (visits.owner[first:until] < 0) & in_task[first:until]
                found.append(np.flatnonzero(idle)[:_LATE_START_ROWS] + first)
                process = sheet.tables.processes[process].parent
        return np.unique(np.concatenate(found))

    def _idle(self, workers: set[int]) -> set[int]:
        """The processes that served only other clients, and started none of `workers`."""
        sheet = self.sheet
        idle = set(np.unique(sheet.process[self.visits.first]).tolist())
        for worker in workers:
            process: int | None = worker
            while process is not None:
                idle.discard(process)
                process = sheet.tables.processes[process].parent
        return idle

    def _meanwhile(self, requests: Rows, idle: set[int]) -> tuple[Rows, Rows]:
        """During these: what was done for nobody in particular, as by a pool's threads, and the talk with backends.

        Either may have been for them.
        """
        sheet, visits, outline = self.sheet, self.visits, self.outline
        during = np.zeros(len(sheet), np.bool_)
        during[outline.begin : outline.end] = True
        for visit in requests.tolist():
            during[visits.first[visit] : max(visits.answered[visit], 0)] = True
        rows = np.flatnonzero(during & outline.in_task & ~visits.on_client)
        rows = rows[~np.isin(sheet.process[rows], list(idle))]
        backends = rows[sheet.touching(visits.backends)[rows]][:_BACKEND_ROWS]
        rows = rows[visits.owner[rows] < 0]
        is_turn = sheet.of(Family.WAIT, Family.CLOCK, Family.ACCEPT, rows=rows) | (sheet.resource[rows] < 0)
        return rows[~(is_turn & visits.serves[sheet.actor[rows]])], backends

    def _readings(self, rows: Rows) -> list[Rows]:
        """For each clock, the last reading before each row: its thread's own, or else its process's."""
        sheet, found = self.sheet, list[Rows]()
        readings = np.flatnonzero((sheet.family == Family.CLOCK) & (sheet.form & forms.ZONE != 0))
        for clock in np.unique(sheet.resource[readings]).tolist():
            own, last = readings[sheet.resource[readings] == clock], np.full(len(rows), NOBODY, np.intp)
            for column in (sheet.process, sheet.actor):
                keys = np.sort(np.append((column[own].astype(np.intp) << 32) | own, NOBODY))
                wanted = column[rows].astype(np.intp)
                before = keys[np.searchsorted(keys, (wanted << 32) | rows) - 1]
                last = np.where(before >> 32 == wanted, before & 0xFFFFFFFF, last)
            found.append(last)
        return found

    def _warming(self, workers: set[int], rows: Rows) -> list[int]:
        """The files that a server's first requests had it load, as this one will now that it is the first."""
        sheet, visits = self.sheet, self.visits
        earlier = visits.requests[visits.first[visits.requests] < self.outline.begin]
        own = earlier[np.isin(sheet.process[visits.first[earlier]], list(workers))]
        first = np.concatenate([earlier[:_WARMING_REQUESTS], own[:_WARMING_REQUESTS]])
        loaded = sheet.touched(self._rows_of(np.concatenate([first, visits.opening[first]])))
        return sorted(loaded - sheet.touched(rows))[:_WARMING_FILES]

    def _rows_of(self, visits: Rows) -> Rows:
        is_wanted = np.zeros(len(self.visits.first) + 1, np.bool_)
        is_wanted[visits] = True
        return np.flatnonzero(is_wanted[self.visits.owner])

    def scene_of(self, variant: Variant) -> Scene:
        added = np.flatnonzero(np.isin(self.sheet.id[self.visits.first], variant.added)).tolist()
        numbers = self.sheet.numbers
        return self.scene(added, [numbers[name] for name in variant.files if name in numbers], variant.why)

    def scene(self, added: Collection[int] = (), wanted: Collection[int] = (), why: str = "") -> Scene:
        """With the `added` visits played too, for the reason `why`. `wanted` is as for Context."""
        sheet, visits, outline = self.sheet, self.visits, self.outline
        played = as_rows(self.played(added := set(added)))
        played = np.union1d(played, visits.opening[played])
        requests = visits.requests[np.isin(visits.requests, played)]
        workers = set(np.unique(sheet.process[visits.first[played]]).tolist())
        idle, batches = self._idle(workers), self._batches(set(requests.tolist()))
        start, own = self._start(workers), self._rows_of(played)
        # Each stretch of a request's calls goes by the time that its thread read when it last woke up.
        woken = own[visits.on_client[own] & (visits.owner[own] != visits.opening[visits.owner[own]])]
        marks = np.union1d(woken, [outline.end])
        readings = self._readings(marks)
        unclaimed, backends = self._meanwhile(requests, idle)
        rows = np.concatenate([start, own, unclaimed, as_rows(batches), *readings])
        rows = np.unique(rows[rows >= 0])
        scene = outline.scene(rows, wanted=[*self._warming(workers, rows), *wanted], aside=backends)
        model, in_start = scene.model, set(sheet.id[start].tolist())

        def event(row: int) -> Event:
            return model.event(int(sheet.id[row]))

        def moment(row: int) -> dict[str, int]:
            at = np.searchsorted(marks, row)
            return _values([event(last[at]) for last in readings if last[at] >= 0])

        by_visit: dict[int, list[Event]] = {}
        for row, visit in zip(own.tolist(), visits.owner[own].tolist(), strict=True):
            by_visit.setdefault(visit, []).append(event(row))
        shares = {event(row): Content.of(data) for row, data in batches.items()}
        listed = [
            Request(event(visits.first[visit]), by_visit[visit], moment(visits.first[visit]), visit in self.chosen)
            for visit in requests.tolist()
        ]
        # A greeting may tell the time of its accept. Otherwise the clock is at the request from the start.
        timed = (e for v, events in by_visit.items() if v in requests or visits.answered[v] >= 0 for e in events)
        accept = event(visits.first[visits.opening[requests[0]] if len(requests) else played[0]])
        anchors = (e for e in reversed(accept.thread.events) if e.is_anchor and e.id in in_start)
        clients = Clients(
            listed,
            next(anchors, None),
            frozenset(timed),
            frozenset(sheet.tables.processes[number].pid for number in idle),
            {} if visits.owner[outline.end] in played and scene.end not in shares else moment(outline.end),
            shares,
        )
        reasons = {event(visits.first[visit]): why for visit in added}
        notes = tuple(self._notes(scene, clients, played, reasons))
        variant = Variant(tuple(read.id for read in reasons), tuple(sheet.resources[n].name for n in wanted), why)
        return replace(scene, clients=clients, notes=notes, variant=variant)

    def _notes(self, scene: Scene, clients: Clients, played: Rows, reasons: dict[Event, str]) -> Iterable[Finding]:
        visits, name = self.visits, scene.begin.resource.name if scene.begin.resource else None
        # Which turns of TLS are requests shows only in their plaintext.
        is_secure = self.is_secure(min(self.chosen))
        what, each = (
            ("other connection", np.unique(visits.opening)) if is_secure else ("other request", visits.requests)
        )
        if left := int(np.count_nonzero(visits.first[np.setdiff1d(each, played)] <= self.outline.end)):
            text = f"{count(left, what)} before SEND, and the calls that seem made for them, are left out"
            yield Finding(findings.SKIPPED, text, name)
        if share := clients.shares.get(scene.end):
            lines = share.read().count(b"\n")
            text = f"SEND logged a line for each of several requests; only those of the {lines:,} played were required"
            yield Finding(findings.SKIPPED, text, scene.end.resource.name if scene.end.resource else None, scene.end.id)
        added = _beyond_handshakes([request for request in clients.requests if not request.chosen], scene.model.keys)
        for read in added[:_LISTED]:
            text = f"{describe_event(read)} was played too, {reasons.get(read, _SAME_TLS)}"
            yield Finding(findings.ADDED, text, name, read.id)
        if rest := added[_LISTED:]:
            yield Finding(findings.ADDED, f"that goes for {count(len(rest), 'more request')} too", name, rest[0].id)


def _heard(request: Request) -> Iterable[Event]:
    return (event for event in request.events if event.messages and event.conversation is request.read.conversation)


def _beyond_handshakes(requests: list[Request], keys: Keys) -> list[Event]:
    """The reads of those that carried something."""
    idle: set[Event] = set()
    for talk in {request.read.conversation for request in requests}:
        if talk and (plain := plaintext(talk, keys)) and plain.conversation:
            idle |= {m.event for m in talk.messages} - {m.event for m in plain.conversation.messages if not m.sent}
    return [request.read for request in requests if not idle.issuperset(_heard(request))]


def _values(readings: list[Event]) -> dict[str, int]:
    return {e.resource.name: value for e in readings if e.resource and (value := clock_value(e)) is not None}
