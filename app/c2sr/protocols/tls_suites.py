"""The cipher suites that can be decrypted, by their numbers in IANA's registry."""

from typing import Literal, NamedTuple


class Suite(NamedTuple):
    mode: Literal["gcm", "chacha", "ccm", "ccm8", "cbc"]
    key_bytes: int
    hash: str  # that keys are derived with
    mac: str = ""  # of a CBC suite


def _pairs(small: Suite, large: Suite, *numbers: int) -> dict[int, Suite]:
    """Mostly, the suite with AES-256 follows the one with AES-128."""
    return dict.fromkeys(numbers, small) | {number + 1: large for number in numbers}


_GCM = Suite("gcm", 16, "sha256"), Suite("gcm", 32, "sha384")
_CCM = Suite("ccm", 16, "sha256"), Suite("ccm", 32, "sha256")
_CCM8 = Suite("ccm8", 16, "sha256"), Suite("ccm8", 32, "sha256")
_CBC_SHA1 = Suite("cbc", 16, "sha256", "sha1"), Suite("cbc", 32, "sha256", "sha1")
_CBC_SHA2 = Suite("cbc", 16, "sha256", "sha256"), Suite("cbc", 32, "sha384", "sha384")
_CHACHA = Suite("chacha", 32, "sha256")

TLS13 = {0x1301: _GCM[0], 0x1302: _GCM[1], 0x1303: _CHACHA, 0x1304: _CCM[0], 0x1305: _CCM8[0]}
TLS12 = {
    **_pairs(*_GCM, *range(0x9C, 0xAE, 2), *range(0xC02B, 0xC033, 2)),
    **_pairs(*_CCM, 0xC09C, 0xC09E, 0xC0A4, 0xC0A6, 0xC0AC),
    **_pairs(*_CCM8, 0xC0A0, 0xC0A2, 0xC0A8, 0xC0AA, 0xC0AE),
    **_pairs(*_CBC_SHA1, 0x8C, 0x90, 0x94, 0xC004, 0xC009, 0xC00E, 0xC013, 0xC018, 0xC035),
    **_pairs(*_CBC_SHA2, 0xAE, 0xB2, 0xB6, 0xC023, 0xC025, 0xC027, 0xC029, 0xC037),
    **dict.fromkeys(range(0x2F, 0x35), _CBC_SHA1[0]),
    **dict.fromkeys(range(0x35, 0x3B), _CBC_SHA1[1]),
    **dict.fromkeys((0x3C, 0x3E, 0x3F, 0x40, 0x67, 0x6C), _CBC_SHA2[0]),
    **dict.fromkeys((0x3D, 0x68, 0x69, 0x6A, 0x6B, 0x6D), Suite("cbc", 32, "sha256", "sha256")),
    **dict.fromkeys(range(0xCCA8, 0xCCAF), _CHACHA),
}
