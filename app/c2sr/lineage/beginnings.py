"""Likely SBEGINs for a SEND: first where its bytes, or its program, came from, and then what merely came before."""

from collections.abc import Iterator
from itertools import chain, islice

from c2sr.index.library import Library
from c2sr.index.tables import Mark
from c2sr.index.traffic import Traffic
from c2sr.lineage.glances import Glances
from c2sr.model.entities import Event
from c2sr.reconstruct.beginnings import MAX_BEGINNINGS, Beginning, guessed_beginnings, makes_a_scene, openings
from c2sr.text import printable
from c2sr.trace.frames import Progress

_SECONDS = 3.0
_GENERATIONS = 8


def _subjects(library: Library, end: Event) -> Iterator[tuple[Event, str]]:
    """SEND, and the execves that led to it whose programs were written during the recording."""
    tables, image = library.model.index.tables, end.image
    if end is not image.event:
        yield end, "SEND carries"
    for _ in range(_GENERATIONS):
        if (start := image.event) is None or image.previous is None:
            return
        if start.resource and tables.resources[start.resource.index].marks & Mark.WRITTEN:
            yield start, f"ran as {printable(image.name, 60)}"
        image = image.previous


def _shown(library: Library, glances: Glances, end: Event) -> Iterator[Beginning]:
    model = library.model
    for subject, fate in _subjects(library, end):
        reads = [
            node for node in glances.of_event(subject.id, forward=False) if node.action == "read" and not node.asked
        ]
        for node in sorted(reads, key=lambda node: -node.size):
            yield from openings(model, library.order, model.event(node.events[0]).conversation, f"whose bytes {fate}")


def likely_beginnings(
    library: Library, traffic: Traffic, end: Event, progress: Progress = lambda _: None
) -> list[Beginning]:
    """The likeliest first."""
    model, found = library.model, dict[int, Beginning]()
    shown = _shown(library, Glances(library, traffic, progress, _SECONDS), end)
    for beginning in chain(shown, guessed_beginnings(model, library.order, end)):
        if makes_a_scene(model, beginning.event, end):
            found.setdefault(beginning.event.id, beginning)
    return list(islice(found.values(), MAX_BEGINNINGS))
