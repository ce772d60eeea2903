"""Standard output: tables for people, and one JSON object a line for programs."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import click

from c2sr.text import decode, printable

_MEASURED_ROWS = 2000
_WIDEST_PADDING = 64

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
trace_argument = click.argument("path", metavar="TRACE")


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return decode(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def print_json(values: Iterable[object]) -> None:
    for value in values:
        print(json.dumps(value, default=_plain))


def print_line(text: str = "") -> None:
    encoding = sys.stdout.encoding or "ascii"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing is cut off, and a long table starts to print at once. A heading that ends in > is right-aligned."""
    cells = ([printable("" if cell is None else str(cell)) for cell in row] for row in rows)
    first = [[heading.rstrip(">") for heading in headings], *islice(cells, _MEASURED_ROWS)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*first, strict=True)]
    for row in chain(first, cells):
        aligned = zip(row, widths, headings, strict=True)
        print_line("  ".join(c.rjust(w) if h.endswith(">") else c.ljust(w) for c, w, h in aligned).rstrip())
