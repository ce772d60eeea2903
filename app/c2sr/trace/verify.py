"""Checks a trace from its first byte to its last, and says what that proves. docs/verify.md is its manual."""

import contextlib
import hashlib
import os
import sqlite3
from dataclasses import dataclass
from typing import Literal

from c2sr import text
from c2sr.errors import Error
from c2sr.trace.audit import Audit
from c2sr.trace.damage import Damage, Problem, about
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.frames import Progress, open_file
from c2sr.trace.seal import fingerprint
from c2sr.trace.survey import Survey

Path = str | os.PathLike[str]
Signature = Literal["none", "given-key", "own-key", "other-key", "bad", "void"]
_OF_SIGNATURE = ("unsigned", "wrong-key", "bad-signature")


@dataclass(frozen=True)
class Verification:
    path: str
    bytes: int
    sha256: str
    ok: bool  # there is no problem
    whole: bool  # there is none but with the signature
    frames: int
    sealed_ns: int | None
    signature: Signature
    signed_by: str | None  # a fingerprint, if the signature holds and the trace is whole
    key: str | None  # the fingerprint of the key that was given
    problems: list[Problem]


def verify_trace(path: Path, key: Path | None = None, *, progress: Progress | None = None) -> Verification:
    """`key` is the file of the public key that must have signed it. Raises Error if either file is unusable.

    `progress` gets the share done, and may raise Cancelled.
    """
    public = None
    if key is not None:
        from c2sr.trace.signing import load_public_key

        public = load_public_key(os.fspath(key))
    name, fd = os.fspath(path), open_file(path)
    try:
        with contextlib.closing(sqlite3.connect("")) as chunks:
            return _verify(fd, name, public, chunks, progress or (lambda _: None))
    except OSError as error:
        raise Error(f"cannot read {name}: {error.strerror}") from None
    except sqlite3.OperationalError as error:
        raise Error(f"cannot keep a temporary list of the chunks in {name}: {error}") from None
    finally:
        os.close(fd)


def _verify(fd: int, name: str, key: bytes | None, chunks: sqlite3.Connection, progress: Progress) -> Verification:
    survey = Survey(fd, name, lambda share: progress(0.2 * share))
    damage = Damage(survey, lambda _: progress(0.2))
    audit = Audit(survey, damage.runs, chunks)
    audit.run(name, lambda share: progress(0.2 + 0.65 * share))
    problems = sorted([*map(audit.with_events, damage.problems), *audit.problems], key=lambda p: p.offset)
    whole = not problems
    signature, problem = _check_signature(survey, audit, key, whole)
    problems += [problem] if problem else []
    digest = hashlib.sha256()
    for offset in range(0, survey.size, CHUNK_BYTES):
        progress(0.85 + 0.15 * offset / survey.size)
        digest.update(survey.read(offset, CHUNK_BYTES))
    seal = audit.seal[1] if audit.seal else None
    return Verification(
        name,
        survey.size,
        digest.hexdigest(),
        not problems,
        whole,
        sum(run.length for run in survey.runs),
        seal.time if seal else None,
        signature,
        fingerprint(seal.key) if seal and signature in ("given-key", "own-key", "other-key") else None,
        fingerprint(key) if key else None,
        problems,
    )


def _check_signature(survey: Survey, audit: Audit, key: bytes | None, whole: bool) -> tuple[Signature, Problem | None]:
    if audit.seal is None:
        return "none", None
    head, seal = audit.seal
    if not seal.key:
        return "none", about(head, head, "unsigned", "has no signature") if key else None
    if not whole:
        return "void", None
    if not seal.signs(survey.link_before(head.at)):
        return "bad", about(head, head, "bad-signature", "has a signature that was not made for this trace")
    if key and key != seal.key:
        return "other-key", about(head, head, "wrong-key", "is signed by another key than the given one")
    return "given-key" if key else "own-key", None


def headline(result: Verification) -> str:
    if result.ok:
        return "whole, and signed by the given key" if result.key else "whole"
    if result.whole:
        return "the signature is false" if result.signature == "bad" else "not signed by the given key"
    kinds = [problem.kind for problem in result.problems if problem.kind not in _OF_SIGNATURE]
    return "cut off" if kinds == ["cut"] else "not sealed" if kinds == ["unsealed"] else "damaged"


def sealing(result: Verification) -> str:
    if result.sealed_ns is None:
        return "there is no seal that can be checked"
    return f"{text.moment(result.sealed_ns)}, by the recorder's clock"


def meaning(result: Verification) -> str:
    """What the signature, or the lack of one, does and does not show."""
    if result.signature == "none" and not result.whole:
        return "none found"
    return {
        "none": "none. Anyone can rewrite a trace and its chain, so compare the SHA-256 with one noted earlier",
        "given-key": f"made by the given key, {result.key}",
        "own-key": f"fits the key that the trace itself names, {result.signed_by}. Anyone can sign with a key of "
        "their own, so verify it with the signer's public key",
        "other-key": f"made by {result.signed_by}, and the given key is {result.key}",
        "bad": "false: the trace or its seal was rewritten after it was signed",
        "void": "there is one, but it vouches for nothing in a trace that is not whole",
    }[result.signature]


def affected(problem: Problem) -> str:
    """The events and times, in a few words."""
    ends = ((problem.first_event, problem.first_ns), (problem.last_event, problem.last_ns))
    first, last = (
        None if event is None else f"{event}" + (f" ({text.time_of_day(time)})" if time is not None else "")
        for event, time in ends
    )
    if problem.kind in ("moved", "repeated", "missing"):
        return "" if first is None else f"event {first}" if first == last else f"events {first} to {last}"
    if first and last:
        return f"between events {first} and {last}"
    return f"after event {first}" if first else f"before event {last}" if last else ""
