"""What the numbers in each call's arguments are called on x86-64. Bits and values without a name are kept."""

from collections.abc import Callable

from c2sr.syscalls.arguments import constant, open_flags, signal_name, socket_type
from c2sr.syscalls.structs import signed

Namer = Callable[[int], str]
_INT = 0xFFFFFFFF
VALUES: dict[str, int] = {}  # of every name here


def _table(prefix: str, written: str, step: Callable[[int], int], first: int) -> dict[int, str]:
    """A word is NAME=VALUE, or a name for the value after the last one."""
    names, value = {}, first
    for word in written.split():
        name, _, given = word.partition("=")
        value = int(given, 0) if given else value
        names[value], value = prefix + name, step(value)
    VALUES.update({name: value for value, name in names.items()})
    return names


def _choice(prefix: str, written: str, otherwise: Namer = lambda value: str(signed(value))) -> Namer:
    names = _table(prefix, written, lambda value: value + 1, 0)
    return lambda value: names.get(signed(value)) or otherwise(value)


def _bits(prefix: str, written: str, none: str = "0", width: int = _INT) -> Namer:
    names = _table(prefix, written, lambda value: value << 1, 1)

    def name(value: int) -> str:
        rest = value & width & ~sum(names)
        return "|".join([text for bit, text in names.items() if value & bit] + [hex(rest)] * bool(rest)) or none

    return name


_AT = "SYMLINK_NOFOLLOW=0x100 {} SYMLINK_FOLLOW NO_AUTOMOUNT EMPTY_PATH STATX_FORCE_SYNC STATX_DONT_SYNC"
_CLONE = _bits(
    "CLONE_",
    "VM=0x100 FS FILES SIGHAND PIDFD PTRACE VFORK PARENT THREAD NEWNS SYSVSEM SETTLS PARENT_SETTID CHILD_CLEARTID "
    "DETACHED UNTRACED CHILD_SETTID NEWCGROUP NEWUTS NEWIPC NEWUSER NEWPID NEWNET IO CLEAR_SIGHAND INTO_CGROUP",
    width=(1 << 64) - 1,
)
_LIMITS = "CPU FSIZE DATA STACK CORE RSS NPROC NOFILE MEMLOCK AS LOCKS SIGPENDING MSGQUEUE NICE RTPRIO RTTIME"
_CLOCKS = "REALTIME MONOTONIC PROCESS_CPUTIME_ID THREAD_CPUTIME_ID MONOTONIC_RAW REALTIME_COARSE MONOTONIC_COARSE"
_MESSAGE = "OOB PEEK DONTROUTE CTRUNC PROXY TRUNC DONTWAIT EOR WAITALL CONFIRM=0x800 ERRQUEUE=0x2000 NOSIGNAL MORE"
_MAP = "SHARED PRIVATE FIXED=0x10 ANONYMOUS 32BIT GROWSDOWN=0x100 DENYWRITE=0x800 EXECUTABLE LOCKED NORESERVE POPULATE"
_OPTIONS = {
    0: _choice("IP_", "TOS=1 TTL HDRINCL OPTIONS PKTINFO=8 MTU_DISCOVER=10 RECVERR FREEBIND=15 TRANSPARENT=19"),
    1: _choice(
        "SO_",
        "DEBUG=1 REUSEADDR TYPE ERROR DONTROUTE BROADCAST SNDBUF RCVBUF KEEPALIVE OOBINLINE NO_CHECK PRIORITY LINGER "
        "BSDCOMPAT REUSEPORT PASSCRED PEERCRED RCVLOWAT SNDLOWAT RCVTIMEO SNDTIMEO BINDTODEVICE=25 ATTACH_FILTER",
    ),
    6: _choice("TCP_", "NODELAY=1 MAXSEG CORK KEEPIDLE KEEPINTVL KEEPCNT DEFER_ACCEPT=9 INFO=11 QUICKACK FASTOPEN=23"),
    41: _choice("IPV6_", "RECVERR=25 V6ONLY RECVPKTINFO=49 TCLASS=67"),
}
_IP_PROTOCOL = _choice("IPPROTO_", "IP ICMP TCP=6 UDP=17 IPV6=41 ICMPV6=58 SCTP=132 RAW=255")
_DESCRIPTOR_FLAGS = _bits("FD_", "CLOEXEC")


def clone_flags(value: int) -> str:
    """The lowest byte is the signal that the parent gets when the child ends."""
    names = [_CLONE(value & ~0xFF)] * bool(value & ~0xFF) + [signal_name(value & 0xFF)] * bool(value & 0xFF)
    return "|".join(names) or "0"


# Without calls, a rule is for all that have an argument of that name.
_RULES: list[tuple[str, str, Namer]] = [
    ("protection", "", _bits("PROT_", "READ WRITE EXEC", "PROT_NONE")),
    ("flags", "mmap", _bits("MAP_", f"{_MAP} NONBLOCK STACK HUGETLB SYNC FIXED_NOREPLACE")),
    ("flags", "clone", clone_flags),
    ("flags", "unshare", _CLONE),
    (
        "flags",
        "sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg",
        _bits("MSG_", f"{_MESSAGE} WAITFORONE ZEROCOPY=0x4000000 FASTOPEN=0x20000000 CMSG_CLOEXEC"),
    ),
    ("flags", "accept4", _bits("SOCK_", "NONBLOCK=0x800 CLOEXEC=0x80000")),
    ("flags", "pipe2 dup3", _bits("O_", "NONBLOCK=0x800 DIRECT=0x4000 CLOEXEC=0x80000")),
    ("flags", "eventfd2", _bits("EFD_", "SEMAPHORE NONBLOCK=0x800 CLOEXEC=0x80000")),
    ("flags", "epoll_create1", _bits("EPOLL_", "CLOEXEC=0x80000")),
    ("flags", "timerfd_create", _bits("TFD_", "NONBLOCK=0x800 CLOEXEC=0x80000")),
    ("flags", "signalfd4", _bits("SFD_", "NONBLOCK=0x800 CLOEXEC=0x80000")),
    ("flags", "inotify_init1", _bits("IN_", "NONBLOCK=0x800 CLOEXEC=0x80000")),
    ("flags", "memfd_create", _bits("MFD_", "CLOEXEC ALLOW_SEALING HUGETLB NOEXEC_SEAL EXEC")),
    ("flags", "getrandom", _bits("GRND_", "NONBLOCK RANDOM INSECURE")),
    ("flags", "renameat2", _bits("RENAME_", "NOREPLACE EXCHANGE WHITEOUT")),
    ("flags", "splice tee vmsplice", _bits("SPLICE_F_", "MOVE NONBLOCK MORE GIFT")),
    ("flags", "preadv2 pwritev2", _bits("RWF_", "HIPRI DSYNC SYNC NOWAIT APPEND")),
    ("flags", "close_range", _bits("CLOSE_RANGE_", "UNSHARE=2 CLOEXEC")),
    ("flags", "clock_nanosleep", _bits("TIMER_", "ABSTIME")),
    ("flags", "faccessat2", _bits("AT_", _AT.format("EACCESS"))),
    (
        "flags",
        "newfstatat statx unlinkat linkat fchownat fchmodat2 utimensat execveat",
        _bits("AT_", _AT.format("REMOVEDIR")),
    ),
    ("mask", "statx", _bits("STATX_", "TYPE MODE NLINK UID GID ATIME MTIME CTIME INO SIZE BLOCKS BTIME MNT_ID")),
    ("mode", "access faccessat faccessat2", _bits("", "X_OK W_OK R_OK", "F_OK")),
    ("mode", "fallocate", _bits("FALLOC_FL_", "KEEP_SIZE PUNCH_HOLE COLLAPSE_RANGE=8 ZERO_RANGE INSERT_RANGE")),
    ("options", "wait4 waitid", _bits("", "WNOHANG WUNTRACED WEXITED WCONTINUED WNOWAIT=0x1000000 __WALL=0x40000000")),
    ("operation", "flock", _bits("LOCK_", "SH EX NB UN")),
    ("operation", "epoll_ctl", _choice("EPOLL_CTL_", "ADD=1 DEL MOD")),
    ("operation", "seccomp", _choice("SECCOMP_", "SET_MODE_STRICT SET_MODE_FILTER GET_ACTION_AVAIL GET_NOTIF_SIZES")),
    ("how", "shutdown", _choice("SHUT_", "RD WR RDWR")),
    ("type", "socket socketpair", lambda value: socket_type(value & _INT)),
    ("type", "waitid", _choice("P_", "ALL PID PGID PIDFD")),
    ("level", "", _choice("SOL_", "IP SOCKET TCP=6 UDP=17 IPV6=41 NETLINK=270")),
    ("clock", "", _choice("CLOCK_", f"{_CLOCKS} BOOTTIME REALTIME_ALARM BOOTTIME_ALARM TAI=11")),
    ("limit", "", _choice("RLIMIT_", _LIMITS)),
    ("who", "getrusage", _choice("RUSAGE_", "CHILDREN=-1 SELF THREAD")),
    ("advice", "", _choice("POSIX_FADV_", "NORMAL RANDOM SEQUENTIAL WILLNEED DONTNEED NOREUSE")),
    (
        "request",
        "ptrace",
        _choice(
            "PTRACE_",
            "TRACEME PEEKTEXT PEEKDATA PEEKUSER POKETEXT POKEDATA POKEUSER CONT KILL SINGLESTEP GETREGS=12 SETREGS "
            "ATTACH=16 DETACH SYSCALL=24 SEIZE=0x4206 INTERRUPT",
        ),
    ),
    (
        "option",
        "prctl",
        _choice(
            "PR_",
            "SET_PDEATHSIG=1 GET_PDEATHSIG GET_DUMPABLE SET_DUMPABLE GET_KEEPCAPS=7 SET_KEEPCAPS SET_NAME=15 GET_NAME "
            "GET_SECCOMP=21 SET_SECCOMP CAPBSET_READ CAPBSET_DROP SET_MM=35 SET_CHILD_SUBREAPER GET_CHILD_SUBREAPER "
            "SET_NO_NEW_PRIVS GET_NO_NEW_PRIVS CAP_AMBIENT=47 SET_VMA=0x53564d41 SET_PTRACER=0x59616d61",
        ),
    ),
]
_NAMERS = {(argument, call): namer for argument, calls, namer in _RULES for call in calls.split() or [""]}


def named(call: str, argument: str, value_of: Callable[[str], int]) -> str | None:
    """None if the value is a plain number. `value_of` gives any of the call's arguments."""
    value = value_of(argument)
    if namer := _NAMERS.get((argument, call)) or _NAMERS.get((argument, "")):
        return namer(value)
    if argument == "option" and (namer := _OPTIONS.get(value_of("level"))):
        return namer(value)
    if argument == "protocol" and value and constant("domain", value_of("domain")) in ("AF_INET", "AF_INET6"):
        return _IP_PROTOCOL(value)
    if (call, argument) == ("fcntl", "value"):
        command = constant("command", value_of("command"))
        return (
            open_flags(value & _INT)
            if command == "F_SETFL"
            else _DESCRIPTOR_FLAGS(value) * (command == "F_SETFD") or None
        )
    return None if (argument, value) == ("signal", 0) else constant(argument, value)
