"""The supervisor's end of one stream: it sends what the dialogue has released, and keeps what arrives."""

import contextlib
import errno
import fcntl
import os
import socket
import struct
import termios
import time
from collections.abc import Callable

from c2sr.reconstruct.dialogues import Datagrams, Dialogue
from c2sr.reconstruct.lifted import LiftedDialogue

_STEP_BYTES = 1 << 20
_READ_BYTES = 1 << 16
_PACING_PATIENCE_SECONDS = 0.05
_SILENCE_SECONDS = 0.2


class Link:
    def __init__(self, fd: int, listens: bool = True, hang_up: Callable[["Link"], None] | None = None) -> None:
        """Takes `fd` over. `hang_up` tells the other side that no more will come."""
        os.set_blocking(fd, False)
        self.fd, self.listens, self._hang_up = fd, listens, hang_up or Link.close
        self.speaks = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        self.dialogue: Dialogue | LiftedDialogue | Datagrams | None = None
        self.heard = bytearray()
        self.complete = True  # `heard` is all that the other side sent
        self._pushed = 0
        self._moved = self._stirred = time.monotonic()
        self._hung_up = False
        self._is_socket = hang_up is shut_down

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
        self.fd = -1

    def listen(self) -> int:
        """Returns how many bytes came."""
        before = len(self.heard)
        try:
            while self.listens and self.fd >= 0 and len(self.heard) - before < 4 * _STEP_BYTES:
                self.heard += (data := os.read(self.fd, _READ_BYTES))
                self.listens, self._stirred = bool(data), time.monotonic()
        except BlockingIOError:
            pass
        except OSError:
            self.listens = False
        return len(self.heard) - before

    @property
    def is_finished(self) -> bool:
        """Both sides have said all that they will."""
        return not self.listens and (self._hung_up or (self._is_socket and not self.unsent))

    @property
    def unsent(self) -> bool:
        stream = None if isinstance(self.dialogue, Datagrams) or self._hung_up else self.dialogue
        has_more = isinstance(stream, Dialogue) and stream.can_go_on and self.listens
        return has_more or (stream is not None and self._pushed < stream.replies.size)

    def speak(self, impatient: bool, horizon: int | None) -> int:
        """Replies arrive in their recorded pieces. An impatient link stops waiting for each piece to be read."""
        dialogue, before = self.dialogue, self._pushed
        if dialogue is None or self._hung_up or self.fd < 0 or dialogue.lies_beyond(horizon):
            return 0
        try:
            if isinstance(dialogue, Datagrams):
                while dialogue.replies:
                    os.write(self.fd, dialogue.replies[0])
                    del dialogue.replies[0]
            else:
                self._push(dialogue, impatient and time.monotonic() - self._moved > _PACING_PATIENCE_SECONDS)
        except BlockingIOError:
            pass
        except OSError:
            self._hung_up = True
        return self._pushed - before

    def _push(self, dialogue: Dialogue | LiftedDialogue, everything: bool) -> None:
        if not (isinstance(dialogue, Dialogue) and dialogue.can_go_on and dialogue.is_drained):
            self._stirred = time.monotonic()
        elif time.monotonic() - self._stirred > _SILENCE_SECONDS:
            dialogue.go_on()
        due = dialogue.replies.size if everything else dialogue.due
        if self._pushed == dialogue.replies.size:
            self._moved = time.monotonic()
        while self._pushed < due:
            piece = dialogue.replies.slice(self._pushed, min(due, self._pushed + _STEP_BYTES)).head()
            if not piece:
                return  # the next byte is unknown, so the program waits for it in vain
            self._pushed += os.write(self.fd, piece)
            self._moved = time.monotonic()
        if self._pushed == dialogue.replies.size and dialogue.ending is not None:
            if dialogue.ending == errno.ECONNRESET and dialogue.is_drained:
                self._reset()
            elif not dialogue.ending:
                self._hung_up = True
                self._hang_up(self)

    def _reset(self) -> None:
        self.listen()
        self._hung_up, self.complete = True, False
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self.fd)) as duplicate:
            duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


def shut_down(link: Link) -> None:
    with socket.socket(fileno=os.dup(link.fd)) as duplicate:
        duplicate.shutdown(socket.SHUT_WR)


def type_end_of_file(link: Link) -> None:
    os.write(link.fd, termios.tcgetattr(link.fd)[6][termios.VEOF] * 2)
