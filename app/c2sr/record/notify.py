"""Stands between a service and systemd's socket for notifications, which listens only to the main process."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator, Sequence

from c2sr.record import processes

_CREDENTIALS = struct.Struct("3i")
_MAX_MESSAGE_BYTES, _MAX_FDS = 4096, 253  # systemd's limit, and the kernel's
_MESSAGES_PER_ROUND = 64
_PATIENCE_SECONDS = 5


def is_ours(pid: int) -> bool:
    """Whether it descends from this process."""
    while pid > 0:
        if (pid := int(processes.status(pid).get("PPid", 0))) == os.getpid():
            return True
    return False


class Notifier:
    def __init__(self, address: str, cleanup: contextlib.ExitStack) -> None:
        self._manager = "\0" + address[1:] if address.startswith("@") else address
        self._inbox = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self._inbox.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._inbox.bind("")  # an abstract name, which needs no folder that the service may write
        self._inbox.setblocking(False)
        self.address = b"@" + self._inbox.getsockname()[1:]

    def send(self, message: bytes, fds: Sequence[int] = ()) -> None:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            out.settimeout(_PATIENCE_SECONDS)
            out.connect(self._manager)
            socket.send_fds(out, [message], fds) if fds else out.send(message)

    def relay(self) -> Iterator[int]:
        """Passes on what the service has sent, except for each MAINPID, which it yields."""
        room = socket.CMSG_SPACE(_CREDENTIALS.size) + socket.CMSG_SPACE(4 * _MAX_FDS)
        for _ in range(_MESSAGES_PER_ROUND):
            try:
                message, parts, flags, _ = self._inbox.recvmsg(_MAX_MESSAGE_BYTES, room, socket.MSG_CMSG_CLOEXEC)
            except BlockingIOError:
                return
            extra = {kind: data for _, kind, data in parts}
            fds = memoryview(extra.get(socket.SCM_RIGHTS, b"")).cast("i").tolist()
            sender = _CREDENTIALS.unpack(extra[socket.SCM_CREDENTIALS])[0]
            # Anybody on the machine can send to an abstract name.
            if not flags & socket.MSG_TRUNC and is_ours(sender):
                lines = message.split(b"\n")
                yield from (int(line[8:]) for line in lines if line.startswith(b"MAINPID=") and line[8:].isdigit())
                if rest := b"\n".join(line for line in lines if not line.startswith(b"MAINPID=")):
                    self.send(rest, fds)
            for fd in fds:
                os.close(fd)
