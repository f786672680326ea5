"""Checks a value against the shape of an azure-native resource's inputs.

`batchyard.sdk_inputs` reads shapes from the SDK. A shape is a dict with one of these keys: `fields` (beside `required`)
for an object, `items` for a list, `values` for a map, `enum` for a choice, or `type` for a scalar. An empty shape
accepts anything. Some inputs contain themselves, so a field's shape may be a function that returns it.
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
    """A place where a value does not fit its shape."""

    path: str
    message: str
    fix: str


@functools.cache
def overridable() -> dict[str, Shape]:
    """Returns the shape that `overrides` must fit, for each config section that has the key.

    These come from a copy in `data/inputs.json`, which `make docs` writes, because the SDK takes too long to import.
    """
    shapes: dict[str, Shape] = json.loads((resources.files("batchyard.spec") / "data/inputs.json").read_bytes())
    return shapes


def mismatches(
    value: Any, shape: Shape, *, skip: Any = None, partial: bool = False, path: str = ""
) -> Iterator[Mismatch]:
    """Yields each place where the value does not fit the shape.

    None fits anywhere. So does a value that equals `skip`, such as a preview's mark for a value that is not known yet.
    With `partial`, no field is required.
    """
    if value is None or value == skip or not shape:
        return

    def path_to(step: str) -> str:
        return (path + step).removeprefix(".")

    def mismatches_in(item: Any, item_shape: Any, step: str) -> Iterator[Mismatch]:
        if callable(item_shape):
            item_shape = item_shape()
        return mismatches(item, item_shape, skip=skip, partial=partial, path=path_to(step))

    if "items" in shape and isinstance(value, list):
        for index, item in enumerate(value):
            yield from mismatches_in(item, shape["items"], f"[{index}]")
    elif "values" in shape and isinstance(value, dict):
        for key, item in value.items():
            yield from mismatches_in(item, shape["values"], f".{key}")
    elif "fields" in shape and isinstance(value, dict):
        for key, item in value.items():
            if key in shape["fields"]:
                yield from mismatches_in(item, shape["fields"][key], f".{key}")
            else:
                yield Mismatch(path_to(f".{key}"), "There is no such input.", suggest(key, shape["fields"]))
        if not partial:
            for key in sorted(set(shape["required"]) - value.keys()):
                yield Mismatch(path_to(f".{key}"), "This input is required.", "Add it.")
    elif "enum" in shape:
        if value not in shape["enum"]:
            yield Mismatch(path, "This is not one of the allowed values.", suggest(str(value), map(str, shape["enum"])))
    elif type(value) not in _SCALARS.get(shape.get("type", ""), ()):
        # The type is compared exactly, since `isinstance` takes a bool for an int. This branch also gets a value that
        # should be a list or a map and is not, since such a shape allows no scalar type.
        yield Mismatch(path, f"This must be {_kind_in_words(shape)}.", "Change it to fit.")


def _kind_in_words(shape: Shape) -> str:
    if "type" in shape:
        return str(shape["type"])
    return "a list" if "items" in shape else "a map"
