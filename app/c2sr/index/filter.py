"""The filter language, which is written like a Wireshark display filter."""

import difflib
import errno
import operator
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import cache, reduce

import numpy as np
from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from c2sr.errors import Error
from c2sr.index.columns import BaseColumns, Mask, Need
from c2sr.index.fields import FIELDS, BytesField, NameField, NumberField
from c2sr.text import encode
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
_PROGRESS_STEP = 2048
_LARGE_BYTES = 1 << 20
_SEARCHED_BYTES, _SEARCHED_PER_BYTE = 2 << 30, 100_000  # holes and repeated reads take no room in a trace

_Test = Callable[[BaseColumns, Mask, Progress], Mask]  # is only asked about the rows in the mask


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


def _bytes(token: Token) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1][1:], 16)]) if len(match[1]) > 1 else _ESCAPED.get(match[1], match[1])

    return _ESCAPE.sub(unescape, encode(_text(token)))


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


def _number_test(name: str, field: NumberField, verb: Token | None, values: list[Token]) -> _Test:
    if verb in ("contains", "matches"):
        assert verb is not None
        raise _error(f"{name} is a number, so it takes ==, !=, <, >, <=, >= or in", verb)
    numbers = [_number(name, value) for value in values]

    def test(columns: BaseColumns, rows: Mask, _: Progress) -> Mask:
        column, present = field.read(columns)
        rows = rows if present is None else rows & present
        if verb is None:
            return rows
        if verb in _ORDER:
            ordered: Mask = _ORDER[verb](column, numbers[0])
            return rows & ordered
        equal: Mask = reduce(operator.or_, (column == number for number in numbers))
        return rows & (~equal if verb == "!=" else equal)

    return test


def _predicate(name: str, verb: Token | None, values: list[Token], folded: bool) -> Callable[[Iterable[bytes]], bool]:
    """Tests all the values that a field has in one event. With none, every test fails."""
    wanted = [_bytes(value).lower() if folded else _bytes(value) for value in values]
    if verb is None:
        return lambda found: any(True for _ in found)
    if verb in _ORDER:
        raise _error(f"{name} is text, so it takes ==, !=, contains, matches or in", verb)
    if verb == "contains":
        return lambda found: any(wanted[0] in value for value in found)
    if verb == "!=":
        return lambda found: bool(listed := list(found)) and wanted[0] not in listed
    if verb != "matches":
        return lambda found: any(value in wanted for value in found)
    try:
        pattern = re.compile(encode(_text(values[0])), re.IGNORECASE | re.DOTALL)
    except (re.error, RecursionError, OverflowError) as error:
        position = (values[0].start_pos or 0) + (values[0].type == "STRING") + (getattr(error, "pos", 0) or 0)
        raise FilterError(f"in the regular expression, {getattr(error, 'msg', error)}", position) from None
    return lambda found: any(pattern.search(value) for value in found)


def _name_test(name: str, field: NameField, verb: Token | None, values: list[Token]) -> _Test:
    for value in values if field.allowed and verb in ("==", "!=", "in") else ():
        if _text(value) not in field.allowed and not _text(value).startswith("syscall_"):
            raise _error(f"there is no {name} named {_text(value)}{_suggest(_text(value), field.allowed)}", value)
    holds = _predicate(name, verb, values, folded=False)

    def test(columns: BaseColumns, rows: Mask, _: Progress) -> Mask:
        codes, names = field.read(columns)
        # The last place is where the code for "none", -1, lands. An event without a resource is not of the
        # kind `timing`, so `kind != timing` keeps it.
        table = np.array([*(holds(map(encode, choices)) for choices in names), verb == "!="], np.bool_)
        return rows & table.take(codes)

    return test


def _bytes_test(name: str, field: BytesField, verb: Token | None, values: list[Token]) -> _Test:
    holds = _predicate(name, verb, values, field.folded)

    def test(columns: BaseColumns, rows: Mask, progress: Progress) -> Mask:
        found, searched = np.zeros_like(rows), 0
        reads_data = field.need in (Need.DATA, Need.DATA_OR_PROGRAM)
        for step, (row, event) in enumerate(columns.events(rows, field.need)):
            size = sum(end - start for start, end in event.data.known()) if reads_data and event.data else 0
            if (searched := searched + size) > _SEARCHED_BYTES + _SEARCHED_PER_BYTE * columns.file_size:
                raise Error(
                    f"`{name}` has more bytes to search than the limit for a trace of this size; "
                    "put a test before it that leaves fewer events"
                )
            if step % _PROGRESS_STEP == 0 or size > _LARGE_BYTES:
                progress(row / len(rows))
            found[row] = holds(field.read(event))
        return found

    return test


def _field_test(tokens: list[Token]) -> _Test:
    name, verb, values = str(tokens[0]), tokens[1] if len(tokens) > 1 else None, tokens[2:]
    field = FIELDS.get(name)
    if field is None:
        hint = _suggest(name, FIELDS) or f"; the fields are {', '.join(FIELDS)}"
        raise _error(f"there is no field named {name}{hint}", tokens[0])
    if isinstance(field, NumberField):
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

    def combine(columns: BaseColumns, rows: Mask, progress: Progress) -> Mask:
        left = rows
        for part in parts:
            passed = part(columns, left, progress)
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
        self._test: _Test = lambda columns, rows, progress: rows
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

    def apply(self, columns: BaseColumns, progress: Progress | None = None) -> Mask:
        return self._test(columns, np.ones(len(columns), np.bool_), progress or (lambda _: None))
