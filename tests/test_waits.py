"""Waits are skipped on the stage, and no program can tell.

Most programs are recorded with short waits and run again with waits that no test could sit through.
"""

import shutil
import time

import pytest

from c2sr.reconstruct.peers import Peers
from c2sr.reconstruct.waits import VirtualTime
from incidents import Site, compiled

HOUR = 3600


def again(recording, *command, **options):
    """With --timeout, the limit is in real time, so that a wait of any length fits into it."""
    return recording.reconstruct(*command, **{"attempts": 1, "timeout": 60, **options})


def test_virtual_time_jumps_and_stands_still():
    virtual = VirtualTime()
    virtual.move(100, 1000)
    virtual.move(300, 1050)
    assert [virtual.at(real) for real in (99, 100, 149, 150, 299, 310)] == [99, 1000, 1049, 1050, 1050, 1060]


def test_every_kind_of_wait_gives_what_the_kernel_would(record, work):
    program = compiled("waits.c", work)
    expected = (
        b"nanosleep over\npoll over\nepoll over\nsigtimedwait EAGAIN\nfutex ETIMEDOUT\nabsolute over\n"
        b"bad pointer EFAULT\nbad time EINVAL\nselect ready\nset 1, left 2\nfutex woken\ninterrupted EINTR\n"
        b"handled 1, left 2\nkept out over\nhandled 1\nlet in EINTR\nhandled 1, blocked 1\n"
        b"setitimer EINTR\ntimer EINTR\ntimerfd ready\nsocket EINTR\ndisarmed over\n"
    )
    assert again(record([program, 20]), program, 1000 * HOUR).stdout == expected


PYTHON = """
import asyncio, queue, sys, threading, time
unit, results = float(sys.argv[1]), queue.Queue()
threading.Timer(unit, results.put, ["timer"]).start()
print(results.get(timeout=2 * unit + 5), threading.Event().wait(unit))
time.sleep(unit)
print(asyncio.run(asyncio.wait_for(asyncio.sleep(unit, "asyncio"), 20 * unit + 5)))
"""
PERL = "alarm 99; alarm 0; select undef, undef, undef, $ARGV[0]; sleep $ARGV[0]; print qq(awake\\n)"
NODE = "const t = setTimeout(console.log, 5e3 + 2e3 * process.argv[1], 'late');"
NODE += "setTimeout(() => {clearTimeout(t); console.log('first')}, 1e3 * process.argv[1])"


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "(sleep $0; sleep $0; echo second) & sleep $0; echo first; wait"],
        ["python3", "-c", PYTHON],
        ["perl", "-e", PERL],
        ["node", "-e", NODE],
    ],
    ids=lambda command: command[0],
)
def test_real_programs_sleep_in_no_time(record, command):
    if not shutil.which(command[0], path="/usr/bin"):
        pytest.skip(f"{command[0]} is not installed")
    recording = record([*command, 0.3])
    assert again(recording, *command, HOUR).stdout == recording.stdout


def test_a_thread_that_computes_is_waited_for(record):
    script = (
        "import sys, subprocess; subprocess.run(['perl', '-e', '$x++ while $x < 5e6'], timeout=60); print('in time')"
    )
    assert record(["python3", "-c", script]).reconstruct().stdout == b"in time\n"


def test_made_up_clocks_follow_the_skipped_time(record):
    script = "import sys, time; began = time.time(); time.sleep(float(sys.argv[1]))\n"
    script += "print(round((max(time.time() for _ in range(int(sys.argv[2]))) - began) / 60))"
    assert again(record(["python3", "-c", script, 0, 1]), "python3", "-c", script, HOUR, 9).stdout == b"60\n"


def test_a_slow_supervisor_causes_no_timeout(record, monkeypatch):
    """The child needs many answers, and the supervisor is held up for longer than the parent will wait."""
    script = "use POSIX; pipe R, W; unless (fork) { for (1..3) { open F, '>', qq(f$_) } syswrite W, 'x'; _exit 0 }"
    script += "vec($r, fileno R, 1) = 1; print scalar select $r, undef, undef, 1"
    recording, notice = record(["perl", "-e", script]), Peers.notice

    def slowly(self, event):
        time.sleep(
            0.6
            * (
                event.resource is not None
                and event.resource.name.endswith(("/f1", "/f2"))
                and event.call.name == "openat"
            )
        )
        notice(self, event)

    monkeypatch.setattr(Peers, "notice", slowly)
    assert recording.reconstruct(attempts=1).stdout == b"1"


def test_a_slow_server_answers_at_once_and_a_silent_one_is_given_up_on(record):
    with Site({"/slow": lambda: time.sleep(0.5) or b"slow", "/silent": lambda: time.sleep(3)}) as site:
        recording = record(f"curl -s -m 9 {site.url}/slow; curl -s -m 1 {site.url}/silent; echo $?")
    result = recording.reconstruct()
    assert (result.verdict, result.stdout) == ("consistent", b"slow28\n")


@pytest.mark.parametrize(
    ("script", "reason"),
    [("while :; do sleep 2; done", "at the time limit"), ("sleep 1000000", "for something that is not recorded")],
)
def test_endless_sleep_ends_at_a_limit(record, script, reason):
    recording = record("sleep 0; echo done")
    result = recording.reconstruct(script, end=recording.events("write")[0], attempts=1)
    assert result.verdict == "failed" and reason in result.deciding.cause.message


def test_real_time_skips_nothing_and_the_budget_ends_a_long_attempt(record):
    recording = record("sleep 0; echo done")
    end = recording.events("write")[0]
    assert recording.reconstruct("sleep 15; echo done", end=end, seconds=10).verdict == "consistent"
    result = recording.reconstruct("sleep 15; echo done", end=end, seconds=1, real_time=True)
    assert result.verdict == "failed" and "budget" in result.deciding.cause.message
    assert result.search == "The budget of 1 s is spent."
