"""Files that the task needed before SBEGIN. The analyst's command starts afresh, and so may need them again."""

from collections.abc import Container, Iterator

from c2sr.model.entities import Event
from c2sr.model.history import Origin
from c2sr.model.tree import walk
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.script import reads
from c2sr.syscalls.table import Family
from c2sr.text import encode


def _is_lost(scene: Scene, event: Event, path: bytes) -> bool:
    """Whether what the event read was gone by SBEGIN, other than by the task's own writing."""
    root, node = scene.model.root, event.node
    if node is None or node.history is None or node.history.generated:
        return False
    if node.created and scene.includes(scene.model.event(node.created)):
        return False
    if (now := walk(root, root, path, follow=False, event=scene.origin).node) is not node:
        return not (now and now.created and scene.includes(scene.model.event(now.created)))
    later = (v for v in node.history.versions if event.id < v.event <= scene.origin and v.origin != Origin.SEEN)
    return any(v.origin == Origin.OUTSIDE or not scene.includes(scene.model.event(v.event)) for v in later)


def needed_earlier(scene: Scene, used_later: Container[bytes]) -> Iterator[Event]:
    """The task's last read of each such file, unless it came to that path again from SBEGIN on."""
    last: dict[bytes, Event] = {}
    for event in scene.task:
        if event.id >= scene.file_origin:
            break
        if event.resource and (reads(event) or event.family in (Family.MAP, Family.EXEC)):
            last[encode(event.resource.name)] = event
    return iter([e for path, e in last.items() if path not in used_later and _is_lost(scene, e, path)])
