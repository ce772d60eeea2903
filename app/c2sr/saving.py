"""Writes recorded bytes to a file of the analyst's. They may be malware, and the trace is evidence."""

import contextlib
import os
import re
import stat
import tempfile

from c2sr.errors import Error
from c2sr.model.content import MAX_WHOLE_BYTES, Content
from c2sr.text import byte_count
from c2sr.trace.format import MAGIC
from c2sr.trace.frames import Progress


def suggested_name(subject: str) -> str:
    """Plain, not hidden, and with an ending that no desktop would run."""
    return (re.sub(r"[^A-Za-z0-9._]+", "-", subject).strip(".-")[-80:].lstrip(".-") or "content") + ".bin"


def check_target(path: str, trace_fd: int) -> bool:
    """Returns whether a file would be replaced. Raises Error if it must not be."""
    if not os.path.lexists(path):
        return False
    if os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(trace_fd)):
        raise Error(f"{path} is the open trace, which is never overwritten")
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise Error(f"{path} exists and is no regular file")
    with contextlib.suppress(PermissionError), open(path, "rb") as file:
        if file.read(len(MAGIC)) == MAGIC:
            raise Error(f"{path} is a trace, and none is ever overwritten")
    return True


def save(content: Content, path: str, replace: bool, trace_fd: int, progress: Progress) -> None:
    """With mode 0600, and all or nothing."""
    content.require()
    if content.size > MAX_WHOLE_BYTES:
        raise Error(f"{byte_count(content.size)} is too much to save: the limit is {MAX_WHOLE_BYTES >> 30} GiB")
    try:
        fd, draft = tempfile.mkstemp(prefix=".c2sr-", dir=os.path.dirname(os.path.abspath(path)))
        try:
            with open(fd, "wb") as file:
                for offset, block in content.blocks(zeros=False):
                    progress(offset / content.size)
                    file.seek(offset)
                    file.write(block)
                file.truncate(content.size)
            if not (check_target(path, trace_fd) and replace):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise Error(f"cannot save {path}: {error.strerror}") from None
