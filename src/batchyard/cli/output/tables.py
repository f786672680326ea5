"""Shows rows as a table on a terminal, as lines with tabs in a pipe, or as JSON. No text is ever read as markup."""

import itertools
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from batchyard.cli.output.terminal import say
from batchyard.cli.output.text import one_line

_TOO_MANY_FOR_A_TABLE = 1000
"""A listing of this many rows or more is printed as it arrives, since rich shows a table only once it has every row."""
_NARROWEST_WRAP = 24
"""In judging whether a table fits, a column that wraps is taken to shrink to this many characters."""
_COLUMN_GAP = 2
_GOOD_STATES = ("idle", "running", "succeeded", "steady", "active")
_BAD_STATES = ("failed", "unusable", "starttaskfailed", "unknown", "stranded")
_NEUTRAL_STATES = ("completed", "queued")

View = Mapping[str, Any]
"""Any row of a listing, such as those of `batchyard.dataplane.view_types`."""


@dataclass(frozen=True)
class Column:
    """One column of a listing: its title, and how it gets its value from a row."""

    title: str
    value: Callable[[View], object]
    brief: Callable[[Any], object] | None = None
    """This shortens the value for a terminal. A pipe gets the value itself."""
    wraps: bool = False
    is_optional: bool = False
    """A terminal that is too narrow loses its optional columns, starting from the right."""

    def terminal_cell(self, row: View) -> str:
        value = self.value(row)
        if value is None:
            return ""
        if self.brief:
            value = self.brief(value)
        return one_line(str(value))

    def pipe_cell(self, row: View) -> str:
        """Returns a cell's text for a pipe.

        An empty cell becomes a dash, so that tools that split at white space still see every column.
        """
        value = self.value(row)
        if value is None:
            return "-"
        return one_line(str(value)) or "-"


def column(
    key: str,
    title: str = "",
    brief: Callable[[Any], object] | None = None,
    *,
    wraps: bool = False,
    is_optional: bool = False,
) -> Column:
    """Makes a column that shows one key of each row. The key is also its title, unless one is given."""
    return Column(title or key, lambda row: row[key], brief, wraps, is_optional)


def show(rows: Iterable[View], columns: Sequence[Column], *, as_json: bool = False, if_none: str = "") -> None:
    """Prints a listing, or says `if_none` if it is empty and not JSON.

    Only a table waits for all its rows. The other forms are printed as the rows arrive, so that a long listing starts
    at once and ends when its reader stops reading.
    """
    is_terminal = sys.stdout.isatty()
    remaining_rows = iter(rows)
    # These are fetched before anything is printed, so that a first request that fails leaves no half of a JSON list.
    # A terminal needs enough of them to tell whether they are too many for a table.
    first_rows = list(itertools.islice(remaining_rows, _TOO_MANY_FOR_A_TABLE if is_terminal else 1))
    all_rows = itertools.chain(first_rows, remaining_rows)
    if as_json:
        _print_json(all_rows)
    elif not first_rows:
        say(if_none)
    elif not is_terminal:
        sys.stdout.writelines(f"{pipe_line(row, columns)}\n" for row in all_rows)
    elif len(first_rows) < _TOO_MANY_FOR_A_TABLE:
        _print_table(first_rows, columns)
    else:
        _print_aligned(all_rows, columns, sample=first_rows)


def pipe_line(row: View, columns: Sequence[Column]) -> str:
    return "\t".join(column.pipe_cell(row) for column in columns)


def _print_json(rows: Iterable[View]) -> None:
    sys.stdout.write("[")
    is_empty = True
    for row in rows:
        comma = "" if is_empty else ","
        sys.stdout.write(f"{comma}\n  {json.dumps(row)}")
        is_empty = False
    sys.stdout.write("]\n" if is_empty else "\n]\n")


def _print_table(rows: Sequence[View], columns: Sequence[Column]) -> None:
    console = Console()
    table = build_table(rows, columns, console.width)
    # rich would cut the cells of a table that is too wide, which misleads. The terminal wraps its lines instead.
    Console(width=max(console.width, table.min_width or 0), height=console.height).print(table)


def _print_aligned(rows: Iterable[View], columns: Sequence[Column], sample: Sequence[View]) -> None:
    """Prints rows in columns, each as wide as its longest cell in the sample."""
    widths = []
    for column in columns:
        longest_cell = max(len(column.terminal_cell(row)) for row in sample)
        widths.append(max(len(column.title), longest_cell))

    def print_line(cells: Sequence[str]) -> None:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        gap = " " * _COLUMN_GAP
        sys.stdout.write(gap.join(padded).rstrip() + "\n")

    print_line([column.title.upper() for column in columns])
    for row in rows:
        print_line([column.terminal_cell(row) for column in columns])


def build_table(rows: Sequence[View], columns: Sequence[Column], width: int) -> Table:
    """Builds the table that a terminal shows.

    Columns that are empty are left out. The table has a `min_width` only if it cannot fit into `width`.
    """
    cells = {column: [column.terminal_cell(row) for row in rows] for column in columns}
    widths = {}
    for column, texts in cells.items():
        if any(texts):
            widths[column] = max(cell_len(text) for text in (column.title, *texts))
    for column in reversed(list(widths)):
        if column.is_optional and _total_width(widths) > width:
            del widths[column]

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    if _total_width(_when_wrapped(widths)) > width:
        table.min_width = _total_width(widths)
    for column in widths:
        # On a screen that is redrawn, a table that is too wide has its cells cut. The ellipsis keeps a number that is
        # cut from passing for a smaller one.
        table.add_column(
            Text(column.title.upper()), no_wrap=not column.wraps, overflow="fold" if column.wraps else "ellipsis"
        )
    if widths:
        for index in range(len(rows)):
            table.add_row(*(_coloured(column, cells[column][index]) for column in widths))
    return table


def fits(rows: Sequence[View], columns: Sequence[Column], width: int) -> bool:
    """Tells whether the table fits into the width, if need be by wrapping and without its optional columns."""
    return not build_table(rows, columns, width).min_width


def _total_width(widths: Mapping[Column, int]) -> int:
    return sum(widths.values()) + _COLUMN_GAP * (len(widths) - 1)


def _when_wrapped(widths: Mapping[Column, int]) -> dict[Column, int]:
    narrowed = dict(widths)
    for column, width in widths.items():
        if column.wraps:
            narrowed[column] = min(width, _NARROWEST_WRAP)
    return narrowed


def _coloured(column: Column, cell: str) -> Text:
    if column.title == "state":
        return Text(cell, _colour_of_state(cell))
    if column.title in ("error", "errors", "failure"):
        return Text(cell, "red")
    return Text(cell)


def _colour_of_state(state: str) -> str:
    if state in _GOOD_STATES:
        return "green"
    if state in _BAD_STATES:
        return "red"
    if state in _NEUTRAL_STATES:
        return ""
    return "yellow"
