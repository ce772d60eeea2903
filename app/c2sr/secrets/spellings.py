"""The ways in which a known secret may be written."""

import base64
import json
from collections.abc import Iterator
from urllib.parse import quote_from_bytes

from c2sr.text import decode


def _in_base64(secret: bytes) -> Iterator[bytes]:
    """At each of three alignments, the characters that depend on the secret alone."""
    for lead, skipped in ((0, 0), (1, 2), (2, 3)):
        whole = base64.b64encode(bytes(lead) + secret).rstrip(b"=")
        core = whole[skipped : len(whole) - bool((lead + len(secret)) % 3)]
        yield from (core, core.translate(bytes.maketrans(b"+/", b"-_")), quote_from_bytes(core, "").encode())


def encodings(secret: bytes) -> set[bytes]:
    """Those that look nothing like it."""
    base32 = base64.b32encode(secret).rstrip(b"=")[:-1]
    return {*_in_base64(secret), secret.hex().encode(), secret.hex().upper().encode(), base32, base32.lower()}


def escapings(secret: bytes) -> set[bytes]:
    """The secret itself, and as it stands in a URL or in JSON."""
    quoted = (quote_from_bytes(secret, safe).encode() for safe in ("", "/"))
    as_json = json.dumps(decode(secret))[1:-1].encode()
    in_urls = {form for each in quoted for form in (each, each.replace(b"%20", b"+"))}
    return {secret, *in_urls, as_json, as_json.replace(b"/", b"\\/")}
