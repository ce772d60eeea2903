"""Searches command lines and environments, those of an execve that failed too."""

from collections.abc import Iterator

from c2sr.index.columns import EXECS, IndexColumns, rows_in
from c2sr.index.search.hits import Hit, Needle, Where, found_in
from c2sr.index.search.tally import Tally
from c2sr.index.store import Store
from c2sr.syscalls.structs import strings
from c2sr.syscalls.table import BY_NAME, by_number
from c2sr.trace.frames import Progress


def _starts(columns: IndexColumns) -> Iterator[tuple[int, list[bytes], list[bytes]]]:
    """Each one's row, arguments and environment."""
    index, tables = columns.index, columns.index.tables
    store = Store(index.trace.file, tables.frames)
    for row in rows_in(columns.calls([*EXECS, BY_NAME["attach"].number])):
        positions = by_number(int(columns.call[row])).positions
        if "argv" in positions:
            record = index.record(store, row)
            yield row, strings(record.part(positions["argv"])), strings(record.part(positions["env"]))
        else:
            image = tables.images[tables.actors[columns.actor[row]].image]
            yield row, image.argv, image.env


def search_programs(columns: IndexColumns, needle: Needle, tally: Tally, progress: Progress) -> None:
    """Arguments are joined by spaces, as they were typed. A variable is listed where it first had that value."""
    size, variables = len(needle.data), set[bytes]()
    for row, argv, env in _starts(columns):
        progress(row / len(columns))
        resource, line = int(columns.resource[row]), (b"\0" if b"\0" in needle.data else b" ").join(argv)
        tally.spend(len(line) + sum(map(len, env)))
        for at in needle.places(line):
            tally.add(Hit(row, resource, Where.ARGUMENTS, None, found_in(line, at, size)))
        offset = 0
        for variable in env:
            for at in needle.places(variable) if variable not in variables else ():
                variables.add(variable)
                tally.add(Hit(row, resource, Where.ENVIRONMENT, None, found_in(variable, at, size, offset)))
            offset += len(variable) + 1
