"""The analyst's hand in TPA: pins, edges, single adjustments, and attempts beside the recording."""

import gc
import json
import os
import threading
from itertools import product
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import c2sr as api
from c2sr.reconstruct import comparison, edits, search
from c2sr.reconstruct.results import Choice, Timeline, TimeZone
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.search import Options, Series, Watcher
from incidents import Recording, Site, c2sr, compiled


@pytest.fixture(scope="module")
def ticket(tmp_path_factory):
    """The request is made from zones 1, 3 and 5, and the command reads the clock only three times."""
    folder = tmp_path_factory.mktemp("ticket")
    program = compiled("ticket.c", folder)
    with Site({}) as site:
        recording = Recording(folder, [program, site.port, ".s.n.s.n.s"])
    begin, end = recording.events("connect")[0].id, recording.events("read", holding=b"404")[0].id
    command, trace = [str(program), str(site.port), ".s.s.s"], api.Trace(recording.path)
    return SimpleNamespace(
        recording=recording,
        begin=begin,
        end=end,
        call=lambda rank: f"realtime@{begin}.{rank}",
        run=lambda plan=".s.s.s", **options: trace.reconstruct(begin, end, [*command[:2], plan], **options),
        series=lambda **options: Series(
            choose_scene(recording.model, begin, end, [word.encode() for word in command]), Options(**options)
        ),
        cli=lambda *words: c2sr("reconstruct", recording.path, "--begin", begin, "--end", end, *words, "--", *command),
    )


def zones(attempt):
    return [call.zone for call in attempt.timelines[0].calls]


def test_an_attempt_has_the_matrix_and_says_where_it_stopped(ticket):
    (attempt,) = ticket.run(attempts=1).attempts
    (timeline,) = attempt.timelines
    recorded = [(z.event.id, z.delta, z.value) for z in ticket.recording.model.resource("clock:realtime").zones]
    assert (timeline.anchor, timeline.calls_left_out, timeline.zones_left_out) == (ticket.begin, 0, 0)
    assert [call.name for call in timeline.calls] == [ticket.call(rank) for rank in (1, 2, 3)]
    assert [(z.event, z.delta_ns, z.value) for z in timeline.zones] == recorded
    assert sum(timeline.distances_ns[index][index] for index in range(3)) == attempt.distance_ns
    assert recorded[2][0] <= attempt.reached < attempt.cause.event
    assert attempt.cause.before.startswith(b"GET /") and len(attempt.cause.before) == attempt.cause.offset


def test_pins_hold_in_every_attempt(ticket):
    result = ticket.run(pins={ticket.call(2): 3})
    assert (result.verdict, zones(result.deciding), result.not_applied) == ("consistent", [1, 3, 5], ())
    for attempt in result.attempts:
        assert zones(attempt)[1] == 3 and zones(attempt) == sorted(zones(attempt))
        assert [call.pinned for call in attempt.timelines[0].calls] == [False, True, False]


def test_a_wrong_pin_leaves_only_what_is_around_it(ticket):
    result = ticket.run(pins={ticket.call(3): 2})
    assert result.verdict == "failed" and "pins" in result.search
    assert {tuple(zones(attempt)) for attempt in result.attempts} == {(1, 1, 2), (1, 2, 2), (2, 2, 2)}


def test_a_pin_holds_a_call_that_comes_after_the_zones_ran_out(ticket):
    result = ticket.run(".s.s.n.n.n.n.s", pins={ticket.call(2): 3, ticket.call(7): 5}, attempts=1)
    assert (result.verdict, zones(result.deciding)) == ("consistent", [1, 3, 3, 4, 5, 5, 5])


def test_random_values_can_be_pinned_out_of_order(record):
    script = "import os, sys; open('/etc/passwd').close(); a, b = os.urandom(4), os.urandom(4); os.urandom(9)\n"
    script += "os.write(1, a + b if sys.argv[1:] else b + a)"
    recording = record(["python3", "-c", script, "straight"])
    *_, first, _, _ = zones = recording.model.resource("random:getrandom").zones
    end, name = recording.events("write", "stdout")[0].id, f"getrandom@{first.anchor.id}"
    pins = {f"{name}.2": zones.index(first) + 1, f"{name}.3": zones.index(first) + 1}
    result = api.Trace(recording.path).reconstruct(None, end, ["python3", "-c", script], pins=pins, attempts=1)
    assert result.verdict == "consistent" and "another number of bytes" in result.not_applied[0]


def test_a_pin_that_finds_no_call_is_reported(ticket):
    (line,) = ticket.run(pins={ticket.call(9): 5}, attempts=1).not_applied
    assert f"{ticket.call(9)}=TZ5 was not applied: the attempt made 3 calls" in line


@pytest.mark.parametrize(
    ("pins", "edges", "complaint"),
    [
        ({"t2": 3}, {}, "not a timing call's name"),
        ({"sundial@{}.1": 3}, {}, "no timing resource sundial"),
        ({"realtime@99999.1": 3}, {}, "no event 99999"),
        ({"realtime@1.1": 3}, {}, "no zone of clock:realtime has event 1 as its anchor"),
        ({"realtime@{}.1": 6}, {}, "TZ1 to TZ5"),
        ({"realtime@{}.1": "TZ1"}, {}, "TZ1 to TZ5"),
        ({"realtime@{}.1": 4, "realtime@{}.2": 3}, {}, "never goes back"),
        ({"realtime@{}.1": 4, "clock:realtime@{}.1": 3}, {}, "two zones"),
        ({}, {"TZ2": 5}, "not an edge's name"),
        ({}, {"realtime:TZ1": 5}, "the first zone"),
        ({}, {"realtime:TZ2": -5}, "needs a time"),
    ],
)
def test_what_no_attempt_could_keep_is_refused_before_the_first(ticket, pins, edges, complaint):
    with pytest.raises(api.Error, match=complaint):
        ticket.run(pins={name.format(ticket.begin): z for name, z in pins.items()}, edges=edges, on_attempt=pytest.fail)


def test_an_edge_moves_the_calls_beyond_it(ticket):
    result = ticket.run(edges={"realtime:TZ4": 0, "realtime:TZ2": 0}, attempts=2)
    assert [(a.purpose, zones(a)) for a in result.attempts] == [("projection", [1, 2, 3]), ("manual", [4, 4, 4])]
    (idle,) = result.not_applied
    assert "realtime:TZ2 was not applied" in idle


def test_adjustments_go_on_after_a_stop_and_the_best_gives_the_verdict(ticket, tmp_path):
    series, cancel = ticket.series(keep=str(tmp_path / "kept")), threading.Event()
    with pytest.raises(api.Cancelled):
        series.search(Watcher(on_attempt=lambda _: cancel.set(), cancel=cancel), {}, {})
    assert series.adjust(Watcher(), 1, {ticket.call(3): 5}, {}).verdict == "failed"
    assert series.adjust(Watcher(), 2, {ticket.call(2): 3}, {}).verdict == "consistent"
    result = series.adjust(Watcher(), 3, {}, {ticket.call(1): 4})
    assert [zones(a) for a in result.attempts] == [[1, 2, 3], [1, 2, 5], [1, 3, 5], [4, 4, 5]]
    assert ([a.number for a in result.attempts], result.deciding.number) == ([1, 2, 3, 4], 3)
    assert api.Trace(tmp_path / "kept/attempt.c2sr").info().calls > 0
    assert zones(series.search(Watcher(), {ticket.call(2): 3, ticket.call(3): 5}, {}).attempts[4]) == [1, 3, 5]


def test_the_position_is_told_while_an_attempt_runs(record):
    recording, positions = record("sleep 0.3; echo a; sleep 0.3; echo b"), []
    result = api.Trace(recording.path).reconstruct(on_position=positions.append)
    assert positions and set(positions) <= {event.id for event in recording.model.events}
    assert positions[0] < result.deciding.reached == result.end


def test_the_comparison_shows_the_calls_that_were_left_out_or_differ(ticket):
    result = ticket.run(pins={ticket.call(2): 3}, compare=True)
    failed, best = result.comparisons[1], result.comparisons[result.deciding.number]
    clock = [row.match for row in best.rows if row.recorded and row.recorded.call == "clock_gettime"]
    assert clock == ["same", "missing", "same", "missing", "same"]
    assert not any(row.findings for row in best.rows) and best.rows[-1].recorded.id == ticket.end
    culprit = next(row for row in failed.rows if result.attempts[0].cause.message in row.findings)
    assert (culprit.match, culprit.recorded.call) == ("differing", "write")
    assert culprit.recorded.summary != culprit.attempt.summary
    assert [row.match for row in failed.rows if row.recorded and row.recorded.id == ticket.end] == ["missing"]


@pytest.mark.parametrize("command", [None, "echo one | tr o 0 > f; cat f", "cat /nowhere; echo two", "exit 0"])
def test_the_comparison_agrees_with_the_verdict(record, command):
    recording = record("echo one | tr n N > f; cat f; echo two")
    result = recording.reconstruct(*filter(None, [command]), attempts=1, compare=True)
    attempt, rows = result.deciding, list(result.comparisons[1].rows)
    said = [message for row in rows for message in row.findings]
    assert all(any(message.startswith(finding.message) for message in said) for finding in attempt.deviations)
    assert bool(said) == (result.verdict != "consistent") == bool(command)
    assert any(row.match == "same" and row.recorded.id == result.end for row in rows) == attempt.end_reproduced
    assert result.comparisons[1].stdout == result.stdout
    assert command or all(row.match == "same" for row in rows if row.recorded and row.recorded.call == "write")


def test_thousands_of_clock_calls_are_bounded(record, work, monkeypatch):
    monkeypatch.setattr(comparison, "MAX_ROWS", 600)
    program = compiled("ticket.c", work)
    with Site({}) as site:
        recording = record([program, site.port, "n" * 3000 + "s"])
    end = recording.events("read", holding=b"404")[0]
    result = recording.reconstruct(program, site.port, "n" * 2000 + "s", end=end, attempts=1, compare=True)
    (timeline,), compared = result.deciding.timelines, result.comparisons[1]
    assert (len(timeline.calls), timeline.calls_left_out) == (48, 2001 - 48)
    assert (len(timeline.zones), timeline.zones_left_out) == (64, 3001 - 64)
    assert {call.zone for call in timeline.calls} <= {zone.zone for zone in timeline.zones}
    assert len(compared.rows) == 600 < compared.rows_left_out and any(row.findings for row in compared.rows)
    assert list(compared.rows)[250:260] == compared.rows[250:260]


def test_attempts_keep_few_descriptors_and_little_memory(ticket, monkeypatch):
    monkeypatch.setattr(search, "MAX_COMPARED_BYTES", 4000)
    monkeypatch.setattr(search, "MAX_SPENT_TRACES", 3)
    series = ticket.series(attempts=1, compare=True)
    series.search(Watcher(), {}, {})
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    gc.disable()
    try:
        for _ in range(10):
            series.adjust(Watcher(), 1, {}, {})
        assert len(os.listdir("/proc/self/fd")) <= descriptors + 3
    finally:
        gc.enable()
    assert {1, 11} <= set(series.comparisons) and 2 not in series.comparisons


def test_the_command_line(ticket):
    pins = "--pin", f"{ticket.call(2)}=TZ3", "--pin", f"{ticket.call(3)}=5"
    done = ticket.cli(*pins, "--matrix", "--compare", "deciding")
    lines = done.stdout.decode().splitlines()
    row = next(line.split() for line in lines if line.startswith("t") and ticket.call(2) in line)
    assert done.returncode == 0 and [cell.startswith("*") for cell in row[3:8]] == [False, False, True, False, False]
    assert row[-1] == "pinned" and sum(line.startswith("missing") for line in lines) >= 2

    told = json.loads(ticket.cli("--edge", "realtime:TZ5=0.5us", "--attempts", 2, "--compare", 2, "--json").stdout)
    assert [call["zone"] for call in told["attempts"][1]["timelines"][0]["calls"]] == [5, 5, 5]
    assert told["comparison"]["attempt"] == 2 and any(row["findings"] for row in told["comparison"]["rows"])
    assert b"no attempt 7" in ticket.cli(*pins, "--compare", 7).stderr
    for option, word in (("--pin", "t2"), ("--edge", "realtime:TZ5=3"), ("--compare", "0"), ("--pin", "t2=TZ3")):
        done = ticket.cli(option, word)
        assert done.returncode == 2 and done.stderr.count(b"\n") == 1


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(1, 5), st.booleans()), min_size=1, max_size=5),
    st.integers(2, 4),
    st.integers(0, 20),
)
def test_moves_keep_the_order_and_the_pins(described, zone, delta):
    deltas, taken = (sorted(each[part] for each in described) for part in (0, 1))
    calls = [Choice(n, "clock:x", z if z < 5 else None, 0, False, f"c{n}", deltas[n]) for n, z in enumerate(taken)]
    timeline = Timeline("clock:x", 1, tuple(calls), tuple(TimeZone(n, n, n, n) for n in range(1, 5)), 0, 0)
    pins = {call.name: call.zone for call in calls if described[call.call][2] and call.zone}
    before = edits.assigned(timeline)

    def is_sound(after, pinned):
        order = [z or 5 for z in after.values()]
        return order == sorted(order) and pinned.items() <= after.items()

    assert is_sound(edits.move_edge(timeline, before, zone, delta, pins), pins)
    free = edits.move_edge(timeline, before, zone, delta, {})
    assert all(((free[call.name] or 5) < zone) == (call.delta_ns < delta) for call in calls)
    for call, wanted in product(calls, (1, zone)):
        fixed = pins | {call.name: wanted}
        if is_sound({name: fixed[name] for name in before if name in fixed}, {}):
            assert is_sound(edits.move_call(timeline, before, call.name, wanted, pins), fixed)
        else:
            with pytest.raises(api.Error, match="pinned"):
                edits.move_call(timeline, before, call.name, wanted, pins)
