"""A folder of recovered files. Its names are all ours, so nothing in the trace decides where a byte is written."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from c2sr.errors import Error
from c2sr.export.recovery import Recovered, recovered
from c2sr.export.source import Source
from c2sr.export.times import iso
from c2sr.index.traffic import unpacked_bytes_limit
from c2sr.model.content import MAX_WHOLE_BYTES, Content
from c2sr.saving import suggested_name
from c2sr.trace.frames import Progress

HASHES, MANIFEST = "SHA256SUMS", "manifest.json"
MAX_PIECES = 100  # of one content
_MAX_LIST_BYTES = 256 << 20


def _is_an_export(path: str) -> bool:
    """Whether it holds only what its own hash list names, so that replacing it loses nothing of the analyst's."""
    held = {os.path.relpath(os.path.join(folder, name), path) for folder, _, names in os.walk(path) for name in names}
    if not held or not {HASHES, MANIFEST} <= held or not os.path.isfile(os.path.join(path, HASHES)):
        return not os.listdir(path)
    with open(os.path.join(path, HASHES), "rb") as file:
        listed = {os.fsdecode(line.partition(b"  ")[2]) for line in file.read(_MAX_LIST_BYTES).splitlines()}
    ours = all(name == MANIFEST or name.endswith(".bin") for name in listed)
    return ours and held <= listed | {HASHES}


def refuse_folder(path: str, replace: bool) -> None:
    if "\0" in path:
        raise Error(f"cannot save {path}: no folder can have such a name")
    if not os.path.isdir(os.path.dirname(path)):
        raise Error(f"cannot save {path}: there is no such folder")
    if not os.path.lexists(path):
        return
    if os.path.islink(path) or not os.path.isdir(path):
        raise Error(f"{path} exists and is no folder")
    if not _is_an_export(path):
        raise Error(f"{path} holds other things than an export, so it is never replaced; name a new folder")
    if os.listdir(path) and not replace:
        raise Error(f"{path} exists already; --force replaces it")


@contextlib.contextmanager
def new_folder(path: str, replace: bool) -> Iterator[str]:
    """With mode 0700, and all or nothing. `path` is absolute."""
    try:
        refuse_folder(path, replace)
        with tempfile.TemporaryDirectory(prefix=".c2sr-", dir=os.path.dirname(path)) as drafts:
            os.mkdir(draft := os.path.join(drafts, "new"), 0o700)
            yield draft
            refuse_folder(path, replace)
            if os.path.lexists(path) and os.listdir(path):
                shutil.move(path, os.path.join(drafts, "old"))
            os.rename(draft, path)
    except OSError as error:
        raise Error(f"cannot save {path}: {error.strerror}") from None


def _digest(content: Content, progress: Progress) -> str:
    digest = hashlib.sha256()
    for _, block in content.blocks():
        progress(0)
        digest.update(block)
    return digest.hexdigest()


class _Folder:
    def __init__(self, source: Source, path: str, progress: Progress) -> None:
        self._source, self._path, self._progress = source, path, progress
        self._room = unpacked_bytes_limit(source.traffic.file_size) + MAX_WHOLE_BYTES
        self.hashes: dict[str, str] = {}

    def save(self, name: str, content: Content, sha256: str) -> None:
        os.makedirs(os.path.dirname(path := os.path.join(self._path, name)), 0o700, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            for offset, block in content.blocks(zeros=False):
                self._progress(0)
                file.seek(offset)
                file.write(block)
            file.truncate(content.size)
        self.hashes[name] = sha256

    def _content(self, stem: str, found: Recovered, is_first: bool, seen: set[object]) -> dict[str, Any] | None:
        """None if it is no news."""
        content, note = found.content, self._source.note
        known, noun = content.known(), "file" if is_first else "earlier content"
        whole = None if content.endless else content.size
        entry = {"after_event": found.event, "size": whole, "complete": content.complete, "sha256": None}
        if (size := sum(end - start for start, end in known)) > min(MAX_WHOLE_BYTES, self._room):
            note(noun, "left out: over 8 GiB, or more than a trace of this size can plausibly hold")
            return entry | {"pieces": []}
        self._room -= size
        ranges = [(0, content.size)] if content.complete else known[:MAX_PIECES]
        pieces = tuple((start, end, _digest(content.slice(start, end), self._progress)) for start, end in ranges)
        if not is_first and (pieces in seen or not content.size):
            return None
        seen.add(pieces)
        stem += f".after-{found.event}" * (not is_first)
        if content.complete:
            self.save(name := f"{'files' if is_first else 'earlier'}/{stem}.bin", content, pieces[0][2])
            return entry | {"sha256": pieces[0][2], "saved_as": name}
        note(
            noun,
            f"partly {content.lack()}: the known ranges are in partial/" if known else "left out: no byte is known",
        )
        note("known range", f"left out: a file's first {MAX_PIECES} are kept", len(known) - len(ranges))
        listed = []
        for start, end, sha256 in pieces:
            self.save(name := f"partial/{stem}.bytes-{start}-{end}.bin", content.slice(start, end), sha256)
            listed.append({"start": start, "end": end, "saved_as": name})
        return entry | {"lack": content.lack(), "pieces": listed}

    def add(self, number: int, contents: list[Recovered]) -> dict[str, Any]:
        file, seen = contents[0].file, set[object]()
        stem = f"{number:04d}-{suggested_name(file.name.rpartition('/')[2]).removesuffix('.bin')}"
        earlier = list({each.event: each for each in contents[1:]}.values())
        first, *rest = (self._content(stem, each, not at, seen) for at, each in enumerate([contents[0], *earlier]))
        time = iso(self._source.model.event(file.event).time) if self._source.times.are_true else None
        change = {"changes": file.changes, "event": file.event, "time": time}
        change |= {"pid": file.pid or None, "process": file.process}
        return {"path": file.name} | change | (first or {}) | {"earlier": list(filter(None, rest))}


def write_files(source: Source, path: str) -> int:
    folder = _Folder(source, path, progress := source.stage("Recovering the files"))
    entries = [folder.add(number, each) for number, each in enumerate(recovered(source, progress), 1)]
    manifest = Content.of(json.dumps(source.origin() | {"files": entries}, indent=1).encode() + b"\n")
    folder.save(MANIFEST, manifest, _digest(manifest, progress))
    folder.save(HASHES, Content.of("".join(f"{own}  {name}\n" for name, own in folder.hashes.items()).encode()), "")
    return sum(bool(entry["sha256"] or entry["pieces"]) for entry in entries)
