"""Writes audit logs as the kernel and auditd do, and times their import.   usage: audit_logs.py [LINES]"""

import random
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import c2sr
from c2sr.syscalls.table import BY_NAME

AT_FDCWD = 0xFFFFFF9C
_CAPABILITIES = "cap_fp=0 cap_fi=0 cap_fe=0 cap_fver=0 cap_frootid=0"
_NAMES = 'AUID="unset" UID="root" GID="root" EUID="root" SUID="root" FSUID="root" EGID="root" SGID="root" FSGID="root"'


def quoted(text: str) -> str:
    return (
        f'"{text}"' if all("!" <= letter <= "~" and letter != '"' for letter in text) else text.encode().hex().upper()
    )


def execve(*words: str) -> str:
    return f"EXECVE argc={len(words)} " + " ".join(f"a{number}={quoted(word)}" for number, word in enumerate(words))


def item(name: str | None, kind: str = "NORMAL", inode: int = 7) -> str:
    """`Log.call` numbers them."""
    found = f" inode={inode} dev=08:01 mode={'040755' if kind == 'PARENT' else '0100755'} ouid=0 ogid=0 rdev=00:00"
    return f"PATH name={quoted(name) if name else '(null)'}{found * bool(inode)} nametype={kind} {_CAPABILITIES}"


def address(host: str, port: int, family: str = "0200") -> str:
    return f"SOCKADDR saddr={family}{port:04X}{socket.inet_aton(host).hex().upper()}{'00' * 8}"


class Log:
    def __init__(self, start: int = 1_700_000_000, serial: int = 5000, node: str = "", enriched: bool = False) -> None:
        self.milliseconds, self.serial, self._enriched = start * 1000, serial, enriched
        self._node = f"node={node} " if node else ""
        self.lines: list[str] = []

    def event(self, *records: str) -> None:
        """Each is a type, a space, and the fields."""
        self.milliseconds, self.serial = self.milliseconds + 4, (self.serial + 1) % (1 << 32)
        stamp = f" msg=audit({self.milliseconds // 1000}.{self.milliseconds % 1000:03}:{self.serial}): "
        self.lines += (f"{self._node}type={record.replace(' ', stamp, 1)}\n" for record in records)

    def call(
        self,
        call: str | int,
        args: Sequence[int] = (),
        *records: str,
        result: int | None = 0,
        pid: int = 100,
        parent: int = 1,
        exe: str = "/usr/bin/dash",
        uid: int = 0,
        folder: str = "/root",
        arch: str = "c000003e",
        title: str = "",
    ) -> None:
        paths = [record[5:] for record in records if record.startswith("PATH ")]
        outcome = "" if result is None else f" success={'no' if result < 0 else 'yes'} exit={result}"
        values = " ".join(f"a{number}={value:x}" for number, value in enumerate([*args, 0, 0, 0, 0][:4]))
        users = " ".join(f"{name}={uid}" for name in ("uid", "gid", "euid", "suid", "fsuid", "egid", "sgid", "fsgid"))
        name = exe.rpartition("/")[2][:15]
        self.event(
            f"SYSCALL arch={arch} syscall={BY_NAME[call].number if isinstance(call, str) else call}{outcome} {values} "
            f"items={len(paths)} ppid={parent} pid={pid} auid=4294967295 {users} tty=(none) ses=4294967295 "
            f'comm={quoted(name)} exe={quoted(exe)} subj=unconfined key="watched"'
            + f"\x1dARCH=x86_64 SYSCALL={call} {_NAMES}"
            * self._enriched,
            *(record for record in records if not record.startswith("PATH ")),
            *[f"CWD cwd={quoted(folder)}"] * bool(paths),
            *(f"PATH item={n} {path}" + '\x1dOUID="root" OGID="root"' * self._enriched for n, path in enumerate(paths)),
            f"PROCTITLE proctitle={quoted(title or name)}",
        )

    def run(self, *words: str, pid: int, parent: int, uid: int = 0, folder: str = "/root", exe: str = "") -> None:
        path = words[0] if "/" in words[0] else f"/usr/bin/{words[0]}"
        records = execve(*words), item(path, inode=len(path)), item("/lib64/ld-linux-x86-64.so.2")
        title = "\0".join(words)[:128]
        pointers = [0x55D000000000 + self.serial * 16 + offset for offset in (0, 64, 128)]
        self.call(
            "execve", pointers, *records, pid=pid, parent=parent, exe=exe or path, uid=uid, folder=folder, title=title
        )

    def text(self) -> bytes:
        return "".join(self.lines).encode()


def _job(log: Log, pid: int, chance: random.Random) -> None:
    program = chance.choice(["curl", "cp", "tar", "python3", "sed", "gzip", "rsync", "logger"])
    name, inode = f"/srv/data/{chance.randrange(500)}/part {chance.randrange(10**6)}.tmp", chance.randrange(10**7)
    folder, exe, pointer = item(name.rpartition("/")[0], "PARENT"), f"/usr/bin/{program}", chance.getrandbits(47)
    log.run(program, "-v", f"--id={pid}", name, pid=pid, parent=100)
    for _ in range(chance.randrange(3)):
        read = item(f"/etc/app/{chance.randrange(2000)}.conf", inode=chance.randrange(10**7))
        log.call("openat", (AT_FDCWD, pointer, 0o2000000), read, result=3, pid=pid, parent=100, exe=exe)
    if chance.random() < 0.5:
        peer = address(f"192.0.2.{chance.randrange(255)}", 443)
        log.call("connect", (4, pointer, 16), peer, result=-115, pid=pid, parent=100, exe=exe)
    if chance.random() < 0.5:
        made = folder, item(name, "CREATE", inode)
        log.call("openat", (AT_FDCWD, pointer, 0o1101, 0o666), *made, result=5, pid=pid, parent=100, exe=exe)
        log.call("unlink", (pointer,), folder, item(name, "DELETE", inode), pid=pid, parent=100, exe=exe)
    if chance.random() < 0.3:
        said = 'op=PAM:session_open acct="root" exe="/usr/sbin/cron" hostname=? addr=? terminal=cron res=success'
        log.event(f"USER_START pid={pid} uid=0 auid=0 ses=7 subj=unconfined msg='{said}'")


def write(path: Path, lines: int, enriched: bool = True, node: str = "") -> int:
    """A server's log of programs, files and connections, the same each time. Returns how many lines it has."""
    log, chance, written, pid = Log(node=node, enriched=enriched), random.Random(0), 0, 0
    with path.open("wb") as file:
        while written < lines:
            _job(log, 1000 + (pid := pid + 1) % 4_000_000, chance)
            file.write(log.text())
            written, log.lines = written + len(log.lines), []
    return written


def main(wanted: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "audit.log")
        lines, start = write(log, wanted), time.process_time()
        made = c2sr.import_logs(log, Path(folder, "trace.c2sr"))
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"{lines:,} lines, {log.stat().st_size >> 20:,} MiB, {made.events:,} events: {seconds:.1f} s of CPU")
        print(f"{lines / seconds:,.0f} lines a second, in at most {peak >> 10} MiB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
