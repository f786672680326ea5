"""The metadata keys and the formats that several Batch request bodies share, and helpers that build such bodies."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

Body = dict[str, Any]

OWNER_KEY = "batchyard.owner"
"""This key in the metadata of a pool or job names the stack that made it."""
SUBMITTED_SUFFIX = " (job submit)"
"""The owner of a job that was submitted by hand, and not declared in a stack, is its pool's owner with this suffix."""
IDENTITY_KEY = "batchyard.identity"
"""A pool that has two identities may name the one that its tasks use under this key of its metadata."""
POOL_KEY = "batchyard.pool"
"""This key in a pool's metadata holds its name in the config."""


def compact(body: Body) -> Body:
    """Drops the keys whose value is None, an empty list or an empty map. False, 0 and "" stay."""
    return {key: value for key, value in body.items() if value is not None and value not in ([], {})}


def pairs(values: Mapping[str, Any]) -> list[Body]:
    """Turns a map into the list of names and values that Batch takes for metadata and environment variables."""
    return [{"name": name, "value": value} for name, value in sorted(values.items())]


def iso_duration(value: timedelta) -> str:
    """Writes a duration in the form in which Batch returns it, so that a refresh shows no difference."""
    minutes, seconds = divmod(value.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days = f"{value.days}D" if value.days else ""
    time = "".join(f"{count}{unit}" for count, unit in ((hours, "H"), (minutes, "M"), (seconds, "S")) if count)
    if time:
        return f"P{days}T{time}"
    if days:
        return f"P{days}"
    return "PT0S"


def iso_time(value: datetime) -> str:
    return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def merge_patch(target: Any, patch: Any) -> Any:
    """Applies a JSON merge patch (RFC 7386): maps are merged, null removes a key, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged
