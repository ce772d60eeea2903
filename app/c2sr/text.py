"""Turns bytes, sizes and times into text that is safe to show."""

import time

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_FIRST_ESCAPED_BYTE, _LAST_ESCAPED_BYTE = 0xDC80, 0xDCFF


def decode(data: bytes) -> str:
    """Lossless, and the same in every locale."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # a surrogate that `decode` never makes, so it matches nothing
        return text.encode("utf-8", "surrogatepass")


def _escape(character: str) -> str:
    code = ord(character)
    if code < 0x80 or _FIRST_ESCAPED_BYTE <= code <= _LAST_ESCAPED_BYTE:
        return _ESCAPES.get(character, f"\\x{code & 0xFF:02x}")
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def printable(value: str | bytes, limit: int | None = None, keep: str = "") -> str:
    """Escapes whatever could move a cursor, reorder text or hide itself, except the characters in `keep`."""
    text = decode(value) if isinstance(value, bytes) else value
    if limit is not None:
        text = text[: limit + 1]
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c in keep else _escape(c) for c in text)
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def command_line(words: list[bytes]) -> str:
    import shlex

    return printable(shlex.join(map(decode, words)))


def byte_count(size: int) -> str:
    amount = float(size)
    for unit in ("B", "kB", "MB", "GB"):
        if amount < 1000:
            return f"{size} B" if unit == "B" else f"{amount:.1f} {unit}"
        amount /= 1000
    return f"{amount:,.1f} TB"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(nanoseconds: int) -> str:
    if nanoseconds < 10**9:
        return f"{nanoseconds / 1e6:.2f} ms"
    return f"{nanoseconds / 1e9:.2f} s" if nanoseconds < 120 * 10**9 else f"{nanoseconds / 60e9:,.0f} min"


def time_of_day(nanoseconds: int) -> str:
    """In UTC, to the microsecond."""
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{time.strftime('%H:%M:%S', time.gmtime(seconds))}.{rest // 1000:06d}"


def date(nanoseconds: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(nanoseconds // 10**9))


def moment(nanoseconds: int) -> str:
    return f"{date(nanoseconds)} {time_of_day(nanoseconds)} UTC"
