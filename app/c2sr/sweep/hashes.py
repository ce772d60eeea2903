"""Where one trace holds something with a given SHA-256: a call's bytes, a program, a whole file or a transfer."""

import stat
from collections.abc import Iterator

import numpy as np

from c2sr.export.recovery import destroyed
from c2sr.index import triage
from c2sr.index.columns import Reading
from c2sr.index.fields import FIELDS, BytesField
from c2sr.index.library import Library
from c2sr.index.tables import Mark
from c2sr.index.traffic import Traffic
from c2sr.index.transfers import list_transfers
from c2sr.model.content import Content
from c2sr.model.entities import Resource
from c2sr.model.history import Origin
from c2sr.syscalls.table import SYSCALLS, Family
from c2sr.text import count
from c2sr.trace.entries import Snapshot

_Sighting = tuple[int, str | None, str]  # a row, a hash, and what has it
_KERNELS = ("/proc/", "/sys/")
_USED = Mark.READ | Mark.EXECUTED
MAX_EARLIER = 1000  # contents of one file
_WRITES = [call.number for call in SYSCALLS if call.family in (Family.WRITE, Family.TRANSFER)]
_STARTS = [
    call.number
    for call in SYSCALLS
    if call.family == Family.OPEN or call.name.startswith(("rename", "link", "truncate", "ftruncate"))
]


class HashSearch:
    def __init__(self, library: Library, traffic: Traffic) -> None:
        self._library, self._traffic, self._model = library, traffic, library.model
        self._unhashed: dict[str, None] = {}  # paths
        self._rewritten: list[str] = []  # those with earlier contents that were not hashed
        self.caveats: list[str] = []

    def find(self, hashes: tuple[str, ...]) -> dict[int, str]:
        """By row: what it is that has which of them."""
        wanted, found = set(hashes), dict[int, dict[str, str]]()
        for sightings in (self._changed_files(), self._found_files(), self._transfers(), self._calls()):
            for row, digest, what in sightings:
                if digest in wanted:
                    found.setdefault(row, {}).setdefault(digest, f"{what} has the SHA-256 {digest}")
        if files := list(self._unhashed):
            self.caveats.append(f"{count(len(files), 'file')} could not be hashed whole, such as {files[0]}")
        if files := self._rewritten:
            self.caveats.append(f"{count(len(files), 'file')} may have held more than was hashed, such as {files[0]}")
        return {row: "; ".join(sightings.values()) for row, sightings in found.items()}

    def _changed_files(self) -> Iterator[_Sighting]:
        for file in triage.hash_files(triage.survey(self._library), self._library).files:
            if file.size is not None and file.sha256 is None and not file.name.startswith(_KERNELS):
                self._unhashed[file.name] = None
            yield self._model.row_of(file.event), file.sha256, "the file's last content"
            if file.size is not None and not file.name.startswith(_KERNELS):
                yield from self._earlier(self._model.resource(file.name))

    def _may_be_rewritten(self, resource: Resource) -> bool:
        """By the rows alone."""
        columns, own = self._model.columns, self._library.rows_of(resource)
        own = own[columns.result[own] >= 0]
        offsets = np.asarray(self._model.index.columns["offset"])[own[np.isin(columns.call[own], _WRITES)]]
        return bool(np.isin(columns.call[own[1:]], _STARTS).any() or (offsets[1:] == 0).any())

    def _earlier(self, resource: Resource) -> Iterator[_Sighting]:
        """What was written and then wiped or replaced. In a large trace, each file would take a pass."""
        if not self._library.is_small:
            self._rewritten += [resource.name] * self._may_be_rewritten(resource)
            return
        versions = destroyed(self._library.path(resource).versions)
        written = [each for each in versions if each.origin not in (Origin.FOUND, Origin.OUTSIDE)]
        self._rewritten += [resource.name] * (len(written) > MAX_EARLIER)
        for version in written[:MAX_EARLIER]:
            if (digest := version.content().sha256()) is None:
                self._unhashed[resource.name] = None
            yield self._model.row_of(version.event), digest, f"an earlier content of {resource.name}"

    def _found_files(self) -> Iterator[_Sighting]:
        """As the recorder stored them. A library that the loader mapped has no event of its own, only an execve."""
        index, columns = self._model.index, self._model.columns
        names = {tuple(index.tables.contents[r.content - 1][0]): r.name for r in index.tables.resources if r.content}
        whole, seen = set[int](), set[tuple[bytes, ...]]()
        for snapshot in index.trace.peek_at(Snapshot) if len(index) else ():
            blob = index.trace.blob(snapshot.chunks, snapshot.size)
            if blob is None or snapshot.offset or snapshot.size != snapshot.stat.size:
                continue
            row = min(self._model.row_of(snapshot.event), len(index) - 1)
            whole |= {int(columns.resource[row]), int(columns.source[row])}
            if blob.keys not in seen:
                seen.add(blob.keys)
                yield row, Content.of(blob).sha256(), f"{names.get(blob.keys, 'a file')}, as it was found,"
        for number, file in enumerate(index.tables.resources):
            is_found = file.type == stat.S_IFREG and file.marks & _USED.value and not file.marks & Mark.CREATED.value
            if is_found and not (file.content or number in whole or file.name.startswith(_KERNELS)):
                self._unhashed[file.name] = None

    def _transfers(self) -> Iterator[_Sighting]:
        listing = list_transfers(self._traffic, lambda _: None)
        if listing.account.unread:
            self.caveats.append(str(listing.account))
        if flawed := [transfer for transfer in listing.transfers if transfer.problem]:
            first = f"first at event {flawed[0].event}: {flawed[0].problem}"
            self.caveats.append(f"{count(len(flawed), 'transfer')} could not be hashed whole, {first}")
        for each in listing.transfers:
            row, what = self._model.row_of(each.event), f"transfer {each.number} ({each.url or each.direction})"
            yield from ((row, each.sha256, what), (row, each.decoded_sha256, f"{what}, decoded,"))

    def _calls(self) -> Iterator[_Sighting]:
        """The field's values, since a filter has room for only a few hundred hashes."""
        field, columns, seen = FIELDS["sha256"], self._model.columns, dict[object, list[str]]()
        assert isinstance(field, BytesField)
        reading = Reading(lambda _: None, self._library.excerpts)
        for row, values, key in field.read(columns, np.ones(len(columns), np.bool_), reading):
            if values is not None:
                seen[key] = [value.decode() for value in values]
            yield from ((row, digest, "what it moved or ran") for digest in seen[key])
