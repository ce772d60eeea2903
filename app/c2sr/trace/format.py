"""The layout of a trace file, and its limits."""

import struct
from enum import IntEnum

MAGIC = b"\x89C2SR\r\n\x1a"
RECORDED_VERSION, DERIVED_VERSION, IMPORTED_VERSION = 1, 2, 3
VERSION = IMPORTED_VERSION  # the highest that is read
FILE_HEAD = struct.Struct("<8sI")  # magic, version
FRAME_HEAD = struct.Struct("<IIII")  # kind, number from 0, bytes stored, bytes after decompression
HASH_BYTES = 32
CHUNK_BYTES = 4 << 20

MAX_FRAME_BYTES = 32 << 20
MAX_FRAME_RECORDS = 1 << 18
MAX_RECORDS = 100_000_000
MAX_ENTRY_BYTES = 512 << 20  # entries are always held in memory

# A trace may hold a first amount, and more for each byte of the file, so that work is in proportion to its size.
UNPACKED_BYTES = 4 << 30, 2000
ENTRY_BYTES = 64 << 20, 100
RECORDS = 1_000_000, 2

# With every call in memory, as the whole model needs them.
MAX_LOADED_BYTES = 4 << 30
MAX_LOADED_RECORDS = 4_000_000


def allowed(allowance: tuple[int, int], file_bytes: int) -> int:
    return allowance[0] + allowance[1] * file_bytes


class Frame(IntEnum):
    ENTRIES = 1
    RECORDS = 2
    CHUNK = 3  # starts with the SHA-256 of its content, uncompressed
    SEAL = 4
