"""Shapes that several Batch request bodies share."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

Body = dict[str, Any]

OWNER_KEY = "batchyard.owner"
"""Metadata on a pool or job: the stack that made it."""
SUBMITTED_SUFFIX = " (job submit)"
"""After the owner of its pool, on a job that came from the command and not from the stack."""
POOL_KEY = "batchyard.pool"
"""Metadata on a pool: its name in the config."""


def compact(body: Body) -> Body:
    """Without the keys that say nothing."""
    return {key: value for key, value in body.items() if value is not None and value not in ([], {})}


def pairs(values: Mapping[str, Any]) -> list[Body]:
    return [{"name": name, "value": value} for name, value in sorted(values.items())]


def iso_duration(value: timedelta) -> str:
    """Normalised as Batch returns it, so that a refresh shows no difference."""
    hours, rest = divmod(value.seconds, 3600)
    time = "".join(f"{n}{unit}" for n, unit in zip((hours, *divmod(rest, 60)), "HMS", strict=True) if n)
    return "P" + (f"{value.days}D" if value.days else "") + (f"T{time or '0S'}" if time or not value.days else "")


def iso_time(value: datetime) -> str:
    return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386: maps are merged, null removes a key, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged
