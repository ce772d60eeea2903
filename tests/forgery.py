"""Takes traces apart and puts them together, as docs/trace-format.md says and without the writer."""

import hashlib

import msgpack
import zstandard

from c2sr.trace import format
from c2sr.trace.format import FILE_HEAD, FRAME_HEAD, HASH_BYTES, Frame

HEAD = FILE_HEAD.pack(format.MAGIC, format.RECORDED_VERSION)


def pieces(data):
    """Each frame's bytes, with its head and its link."""
    found, at = [], FILE_HEAD.size
    while at < len(data):
        end = at + FRAME_HEAD.size + FRAME_HEAD.unpack_from(data, at)[2] + HASH_BYTES
        found.append(data[at:end])
        at = end
    return found


def frames(data):
    """Each frame's kind, stored bytes and size."""
    heads = ((FRAME_HEAD.unpack_from(piece), piece) for piece in pieces(data))
    return [(kind, piece[FRAME_HEAD.size : -HASH_BYTES], size) for (kind, _, _, size), piece in heads]


def chained(frames, numbers=None):
    parts, link = [HEAD], hashlib.sha256(HEAD).digest()
    for index, (kind, stored, size) in enumerate(frames):
        frame = FRAME_HEAD.pack(kind, numbers[index] if numbers else index, len(stored), size) + stored
        link = hashlib.sha256(link + frame).digest()
        parts += frame, link
    return b"".join(parts)


def frame(kind, data):
    return kind, zstandard.compress(data, 1), len(data)


def chunk(data, key=None):
    return Frame.CHUNK, (key or hashlib.sha256(data).digest()) + zstandard.compress(data, 1), len(data)


def entries(*maps):
    return frame(Frame.ENTRIES, msgpack.packb(maps))


def flipped(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


HEADER = entries({"type": "Header", "command": [b"x"], "folder": b"/", "started": 0})
SEAL = frame(Frame.SEAL, msgpack.packb({"sealed": 1}))
