"""Writes filters: tests that hold for a given event, whatever bytes its names have, and their combinations."""

import errno
import re
from enum import Enum

from c2sr.model.entities import Event, Resource
from c2sr.syscalls.structs import strings
from c2sr.text import decode, encode

_BARE = re.compile(r"(?!(?:and|or|not|in|contains|matches)\Z)[A-Za-z0-9_.+-]+")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_LONGEST_VALUE = 2000  # in bytes, so that a filter stays below its limit though all be escaped, and twice
_DATA_BYTES = 40


def _escaped(character: str) -> str:
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    return "".join(f"\\x{byte:02x}" for byte in encode(character))


def literal(value: str | bytes, quoted: bool = False) -> str:
    """As a filter must have it."""
    text = decode(value) if isinstance(value, bytes) else value
    return text if not quoted and _BARE.fullmatch(text) else f'"{"".join(map(_escaped, text))}"'


def equals(field: str, value: str | bytes) -> str:
    data = encode(value) if isinstance(value, str) else value
    verb = "==" if len(data) <= _LONGEST_VALUE else "contains"
    return f"{field} {verb} {literal(data[-_LONGEST_VALUE:])}"


def on_resource(resource: Resource | None) -> str:
    """With the calls that take from it."""
    return f"{equals('resource', resource.name)} or {equals('source', resource.name)}" if resource else "not resource"


def on_result(result: int | None) -> str:
    return "not result" if result is None else f"result == {errno.errorcode.get(-result, result)}"


def on_call_and_resource(event: Event) -> str:
    return (
        f"call == {event.call.name} and {equals('resource', event.resource.name) if event.resource else 'not resource'}"
    )


def on_content(event: Event, lookups: list[str]) -> str:
    """What its summary is about. This reads the event's record."""
    if lookups:
        return equals("dns.name", lookups[0])
    if words := strings(event.pointed("argv")):
        return equals("argv", words[-1])
    head = event.data.head(_DATA_BYTES) if event.data and event.messages else b""
    if line := next(iter(head.strip().splitlines()), head):
        return f"data contains {literal(line, quoted=True)}"
    return on_call_and_resource(event)


class Joint(Enum):
    """How a test joins the filter that there is."""

    ONLY = "{new}"
    NOT = "not {new}"
    AND = "{old} and {new}"
    OR = "{old} or {new}"
    AND_NOT = "{old} and not {new}"
    OR_NOT = "{old} or not {new}"


def _bracketed(text: str, weaker: str) -> str:
    outside_quotes = re.sub(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", '""', text, flags=re.DOTALL)
    return f"({text})" if re.search(weaker, outside_quotes) else text


def joined(old: str, joint: Joint, new: str) -> str:
    either, both, old = r"\bor\b|\|\|", r"\band\b|&&", old.strip()
    is_negated, is_both = "not" in joint.value, "and" in joint.value
    if not old:
        joint, is_both = Joint.NOT if is_negated else Joint.ONLY, False
    new = _bracketed(new, f"{either}|{both}") if is_negated else _bracketed(new, either) if is_both else new
    return joint.value.format(old=_bracketed(old, either) if is_both else old, new=new)
