"""Real programs are reconstructed with their servers gone and their files deleted."""

import os
import pty
import random
import socket
import subprocess
import sys
import threading

import pytest

from c2sr.errors import Error
from c2sr.index.columns import Columns
from c2sr.index.filter import Filter
from c2sr.model.builder import build
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.search import reconstruct
from c2sr.trace.reader import Trace
from incidents import ENV, PROGRAMS, PYTHON, Site, kinds

PAGES = {"/a": b"aaa\n", "/b": b"bbb\n", "/big": random.Random(2).randbytes(400_000)}
SCRIPTS = {
    "curl to a file": "curl -sS -o big {url}/big; sha256sum big",
    "curl posting": "head -c 300000 /dev/urandom > z; curl -s --data-binary @z {url}/a",
    "curl refused": "curl -sS http://127.0.0.1:1/; echo $?",
    "wget": "wget -nv {url}/big {url}/a; cat a",
    "sqlite3": "sqlite3 db 'create table t(a, b); insert into t values(random(), datetime())'; sqlite3 db .dump",
    "python": "python3 -c 'import os, random, time; time.sleep(.02); print(random.random(), time.time(), os.getpid())'",
    "python threads": "python3 -c 'import concurrent.futures as c, urllib.request as u;"
    'print(list(c.ThreadPoolExecutor(2).map(lambda p: u.urlopen("{url}/" + p).read(), "abab")))\'',
    "python serving itself": 'python3 -c \'import socket as s; l = s.create_server(("127.0.0.1", 0));'
    'c = s.create_connection(l.getsockname()); c.send(b"hi"); print(l.getsockname(), l.accept()[0].recv(9))\'',
    "metadata": "mkdir d; touch d/x; ls -lai --full-time . d /etc/apt; find /etc/apt; du -s /etc/apt; stat /etc/passwd",
    "archives": "tar czf a.tgz -C /etc apt/apt.conf.d; mkdir x; tar xzf a.tgz -C x; cp -a x y; ls -lR y; rm -r x y",
    "temporary files": "echo hello > f; sed -i s/l/L/ f; cat f; t=$(mktemp -p .); echo a > $t; cat $t; rm $t",
    "pipes left early": "seq 1000000 | head -1; mkfifo p; cat p & echo x > p; wait",
    "one output, many writers": "(for w in a b c; do seq -f $w%g 3 & /bin/echo $w & done; wait) > out; cat out",
    "reading past the end": "echo abc > a; dd if=a bs=1 skip=10 status=none; cat a",
    "the host": "uname -a; id; nproc; echo $$ $PPID; df .; head -3 /proc/meminfo; cat /proc/uptime /proc/uptime",
    "signals": "timeout 0.1 sleep 5; echo $?; trap 'echo caught' USR1; kill -USR1 $$",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_prints_the_same_again(record, name):
    with Site(PAGES) as site:
        recording = record(SCRIPTS[name].format(url=site.url))
    result = recording.reconstruct(attempts=1)
    assert (result.verdict, result.deviations) == ("consistent", ()) and recording.stdout
    assert (result.stdout, result.stderr) == (recording.stdout, recording.stderr)
    assert not recording.work.exists()


def test_standard_input_is_played(record):
    assert record("sort", stdin=b"b\na\n").reconstruct().stdout == b"a\nb\n"


def test_a_program_that_printed_to_a_terminal_gets_one(tmp_path):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "c2sr",
        "record",
        "-o",
        tmp_path / "t.c2sr",
        "--",
        "sh",
        "-c",
        "read x; ls /etc/apt",
    ]
    os.write(ours, b"typed\n")
    subprocess.run(command, env=ENV, stdin=theirs, stdout=theirs, check=True)
    printed = os.read(ours, 4096).replace(b"\r\n", b"\n").removeprefix(b"typed\n")
    os.close(ours)
    os.close(theirs)
    result = reconstruct(choose_scene(build(Trace.open(tmp_path / "t.c2sr"))))
    assert result.verdict == "consistent" and result.stdout.startswith(printed) and b"  " in result.stdout


@pytest.mark.parametrize("call", ["write", "execve", "chmod", "read"])
def test_nothing_runs_after_send(record, tmp_path, call):
    recording = record("printf '#!/bin/sh\\necho ran > marker' > p; chmod +x p; ./p")
    end = next(event for event in recording.events(resource="p") if call in event.call.name)
    assert recording.reconstruct(end=end, keep=str(tmp_path / "kept")).verdict == "consistent"
    assert [path.name for path in (tmp_path / "kept/files").rglob("*") if path.is_file()] == ["p"]


def test_nothing_runs_after_a_read_of_a_staged_file(record, work, tmp_path):
    (work / "f").write_text("staged\n")
    recording = record("read x < f; echo ran > marker")
    result = recording.reconstruct(end=recording.events("read", "f")[2], keep=str(tmp_path / "kept"))
    assert result.verdict == "consistent" and not list((tmp_path / "kept").rglob("marker"))


def test_not_even_a_process_that_waits_for_send(record, tmp_path):
    recording = record("echo 'echo ran > marker' | sh")
    result = recording.reconstruct(end=recording.events("write", "pipe:1")[0], keep=str(tmp_path / "kept"))
    assert result.verdict == "consistent" and not list((tmp_path / "kept").rglob("marker"))


def once_made(path):
    """A page that is held back until then."""

    def page():
        while not path.exists():
            threading.Event().wait(0.01)
        return b"x"

    return page


def test_send_waits_for_a_slower_process(record, work):
    with Site({"/slow": once_made(work / "done")}) as site:
        recording = record(
            f"(sleep 0.3; echo early > a; : > done) & curl -s {site.url}/slow > /dev/null; echo late > b"
        )
    end = recording.events("write", "b")[0]
    assert recording.events("write", "a")[0].id < end.id
    assert recording.reconstruct(end=end, attempts=1).verdict == "consistent"


def test_a_faster_process_waits_for_send(record, tmp_path):
    script = "import os, time\nif os.fork(): [time.time() for _ in range(3000)]; open('f', 'w').write('x')\n"
    recording = record([PYTHON, "-c", script + "else: time.sleep(0.3); os.mkdir('d'); open('late', 'w').write('x')"])
    end = recording.events("write", "f")[0]
    result = recording.reconstruct(end=end, keep=str(tmp_path / "kept"), attempts=1)
    assert result.verdict == "consistent"
    assert bool(list(tmp_path.glob("kept/**/late"))) == (recording.events("openat", "late")[0].id < end.id)


def test_it_waits_for_as_long_as_the_slower_one_follows_the_recording(record, work):
    with Site({"/late": once_made(work / "g")}) as site:
        script = "import os, socket, time\n"
        script += "if os.fork(): [time.sleep(0.1) for _ in range(22)]; open('f', 'w').write('x'); os.mkdir('g')\n"
        script += f"else: s = socket.create_connection(('127.0.0.1', {site.port}))"
        script += "; s.send(b'GET /late HTTP/1.0\\r\\n\\r\\n'); s.recv(99); os.mkdir('d')"
        recording = record([PYTHON, "-c", script])
    assert recording.reconstruct(end=recording.events("write", "f")[0], attempts=1).verdict == "consistent"


def test_send_may_be_a_wait_that_found_nothing(record):
    with Site({"/slow": lambda: threading.Event().wait(0.3) or b"x"}) as site:
        script = f"import select, socket; s = socket.create_connection(('127.0.0.1', {site.port}))\n"
        script += "s.send(b'GET /slow HTTP/1.0\\r\\n\\r\\n')\nwhile not select.select([s], [], [], 0.02)[0]: pass\n"
        recording = record([PYTHON, "-c", script + "s.recv(99)"])
    end = [event for event in recording.model.events if "select" in event.call.name and event.result == 0][-1]
    assert recording.reconstruct(end=end, attempts=1).verdict == "consistent"


def test_a_scene_within_the_writer_of_a_pipe(record):
    recording = record("/bin/echo abc | cat")
    echo = recording.events("execve", "/usr/bin/echo")[0]
    result = recording.reconstruct(begin=echo, end=echo.process.exit)
    assert (result.verdict, result.stdout) == ("consistent", b"abc\n")


def test_a_sparse_file_is_staged_with_its_holes(record, work):
    with open(work / "a", "wb") as sparse:
        sparse.write(b"x")
        sparse.truncate(50_000)
    assert record("cp a b").reconstruct(attempts=1).verdict == "consistent"


def test_the_default_command_is_the_nearest_common_execve(record):
    with Site(PAGES) as site:
        recording = record(f"mkdir sub; cd sub; echo head > out; curl -s {site.url}/a | X=1 tr a-z A-Z >> out")
    (reading, *_), (writing,) = recording.events("read", "pipe:1"), recording.events(holding=b"AAA")
    result = recording.reconstruct(begin=reading, end=writing)
    assert (result.verdict, result.command) == ("consistent", ("tr", "a-z", "A-Z"))
    assert recording.reconstruct(begin=recording.events("connect")[0], end=writing).command[0] == "sh"


def test_a_file_is_staged_as_the_task_first_read_it(record):
    recording = record("echo 1 > f; echo 2 > f; cat f; echo 3 > f; rm f")
    cat = recording.events("execve", "/usr/bin/cat")[0]
    assert recording.reconstruct(begin=cat, end=cat.process.exit).stdout == b"2\n"


def test_one_task_of_many_by_the_analysts_command(record):
    with Site(PAGES) as site:
        recording = record(f"for p in a b big; do curl -s -o $p {site.url}/$p; done")
    begin, end = recording.events("connect")[1], recording.events("write", "b")[0]
    result = recording.reconstruct("curl", "-s", "-o", "b", f"{site.url}/b", begin=begin, end=end)
    assert result.verdict == "consistent" and result.deciding.calls < len(recording.model.events) / 2


@pytest.mark.parametrize("client", ["curl -s", "wget -qO-"])
def test_names_are_answered_whatever_the_querys_id(record, tmp_path, client):
    under = ["unshare", "-rmn", sys.executable, PROGRAMS / "with_names.py", tmp_path / "resolv.conf"]
    recording = record(f"{client} http://cdn.ads.test/; getent hosts other.test", under=under)
    model = recording.model
    asked = Filter('dns.name == "CDN.ads.test"').apply(Columns(model))
    assert {model.events[row].resource.name for row in asked.nonzero()[0]} == {"udp:127.0.0.53:53"}
    assert model.resource("tcp:127.0.0.9:80").label == "cdn.ads.test"
    assert recording.reconstruct(attempts=1).stdout == recording.stdout == b"named\n127.0.0.9       other.test\n"

    end = recording.events("write", holding=b"127.0.0.9  ")[0]
    other = recording.reconstruct("getent", "hosts", "other.test", end=end)
    assert other.verdict == "consistent" and "level" in kinds(other.deciding.notes)
    unasked = recording.reconstruct("getent", "hosts", "never.test", end=end, attempts=1)
    assert unasked.verdict == "failed" and "never.test" in unasked.deciding.cause.message and not unasked.stdout


def test_a_query_with_another_id_gets_its_own_id_back(record):
    query = b"\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1"
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))

        def answer():
            data, client = server.recvfrom(512)
            server.sendto(data[:2] + b"\x81\x83" + data[4:], client)

        threading.Thread(target=answer).start()
        script = f"import socket, sys; s = socket.socket(type=2); s.sendto(sys.argv[1].encode() + {query!r},"
        script += f"{server.getsockname()}); print(s.recv(99)[:2] == sys.argv[1].encode())"
        recording = record([PYTHON, "-uc", script, "AA"])
    result = recording.reconstruct(PYTHON, "-uc", script, "ZZ", end=recording.events(holding=b"True")[0])
    assert result.verdict == "consistent"


@pytest.mark.parametrize("family", ["unix", "ipv6"])
def test_other_kinds_of_peer(record, tmp_path, family):
    kind, address = (socket.AF_UNIX, f"/tmp/c2sr-{os.getpid()}") if family == "unix" else (socket.AF_INET6, ("::1", 0))
    try:
        server = socket.create_server(address, family=kind)
    except OSError:
        pytest.skip("this machine has no IPv6 on loopback")
    with server:

        def greet():
            with server.accept()[0] as client:
                client.sendall(b"220 hello\n")
                client.sendall(client.recv(99).upper())

        threading.Thread(target=greet).start()
        script = (
            f"import socket; s = socket.socket({int(kind)}); s.connect({server.getsockname()!r}); print(s.recv(99));"
        )
        recording = record([PYTHON, "-c", script + "s.send(b'quit'); print(s.recv(99), s.recv(99))"])
    if family == "unix":
        os.unlink(address)
    result = recording.reconstruct()
    assert (result.verdict, result.stdout) == ("consistent", b"b'220 hello\\n'\nb'QUIT' b''\n")


def test_a_servers_clients_are_played_from_their_addresses(tmp_path):
    script = "import socket; l = socket.create_server(('127.0.0.1', 0)); print(l.getsockname()[1], flush=True)\n"
    script += "for _ in 'ab': c, who = l.accept(); print(who, c.recv(9), flush=True); c.send(b'ok'); c.close()"
    command = [sys.executable, "-m", "c2sr", "record", "-o", tmp_path / "t.c2sr", "--", PYTHON, "-c", script]
    with subprocess.Popen(command, env=ENV, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as server:
        printed = server.stdout.readline()
        for word in (b"one", b"two"):
            with socket.create_connection(("127.0.0.1", int(printed)), source_address=("127.0.0.7", 0)) as client:
                client.send(word)
                client.recv(9)
        printed += server.stdout.read()
    result = reconstruct(choose_scene(build(Trace.open(tmp_path / "t.c2sr"))))
    assert (result.verdict, result.stdout) == ("consistent", printed)


def test_a_scene_that_cannot_be(record):
    recording = record("true; true")
    with pytest.raises(Error, match="comes before SBEGIN"):
        choose_scene(recording.model, 3, 2)
    with pytest.raises(Error, match="no event 99999"):
        choose_scene(recording.model, end=99999)
    with pytest.raises(Error, match="holds no such program"):
        recording.reconstruct("cat")
