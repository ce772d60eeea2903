"""Peers for a program whose calls are not seen. They go by the bytes that arrive, and listen from the start."""

import contextlib
import socket
import time
from collections import deque
from dataclasses import dataclass

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Medium
from c2sr.protocols.keylog import Keys
from c2sr.reconstruct.covers import Covers
from c2sr.reconstruct.dialogues import Datagrams, Dialogue, Peer
from c2sr.reconstruct.ledgers import Difference
from c2sr.reconstruct.lifted import LiftedDialogue
from c2sr.reconstruct.links import Link, shut_down
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.peers import Peers
from c2sr.reconstruct.script import Script
from c2sr.sandbox.holder import Sandbox
from c2sr.syscalls.structs import Address

_DATAGRAM_BYTES = 65536
_MAX_STREAMS = 800
_CLIENT_PATIENCE_SECONDS = 1.0


@dataclass
class _Stream:
    name: str
    link: Link
    dialogue: Dialogue | LiftedDialogue
    listens: bool = True  # what arrives steers the dialogue
    taken: int = 0
    given: int = 0


class BlindPeers(Peers):
    def __init__(self, script: Script, sandbox: Sandbox) -> None:
        keys = Keys()
        super().__init__(script, Matcher(script, keys), sandbox, Covers(lambda: script.trust.authority, keys.add))
        self.refusals: dict[str, None] = {}  # the peers that got a request which they have no reply to
        self._streams: list[_Stream] = []
        self._servers: dict[tuple[Address, bool], Peer] = {}
        self._callers: deque[Conversation] = deque()
        self._called = 0.0
        for resource in script.scene.model.resources:
            for talk in resource.conversations:
                if talk.medium == Medium.SOCKET and not talk.error and talk not in script.inherited:
                    self._expect(talk)
        self._callers = deque(sorted(self._callers, key=lambda talk: talk.opened.id if talk.opened else 0))

    def _expect(self, talk: Conversation) -> None:
        peer = self._matcher.transfers.peer(talk.resource.name, talk.serving)
        if self._script.is_by_hand(talk.resource.name):
            return
        if talk.serving and not talk.datagrams and self._script.needs_client(talk):
            self._callers.append(talk)
        elif peer and talk.remote and not talk.serving and not self._script.runs_for_real(talk):
            self._servers[talk.remote, talk.datagrams] = peer
            self.serve(talk.remote, talk.datagrams)

    def inherit(self, link: Link, recorded: Conversation) -> None:
        dialogue = Dialogue(Peer(self._script, [recorded]), recorded if link.speaks else None, pinned=True)
        self._join(_Stream(recorded.resource.name, link, dialogue, recorded.medium == Medium.SOCKET))

    def _join(self, stream: _Stream) -> None:
        stream.link.dialogue = stream.dialogue if stream.link.speaks else None
        self._streams.append(stream)
        if isinstance(stream.dialogue, LiftedDialogue):
            stream.dialogue.go_live(self._covers)

    def _take_calls(self, bound: socket.socket, peer: Peer) -> None:
        name = peer.conversations[0].resource.name
        with contextlib.suppress(OSError):
            while len(self._streams) < _MAX_STREAMS:
                link = Link(bound.accept()[0].detach(), hang_up=shut_down)
                self._join(_Stream(name, link, self._matcher.transfers.stream(peer, peer.choose(None))))

    def _take_datagram(self, bound: socket.socket, peer: Peer) -> int:
        with contextlib.suppress(OSError):
            (data, sender), talk = bound.recvfrom(_DATAGRAM_BYTES), Datagrams(peer, None)
            if talk.send(data).difference:
                self.refusals[peer.conversations[0].resource.name] = None
            # A Unix sender's path would be looked up on the host, so only abstract names are answered.
            for reply in talk.replies if sender and not isinstance(sender, str) else ():
                bound.sendto(reply, sender)
            return len(data)
        return 0

    def _call(self, recorded: Conversation) -> None:
        """It is not known when the server listens, so this is tried until it does."""
        peer = self._matcher.transfers.peer(recorded.resource.name, serving=True)
        server = recorded.local or Address(socket.AF_UNIX, recorded.resource.name.removeprefix("unix:"))
        with contextlib.suppress(OSError, ValueError), self._socket(server.family, False) as made:
            if recorded.remote and recorded.remote.is_internet:
                with contextlib.suppress(OSError):
                    self._bind(made, recorded.remote)
            self._connect(made, server)
            made.getpeername()
            assert peer
            link = Link(made.detach(), hang_up=shut_down)
            self._join(
                _Stream(recorded.resource.name, link, self._matcher.transfers.stream(peer, self._callers.popleft()))
            )
            self._called = time.monotonic()

    def _tell(self, dialogue: Dialogue | LiftedDialogue, sent: bool, data: Content) -> Difference | None:
        if isinstance(dialogue, LiftedDialogue):  # any event will do, since no finding is kept
            return dialogue.match(self._script.scene.start, sent, data.head()).difference if data.size else None
        return (dialogue.send(data.head()) if sent else dialogue.receive(data, peeked=False)).difference

    def _move(self, stream: _Stream) -> int:
        link, dialogue = stream.link, stream.dialogue
        moved = link.listen()
        if moved and stream.listens and self._tell(dialogue, True, Content.of(bytes(link.heard[stream.taken :]))):
            self.refusals[stream.name] = None
        # Nothing tells what has been read, so each reply is sent whole.
        unread, stream.taken, stream.given = (
            dialogue.replies.slice(stream.given),
            len(link.heard),
            dialogue.replies.size,
        )
        self._tell(dialogue, False, unread)
        return moved + link.speak(impatient=True, horizon=None)

    def pump(self, horizon: int | None = None) -> int:
        moved = 0
        for (address, datagrams), bound in self._bound.items():
            if datagrams:
                moved += self._take_datagram(bound, self._servers[address, datagrams])
            else:
                self._take_calls(bound, self._servers[address, datagrams])
        is_busy = any(stream.dialogue.conversation and stream.dialogue.conversation.serving for stream in self._streams)
        if self._callers and (not is_busy or time.monotonic() - self._called > _CLIENT_PATIENCE_SECONDS):
            self._call(self._callers[0])
        for stream in list(self._streams):
            moved += self._move(stream)
            if stream.link.is_finished:
                stream.link.close()
                self._streams.remove(stream)
        return moved

    def close(self) -> None:
        super().close()
        self._covers.close()
        for stream in self._streams:
            stream.link.close()
