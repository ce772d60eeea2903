"""Bytes that reach a file or a peer without a plain read or write, and the short cuts that make recording cheap."""

import os
import random
import re
import socket
import subprocess
import threading

import pytest

from c2sr.syscalls.table import BY_NAME
from incidents import PROGRAMS, PYTHON, Site, compiled, kinds

MAPPING = "import mmap, os; f = open('m', 'w+b', 0); f.write(b'aaaa'); m = mmap.mmap(f.fileno(), 4)\n"


def test_the_table_has_every_call_of_the_kernels_headers():
    header = subprocess.run(
        ["gcc", "-dM", "-E", "-"], input="#include <asm/unistd.h>", capture_output=True, text=True
    ).stdout
    calls = {name: int(number) for name, number in re.findall(r"#define __NR_(\w+) (\d+)", header)}
    assert len(calls) > 300 and calls == {name: BY_NAME[name].number for name in calls}


def test_splice_tee_and_vmsplice(record, work):
    page = random.Random(0).randbytes(300_000)
    with Site({"/page": page}) as site:
        recording = record([PYTHON, PROGRAMS / "spliced.py", site.port])
    assert recording.model.gaps == [] and recording.stdout == b"b'a gift' b'a gift'\nempty\nlate\n"
    assert recording.content("stdout").read() == recording.stdout
    assert recording.content(site.resource, sent=True).read() == b"GET /page HTTP/1.0\r\n\r\n"
    received = recording.content(site.resource, sent=False).read()
    assert received.endswith(page) and received == recording.content("saved").read() == (work / "saved").read_bytes()
    assert [event.data.read() for event in recording.events("vmsplice") + recording.events("tee")] == [b"a gift"] * 3
    assert recording.reconstruct().verdict == "consistent"


def test_descriptors_passed_between_recorded_processes(record, work):
    script = """if True:
        import os, socket, sys
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            _, (file, peer), _, _ = socket.recv_fds(theirs, 9, 2)
            os.write(peer, b"GET /page HTTP/1.0\\r\\n\\r\\n")
            os.write(file, socket.socket(fileno=peer).makefile("rb").read()[-4:])
            os._exit(0)
        file, peer = open("out", "wb", 0), socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        file.write(b"one ")
        socket.send_fds(ours, [b"x"], [file.fileno(), peer.fileno()])
        os.wait()
        file.write(b" three")"""
    with Site({"/page": b"page"}) as site:
        recording = record([PYTHON, "-c", script, site.port])
    assert recording.content("out").read() == (work / "out").read_bytes() == b"one page three"
    assert recording.content(site.resource, sent=False).read().endswith(b"page") and recording.model.gaps == []
    assert recording.reconstruct().verdict == "consistent"


def test_descriptors_from_outside_the_recording(record, work):
    (work / "named").write_bytes(b"0123456789")
    script = """if True:
        import os, socket
        (giver := socket.socket(socket.AF_UNIX)).connect("giver")
        _, (named, nameless, peer), _, _ = socket.recv_fds(giver, 9, 3)
        os.write(peer, b"GET /" + os.read(named, 3) + os.pread(nameless, 9, 0) + b" HTTP/1.0\\r\\n\\r\\n")
        os.read(peer, 999)"""
    with Site({}) as site, socket.socket(socket.AF_UNIX) as listener, open(work / "named", "rb", 0) as named:
        listener.bind(f"/proc/self/fd/{(folder := os.open(work, os.O_PATH))}/giver")
        listener.listen()
        named.seek(4)
        with open(os.memfd_create("gift"), "wb", 0) as gift, socket.create_connection(("127.0.0.1", site.port)) as peer:
            gift.write(b"secret")

            def give():
                with listener.accept()[0] as taker:
                    socket.send_fds(taker, [b"x"], [named.fileno(), gift.fileno(), peer.fileno()])

            threading.Thread(target=give, daemon=True).start()
            recording = record([PYTHON, "-c", script])
    os.close(folder)
    assert recording.content(site.resource, sent=True).read().startswith(b"GET /456secret ")
    assert recording.content("named").read() == b"0123456789" and recording.content("/memfd:gift").read() == b"secret"
    assert recording.events("read", "named")[0].offset == 4 and recording.model.gaps == []


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("m.close()", 0),
        ("os._exit(0)", 0),
        ("os.execv('/bin/true', ['true'])", 0),
        ("os.kill(os.getpid(), 9)", 137),
        ("m[:] = b'dddd'\nif os.fork() == 0: m[:] = b'bbbb'; os._exit(0)\nos.wait()", 0),
        ("m.resize(8); m[4:] = b'more'", 0),
    ],
    ids=["unmapped", "exit", "exec", "killed", "forked", "grown"],
)
def test_stores_through_a_shared_mapping(record, work, ending, status):
    script = MAPPING + "f.seek(0); f.read(); f.seek(0); f.write(b'cc'); m[:] = b'bbbb'\n" + ending
    recording = record([PYTHON, "-c", script], status=status)
    assert recording.content("m").read() == (work / "m").read_bytes() and recording.model.gaps == []
    assert recording.content("m", recording.events("write", "m")[1]).unknown() == [(0, 4)], "not while it is mapped"
    assert status or recording.reconstruct().verdict == "consistent"


def test_a_mapping_is_known_when_it_is_synced_and_read_and_not_in_between(record):
    script = MAPPING + "m[:] = b'sync'; m.flush(); import time; time.sleep(0.05); other = open('m', 'rb', 0)\n"
    script += "m[:] = b'read'; os.write(1, other.read()); m[:] = b'last'"
    recording = record([PYTHON, "-c", script])
    synced, (printed,) = recording.events("stores")[0], recording.events("write", "stdout")
    assert recording.content("m", synced).read() == b"sync" and recording.content("m").read() == b"last"
    assert recording.events("read", "m")[0].data.read() == b"read" and recording.content("m", printed).known() == []
    result = recording.reconstruct(end=printed)
    assert (result.verdict, kinds(result.deviations)) == ("deviated", {"gap"})


def test_other_stores_through_a_mapping_are_a_deviation(record):
    recording = record([PYTHON, "-c", MAPPING + "m[:] = b'bbbb'; m.close(); os.write(1, b'done')"])
    other = MAPPING + "m[:] = b'bbXb'; m.close(); os.write(1, b'done')"
    result = recording.reconstruct(PYTHON, "-c", other, end=recording.events("write", "stdout")[0])
    assert (result.verdict, result.deviations[0].offset) == ("deviated", 2)


def test_a_mapping_that_is_made_writable_later(record, work):
    script = """if True:
        import ctypes, os
        c, fd = ctypes.CDLL(None), os.open("m", os.O_RDWR)
        c.mmap.restype = ctypes.c_void_p
        at = ctypes.c_void_p(c.mmap(None, 4, 1, 1, fd, 0))
        os.close(fd), c.mprotect(at, 4, 3), ctypes.memmove(at, b"new", 3)"""
    (work / "m").write_bytes(b"old!")
    recording = record([PYTHON, "-c", script])
    assert recording.content("m", recording.events("mmap", "m")[0]).read() == b"old!"
    assert recording.content("m").read() == b"new!" and recording.model.gaps == []


def test_sqlite_with_a_write_ahead_log(record, work):
    script = "pragma journal_mode=wal; create table t(x); insert into t values('kept'); select * from t"
    recording = record(["sqlite3", "db", script])
    assert recording.content("db").read() == (work / "db").read_bytes() and recording.model.gaps == []
    assert recording.reconstruct().verdict == "consistent"


@pytest.mark.parametrize("linking", [[], ["-static"], ["-no-pie"]], ids=str)
def test_patched_call_sites_keep_registers_flags_and_signals(record, work, linking):
    program = compiled("hot.c", work, "-Wl,-z,now", *linking)
    assert subprocess.run([program], capture_output=True).stdout == b"wrong 0, strangers 0, patched 0 0\n"
    recording = record([program])
    assert recording.stdout == b"wrong 0, strangers 0, patched 1 1\n"
    assert len(recording.events("getuid")) == 3 * 2 * 4000 and recording.model.gaps == []


def test_where_code_cannot_be_patched_it_is_still_recorded(record, work):
    program = compiled("hot.c", work, "-Wl,-z,now")
    if subprocess.run([program, "mdwe"], capture_output=True).returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    recording = record([program, "mdwe"])
    assert recording.stdout == b"wrong 0, strangers 0, patched 0 0\n" and len(recording.events("getuid")) == 24_000


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_calls_on_shared_descriptors_gives_the_files_bytes(record, work, seed):
    """Offsets and sizes are remembered where they can be, and nothing may make that wrong."""
    script = """if True:
        import fcntl, os, random, sys, time
        chance, fds, seen = random.Random(int(sys.argv[1])), [], open("seen", "wb")
        def step():
            fd, data = chance.choice(fds), chance.randbytes(chance.choice([0, 1, 30, 5000]))
            at = chance.randrange(os.path.getsize("f") + 50)
            chance.choice([
                *[lambda: os.write(fd, data)] * 6, *[lambda: seen.write(os.read(fd, len(data)))] * 3,
                lambda: os.pwrite(fd, data, at), lambda: os.lseek(fd, at, 0), lambda: os.ftruncate(fd, at),
                lambda: os.pwritev(fd, [data], chance.choice([-1, at]), chance.choice([0, os.RWF_APPEND])),
                lambda: fcntl.fcntl(fd, fcntl.F_SETFL, chance.choice([0, os.O_APPEND])),
                lambda: os.dup2(fd, chance.choice(fds)), lambda: os.truncate("f", at), lambda: time.sleep(0.002),
                lambda: os.copy_file_range(source, fd, 9, 0) if not fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND else 0,
            ])()
        source = os.open("source", os.O_RDONLY)
        for round in range(30):
            while len(fds) > 2:
                os.close(fds.pop(chance.randrange(len(fds))))
            fds.append(os.open("f", os.O_RDWR | os.O_CREAT | chance.choice([0, 0, os.O_APPEND])))
            for _ in range(30):
                step()
            if round % 3 == 0:
                seen.flush()
                if os.fork() == 0:
                    [step() for _ in range(9)], seen.flush(), os._exit(0)
                os.wait()
        seen.close()"""
    (work / "source").write_bytes(b"from the source")
    recording = record([PYTHON, "-c", script, seed])
    history = recording.model.resource(recording.name("f")).nodes[0][1].history
    assert recording.content("f").read() == (work / "f").read_bytes()
    assert b"".join(event.data.read() for event in recording.events("read", "f")) == (work / "seen").read_bytes()
    assert not any("outside" in version.origin for version in history.versions)


def test_corners_of_signals_splices_and_mappings(record, work):
    program = compiled("corners.c", work)
    native = subprocess.run([program], cwd=work, capture_output=True, check=True).stdout
    assert record([program]).stdout == native and b"queued: 1 \nqueued: 2" in native


def test_sendfile_from_a_file_that_differs_at_each_reading(record, work):
    script = "import os; os.sendfile(os.open('out', 65), os.open('/proc/sys/kernel/random/uuid', 0), None, 99)"
    recording = record([PYTHON, "-c", script])
    assert recording.content("out").read() == (work / "out").read_bytes() and recording.model.gaps == []
    assert recording.reconstruct().verdict == "consistent"
