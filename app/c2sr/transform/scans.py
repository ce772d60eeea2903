"""Searches any file that is about to be shared for secrets: a trace, a packed case, a report or an export."""

import html
import io
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from c2sr.errors import Error
from c2sr.text import byte_count, decode, encode, printable
from c2sr.trace.format import MAGIC
from c2sr.trace.frames import open_file
from c2sr.trace.reader import Trace
from c2sr.transform.cells import Cell, Cells, Text
from c2sr.transform.checking import Tell
from c2sr.transform.drafts import Draft
from c2sr.transform.exported import PCAPNG, in_capture, in_json
from c2sr.transform.redaction import caveats_of, hit_of, new_scanner, require_small, stored_hits
from c2sr.transform.values import Findings, Hit, Secrets

MAX_FILE_BYTES = 2 << 30  # also of a pack's members together
MAX_FOLDER_FILES = 100_000
_DOING = "Searching for the secrets"


def _pdf_text(data: bytes) -> bytes:
    import pypdfium2

    try:
        return encode("\n".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data)))
    except pypdfium2.PdfiumError as error:
        raise Error(f"the PDF cannot be read: {error}") from None


def _forms(data: bytes, caveats: set[str], tell: Tell) -> Iterator[tuple[str, bytes]]:
    yield "its bytes", data
    if data.startswith(b"%PDF"):
        yield "its text", (text := _pdf_text(data))
        yield "its text, with the lines joined", text.replace(b"\r", b"").replace(b"\n", b"")
    elif (
        b"<html" in data[:1024].lower() and (text := encode(html.unescape(decode(data.replace(b"<wbr>", b""))))) != data
    ):
        yield "its text", text
    elif data.startswith(PCAPNG):
        yield from in_capture(data, caveats, lambda: tell(_DOING))
    elif data.startswith(b"{") and (text := in_json(data)):
        yield "its strings", text
    elif b'""' in data and b"\0" not in data[:1024]:
        yield "its cells", data.replace(b'""', b'"')


def _in_trace(trace: Trace, secrets: Secrets, tell: Tell) -> Findings:
    require_small(trace)
    draft = Draft.of(trace, lambda _: tell(_DOING))
    model = draft.model(lambda _: tell(_DOING))
    scanner, cells = new_scanner(secrets, model, tell, _DOING), Cells(draft, model)
    hits = stored_hits(scanner, cells)
    if {"all", "tls-keys"} & set(secrets.rules) and (keys := model.keys.text()):
        hits.append(Hit(0, "tls-keys", None, None, "the trace's keys of TLS", [], b"", b"", b"", len(keys)))
    return Findings(hits, caveats_of(scanner, cells) + [f"it is not complete: {trace.flaw}"] * bool(trace.flaw))


def _members(data: bytes) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise Error(f"the archive unpacks to more than {byte_count(MAX_FILE_BYTES)}, which is the limit")
            yield "its names", encode("\n".join(archive.namelist()))
            yield from ((member.filename, archive.read(member)) for member in archive.infolist())
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise Error(f"the archive cannot be read: {error}") from None


def _in_forms(name: str, forms: Iterable[tuple[str, bytes]], secrets: Secrets, tell: Tell) -> Findings:
    scanner = new_scanner(secrets, None, tell, _DOING)
    texts = [Text([Cell((form,), partial(bytes, own), None, form, None, name)]) for form, own in forms]
    hits = [hit_of(0, each.kind, each.pieces, each) for each in scanner.scan(texts, True)]
    return Findings(hits, sorted(scanner.limits))


def _in_bytes(name: str, data: bytes, secrets: Secrets, tell: Tell, is_member: bool = False) -> Iterator[Findings]:
    if data.startswith(MAGIC):
        with open(fd := os.memfd_create("c2sr-scanned"), "wb", closefd=False) as file:
            file.write(data)
        found = _in_trace(Trace(fd, name, lazy=True), secrets, tell)
        yield replace(found, hits=[replace(hit, where=f"{name}: " * is_member + hit.where) for hit in found.hits])
    elif data.startswith(b"PK\3\4") and not is_member:
        for member, content in _members(data):
            yield from _in_bytes(member, content, secrets, tell, True)
    else:
        caveats = set[str]()
        yield _in_forms(name, _forms(data, caveats, tell), secrets, tell)
        yield Findings([], sorted(caveats))


def _read(path: str) -> bytes:
    with open(open_file(path), "rb") as file:
        if len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise Error(f"{path} is larger than {byte_count(MAX_FILE_BYTES)}, which is the limit")
    return data


def _in_folder(path: str, secrets: Secrets, tell: Tell) -> Iterator[Findings]:
    """Such as an export of files. No link is followed."""
    failures, paths, names = list[OSError](), list[str](), list[str]()
    for folder, folders, files in os.walk(path, onerror=failures.append):
        names += (os.path.relpath(os.path.join(folder, name), path) for name in (*folders, *files))
        paths += (os.path.join(folder, name) for name in files)
        paths += filter(os.path.islink, (os.path.join(folder, name) for name in folders))
        if len(names) > MAX_FOLDER_FILES:
            raise Error(f"{path} has more than {MAX_FOLDER_FILES:,} files, which is the limit")
    yield Findings([], [f"{printable(str(each.filename))} was not searched: {each.strerror}" for each in failures])
    yield from _in_bytes("its names", encode("\n".join(names)), secrets, tell)
    for own in sorted(paths):
        name = os.path.relpath(own, path)
        if os.path.islink(own) or not os.path.isfile(own):
            yield Findings([], [f"{printable(name)} was not searched: it is no regular file"])
            continue
        data = _read(own)
        try:
            yield from list(_in_bytes(name, data, secrets, tell))
        except Error as error:  # a recovered archive may well be damaged
            yield _in_forms(name, [("its bytes", data)], secrets, tell)
            yield Findings([], [printable(f"only the bytes of {name} were searched: {error}")])


def scan(path: str, secrets: Secrets, tell: Tell = lambda _: None) -> Findings:
    if secrets.resources or secrets.ranges:
        raise Error("a file is searched for literals, patterns and rules; resources and times are for redacting")
    new_scanner(secrets, None, tell, _DOING)
    if os.path.isdir(path):
        parts = list(_in_folder(path, secrets, tell))
    else:
        parts = list(_in_bytes(os.path.basename(path), _read(path), secrets, tell))
    hits = [replace(hit, number=number) for number, hit in enumerate((hit for each in parts for hit in each.hits), 1)]
    return Findings(hits, list(dict.fromkeys(caveat for each in parts for caveat in each.caveats)))


def read_secrets(path: str) -> list[bytes]:
    """One to a line, as any editor saves it."""
    with open(path, "rb") as file:
        if len(data := file.read((16 << 20) + 1)) > 16 << 20:
            raise Error(f"{path} is larger than 16 MiB, which is the limit for a file of secrets")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = encode(data.decode("utf-16", "replace"))
    if not (found := [line.strip() for line in data.removeprefix(b"\xef\xbb\xbf").splitlines() if line.strip()]):
        raise Error(f"{path} has no secret: it needs one on each line")
    return found
