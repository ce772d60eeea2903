"""The layout of a trace file, and its limits."""

import struct
from enum import IntEnum

MAGIC = b"\x89C2SR\r\n\x1a"
VERSION = 1
FILE_HEAD = struct.Struct("<8sI")  # magic, version
FRAME_HEAD = struct.Struct("<IIII")  # kind, number from 0, bytes stored, bytes after decompression
HASH_BYTES = 32
CHUNK_BYTES = 4 << 20

MAX_FRAME_BYTES = 32 << 20
MAX_FRAME_RECORDS = 1 << 18
MAX_LOADED_BYTES = 4 << 30  # of events and entries together, which are held in memory
MAX_RECORDS = 20_000_000


class Frame(IntEnum):
    ENTRIES = 1
    RECORDS = 2
    CHUNK = 3  # starts with the SHA-256 of its content, uncompressed
    SEAL = 4
