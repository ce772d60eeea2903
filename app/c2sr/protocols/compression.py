"""Takes HTTP's content codings off a body, within a limit."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import brotli
import zstandard

from c2sr.text import byte_count, printable

MAX_DECODED_BYTES = 256 << 20
MAX_CODINGS = 4
_STEP_BYTES = 1 << 20
_FEED_BYTES = 16 << 10
_ZSTD_FEED_BYTES = 512  # its output cannot be limited, but four bytes give at most 128 KiB
_GZIP = b"\x1f\x8b"


class Decoded(NamedTuple):
    data: bytes
    flaw: str | None = None  # why that is not the whole body, decoded to the end


def _zlib(data: bytes, window: int) -> Iterator[bytes]:
    inflater, at = zlib.decompressobj(window), 0
    while at < len(data):
        if inflater.eof:
            if not data.startswith(_GZIP, at) or window <= zlib.MAX_WBITS:
                return
            inflater = zlib.decompressobj(window)
        yield inflater.decompress(fed := data[at : at + _FEED_BYTES])  # at most a thousand times as much
        at += len(fed) - len(inflater.unused_data)
    if not inflater.eof:
        raise EOFError


def _gzip(data: bytes) -> Iterator[bytes]:
    return _zlib(data, 16 + zlib.MAX_WBITS)


def _deflate(data: bytes) -> Iterator[bytes]:
    """Some servers leave zlib's wrapper off."""
    wrapped = data[0] & 0x8F == 8 and int.from_bytes(data[:2], "big") % 31 == 0
    return _zlib(data, zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)


def _brotli(data: bytes) -> Iterator[bytes]:
    decompressor = brotli.Decompressor()
    yield decompressor.process(data, output_buffer_limit=_STEP_BYTES)
    while not decompressor.is_finished():
        if not (piece := decompressor.process(b"", output_buffer_limit=_STEP_BYTES)):
            raise EOFError
        yield piece


def _zstd(data: bytes) -> Iterator[bytes]:
    context, at = zstandard.ZstdDecompressor(), 0
    frame = context.decompressobj()
    while at < len(data):
        frame = context.decompressobj() if frame.eof else frame
        yield frame.decompress(fed := data[at : at + _ZSTD_FEED_BYTES])
        at += len(fed) - len(frame.unused_data)
    if not frame.eof:
        raise EOFError


_CODINGS = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "br": _brotli, "zstd": _zstd}


def decompress(data: bytes, codings: list[str], limit: int = MAX_DECODED_BYTES) -> Decoded:
    """`codings` are in the order in which they were applied. What could be decoded is given even with a flaw."""
    codings, flaw = [coding for coding in codings if coding != "identity"], None
    if len(codings) > MAX_CODINGS:
        return Decoded(data, f"it has more than {MAX_CODINGS} encodings, which were not taken off")
    for coding in reversed(codings):
        if not data:
            break
        if coding not in _CODINGS:
            return Decoded(data, f"its encoding is said to be {printable(coding, 20)}, and was not taken off")
        output = bytearray()
        try:
            for piece in _CODINGS[coding](data):
                output += piece
                if len(output) > limit:
                    del output[limit:]
                    flaw = flaw or f"decoding stops after {byte_count(limit)}"
                    break
        except EOFError:
            flaw = flaw or f"the {coding} data is cut short"
        except (zlib.error, brotli.error, zstandard.ZstdError):
            flaw = flaw or f"the {coding} data is damaged"
        data = bytes(output)
    return Decoded(data, flaw)
