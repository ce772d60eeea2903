"""Stands between a target and the analyst's standard streams, so that the target holds nothing but pipes."""

import codecs
import contextlib
import errno
import os
import select
import signal
import threading
from collections.abc import Collection

from c2sr.text import encode, printable

_BLOCK_BYTES = 1 << 16
_BACKGROUND_SECONDS = 0.2


def _write(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])


def _feed(pipe: int) -> None:
    """Ends when the input does, or when nobody holds the pipe's other end."""
    # In the background, reading the terminal would stop the recorder for input that the target may never want.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    waiting, unread = select.poll(), select.poll()
    waiting.register(0, select.POLLIN)
    waiting.register(pipe, 0)
    unread.register(pipe, 0)
    with contextlib.suppress(OSError), open(pipe, "wb", buffering=0):
        while pipe not in dict(waiting.poll()):
            try:
                data = os.read(0, _BLOCK_BYTES)
            except OSError as error:
                if error.errno != errno.EAGAIN and not (error.errno == errno.EIO and os.isatty(0)):
                    raise
                unread.poll(_BACKGROUND_SECONDS * 1000)
                continue
            if not data:
                return
            _write(pipe, data)


def _drain(pipe: int, fd: int) -> None:
    """If `fd` takes no more, the pipe is closed, and the target learns of it as it would have."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape") if os.isatty(fd) else None
    with contextlib.suppress(OSError), open(pipe, "rb", buffering=0):
        while True:
            data = os.read(pipe, _BLOCK_BYTES)
            _write(fd, encode(printable(decoder.decode(data, not data), keep="\n\t")) if decoder else data)
            if not data:
                return


class Relay:
    def __init__(self, present: Collection[int]) -> None:
        """`present` are the descriptors that this process was started with. A closed stream stays closed."""
        self.theirs: dict[int, int] = {}  # by the number that the target gets it at
        self._ours: dict[int, int] = {}
        self._draining: list[threading.Thread] = []
        for fd in (fd for fd in range(3) if fd in present):
            if fd == 2 and 1 in present and os.path.sameopenfile(1, 2):
                self.theirs[2] = os.dup(self.theirs[1])  # two pipes would lose the order
            elif fd == 0:
                self.theirs[fd], self._ours[fd] = os.pipe()
            else:
                self._ours[fd], self.theirs[fd] = os.pipe()

    def start(self) -> None:
        """Once the target has its ends."""
        if 0 in self._ours:
            threading.Thread(target=_feed, args=(self._ours.pop(0),), name="c2sr-input", daemon=True).start()
        while self._ours:
            fd, pipe = self._ours.popitem()
            self._draining.append(threading.Thread(target=_drain, args=(pipe, fd), name="c2sr-output", daemon=True))
            self._draining[-1].start()
        self.close()

    def wait(self, seconds: float) -> bool:
        """Returns whether all output has been passed on."""
        for thread in self._draining:
            thread.join(seconds)
        return not any(thread.is_alive() for thread in self._draining)

    def close(self) -> None:
        for ends in (self.theirs, self._ours):
            while ends:
                os.close(ends.popitem()[1])
