"""Answers about files, wherever the stage's copy alone would tell the program something that is not recorded."""

import errno
import stat
from collections import deque

from c2sr.model.contents import held
from c2sr.model.entities import Description, Event, Kind, Medium
from c2sr.model.files import is_generated
from c2sr.model.tree import Listing, Node
from c2sr.reconstruct.answer import PROCEED, Answer, give, refuse
from c2sr.reconstruct.pairing import Pairing
from c2sr.reconstruct.script import Script, is_supplied, verb_of
from c2sr.reconstruct.stage import Stage
from c2sr.syscalls.structs import STAT_BYTES, FolderEntry, Stat
from c2sr.syscalls.table import Family
from c2sr.text import encode


class FileAnswers:
    def __init__(self, script: Script, pairing: Pairing, stage: Stage) -> None:
        self._script, self._scene, self._pairing, self._stage = script, script.scene, pairing, stage
        self._reading: dict[Description, tuple[deque[FolderEntry], Listing] | None] = {}
        self._listed: set[Listing] = set()
        self._versions: dict[Description, Event] = {}

    def read(self, event: Event, offset: int, length: int) -> Answer:
        """Of a file that is guarded, or in /proc."""
        node = event.source_node if event.family == Family.TRANSFER else event.node
        if node is None or node.history is None:
            return PROCEED
        if node.history.generated and (answer := self._read_generated(event, length)):
            return answer
        staged = self._stage.by_inode(node.identity)
        if staged is None or staged.content is None:
            return PROCEED
        if staged.open_ended and offset >= staged.content.size and not node.history.modified:
            return refuse(errno.EIO)
        unknown = staged.content.unknown(max(offset, 0), offset + length)
        return refuse(errno.EIO) if any(node.history.current.unknown(*span) for span in unknown) else PROCEED

    def _read_generated(self, event: Event, length: int) -> Answer | None:
        """Such a file differs each time, so each reading gets what the recorded one got."""
        description = event.description
        if not (description and event.resource and event.has("buffer")) or self._script.supplies(event.resource.name):
            return None
        offset, recorded = event.value("offset", description.position), self._pairing.find(event)
        if recorded and recorded.result and recorded.result < 0:
            return give(event, recorded.result)
        if recorded and recorded.data and recorded.offset == offset and recorded.data.size <= length:
            self._versions[description] = recorded
            return give(event, recorded.data.size, buffer=recorded.data.head())
        recorded = self._versions.get(description, recorded)
        if recorded is None or recorded.node is None or recorded.node.history is None:
            return None
        self._versions[description], history = recorded, recorded.node.history
        content = history.at(recorded.id)
        data = content.slice(offset, max(offset, min(offset + length, content.size))).head()
        if not data and (history.open_ended or offset < content.size):
            return refuse(errno.EIO)
        return give(event, len(data), buffer=data)

    def is_edited(self, event: Event) -> bool:
        """Whether the analyst has put a file at the call's path, of which the recording then says nothing."""
        staged = self._stage.by_path(event.place.path) if event.place else None
        return staged is not None and staged.edited

    def use(self, event: Event) -> Answer:
        """An execve, open or readlink must not take a stand-in for the real thing."""
        path = event.place.path if event.place else b""
        likely = self._stage.by_path(path)
        if event.family != Family.EXEC and not (likely and likely.stands_in):
            return PROCEED
        staged = self._stage.at(path)
        if staged is None or not staged.guarded:
            return PROCEED
        if event.family == Family.EXEC:
            history = event.node.history if event.node else None
            return PROCEED if history and history.modified and history.current.complete else refuse(errno.EIO)
        is_no_file = staged.node is not None and staged.node.type not in (0, stat.S_IFREG)
        uses_it = event.family == Family.OPEN or verb_of(event) == "readlink"
        return refuse(errno.ENXIO) if is_no_file and uses_it else PROCEED

    def list_folder(self, event: Event) -> Answer:
        """File systems differ in the order of a folder's names, so the recorded order is repeated."""
        description = event.description
        if description is None or event.resource is None or event.node is None or is_supplied(event.resource.name):
            return PROCEED
        path = encode(event.resource.name)
        resource = self._scene.model.find_resource(self._pairing.name_of(event.resource))
        folders = [node for _, node in resource.nodes] if resource else []
        if description.listing is None:
            chosen = self._choose_listing(path, folders) if event.call.name == "getdents64" else None
            self._reading[description] = (deque(chosen.entries), chosen) if chosen else None
        reading = self._reading.get(description)
        if reading is None:
            staged = self._stage.at(path)
            known = staged is None or self._scene.borrowed or (staged.node is not None and staged.node.knows_all_names)
            return PROCEED if known else refuse(errno.EACCES)
        entries, listing = reading
        data = b""
        while entries and len(data) + len(entries[0].packed) <= event.value("size"):
            data += entries.popleft().packed
        if not data and (entries or not listing.complete):
            return give(event, -errno.EINVAL) if entries else refuse(errno.EACCES)
        return give(event, len(data), entries=data)

    def _choose_listing(self, path: bytes, folders: list[Node]) -> Listing | None:
        present = self._stage.names_in(path)

        def fits(listing: Listing) -> bool:
            names = {entry.name for entry in listing.entries} - {b".", b".."}
            return is_generated(path + b"/") or (names == present if listing.complete else names <= present)

        fitting = [listing for folder in folders for listing in folder.listings if fits(listing)]
        chosen = min(fitting, key=lambda each: (each in self._listed, each.event < self._scene.origin), default=None)
        if chosen:
            self._listed.add(chosen)
        return chosen

    def amend_stat(self, event: Event) -> Answer:
        """A stat tells of the stage's own inode, owner and times. The recorded ones take their place."""
        argument = "statx" if event.has("statx") else "stat"
        data = event.pointed(argument)
        if not data or event.resource is None or is_supplied(event.resource.name):
            return PROCEED
        if (put := self._stage.by_path(encode(event.resource.name))) and put.edited and put.status is None:
            return PROCEED
        real, name = Stat.unpack(data), self._pairing.name_of(event.resource)
        staged = self._stage.by_inode(real.identity)
        inherited = event.conversation is not None and event.conversation.medium == Medium.INHERITED
        stands_in = inherited or is_generated(encode(name)) or (staged is not None and staged.stands_in)

        def fits(status: Stat) -> bool:
            return stands_in or (status.type == real.type and (status.size == real.size or real.type != stat.S_IFREG))

        recorded = self._pairing.find(event)
        exact = (recorded.pointed("statx") or recorded.pointed("stat")) if recorded else None
        if exact and len(exact) == len(data) and fits(Stat.unpack(exact)):
            return give(event, 0, **{argument: exact})
        node = staged.node if staged else self._recorded_node(name)
        if node is None or not node.stats:
            return refuse(errno.EACCES) if staged and node and not (node.created or self._scene.borrowed) else PROCEED
        now = self._pairing.track(event).anchor.id
        _, status = min(node.stats, key=lambda item: (not fits(item[1]), abs(item[0] - now)))
        if not fits(status):
            status = real._replace(device=status.device, inode=status.inode, uid=status.uid, gid=status.gid)
        return give(event, 0, **{argument: status.pack() if len(data) == STAT_BYTES else status.pack_statx()})

    def _recorded_node(self, name: str) -> Node | None:
        resource = self._scene.model.find_resource(name)
        found = held(self._scene.model, resource) if resource and resource.kind == Kind.RANDOM_ACCESS else None
        return found.node if found else None
