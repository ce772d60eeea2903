"""TPA on real programs: clues in the expected bytes, padding, and pools of threads."""

import base64
import struct
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.search import Options, reconstruct
from c2sr.reconstruct.spellings import bytes_in, times_in
from incidents import Site, compiled

MOMENT = 1_700_000_000_123_456_789
NONCE = bytes.fromhex("8f3a71c2d4e5f60718293a4b5c6d7e8f")


@pytest.mark.parametrize(
    ("spelled", "form"),
    [
        (b"t=1700000000&", "decimal seconds"),
        (b"t=1700000000.1234567&", "decimal seconds"),
        (b"t=1700000000.123457&", "decimal seconds"),
        (b"t=1700000000123&", "decimal milliseconds"),
        (b"t=1700000000123456&", "decimal microseconds"),
        (b"t=%d&" % MOMENT, "decimal nanoseconds"),
        (b"id=6553f1001e240", "hexadecimal seconds"),
        (b"\1\2" + struct.pack(">I", 1_700_000_000), "raw seconds"),
        (b"\1" + struct.pack("<Q", MOMENT), "raw nanoseconds"),
        (b"/a/" + base64.b64encode(b'{"iat":1700000000}'), "base64 of decimal seconds"),
        (b"Date: Tue, 14 Nov 2023 22:13:20 GMT", "an HTTP date"),
        (b"[14/Nov/2023:17:13:20 -0500]", "an HTTP date"),
        (b"2023-11-14T22:13:20.123Z", "an ISO date"),
        (b"20231115T034320", "an ISO date"),
        (b"018bcfe5-687b-7000-8000-000000000000", "a UUID"),
    ],
)
def test_a_time_is_found(spelled, form):
    found = [time for time in times_in(spelled) if time.low <= MOMENT < time.high]
    assert form in {time.form for time in found} and all(time.high - time.low < 2 * 10**9 for time in found)


@pytest.mark.parametrize(
    "spelled",
    [
        NONCE,
        b"a" + NONCE.hex().encode(),
        b"/x/" + base64.urlsafe_b64encode(NONCE),
        base64.b64encode(b"x" + NONCE),
        str(uuid.UUID(bytes=NONCE, version=4)).encode(),
        b"%d" % int.from_bytes(NONCE[:8], "little"),
    ],
)
def test_random_bytes_are_found(spelled):
    assert any(NONCE[:6] in found.data for found in bytes_in(spelled))


@given(st.binary(max_size=40) | st.text("0123456789aT:-./ Nov+_", max_size=60).map(str.encode))
def test_any_bytes_can_be_searched(data):
    assert all(time.low < time.high for time in times_in(data))
    assert all(0 <= found.at <= len(data) for found in bytes_in(data))


TASKS = """
import os, socket, sys, time
for task in sys.argv[2:]:
    path = f"/{task}?at={time.time()}&id={os.urandom(16).hex()}"
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
        server.sendall(f"GET {path} HTTP/1.0\\r\\n\\r\\n".encode())
        server.recv(999)
"""


def last_task(record, *tasks):
    with Site({}) as site:
        recording = record(["python3", "-c", TASKS, site.port, *tasks])
    end = recording.events("sendto")[-1]
    words = [b"python3", b"-c", TASKS.encode(), b"%d" % site.port, tasks[-1].encode()]
    return choose_scene(recording.model, end.id, end.id, words)


@pytest.mark.parametrize("tasks", ["abc", "aaa"])
def test_a_task_that_runs_alone_borrows_the_zones_of_another_anchor(record, tasks):
    first, second = reconstruct(last_task(record, *tasks)).attempts
    assert (first.verdict, first.reason, second.verdict, second.purpose) == ("failed", "", "consistent", "clue")
    assert "of clock:realtime as decimal seconds" in second.reason and "of random:getrandom as hex" in second.reason
    assert {choice.resource for choice in second.assignment if choice.adjusted} == {
        "clock:realtime",
        "random:getrandom",
    }


def test_a_pin_binds_against_a_clue(record):
    scene = last_task(record, *"ab")
    *earlier, first, _ = scene.model.resource("clock:realtime").zones
    call = f"realtime@{first.anchor.id}.{sum(zone.anchor is first.anchor for zone in earlier) + 1}"
    result = reconstruct(scene, Options(attempts=4), pins={call: len(earlier) + 1})
    assert result.verdict == "failed" and "random:getrandom" in result.attempts[1].reason
    assert not any("clock:realtime" in attempt.reason or attempt.not_applied for attempt in result.attempts)


@pytest.mark.parametrize(
    ("recorded", "again", "reason"),
    [
        ("n" * 900 + "p" + "n" * 600, "n" * 300 + "p" + "n" * 900, "as hexadecimal nanoseconds"),
        ("n" * 300 + "p" + "n" * 900, "n" * 900 + "p" + "n" * 600, "as hexadecimal nanoseconds"),
        ("n" * 300 + "p" + "n" * 100, "n" * 1500 + "p", "as hexadecimal nanoseconds"),
        ("n" * 900 + "ss" + "n" * 99, "n" * 300 + "ss" + "n" * 99, "counted from the last"),
        ("oo" * 20 + "s" + "o" * 30, "ooo" + "s" + "o" * 7, "counted by site"),
    ],
    ids=["missing", "extra", "run-out", "hidden", "elsewhere"],
)
def test_padding_costs_one_attempt(record, work, recorded, again, reason):
    program = compiled("ticket.c", work)
    with Site({}) as site:
        recording = record([program, site.port, recorded])
    begin, end = recording.events("connect")[0], recording.events("read", holding=b"404")[0]
    result = recording.reconstruct(program, site.port, again, begin=begin, end=end)
    assert (result.verdict, len(result.attempts)) == ("consistent", 2) and reason in result.deciding.reason


def test_each_job_of_a_pool_gets_its_own_times(record):
    """Run again with one thread, the jobs come in another order than that in which they read the clock."""
    script = """
import concurrent.futures, os, sys, time
def job(number):
    time.sleep(0.1 * (3 - number) * (sys.argv[1] != "1"))
    file = os.open(f"job{number}", os.O_CREAT | os.O_WRONLY)
    os.write(file, b"%d" % hash((time.time_ns(), os.urandom(8)[0])))
with concurrent.futures.ThreadPoolExecutor(int(sys.argv[1])) as pool:
    list(pool.map(job, range(3)))
os.write(1, b"".join(open(f"job{number}", "rb").read() for number in range(3)))
"""
    recording = record(["python3", "-c", script, 3])
    result = recording.reconstruct("python3", "-c", script, 1, end=recording.events("write", "stdout")[0], attempts=1)
    assert (result.verdict, result.stdout) == ("consistent", recording.stdout)
