"""Processes and resources as trees, with the noise folded away. The lists and the timeline both show them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from c2sr.gui import theme
from c2sr.index.order import Order, Ranks
from c2sr.index.skeleton import Skeleton
from c2sr.index.tables import CHANGED, Mark, ResourceRow
from c2sr.model.entities import Kind, Process, Resource
from c2sr.model.summary import ending_text
from c2sr.text import command_line, count, printable
from c2sr.trace.frames import Progress

_PAGE = 200  # any more children go into folded pages, which bounds what opening a branch costs
_MAX_DEPTH = 8
_OPEN_PROCESSES = 8
_LONG_LIST, _FEW = 30, 4
_LIMIT = 400
_TITLES = {Kind.SEQUENTIAL: "Sequential", Kind.RANDOM_ACCESS: "Random-access", Kind.TIMING: "Timing-dependent"}
_PROGRAM = re.compile(r"(/usr(/local)?)?/s?bin/")
_SYSTEM = re.compile(
    r"/(usr/(local/)?)?(lib(32|64)?|share)/|/sys/|/proc/(filesystems|mounts|meminfo|cpuinfo|stat|sys/)"
    r"|/etc/(ld\.so\.(cache|conf)|locale|ssl/(certs|openssl)|gnutls/|python3|fonts/|nsswitch|gai\.conf|host\.conf)"
)
_MET, _READ, _CHANGED = Mark.MET.value, Mark.READ.value, CHANGED.value

_Fold = tuple[str, str]  # what one, and what several, of the folded resources are called
_IDLE = ("pipe or idle stream", "pipes, idle streams")
_PROGRAMS = ("system program", "system programs")
_LIBRARIES = ("library or locale", "libraries, locales")
_LOOKED_AT = ("path not read", "paths not read")
_MISSING = ("failed lookup", "failed lookups")
_FOLDS = (_IDLE, _PROGRAMS, _LIBRARIES, _LOOKED_AT, _MISSING)


class Branch:
    """A process, a resource, or a group of them. With both, it is that process's use of that resource."""

    __slots__ = ("_children", "_title", "colour", "folded", "parent", "position", "process", "resource", "size")

    def __init__(
        self,
        colour: theme.Colour,
        size: int,
        title: str = "",
        resource: Resource | None = None,
        process: Process | None = None,
        folded: bool = False,
    ) -> None:
        self.colour, self.resource, self.process, self._title = colour, resource, process, title
        self.size = size  # about how many events must be looked at to find its own
        self.folded = folded  # at first
        self.parent: Branch | None = None
        self.position = 0  # among its parent's children
        self._children: list[Branch] | Callable[[], list[Branch]] = []

    @property
    def title(self) -> str:
        if self.resource:
            return printable(self.resource.title)
        return (
            f"{printable(self.process.image.name, _LIMIT)} {self.process.pid or '?'}" if self.process else self._title
        )

    @property
    def is_group(self) -> bool:
        return self.resource is None and self.process is None

    @property
    def has_children(self) -> bool:
        return bool(self._children)

    @property
    def children(self) -> list["Branch"]:
        if callable(self._children):
            self.adopt(self._children())
        assert isinstance(self._children, list)
        return self._children

    def adopt(self, children: "list[Branch] | Callable[[], list[Branch]]") -> None:
        """A function is called when the children are first needed."""
        self._children = children
        for position, child in enumerate(children if isinstance(children, list) else ()):
            child.parent, child.position = self, position

    def ancestors(self) -> Iterator["Branch"]:
        branch = self.parent
        while branch:
            yield branch
            branch = branch.parent

    def members(self) -> Iterator["Branch"]:
        """Itself, or what a group holds: all the way down, but without the resources under a process."""
        if not self.is_group:
            yield self
        for child in self._children if isinstance(self._children, list) and not self.resource else ():
            yield from child.members()


def _place(row: ResourceRow) -> tuple[_Fold | None, int]:
    """The fold that a resource goes into, if any, and its rank there. A changed file is never folded away."""
    if row.kind != Kind.RANDOM_ACCESS:
        return (_IDLE, 0) if row.rank > 1 else (None, row.rank)
    if row.marks & _CHANGED:
        return None, 0
    if not row.marks & _MET:
        return _MISSING, 0
    if _SYSTEM.match(row.name):
        return _LIBRARIES, 0
    if not row.marks & _READ:
        return _LOOKED_AT, 0
    if _PROGRAM.match(row.name):
        return _PROGRAMS, 0
    return None, 1 + row.name.startswith(("/etc/", "/proc/"))


def _group(title: str, children: list[Branch], folded: bool, paged: bool = False) -> Branch:
    group = Branch(children[0].colour, sum(child.size for child in children), title, folded=folded)
    group.adopt(children if paged else _paged(children))
    return group


def _paged(branches: list[Branch]) -> list[Branch]:
    """The first page lies open. With very many, the others are pages of pages."""
    step = _PAGE
    while len(branches) > step * _PAGE:
        step *= _PAGE
    pages = ((start, branches[start : start + step]) for start in range(_PAGE, len(branches), step))
    return branches[:_PAGE] + [_group(f"{at + 1:,} to {at + len(page):,}", page, folded=True) for at, page in pages]


def _folder_of(names: list[str]) -> str:
    """The deepest that holds them all, with its last slash."""
    first, last = min(names), max(names)
    same = next((at for at, (one, other) in enumerate(zip(first, last, strict=False)) if one != other), len(first))
    return first[: first.rfind("/", 0, same) + 1]


def _by_folder(files: list[Branch], noun: str, depth: int = 0) -> list[Branch]:
    """A long list of files becomes a tree of their folders."""
    if len(files) <= _LONG_LIST or depth == _MAX_DEPTH:
        return files
    names = [branch.resource.name for branch in files if branch.resource]
    start, parts = len(_folder_of(names)), defaultdict[str, list[int]](list)
    for at, name in enumerate(names):
        parts[name[start : name.find("/", start) + 1]].append(at)
    found: list[Branch] = []
    for part, places in parts.items():
        members = [files[at] for at in places]
        if len(members) < _FEW or (not part and (depth or len(members) <= _LONG_LIST)):
            found += members
        else:
            title = f"{printable(_folder_of([names[at] for at in places])[:-1] or '/')} ({len(members):,}{noun})"
            found.append(_group(title, _by_folder(members, noun, depth + 1) if part else members, folded=True))
    return found


class Outline:
    def __init__(self, model: Skeleton, order: Callable[[], Order]) -> None:
        """`order` is asked for as late as can be, since another thread may still be making it."""
        self._model, self._rows = model, model.index.tables.resources
        self._places = [_place(row) for row in self._rows]
        self.of_resource = [
            Branch(theme.KINDS[resource.kind], row.events, resource=resource)
            for resource, row in zip(model.resources, self._rows, strict=True)
        ]
        self.kinds = dict(self._kinds(self.of_resource))
        self.resources = Branch(theme.TEXT, 0, "Resources")
        self.resources.adopt(list(self.kinds.values()))
        self._order = order()
        self.processes, self.of_process = self._process_tree(None)

    def detail(self, branch: Branch) -> str:
        if branch.resource:
            return self._rows[branch.resource.index].summary
        process = branch.process
        return f"{ending_text(process)} · {printable(command_line(process.image.argv), _LIMIT)}" if process else ""

    def is_folded_away(self, resource: Resource) -> bool:
        return self._places[resource.index][0] is not None

    def ranks(self, branch: Branch) -> Ranks:
        """Of its events. The time that this takes follows its `size`."""
        order, columns = self._order, self._model.columns
        if branch.is_group and branch.size == len(columns) and not branch.parent:
            return np.arange(len(columns), dtype=np.int32)
        members = list(branch.members()) if branch.is_group else [branch]
        resources = [member.resource.index for member in members if member.resource]
        processes = sorted({member.process.index for member in members if member.process})
        if not resources:
            return order.of_processes(processes) if len(processes) != 1 else order.of_process(processes[0])
        ranks = order.of_resources(resources) if len(resources) > 1 else order.of_resource(resources[0])
        return ranks[columns.process[order.rows[ranks]] == processes[0]] if processes else ranks

    def by_process(self, progress: Progress) -> tuple[Branch, list[Branch]]:
        """The process tree with each process's resources under it, and its branch for each process."""
        columns, uses = self._model.columns, []
        for process in self._model.processes:
            progress(process.index / len(self._model.processes))
            rows = self._order.rows[self._order.of_process(process.index)]
            used = np.unique(np.concatenate([np.unique(column[rows]) for column in (columns.resource, columns.source)]))
            uses.append(used[used >= 0])
        return self._process_tree(uses)

    def _process_tree(self, uses: list[np.ndarray] | None) -> tuple[Branch, list[Branch]]:
        root, branches = Branch(theme.PROCESS, len(self._model.events), "Processes"), []
        children: dict[Branch, list[Branch]] = defaultdict(list)
        under: dict[Process | None, tuple[Branch, int]] = {None: (root, 0)}
        for process in self._model.processes:
            parent, depth = under[process.parent]
            branches.append(
                branch := Branch(theme.PROCESS, len(self._order.of_process(process.index)), process=process)
            )
            if uses is None:
                under[process] = (branch, depth + 1) if depth < _MAX_DEPTH else (parent, depth)
            else:
                under[process] = root, 0
                branch.folded = len(uses) > _OPEN_PROCESSES
                self._list_uses(branch, uses[process.index])
            children[parent].append(branch)
        for parent, listed in children.items():
            parent.adopt(_paged(listed))
        return root, branches

    def _list_uses(self, branch: Branch, used: np.ndarray) -> None:
        def make() -> list[Branch]:
            whole = (self.of_resource[index] for index in used.tolist())
            own = [Branch(each.colour, each.size, resource=each.resource, process=branch.process) for each in whole]
            kinds = dict(self._kinds(own))
            if len(clocks := kinds[Kind.TIMING].children if Kind.TIMING in kinds else []) > 1:
                kinds[Kind.TIMING].adopt([_group("clocks, randomness", clocks, folded=True)])
            return [child for kind in kinds.values() for child in kind.children]

        if len(used) > _PAGE * _PAGE // 8:
            branch.adopt(make())  # too slow for the UI thread
        elif len(used):
            branch.adopt(make)

    def _kinds(self, branches: Iterable[Branch]) -> Iterator[tuple[Kind, Branch]]:
        members: dict[tuple[Kind, tuple[_Fold | None, int]], list[Branch]] = defaultdict(list)
        for branch in branches:
            if resource := branch.resource:
                members[resource.kind, self._places[resource.index]].append(branch)

        def listed(kind: Kind, fold: _Fold | None, rank: int) -> list[Branch]:
            noun = " changed" * ((fold, rank) == (None, 0))
            own = members[kind, (fold, rank)]
            return _by_folder(own, noun) if kind == Kind.RANDOM_ACCESS else own

        for kind, title in _TITLES.items():
            sizes = {fold: len(members[kind, (fold, 0)]) for fold in _FOLDS}
            folds = [
                _group(count(size, *fold), listed(kind, fold, 0), folded=True) for fold, size in sizes.items() if size
            ]
            if len(folds) > 1:
                folds = [_group(f"{sum(sizes.values()):,} libraries and others", folds, folded=True)]
            if children := _paged([branch for rank in range(3) for branch in listed(kind, None, rank)]) + folds:
                yield kind, _group(title, children, folded=False, paged=True)
