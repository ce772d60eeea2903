"""Shows a terminal of the sandbox in the analyst's, to which none of the target's control sequences is passed on."""

import contextlib
import os
import select
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator

from c2sr.reconstruct.interactive.escapes import Parser
from c2sr.reconstruct.interactive.screen import Line, Screen, runs
from c2sr.reconstruct.interactive.styles import PLAIN
from c2sr.reconstruct.interactive.terminal import COLUMNS, ROWS, Terminal
from c2sr.text import printable

LEAVE_KEY, LEAVE_KEY_NAME = b"\x1d", "Ctrl-]"
_END_OF_FILE = b"\x04"
_INPUT, _OUTPUT = 0, 2  # the results alone go to standard output
_TURN_SECONDS = 0.015
_END_OF_FILE_SECONDS = 0.3
_NO_WRAP, _WRAP, _HIDE, _SHOW = "\x1b[?7l", "\x1b[?7h", "\x1b[?25l", "\x1b[?25h"


def _write(text: str) -> None:
    with open(_OUTPUT, "wb", closefd=False) as output:
        output.write(text.encode("utf-8", "replace"))


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(_OUTPUT)
    return rows or ROWS, columns or COLUMNS


def _drawn(line: Line) -> str:
    return "".join(style.sequence() + "".join(cells) for _, cells, style in runs(line)) + PLAIN.sequence()


class _Painter:
    """Draws below what is there already, and lets finished lines scroll into the analyst's own history."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal, self._size = terminal, _size()
        self.screen = Screen(*self._size)
        terminal.resize(self.screen.rows, self.screen.columns)
        self._shown: list[str | None] = []
        self._row = self._scrolled = 0  # the real cursor, within what is shown

    def take(self, data: bytes) -> None:
        screen, size = self.screen, _size()
        if is_resized := size != self._size:
            screen.resize(*size)
            self._terminal.resize(screen.rows, screen.columns)
            self._size, self._shown = size, [None] * min(len(self._shown), screen.rows)
        if data or is_resized:
            self._terminal.type(screen.feed(data), patient=False)
            self._paint()

    def _paint(self) -> None:
        screen, lines = self.screen, list(map(_drawn, self.screen.lines))
        gone = min(screen.scrolled - self._scrolled, len(screen.history))
        while len(lines) > max(screen.row + 1, len(self._shown) - gone) and lines[-1] == PLAIN.sequence():
            lines.pop()
        every = [*(_drawn(screen.history[at]) for at in range(-gone, 0)), *lines]
        changed = ("" if self._shown[row : row + 1] == [line] else f"\x1b[2K{line}" for row, line in enumerate(every))
        drawing = self._up(self._row) + "\r\n".join(changed) + self._up(len(lines) - 1 - screen.row)
        _write(f"{_HIDE}{_NO_WRAP}{drawing}\x1b[{screen.column + 1}G{_WRAP}{_SHOW * screen.shows_cursor}")
        self._shown, self._row, self._scrolled = list(lines), screen.row, screen.scrolled

    @staticmethod
    def _up(rows: int) -> str:
        return f"\r\x1b[{rows}A" if rows else "\r"

    def keys(self, typed: bytes) -> bytes:
        return self.screen.keys(typed)

    def leave(self) -> None:
        """The next painting starts afresh, below."""
        used = [row + 1 for row, line in enumerate(self._shown) if line != PLAIN.sequence()]
        _write("\r" + "\n" * (max(used, default=0) - self._row) + _SHOW)
        self._shown, self._row = [], 0


class _Printer:
    """Where there is no terminal to draw on."""

    def __init__(self) -> None:
        self._parser, self._is_open = Parser(), False

    def take(self, data: bytes) -> None:
        tokens = self._parser.feed(data)
        kept = (printable(each) if isinstance(each, str) else each.name * (each.name in "\n\t") for each in tokens)
        if text := "".join(kept):
            _write(text)
            self._is_open = not text.endswith("\n")

    def keys(self, typed: bytes) -> bytes:
        return typed

    def leave(self) -> None:
        _write("\n" * self._is_open)
        self._is_open = False


@contextlib.contextmanager
def _raw_keys() -> Iterator[None]:
    with contextlib.ExitStack() as cleanup:
        if os.isatty(_INPUT) and os.isatty(_OUTPUT):
            cleanup.callback(termios.tcsetattr, _INPUT, termios.TCSADRAIN, termios.tcgetattr(_INPUT))
            tty.setraw(_INPUT, termios.TCSADRAIN)
        yield


def _typed(seconds: float, size: int) -> bytes | None:
    """Empty at the end of the input."""
    try:
        return os.read(_INPUT, size) if select.select([_INPUT], [], [], seconds)[0] else None
    except OSError:
        return b""


class Console:
    """The program's terminal and a hold take turns at it, and the hold comes first."""

    def __init__(self) -> None:
        self._turn, self._is_wanted = threading.RLock(), False

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        self._is_wanted = True
        with self._turn:
            self._is_wanted = False
            yield

    def attach(self, terminal: Terminal) -> bool:
        """Until the terminal has ended. Returns False if the analyst left it before that."""
        view = _Painter(terminal) if os.isatty(_OUTPUT) else _Printer()
        while not terminal.ended:
            with self._turn, _raw_keys():
                try:
                    if not self._relay(terminal, view):
                        return False
                finally:
                    view.leave()
            time.sleep(_TURN_SECONDS)
        return True

    def _relay(self, terminal: Terminal, view: _Painter | _Printer) -> bool:
        active = time.monotonic()
        while not terminal.ended and not self._is_wanted:
            view.take(data := terminal.read(_TURN_SECONDS))
            keys = _typed(0, 1024)
            if keys and LEAVE_KEY in keys and os.isatty(_INPUT):
                return False
            if keys == b"" and not data and time.monotonic() - active > _END_OF_FILE_SECONDS:
                keys = _END_OF_FILE  # again and again, since a program that changes modes loses it
            if keys:
                terminal.type(view.keys(keys))
            active = time.monotonic() if keys or data else active
        return True

    def ask(self, prompt: str, is_over: Callable[[], bool]) -> str | None:
        """A line, or None at the end of the input."""
        line = b""
        _write(prompt)
        while not is_over() and (byte := _typed(_TURN_SECONDS, 1)) != b"":
            if byte == b"\n":
                _write("\n" * (not os.isatty(_INPUT)))
                return os.fsdecode(line).strip()
            line += byte or b""
        _write("\n")
        return os.fsdecode(line).strip() or None
