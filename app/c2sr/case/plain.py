"""Dataclasses to JSON and back. What comes back is checked against the types, since anybody may have written it."""

import dataclasses
import json
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from c2sr.text import decode, encode

T = TypeVar("T")
_LARGEST = 1 << 64


def as_plain(value: Any) -> object:
    """For `json.dumps` as its `default`."""
    if isinstance(value, bytes):
        return decode(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def dumped(value: object) -> str:
    return json.dumps(value, default=as_plain)


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _typed(kind: Any, value: Any) -> object:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:
        fitting = [each for each in inner if type(value) is each]
        return _typed(fitting[0] if fitting else inner[0], value)
    if origin in (tuple, list) and isinstance(value, list | tuple):
        kinds = inner if origin is tuple and inner[-1] is not Ellipsis else [inner[0]] * len(value)
        return origin(_typed(*pair) for pair in zip(kinds, value, strict=True))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return kind(**{name: _typed(hint, value[name]) for name, hint in _hints(kind).items() if name in value})
    if kind is bytes and isinstance(value, str):
        return encode(value)
    if isinstance(kind, type) and (issubclass(kind, Enum) or (kind is float and type(value) is int)):
        return kind(value)
    if type(value) is not kind or (kind is int and abs(value) >= _LARGEST):
        raise ValueError(f"{value!r:.40} stands where it does not belong")
    return value


def typed(kind: type[T], value: object) -> T:
    """Raises ValueError or TypeError. Fields that it does not know are ignored."""
    return cast(T, _typed(kind, value))


def loaded(kind: type[T], text: str, **more: object) -> T:
    return typed(kind, json.loads(text) | more)
