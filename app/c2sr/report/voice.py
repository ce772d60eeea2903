"""How a report says things. All text from a trace or a case passes through here, and is masked and made printable."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from markupsafe import Markup, escape

from c2sr.clock import Clock
from c2sr.model.content import Content
from c2sr.model.entities import Event
from c2sr.report.masking import MASKED, Masker
from c2sr.text import count, decode, printable

# Around a name within a sentence. They cannot come from a trace, since `printable` escapes them.
_OPEN, _CLOSE = "\1", "\2"
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\U00010800-\U00010fff\U0001e800-\U0001efff]+")
_QUOTED_BYTES = re.compile(
    r'(differs at byte [0-9,]+|begins nothing recorded|were skipped)(?::| to reach) ".*?(?= SBEGIN, | SEND, |\Z)',
    re.DOTALL,
)
_ENDPOINT = re.compile(r"[^/\s]+:[0-9]+")
_MASKED_AHEAD = 8192  # a secret that is cut off would no longer be recognised
_NAME, _COMMAND, _EXCERPT_BYTES, _EXCERPT_LINES = 300, 600, 700, 14


class Basis(StrEnum):
    RECORDED = "recorded"
    RECONSTRUCTED = "reconstructed"
    INFERRED = "inferred"
    OPINION = "opinion"


class Excerpt(NamedTuple):
    caption: str
    text: str


@dataclass(frozen=True)
class Statement:
    basis: Basis
    text: str
    events: Sequence[int] = ()
    excerpts: Sequence[Excerpt] = ()
    mark: str = ""  # such as L1, by which the figures refer to it
    is_span: bool = False  # it is about all events from the first to the last


def rich(text: str) -> Markup:
    """Right-to-left letters are isolated, so that they cannot move what stands around them."""
    safe = _RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>&lrm;", str(escape(printable(text, keep=f"\n{_OPEN}{_CLOSE}"))))
    return Markup(safe.replace(_OPEN, "<code>").replace(_CLOSE, "</code>"))


def in_drawing(text: str) -> Markup:
    plain = printable(text.replace(_OPEN, "").replace(_CLOSE, ""))
    return escape(_RIGHT_TO_LEFT.sub("\\g<0>\u200e", plain))


def code(safe: str) -> str:
    return f"{_OPEN}{safe}{_CLOSE}"


def defanged(text: str) -> str:
    """So that no viewer makes a link of it."""
    scheme, mark, rest = text.partition("://") if re.match(r"[a-zA-Z]+://", text) else ("", "", text)
    host, slash, path = rest.partition("/")
    host = host.replace(".", "[.]") if "." in host or host.count(":") < 2 else host.replace(":", "[:]")
    return scheme.replace("tt", "xx").replace("ws", "wx") + mark + host + slash + path.replace("://", "[://]")


class Voice:
    def __init__(self, masker: Masker, clock: Clock) -> None:
        self.masker, self.clock = masker, clock

    def plain(self, text: str, limit: int = _NAME, is_content: bool = False) -> str:
        return printable(self.masker(text[: limit + _MASKED_AHEAD], is_content), limit)

    def name(self, text: str) -> str:
        return code(self.plain(text))

    def prose(self, text: str) -> str:
        """The analyst's, whole and with its lines."""
        return printable(self.masker(text.replace("\r\n", "\n").replace("\t", "    ")), keep="\n")

    def words(self, argv: Sequence[bytes | str], limit: int = _COMMAND) -> str:
        """They are masked before they are quoted, which would change what a secret looks like."""
        line = "\0".join(word if isinstance(word, str) else decode(word) for word in argv)
        masked = self.masker(line[: limit + _MASKED_AHEAD], is_content=True).split("\0") if argv else []
        return printable(" ".join(map(_quoted, masked)) + "…" * (len(line) > limit + _MASKED_AHEAD), limit)

    def url(self, url: str) -> str:
        path, mark, query = url.partition("?")
        return printable(self.plain(path) + mark + self.plain(f"?{query}", is_content=True)[1:], _NAME)

    def actor(self, event: Event) -> str:
        return f"{self.name(event.image.name)} (process {event.process.pid or '?'})"

    def message(self, text: str) -> str:
        """A finding's. The bytes that it quotes begin anywhere, perhaps within a secret."""
        return self.plain(_QUOTED_BYTES.sub(r"\1.", text).rstrip(".") if self.masker.is_on else text, 2000, True)

    def with_names(self, text: str, names: Sequence[str]) -> str:
        pieces = []
        for name in names:
            before, _, text = text.partition(name) if name else ("", "", text)
            shown = code(defanged(self.plain(name))) if _ENDPOINT.fullmatch(name) else self.name(name)
            pieces += [self.plain(before, 2000), shown]
        return "".join([*pieces, self.plain(text, 2000)])

    def excerpt(self, caption: str, content: Content) -> list[Excerpt]:
        """None of what is no text."""
        data = content.head(_EXCERPT_BYTES + _MASKED_AHEAD)
        removed = sum(end - start for start, end in content.removed())
        redacted = f" ({removed:,} of its {count(content.size, 'byte')} are redacted)" * bool(removed)
        if not data or b"\0" in data or not _is_text(data):
            return [Excerpt(caption, f"⟦{count(removed, 'redacted byte')}⟧")] * (removed == content.size > 0)
        text = self.masker(decode(data), is_content=True).replace("\r\n", "\n").rstrip("\n")
        shown = "\n".join(text[:_EXCERPT_BYTES].split("\n")[:_EXCERPT_LINES])
        is_whole = shown == text and len(data) == content.size
        caption += ", its start" * (not is_whole) + redacted
        return [Excerpt(caption, printable(shown.replace("\t", "    "), keep="\n"))]

    def time(self, nanoseconds: int) -> str:
        return self.clock.time_of_day(nanoseconds, 3)

    def moment(self, nanoseconds: int) -> str:
        """A true time, such as the case has."""
        clock = Clock(self.clock.zone)
        return f"{clock.date(nanoseconds)} {clock.time_of_day(nanoseconds, 0)} {clock.label(nanoseconds)}"


def _quoted(word: str) -> str:
    bare = word.replace(MASKED, "x")
    return word if shlex.quote(bare) == bare else shlex.quote(word)


def _is_text(data: bytes) -> bool:
    text = decode(data[:_EXCERPT_BYTES])
    return 10 * sum(not (c.isprintable() or c in "\r\n\t") for c in text) <= len(text)
