"""A conversation of TLS as the conversation that it carried."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Message
from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls import Piece, Reader
from c2sr.protocols.tls_hellos import START_BYTES, starts_tls
from c2sr.text import byte_count
from c2sr.trace.entries import Decrypted, Entry, Plaintext, TlsKeys

MAX_PLAIN_BYTES = 1 << 30  # of one conversation, since they are held in memory
UNFINISHED, NO_WHOLE_RECORD = "its handshake did not finish", "are no whole record"


@dataclass(slots=True, eq=False)
class Plain:
    sni: str
    alpn: str
    version: str  # as in "TLS 1.3"; empty if the server never answered
    resumed: bool
    problem: str  # why some or all of it is not decrypted
    conversation: Conversation | None  # None if nothing could be decrypted
    closed: bool = False  # the server said that it would send no more


def note_tls(keys: Keys, entry: Entry) -> None:
    if isinstance(entry, TlsKeys):
        keys.add(entry.lines)
    elif isinstance(entry, Decrypted):
        keys.decrypted[entry.first] = entry
    elif isinstance(entry, Plaintext):
        keys.plaintexts[entry.call] = entry


def first_bytes(conversation: Conversation, sent: bool, size: int) -> bytes:
    content = Content()
    for message in conversation.messages:
        if message.sent == sent:
            content.put(message.position, message.data.slice(0, min(message.data.size, size)))
            if content.size >= size:
                break
    return content.head(size)


def is_tls(conversation: Conversation) -> bool:
    return not conversation.datagrams and starts_tls(first_bytes(conversation, not conversation.serving, START_BYTES))


def plaintext(conversation: Conversation, keys: Keys) -> Plain | None:
    """None if it is not TLS. Each message has the event that completed its records."""
    if not is_tls(conversation):
        return None
    if kept := keys.decrypted.get(conversation.messages[0].event.id):
        return Plain(
            kept.sni, kept.alpn, kept.version, kept.resumed, kept.problem, _kept(conversation, keys), kept.closed
        )
    reader = Reader(keys)
    pieces, problem = _decrypt(conversation, reader)
    problem = reader.problem or problem
    if reader.refused_bytes and not problem:
        problem = f"{byte_count(reader.refused_bytes)} of early data, which the server refused, are left out"
    readable = reader.established and bool(pieces or not reader.problem)
    inner = _carried(conversation, pieces) if readable else None
    if inner is None and not problem:
        problem = UNFINISHED
    return Plain(reader.sni, reader.alpn, reader.version, reader.resumed, problem, inner, reader.alerts.get(False) == 0)


def _decrypt(conversation: Conversation, reader: Reader) -> tuple[list[Piece], str]:
    """The pieces are tagged with their messages' positions in the list."""
    pieces: list[Piece] = []
    fed, holes, total = {False: 0, True: 0}, dict[bool, str](), 0
    for index, message in enumerate(conversation.messages):
        sent = message.sent
        if sent in holes or message.position + message.data.size <= fed[sent]:
            continue
        for at, block in message.data.blocks(max(fed[sent] - message.position, 0)):
            if message.position + at != fed[sent]:
                break
            fed[sent] += len(block)
            found = reader.pieces(sent != conversation.serving, block, index)
            pieces += found
            if (total := total + sum(len(piece.data) for piece in found)) > MAX_PLAIN_BYTES:
                return pieces, f"only its first {byte_count(MAX_PLAIN_BYTES)} are decrypted, which is the limit"
        if fed[sent] < message.position + message.data.size:
            holes[sent] = f"what was {'sent' if sent else 'received'} from byte {fed[sent]:,} on is not all known"
    for sent in (True, False):
        if (left := reader.unread(sent != conversation.serving)) and not reader.established:
            holes.setdefault(sent, f"{UNFINISHED}, and {byte_count(left)} of it cannot be read")
        elif left:
            holes.setdefault(sent, f"the last {byte_count(left)} {'sent' if sent else 'received'} {NO_WHOLE_RECORD}")
    return pieces, next(iter(holes.values()), "")


def _with(conversation: Conversation, carried: Iterable[tuple[Message, Content]]) -> Conversation:
    inner = replace(conversation, messages=[], sent=0, received=0, protocol="")
    for wire, data in carried:
        inner.messages.append(Message(wire.event, inner, wire.sent, inner.sent if wire.sent else inner.received, data))
        inner.sent += data.size * wire.sent
        inner.received += data.size * (not wire.sent)
    return inner


def _kept(conversation: Conversation, keys: Keys) -> Conversation:
    entries = ((wire, keys.plaintexts.get(wire.event.id)) for wire in conversation.messages)
    return _with(conversation, ((wire, Content.of(each.data).without(each.removed)) for wire, each in entries if each))


def _carried(conversation: Conversation, pieces: list[Piece]) -> Conversation:
    by_message: dict[int, list[bytes]] = {}
    for piece in pieces:
        by_message.setdefault(piece.tag, []).append(piece.data)
    pieces.clear()
    messages = conversation.messages
    return _with(conversation, ((messages[at], Content.of(b"".join(by_message.pop(at)))) for at in sorted(by_message)))
