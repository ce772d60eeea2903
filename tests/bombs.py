"""Small traces, under a good chain, that ask for absurd amounts of time or memory."""

import hashlib
import os
import stat
import struct

from c2sr.syscalls.structs import Stat
from c2sr.syscalls.table import SYSCALLS
from c2sr.trace.format import CHUNK_BYTES, FRAME_HEAD, MAX_FRAME_BYTES, MAX_FRAME_RECORDS, Frame
from c2sr.trace.packing import pack_heads
from c2sr.trace.records import HEAD, Flag, Part, Side
from forgery import HEADER, SEAL, chained, chunk, entries, frame

_NUMBERS = {call.name: call.number for call in SYSCALLS}
_FULL = MAX_FRAME_BYTES - 16
BOMBS = {}


def bomb(make):
    BOMBS[make.__name__] = lambda: chained([HEADER, *make(), SEAL])
    return make


def part(tag, data, index=0):
    return struct.pack("<IHH", len(data), tag, index) + data


def at(offset, side=Side.TARGET):
    return part(Part.OFFSET, offset.to_bytes(8, "little"), side)


def regular(size, mtime=0):
    return Stat(1, 2, 1, stat.S_IFREG | 0o644, 0, 0, 0, size, 4096, 0, 0, mtime, 0).pack()


def call(name, *args, result=0, parts=b"", flags=0):
    return [*args, 0, 0, 0, 0, 0, 0][:6], result, _NUMBERS[name], flags, parts


def calls(*made):
    heads = (
        HEAD.pack(id, id, 0, *args, result, 1, 1, number, flags, len(parts))
        for id, (args, result, number, flags, parts) in enumerate(made, 1)
    )
    return frame(Frame.RECORDS, pack_heads(b"".join(heads)) + b"".join(each[-1] for each in made))


def opening(size=0, flags=Flag.CREATED, mtime=0):
    return call(
        "open", 1, os.O_RDWR, result=3, parts=part(0, b"/f") + part(Part.STAT, regular(size, mtime)), flags=flags
    )


def array(count):
    return b"\xdd" + count.to_bytes(4)


@bomb
def empty_maps():
    return [frame(Frame.ENTRIES, array(_FULL) + b"\x80" * _FULL)]


@bomb
def lists_within_an_entry():
    return [frame(Frame.ENTRIES, b"\x91\x81\xa1x" + array(7) + (array(10**6) + b"\x80" * 10**6) * 7)] * 4


@bomb
def lists_that_are_only_announced():
    return [frame(Frame.ENTRIES, array(10**6) * 1000 + bytes(10**6))]


@bomb
def millions_of_entries():
    return [entries(*[{"type": "Ending", "status": 0}] * 100_000)] * 200


@bomb
def millions_of_calls():
    return [calls(*[call("close", 9)] * MAX_FRAME_RECORDS)] * 70


@bomb
def many_large_chunks():
    _, stored, size = chunk(bytes(CHUNK_BYTES))
    return [(Frame.CHUNK, number.to_bytes(32) + stored[32:], size) for number in range(5000)]


def _readings():
    return [call("read", 3, 1, 1 << 30, result=1 << 30, parts=at(n << 30), flags=Flag.REFERS) for n in range(500)]


def _terabyte(event, last):
    keys = [hashlib.sha256(bytes(CHUNK_BYTES)).digest()] * (1 << 17) + [hashlib.sha256(last).digest()]
    size = (CHUNK_BYTES << 17) + len(last)
    return size, {
        "type": "Snapshot",
        "event": event,
        "stat": regular(size + 2),
        "offset": event,
        "size": size,
        "chunks": keys,
    }


@bomb
def one_chunk_over_and_over():
    (size, first), (_, second) = _terabyte(1, b"a"), _terabyte(2, b"b")
    contents = chunk(bytes(CHUNK_BYTES)), chunk(b"a"), chunk(b"b"), entries(first), entries(second)
    return [*contents, calls(*[opening(size + 2, Flag.FRESH)] * 2, *_readings())]


@bomb
def an_endless_hole():
    return [calls(opening(), call("ftruncate", 3, 1 << 62), *_readings(), call("write", 1, 1, 1 << 62, result=1 << 62))]


@bomb
def a_file_that_doubles():
    copies = (
        call("sendfile", 3, 3, 0, 1 << n, result=1 << n, parts=at(1 << n) + at(0, Side.SOURCE), flags=Flag.REFERS)
        for n in range(60)
    )
    return [calls(opening(), call("write", 3, 1, 1, result=1, parts=part(Part.DATA, b"x") + at(0)), *copies)]


@bomb
def forks_with_many_descriptors():
    duplicates = (call("dup2", 3, fd, result=fd) for fd in range(4, 20_000))
    return [calls(opening(), *duplicates, *(call("fork", result=pid) for pid in range(2, 20_000)))]


@bomb
def an_endless_path():
    return [calls(*[call("chdir", 1, parts=part(0, b"a/" * 2000))] * 2000)]


@bomb
def a_link_that_is_long_and_loops():
    link = call("symlink", 1, 1, parts=part(0, b"./" * 500_000 + b"l") + part(1, b"l"))
    return [calls(link, *[call("stat", 1, result=-40, parts=part(0, b"l"))] * 1000)]


def false_starts():
    """Each looks like a frame that reaches almost to the end of the file."""
    return chained([HEADER]) + (FRAME_HEAD.pack(Frame.RECORDS, 1, (2 << 20) + 1, 1) + b"\x28\xb5\x2f\xfd") * 250_000


def frames_in_no_order():
    return chained([HEADER, *[frame(9, b"")] * 50_000], [number * 7919 % 50_021 for number in range(50_001)])


BOMBS |= {make.__name__: make for make in (false_starts, frames_in_no_order)}
