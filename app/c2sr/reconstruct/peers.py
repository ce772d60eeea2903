"""Plays the recorded peers over real sockets in the sandbox's network: servers, and the clients of a server."""

import contextlib
import os
import select
import socket
import time
from collections import deque
from typing import Any

from c2sr.model import dns
from c2sr.model.entities import Conversation, Event, Medium
from c2sr.reconstruct.covers import Covers
from c2sr.reconstruct.dialogues import Datagrams
from c2sr.reconstruct.lifted import LiftedDialogue
from c2sr.reconstruct.links import Link, shut_down
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.script import Script
from c2sr.record.walk import walk
from c2sr.sandbox.holder import Sandbox
from c2sr.syscalls.structs import Address
from c2sr.text import encode

_BUFFER_BYTES = 4 << 20
_DATAGRAM_BYTES = 65536
_CLIENT_PATIENCE_SECONDS = 0.2
_MAX_SOCKETS = 800


def _arrival(client: Conversation) -> int:
    """The id of the first call that heard from it."""
    heard = (message.event for message in client.messages if not message.sent)
    return first.id if (first := next(heard, client.opened)) else 0


class Peers:
    def __init__(self, script: Script, matcher: Matcher, sandbox: Sandbox, covers: Covers) -> None:
        self._script, self._matcher, self._sandbox, self._covers = script, matcher, sandbox, covers
        self._strangers: set[Address] = set()  # name servers that the recording never asked
        self.links: dict[Conversation, Link] = {}  # by the attempt's conversation
        self._readable = select.epoll()
        self._open: dict[Conversation, Link] = {}
        self._bound: dict[tuple[Address, bool], socket.socket] = {}
        self._accepted: dict[Address, list[tuple[int, Link]]] = {}
        self._unlinked: list[Conversation] = []
        self._datagram_talks: list[Conversation] = []
        self._senders: dict[tuple[Address, int], Any] = {}  # by the peer, and the port that called it
        self._clients: deque[tuple[Conversation, Address]] = deque()
        self._dialled: dict[Conversation, Link] = {}  # by the recorded conversation
        self._last_client: tuple[Conversation, float] | None = None

    def _socket(self, family: int, datagrams: bool) -> socket.socket:
        made = self._sandbox.socket(family, socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM)
        made.setblocking(False)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        if family != socket.AF_UNIX:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if not datagrams:
                made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return made

    def _bind(self, made: socket.socket, address: Address) -> None:
        if address.is_internet or address.host.startswith("@"):
            made.bind((address.host, address.port) if address.is_internet else b"\0" + encode(address.host[1:]))
            return
        parent, _, name = encode(address.host).rpartition(b"/")
        folder = walk(self._sandbox.root, parent)
        if folder is None:
            raise FileNotFoundError
        try:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)  # what held the socket's place
            made.bind(b"/proc/self/fd/%d/%s" % (folder, name))
            os.chown(name, *self._sandbox.owner, dir_fd=folder, follow_symlinks=False)
        finally:
            os.close(folder)

    def _connect(self, made: socket.socket, address: Address) -> None:
        if address.is_internet:
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
            made.connect_ex((host, address.port))
        elif address.host.startswith("@"):
            made.connect_ex(b"\0" + encode(address.host[1:]))
        elif (handle := walk(self._sandbox.root, encode(address.host))) is not None:
            made.connect_ex(f"/proc/self/fd/{handle}")  # by the handle, so that no planted link leads to the host
            os.close(handle)

    def serve(self, address: Address, datagrams: bool) -> None:
        """Makes sure that somebody is there. If nobody can be, the program's call fails by itself."""
        if (address, datagrams) not in self._bound and len(self._bound) < _MAX_SOCKETS:
            with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as on_failure:
                made = on_failure.enter_context(self._socket(address.family, datagrams))
                self._bind(made, address)
                if not datagrams:
                    made.listen(socket.SOMAXCONN)
                self._bound[address, datagrams] = made
                on_failure.pop_all()

    def refuse_lookups(self, address: Address) -> None:
        """A resolver would wait seconds for a name server that says nothing."""
        self._strangers.add(address)
        self.serve(address, True)

    def withdraw(self, address: Address, datagrams: bool = False) -> None:
        self._accept(address)
        if listener := self._bound.pop((address, datagrams), None):
            listener.close()

    def add(self, talk: Conversation, link: Link) -> None:
        self.links[talk] = self._open[talk] = link
        if link.listens:
            self._readable.register(link.fd, select.EPOLLIN)

    def notice(self, event: Event) -> None:
        """After the matcher has seen the event."""
        for talk in {event.conversation, *(message.conversation for message in event.messages)}:
            if talk and talk.opened is event and talk.medium == Medium.SOCKET and not talk.error:
                self._begin(talk)
        kind = event.description.socket if event.description else None
        if kind and kind.listening and kind.local and event.resource and event.call.name in ("listen", "bind"):
            peer = self._matcher.transfers.peer(event.resource.name, serving=True)
            waiting = (
                [c for c in peer.conversations if self._script.needs_client(c)] if peer and event.succeeded else []
            )
            if self._script.scene.clients:
                waiting.sort(key=_arrival)
            queued = {conversation for conversation, _ in self._clients} | self._dialled.keys()
            self._clients += [(c, kind.local) for c in waiting if c not in queued]

    def _begin(self, talk: Conversation) -> None:
        dialogue = self._matcher.transfers.dialogues.get(talk)
        if dialogue is None or talk.internal:
            return
        if isinstance(dialogue, LiftedDialogue):
            dialogue.go_live(self._covers)
        if talk.serving:
            if dialogue.conversation and (link := self._dialled.pop(dialogue.conversation, None)):
                link.dialogue = dialogue
                if isinstance(dialogue, Datagrams):
                    del dialogue.replies[:1]  # the first has been sent: it is what began the talk
                self.add(talk, link)
        elif talk.datagrams:
            self._datagram_talks.append(talk)
        else:
            self._unlinked.append(talk)

    def _accept(self, address: Address) -> None:
        listener = self._bound.get((address, False))
        with contextlib.suppress(OSError):
            while listener and len(self._accepted.setdefault(address, [])) < _MAX_SOCKETS:
                accepted, caller = listener.accept()
                port = caller[1] if address.is_internet else 0
                self._accepted[address].append((port, Link(accepted.detach(), hang_up=shut_down)))

    def _link(self, talk: Conversation) -> bool:
        if talk.remote is None or ((talk.remote, False) not in self._bound and talk.remote not in self._accepted):
            return True
        self._accept(talk.remote)
        waiting = self._accepted.get(talk.remote, [])
        for index, (port, link) in enumerate(waiting):
            if port == (talk.local.port if talk.local else 0):
                link.dialogue = self._matcher.transfers.dialogues[talk]
                self.add(talk, link)
                del waiting[index]
                return True
        return False

    def _answer_datagrams(self, horizon: int | None) -> None:
        for (address, datagrams), bound in self._bound.items():
            with contextlib.suppress(OSError):
                while datagrams:
                    data, sender = bound.recvfrom(_DATAGRAM_BYTES)
                    if address in self._strangers and dns.parse(data):
                        bound.sendto(dns.refusal(data), sender)
                    self._senders[address, sender[1] if address.is_internet else 0] = sender
        for talk in self._datagram_talks:
            dialogue = self._matcher.transfers.dialogues[talk]
            assert isinstance(dialogue, Datagrams) and talk.remote
            sender = self._senders.get((talk.remote, talk.local.port if talk.local else 0))
            # A Unix sender's path would be looked up on the host, so only abstract names are answered.
            while dialogue.replies and sender and not isinstance(sender, str) and not dialogue.lies_beyond(horizon):
                reply = dialogue.replies.pop(0)
                with contextlib.suppress(OSError, KeyError):  # nobody is there once the peer has been withdrawn
                    self._bound[talk.remote, True].sendto(reply, sender)

    def _is_next_client_due(self, horizon: int | None) -> bool:
        """Clients come in their recorded order, and each after the replies that preceded it."""
        if self._script.scene.clients:
            is_accepted = not self._last_client or self._last_client[0] not in self._dialled
            return is_accepted and (horizon is None or _arrival(self._clients[0][0]) <= horizon + 1)
        if self._last_client is None:
            return True
        (previous, since), opened = self._last_client, self._clients[0][0].opened
        replies = (m.event for m in previous.messages if m.sent and opened and m.event.id < opened.id)
        overdue = time.monotonic() - since > _CLIENT_PATIENCE_SECONDS
        return previous not in self._dialled and (overdue or all(e in self._matcher.reproduced for e in replies))

    def _dial(self) -> None:
        recorded, listening = self._clients.popleft()
        # The recorded local address is the one that the client called, even where the server listens on all.
        server = recorded.local if recorded.local and recorded.local.is_internet else listening
        with contextlib.suppress(OSError, ValueError), self._socket(server.family, recorded.datagrams) as made:
            if recorded.remote and recorded.remote.is_internet:
                with contextlib.suppress(OSError):
                    self._bind(made, recorded.remote)
            self._connect(made, server)
            if recorded.datagrams and recorded.messages:
                made.send(recorded.messages[0].data.head())
            self._dialled[recorded] = Link(made.detach(), hang_up=shut_down)
            self._last_client = recorded, time.monotonic()

    def pump(self, horizon: int | None = None) -> int:
        """Moves what can be moved without waiting, and returns how many bytes that was."""
        self._unlinked = [talk for talk in self._unlinked if not self._link(talk)]
        if self._datagram_talks or self._strangers:
            self._answer_datagrams(horizon)
        if self._clients and self._is_next_client_due(horizon):
            self._dial()
        impatient, moved, ready = bool(self._script.scene.command), 0, dict(self._readable.poll(0))
        for talk, link in list(self._open.items()):
            moved += (link.listen() if link.fd in ready else 0) + link.speak(impatient, horizon)
            if link.is_finished:
                self._open.pop(talk).close()
        return moved

    @property
    def has_work(self) -> bool:
        return bool(self._unlinked or self._clients) or any(link.unsent for link in self._open.values())

    def close(self) -> None:
        self._readable.close()
        unclaimed = (link for waiting in self._accepted.values() for _, link in waiting)
        for link in (*self._open.values(), *self._dialled.values(), *unclaimed):
            link.close()
        for bound in self._bound.values():
            bound.close()
