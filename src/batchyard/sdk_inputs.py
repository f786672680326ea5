"""Reads the input types of a generated Pulumi SDK as shapes, which `batchyard.spec.shapes` checks values against."""

import enum
import functools
import importlib
import inspect
import typing
from collections import abc
from collections.abc import Iterator
from typing import Any

from batchyard.spec.shapes import Shape

_SCALARS = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}


def shape_of(annotation: Any, *, whole: bool = False) -> Shape:
    """Returns the shape of an `…Args` class, or of the type of one of its fields.

    Some types contain themselves, so each field's shape is a function that reads it when it is needed. With `whole`,
    all of them are read at once, which gives plain JSON. That works only for a type that does not contain itself.

    A union of several `…Args` classes gets the shape of the first alone.
    """
    alternatives = list(_alternatives(annotation))
    if Any in alternatives or not alternatives:
        # The empty shape accepts any value.
        return {}
    first = alternatives[0]
    origin = typing.get_origin(first)
    if origin is abc.Sequence:
        (item_type,) = typing.get_args(first)
        return {"items": shape_of(item_type, whole=whole)}
    if origin is abc.Mapping:
        _, value_type = typing.get_args(first)
        return {"values": shape_of(value_type, whole=whole)}
    # Pulumi marks each `…Args` class with this attribute.
    if hasattr(first, "_pulumi_input_type"):
        return _shape_of_args_class(first, whole=whole)
    enums = [alternative for alternative in alternatives if isinstance(alternative, enum.EnumType)]
    if not enums:
        return {"type": _SCALARS.get(first, "a map")}
    if str in alternatives:
        # Azure may add values to such an enum, so the SDK takes any text for it.
        return {"type": "text"}
    members = typing.cast(type[enum.Enum], enums[0])
    return {"enum": [member.value for member in members]}


def _shape_of_args_class(args_class: type, *, whole: bool) -> Shape:
    field_types, required = _fields(args_class)
    fields: dict[str, Any] = {}
    for name, field_type in field_types.items():
        if whole:
            fields[name] = shape_of(field_type, whole=True)
        else:
            fields[name] = functools.partial(shape_of, field_type)
    return {"fields": fields, "required": sorted(required)}


def _alternatives(annotation: Any) -> Iterator[Any]:
    """Yields the members of a union, except None and the wrappers for values not yet known, such as `Output`."""
    origin = typing.get_origin(annotation)
    if origin is typing.Union:
        for member in typing.get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not type(None) and origin in (None, abc.Sequence, abc.Mapping):
        yield annotation


def python_names(args_class: type) -> dict[str, str]:
    """Maps each input's name on the wire, such as `vmSize`, to its keyword argument, such as `vm_size`."""
    wire_names = _pulumi_types().input_type_py_to_pulumi_names(args_class)
    return {wire_name: python_name for python_name, wire_name in wire_names.items()}


def _pulumi_types() -> Any:
    # No public function gives the wire names. The SDK's own serialiser reads them here.
    return importlib.import_module("pulumi._types")


@functools.cache
def _fields(args_class: type) -> tuple[dict[str, Any], set[str]]:
    """Returns the type of each field by its name on the wire, and the names of those that are required."""
    wire_names = _pulumi_types().input_type_py_to_pulumi_names(args_class)
    parameters = list(inspect.signature(args_class).parameters.values())
    required = {wire_names[parameter.name] for parameter in parameters if parameter.default is inspect.Parameter.empty}
    return _pulumi_types().input_type_types(args_class), required
