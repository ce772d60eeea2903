"""One export, from what was asked to the entry in the case's log."""

import hashlib
import os
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple

from c2sr.case.case import Case, log_deed
from c2sr.errors import Error
from c2sr.export import events, files, har, pcapng, stix
from c2sr.export.formats import Export, format_named
from c2sr.export.scope import Scope
from c2sr.export.source import Source, Tell
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.saving import new_file

_HASH_STEP = 4 << 20


class Order(NamedTuple):
    path: str
    format: str
    scope: Scope = Scope()
    tls_keys: bool = True  # of pcapng
    rules: Sequence[str] = ()  # further files of them, for the leads of STIX
    force: bool = False


def scope_of(case: Case, filter: str | None, begin: int | None, end: int | None, scene: str | None) -> Scope:
    if scene is not None:
        if begin is not None or end is not None:
            raise Error("a named scene has its own SBEGIN and SEND")
        begin, end = (named := case.named_scene(scene)).begin, named.end
    return Scope((filter or "").strip() or None, begin, end)


def _write(source: Source, order: Order, file: BinaryIO) -> int:
    folder = os.path.dirname(os.path.abspath(order.path))
    writers: dict[str, Callable[[], int]] = {
        "timesketch": lambda: events.write_timesketch(source, file),
        "csv": lambda: events.write_csv(source, file),
        "parquet": lambda: events.write_parquet(source, file),
        "stix": lambda: stix.write_stix(source, file, order.rules),
        "pcapng": lambda: pcapng.write_pcapng(source, file, folder, order.tls_keys),
        "har": lambda: har.write_har(source, file, folder),
    }
    return writers[order.format]()


def _sha256(file: BinaryIO, tell: Tell) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    while block := file.read(_HASH_STEP):
        tell("Hashing the export")
        digest.update(block)
    return digest.hexdigest()


def export(library: Library, traffic: Traffic, case: Case, order: Order, tell: Tell) -> Export:
    """Writes all of it or nothing."""
    trace, path, unit = library.model.index.trace, order.path, format_named(order.format).unit
    if not path:
        raise Error("the export needs a name")
    if not order.tls_keys and order.format != "pcapng":
        raise Error(f"only pcapng has keys of TLS to leave out; for {order.format} without secrets, redact the trace")
    if order.rules and order.format != "stix":
        raise Error(f"only stix has leads, so {order.format} takes no rules")
    if order.format == "files":
        with files.new_folder(os.path.abspath(path), order.force) as draft:
            total = files.write_files(source := Source(library, traffic, order.scope, tell), draft)
            size = sum(os.path.getsize(os.path.join(own, name)) for own, _, names in os.walk(draft) for name in names)
            with open(os.path.join(draft, files.HASHES), "rb") as hashes:
                sha256 = _sha256(hashes, tell)
    else:
        with new_file(path, order.force, trace.file.fd) as file:
            total = _write(source := Source(library, traffic, order.scope, tell), order, file)
            sha256, size = _sha256(file, tell), file.tell()
    caveats = [f"it is empty: there is no {unit} to export in {order.scope}"] * (not total) + source.caveats()
    if order.format == "timesketch" and not path.endswith(".jsonl"):
        caveats.append("Timesketch takes it only under a name that ends in .jsonl")
    how = f"as {order.format}" + " without the keys of TLS" * (not order.tls_keys)
    whose = "whose hash list has" if order.format == "files" else "with"
    name = os.path.basename(os.path.abspath(path))
    problem = log_deed(case, f"exported {order.scope} {how} to {name}, {whose} the SHA-256 {sha256}")
    return Export(
        path, order.format, total, size, sha256, trace.sha256, str(order.scope), [*caveats, *filter(None, [problem])]
    )
