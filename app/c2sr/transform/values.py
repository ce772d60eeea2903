"""What is asked of a slice or a redaction, and what comes of it, as plain values."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from c2sr.text import encode

Moment = int | str  # an event's id, a time in ISO 8601, or seconds from the start as in "+2.5"


@dataclass(frozen=True)
class Cut:
    """A scene, or one process with its descendants, or ranges of time."""

    begin: int | None = None
    end: int | None = None
    command: Sequence[bytes] = ()
    pid: int | None = None
    alone: bool = False  # without that process's descendants
    ranges: Sequence[tuple[Moment, Moment]] = ()
    plaintext: bool = False  # keep what TLS carried, and neither its keys nor its ciphertext


@dataclass(frozen=True)
class Secrets:
    literals: Sequence[bytes] = ()
    patterns: Sequence[bytes] = ()  # if one has groups, the last that matched is the secret
    rules: Sequence[str] = ()
    resources: Sequence[str] = ()
    ranges: Sequence[tuple[Moment, Moment]] = ()
    linkage: str = "influence"  # up to which derived copies are followed, or "none"
    seconds: float = 60  # for that

    @classmethod
    def of(cls, literals: Any, *, patterns: Any = (), rules: Any = (), resources: Any = (), **rest: Any) -> "Secrets":
        """As the API takes them: text or bytes, and one or several."""

        def several(given: Any) -> list[Any]:
            return [given] if isinstance(given, str | bytes | os.PathLike) else list(given)

        def as_bytes(given: Any) -> list[bytes]:
            return [encode(each) if isinstance(each, str) else each for each in several(given)]

        names = list(map(os.fsdecode, several(resources)))
        return cls(as_bytes(literals), as_bytes(patterns), several(rules), names, **rest)


@dataclass(frozen=True)
class Hit:
    number: int
    kind: str  # literal, pattern, a rule's name, resource, range or derived
    event: int | None
    resource: str | None
    where: str  # such as "written", "snapshot" or "the arguments of execve"
    under: list[str]  # the encodings, the outermost first
    before: bytes
    match: bytes  # its start
    after: bytes
    size: int  # of the bytes that go, which for a compressed stream is all of it


@dataclass(frozen=True)
class Findings:
    hits: list[Hit]
    caveats: list[str]  # what could not be looked into


@dataclass(frozen=True)
class Derivation:
    """A slice or a redacted trace that has been written."""

    path: str
    sha256: str
    parent_sha256: str
    detail: str
    events: int
    parent_events: int
    bytes: int
    parent_bytes: int
    begin: int | None  # of the scene that it was checked with
    end: int | None
    verdict: str | None  # None if it could not be reconstructed at all
    cause: str | None  # why that is not consistent
    parent_verdict: str | None = None  # of a scene that was sliced
    good: bool = False  # it reconstructs, and no worse than its parent
    hits: int = 0  # that were redacted
    kept_hits: int = 0
    removed_bytes: int = 0
    searched_bytes: int = 0
    caveats: list[str] = field(default_factory=list)
