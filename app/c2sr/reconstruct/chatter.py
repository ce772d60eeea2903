"""A recorded stream on which the peer speaks unprompted, as a chat server does: its lines, and what each is about.

Nothing here knows a protocol. A *topic* is a word that the program brought up, where it sent like lines that differ in
their second word, as in JOIN #a and JOIN #b. A stream that is not text has its calls for lines, and no topics.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from c2sr.model.entities import Conversation, Event, Medium, Message
from c2sr.model.timelines import SECOND, ended
from c2sr.reconstruct.scene import Scene

MAX_BYTES, MAX_LINES = 64 << 20, 1_000_000
_PAUSE = SECOND // 4  # what comes later than this is not a reply
_WORD = re.compile(rb"[^\s,:]{2,}")
_NOT_CHATTER = re.compile(rb"[A-Z]+ \S+ HTTP/|\x16\x03")
_LOOKED_AT = 512  # bytes of a line


@dataclass(slots=True, eq=False)
class Line:
    sent: bool
    position: int
    data: bytes
    parts: list[tuple[Message, int]]  # the calls that moved it, each with how many of its bytes
    topics: tuple[bytes, ...] = ()

    @property
    def event(self) -> Event:
        return self.parts[-1][0].event

    def has(self, event: Event) -> bool:
        return any(message.event is event for message, _ in self.parts)


def words(data: bytes) -> list[bytes]:
    return _WORD.findall(data[:_LOOKED_AT])


def _lines(messages: list[Message], data: bytes, is_text: bool) -> list[Line]:
    starts, found = [0, *accumulate(message.data.size for message in messages)], []
    ends = [match.end() for match in re.finditer(rb"\n|(?<!\n)\Z", data)] if is_text else starts[1:]
    for start, end in zip([0, *ends], ends if data else (), strict=False):
        within = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
        parts = [(messages[at], min(end, starts[at + 1]) - max(start, starts[at])) for at in within]
        found.append(Line(messages[0].sent, start, data[start:end], parts))
    return found


class Chatter:
    """`lines` are in the order in which they were complete. `first` is SBEGIN's place among them."""

    def __init__(self, conversation: Conversation, begin: Event) -> None:
        self.conversation = conversation
        sides = [[m for m in conversation.messages if m.sent == sent and not m.peeked] for sent in (False, True)]
        contents = [b"".join(message.data.read() for message in side) for side in sides]
        self.is_text = b"\n" in contents[0] and not any(b"\0" in content for content in contents)
        lines = (line for pair in zip(sides, contents, strict=True) for line in _lines(*pair, self.is_text))
        self.lines = sorted(lines, key=lambda line: line.event.id)
        self.first = next(at for at, line in enumerate(self.lines) if line.has(begin))
        self.topics = self._find_topics() if self.is_text else set()
        for line in self.lines if self.topics else ():
            line.topics = tuple(word for word in words(line.data) if word in self.topics)
        spoken = (line for line in self.lines[self.first :] if line.has(begin))
        self.cues = {line.topics[0] for line in spoken if line.topics}  # the program must bring up one of these
        self.replies: dict[Line | bytes | None, list[Line]] = {}  # before SBEGIN, by the line or topic that they answer
        self.is_prompted = self._find_replies()

    def _find_topics(self) -> set[bytes]:
        heard, by_verb = set[bytes](), dict[bytes, set[bytes]]()
        for line in self.lines[: self.first]:
            if not line.sent:
                heard.update(words(line.data))
            elif len(fields := line.data[:_LOOKED_AT].split()) > 1:
                by_verb.setdefault(fields[0], set()).update(set(words(fields[1])) - heard)
        return {word for alike in by_verb.values() if len(alike) > 1 for word in alike}

    def _find_replies(self) -> bool:
        """Returns whether SBEGIN is a reply too, to what was sent last."""
        raised: dict[bytes, Line] = {}
        plain: Line | None = None  # the last that was sent on no topic
        latest: Line | None = None
        answers = Counter[Line | None]()
        opened = self.conversation.opened or self.lines[0].event
        for line in self.lines[: self.first + 1]:
            if line.sent:
                latest, plain = line, plain if line.topics else line
                raised |= {topic: line for topic in line.topics if topic not in raised}
                continue
            topic = next((topic for topic in line.topics if topic in raised), None)
            prompt = raised[topic] if topic else plain
            is_reply = not answers[prompt] or ended(line.event) - (prompt.event if prompt else opened).time < _PAUSE
            answers[prompt] += 1
            if line is self.lines[self.first]:
                return is_reply and prompt is latest
            if is_reply:
                self.replies.setdefault(topic or plain, []).append(line)
        return True


def chatter_in(scene: Scene) -> Chatter | None:
    """If the analyst's command is to hear SBEGIN from a peer that had not just been asked for it."""
    begin, talk = scene.begin, scene.begin.conversation
    if not (scene.command and talk and talk.medium == Medium.SOCKET and talk.opened and scene.includes(talk.opened)):
        return None
    if talk.serving or talk.datagrams or not begin.messages or begin.messages[0].sent or begin.messages[0].peeked:
        return None
    if talk.sent + talk.received > MAX_BYTES or not all(message.data.complete for message in talk.messages):
        return None
    said, heard = (talk.content(sent).read() for sent in (True, False))
    if _NOT_CHATTER.match(said) or said.count(b"\n") + heard.count(b"\n") > MAX_LINES:
        return None
    chatter = Chatter(talk, begin)
    return None if chatter.is_prompted else chatter
