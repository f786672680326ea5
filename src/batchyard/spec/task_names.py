"""Checks that the parameter of a sweep's `nameBy` gives every task a valid id of its own."""

import re
from collections.abc import Iterator

from batchyard.spec.base import Invalid
from batchyard.spec.sweep import RangeSpec, SweepSpec
from batchyard.spec.table import numbered_rows

_LONGEST_ID = 64
_FORBIDDEN_SIGN = re.compile("[^A-Za-z0-9_-]")


def named_id(key: str, name: str) -> str:
    """Returns a task's id, from its sweep's key under `tasks` and its value of the `nameBy` parameter.

    The key is part of the id so that several sweeps of a job can go over the same values, such as one CSV file's.
    """
    return f"{key}-{name}"


def require_valid_names(key: str, sweep: SweepSpec) -> None:
    """Refuses the first value that cannot name a task. A sweep over blobs has values only once they are listed."""
    if sweep.name_by is None:
        return
    at = ("tasks", key, "sweep", "nameBy")
    other_way = "remove `nameBy`"
    # A sweep over blobs also has items once it has been listed, but only items that the user wrote allow `idFrom`.
    if sweep.csv or (sweep.items and not sweep.blobs):
        other_way = "write `idFrom` in place of `nameBy`, which takes any text"
    first_places: dict[str, str] = {}
    for place, name in _names(sweep, sweep.name_by):
        fault = _fault_of(key, name)
        if fault:
            raise Invalid(f"In {place}, {sweep.name_by} {fault}.", f"Change it, or {other_way}.", at=at)
        first_place = first_places.setdefault(name.lower(), place)
        if first_place != place:
            message = (
                f"In {place}, {sweep.name_by} is {name!r}, which {first_place} has too. "
                "Batch compares ids without letter case."
            )
            fix = "Change one of them, or name the tasks by a parameter that differs for each."
            raise Invalid(message, fix, at=at, rule="name-clash")


def _fault_of(key: str, name: str) -> str | None:
    """Says why a value cannot be part of a task's id, in words that follow the parameter's name. None means it can."""
    if not name:
        return "is empty"
    room = max(0, _LONGEST_ID - len(named_id(key, "")))
    if len(name) > room:
        return f"has {len(name):,} characters, and an id has room for {room} after {named_id(key, '')}"
    sign = _FORBIDDEN_SIGN.search(name)
    if sign:
        return f"is {name!r}, and an id cannot hold {sign[0]!r}. It takes A to Z, a to z, digits, - and _"
    return None


def _names(sweep: SweepSpec, parameter: str) -> Iterator[tuple[str, str]]:
    """Yields each of the parameter's values, after the words that say where the user finds it."""
    if sweep.csv:
        (column,) = sweep.parameters_called(parameter)
        for line, row in numbered_rows(sweep.csv.file):
            yield f"line {line} of {sweep.csv.content.path}", row[column]
    elif sweep.blobs:
        # Once the blobs have been listed, the sweep has an item for each.
        for item in sweep.items:
            yield f"the blob {item['blob.path']}", item[parameter]
    elif sweep.items:
        for number, item in enumerate(sweep.items, 1):
            yield f"item {number}", item[parameter]
    else:
        # `n.from` and `n.to` are the ends of each chunk of the range `n`.
        values = sweep.parameters[parameter.partition(".")[0]]
        if isinstance(values, RangeSpec):
            yield "the range", _longest_value(values)
            return
        for number, value in enumerate(values, 1):
            yield f"value {number}", value


def _longest_value(numbers: RangeSpec) -> str:
    """Returns a text that is at least as long as every value of a range, to be checked in place of them all.

    A range's values all differ and hold no forbidden sign, so only their length can be at fault.
    """
    longest = max(str(numbers.start), str(numbers.to), key=len)
    # A chunk's value is its first and last number, such as `1-10`.
    return f"{longest}-{longest}" if numbers.chunk else longest
