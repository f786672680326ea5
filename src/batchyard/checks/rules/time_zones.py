"""Says until when the autoscale formula of a pool with a `timeZone` is right.

Such a formula has a list of the zone's clock changes, and that list ends on `LAST_DAY`.
"""

from collections.abc import Iterator
from datetime import date, timedelta

import tzdata

from batchyard.autoscale.clock_changes import LAST_DAY, has_clock_changes
from batchyard.checks.rules.rule import Problem
from batchyard.spec import StackSpec

_NOTICE = timedelta(days=365)
"""The end of the list is reported as a problem from this long before `LAST_DAY`."""


def _zones(spec: StackSpec) -> Iterator[tuple[str, str]]:
    """Yields the config path and the name of each time zone."""
    for name, pool in spec.pools.items():
        if pool.autoscale and pool.autoscale.working_hours.time_zone:
            yield f"pools.{name}.autoscale.workingHours.timeZone", pool.autoscale.working_hours.time_zone


def time_zone_notes(spec: StackSpec) -> Iterator[str]:
    for path, zone in _zones(spec):
        until = f"until {LAST_DAY}" if has_clock_changes(zone) else "with no end"
        yield f"{path}: the formula is right for {zone} {until}, by the time zone rules {tzdata.IANA_VERSION}."


def ending_time_zones(day: date, spec: StackSpec) -> Iterator[Problem]:
    """Finds the zones whose list of clock changes ends soon or has ended, as seen from `day`, the day of the check."""
    if day < LAST_DAY - _NOTICE:
        return
    for path, zone in _zones(spec):
        if has_clock_changes(zone):
            message = f"The formula lists this zone's clock changes only until {LAST_DAY}."
            yield Problem(path, zone, message, "Upgrade batchyard and deploy, which keeps the pool.")
