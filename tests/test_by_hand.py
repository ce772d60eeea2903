"""A terminal of the program's own, and a nested X server."""

import contextlib
import os
import select
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import c2sr as api
from c2sr import Error, Interaction
from c2sr.reconstruct.interactive.screen import Screen, text_of
from c2sr.reconstruct.interactive.styles import Style
from incidents import ENV, PYTHON, Recording, kinds

GREETER = r"""printf '\033]52;c;ZXZpbA==\007\033[31mName? \033[0m'; read name; echo "Hello, $name"; echo $name > name"""


@pytest.fixture(scope="module")
def greeter(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("greeter"), GREETER, stdin=b"Ada\n")


def typing(keys, after=b"Name? ", pause=0):
    def on_terminal(terminal):
        while after not in terminal.transcript and terminal.read():
            pass
        time.sleep(pause)
        terminal.type(keys)

    return {"interaction": Interaction(terminal=True), "on_terminal": on_terminal}


def test_typed_input_is_compared_with_the_recorded_and_has_no_time_limit(greeter):
    trace = api.Trace(greeter.path)
    same = trace.reconstruct(**typing(b"Ada\r", pause=1.5), timeout=1)
    assert same.verdict == "consistent" and "by-hand" in kinds(same.deciding.notes)
    other = trace.reconstruct(**typing(b"Grace\r"))
    assert other.verdict == "deviated" and "stdin" in {deviation.resource for deviation in other.deviations}
    assert other.stdout.endswith(b"Grace\r\nHello, Grace\r\n") and len(other.attempts) == 1


def test_the_terminal_controls_the_program(greeter):
    # It does not wait in `read`: dash sleeps through a signal that lands just before that call.
    script = "trap 'echo interrupted > /dev/tty; exit' INT; echo ready; while :; do :; done"
    result = api.Trace(greeter.path).reconstruct(command=["sh", "-c", script], **typing(b"\x03", b"ready"))
    assert result.stdout.endswith(b"interrupted\r\n")


def test_the_analysts_terminal_gets_a_drawing_and_none_of_the_targets_sequences(greeter):
    ours, theirs = os.openpty()
    words = ["setsid", "--ctty", sys.executable, "-m", "c2sr", "reconstruct", greeter.path, "--terminal"]
    with subprocess.Popen(words, stdin=theirs, stdout=theirs, stderr=theirs, env=ENV) as process:
        os.close(theirs)
        raw, screen, has_typed = b"", Screen(24, 80), False
        with contextlib.suppress(OSError):
            while select.select([ours], [], [], 60)[0]:
                raw += (data := os.read(ours, 4096))
                screen.feed(data)
                if b"Name?" in raw and not has_typed:
                    has_typed = os.write(ours, b"Ada\r")
    os.close(ours)
    lines = [text_of(line) for line in (*screen.history, *screen.lines)]
    at = lines.index("Name? Ada")
    assert process.returncode == 0 and lines[at + 1] == "Hello, Ada" and lines[at + 2].startswith("c2sr: attempt 1")
    assert b"\x1b]" not in raw and b"\x1b[0;38;5;1mName?" in raw


@pytest.mark.parametrize(
    "data, expected",
    [
        (b"abcdefgh", ["abcdef", "gh", ""]),
        (b"abcdef\r\nx", ["abcdef", "x", ""]),
        (b"abc\x1b[2D\x1b[P", ["ac", "", ""]),
        (b"abc\r\x1b[2@", ["  abc", "", ""]),
        (b"a\r\nb\r\nc\x1b[2;1H\x1b[L", ["a", "", "b"]),
        (b"a\r\nb\r\nc\x1b[2;3r\x1b[3;1H\nd", ["a", "c", "d"]),
        (b"a\r\nb\x1b[H\x1bM", ["", "a", "b"]),
        (b"ab\r\ncd\r\nef\x1b[2;2H\x1b[J", ["ab", "c", ""]),
        (b"old\x1b[?1049hnew\x1b[?1049l!", ["old!", "", ""]),
        (b"\x1b(0lqk\x1b(Bq", ["┌─┐q", "", ""]),
        ("abcde漢\u202ex".encode(), ["abcde", "漢x", ""]),
        (b"\x1b]0;title\x1b\\a\x1bPq\x07b\xff", ["ab\ufffd", "", ""]),
    ],
)
def test_the_screen_does_as_xterm_does(data, expected):
    screen = Screen(3, 6)
    screen.feed(data)
    assert list(map(text_of, screen.lines)) == expected


def test_the_screen_keeps_styles_and_history_and_answers_only_with_numbers():
    screen = Screen(2, 10)
    assert screen.feed(b"\x1b[1;38;5;200;44ma\x1b[m\r\nb\r\nc\x1b[6n\x1b[21t\x05") == b"\x1b[2;2R"
    assert screen.history[0][0] == ("a", Style(200, 4, bold=True))


PIECES = [
    *(b"\x1b[", b"\x1b", b"?", b";", b"1049", b"9999", b"2", b"38", b"\n", b"\r", b"\x07", b"\x9b", "漢".encode())
]
PIECES += [bytes([letter]) for letter in b"ABCDGHJKLMPSTX@bdhlmrsu78]"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=2), max_size=60), st.integers(0, 5), st.integers(0, 9))
def test_any_output_leaves_printable_cells_however_it_is_split(pieces, rows, columns):
    whole, split = Screen(4, 7), Screen(4, 7)
    whole.feed(data := b"".join(pieces))
    for at in range(len(data)):
        split.feed(data[at : at + 1])
    assert whole.lines == split.lines
    whole.resize(rows, columns)
    whole.feed(data)
    assert [len(line) for line in whole.lines] == [whole.columns] * whole.rows and 0 <= whole.row < whole.rows
    assert all(text_of(line).isprintable() for line in whole.lines)


@pytest.fixture(scope="module")
def desktop():
    """Stands for the analyst's display."""
    reading, writing = os.pipe()
    words = ["Xvfb", "-displayfd", str(writing), "-screen", "0", "1280x800x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(words, pass_fds=[writing], stderr=subprocess.DEVNULL) as server, open(reading) as ready:
        os.close(writing)
        yield f":{ready.readline().strip()}"
        server.terminate()


@contextlib.contextmanager
def clicking(display):
    """Again and again, where the dialog's only button is."""

    def click():
        while not done.wait(0.2):
            subprocess.run(["xdotool", "mousemove", "20", "42", "click", "1"], env={**ENV, "DISPLAY": display})

    done, thread = threading.Event(), threading.Thread(target=click)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_graphical_program_is_driven_by_hand(desktop, tmp_path, monkeypatch):
    script = "xmessage -geometry +0+0 -print -buttons Install 'An update is ready' > answer; cat answer > chosen"
    with clicking(desktop):
        recording = Recording(tmp_path, script, env={**ENV, "DISPLAY": desktop})
    monkeypatch.setenv("DISPLAY", desktop)
    trace, end = api.Trace(recording.path), recording.events(resource="chosen", holding=b"Install")[0]
    with clicking(desktop):
        result = trace.reconstruct(end=end.id, interaction=Interaction(display=True))
    assert result.verdict == "consistent", result.deciding
    assert [note.resource for note in result.deciding.notes if note.kind == "by-hand"] == ["display"]
    on_x = next(event for event in recording.events("writev") if "X11" in event.resource.name)
    with pytest.raises(Error, match="SEND is on the X connection"):
        trace.reconstruct(end=on_x.id, interaction=Interaction(display=True))
    monkeypatch.delenv("DISPLAY")
    with pytest.raises(Error, match="DISPLAY is not set"):
        trace.reconstruct(interaction=Interaction(display=True))


X_PROBE = r"""
import ctypes, os, socket, struct, sys
assert ctypes.CDLL(None).prctl(59, 0, 0, 0, 0) == 0
number, authority, fonts = sys.argv[1:]
def ask(request):
    x.sendall(request)
    return x.recv(32)
def padded(data):
    return data + bytes(-len(data) % 4)
for address in (f"/tmp/.X11-unix/X{number}", f"\0/tmp/.X11-unix/X{number}"):
    print(socket.socket(socket.AF_UNIX).connect_ex(address) != 0, end=" ")
print(os.environ["DISPLAY"], os.listdir("/tmp/.X11-unix"), os.path.exists(authority), "XAUTHORITY" in os.environ)
x = socket.socket(socket.AF_UNIX)
x.connect("/tmp/.X11-unix/X0")
x.sendall(struct.pack("<cxHHHHxx", b"l", 11, 0, 0, 0))
x.recv(4 * struct.unpack("<6xH", x.recv(8))[0], socket.MSG_WAITALL)
print("shared memory:", ask(struct.pack("<BxHHxx", 98, 4, 7) + padded(b"MIT-SHM"))[8])
path = padded(bytes([len(fonts)]) + fonts.encode())
set_font_path, get_input_focus = struct.pack("<BxHHxx", 51, 2 + len(path) // 4, 1) + path, struct.pack("<BxH", 43, 1)
print("font folder:", ask(set_font_path + get_input_focus)[0])
"""


def test_the_target_gets_neither_the_analysts_display_nor_their_files_through_the_nested_one(
    desktop, tmp_path, monkeypatch
):
    (authority := tmp_path / "authority").touch()
    (fonts := tmp_path / "fonts").mkdir()
    (fonts / "fonts.dir").write_text("0\n")
    recording = Recording(tmp_path, [PYTHON, "-c", "import ctypes, os, socket, struct, sys"])
    monkeypatch.setenv("DISPLAY", desktop)
    monkeypatch.setenv("XAUTHORITY", os.fspath(authority))
    outer = desktop[1:] if desktop != ":0" else "1"  # the stage's own is number 0
    command = [PYTHON, "-c", X_PROBE, outer, authority, fonts]
    result = api.Trace(recording.path).reconstruct(command=command, interaction=Interaction(display=True))
    assert result.stdout == b"True True :0 ['X0'] False False\nshared memory: 0\nfont folder: 0\n", result.stderr
