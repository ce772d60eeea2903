"""Finds what may be a time or a random value in bytes, in the forms in which programs write those."""

import base64
import calendar
import re
from collections.abc import Iterator
from typing import NamedTuple

from c2sr.model.timelines import SECOND

PREFIX_BYTES = range(4, 7)  # by which a random value is known. A UUID changes its seventh byte

_UNITS = {"seconds": SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_LEAST_NUMBER = 10_000  # smaller ones are everywhere
_DOUBLE_ERROR = 256  # in nanoseconds, of today's seconds as a double
_GREGORIAN_SECONDS = 12_219_292_800  # from which a version 1 UUID counts, before 1970
_ZONE_OFFSETS = range(-12 * 3600, 14 * 3600 + 1, 900)
_MONTHS = (b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec")

_DECIMAL = re.compile(rb"(?<![0-9])([0-9]{1,20})(?:\.([0-9]{1,12}))?(?![0-9])")
_HEX = re.compile(rb"[0-9a-fA-F]{8,}")
_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{6,}")
_UUID = re.compile(rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_CLOCK = rb"(?P<hour>\d\d)(?::|%3A)?(?P<minute>\d\d)(?::|%3A)?(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?"
_DATES = {
    "an ISO date": re.compile(rb"(?P<year>\d{4})[-/]?(?P<month>\d\d)[-/]?(?P<day>\d\d)[T _-]" + _CLOCK),
    "an HTTP date": re.compile(rb"(?P<day>\d\d?)[ /-](?P<month>[A-Z][a-z]{2})[ /-](?P<year>\d{4})[ :]" + _CLOCK),
}


class Time(NamedTuple):
    form: str
    at: int
    low: int  # in nanoseconds
    high: int  # which is left out
    variant: object = None  # tells apart what the form's words do not, such as byte orders


class Bytes(NamedTuple):
    form: str
    at: int
    data: bytes


def _in_units(form: str, at: int, number: int, variant: object = None) -> Iterator[Time]:
    for name, unit in _UNITS.items() if number >= _LEAST_NUMBER else ():
        yield Time(f"{form} {name}", at, number * unit, (number + 1) * unit, variant)


def _decimals(data: bytes) -> Iterator[Time]:
    for found in _DECIMAL.finditer(data):
        whole, fraction = found[1], found[2] or b""
        yield from _in_units("decimal", found.start(), int(whole))
        for name, unit in _UNITS.items() if fraction and len(whole + fraction) > 6 else ():
            # Digits may have been cut off or rounded, and a double is printed without its last zeros.
            value, step = int(whole + fraction) * unit // 10 ** len(fraction), unit // 10 ** len(fraction)
            error = _DOUBLE_ERROR if len(whole + fraction) > 15 else 0
            yield Time(f"decimal {name}", found.start(), value - step // 2 - error, value + step + error + 1, ".")


def _dates(data: bytes) -> Iterator[Time]:
    for form, pattern in _DATES.items():
        for found in pattern.finditer(data):
            month, fraction = found["month"], found["fraction"] or b""
            number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month) if month.isdigit() else 0
            year, *rest = (int(found[name]) for name in ("year", "day", "hour", "minute", "second"))
            if year and 1 <= number <= 12:
                step = SECOND // 10 ** len(fraction)
                local = calendar.timegm((year, number, *rest)) * SECOND + int(fraction or 0) * step
                for offset in _ZONE_OFFSETS:
                    low = local - offset * SECOND
                    yield Time(form, found.start(), low, low + step, offset)


def _uuids(data: bytes) -> Iterator[Time]:
    for found in _UUID.finditer(data):
        low, middle, high, *_ = found[0].split(b"-")
        if high.startswith(b"1"):
            value = int(high[1:] + middle + low, 16) * 100 - _GREGORIAN_SECONDS * SECOND
            yield Time("a UUID", found.start(), value, value + 100, 1)
        elif high.startswith(b"7"):
            value = int(low + middle, 16) * 10**6
            yield Time("a UUID", found.start(), value, value + 10**6, 7)


def _integers(form: str, start: int, data: bytes) -> Iterator[Time]:
    for size in (4, 8):
        for at in range(len(data) - size + 1):
            piece = data[at : at + size]
            yield from _in_units(form, start + at, int.from_bytes(piece, "little"), (size, "little"))
            yield from _in_units(form, start + at, int.from_bytes(piece, "big"), (size, "big"))


def _base64(data: bytes) -> Iterator[Bytes]:
    for found in _BASE64.finditer(data):
        for skipped in range(4):  # the run may begin with a path or a name
            letters = found[0][skipped:]
            letters = letters[:-1] if len(letters) % 4 == 1 else letters
            yield Bytes("base64", found.start() + skipped, base64.urlsafe_b64decode(letters + b"=="))


def times_in(data: bytes) -> Iterator[Time]:
    """Nearly all are false: only a value that a clock really gave makes one of them likely."""
    yield from (*_decimals(data), *_dates(data), *_uuids(data))
    for found in _HEX.finditer(data):
        for size in range(8, min(len(found[0]), 16) + 1):
            yield from _in_units("hexadecimal", found.start(), int(found[0][:size], 16), size)
    yield from _integers("raw", 0, data)
    for _, start, decoded in _base64(data):
        yield from _integers("base64 of raw", start, decoded)
        for time in (*_decimals(decoded), *_dates(decoded)):
            yield time._replace(form=f"base64 of {time.form}", at=start + time.at)


def bytes_in(data: bytes) -> Iterator[Bytes]:
    """Each stretch that can be decoded. A random value may start anywhere in one."""
    yield Bytes("raw bytes", 0, data)
    for found in _UUID.finditer(data):
        yield Bytes("a UUID", found.start(), bytes.fromhex(found[0].replace(b"-", b"").decode()))
    for found in _HEX.finditer(data):
        for digits in (found[0], found[0][1:]):
            yield Bytes("hex", found.start(), bytes.fromhex(digits[: len(digits) // 2 * 2].decode()))
    yield from _base64(data)
    for found in _DECIMAL.finditer(data):
        if _LEAST_NUMBER <= (number := int(found[1])) < 1 << 64:
            packed = number.to_bytes(4 if number < 1 << 32 else 8)
            yield Bytes("a big-endian number", found.start(), packed)
            yield Bytes("a little-endian number", found.start(), packed[::-1])
