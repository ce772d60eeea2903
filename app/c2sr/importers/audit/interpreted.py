"""Turns what `ausearch -i` prints back into raw records, as far as it has kept their values."""

import errno
import fcntl
import mmap
import os
import re
import signal
import socket
import stat
from collections.abc import Callable
from functools import lru_cache

from c2sr.importers.audit.ordering import INTERPRETED

_PREFIXES = ("O_", "SIG", "F_", "FD_", "SOCK_", "MSG_", "PROT_", "MAP_")
# ausearch names the flags of open by x86-64's bits, whichever machine logged them, so these are the logged bits again.
_CONSTANTS: dict[bytes, int] = {
    name.encode(): int(value)
    for module in (os, signal, fcntl, socket, mmap)
    for name, value in vars(module).items()
    if name.startswith(_PREFIXES) and isinstance(value, int)
}
_CONSTANTS |= {b"AT_FDCWD": 0xFFFFFF9C, b"__O_SYNC": 0o4000000, b"__O_TMPFILE": 0o20000000, b"MAP_FIXED": 0x10}
_CONSTANTS |= {b"root": 0, b"EXIT_SUCCESS": 0, b"EXIT_FAILURE": 1, b"PTRACE_TRACEME": 0, b"PROT_NONE": 0}
_CONSTANTS |= {b"suid": stat.S_ISUID, b"sgid": stat.S_ISGID, b"sticky": stat.S_ISVTX, b"file": stat.S_IFREG}
_CONSTANTS |= {b"dir": stat.S_IFDIR, b"fifo": stat.S_IFIFO, b"character": stat.S_IFCHR, b"block": stat.S_IFBLK}
_CONSTANTS |= {b"link": stat.S_IFLNK, b"socket": stat.S_IFSOCK, b"SEEK_SET": 0, b"SEEK_CUR": 1, b"SEEK_END": 2}
_CONSTANTS |= {b"F_OK": os.F_OK, b"R_OK": os.R_OK, b"W_OK": os.W_OK, b"X_OK": os.X_OK}
_FAMILIES = {b"local": socket.AF_UNIX, b"inet": socket.AF_INET, b"inet6": socket.AF_INET6}
_FAMILIES |= {b"netlink": socket.AF_NETLINK, b"packet": socket.AF_PACKET}
_CONSTANTS |= _FAMILIES
_ERRORS = {name.encode(): value for name, value in vars(errno).items() if name.startswith("E")}
UNKNOWN = (1 << 63) - 1  # for a value that ausearch has replaced by a word, such as a user's name. As an int it is -1

_WORDS = rb"([^=]{1,400})"
_SYSCALL = re.compile(
    rb"arch=(\S+) syscall=(\S+)(?: per=\S+)?(?: success=(\w+) exit=%s)? a0=%s a1=%s a2=%s a3=%s " % ((_WORDS,) * 5)
    + rb"(items=\d+ ppid=\d+ pid=\d+) "
)
_WHO = re.compile(rb"(?:[^=]*+=){3}[^=]* euid=(\S++) (?:[^=]*+=){6}[^=]* ses=(\S++) comm=(.{0,64}?) exe=")
_AFTER_PROGRAM = re.compile(rb" (?:subj|key)=")
_PATH = re.compile(rb"item=(\d+) name=(.*)( inode=\d+ dev=\S+) mode=")
_MISSING_PATH = re.compile(rb"item=(\d+) name=(.*)() (?:name|obj)type=")
_NAMETYPE = re.compile(rb".* ((?:name|obj)type=[A-Z]+)")
_ARGUMENT = re.compile(rb"(?:^| )(argc|a\d{1,9}(?:_len|\[\d{1,9}\])?)=")
_INTERNET = re.compile(rb"(inet6?) (?:laddr=|host:)(\S+) (?:lport=|serv:)(\d{1,5})\b")
_ADDRESS = re.compile(rb"saddr=(?:\{ (?:saddr_)?fam=(.*) \}|(.*))")


@lru_cache(4096)
def _number(word: bytes) -> int:
    if re.fullmatch(rb"(?:0x)[\da-f]{1,16}|[\da-f]{1,16}", word) and not re.fullmatch(rb"0[0-7]{3,}", word):
        return int(word, 16)
    parts = re.split(rb"[|,]", word)
    known = [int(p, 8) if re.fullmatch(rb"[0-7]{3,7}", p) else _CONSTANTS.get(p) for p in parts]
    return UNKNOWN if known == [None] else sum({value for value in known if value})


def _hex(text: bytes) -> bytes:
    return text.hex().upper().encode() or b'""'


def _result(word: bytes) -> int | None:
    if found := re.match(rb"-?\d{1,20}", word):
        return int(found[0])
    if found := re.search(rb" (\d{1,4})\)$", word):  # such as "(null)(Unknown error 512)"
        return -int(found[1])
    return -number if (number := _ERRORS.get(word.partition(b"(")[0])) else None


def _syscall(body: bytes) -> bytes:
    if (found := _SYSCALL.match(body)) is None or (result := _result(found[4] or b"0")) is None:
        return b""
    name, _, inner = found[2].rstrip(b")").partition(b"(")
    if name.startswith(b"unknown"):
        name = inner
    elif name == b"socketcall":
        name = inner or name
    raw = b"arch=%s syscall=%s" % (found[1], name) + (b" success=%s exit=%d" % (found[3], result) if found[3] else b"")
    raw += b" a0=%x a1=%x a2=%x a3=%x " % tuple(map(_number, found.group(5, 6, 7, 8))) + found[9] + b" "
    if (who := _WHO.match(body, found.end())) and (end := _AFTER_PROGRAM.search(body, who.end())):
        uid = b"0" if who[1] == b"root" else who[1].removeprefix(b"unknown(").rstrip(b")")
        raw += b"euid=%s ses=%s comm=%s exe=%s " % (uid, who[2], _hex(who[3]), _hex(body[who.end() : end.start()]))
    return raw


def _path(body: bytes) -> bytes:
    """The last match counts, since a name may hold what looks like the fields after it."""
    if (found := _PATH.match(body) or _MISSING_PATH.match(body)) is None:
        return b""
    kind, name = _NAMETYPE.match(body), found[2] if found[2] == b"(null)" else _hex(found[2])
    return b"item=%s name=%s%s %s " % (found[1], name, found[3], kind[1] if kind else b"")


def _execve(body: bytes) -> bytes:
    words = _ARGUMENT.split(body.lstrip(b" "))[1:]
    pairs = zip(words[::2], words[1::2], strict=True)
    # A length counts hex digits or bytes, as the piece was logged, and which it was is no longer told.
    return b" ".join(
        b"%s=%s" % (name, value if name == b"argc" else _hex(value)) for name, value in pairs if name[-1:] != b"n"
    )


def _sockaddr(body: bytes) -> bytes:
    text = (found[1] or found[2] or b"") if (found := _ADDRESS.match(body)) else b""
    word, _, rest = text.partition(b" ")
    family, data = _FAMILIES.get(word), b""
    if family in (socket.AF_INET, socket.AF_INET6) and (found := _INTERNET.match(text)):
        try:
            host, port = socket.inet_pton(family, found[2].partition(b"%")[0].decode()), int(found[3]).to_bytes(2)
        except (OSError, ValueError, OverflowError):
            return b""
        data = port + (host if family == socket.AF_INET else bytes(4) + host)
    elif family == socket.AF_UNIX and rest.startswith((b"path=", b"/")):
        data = re.sub(rb"^@", b"\0", rest.removeprefix(b"path="))
    return b"saddr=%s" % _hex(family.to_bytes(2, "little") + data) if family else b""


def _openat2(body: bytes) -> bytes:
    """Some versions read the octal flags as hex, which only the access mode survives."""
    return b"oflag=0%o " % (_number(body.removeprefix(b"oflag=").partition(b" ")[0]) & os.O_ACCMODE)


def _other(body: bytes) -> bytes:
    body = re.sub(rb"\bsig=(SIG\w+)", lambda found: b"sig=%d" % _CONSTANTS.get(found[1], 0), body)
    return re.sub(rb" exe=(/\S*)(?= \w+=)", lambda found: b" exe=" + _hex(found[1]), body) + b" "


_CONVERTERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"SYSCALL": _syscall,
    b"PATH": _path,
    b"EXECVE": _execve,
    b"SOCKADDR": _sockaddr,
    b"OPENAT2": _openat2,
    b"CWD": lambda body: b"cwd=" + _hex(body.lstrip(b" ").removeprefix(b"cwd=")),
    b"SOCKETCALL": lambda body: body.replace(b"=0x", b"="),
    b"PROCTITLE": lambda body: b"",  # spaces have replaced what separated the arguments
}


def as_raw(kind: bytes, body: bytes) -> bytes:
    return _CONVERTERS.get(kind, _other)(body.removesuffix(b" ")) + INTERPRETED
