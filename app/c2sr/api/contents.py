"""The calls that give a resource's bytes."""

import os
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from c2sr.api.opened import Caveats, Direction, Opened, Path
from c2sr.errors import Error, NotKnown
from c2sr.model.content import Content
from c2sr.model.contents import content_of
from c2sr.values import (
    as_known,
)

if TYPE_CHECKING:
    from c2sr.model.decoding import Payload
    from c2sr.model.differences import Difference
    from c2sr.readings import Automaton, Readings, Turn, Version


def _is_sent(direction: str | None) -> bool | None:
    if direction not in (None, "sent", "received"):
        raise Error(f"the direction is sent or received, not {direction}")
    return direction == "sent" if direction else None


class Contents(Opened):
    @cached_property
    def _readings(self) -> "Readings":
        from c2sr.readings import Readings

        return Readings(self._library)

    def _content(
        self, resource: Path, at: int | None, conversation: int | None, direction: str | None, decoded: bool
    ) -> Content:
        name, sent = os.fsdecode(resource), _is_sent(direction)
        if self._prefers_model():
            return content_of(self._model, self._model.resource(name), at, conversation, sent, decoded)
        from c2sr.index import focus

        return focus.content(self._index, name, at, conversation, sent, decoded)

    def _shown(
        self, resource: Path, at: int | None, conversation: int | None, direction: str | None, decoded: bool
    ) -> tuple[Content, "list[Payload]"]:
        """What `cat` gives, and the payloads that it is made of, if any."""
        if not decoded or self._readings.speaks_dns(os.fsdecode(resource), conversation):
            return self._content(resource, at, conversation, direction, decoded), []
        from c2sr.model.decoding import payloads

        if (found := self._readings.payloads(os.fsdecode(resource), at, conversation, _is_sent(direction))) is None:
            (content := self._content(resource, at, conversation, direction, False)).require()
            found = payloads(content)
        return Content.joined(Content.of(payload.data) for payload in found), found

    def _decrypted(
        self, resource: Path, at: int | None, conversation: int | None, direction: str | None
    ) -> tuple[Content, str]:
        """With why there is more to it."""
        if found := self._readings.decrypted(os.fsdecode(resource), at, conversation, _is_sent(direction)):
            return found
        self._content(resource, at, conversation, direction, False)  # which says what is still to be chosen
        raise NotKnown(f"{os.fsdecode(resource)} is no connection of TLS")

    def cat(
        self,
        resource: Path,
        *,
        at: int | None = None,
        conversation: int | None = None,
        direction: Direction | None = None,
        decoded: bool = False,
        decrypted: bool = False,
        start: int = 0,
        end: int | None = None,
    ) -> bytes:
        """The content after event `at`; by default the last. Raises NotKnown if any byte of it is unknown."""
        if decrypted and not decoded:
            content, problem = self._decrypted(resource, at, conversation, direction)
            if problem:
                raise NotKnown(f"{problem}; `follow` gives what there is")
            return content.read(max(start, 0), end)
        content, payloads = self._shown(resource, at, conversation, direction, decoded)
        if flaw := next((payload.flaw for payload in payloads if payload.flaw), None):
            raise NotKnown(f"{flaw}; `payloads` gives what there is")
        return content.read(max(start, 0), end)

    def payloads(
        self,
        resource: Path,
        *,
        at: int | None = None,
        conversation: int | None = None,
        direction: Direction | None = None,
    ) -> "list[Payload]":
        """What lies under TLS, HTTP, compression and base64, each with the steps that led to it."""
        from c2sr.model.decoding import payloads

        found = self._readings.payloads(os.fsdecode(resource), at, conversation, _is_sent(direction))
        return found or payloads(self._content(resource, at, conversation, direction, False))

    def automaton(self, resource: Path, *, conversation: int | None = None, wire: bool = False) -> "Automaton":
        return self._readings.automaton(os.fsdecode(resource), conversation, wire)

    def follow(
        self,
        resource: Path,
        *,
        conversation: int | None = None,
        direction: Direction | None = None,
        wire: bool = False,
        on_caveat: Caveats = None,
    ) -> "Iterator[Turn]":
        """Both directions in order, one conversation after another. TLS is taken off unless `wire` is set."""
        warn = on_caveat or warnings.warn
        turns = self._readings.follow(os.fsdecode(resource), conversation, _is_sent(direction), wire, warn)
        return (as_known(turn, self._trace.header) for turn in turns)

    def versions(self, resource: Path) -> "list[Version]":
        return as_known(self._readings.versions(os.fsdecode(resource)), self._trace.header)

    def diff(self, resource: Path, old: int | None = None, new: int | None = None) -> "Difference":
        """Between two versions, by their numbers. By default the first and the last."""
        return self._readings.diff(os.fsdecode(resource), old, new)
