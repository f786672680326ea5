"""A CSV file whose rows are a sweep's values."""

import csv
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from batchyard.spec.base import Invalid
from batchyard.spec.local import LocalContent, read_content, root_of

_MAX_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Table:
    content: LocalContent
    file: Path
    columns: tuple[str, ...]
    size: int

    def rows(self) -> Iterator[dict[str, str]]:
        """Read again each time, so that a large file is never in memory."""
        return (row for _, row in numbered_rows(self.file))


def numbered_rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    with file.open(encoding="utf-8-sig", newline="") as text:
        lines, ahead = itertools.tee(text)
        first = next((line for line in ahead if line.strip(",;\t \r\n")), "")
        del ahead
        # Spreadsheets save with semicolons wherever a comma is the decimal mark.
        reader = csv.reader(lines, delimiter=max(",;\t", key=first.count), skipinitialspace=True, strict=True)
        header: list[str] = []
        for cells in ([cell.strip() for cell in cells] for cells in reader):
            if not any(cells) or (not header and cells[0].lower() == "sep="):
                continue
            if not header:
                header, names = cells, [name for name in cells if name]
                if len(set(names)) < len(names):
                    raise Invalid(
                        f"Line {reader.line_num} names a column twice.", "Start with a row of distinct names."
                    )
                continue
            row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
            if len(row) < len(names) or sum(map(bool, row.values())) < sum(map(bool, cells)) or cells == header:
                message = f"Line {reader.line_num} does not fit the columns of the first row ({', '.join(names)})."
                raise Invalid(message, "Start with one row of column names, and quote values that hold a separator.")
            yield reader.line_num, row


def _read_table(value: Any, info: ValidationInfo) -> Table:
    content = read_content(value, info)
    file = root_of(info) / content.path
    if content.is_folder or file.stat().st_size > _MAX_BYTES:
        raise Invalid("This must be a CSV file of at most 512 MB.", "Give the file's path.")
    lines: dict[int, int] = {}
    try:
        for line, row in numbered_rows(file):
            if (first := lines.setdefault(hash(tuple(row.values())), line)) != line:
                raise Invalid(
                    f"Line {line} repeats line {first}.", "Remove one, or add a column that tells them apart."
                )
            if any("\0" in cell for cell in row.values()):
                raise UnicodeError
    except UnicodeError:
        raise Invalid("This file is not UTF-8 text.", "Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise Invalid(
            f"This is not valid CSV: {error}.", "Close each quote, and double those inside a value."
        ) from None
    if not lines:
        raise Invalid("This file has no rows under its column names.", "Add one row for each task.")
    return Table(content, file, tuple(row), len(lines))


CsvFile = Annotated[
    Table, PlainValidator(_read_table, json_schema_input_type=str), PlainSerializer(lambda table: table.content.path)
]
