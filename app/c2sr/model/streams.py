"""What calls do to sockets, pipes and the standard streams (the paper's sequential resources)."""

import errno
import socket

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Description, Event, Kind, Medium, Message, Resource, Socket
from c2sr.model.files import logged_data
from c2sr.model.model import Model
from c2sr.model.names import Names
from c2sr.model.tree import Node, Place
from c2sr.syscalls.structs import AT_FDCWD, Address
from c2sr.syscalls.table import Family
from c2sr.text import decode, encode
from c2sr.trace.logged import message_size
from c2sr.trace.records import Part

_TYPE_MASK = 0xF
_PROTOCOLS: dict[int, str] = {socket.SOCK_STREAM: "tcp", socket.SOCK_DGRAM: "udp"}
_ANY_HOST = ("0.0.0.0", "::")
_STILL_CONNECTING = (-errno.EINPROGRESS, -errno.EINTR)
_ENDS = (-errno.ECONNRESET, -errno.EPIPE, -errno.ECONNREFUSED, -errno.ETIMEDOUT)
_FIRST_CLIENT_PORT = 32768
_MAX_MESSAGES = 1024  # the kernel's limit for one sendmmsg


class Streams:
    def __init__(self, model: Model, names: Names) -> None:
        self._model, self._names = model, names
        self._listeners: dict[tuple[bool, Address], Socket] = {}
        self._callers: dict[tuple[Socket, int], list[Event]] = {}  # by the listener and the caller's port
        self._named_pipes: dict[Node, Conversation] = {}
        self._pipes = 0
        self.next_pipe: str | None = None  # its name, where earlier pipes are left out

    def begin(self, resource: Resource, medium: Medium, event: Event | None) -> Conversation:
        resource.conversations.append(Conversation(resource, len(resource.conversations) + 1, medium, event))
        return resource.conversations[-1]

    def new_pipe(self) -> Resource:
        self._pipes += 1
        name, self.next_pipe = self.next_pipe or f"pipe:{self._pipes}", None
        return self._model.name_resource(name, Kind.SEQUENTIAL)

    def pipe(self, event: Event) -> tuple[Description, Description]:
        resource = event.resource = self.new_pipe()
        first = self.begin(resource, Medium.PIPE, event)
        second = self.begin(resource, Medium.PIPE, event) if event.has("domain") else first
        first.internal = second.internal = True
        flags = (2, 2) if event.has("domain") else (0, 1)
        return Description(resource, flags[0], conversation=first), Description(resource, flags[1], conversation=second)

    def open_special(self, event: Event, resource: Resource, node: Node, is_pipe: bool) -> Conversation:
        """All who open a named pipe or a device share one conversation."""
        if node not in self._named_pipes:
            self._named_pipes[node] = self.begin(resource, Medium.PIPE if is_pipe else Medium.DEVICE, event)
        return self._named_pipes[node]

    @staticmethod
    def socket(event: Event) -> Description:
        return Description(flags=2, socket=Socket(event.value("domain"), event.value("type") & _TYPE_MASK))

    def address_of(self, event: Event, index: int = 0) -> Address | None:
        """With a Unix socket's path made absolute."""
        address = Address.unpack(event.record.part(Part.ADDRESS, index))
        if address and address.family == socket.AF_UNIX and address.host and not address.host.startswith("@"):
            place = self._names.resolve(event, AT_FDCWD, encode(address.host), follow=True)
            return address._replace(host=decode(place.path)) if isinstance(place, Place) else address
        return address if address and address.family != socket.AF_UNSPEC else None

    def _resource(self, kind: Socket, address: Address) -> Resource:
        if address.is_internet:
            name = f"{_PROTOCOLS.get(kind.type, 'inet')}:{address}"
        elif address.family == socket.AF_UNIX:
            name = f"unix:{address}"
        else:
            name = "netlink" if kind.family == socket.AF_NETLINK else f"socket:{kind.family}"
        return self._model.name_resource(name, Kind.SEQUENTIAL)

    def locate(self, event: Event) -> None:
        """Names the peer of a call that gives an address. Changes nothing."""
        kind = event.description.socket if event.description else None
        if kind and event.family in (Family.CONNECT, Family.SEND) and (address := self.address_of(event)):
            event.conversation = kind.talks.get(address) if kind.type != socket.SOCK_STREAM else event.conversation
            event.resource = event.conversation.resource if event.conversation else self._resource(kind, address)

    def listener(self, datagrams: bool, address: Address) -> Socket | None:
        """The recorded socket that is bound where `address` leads."""
        hosts = (address.host, *_ANY_HOST) if address.is_internet else (address.host,)
        keys = ((datagrams, Address(0, host, address.port)) for host in hosts)
        return next((self._listeners[key] for key in keys if key in self._listeners), None)

    def _talk(self, event: Event, kind: Socket, resource: Resource, remote: Address | None) -> Conversation:
        outside = remote is None or remote.is_internet or remote.family == socket.AF_UNIX
        conversation = self.begin(resource, Medium.SOCKET if outside else Medium.KERNEL, event)
        conversation.datagrams, conversation.remote = kind.type in (socket.SOCK_DGRAM, socket.SOCK_RAW), remote
        conversation.local = Address.unpack(event.record.part(Part.LOCAL)) or kind.local
        if remote and conversation.datagrams:
            kind.talks[remote] = conversation
        return conversation

    def _call(self, event: Event, kind: Socket, address: Address) -> Conversation:
        conversation = self._talk(event, kind, self._resource(kind, address), address)
        if listener := self.listener(conversation.datagrams, address):
            conversation.internal, conversation.other_end = True, listener.bound
            self._callers.setdefault((listener, conversation.local.port if conversation.local else 0), []).append(event)
        return conversation

    def connect(self, event: Event, description: Description, kind: Socket) -> None:
        address = self.address_of(event)
        if address is None or event.result in (-errno.EALREADY, -errno.EISCONN):
            return
        conversation = event.conversation
        if conversation is None or conversation.error:
            conversation = self._call(event, kind, address)
        if not event.succeeded and event.result not in _STILL_CONNECTING:
            conversation.error = -(event.result or 0)
        description.conversation = event.conversation = conversation
        description.resource = event.resource = conversation.resource

    def note_option(self, event: Event) -> None:
        """A connect that did not block reports its failure through SO_ERROR."""
        asks_error = (event.value("level"), event.value("option")) == (socket.SOL_SOCKET, socket.SO_ERROR)
        if asks_error and event.conversation and not event.conversation.messages:
            event.conversation.error |= int.from_bytes(event.pointed("value") or b"", "little") & 0xFFF

    def bind(self, event: Event, description: Description, kind: Socket) -> None:
        local, given = (Address.unpack(event.record.part(tag)) for tag in (Part.LOCAL, Part.ADDRESS))
        if self._model.header.imported:  # the port that the kernel chose may show only later
            local = local or (given if given and given.port else kind.local)
            kind.listening, kind.bound = event.call.name == "listen", event
        if kind.family == socket.AF_UNIX:
            local = self.address_of(event) or kind.local
        if local is None or not (local.is_internet or local.family == socket.AF_UNIX):
            return
        kind.local, kind.bound = local, event
        chosen = given is not None and bool(given.port or not given.is_internet)
        kind.listening = event.call.name == "listen" or (kind.type == socket.SOCK_DGRAM and chosen)
        if kind.listening or kind.type == socket.SOCK_DGRAM:
            self._listeners[kind.type == socket.SOCK_DGRAM, local._replace(family=0)] = kind
        if kind.listening:
            description.resource = event.resource = self._resource(kind, local)

    def _serve(self, conversation: Conversation, listener: Socket | None) -> None:
        conversation.serving = True
        port = conversation.remote.port if conversation.remote else 0
        if listener and self._model.header.imported and not self._callers.get((listener, port)):
            port = 0  # a log does not tell which port a connect took
        if listener and (callers := self._callers.get((listener, port))):
            conversation.internal, conversation.other_end = True, callers.pop(0)

    def accept(self, event: Event) -> Description:
        listening = event.description.socket if event.description else None
        kind = Socket(listening.family, listening.type) if listening else Socket(socket.AF_UNSPEC, socket.SOCK_STREAM)
        local = Address.unpack(event.record.part(Part.LOCAL))
        if event.resource is None and local is None and self._model.header.imported:
            scheme = "unix" if kind.family == socket.AF_UNIX else _PROTOCOLS.get(kind.type, "inet")
            event.resource = self._model.name_resource(f"{scheme}:(unknown)", Kind.SEQUENTIAL)
        if event.resource is None and local is None:
            return Description(flags=2, socket=kind)
        resource = event.resource = event.resource or self._resource(kind, local or Address(0, ""))
        conversation = event.conversation = self._talk(event, kind, resource, self.address_of(event))
        self._serve(conversation, listening)
        return Description(resource, 2, conversation=conversation, socket=kind)

    def adopt(
        self, event: Event, kind: Socket, local: Address | None, remote: Address | None, listening: bool
    ) -> Description:
        """A socket that was made out of sight. Unless its listener is known, the ports tell which side listened."""
        description, datagrams = Description(flags=2, socket=kind), kind.type == socket.SOCK_DGRAM
        kind.local = local if local and (local.port if local.is_internet else local.host) else None
        if kind.local and remote is None:
            kind.listening, kind.bound = listening or datagrams, event
            if kind.listening:
                self._listeners[datagrams, kind.local._replace(family=0)] = kind
                description.resource = self._resource(kind, kind.local)
        elif remote and kind.family_has_peers:
            ours = kind.local
            by_name = ours and (ours.port < _FIRST_CLIENT_PORT <= remote.port if ours.is_internet else not remote.host)
            served = ours if ours and (by_name or self.listener(datagrams, ours)) else None
            description.resource = self._resource(kind, served or remote)
            description.conversation = self._talk(event, kind, description.resource, remote)
            description.conversation.serving = served is not None
        return description

    def note_local(self, description: Description, local: Address | None) -> None:
        """A log has told the socket's own address."""
        kind, talk = description.socket, description.conversation
        if kind and local and local.is_internet and local.port:
            kind.local = local
            if talk and not (talk.local and talk.local.port):
                talk.local = local
            elif kind.listening and description.resource is None:
                description.resource = self._resource(kind, local)
                self.note_listener(kind)

    def note_listener(self, kind: Socket) -> None:
        if kind.local:
            self._listeners[kind.type == socket.SOCK_DGRAM, kind.local._replace(family=0)] = kind

    def _conversation(self, event: Event, description: Description, sent: bool, index: int) -> Conversation | None:
        kind = description.socket
        if kind is None or (kind.type == socket.SOCK_STREAM and description.conversation):
            return description.conversation
        address = self.address_of(event, index)
        if not kind.family_has_peers:
            address = Address(kind.family, "")
        if address is None or (address.family == socket.AF_UNIX and not address.host and description.conversation):
            return description.conversation or next(reversed(kind.talks.values()), None)
        if address in kind.talks:
            return kind.talks[address]
        if sent or kind.local is None or not kind.family_has_peers:
            conversation = self._call(event, kind, address)
            if kind.type == socket.SOCK_STREAM:  # TCP Fast Open
                description.conversation, description.resource = conversation, conversation.resource
            return conversation
        conversation = self._talk(event, kind, self._resource(kind, kind.local), address)
        self._serve(conversation, kind)
        return conversation

    def transfer(self, event: Event, description: Description, sent: bool, data: Content | None = None) -> Content:
        """Adds the call's messages to their conversations, and returns their bytes."""
        flags = event.value("flags") if event.family == Family.RECEIVE else 0
        peeked = bool(flags & socket.MSG_PEEK) or (event.call.name == "tee" and not sent)
        pieces = [data] if data is not None else self._pieces(event, description, flags)
        for index, piece in enumerate(pieces):
            conversation = self._conversation(event, description, sent, index)
            if conversation is None or flags & socket.MSG_ERRQUEUE:
                continue
            if index == 0 and (sent or event.family != Family.TRANSFER):
                event.conversation, event.resource = conversation, conversation.resource
            if not piece.size and not conversation.datagrams:
                if not sent and event.value("size", 1):
                    conversation.ended = conversation.ended or event
                continue
            position = conversation.sent if sent else conversation.received
            message = Message(event, conversation, sent, position, piece, peeked)
            conversation.messages.append(message)
            event.messages += (message,)
            conversation.sent += piece.size * sent
            conversation.received += piece.size * (not sent and not peeked)
        return pieces[0] if len(pieces) == 1 else Content.joined(pieces)

    @staticmethod
    def _pieces(event: Event, description: Description, flags: int) -> list[Content]:
        result = event.result or 0
        if event.has("messages"):
            return [logged_data(event, message_size(event.record, i), i) for i in range(min(result, _MAX_MESSAGES))]
        discards = flags & socket.MSG_TRUNC and description.socket and description.socket.type == socket.SOCK_STREAM
        return [Content(result) if discards else logged_data(event, result)]

    @staticmethod
    def note_failure(event: Event) -> None:
        if event.conversation and event.result in _ENDS:
            event.conversation.ended = event.conversation.ended or event
