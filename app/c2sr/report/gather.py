"""Works out all that a report says, from the trace, the leads and the case."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from c2sr.case.case import Case, Details, Item
from c2sr.case.database import who
from c2sr.clock import Timing
from c2sr.errors import Error
from c2sr.figures.tree import Tree
from c2sr.index import triage
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic, rising
from c2sr.leads.finder import Leads, find_leads, rules_for
from c2sr.model.entities import Event, Kind, Process, Resource
from c2sr.report import chains, drawings, files, imports, learning, reruns
from c2sr.report.drawings import Figure
from c2sr.report.masking import Masker
from c2sr.report.sections import SECTIONS, Order
from c2sr.report.story import Story, Told
from c2sr.report.voice import Basis, Statement, Voice, code, defanged
from c2sr.text import byte_count, count
from c2sr.trace.entries import OPEN_END
from c2sr.trace.frames import Progress
from c2sr.version import __version__

_MAX_LEADS, _MAX_RUNS, _MAX_GAPS, _MAX_PEERS, _MAX_LOG = 30, 20, 25, 40, 300
_IN_SUMMARY, _LANES, _AUTOMATA, _MAX_CHAINS = 4, 6, 3, 20


class Indicator(NamedTuple):
    kind: str
    value: str
    context: str
    event: int
    in_lead: bool


def _roughly(nanoseconds: int) -> str:
    seconds = nanoseconds / 1e9
    for size, unit in ((3600, "hour"), (60, "minute"), (1, "second")):
        if seconds >= 2 * size:
            return f"about {count(round(seconds / size), unit)}"
    return "under two seconds"


def _chosen(wanted: Collection[int] | None, numbers: Collection[int], what: str) -> Collection[int]:
    if missing := sorted(set(wanted or ()) - set(numbers)):
        raise Error(f"the case has no {what} {missing[0]}; `c2sr case show` lists them")
    return numbers if wanted is None else wanted


class Report:
    """Each part is worked out when the template first asks for it."""

    def __init__(
        self,
        library: Library,
        traffic: Traffic,
        case: Case,
        order: Order,
        progress: Progress,
        leads: Leads | None = None,
    ) -> None:
        if unknown := [name for name in order.sections or () if name not in SECTIONS]:
            raise Error(f"a report has no section {unknown[0]}; the sections are {', '.join(SECTIONS)}")
        self._library, self._model, self._progress = library, library.model, rising(progress)
        self._trace, self._case = library.model.index.trace, case
        items, runs, stored = case.items(), case.runs(), case.details()
        findings = _chosen(order.findings, [item.number for item in items if item.kind == "finding"], "finding")
        self._items = [item for item in items if item.kind != "finding" or item.number in findings]
        kept = [item for item in items if item.lineage]
        figures = _chosen(order.figures, [item.number for item in kept], "figure")
        self._chains = [item for item in kept if item.number in figures][:_MAX_CHAINS]
        self.chains_left_out = len(kept) - len(self._chains)
        wanted = SECTIONS if order.sections is None else order.sections
        self.sections = {n: title for n, title in SECTIONS.items() if n in wanted and (kept or n != "lineage")}
        numbers = _chosen(order.runs, [run.number for run in runs], "reconstruction")
        self._runs = [run for run in runs if run.number in numbers][-_MAX_RUNS:]
        self.runs_left_out = [run.best.label if run.best else "no verdict" for run in runs if run not in self._runs]
        self.findings_left_out = len(items) - len(self._items)
        rules = rules_for(self._model, order.rules)
        self._found = leads or find_leads(library, traffic, rules, self._step(0, 0.3))
        self._triage = triage.survey(library, self._step(0.3, 0.4))
        clock = order.clock.of(self._model.header.timing)
        self.voice = voice = Voice(Masker(library, rules, order.show_secrets, self._step(0.4, 0.4)), clock)
        quiet = self._step(0.4, 0.4)
        self._layers = cache(lambda talk: traffic.conversation(talk.resource, talk.number, quiet))
        marked = (id for item in self._items if item.kind in ("finding", "bookmark") for id in item.events[:20])
        self._cited = [*marked, *(id for lead in self._found.leads[:_MAX_LEADS] for id in lead.events)]
        noted = [id for item in items for id in item.events[:3]] * library.is_small  # each might take a pass
        noted += [id for item in self._chains for id in item.events] * library.is_small
        learning.learn(voice.masker, library, self._layers, [*self._cited, *noted])
        given = ((order.number, stored.number), (order.examiner, stored.examiner), (order.summary, stored.summary))
        self.details = Details(*(voice.prose(own if own is not None else kept) for own, kept in given))
        self.name, self.sha256 = voice.plain(os.path.basename(self._trace.name)), self._trace.sha256
        self.made = f"{voice.moment(time.time_ns())} by {voice.plain(who())}, with c2sr {__version__}"
        self.leads = [
            (f"L{at}", lead)
            for at, lead in enumerate(sorted(self._found.leads[:_MAX_LEADS], key=lambda lead: lead.event), 1)
        ]

    def _step(self, start: float, end: float) -> Progress:
        return lambda share: self._progress(start + (end - start) * share)

    @cached_property
    def _files(self) -> files.FileFacts:
        return files.FileFacts(self._library, [file.name for file in self._listed], self._step(0.4, 0.8))

    @cached_property
    def _listed(self) -> list[triage.ChangedFile]:
        return files.chosen(self._triage.files, self._lead_resources)

    @cached_property
    def _story(self) -> Story:
        story = Story(self._library, self._layers, self.voice, self._files, self._progress)
        story.tell(self._cited, self._triage)
        return story

    def _all_events(self) -> list[int]:
        events = self._model.events
        return [events[0].id, events[-1].id] if events else []

    @cached_property
    def _period(self) -> tuple[int, int]:
        times, started = self._library.order.times, self._model.header.started
        return (int(times[0]), int(times[-1])) if len(times) else (started, started)

    def _reservations(self) -> list[str]:
        header = self._model.header
        found = ["It is the trace of a reconstruction, and not of the incident."] * header.attempt
        if any(stage.operation == "slice" for stage in self._trace.derivations):
            found += ["The trace is a slice of that recording, so more may have happened than it shows."]
        return found + [f"Altered: {self.voice.plain(line)}." for line in header.altered.splitlines()]

    def _existing(self, ids: Iterable[int]) -> list[int]:
        """A gap may begin where there is no event."""
        return [id for id in ids if self._model.find_event(id)]

    def summary(self) -> Iterator[Statement]:
        voice, header, found, (start, end) = self.voice, self._model.header, self._triage, self._period
        what = "a program that was already running" if header.attached else code(voice.words(header.command, 80))
        where = f" on the machine {voice.name(header.host)}" * bool(header.host)
        peers = [peer for peer in found.peers if not peer.lookups and not peer.name.startswith("unix:")]
        changed = count(len(found.files), "file or folder was", "files or folders were")
        did = f"{count(len(found.programs), 'program')} ran, {changed} changed, and "
        did = did * (header.imported != "pcap")
        did += f"{count(len(peers), 'network address was', 'network addresses were')} used"
        if not self._model.events:
            extent = ". No event can be read from the file, so it does not show what the program did"
        elif self._model.index.flaw:
            extent = f". The part that can be read covers {_roughly(end - start)}, in which {did}"
        else:
            seen = ", as far as it was recorded," * bool(self._model.gaps)
            extent = f" for {_roughly(end - start)}. In that time{seen} {did}"
        text = f"On {voice.moment(start)}, {what} was recorded{where}{extent}."
        if header.imported:
            text = imports.opening(voice, header, start, _roughly(end - start), did)
        yield Statement(Basis.RECORDED, " ".join([text, *self._reservations()]), self._all_events(), is_span=True)
        first_of_rule = {lead.rule: (mark, lead) for mark, lead in reversed(self.leads) if lead.rank == "high"}
        telling = sorted(first_of_rule.values(), key=lambda pair: pair[1].event)
        for mark, lead in telling[:_IN_SUMMARY]:
            yield Statement(Basis.INFERRED, voice.plain(lead.meaning, 400), lead.events, mark=mark)
        told = [lead for _, lead in telling[:_IN_SUMMARY]]
        if rest := [lead for lead in self._found.leads if lead not in told]:
            leads = count(len(rest), "further lead" if told else "lower-ranked lead")
            leads += f", {high:,} of high rank" if (high := sum(lead.rank == "high" for lead in rest)) else ""
            text = f"The rules for suspicious activity raised {leads}."
            yield Statement(Basis.INFERRED, text, [lead.event for lead in rest])
        elif not telling and self._model.events:
            text = (
                "None of the rules for suspicious activity matched. That does not show that nothing harmful happened."
            )
            yield Statement(Basis.INFERRED, text, self._all_events(), is_span=True)
        if untried := [caveat for caveat in self._found.caveats if caveat.startswith("the rule ")]:
            yield Statement(Basis.INFERRED, f"The search for leads was not complete: {voice.plain(untried[0])}.")
        yield from reruns.in_plain_words(self._runs)
        if left_out := Counter(self.runs_left_out):
            verdicts = ", ".join(f"{number:,} {label}" for label, number in left_out.items())
            text = f"This report leaves out {count(left_out.total(), 'reconstruction')} of the case ({verdicts})."
            yield Statement(Basis.RECONSTRUCTED, text)
        for item in (findings := self.items("finding"))[:_IN_SUMMARY]:
            yield Statement(Basis.OPINION, voice.prose(item.title), item.events, mark=f"F{item.number}")
        if more := len(findings[_IN_SUMMARY:]) + self.findings_left_out:
            yield Statement(Basis.OPINION, f"The case has {count(more, 'finding')} that this summary does not give.")
        if self._model.gaps or self._model.index.flaw:
            flaw = f" The file is not complete: {voice.plain(self._model.index.flaw)}." * bool(self._model.index.flaw)
            text = f"The recording has {count(len(self._model.gaps), 'gap')}, so more may have happened than it shows."
            yield Statement(Basis.RECORDED, text + flaw, self._existing(gap.first for gap in self._model.gaps[:1000]))

    def evidence(self) -> Iterator[tuple[str, str]]:
        voice, trace, header, index = self.voice, self._trace, self._model.header, self._model.index
        (start, end), signer = self._period, None if index.flaw else trace.file.signed_by
        yield "Trace", f"{code(self.name)}, {trace.size:,} bytes, format {trace.version}"
        yield "SHA-256", code(self.sha256)
        signed = (
            f" It names the key {code(signer)}, which this report has not compared with a trusted one."
            if signer
            else " It is not signed."
        )
        yield (
            "Seal",
            f"Not complete: {voice.plain(index.flaw)}."
            if index.flaw
            else f"Sealed, and its hash chain is whole.{signed}",
        )
        for number, stage in enumerate(self._trace.derivations, 1):
            parent = (
                f"a trace of {count(stage.parent_events, 'event')} with the SHA-256 {code(voice.plain(stage.parent))}"
            )
            yield f"Derived, stage {number}", f"From {parent}: {voice.plain(stage.detail, 400)}."
        yield from imports.sources(voice, trace)
        kernel = f", Linux {voice.plain(header.kernel)}" * bool(header.kernel)
        yield "Host", voice.name(header.host) + kernel if header.host else "not known"
        yield "User", "not known" if "user" in header.lacks else voice.name(header.user or str(header.uid))
        folder = f" in {voice.name(os.fsdecode(header.folder))}" * bool(header.folder)
        yield "Command", code(voice.words(header.command)) + folder if header.command else "not known"
        how = self._reservations()
        how += ["The program ran in c2sr's sandbox."] * header.isolated
        how += [f"Process {header.attached} was running already."] * bool(header.attached)
        if how:
            yield "Circumstances", " ".join(how)
        until = f"to {voice.clock.moment(end)}" if self._model.events else "to an unknown time"
        period = f"{voice.clock.moment(start)} {until}, by the host's clock"
        yield "Period", "not known" if voice.clock.timing == Timing.NONE else period
        yield "Time zone", imports.TIMES.get(voice.clock.timing, f"All times in this report are in {voice.clock.name}.")
        tables = index.tables
        processes = count(len(tables.processes), "process", "processes")
        yield (
            "Holds",
            f"{count(len(index), 'event')}, {processes} and {count(len(tables.resources), 'resource')}",
        )
        yield "Imported with" if header.imported else "Recorded with", voice.plain(header.tool) or "not known"
        yield (
            "Gaps",
            f"{len(self._model.gaps):,}"
            if self._model.gaps
            else f"None that the {'log shows' if header.imported else 'recorder knows of'}.",
        )

    def gaps(self) -> Iterator[Statement]:
        for gap in self._model.gaps[:_MAX_GAPS]:
            last = self._all_events()[-1:] if gap.last == OPEN_END else [gap.last] * (gap.last != gap.first)
            cited = [gap.first, *last] if self._model.events else []
            yield Statement(Basis.RECORDED, f"Gap: {self.voice.plain(gap.message)}.", cited, is_span=True)
        if more := self._model.gaps[_MAX_GAPS:]:
            yield Statement(
                Basis.RECORDED,
                f"{code('c2sr info')} lists {count(len(more), 'more gap')}.",
                [gap.first for gap in more],
            )

    @cached_property
    def story(self) -> list[Told]:
        return self._story.in_order(self.leads, self._items)

    def story_caveats(self) -> list[str]:
        found = (
            [f"{count(n, 'lower lead is', 'lower leads are')} left out, which c2sr leads lists"]
            if (n := len(self._found.leads[_MAX_LEADS:]))
            else []
        )
        found += [f"{count(self._story.left_out, 'cited event is', 'cited events are')} not told"] * bool(
            self._story.left_out
        )
        return [self.voice.plain(line, 600) for line in (*found, *self._found.caveats)]

    def _in_leads(self) -> list[Process]:
        return list(dict.fromkeys(self._model.event(id).process for _, lead in self.leads for id in lead.events))

    def figures(self) -> Iterator[Figure]:
        model, voice, library = self._model, self.voice, self._library
        if not model.events:
            return
        events = [told.event for told in self.story]
        peers = (model.resource(peer.name) for peer in self._triage.peers[:_LANES])
        resources = dict.fromkeys([*(e.resource for e in events if e.resource and e.image.event is not e), *peers])
        lanes: list[Process | Resource] = [
            *sorted(
                list(dict.fromkeys([*self._in_leads(), *(e.process for e in events)]))[:_LANES],
                key=lambda process: process.index,
            )
        ]
        for kind in (Kind.SEQUENTIAL, Kind.RANDOM_ACCESS):
            lanes += [resource for resource in resources if resource.kind == kind][:_LANES]
        edges = [model.find_event(id) for run in self._runs[-1:] for id in (run.begin, run.end)]
        scene = (edges[0], edges[1]) if edges and edges[0] and edges[1] else None
        yield drawings.timeline(
            library, voice, lanes, [(mark, model.event(lead.event)) for mark, lead in self.leads], scene
        )
        yield drawings.process_tree(library, voice, self._in_leads())
        for talk in [talk for talk in self._story.talks if talk.sent or talk.received][:_AUTOMATA]:
            tree = Tree(library.conversations(talk.resource, [talk.number], self._step(0.8, 0.8)), peel=library.layers)
            title = f"Conversation {talk.number:,} with {'a client of ' * talk.serving}{self._story.peer(talk)}"
            yield drawings.automaton(tree, voice, title, talk.serving)

    def lineages(self) -> Iterator[chains.Chain]:
        for item in self._chains:
            self._progress(0)
            yield chains.told(self._model, self.voice, item)

    def reruns(self) -> list[reruns.Rerun]:
        name = os.path.basename(self._trace.name)
        return [reruns.rerun(self._model, self.voice, run, name) for run in self._runs]

    @cached_property
    def _lead_events(self) -> list[Event]:
        return [self._model.event(id) for _, lead in self.leads if lead.rank != "low" for id in lead.events]

    @cached_property
    def _lead_resources(self) -> set[str]:
        return {event.resource.name for event in self._lead_events if event.resource}

    @cached_property
    def files(self) -> list[files.FileRow]:
        return [self._files.row(file, self.voice) for file in self._listed]

    @property
    def imported(self) -> str:
        return self._model.header.imported

    @property
    def has_gaps(self) -> bool:
        return bool(self._model.gaps)

    @property
    def files_left_out(self) -> int:
        return len(self._triage.files) - len(self.files)

    def _other_names(self) -> Iterator[Indicator]:
        """A server's clients, and names that were looked up even if no connection followed."""
        for peer in self._triage.peers:
            address = defanged(self.voice.plain(peer.name.partition(":")[2]))
            clients = peer.hosts if peer.listening and not peer.name.startswith("unix:") else []
            for kind, names, how in (("Client", clients, "of"), ("Name", peer.lookups, "asked of")):
                for name in names:
                    yield Indicator(kind, defanged(self.voice.plain(name)), f"{how} {address}", peer.event, False)

    def indicators(self) -> list[Indicator]:
        voice, wanted, found = self.voice, self._lead_resources, list[Indicator]()
        peers = [peer for peer in self._triage.peers if not peer.name.startswith("unix:") and not peer.listening]
        for peer in sorted(peers, key=lambda peer: peer.name not in wanted)[:_MAX_PEERS]:
            address, traffic = defanged(voice.plain(peer.name.partition(":")[2])), triage.traffic_text(peer)
            where = peer.event, peer.name in wanted
            found += [
                Indicator("Name", defanged(voice.plain(host)), f"of {address}", *where) for host in peer.hosts[:3]
            ]
            found.append(Indicator("Address", address, "a name server" if peer.lookups else traffic, *where))
        talks = {event.conversation for event in self._lead_events}  # a server's other clients are no part of a lead
        for talk, event in self._story.talks.items():
            if talk.serving and talk.remote and talk.remote.port:
                client = defanged(voice.plain(talk.remote.host))
                found.append(Indicator("Client", client, "of the server", event.id, talk in talks))
        listed = {each.value for each in found}
        others = [each for each in self._other_names() if each.value not in listed]
        found += others[:_MAX_PEERS]
        for url, event in self._story.urls.items():
            found.append(Indicator("URL", defanged(voice.url(url)), "", event.id, event.conversation in talks))
        for row in self.files:
            if row.sha256 and row.size and (row.file.name in wanted or "executed" in row.file.changes):
                context = f"{voice.plain(row.file.name.rpartition('/')[2], 60)}, {byte_count(row.size)}"
                found.append(Indicator("SHA-256", row.sha256, context, row.file.event, row.file.name in wanted))
        self.peers_left_out = len(peers[_MAX_PEERS:]) + len(others[_MAX_PEERS:])
        unique: dict[tuple[str, str], Indicator] = {}
        for each in sorted(found, key=lambda each: (not each.in_lead, each.event)):
            unique.setdefault((each.kind, each.value), each)
        return list(unique.values())

    def items(self, *kinds: str) -> list[Item]:
        return [item for item in self._items if item.kind in kinds]

    def log(self) -> tuple[list[tuple[int, str, str, str]], int, bool]:
        """The last entries, how many come before them, and whether the chain of all holds."""
        entries, voice = self._case.log(), self.voice
        rows = [
            (e.number, voice.moment(e.time_ns), voice.plain(e.who), voice.plain(e.what, 500))
            for e in entries[-_MAX_LOG:]
        ]
        return rows, len(entries) - len(rows), all(entry.intact for entry in entries)
