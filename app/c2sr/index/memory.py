"""Large arrays without numpy, which takes longer to import than a small trace takes to index."""

import contextlib
import gc
import mmap
import struct
from collections.abc import Iterator
from typing import Any, Literal

from c2sr._native._index import ffi, lib
from c2sr.errors import Error
from c2sr.text import byte_count

Code = Literal["b", "h", "i", "q", "B", "H", "I", "Q"]
SIGNED: dict[int, Code] = {1: "b", 2: "h", 4: "i", 8: "q"}
_HUGE_PAGE = 2 << 20
_LARGEST_KEPT = 30 << 20
_ALLOCATIONS_PER_COLLECTION = 100_000


def zeros(code: Code, count: int, dense: bool = True) -> memoryview:
    """A page takes memory only once it is written to. Unless `dense`, the pages are small."""
    size = count * struct.calcsize(code)
    try:
        area = mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise Error(f"cannot get {byte_count(size)} of memory for the index: {error.strerror}") from None
    with contextlib.suppress(OSError):  # a kernel without huge pages
        area.madvise(mmap.MADV_HUGEPAGE if dense and size > 2 * _HUGE_PAGE else mmap.MADV_NOHUGEPAGE)
    return memoryview(area)[:size].cast(code)


def keep_freed_pages() -> None:
    """glibc would hand each frame's buffers back to the kernel, and fault them in again: a sixth of a pass.

    It keeps blocks that are smaller than the largest that it has seen freed. This one is never touched.
    """
    bytes(_LARGEST_KEPT)


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Most of a model's objects stay alive, so looking for garbage among them as often as usual is wasted."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _ALLOCATIONS_PER_COLLECTION))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def pointer(array: memoryview | bytearray) -> Any:
    """Valid for as long as the caller keeps `array`."""
    return ffi.cast("void *", ffi.from_buffer(array))


def narrowed(values: memoryview) -> memoryview:
    """Signed numbers of 4 or 8 bytes from `zeros`, in as few as hold them. `values` is spoilt."""
    width = lib.narrow(pointer(values), values.itemsize, len(values))
    size, area = width * len(values), values.obj
    assert isinstance(area, mmap.mmap)
    if (spare := size + -size % mmap.PAGESIZE) < len(area):
        area.madvise(mmap.MADV_DONTNEED, spare)
    return memoryview(area)[:size].cast(SIGNED[width])


def resident() -> int:
    """This process's memory in bytes, or 0 where that cannot be told."""
    try:
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0
