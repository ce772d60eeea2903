"""Lets a recorder that is root open only what its target could. The kernel then checks each name on each path."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

from c2sr.sandbox.holder import SandboxError

_SETRESUID = 117
_UNCHANGED = -1


@contextlib.contextmanager
def file_rights_of(uid: int, gid: int) -> Iterator[None]:
    """For every thread of this process."""
    own_uid, own_gid, groups = os.geteuid(), os.getegid(), os.getgroups()
    if uid == own_uid:
        yield
        return
    libc = ctypes.CDLL(None)
    with contextlib.ExitStack() as undo:
        try:
            if groups:
                os.setgroups([])
                undo.callback(os.setgroups, groups)
            os.setegid(gid)
            undo.callback(os.setegid, own_gid)
            os.seteuid(uid)
            undo.callback(os.seteuid, own_uid)
        except OSError as error:
            raise SandboxError(f"cannot give up root's access to files ({error.strerror})") from None
        # Only the namespace's owner may follow /proc/PID/fd to a file that has no name. So this thread, and those
        # that it starts, are root again in all but their access to files. libc's wrapper would change all threads.
        libc.syscall(*map(ctypes.c_long, (_SETRESUID, _UNCHANGED, own_uid, _UNCHANGED)))
        libc.setfsuid(uid)
        if libc.setfsuid(_UNCHANGED) != uid:
            raise SandboxError("cannot give up root's access to files")
        yield
