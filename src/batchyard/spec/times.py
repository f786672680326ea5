"""Reads durations and dates as people type them."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any

import isodate
from pydantic import AfterValidator, BeforeValidator, SerializerFunctionWrapHandler, WrapSerializer

from batchyard.spec.base import Invalid

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d+(?:\.\d+)?) *(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
"""A number and its unit, such as `90m` or `1.5 hours`. The unit's first letter is its key in `_UNIT_SECONDS`."""


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    for read in (_from_units, _from_clock, _from_iso):
        try:
            duration = read(text)
        except (ValueError, OverflowError):
            # Either a number is too large, or the text is not ISO 8601, which is the last form to be tried.
            break
        if duration is not None:
            return duration
    raise Invalid("This is not a duration with a unit.", "Write it as 90m, 1h30m, PT90M or 01:30:00.")


def _from_units(text: str) -> timedelta | None:
    """Reads a form such as `1h30m` or `2 days`."""
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return None
    seconds = sum(float(amount) * _UNIT_SECONDS[unit[0]] for amount, unit in re.findall(_AMOUNT, text))
    return timedelta(seconds=seconds)


def _from_clock(text: str) -> timedelta | None:
    """Reads `01:30:00`. Days may come first, as in .NET's `2.01:30:00` or Slurm's `2-01:30:00`."""
    clock = re.fullmatch(r"(?:(\d+)[.-])?(\d+):([0-5]\d):([0-5]\d)", text)
    if not clock:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
    return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def _from_iso(text: str) -> timedelta | None:
    """Reads ISO 8601, such as `PT90M`, and raises `ValueError` for any other text.

    Months and years give None. They have no fixed length, so isodate returns another type for them.
    """
    duration = isodate.parse_duration(text.upper())
    return duration if isinstance(duration, timedelta) else None


def format_duration(value: timedelta) -> str:
    """Writes a duration in the short form that the config takes, such as `1h30m`."""
    rest = round(value.total_seconds())
    parts = []
    for unit, size in _UNIT_SECONDS.items():
        amount, rest = divmod(rest, size)
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts) or "0s"


def _stored_duration(value: timedelta, as_iso: SerializerFunctionWrapHandler) -> str:
    """Writes a duration in ISO 8601 without years. pydantic writes 365 days as P1Y, which `parse_duration` refuses."""
    return re.sub(r"^P\d+Y(\d+D)?", f"P{value.days}D", as_iso(value))


def _moment(value: Any) -> datetime:
    text = str(value).strip().upper() if isinstance(value, str | date) else ""
    # Pulumi passes an unquoted date on as Go prints it, with the zone's name last: 2030-06-30 00:00:00 +0000 UTC.
    text = re.sub(r" ([+-]\d{4}) \S+$", r"\1", text)
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Invalid("This is not a date.", 'Write it like "2030-06-30" or "2030-06-30T02:00:00+01:00".') from None


def between(shortest: str, longest: str) -> AfterValidator:
    def validate(value: timedelta) -> timedelta:
        if not parse_duration(shortest) <= value <= parse_duration(longest):
            raise Invalid(f"This must be between {shortest} and {longest}.", "Choose a duration in that range.")
        return value

    return AfterValidator(validate)


Duration = Annotated[timedelta, BeforeValidator(parse_duration), WrapSerializer(_stored_duration, when_used="json")]
# Batch ends a task after 180 days.
Timeout = Annotated[Duration, between("1s", "180d")]
Moment = Annotated[datetime, BeforeValidator(_moment)]
"""A date and time, which is converted to UTC. One that is written without an offset is taken to be in UTC already."""
