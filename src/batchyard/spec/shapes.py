"""Checks a property bag against the shape of an azure-native resource's inputs.

A shape is JSON, with one of `fields`, `items`, `values`, `enum` and `type`, or empty for anything. A field's shape may
be a function that returns it.
"""

import functools
import json
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

from batchyard.spec.base import suggest

Shape = dict[str, Any]

_SCALARS: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "true or false": (bool,),
    "a whole number": (int,),
    "a number": (int, float),
}


class Mismatch(NamedTuple):
    path: str
    message: str
    fix: str


@functools.cache
def overridable() -> dict[str, Shape]:
    """By config section. A copy of the SDK's, which takes too long to import."""
    shapes: dict[str, Shape] = json.loads((resources.files("batchyard.spec") / "data/inputs.json").read_bytes())
    return shapes


def mismatches(
    value: Any, shape: Shape, *, skip: Any = None, partial: bool = False, path: str = ""
) -> Iterator[Mismatch]:
    """Values equal to `skip` pass, and with `partial` no key is required."""
    if value is None or value == skip or not shape:
        return

    def check(item: Any, inner: Any, step: str) -> Iterator[Mismatch]:
        inner = inner() if callable(inner) else inner
        return mismatches(item, inner, skip=skip, partial=partial, path=(path + step).removeprefix("."))

    if "items" in shape and isinstance(value, list):
        for index, item in enumerate(value):
            yield from check(item, shape["items"], f"[{index}]")
    elif "values" in shape and isinstance(value, dict):
        for key, item in value.items():
            yield from check(item, shape["values"], f".{key}")
    elif "fields" in shape and isinstance(value, dict):
        for key, item in value.items():
            if key in shape["fields"]:
                yield from check(item, shape["fields"][key], f".{key}")
            else:
                fix = suggest(key, shape["fields"])
                yield Mismatch(f"{path}.{key}".removeprefix("."), "There is no such input.", fix)
        for key in sorted(set(shape["required"]) - value.keys()) if not partial else ():
            yield Mismatch(f"{path}.{key}".removeprefix("."), "This input is required.", "Add it.")
    elif "enum" in shape:
        if value not in shape["enum"]:
            yield Mismatch(path, "This is not one of the allowed values.", suggest(str(value), map(str, shape["enum"])))
    elif type(value) not in _SCALARS.get(shape.get("type", ""), ()):
        kind = shape.get("type") or ("a list" if "items" in shape else "a map")
        yield Mismatch(path, f"This must be {kind}.", "Change it to fit.")
