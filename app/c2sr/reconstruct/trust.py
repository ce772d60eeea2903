"""Makes the program trust the stage's authority, by adding it on the stage to the trust files that the program read."""

import json
import posixpath
import re
from functools import cached_property

from c2sr.model.content import Content
from c2sr.model.entities import Event, Image
from c2sr.model.tree import walk
from c2sr.reconstruct.authority import Authority, hashed_name
from c2sr.reconstruct.lifting import Lifting
from c2sr.reconstruct.scene import Scene
from c2sr.syscalls.table import Family
from c2sr.text import decode, encode

CERTIFICATE = b"/etc/ssl/c2sr-stage-authority.pem"
POLICIES = b"/etc/firefox/policies/policies.json"
_NODE_VARIABLE = b"NODE_EXTRA_CA_CERTS="
_HASHED = re.compile(rb"(.*/)[0-9a-f]{8}\.\d+")
_BUNDLE_END = re.compile(rb"\n-----END (TRUSTED )?CERTIFICATE-----\s*(#[^\n]*\s*)?$")
_TAIL_BYTES, _MAX_BUNDLE_BYTES = 256, 16 << 20


def _is_firefox(image: Image) -> bool:
    return image.name.startswith("firefox")


def _content(event: Event) -> Content | None:
    history = event.node.history if event.node else None
    found = history.at(event.id, before=True) if history else None
    return found if found and found.complete and found.size <= _MAX_BUNDLE_BYTES else None


class Trust:
    """Follows from the recording alone, so that a verdict knows it too."""

    def __init__(self, scene: Scene, lifting: Lifting) -> None:
        self._scene = scene
        talks = (talk for resource in scene.model.resources for talk in resource.conversations if not talk.serving)
        ours = (talk for talk in talks if talk.opened and scene.includes(talk.opened))
        lifted = (
            lifting.of(talk)
            for talk in ours
            if scene.command or not (talk.other_end and scene.includes(talk.other_end))
        )
        clients = {call.event.image for each in lifted if each and each.tls for call in each.calls[:1]}
        self.extended: set[bytes] = set()  # bundles that get one certificate more
        self.added: set[bytes] = set()  # files that hold only that
        self.env: list[bytes] = []
        self._policies: object = {}
        self._has_firefox = any(map(_is_firefox, clients))
        seen: set[str] = set()
        for event in scene.task if clients else ():
            if event.image in clients and event.resource:
                self._note_lookup(event)
                if event.family in (Family.READ, Family.MAP) and event.resource.name not in seen:
                    seen.add(event.resource.name)
                    self._note_read(event, encode(event.resource.name))
        nodes = [image for image in clients if image.name in ("node", "nodejs")]
        if any(not any(word.startswith(_NODE_VARIABLE) for word in image.env) for image in nodes):
            self.env.append(_NODE_VARIABLE + CERTIFICATE)
        if self.env or self._has_firefox:
            self.added.add(self._resolved(CERTIFICATE))
        self._paths = self.extended | self.added | ({self._resolved(POLICIES)} if self._has_firefox else set())

    def _resolved(self, path: bytes) -> bytes:
        root = self._scene.model.root
        return walk(root, root, path, event=self._scene.origin).path

    def _note_lookup(self, event: Event) -> None:
        given = event.pointed("path") if event.family in (Family.STAT, Family.OPEN) else None
        if given and (found := _HASHED.fullmatch(given.rstrip(b"\0"))):
            folder = self._resolved(posixpath.join(event.image.folder, found[1]))
            self.added.add(posixpath.join(folder, encode(f"{hashed_name()}.0")))

    def _note_read(self, event: Event, path: bytes) -> None:
        if not _is_firefox(event.image):
            content = _content(event)
            if content and _BUNDLE_END.search(content.read(max(content.size - _TAIL_BYTES, 0))):
                self.extended.add(path)
        elif path.endswith(b"/policies.json") and (content := _content(event)):
            try:
                self._policies = json.loads(content.read())
            except (ValueError, RecursionError):
                self._policies = {}

    def covers(self, name: str) -> bool:
        """Whether the stage's file differs from the recorded one for this reason."""
        return encode(name) in self._paths

    def expects(self, name: str) -> bool:
        """Also the lookups that only the authority leads to."""
        return bool(self._paths) and (self.covers(name) or posixpath.basename(name).startswith(f"{hashed_name()}."))

    @cached_property
    def authority(self) -> Authority:
        model = self._scene.model
        return Authority(model.header.started, model.events[-1].time)

    def _policy_text(self) -> bytes:
        """The recorded policies, since the first file that Firefox finds hides any other."""
        root = self._policies if isinstance(self._policies, dict) else {}
        inner = root
        for key in ("policies", "Certificates"):
            inner[key] = inner[key] if isinstance(inner.get(key), dict) else {}
            inner = inner[key]
        others = inner["Install"] if isinstance(inner.get("Install"), list) else []
        inner["Install"] = [decode(CERTIFICATE), *(path for path in others if path != decode(CERTIFICATE))]
        return json.dumps(root).encode()

    def files(self) -> dict[bytes, bytes]:
        """What the stage holds in place of the recorded files, or beside them."""
        made = dict.fromkeys(self.added, self.authority.pem)
        return made | ({self._resolved(POLICIES): self._policy_text()} if self._has_firefox else {})
