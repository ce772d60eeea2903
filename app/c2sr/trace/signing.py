"""Ed25519 keys, in the files that ssh-keygen and openssl write."""

import codecs
import getpass
import importlib.util
import os
import re
import signal
import threading
import warnings
from collections.abc import Callable

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from c2sr.errors import Error
from c2sr.text import printable
from c2sr.trace.seal import signed_message
from c2sr.trace.writer import Signer

_MAX_KEY_BYTES = 64 << 10
_MAKE_ONE = "`ssh-keygen -t ed25519 -f KEY` makes one"
_SSH_LINE = re.compile(rb"(?:^|\s)((?:ssh|ecdsa|sk)-\S+)[ \t]+(AAAA\S+)")
_OTHER_KINDS = {"RSA": "an RSA", "DSA": "a DSA", "EC": "an ECDSA", "Ed448": "an Ed448", "X25519": "an X25519"}
_NO_KEY = (ValueError, UnsupportedAlgorithm, NotImplementedError)


def _read(path: str) -> bytes:
    try:
        # A pipe will do, as from a password manager. Opening does not wait for one that nobody writes to.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK | os.O_NOCTTY)) as file:
            os.set_blocking(file.fileno(), not file.isatty())
            data = file.read(_MAX_KEY_BYTES + 1) or b""
    except OSError as error:
        raise Error(f"cannot read the key {path}: {error.strerror}") from None
    except ValueError:
        raise Error(f"cannot read the key {path}: no file has such a name") from None
    if not data or len(data) > _MAX_KEY_BYTES:
        raise Error(f"{path} is {'too large to be a key' if data else 'empty, so it is no key'}")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"-----BEGIN " in data or _SSH_LINE.search(data):
        return b"".join(line.strip() + b"\n" for line in data.splitlines())
    return data


def _parsed(load: Callable[[], object]) -> object:
    with warnings.catch_warnings(action="ignore"):  # of old kinds of key, which are refused anyway
        try:
            return load()
        except _NO_KEY:
            return None


def _private(data: bytes, passphrase: bytes | None) -> object:
    """None if it is no private key, or the passphrase is wrong. Raises TypeError if it needs one."""
    if b"BEGIN OPENSSH PRIVATE KEY" in data:
        return _parsed(lambda: serialization.load_ssh_private_key(data, passphrase))
    load = serialization.load_pem_private_key if b"-----BEGIN " in data else serialization.load_der_private_key
    return _parsed(lambda: load(data, passphrase, unsafe_skip_rsa_key_validation=True))


def _public(data: bytes) -> object:
    if line := _SSH_LINE.search(data):
        if line[1].startswith(b"sk-"):  # its signatures are of another form
            return line[1]
        return _parsed(lambda: serialization.load_ssh_public_key(b" ".join(line.groups())))
    load = serialization.load_pem_public_key if b"-----BEGIN " in data else serialization.load_der_public_key
    return _parsed(lambda: load(data))


def _wrong_kind(path: str, key: object) -> Error:
    if key is None:
        return Error(f"{path} is no Ed25519 key in OpenSSH, PEM or DER form; {_MAKE_ONE}")
    kind = next(
        (words for name, words in _OTHER_KINDS.items() if type(key).__name__.startswith(name)), "another kind of"
    )
    return Error(f"{path} is {kind} key, and c2sr takes only plain Ed25519; {_MAKE_ONE}")


def _prompt(text: str) -> str:
    """A recorder keeps Ctrl-C for its command, but here it must end the question."""
    if threading.current_thread() is not threading.main_thread():
        return getpass.getpass(text)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return getpass.getpass(text)
    finally:
        signal.signal(signal.SIGINT, earlier)


def _ask_on_terminal(path: str) -> str:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            if os.tcgetpgrp(terminal.fileno()) == os.getpgrp():
                return _prompt(f"Passphrase for {printable(path)}: ")
    except (OSError, EOFError, UnicodeError):
        pass
    raise Error(f"the key {path} is protected by a passphrase, and there is no terminal to ask for it on")


def load_private_key(path: str, ask: Callable[[str], str] = _ask_on_terminal) -> Ed25519PrivateKey:
    """`ask` gets the path and returns the passphrase, if the key has one."""
    data = _read(path)
    try:
        key = _private(data, None)
    except TypeError:
        if b"OPENSSH" in data and not importlib.util.find_spec("bcrypt"):
            raise Error(f"the key {path} is protected by a passphrase, which needs Python's bcrypt package") from None
        passphrase = os.fsencode(ask(path))
        key = _private(data, passphrase) if passphrase else None
        if key is None:
            raise Error(f"that passphrase does not unlock the key {path}") from None
    if isinstance(key, Ed25519PrivateKey):
        return key
    if key is None and isinstance(key := _public(data), Ed25519PublicKey):
        raise Error(f"{path} is a public key, and signing takes the private one")
    raise _wrong_kind(path, key)


def unprotected(key: Ed25519PrivateKey) -> bytes:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption())


def load_signer(path: str) -> Signer:
    private = load_private_key(path)
    key = private.public_key().public_bytes_raw()
    return lambda link, time: {"key": key, "signature": private.sign(signed_message(key, link, time))}


def load_public_key(path: str) -> bytes:
    data = _read(path)
    if len(_SSH_LINE.findall(data)) > 1:
        raise Error(f"{path} holds several keys; give a file with only the signer's")
    key = _public(data)
    if isinstance(key, Ed25519PublicKey):
        return key.public_bytes_raw()
    try:
        key = key or _private(data, None)
        is_private = isinstance(key, Ed25519PrivateKey)
    except TypeError:
        is_private = True
    if is_private:
        how = "`ssh-keygen -y -f KEY`" if b"OPENSSH" in data else "`openssl pkey -pubout -in KEY`"
        raise Error(f"{path} is a private key, and verifying takes the public one; {how} prints it")
    raise _wrong_kind(path, key)
