"""The outer end of a terminal whose other end is in the sandbox."""

import contextlib
import fcntl
import os
import select
import struct
import termios
import time
import weakref

MAX_KEPT_BYTES = 64 << 20
ROWS, COLUMNS = 24, 80
_BLOCK_BYTES = 1 << 14
_SLICE_SECONDS = 0.05
_TYPING_PATIENCE_SECONDS = 1.0


class Terminal:
    """Any thread may use it. What it gives is the target's to choose: never print that raw."""

    def __init__(self, name: str) -> None:
        self.name = name  # "program", "debugger", "gdb" or "shell"
        self.ended = False  # nothing more will come
        self.transcript = bytearray()  # the start of what has been read
        self._fd, self.inner = os.openpty()
        os.set_blocking(self._fd, False)
        weakref.finalize(self, os.close, self._fd)
        self.resize(ROWS, COLUMNS)

    def release(self) -> None:
        """Closes our copy of the inner end."""
        if self.inner >= 0:
            os.close(self.inner)
        self.inner = -1

    def _is_ready(self, events: int, seconds: float) -> bool:
        waiting = select.poll()
        waiting.register(self._fd, events)
        return bool(waiting.poll(seconds * 1000))

    def read(self, seconds: float | None = None) -> bytes:
        """Waits for output. Gives nothing after that long, or once it has `ended`."""
        deadline = time.monotonic() + (seconds if seconds is not None else float("inf"))
        while not self.ended:
            if self._is_ready(select.POLLIN, max(min(deadline - time.monotonic(), _SLICE_SECONDS), 0)):
                try:
                    data = os.read(self._fd, _BLOCK_BYTES)
                except BlockingIOError:
                    continue
                except OSError:  # nobody has the inner end any more
                    data = b""
                self.transcript += data[: MAX_KEPT_BYTES - len(self.transcript)]
                self.ended |= not data
                return data
            if time.monotonic() >= deadline:
                break
        return b""

    def read_all(self) -> bytes:
        """Waits for the end, and gives the transcript."""
        while self.read():
            pass
        return bytes(self.transcript)

    def type(self, keys: bytes, patient: bool = True) -> None:
        """What the program has no room for within a second, or else at once, is dropped."""
        with contextlib.suppress(OSError):
            while keys and self._is_ready(select.POLLOUT, _TYPING_PATIENCE_SECONDS * patient):
                keys = keys[os.write(self._fd, keys) :]

    def resize(self, rows: int, columns: int) -> None:
        with contextlib.suppress(OSError):
            fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def close(self) -> None:
        """Hangs up. The number stays taken, since another thread may be about to use it."""
        self.ended = True
        self.release()
        with open(os.devnull, "r+b") as null:
            os.dup2(null.fileno(), self._fd, inheritable=False)
