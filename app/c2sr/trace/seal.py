"""A trace's last frame: when it was sealed and, if it is signed, by which key."""

import base64
import hashlib
from dataclasses import dataclass

import msgpack

MAX_SEAL_BYTES = 64 << 10
_KEY_BYTES, _SIGNATURE_BYTES = 32, 64
# So that nothing that the same key signs for SSH, Git or TLS can pass for a seal, nor a seal for any of that.
_DOMAIN = b"c2sr trace seal, version 1\0"
_SSH_KEY_START = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"


def signed_message(key: bytes, link: bytes, time: int) -> bytes:
    """`link` is the one before the seal, and so stands for every byte up to there."""
    return _DOMAIN + key + link + time.to_bytes(8, "little")


def fingerprint(key: bytes) -> str:
    """As `ssh-keygen -l` prints it."""
    return "SHA256:" + base64.b64encode(hashlib.sha256(_SSH_KEY_START + key).digest()).decode().rstrip("=")


@dataclass(frozen=True)
class Seal:
    time: int
    key: bytes = b""  # both are empty if it is not signed
    signature: bytes = b""

    @classmethod
    def unpack(cls, data: bytes) -> "Seal":
        """Raises ValueError or one of msgpack's errors."""
        fields = msgpack.unpackb(data) if len(data) <= MAX_SEAL_BYTES else None
        if not isinstance(fields, dict) or type(time := fields.get("sealed")) is not int or not 0 <= time < 1 << 63:
            raise ValueError("it is no seal")
        if "key" not in fields and "signature" not in fields:
            return cls(time)
        for name, size in (("key", _KEY_BYTES), ("signature", _SIGNATURE_BYTES)):
            if not isinstance(fields.get(name), bytes) or len(fields[name]) != size:
                raise ValueError(f"the seal's {name} is not one of Ed25519")
        return cls(time, fields["key"], fields["signature"])

    def signs(self, link: bytes) -> bool:
        """Whether the key in the seal made the signature. That says nothing of whose key it is."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            key = Ed25519PublicKey.from_public_bytes(self.key)
            key.verify(self.signature, signed_message(self.key, link, self.time))
        except (InvalidSignature, ValueError):
            return False
        return True
