"""The shared memory that programs log into."""

import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from c2sr._native import built
from c2sr._native._ring import ffi, lib
from c2sr.errors import Error
from c2sr.trace.records import HEAD, Record, unpack

WATCH_BEFORE: int = lib.WATCH_BEFORE
WATCH_AMEND: int = lib.WATCH_AMEND
WATCH_AFTER: int = lib.WATCH_AFTER
WATCH_AFTER_STREAM: int = lib.WATCH_AFTER_STREAM
WATCH_NEVER: int = lib.WATCH_NEVER
WATCH_OUTER_ONLY: int = lib.WATCH_OUTER_ONLY
PROCEED: int = lib.ANSWER_PROCEED
RESULT: int = lib.ANSWER_RESULT
REFUSE: int = lib.ANSWER_REFUSE
PIECE: int = lib.ANSWER_PIECE
ANSWER_BYTES: int = lib.ANSWER_BYTES
MAX_GUARDED: int = lib.RING_GUARDED
FOR_EVER: int = lib.FOR_EVER

CHANNELS: int = lib.RING_CHANNELS

_BATCH_RECORDS = 16384
_BATCH_BYTES = 4 << 20
_NOTICE = struct.Struct("<I92xI")  # the channel, and the payload's size at the end of the head
_CHANNEL_BYTES = _NOTICE.size - HEAD.size
_PATH_BYTES = 256


def adopt_orphans() -> None:
    """Makes this process the parent of its descendants' orphans, so that it knows when the last is gone."""
    lib.adopt_orphans()


def keep_freed_memory() -> None:
    lib.keep_freed_memory()


class Notice(NamedTuple):
    """A record that the collector must act on: a look, or one whose thread waits."""

    channel: int
    record: Record


class Batch(NamedTuple):
    heads: bytes
    payloads: bytes
    packed_notices: bytes
    next_id: int
    looks_asked: int
    corrupt: int
    threads_lost: int
    more: bool

    def notices(self) -> Iterator[Notice]:
        data, at = self.packed_notices, 0
        while at < len(data):
            channel, size = _NOTICE.unpack_from(data, at)
            payload = at + _NOTICE.size
            yield Notice(channel, unpack(data[at + _CHANNEL_BYTES : payload], data[payload : payload + size]))
            at = payload + size


def _shared_memory(name: str, size: int) -> int:
    fd = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        os.fchmod(fd, 0o600)
        os.ftruncate(fd, size)
        # A program that could shrink it could kill the collector with SIGBUS.
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    except OSError as error:
        os.close(fd)
        raise Error(f"cannot make the memory that programs log into: {error.strerror}") from None
    return fd


def mapped_name(name: bytes) -> bytes:
    """As /proc/PID/maps shows the ring of the recording with this name."""
    return b"/memfd:c2sr-ring-" + name


class Ring:
    def __init__(self, runtime_path: bytes) -> None:
        self.name = b"%x" % int.from_bytes(os.urandom(8))
        self.fd = _shared_memory(f"c2sr-ring-{self.name.decode()}", lib.ring_bytes())
        self.stores: list[int] = []  # descriptors of the memories that hold the channels' bytes
        reader = lib.ring_open(self.fd, runtime_path, os.stat(built("c2sr-runtime.so")).st_size)
        self._reader = ffi.gc(reader, lib.ring_free) if reader else None
        if not reader or self.add_store() is None:
            os.close(self.fd)
            raise Error("cannot map the memory that programs log into; is the address space limited (ulimit -v)?")
        allocate = ffi.new_allocator(should_clear_after_alloc=False)
        sizes = _BATCH_RECORDS * HEAD.size, _BATCH_BYTES, _BATCH_BYTES
        self._buffers = [allocate("uint8_t[]", size) for size in sizes]
        self._batch = ffi.new("struct batch *", [*self._buffers, *sizes])

    def add_store(self) -> int | None:
        """Returns its number."""
        fd = _shared_memory("c2sr-store", lib.store_bytes())
        if lib.ring_add_store(self._reader, fd) < 0:
            os.close(fd)
            return None
        self.stores.append(fd)
        return len(self.stores) - 1

    def guard(self) -> None:
        """Until `unguard`, the end of this thread closes the ring, however that comes."""
        lib.ring_guard(self._reader)

    @staticmethod
    def unguard() -> None:
        lib.ring_unguard()

    def set_stream(self, index: int, identity: tuple[int, int]) -> None:
        lib.ring_set_stream(self._reader, index, *identity)

    def want_keys(self) -> None:
        """Programs that start from now on give up their secrets of TLS."""
        lib.ring_want_keys(self._reader)

    def set_stage(self, watched: bytes, guarded: Sequence[int], proc_device: int) -> None:
        lib.ring_set_stage(self._reader, watched, len(watched), sorted(guarded), len(guarded), proc_device)

    def wait(self, seconds: float) -> None:
        lib.ring_wait(self._reader, int(seconds * 1e9))

    def has_rung(self) -> bool:
        """Whether a thread has asked for a drain since the last."""
        return bool(lib.ring_has_rung(self._reader))

    def is_awaited(self) -> bool:
        """Whether a thread waits for looks that are not done."""
        return bool(lib.ring_is_awaited(self._reader))

    def drain(self) -> Batch:
        done = self._batch
        lib.ring_drain(self._reader, done)
        return Batch(
            ffi.buffer(done.heads, done.heads_bytes)[:],
            ffi.buffer(done.payloads, done.payloads_bytes)[:],
            ffi.buffer(done.notices, done.notices_bytes)[:],
            done.next_id,
            done.looks_asked,
            done.corrupt,
            done.threads_lost,
            done.more,
        )

    def intents(self) -> Iterator[tuple[int, int, int]]:
        """The channel, pid and tid of each thread that is in an announced call, or was killed in one."""
        owner, channel = ffi.new("uint64_t *"), -1
        while (channel := lib.ring_next_intent(self._reader, channel + 1, owner)) >= 0:
            yield channel, *divmod(owner[0], 1 << 32)

    def take_intent(self, channel: int) -> tuple[bytes, bytes] | None:
        """The head and the payload of the call in which the channel's thread was killed."""
        size = lib.ring_take_intent(self._reader, channel % CHANNELS, self._buffers[0])
        data = ffi.buffer(self._buffers[0], size)[:]
        return (data[: HEAD.size], data[HEAD.size :]) if size else None

    def written_path(self, identity: tuple[int, int]) -> bytes:
        """By which a recorded process opened the file to write it, if that is still known."""
        path = ffi.new("char[]", _PATH_BYTES)
        return bytes(ffi.buffer(path, lib.ring_written_path(self._reader, *identity, path)))

    def take_id(self) -> int:
        return int(lib.ring_take_id(self._reader))

    def serve(self, looks: int) -> None:
        lib.ring_serve(self._reader, looks)

    def answer(
        self, channel: int, action: int, result: int = 0, argument: int = 0, offset: int = 0, data: bytes = b""
    ) -> None:
        lib.ring_answer(self._reader, channel, action, result, argument, offset, data, len(data))

    def set_time(self, ahead: int, lease: int) -> None:
        """A stage's virtual time is the real one plus `ahead`, but it stops at `lease`."""
        lib.ring_set_time(self._reader, ahead, lease)

    def shift_realtime(self, shift: int) -> None:
        """For the clock calls that a free-running stage does not ask about."""
        lib.ring_shift_realtime(self._reader, shift)

    def activity(self) -> int:
        """Changes whenever a thread on a stage makes a call."""
        return int(lib.ring_activity(self._reader))

    def waits(self) -> list[tuple[tuple[int, int], int, int]]:
        """Each thread's pid and tid, the count of its calls, and until when it waits: 0 if it is not known to."""
        found = ffi.new("struct thread_wait[]", CHANNELS)
        return [((w.pid, w.tid), w.calls, w.deadline) for w in found[0 : lib.ring_waits(self._reader, found)]]

    def distrust(self, identity: tuple[int, int]) -> None:
        lib.ring_distrust(self._reader, *identity)

    def set_mapped(self, identity: tuple[int, int]) -> None:
        lib.ring_set_mapped(self._reader, *identity)

    def stop(self) -> None:
        """Programs that are still running carry on unrecorded. What they have logged can still be drained."""
        lib.ring_close(self._reader)

    def close(self) -> None:
        self.stop()
        for fd in (self.fd, *self.stores):
            os.close(fd)
