"""Standard output: tables for people, and one JSON object a line for programs."""

import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice

import click

from c2sr.case.plain import dumped
from c2sr.text import printable

_MEASURED_ROWS = 2000
_WIDEST_PADDING = 64

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
trace_argument = click.argument("path", metavar="TRACE")


def print_json(values: Iterable[object]) -> None:
    for value in values:
        print(dumped(value))


def print_line(text: str = "") -> None:
    encoding = sys.stdout.encoding or "ascii"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], width: int | None = None) -> None:
    """Only a `width` cuts lines, and a long table starts at once. A heading that ends in > is right-aligned."""
    cells = ([printable("" if cell is None else str(cell)) for cell in row] for row in rows)
    first = [[heading.rstrip(">") for heading in headings], *islice(cells, _MEASURED_ROWS)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*first, strict=True)]
    for row in chain(first, cells):
        aligned = zip(row, widths, headings, strict=True)
        line = "  ".join(c.rjust(w) if h.endswith(">") else c.ljust(w) for c, w, h in aligned).rstrip()
        print_line(printable(line, width))
