"""The tasks and evictions that a simulation replays. They come from a built-in scenario, or from a CSV file."""

import contextlib
import csv
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from batchyard.errors import BatchyardError
from batchyard.spec.base import Invalid
from batchyard.spec.table import numbered_rows
from batchyard.spec.times import parse_duration

MOST_TASKS = 1_000_000
LONGEST = timedelta(days=31)
"""No task of a file may arrive later than this after the start, or run for longer."""
_HOUR = 3600
_COLUMNS = ("time", "duration", "count")
_STEADY_LOAD = 0.6
"""A steady stream of tasks keeps this share of the largest pool busy."""
# A spreadsheet stores a date as its days since 1900. These are the first and last days of this century.
_FIRST_SPREADSHEET_DAY = 36_526
_LAST_SPREADSHEET_DAY = 73_050


class Arrival(NamedTuple):
    """A number of tasks that arrive at `time`, and each run for `duration`. Both are in seconds."""

    time: float
    duration: float
    tasks: int = 1


@dataclass(frozen=True)
class Workload:
    """The arrivals of tasks and the evictions that one simulation replays."""

    name: str
    arrivals: tuple[Arrival, ...]
    evictions: tuple[float, ...] = ()
    """At each of these times, half of the Spot nodes are taken away."""
    start: datetime | None = None
    """The arrivals' times count from this moment, if the file that they came from has dates."""


class _Row(NamedTuple):
    """One row of a workload's CSV file."""

    time: float | datetime
    duration: float
    tasks: int


def scenario(name: str, capacity: int, task_time: timedelta) -> Workload:
    """Makes the workload `cold-start`, `burst`, `steady` or `evictions`.

    `capacity` is how many tasks the pool runs at once when it is at its largest.
    """
    duration = task_time.total_seconds()
    if name == "cold-start":
        return Workload(name, (Arrival(0, duration, min(capacity, MOST_TASKS)),))
    if name == "burst":
        return Workload(name, (Arrival(_HOUR, duration, min(3 * capacity, MOST_TASKS)),))
    # `steady` and `evictions` spread their tasks evenly over four hours, or over four tasks' time if that is longer.
    span = max(4 * _HOUR, 4 * duration)
    tasks = round(_STEADY_LOAD * capacity * span / duration)
    tasks = min(MOST_TASKS, max(1, tasks))
    arrivals = tuple(Arrival(span * number / tasks, duration) for number in range(tasks))
    if name == "evictions":
        # The two evictions cut the stream roughly into thirds.
        return Workload(name, arrivals, evictions=(span * 0.3, span * 0.65))
    return Workload(name, arrivals)


def read_arrivals(file: Path, task_time: timedelta) -> Workload:
    """Reads a workload from a CSV file. A row without a duration gets `task_time`."""
    try:
        rows = _read_rows(file, task_time)
    except OSError as error:
        raise BatchyardError(f"Cannot read {file}: {error.strerror or error}.") from None
    except UnicodeError:
        raise BatchyardError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (Invalid, csv.Error) as error:
        raise BatchyardError(f"{file}: {error}") from None
    if not any(row.tasks for row in rows):
        columns = ", ".join(_COLUMNS)
        raise BatchyardError(f"{file} has no tasks. Give the columns {columns}, and a row for each arrival.")
    if _are_spreadsheet_days([row.time for row in rows if isinstance(row.time, float)]):
        raise BatchyardError(f"The times in {file} look like a spreadsheet's dates. Save them like 2030-06-30 08:00.")

    start = min((row.time for row in rows if isinstance(row.time, datetime)), default=None)
    arrivals = sorted(Arrival(_seconds_after(start, row.time), row.duration, row.tasks) for row in rows if row.tasks)
    if any(max(arrival.time, arrival.duration) > LONGEST.total_seconds() for arrival in arrivals):
        raise BatchyardError(f"{file} covers more than {LONGEST.days} days. A bare number is seconds from the start.")
    return Workload(file.name, tuple(arrivals), start=start)


def _read_rows(file: Path, task_time: timedelta) -> list[_Row]:
    rows = []
    total_tasks = 0
    for line, cells in numbered_rows(file):
        row = _row(line, {name.lower(): cell for name, cell in cells.items()}, task_time)
        rows.append(row)
        if isinstance(row.time, datetime) != isinstance(rows[0].time, datetime):
            raise Invalid(f"Line {line} and the first row give their time in different ways.", "Use one of them.")
        total_tasks += row.tasks
        if total_tasks > MOST_TASKS or len(rows) > MOST_TASKS:
            raise Invalid(f"Line {line} brings the tasks past {MOST_TASKS:,}.", "Replay a shorter period.")
    return rows


def _seconds_after(start: datetime | None, time: float | datetime) -> float:
    if not isinstance(time, datetime):
        return time
    assert start is not None
    return time.timestamp() - start.timestamp()


def _are_spreadsheet_days(times: list[float]) -> bool:
    """Recognises dates that a spreadsheet saved without their format. Read as seconds, they would all fall together."""
    if not times:
        return False
    first = min(times)
    last = max(times)
    is_in_this_century = first >= _FIRST_SPREADSHEET_DAY and last < _LAST_SPREADSHEET_DAY
    # Read as days, the times must differ and fit into one simulation. Otherwise they are taken for real seconds.
    return is_in_this_century and first < last < first + LONGEST.days


def _row(line: int, cells: dict[str, str], task_time: timedelta) -> _Row:
    # A column that is misspelt would otherwise give its default, and wrong figures.
    if "time" not in cells or cells.keys() - set(_COLUMNS):
        raise Invalid(f"Its columns are {', '.join(cells)}.", "Give time, and optionally duration and count.")
    # Some programs write every number of a column with a fraction, as in 3.0.
    count = re.sub(r"\.0$", "", cells.get("count") or "1")
    if not re.fullmatch(r"[0-9]{1,12}", count):
        raise Invalid(f"Line {line}: the count {count} is not a whole number.", "Write it in plain digits.")
    duration = task_time.total_seconds()
    if cells.get("duration"):
        duration = _seconds(line, "duration", cells["duration"])
    return _Row(_time(line, cells["time"]), duration, int(count))


def _time(line: int, text: str) -> float | datetime:
    """Reads a timestamp, which is in UTC unless it has an offset, or else a time from the start."""
    # A timestamp must start with a year and a dash, since `fromisoformat` would also take 20300630 seconds for a date.
    if re.match(r"2\d{3}-", text):
        with contextlib.suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    return _seconds(line, "time", text)


def _seconds(line: int, column: str, text: str) -> float:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?", text):
        return float(text)
    try:
        return parse_duration(text).total_seconds()
    except Invalid:
        fix = "Write seconds, 90m or 01:30:00."
        if column == "time":
            fix = "Write seconds, 90m or 01:30:00, or 2030-06-30 08:00."
        raise Invalid(f"Line {line}: the {column} `{text}` cannot be read.", fix) from None
