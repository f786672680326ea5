"""The moments at which a time zone's clocks change. Batch knows no time zones, so a formula must list them.

The years that are listed are fixed, and do not count from today. So a formula is the same whenever it is deployed.
"""

import bisect
import functools
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from batchyard.spec.time_zones import load_zone

FIRST_DAY = date(2025, 1, 1)
LAST_DAY = date(2045, 12, 31)
"""Each year's clock changes take two of the 100 statements that a formula may have, so the span cannot grow much.

To move this day many years on, move `FIRST_DAY` too.
"""

_MINUTE = timedelta(minutes=1)
_DAY = timedelta(days=1)


class ClockChange(NamedTuple):
    """From this moment on, the zone's clocks are `minutes_ahead` minutes ahead of UTC."""

    moment: datetime
    minutes_ahead: int


@functools.cache
def clock_changes(zone_name: str) -> tuple[ClockChange, ...]:
    """Returns how the zone's clocks stand as the first day begins, and then each change up to the last day."""
    zone = load_zone(zone_name)
    midnight = datetime(FIRST_DAY.year, FIRST_DAY.month, FIRST_DAY.day, tzinfo=UTC)
    changes = [ClockChange(midnight, _minutes_ahead(zone, midnight))]
    while midnight.date() <= LAST_DAY:
        if _minutes_ahead(zone, midnight + _DAY) != changes[-1].minutes_ahead:
            changes.append(_change_on_day(zone, midnight))
        midnight += _DAY
    return tuple(changes)


def has_clock_changes(zone_name: str) -> bool:
    """Tells whether the zone's clocks still change in the year of `LAST_DAY`. If so, formulas go wrong after it."""
    return clock_changes(zone_name)[-1].moment.year == LAST_DAY.year


def _change_on_day(zone: ZoneInfo, midnight: datetime) -> ClockChange:
    """Finds the minute at which the clocks change, by a binary search of the day that starts at `midnight`."""
    before = _minutes_ahead(zone, midnight)
    minutes = range(_DAY // _MINUTE)
    first_changed = bisect.bisect_left(
        minutes, True, key=lambda minute: _minutes_ahead(zone, midnight + minute * _MINUTE) != before
    )
    moment = midnight + first_changed * _MINUTE
    return ClockChange(moment, _minutes_ahead(zone, moment))


def _minutes_ahead(zone: ZoneInfo, moment: datetime) -> int:
    offset = moment.astimezone(zone).utcoffset()
    assert offset is not None
    return offset // _MINUTE
