"""Reads the fields of raw records. The kernel quotes a string that is plain, and writes any other in hex."""

import posixpath
import re
import socket
from binascii import a2b_hex
from functools import cache

from c2sr.importers.audit.ordering import INTERPRETED
from c2sr.trace.logged import CUT_MARK

_STRING = rb'("[^"]*+"|[\dA-F]++(?![^ \x1d]))'
_HEX = rb"([\da-f]{1,16}+)"
_START = rb"[^)]++\): ++"
SYSCALL = re.compile(
    _START + rb"arch=([^ ]{1,40}+) syscall=([\w-]{1,40}+)(?: per=\w++)?(?: success=(\w++) exit=(-?\d{1,20}+))? "
    rb"a0=%s a1=%s a2=%s a3=%s items=(\d{1,9}+) (?:ppid=(\d{1,7}+) )?pid=(\d{1,7}+) (.*+)" % ((_HEX,) * 4)
)
_USER = re.compile(rb"(?:^| )euid=(\d{1,10}) ")
_SESSION = re.compile(rb" ses=(\d{1,10}) ")
_COMMAND, _PROGRAM = re.compile(rb" comm=%s" % _STRING), re.compile(rb" exe=%s" % _STRING)
# Copying an enriched log from a terminal drops the separator before what was added, or leaves an escape for it.
PATH = re.compile(
    _START
    + rb"item=(\d{1,9}+) name=(?:%s|\(null\))(?: inode=(\d++ dev=[^ ]++))?" % _STRING
    + rb"(?:(?:[^y]*+|.*)ype=(NORMAL|PARENT|CREATE|DELETE|UNKNOWN|\w++))?"
)
_FOLDER = re.compile(rb" *cwd=%s" % _STRING)
_ARGUMENT = re.compile(rb" a(\d{1,9}+)(?:=%s|\[(\d{1,9}+)\]=%s|_len=(\d{1,10}+))" % (_STRING, _STRING))
_COUNT = re.compile(rb" argc=(\d{1,9})\b")
_TITLE = re.compile(rb" proctitle=%s" % _STRING)
_ADDRESS = re.compile(
    _START + rb"saddr=((?:[\dA-F]{2}){2,128})(?=[ \x1d]|$|(?:\W\S{0,5})?SADDR=)(%s)?" % re.escape(INTERPRETED)
)
_LEAST_BYTES: dict[int, int] = {socket.AF_INET: 8, socket.AF_INET6: 24}
_QUOTE = ord('"')
_TITLE_BYTES, _COMMAND_BYTES = 128, 15
_DELETED = re.compile(rb"(?:;[\da-f]{8})? \(deleted\)$")  # rpm renames a file in that way before it replaces it

Item = tuple[bytes, bytes | None, bytes | None, bytes | None]  # a PATH: its number, name, inode and device, and type
Identity = tuple[int, bytes, bytes, bytes]  # the effective user or -1, the session, the command's name, the program


def string(value: bytes | None) -> bytes | None:
    if not value:
        return None
    return value[1:-1] if value[0] == _QUOTE else None if len(value) & 1 else a2b_hex(value)


@cache
def _field_pattern(name: bytes, base: int) -> re.Pattern[bytes]:
    digits = {8: rb"[0-7]{1,20}", 10: rb"-?\d{1,10}", 16: rb"[\da-f]{1,16}"}[base]
    return re.compile(rb" %s=(%s)(?![^\s,\x1d])" % (name, digits))


def field(name: bytes, text: bytes, base: int = 10) -> int | None:
    found = _field_pattern(name, base).search(text)
    return int(found[1], base) if found else None


def folder(body: bytes) -> bytes | None:
    return string(found[1]) if (found := _FOLDER.match(body)) else None


def program_in(text: bytes) -> bytes:
    found = _PROGRAM.search(text)
    return _DELETED.sub(b"", (found and string(found[1])) or b"")


def identity(text: bytes) -> Identity:
    """From what follows the pid in a SYSCALL record."""
    text = text.partition(b"\x1d")[0]
    user, session, command = _USER.search(text), _SESSION.search(text), _COMMAND.search(text)
    name = (command and string(command[1])) or b""
    return int(user[1]) if user else -1, session[1] if session else b"", name, program_in(text)


def arguments(lines: list[bytes]) -> tuple[list[bytes], bool]:
    """Those of EXECVE records, up to the first that is missing, and whether they are all."""
    text = lines[0] if len(lines) == 1 else b" ".join(sorted(lines, key=_first_argument))
    count = int(found[1]) if (found := _COUNT.search(text)) else -1
    words: list[bytes] = []
    pieces: list[bytes] = []
    missing = None  # of a split argument's length, in which a byte counts twice if it is in hex
    for number, whole, index, piece, length in _ARGUMENT.findall(text):
        if pieces and not missing and int(number) == len(words) + 1:
            words.append(b"".join(pieces))
            pieces, missing = [], None
        elif whole and not pieces and whole[0] == _QUOTE and int(number) == len(words):
            words.append(whole[1:-1])
            continue
        value = string(whole or piece)
        if int(number) != len(words) or (index and int(index) != len(pieces)) or (value is None and not length):
            count = -1
            break
        if value is None:
            missing = int(length)
        elif whole:
            words.append(value)
        else:
            pieces.append(value)
            missing = missing and max(missing - (len(value) if piece[0] == _QUOTE else len(piece)), 0)
    if pieces:
        is_whole = not missing and count > len(words) and (missing == 0 or count == len(words) + 1)
        words.append(b"".join(pieces) + CUT_MARK * (not is_whole))
        if not is_whole:
            return words, False
    return (words, True) if count == len(words) else ([*words, CUT_MARK], False)


def _first_argument(line: bytes) -> tuple[int, int]:
    """ausearch prints an event's records backward."""
    found = _ARGUMENT.search(line)
    return (int(found[1]), int(found[3] or -1)) if found else (-1, -1)


def titled_arguments(line: bytes, who: Identity) -> tuple[list[bytes], bool] | None:
    """The same from a PROCTITLE, unless it is that of the program before, which the kernel may have kept."""
    title = string(found[1]) if (found := _TITLE.search(line)) else None
    words = (title or b"").split(b"\0")
    name = posixpath.basename(words[0])
    if not title or (name[:_COMMAND_BYTES] != who[2] and name != posixpath.basename(who[3])):
        return None
    # What is not printable is trimmed from its end, such as the NUL after an argument.
    return (words, True) if len(title) < _TITLE_BYTES - 1 else ([*words[:-1], words[-1] + CUT_MARK], False)


def address(line: bytes, little_endian: bool, names_no_file: bool) -> bytes | None:
    """A struct sockaddr as x86-64 has it. Only the family and an IPv6 scope are in the machine's own order."""
    if (found := _ADDRESS.match(line)) is None:
        return None
    data = a2b_hex(found[1])
    if not (little_endian or found[2]):
        data = data[1::-1] + data[2:]
        data = data[:24] + data[24:28][::-1] if data[0] == socket.AF_INET6 else data
    if found[2] and names_no_file and data[0] == socket.AF_UNIX and data[2:3].strip(b"\0"):
        return data[:2] + b"\0" + data[2:]  # ausearch may print an abstract name like a path
    return data if len(data) >= _LEAST_BYTES.get(data[0], 2) else None
