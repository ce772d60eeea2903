"""A case and its trace in one file: a zip without compression, whose manifest has each member's SHA-256."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator

from c2sr.case import database
from c2sr.case.places import KEPT_TRACE, folder_name, kept_traces
from c2sr.errors import Error, explain
from c2sr.saving import new_file
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

ENDING = ".c2sr-case"
_MANIFEST, _TRACE = "c2sr-case.json", "trace.c2sr"
_MEMBER = re.compile(rf"trace\.c2sr|case\.sqlite|{KEPT_TRACE.pattern}")
_MAX_MANIFEST_BYTES = 16 << 20


def _blocks(path: str) -> Iterator[bytes]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        while block := file.read(CHUNK_BYTES):
            yield block


def pack(trace: Trace, folder: str, path: str, force: bool, progress: Progress = lambda _: None) -> None:
    hashes: dict[str, str] = {}
    with new_file(path, force, trace.file.fd) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, blocks: Iterable[bytes]) -> None:
            digest = hashlib.sha256()
            with archive.open(name, "w", force_zip64=True) as member:
                for block in blocks:
                    progress(min(file.tell() / trace.size, 1))
                    digest.update(block)
                    member.write(block)
            hashes[name] = digest.hexdigest()

        add(_TRACE, (trace.read(at, CHUNK_BYTES) for at in range(0, trace.size, CHUNK_BYTES)))
        if hashes[_TRACE] != trace.sha256:
            raise Error(f"{trace.name} was changed while it was being read")
        with database.transaction(folder, write=True) as stored:
            stored.log(f"packed the case and its trace into {os.path.basename(path)}")
        with database.transaction(folder) as stored:
            add(database.FILE_NAME, [stored.whole()])
        for name in kept_traces(folder):
            add(name, _blocks(os.path.join(folder, name)))
        manifest = {"format": database.VERSION, "name": os.path.basename(trace.name), "sha256": hashes}
        archive.writestr(_MANIFEST, json.dumps(manifest, indent=1))


def is_pack(path: str) -> bool:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return (
                os.path.isfile(path) and (head := file.read(40)).startswith(b"PK\3\4") and head[30:] == _TRACE.encode()
            )
    except (OSError, ValueError):
        return False


def _manifest(archive: zipfile.ZipFile, size: int) -> tuple[str, dict[str, str]]:
    members = archive.infolist()
    if any(each.compress_type != zipfile.ZIP_STORED for each in members) or sum(m.file_size for m in members) > size:
        raise ValueError("its members are compressed or overlap")
    if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
        raise ValueError("its manifest is too large")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > database.VERSION:
        raise Error(f"{archive.filename} has case format {manifest['format']}, and needs a newer c2sr")
    hashes = manifest["sha256"]
    if not all(
        _MEMBER.fullmatch(name) and re.fullmatch("[0-9a-f]{64}", sha256) for name, sha256 in hashes.items()
    ) or not {_TRACE, database.FILE_NAME} <= set(hashes):
        raise ValueError("its members are not those of a case")
    stem = re.sub(r"[^\w.+ -]", "_", manifest["name"].removesuffix(".c2sr"))[:50].lstrip(".-")
    return f"{stem or 'trace'}.c2sr", hashes


def _extract(archive: zipfile.ZipFile, name: str, sha256: str, path: str, progress: Progress) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    digest, size = hashlib.sha256(), archive.getinfo(name).file_size
    with archive.open(name) as member, open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        while block := member.read(CHUNK_BYTES):
            progress(file.tell() / size)
            digest.update(block)
            file.write(block)
    if digest.hexdigest() != sha256:
        raise ValueError(f"{name} does not match its SHA-256")


def unpack_case(
    path: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None, *, progress: Progress = lambda _: None
) -> str:
    """Into a folder that is new or empty, by default one beside the file. Returns the path of the trace."""
    path = os.fspath(path)
    if not is_pack(path):
        raise Error(f"{path} is no packed case" if os.path.exists(path) else f"there is no file {path}")
    if folder is None:
        stem = os.path.splitext(path)[0]
        folder = next(name for n in range(1, 1 << 30) if not os.path.lexists(name := stem + f"-{n}" * (n > 1)))
    folder, draft = os.path.abspath(folder), None
    try:
        if os.path.lexists(folder) and os.listdir(folder):
            raise Error(f"{folder} is not empty")
        draft = tempfile.mkdtemp(prefix=".c2sr-", dir=os.path.dirname(folder))
        with zipfile.ZipFile(path) as archive:
            name, hashes = _manifest(archive, os.path.getsize(path))
            case = os.path.join(draft, folder_name(name, hashes[_TRACE]))
            for member, sha256 in hashes.items():
                target = os.path.join(draft, name) if member == _TRACE else os.path.join(case, member)
                _extract(archive, member, sha256, target, progress)
        with database.transaction(case, write=True) as stored:
            if hashes[_TRACE] not in (stored.facts()["sha256"], stored.facts()["first_sha256"]):
                raise Error(f"{path} is damaged: its case belongs to another trace")
            stored.log(f"unpacked the case from {os.path.basename(path)}")
        os.rename(draft, folder)
    except OSError as error:
        raise Error(f"cannot unpack {path} into {folder}: {explain(error)}") from None
    except (zipfile.BadZipFile, ValueError, TypeError, LookupError, AttributeError, RuntimeError, EOFError) as error:
        raise Error(f"{path} is damaged: {error}") from None
    finally:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)
    return os.path.join(folder, name)
