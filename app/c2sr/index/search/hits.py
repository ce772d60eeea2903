"""What is looked for, what is found, and what could not be looked at."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from c2sr.errors import Error
from c2sr.text import byte_count, count, decode, encode

if TYPE_CHECKING:
    from c2sr.index.traffic import Account

MAX_NEEDLE_BYTES = 4096
MAX_HITS = 10_000
CONTEXT_BYTES = 32


class Needle:
    def __init__(self, data: bytes, ignore_case: bool = False) -> None:
        """Only the letters of ASCII have a case: the bytes searched need not be text."""
        if not data:
            raise Error("there is nothing to search for")
        if len(data) > MAX_NEEDLE_BYTES:
            raise Error(f"{len(data):,} bytes are too many to search for; the limit is {MAX_NEEDLE_BYTES:,}")
        self.folds = ignore_case and data.lower() != data.upper()
        self.data, self.ignore_case = data.lower() if self.folds else data, ignore_case
        self.margin = len(data) - 1 + CONTEXT_BYTES  # of what must be kept of earlier bytes
        self._openings = tuple(self.data[:size] for size in range(1, len(data)))
        self._endings = tuple(self.data[start:] for start in range(1, len(data)))

    @classmethod
    def parse(cls, text: str, is_hex: bool = False, ignore_case: bool = False) -> "Needle":
        if not is_hex:
            return cls(encode(text), ignore_case)
        digits = re.sub(r"\\x|\b0[xX]|[\s:,]", "", text)
        if wrong := re.search("[^0-9a-fA-F]", digits):
            raise Error(f"{wrong[0]} is no hex digit; bytes are written like 7f 45 4c 46")
        if len(digits) % 2:
            raise Error(f"each byte takes two hex digits, and here are {len(digits):,}")
        return cls(bytes.fromhex(digits), ignore_case)

    def places(self, data: bytes, start: int = 0) -> Iterator[int]:
        """Those that overlap an earlier one are left out."""
        data = data.lower() if self.folds else data
        while (at := data.find(self.data, start)) >= 0:
            yield at
            start = at + len(self.data)

    def may_go_on_after(self, data: bytes) -> bool:
        """Whether it could lie across the end of these bytes, given the right neighbours."""
        end = data[-len(self.data) :].lower() if self.folds else data[-len(self.data) :]
        return end.endswith(self._openings) or end in self.data[:-1]

    def may_begin_before(self, data: bytes) -> bool:
        start = data[: len(self.data)].lower() if self.folds else data[: len(self.data)]
        return start.startswith(self._endings) or start in self.data[1:]


class Where(StrEnum):
    SENT = "sent"
    RECEIVED = "received"
    READ = "read"
    WRITTEN = "written"
    STORED = "stored"  # in a file as the recorder found it
    ARGUMENTS = "argv"
    ENVIRONMENT = "env"


class Found(NamedTuple):
    offset: int
    before: bytes
    match: bytes
    after: bytes


def found_in(data: bytes, at: int, size: int, base: int = 0) -> Found:
    """`base` is the offset of `data`."""
    end = at + size
    return Found(base + at, data[max(at - CONTEXT_BYTES, 0) : at], data[at:end], data[end : end + CONTEXT_BYTES])


class Hit(NamedTuple):
    row: int  # of the call that moved its last byte, or at which the file was stored
    resource: int  # or -1
    where: Where
    conversation: int | None
    found: Found
    steps: tuple[str, ...] = ()  # what was taken off a stream's bytes. The offset then counts in what that gave
    position: int = 0  # with steps: of the match or of its message, in the stream without TLS

    @property
    def order(self) -> tuple[bool, int]:
        """By event, but stored files last: those are mostly libraries."""
        return self.where == Where.STORED, self.row


@dataclass
class Coverage:
    """Nothing found is not the same as nothing there."""

    limit: int
    searched: int = 0  # bytes
    unknown: int = 0  # bytes that calls moved
    partial_files: int = 0
    gaps: int = 0
    is_cut: bool = False  # there are more hits than `limit`
    exact_case: str = ""  # letters whose case could not be ignored
    account: "Account | None" = None  # of the streams that were decoded, if any were to be

    @classmethod
    def of(cls, needle: Needle, limit: int, gaps: int) -> "Coverage":
        letters = (c for c in decode(needle.data) if needle.ignore_case and not c.isascii() and c.lower() != c.upper())
        return cls(limit, gaps=gaps, exact_case="".join(dict.fromkeys(letters)))

    def caveats(self) -> list[str]:
        missing = {
            f"{byte_count(self.unknown)} of unknown bytes that calls moved": self.unknown,
            f"the unread parts of {count(self.partial_files, 'file')} not stored whole": self.partial_files,
            f"what happened in {count(self.gaps, 'gap')}": self.gaps,
        }
        listed = ", ".join(text for text, applies in missing.items() if applies)
        said = {
            f"the search stopped at its limit of {count(self.limit, 'hit')}": self.is_cut,
            f"not searched: {listed}": listed,
            f"case was not ignored for {self.exact_case}": self.exact_case,
            "encrypted, compressed or encoded bytes are searched only as they are": not self.account,
            f"{self.account}; files are searched only as they are": self.account,
        }
        return [text for text, applies in said.items() if applies]
