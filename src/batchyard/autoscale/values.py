"""The types of the formula language, and how each is held in Python."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Self

from batchyard.autoscale.parser import FormulaError

_TICKS_A_SECOND = 10_000_000
_TICKS_A_MICROSECOND = 10


@dataclass(frozen=True, order=True)
class Interval:
    """This is a length of time. Batch counts it in ticks of 100 ns, which a `timedelta` cannot hold."""

    ticks: float

    @classmethod
    def of(cls, span: timedelta) -> Self:
        return cls(span / timedelta(microseconds=1) * _TICKS_A_MICROSECOND)

    @property
    def span(self) -> timedelta:
        return timedelta(seconds=self.ticks / _TICKS_A_SECOND)


Vector = tuple[float, ...]
Value = float | Vector | str | datetime | Interval

INTERVALS = {
    "TimeInterval_Zero": Interval(0),
    "TimeInterval_100ns": Interval(1),
    "TimeInterval_Microsecond": Interval.of(timedelta(microseconds=1)),
    "TimeInterval_Millisecond": Interval.of(timedelta(milliseconds=1)),
    "TimeInterval_Second": Interval.of(timedelta(seconds=1)),
    "TimeInterval_Minute": Interval.of(timedelta(minutes=1)),
    "TimeInterval_Hour": Interval.of(timedelta(hours=1)),
    "TimeInterval_Day": Interval.of(timedelta(days=1)),
    "TimeInterval_Week": Interval.of(timedelta(weeks=1)),
    "TimeInterval_Year": Interval.of(timedelta(days=365)),
}
_TYPE_NAMES = {float: "double", tuple: "doubleVec", str: "string", datetime: "timestamp", Interval: "timeinterval"}


def type_name(value: Value) -> str:
    return _TYPE_NAMES[type(value)]


def number(value: Value) -> float:
    """Returns the value if it is a double, and otherwise raises. The language converts no other type to one."""
    if not isinstance(value, float):
        raise FormulaError(f"A double is needed here, not a {type_name(value)}.")
    return value


def truth(holds: bool) -> float:
    """Returns the number for a truth value.

    The language has no type for true and false, and uses the numbers 1 and 0.
    """
    return 1.0 if holds else 0.0


def parse_time(text: str) -> datetime:
    """Reads the argument of `time()`. That is ISO 8601, where a year or a month may stand alone, or RFC 1123."""
    try:
        if re.fullmatch(r"\d{4}", text):
            moment = datetime.fromisoformat(f"{text}-01-01")
        elif re.fullmatch(r"\d{4}-\d\d", text):
            moment = datetime.fromisoformat(f"{text}-01")
        elif re.match(r"\d{4}-", text):
            moment = datetime.fromisoformat(text)
        else:
            moment = parsedate_to_datetime(text)
    except ValueError:
        examples = "2030-06-30T08:00:00Z or Sun, 30 Jun 2030 08:00:00 GMT"
        raise FormulaError(f'"{text}" is not a time such as {examples}.') from None
    if moment.tzinfo is None:
        return moment.replace(tzinfo=UTC)
    return moment.astimezone(UTC)


def shown(value: Value) -> str:
    """Writes a value as Batch does in the results of a run."""
    match value:
        case float():
            return f"{value:g}"
        case tuple():
            return f"[{','.join(map(shown, value))}]"
        case datetime():
            return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case Interval():
            return f"PT{value.ticks / _TICKS_A_SECOND:g}S"
    return str(value)
