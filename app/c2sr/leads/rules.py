"""Rules as data: reads and checks the TOML files, ours and the analyst's."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from c2sr._native import built
from c2sr.caches import config_folder
from c2sr.errors import Error
from c2sr.index.filter import MAX_LENGTH, Filter, FilterError

MAX_FILE_BYTES = 1 << 20
MAX_STEPS = 8
RANKS = ("high", "medium", "low")
PLACEHOLDER = re.compile(r"\{(?:([0-9])\.(\w+)|(\w*))\}")
_ABOUT_A_STEP = ("process", "resource", "source", "path")
_QUOTED_OR_NAME = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\$(\w+)""", re.DOTALL)
_KEYS = {"id": str, "title": str, "rank": str, "technique": str, "meaning": str, "reason": str, "count": int}
_KEYS |= {"step": list, "off": bool}
_STEP_KEYS = {"filter": str, "process": str, "same_resource": bool, "lineage": str}
_KINDS = {str: "a text in quotes", int: "a whole number, without quotes", bool: "true or false, without quotes"}
_KINDS |= {list: "a list in [ ]", dict: "a table"}
_HOMES = "/root|/home/[^/]+"


class Kin(StrEnum):
    """How a step's process stands to that of the step before."""

    ANY = "any"
    SAME = "same"
    DESCENDANT = "descendant"
    PIPELINE = "pipeline"  # it read what that one, or one in between, had written to a pipe
    DOWNSTREAM = "downstream"  # either, in any mix


@dataclass(frozen=True)
class Step:
    filter: str  # with its lists written out
    kin: Kin = Kin.ANY
    same_resource: bool = False
    lineage: str = ""  # backward or forward: how to look for the bytes of the step before in this one


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    rank: str
    technique: str | None
    meaning: str  # for a reader who knows no system call
    reason: str
    steps: tuple[Step, ...]
    count: int  # on how many resources one process must have done it


def _checked(table: object, kinds: dict[str, type], what: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise Error(f"{what} is no table, such as {{ {next(iter(kinds))} = '…' }}")
    for key, value in table.items():
        if key not in kinds:
            raise Error(f"{what} has no key {key}; the keys are {', '.join(kinds)}")
        if type(value) is not kinds[key]:
            how = "written [[rule]], in double brackets" if what == "the file" and key == "rule" else None
            raise Error(f"in {what}, {key} must be {how or _KINDS[kinds[key]]}")
    return table


def _read(path: str) -> dict[str, Any]:
    if not os.path.isfile(path):
        raise Error("it is no regular file" if os.path.exists(path) else "there is no such file")
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Error(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        return _checked(tomllib.loads(data.decode(encoding)), {"lists": dict, "rule": list}, "the file")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"line {line} is not UTF-8; save the file as that") from None
    except tomllib.TOMLDecodeError as error:
        hint = "; put a filter with backslashes in 'single quotes'" * ("Unescaped" in str(error))
        raise Error(f"it is no valid TOML: {error}{hint}") from None


def _unknown(id: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(id, list(known), 1)
    return f"there is no earlier rule {id} to change" + "".join(f"; did you mean {each}?" for each in close)


class Rules:
    """Ours, then those in the analyst's configuration, then `more`. A later rule replaces one with its id."""

    def __init__(self, more: Iterable[str | os.PathLike[str]] = (), home: str | None = None) -> None:
        """Raises Error, naming the file and the rule. `home` is the recorded user's."""
        self._lists: dict[str, str] = {}
        own = home and "".join(c if c.isalnum() or c == "/" else "." for c in home.rstrip("/"))
        self._homes = f"({_HOMES}|{own})" if own and len(own) < 1000 else f"({_HOMES})"
        folders = built("resources/leads"), config_folder("rules")
        paths = [path for folder in filter(None, folders) for path in sorted(Path(folder).glob("*.toml"))]
        tables: dict[str, tuple[str, dict[str, Any]]] = {}
        for path in [os.fspath(each) for each in (*paths, *more)]:
            try:
                found = _read(path)
                lists = found.get("lists", {})
                self._lists |= _checked(lists, dict.fromkeys(lists, str), "lists")
                seen = set[str]()
                for number, table in enumerate(found.get("rule", ()), 1):
                    if "id" not in _checked(table, _KEYS, f"rule {number}"):
                        raise Error(f"rule {number} has no id")
                    if table["id"] in seen:
                        raise Error(f"it has two rules with the id {table['id']}")
                    if table["id"] not in tables and "step" not in table:
                        raise Error(f"rule {number} has no step, and {_unknown(table['id'], tables)}")
                    seen.add(table["id"])
                    tables[table["id"]] = path, tables.get(table["id"], ("", {}))[1] | table
            except (Error, OSError, ValueError, RecursionError) as error:
                reason = error.strerror if isinstance(error, OSError) else error
                raise Error(f"cannot use the rules in {path}: {reason}") from None
        self.rules: list[Rule] = []
        for id, (path, table) in tables.items():
            try:
                self.rules += [] if table.get("off") else [self._rule(table)]
            except Error as error:
                raise Error(f"cannot use the rule {id} in {path}: {error}") from None

    def written_out(self, text: str, depth: int = 0) -> str:
        """A filter without its $names."""

        def replace(found: re.Match[str]) -> str:
            if not found[1]:
                return found[0].replace("$HOME", self._homes)
            if found[1] not in self._lists:
                raise Error(f"there is no list named {found[1]}; the lists are {', '.join(self._lists)}")
            if depth > MAX_STEPS:
                raise Error(f"the list {found[1]} is nested too deeply, or in itself")
            return f"({self.written_out(self._lists[found[1]], depth + 1)})"

        size, pieces, at = 0, [], 0
        for found in _QUOTED_OR_NAME.finditer(text):
            pieces += [text[at : found.start()], replace(found)]
            if (size := size + len(pieces[-1])) > MAX_LENGTH:
                raise Error(f"with its lists written out, the filter is longer than {MAX_LENGTH:,} characters")
            at = found.end()
        return "".join([*pieces, text[at:]])

    def _step(self, number: int, table: object) -> Step:
        values = _checked(table, _STEP_KEYS, f"step {number}")
        if not values.get("filter", "").strip():
            raise Error(f"step {number} has no filter")
        if values.get("process", Kin.ANY) not in list(Kin):
            raise Error(f"in step {number}, process is one of {', '.join(Kin)}")
        if (lineage := values.get("lineage", "")) not in ("", "backward", "forward") or (lineage and number == 1):
            raise Error(f"in step {number}, lineage is backward or forward, and needs a step before it")
        try:
            Filter(text := self.written_out(values["filter"]))
        except FilterError as error:
            raise Error(f"in step {number}, {error.reason}, at “{text[error.position :][:30]}”") from None
        return Step(text, Kin(values.get("process", Kin.ANY)), values.get("same_resource", False), lineage)

    def _rule(self, table: dict[str, Any]) -> Rule:
        if not 1 <= len(table.get("step", ())) <= MAX_STEPS:
            raise Error(f"it needs 1 to {MAX_STEPS} steps")
        steps = tuple(self._step(number, step) for number, step in enumerate(table["step"], 1))
        if any(step.lineage == "forward" for step in steps[:-1]):
            raise Error("only its last step can have lineage = forward")
        if (rank := table.get("rank", "medium")) not in RANKS:
            raise Error(f"its rank is one of {', '.join(RANKS)}")
        if table.get("count", 1) < 1:
            raise Error("its count is 1 or more")
        title, last = table.get("title") or table["id"], len(steps)
        reason = table.get("reason", f"{{{last}.process}} matched this rule on {{{last}.resource}}")
        for found in PLACEHOLDER.finditer(reason):
            if found[3] != "count" and not (found[2] in _ABOUT_A_STEP and 1 <= int(found[1]) <= last):
                known = ", ".join(f"{{{last}.{name}}}" for name in _ABOUT_A_STEP)
                raise Error(f"its reason has {found[0]}, and can have the likes of {known} and {{count}}")
        meaning = table.get("meaning", f"{title}.")
        return Rule(table["id"], title, rank, table.get("technique"), meaning, reason, steps, table.get("count", 1))
