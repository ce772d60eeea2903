"""Other tools' logs, turned into traces."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from c2sr.clock import Timing
from c2sr.errors import Error
from c2sr.importers.formats import CAPTURES, Format, detect_all, likely_timing
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile, gather, rest_of_set
from c2sr.importers.times import Calendar
from c2sr.saving import new_file, refuse_early
from c2sr.text import encode
from c2sr.trace.entries import TlsKeys
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace
from c2sr.values import Source

Path = str | os.PathLike[str]
MAX_KEY_BYTES = 256 << 20
_KEYS_PER_ENTRY = 1 << 20
_ASKED = {
    Timing.NO_ZONE: "the log has local times but no zone, which --zone supplies",
    Timing.NO_DATE: "the log has times of day but no date, which --date and --zone supply",
    Timing.RELATIVE: "the log has only the times between its lines; strace -ttt would have kept true ones",
    Timing.NONE: "the log has no times, so only the order of its events is known; strace -ttt would have kept them",
}


@dataclass(frozen=True)
class Import:
    path: str
    events: int
    sources: list[Source]
    timing: str | None  # what the times lack
    caveats: list[str]


@dataclass(frozen=True)
class Preview:
    files: list[tuple[str, str]]  # with their formats
    timing: Timing  # by their first lines
    others: list[str]  # files beside them that seem to be of the same set


def preview(paths: list[str]) -> Preview:
    """Raises Error unless these go into one trace."""
    detect_all(logs := gather(paths))
    return Preview([(log.path, str(log.format)) for log in logs], likely_timing(logs), rest_of_set(logs))


def _add_keys(logs: list[LogFile], sink: Sink) -> None:
    for log in logs:
        size, waiting = 0, b""
        for lines in log.text():
            if (size := size + len(lines)) > MAX_KEY_BYTES:
                raise Error(f"the key log {log.path} is larger than the limit of {MAX_KEY_BYTES >> 20} MiB")
            if len(waiting := waiting + lines) >= _KEYS_PER_ENTRY:
                sink.note(TlsKeys(waiting))
                waiting = b""
        sink.note(TlsKeys(waiting + b"\n"))


def _read(logs: list[LogFile], sink: Sink, calendar: Calendar, folder: str) -> None:
    def of(*formats: Format) -> list[LogFile]:
        return [log for log in logs if log.format in formats]

    if of(Format.AUDIT):
        from c2sr.importers import audit

        audit.read(of(Format.AUDIT), sink, calendar)
    elif not of(Format.STRACE):
        from c2sr.importers import capture

        capture.read(of(*CAPTURES), sink)
    elif not of(*CAPTURES):
        from c2sr.importers import strace

        strace.read(of(Format.STRACE), sink, calendar)
    else:
        from c2sr.importers import capture, strace

        with contextlib.closing(sink.another()) as first, tempfile.TemporaryFile(dir=folder) as file:
            strace.read(of(Format.STRACE), first, calendar)
            first.write(file)
            sink.go_on_from(first)
            capture.merge(Trace(os.dup(file.fileno()), "the strace log", lazy=True), of(*CAPTURES), sink)
    _add_keys(of(Format.KEYS), sink)


def import_logs(
    logs: Sequence[Path] | Path,
    output: Path,
    *,
    date: str | None = None,
    zone: str | None = None,
    folder: str | None = None,
    host: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Import:
    """Makes one trace of these files, whose formats are detected. `progress` may raise Cancelled.

    `date`, `zone`, `folder` (where the traced command was started) and `host` supply what a log does not say.
    """
    named = [logs] if isinstance(logs, str | bytes | os.PathLike) else logs
    files, path, calendar = gather(list(map(os.fsdecode, named))), os.fsdecode(output), Calendar(date, zone)
    if folder and not folder.startswith("/"):
        raise Error(f"the folder {folder} is no absolute path")
    with contextlib.suppress(OSError, ValueError):
        if any(((status := os.stat(path)).st_dev, status.st_ino) == log.identity for log in files):
            raise Error(f"{path} is one of the logs, which are never overwritten")
    refuse_early(path, force, None, may_be_trace=True)
    detect_all(files)
    place = os.path.dirname(os.path.abspath(path))
    with (
        new_file(path, force, None, may_be_trace=True) as file,
        contextlib.closing(Sink(files, place, progress or (lambda _: None))) as sink,
    ):
        sink.header.folder, sink.header.host = encode(folder or ""), host or ""
        _read(files, sink, calendar, place)
        if not sink.events:
            raise Error(f"{files[0].path} holds no event that c2sr can read")
        sink.header.host = host or sink.header.host
        sources = sink.describe_sources()
        sink.write(file)
        os.fsync(file.fileno())
    idle = (
        f"--{name} was not needed"
        for name, given in (("date", date), ("zone", zone))
        if given and name not in calendar.used
    )
    asked = _ASKED.get(Timing(sink.header.timing))
    caveats = [asked] if asked else list(idle)
    return Import(path, sink.events, list(map(Source.of, sources)), sink.header.timing or None, caveats + sink.caveats)
