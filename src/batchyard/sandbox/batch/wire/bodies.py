"""These functions read the values of a request's body, and refuse what Batch would refuse."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import isodate

from batchyard.sandbox.batch.wire.errors import BatchError, invalid_body, invalid_property
from batchyard.sandbox.world import Json

UNLIMITED = "P10675199DT2H48M5.4775807S"
"""Batch writes "no limit" as the longest duration that .NET can hold."""


def checked_fields(body: Any, *, required: Collection[str] = (), optional: Collection[str] = ()) -> Json:
    """Returns a copy of an object without its nulls, and refuses one that has other properties than those named.

    Batch itself knows more properties. The sandbox refuses them, since a test would prove nothing about a property
    that was silently ignored.
    """
    if not isinstance(body, dict):
        raise invalid_body()
    given = {name: value for name, value in body.items() if value is not None}
    unknown = given.keys() - {*required, *optional}
    if unknown:
        message = "The sandbox does not model this property."
        raise BatchError(400, "UnsupportedProperty", message, PropertyName=min(unknown))
    missing = set(required) - given.keys()
    if missing:
        message = "A required property was not specified."
        raise BatchError(400, "MissingRequiredProperty", message, PropertyName=min(missing))
    return given


def checked_option(body: Json, name: str, *options: str) -> str:
    """Returns the value of an enumerated property in lower case. The first of the options is the default."""
    value = str(body.get(name, options[0])).lower()
    if value not in options:
        raise invalid_property(name, body[name], f"Expected one of {', '.join(options)}.")
    return value


def checked_id(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch("[A-Za-z0-9_-]{1,64}", value):
        raise invalid_property("id", value, "An id is 1 to 64 letters, digits, hyphens and underscores.")
    return value


def checked_time(name: str, value: Any) -> datetime:
    """Returns the ISO 8601 time that a property holds. One without a zone is taken to be in UTC."""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise invalid_property(name, value, "Expected a time such as 2030-06-01T00:00:00Z.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def checked_seconds(name: str, value: Any) -> float | None:
    """Returns the length of the duration that a property holds, or None if it is absent or unlimited."""
    try:
        return seconds_of(value)
    except (TypeError, ValueError):
        raise invalid_property(name, value, "Expected a duration such as PT15M.") from None


def seconds_of(duration: str | None) -> float | None:
    """Returns the length of an ISO 8601 duration, or None if the duration is absent or unlimited.

    Text that is no duration raises `ValueError`, so a value from a request goes through `checked_seconds` first.
    """
    if duration in (None, UNLIMITED):
        return None
    return float(isodate.parse_duration(duration).total_seconds())


def variables_of(settings: list[Json]) -> dict[str, str]:
    """Turns Batch's list of environment settings into a map."""
    return {setting["name"]: setting.get("value", "") for setting in settings}
