"""Numbers that YAML changes on the way to the program. Only the stack file still shows them."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from batchyard.findings import Finding

_ALTERED = re.compile(r"[-+]?(0\d+|0[xob][0-9a-fA-F]+|\d+\.\d*0|[\d.]+[eE][-+]?\d+|\d+(_\d+)+)")
_TEXT_KEYS = {"env", "sweep", "command", "metadata", "labels", "options", "tags"}


def altered_numbers(stack_file: Path) -> Iterator[Finding]:
    """Where text belongs, 3.10 would arrive as 3.1, and 0750 as 488."""
    try:
        root = yaml.compose(stack_file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (OSError, yaml.YAMLError):
        # Pulumi has read it, or took the config from elsewhere.
        return
    for path, node in _scalars(root, (), set()):
        is_text = len(path) > 2 and not _TEXT_KEYS.isdisjoint(step.removeprefix("batchyard:") for step in path)
        if is_text and path[1].startswith("batchyard:") and not node.style and _ALTERED.fullmatch(node.value):
            place = ".".join(path[1:]).removeprefix("batchyard:")
            yield Finding(
                "quote-it",
                place,
                "YAML reads this as a number, and changes how it is written.",
                "Quote it.",
                node.value,
            )


def _scalars(
    node: yaml.Node | None, path: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[str, ...], yaml.ScalarNode]]:
    if id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        yield path, node
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _scalars(item, path, seen)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _scalars(value, (*path, str(key.value)), seen)
