"""Checks a question once, before any trace is opened."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from c2sr.caches import config_folder
from c2sr.errors import Error
from c2sr.index.fields import FIELDS
from c2sr.index.filter import Filter
from c2sr.sweep.values import MAX_SECONDS, Question
from c2sr.text import printable

File = str | os.PathLike[str]
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", re.DOTALL)
_TOKENS = re.compile(r"""[^\s(){},"'=!<>&|]+|[=!<>]=|&&|\|\||\S""")
_BEFORE_A_FIELD = ("(", "!", "&&", "||", "and", "or", "not")
_BLIND_SPOTS = {
    "data": "`data` is the bytes of one call as they are; `decoded` also looks across calls, under TLS and compression",
    "sha256": "the field `sha256` hashes one call's bytes or a program that ran; a sweep for hashes finds files too",
    "dns.name": "`dns.name` reads DNS over UDP, and misses lookups over TCP or HTTPS, or through a daemon such as nscd",
}
_FOR_LEADS = "a lead is a reason to look, and the lack of one proves nothing"


def _hashes(given: Sequence[str] | str) -> tuple[str, ...]:
    words = [word for text in ([given] if isinstance(given, str) else given) for word in text.replace(",", " ").split()]
    for word in words:
        if not re.fullmatch("[0-9a-fA-F]{64}", word):
            raise Error(f"{printable(word, 80)} is no SHA-256, which has 64 hexadecimal digits")
    return tuple(dict.fromkeys(word.lower() for word in words))


def _rules(more: Sequence[File]) -> tuple[bytes, ...]:
    """The analyst's own files, in the order that `Rules` reads them."""
    from c2sr.leads.rules import Rules

    Rules(more)
    folder = config_folder("rules")
    paths = [*(sorted(Path(folder).glob("*.toml")) if folder else ()), *more]
    return tuple(Path(path).read_bytes() for path in paths)


def _fields(filter: str) -> frozenset[str]:
    """Those that a valid filter tests."""
    tokens = ["(", *_TOKENS.findall(_QUOTED.sub("''", filter))]
    return frozenset(word for before, word in pairwise(tokens) if before in _BEFORE_A_FIELD and word in FIELDS)


def ask(
    filter: str | None,
    sha256: Sequence[str] | str,
    leads: bool,
    rules: Sequence[File] | File,
    limit: int,
    seconds: float,
) -> Question:
    """Raises Error, or FilterError with the position."""
    text, hashes = filter if filter and filter.strip() else "", _hashes(sha256)
    files = [rules] if isinstance(rules, str | os.PathLike) else list(rules)
    if files and not leads:
        raise Error("rules are only for a sweep for leads")
    if bool(text) + bool(hashes) + bool(leads) != 1:
        raise Error("a sweep takes one question: a filter, hashes or the leads")
    if not isinstance(limit, int) or limit < 0:
        raise Error(f"the limit of hits is a whole number from 0 on, and not {limit}")
    if not 0 < seconds <= MAX_SECONDS:
        raise Error(f"a trace's time limit is more than 0 and at most {MAX_SECONDS:,} seconds, and not {seconds}")
    Filter(text)
    return Question(text, _fields(text), hashes, _rules(files) if leads else (), limit, seconds)


def blind_spots(question: Question) -> list[str]:
    """What it would be natural to expect of the question, and wrong."""
    if question.is_for_leads:
        return [_FOR_LEADS]
    return [note for field, note in _BLIND_SPOTS.items() if field in question.fields]
