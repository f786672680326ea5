"""These functions read and write YAML as a tree of nodes, in which each value stays exactly as it was typed.

Loading a file and dumping it again would turn `22.10` into `22.1`, and `no` into `false`.
"""

import re
from collections.abc import Iterator

import yaml

NodePath = tuple[str | int, ...]
Entry = tuple[yaml.Node, yaml.Node]

_UNLIMITED_WIDTH = 2**20
"""No line is this long, so PyYAML wraps none."""


def text_node(value: str) -> yaml.ScalarNode:
    return yaml.ScalarNode("tag:yaml.org,2002:str", value)


def map_node(entries: list[Entry]) -> yaml.MappingNode:
    return yaml.MappingNode("tag:yaml.org,2002:map", entries)


def entries_of(node: yaml.Node | None) -> list[Entry]:
    """Returns the keys and values of a map. Any other node has none."""
    return node.value if isinstance(node, yaml.MappingNode) else []


def child_of(node: yaml.Node | None, *keys: str) -> yaml.Node | None:
    """Follows keys down through maps. Returns None if one of them is missing."""
    for key in keys:
        values = [value for name, value in entries_of(node) if name.value == key]
        if not values:
            return None
        node = values[0]
    return node


def maps_in(root: yaml.Node, root_path: NodePath = ()) -> Iterator[tuple[NodePath, yaml.MappingNode]]:
    """Yields each map in a tree with its path. A map that several aliases lead to is yielded only once."""
    seen: set[int] = set()

    def walk(node: yaml.Node, path: NodePath) -> Iterator[tuple[NodePath, yaml.MappingNode]]:
        if id(node) in seen:
            return
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            yield path, node
            for key, value in node.value:
                yield from walk(value, (*path, key.value))
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                yield from walk(item, (*path, index))

    return walk(root, root_path)


class _Dumper(yaml.SafeDumper):
    def analyze_scalar(self, scalar: str) -> yaml.emitter.ScalarAnalysis:
        """Lets a value of digits and colons be written without quotes.

        PyYAML would write `{timeout: 1:30:00}` back with an integer tag, which Pulumi refuses.
        """
        analysis: yaml.emitter.ScalarAnalysis = super().analyze_scalar(scalar)
        if re.fullmatch(r"[\d:]*\d", scalar):
            analysis.allow_flow_plain = True
        return analysis


def text_of(root: yaml.Node) -> str:
    text: str = yaml.serialize(root, Dumper=_Dumper, allow_unicode=True, width=_UNLIMITED_WIDTH)
    return text
