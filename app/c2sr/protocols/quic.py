"""QUIC is recognised, so that it can be named. It is not decoded."""

import re

FIRST_BYTES = 5
MIN_FIRST_DATAGRAM = 1200
# A long header, and version 1 or 2 (RFC 9000 and RFC 9369).
_START = re.compile(rb"[\x80-\xff](?:\0\0\0\x01|\x6b\x33\x43\xcf)")


def starts_quic(head: bytes, size: int) -> bool:
    """Of a client's first datagram."""
    return size >= MIN_FIRST_DATAGRAM and bool(_START.match(head))
