"""The case of one trace. Each change is on the disk, and in the log, before its method returns."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from c2sr.case import chains, database
from c2sr.case.database import LogEntry, Transaction
from c2sr.case.places import Places
from c2sr.case.plain import dumped, loaded
from c2sr.case.runs import Run, runs_in
from c2sr.errors import Error
from c2sr.lineage.values import Lineage
from c2sr.text import count
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

if TYPE_CHECKING:
    from c2sr.index.library import Library

KINDS = ("bookmark", "note", "tag", "scene", "finding", "figure")
MAX_TEXT_CHARACTERS, MAX_TITLE_CHARACTERS, MAX_EVENTS = 100_000, 500, 10_000
_LOGGED_CHARACTERS = 200


@dataclass(frozen=True)
class Item:
    number: int
    kind: str  # bookmark, note, tag, scene, finding or figure
    title: str = ""  # a tag's word, or a scene's name
    text: str = ""
    events: list[int] = field(default_factory=list)
    begin: int | None = None  # these three are a scene's
    end: int | None = None
    command: list[str] | None = None
    author: str = ""
    time_ns: int = 0  # when it was last changed
    lineage: Lineage | None = None  # these two are a figure's
    is_part: bool = False  # it is one path of a larger answer

    @property
    def label(self) -> str:
        return f"{self.kind} {self.number}"

    @property
    def heading(self) -> str:
        """A figure without a title goes by its question."""
        if self.title or self.lineage is None:
            return self.title
        return f"{'From' if self.lineage.forward else 'To'} {self.lineage.subject}" + ", one path" * self.is_part


@dataclass(frozen=True)
class Details:
    number: str = ""
    examiner: str = ""
    summary: str = ""


def _check_text(text: str, most: int, what: str) -> None:
    if not isinstance(text, str) or len(text) > most:
        raise Error(f"{what} is a text of at most {most:,} characters")


def _no_library() -> "Library":
    raise Error("this case was opened without its trace's events, so nothing can cite them")


class Case:
    """Nothing is made on the disk before the first change. Its methods raise Error."""

    def __init__(self, trace: Trace, library: "Callable[[], Library]" = _no_library) -> None:
        """`library` is only asked for once an item cites an event."""
        self._trace, self._places, self._library = trace, Places(trace), library
        self._folder: str | None = None
        self._is_writable = False

    @property
    def folder(self) -> str | None:
        """None while there is no case."""
        self._folder = self._folder if self._folder and os.path.isdir(self._folder) else self._places.find()
        return self._folder

    def _writable_folder(self) -> str:
        if not (self._is_writable and self._folder and os.path.isdir(self._folder)):
            self._folder, self._is_writable = self._places.writable(), True
        return self._folder

    def _writing(self) -> AbstractContextManager[Transaction]:
        return database.transaction(self._writable_folder(), write=True)

    def items(self, kind: str | None = None) -> list[Item]:
        if (folder := self.folder) is None:
            return []
        with database.transaction(folder) as stored:
            return [item for item in _items(stored) if kind in (None, item.kind)]

    def _checked(self, item: Item, others: list[Item]) -> Item:
        _check_text(item.title, MAX_TITLE_CHARACTERS, "a title, a tag or a name")
        _check_text(item.text, MAX_TEXT_CHARACTERS, "a note")
        if item.kind in ("tag", "scene", "finding") and not item.title.strip():
            raise Error(f"a {item.kind} needs a {'title' if item.kind == 'finding' else 'name'}")
        if item.kind == "note" and not item.text.strip():
            raise Error("a note needs a text")
        if item.kind in ("bookmark", "tag") and not item.events:
            raise Error(f"a {item.kind} needs an event")
        if item.kind == "scene" and any(o.kind == "scene" and o.title == item.title for o in others):
            raise Error(f"the case has a scene named {item.title} already")
        if flaw := _figures_flaw(item):
            raise Error(f"this makes no figure: {flaw}")
        return replace(item, author=database.who(), time_ns=time.time_ns())

    def _events(self, events: Sequence[int | None]) -> list[int]:
        if len(events) > MAX_EVENTS:
            raise Error(f"one item may cite {MAX_EVENTS:,} events at most")
        found = [id for id in dict.fromkeys(events) if id is not None]
        for id in found:
            if type(id) is not int:
                raise Error(f"an event is given by its id, and {id!r} is none")
            self._library().model.event(id)
        return found

    @property
    def beside(self) -> str:
        return self._places.beside

    def add(self, item: Item) -> Item:
        """Its number, author and time are set here."""
        if item.kind not in KINDS:
            raise Error(f"an item is a {', '.join(KINDS[:-1])} or {KINDS[-1]}")
        item = replace(item, events=self._events([item.begin, item.end] if item.kind == "scene" else item.events))
        self._checked(item, [])  # before a case is begun for nothing
        with self._writing() as stored:
            item = self._checked(item, _items(stored) if item.kind == "scene" else [])
            number = stored.execute("INSERT INTO items (value) VALUES (?)", (dumped(item),)).lastrowid
            item = replace(item, number=number or 0)
            stored.log(f"added {item.label}" + f", on {_cited(item.events)}" * bool(item.events))
        return item

    def bookmark(self, event: int, title: str = "") -> Item:
        return self.add(Item(0, "bookmark", title, events=[event]))

    def note(self, text: str, events: Sequence[int] = ()) -> Item:
        return self.add(Item(0, "note", text=text, events=list(events)))

    def tag(self, name: str, events: Sequence[int]) -> Item:
        return self.add(Item(0, "tag", name, events=list(events)))

    def finding(self, title: str, text: str = "", events: Sequence[int] = ()) -> Item:
        return self.add(Item(0, "finding", title, text, list(events)))

    def scene(
        self, name: str, begin: int | None = None, end: int | None = None, command: Sequence[str] | None = None
    ) -> Item:
        if isinstance(command, str):
            raise Error("the command is a list of words, such as ['curl', '-s', url]")
        words = [os.fsdecode(word) for word in command] if command else None
        return self.add(Item(0, "scene", name, "", [], begin, end, words))

    def figure(self, lineage: Lineage, title: str = "", *, to: int | None = None) -> Item:
        """Keeps an answer for the report, or only its path to the node `to`."""
        path = chains.to_keep(chains.path_to(lineage, to))
        is_part = len(path.nodes) < len(lineage.nodes)
        return self.add(Item(0, "figure", title, events=chains.events_of(path), lineage=path, is_part=is_part))

    def chain_scene(self, lineage: Lineage, name: str, *, to: int | None = None) -> Item:
        """Names the scene that runs from an answer's first call to its last, or those of its path to the node `to`."""
        return self.scene(name, *chains.scene_of(self._library(), chains.path_to(lineage, to)))

    def named_scene(self, name: str) -> Item:
        scenes = self.items("scene")
        if (found := next((scene for scene in scenes if scene.title == name), None)) is None:
            raise Error(f"the case has no scene named {name}; it has {', '.join(s.title for s in scenes) or 'none'}")
        return found

    def _changing(self, number: int) -> AbstractContextManager[Transaction]:
        if self.folder is None:
            raise Error(f"this trace has no case yet, and so no item {number}")
        return self._writing()

    def _existing(self, stored: Transaction, number: int) -> Item:
        if (item := next((item for item in _items(stored) if item.number == number), None)) is None:
            raise Error(f"the case has no item {number}")
        return item

    def edit(
        self, number: int, *, title: str | None = None, text: str | None = None, events: Sequence[int] | None = None
    ) -> Item:
        cited = None if events is None else self._events(events)
        with self._changing(number) as stored:
            old = self._existing(stored, number)
            new = replace(old, title=old.title if title is None else title, text=old.text if text is None else text)
            keeps_events = cited is None or old.kind in ("scene", "figure")
            if (new := replace(new, events=old.events if keeps_events else cited or [])) == old:
                return old
            new = self._checked(new, [item for item in _items(stored) if item.number != number])
            stored.execute("UPDATE items SET value = ? WHERE number = ?", (dumped(new), number))
            stored.log(f"edited {new.label}", unless_last=True)
        return new

    def remove(self, number: int) -> None:
        """It stays in the file, and the log says what it was."""
        with self._changing(number) as stored:
            item = self._existing(stored, number)
            stored.execute("UPDATE items SET removed = 1 WHERE number = ?", (number,))
            said = (item.title or item.text)[:_LOGGED_CHARACTERS]
            stored.log(f"removed {item.label}" + f": {said}" * bool(said))

    def details(self) -> Details:
        if (folder := self.folder) is None:
            return Details()
        with database.transaction(folder) as stored:
            return loaded(Details, dumped(stored.facts().get("details", {})))

    def set_details(
        self, *, number: str | None = None, examiner: str | None = None, summary: str | None = None
    ) -> None:
        given = {"number": number, "examiner": examiner, "summary": summary}
        before = self.details()
        changes = {name: text for name, text in given.items() if text is not None and text != getattr(before, name)}
        for name, text in changes.items():
            _check_text(text, MAX_TEXT_CHARACTERS if name == "summary" else MAX_TITLE_CHARACTERS, f"the {name}")
        if changes:
            with self._writing() as stored:
                now = loaded(Details, dumped(stored.facts().get("details", {})))
                stored.set_facts(details=vars(replace(now, **changes)))
                stored.log("edited the case's number, examiner or summary", unless_last=True)

    def runs(self) -> list[Run]:
        """Each reconstruction, with its attempts."""
        if (folder := self.folder) is None:
            return []
        with database.transaction(folder) as stored:
            return runs_in(stored)

    def log(self) -> list[LogEntry]:
        if (folder := self.folder) is None:
            return []
        with database.transaction(folder) as stored:
            return list(stored.entries())

    def _log(self, what: str) -> None:
        with self._writing() as stored:
            stored.log(what)

    def pack(self, path: str | os.PathLike[str], *, force: bool = False, progress: Progress = lambda _: None) -> None:
        """With the trace, into one file."""
        from c2sr.case.packs import pack

        pack(self._trace, self._writable_folder(), os.fspath(path), force, progress)


def _items(stored: Transaction) -> list[Item]:
    rows = stored.execute("SELECT number, value FROM items WHERE NOT removed ORDER BY number")
    items = [loaded(Item, value, number=number) for number, value in rows]
    for item in items:
        if flaw := _figures_flaw(item):
            raise ValueError(f"item {item.number} is no figure: {flaw}")
    return items


def _figures_flaw(item: Item) -> str | None:
    if (item.kind == "figure") != (item.lineage is not None):
        return "a figure has a lineage, and no other item does"
    return chains.flaw_of(item.lineage) if item.lineage else None


def _cited(events: list[int]) -> str:
    return f"event {events[0]}" if len(events) == 1 else count(len(events), "event")


def log_deed(case: Case, what: str, begin: bool = True) -> str | None:
    """Returns why it could not be logged. Unless `begin`, it is only logged in a case that exists."""
    try:
        if begin or case.folder:
            case._log(what)
    except Error as error:
        return f"this is not in the case's log: {error}"
    return None
