"""Which of a server's calls were made for which request. That is inferred from their order in each thread.

A *visit* is one connection's accept with what followed before any request, or one request with its reply.
"""

import numpy as np

from c2sr.index import rows as forms
from c2sr.index.columns import Mask
from c2sr.reconstruct.context import Rows, Sheet
from c2sr.syscalls.table import Family
from c2sr.trace.records import PID_BITS

NOBODY = -1
_GENERATIONS = 6  # of threads and processes that a request's calls are followed into


def _last_marked(marks: Mask) -> Rows:
    """For each place, the last marked one up to it."""
    found: Rows = np.maximum.accumulate(np.where(marks, np.arange(len(marks)), 0))
    return found


def _starts(keys: Rows) -> Mask:
    """Where each run of equal keys begins."""
    return np.asarray(np.diff(keys, prepend=-2) != 0)


class Attribution:
    """`owner` has each row's visit. The other arrays have a place for each visit, by connection and then in order."""

    def __init__(self, sheet: Sheet, in_task: Mask) -> None:
        self._sheet, self._in_task = sheet, in_task
        self.accepts = np.flatnonzero((sheet.family == Family.ACCEPT) & (sheet.conversation > 0) & in_task)
        self.owner = np.full(len(sheet), NOBODY, np.intp)
        self.on_client = np.zeros(len(sheet), np.bool_)
        if len(self.accepts):
            self._find_visits()
            self._spread()

    def _key(self, rows: Rows) -> Rows:
        return np.asarray((self._sheet.resource[rows].astype(np.intp) << 32) | self._sheet.conversation[rows])

    def _find_visits(self) -> None:
        sheet, accepted = self._sheet, np.sort(self._key(self.accepts))
        listeners = np.unique(sheet.resource[self.accepts]).tolist()
        rows = np.flatnonzero(sheet.touching(listeners) & (sheet.conversation > 0) & self._in_task)
        keys = self._key(rows)
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        is_served = accepted[np.searchsorted(accepted, keys).clip(max=len(accepted) - 1)] == keys
        rows, keys = rows[is_served], keys[is_served]
        opens, speaks = _starts(keys), sheet.form[rows] & forms.MESSAGE != 0
        asks = speaks & sheet.of(Family.READ, Family.RECEIVE, rows=rows)
        begins = opens | (asks & ~np.roll(asks[_last_marked(opens | speaks)], 1))
        visits, firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
        self.owner[rows], self.on_client[rows] = visits, True
        self.first: Rows = rows[firsts]
        self.last: Rows = np.maximum.reduceat(rows, firsts)
        self.answered: Rows = np.maximum.reduceat(np.where(speaks & ~asks, rows, NOBODY), firsts)  # the last send
        self.opening: Rows = _last_marked(opens[firsts])  # the visit with its connection's accept
        requests = np.flatnonzero(~opens[firsts])
        self.requests: Rows = requests[np.argsort(self.first[requests], kind="stable")]  # in the order of their reads
        self.asked, self.replied = np.sort(rows[asks]), np.sort(rows[speaks & ~asks])

    def _spread(self) -> None:
        sheet = self._sheet
        rows = np.flatnonzero(self._in_task)
        rows = rows[np.argsort(sheet.actor[rows], kind="stable")]
        actors = sheet.actor[rows].astype(np.intp)
        heads = _starts(actors)
        self.serves = np.zeros(len(sheet.tables.actors), np.bool_)  # by actor
        self.serves[sheet.actor[self.on_client]] = True
        touches, waits = self.owner.copy(), sheet.family[rows] == Family.WAIT
        self._fill(rows, touches[rows], heads, waits)
        clones, is_thread = self._clones(rows[heads])
        # Only a thread that waits for many clients can wake up for another than its last.
        counts = np.diff(np.flatnonzero(heads), append=len(rows))
        waits &= np.repeat((clones < 0) | (self.owner[clones] < 0), counts)
        upstream = self._follow_upstream(touches)
        if upstream or (self.owner[clones[clones >= 0]] >= 0).any():
            self._fill(rows, touches[rows], heads, waits)
        untouched = touches[rows][_last_marked(heads | (touches[rows] >= 0))] < 0
        rows, child = rows[untouched], (np.cumsum(heads) - 1)[untouched]
        for _ in range(_GENERATIONS):
            inherited = np.where(clones < 0, NOBODY, self.owner[clones])[child]
            # A thread that serves no client and outlives the request is likely one of a pool.
            outlives = is_thread[child] & ~self.serves[sheet.actor[rows]] & (rows > self._closed(inherited))
            inherited[outlives] = NOBODY
            if np.array_equal(inherited, self.owner[rows]):
                break
            self.owner[rows] = inherited

    def _closed(self, visits: Rows) -> Rows:
        """The last row on each one's connection."""
        return self.last[np.searchsorted(self.opening, self.opening[visits], "right") - 1]

    def _fill(self, rows: Rows, touches: Rows, heads: Mask, waits: Mask) -> None:
        """A call is made for whoever its thread last dealt with: until it waits, or until it returns to them."""
        is_touch = touches >= 0
        latest = touches[_last_marked(heads | is_touch)]
        tails = np.append(heads[1:], True)
        following = touches[::-1][_last_marked((tails | is_touch)[::-1])][::-1]
        is_sure = is_touch[_last_marked(heads | is_touch | waits)] | (latest == following)
        self.owner[rows] = np.where(is_sure, latest, NOBODY)

    def _clones(self, firsts: Rows) -> tuple[Rows, Mask]:
        """For each of these rows, the one that made its thread, and whether that was in the same process."""
        sheet = self._sheet
        made = np.flatnonzero((sheet.family == Family.CLONE) & (sheet.result > 0) & self._in_task)
        keys = np.sort(np.append((sheet.result[made].astype(np.intp) % (1 << PID_BITS) << 32) | made, NOBODY))
        tids = sheet.actors("tid")[1][sheet.actor[firsts]].astype(np.intp) % (1 << PID_BITS)
        found = keys[np.searchsorted(keys, (tids << 32) | firsts) - 1]
        clones = np.where(found >> 32 == tids, found & 0xFFFFFFFF, NOBODY)
        return clones, sheet.process[clones] == sheet.process[firsts]

    def _follow_upstream(self, touches: Rows) -> bool:
        """What comes back from a backend is for the request that asked it. Returns whether there is any."""
        sheet = self._sheet
        peers = self.backends = sheet.touched(np.flatnonzero((sheet.family == Family.CONNECT) & self._in_task))
        rows = np.flatnonzero(sheet.touching(peers) & (sheet.conversation > 0) & self._in_task & ~self.on_client)
        rows = rows[np.argsort(self._key(rows), kind="stable")]
        opens, speaks = _starts(self._key(rows)), sheet.form[rows] & forms.MESSAGE != 0
        hears = speaks & sheet.of(Family.READ, Family.RECEIVE, rows=rows)
        asks = opens | (speaks & ~hears & np.roll(hears[_last_marked(opens | speaks)], 1))
        touches[rows] = self.owner[rows][_last_marked(asks)]
        return bool(len(rows))
