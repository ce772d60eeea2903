"""The content of a records frame: a count, the packed heads, and the payloads."""

from c2sr._native._packing import ffi, lib
from c2sr.trace.format import MAX_FRAME_RECORDS
from c2sr.trace.records import HEAD

_COUNT_BYTES = 4
_allocate = ffi.new_allocator(should_clear_after_alloc=False)
Bytes = bytes | bytearray | memoryview


def pack_heads(heads: Bytes) -> bytes:
    """What comes before the payloads."""
    count = len(heads) // HEAD.size
    packed = _allocate("uint8_t[]", lib.packed_bound(count) + 1)
    size = lib.pack_heads(ffi.from_buffer(heads), count, packed)
    return b"".join((count.to_bytes(_COUNT_BYTES, "little"), ffi.buffer(packed, size)))


def record_count(data: Bytes) -> int:
    return int.from_bytes(data[:_COUNT_BYTES], "little")


def unpack_records(data: Bytes) -> tuple[bytearray, memoryview]:
    """The heads and the payloads. Raises ValueError if `data` is not that."""
    count, rest = record_count(data), memoryview(data)[_COUNT_BYTES:]
    if count > min(MAX_FRAME_RECORDS, len(rest)):
        raise ValueError("it declares more records than a frame can hold")
    heads = bytearray(count * HEAD.size)
    used = lib.unpack_heads(ffi.from_buffer(rest), len(rest), count, ffi.from_buffer(heads))
    if used < 0:
        raise ValueError("it has fewer records than it declares")
    return heads, rest[used:]
