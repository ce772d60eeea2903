"""An attempt's distance matrices, and its comparison with the recording, as tables."""

from collections import Counter
from collections.abc import Iterator

from c2sr.cli.output import print_line, print_table
from c2sr.reconstruct.results import Attempt, Call, Comparison, Match, Timeline
from c2sr.reconstruct.wording import left_out, milliseconds, zone_value
from c2sr.text import count, printable

_CONTEXT_ROWS = 2
_CALL_CHARACTERS = 56


def _print_matrix(timeline: Timeline) -> None:
    print_line(
        f"{timeline.resource} after event {timeline.anchor}. Times are in ms, and * is the zone that a call got:"
    )
    zones = ((f"TZ{z.zone}", z.event, milliseconds(z.delta_ns), zone_value(timeline, z)) for z in timeline.zones)
    print_table(("ZONE", "EVENT>", "DELTA>", "VALUE"), zones)
    rows = []
    for call, distances in zip(timeline.calls, zip(*timeline.distances_ns, strict=True), strict=True):
        cells = ("*" * (z.zone == call.zone) + milliseconds(d) for z, d in zip(timeline.zones, distances, strict=True))
        rows.append((f"t{call.call}", call.name, milliseconds(call.delta_ns), *cells, "pinned" * call.pinned))
    print_table(("CALL", "NAME", "DELTA>", *(f"TZ{zone.zone}>" for zone in timeline.zones), ""), rows)
    if omitted := left_out(timeline):
        print_line(omitted)
    print_line()


def print_matrices(attempt: Attempt) -> None:
    """The timeline that matters most comes last, next to the verdict."""
    if not attempt.timelines:
        print_line(f"No timing call of attempt {attempt.number} had a choice of zones.")
    if attempt.timelines_left_out:
        print_line(f"Left out: {count(attempt.timelines_left_out, 'timeline')} further from the outcome.")
        print_line()
    for timeline in reversed(attempt.timelines):
        _print_matrix(timeline)


def _cells(call: Call | None) -> tuple[object, ...]:
    if call is None:
        return None, None
    words = call.call, call.resource, call.summary, call.result and f"= {call.result}"
    return call.id, printable(" ".join(filter(None, words)), _CALL_CHARACTERS)


def _rows(comparison: Comparison) -> Iterator[tuple[object, ...]]:
    rows, folded = list(comparison.rows), 0
    for number, row in enumerate(rows):
        nearby = rows[max(number - _CONTEXT_ROWS, 0) : number + _CONTEXT_ROWS + 1]
        is_folded = all(each.match == Match.SAME and not each.findings for each in nearby)
        folded += is_folded
        if folded and (not is_folded or row is rows[-1]):
            yield Match.SAME, None, f"… {count(folded, 'call')} …", None, None, None
            folded = 0
        if not is_folded:
            yield row.match, *_cells(row.recorded), *_cells(row.attempt), "; ".join(row.findings)


def print_comparison(comparison: Comparison) -> None:
    print_table(("MATCH", "ID>", "RECORDED", "ID>", f"ATTEMPT {comparison.attempt}", "FINDING"), _rows(comparison))
    counts = Counter(row.match for row in comparison.rows)
    omitted = f"; {count(comparison.rows_left_out, 'row')} left out" * bool(comparison.rows_left_out)
    tally = ", ".join(f"{counts[match]:,} {match}" for match in Match)
    print_line(f"{tally}{omitted}. Only a row with a finding counts against the attempt.")
    print_line()
