"""Holds an index against the whole model."""

from c2sr.api import event_value
from c2sr.index import rows
from c2sr.index.index import Index
from c2sr.model import dns
from c2sr.model.builder import build
from c2sr.trace.reader import Trace


def _bytes(event):
    data = event.data
    return data and [(start, end, data.read(start, min(end, start + 100_000))) for start, end in data.known()]


def _process(process):
    span = (process.events[0].id, process.events[-1].id) if process.events else (None, None)
    image, parent = process.image, process.parent and process.parent.pid
    return process.pid, parent, image.name, image.argv, image.folder, *span, process.status, process.signal


def check_agreement(path):
    """Returns the index."""
    model, index = build(Trace.open(path)), Index(Trace.open(path, lazy=True))
    assert len(index) == len(model.events)
    for row, (expected, (event, told)) in enumerate(zip(model.events, index.events(range(len(index))), strict=True)):
        assert event_value(event, told) == event_value(expected)
        assert event.process.index == expected.process.index
        if index.columns["form"][row] & rows.DATA != rows.ELSEWHERE:
            assert _bytes(event) == _bytes(expected), event_value(expected)
            assert dns.lookups(event) == dns.lookups(expected)
    assert index.tables.resources == [(r.name, r.kind, r.label) for r in model.resources]
    assert index.tables.processes == list(map(_process, model.processes))
    assert index.tables.gaps == model.gaps
    return index
