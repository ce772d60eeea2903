"""Compares whole files. Writes that each match can still leave another file: too few, or in another order."""

from collections.abc import Iterator

from c2sr.model.content import Content
from c2sr.model.entities import Event, Resource
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.timelines import ended
from c2sr.model.tree import Node, walk
from c2sr.reconstruct import findings
from c2sr.reconstruct.ledgers import EXCERPT_BYTES, Difference, context
from c2sr.reconstruct.pairing import Pairing
from c2sr.reconstruct.results import Finding
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.script import alters, is_supplied, reads, writes
from c2sr.syscalls.table import Family
from c2sr.text import encode


def _difference(expected: Content, actual: Content, may_be_shorter: bool = False) -> Difference | None:
    at = expected.contradicts(0, actual)
    if at is None and (actual.size == expected.size or (may_be_shorter and actual.size < expected.size)):
        return None
    at = min(expected.size, actual.size) if at is None else at
    excerpts = expected.slice(at).head(EXCERPT_BYTES), actual.slice(at).head(EXCERPT_BYTES)
    before = context(expected, at)
    return Difference(at, *excerpts, None, before if before == context(actual, at) else b"")


def file_difference(event: Event, recorded: Event) -> Difference | None:
    """Between the files that two calls acted on, as they were then."""
    ours, theirs = (each.node.history if each.node else None for each in (event, recorded))
    if ours is None or theirs is None or not (ours.modified or theirs.modified):
        return None
    return _difference(theirs.at(recorded.id), ours.at(event.id))


def _history(model: Model, name: str, at: int) -> History | None:
    node = walk(model.root, model.root, encode(name), follow=False, event=at).node
    return node.history if node and node.history and not node.history.generated else None


def _is_the_tasks_alone(scene: Scene, history: History) -> bool:
    """Whether all that happened to the file up to SEND was done by the task, and was over by then."""
    for version in history.versions:
        if scene.file_origin <= version.event <= scene.end.id and version.origin != Origin.FOUND:
            if version.origin == Origin.OUTSIDE:  # in an excerpt, its event may be left out
                return False
            event = scene.model.event(version.event)
            running = event is not scene.end and ended(event) > scene.end.time
            is_shared = scene.clients is not None and event in scene.clients.shares
            if not scene.includes(event) or running or is_shared:
                return False
    return True


def differing_files(scene: Scene, attempt: Model, pairing: Pairing, calls: list[Event]) -> Iterator[Finding]:
    """Of the files that `calls`, the attempt's from SBEGIN to SEND, used: those that differ at SEND."""
    used: dict[Resource, Event] = {}
    taken: set[Node | None] = set()
    for event in calls:
        takes = reads(event) or event.family in (Family.MAP, Family.EXEC)
        if event.resource and event.node and (takes or writes(event) or alters(event)):
            used[event.resource] = event
        used |= {resource: event for resource, _ in event.loaded}
        taken |= {event.source_node, event.node if takes else None, *(node for _, node in event.loaded)}
    for resource, event in used.items():
        name = pairing.name_of(resource)
        ours, theirs = _history(attempt, resource.name, calls[-1].id), _history(scene.model, name, scene.end.id)
        if not ours or not theirs or is_supplied(name) or not (ours.modified or theirs.modified):
            continue
        # The analyst's command need not repeat every write, unless the scene then depends on the file.
        is_needed = resource.nodes[-1][1] in taken or (scene.end.resource and scene.end.resource.name == name)
        may_be_shorter = bool(scene.command) and not is_needed
        difference = _difference(theirs.at(scene.end.id), ours.at(calls[-1].id), may_be_shorter)
        if difference and _is_the_tasks_alone(scene, theirs):
            yield findings.differing(findings.OTHER_BYTES, f"at SEND, {name}", name, event, difference)
