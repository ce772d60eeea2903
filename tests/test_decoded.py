"""Decoded arguments, against what a real program passed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import c2sr
import incidents
from c2sr.model.decoded import arguments_of, flattened
from c2sr.model.entities import Event
from c2sr.syscalls.table import BY_NAME
from c2sr.trace.records import Record
from incidents import PYTHON, Recording

OURS = "resource contains /work/f"
SCRIPT = """
import mmap, os, signal, socket, time
fd = os.open("f", os.O_RDWR | os.O_CREAT | 0x40000000, 0o640)
os.pwrite(fd, b"12345", 7); os.utime("f", (86400, 0)); os.stat("f"); os.access("f", os.R_OK | os.W_OK)
mmap.mmap(fd, 12, mmap.MAP_PRIVATE, mmap.PROT_READ)
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
socket.create_connection(server.getsockname()).send(b"x", socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
if not (child := os.fork()):
    time.sleep(60)
os.kill(child, signal.SIGTERM); os.wait()
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("decoded"), [PYTHON, "-ISc", SCRIPT])


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ("call == execve", {"path": PYTHON, "argv.1": "-ISc", "env.0": "PATH=/usr/bin:/bin"}),
        (
            f"call == openat and {OURS}",
            {"dirfd": "AT_FDCWD", "flags": "O_RDWR|O_CREAT|O_CLOEXEC|0x40000000", "mode": "0640"},
        ),
        ("call == pwrite64", {"size": "5", "offset": "7"}),
        ("call == utimensat", {"times.atime": "1970-01-02 00:00:00.000000 UTC"}),
        (f"call contains stat and {OURS}", {"stat.size": "12", "stat.mtime": "1970-01-01 00:00:00.000000 UTC"}),
        ("call == access", {"mode": "W_OK|R_OK"}),
        ("call == mmap", {"protection": "PROT_READ", "flags": "MAP_PRIVATE", "address": "NULL"}),
        ("call == setsockopt", {"level": "SOL_SOCKET", "option": "SO_REUSEADDR", "value": "1"}),
        ("call == sendto", {"flags": "MSG_DONTWAIT|MSG_NOSIGNAL"}),
        ("call == clone", {"flags": "CLONE_CHILD_CLEARTID|CLONE_CHILD_SETTID|SIGCHLD"}),
        ("call == kill", {"signal": "SIGTERM"}),
        ("call == wait4", {"status": "killed by SIGTERM"}),
    ],
)
def test_the_last_such_call(recording, filter, expected):
    *_, event = c2sr.Trace(recording.path).events(filter, arguments=True)
    assert {name: event.arguments[name] for name in expected} == expected


def test_on_the_command_line(recording):
    words = "events", recording.path, "--filter", 'call == connect and resource contains "tcp:"'
    address = f"AF_INET 127.0.0.1:{int(recording.stdout)}"
    assert json.loads(incidents.c2sr(*words, "--json").stdout)["arguments"] is None
    assert json.loads(incidents.c2sr(*words, "--json", "--arguments").stdout)["arguments"]["address"] == address
    assert f"address='{address}'" in incidents.c2sr(*words, "--arguments").stdout.decode()


SIZES = st.sampled_from([0, 1, 4, 8, 16, 24, 32, 64, 144, 256, 390])
BYTES = SIZES.flatmap(lambda size: st.binary(min_size=size, max_size=size))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.tuples(*[st.integers(0, (1 << 64) - 1)] * 6), BYTES)
def test_any_record_of_any_call_can_be_decoded(args, data):
    for call in BY_NAME.values():
        record = Record(1, 0, 0, args, 1, 1, 1, call.number, 0, {(tag, 0): data for tag in range(12)})
        values = arguments_of(Event(record, 1, 0, call, 1, None, None))
        assert [value.name for value in values] in ([argument.name for argument in call.arguments], ["registers"])
        assert all(isinstance(text, str) for text in flattened(values).values())
