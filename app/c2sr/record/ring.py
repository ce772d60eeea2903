"""The shared memory that programs log into, and the socket that hands it to each new program."""

import contextlib
import fcntl
import hmac
import os
import select
import socket
import threading
from collections.abc import Sequence
from typing import NamedTuple

from c2sr._native._ring import ffi, lib
from c2sr.errors import Error
from c2sr.trace.records import HEAD, Record, payload_size, unpack

WATCH_BEFORE: int = lib.WATCH_BEFORE
WATCH_AMEND: int = lib.WATCH_AMEND
WATCH_AFTER: int = lib.WATCH_AFTER
WATCH_AFTER_STREAM: int = lib.WATCH_AFTER_STREAM
PROCEED: int = lib.ANSWER_PROCEED
RESULT: int = lib.ANSWER_RESULT
REFUSE: int = lib.ANSWER_REFUSE
PIECE: int = lib.ANSWER_PIECE
ANSWER_BYTES: int = lib.ANSWER_BYTES
MAX_GUARDED: int = lib.RING_GUARDED

_BATCH_RECORDS = 16384
_BATCH_PAYLOAD = 4 << 20
_TOKEN_BYTES = 8
_MAX_CALLERS = 128


def adopt_orphans() -> None:
    """Makes this process the parent of its descendants' orphans, so that it knows when the last is gone."""
    lib.adopt_orphans()


class Notice(NamedTuple):
    position: int  # within the batch
    payload_offset: int
    channel: int
    record: Record


class Batch(NamedTuple):
    heads: bytes
    payloads: bytes
    notices: list[Notice]
    next_id: int
    looks_asked: int
    corrupt: int
    threads_lost: int
    more: bool


class Ring:
    def __init__(self, runtime_path: bytes, listener: socket.socket, collector_pid: int) -> None:
        """`listener` is a new Unix stream socket in the programs' network namespace."""
        self._fd = os.memfd_create("c2sr-ring", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(self._fd, lib.ring_bytes())
        # A program that could shrink the ring could kill the collector with SIGBUS.
        fcntl.fcntl(self._fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
        reader = lib.ring_open(self._fd, runtime_path, collector_pid)
        if not reader:
            os.close(self._fd)
            raise Error("cannot map the memory that programs log into")
        self._reader = ffi.gc(reader, lib.ring_free)
        allocate = ffi.new_allocator(should_clear_after_alloc=False)
        self._heads = allocate("uint64_t[]", _BATCH_RECORDS * HEAD.size // 8)
        self._payloads = allocate("uint8_t[]", _BATCH_PAYLOAD)
        self._notices = allocate("struct notice[]", _BATCH_RECORDS)
        self._drained = ffi.new("struct drained *")

        name, self._token = int.from_bytes(os.urandom(8)), os.urandom(_TOKEN_BYTES)
        self.ticket = b"%x:%x" % (name, int.from_bytes(self._token, "little"))
        self._listener = listener
        listener.bind(b"\0c2sr-%x" % name)
        listener.listen(socket.SOMAXCONN)
        self._closed = False
        self._porter = threading.Thread(target=self._hand_out, name="c2sr-ring", daemon=True)
        self._porter.start()

    def set_stream(self, index: int, identity: tuple[int, int]) -> None:
        lib.ring_set_stream(self._reader, index, *identity)

    def set_stage(self, watched: bytes, guarded: Sequence[int], proc_device: int) -> None:
        lib.ring_set_stage(self._reader, watched, len(watched), sorted(guarded), len(guarded), proc_device)

    def wait(self, seconds: float) -> None:
        lib.ring_wait(self._reader, int(seconds * 1e9))

    def drain(self) -> Batch:
        done = self._drained
        lib.ring_drain(self._reader, self._heads, self._notices, _BATCH_RECORDS, self._payloads, _BATCH_PAYLOAD, done)
        heads = ffi.buffer(self._heads, done.records * HEAD.size)[:]
        payloads = ffi.buffer(self._payloads, done.payload_bytes)[:]
        notices = []
        for notice in self._notices[0 : done.noticed]:
            head = heads[notice.record * HEAD.size : (notice.record + 1) * HEAD.size]
            payload = payloads[notice.payload_offset : notice.payload_offset + payload_size(head)]
            notices.append(Notice(notice.record, notice.payload_offset, notice.channel, unpack(head, payload)))
        return Batch(
            heads, payloads, notices, done.next_id, done.looks_asked, done.corrupt, done.threads_lost, done.more
        )

    def serve(self, looks: int) -> None:
        lib.ring_serve(self._reader, looks)

    def answer(
        self, channel: int, action: int, result: int = 0, argument: int = 0, offset: int = 0, data: bytes = b""
    ) -> None:
        lib.ring_answer(self._reader, channel, action, result, argument, offset, data, len(data))

    def distrust(self, identity: tuple[int, int]) -> None:
        lib.ring_distrust(self._reader, *identity)

    def close(self) -> None:
        lib.ring_close(self._reader)
        self._closed = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._porter.join()
        self._listener.close()
        os.close(self._fd)

    def _hand_out(self) -> None:
        """Anybody can connect, so no caller is waited for, and only the token gets the ring."""
        callers: dict[int, socket.socket] = {}
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)

        def dismiss(fd: int) -> None:
            waiting.unregister(fd)
            callers.pop(fd).close()

        while not self._closed:
            for fd, _ in waiting.poll():
                with contextlib.suppress(OSError):
                    if fd == self._listener.fileno():
                        caller = self._listener.accept()[0]
                        caller.setblocking(False)
                        callers[caller.fileno()] = caller
                        waiting.register(caller, select.POLLIN)
                    elif hmac.compare_digest(callers[fd].recv(_TOKEN_BYTES), self._token):
                        socket.send_fds(callers[fd], [b"r"], [self._fd])
                if fd in callers:
                    dismiss(fd)
            while len(callers) > _MAX_CALLERS:
                dismiss(next(iter(callers)))
        for fd in list(callers):
            dismiss(fd)
