"""What happened, in order: the events behind the leads and the analyst's marks, each in a sentence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from c2sr.case.case import Item
from c2sr.index.fields import action_of
from c2sr.index.library import Library
from c2sr.index.triage import Triage
from c2sr.leads.finder import Lead
from c2sr.model.cargo import Cargo, cargoes
from c2sr.model.content import Content
from c2sr.model.decoded import logged_text
from c2sr.model.entities import Conversation, Event, Kind, Medium
from c2sr.model.summary import result_text
from c2sr.model.utterances import Utterance, spoken
from c2sr.reconstruct.beginnings import opening_of
from c2sr.report.files import FileFacts
from c2sr.report.learning import Peeler
from c2sr.report.masking import MASKED
from c2sr.report.voice import Basis, Excerpt, Statement, Voice, code, defanged
from c2sr.text import byte_count, count, decode
from c2sr.trace.frames import Progress

MAX_EVENTS = 120
_FEW, _CARGOES, _VARIABLES = 12, 4, 12
_FIELD = re.compile(rb"(?:^|&)([A-Za-z_][\w.-]{0,23})=(?=[^=&])")
_SET_BY_SHELLS = (b"PWD=", b"OLDPWD=", b"SHLVL=", b"_=")
_VERBS = {"read": "read", "write": "wrote to", "open": "opened", "delete": "deleted", "truncate": "cut"}


class Told(NamedTuple):
    event: Event
    statement: Statement


class Story:
    def __init__(self, library: Library, layers: Peeler, voice: Voice, files: FileFacts, progress: Progress) -> None:
        self._library, self._model = library, library.model
        self._voice, self._files = voice, files
        self._progress: Progress = lambda _: progress(0)
        self._said: dict[object, Told] = {}
        self._layers = layers
        self.urls: dict[str, Event] = {}
        self.talks: dict[Conversation, Event] = {}
        self.left_out = 0

    def _say(self, key: object, event: Event, text: str, excerpts: Sequence[Excerpt] = ()) -> None:
        self._said.setdefault(key, Told(event, Statement(Basis.RECORDED, text, [event.id], excerpts)))

    def peer(self, talk: Conversation) -> str:
        address = talk.resource.name.partition(":")[2] if talk.remote and talk.remote.port else talk.resource.name
        named = f"{code(defanged(self._voice.plain(talk.host)))} at " if talk.host and not talk.serving else ""
        return named + code(defanged(self._voice.plain(address)))

    def _program(self, event: Event, in_detail: bool) -> None:
        voice, image = self._voice, event.image
        parent = image.previous.name if image.previous and image.previous.event else None
        first = "The log shows the start of" if logged_text(event) else "The recording began with"
        text = f"{voice.name(parent)} started" if parent else first
        inherited = set(image.previous.env) if image.previous and image.previous.event else set[bytes]()
        own = [variable for variable in image.env if variable not in inherited]
        lines = [self._variable(variable) for variable in own[:_VARIABLES]]
        lines += [f"… and {len(own) - _VARIABLES:,} more"] * (len(own) > _VARIABLES)
        is_telling = any(not variable.startswith(_SET_BY_SHELLS) for variable in own)
        caption = "Its environment" + ", where it is not its parent's" * bool(inherited)
        excerpts = [Excerpt(caption, "\n".join(lines))] if in_detail and is_telling else []
        self._say(
            event.id, event, f"{text} {code(voice.words(image.argv))}, as process {event.process.pid or '?'}.", excerpts
        )

    def _variable(self, variable: bytes) -> str:
        name = variable.partition(b"=")[0]
        if self._voice.masker.is_secret_variable(name):
            return f"{self._voice.plain(decode(name), 60)}={MASKED}"
        return self._voice.plain(decode(variable), 110, is_content=True)

    def _body(self, cargo: Cargo) -> tuple[str, list[Excerpt]]:
        """What was sent may be the very thing that was stolen, so only the names of its fields are shown."""
        voice, data = self._voice, cargo.content.head(1 << 16)
        is_request = cargo.first.sent != cargo.first.conversation.serving
        if not voice.masker.is_on or not (is_request or cargo.first.sent):
            return "", [] if cargo.codings else voice.excerpt("The body" if cargo.url else "The bytes", cargo.content)
        fields = [f"{voice.plain(decode(name))}={MASKED}" for name in _FIELD.findall(data)[:_VARIABLES]]
        sources = ", ".join(map(voice.name, voice.masker.sources_in(data)))
        holds = f" It holds bytes of {sources}, as they are or encoded." * bool(sources)
        return holds, [Excerpt("The body" if cargo.url else "The bytes", "&".join(fields) or MASKED)] * bool(data)

    def _cargo(self, cargo: Cargo, head: bytes) -> None:
        voice, event, talk = self._voice, cargo.first.event, cargo.first.conversation
        actor, size = voice.actor(event), byte_count(cargo.content.size)
        verb, way = ("sent", "to") if cargo.first.sent else ("received", "from")
        if cargo.url:
            self.urls.setdefault(cargo.url, event)
            where = code(f"{voice.plain(cargo.method, 20)} {defanged(voice.url(cargo.url))}".strip())
            status = f", with the status {cargo.status}" * bool(cargo.status)
            what = "in reply to" if cargo.status else "in the request" if cargo.method else "over the WebSocket"
            text = f"{actor} {verb} {size} {what} {where}{status}."
        else:
            text = f"{actor} {verb} {size} in all {way} {self.peer(talk)}."
        if problem := cargo.sealed or cargo.flaw:
            text += f" That is not all known: {voice.plain(problem)}."
        holds, body = ("", []) if cargo.sealed else self._body(cargo)
        fields = voice.excerpt("The request", Content.of(head)) if head and cargo.method and not cargo.status else []
        self._say(
            (talk.resource, talk.number, cargo.first.sent, cargo.first.position), event, text + holds, fields + body
        )

    def _request(self, request: Utterance) -> None:
        """What a server was asked. One with a body, or with no response, is told as a cargo."""
        voice, first, message = self._voice, request.messages[0], request.exchange.request
        if request.exchange.response and not message.body:
            asked = code(f"{voice.plain(message.method, 20)} {voice.url(message.path)}")
            text = f"{voice.actor(first.event)} received the request {asked}."
            key = first.conversation.resource, first.conversation.number, first.sent, first.position
            self._say(key, first.event, text, voice.excerpt("The request", Content.of(request.head)))

    def _conversation(self, event: Event, talk: Conversation) -> None:
        self.talks.setdefault(talk, event)
        *lookup, opened = opening_of(self._model, self._library.order, talk) or [event]
        for query in lookup:
            name = code(defanged(self._voice.plain(self._model.lookups(query)[0].name)))
            self._say(query.id, query, f"{self._voice.actor(query)} looked up the name {name}.")
        if talk.opened is opened:
            client = f"accepted the client {code(defanged(self._voice.plain(str(talk.remote))))} on"
            deed = client if talk.serving else "failed to connect to" if talk.error else "connected to"
            self._say(opened.id, opened, f"{self._voice.actor(opened)} {deed} {self.peer(talk)}.")
        layers = self._layers(talk)
        decoded = layers.decode()
        utterances = spoken(layers.clear, decoded).utterances
        heads = {u.messages[0].event: u.head for u in utterances if u.is_request}
        if talk.serving and (asked := [u for u in utterances if u.is_request]):
            self._request(next((u for u in reversed(asked) if u.messages[0].event.id <= event.id), asked[0]))
        found = sorted(cargoes(layers, decoded), key=lambda cargo: cargo.first.event.id)
        at = max(sum(cargo.first.event.id <= event.id for cargo in found) - 1, 0)
        for cargo in found[max(at - _CARGOES + 2, 0) :][:_CARGOES]:
            self._cargo(cargo, heads.get(cargo.first.event, b""))

    def _on_file(self, event: Event, action: str | None) -> None:
        assert event.resource
        voice, name = self._voice, event.resource.name
        if action in ("rename", "link") and event.source:
            verb = "renamed" if action == "rename" else "linked"
            self._say(
                event.id, event, f"{voice.actor(event)} {verb} {voice.name(event.source.name)} to {voice.name(name)}."
            )
        elif action in _VERBS and event.succeeded:
            text, excerpts = f"{voice.actor(event)} {_VERBS[action]} {voice.name(name)}.", []
            if action == "write" and (content := self._files.content(name)) and name not in voice.masker.files:
                text += f" In the end it held {byte_count(content.size)}."
                excerpts = voice.excerpt("Its content in the end", content)
            self._say((event.process, name, action), event, text, excerpts)
        else:
            self._other(event)

    def _other(self, event: Event) -> None:
        if not event.is_call:
            where = f" on {self._voice.name(event.resource.title)}" if event.resource else ""
            what = f"The log has the event {code(event.call.name)}{where}"
            self._say(event.id, event, what + f" of {self._voice.actor(event)}" * bool(event.process.pid) + ".")
            return
        on = f" on {self._voice.name(event.resource.title)}" if event.resource else ""
        result = f", with the result {said}" if (said := result_text(event)) else ""
        self._say(event.id, event, f"{self._voice.actor(event)} called {code(event.call.name)}{on}{result}.")

    def _tell(self, event: Event, in_detail: bool) -> None:
        self._progress(0)
        action, talk = action_of(event.call), event.conversation
        if action == "execute" and event.image.event is event:
            self._program(event, in_detail)
        elif lookups := self._model.lookups(event):
            name = code(defanged(self._voice.plain(lookups[0].name)))
            self._say(event.id, event, f"{self._voice.actor(event)} looked up the name {name}.")
        elif talk and talk.medium == Medium.SOCKET and not talk.protocol:
            self._conversation(event, talk)
        elif event.resource and event.resource.kind != Kind.TIMING:
            self._on_file(event, action)
        else:
            self._other(event)

    def tell(self, cited: Iterable[int], triage: Triage) -> None:
        """Those events and the programs that led to them. Where there is little else, that too."""
        events = list(filter(None, map(self._model.find_event, dict.fromkeys(cited))))
        self.left_out = len(events[MAX_EVENTS:])
        for event in events[:MAX_EVENTS]:
            self._tell(event, in_detail=True)
        for event in events[:MAX_EVENTS]:
            image = event.image
            for _ in range(_FEW):
                if image.event:
                    self._tell(image.event, in_detail=False)
                image = image.previous or image
        programs = triage.programs if len(triage.programs) <= _FEW or not events else []
        others = [peer.event for peer in triage.peers[:_FEW]] + [file.event for file in triage.files[:_FEW]]
        for id in [program.event for program in programs[:_FEW]] + ([] if events else others):
            self._tell(self._model.event(id), in_detail=False)

    def in_order(self, leads: Sequence[tuple[str, Lead]], items: Sequence[Item]) -> list[Told]:
        told = [*self._said.values(), *self._inferences(leads), *self._opinions(items)]
        return sorted(told, key=lambda each: each.event.id)

    def _inferences(self, leads: Sequence[tuple[str, Lead]]) -> Iterator[Told]:
        for mark, lead in leads:
            yield Told(
                self._model.event(lead.event),
                Statement(Basis.INFERRED, lead_text(self._voice, lead), lead.events, mark=mark),
            )

    def _opinions(self, items: Sequence[Item]) -> Iterator[Told]:
        for item in items:
            if item.kind == "finding" and (last := self._model.find_event(max(item.events, default=None))):
                text = f"Finding {item.number}: {self._voice.prose(item.title)}"
                yield Told(last, Statement(Basis.OPINION, text, item.events, mark=f"F{item.number}"))


def lead_text(voice: Voice, lead: Lead) -> str:
    technique = f", ATT&CK {voice.plain(lead.technique, 40)}" if lead.technique else ""
    more = (
        f" It was found {count(lead.count, 'time')}." if lead.count > 1 and str(lead.count) not in lead.reason else ""
    )
    return f"{voice.plain(lead.title)} ({lead.rank}{technique}): {voice.with_names(lead.reason, lead.names)}.{more}"
