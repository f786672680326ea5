"""Shipyard's task factories as sweeps.

A factory makes many tasks from one, and fills each one's values into the command with Python's `str.format`. So each
`{field}` of that command becomes a sweep's `{{parameter}}`.
"""

import contextlib
import itertools
import math
import random
import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from batchyard.importers.config import Commented, Config, present
from batchyard.importers.shipyard.accounts import container_reference, linked_account
from batchyard.importers.shipyard.commands import literal, needs_shell
from batchyard.importers.shipyard.draft import Draft
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.transfers import split_remote_path
from batchyard.spec.values import FILL_IN

# If no sweep can compute a factory's values, they are written into the stack file, for at most this many tasks.
_MOST_LISTED = 20_000
# If a task has several kinds of factory or of sweep, Shipyard uses the first in these orders.
_FACTORY_KINDS = ("custom", "file", "repeat", "random", "parametric_sweep")
_SWEEP_KINDS = ("product", "product_iterables", "combinations", "permutations", "zip")
# Each distribution has its method of Python's `random`, and then the keys that hold that method's arguments.
_DISTRIBUTIONS = {
    "uniform": ("uniform", "a", "b"),
    "triangular": ("triangular", "low", "high", "mode"),
    "beta": ("betavariate", "alpha", "beta"),
    "exponential": ("expovariate", "lambda"),
    "gamma": ("gammavariate", "alpha", "beta"),
    "gauss": ("gauss", "mu", "sigma"),
    "lognormal": ("lognormvariate", "mu", "sigma"),
    "pareto": ("paretovariate", "alpha"),
    "weibull": ("weibullvariate", "alpha", "beta"),
}


class _TooManyTasks(Exception):
    pass


@dataclass
class Expansion:
    """The command, the sweep and the further inputs that a task's factory gives it."""

    command: str
    sweep: Config = field(default_factory=dict)
    size: int | None = 1
    """The sweep has this many tasks. It is None if the import cannot know."""
    inputs: list[Config] = field(default_factory=list)


def expand(draft: Draft, factories: Node, command: Node) -> Expansion:
    """Converts a task's factory, if it has one. Values that the import cannot supply are left to the user."""
    factory = _chosen_kind(factories, _FACTORY_KINDS)
    if not factory:
        return Expansion(literal(command.text))
    if factory.name == "repeat":
        return Expansion(literal(command.text), {"repeat": factory.number}, size=factory.number)
    if factory.name == "file" and not factory["azure_storage"]["is_file_share"]:
        return _blob_sweep(draft, factory, command)
    if factory.name == "file":
        factory.unsupported("Only blobs can be listed. List the share's files in `sweep.csv`, and mount the share.")
        return _sweep_to_fill_in(draft, factory, command)
    if factory.name == "custom":
        return _sweep_to_fill_in(draft, factory, command)
    try:
        if factory.name == "random":
            return _listed_sweep(factory, command, [(value,) for value in _random_values(factory)])
        return _parametric_sweep(_chosen_kind(factory, _SWEEP_KINDS), command)
    except _TooManyTasks:
        factory.unsupported(f"The import lists {_MOST_LISTED:,} tasks at most. Write these to a file for `sweep.csv`.")
        return _sweep_to_fill_in(draft, factory, command)


def _chosen_kind(section: Node, kinds: Sequence[str]) -> Node:
    """Returns the first of these keys that the section has, as Shipyard would, or an empty node if it has none."""
    given = [section[kind] for kind in kinds if section[kind]]
    if not given:
        return section[kinds[0]]
    for ignored in given[1:]:
        ignored.unsupported(f"Shipyard ignores this beside {given[0].name}. Give it a task of its own.")
    return given[0]


def _replace_fields(command: Node, replacement: Callable[[str, str], str]) -> str:
    """Returns the command with each `{field}` replaced, and with the text between the fields escaped.

    :param replacement: This gets a field's name or position, and its formatting, such as `!r` or `:03d`. If the factory
        has no such value, its `ValueError` or `LookupError` is reported as a mistake in the command.
    """
    parts = []
    positions = itertools.count()
    plain_text = ""
    try:
        for text, name, format_spec, conversion in string.Formatter().parse(command.text):
            # The parser ends a text at each doubled brace, so the pieces are joined before they are escaped.
            plain_text += text
            if name is None:
                continue
            formatting = ""
            if conversion:
                formatting += f"!{conversion}"
            if format_spec:
                formatting += f":{format_spec}"
            parts += [literal(plain_text), replacement(name or str(next(positions)), formatting)]
            plain_text = ""
    except (ValueError, LookupError):
        command.fail("A {field} in this names no value of the task factory.", "Write other braces as {{ and }}.")
    return "".join([*parts, literal(plain_text)])


def _parameter(name: str) -> str:
    return "{{" + name + "}}"


def _parameter_names(count: int) -> list[str]:
    """Returns names for a sweep's parameters.

    A sweep takes its parameters in the order of their names, so the numbers in them all have one width.
    """
    width = len(str(count - 1))
    return [f"arg{position:0{width}}" for position in range(count)]


def _parametric_sweep(sweep: Node, command: Node) -> Expansion:
    # This marks every key of the sweep as carried over, for the report.
    sweep.read()
    if sweep.name in ("combinations", "permutations"):
        # Shipyard's names are those of Python's itertools.
        function = f"{sweep.name}_with_replacement" if sweep["replacement"].is_on else sweep.name
        rows = getattr(itertools, function)(_values(sweep["iterable"]), sweep["length"].number)
        return _listed_sweep(sweep, command, rows)
    if sweep.name == "product":
        return _product_sweep(sweep, command, [_range(axis) for axis in sweep])
    # An axis that is a text stands for its characters.
    axes = [_values(axis) or list(axis.text) for axis in sweep]
    if sweep.name == "zip":
        return _listed_sweep(sweep, command, zip(*axes, strict=False))
    return _product_sweep(sweep, command, axes)


def _values(source: Node) -> list[str | float]:
    """Returns a list's values with their types, since `{0:03}` pads a number on the left and a text on the right."""
    return [_value(item) for item in source.read()]


def _value(item: Node) -> str | float:
    """Returns an item as the text, boolean or number that Shipyard would have read."""
    text = item.text
    if item.is_text:
        return text
    if text in ("true", "false"):
        return text == "true"
    # Shipyard reads YAML 1.2, in which a leading zero does not make a number octal. Base 0 takes a prefix such as 0x.
    for base in (10, 0):
        with contextlib.suppress(ValueError):
            return int(text, base)
    with contextlib.suppress(ValueError):
        return float(text)
    return text


def _product_sweep(sweep: Node, command: Node, axes: Sequence[range | list[str | float]]) -> Expansion:
    """Returns a `product` of the axes, or their combinations as a list if the command formats any value."""
    names = _parameter_names(len(axes))
    formattings = []

    def replacement(position: str, formatting: str) -> str:
        formattings.append(formatting)
        return _parameter(names[int(position)])

    text = _replace_fields(command, replacement)
    if any(formattings):
        # A sweep's parameter has no formatting, so the formatted values must be listed.
        return _listed_sweep(sweep, command, itertools.product(*axes))
    parameters: Config = {}
    for name, axis in zip(names, axes, strict=True):
        if isinstance(axis, range):
            parameters[name] = {"from": axis[0], "to": axis[-1]}
            if axis.step != 1:
                parameters[name]["step"] = axis.step
        else:
            texts = [str(value) for value in axis]
            parameters[name] = texts
            _note_values_for_the_shell(sweep, texts)
    return Expansion(text, {"product": parameters}, size=math.prod(len(axis) for axis in axes))


def _range(source: Node) -> range:
    start, stop, step = (source[key].number or 0 for key in ("start", "stop", "step"))
    if not step or not range(start, stop, step):
        source.fail("This range has no values.", "Give it a step that leads from start towards stop.")
    return range(start, stop, step)


def _listed_sweep(source: Node, command: Node, all_rows: Iterable[Sequence[Any]]) -> Expansion:
    """Returns a `zip` with a column for each field of the command, whose values are as Shipyard would write them."""
    rows = list(itertools.islice(all_rows, _MOST_LISTED + 1))
    if len(rows) > _MOST_LISTED:
        raise _TooManyTasks
    if not rows:
        source.fail("This makes no task.", "Give it values, or remove the task.")
    columns: dict[str, list[str]] = {}
    names_by_field: dict[tuple[str, str], str] = {}

    def replacement(position: str, formatting: str) -> str:
        name = _parameter_names(len(rows[0]))[int(position)]
        if name in columns:
            # The same value with another formatting needs a column of its own. The suffix only makes the name unique.
            name = f"{name}_{len(names_by_field)}"
        # A field that has come up before, with the same formatting, keeps the column that it got then.
        name = names_by_field.setdefault((position, formatting), name)
        template = "{0" + formatting + "}"
        values = [row[int(position)] for row in rows]
        try:
            columns[name] = [template.format(value) for value in values]
        except ValueError as error:
            message = f"{{{position}{formatting}}} cannot format a value of the task factory: {error}."
            command.fail(message, "Correct the format, or write numbers without quotes.")
        return _parameter(name)

    text = _replace_fields(command, replacement)
    if not columns:
        return Expansion(text, {"repeat": len(rows)}, size=len(rows))
    for column in columns.values():
        _note_values_for_the_shell(source, column)
    return Expansion(text, {"zip": columns}, size=len(rows))


def _note_values_for_the_shell(source: Node, values: Iterable[str]) -> None:
    if any(" " in value or needs_shell(value) for value in values):
        source.partly_kept("A value now stays one word of text. Shipyard let the shell split and expand it.")


def _random_values(source: Node) -> list[float]:
    """Draws the values of a random task factory, once and at the time of the import.

    With a seed, they are those that Shipyard would have drawn.
    """
    generator = random.Random(source["seed"].number)
    method, arguments = _random_method(source)
    draw = getattr(generator, method)
    # One more than the limit is enough to show that there are too many.
    count = min(source["generate"].number or 0, _MOST_LISTED + 1)
    try:
        return [draw(*arguments) for _ in range(count)]
    except (ValueError, ArithmeticError) as error:
        source.fail(f"No value can be drawn: {error}.", "Correct the distribution's parameters.")


def _random_method(source: Node) -> tuple[str, Sequence[float]]:
    """Returns the name of the method of `random.Random` that draws one value, and that method's arguments."""
    if source["integer"]:
        source["distribution"].unsupported("Shipyard ignores this beside integer. Give it a task of its own.")
        numbers = _range(source["integer"])
        return "randrange", [numbers.start, numbers.stop, numbers.step]
    distribution = _chosen_kind(source["distribution"], list(_DISTRIBUTIONS))
    if not distribution:
        source.fail("This needs integer or distribution.", "Add one of them.")
    method, *keys = _DISTRIBUTIONS[distribution.name]
    return method, [float(distribution[key].text) for key in keys if distribution[key]]


def _blob_sweep(draft: Draft, factory: Node, command: Node) -> Expansion:
    """Returns a sweep with a task for each blob, which that task also downloads."""
    storage = factory["azure_storage"]
    container, path = split_remote_path(draft, storage)
    link = storage["storage_account_settings"]
    reference = container_reference(draft, link, container)
    account = linked_account(draft, link)
    account_name = account["account"].filled_in_text or FILL_IN
    endpoint = account["endpoint"].filled_in_text or "core.windows.net"
    blob_path = _parameter("blob.path")
    # Shipyard offers these fields to the command. `task_filepath` names one of them as the path of the download.
    fields = {
        "file_path": blob_path,
        "file_name": _parameter("blob.name"),
        "file_name_no_extension": _parameter("blob.stem"),
        "file_path_with_container": f"{container}/{blob_path}",
        "url": f"https://{account_name}.blob.{endpoint}/{container}/{blob_path}",
    }

    # Shipyard lists the whole container, and matches `include` against each blob's whole name. So those patterns are
    # kept as they are, and the path of `remote_path` narrows only a sweep that has none.
    include = storage["include"].texts
    if not include and path:
        include = [f"{path}*"]
    blobs = {**reference, **present(include=include, exclude=storage["exclude"].texts)}
    comment = "Listed when the job is deployed, which fails while no blob matches. The task ids come from their names."
    download = {**reference, "blob": blob_path, "path": fields[factory["task_filepath"].text]}
    text = _replace_fields(command, lambda name, _: fields[name])
    return Expansion(text, {Commented("blobs", comment): blobs}, size=None, inputs=[download])


def _sweep_to_fill_in(draft: Draft, factory: Node, command: Node) -> Expansion:
    """Returns a sweep with the command's parameters, whose values the user must supply."""
    item: Config = {}

    def replacement(name_or_position: str, _: str) -> str:
        name = f"arg{name_or_position}" if name_or_position.isdecimal() else name_or_position
        item[name] = FILL_IN
        return _parameter(name)

    text = _replace_fields(command, replacement)
    comment = draft.gap(factory, "the sweep's values, as `items` or a `csv` file.")
    # A command without fields still gets one parameter, so that the item has a place to fill in.
    return Expansion(text, {Commented("items", comment): [item or {"arg0": FILL_IN}]}, size=None)
