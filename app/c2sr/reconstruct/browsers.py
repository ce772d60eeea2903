"""Finds the page that a browser's call belongs to, and the command that opens only that page."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from c2sr.index.library import Library
from c2sr.model.entities import Conversation, Event, Image, Kind, Resource
from c2sr.model.plaintext import plaintext
from c2sr.model.web import WebExchange, decode
from c2sr.reconstruct.scene import is_browser
from c2sr.text import encode
from c2sr.trace.frames import Progress

_ADDRESS = re.compile(rb"https?://", re.IGNORECASE)
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+/[!-~]*", re.ASCII)
_OPENS_ADDRESS = (b"--new-tab", b"--new-window", b"--url", b"-new-tab", b"-new-window", b"-url")
_MAX_STEPS = 20
_MAX_CONVERSATIONS = 200  # with one host


class Page(NamedTuple):
    url: str
    event: int  # the request for it
    command: list[bytes]


class _Visit(NamedTuple):
    exchange: WebExchange
    scheme: str

    @property
    def id(self) -> int:
        return min((event.id for event in self.exchange.request.events), default=0)

    @property
    def is_document(self) -> bool:
        """A download is asked for like a page, but it belongs to the page that started it."""
        request, response = self.exchange.request, self.exchange.response
        shown = response is not None and (
            300 <= (response.status or 0) < 400 or "html" in (response.header("content-type") or "")
        )
        return shown and request.method == "GET" and "text/html" in (request.header("accept") or "")

    @property
    def is_page(self) -> bool:
        return self.is_document and self.exchange.request.header("sec-fetch-dest") in (None, "document")


def started_browser(image: Image | None) -> Image | None:
    """The browser as it was started, before it started itself again or its helpers."""
    found = None
    while image:
        found, image = image if is_browser(image) and image.event else found, image.previous
    return found


class _History:
    def __init__(self, library: Library, progress: Progress) -> None:
        self._library, self._model, self._progress = library, library.model, progress
        self._by_host: dict[str, list[_Visit]] = {}

    def _visits(self, talk: Conversation) -> list[_Visit]:
        self._progress(0)
        plain = plaintext(talk, self._model.keys)
        inner = plain.conversation if plain else talk
        web = decode(inner) if inner else None
        return [_Visit(exchange, "https" if plain else "http") for exchange in (web.exchanges if web else ())]

    def within(self, resource: Resource, numbers: list[int]) -> list[_Visit]:
        talks = self._library.conversations(resource, numbers[-_MAX_CONVERSATIONS:], self._progress)
        return [visit for talk in talks for visit in self._visits(talk)]

    def of_host(self, host: str) -> list[_Visit]:
        if host not in self._by_host:
            found = self._by_host[host] = []
            for resource in self._model.resources:
                if resource.kind == Kind.SEQUENTIAL and resource.name.startswith("tcp:"):
                    is_address = resource.name[4:].rpartition(":")[0].strip("[]") == host
                    talks = enumerate(self._model.talks(resource), 1)
                    numbers = [n for n, talk in talks if not talk.serving and (is_address or talk.host == host)]
                    found += self.within(resource, numbers) if numbers else ()
            found.sort(key=lambda visit: visit.id)
        return self._by_host[host]

    def of_event(self, event: Event) -> _Visit | None:
        if lookups := self._model.lookups(event):
            visits = self.of_host(lookups[0].name)
        else:
            talk = event.conversation
            visits = self.within(talk.resource, [talk.number]) if talk else []
        for visit in visits:
            exchange = visit.exchange
            parts = exchange.request, *([exchange.response] if exchange.response else []), *exchange.messages
            if any(other.id == event.id for part in parts for other in part.events):
                return visit
        return next((visit for visit in visits if visit.id > event.id), visits[-1] if visits else None)

    def cause(self, visit: _Visit) -> _Visit | None:
        """Across sites a browser names only the origin, and then that site's latest document is taken."""
        request = visit.exchange.request
        try:
            url = urlsplit(request.header("referer") or request.header("origin") or "")
        except ValueError:
            return None
        earlier = [other for other in self.of_host(url.hostname) if other.id < visit.id] if url.hostname else []
        path = url.path + "?" * bool(url.query) + url.query
        named = [other for other in earlier if len(path) > 1 and other.exchange.request.path == path]
        return next(reversed(named or [other for other in earlier if other.is_document]), None)


def page_of(library: Library, event: Event, progress: Progress = lambda _: None) -> Page | None:
    """It follows the Referer and Origin headers, so it is a guess. None unless the event is a browser's."""
    if (browser := started_browser(event.image)) is None:
        return None
    history = _History(library, progress)
    visit = history.of_event(event)
    for _ in range(_MAX_STEPS):
        if visit is None or visit.is_page:
            break
        visit = history.cause(visit)
    if visit is None or not visit.is_page:
        return None
    url = f"{visit.scheme}://{visit.exchange.request.host}{visit.exchange.request.path}"
    words = [word for word in browser.argv if not _ADDRESS.match(word) and word not in _OPENS_ADDRESS]
    return Page(url, visit.id, [browser.path, *words[1:], encode(url)]) if _PLAIN_URL.fullmatch(url) else None
