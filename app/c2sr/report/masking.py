"""Keeps secrets out of a report: those that the trace shows to be secrets, in any spelling, and what looks like one."""

import re
from collections.abc import Iterator

from c2sr.index.columns import rows_of
from c2sr.index.filter import Filter
from c2sr.index.library import Library
from c2sr.leads.rules import Rules
from c2sr.protocols.keylog import Keys
from c2sr.secrets import shapes
from c2sr.secrets.shapes import Span
from c2sr.secrets.spellings import encodings, escapings
from c2sr.text import decode, encode
from c2sr.trace.frames import Progress

MASKED = "⟦masked⟧"
_GRAM, _SHORTEST = 12, 6
_MAX_KNOWN_BYTES, _MAX_FILE_BYTES = 128 << 10, 16 << 10
_MAX_PROGRAMS, _MAX_READS, _MAX_SPELLED_KEYS = 2000, 200, 50
_RUN = re.compile(rb"[\w+/%-]{24,}={0,2}")
_HEX = re.compile(rb"[0-9a-fA-F]{32,}")
_UPLOADER = re.compile(rb"\b(?:curl|wget)[ \0]")
_UPLOADED = re.compile(
    rb"(?<=[ \0])(?:-[a-zA-Z]{0,6}[dF]|--(?:data[a-z-]{0,10}|json|form(?:-string)?|post-data|body-data))"
    rb"""(?:\0(?![\w.-]{0,40}=?@)([^\0]{4,})|[ =](?!["']?[\w.-]{0,40}(?:=?@|=?\$\w+["\s]))"""
    rb"""(?:'([^']{4,})|"([^"]{4,})|([^\s\0]{4,})))"""
)
_COOKIE = re.compile(rb"(?i)cookie:[ \t]*\Z")
_COOKIE_ATTRIBUTES = (b"domain", b"path", b"expires", b"max-age", b"samesite", b"secure", b"httponly", b"partitioned")
_VAGUE_NAME = re.compile(rb"(?i)(?:key|auth|session|token|credentials?)\W{1,8}\Z")
_KEY_LENGTHS = 64, 96  # of a TLS secret in hex


def _looks_encoded(run: bytes) -> bool:
    kinds = (sum(map(test, run.decode())) for test in (str.isupper, str.islower))
    is_mixed = min(kinds) * 6 > len(run) and run.count(b"/") * 8 < len(run)
    return is_mixed or bool(_HEX.search(run))


def _uploaded(data: bytes) -> Iterator[Span]:
    """What a command line gives curl or wget to send, unless it only names a file."""
    if program := _UPLOADER.search(data):
        yield from (found.span(found.lastindex or 0) for found in _UPLOADED.finditer(data, program.start()))


def _telling(before: bytes, found: bytes) -> list[bytes]:
    """Those parts that are worth masking wherever else they stand. A cookie's domain is an indicator."""
    if _COOKIE.search(before):
        pairs = (pair.strip().partition(b"=") for pair in found.split(b";"))
        parts = [value or name for name, _, value in pairs if name.lower() not in _COOKIE_ATTRIBUTES]
    elif _VAGUE_NAME.search(before):
        parts = [found]
    else:
        return [found]
    return [part for part in parts if len(part) >= _GRAM or not part.isalpha()]  # as in "key": "python"


class Masker:
    def __init__(self, library: Library, rules: Rules, show_secrets: bool, progress: Progress) -> None:
        """The keys of TLS are masked even if secrets are shown."""
        self.is_on, self._keys = not show_secrets, library.model.keys.secrets()
        self._grams: dict[bytes, str] = {}  # each with the file that it is from, if any
        self._short: dict[bytes, str] = {}
        self._room, self._learnt = _MAX_KNOWN_BYTES, set[bytes]()
        self.files: set[str] = set()  # of credentials
        self._learn_key_logs(library, progress)
        for key in sorted(self._keys)[:_MAX_SPELLED_KEYS]:
            self._learn(key)
            self._learn(key.hex().encode())
        if self.is_on:
            self._learn_files(library, rules, progress)
            images = library.model.images
            for image in images if len(images) <= _MAX_PROGRAMS else images[:: len(images) // _MAX_PROGRAMS + 1]:
                progress(0)
                self.learn_program(image.argv, image.env)

    def _learn(self, secret: bytes, source: str = "", plainly: bool = True) -> None:
        if len(secret) < _SHORTEST or secret in self._learnt or self._room <= 0:
            return
        self._learnt.add(secret)
        self._room -= len(secret)
        for form in encodings(secret) | (escapings(secret) if plainly else set()):
            if len(form) < _GRAM:
                self._short.setdefault(form, source)
            for at in range(len(form) - _GRAM + 1):
                self._grams.setdefault(form[at : at + _GRAM], source)

    def learn_program(self, argv: list[bytes], env: list[bytes]) -> None:
        if (line := b"\0".join([*argv, *env])[: 1 << 16]) not in self._learnt:
            self.learn_text(line)
            self._learnt.add(line)
            for name, _, value in (variable.partition(b"=") for variable in env):
                if shapes.is_secret_variable(name):
                    self._learn(value[:_MAX_FILE_BYTES])

    def learn_text(self, data: bytes, source: str = "") -> bool:
        """Returns whether it has anything of a secret's shape."""
        spans = list(shapes.spans_in(data)) if self.is_on else []
        for start, end in spans:
            if data[start : start + 1] not in b"/$" or source:  # a path or a variable only says where one is
                for secret in _telling(data[max(start - 24, 0) : start], data[start:end].strip()):
                    self._learn(secret, source)
        return bool(spans)

    def _learn_key_logs(self, library: Library, progress: Progress) -> None:
        """A program's own log also has secrets that the recorder has no use for."""
        variables = {variable for image in library.model.images[:_MAX_PROGRAMS] for variable in image.env}
        names = tuple(
            decode(b"/" + v.split(b"=")[1].split(b"/")[-1]) for v in variables if v.startswith(b"SSLKEYLOGFILE=")
        )
        for resource in (resource for resource in library.model.resources if resource.name.endswith(names)):
            for row in library.rows_of(resource)[:_MAX_READS].tolist():
                data = library.data(row, lambda _: progress(0))
                self._keys |= Keys(data.head(_MAX_KNOWN_BYTES) if data else b"").secrets()

    def _learn_files(self, library: Library, rules: Rules, progress: Progress) -> None:
        columns = library.model.columns
        own = Filter(rules.written_out("result > 0 and action in {read, write} and $credentials"))
        rows = rows_of(own.apply(columns, lambda _: progress(0)))
        self.files = {library.model.resources[number].name for number in set(columns.resource[rows].tolist())}
        rows = rows[:_MAX_READS]
        library.excerpts(rows[library.is_elsewhere(rows)].tolist(), lambda _: progress(0))  # in one pass
        for row in rows.tolist():
            data, resource = library.data(row, lambda _: progress(0)), library.model.at(row).resource
            name, text = (
                resource.name.rpartition("/")[2] if resource else "",
                data.head(_MAX_FILE_BYTES) if data else b"",
            )
            # The rest of a file with named secrets is hosts and users, which may be indicators.
            self._learn(text, name, plainly=not self.learn_text(text, name))

    def _known(self, data: bytes) -> Iterator[tuple[Span, str]]:
        for at in range(len(data) - _GRAM + 1) if self._grams else ():
            if (source := self._grams.get(data[at : at + _GRAM])) is not None:
                yield (at, at + _GRAM), source
        for form, source in self._short.items():
            at = -1
            while (at := data.find(form, at + 1)) >= 0:
                yield (at, at + len(form)), source

    def _tls_keys(self, data: bytes) -> Iterator[Span]:
        yield from shapes.spans_in(data, ["tls-keys"])
        for run in _HEX.finditer(data):
            digits = run[0].decode().lower()
            places = ((at, size) for size in _KEY_LENGTHS for at in range(len(digits) - size + 1))
            if any(bytes.fromhex(digits[at : at + size]) in self._keys for at, size in places):
                yield run.span()

    def sources_in(self, data: bytes) -> list[str]:
        """The files of credentials from which it has something."""
        return sorted({source for _, source in self._known(data) if source})

    def is_secret_variable(self, name: bytes) -> bool:
        return self.is_on and shapes.is_secret_variable(name)

    def holds_secret(self, data: bytes) -> bool:
        return self.is_on and bool(next(self._known(data), None) or next(shapes.spans_in(data), None))

    def __call__(self, text: str, is_content: bool = False) -> str:
        """In content, as opposed to a name, whatever looks encoded goes too: it may be anything."""
        data = encode(text)
        spans = [*self._tls_keys(data), *(span for span, _ in self._known(data))]
        if self.is_on:
            runs = (run.span() for run in _RUN.finditer(data) if is_content and _looks_encoded(run[0]))
            spans += [*shapes.spans_in(data), *_uploaded(data), *runs]
        pieces, at = list[str](), 0
        for start, end in shapes.merged(spans):
            if not pieces or data[at:start].strip():
                pieces += [decode(data[at:start]), MASKED]
            at = end
        return "".join([*pieces, decode(data[at:])]) if spans else text
