"""A response as the text of HTTP/1, which is the form in which any is edited."""

import re

from c2sr.model.bodies import Body, bodies
from c2sr.protocols.compression import decompress
from c2sr.protocols.messages import HttpMessage
from c2sr.protocols.web import Decoder
from c2sr.text import encode

_FRAMING = re.compile(rb"^(?:content-length|(?:transfer|content)-encoding)[ \t]*:.*\n", re.IGNORECASE | re.MULTILINE)
_WITH_BODY = re.compile(rb"HTTP/1\.[01] (?!1|204|304)")


def _find(responses: bytes, at: int) -> tuple[int, Body] | None:
    """The start and the body of the response that holds the offset, or else of the next that has a body."""
    start = 0
    for body in bodies(responses, lambda: None):
        if _WITH_BODY.match(responses, start) and at < body.end:
            return start, body
        start = body.end
    return None


def body_of(responses: bytes, at: int) -> bytes | None:
    """Decoded, as far as that works."""
    if (found := _find(responses, at)) is None:
        return None
    return decompress(found[1].data, found[1].encoding.replace(",", " ").split())[0]


def with_body(responses: bytes, at: int, body: bytes) -> bytes | None:
    if (found := _find(responses, at)) is None:
        return None
    start, old = found
    head = _FRAMING.sub(b"", responses[start : old.start]).rstrip(b"\r\n")
    return b"%s%s\r\nContent-Length: %d\r\n\r\n%s%s" % (responses[:start], head, len(body), body, responses[old.end :])


def spelled(response: HttpMessage) -> bytes:
    """Of one that came over HTTP/2."""
    fields = [(name, value) for name, value in response.headers if name != "content-length" or not response.body]
    fields += [("content-length", str(len(response.body)))] * bool(response.body)
    head = "".join(f"{name}: {value}\r\n" for name, value in fields)
    return encode(f"HTTP/1.1 {response.status} \r\n{head}\r\n") + response.body


def parsed(text: bytes, method: str) -> HttpMessage | None:
    """None unless it is one whole response."""
    decoder = Decoder()
    decoder.feed(True, b"%s / HTTP/1.1\r\nHost: stage\r\n\r\n" % (b"HEAD" if method == "HEAD" else b"GET"))
    decoder.feed(False, text)
    decoder.finish(True)
    response = decoder.trips[0].response
    return response if response and response.complete and not decoder.problem else None
