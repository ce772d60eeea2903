"""The filter language, which is written like a Wireshark display filter."""

import difflib
import errno
import operator
import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import cache, partial, reduce
from itertools import compress

import numpy as np
from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from c2sr.errors import Error
from c2sr.index import patterns
from c2sr.index.columns import BaseColumns, Column, Excerpts, Mask, Reading, where
from c2sr.index.fields import FIELDS, BytesField, NameField, NumberField, NumbersField, Values
from c2sr.index.traffic import Account, Traffic
from c2sr.text import decode, encode
from c2sr.trace.frames import Progress

MAX_LENGTH = 20_000
MAX_NESTING = 64

_GRAMMAR = r"""
?start: either
?either: both (("or" | "||") both)*
?both: single (("and" | "&&") single)*
?single: ("not" | "!") single -> opposite
    | "(" either ")"
    | WORD (COMPARISON | CONTAINS | MATCHES) _value -> test
    | WORD IN "{" _value (","? _value)* "}" -> test
    | WORD -> test
_value: WORD | STRING
COMPARISON: "==" | "!=" | "<=" | ">=" | "<" | ">"
CONTAINS: "contains"
MATCHES: "matches"
IN: "in"
WORD: /[^\s(){},"'=!<>&|]+/
STRING: /"(?:[^"\\]|\\.)*"/s | /'(?:[^'\\]|\\.)*'/s
%ignore /\s+/
"""
_ORDER = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|[nrt0\\\"'])")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0"}
_BATCH_ROWS, _BATCH_BYTES = 4096, 1 << 20
_FEW_NUMBERS, _FEW_PARTS = 8, 8

_Test = Callable[[BaseColumns, Mask, Reading], Mask]  # is only asked about the rows in the mask
_Judge = Callable[[list[bytes]], list[bool]]  # which of these values match
_Court = Callable[[Callable[[], None]], AbstractContextManager[_Judge]]  # gets what to call while it waits


class FilterError(Error):
    def __init__(self, reason: str, position: int) -> None:
        """`position` counts characters from 0."""
        super().__init__(f"the filter has an error at character {position + 1}: {reason}")
        self.reason, self.position = reason, position


def _error(reason: str, token: Token) -> FilterError:
    return FilterError(reason, token.start_pos or 0)


def _suggest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), 1)
    return f"; did you mean {close[0]}?" if close else ""


def _text(token: Token) -> str:
    return token[1:-1] if token.type == "STRING" else str(token)


def unescaped(text: str) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1][1:], 16)]) if len(match[1]) > 1 else _ESCAPED.get(match[1], match[1])

    return _ESCAPE.sub(unescape, encode(text))


def _bytes(token: Token) -> bytes:
    return unescaped(_text(token))


def _number(field: str, token: Token) -> int:
    text = _text(token)
    try:
        return int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        pass
    if field == "result" and re.fullmatch("-?E[A-Z0-9]+", text) and hasattr(errno, text.lstrip("-")):
        return -int(getattr(errno, text.lstrip("-")))
    if field != "time":
        raise _error(f"{field} is a number, and {text} is none", token)
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        raise _error('a time is written like "2026-03-04 14:02:09.5", or in nanoseconds', token) from None
    since = when.replace(tzinfo=when.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1) * 1000


def _number_test(name: str, field: NumberField | NumbersField, verb: Token | None, values: list[Token]) -> _Test:
    if verb in ("contains", "matches"):
        assert verb is not None
        raise _error(f"{name} is a number, so it takes ==, !=, <, >, <=, >= or in", verb)
    numbers = [_number(name, value) for value in values]

    def holds(column: Column) -> Mask:
        if verb is None:
            return np.ones(len(column), np.bool_)
        if verb in _ORDER:
            ordered: Mask = _ORDER[verb](column, numbers[0])
            return ordered
        if len(numbers) > _FEW_NUMBERS:
            limits = np.iinfo(column.dtype)
            return np.isin(column, np.array([n for n in numbers if limits.min <= n <= limits.max], column.dtype))
        equal: Mask = reduce(operator.or_, (column == number for number in numbers))
        return ~equal if verb == "!=" else equal

    def test(columns: BaseColumns, rows: Mask, reading: Reading) -> Mask:
        if isinstance(field, NumbersField):
            (owners, own), found = field.read(columns, rows, reading), np.zeros_like(rows)
            found[owners[holds(own)]] = True
            if verb == "!=":
                found[owners[~holds(own)]] = False
            return found
        if field.of_actor and (by_actor := columns.actors(name)):
            return rows & where(np.append(holds(by_actor[1]), False), by_actor[0])
        column, present = field.read(columns)
        return (rows if present is None else rows & present) & holds(column)

    return test


def _pattern_court(token: Token) -> _Court:
    pattern, start = encode(_text(token)), (token.start_pos or 0) + (token.type == "STRING")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern, patterns.FLAGS)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        position = start + len(decode(pattern[: getattr(error, "pos", 0) or 0]))
        raise FilterError(f"in the regular expression, {getattr(error, 'msg', error)}", position) from None

    @contextmanager
    def court(wait: Callable[[], None]) -> Iterator[_Judge]:
        try:
            with patterns.Matcher(pattern, wait) as matcher:
                yield matcher.found_in
        except patterns.TooSlow:
            reason = f"this regular expression took over {patterns.MAX_SECONDS} s on a few values; simplify it"
            raise _error(reason, token) from None

    return court


def _court(name: str, verb: Token | None, values: list[Token], folded: bool) -> _Court:
    """For `!=` it judges as for `==`."""
    wanted = [_bytes(value).lower() if folded else _bytes(value) for value in values]
    if verb in _ORDER:
        raise _error(f"{name} is text, so it takes ==, !=, contains, matches or in", verb)
    if verb == "matches":
        return _pattern_court(values[0])
    choices = set(wanted)

    def judge(found: list[bytes]) -> list[bool]:
        if verb is None:
            return [True] * len(found)
        if verb == "contains":
            return [value.find(wanted[0]) >= 0 for value in found]
        return [value in choices for value in found]

    return lambda wait: nullcontext(judge)


def _name_test(name: str, field: NameField, verb: Token | None, values: list[Token]) -> _Test:
    for value in values if field.allowed and verb in ("==", "!=", "in") else ():
        if _text(value) not in field.allowed and not _text(value).startswith("syscall_"):
            raise _error(f"there is no {name} named {_text(value)}{_suggest(_text(value), field.allowed)}", value)
    court = _court(name, verb, values, folded=False)

    def test(columns: BaseColumns, rows: Mask, reading: Reading) -> Mask:
        codes, names, owners, size = field.read(columns)
        # The last place is where the code for "none", -1, lands. An event without a resource is not of the
        # kind `timing`, so `kind != timing` keeps it.
        table = np.zeros(max(len(names), size) + 1, np.bool_)
        with court(lambda: reading.progress(0)) as judge:
            table[list(compress(owners, judge(list(names))))] = True
        return rows & where(~table if verb == "!=" else table, codes)

    return test


def _batches(found: Iterable[Values]) -> Iterator[list[Values]]:
    batch: list[Values] = []
    size = 0
    for each in found:
        batch.append(each)
        size += sum(map(len, each[1] or ()))
        if len(batch) >= _BATCH_ROWS or size >= _BATCH_BYTES:
            yield batch
            if isinstance(each[1], list):
                each[1].clear()  # it may hold gigabytes, and the next may too
            batch, size = [], 0
    yield batch


def _bytes_test(name: str, field: BytesField, verb: Token | None, values: list[Token]) -> _Test:
    """It tests all the values that a field has in one event. With none, every test fails."""
    court, negated = _court(name, verb, values, field.folded), verb == "!="

    def test(columns: BaseColumns, rows: Mask, reading: Reading) -> Mask:
        found, done = np.zeros_like(rows), 0.0
        verdicts: dict[Hashable, bool] = {}

        def progress(share: float = 0) -> None:
            nonlocal done
            reading.progress(done := max(done, share))

        with court(progress) as judge:
            for batch in _batches(field.read(columns, rows, reading._replace(progress=progress))):
                progress()
                matches, at = judge([value for _, own, _ in batch for value in own or ()]), 0
                for row, own, key in batch:
                    if own is not None:
                        verdicts[key] = bool(own) and (True in matches[at : (at := at + len(own))]) != negated
                    if verdicts[key]:
                        found[row] = True
        return found

    return test


def _field_test(tokens: list[Token]) -> _Test:
    name, verb, values = str(tokens[0]), tokens[1] if len(tokens) > 1 else None, tokens[2:]
    field = FIELDS.get(name)
    if field is None:
        hint = _suggest(name, FIELDS) or f"; the fields are {', '.join(FIELDS)}"
        raise _error(f"there is no field named {name}{hint}", tokens[0])
    if isinstance(field, NumberField | NumbersField):
        return _number_test(name, field, verb, values)
    if isinstance(field, NameField):
        return _name_test(name, field, verb, values)
    return _bytes_test(name, field, verb, values)


def _compile(tree: Tree[Token], depth: int) -> _Test:
    if depth > MAX_NESTING:
        raise FilterError(f"it is nested more than {MAX_NESTING} deep", 0)
    if tree.data == "test":
        return _field_test([child for child in tree.children if isinstance(child, Token)])
    parts = [_compile(child, depth + 1) for child in tree.children if isinstance(child, Tree)]

    def combine(columns: BaseColumns, rows: Mask, reading: Reading) -> Mask:
        left = rows
        for part in parts:
            if len(parts) > _FEW_PARTS:
                reading.progress(0)
            if part is not parts[0] and not left.any():
                break
            passed = part(columns, left, reading)
            left = passed if tree.data == "both" else left & ~passed
        return rows & ~left if tree.data == "either" else left

    return combine


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic")


def _syntax_error(error: UnexpectedToken, length: int) -> FilterError:
    wants_value = "STRING" in error.expected
    if wants_value:
        wanted = "a value, or }" if "RBRACE" in error.expected else "a value"
    elif "WORD" in error.expected:
        wanted = "a field's name"
    elif error.expected == {"LBRACE"}:
        wanted = "{"
    else:
        wanted = "==, !=, <, >, contains, matches, in, and or or" if "IN" in error.expected else "and, or or a bracket"
    if error.token.type == "$END":
        return FilterError(f"it ends where {wanted if 'WORD' in error.expected else 'more'} should follow", length)
    return _error(f"{error.token} stands where {wanted} should", error.token)


class Filter:
    def __init__(self, text: str) -> None:
        """Raises FilterError. An empty filter lets everything through."""
        self._test: _Test = lambda columns, rows, reading: rows
        self.account: Account | None = None  # after `apply`, if a field had to decode streams
        if len(text) > MAX_LENGTH:
            raise FilterError(f"it is longer than {MAX_LENGTH:,} characters", MAX_LENGTH)
        try:
            if text.strip():
                self._test = _compile(_parser().parse(text), 0)
        except UnexpectedToken as error:
            raise _syntax_error(error, len(text)) from None
        except UnexpectedCharacters as error:
            reasons = {"=": "write == to compare", "&": "write `and`", "|": "write `or`"}
            raise FilterError(reasons.get(error.char, "this quote is never closed"), error.pos_in_stream or 0) from None

    def apply(
        self,
        columns: BaseColumns,
        progress: Progress | None = None,
        excerpts: Excerpts | None = None,
        traffic: Callable[[], Traffic] | None = None,
    ) -> Mask:
        """`excerpts` is as `Library.excerpts`."""
        accounts: list[Account] = []
        traffic = traffic or cache(partial(Traffic.of, columns))
        reading = Reading(progress or (lambda _: None), excerpts, traffic, accounts)
        found = self._test(columns, np.ones(len(columns), np.bool_), reading)
        self.account = max(accounts, key=lambda account: (account.unread, account.streams), default=None)
        return found
