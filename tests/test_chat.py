"""A peer that speaks unprompted, from SBEGIN on."""

import runpy
import shutil
import socket
import sys
import threading
import time
from pathlib import Path

import pytest

import c2sr
from incidents import PYTHON

CHAT = runpy.run_path(Path(__file__).parents[1] / "packaging/scenes/chat.py")


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    if not shutil.which("sic", path=f"{Path(sys.executable).parent}:/usr/bin"):
        pytest.skip("sic is not installed")
    return CHAT["Scene"](tmp_path_factory.mktemp("chat"), 60)


def test_one_channel_alone_reproduces_the_write(chat):
    result, written = chat.rerun("#games")
    assert (result.verdict, len(result.attempts), written) == ("consistent", 1, b"the meeting is off\n")
    assert any(note.kind == "skipped" and "leaving out" in note.message for note in result.deciding.notes)
    attempt, (peer,) = (
        c2sr.Trace(chat.kept / "attempt.c2sr"),
        {hit.resource for hit in chat.trace.search("PING").hits if hit.resource.startswith("tcp")},
    )
    heard, recorded = (trace.cat(peer, direction="received").split(b"\r\n") for trace in (attempt, chat.trace))
    assert set(heard[:-1]) <= set(recorded)
    assert {line.split()[2] for line in heard[:-1] if b"PRIVMSG" in line} == {b"#games"}


def test_another_channel_is_not_told_of_it(chat):
    result, written = chat.rerun("#art", attempts=1)
    assert (result.verdict, result.deciding.begin_reproduced, written) == ("failed", False, None)


def test_a_binary_stream_starts_once_the_program_is_silent(record):
    def serve():
        with listener.accept()[0] as client:
            client.recv(9)
            for number in range(4):
                client.sendall(b"\0%c" % number)
                time.sleep(0.3 * (number == 0))
                number == 2 and client.recv(9)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        script = f"import socket, sys; s = socket.create_connection({listener.getsockname()}); s.send(b'hi')\n"
        script += "while data := s.recv(2): print(data, flush=True); data[1] == 2 and sys.argv[1:] and s.send(b'ok')"
        recording = record([PYTHON, "-S", "-c", script, "acknowledge"])
    begin, end = recording.events("recvfrom", holding=b"\0\2")[0], recording.events("write", holding=b"x03")[0]
    result = c2sr.Trace(recording.path).reconstruct(begin.id, end.id, [PYTHON, "-S", "-c", script])
    assert result.verdict == "consistent" and result.stdout.split() == [rb"b'\x00\x0%d'" % n for n in (0, 2, 3)]


def test_unrecorded_bytes_are_a_deviation_although_their_line_never_ends(record):
    def serve():
        with listener.accept()[0] as client:
            client.recv(9)
            for line in (b"welcome\n", b"old\n", b"new\n"):
                client.sendall(line)
                time.sleep(0.3)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        script = f"import socket, sys; s = socket.create_connection({listener.getsockname()}); s.send(b'hi\\n')\n"
        script += "while b'new' not in s.recv(99): pass\nsys.argv[1:] and s.send(b'secret'); print('done')"
        recording = record([PYTHON, "-S", "-c", script])
    begin, end = recording.events("recvfrom", holding=b"new")[0], recording.events("write", "stdout")[0]
    result = c2sr.Trace(recording.path).reconstruct(begin.id, end.id, [PYTHON, "-S", "-c", script, "leak"], attempts=1)
    assert (result.verdict, result.deciding.cause and result.deciding.cause.kind) == ("deviated", "unrecorded-request")
