"""Timelines in words, for the window and the terminal alike."""

from c2sr.model.timelines import SECOND
from c2sr.reconstruct.results import Timeline, TimeZone
from c2sr.text import count, moment


def milliseconds(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:.3f}"


def zone_value(timeline: Timeline, zone: TimeZone) -> str:
    if isinstance(zone.value, str):
        return zone.value
    is_date = "realtime" in timeline.resource and 0 <= zone.value < 1 << 63
    return moment(zone.value) if is_date else f"{zone.value / SECOND:.6f} s"


def left_out(timeline: Timeline) -> str:
    """Empty if the timeline is whole."""
    parts = ((timeline.calls_left_out, "call"), (timeline.zones_left_out, "zone"))
    omitted = " and ".join(count(number, noun) for number, noun in parts if number)
    return omitted and f"Left out: {omitted}."
