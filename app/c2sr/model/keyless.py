"""Why a trace has no keys for a program's connections of TLS."""

import struct

from c2sr.model.content import Content
from c2sr.model.entities import Image
from c2sr.protocols.tls import NO_KEYS
from c2sr.text import printable
from c2sr.trace.entries import Header

_MARKS = {b"\xff Go buildinf:": "is a Go program", b"/rustls-0.": "uses rustls", b"rustls::": "uses rustls"}
_OVERLAP = max(map(len, _MARKS))
_MAX_PROGRAM_BYTES = 512 << 20
_HEAD_BYTES = 4096
_ELF64, _INTERPRETER = b"\x7fELF\x02", 3


def _is_static(head: bytes) -> bool:
    if not head.startswith(_ELF64):
        return False
    try:
        (start,), (size, count) = struct.unpack_from("<Q", head, 32), struct.unpack_from("<HH", head, 54)
        return all(struct.unpack_from("<I", head, start + size * at) != (_INTERPRETER,) for at in range(count))
    except (struct.error, OverflowError):
        return False


def _nature(program: Content) -> str:
    tail = b""
    for _, block in program.blocks(0, _MAX_PROGRAM_BYTES, zeros=False):
        joined = tail + block
        if found := next((words for mark, words in _MARKS.items() if mark in joined), ""):
            return found
        tail = joined[-_OVERLAP:]
    return "is linked statically" if _is_static(program.head(_HEAD_BYTES)) else ""


def why_no_keys(header: Header, image: Image, program: Content | None) -> str:
    """`program` is the file that `image` ran."""
    name = printable(image.name, 40)
    if header.keyless:
        return f"{NO_KEYS}, since it was recorded with --no-tls-keys"
    if nature := _nature(program) if program else "":
        return f"{NO_KEYS}: {name} {nature}, and c2sr can take none from that"
    if header.attached and (image.event is None or image.event.call.name == "attach"):
        return f"{NO_KEYS}: {name} was running before the recording began"
    return NO_KEYS
