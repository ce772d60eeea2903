"""The formats, and what comes of an export. The command's help and the dialog are made from this table."""

from dataclasses import dataclass
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.text import byte_count, count


class Format(NamedTuple):
    title: str
    ending: str  # of a file's name; empty for a folder
    unit: str  # what it is a list of
    about: str
    secrets: str  # which of them it can hold


_OF_EVENTS = "command lines, paths and the first bytes of what went over a stream"
FORMATS = {
    "timesketch": Format("Timesketch", ".jsonl", "event", "A timeline of the events and gaps, as JSONL", _OF_EVENTS),
    "csv": Format("CSV", ".csv", "event", "The events, for a spreadsheet. No cell is a formula", _OF_EVENTS),
    "parquet": Format("Parquet", ".parquet", "event", "The events in typed columns, for pandas or DuckDB", _OF_EVENTS),
    "stix": Format(
        "STIX 2.1",
        ".json",
        "object",
        "Processes, hashes, addresses, names, URLs and leads",
        "command lines, paths, and URLs with their queries",
    ),
    "pcapng": Format(
        "pcapng",
        ".pcapng",
        "packet",
        "TCP and UDP under made-up packet headers, for Wireshark",
        "all that went over the network in the clear, and with the keys all that TLS carried",
    ),
    "har": Format(
        "HAR",
        ".har",
        "request",
        "HTTP and WebSocket, decrypted, for a browser's tools",
        "passwords, cookies, tokens and whole bodies, with TLS taken off",
    ),
    "files": Format(
        "Files",
        "",
        "file",
        "A folder of the changed files, deleted ones too, with hashes",
        "whatever the files held, which may also be malware",
    ),
}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise Error(f"there is no format {name}; the formats are {', '.join(FORMATS)}")
    return FORMATS[name]


@dataclass(frozen=True)
class Export:
    path: str
    format: str
    count: int  # of its events, objects, packets, requests or files
    bytes: int
    sha256: str  # of a folder, that of its hash list
    trace_sha256: str
    scope: str
    caveats: list[str]  # what it leaves out, and why


def headline(made: Export) -> str:
    return f"{made.path}: {count(made.count, FORMATS[made.format].unit)} of {made.scope}, {byte_count(made.bytes)}"
