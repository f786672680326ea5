"""Makes the JSON Schema of a stack file, for editors. Each field's docstring becomes its description."""

import ast
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

from batchyard.spec.base import Model
from batchyard.spec.existing_pool import EXISTING_POOLS
from batchyard.spec.stack import StackSpec

Schema = dict[str, Any]

_STACK_REFERENCE = {
    "type": "object",
    "properties": {"stack": {"type": "string"}, "output": {"type": "string"}},
    "required": ["stack", "output"],
    "additionalProperties": False,
}
_BOUND_KEYWORDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
"""pydantic leaves a bound under its own name if the type has a validator, and an editor would ignore that name."""


def described_models() -> Schema:
    """Returns pydantic's schema of the models, with a description on every field.

    pydantic can read the docstrings itself, but it would do so at every start of the program.
    """
    schema = StackSpec.model_json_schema()
    for model in set(_descendants(Model)):
        if model is StackSpec:
            _describe_fields(model, schema)
        elif model.__name__ in schema["$defs"]:
            _describe_fields(model, schema["$defs"][model.__name__])
    # The model keeps existing pools in a field of their own, but a user writes them under `pools`.
    existing_pool = schema["properties"].pop(EXISTING_POOLS)["additionalProperties"]
    pools = schema["properties"]["pools"]
    pools["additionalProperties"] = {"anyOf": [pools["additionalProperties"], existing_pool]}
    return schema


def _describe_fields(model: type[Model], schema: Schema) -> None:
    docstrings: dict[str, str] = {}
    # The base classes come first, so that a field which is declared again gets its newer docstring.
    for base in reversed(model.__mro__):
        if issubclass(base, Model):
            docstrings.update(_docstrings(base))
    for name, field in model.model_fields.items():
        schema["properties"][field.alias]["description"] = docstrings[name]


def _descendants(model: type[Model]) -> Iterator[type[Model]]:
    for child in model.__subclasses__():
        yield child
        yield from _descendants(child)


def _docstrings(model: type[Model]) -> Iterator[tuple[str, str]]:
    """Yields each field's name with the string under it. Python discards that string, so the source is parsed."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    for statement, following in itertools.pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, inspect.cleandoc(text)


def json_schema() -> Schema:
    """Returns the schema of a whole stack file. It leaves keys outside the `batchyard:` namespace alone."""
    models = described_models()
    sections = {f"batchyard:{key}": _widened(value) for key, value in models["properties"].items()}
    # A job may also be written as `{file: PATH}`, which is read before the model sees it.
    from_file = {"type": "object", "required": ["file"], "properties": {"file": {"type": "string"}}}
    jobs = sections["batchyard:jobs"]
    jobs["additionalProperties"] = {"anyOf": [{"$ref": "#/$defs/JobSpec"}, from_file]}
    config = {
        "type": "object",
        "properties": {
            **sections,
            "batchyard:defaults": {"type": "object", "description": "Sections that the stack's own are merged over."},
            "batchyard:secrets": {"type": "object", "description": "Encrypted values, by name."},
        },
        # A key is either one of batchyard's, or outside its namespace.
        "propertyNames": {
            "anyOf": [
                {"enum": [*sections, "batchyard:secrets", "batchyard:defaults"]},
                {"not": {"pattern": "^batchyard:"}},
            ]
        },
    }
    definitions = {name: _widened(model) for name, model in models["$defs"].items()}
    definitions["StackReference"] = _STACK_REFERENCE
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A batchyard stack config",
        "type": "object",
        "properties": {"config": config},
        "$defs": definitions,
    }


def _widened(schema: Any) -> Any:
    """Widens pydantic's schema of a value to every way in which a user may write that value."""
    if not isinstance(schema, dict):
        return schema
    description = {"description": schema["description"]} if "description" in schema else {}
    # The description goes back on the outermost schema below. The other three only annotate, and are left out.
    rules = {key: value for key, value in schema.items() if key not in ("description", "default", "title", "format")}
    rules = {_BOUND_KEYWORDS.get(key, key): value for key, value in rules.items()}
    for key in ("items", "additionalProperties"):
        if key in rules:
            rules[key] = _widened(rules[key])

    if "properties" in rules:
        # A section may be left empty, which YAML reads as null.
        properties = {name: _widened(value) for name, value in rules["properties"].items()}
        return {**description, **rules, "type": ["object", "null"], "properties": properties}
    members = rules.get("anyOf") or rules.get("oneOf")
    if members:
        return {**description, "anyOf": [_widened(member) for member in members]}
    if rules.get("type") == "array":
        # A single value stands for a list of one.
        return {**description, "anyOf": [rules, rules.get("items", {})]}
    if rules.get("type") in ("string", "integer", "number", "boolean"):
        # Any scalar may be another stack's output. And YAML reads unquoted text such as `1.5` as another type.
        if rules["type"] == "string":
            rules["type"] = ["string", "number", "boolean"]
        return {**description, "anyOf": [rules, {"$ref": "#/$defs/StackReference"}]}
    return {**description, **rules}
