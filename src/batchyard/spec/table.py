"""Reads a CSV file whose rows are a sweep's values, in the forms that spreadsheets save."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from batchyard.spec.base import Invalid
from batchyard.spec.local import LocalContent, read_content, root_of

_MAX_BYTES = 512 * 2**20
_SEPARATOR_LINE = re.compile(r' *"?sep=([^\w"\r\n])"?[,;\s]*', re.IGNORECASE)
"""Excel takes a first line such as `sep=;` as naming the separator."""


class Row(dict[str, str]):
    """A row of a table, which finds a column under its name in any letter case.

    The keys themselves stay as the file has them, because they go into the hash that is a task's version.
    """

    def __missing__(self, name: str) -> str:
        columns = columns_called(name, self)
        if len(columns) != 1:
            raise KeyError(name)
        return self[columns[0]]


def columns_called(name: str, columns: Collection[str]) -> list[str]:
    """Returns the column of exactly this name, or else all those that differ from it only in letter case."""
    if name in columns:
        return [name]
    return [column for column in columns if column.casefold() == name.casefold()]


@dataclass(frozen=True)
class Table:
    """A CSV file, whose first row names its columns."""

    content: LocalContent
    file: Path
    columns: tuple[str, ...]
    size: int
    """The file has this many rows, not counting its header and blank lines."""

    def rows(self) -> Iterator[dict[str, str]]:
        """Reads the file again on each call, so that a large one is never held in memory."""
        return (row for _, row in numbered_rows(self.file))


def numbered_rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row's line number, and its cells by column name. Columns without a name must be empty."""
    # `header` has every cell of the first row, and `names` only those that are not empty.
    header: list[str] = []
    names: list[str] = []
    for line, cells in _records(file):
        stripped = [cell.strip() for cell in cells]
        if not header:
            header = stripped
            names = [name for name in header if name]
            if len(set(names)) < len(names):
                raise Invalid(f"Line {line} names a column twice.", "Start with a row of distinct names.")
            continue
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        has_stray_cell = any(cell and not name for name, cell in itertools.zip_longest(header, stripped))
        # A second row of column names would otherwise become a task.
        repeats_header = stripped == header
        if len(row) < len(names) or has_stray_cell or repeats_header:
            message = f"Line {line} does not fit the columns of the first row ({', '.join(names)})."
            fix = "Start with one row of column names, with no title above it. Quote values that hold a separator."
            raise Invalid(message, fix)
        yield line, row


def _records(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields the cells of each record that is not blank, after the number of the record's last line."""
    # utf-8-sig drops the byte order mark that Excel puts at the start.
    with file.open(encoding="utf-8-sig", newline="") as text:
        separator, lines_skipped, lines = _find_separator(iter(text))
        # The csv module does not say which cells were quoted, so a copy of the lines is read beside it.
        lines, copies = itertools.tee(lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True)
        lines_read = 0
        for cells in reader:
            written = "".join(itertools.islice(copies, reader.line_num - lines_read))
            lines_read = reader.line_num
            if any(cell.strip() for cell in cells):
                yield lines_skipped + lines_read, _stripped_unless_quoted(cells, written, separator)


def _find_separator(lines: Iterator[str]) -> tuple[str, int, Iterator[str]]:
    """Returns the separator, how many lines come before the header, and the lines from there on."""
    lines_skipped = 0
    first = ""
    for first in lines:
        if first.strip(",;\t \r\n"):
            break
        lines_skipped += 1
    declared = _SEPARATOR_LINE.fullmatch(first)
    if declared:
        return declared[1], lines_skipped + 1, lines
    # Spreadsheets save with semicolons wherever a comma is the decimal mark, so the header's commonest sign is taken.
    outside_quotes = re.sub('"[^"]*"', "", first)
    separator = max(",;\t", key=outside_quotes.count)
    return separator, lines_skipped, itertools.chain([first], lines)


def _stripped_unless_quoted(cells: list[str], written: str, separator: str) -> list[str]:
    """Strips the spaces around each cell that is not quoted. `written` is the record as the file has it."""
    stripped = [cell.strip() for cell in cells]
    if stripped == cells or '"' not in written:
        return stripped
    sign = re.escape(separator)
    # This gives one item for each cell: its quoted part, or nothing if it has none.
    quoted_parts = re.findall(rf'{sign}( *"(?:[^"]|"")*+")?[^{sign}]*', separator + written)
    return [cell if quoted else cell.strip() for cell, quoted in zip(cells, quoted_parts, strict=True)]


def _read_table(value: Any, info: ValidationInfo) -> Table:
    content = read_content(value, info)
    file = root_of(info) / content.path
    if content.is_folder or file.stat().st_size > _MAX_BYTES:
        raise Invalid("This must be a CSV file of at most 512 MB.", "Give the file's path.")
    try:
        columns, size = _columns_and_size(file)
    except UnicodeError:
        raise Invalid("This file is not UTF-8 text.", "Save it as CSV UTF-8.") from None
    except csv.Error as error:
        fix = "Close each quote, and double those inside a value."
        raise Invalid(f"This is not valid CSV: {error}.", fix) from None
    if size == 0:
        raise Invalid("This file has no rows under its column names.", "Add one row for each task.")
    return Table(content, file, columns, size)


def _columns_and_size(file: Path) -> tuple[tuple[str, ...], int]:
    """Reads the whole file, and returns the names of its columns and the number of its rows.

    It refuses a row that repeats another, since their tasks would have the same id.
    """
    # Every row has the same keys, so the last one gives the columns. This stands in for it if there are no rows.
    row: dict[str, str] = {}
    # Only a hash of each row is kept, so that a large file is never held in memory.
    line_by_hash: dict[int, int] = {}
    for line, row in numbered_rows(file):
        first_line = line_by_hash.setdefault(hash(tuple(row.values())), line)
        if first_line != line:
            fix = "Remove one, or add a column that tells them apart."
            raise Invalid(f"Line {line} repeats line {first_line}.", fix)
        # A file in UTF-16 can decode as UTF-8 too, and is then full of NUL characters.
        if any("\0" in cell for cell in row.values()):
            raise UnicodeError
    return tuple(row), len(line_by_hash)


CsvFile = Annotated[
    Table, PlainValidator(_read_table, json_schema_input_type=str), PlainSerializer(lambda table: table.content.path)
]
