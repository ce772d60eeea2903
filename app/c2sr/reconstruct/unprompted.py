"""A peer that answers what the analyst's command sends, and then speaks from SBEGIN on, in recorded bytes only."""

from collections import Counter

from c2sr.model.content import Content, first_difference
from c2sr.model.entities import Event
from c2sr.reconstruct.chatter import Chatter, Line, words
from c2sr.reconstruct.dialogues import Dialogue, Peer
from c2sr.reconstruct.ledgers import EXCERPT_BYTES, Difference, Outcome, context
from c2sr.trace.entries import OPEN_END

_MAX_COMPARED = 2000


class Unprompted(Dialogue):
    def __init__(self, peer: Peer, chatter: Chatter) -> None:
        super().__init__(peer, None)
        self.conversation, self._chatter = chatter.conversation, chatter
        peer.claimed.add(chatter.conversation)
        self._sendable: dict[bytes, list[Line]] = {}
        for line in chatter.lines:
            if line.sent:
                self._sendable.setdefault(line.data, []).append(line)
        self._done: set[Line] = set()
        self._raised: set[bytes] = set()
        self._moved = Counter[Event]()  # how many of each recorded call's bytes
        self._cursor: int | None = None  # the next line, once the peer has begun to speak
        self._until = self._script.scene.end.id  # what came after SEND waits until the program is silent
        self._reply(None)

    def _count(self, line: Line) -> list[Event]:
        """Returns the recorded calls that are complete with it."""
        self._done.add(line)
        for message, size in line.parts:
            self._moved[message.event] += size
        return [m.event for m, _ in line.parts if self._moved[m.event] == m.data.size]

    def _release(self, line: Line) -> None:
        complete, start = set(self._count(line)), self.replies.size
        for message, size in line.parts:
            if message.event in complete:
                self.expect(start, start + size, message)
            start += size
        self.replies.put(self.replies.size, Content.of(line.data))

    def _reply(self, prompt: Line | bytes | None) -> None:
        for line in self._chatter.replies.get(prompt, ()) if self._cursor is None else ():
            if line not in self._done:
                self._release(line)

    def _is_foreign(self, line: Line) -> bool:
        """Whether it is only on topics that this attempt has not brought up."""
        scene = self._script.scene
        is_needed = line.has(scene.begin) or line.has(scene.end)
        return bool(line.topics) and self._raised.isdisjoint(line.topics) and not is_needed

    def _speak(self, cursor: int) -> None:
        """Up to the next line that the program has yet to send."""
        lines = self._chatter.lines
        while cursor < len(lines):
            if (line := lines[cursor]) not in self._done and not self._is_foreign(line):
                if line.sent or line.parts[0][0].event.id > self._until:
                    break
                self._release(line)
            cursor += 1
        self._cursor = cursor

    @property
    def can_go_on(self) -> bool:
        if self.refused or self._cursor is None:
            return not self.refused and not self._chatter.cues
        return self._cursor < len(self._chatter.lines) or self._until != OPEN_END

    def go_on(self) -> None:
        """The program has fallen silent, so the peer waits no longer for it."""
        lines, cursor = self._chatter.lines, self._cursor
        if cursor is None:
            cursor = self._chatter.first
        elif cursor < len(lines) and lines[cursor].sent:
            cursor += 1
        else:
            self._until = OPEN_END
        self._speak(cursor)

    def _cut(self) -> bytes | None:
        """The next whole line of what the program has sent."""
        pending = bytes(self._request)
        if self._chatter.is_text:
            size = pending.find(b"\n") + 1
        else:
            size = next((len(data) for data in self._sendable if pending.startswith(data)), 0)
        # Once the peer speaks, what can grow into no recorded line is judged at once: its end may never come.
        if pending and not size and (self._cursor is not None or not self._chatter.is_text):
            size = 0 if any(data.startswith(pending) and data != pending for data in self._sendable) else len(pending)
        del self._request[:size]
        return pending[:size] or None

    def send(self, sent: bytes) -> Outcome:
        outcome, chatter = Outcome(), self._chatter
        self._request += b"" if self.refused else sent
        while not self.refused and (data := self._cut()):
            unused = [line for line in self._sendable.get(data, ()) if line not in self._done]
            floor = 0 if self._cursor is None else self._script.scene.begin.id
            if line := next((line for line in unused if line.event.id >= floor), next(iter(unused), None)):
                outcome.reproduced += self._count(line)
                outcome.reached = line.event
                self._reply(line)
            else:
                # A list of fewer channels is no recorded line, but there is nothing after SBEGIN to excuse.
                outcome.difference = outcome.difference or self._miss(data)
                self.refused = self._cursor is not None or not chatter.is_text
            for topic in filter(chatter.topics.__contains__, words(data)):
                self._raised.add(topic)
                self._reply(topic)
            if not self.refused and (self._cursor is not None or not self._raised.isdisjoint(chatter.cues)):
                self._speak(chatter.first if self._cursor is None else self._cursor)
        return outcome

    def _miss(self, actual: bytes) -> Difference:
        def shared(data: bytes) -> int:
            at = first_difference(data, actual)
            return min(len(data), len(actual)) if at is None else at

        nearest = max(list(self._sendable)[:_MAX_COMPARED], key=shared, default=b"")
        at, event = shared(nearest), self._sendable[nearest][0].event if nearest else None
        excerpts = nearest[at : at + EXCERPT_BYTES], actual[at : at + EXCERPT_BYTES]
        return Difference(at, *excerpts, event, context(actual, at))

    def receive(self, data: Content, peeked: bool) -> Outcome:
        # A verdict has no clock to tell it that the peer went on, but it sees the bytes come.
        while self._received + data.size > self.replies.size and self.can_go_on:
            self.go_on()
        return super().receive(data, peeked)

    @property
    def left_out(self) -> int:
        """How many bytes that the peer sent up to SEND have been passed over."""
        passed, end = self._chatter.lines[: self._cursor or 0], self._script.scene.end
        return sum(len(e.data) for e in passed if not e.sent and e not in self._done and e.event.id <= end.id)

    @property
    def ending(self) -> int | None:
        last = self._chatter.conversation.ended
        is_over = self._cursor == len(self._chatter.lines) and last is not None and last.id <= self._until
        return 0 if self.refused or is_over else None
