"""Pulumi's property values, as JSON."""

from collections.abc import Iterator
from typing import Any

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"


def plain(value: Any) -> Any:
    """Without secret wrappers or nulls, and with whole numbers as integers."""
    if isinstance(value, dict):
        if value.get(SIGNATURE) == _SECRET:
            return plain(value["value"])
        return {key: plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """The property path and kind of each change."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            step = f".{key}" if key.isidentifier() else '["{}"]'.format(key.replace('"', '\\"'))
            yield from differences(old.get(key), new.get(key), (path + step).removeprefix("."))
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            before, after = (items[index] if index < len(items) else None for items in (old, new))
            yield from differences(before, after, f"{path}[{index}]")
    elif old != new:
        yield path, "ADD" if old is None else "DELETE" if new is None else "UPDATE"


def resource_ids(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from resource_ids(item)
    elif isinstance(value, str) and value.lower().startswith("/subscriptions/") and "/resourcegroups/" in value.lower():
        yield value


def as_outputs(properties: dict[str, Any]) -> dict[str, Any]:
    """Identities go in as a list, and come out as a map."""
    identity = properties.get("identity")
    if not isinstance(identity, dict) or not (ids := identity.get("userAssignedIdentities")):
        return properties
    return {**properties, "identity": {**identity, "userAssignedIdentities": {name: {} for name in plain(ids)}}}
