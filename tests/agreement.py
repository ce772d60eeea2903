"""Holds an index against the whole model."""

import random

import c2sr
from c2sr.index import rows
from c2sr.index.index import Index
from c2sr.index.library import Library
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.model import dns
from c2sr.model.builder import build
from c2sr.model.entities import Kind
from c2sr.model.summary import short_name, summarise
from c2sr.model.versions import path_versions
from c2sr.trace.reader import Trace
from c2sr.values import event_value


def _bytes(event):
    return _known(event.data)


def _known(data):
    return data and [(start, end, data.read(start, min(end, start + 100_000))) for start, end in data.known()]


def _process(process):
    span = (process.events[0].id, process.events[-1].id) if process.events else (None, None)
    image, parent = process.image, process.parent and process.parent.pid
    events = [event and event.id for event in (process.started, process.exit, image.event)]
    return (
        process.pid,
        parent,
        image.name,
        image.argv,
        image.env,
        image.folder,
        *span,
        *events,
        process.status,
        process.signal,
    )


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
    assert [row[:4] for row in index.tables.resources] == [
        (r.name, r.kind, r.label, len(r.events)) for r in model.resources
    ]
    if not model.events or model.events[-1].id < 1 << 63:  # the columns cut forged ids down to that
        assert list(map(_process, Skeleton(index).processes)) == list(map(_process, model.processes))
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


def messages_of(talk):
    return [(m.event.id, m.sent, m.position, m.peeked, _known(m.data)) for m in talk.messages]


def versions_of(versions):
    return [(v.since, v.origin, v.written(), _known(v.content())) for v in versions]


def check_library(path):
    """What the window shows of a trace, against the whole model."""
    whole, model = build(Trace.open(path)), Skeleton(Index(Trace.open(path, lazy=True)))
    library = Library(model, Order(model.index))
    for ours, theirs in zip(model.events, whole.events, strict=True):
        assert (model.summary(ours), model.short_name(ours)) == (summarise(theirs), short_name(theirs))
        assert (ours.offset, ours.image.index, ours.thread.tid) == (
            theirs.offset,
            theirs.image.index,
            theirs.thread.tid,
        )
    for ours, theirs in zip(model.images, whole.images, strict=True):
        if theirs.event and theirs.event.node and theirs.event.node.history:
            assert library.program_sha256(ours) == theirs.event.node.history.at(theirs.event.id).sha256()
    for ours, theirs in zip(model.resources, whole.resources, strict=True):
        ids = [event.id for event in theirs.events if theirs in (event.resource, event.source)]
        assert model.columns.id[library.rows_of(ours)].tolist() == ids
        talks = library.conversations(ours, range(1, len(theirs.conversations) + 1))
        if ours.kind == Kind.SEQUENTIAL:
            assert list(map(messages_of, talks)) == list(map(messages_of, theirs.conversations)), ours.name
        elif ours.kind == Kind.TIMING:
            zones = [
                [(z.event.id, z.anchor.id, z.delta, z.value) for z in each]
                for each in (library.zones(ours), theirs.zones)
            ]
            assert zones[0] == zones[1]
        elif not ours.name.startswith("/usr/"):
            found, expected = versions_of(library.path(ours).versions), versions_of(path_versions(whole, theirs))
            assert [version[1:] for version in found] == [version[1:] for version in expected], ours.name
