"""Splits what a program writes to a terminal into text and commands, however it arrives."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

_MAX_NUMBER = 9999
_TOKEN = re.compile(
    r"(?P<text>[^\x00-\x1f\x7f-\x9f]+)"
    r"|\x1b\[(?P<private>[<-?]?)(?P<numbers>[0-;]{0,128})(?P<csi>[ -/]{0,4}[@-~])"
    r"|(?P<string>\x1b[\]PX^_])"
    r"|(?P<unfinished>\x1b(?:\[[<-?]?[0-;]{0,128})?[ -/]{0,4}\Z)"
    r"|(?P<escape>\x1b[ -/]{0,4}[0-~])"
    r"|(?P<control>.)",
    re.DOTALL,
)
_STRING_END = re.compile(r"[\x07\x18\x1a\x1b]")


class Command(NamedTuple):
    """Its name is a control character, an escape sequence, or "[" and a control sequence without its numbers."""

    name: str
    numbers: tuple[int, ...] = ()


class Parser:
    """Strings, which set titles and clipboards and ask questions, are dropped."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished, self._in_string = "", False

    def feed(self, data: bytes) -> Iterator[str | Command]:
        text, at, self._unfinished = self._unfinished + self._decoder.decode(data), 0, ""
        while at < len(text):
            if self._in_string:
                if (end := _STRING_END.search(text, at)) is None:
                    return
                at, self._in_string = end.start() + (end[0] != "\x1b"), False
                continue
            token = _TOKEN.match(text, at)
            assert token
            at, kind = token.end(), token.lastgroup
            if kind == "text":
                yield token[0]
            elif kind == "csi":
                numbers = (min(int(word or 0), _MAX_NUMBER) for word in re.split("[;:]", token["numbers"]))
                yield Command(f"[{token['private']}{token['csi']}", tuple(numbers))
            elif kind == "string":
                self._in_string = True
            elif kind == "unfinished":
                self._unfinished = token[0]
            else:
                yield Command(token[0])
