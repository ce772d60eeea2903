"""The reconstructions in a case: the clerk who stores them as they happen, and what they are when read back."""

import errno
import os
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgpack

from c2sr.case import database
from c2sr.case.database import Transaction
from c2sr.case.places import ATTEMPTS, Places
from c2sr.case.plain import as_plain, dumped, loaded, typed
from c2sr.errors import Error, explain
from c2sr.reconstruct.recipes import Recipe
from c2sr.reconstruct.results import Attempt, Reconstruction
from c2sr.text import count
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.reader import Trace
from c2sr.version import __version__

MAX_TRACE_BYTES = 512 << 20


@dataclass(frozen=True)
class Run:
    number: int
    begin: int  # the events that stood for SBEGIN and SEND
    end: int
    command: list[str]
    flags: list[str]  # of `c2sr reconstruct`, with your command if you gave one
    author: str
    time_ns: int
    tool: str
    again: int | None = None  # the stored attempt that it repeated
    deciding: int | None = None  # its place among `attempts`, from 1. None if the search was stopped
    search: str = ""
    trace: str | None = None  # of the deciding attempt, within the case's folder
    attempts: list[Attempt] = field(default_factory=list)
    stored_as: list[int] = field(default_factory=list)  # their numbers in the case, as `--again` takes them

    @property
    def best(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.number == self.deciding), None)


def runs_in(stored: Transaction) -> list[Run]:
    attempts, numbers = defaultdict(list), defaultdict(list)
    for number, run, value in stored.execute("SELECT number, run, value FROM attempts ORDER BY number"):
        attempts[run].append(loaded(Attempt, value))
        numbers[run].append(int(number))
    rows = stored.execute("SELECT number, value FROM runs ORDER BY number")
    return [replace(loaded(Run, value, number=n), attempts=attempts[n], stored_as=numbers[n]) for n, value in rows]


def recipe_of(folder: str | None, number: int) -> Recipe:
    if folder and 0 < number < 1 << 63:
        with database.transaction(folder) as stored:
            if found := stored.execute("SELECT recipe FROM attempts WHERE number = ?", (number,)).fetchone():
                return typed(Recipe, msgpack.unpackb(found[0], unicode_errors="surrogatepass"))
    raise Error(f"the case has no attempt {number}; `c2sr case show` lists them")


def _flags(recipe: Recipe) -> list[str]:
    words = [f"--{name}={id}" for name, id in (("begin", recipe.begin), ("end", recipe.end)) if id is not None]
    words += ["--strict"] * recipe.strict + ["--real-time"] * recipe.real_time + ["--debugger"] * recipe.debugger
    words += [f"--projection={recipe.projection}"] * (recipe.projection != "order")
    words += [f"--level={recipe.level}"] * (recipe.level != "auto")
    words += [f"--timeout={recipe.timeout:g}"] if recipe.timeout else []
    words += [f"--root={recipe.root}"] * bool(recipe.root)
    words += [f"--pin={call}=TZ{zone}" for call, zone in recipe.pins]
    return words + (["--", *map(os.fsdecode, recipe.command)] if recipe.command else [])


class Clerk:
    """For one series of attempts. It can be sent to the process that runs them. A failure of its own stops none."""

    def __init__(self, again: int | None = None) -> None:
        self._again, self._folder = again, ""
        self._run: Run | None = None
        self._kept = 0
        self.problem = ""

    def _begin(self, stored: Transaction, recipe: Recipe, scene: tuple[int, int, list[str]]) -> Run:
        (begin, end, command), tool = scene, f"c2sr {__version__}"
        run = Run(0, begin, end, command, _flags(recipe), database.who(), time.time_ns(), tool, self._again)
        number = stored.execute("INSERT INTO runs (value) VALUES (?)", (dumped(run),)).lastrowid or 0
        again = f", repeating attempt {self._again}" * bool(self._again)
        stored.log(f"began reconstruction {number}, of events {run.begin} to {run.end}{again}")
        return replace(run, number=number)

    def attempted(self, recording: Trace, scene: tuple[int, int, list[str]], attempt: Attempt, recipe: Recipe) -> None:
        try:
            self._folder = self._folder or Places(recording).writable()
            packed = msgpack.packb(recipe, default=as_plain, unicode_errors="surrogatepass")
            with database.transaction(self._folder, write=True) as stored:
                run = self._run or self._begin(stored, recipe, scene)
                values = run.number, dumped(attempt), packed
                stored.execute("INSERT INTO attempts (run, value, recipe) VALUES (?, ?, ?)", values)
            self._run = run
        except Error as error:
            self.problem = f"attempt {attempt.number} is not in the case: {error}"

    def decided(self, result: Reconstruction, trace: Trace) -> None:
        if (run := self._run) is None:
            return
        run = replace(run, deciding=result.deciding.number, search=result.search)
        try:
            if self._kept != run.deciding:
                run, self._kept = replace(run, trace=self._keep(run, trace)), result.deciding.number
        except OSError as error:
            run, self.problem = replace(run, trace=None), f"the attempt's trace is not in the case: {explain(error)}"
        try:
            with database.transaction(self._folder, write=True) as stored:
                stored.execute("UPDATE runs SET value = ? WHERE number = ?", (dumped(run), run.number))
                attempts = count(len(result.attempts), "attempt")
                stored.log(f"reconstruction {run.number} was {result.deciding.label} after {attempts}")
            self._run = run
        except Error as error:
            self.problem = f"the verdict is not in the case: {error}"

    def _keep(self, run: Run, trace: Trace) -> str | None:
        if trace.size > MAX_TRACE_BYTES:
            return None
        name = f"{ATTEMPTS}/{run.number}-{run.deciding}.c2sr"
        os.makedirs(inner := os.path.join(self._folder, ATTEMPTS), 0o700, exist_ok=True)
        if os.path.islink(inner):
            raise OSError(errno.ELOOP, f"{inner} is a link, and nothing is written outside the case")
        fd, draft = tempfile.mkstemp(".part", dir=inner)
        try:
            with open(fd, "wb") as file:
                file.writelines(trace.read(at, CHUNK_BYTES) for at in range(0, trace.size, CHUNK_BYTES))
            os.replace(draft, os.path.join(self._folder, name))
        finally:
            Path(draft).unlink(missing_ok=True)
        return name
