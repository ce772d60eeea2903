"""Sweeping imported traces, whose logs leave times, bytes and calls unknown."""

import subprocess

import pytest

import c2sr as api
from c2sr.sweep.asking import ask
from c2sr.sweep.examine import examine, open_target
from c2sr.sweep.values import Sweep, Target
from c2sr.sweep.wording import clock_of, when
from incidents import ENV
from packets import CLIENT, SERVER, pcap, udp

_PROGRAM = r"""
import _socket as s, os
def pair(kind):
    server, client = s.socket(s.AF_INET, kind), s.socket(s.AF_INET, kind)
    server.bind(("127.0.0.1", 0))
    if kind == s.SOCK_STREAM: server.listen()
    client.connect(server.getsockname())
    return server, client
server, client = pair(s.SOCK_DGRAM)
client.send(b"\0\1\1\0\0\1\0\0\0\0\0\0\x14" + b"a" * 20 + b"\4evil\4test\0\0\1\0\1")
query, address = server.recvfrom(99)
server.sendto(query[:2] + b"\x81\x83" + query[4:], address)
client.recv(99)
server, client = pair(s.SOCK_STREAM)
client.send(b"GET /a/rather/long/path/to/gate.php HTTP/1.1\r\nHost: evil.test\r\n\r\n")
os.write(1, b"x" * 40 + b"marker")
"""


def imported(folder, name, *options, command=("/usr/bin/python3", "-S", "-I", "program.py")):
    log = folder / f"{name}.log"
    (folder / "program.py").write_text(_PROGRAM)
    words = ["strace", "-f", "-o", log, *options, *command]
    subprocess.run(words, cwd=folder, env=ENV, check=True, stdout=subprocess.PIPE)
    return api.import_logs(log, folder / f"{name}.c2sr", host=f"{name}.test").path


def examined(path, filter=None, leads=False):
    return examine(open_target(Target(path, b"")), ask(filter, (), leads, (), 100, 600))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    return imported(folder, "whole", "-ttt", "-yy", "-s", "999999"), imported(folder, "cut", "-tt")


@pytest.mark.parametrize(
    "filter",
    [
        "call == write and data contains marker",
        "action == write and decoded contains marker",
        "dns.name contains evil",
        "http.host == evil.test",
    ],
)
def test_what_strace_cut_off_is_neither_a_hit_nor_none(logs, filter):
    whole, cut = (examined(path, filter) for path in logs)
    assert whole.hits and (cut.hits, cut.error) == (None, None)
    assert any("not all known" in caveat or "could not be read in full" in caveat for caveat in cut.caveats)


def test_a_question_that_needs_no_bytes_is_answered_in_full(logs):
    sweep = Sweep.of([examined(path, "call == ptrace") for path in logs], [], [])
    assert sweep.without_hits == 2 and "what its log was set to keep" in sweep.notes[0]


def test_times_of_day_are_not_given_as_true_times(logs):
    whole, cut = (examined(path, "call == write") for path in logs)
    assert (whole.imported, whole.timing, cut.timing) == ("strace", None, "no-date")
    assert whole.events[0].time_ns > 10**18 and [event.time_ns for event in cut.events] == [None]
    assert when(cut, None, cut.events[0].logged_ns).startswith("day ") and clock_of(cut).name == "date unknown"
    assert examined(logs[0], 'time < "2020-01-01"').hits == 0
    with pytest.raises(api.Error, match="no true times"):
        examined(logs[1], 'time < "2020-01-01"')


def test_calls_and_names_that_a_log_lacks(tmp_path):
    writes = imported(tmp_path, "writes", "-e", "trace=write", command=["echo"])
    found = examined(writes, "process.name == nc or call == connect")
    assert found.hits is None and any("lacks the command line for" in caveat for caveat in found.caveats)
    assert examined(writes, "call == connect").hits is None
    (tmp_path / "note").touch()
    relative = imported(tmp_path, "relative", command=["cat", "note"])
    found = examined(relative, f'resource == "{tmp_path}/note"')
    assert found.hits is None and "lacks the resource's whole name" in found.caveats[0]


def test_a_capture_has_hits_but_is_never_the_whole_of_a_host(tmp_path):
    (tmp_path / "a.pcap").write_bytes(pcap([udp(b"question"), udp(b"answer", SERVER, CLIENT)]))
    path = api.import_logs(tmp_path / "a.pcap", tmp_path / "a.c2sr").path
    assert [event.pid for event in examined(path, "data contains answer").events] == [None]
    found = examined(path, "call == execve")
    assert found.hits is None and "only packets" in found.caveats[0]
