"""Finds the text that a question is about."""

from collections.abc import Iterator
from itertools import islice

from c2sr.lineage.spans import Spans, distinct, numbers
from c2sr.lineage.views import Focus, Focuses, View

MAX_PLACES = 10_000


def _starts(view: View, text: bytes, within: Spans) -> Iterator[int]:
    """Of the places that touch these."""
    near = view.image(within, ())
    for start, end in Spans.of(near.start - len(text) + 1, near.end + len(text) - 1).merged():
        at = max(start, 0) - 1
        while (at := view.data.find(text, at + 1, end)) >= 0:
            yield at


def places_of(root: View, text: bytes, within: Spans) -> tuple[Spans, Focuses, bool]:
    """In the outermost views that have it, and whether there are more. Spans are what the root's coding leads to."""
    found, focuses, depth, is_cut = list[Spans](), list[Focus](), None, False
    for view in sorted(root.every(), key=lambda view: len(view.steps)):
        if depth not in (None, len(view.steps)):
            break
        starts = numbers(list(islice(_starts(view, text, within), MAX_PLACES + 1)))
        own = Spans.of(starts, starts + len(text))[:MAX_PLACES]
        own = own[own.end <= view.between_walls(own.start).end].tagged()  # two connections' bytes make no text
        if len(spans := view.addresses(own) & within):
            found.append(spans)
            focuses += [Focus(view, own[distinct(spans.tag)].merged())] if view.parent else []
            depth, is_cut = len(view.steps), is_cut or len(starts) > MAX_PLACES
    return Spans.joined(found).merged(), tuple(focuses), is_cut
