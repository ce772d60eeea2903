"""A trace's model, and the lookups that everything else starts from."""

import posixpath
import stat
from bisect import bisect_left
from functools import cached_property

from c2sr.errors import Error
from c2sr.model.budget import Budget
from c2sr.model.entities import Event, Image, Kind, Process, Resource
from c2sr.model.tree import Node, walk
from c2sr.protocols.keylog import Keys
from c2sr.text import decode, encode
from c2sr.trace.entries import Gap, Header


class Model:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.budget = Budget()
        self.events: list[Event] = []
        self.processes: list[Process] = []  # the first is the command's
        self.images: list[Image] = []  # each after the one that started it
        self.resources: list[Resource] = []
        self.gaps: list[Gap] = []
        self.blind_spells: list[Gap] = []  # no gaps, since the result is known, but the steps in between are not
        self.root = Node(stat.S_IFDIR)
        self._named: dict[str, Resource] = {}

    @cached_property
    def keys(self) -> Keys:
        """Of TLS."""
        return Keys()

    def name_resource(self, name: str, kind: Kind) -> Resource:
        """It is listed once an event touches it."""
        resource = self._named.get(name)
        if resource is None:
            resource = self._named[name] = Resource(name, kind)
        elif kind != Kind.RANDOM_ACCESS:
            resource.kind = kind  # a path turned out to be a device or a named pipe
        return resource

    def find_resource(self, name: str) -> Resource | None:
        resource = self._named.get(name)
        return resource if resource and resource.index >= 0 else None

    def resource(self, name: str) -> Resource:
        """By its name, its title, or a path that leads to it. Raises Error if there is none."""
        found = self.find_resource(name) or next((r for r in self.resources if r.title == name), None)
        if found is None:
            path = posixpath.join(self.header.folder, encode(name))
            found = self.find_resource(decode(walk(self.root, self.root, path).path))
        if found is None:
            raise Error(f"the trace has no resource named {name}; `c2sr resources` lists them")
        return found

    def row_of(self, id: int) -> int:
        """The position in `events` of the first event with at least this id."""
        return bisect_left(self.events, id, key=lambda event: event.id)

    def event(self, id: int) -> Event:
        row = self.row_of(id)
        if row < len(self.events) and self.events[row].id == id:
            return self.events[row]
        span = f"its ids lie between {self.events[0].id} and {self.events[-1].id}" if self.events else "it has none"
        raise Error(f"the trace has no event {id}: {span}")
