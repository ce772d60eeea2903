"""The paper's terms in plain words, for tooltips."""

from c2sr.reconstruct.results import Choice, Timeline, TimeZone
from c2sr.reconstruct.wording import milliseconds, zone_value

TPA = (
    "Timeline Projection Adjustment (TPA): when an attempt fails, c2sr gives the program's clock and random calls "
    "other recorded values, nearest in time first, and tries again."
)
ZONE = "A zone is one recorded clock or random value. A call that is given the zone gets that value."
DELTA = "Δ is the time since the anchor: the thread's last call on a file, a socket or another outside resource."
DISTANCE = (
    "Distance is how far a call's Δ lies from its zone's Δ, summed over the calls in play. TPA tries the smallest "
    "first, and measures it in the attempt that it started from."
)
MATRIX = "The deeper the colour, the greater the distance. The outlined cell is the zone that the call has."
FIGURE = (
    "The recorded zones lie above the attempt's calls, in the order of their Δ, and stretched where they would touch. "
    "A line joins each call to its zone. A dashed one leads to the zone that it had before."
)
EDGE = "Drag it: calls to its left get an earlier zone, and calls to its right this one or a later."
CALL_KEYS = "Drag it to another zone, or press Shift+← or Shift+→. Double-click or P pins it."
PIN = "A pinned call keeps its zone in every later attempt of this table, and TPA works around it"
RUN_ADJUSTED = "Run one more attempt: the selected one, with the calls and edges that you have moved"
SEARCH_WITH_PINS = "Have TPA search again, without ever moving a pinned call. Moves that are not pinned do not count"
RESET = "Take back all moves and pins"


def call(timeline: Timeline, choice: Choice) -> list[str]:
    got = f"It got TZ{choice.zone}." if choice.zone else "The recorded values had run out, so it got a made-up one."
    return [
        f"t{choice.call}, named {choice.name} on the command line",
        f"A call on {timeline.resource} at Δ {milliseconds(choice.delta_ns)} ms after event {timeline.anchor}. {got}",
    ]


def zone(timeline: Timeline, zone: TimeZone) -> list[str]:
    return [
        f"TZ{zone.zone}: {zone_value(timeline, zone)}",
        f"Recorded as event {zone.event}, at Δ {milliseconds(zone.delta_ns)} ms after event {timeline.anchor}.",
    ]
