"""Puts the plaintext of TLS into a trace, in place of the keys and the ciphertext."""

import struct
from dataclasses import replace

from c2sr.model.entities import Conversation, Medium
from c2sr.model.layers import TLS, peel
from c2sr.model.model import Model
from c2sr.model.plaintext import first_bytes
from c2sr.text import count
from c2sr.trace.entries import Decrypted, Plaintext, TlsKeys
from c2sr.trace.records import Part, Record
from c2sr.transform.drafts import Draft

_RECORD_HEAD = 5


def with_data(record: Record, index: int, data: bytes, removed: list[int]) -> Record:
    marks = {(Part.REMOVED, index): struct.pack(f"<{len(removed)}I", *removed)} if removed else {}
    return replace(record, parts=record.parts | {(Part.DATA, index): data} | marks)


def _without_ciphertext(talk: Conversation, records: dict[int, Record]) -> None:
    """The client's hello stays, which is not encrypted and shows that this is TLS."""
    hello = _RECORD_HEAD + int.from_bytes(first_bytes(talk, not talk.serving, _RECORD_HEAD)[3:])
    for message in talk.messages:
        record = records[message.event.id]
        data, kept = record.part(Part.DATA) or b"", max(hello - message.position, 0) * (message.sent != talk.serving)
        if kept < len(data):
            records[record.id] = with_data(record, 0, data[:kept] + bytes(len(data) - kept), [kept, len(data)])


def unseal(draft: Draft, model: Model, keeps_keys: bool = False) -> list[str]:
    """Returns the caveats. With `keeps_keys`, a connection that turns to TLS midway keeps its own."""
    records, sealed, upgraded, hellos = {record.id: record for record in draft.records}, 0, 0, list[bytes]()
    for talk in (talk for resource in model.resources for talk in resource.conversations):
        if talk.medium != Medium.SOCKET or not talk.messages or talk.messages[0].event.id in model.keys.decrypted:
            continue
        if (layers := peel(talk, model.keys)).cipher != TLS:
            continue
        if not (plain := layers.tls) or not plain.conversation or any(layers.prelude):
            upgraded, sealed = upgraded + layers.is_decrypted, sealed + bool(layers.sealed and not layers.is_decrypted)
            continue
        facts = plain.sni, plain.alpn, plain.version, plain.resumed, plain.closed, plain.problem
        draft.entries.append(Decrypted(talk.messages[0].event.id, *facts))
        draft.entries += [Plaintext(each.event.id, each.data.read()) for each in plain.conversation.messages]
        hellos.append(first_bytes(talk, not talk.serving, 43)[11:].hex().encode())
        _without_ciphertext(talk, records)
    draft.records = list(records.values())
    gone = set(hellos)
    lines = [line for line in model.keys.text().splitlines(True) if keeps_keys and line.split()[1] not in gone]
    draft.entries = [each for each in draft.entries if not isinstance(each, TlsKeys)]
    draft.entries += [TlsKeys(b"".join(lines[at : at + 10_000])) for at in range(0, len(lines), 10_000)]
    reasons = (
        (sealed, "could not be decrypted"),
        (upgraded * (not keeps_keys), "turned to TLS midway, and can no longer be read"),
    )
    return [f"{count(number, 'connection')} {why}" for number, why in reasons if number]
