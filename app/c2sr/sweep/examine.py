"""Answers the question for one trace. It runs in a worker's own process."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache as remembered
from functools import lru_cache
from itertools import islice

from c2sr.caches import cache_folder
from c2sr.errors import Error
from c2sr.index import cache
from c2sr.index.columns import rows_in
from c2sr.index.filter import Filter
from c2sr.index.index import CACHED_RECORDS, Index
from c2sr.index.library import Library
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.index.traffic import Traffic
from c2sr.leads.finder import find_leads, rules_for
from c2sr.sweep.coverage import WatchedColumns, standing_caveats
from c2sr.sweep.hashes import HashSearch
from c2sr.sweep.logs import log_caveats
from c2sr.sweep.values import Question, Swept, Target
from c2sr.trace.reader import Trace
from c2sr.values import Event, as_known, event_value

_CACHE_BYTES = cache.MAX_BYTES
_CACHE_SHARE = 0.75  # the rest is for what other workers are about to store
_INDEX_BYTES_PER_RECORD = 80


def _spare_the_cache(trace: Trace) -> None:
    """A fleet's indexes must not push out those that the analyst works with, and then each other."""
    if trace.records < CACHED_RECORDS:
        return
    used = trace.records * _INDEX_BYTES_PER_RECORD
    with contextlib.suppress(OSError), os.scandir(cache_folder("index", make=False)) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):  # another worker has renamed it
                used += entry.stat(follow_symlinks=False).st_size
    cache.MAX_BYTES = _CACHE_BYTES if used <= _CACHE_SHARE * _CACHE_BYTES else 0


@lru_cache(1)
def _rule_files(contents: tuple[bytes, ...]) -> list[str]:
    """In memory, so that a killed worker leaves nothing behind."""
    paths = []
    for content in contents:
        with open(fd := os.memfd_create("rules"), "wb", closefd=False) as file:
            file.write(content)
        paths.append(f"/proc/self/fd/{fd}")
    return paths


def _events(index: Index, rows: Iterable[int], limit: int) -> list[Event]:
    return [event_value(event, told) for event, told in index.events(islice(rows, min(limit, len(index))))]


def open_target(target: Target) -> Trace:
    trace = Trace.open(target.path, lazy=True)
    if trace.read(0, len(target.head)) != target.head:
        raise Error("the worker sees another file at this path than the one that was listed")
    return trace


def examine(trace: Trace, question: Question) -> Swept:
    """Raises Error."""
    if trace.header.timing and "time" in question.fields:
        raise Error("the filter tests `time`, and the log that it was imported from has no true times")
    _spare_the_cache(trace)
    index = Index(trace)
    columns = WatchedColumns(index)

    @remembered
    def library() -> Library:
        model = Skeleton(index)
        model.columns = columns
        return Library(model, Order(index))

    header, traffic = trace.header, remembered(lambda: Traffic(library()))
    found = Swept(trace.name, header.host or None, imported=header.imported or None, timing=header.timing or None)
    if question.filter:
        test = Filter(question.filter)
        mask = test.apply(columns, traffic=traffic)
        found = replace(found, hits=int(mask.sum()), events=_events(index, rows_in(mask), question.limit))
        caveats = [str(test.account)] if test.account and test.account.unread else []
    elif question.hashes:
        search = HashSearch(library(), traffic())
        sightings = search.find(question.hashes)
        rows = sorted(sightings)
        listed = zip(rows, _events(index, rows, question.limit), strict=False)
        found = replace(found, hits=len(rows), events=[replace(e, summary=sightings[row]) for row, e in listed])
        caveats = search.caveats
    else:
        leads = find_leads(library(), traffic(), rules_for(library().model, _rule_files(question.rules)))
        found = replace(found, hits=len(leads.leads), leads=leads.leads[: question.limit])
        caveats = [text for text in leads.caveats if not text.startswith("the recording has")]  # its gaps come first
    caveats += log_caveats(columns, question, library) if header.imported else []
    caveats = [*standing_caveats(index), *caveats, *columns.caveats()]
    return as_known(replace(found, hits=found.hits or (None if caveats else 0), caveats=caveats), header)
