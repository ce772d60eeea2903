"""Writes recorded bytes to a file of the analyst's. They may be malware, and the trace is evidence."""

import contextlib
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from c2sr.errors import Error
from c2sr.model.content import MAX_WHOLE_BYTES, Content
from c2sr.text import byte_count
from c2sr.trace.format import MAGIC
from c2sr.trace.frames import Progress


def suggested_name(subject: str) -> str:
    """Plain, not hidden, and with an ending that no desktop would run."""
    return (re.sub(r"[^A-Za-z0-9._]+", "-", subject).strip(".-")[-80:].lstrip(".-") or "content") + ".bin"


def check_target(path: str, trace_fd: int | None, may_be_trace: bool = False) -> bool:
    """Returns whether a file would be replaced. Raises Error if it must not be."""
    if not os.path.lexists(path):
        return False
    if trace_fd is not None and os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(trace_fd)):
        raise Error(f"{path} is the open trace, which is never overwritten")
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise Error(f"{path} exists and is no regular file")
    with contextlib.suppress(PermissionError), open(path, "rb") as file:
        if file.read(len(MAGIC)) == MAGIC and not may_be_trace:
            raise Error(f"{path} is a trace, and none is ever overwritten")
    return True


def refuse_early(path: str, replace: bool, trace_fd: int | None, may_be_trace: bool = False) -> None:
    """Raises the Error that would otherwise come after all the work."""
    if "\0" in path:
        raise Error(f"cannot save {path}: no file can have such a name")
    if check_target(path, trace_fd, may_be_trace) and not replace:
        raise Error(f"{path} exists already; --force replaces it")
    if not os.access(folder := os.path.dirname(os.path.abspath(path)), os.W_OK | os.X_OK):
        why = "its folder cannot be written" if os.path.isdir(folder) else "there is no such folder"
        raise Error(f"cannot save {path}: {why}")


@contextlib.contextmanager
def new_file(path: str, replace: bool, trace_fd: int | None, may_be_trace: bool = False) -> Iterator[BinaryIO]:
    """With mode 0600, and all or nothing."""
    try:
        refuse_early(path, replace, trace_fd, may_be_trace)
        fd, draft = tempfile.mkstemp(prefix=".c2sr-", dir=os.path.dirname(os.path.abspath(path)))
        try:
            with open(fd, "w+b") as file:
                yield file
            if not (check_target(path, trace_fd, may_be_trace) and replace):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise Error(f"cannot save {path}: {error.strerror}") from None


def save(content: Content, path: str, replace: bool, trace_fd: int, progress: Progress) -> None:
    content.require()
    if content.size > MAX_WHOLE_BYTES:
        raise Error(f"{byte_count(content.size)} is too much to save: the limit is {MAX_WHOLE_BYTES >> 30} GiB")
    with new_file(path, replace, trace_fd) as file:
        for offset, block in content.blocks(zeros=False):
            progress(offset / content.size)
            file.seek(offset)
            file.write(block)
        file.truncate(content.size)
