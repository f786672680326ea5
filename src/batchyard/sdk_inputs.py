"""Checks a property bag against the input types of a generated Pulumi SDK."""

import enum
import functools
import importlib
import inspect
import typing
from collections import abc
from collections.abc import Iterator
from typing import Any

from batchyard.spec.base import suggest

_SCALARS: dict[type, tuple[str, tuple[type, ...]]] = {
    str: ("text", (str,)),
    bool: ("true or false", (bool,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
}


class Mismatch(typing.NamedTuple):
    path: str
    message: str
    fix: str


def mismatches(
    value: Any, expected: Any, *, skip: Any = None, partial: bool = False, path: str = ""
) -> Iterator[Mismatch]:
    """`expected` is an `…Args` class. Values equal to `skip` pass, and with `partial` no key is required."""
    options = list(_alternatives(expected))
    if value is None or value == skip or Any in options or not options:
        return

    def check(item: Any, item_type: Any, step: str) -> Iterator[Mismatch]:
        return mismatches(item, item_type, skip=skip, partial=partial, path=(path + step).removeprefix("."))

    first, origin = options[0], typing.get_origin(options[0])
    if origin is abc.Sequence and isinstance(value, list):
        for index, item in enumerate(value):
            yield from check(item, typing.get_args(first)[0], f"[{index}]")
    elif origin is abc.Mapping and isinstance(value, dict):
        for key, item in value.items():
            yield from check(item, typing.get_args(first)[1], f".{key}")
    elif hasattr(first, "_pulumi_input_type") and isinstance(value, dict):
        fields, required = _fields(first)
        for key, item in value.items():
            if key in fields:
                yield from check(item, fields[key], f".{key}")
            else:
                yield Mismatch(f"{path}.{key}".removeprefix("."), "There is no such input.", suggest(key, fields))
        for key in sorted(required - value.keys()) if not partial else ():
            yield Mismatch(f"{path}.{key}".removeprefix("."), "This input is required.", "Add it.")
    elif enums := [option for option in options if isinstance(option, enum.EnumType)]:
        allowed = [member.value for member in typing.cast(type[enum.Enum], enums[0])]
        if value not in allowed and not (str in options and isinstance(value, str)):
            yield Mismatch(path, "This is not one of the allowed values.", suggest(str(value), map(str, allowed)))
    elif first not in _SCALARS or type(value) not in _SCALARS[first][1]:
        kind = _SCALARS[first][0] if first in _SCALARS else "a list" if origin is abc.Sequence else "a map"
        yield Mismatch(path, f"This must be {kind}.", "Change it to fit.")


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The members of a union, without the ways of passing a value that is not known yet."""
    origin = typing.get_origin(annotation)
    if origin is typing.Union:
        for member in typing.get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not type(None) and origin in (None, abc.Sequence, abc.Mapping):
        yield annotation


def python_names(args_class: type) -> dict[str, str]:
    """Keyword arguments by wire name."""
    return {wire: python for python, wire in _types().input_type_py_to_pulumi_names(args_class).items()}


def _types() -> Any:
    # No public function gives the wire names. The SDK's own serialiser reads them here.
    return importlib.import_module("pulumi._types")


@functools.cache
def _fields(args_class: type) -> tuple[dict[str, Any], set[str]]:
    wire_names = _types().input_type_py_to_pulumi_names(args_class)
    parameters = list(inspect.signature(args_class).parameters.values())
    required = {wire_names[parameter.name] for parameter in parameters if parameter.default is inspect.Parameter.empty}
    return _types().input_type_types(args_class), required
