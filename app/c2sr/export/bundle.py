"""A bundle of STIX 2.1, written one object at a time."""

import json
import posixpath
import re
import time
import uuid
from typing import Any, BinaryIO

from c2sr.export.connections import Ip, ip_of
from c2sr.export.times import iso
from c2sr.model.tree import UNPLACED
from c2sr.text import printable

_NAMESPACE = uuid.UUID("00abedb4-aa42-466c-9c01-fed23315a9b7")  # of section 2.9
# The properties that an observable's id is made from. A process has none, and so gets a random one.
_IDENTIFYING = {
    "directory": ("path",),
    "domain-name": ("value",),
    "file": ("hashes", "name", "parent_directory_ref"),
    "ipv4-addr": ("value",),
    "ipv6-addr": ("value",),
    "network-traffic": ("start", "end", "src_ref", "dst_ref", "src_port", "dst_port", "protocols"),
    "url": ("value",),
}
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*")


def new_id(kind: str) -> str:
    return f"{kind}--{uuid.uuid4()}"


def is_domain(name: str) -> bool:
    return bool(_DOMAIN.fullmatch(name)) and ip_of(name) is None


def is_placed(path: str) -> bool:
    """A log may not tell the folder that a name was relative to."""
    return path.startswith("/") and not path.startswith(f"/{UNPLACED.decode()}")


def _given(properties: dict[str, Any]) -> dict[str, Any]:
    """STIX has neither null nor empty lists."""
    return {name: value for name, value in properties.items() if value not in (None, "", [], {})}


class Bundle:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._ids, self._now = file, set[str](), iso(time.time_ns())[:-4] + "Z"
        file.write(f'{{"type": "bundle", "id": "{new_id("bundle")}", "objects": ['.encode())

    def __len__(self) -> int:
        return len(self._ids)

    def put(self, id: str, **properties: Any) -> str:
        """An id that is there already is not written again."""
        if id not in self._ids:
            whole = {"type": id.partition("--")[0], "spec_version": "2.1", "id": id} | _given(properties)
            self._file.write((b",\n" if self._ids else b"\n") + json.dumps(whole, ensure_ascii=False).encode())
            self._ids.add(id)
        return id

    def statement(self, kind: str, **properties: Any) -> str:
        """A domain object, which is made now."""
        return self.put(new_id(kind), created=self._now, modified=self._now, **properties)

    def maker(self) -> str:
        """For an object that must refer to another, and has none."""
        return self.statement("identity", name="c2sr", identity_class="system")

    def observable(self, kind: str, **properties: Any) -> str:
        own = {name: value for name, value in _given(properties).items() if name in _IDENTIFYING[kind]}
        # For printable text, small integers and these keys, that is the canonical form of RFC 8785.
        canonical = json.dumps(own, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
        return self.put(f"{kind}--{uuid.uuid5(_NAMESPACE, canonical)}", **properties)

    def address(self, ip: Ip) -> str:
        return self.observable(f"ipv{ip.version}-addr", value=str(ip))

    def file(self, path: str, sha256: str | None, size: int | None = None) -> list[str]:
        """The file, and its folder if the path names one."""
        folder, name = posixpath.split(printable(path))
        parent = self.observable("directory", path=folder) if is_placed(folder) else None
        properties = {"name": name or folder, "hashes": sha256 and {"SHA-256": sha256}, "size": size}
        return [self.observable("file", **properties, parent_directory_ref=parent), *filter(None, [parent])]

    def close(self) -> None:
        self._file.write(b"\n]}\n")
