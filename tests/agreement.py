"""Holds an index against the whole model."""

import random

import c2sr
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


def _outcome(trace, *arguments):
    try:
        content = trace._content(*arguments)
    except c2sr.Error as error:
        return type(error), str(error)
    return content.size, [(start, content.read(start, min(end, start + 200_000))) for start, end in content.known()]


def check_contents(path, seed=0, questions=8):
    """What a large trace answers by passes, against what a small one answers from its model."""
    small, large, chance = c2sr.Trace(path), c2sr.Trace(path), random.Random(seed)
    small._prefers_model, large._prefers_model = lambda: True, lambda: False
    assert large.resources() == small.resources()
    # Each kind of content gets its turn, and the libraries do not crowd the others out.
    used = [event for event in small._model.events if event.resource and not event.resource.name.startswith("/usr/")]
    for _ in range(questions):
        resource = chance.choice(used).resource
        at = chance.choice([None, chance.choice(used).id, chance.choice(resource.events).id + chance.randrange(2)])
        talk = chance.choice([None, *(c.number for c in resource.conversations)])
        question = resource.name, at, talk, chance.choice([None, "sent", "received"]) if talk else None, False
        assert _outcome(large, *question) == _outcome(small, *question), question
