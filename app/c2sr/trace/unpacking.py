"""The content of entries frames. A few stored bytes can stand for millions of objects, so these are counted."""

from collections.abc import Sized
from typing import TypeVar

import msgpack

from c2sr.trace.entries import Entry, from_map

S = TypeVar("S", bound=Sized)
_MAX_ENTRY_BYTES = 8 << 20  # the kernel's largest command line is 6 MiB
_MAX_LIST, _MAX_MAP = 1 << 20, 256
_FREE_VALUES, _VALUES_PER_BYTE = 1 << 20, 100
_TOO_MANY = "its entries unpack to far more values than a recording of this size holds"


class EntryUnpacker:
    """For all the entries frames of one trace."""

    def __init__(self) -> None:
        self._allowed = _FREE_VALUES

    def unpack(self, data: bytes, stored: int) -> list[Entry]:
        """`stored` is the frame's size in the file. Raises one of MALFORMED."""
        self._allowed += _VALUES_PER_BYTE * stored
        self._measure(data)
        maps = msgpack.unpackb(
            data, list_hook=self._count, object_hook=self._count, max_array_len=_MAX_LIST, max_map_len=_MAX_MAP
        )
        return [entry for entry in map(from_map, maps) if entry]

    def _measure(self, data: bytes) -> None:
        """Skipping builds nothing, and shows that the lengths which msgpack will allocate for are real."""
        unpacker = msgpack.Unpacker()
        unpacker.feed(data)
        count = unpacker.read_array_header()
        if count > min(self._allowed, _MAX_LIST):
            raise ValueError(_TOO_MANY)
        for _ in range(count):
            start = unpacker.tell()
            try:
                unpacker.skip()
            except (msgpack.UnpackException, ValueError):
                raise ValueError("its entries are not well-formed msgpack") from None
            if unpacker.tell() - start > _MAX_ENTRY_BYTES:
                raise ValueError("one of its entries has an impossible size")

    def _count(self, values: S) -> S:
        self._allowed -= 1 + len(values)
        if self._allowed < 0:
            raise ValueError(_TOO_MANY)
        return values
