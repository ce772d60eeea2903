"""What could stand where the cursor is in a filter: a field, an operator, or a value from the trace."""

import errno
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from c2sr.index.columns import IndexColumns
from c2sr.index.fields import FIELDS, NameField, NumberField, NumbersField
from c2sr.index.filter import unescaped
from c2sr.index.phrases import literal
from c2sr.index.requests import FIELD_NAMES, survey
from c2sr.index.tables import CHANGED, Mark, ResourceRow
from c2sr.index.traffic import Traffic
from c2sr.model.entities import Kind
from c2sr.syscalls.arguments import error_meaning
from c2sr.syscalls.table import by_number
from c2sr.text import count, decode
from c2sr.trace.frames import Progress

MAX_ENTRIES = 200
_CHANGED, _MET = CHANGED.value, Mark.MET.value
_STEP = 1 << 18
_TOKEN = re.compile(r""""(?:[^"\\]|\\.?)*"?|'(?:[^'\\]|\\.?)*'?|[=!<>]=|&&|\|\||[^\s(){},"'=!<>&|]+|\S""", re.DOTALL)
_CLOSED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", re.DOTALL)
_EQUALITY = {"==": "is", "!=": "is not"}
_AMONG = {"in": "is one of {a, b}"}
_NUMBER_VERBS = _EQUALITY | {"<": "is below", ">": "is above", "<=": "is at most", ">=": "is at least"} | _AMONG
_TEXT_VERBS = _EQUALITY | {"contains": "has this in it", "matches": "a regular expression, in any case"} | _AMONG
_JOINTS = {"and": "both must hold", "or": "one must hold"}
_BEFORE_A_FIELD = ("and", "or", "not", "&&", "||", "!", "(")


class Entry(NamedTuple):
    text: str  # as it must be written
    help: str


class Completion(NamedTuple):
    """The entries would replace the characters from `start` to `end`."""

    start: int
    end: int
    entries: list[Entry]
    is_value: bool = False
    in_set: bool = False

    def applied(self, text: str, entry: Entry) -> tuple[str, int]:
        """The new text, and where the cursor is in it."""
        before, after = text[: self.start], text[self.end :]
        before += " " * bool(before and not before[-1].isspace() and before[-1] not in "({!")
        written = "in {" if entry.text == "in" and not after.lstrip().startswith("{") else entry.text
        if not (written.endswith("{") or after[:1] in (" ", ")", "}", ",") or (self.in_set and not after)):
            written += " "
        return before + written + after, len(before + written)


def _interest(row: ResourceRow) -> tuple[bool, int, bool, bool]:
    """Peers come first, then changed files, and paths that led nowhere last."""
    return row.kind != Kind.SEQUENTIAL, row.rank, not row.marks & _CHANGED, not row.marks & _MET


class Vocabulary:
    """The values that occur in a trace, with a word on each. They are worked out when first asked for."""

    def __init__(self, columns: IndexColumns, traffic: Traffic | None = None) -> None:
        self._traffic = traffic
        self._columns, self._tables = columns, columns.index.tables
        self._values: dict[str, list[tuple[str, str, str]]] = {}

    def values(self, field: str, progress: Progress = lambda _: None) -> list[tuple[str, str, str]]:
        """Each in lower case, as it is, and its help."""
        field = "resource" if field == "source" else field
        if field in FIELD_NAMES and field not in self._values:
            self._traffic = self._traffic or Traffic.of(self._columns)
            found = Counter(own[0] for _, own in self._traffic.once(survey, progress).values(field))
            noun = "connection" if field == "tls.sni" else "request"
            self._values[field] = [(value.lower(), value, count(n, noun)) for value, n in found.most_common() if value]
        if field not in self._values:
            self._values[field] = [(value.lower(), value, help) for value, help in dict(self._find(field)).items()]
        return self._values[field]

    @cached_property
    def _tallies(self) -> tuple[list[int], list[int]]:
        """Of the calls and of the errors, by number."""
        calls, errors = np.zeros(1 << 16, np.int64), np.zeros(4096, np.int64)
        for start in range(0, len(self._columns), _STEP):
            results = self._columns.result[start : start + _STEP]
            calls += np.bincount(self._columns.call[start : start + _STEP], minlength=len(calls))
            failed = results[(results < 0) & (results > -len(errors))]
            errors += np.bincount(-failed.astype(np.int64), minlength=len(errors))
        return calls.tolist(), errors.tolist()

    def _find(self, field: str) -> Iterable[tuple[str, str]]:
        tables = self._tables
        if field == "call":
            return sorted(
                (by_number(n).name, count(times, "event")) for n, times in enumerate(self._tallies[0]) if times
            )
        if field == "result":
            errors = (number for number, times in enumerate(self._tallies[1]) if times)
            return sorted((errno.errorcode.get(n, str(-n)), error_meaning(-n)) for n in errors)
        if field in ("pid", "tid"):
            return ((str(getattr(actor, field)), tables.programs[actor.program]) for actor in tables.actors)
        if field in ("action", "file") and isinstance(named := FIELDS[field], NameField):
            return ((name, "") for name in named.allowed)
        if field == "process.name":
            return ((name, "") for name in sorted(tables.programs))
        if field == "kind":
            return zip(map(str, Kind), ("files and folders", "peers and pipes", "clocks and randomness"), strict=True)
        if field == "resource":
            ranked = sorted(tables.resources, key=_interest)
            titles = ((resource.title, resource.name) for resource in self._columns.resources if resource.label)
            return (*titles, *((row.name, row.summary) for row in ranked))
        if field == "dns.name":
            return ((lookup.name, "") for _, lookup in tables.lookups)
        if field == "argv":
            return ((decode(word), image.name) for image in tables.images for word in image.argv)
        return ()


def _expected(words: list[str]) -> tuple[str, str, str]:
    """What should follow these: a field, a verb, a value, a member of a set or a joint; with the field and its verb."""
    state, field, verb = "field", "", ""
    for word in words:
        if state == "member":
            state = "joint" if word == "}" else state
        elif state == "value":
            state = "member" if word == "{" else "joint"
        elif word in _BEFORE_A_FIELD:
            state = "field"
        elif state == "field":
            state, field = "verb", word
        elif state == "verb":
            state, verb = "joint" if word == ")" else "value", word
    return state, field, verb


def _fitting(values: Iterable[tuple[str, str, str]], typed: str) -> list[tuple[str, str]]:
    """Those that start with it come first."""
    typed = typed.lower()
    found = [each for each in values if typed in each[0]]
    best = [each for each in found if each[0].startswith(typed)][:MAX_ENTRIES]
    best += [each for each in found if not each[0].startswith(typed)][: MAX_ENTRIES - len(best)]
    return [(value, help) for _, value, help in best]


def complete(text: str, cursor: int, vocabulary: Vocabulary, progress: Progress = lambda _: None) -> Completion:
    tokens = [token for token in _TOKEN.finditer(text) if token.start() < cursor]
    start, end, typed = cursor, cursor, ""
    if tokens and cursor <= tokens[-1].end() and tokens[-1][0] not in (*"(){},!", "&&", "||"):
        last = tokens[-1]
        is_whole = cursor == last.end() and (last[0] in ("==", "!=", "<=", ">=") or _CLOSED.fullmatch(last[0]))
        if is_whole and last[0][0] in "\"'":
            return Completion(cursor, cursor, [])
        if not is_whole:
            start, end, typed = last.start(), tokens.pop().end(), text[last.start() : cursor]
        # A quote that was just opened in the middle of a filter seems to hold all up to the next one, or the end.
        if typed[:1] in ('"', "'") and not _all_closed(text):
            end = cursor
    state, field, verb = _expected([token[0] for token in tokens])
    if state in ("value", "member"):
        if verb == "matches" or (verb == "in" and state == "value") or field not in FIELDS:
            return Completion(start, end, [])
        is_quoted = typed[:1] in ('"', "'")
        found = _fitting(vocabulary.values(field, progress), decode(unescaped(typed[is_quoted:])))
        entries = [Entry(literal(value, is_quoted), help) for value, help in found]
    else:
        words = {name: each.help for name, each in FIELDS.items()} | {"not": "the opposite of what follows"}
        if state == "verb" and field in FIELDS:
            words = (_NUMBER_VERBS if isinstance(FIELDS[field], NumberField | NumbersField) else _TEXT_VERBS) | _JOINTS
        elif state != "field":
            words = _JOINTS if state == "joint" else {}
        entries = [Entry(*each) for each in _fitting(((word, word, help) for word, help in words.items()), typed)]
    is_done = [entry.text for entry in entries] == [text[start:end]]
    return Completion(start, end, [] if is_done else entries, state in ("value", "member"), state == "member")


def _all_closed(text: str) -> bool:
    return all(_CLOSED.fullmatch(token) for token in _TOKEN.findall(text) if token[0] in "\"'")
