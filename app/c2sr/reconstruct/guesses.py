"""Which earlier requests a server's request may need: cheap guesses first, then a bounded search."""

import re
from collections.abc import Generator, Iterator

import numpy as np

from c2sr.index.bulk import Bulk
from c2sr.index.library import Library
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.model.plaintext import plaintext
from c2sr.reconstruct import findings
from c2sr.reconstruct.context import Rows, as_rows
from c2sr.reconstruct.scene import Scene, Trial, Variants
from c2sr.reconstruct.serving import Serving
from c2sr.syscalls.structs import Address
from c2sr.trace.records import Part

MAX_ADDED = 1024
_TOKENS = re.compile(rb"[A-Za-z0-9]{8,}"), re.compile(rb"[A-Za-z0-9][A-Za-z0-9_.+%-]{11,}")
_MAX_TOKENS, _MAX_SEARCHED_BYTES, _MAX_SEARCHED_CALLS = 64, 64 << 20, 400_000
_CHAIN = 4  # a request repeats a reply, whose own request repeats another
_NEAREST = (8, 64, MAX_ADDED)
_MAX_CONNECTIONS = 2000  # whose addresses are looked at, or whose TLS is decrypted
_MAX_FILE_ROUNDS, _MAX_TRIMS = 4, 16
_AT_ONCE = "since it was being served at the same time"

Step = Generator[Scene, Trial, bool]


class Guesses:
    def __init__(self, serving: Serving, first: Trial) -> None:
        self._serving, self._sheet, self._visits, self._trial = serving, serving.sheet, serving.visits, first
        self._plain: dict[int, bytes] = {}  # by row
        handshakes = self._decrypt() if serving.is_secure(min(serving.chosen)) else set()
        self._visit = min(serving.chosen - handshakes or serving.chosen, key=lambda v: int(serving.visits.first[v]))
        requests = self._visits.requests[~np.isin(self._visits.requests, list(handshakes))]
        self._earlier = requests[self._visits.first[requests] < self._visits.first[self._visit]]
        self._files: set[int] = set()
        self._tried: set[frozenset[int]] = {self._key([])}

    def _decrypt(self) -> set[int]:
        """The latest connections to SBEGIN's port. Returns their visits in which the client sent no plaintext."""
        sheet, visits, model = self._sheet, self._visits, Skeleton(self._sheet.index)
        own = int(visits.first[visits.opening[min(self._serving.chosen)]])
        rows = np.concatenate([visits.asked, visits.replied])
        rows = np.sort(rows[(sheet.resource[rows] == sheet.resource[own]) & (rows <= self._serving.outline.end)])
        recent = dict.fromkeys([int(sheet.conversation[own]), *sheet.conversation[self._last(rows)][::-1].tolist()])
        resource, readable = model.resources[sheet.resource[own]], list[int]()
        for talk in Library(model, Order(sheet.index)).conversations(resource, list(recent)[:_MAX_CONNECTIONS]):
            if (plain := plaintext(talk, model.keys)) and plain.conversation:
                readable.append(talk.number)
                self._plain |= {sheet.row_of(m.event.id): m.data.head() for m in plain.conversation.messages}
        asked = np.intersect1d(rows[np.isin(sheet.conversation[rows], readable)], visits.asked)
        carrying = asked[np.isin(asked, list(self._plain))]
        return set(np.setdiff1d(visits.owner[asked], visits.owner[carrying]).tolist())

    def _last(self, rows: Rows) -> Rows:
        """As many of these as are searched."""
        rows = rows[-_MAX_SEARCHED_CALLS:]
        return rows[np.cumsum(self._sheet.result[rows][::-1], dtype=np.int64)[::-1] <= _MAX_SEARCHED_BYTES]

    def _key(self, added: list[int]) -> frozenset[int]:
        return frozenset(self._serving.played(added))

    def _new_files(self) -> set[int]:
        """Those that the last attempt looked for in vain, and that a left-out event came upon."""
        names = (f.resource or "" for f in self._trial.findings if f.kind == findings.UNRECORDED_ACCESS)
        return {self._sheet.numbers[name] for name in names if name in self._sheet.numbers} - self._files

    def _with_files(self, added: list[int], why: str) -> Step:
        for _ in range(_MAX_FILE_ROUNDS):
            if self._trial.is_good or not (new := self._new_files()):
                break
            self._files |= new
            self._trial = yield self._serving.scene(added, self._files, why)
        return self._trial.is_good

    def _try(self, added: list[int], why: str) -> Step:
        if (key := self._key(added)) in self._tried:
            return False
        self._tried.add(key)
        self._trial = yield self._serving.scene(added, self._files, why)
        return (yield from self._with_files(added, why))

    def _said(self, rows: Rows) -> Iterator[tuple[int, bytes]]:
        among = np.zeros(len(self._sheet), np.bool_)
        among[rows] = True
        for batch, data in Bulk(self._sheet.index).batches(among):
            yield from ((row, self._plain.get(row, wire)) for row, wire in zip(batch.tolist(), data, strict=True))

    def _sources(self, visit: int) -> set[int]:
        """For each long word of the request, the one whose reply first had it, unless a client had said it before."""
        visits, before = self._visits, self._visits.first[visit]
        request = b"".join(data for _, data in self._said(visits.asked[visits.owner[visits.asked] == visit]))
        tokens = list({token: None for form in _TOKENS for token in form.findall(request[: 1 << 16])})[:_MAX_TOKENS]
        rows = self._last(np.sort(np.concatenate([rows[rows < before] for rows in (visits.asked, visits.replied)])))
        said = [data for _, data in self._said(rows)]
        text, ends = b"".join(said), np.cumsum([len(data) for data in said])
        firsts = as_rows({int(rows[np.searchsorted(ends, at, "right")]) for at in map(text.find, tokens) if at >= 0})
        return set(visits.owner[np.intersect1d(firsts, visits.replied)].tolist())

    def _repeated(self) -> list[int]:
        found, ahead = set[int](), {self._visit}
        for _ in range(_CHAIN):
            ahead = {source for visit in sorted(ahead)[:_CHAIN] for source in self._sources(visit)} - found
            found |= ahead
        return sorted(found, key=lambda visit: int(self._visits.first[visit]))

    def _same_client(self) -> list[int]:
        visits, openings = self._visits, self._visits.opening[self._earlier]

        def host(opening: int) -> str | None:
            address = Address.unpack(self._sheet.record(int(visits.first[opening])).part(Part.ADDRESS))
            return address.host if address else None

        ours, recent = host(int(visits.opening[self._visit])), list(dict.fromkeys(openings.tolist()))
        same = [opening for opening in recent[-_MAX_CONNECTIONS:] if host(opening) == ours]
        return list(self._earlier[np.isin(openings, same)].tolist())

    def _guesses(self) -> Iterator[tuple[list[int], str]]:
        serving, earlier = self._serving, self._earlier.tolist()
        yield self._repeated(), "since a later request repeats bytes of its reply"
        crowd = sorted(serving.overlapping(_CHAIN) - serving.chosen)
        if len(crowd) <= _NEAREST[0]:
            yield crowd, _AT_ONCE
        connection = list(range(serving.connection(self._visit).start + 1, self._visit))
        yield connection[:1], "since it was the first on the same connection"
        yield connection[-_NEAREST[1] :], "since it came earlier on the same connection"
        client = self._same_client()
        for most in _NEAREST[:2]:
            yield list(dict.fromkeys(client[:1] + client[-most:])), "since it came earlier from the same address"
        if len(crowd) <= MAX_ADDED:
            yield crowd, _AT_ONCE
        yield connection[-MAX_ADDED:], "since it came earlier on the same connection"
        for most in _NEAREST:
            yield list(dict.fromkeys(earlier[:1] + earlier[-most:])), "as a search among the earlier requests found"

    def _trim(self, added: list[int], why: str) -> Generator[Scene, Trial, None]:
        """Leaves out one half after another, and then smaller parts, as long as the rest is enough."""
        size, at, tries = len(added) // 2, 0, 0
        while size and tries < _MAX_TRIMS:
            rest = added[:at] + added[at + size :]
            tries += self._key(rest) not in self._tried
            if (yield from self._try(rest, why)):
                added, size, at = rest, min(size, len(rest) // 2), 0
            elif (at := at + size) >= len(added):
                size, at = size // 2, 0

    def variants(self) -> Variants:
        if (yield from self._with_files([], "")) or not self._trial.has_begun:
            return
        for added, why in self._guesses():
            if (yield from self._try(added, why)):
                yield from self._trim(added, why)
                return
