"""Timeline Projection Adjustment: its order, and its real attempts."""

from itertools import islice, product

from hypothesis import given
from hypothesis import strategies as st

from c2sr.reconstruct.adjustment import Slot, by_distance
from c2sr.reconstruct.projection import nearest
from incidents import Site, c2sr, compiled


def slots(calls, zones):
    return [
        Slot({i: abs(zone - call) for i, zone in enumerate(zones)}, nearest(call, zones), "clock") for call in calls
    ]


def test_figure_9():
    calls, zones = [3355, 3825, 4325, 6435, 7145], [3580, 4130, 5660, 6380, 7100]
    assert [nearest(call, zones) + 1 for call in calls] == [1, 1, 2, 4, 5]
    attempts = [(distance, [zone + 1 for zone in taken]) for distance, taken in by_distance(slots(calls[3:], zones))]
    assert attempts[:4] == [(100, [4, 5]), (710, [5, 5]), (820, [4, 4]), (820, [3, 5])]


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 9), min_size=1, max_size=4), st.sampled_from(["a", "b", None])), max_size=4
    )
)
def test_every_assignment_comes_once_and_in_order(described):
    given_slots = [Slot(dict(enumerate(distances)), 0, chain) for distances, chain in described]

    def goes_back(zones):
        chains = ([z for z, slot in zip(zones, given_slots, strict=True) if slot.chain == chain] for chain in "ab")
        return any(chain != sorted(chain) for chain in chains)

    possible = [zones for zones in product(*(slot.distances for slot in given_slots)) if not goes_back(zones)]
    expected = [(sum(s.distances[z] for s, z in zip(given_slots, zones, strict=True)), zones) for zones in possible]
    found = list(by_distance(given_slots))
    assert sorted(found) == sorted(expected) and [d for d, _ in found] == sorted(d for d, _ in expected)


def test_the_search_is_lazy():
    assert len(list(islice(by_distance(slots(range(0, 4800, 100), range(0, 4800, 150))), 200))) == 200


def zones(attempt):
    return [choice.zone for choice in attempt.assignment if choice.resource == "clock:realtime"]


def ticket(record, work, recorded, again, **options):
    program = compiled("ticket.c", work)
    with Site({}) as site:
        recording = record([program, site.port, recorded])
    begin, end = recording.events("connect")[0], recording.events("read", holding=b"404")[0]
    return recording.reconstruct(program, site.port, again, begin=begin, end=end, **options)


def test_missing_calls_are_mended_by_real_attempts(record, work):
    result = ticket(record, work, ".s.n.s.n.s", ".s.s.s")
    first, *_, last = result.attempts
    assert (first.verdict, first.cause.kind, last.verdict) == ("failed", "unrecorded-request", "consistent")
    assert [zones(first), zones(last)] == [[1, 2, 3], [1, 3, 5]]
    assert result.deciding is last
    distances = [attempt.distance_ns for attempt in result.attempts if attempt.purpose == "adjustment"]
    assert distances == sorted(distances)
    assert len({tuple(zones(a)) for a in result.attempts}) == len(result.attempts)


def test_an_extra_call_shares_a_zone(record, work):
    result = ticket(record, work, ".s.s", ".s.n.s")
    assert result.verdict == "consistent" and zones(result.deciding) in ([1, 1, 2], [1, 2, 2])


def test_the_nearest_rule_goes_by_distance(record, work):
    result = ticket(record, work, "n" + "." * 60 + "s", "." * 60 + "s", projection="nearest")
    assert [(a.verdict, zones(a)) for a in result.attempts] == [("consistent", [2])]


def test_the_budget_ends_the_search(record, work):
    result = ticket(record, work, ".s.n.s.n.s", ".s.s", attempts=3)
    assert (result.verdict, len(result.attempts)) == ("failed", 3) and "budget" in result.search


def test_the_search_widens_to_an_earlier_anchor(record):
    script = "import sys, time\nif sys.argv[1:]: time.time_ns()\nseed = time.time_ns()\nopen('/etc/passwd').close()\n"
    script += "time.time_ns(); time.time_ns(); open('out', 'w').write(str(seed))"
    recording = record(["python3", "-c", script, "extra"])
    result = recording.reconstruct("python3", "-c", script, end=recording.events("write", "out")[0])
    assert result.verdict == "consistent" and len(result.attempts) > 1


def test_the_search_stops_when_timing_does_not_matter(record):
    with Site({"/a": b"a"}) as site:
        recording = record(["curl", "-s", f"{site.url}/a"])
    result = recording.reconstruct("curl", "-s", f"{site.url}/b", end=recording.events(holding=b"200 OK")[0])
    assert result.verdict == "failed" and "does not depend on timing" in result.search and len(result.attempts) < 20


def test_the_demo_has_a_scene_that_needs_tpa(tmp_path):
    done = c2sr("demo", "--scene", "timing", "--terminal", "--folder", tmp_path)
    first, *_, last = [line for line in done.stderr.decode().splitlines() if line.startswith("c2sr: attempt")]
    assert "failed: the request to" in first and "(adjustment" in last and last.endswith("consistent")
    assert done.returncode == 0 and b"--matrix -- " in done.stdout
