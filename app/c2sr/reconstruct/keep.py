"""Leaves the deciding attempt's output and files in a folder.

All of it comes from the attempt's trace, so only plain files and folders are ever made, whatever the target left.
"""

import os
import shutil
from collections.abc import Iterable, Iterator

from c2sr.errors import Error
from c2sr.model.content import Content
from c2sr.model.contents import held
from c2sr.model.entities import Kind
from c2sr.model.model import Model
from c2sr.reconstruct.stage import MAX_LEFT_BYTES, MAX_LEFT_FILE_BYTES
from c2sr.text import decode, encode
from c2sr.trace.entries import Heard, Inherited, Left
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.reader import Trace

TOOL_OUTPUT = "tool-output"
_OWN_NAMES = (TOOL_OUTPUT, "stdout", "stderr", "attempt.c2sr", "files")


def stream_of(trace: Trace, fd: int) -> Content:
    """What arrived from the command's own descriptor. Where that was a file, it is among the files."""
    name = next((entry.name for entry in trace.of_type(Inherited) if entry.fd == fd and not entry.is_file), None)
    return heard_on(trace, name)


def heard_on(trace: Trace, name: str | None) -> Content:
    heard = next((entry for entry in trace.of_type(Heard) if entry.resource == name), None)
    blob = trace.blob(heard.chunks, heard.size) if heard else None
    return Content.of(blob or b"")


def _files(trace: Trace, attempt: Model) -> Iterator[tuple[bytes, Content | str]]:
    """Each file's content, or the reason why there is none. Those that were deleted again come from the log."""
    left = {entry.path: entry for entry in trace.of_type(Left)}
    for path, entry in left.items():
        blob = trace.blob(entry.chunks, entry.size)
        yield path, entry.skipped or (Content.of(blob) if blob else "its content is missing")
    room = MAX_LEFT_BYTES
    for resource in attempt.resources:
        found = held(attempt, resource) if resource.kind == Kind.RANDOM_ACCESS else None
        history = found.node.history if found and found.gone and encode(resource.name) not in left else None
        if found and history and history.modified and found.node.path not in left:
            content = history.at(found.event)
            fits = content.size <= min(room, MAX_LEFT_FILE_BYTES)
            room -= content.size * fits
            reason = "some of its bytes are unknown" if fits else "it is too large"
            yield encode(resource.name), content if fits and content.complete else f"it was deleted, and {reason}"


def _write(path: bytes, blocks: Iterable[bytes]) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(blocks)


class Keeper:
    def __init__(self, folder: str, force: bool) -> None:
        """Checks now what would otherwise only show after the last attempt."""
        self._folder = folder
        if not folder or "\0" in folder:
            raise Error("the folder to keep the attempt in has no usable name")
        existing = folder
        while not os.path.lexists(existing):
            existing = os.path.dirname(os.path.abspath(existing))
        if not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
            raise Error(f"cannot keep the attempt in {folder}: {existing} is not a folder that can be written to")
        taken = [name for name in _OWN_NAMES if os.path.lexists(os.path.join(folder, name))]
        if taken and not force:
            raise Error(f"{os.path.join(folder, taken[0])} exists already; --force replaces it")

    def keep(self, trace: Trace, attempt: Model) -> tuple[str, ...]:
        """Returns what was left out, and why."""
        folder, skipped = os.fsencode(self._folder), []
        try:
            self._clear()
            for name, fd in ((b"/stdout", 1), (b"/stderr", 2)):
                _write(folder + name, (block for _, block in stream_of(trace, fd).blocks()))
            if (output := heard_on(trace, TOOL_OUTPUT)).size:
                _write(folder + b"/" + TOOL_OUTPUT.encode(), (block for _, block in output.blocks()))
            _write(folder + b"/attempt.c2sr", (trace.read(at, CHUNK_BYTES) for at in range(0, trace.size, CHUNK_BYTES)))
            os.mkdir(folder + b"/files", 0o700)
        except OSError as error:
            raise Error(f"cannot keep the attempt in {self._folder}: {error.strerror}") from None
        for path, content in _files(trace, attempt):
            if reason := content if isinstance(content, str) else self._save(folder + b"/files", path, content):
                skipped.append(f"{decode(path)} was not kept: {reason}")
        return tuple(skipped)

    def _clear(self) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        for path in (os.path.join(self._folder, name) for name in _OWN_NAMES):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            elif os.path.lexists(path):
                os.unlink(path)

    @staticmethod
    def _save(root: bytes, path: bytes, content: Content) -> str:
        first, *names = path.split(b"/")
        if first or any(name in (b"", b".", b"..") or b"\0" in name for name in names):
            return "its path is not a plain one"
        try:
            os.makedirs(os.path.dirname(root + path), 0o700, exist_ok=True)
            _write(root + path, (block for _, block in content.blocks()))
        except (OSError, RecursionError) as error:
            return getattr(error, "strerror", None) or "it is nested too deeply"
        return ""
