"""Every run of bytes that a trace stores, and the texts that they make up when calls are put in a row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain, pairwise

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Medium, Message
from c2sr.model.layers import peel
from c2sr.model.model import Model
from c2sr.model.restoring import pairs
from c2sr.model.tree import Node
from c2sr.protocols.tls_hellos import START_BYTES
from c2sr.secrets.shapes import merged
from c2sr.syscalls.table import Family
from c2sr.text import decode, encode
from c2sr.trace.entries import Entry, Header, Heard, Left, Plaintext, Restored, Running, Snapshot, TlsKeys
from c2sr.trace.logged import CUT_MARK
from c2sr.trace.records import Part, Record
from c2sr.transform.drafts import Draft, Stored, stored_size
from c2sr.transform.layout import Layout, seams
from c2sr.transform.shadow import edges
from c2sr.transform.unsealing import with_data

Put = Callable[[bytes, list[tuple[int, int]]], None]  # gets the new bytes, and the ranges that are removed
_STRUCTURES = (Part.STAT, Part.OFFSET, Part.REASON, Part.SPACE, Part.REMOVED, Part.SEEN, Part.UNTIL)
_MAX_SEAM_BYTES = 128 << 20
_STARTS = (("Header", "command"), ("Running", "argv"), ("Running", "env"))
_NO_TEXT = {"chunks", "status", "terminal", "kind", "medium", "parent", "operation"}
_SYSTEM = re.compile(
    r"(/usr(/local)?)?/(lib\w*|s?bin|include|share/(locale|zoneinfo|perl\w*|fonts|icons|ca-certificates|mime|nodejs))/"
    r"|/etc/(ssl/(certs/|openssl\.cnf)|gnutls/config|ld\.so\.cache|locale)"
    r"|.*/lib/(python[0-9.]*|node_modules)/|.*\.(so[.0-9]*|pyc)$"
)
_NAMES = {
    "argv": "the arguments",
    "env": "the environment",
    "path": "a path",
    "old": "a path",
    "entries": "a folder's names",
}


@dataclass(eq=False)
class Cell:
    key: tuple[Hashable, ...]  # the same in a redacted copy
    load: Callable[[], bytes]
    put: Put | None  # None for a call's bytes that are stored in another cell
    where: str
    event: int | None = None
    resource: str | None = None
    has_holes: bool = True  # or else a marker takes the place of what is removed
    is_path: bool = False
    cuts: Sequence[int] = ()  # the offsets at which an imported log left the rest out

    @property
    def kind(self) -> Hashable:
        """data, plaintext, part, content, seam, stray or entry."""
        return self.key[0]


@dataclass(eq=False)
class Text:
    cells: list[Cell]
    is_system: bool = False  # a library or the like, in which only literals are looked for
    talk: tuple[Conversation, bool] | None = None  # of which it is one direction, after TLS
    ids: list[int] = field(default_factory=list)  # then, of its cells' events


def _name(event: Event) -> str | None:
    return event.resource.name if event.resource else None


def _space(node: Node) -> Hashable:
    return node.identity or node


def _with_removed(old: list[int], new: list[tuple[int, int]]) -> list[int]:
    return edges(merged([*pairs(old), *new]))


def _padded(content: Content) -> bytes:
    """With zeros for unknown bytes, which are no part of any secret."""
    data = bytearray(content.size)
    for offset, block in content.blocks():
        data[offset : offset + len(block)] = block
    return bytes(data)


class Cells:
    """`put` changes the draft. `sealed` and `limits` say what cannot be looked into."""

    def __init__(self, draft: Draft, model: Model) -> None:
        self._draft, self._model = draft, model
        self._places = {record.id: at for at, record in enumerate(draft.records)}
        self._plain = {each.call: at for at, each in enumerate(draft.entries) if isinstance(each, Plaintext)}
        self._files = {node.identity: (r.name, node) for r in model.resources for _, node in r.nodes if node.identity}
        self._made: dict[Hashable, Cell] = {}
        self._counts = Counter[object]()
        self.sealed: list[str] = []
        self.limits: list[str] = []
        self.lead: dict[
            Cell, int
        ] = {}  # how many first bytes show that a connection is TLS, and so lead to its plaintext
        self.layout = Layout[Cell]()

    def _put_data(self, id: int, index: int, data: bytes, removed: list[tuple[int, int]]) -> None:
        record = self._draft.records[self._places[id]]
        self._draft.records[self._places[id]] = with_data(
            record, index, data, _with_removed(record.removed(index), removed)
        )

    def _put_part(self, id: int, note: int | None, key: tuple[int, int], data: bytes, _: object) -> None:
        record = self._draft.records[self._places[id]]
        if note is None:
            record = replace(record, parts=record.parts | {key: data})
        else:
            record = replace(record, loaded=list(record.loaded))
            record.loaded[note] = replace(record.loaded[note], parts=record.loaded[note].parts | {key: data})
        self._draft.records[self._places[id]] = record

    def _put_entry(self, at: int, **values: object) -> None:
        if at < 0:
            self._draft.header = replace(self._draft.header, **values)  # type: ignore[arg-type]
        else:
            self._draft.entries[at] = replace(self._draft.entries[at], **values)  # type: ignore[arg-type]

    def data(self, event: Event, index: int = 0) -> Cell:
        """A call's bytes as they went."""
        if (key := ("data", event.id, index)) not in self._made:
            part, name = event.record.part(Part.DATA, index), event.resource.name if event.resource else None
            where = "read" if event.family in (Family.READ, Family.RECEIVE, Family.RANDOM) else "written"
            load = partial(bytes, part) if part else partial(_padded, event.data or Content())
            self._made[key] = Cell(
                key, load, partial(self._put_data, event.id, index) if part else None, where, event.id, name
            )
            self._made[key].cuts = (len(part),) if part and (Part.CUT, index) in event.record.parts else ()
            for node, offset in ((event.node, event.offset), (event.source_node, event.source_offset)):
                if node and node.history and event.data:
                    self.layout.add(self._made[key], _space(node), offset or 0, event.data.size)
        return self._made[key]

    def carried_by(self, event: Event) -> list[Cell]:
        """One for each message of a sendmmsg or a recvmmsg."""
        return [self.data(event, at) for at in sorted(at for tag, at in event.record.parts if tag == Part.DATA) or [0]]

    def _cuts_in(self, data: bytes) -> list[int]:
        return [mark.start() for mark in re.finditer(CUT_MARK, data)] if self._draft.header.imported else []

    def _event(self, id: int) -> Event | None:
        at = self._model.row_of(id)
        return next((each for each in self._model.events[at : at + 1] if each.id == id), None)

    def _of_loose_plaintext(self) -> Iterator[Text]:
        """Its connection's start is left out, as in a slice of a redacted trace."""
        groups: dict[object, list[Cell]] = defaultdict(list)
        for id in sorted(id for id in self._plain if ("plaintext", id) not in self._made):
            if cell := self.plaintext(id):
                groups[(event := self._event(id)) and event.conversation, cell.where].append(cell)
        self.limits += ["what TLS carried without its connection's start was searched, but not as HTTP"] * bool(groups)
        return map(Text, groups.values())

    def plaintext(self, id: int) -> Cell | None:
        if id in self._plain and (key := ("plaintext", id)) not in self._made:
            entry, event = self._draft.entries[self._plain[id]], self._event(id)
            assert isinstance(entry, Plaintext)

            def put(data: bytes, removed: list[tuple[int, int]]) -> None:
                self._put_entry(self._plain[id], data=data, removed=_with_removed(entry.removed, removed))

            wire = self.data(event) if event else Cell(key, bytes, None, "carried")
            self._made[key] = Cell(
                key, partial(bytes, entry.data), put, f"{wire.where} in TLS", wire.event, wire.resource
            )
        return self._made.get(("plaintext", id))

    def _carried(self, message: Message, talk: Conversation) -> Cell:
        """The plaintext of a connection that still has its keys. Only all of the call's ciphertext can go."""
        wire = self.data(message.event)

        def put(_: bytes, __: object) -> None:
            self._put_data(message.event.id, 0, bytes(size := len(wire.load())), [(0, size)])

        return Cell(
            ("plaintext", wire.event),
            partial(_padded, message.data),
            put,
            f"{wire.where} in TLS",
            wire.event,
            talk.resource.name,
        )

    def _of_talk(self, talk: Conversation) -> Iterator[Text]:
        layers = peel(talk, self._model.keys) if talk.medium == Medium.SOCKET and talk.messages else None
        if layers and layers.sealed and layers.cipher:
            self.sealed.append(f"conversation {talk.number} of {talk.resource.title} ({layers.sealed})")
        for sent in (False, True):
            own = [each for each in talk.messages if each.sent == sent]
            cells = [
                self.data(
                    m.event, next(at for at, each in enumerate(m.event.messages) if each is m) * m.event.has("messages")
                )
                for m in own
            ]
            for m, cell in zip(own, cells, strict=True):
                self.layout.add(
                    cell, talk.resource if talk.medium == Medium.PIPE else (talk, sent), m.position, m.data.size
                )
                if sent != talk.serving and talk.messages[0].event.id in self._model.keys.decrypted:
                    self.lead[cell] = max(START_BYTES - m.position, 0)
            taken = [(m, cell) for m, cell in zip(own, cells, strict=True) if not m.peeked]
            yield from (Text([cell]) for m, cell in zip(own, cells, strict=True) if m.peeked)
            is_clear = layers is not None and not layers.is_decrypted
            yield Text(
                [cell for _, cell in taken], False, (talk, sent) if is_clear else None, [m.event.id for m, _ in taken]
            )
            if layers and layers.is_decrypted:
                clear = [m for m in layers.clear.messages if m.sent == sent and not m.peeked]
                cells = [self.plaintext(m.event.id) or self._carried(m, talk) for m in clear]
                yield Text(cells, False, (talk, sent), [m.event.id for m in clear])

    def _is_system(self, name: str | None, event: Event | None = None) -> bool:
        history = event.node.history if event and event.node else None
        return bool(name and _SYSTEM.match(name)) and not (history and history.modified)

    def _of_files(self) -> Iterator[Text]:
        """What each process read of a file, and what all wrote into it: as it came, and as it lay."""
        groups: dict[object, list[Event]] = defaultdict(list)
        for event in self._model.events:
            if event.data and not event.messages and event.family not in (Family.LIST, Family.STORES):
                takes = event.family in (Family.READ, Family.RECEIVE, Family.RANDOM)
                if event.record.part(Part.DATA) or not self._is_system(_name(event), event):
                    groups[event.node or event.resource, event.process if takes else None].append(event)
        for events in groups.values():
            is_system = self._is_system(_name(events[0]), events[0])
            yield Text(list(map(self.data, events)), is_system)
            if any((a.offset or 0) > (b.offset or 0) for a, b in pairwise(events)):
                yield Text([self.data(each) for each in sorted(events, key=lambda each: each.offset or 0)], is_system)
            if len({event.process for event in events}) > 1:
                yield Text([self.data(each) for each in sorted(events, key=lambda each: each.process.index)], is_system)

    def _of_seams(self) -> Iterator[Text]:
        """A file may come to hold a secret that no call and no snapshot has whole."""
        nodes, total = {node: each.name for each in self._model.resources for _, node in each.nodes}, 0
        for node, name in nodes.items():
            for offset, content in seams(node.history) if node.history else ():
                if (total := total + content.size) > _MAX_SEAM_BYTES:
                    self.limits.append("files were rewritten in too many places to search all that they came to hold")
                    return
                cell = Cell(("seam", total), partial(_padded, content), None, "a file's content", None, name)
                self.layout.add(cell, _space(node), offset, content.size)
                yield Text([cell])

    def _lay_out(self, cell: Cell, entry: Stored, event: Event | None) -> None:
        if isinstance(entry, Snapshot):
            self.layout.add(cell, entry.stat.identity, entry.offset, entry.size)
        elif event and isinstance(entry, Restored):
            inner, spaces = 0, {_space(node) for node in (event.node, event.source_node) if node}
            for start, end in pairs(entry.ranges):
                for space in spaces:
                    self.layout.add(cell, space, start, end - start, inner)
                inner += end - start

    def _of_record(self, event: Event, record: Record, note: int | None) -> Iterator[Text]:
        names = {position: name for name, position in event.call.positions.items()} if note is None else {0: "path"}
        for key, data in record.parts.items():
            name = names.get(key[0], "")
            if key[0] == Part.DATA and ("data", event.id, key[1]) not in self._made:
                yield Text([self.data(event, key[1])])
            elif key[0] not in (Part.DATA, *_STRUCTURES) and name not in ("stat", "statx", "time"):
                where = f"{_NAMES.get(name, 'an argument')} in {event.call.name}"
                put, resource = (
                    partial(self._put_part, event.id, note, key),
                    event.resource.name if event.resource else None,
                )
                is_path = name in ("path", "old", "target") or key[0] == Part.OPEN_FILE
                self._made["part", event.id, note, key] = cell = Cell(
                    ("part", event.id, note, key), partial(bytes, data), put, where, event.id, resource, False, is_path
                )
                cell.cuts = self._cuts_in(data) if key[0] != Part.TEXT else ()
                yield Text([cell])

    def arguments(self, event: Event) -> list[Cell]:
        """An execve's, and its environment. `texts` must have been gone through."""
        keys = (("part", event.id, None, (event.call.positions.get(name), 0)) for name in ("argv", "env"))
        return [self._made[key] for key in keys if key in self._made]

    def is_of_a_start(self, cell: Cell) -> bool:
        """Whether it has a program's arguments or its environment."""
        if cell.kind == "entry":
            return cell.key[1:3] in _STARTS
        return cell.event is not None and cell in self.arguments(self._model.event(cell.event))

    def _event_of(self, entry: Entry) -> int | None:
        events = self._model.events
        if isinstance(entry, Header):
            return next((each.id for each in events if each.family == Family.EXEC or each.call.name == "attach"), None)
        if isinstance(entry, Running):
            return next((e.id for e in events if e.call.name == "attach" and e.value("process") == entry.pid), None)
        return None

    def _of_content(self, at: int, entry: Stored) -> Iterator[Text]:
        if not (size := stored_size(entry)) or (blob := self._draft.blob(entry.chunks, size)) is None:
            return
        id, events = getattr(entry, "event", 0), self._model.events
        event, name = events[min(self._model.row_of(id), len(events) - 1)] if events else None, None
        if event and isinstance(entry, Snapshot):
            own = (
                r.name
                for r, node in ((event.resource, event.node), (event.source, event.source_node), *event.loaded)
                if r and node and node.identity == entry.stat.identity
            )
            name = next(own, None) or self._files.get(entry.stat.identity, (None,))[0]
        elif not isinstance(entry, Snapshot):
            name = (
                entry.resource if isinstance(entry, Heard) else decode(entry.path) or (_name(event) if event else None)
            )

        def put(data: bytes, removed: list[tuple[int, int]]) -> None:
            if isinstance(entry, Left | Heard):  # these only confirm what the calls have
                self._put_entry(
                    at, size=0, chunks=[], **({"skipped": "it is redacted"} if isinstance(entry, Left) else {})
                )
            else:
                self._put_entry(
                    at, chunks=self._draft.store(Content.of(data)), removed=_with_removed(entry.removed, removed)
                )

        content, id = Content.of(blob), event.id if event else id
        cell = Cell(
            ("content", id, size, self._count(id, size)),
            content.read,
            put,
            "a file's snapshot",
            id if event else None,
            name,
        )
        self._lay_out(cell, entry, event)
        yield Text([cell], self._is_system(name) or content.head(4) == b"\x7fELF")

    def _of_strays(self) -> Iterator[Text]:
        """The chunks that no entry can use. A draft is written without them."""
        file, used = self._draft.parent.file, set(chain(*map(self._draft.usable_chunks, self._draft.entries)))
        for key in (key for key in file.chunks if key not in used):
            cell = Cell(("stray", key), partial(file.content, key), lambda *_: None, "content of no known file")
            yield Text([cell], cell.load().startswith(b"\x7fELF"))

    def _count(self, *key: object) -> int:
        self._counts[key] += 1
        return self._counts[key]

    def _of_entry(self, at: int, entry: Entry) -> Iterator[Text]:
        if isinstance(entry, Stored):
            yield from self._of_content(at, entry)
        kind = type(entry).__name__
        for each in fields(entry) if not isinstance(entry, Plaintext | TlsKeys | Snapshot) else ():
            value = getattr(entry, each.name)
            is_list = isinstance(value, list) and all(isinstance(word, bytes) for word in value)
            if value and each.name not in _NO_TEXT and (is_list or isinstance(value, bytes | str)):
                data = b"\0".join(value) if is_list else encode(value) if isinstance(value, str) else value

                def put(new: bytes, _: object, name: str = each.name, old: object = value) -> None:
                    same = new.split(b"\0") if isinstance(old, list) else decode(new) if isinstance(old, str) else new
                    self._put_entry(at, **{name: same})

                where = f"the {each.name} in the trace's {'header' if isinstance(entry, Header) else 'notes'}"
                key = "entry", kind, each.name, self._count(kind, each.name)
                yield Text(
                    [
                        Cell(
                            key,
                            partial(bytes, data),
                            put,
                            where,
                            self._event_of(entry) if key[1:3] in _STARTS else getattr(entry, "event", None),
                            None,
                            False,
                            each.name != "command",
                            self._cuts_in(data),
                        )
                    ]
                )

    def texts(self) -> list[Text]:
        """Only once."""
        found = [
            text
            for resource in self._model.resources
            for talk in resource.conversations
            for text in self._of_talk(talk)
        ]
        found += (*self._of_loose_plaintext(), *self._of_files())
        found += (*self._of_seams(), *self._of_strays())
        for event in self._model.events:
            found += self._of_record(event, event.record, None)
            found += (
                text for note, each in enumerate(event.record.loaded) for text in self._of_record(event, each, note)
            )
        found += (text for at, entry in enumerate(self._draft.entries) for text in self._of_entry(at, entry))
        return [text for text in (*found, *self._of_entry(-1, self._draft.header)) if text.cells]
