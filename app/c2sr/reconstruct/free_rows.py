"""Which of a recording's events a free-running attempt needs: its files and peers, but not its clocks and pipes."""

import numpy as np

from c2sr.index import rows as forms
from c2sr.index.columns import Mask
from c2sr.model.entities import Kind
from c2sr.reconstruct.context import Rows, Sheet
from c2sr.syscalls.table import Family

_STRUCTURE = (Family.CLONE, Family.EXEC, Family.EXIT)
_LOOKS = (Family.OPEN, Family.STAT, Family.PROBE, Family.MAP, Family.READ)
_OWN = ("pipe:", "/memfd:", "/proc/self/")


def _first_of_each(sheet: Sheet, among: Mask) -> Rows:
    """For each resource, call, and success or failure."""
    rows = np.flatnonzero(among)
    keys = (sheet.resource[rows].astype(np.int64) << 17) | (sheet.call[rows].astype(np.int64) << 1)
    return rows[np.unique(keys | (sheet.result[rows] < 0), return_index=True)[1]]


def _opened_by_their_process(sheet: Sheet, among: Mask) -> Mask:
    """Those that follow an open and no close. A sandboxed process gets files from a broker, which is left out."""
    rows = np.flatnonzero(among)
    keys = (sheet.process[rows].astype(np.int64) << 32) | sheet.resource[rows]
    order = np.argsort(keys, kind="stable")
    rows, keys = rows[order], keys[order]
    opens = sheet.of(Family.OPEN, rows=rows) & (sheet.result[rows] >= 0)
    last = np.maximum.accumulate(np.where(opens | sheet.named(["close"])[rows], np.arange(len(rows)), 0))
    found = np.zeros(len(sheet), np.bool_)
    found[rows] = opens[last] & (keys[last] == keys)
    return found


def free_rows(sheet: Sheet, task: Mask) -> Rows:
    def resources(kind: Kind) -> Mask:
        wanted = (n for n, row in enumerate(sheet.resources) if row.kind == kind and not row.name.startswith(_OWN))
        return sheet.touching(wanted)

    files, changed = resources(Kind.RANDOM_ACCESS), sheet.touching(sheet.changed)
    files &= ~sheet.of(Family.READ, Family.MAP) | _opened_by_their_process(sheet, files)
    # A read adds to what is known only if neither a snapshot nor the recorded writes have its bytes.
    teaches = sheet.of(Family.READ) & (sheet.form & forms.DATA == forms.LOGGED) & ~changed
    teaches |= sheet.of(Family.OPEN) & sheet.touching(sheet.touched(np.flatnonzero(teaches & files)))
    alters = sheet.of(Family.WRITE, Family.TRANSFER, Family.RESIZE, Family.CHANGE, Family.STORES, Family.LIST)
    alters |= sheet.of(Family.OPEN) & changed & (sheet.result >= 0)
    kept = resources(Kind.SEQUENTIAL) & ~sheet.of(Family.WAIT) | sheet.of(*_STRUCTURE) | sheet.named(["uname"])
    kept |= files & (teaches | alters)
    kept[_first_of_each(sheet, task & files & sheet.of(*_LOOKS))] = True
    kept[sheet.snapshots[files[sheet.snapshots]]] = True
    return np.flatnonzero(kept & task)
