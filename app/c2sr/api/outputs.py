"""The calls that make a file to pass on."""

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from c2sr.api.opened import Caveats, Opened, Path, Stages, Texts, listed, quiet
from c2sr.errors import Error

if TYPE_CHECKING:
    from c2sr.export.formats import Export
    from c2sr.transform.values import Derivation, Findings, Moment


def scan_file(path: Path, literals: Texts = (), *, patterns: Texts = (), rules: Sequence[str] = ()) -> "Findings":
    """Searches a trace, a packed case, a report or any other file for secrets, under their encodings too."""
    from c2sr.transform.scans import scan
    from c2sr.transform.values import Secrets

    return scan(os.fspath(path), Secrets.of(literals, patterns=patterns, rules=rules))


class Outputs(Opened):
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
        order = Order(sections, findings, runs, number, examiner, summary, clock, show_secrets, listed(rules), figures)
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

        scope, more = scope_of(self.case, filter, begin, end, scene), [os.fspath(each) for each in listed(rules)]
        order = Order(os.fspath(output), format, scope, tls_keys, more, force)
        return export(self._library, self._traffic, self.case, order, on_stage or quiet)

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
        cut = Cut(begin, end, list(map(os.fsencode, listed(command))), pid, alone, ranges, plaintext)
        return make_slice(self._library, cut, os.fspath(output), force, on_stage or quiet)

    def secrets(self, literals: Texts = (), *, on_stage: Stages = None, **which: Any) -> "Findings":
        """The hits that `redact` would take out. `which` are its options from `patterns` to `seconds`."""
        from c2sr.transform.redaction import Redaction
        from c2sr.transform.values import Secrets

        return Redaction(self._library, self._traffic, Secrets.of(literals, **which), on_stage or quiet).findings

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
        return Redaction(self._library, self._traffic, secrets, on_stage or quiet).write(path, force, keep, stand_in)
