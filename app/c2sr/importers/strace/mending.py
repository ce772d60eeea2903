"""Calls whose text is in pieces: another thread's line came between, the program printed into it, or the log ends."""

import re

from c2sr.importers.strace.calls import FOREIGN, Call, parse, remark
from c2sr.importers.strace.symbols import CALLS
from c2sr.importers.strace.syntax import Memo, leading_items, whole_string
from c2sr.syscalls.table import Family
from c2sr.trace.logged import CUT_MARK
from c2sr.trace.records import Flag

_ENDING = re.compile(rb"\) +=( (?:\?|-?\d+|0x[\da-f]+)(?:<.*>\S*| [A-Z(<].*)?)\Z")
_NEVER = b"<unfinished ...>"
_ENDING_BYTES = 4500  # a path may follow the result
_COLOUR, _NO_BREAK_SPACE = re.compile(rb"\x1b\[[\d;]{0,20}[mK]"), "\xa0".encode()
_DIGITS = re.compile(rb"\d{1,19}")


def _plain(text: bytes) -> bytes:
    text = _COLOUR.sub(b"", text) if b"\x1b" in text else text
    return text.replace(_NO_BREAK_SPACE, b" ") if b"\xa0" in text else text


def _unpadded(line: bytes) -> bytes:
    bare = line.rstrip(b" \t")
    return bare if bare == line or bare.endswith((b"...>", b"+++", b"---", b" |")) or has_result(bare) else line


def as_printed(text: bytes) -> bytes:
    """Without what a terminal or a web page adds. strace escapes those bytes in strings."""
    text = _plain(text)
    return b"\n".join(map(_unpadded, text.split(b"\n"))) if b" \n" in text or b"\t\n" in text else text


def hex_bytes(text: bytes) -> bytes:
    try:
        return bytes.fromhex(text.decode())
    except ValueError:
        return b""


def _without_output(name: bytes, head: bytes) -> bytes | None:
    """What a write writes may follow its last argument, which is a number. None if it is no write."""
    call = CALLS.get(name)
    if not call or call.family not in (Family.WRITE, Family.TRANSFER):
        return None
    count = len(call.arguments)
    found, at = leading_items(head[len(name) + 1 :])
    last = _DIGITS.match(found[count - 1] if len(found) >= count else head[len(name) + 1 + at :])
    if len(found) < count - 1 or not last:
        return None
    data = whole_string(found[1]) if call.name == "write" else None
    return name + b"(" + b", ".join([*found[: count - 1], last[0] if data is None else b"%d" % len(data)])


def echo(head: bytes) -> list[bytes]:
    """If a write's line ends with the first line that it wrote, its further whole lines, the last first."""
    found = leading_items(head[6:])[0] if head.startswith(b"write(") else []
    first, *rest = (
        as_printed((whole_string(found[1]) if len(found) > 1 else None) or b"").replace(b"\r\n", b"\n").split(b"\n")
    )
    return rest[-2::-1] if head.endswith(first) else []


def _whole_arguments(name: bytes, head: bytes) -> bytes:
    return head[: len(name) + 1 + leading_items(head[len(name) + 1 :])[1]] if head else name + b"("


def has_result(tail: bytes) -> bool:
    return bool(_ENDING.search(tail, max(len(tail) - _ENDING_BYTES, 0)))


def join(
    name: bytes, head: bytes, tail: bytes, calls: Memo[Call | None], has_output: bool, is_mixed: bool
) -> tuple[bytes, Call] | None:
    """The call's text, and the call. `head` is empty if the log lacks the start."""
    if head and not (has_output or is_mixed or tail.lstrip().startswith(_NEVER)) and (call := calls[head + tail]):
        return head + tail, call
    if not (ending := _ENDING.search(tail, max(len(tail) - _ENDING_BYTES, 0))):
        return None
    rest, result = tail[: ending.start()], b") =" + ending[1]
    if not head:
        shown = name + b"(" + CUT_MARK + rest + result
        call = parse(name + b"(" + result, None, shown, Flag.PARTIAL)
        return (b"", call) if call else None
    if rest.strip() == _NEVER:
        rest = b""
    if (clean := _without_output(name, head + rest * (not has_output))) is not None:
        tries = [clean]
    else:
        whole = _whole_arguments(name, head)
        tries = [head + rest, whole + rest, head, _whole_arguments(name, head + rest)]
        tries = [tries[1], tries[0], *tries[2:]] if has_output and rest and not rest.startswith(b",") else tries
    for text in tries:
        if call := calls[text + result]:
            return text + result, call
    return None


def without_result(name: bytes, head: bytes) -> Call:
    shown = (head or name + b"(") + CUT_MARK
    for text in (head, _whole_arguments(name, head), name + b"("):
        if call := parse(text + b") = ?", None, shown):
            return call
    return remark(FOREIGN, shown)
