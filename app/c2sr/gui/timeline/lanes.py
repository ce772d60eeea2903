"""Which lanes there are, which are open and which are pinned. Nothing here paints."""

from collections.abc import Iterator
from typing import NamedTuple

from c2sr.gui.outline import Branch, Outline
from c2sr.model.entities import Event, Kind, Process, Resource

_PROCESSES_SHARE = 0.25  # of the lanes in sight


class Lane(NamedTuple):
    branch: Branch
    depth: int
    open: bool
    pinned: bool = False

    @property
    def has_marks(self) -> bool:
        """An open group is only a heading."""
        return not (self.open and self.branch.is_group)


class Matches(NamedTuple):
    """The branches that have an event which passes the filter, with the groups that hold them."""

    resources: set[int]
    processes: set[int]
    branches: set[Branch]


class Lanes:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._open = {outline.processes: False}
        if clocks := outline.kinds.get(Kind.TIMING):
            self._open[clocks] = False
        self.by_process: tuple[Branch, list[Branch]] | None = None  # while the lanes are arranged so
        self.matches: Matches | None = None
        self.pinned: list[Branch] = []
        self.listed: list[Lane] = []
        self._positions: dict[Branch, int] = {}
        self.relist()

    def relist(self) -> None:
        outline = self._outline
        roots = self.by_process[0].children if self.by_process else [outline.processes, *outline.resources.children]
        pinned = [Lane(branch, 0, open=False, pinned=True) for branch in self.pinned]
        self.listed = pinned + list(self._walk([root for root in roots if not root.is_group or root.has_children], 0))
        self._positions = {lane.branch: at for at, lane in enumerate(self.listed) if not lane.pinned}

    def _is_listed(self, branch: Branch) -> bool:
        matches = self.matches
        if matches is None or branch in matches.branches:
            return True
        if self.by_process is None:
            return False
        if branch.resource:
            return branch.resource.index in matches.resources
        if branch.process:
            return branch.process.index in matches.processes
        return any(map(self._is_listed, branch.children))

    def _walk(self, branches: list[Branch], depth: int) -> Iterator[Lane]:
        for branch in filter(self._is_listed, branches):
            is_open = branch.has_children and self._open.get(branch, not branch.folded)
            yield Lane(branch, depth, is_open)
            if is_open:
                yield from self._walk(branch.children, depth + 1)

    def fill(self, room: int) -> None:
        """Opens the processes, unless they would push the resources out of sight."""
        if 0 < len(self._outline.of_process) <= max(room * _PROCESSES_SHARE, room - len(self.listed), 1):
            self.set_open(self._outline.processes, True)

    def set_open(self, branch: Branch, is_open: bool) -> None:
        self._open[branch] = is_open
        self.relist()

    def uncover(self, branch: Branch) -> None:
        self._open.update(dict.fromkeys(branch.ancestors(), True))
        self.relist()

    def fold_all(self) -> None:
        self._open.update({lane.branch: False for lane in self.listed if lane.open})
        self.relist()

    def toggle_pin(self, branch: Branch) -> None:
        self.pinned = [other for other in self.pinned if other is not branch] + [branch] * (branch not in self.pinned)
        self.relist()

    def position(self, branch: Branch) -> int | None:
        """Of its lane, or of the folded one that stands for it. A pinned copy comes first."""
        if branch in self.pinned:
            return self.pinned.index(branch)
        return self.own_position(branch)

    def own_position(self, branch: Branch) -> int | None:
        found = next((self._positions[b] for b in (branch, *branch.ancestors()) if b in self._positions), None)
        return None if found is None or (self.listed[found].branch is not branch and self.listed[found].open) else found

    def branch_of(self, resource: Resource | None, process: Process | None) -> Branch | None:
        """In the present arrangement."""
        if self.by_process is None:
            outline = self._outline
            own = outline.of_process[process.index] if process else None
            return outline.of_resource[resource.index] if resource else own
        if process is None:
            return next((lane.branch for lane in self.listed if lane.branch.resource is resource), None)
        own = self.by_process[1][process.index]
        if resource is None or own not in self._positions or not self.listed[self._positions[own]].open:
            return own
        return next((member for member in own.members() if member.resource is resource), own)

    def positions_of(self, event: Event) -> set[int]:
        """Of all the lanes in which it has a mark."""
        resources = [resource for resource in (event.resource, event.source) if resource]
        branches = filter(None, (self.branch_of(resource, event.process) for resource in (None, *resources)))
        found = {position for branch in branches if (position := self.own_position(branch)) is not None}
        for at, branch in enumerate(self.pinned):
            if (
                not branch.is_group
                and branch.resource in (None, *resources)
                and branch.process in (None, event.process)
            ):
                found.add(at)
        return found
