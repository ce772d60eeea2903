"""What came in over the network, and what left."""

import hashlib
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from c2sr.errors import Error, NotKnown
from c2sr.index.traffic import Account, Traffic, unpacked_bytes_limit
from c2sr.model.cargo import Cargo, cargoes
from c2sr.model.content import Content
from c2sr.protocols.compression import MAX_DECODED_BYTES
from c2sr.trace.frames import Progress

MAX_TRANSFERS = 2_000_000
_MAX_HELD_BYTES = 1 << 30


@dataclass(frozen=True, slots=True)
class Transfer:
    number: int  # from 1, in the order of their events
    event: int  # that moved its first byte
    time_ns: int | None
    pid: int
    process: str
    resource: str
    conversation: int
    host: str | None  # the other end's name, or else its address
    url: str | None  # None for bytes that are no HTTP
    direction: str  # sent or received
    protocol: str
    method: str | None
    status: int | None
    content_type: str | None
    encoding: str | None
    size: int  # as it was sent: without TLS, chunks and frames, but still compressed
    sha256: str | None  # None unless it is complete
    decoded_size: int | None  # these two are None unless it could be decoded to the end
    decoded_sha256: str | None
    complete: bool
    problem: str | None  # why it is not complete, or not decoded


class Place(NamedTuple):
    resource: int
    ordinal: int  # among its conversation's cargoes
    position: int  # of its first byte, in the plaintext if there is one
    is_decrypted: bool


class Listing(NamedTuple):
    transfers: list[Transfer]
    places: list[Place]
    account: Account


def _transfer(cargo: Cargo, room: float) -> Transfer:
    content, event, talk = cargo.content, cargo.first.event, cargo.first.conversation
    digest, problem = None if cargo.flaw else content.sha256(), cargo.flaw or cargo.sealed or None
    decoded = (None, None) if problem else (content.size, digest)
    if cargo.codings and not problem:
        data, problem = cargo.decoded(int(min(max(room, 0), MAX_DECODED_BYTES)))
        decoded = len(data), None if problem else hashlib.sha256(data).hexdigest()
    return Transfer(
        0,
        event.id,
        event.time,
        event.process.pid,
        event.image.name,
        talk.resource.name,
        talk.number,
        cargo.host or None,
        cargo.url or None,
        "sent" if cargo.first.sent else "received",
        cargo.protocol,
        cargo.method or None,
        cargo.status or None,
        cargo.content_type or None,
        ", ".join(cargo.codings) or None,
        content.size,
        digest,
        decoded[0],
        decoded[1],
        not cargo.flaw,
        problem,
    )


def list_transfers(traffic: Traffic, progress: Progress) -> Listing:
    found: list[tuple[Transfer, Place]] = []
    account, room, held = Account(), unpacked_bytes_limit(traffic.file_size), 0
    for layers in traffic.layers(progress, sockets_only=True):
        decoded = layers.decode()
        account.add(layers.wire, layers.unread or (decoded and decoded.problem) or "")
        for ordinal, cargo in enumerate(cargoes(layers, decoded)):
            progress(0)
            transfer = _transfer(cargo, room)
            room -= (transfer.decoded_size or 0) * bool(cargo.codings)
            held += len(cargo.url) + len(cargo.content_type)
            if len(found) == MAX_TRANSFERS or held > _MAX_HELD_BYTES:
                raise Error(
                    f"the trace has over {MAX_TRANSFERS:,} transfers or 1 GiB of addresses, which are the limits"
                )
            if transfer.problem:
                transfer = replace(transfer, decoded_size=None)
            found.append(
                (transfer, Place(layers.wire.resource.index, ordinal, cargo.first.position, layers.is_decrypted))
            )
    found.sort(key=lambda pair: (pair[0].event, pair[1].position))
    numbered = [replace(transfer, number=number) for number, (transfer, _) in enumerate(found, 1)]
    return Listing(numbered, [place for _, place in found], account)


def transferred(traffic: Traffic, number: int, decoded: bool, progress: Progress) -> tuple[Content, str | None]:
    """A transfer's bytes, and why they are not all of it."""
    listing = traffic.once(list_transfers, progress)
    if not 1 <= number <= len(listing.transfers):
        raise Error(f"the trace has {len(listing.transfers):,} transfers, and none numbered {number}")
    place = listing.places[number - 1]
    resource = traffic.model.resources[place.resource]
    layers = traffic.conversation(resource, listing.transfers[number - 1].conversation, progress)
    cargo = next(islice(cargoes(layers, layers.decode()), place.ordinal, None))
    if decoded and cargo.sealed:
        raise NotKnown(f"transfer {number} cannot be decoded, only saved as it was sent: {cargo.sealed}")
    if not (decoded and cargo.codings):
        return cargo.content, cargo.flaw or None
    data, flaw = cargo.decoded()
    return Content.of(data), cargo.flaw or flaw


def subject(transfer: Transfer) -> str:
    """Such as "GET https://shop.test/ · 200"."""
    if transfer.url is None:
        return f"{transfer.protocol}, conversation {transfer.conversation} of {transfer.resource}"
    return " ".join(filter(None, (transfer.method, transfer.url, f"· {transfer.status}" if transfer.status else "")))
