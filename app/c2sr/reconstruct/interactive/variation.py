"""The recording as one interactive attempt has it: with the analyst's edits, and without what is supplied."""

import hashlib
import re

from c2sr.errors import Error
from c2sr.model.entities import Conversation
from c2sr.reconstruct import findings
from c2sr.reconstruct.interactive import http_text, tools
from c2sr.reconstruct.interactive.debugger import Debugger
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.interactive.responses import Responses
from c2sr.reconstruct.interactive.wrappers import wrapper_for
from c2sr.reconstruct.lifting import Lifted, Lifting
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.staging import Staging
from c2sr.sandbox.display import SOCKETS, check_display, local_number
from c2sr.text import count, decode, encode
from c2sr.trace.entries import Handled

TERMINAL_DEVICE = b"/dev/tty"
_X_SOCKET = re.compile(rf"unix:@?{re.escape(SOCKETS)}/X[0-9]+")
_X_OVER_TCP = re.compile(r"[^/]+:([0-9]{1,4})(?:\.[0-9]+)?")
_FIRST_X_PORT = 6000


class _EditedLifting(Lifting):
    def __init__(self, script: Script, edited: dict[Conversation, Lifted]) -> None:
        super().__init__(script.level, script.scene.model.keys, script.inherited)
        self._recorded, self._edited = script.lifting, edited

    def _lift(self, talks: list[Conversation], serving: bool) -> dict[Conversation, Lifted]:
        recorded = self._recorded.peer(talks[0].resource, serving) if talks else {}
        return {talk: self._edited.get(talk, lifted) for talk, lifted in recorded.items()}


class Variation:
    """Making one checks all that can be checked before the attempt."""

    def __init__(self, script: Script, staging: Staging, interaction: Interaction) -> None:
        self.interaction, self._scene = interaction, script.scene
        tools.pack(interaction.expose)
        self.staging = staging.copy()
        if interaction.under:
            for link, target in wrapper_for(list(interaction.under), 0).needs.items():
                self.staging.provide(link, target)
        self.edits: list[Handled] = []
        for path, content in interaction.files.items():
            self.edit_file(path, content)
        self.responses, self._replaced = Responses(script), set[object]()
        for is_body, edits in ((False, interaction.responses), (True, interaction.bodies)):
            for name, content in edits.items():
                self._edit_response(name, content, is_body)
        if interaction.terminal:
            self.staging.put(TERMINAL_DEVICE, b"")
        self.debugger = Debugger(self._scene, self.staging) if interaction.debugger else None
        self.display, self.socket = "", b""
        by_hand = self._supply_display() if interaction.display else frozenset[str]()
        self.script = script.varied(self.responses.exchanges, by_hand)
        self.script.is_debugged = interaction.debugger
        self.script.is_restarted = bool(self.debugger and self.debugger.command)
        self.script.lifting = _EditedLifting(script, self.responses.lifted)

    def _note(self, what: str, content: bytes, resource: str, event: int = 0) -> None:
        text = f"the analyst {what} ({count(len(content), 'byte')}, SHA-256 {hashlib.sha256(content).hexdigest()})"
        self.edits.append(Handled(findings.ALTERED, text, resource, event))

    def _edit_response(self, name: int | str, content: bytes, is_body: bool) -> None:
        response = self.responses.find(name)
        if response.identity in self._replaced:
            raise Error(f"{response.title} is edited twice")
        self._replaced.add(response.identity)
        is_body &= response.at is not None
        whole = http_text.with_body(response.whole.head(), response.at or 0, content) if is_body else content
        if whole is None:
            raise Error(f"{response.title} is no HTTP response with a body; replace the whole response")
        response.put(whole)
        resource = response.event.messages[0].conversation.resource.name
        self._note(f"replaced {'the body of ' * is_body}{response.title}", content, resource, response.event.id)

    def edit_file(self, path: str, content: bytes) -> None:
        name = decode(self.staging.real_path(encode(path)))
        was_there = encode(name) in self.staging.by_path
        resource = self._scene.model.find_resource(name)
        made = (node.created for _, node in resource.nodes) if resource and not was_there else ()
        if event := next((e for e in made if e >= self._scene.origin and self._is_the_tasks(e)), None):
            raise Error(f"the task makes {name} itself, at event {event}; edit what it is made from")
        self.staging.put(encode(name), content)
        self._note(f"{'replaced' if was_there else 'added'} the file {name}", content, name)

    def _is_the_tasks(self, event: int) -> bool:
        return bool(event) and self._scene.includes(self._scene.model.event(event))

    def _supply_display(self) -> frozenset[str]:
        """The new server takes the recorded display's number, so that the program looks where it did."""
        check_display()
        scene = self._scene
        recorded = next((decode(each[8:]) for each in scene.start.image.env if each.startswith(b"DISPLAY=")), "")
        number = local_number(recorded)
        self.display = f"DISPLAY={recorded if number is not None else ':0'}"
        path = f"{SOCKETS}/X{number or 0}"
        self.socket = self.staging.real_path(encode(path))
        self.staging.put(self.socket, b"")
        names = {f"unix:{path}", f"unix:@{path}", f"unix:{decode(self.socket)}"}
        remote = _X_OVER_TCP.fullmatch(recorded) if number is None else None
        over_tcp = re.compile(rf"tcp:.+:{_FIRST_X_PORT + int(remote[1])}") if remote else _X_SOCKET
        names |= {r.name for r in scene.model.resources if _X_SOCKET.fullmatch(r.name) or over_tcp.fullmatch(r.name)}
        for role, event in (("SBEGIN", scene.begin), ("SEND", scene.end)):
            if event.resource and event.resource.name in names:
                raise Error(f"{role} is on the X connection, which is not matched under a nested X server")
        return frozenset(names)
