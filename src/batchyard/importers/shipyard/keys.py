"""Reads keys.yaml, which lists every key that Shipyard's files may hold, with its type and what becomes of it."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import yaml

ANY_NAME = "*"
"""In keys.yaml, a key with this name stands for any name that its section does not list."""


@dataclass(frozen=True)
class Key:
    """One key's entry in keys.yaml."""

    kind: str
    """This is `map`, `list`, or one of the scalar types that keys.yaml explains."""
    status: str = ""
    """This says what becomes of the key, such as `mapped` or `unsupported`. The top of keys.yaml lists them all."""
    note: str = ""
    """The import's report shows this beside the status."""
    is_required: bool = False
    children: Mapping[str, "Key"] = field(default_factory=dict)
    item: "Key | None" = None
    """For a list, this describes each item. For a map, it describes a scalar that may be written in its place."""

    def child(self, name: str) -> "Key | None":
        return self.children.get(name) or self.children.get(ANY_NAME)

    def leaves(self, path: str = "") -> Iterator[tuple[str, "Key"]]:
        """Yields each scalar and each list of scalars under this key, with a path such as `job_specifications[].id`."""
        if self.kind == "list" and self.item and self.item.kind == "map":
            yield from self.item.leaves(f"{path}[]")
        elif self.kind != "map":
            yield path, self
        for name, child in self.children.items():
            yield from child.leaves(f"{path}.{name}".lstrip("."))


@functools.cache
def files() -> dict[str, Key]:
    """Returns the top-level key of each kind of file, such as `pool` or `jobs`."""
    table = yaml.safe_load((resources.files("batchyard.importers.shipyard") / "keys.yaml").read_bytes())
    return {name: _parse(entry, "") for name, entry in table.items()}


def _parse(entry: Any, inherited: str) -> Key:
    """Parses one entry of the table of Shipyard's keys.

    `inherited` is the `STATUS NOTE` of the nearest section that has one, for keys without their own.
    """
    if isinstance(entry, list):
        item = _parse(entry[0], inherited)
        return Key("list", item.status, item.note, item=item)
    if isinstance(entry, dict):
        return _parse_section(entry, inherited)
    return _parse_line(entry, inherited)


def _parse_section(entry: dict[str, Any], inherited: str) -> Key:
    """Parses a map, in which two names are not Shipyard's keys.

    `_` has the section's own `STATUS NOTE`, and `_alone` describes a scalar that may be written in the section's place.
    """
    outcome = entry.get("_", inherited)
    children = {name: _parse(child, outcome) for name, child in entry.items() if name != "_"}
    scalar_form = children.pop("_alone", None)
    status, _, note = outcome.partition(" ")
    return Key("map", status, note, item=scalar_form, children=children)


def _parse_line(line: str, inherited: str) -> Key:
    """Parses `TYPE STATUS NOTE`, or a type alone. After the type, `[]` makes a list, and `!` makes the key required."""
    written_type, _, outcome = line.partition(" ")
    status, _, note = (outcome or inherited).partition(" ")
    kind = written_type.rstrip("[]!")
    is_required = written_type.endswith("!")
    if "[]" in written_type:
        return Key("list", status, note, is_required, item=Key(kind, status, note))
    return Key(kind, status, note, is_required)
