"""The dialogue of a connection that is matched above the wire level.

An onlooker decrypts and decodes the bytes that the attempt logs, alike while it runs and for the verdict. While it
runs there is also a cover, which plays the other end of TLS and encrypts what the talk inside releases.
"""

from collections import deque
from itertools import groupby

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Message
from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls import Reader
from c2sr.reconstruct import findings
from c2sr.reconstruct.covers import Cover, Covers
from c2sr.reconstruct.dialogues import is_draining
from c2sr.reconstruct.ledgers import Outcome
from c2sr.reconstruct.lifting import Lifted
from c2sr.reconstruct.repertoire import Repertoire
from c2sr.reconstruct.results import Finding
from c2sr.reconstruct.talks import ByteTalk, Report, WebTalk

_HANDSHAKE = b"\x16"
_MAX_HELLO_BYTES = 1 << 20
_ABOUT_CERTIFICATES = (42, 43, 44, 45, 46, 48)  # of TLS's alerts
_USER_CANCELED = 90


class LiftedDialogue:
    def __init__(self, repertoire: Repertoire, recorded: Conversation | None, keys: Keys, report: Report) -> None:
        self._repertoire, self._scene, self._report = repertoire, repertoire.peer.script.scene, report
        sample = repertoire.peer.conversations[0]
        self._name, self._serving, self._keys = sample.resource.name, sample.serving, keys
        self.conversation = recorded
        self.replies = Content()  # all that has been released, as it goes over the wire
        self.ending: int | None = None
        self._connection = repertoire.lifted.get(recorded) if recorded else None
        self._row = -1  # of its last call that the attempt has passed
        self._reader: Reader | None = None
        self._talk: WebTalk | ByteTalk | None = None
        self._covers: Covers | None = None
        self._cover: Cover | None = None
        self._hello = bytearray()
        self._is_speaking = self._has_begun = self._is_named = False
        self._edges: deque[tuple[int, Event]] = deque()  # where in `replies` each recorded read ended
        self._pauses: deque[int] = deque()  # those of them after which nothing more had arrived
        self._received = 0
        if recorded:
            repertoire.peer.claimed.add(recorded)
        if self._serving:
            self._begin(self._connection is not None and self._connection.tls is not None)
            self._open_talk()

    def go_live(self, covers: Covers) -> None:
        self._covers = covers
        if self._serving and self._connection and (tls := self._connection.tls):
            self._cover = covers.client(self._connection.sni, [tls.alpn], tls.version == "TLS 1.2")
            self._release(self._cover.hear(b""))
        self._speak()

    def _begin(self, secure: bool) -> None:
        self._has_begun, self._reader = True, Reader(self._keys) if secure else None

    def _origins(self) -> list[Lifted]:
        if self._serving:
            return [self._connection] if self._connection and self._connection.plain else []
        return self._repertoire.for_host(self._reader.sni.lower() if self._reader else "", self._reader is not None)

    def _open_talk(self) -> WebTalk | ByteTalk:
        if self._talk is None:
            origins, repertoire = self._origins(), self._repertoire
            if self._serving or (origins and not any(each.is_web for each in origins)):
                peer = repertoire.plain_peer(origins)
                self._talk = ByteTalk(peer, origins, self._connection, self._serving)
            else:
                self._talk = WebTalk(repertoire, self._name, self._reader is not None, self._report)
                self._talk.connection = self._connection
        return self._talk

    def _on_hello(self, reader: Reader, outcome: Outcome) -> None:
        """Only now is it known which of the hosts at this address is meant."""
        self._is_named, name = True, reader.sni.lower()
        if self._connection is None or self._connection.sni != name:
            self._repertoire.peer.claimed -= {self.conversation}
            self._connection = self._repertoire.claim(name)
            self.conversation = self._connection.wire if self._connection else None
            outcome.reproduced += [self.conversation.opened] if self.conversation and self.conversation.opened else []
        if self._covers:
            plains = [each.tls for each in self._origins() if each.tls]
            alpn = sorted({tls.alpn for tls in plains}, key=lambda protocol: (protocol != "h2", protocol))
            alpn += ["http/1.1"] * (alpn == ["h2"])
            # Without a name in the hello, the program checks for the address, or for a name that it looked up.
            talks = self._repertoire.peer.conversations
            names = [name] if name else sorted({n for c in talks for n in (c.host, c.remote.host if c.remote else "")})
            self._cover = self._covers.server(names, alpn, all(tls.version == "TLS 1.2" for tls in plains))

    def _uncover(self, event: Event, sent: bool, data: bytes, outcome: Outcome) -> bytes:
        reader, from_client = self._reader, sent != self._serving
        if reader is None:
            return data
        if self._cover and sent:
            self._release(self._cover.hear(data))  # first, since it logs the secrets
        plain = reader.feed(from_client, data)
        if sent and from_client and not self._is_named:
            self._hello += data
            if reader.is_greeted or reader.problem or len(self._hello) > _MAX_HELLO_BYTES:
                self._on_hello(reader, outcome)
                self._release(self._cover.hear(bytes(self._hello)) if self._cover else b"")
        if sent and (alert := reader.alerts.get(from_client, 0)) not in (0, _USER_CANCELED):
            text = f"the program broke off TLS with {self._name} (alert {alert})"
            if from_client and alert in _ABOUT_CERTIFICATES:
                text += ": it does not take the stage's certificate, so it pins one or keeps its trust out of reach"
            self._report(Finding(findings.TLS, text, self._name, None, event.id))
        elif sent and reader.problem:
            text = f"the attempt's own TLS with {self._name} cannot be read: {reader.problem}"
            self._report(Finding(findings.TLS, text, self._name, None, event.id))
        return plain

    def match(self, event: Event, sent: bool, data: bytes, peeked: bool = False) -> Outcome:
        outcome = Outcome()
        if not self._has_begun and sent:
            self._begin(data.startswith(_HANDSHAKE))
        if not sent and not peeked:
            self._note_read(len(data))
        plain = self._uncover(event, sent, data, outcome) if self._has_begun and not peeked else b""
        inner = self._carry(event, sent, plain) if plain else Outcome()
        outcome.difference = inner.difference
        for recorded in sorted(inner.reproduced, key=lambda each: each.id):
            outcome.reproduced += self._pass(recorded)
        if not (inner.reached or inner.difference):
            outcome.reproduced += self._step(sent, peeked)
        outcome.reached = outcome.reproduced[-1] if outcome.reproduced else inner.reached
        self._speak()
        return outcome

    def _note_read(self, size: int) -> None:
        self._received += size
        while self._edges and self._edges[0][0] <= self._received:
            self._edges.popleft()
        while self._pauses and self._pauses[0] <= self._received:
            self._pauses.popleft()

    def _carry(self, event: Event, sent: bool, data: bytes) -> Outcome:
        talk, name = self._open_talk(), self._name
        self._start_speaking()
        if isinstance(talk, WebTalk):
            outcome, level = talk.move(event, sent, data), f"the protocol level ({talk.level}"
            level += " in TLS)" if self._reader else ")"
        else:
            outcome = talk.send(data) if sent else talk.receive(Content.of(data), False)
            level = "the level of its plaintext, inside TLS"
            if outcome.difference:
                asks = sent and not self._serving
                what = "the request to" if asks else "the reply on" if sent else "what was received from"
                kind = findings.UNRECORDED_REQUEST if asks else findings.OTHER_BYTES
                self._report(findings.differing(kind, f"{what} {name}", name, event, outcome.difference))
        if sent:
            self._report(Finding(findings.LEVEL, f"{name} was matched at {level}", name, None, event.id))
        return outcome

    @property
    def inner(self) -> ByteTalk | None:
        return self._talk if isinstance(self._talk, ByteTalk) else None

    def _new(self, events: list[Event]) -> list[Event]:
        fresh = [event for event in events if event not in self._repertoire.passed]
        self._repertoire.passed.update(fresh)
        return fresh

    def _pass(self, recorded: Event) -> list[Event]:
        """A call that carried a message, after those that led up to it with nothing of their own."""
        connection = self._repertoire.lifted.get(recorded.conversation) if recorded.conversation else None
        if connection is None or recorded not in connection.rows:
            return self._new([recorded])
        first = row = connection.rows[recorded]
        while first and connection.calls[first - 1].event not in connection.loads:
            first -= 1
        moved = connection is not self._connection
        opened = [connection.wire.opened] if moved and not first and connection.wire.opened else []
        self._connection, self._row = connection, row if moved else max(row, self._row)
        return self._new([*opened, *(message.event for message in connection.calls[first : row + 1])])

    def _idle_calls(self) -> list[Message]:
        """The recorded calls from here to the next that carried a message."""
        connection, end = self._connection, self._row + 1
        while connection and end < len(connection.calls) and connection.is_control(connection.calls[end].event):
            end += 1
        return connection.calls[self._row + 1 : end] if connection else []

    def _step(self, sent: bool, peeked: bool) -> list[Event]:
        """A call without a message stands for the next recorded one like it. A send may pass over reads."""
        idle = self._idle_calls()
        for count, recorded in enumerate(idle if sent else idle[:1], 1):
            if (recorded.sent, recorded.peeked) == (sent, peeked):
                self._row += count
                return self._new([each.event for each in idle[:count]])
        return []

    def close(self) -> Outcome:
        """The connection has got as far as it will."""
        idle = self._idle_calls() if self._has_begun else []
        self._row += len(idle)
        return Outcome(self._new([message.event for message in idle]))

    def conclude(self) -> None:
        if isinstance(self._talk, WebTalk):
            self._talk.conclude()

    def _release(self, data: bytes) -> None:
        self.replies.put(self.replies.size, Content.of(data))

    def _start_speaking(self) -> None:
        is_ready = self._cover.is_ready if self._cover else self._has_begun and self._reader is None
        if self._covers and is_ready and not self._is_speaking:
            self._is_speaking = True
            if isinstance(talk := self._open_talk(), WebTalk):
                talk.go_live(self._origins(), self._cover.alpn if self._cover else "")

    def _speak(self) -> None:
        self._start_speaking()
        talk, cover = self._talk, self._cover
        if self.ending is not None or not self._covers:
            return
        if talk and self._is_speaking:
            for event, says in groupby(talk.said, key=lambda say: say.event):
                data = b"".join(say.data for say in says)
                self._release(cover.wrap(data) if cover and data else data)
                if event and data:
                    self._edges.append((self.replies.size, event))
                    self._pauses += [self.replies.size] * (is_draining(event) and not self._scene.command)
            talk.said.clear()
            self.ending = talk.ending
        origin = talk.ended_by if talk else None
        if cover and self.ending is None and (cover.is_broken or cover.heard_goodbye):
            self.ending, origin = 0, None
        is_polite = origin is not None and (origin.said_goodbye or origin.wire.ended is None)
        if cover and self.ending is not None and (is_polite or cover.heard_goodbye):
            self._release(cover.say_goodbye())

    @property
    def due(self) -> int:
        """For the recorded command, replies arrive in the pieces in which they were read."""
        return self._pauses[0] if self._pauses else self.replies.size

    def lies_beyond(self, horizon: int | None) -> bool:
        return horizon is not None and bool(self._edges) and self._edges[0][1].id > horizon

    @property
    def is_drained(self) -> bool:
        return self._received >= self.replies.size
