"""Tells a file's format from its content."""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from itertools import islice

from c2sr.clock import Timing
from c2sr.errors import Error
from c2sr.importers.sources import LogFile, is_candidate
from c2sr.trace.format import MAGIC


class Format(StrEnum):
    STRACE = "strace"
    AUDIT = "auditd"
    PCAP = "pcap"
    PCAPNG = "pcapng"
    KEYS = "keylog"
    EMPTY = "empty"


CAPTURES = Format.PCAP, Format.PCAPNG
_PCAP = tuple(magic.to_bytes(4, order) for magic in (0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34) for order in ("little", "big"))
_PCAPNG = b"\n\r\r\n"
_ZIP = b"PK\3\4"  # as a packed case is
_LOOKS = 16 << 10, 4 << 20  # a program may write much before strace's first line
_TRIED_FILES = 5
_SIGNS = {
    Format.AUDIT: re.compile(rb"audit(?<=\baudit)(?:\(\d[^()\n]{5,40}:\d+\)|\[\d+\]: [A-Z_]{3,} )"),
    Format.STRACE: re.compile(
        rb"^[ \t]*+(?:\[pid +\d+[^\]\n]{0,70}\] )?(?:\d+<[^>\n]{0,64}>)?[\d:.+() \t]{0,90}(?:\[ *[\da-f?]+\] ){0,2}"
        rb"(?:[a-z_][a-z_\d]{1,40}\([^\n]*(?:\) += [-\d?]|<unfinished \.\.\.>)"
        rb"|<\.\.\. \w+ resumed>|\+\+\+ (?:exited|killed)|--- SIG)",
        re.MULTILINE,
    ),
    Format.KEYS: re.compile(rb"^[A-Z][A-Z\d_]+ [\da-fA-F]{64} [\da-fA-F]+\r?$", re.MULTILINE),
}
_STAMP = re.compile(
    rb"^(?:\[pid [^\]\n]*\] |\d{1,7}(?:<[^>\n]*>)? +)? *(\d\d:\d\d:\d\d|\d{9,10}|\d{1,7}\.)[\d.,]* [^\n]*\w\(",
    re.MULTILINE,
)
_SHAPES = 200  # characters from each end of a line, which keeps the search linear


def _shortened(text: bytes) -> bytes:
    return b"\n".join(
        line if len(line) < 2 * _SHAPES else line[:_SHAPES] + line[-_SHAPES:] for line in text.split(b"\n")
    )


def detect(log: LogFile) -> Format | None:
    magic = log.head(8, as_text=False)
    if magic.startswith((MAGIC, _ZIP)):
        return None
    if magic.startswith((*_PCAP, _PCAPNG)):
        return Format.PCAPNG if magic.startswith(_PCAPNG) else Format.PCAP
    for size in _LOOKS:
        head = log.head(size)
        text = _shortened(head)
        # A traced program may read an audit log, and an audited one may be given a line of strace's.
        lines = {name: len(_SIGNS[name].findall(text)) for name in (Format.AUDIT, Format.KEYS)}
        enough = max(1, *lines.values())  # strace wins a tie, and its sign is the slow one
        lines[Format.STRACE] = len(list(islice(_SIGNS[Format.STRACE].finditer(text), enough)))
        if best := max(lines.values()):
            return next(name for name in (Format.STRACE, Format.AUDIT, Format.KEYS) if lines[name] == best)
        if len(head) < size:
            return None if head.strip() else Format.EMPTY
    return Format.STRACE if re.match(rb'[\d:. ]*[a-z_\d]+\([^\n]*"', text) else None  # its first line is that long


def is_log(path: str) -> bool:
    """Or a folder of logs."""
    try:
        if os.path.isdir(path):
            with os.scandir(path) as entries:
                return are_logs(entry.path for entry in entries if is_candidate(entry))
        return detect(LogFile(path)) not in (None, Format.EMPTY)
    except (Error, OSError):
        return False


def are_logs(paths: Iterable[str]) -> bool:
    """Judged by the first few."""
    return any(map(is_log, islice(paths, _TRIED_FILES)))


def likely_timing(logs: list[LogFile]) -> Timing:
    """To ask for a date or a zone before the import, and only if it is needed."""
    log = next((log for log in logs if log.format in (Format.STRACE, Format.AUDIT)), None)
    if log is None:
        return Timing.TRUE
    head = _shortened(log.head(_LOOKS[0] * 16))
    if log.format == Format.AUDIT:
        return Timing.TRUE if re.search(rb"audit\(\d+\.\d+:", head) else Timing.NO_ZONE
    if not (stamp := _STAMP.search(head)):
        return Timing.NONE
    return Timing.NO_DATE if b":" in stamp[1] else Timing.TRUE if stamp[1].isdigit() else Timing.RELATIVE


def detect_all(logs: list[LogFile]) -> None:
    """Raises Error unless these go into one trace."""
    if not logs:
        raise Error("no log is named")
    for log in logs:
        if (found := detect(log)) is None:
            if log.head(len(MAGIC), as_text=False) == MAGIC:
                raise Error(f"{log.path} is a trace already; name the logs that it was made from")
            raise Error(
                f"{log.path} is no log that c2sr reads: {log.flaw or 'those are strace, auditd, pcap and pcapng'}"
            )
        log.format = found
    formats = {log.format for log in logs} - {Format.EMPTY}
    if not formats:
        raise Error(f"{logs[0].path} is empty" if not logs[0].flaw else f"{logs[0].path}: {logs[0].flaw}")
    if formats == {Format.KEYS}:
        raise Error(f"{logs[0].path} holds keys of TLS; name it together with a capture or an strace log")
    if Format.AUDIT in formats and len(formats) > 1:
        other = next(log for log in logs if log.format not in (Format.AUDIT, Format.EMPTY))
        raise Error(f"an audit log cannot be merged with {other.path}, which is {other.format}; import each by itself")
