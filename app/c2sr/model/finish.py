"""What can only be worked out once all calls are in."""

import re
from bisect import bisect_right

from c2sr.model import dns, gaps
from c2sr.model.entities import Conversation, Medium
from c2sr.model.model import Model
from c2sr.protocols.tls_hellos import offered_name
from c2sr.text import decode
from c2sr.trace.entries import OPEN_END, Ending, Gap

_HOST_HEADER = re.compile(rb"\A[A-Z]+ \S+ HTTP/1\.[01]\r\n(?:.+\r\n)*?(?i:host): *([\w.-]*[A-Za-z][\w.-]*)(?::\d+)?\r")
_HEADER_BYTES = 2048


def finish(model: Model, ending: Ending | None, flaw: str) -> None:
    conversations = [c for resource in model.resources for c in resource.conversations if c.medium == Medium.SOCKET]
    for conversation in conversations:
        conversation.protocol = "dns" if dns.speaks_dns(conversation) else ""
    _name_hosts(model, conversations)
    if ending and model.processes and not model.header.attempt and not model.header.attached:
        first = model.processes[0]
        first.signal = ending.status - 128 if first.exit is None and ending.status > 128 else 0
        first.status = ending.status
    if flaw:
        after = model.events[-1].id if model.events else 0
        model.gaps.append(Gap("incomplete", f"the trace is not complete: {flaw}", after, OPEN_END))
    model.gaps[:] = gaps.folded(model.gaps)


def _name_hosts(model: Model, conversations: list[Conversation]) -> None:
    """By the Host header, the name that TLS asks for, or else the last name that was resolved to the address."""
    resolved: dict[str, list[tuple[int, str]]] = {}
    for event in {m.event: None for c in conversations if c.protocol for m in c.messages if not m.sent}:
        for lookup in dns.lookups(event):
            for address in lookup.addresses:
                resolved.setdefault(address, []).append((event.id, lookup.name))
    for names in resolved.values():
        names.sort()
    for conversation in conversations:
        if conversation.serving or conversation.protocol or not conversation.remote or not conversation.opened:
            continue
        request = next((message.data.head(_HEADER_BYTES) for message in conversation.messages if message.sent), b"")
        names = resolved.get(conversation.remote.host, [])
        earlier = bisect_right(names, conversation.opened.id, key=lambda item: item[0])
        if header := _HOST_HEADER.match(request):
            conversation.host = decode(header[1])
        elif name := offered_name(request):
            conversation.host = name.lower()
        elif earlier:
            conversation.host = names[earlier - 1][1]
    for resource in model.resources:
        hosts = {conversation.host for conversation in resource.conversations}
        if len(hosts) == 1 and not resource.name.startswith("unix:"):
            resource.label = hosts.pop()
