"""Processes and resources as one tree, with the noise folded away. The lists and the timeline both show it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from socket import AF_INET, AF_INET6

import numpy as np

from c2sr.gui import theme
from c2sr.index.columns import Column, Columns
from c2sr.model.entities import Kind, Medium, Process, Resource
from c2sr.model.summary import describe_resource, ending_text
from c2sr.syscalls.table import Family
from c2sr.text import command_line, count, printable
from c2sr.trace.frames import Progress

_PAGE = 200  # any more children go into folded pages, which bounds what opening a branch costs
_MAX_DEPTH = 8
_LIMIT = 400
_TITLES = {Kind.SEQUENTIAL: "Sequential", Kind.RANDOM_ACCESS: "Random-access", Kind.TIMING: "Timing-dependent"}
_PROGRAM = re.compile(r"(/usr(/local)?)?/s?bin/")
_SYSTEM = re.compile(
    r"/(usr/(local/)?)?(lib(32|64)?|share)/|/sys/|/proc/(filesystems|mounts|meminfo|cpuinfo|stat|sys/)"
    r"|/etc/(ld\.so\.(cache|conf)|locale|ssl/(certs|openssl)|gnutls/|python3|fonts/|nsswitch|gai\.conf|host\.conf)"
)
_USES = (Family.READ, Family.MAP, Family.TRANSFER, Family.EXEC)
_CHANGES = (Family.WRITE, Family.CHANGE, Family.RESIZE)

_Fold = tuple[str, str]  # what one, and what several, of the folded resources are called
_IDLE = ("pipe or idle stream", "pipes, idle streams")
_PROGRAMS = ("system program", "system programs")
_LIBRARIES = ("library or locale", "libraries, locales")
_LOOKED_AT = ("path not read", "paths not read")
_MISSING = ("failed lookup", "failed lookups")
_FOLDS = (_IDLE, _PROGRAMS, _LIBRARIES, _LOOKED_AT, _MISSING)


@dataclass(eq=False)
class Branch:
    """A process, a resource, or a group of them."""

    title: str
    colour: str
    rows: Column  # of its events, in the order of their times
    detail: str = ""
    resource: Resource | None = None
    process: Process | None = None
    folded: bool = False  # at first
    parent: "Branch | None" = None
    position: int = 0  # among its parent's children
    children: list["Branch"] = field(default_factory=list)

    @property
    def is_group(self) -> bool:
        return self.resource is None and self.process is None

    def ancestors(self) -> Iterator["Branch"]:
        branch = self.parent
        while branch:
            yield branch
            branch = branch.parent


def _stream_place(resource: Resource) -> tuple[_Fold | None, int]:
    talks = resource.conversations
    # A peer that never answered still matters.
    if any(c.remote and c.remote.family in (AF_INET, AF_INET6) for c in talks):
        return None, 0
    if any(c.messages and c.medium in (Medium.SOCKET, Medium.INHERITED) for c in talks):
        return None, 1
    return _IDLE, 0


def _file_place(resource: Resource) -> tuple[_Fold | None, int]:
    """A file that was changed is never folded away, wherever it lies."""
    worked = [event for event in resource.events if event.succeeded]
    written = any(node.history and node.history.modified for _, node in resource.nodes)
    if written or any(event.family in _CHANGES for event in worked):
        return None, 0
    if not resource.nodes:
        return _MISSING, 0
    if _SYSTEM.match(resource.name):
        return _LIBRARIES, 0
    if not any(event.family in _USES for event in worked):
        return _LOOKED_AT, 0
    if _PROGRAM.match(resource.name):
        return _PROGRAMS, 0
    return None, 1 + resource.name.startswith(("/etc/", "/proc/"))


def _place(resource: Resource) -> tuple[_Fold | None, int]:
    """The fold that a resource goes into, if any, and its rank there."""
    if resource.kind == Kind.TIMING:
        return None, 0
    return _stream_place(resource) if resource.kind == Kind.SEQUENTIAL else _file_place(resource)


def _split(owners: Column, rows: Column, times: Column, owner_count: int) -> list[Column]:
    """The rows of each owner, by time."""
    order = np.lexsort((rows, times[rows], owners))
    edges = np.searchsorted(owners[order], np.arange(owner_count + 1))
    return np.split(rows[order], edges)[1:-1]


class Outline:
    def __init__(self, columns: Columns, progress: Progress) -> None:
        self._model, self._times, self._progress = columns.model, columns.time, progress
        rows = np.arange(len(columns))
        self.of_process = self._process_branches(_split(columns.process, rows, self._times, len(self._model.processes)))
        both_ends = np.concatenate([columns.resource, columns.source])
        self.of_resource = self._resource_branches(
            _split(both_ends, np.tile(rows, 2), self._times, len(self._model.resources))
        )
        self.processes = Branch("Processes", theme.PROCESS, np.argsort(self._times, kind="stable"))
        self._nest_processes()
        self.resources = Branch("Resources", theme.TEXT, rows[:0])
        self.kinds = dict(self._kinds())
        self._adopt(self.resources, list(self.kinds.values()))

    def _process_branches(self, rows: list[Column]) -> list[Branch]:
        return [
            Branch(
                f"{printable(process.image.name, _LIMIT)} {process.pid}",
                theme.PROCESS,
                rows[process.index],
                f"{ending_text(process)} · {printable(command_line(process.image.argv), _LIMIT)}",
                process=process,
            )
            for process in self._model.processes
        ]

    def _resource_branches(self, rows: list[Column]) -> list[Branch]:
        branches = []
        for resource, own in zip(self._model.resources, rows, strict=True):
            self._progress(resource.index / len(rows))
            title, detail = printable(resource.title), describe_resource(self._model, resource)
            branches.append(Branch(title, theme.KINDS[resource.kind], own, detail, resource))
        return branches

    def _nest_processes(self) -> None:
        children: dict[Branch, list[Branch]] = defaultdict(list)
        under: dict[Process | None, tuple[Branch, int]] = {None: (self.processes, 0)}
        for process, branch in zip(self._model.processes, self.of_process, strict=True):
            parent, depth = under[process.parent]
            children[parent].append(branch)
            under[process] = (branch, depth + 1) if depth < _MAX_DEPTH else (parent, depth)
        for parent, branches in children.items():
            self._adopt(parent, branches)

    def _kinds(self) -> Iterator[tuple[Kind, Branch]]:
        places = {resource: _place(resource) for resource in self._model.resources}
        members: dict[tuple[Kind, _Fold | None], list[Branch]] = defaultdict(list)
        for resource in sorted(places, key=lambda resource: places[resource][1]):
            members[resource.kind, places[resource][0]].append(self.of_resource[resource.index])
        for kind, title in _TITLES.items():
            folds = [
                self._group(count(len(members[kind, fold]), *fold), members[kind, fold], folded=True)
                for fold in _FOLDS
                if members[kind, fold]
            ]
            if len(folds) > 1:
                hidden = sum(len(members[kind, fold]) for fold in _FOLDS)
                folds = [self._group(f"{hidden:,} libraries and others", folds, folded=True)]
            if children := self._paged(members[kind, None]) + folds:
                yield kind, self._group(title, children, folded=False, paged=True)

    def _group(self, title: str, children: list[Branch], folded: bool, paged: bool = False) -> Branch:
        rows = np.unique(np.concatenate([child.rows for child in children]))
        group = Branch(title, children[0].colour, rows[np.argsort(self._times[rows], kind="stable")], folded=folded)
        self._adopt(group, children, paged)
        return group

    def _paged(self, branches: list[Branch]) -> list[Branch]:
        pages = ((start, branches[start : start + _PAGE]) for start in range(_PAGE, len(branches), _PAGE))
        return branches[:_PAGE] + [
            self._group(f"{start + 1:,} to {start + len(page):,}", page, folded=True) for start, page in pages
        ]

    def _adopt(self, parent: Branch, children: list[Branch], paged: bool = False) -> None:
        parent.children = children if paged else self._paged(children)
        for position, child in enumerate(parent.children):
            child.parent, child.position = parent, position
