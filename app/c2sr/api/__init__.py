"""The Python API. It mirrors the commands, and gives back plain values."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from c2sr.api.contents import Contents
from c2sr.api.opened import Caveats, Direction, Opened, Path, Stages, Texts, listed, quiet
from c2sr.api.outputs import Outputs, scan_file
from c2sr.api.scenes import Scenes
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

__all__ = [
    "Alike",
    "Attempt",
    "Automaton",
    "Beginning",
    "Case",
    "Derivation",
    "Difference",
    "Direction",
    "Export",
    "Findings",
    "Hold",
    "Index",
    "IndexColumns",
    "Interaction",
    "Library",
    "Model",
    "Moment",
    "Opened",
    "Page",
    "Payload",
    "Readings",
    "Reconstruction",
    "Stages",
    "Terminal",
    "Texts",
    "Trace",
    "Traffic",
    "Turn",
    "Version",
    "build",
    "content_of",
    "quiet",
    "reader",
    "scan_file",
]


def _tell(account: "Account | None", on_caveat: Caveats) -> None:
    if account and on_caveat:
        on_caveat(str(account))
    elif account and account.unread:
        warnings.warn(str(account), stacklevel=3)


class Trace(Contents, Scenes, Outputs):
    """An opened trace. Raises Error if the file is missing, foreign or of a newer format."""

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

        found = find_leads(self._library, self._traffic, rules_for(self._library.model, listed(rules)))
        for caveat in found.caveats:
            (on_caveat or warnings.warn)(caveat)
        return as_known(found.leads, self._trace.header)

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
