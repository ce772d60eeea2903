"""The Python API. It mirrors the commands, and gives back plain values."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from c2sr.errors import Cancelled, Error, NotKnown
from c2sr.model import summary
from c2sr.model.builder import build
from c2sr.model.content import Content
from c2sr.model.contents import content_of
from c2sr.model.model import Model
from c2sr.reconstruct.results import Attempt, Reconstruction
from c2sr.text import decode, encode
from c2sr.trace import reader
from c2sr.trace.entries import OPEN_END, Unread
from c2sr.values import (
    Alike,
    Beginning,
    Event,
    Gap,
    Hit,
    Info,
    Page,
    Process,
    Resource,
    Search,
    Source,
    Stage,
    UnreadLine,
    as_known,
    conversation_value,
    event_value,
    process_value,
)

if TYPE_CHECKING:
    from c2sr.case.case import Case
    from c2sr.export.formats import Export
    from c2sr.index.columns import IndexColumns
    from c2sr.index.index import Index
    from c2sr.index.library import Library
    from c2sr.index.traffic import Account, Traffic
    from c2sr.index.transfers import Transfer
    from c2sr.index.triage import Triage
    from c2sr.leads.finder import Lead
    from c2sr.lineage.values import Lineage
    from c2sr.model.decoding import Payload
    from c2sr.model.differences import Difference
    from c2sr.readings import Automaton, Readings, Turn, Version
    from c2sr.reconstruct.interactive.hold import Hold
    from c2sr.reconstruct.interactive.interaction import Interaction
    from c2sr.reconstruct.interactive.terminal import Terminal
    from c2sr.transform.values import Derivation, Findings, Moment

Path = str | os.PathLike[str]
Direction = Literal["sent", "received"]
Caveats = Callable[[str], None] | None  # is told what could not be read. Without one, that is a warning
Stages = Callable[[str], None] | None  # is told what is being done, again and again, and may raise Cancelled
Texts = Sequence[str | bytes] | str | bytes
_SMALL_RECORDS, _LARGE_RECORDS = 20_000, 500_000  # the whole model takes about 2 kB for each
_ROWS_PER_QUESTION = 100  # that the index's loop makes in the time that the model takes for one event


def _is_sent(direction: str | None) -> bool | None:
    if direction not in (None, "sent", "received"):
        raise Error(f"the direction is sent or received, not {direction}")
    return direction == "sent" if direction else None


def _listed(paths: Sequence[Path] | Path) -> Sequence[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _tell(account: "Account | None", on_caveat: Caveats) -> None:
    if account and on_caveat:
        on_caveat(str(account))
    elif account and account.unread:
        warnings.warn(str(account), stacklevel=3)


def _quiet(_: str) -> None:
    pass


def scan_file(path: Path, literals: Texts = (), *, patterns: Texts = (), rules: Sequence[str] = ()) -> "Findings":
    """Searches a trace, a packed case, a report or any other file for secrets, under their encodings too."""
    from c2sr.transform.scans import scan
    from c2sr.transform.values import Secrets

    return scan(os.fspath(path), Secrets.of(literals, patterns=patterns, rules=rules))


class Trace:
    """An opened trace. Raises Error if the file is missing, foreign or of a newer format."""

    def __init__(self, path: Path) -> None:
        self._trace = reader.Trace.open(path, lazy=True)
        self._spent = 0  # on passes, in the model's events

    @cached_property
    def _model(self) -> Model:
        self._trace.require_loadable()
        return build(self._trace)

    @cached_property
    def _index(self) -> "Index":
        from c2sr.index.index import Index

        return Index(self._trace)

    @cached_property
    def _columns(self) -> "IndexColumns":
        from c2sr.index.columns import IndexColumns

        return IndexColumns(self._index)

    @cached_property
    def _library(self) -> "Library":
        from c2sr.index.library import Library
        from c2sr.index.order import Order
        from c2sr.index.skeleton import Skeleton

        model = Skeleton(self._index)
        return Library(model, Order(model.index))

    @cached_property
    def _traffic(self) -> "Traffic":
        from c2sr.index.traffic import Traffic

        return Traffic(self._library)

    @property
    def flaw(self) -> str | None:
        """Why the trace is not complete. None if it is sealed and whole."""
        is_indexed = "_index" in vars(self) or self._trace.records > _LARGE_RECORDS  # then it is mostly in the cache
        return (self._index.flaw if is_indexed else self._trace.flaw) or None

    def info(self) -> Info:
        trace, index, header = self._trace, self._index, self._trace.header
        tables = index.tables
        info = Info(
            trace.name,
            trace.version,
            trace.size,
            trace.sha256,
            not index.flaw,
            index.flaw or None,
            [decode(word) for word in header.command],
            decode(header.folder),
            header.host,
            header.user or ("" if "user" in header.lacks else str(header.uid)),
            header.kernel,
            header.tool,
            header.started,
            index.columns["time"][-1] if len(index) else None,
            tables.processes[0].status if tables.processes and (header.command or not header.imported) else None,
            header.attempt,
            header.isolated,
            header.attached or None,
            None if index.flaw else trace.file.signed_by,
            len(index),
            tables.calls,
            len(tables.processes),
            len(tables.resources),
            [
                Gap(g.kind, g.message, g.first, None if g.last == OPEN_END else g.last, g.pid or None)
                for g in tables.gaps
            ],
            header.altered.splitlines(),
            [
                Stage(d.operation, d.detail, d.parent, d.parent_events, d.begin or None, d.end or None)
                for d in trace.derivations
            ],
            header.imported or None,
            header.timing or None,
            list(map(Source.of, trace.sources)),
        )
        return as_known(info, header)

    def unread(self, *, on_caveat: Caveats = None) -> list[UnreadLine]:
        """The lines of an imported log that were not understood."""
        trace = self._trace
        lines = [UnreadLine(trace.source_name(e.source), e.line, decode(e.text)) for e in trace.peek_at(Unread)]
        if (total := sum(source.unread for source in trace.sources)) > len(lines):
            (on_caveat or warnings.warn)(f"of {total:,} such lines, the trace keeps {len(lines):,}")
        return lines

    def _matching(self, filter: str | None) -> "tuple[Iterable[int], Account | None]":
        if not filter:
            return range(len(self._index)), None
        from c2sr.index.columns import rows_in
        from c2sr.index.filter import Filter

        test = Filter(filter)
        return rows_in(test.apply(self._columns, traffic=lambda: self._traffic)), test.account

    def events(
        self, filter: str | None = None, *, arguments: bool = False, on_caveat: Caveats = None
    ) -> Iterator[Event]:
        rows, account = self._matching(filter)
        _tell(account, on_caveat)
        header = self._trace.header
        return (as_known(event_value(event, told, arguments), header) for event, told in self._index.events(rows))

    def search(
        self, text: str | bytes, *, ignore_case: bool = False, limit: int = 10_000, wire: bool = False
    ) -> Search:
        """Finds it in streams, files, command lines and environments, also where it is split over calls.

        Unless `wire` is set, it also looks under the streams' TLS, HTTP, compression and base64.
        """
        from c2sr.index.search import hits, run

        needle = hits.Needle(encode(text) if isinstance(text, str) else text, ignore_case)
        found: list[hits.Hit] = []
        coverage = run.search(self._columns, needle, found.append, limit=limit, traffic=None if wire else self._traffic)
        ids, names = self._index.columns["id"], [*(resource.name for resource in self._index.resources), None]
        found.sort(key=lambda hit: hit.order)
        values = [Hit(ids[h.row], names[h.resource], str(h.where), h.conversation, *h.found, [*h.steps]) for h in found]
        unread = coverage.account.unread if coverage.account else None
        return Search(values, coverage.is_cut, coverage.searched, coverage.caveats(), unread)

    def transfers(self, *, on_caveat: Caveats = None) -> "list[Transfer]":
        """What came in over the network and what left: bodies of HTTP, WebSocket messages, and other streams whole."""
        from c2sr.index.transfers import list_transfers

        listing = self._traffic.once(list_transfers, lambda _: None)
        _tell(listing.account, on_caveat)
        return as_known(list(listing.transfers), self._trace.header)

    def _transferred(self, number: int, decoded: bool) -> tuple[Content, str | None]:
        from c2sr.index.transfers import transferred

        return transferred(self._traffic, number, decoded, lambda _: None)

    def transfer(self, number: int, *, decoded: bool = True, partial: bool = False) -> bytes:
        """A transfer's bytes. Raises NotKnown if they are not all of it, unless `partial` is set."""
        content, flaw = self._transferred(number, decoded)
        if flaw and not partial:
            raise NotKnown(f"transfer {number} is not all there: {flaw}; partial=True gives what there is")
        return content.read()

    def processes(self) -> list[Process]:
        tables = self._index.tables
        return as_known([process_value(tables, row) for row in tables.processes], self._trace.header)

    def _prefers_model(self) -> bool:
        """A pass of the index answers one question. The whole model costs more, and answers all."""
        if "_model" in vars(self) or (self._trace.loadable and self._trace.records <= _SMALL_RECORDS):
            return True
        self._spent += 2 * (self._index.tables.asked + len(self._index) // _ROWS_PER_QUESTION)
        return self._trace.loadable and self._trace.records <= min(self._spent, _LARGE_RECORDS)

    def resources(self) -> list[Resource]:
        if self._prefers_model():
            model, counts = self._model, [len(resource.events) for resource in self._model.resources]
        else:
            from c2sr.index import focus

            model, counts = focus.resources(self._index)
        return [
            Resource(
                resource.name,
                str(resource.kind),
                resource.label or None,
                events,
                summary.describe_resource(model, resource),
                [conversation_value(talk) for talk in resource.conversations],
            )
            for resource, events in zip(model.resources, counts, strict=True)
        ]

    def triage(self) -> "Triage":
        """What ran, which files were changed, and who was talked to."""
        from c2sr.index import triage

        library = self._library
        found = triage.hash_programs(triage.survey(library), library, patient=True)
        return as_known(triage.hash_files(found, library), self._trace.header)

    def leads(self, rules: Sequence[Path] = (), *, on_caveat: Caveats = None) -> "list[Lead]":
        """What deserves a look, the highest first. `rules` are further files of rules."""
        from c2sr.leads.finder import find_leads, rules_for

        found = find_leads(self._library, self._traffic, rules_for(self._library.model, _listed(rules)))
        for caveat in found.caveats:
            (on_caveat or warnings.warn)(caveat)
        return as_known(found.leads, self._trace.header)

    @cached_property
    def case(self) -> "Case":
        """The analyst's notes and attempts. It is made on the disk at its first change."""
        from c2sr.case.case import Case

        return Case(self._trace, lambda: self._library)

    def report(
        self,
        output: Path,
        *,
        sections: Sequence[str] | None = None,
        findings: Sequence[int] | None = None,
        runs: Sequence[int] | None = None,
        figures: Sequence[int] | None = None,
        number: str | None = None,
        examiner: str | None = None,
        summary: str | None = None,
        time_zone: str = "UTC",
        show_secrets: bool = False,
        rules: Sequence[Path] = (),
        force: bool = False,
        on_caveat: Caveats = None,
    ) -> None:
        """Writes an incident report, as HTML or PDF by the name's ending. None stands for all, or for the case's."""
        from c2sr.clock import Clock
        from c2sr.report import gather, render
        from c2sr.report.sections import Order
        from c2sr.saving import refuse_early

        path, fd = os.fspath(output), self._trace.file.fd
        is_pdf, clock = render.format_of(path) == "pdf", Clock.in_zone(time_zone)
        refuse_early(path, force, fd)
        order = Order(sections, findings, runs, number, examiner, summary, clock, show_secrets, _listed(rules), figures)
        html = render.as_html(gather.Report(self._library, self._traffic, self.case, order, lambda _: None))
        data = render.as_pdf(html) if is_pdf else html.encode()
        if problem := render.write(data, path, force, fd, self.case, show_secrets):
            (on_caveat or warnings.warn)(problem)

    def export(
        self,
        output: Path,
        format: str,
        *,
        filter: str | None = None,
        begin: int | None = None,
        end: int | None = None,
        scene: str | None = None,
        tls_keys: bool = True,
        rules: Sequence[Path] = (),
        force: bool = False,
        on_stage: Stages = None,
    ) -> "Export":
        """Writes timesketch, csv, parquet, stix, pcapng, har or files. The result says what was left out."""
        from c2sr.export.run import Order, export, scope_of

        scope, more = scope_of(self.case, filter, begin, end, scene), [os.fspath(each) for each in _listed(rules)]
        order = Order(os.fspath(output), format, scope, tls_keys, more, force)
        return export(self._library, self._traffic, self.case, order, on_stage or _quiet)

    def lineage(
        self,
        way: Literal["backward", "forward"],
        resource: Path | None = None,
        *,
        start: int | None = None,
        end: int | None = None,
        text: str | bytes | None = None,
        at: int | None = None,
        conversation: int | None = None,
        direction: Direction | None = None,
        event: int | None = None,
        linkage: str | None = None,
        seconds: float = 60,
        runs: int = 60,
        on_growth: "Callable[[Lineage, str], None] | None" = None,
        cancel: threading.Event | None = None,
    ) -> "Lineage":
        """Where a resource's bytes, or an event's, came from or went. Raises Cancelled once `cancel` is set.

        `on_growth` gets the answer so far, and what is being done.
        """
        from c2sr.lineage.query import follow
        from c2sr.lineage.values import Question

        def progress(_: float) -> None:
            if cancel and cancel.is_set():
                raise Cancelled

        if way not in ("backward", "forward"):
            raise Error(f"lineage goes backward or forward, not {way}")
        name, wanted = (
            None if resource is None else os.fsdecode(resource),
            encode(text) if isinstance(text, str) else text,
        )
        where = name, start, end, at, conversation, direction, wanted, event
        question = Question(way == "forward", *where, linkage, seconds, runs)
        return as_known(follow(self._library, self._traffic, question, progress, on_growth), self._trace.header)

    def slice(
        self,
        output: Path,
        begin: int | None = None,
        end: int | None = None,
        command: Sequence[Path] = (),
        *,
        scene: str | None = None,
        pid: int | None = None,
        alone: bool = False,
        ranges: "Sequence[tuple[Moment, Moment]]" = (),
        plaintext: bool = False,
        force: bool = False,
        on_stage: Stages = None,
    ) -> "Derivation":
        """Writes a trace of one scene, one process or some ranges of time, and reconstructs it."""
        from c2sr.transform.slices import make_slice
        from c2sr.transform.values import Cut

        if scene is not None:
            if begin is not None or end is not None or command:
                raise Error("a named scene has its own SBEGIN, SEND and command")
            named = self.case.named_scene(scene)
            begin, end, command = named.begin, named.end, named.command or ()
        cut = Cut(begin, end, list(map(os.fsencode, _listed(command))), pid, alone, ranges, plaintext)
        return make_slice(self._library, cut, os.fspath(output), force, on_stage or _quiet)

    def secrets(self, literals: Texts = (), *, on_stage: Stages = None, **which: Any) -> "Findings":
        """The hits that `redact` would take out. `which` are its options from `patterns` to `seconds`."""
        from c2sr.transform.redaction import Redaction
        from c2sr.transform.values import Secrets

        return Redaction(self._library, self._traffic, Secrets.of(literals, **which), on_stage or _quiet).findings

    def redact(
        self,
        output: Path,
        literals: Texts = (),
        *,
        patterns: Texts = (),
        rules: Sequence[str] = (),
        resources: Sequence[Path] = (),
        ranges: "Sequence[tuple[Moment, Moment]]" = (),
        linkage: str = "influence",
        seconds: float = 60,
        keep: Sequence[int] = (),
        stand_in: bool = False,
        force: bool = False,
        on_stage: Stages = None,
    ) -> "Derivation":
        """Writes a copy without these secrets and what was made from them. Raises Error if one would remain."""
        from c2sr.saving import refuse_early
        from c2sr.transform.redaction import Redaction
        from c2sr.transform.values import Secrets

        refuse_early(path := os.fspath(output), force, self._trace.file.fd, may_be_trace=True)
        secrets = Secrets.of(
            literals,
            patterns=patterns,
            rules=rules,
            resources=resources,
            ranges=ranges,
            linkage=linkage,
            seconds=seconds,
        )
        return Redaction(self._library, self._traffic, secrets, on_stage or _quiet).write(path, force, keep, stand_in)

    def beginnings(self, end: int) -> list[Beginning]:
        """Likely SBEGINs for this SEND, the likeliest first."""
        from c2sr.lineage.beginnings import likely_beginnings

        model = self._library.model
        found = likely_beginnings(self._library, self._traffic, model.event(end))
        return [Beginning(e.id, e.call.name, e.resource.name if e.resource else None, why) for e, why in found]

    def alike(self, begin: int, end: int | None = None) -> list[Alike]:
        """The recorded requests that are like SBEGIN's, each with the scene moved to it."""
        from c2sr.reconstruct.alike import alike_of

        model = self._library.model
        found = alike_of(self._library, model.event(begin), None if end is None else model.event(end))
        return [Alike(*each) for each in found]

    def page(self, begin: int) -> Page | None:
        """The page that a browser's call seems to belong to, by Referer and Origin, and the command that opens it."""
        from c2sr.reconstruct.browsers import page_of

        page = page_of(self._library, self._library.model.event(begin))
        return page and Page(page.url, page.event, [decode(word) for word in page.command])

    @cached_property
    def _readings(self) -> "Readings":
        from c2sr.readings import Readings

        return Readings(self._library)

    def _content(
        self, resource: Path, at: int | None, conversation: int | None, direction: str | None, decoded: bool
    ) -> Content:
        name, sent = os.fsdecode(resource), _is_sent(direction)
        if self._prefers_model():
            return content_of(self._model, self._model.resource(name), at, conversation, sent, decoded)
        from c2sr.index import focus

        return focus.content(self._index, name, at, conversation, sent, decoded)

    def _shown(
        self, resource: Path, at: int | None, conversation: int | None, direction: str | None, decoded: bool
    ) -> tuple[Content, "list[Payload]"]:
        """What `cat` gives, and the payloads that it is made of, if any."""
        if not decoded or self._readings.speaks_dns(os.fsdecode(resource), conversation):
            return self._content(resource, at, conversation, direction, decoded), []
        from c2sr.model.decoding import payloads

        if (found := self._readings.payloads(os.fsdecode(resource), at, conversation, _is_sent(direction))) is None:
            (content := self._content(resource, at, conversation, direction, False)).require()
            found = payloads(content)
        return Content.joined(Content.of(payload.data) for payload in found), found

    def _decrypted(
        self, resource: Path, at: int | None, conversation: int | None, direction: str | None
    ) -> tuple[Content, str]:
        """With why there is more to it."""
        if found := self._readings.decrypted(os.fsdecode(resource), at, conversation, _is_sent(direction)):
            return found
        self._content(resource, at, conversation, direction, False)  # which says what is still to be chosen
        raise NotKnown(f"{os.fsdecode(resource)} is no connection of TLS")

    def cat(
        self,
        resource: Path,
        *,
        at: int | None = None,
        conversation: int | None = None,
        direction: Direction | None = None,
        decoded: bool = False,
        decrypted: bool = False,
        start: int = 0,
        end: int | None = None,
    ) -> bytes:
        """The content after event `at`; by default the last. Raises NotKnown if any byte of it is unknown."""
        if decrypted and not decoded:
            content, problem = self._decrypted(resource, at, conversation, direction)
            if problem:
                raise NotKnown(f"{problem}; `follow` gives what there is")
            return content.read(max(start, 0), end)
        content, payloads = self._shown(resource, at, conversation, direction, decoded)
        if flaw := next((payload.flaw for payload in payloads if payload.flaw), None):
            raise NotKnown(f"{flaw}; `payloads` gives what there is")
        return content.read(max(start, 0), end)

    def payloads(
        self,
        resource: Path,
        *,
        at: int | None = None,
        conversation: int | None = None,
        direction: Direction | None = None,
    ) -> "list[Payload]":
        """What lies under TLS, HTTP, compression and base64, each with the steps that led to it."""
        from c2sr.model.decoding import payloads

        found = self._readings.payloads(os.fsdecode(resource), at, conversation, _is_sent(direction))
        return found or payloads(self._content(resource, at, conversation, direction, False))

    def automaton(self, resource: Path, *, conversation: int | None = None, wire: bool = False) -> "Automaton":
        return self._readings.automaton(os.fsdecode(resource), conversation, wire)

    def follow(
        self,
        resource: Path,
        *,
        conversation: int | None = None,
        direction: Direction | None = None,
        wire: bool = False,
        on_caveat: Caveats = None,
    ) -> "Iterator[Turn]":
        """Both directions in order, one conversation after another. TLS is taken off unless `wire` is set."""
        warn = on_caveat or warnings.warn
        turns = self._readings.follow(os.fsdecode(resource), conversation, _is_sent(direction), wire, warn)
        return (as_known(turn, self._trace.header) for turn in turns)

    def versions(self, resource: Path) -> "list[Version]":
        return as_known(self._readings.versions(os.fsdecode(resource)), self._trace.header)

    def diff(self, resource: Path, old: int | None = None, new: int | None = None) -> "Difference":
        """Between two versions, by their numbers. By default the first and the last."""
        return self._readings.diff(os.fsdecode(resource), old, new)

    def reconstruct(
        self,
        begin: int | None = None,
        end: int | None = None,
        command: Sequence[Path] | None = None,
        *,
        strict: bool = False,
        projection: Literal["order", "nearest"] = "order",
        attempts: int = 200,
        seconds: float | None = None,
        timeout: float | None = None,
        keep: Path | None = None,
        force: bool = False,
        on_attempt: Callable[[Attempt], None] | None = None,
        cancel: threading.Event | None = None,
        pins: dict[str, int] | None = None,
        edges: dict[str, int] | None = None,
        compare: bool = False,
        on_position: Callable[[int], None] | None = None,
        real_time: bool = False,
        level: Literal["auto", "protocol", "wire"] = "auto",
        interaction: "Interaction | None" = None,
        on_hold: "Callable[[Hold], None] | None" = None,
        on_terminal: "Callable[[Terminal], None] | None" = None,
        stop: threading.Event | None = None,
        scene: str | None = None,
        again: int | None = None,
        case: bool = True,
        root: Path | None = None,
    ) -> Reconstruction:
        """Re-executes the scene from event `begin` to event `end`. Raises Cancelled once `cancel` is set.

        `pins` is such as {"realtime@412.2": 3}, for TZ3. `edges` is such as {"realtime:TZ3": 2_500_000}, in ns.
        `seconds` is the budget of the whole search: by default 120, or twice `timeout` if that is more.
        With an `interaction`, the last attempt is the analyst's and decides. Setting `stop` ends that one early.
        `scene` names one in the case, and `again` repeats a stored attempt. Attempts are stored unless `case` is off.
        `root` is the folder that has the programs of an imported strace log.
        """
        from c2sr.case.runs import Clerk, recipe_of
        from c2sr.reconstruct.casting import scene_in
        from c2sr.reconstruct.interactive.attendance import Analyst
        from c2sr.reconstruct.scene import SceneOrder
        from c2sr.reconstruct.search import Options, reconstruct

        if isinstance(command, str | bytes):
            raise Error("the command is a list of words, such as ['curl', '-s', url]")
        if (scene is not None) + (again is not None) + bool(begin is not None or end is not None or command) > 1:
            raise Error("a named scene and a stored attempt each have their own SBEGIN, SEND and command")
        if again is not None and (pins or edges or interaction):
            raise Error("a stored attempt is repeated as it was, so it takes no pins, edges or interaction")
        if scene is not None:
            named = self.case.named_scene(scene)
            begin, end, command = named.begin, named.end, named.command
        recipe = None if again is None else recipe_of(self.case.folder, again)
        order = recipe.order if recipe else SceneOrder(begin, end, [os.fsencode(word) for word in command or ()])
        order = order._replace(root=None if root is None else os.fspath(root))
        folder = None if keep is None else os.fspath(keep)
        options = Options(strict, projection, attempts, seconds, timeout, folder, force, compare, real_time, level)
        return reconstruct(
            scene_in(self._trace, order, whole=lambda: self._model, indexed=lambda: self._index),
            options.following(recipe) if recipe else options,
            pins=pins,
            edges=edges,
            on_position=on_position,
            on_attempt=on_attempt,
            cancel=cancel,
            interaction=interaction,
            analyst=Analyst(on_hold, on_terminal, stop or threading.Event()),
            clerk=(Clerk(again), self._trace) if case else None,
            recipe=recipe,
        )
