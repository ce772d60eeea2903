"""The stage's end of a TLS connection."""

import contextlib
import os
import ssl
from collections.abc import Callable, Iterator

from c2sr.reconstruct.authority import HOST_NAME, Authority

_MAX_CONTEXTS = 100


@contextlib.contextmanager
def _in_memory(data: bytes = b"") -> Iterator[tuple[int, str]]:
    """The ssl module takes keys, and logs them, only by a path."""
    fd = os.memfd_create("c2sr-tls")
    try:
        os.write(fd, data)
        yield fd, f"/proc/self/fd/{fd}"
    finally:
        os.close(fd)


class Covers:
    """Makes one attempt's covers, and passes on the secrets that they log."""

    def __init__(self, authority: Callable[[], Authority], on_keys: Callable[[bytes], None]) -> None:
        self._authority, self._on_keys = authority, on_keys
        self._cleanup = contextlib.ExitStack()
        self._log, self._log_path = self._cleanup.enter_context(_in_memory())
        self._logged = 0
        self._contexts: dict[tuple[object, ...], ssl.SSLContext] = {}

    def close(self) -> None:
        self._contexts.clear()
        self._cleanup.close()

    def pass_keys(self) -> None:
        if lines := os.pread(self._log, 1 << 20, self._logged):
            self._logged += len(lines)
            self._on_keys(lines)

    def _context(self, names: list[str] | None, alpn: list[str], is_old: bool) -> ssl.SSLContext:
        key = names and tuple(names), tuple(alpn), is_old
        if key not in self._contexts:
            if len(self._contexts) >= _MAX_CONTEXTS:  # each holds a descriptor
                self._contexts.clear()
            context = self._contexts[key] = ssl.SSLContext(
                ssl.PROTOCOL_TLS_SERVER if names else ssl.PROTOCOL_TLS_CLIENT
            )
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            context.keylog_filename = self._log_path
            context.maximum_version = ssl.TLSVersion.TLSv1_2 if is_old else ssl.TLSVersion.TLSv1_3
            if usable := [name for name in alpn if name.isascii() and 0 < len(name) < 256]:
                context.set_alpn_protocols(usable)
            if names:
                with _in_memory(self._authority().leaf(names)) as (_, path):
                    context.load_cert_chain(path)
        return self._contexts[key]

    def server(self, names: list[str], alpn: list[str], is_old: bool) -> "Cover":
        """`is_old` keeps it to TLS 1.2."""
        return Cover(self._context(names, alpn, is_old), True, None, self.pass_keys)

    def client(self, sni: str, alpn: list[str], is_old: bool) -> "Cover":
        usable = HOST_NAME.fullmatch(sni) and all(0 < len(label) < 64 for label in sni.split("."))
        return Cover(self._context(None, alpn, is_old), False, sni if usable else None, self.pass_keys)


class Cover:
    def __init__(self, context: ssl.SSLContext, serves: bool, sni: str | None, pass_keys: Callable[[], None]) -> None:
        self._incoming, self._outgoing, self._pass_keys = ssl.MemoryBIO(), ssl.MemoryBIO(), pass_keys
        self._tls = context.wrap_bio(self._incoming, self._outgoing, serves, sni)
        self.is_ready = self.is_broken = self.heard_goodbye = False

    @property
    def alpn(self) -> str:
        return self._tls.selected_alpn_protocol() or ""

    def hear(self, data: bytes) -> bytes:
        """Returns what TLS itself has to say. The plaintext is left to the onlooker that a verdict uses too."""
        self._incoming.write(data)
        try:
            if not self.is_ready:
                self._tls.do_handshake()
                self.is_ready = True
            while self._tls.read(1 << 16):
                pass
            self.heard_goodbye = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.heard_goodbye = True
        except ssl.SSLError:
            self.is_broken = True
        self._pass_keys()
        return self._outgoing.read()

    def wrap(self, data: bytes) -> bytes:
        try:
            self._tls.write(data)
        except ssl.SSLError:
            self.is_broken = True
        return self._outgoing.read()

    def say_goodbye(self) -> bytes:
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        return self._outgoing.read()
