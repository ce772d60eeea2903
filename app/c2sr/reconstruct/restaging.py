"""Before a played request comes, brings the files that it needs to where the left-out events had brought them."""

import contextlib
import os
import stat
from collections.abc import Callable

from c2sr.errors import Error
from c2sr.model.entities import Event
from c2sr.model.history import Origin
from c2sr.model.tree import Node
from c2sr.reconstruct.scene import Request, Scene
from c2sr.reconstruct.script import alters, is_supplied, reads, writes
from c2sr.reconstruct.stage import Stage
from c2sr.reconstruct.staging import Staged, Staging
from c2sr.record.walk import reopen, walk
from c2sr.sandbox.holder import Sandbox
from c2sr.syscalls.table import Family
from c2sr.text import decode, encode


def _uses(event: Event) -> list[tuple[str, Node, bool]]:
    """Each file's name, and whether its content mattered."""
    takes = reads(event) or event.family in (Family.MAP, Family.EXEC, Family.STAT)
    found = [(event.resource, event.node, takes), (event.source, event.source_node, True)]
    found += [(resource, node, True) for resource, node in event.loaded]
    return [
        (resource.name, node, matters)
        for resource, node, matters in found
        if resource and node and node.history and not node.history.generated and not is_supplied(resource.name)
    ]


def changes_for(scene: Scene, staging: Staging) -> dict[Event, list[tuple[Staged, bool]]]:
    """By a request's read: each file to be put there first, and whether it is the same file with other content."""
    requests = (
        {event: request for request in scene.clients.requests for event in request.events} if scene.clients else {}
    )
    found: dict[Event, list[tuple[Staged, bool]]] = {}
    seen: dict[str, tuple[Node, int]] = {}  # what the stage has under each name, and as of which event
    for event in scene.task if requests else ():
        for name, node, matters in _uses(event):
            assert node.history
            if name not in seen and (staged := staging.by_path.get(encode(name))) and staged.node:
                seen[name] = staged.node, staged.moment
            if name not in seen and node.created == event.id:
                seen[name] = node, event.id
            before, since = seen.get(name, (None, 0))
            if before is not node and before is not None and alters(event):
                seen[name] = node, event.id
            elif matters and event in requests:
                others = (v for v in node.history.versions if since < v.event <= event.id and v.origin != Origin.SEEN)
                if before is not node or any(
                    v.origin == Origin.OUTSIDE or not scene.includes(scene.model.event(v.event)) for v in others
                ):
                    # What the request itself does to the file before it reads, it will do again.
                    own = (e for e in requests[event].events if e.node is node and (writes(e) or alters(e)))
                    moment = min(event.id, next(own, event).id)
                    if node.created != moment:
                        entry = staging.entry(encode(name)[1:], node, moment)
                        found.setdefault(requests[event].read, []).append((entry, before is node))
                seen[name] = node, event.id
    return found


class Restaging:
    def __init__(
        self,
        changes: dict[Event, list[tuple[Staged, bool]]],
        stage: Stage,
        sandbox: Sandbox,
        on_guarded: Callable[[], None],
    ) -> None:
        self._changes, self._stage, self._sandbox, self._on_guarded = changes, stage, sandbox, on_guarded

    def before(self, request: Request) -> None:
        for entry, is_same in self._changes.get(request.read, ()):
            if (staged := self._stage.by_path(b"/" + entry.path)) and staged.edited:
                continue
            try:
                with contextlib.ExitStack() as cleanup:
                    self._stage.refill(self._open(entry, is_same, cleanup), entry)
            except (OSError, OverflowError) as error:
                reason = error.strerror if isinstance(error, OSError) else "its size or time is impossible"
                raise Error(f"cannot put /{decode(entry.path)} on the stage: {reason}") from None
            self._on_guarded()

    def _folder(self, path: bytes, cleanup: contextlib.ExitStack) -> int:
        """The target is running and may have planted links, so each path is walked under the stage's root."""
        if (handle := walk(self._sandbox.root, path)) is None:
            above, _, name = path.rpartition(b"/")
            os.mkdir(name, dir_fd=(parent := self._folder(above, cleanup)))
            os.chown(name, *self._sandbox.owner, dir_fd=parent, follow_symlinks=False)
            handle = os.open(name, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY, dir_fd=parent)
        cleanup.callback(os.close, handle)
        if os.fstat(handle).st_dev != self._stage.device:
            raise OSError(0, "its folder is not the stage's")
        return handle

    def _open(self, entry: Staged, is_same: bool, cleanup: contextlib.ExitStack) -> int:
        above, _, name = entry.path.rpartition(b"/")
        folder = self._folder(above, cleanup)
        with contextlib.suppress(FileNotFoundError):
            cleanup.callback(os.close, old := os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))
            if is_same and stat.S_ISREG((status := os.fstat(old)).st_mode) and status.st_dev == self._stage.device:
                cleanup.callback(os.close, fd := reopen(old, os.O_WRONLY))
                return fd
            os.unlink(name, dir_fd=folder)
        cleanup.callback(os.close, fd := os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))
        self._sandbox.hand_over(fd)
        os.fchmod(fd, (entry.status.mode & 0o777 if entry.status else 0o644) | 0o600)
        return fd
