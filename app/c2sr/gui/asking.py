"""From what a view shows, and what is selected in it, to a question about those bytes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.gui.resource.dump import Run
from c2sr.index import rows
from c2sr.index.excerpts import PathContents
from c2sr.index.skeleton import Skeleton
from c2sr.lineage.values import Node, Question
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Kind, Resource
from c2sr.syscalls.table import Family
from c2sr.text import byte_count
from c2sr.trace.frames import Progress

# A job works the question out, since that may have to read bytes. It may raise Error. Its way is set afterwards.
Ask = Callable[[Progress], Question]
WAYS = {False: "Where did this come from?", True: "Where did this go?"}
MAX_TEXT_BYTES = 64 << 20
_NO_EVENT = "the call that met this version also changed it, so no recorded call moved its bytes at this path"


def plainly(question: Question) -> Ask:
    return lambda _: question


def refusal(why: str) -> Ask:
    def refuse(_: Progress) -> Question:
        raise Error(why)

    return refuse


def by_text(place: Question, content: Content) -> Ask:
    """For bytes whose offsets are not those of any call."""
    if not content.complete:
        return refusal(f"some of these bytes are {content.lack()}, so they cannot be looked for; select others")
    if content.size > MAX_TEXT_BYTES:
        return refusal(f"decoded bytes are looked for up to {byte_count(MAX_TEXT_BYTES)}; select some of them")
    return lambda _: replace(place, text=content.read())


def of_stream(talk: Conversation, sent: bool | None) -> Question:
    direction = None if sent is None else "sent" if sent else "received"
    return Question(False, talk.resource.name, conversation=talk.number, direction=direction)


def of_version(resource: Resource, contents: PathContents, index: int) -> Question | None:
    """None if the event that brought it also changed it, so that it is the content after none."""
    at, *later = (max(version.since, version.event) for version in contents.versions[index : index + 2])
    return None if later == [at] else Question(False, resource.name, at=at if later else None)


def of_resource(resource: Resource | None) -> Ask | None:
    return plainly(Question(False, resource.name)) if resource and resource.kind != Kind.TIMING else None


def of_event(model: Skeleton, event: Event) -> Ask | None:
    """None if it moved no bytes of a file, a stream or a command line."""
    has_data = bool(model.columns.form[model.row_of(event.id)] & rows.DATA) or event.family == Family.TRANSFER
    is_moved = has_data and event.resource is not None and event.resource.kind != Kind.TIMING
    return plainly(Question(False, event=event.id)) if is_moved or event.image.event is event else None


def of_node(node: Node) -> Ask | None:
    """None unless its bytes are one stretch, since a question is about one."""
    if len(node.ranges) != 1 or node.resource is None:
        return None
    (start, end), last = node.ranges[0], node.events[-1] if node.events else None
    if node.action in ("got", "passed"):
        return plainly(Question(False, start=start, end=end, event=node.event))
    if node.conversation:
        way = "sent" if node.action == "wrote" else "received"
        return plainly(Question(False, node.resource, start, end, conversation=node.conversation, direction=way))
    return plainly(Question(False, node.resource, start, end, at=last)) if node.resource.startswith("/") else None


class Source(NamedTuple):
    """Where shown bytes are from."""

    place: Question | None
    shift: int | None = 0  # from an offset in them to one in that place. None if they were decrypted or decoded
    is_part: bool = False  # the place has more

    def all(self) -> Ask:
        return plainly(self.place) if self.place else refusal(_NO_EVENT)

    def whole(self, content: Content) -> Ask:
        return self.some(content, 0, content.size) if self.is_part else self.all()

    def some(self, content: Content, start: int, end: int) -> Ask:
        if self.place is None:
            return refusal(_NO_EVENT)
        if self.shift is None:
            return by_text(self.place, content.slice(start, end))
        return plainly(replace(self.place, start=start + self.shift, end=end + self.shift))

    def selected(self, content: Content, runs: Sequence[Run]) -> Ask:
        return self.some(content, runs[0].start, runs[-1].end) if runs else self.whole(content)
