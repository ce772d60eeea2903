"""What a call's records say of its arguments, as the parts that the model reads."""

import errno
import fcntl
import re
import struct
from dataclasses import dataclass
from functools import lru_cache

from c2sr.importers.audit import fields
from c2sr.importers.audit.fields import Identity, Item, string
from c2sr.importers.audit.interpreted import UNKNOWN
from c2sr.importers.audit.machines import MACHINES, Machine
from c2sr.importers.audit.processes import BOUND, CONNECTED, FRESH, OTHER, Process
from c2sr.model.tree import UNPLACED
from c2sr.syscalls.table import BY_NAME, MAX_NUMBER, Capture, Family, Syscall
from c2sr.trace.logged import Described, Nature
from c2sr.trace.records import PART, Flag, Part

FOREIGN = BY_NAME["foreign"]
LOGGED_ARGUMENTS = 4
_INT, _NO_FD, _CWD = 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFF9C
_RENAME_EXCHANGE = 2
_AFTER_AN_ADDRESS = -errno.EINPROGRESS, -errno.ECONNREFUSED, -errno.ETIMEDOUT, -errno.EHOSTUNREACH
_SOCKET_CALLS = """socket bind connect listen accept getsockname getpeername socketpair send recv sendto recvfrom
    shutdown setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg""".split()  # noqa: SIM905
# Older machines have second calls for wider values, and some that x86-64 does by another.
_SAME = {"send": "sendto", "recv": "recvfrom", "mmap2": "mmap", "fstatat64": "newfstatat", "umount": "umount2"}
_WIDER = re.compile(r"([lf]?chown)32|([lf]?stat|f?truncate|fcntl|sendfile)64")
_BY_DESCRIPTOR = re.compile(rb"/(?:proc/(?:self|\d+)|dev)/fd/\d+")
_OPEN = Family.OPEN
_ON_SOCKETS = (Family.CONNECT, Family.BIND, Family.ACCEPT, Family.SEND, Family.RECEIVE)


@dataclass(slots=True, frozen=True)
class Plan:
    """What is the same for all calls of one number on one machine."""

    name: str
    call: Syscall
    machine: Machine | None
    path: int = -1  # these are positions among the arguments
    dirfd: int = -1
    flags: int = -1  # those of open
    descriptors: tuple[int, ...] = ()
    family: Family = Family.OTHER
    has_two_names: bool = False


@lru_cache(4096)
def plan_of(arch: bytes, written: bytes) -> Plan:
    machine, name = MACHINES.get(arch), written.decode().replace("-", "_")
    if written.lstrip(b"-").isdigit():
        name = (machine and machine.call_name(int(written))) or f"syscall_{name}"
    elif machine is None:  # ausearch has looked the number up in its own machine's table
        name = "unknown"
    wider = _WIDER.fullmatch(name)
    call = BY_NAME.get(wider[1] or wider[2] if wider else _SAME.get(name, name), FOREIGN)
    if call.number >= MAX_NUMBER:
        return Plan(name, FOREIGN, machine)
    flags = next((at for at, each in enumerate(call.arguments) if each.type == "open_flags"), -1)
    fds = tuple(at for at, each in enumerate(call.arguments) if each.capture in (Capture.FD, Capture.SOURCE))
    path, dirfd = call.positions.get("path", -1), call.positions.get("dirfd", -1)
    has_two_names = call.name.startswith(("rename", "link", "symlink"))
    return Plan(name, call, machine, path, dirfd, flags, fds, call.family, has_two_names)


def unwrap(plan: Plan, arch: bytes, args: list[int], others: dict[bytes, bytes]) -> Plan:
    """Puts the arguments of the calls that have them elsewhere where x86-64 has them."""
    if plan.name == "socketcall" and 1 <= args[0] <= len(_SOCKET_CALLS) and b"SOCKETCALL" in others:
        plan = plan_of(arch, _SOCKET_CALLS[args[0] - 1].encode())
    if line := others.get(b"SOCKETCALL"):
        args[:] = (fields.field(b"a%d" % at, line, 16) or 0 for at in range(len(args)))
    if plan.name.endswith("truncate64") and plan.machine and (halves := plan.machine.halves):
        args[1] = args[halves[0]] & _INT | (args[halves[1]] & _INT) << 32
    elif plan.name == "clone" and plan.machine and plan.machine.table.startswith("s390"):
        args[:2] = args[1], args[0]
    elif plan.family == Family.EXIT and args[0] == UNKNOWN:
        return Plan(plan.name, FOREIGN, plan.machine)  # ausearch has dropped the status
    return plan


class Translation:
    """One call. `parts` are packed."""

    __slots__ = (
        "args",
        "event",
        "flags",
        "items",
        "lacks_address",
        "others",
        "parts",
        "pid",
        "plan",
        "process",
        "result",
        "worked",
    )

    def __init__(
        self,
        event: int,
        plan: Plan,
        args: list[int],
        result: int | None,
        pid: int,
        process: Process,
        items: list[Item],
        others: dict[bytes, bytes],
    ) -> None:
        self.event, self.plan, self.args, self.result, self.pid, self.process = event, plan, args, result, pid, process
        self.items, self.others, self.worked = items, others, result is not None and not -4096 < result < 0
        self.parts: list[bytes] = []
        self.flags, self.lacks_address = 0, False

    def _add(self, tag: int, data: bytes, index: int = 0) -> None:
        self.parts += PART.pack(len(data), tag, index), data

    def _describe(self, told: Described) -> None:
        self._add(Part.DESCRIBED, told.pack(), len(self.parts))

    def _doubt(self, fd: int) -> None:
        """Most rules log no close, so the number may have gone to something else since. The model must forget it."""
        if fd < 1 << 31:
            self.process.descriptors.pop(fd, None)
            self._describe(Described(fd, Nature.OTHER, inode=self.event))

    def _is_proven(self, fd: int, kinds: tuple[bytes | None, ...]) -> bool:
        known = self.process.descriptors.get(fd)
        inodes = [item[2] for item in self.items if item[2] and item[3] in kinds]
        return known is not None and (known in inodes or (self.process.closes and known != OTHER and not inodes))

    def _name(self, position: int, dirfd: int, item: Item | None) -> None:
        name = string(item[1]) if item else None
        fd = self.args[dirfd] & _INT if dirfd >= 0 else _CWD
        if name:
            self.parts += PART.pack(len(name), position, 0), name
            if fd != _CWD and not name.startswith(b"/") and not self._is_proven(fd, (b"PARENT",)) and fd < 1 << 31:
                self._doubt(fd)
                self._describe(Described(fd, Nature.FILE, path=b"/%s, fd %d of %d)" % (UNPLACED, fd, self.pid)))
        elif dirfd >= 0 and not self._is_proven(fd, (b"NORMAL",)):
            self.args[dirfd] = _NO_FD  # or the call would seem to act on that folder

    def run(self, execve: list[bytes], who: Identity) -> None:
        """`execve` are the records of that type."""
        first = self.items[0] if self.items else None
        name = string(first[1]) if first else None
        relative = self.plan.dirfd >= 0 and self.args[0] & _INT != _CWD and not (name or b"").startswith(b"/")
        # The name of a descriptor says nothing, but the process then has the file's own, unless that was a script.
        if self.worked and (not name or (len(self.items) < 3 and (relative or _BY_DESCRIPTOR.fullmatch(name)))):
            first = b"0", who[3].hex().encode(), None, None
        self._name(self.plan.path, self.plan.dirfd, first)
        if execve:
            words, whole = fields.arguments(execve)
        elif self.worked:
            words, whole = fields.titled_arguments(self.others.get(b"PROCTITLE", b""), who) or ([], True)
        else:
            return
        if words:
            self._add(self.plan.path + 1, b"\0".join(words) + b"\0")
        self.flags |= 0 if whole else Flag.PARTIAL
        if self.worked and self.process.descriptors and not self.process.closes:
            self.process.descriptors.clear()

    def name_files(self) -> None:
        """A PARENT's name is never used: the kernel gives the working folder for it where a call began elsewhere."""
        plan, named = self.plan, [item for item in self.items if item[1] and item[3] != b"PARENT"]
        last = named[-1] if named else None
        if plan.has_two_names:
            last = self._name_other(named)
        elif len(named) > 1 and named[0][3]:  # old kernels give no types, and the parent first
            last = next((item for item in named if item[3] in (b"CREATE", b"DELETE")), named[0])
        self._name(plan.path, plan.dirfd, last)
        if plan.family is not _OPEN:
            return
        if plan.machine and plan.flags >= 0:
            self.args[plan.flags] = plan.machine.open_flags(self.args[plan.flags] & _INT)
        elif plan.machine and (flags := fields.field(b"oflag", self.others.get(b"OPENAT2", b""), 8)) is not None:
            self._add(2, struct.pack("<QQQ", plan.machine.open_flags(flags), 0, 0))
        if self.worked:
            self.flags |= Flag.CREATED if last and last[3] == b"CREATE" else 0
            self.process.made(self.result or 0, (last and last[2]) or OTHER)

    def _name_other(self, named: list[Item]) -> Item | None:
        """Of a call with two names. Returns the new one."""
        positions, name = self.plan.call.positions, self.plan.call.name
        made = [item for item in named if item[3] == b"CREATE"]
        wanted = b"DELETE" if name.startswith("rename") else b"NORMAL" if name.startswith("link") else b"UNKNOWN"
        olds = [item for item in named if item[3] == wanted]
        if name.startswith("symlink"):
            if made and olds and (target := string(olds[0][1])):
                self._add(0, target)
        else:
            # A rename also deletes the file that had the new name, which has another inode.
            moved = [item for item in olds if not made or item[2] == made[0][2] or not (item[2] and made[0][2])]
            self._name(positions["old"], positions.get("old_dirfd", -1), moved[0] if moved else None)
            if name == "renameat2" and len(made) == 2:
                self.args[positions["flags"]] = _RENAME_EXCHANGE
        return made[0] if made else None

    def use_descriptors(self, item_count: int) -> None:
        plan, process, family = self.plan, self.process, self.plan.family
        if family == Family.MAP:
            fd = fields.field(b"fd", self.others.get(b"MMAP", b""))
            self.args[LOGGED_ARGUMENTS] = _NO_FD if fd is None else fd & _INT
        if family in _ON_SOCKETS:
            self._use_socket(self.args[0] & _INT, item_count)
            return
        if plan.name == "close":
            process.closes = True
        for position in plan.descriptors:
            if not self._is_proven(fd := self.args[position] & _INT, (b"NORMAL", None)):
                self._doubt(fd)
        fd = self.args[0] & _INT
        copies = plan.call.name == "fcntl" and self.args[1] in (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC)
        if plan.name == "close":
            process.descriptors.pop(fd, None)
        elif self.worked and (copies or plan.name.startswith("dup")):
            process.made(self.result or 0, process.descriptors.get(fd, OTHER))

    def _use_socket(self, fd: int, item_count: int) -> None:
        """Rules that log one socket, bind or connect log the next too, so those vouch for each other."""
        plan, process, family = self.plan, self.process, self.plan.family
        known, address = process.descriptors.get(fd, OTHER), None
        if line := self.others.get(b"SOCKADDR"):
            names_no_file = family in (Family.CONNECT, Family.BIND) and not item_count
            address = fields.address(line, not plan.machine or plan.machine.little_endian, names_no_file)
        if address:
            self._add(Part.ADDRESS, address)
            if family == Family.BIND:
                self._add(Part.LOCAL, address)
        elif family in (Family.CONNECT, Family.BIND):
            self.lacks_address = self.worked or self.result in _AFTER_AN_ADDRESS
        if family == Family.ACCEPT or plan.name == "listen":
            vouched = known == BOUND
        else:
            vouched = bool(address) and known in (FRESH, BOUND)
        if not vouched and not (process.closes and known in (FRESH, BOUND, CONNECTED)):
            self._doubt(fd)
        if family == Family.CONNECT and address:
            process.made(fd, CONNECTED)
        elif family == Family.BIND and address and self.worked:
            process.made(fd, BOUND)
        elif family == Family.ACCEPT and self.worked:
            process.made(self.result or 0, CONNECTED)

    def make_descriptors(self) -> None:
        """Of a call that worked, and that takes neither a path nor a descriptor."""
        call, line = self.plan.call, self.others.get(b"FD_PAIR", b"")
        if "fds" in call.positions and call.family == Family.DESCRIPTOR:
            ends = [end & _INT for name in (b"fd0", b"fd1") if (end := fields.field(name, line)) is not None]
            self._add(call.positions["fds"], struct.pack(f"<{len(ends)}I", *ends))
            for end in ends:
                self.process.made(end, CONNECTED)
        elif call.name == "socket":
            self.process.made(self.result or 0, FRESH)
        elif call.family in (Family.HANDLE, Family.OPEN):
            self.process.made(self.result or 0, OTHER)
        elif call.name == "close_range":
            self.process.descriptors.clear()
