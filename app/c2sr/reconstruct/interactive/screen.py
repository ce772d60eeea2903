"""A terminal's screen: the part of xterm that shells, pagers, editors and gdb use.

Both front ends show its cells, and never the bytes that made them. A cell holds a printable character.
"""

import unicodedata
from collections import deque
from collections.abc import Iterator
from itertools import groupby

from c2sr.reconstruct.interactive.escapes import Command, Parser
from c2sr.reconstruct.interactive.styles import PLAIN, Style, restyled

Cell = tuple[str, Style]  # the second half of a wide character is empty
Line = list[Cell]
BLANK = " ", PLAIN
MAX_HISTORY = 5000
_MAX_SIDE = 1000
_MAX_ANSWER_BYTES = 256
_TAB = 8
_LINE_DRAWING = str.maketrans("`afgjklmnqtuvwx~", "◆▒°±┘┐┌└┼─├┤┴┬│·")
_CURSOR_KEYS, _WRAP, _CURSOR, _OTHER_SCREEN = 1, 7, 25, (47, 1047, 1049)
_STEPS = {"[A": (-1, 0), "[B": (1, 0), "[e": (1, 0), "[C": (0, 1), "[a": (0, 1), "[D": (0, -1), "\b": (0, -1)}


def runs(line: Line) -> Iterator[tuple[int, list[str], Style]]:
    """Each stretch of one style with its column, up to the last cell that shows."""
    end = len(line)
    while end and line[end - 1] == BLANK:
        end -= 1
    column = 0
    for style, group in groupby(line[:end], key=lambda cell: cell[1]):
        characters = [character for character, _ in group]
        yield column, characters, style
        column += len(characters)


def text_of(line: Line) -> str:
    return "".join(character for character, _ in line).rstrip()


class Screen:
    def __init__(self, rows: int, columns: int) -> None:
        self._parser = Parser()
        self.history: deque[Line] = deque(maxlen=MAX_HISTORY)  # what has scrolled off the top
        self.scrolled = 0  # how many lines have, ever
        self.rows, self.columns = min(max(rows, 1), _MAX_SIDE), min(max(columns, 2), _MAX_SIDE)
        self._answer = b""
        self._reset()

    def _reset(self) -> None:
        self.lines = [self._new_line() for _ in range(self.rows)]
        self.row = self.column = 0  # the column is one past the last while a wrap is due
        self._style, self._modes = PLAIN, {_WRAP, _CURSOR}
        self._top, self._bottom = 0, self.rows
        self._saved, self._last = (0, 0, PLAIN), " "
        self._first_screen: list[Line] | None = None
        self._draws_lines = self._inserts = False

    def _new_line(self, cell: Cell = BLANK) -> Line:
        return [cell] * self.columns

    @property
    def _erased(self) -> Cell:
        return " ", Style(background=self._style.background)

    @property
    def shows_cursor(self) -> bool:
        return _CURSOR in self._modes

    def keys(self, typed: bytes) -> bytes:
        """As the program wants them: it may have asked for the cursor keys' other codes."""
        for key in b"ABCDFH" if _CURSOR_KEYS in self._modes else b"":
            typed = typed.replace(b"\x1b[%c" % key, b"\x1bO%c" % key)
        return typed

    def resize(self, rows: int, columns: int) -> None:
        rows, self.columns = min(max(rows, 1), _MAX_SIDE), min(max(columns, 2), _MAX_SIDE)
        self._top, self._bottom = 0, self.rows
        self._scroll(excess := max(self.row + 1 - rows, 0))
        self.rows = self._bottom = rows
        for lines in (self.lines, self._first_screen or []):
            lines[:] = [(line + self._new_line())[: self.columns] for line in (lines + [[]] * rows)[:rows]]
        self._move(self.row - excess, self.column)

    def feed(self, data: bytes) -> bytes:
        """Returns what the terminal answers, for the program to read."""
        for token in self._parser.feed(data):
            if isinstance(token, str):
                self._write(token.translate(_LINE_DRAWING) if self._draws_lines else token)
            else:
                self._obey(token)
        answer, self._answer = self._answer, b""
        return answer

    def _write(self, text: str) -> None:
        for character in text:
            if character > "~" and unicodedata.category(character) in ("Mn", "Me", "Cf"):
                continue  # these take no cell, and some would reorder the line
            self._last = character = character if character.isprintable() else " " if character.isspace() else "\ufffd"
            width = 2 if character > "~" and unicodedata.east_asian_width(character) in "WF" else 1
            if self.column + width > self.columns:
                self.column = 0 if _WRAP in self._modes else self.columns - width
                if _WRAP in self._modes:
                    self._line_feed()
            line, cells = self.lines[self.row], [(character, self._style), ("", self._style)][:width]
            line[self.column : self.column + width * (not self._inserts)] = cells
            del line[self.columns :]
            self.column += width

    def _move(self, row: int, column: int) -> None:
        self.row, self.column = min(max(row, 0), self.rows - 1), min(max(column, 0), self.columns - 1)

    def _scroll(self, count: int, top: int | None = None) -> None:
        """Upward if the count is positive. Only what leaves the whole screen by itself goes into the history."""
        is_kept, top = top is None and self._top == 0 and self._first_screen is None, self._top if top is None else top
        region = self.lines[top : self._bottom]
        fresh = [self._new_line(self._erased) for _ in range(min(abs(count), len(region)))]
        if count > 0 and is_kept:
            self.history += region[: len(fresh)]
            self.scrolled += len(fresh)
        self.lines[top : self._bottom] = region[len(fresh) :] + fresh if count > 0 else (fresh + region)[: len(region)]

    def _line_feed(self) -> None:
        if self.row == self._bottom - 1:
            self._scroll(1)
        else:
            self.row = min(self.row + 1, self.rows - 1)

    def _obey(self, command: Command) -> None:
        name, numbers = command
        first, second = (*numbers, 0, 0)[:2]
        count, column = max(first, 1), min(self.column, self.columns - 1)
        match name:
            case _ if name in _STEPS:
                self._move(self.row + _STEPS[name][0] * count, column + _STEPS[name][1] * count)
            case "\n" | "\v" | "\f" | "\x1bD" | "\x1bE":
                self.column = column * (name != "\x1bE")
                self._line_feed()
            case "\x1bM" if self.row == self._top:
                self._scroll(-1)
            case "\x1bM":
                self._move(self.row - 1, column)
            case "\r" | "[G" | "[`":
                self._move(self.row, count - 1)
            case "\t":
                self._move(self.row, column + _TAB - column % _TAB)
            case "[E" | "[F":
                self._move(self.row + (count if name == "[E" else -count), 0)
            case "[H" | "[f":
                self._move(first - 1, second - 1)
            case "[d":
                self._move(first - 1, column)
            case "[m":
                self._style = restyled(self._style, numbers)
            case "[b":
                self._write(self._last * min(count, self.columns))
            case "[S" | "[T":
                self._scroll(count if name == "[S" else -count)
            case "[L" | "[M" if self._top <= self.row < self._bottom:
                self._scroll(count if name == "[M" else -count, self.row)
            case "[J" | "[K" | "[P" | "[X" | "[@":
                self._erase(name, first, column)
            case _:
                self._set(command)

    def _erase(self, name: str, number: int, column: int) -> None:
        line, erased = self.lines[self.row], self._erased
        count = min(max(number, 1), self.columns - column)
        if name == "[P":
            line[column:] = line[column + count :] + [erased] * count
        elif name == "[@":
            line[column:] = [erased] * count + line[column : self.columns - count]
        elif name == "[X":
            line[column : column + count] = [erased] * count
        elif number <= 2:
            start, end = column * (number == 0), column + 1 if number == 1 else self.columns
            line[start:end] = [erased] * (end - start)
            others = range((self.row + 1) * (number == 0), self.row if number == 1 else self.rows)
            for row in others if name == "[J" else ():
                self.lines[row] = self._new_line(erased)

    def _set(self, command: Command) -> None:
        name, numbers = command
        first, second = (*numbers, 0, 0)[:2]
        match name:
            case "\x1bc":
                self._reset()
            case "\x1b7" | "[s":
                self._saved = self.row, self.column, self._style
            case "\x1b8" | "[u":
                self._move(*self._saved[:2])
                self._style = self._saved[2]
            case "\x1b(0" | "\x1b(B":
                self._draws_lines = name == "\x1b(0"
            case "[r" if max(first, 1) < min(second or self.rows, self.rows):
                self._top, self._bottom = max(first - 1, 0), min(second or self.rows, self.rows)
                self._move(0, 0)
            case "[h" | "[l" if 4 in numbers:
                self._inserts = name == "[h"
            case "[?h" | "[?l":
                known = {_CURSOR_KEYS, _WRAP, _CURSOR}.intersection(numbers)
                self._modes = self._modes | known if name == "[?h" else self._modes - known
                if any(number in _OTHER_SCREEN for number in numbers):
                    self._switch(name == "[?h")
            case "[n" if first == 6 and len(self._answer) < _MAX_ANSWER_BYTES:
                self._answer += b"\x1b[%d;%dR" % (self.row + 1, min(self.column + 1, self.columns))
            case "[c" if len(self._answer) < _MAX_ANSWER_BYTES:
                self._answer += b"\x1b[?6c"

    def _switch(self, to_other: bool) -> None:
        if to_other and self._first_screen is None:
            self._set(Command("[s"))
            self._first_screen, self.lines = self.lines, [self._new_line() for _ in range(self.rows)]
        elif not to_other and self._first_screen is not None:
            self.lines = self._first_screen
            self._first_screen = None
            self._set(Command("[u"))
