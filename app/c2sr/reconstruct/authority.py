"""The throwaway certificate authority under which the stage ends TLS."""

import datetime
import hashlib
import ipaddress
import re

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_NAME = "c2sr stage authority"  # in lower case, which is the form that OpenSSL hashes
_MARGIN = datetime.timedelta(days=365)
_EPOCH, _LATEST = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), 1 << 37
HOST_NAME = re.compile(r"[a-z0-9_.-]{1,253}")
_PEM = serialization.Encoding.PEM


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def hashed_name() -> str:
    """Under which OpenSSL looks for the authority in a folder."""
    digest = hashlib.sha1(_named(_NAME).public_bytes()[2:], usedforsecurity=False).digest()
    return f"{int.from_bytes(digest[:4], 'little'):08x}"


def _date(nanoseconds: int) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(seconds=min(max(nanoseconds // 10**9, 0), _LATEST))


class Authority:
    """Its key exists only in this process's memory, for one series of attempts."""

    def __init__(self, first: int, last: int, name: str = _NAME) -> None:
        """Certificates are valid around the recorded times, in nanoseconds, since those are what the program sees."""
        self._name = _named(name)
        self._valid = _date(min(first, last)) - _MARGIN, _date(max(first, last)) + _MARGIN
        self._key, self._leaf_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        builder = self._begin(self._name, self._key).add_extension(x509.BasicConstraints(True, 0), True)
        self.pem = builder.add_extension(usage, True).sign(self._key, hashes.SHA256()).public_bytes(_PEM)

    def _begin(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(self._valid[0]).not_valid_after(self._valid[1])
        ours = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        theirs = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        return builder.add_extension(ours, False).add_extension(theirs, False)

    def leaf(self, names: list[str]) -> bytes:
        """A server's certificate for these hosts and addresses, and its key."""
        alternatives: list[x509.GeneralName] = []
        for name in names:
            try:
                alternatives.append(x509.IPAddress(ipaddress.ip_address(name)))
            except ValueError:
                alternatives += [x509.DNSName(name)] if HOST_NAME.fullmatch(name) else []
        subject = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "c2sr stage")])
        builder = self._begin(subject, self._leaf_key).add_extension(x509.BasicConstraints(False, None), True)
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives or [x509.DNSName("invalid")]), False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        key = self._leaf_key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM) + key
