"""Tells from the numbers of the frames that a survey found what was done to a trace."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from c2sr.text import count
from c2sr.trace.format import FILE_HEAD, FRAME_HEAD, Frame
from c2sr.trace.frames import Progress
from c2sr.trace.survey import MAX_RUNS, Head, Run, State, Survey

Kind = Literal[
    "changed", "dropped", "moved", "repeated", "inserted", "cut", "unsealed", "malformed", "missing", "unchecked",
    "unsigned", "wrong-key", "bad-signature",
]  # fmt: skip
_HOLDS: dict[int, str] = {Frame.ENTRIES: "entries", Frame.RECORDS: "records", Frame.CHUNK: "chunk", Frame.SEAL: "seal"}
_MAX_TWINS = 4  # frames of one number that are tried as a frame's predecessor


@dataclass(frozen=True)
class Problem:
    kind: Kind
    message: str
    offset: int  # in the file as it is now
    bytes: int = 0
    frame: int | None = None
    last_frame: int | None = None
    holds: str | None = None  # the kind of a single frame
    first_event: int | None = None
    last_event: int | None = None
    first_ns: int | None = None
    last_ns: int | None = None


def about(first: Head, last: Head, kind: Kind, message: str) -> Problem:
    holds = _HOLDS.get(first.kind) if first == last else None
    named = _frames(first.number, last.number) + (f" ({holds})" if holds else "")
    return Problem(kind, f"{named} {message}", first.at, last.end - first.at, first.number, last.number, holds)


def _frames(first: int, last: int) -> str:
    return f"frame {first}" if first == last else f"frames {first} to {last}"


@dataclass
class _Piece(Run):
    """Part of a run. Two pieces have the same numbers, or none in common."""

    weight: int = 0
    fate: Kind | None = None  # None where it is in its place


class Damage:
    """`runs` are the frames that count: one of each number, in the order of the file."""

    def __init__(self, survey: Survey, progress: Progress) -> None:
        self._survey, self._progress, self._end = survey, progress, survey.end
        self._pieces = self._split()
        self._check_strays()
        self._place()
        self.runs: list[Run] = [p for p in self._pieces if p.fate in (None, "moved") and p.state != State.CHANGED]
        self.problems = [*self._of_holes(), *self._of_pieces()]
        if survey.head_changed:
            self.problems.append(Problem("changed", "the file's head was changed", 0, FILE_HEAD.size))

    def _split(self) -> list[_Piece]:
        runs = self._survey.runs
        pieces: list[_Piece] = []
        starts = {number for run in runs for number in (run.first.number, run.last.number + 1)}
        for run in runs:
            if len(pieces) > 2 * MAX_RUNS:
                self._end = run.first.at
                break
            # What chains back to the file's head is in its place, however short it is.
            anchored = (run.first.at, run.first.number, run.state) == (FILE_HEAD.size, 0, State.INTACT)
            weight = 1 << 32 if anchored else run.length
            pieces.append(_Piece(run.first, run.last if len(runs) == 1 else run.first, run.state, weight))
            for head in self._survey.heads(run) if len(runs) > 1 else ():
                self._progress(head.at / self._survey.size)
                if head.number in starts and head.at != run.first.at:
                    pieces.append(_Piece(head, head, run.state, weight))
                pieces[-1].last = head
        return pieces

    def _check_strays(self) -> None:
        """A frame that does not follow from its neighbour is whole if it follows from its true predecessor."""
        survey = self._survey
        links: dict[int, list[bytes]] = {0: [survey.origin]}
        for piece in self._pieces:
            links.setdefault(piece.last.number + 1, []).append(survey.link_before(piece.last.end))
        for piece in self._pieces:
            if piece.state == State.UNCHECKED and (earlier := links.get(piece.first.number)):
                whole = any(survey.follows(piece.first, link) for link in earlier[:_MAX_TWINS])
                piece.state = State.INTACT if whole else State.CHANGED
        for piece, after in pairwise(self._pieces):
            joined = (piece.last.end, piece.last.number + 1) == (after.first.at, after.first.number)
            if joined and piece.state != State.CHANGED and after.state == State.INTACT:
                piece.weight = max(piece.weight, after.weight)

    def _place(self) -> None:
        """The longest runs are taken to be in their places, and so is whatever is in order with them."""
        placed: list[_Piece] = []
        holders: dict[int, _Piece] = {}
        seals = [p for p in self._pieces if p.last.kind == Frame.SEAL and p.state == State.INTACT]
        highest = max(seals, key=lambda p: p.weight).last.number if seals else 1 << 32
        for piece in sorted(self._pieces, key=lambda p: (p.state == State.CHANGED, -p.weight)):
            holder = holders.setdefault(piece.first.number, piece)
            index = bisect_left(placed, piece.first.at, key=lambda p: p.first.at)
            around = [*placed[max(index - 1, 0) : index], piece, *placed[index : index + 1]]
            if piece.first.number > highest:
                piece.fate = "inserted"
            elif holder is not piece:
                same = self._survey.link_before(piece.last.end) == self._survey.link_before(holder.last.end)
                piece.fate = "repeated" if same and piece.state != State.CHANGED else "inserted"
            elif all(a.last.number < b.first.number for a, b in pairwise(around)):
                placed.insert(index, piece)
            else:
                piece.fate = "moved"

    def _of_pieces(self) -> list[Problem]:
        problems: list[Problem] = []
        groups: list[tuple[Kind, Run]] = []
        for piece in self._pieces:
            if piece.state == State.CHANGED and piece.fate != "inserted":
                problems.append(about(piece.first, piece.last, "changed", "does not match its hash"))
            elif piece.state == State.UNCHECKED and piece.fate != "inserted":
                reason = "cannot be checked, since the link before it is lost"
                problems.append(about(piece.first, piece.last, "unchecked", reason))
            if piece.fate is None:
                continue
            fate, run = groups[-1] if groups else (None, piece)
            if (fate, run.last.end, run.last.number + 1) == (piece.fate, piece.first.at, piece.first.number):
                run.last = piece.last
            else:
                groups.append((piece.fate, Run(piece.first, piece.last)))
        for fate, run in groups:
            words = {"moved": "out of order", "repeated": "in the file more than once"}.get(fate, "not of this chain")
            problems.append(about(run.first, run.last, fate, f"{'is' if run.length == 1 else 'are'} {words}"))
        return problems

    def _of_holes(self) -> list[Problem]:
        """Numbers that no frame has, and bytes that no frame holds. Where the two meet, frames were overwritten."""
        pieces, problems = self._pieces, []
        starts = [FILE_HEAD.size, *(piece.last.end for piece in pieces)]
        ends = [*(piece.first.at for piece in pieces), self._end]
        junk = {start: end - start for start, end in zip(starts, ends, strict=True) if end > start}
        own = sorted((p for p in pieces if p.fate in (None, "moved")), key=lambda piece: piece.first.number)
        number, at = 0, FILE_HEAD.size
        for piece in own:
            last = piece.first.number - 1
            if number <= last and at in junk:
                problems.append(self._overwritten(at, junk.pop(at), number, last))
            elif number <= last and self._end == self._survey.size:
                message = f"{_frames(number, last)} {'is' if number == last else 'are'} not in the file"
                problems.append(Problem("dropped", message, at, 0, number, last))
            number, at = piece.last.number + 1, piece.last.end
        if self._end < self._survey.size:
            message = "the rest is damaged in too many places to list"
            problems.append(Problem("unchecked", message, self._end, self._survey.size - self._end))
        elif not own or not (own[-1].last.kind == Frame.SEAL or self._is_changed_seal(own[-1])):
            problems.append(self._open_end(starts[-1], junk.pop(starts[-1], 0), number))
        for at, size in junk.items():
            where = "after the last frame" if at == starts[-1] else "between two frames"
            problems.append(Problem("inserted", f"{count(size, 'foreign byte')} {where}", at, size))
        return problems

    def _is_changed_seal(self, piece: _Piece) -> bool:
        head, survey = piece.last._replace(kind=Frame.SEAL), self._survey
        return piece.state == State.CHANGED and survey.follows(head, survey.link_before(head.at))

    def _overwritten(self, at: int, size: int, first: int, last: int) -> Problem:
        head = self._survey.head(at)
        holds = _HOLDS.get(head.kind) if first == last == head.number else None
        message = f"{_frames(first, last)}{f' ({holds})' if holds else ''} cannot be read as written"
        return Problem("changed", message, at, size, first, last, holds)

    def _open_end(self, at: int, size: int, number: int) -> Problem:
        if not size:
            message = "there is no seal: the recording is still running or was interrupted, or the end was cut off"
            return Problem("unsealed", message, at, 0, number)
        head = self._survey.head(at)
        if size < FRAME_HEAD.size or (head.number == number and head.end > self._survey.size):
            holds = _HOLDS.get(head.kind)
            message = f"the file ends inside frame {number}{f' ({holds})' if holds else ''}"
            return Problem("cut", message, at, size, number, number, holds)
        return Problem("changed", f"from frame {number} on, nothing can be read as written", at, size, number)
