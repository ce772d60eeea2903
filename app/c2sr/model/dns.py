"""DNS over UDP, decoded. Importing dnspython is slow, so that waits until a message looks like DNS."""

from functools import lru_cache
from typing import NamedTuple

from c2sr.model.entities import Conversation, Event, Medium

ID_BYTES = 2
PORT = 53
_HEADER_BYTES = 12
_MAX_BYTES = 65535


class Lookup(NamedTuple):
    name: str
    type: str
    is_reply: bool
    outcome: str  # such as NOERROR or NXDOMAIN
    addresses: tuple[str, ...]

    @property
    def question(self) -> tuple[str, str]:
        return self.name, self.type

    def __str__(self) -> str:
        if not self.is_reply:
            return f"{self.type} {self.name}"
        answer = ", ".join(self.addresses) or ("no address" if self.outcome == "NOERROR" else self.outcome)
        return f"{self.name}: {answer}"


@lru_cache(maxsize=4096)
def _parse(message: bytes) -> Lookup | None:
    import dns.exception
    import dns.flags
    import dns.message
    import dns.rcode
    import dns.rdatatype

    try:
        parsed = dns.message.from_wire(message)
        question = parsed.question[0]
        records = [r for answer in parsed.answer if answer.rdtype.name in ("A", "AAAA") for r in answer]
        return Lookup(
            question.name.to_text(omit_final_dot=True).lower(),
            dns.rdatatype.to_text(question.rdtype),
            bool(parsed.flags & dns.flags.QR),
            dns.rcode.to_text(parsed.rcode()),
            tuple(record.to_text() for record in records),
        )
    except (dns.exception.DNSException, ValueError, IndexError):
        return None


def parse(message: bytes) -> Lookup | None:
    """None unless it is a well-formed message with one question."""
    plausible = _HEADER_BYTES < len(message) <= _MAX_BYTES and message[4:6] == b"\0\1"
    return _parse(bytes(ID_BYTES) + message[ID_BYTES:]) if plausible else None


def refusal(query: bytes) -> bytes:
    """The query sent back with the code REFUSED. It says nothing about the name, and spares a long wait."""
    return query[:2] + bytes([query[2] | 0x80, 0x85]) + query[4:]


def speaks_dns(conversation: Conversation) -> bool:
    """On port 53 a query is proof enough. Elsewhere it must also have got a reply that fits it."""
    if conversation.medium != Medium.SOCKET or not conversation.datagrams or conversation.serving:
        return False
    first = {m.sent: m.data.head(_MAX_BYTES) for m in reversed(conversation.messages[:8])}
    query = parse(first.get(True, b""))
    if query is None or query.is_reply:
        return False
    reply = parse(first.get(False, b""))
    return (conversation.remote is not None and conversation.remote.port == PORT) or bool(reply and reply.is_reply)


def lookups(event: Event) -> list[Lookup]:
    found = (parse(m.data.head(_MAX_BYTES)) for m in event.messages if m.conversation.protocol == "dns")
    return [lookup for lookup in found if lookup]
