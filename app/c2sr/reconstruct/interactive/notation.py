"""Any bytes as text that can be edited, and back again without loss."""

import re

from c2sr.text import decode, encode

_ESCAPED = re.compile("⟦([0-9a-fA-F]{2})⟧")


def to_text(content: bytes) -> str:
    def escaped(character: str) -> str:
        return "".join(f"⟦{byte:02x}⟧" for byte in encode(character))

    return "".join(c if c in "\n\t" or (c.isprintable() and c != "⟦") else escaped(c) for c in decode(content))


def from_text(text: str) -> bytes:
    pieces = enumerate(_ESCAPED.split(text))
    return b"".join(bytes.fromhex(piece) if number % 2 else encode(piece) for number, piece in pieces)
