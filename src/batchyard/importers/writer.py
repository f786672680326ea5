"""Writes a config as a stack file that people can read, and that Pulumi reads as it is meant."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from batchyard.importers.config import TOP, Commented, Config, Place

_SECTION_ORDER = ("account", "network", "storage", "registries", "pools", "users", "slurm", "jobs", "schedules")
_COMMENT_WIDTH = 120
# A map or list is written on one line if it is this short, or if it is a list of short items.
_WIDEST_ON_ONE_LINE = 90
_SHORT_ITEM_LENGTH = 25
_NEVER_WRAP = 2**20
# Pulumi takes more texts for numbers and dates than PyYAML does, such as 1e3 and 08. So these are quoted.
_NUMBER_OR_DATE = re.compile(r"[-+]?(\.?[0-9][0-9_]*\.?[0-9_]*([eE][-+]?[0-9]+)?|0[xXoObB]\w+)|\d{4}-\d.*")
_SECTION_WITH_ITS_COMMENTS = re.compile(r"(?m)^\n?((?:  #.*\n)*  batchyard:)")
"""This matches the start of a section, and any empty line above it. The group leaves that line out."""


class _Dumper(yaml.SafeDumper):
    """This dumper writes no anchors, and indents a list's dashes under its key."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    style = None
    if "\n" in text:
        style = "|"
    elif _NUMBER_OR_DATE.fullmatch(text):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


def _represent_map(dumper: _Dumper, value: Config) -> yaml.Node:
    # PyYAML would sort a dict, but leaves its items in their order.
    return dumper.represent_mapping("tag:yaml.org,2002:map", value.items(), flow_style=_fits_one_line(value))


def _represent_list(dumper: _Dumper, value: list[Any]) -> yaml.Node:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", value, flow_style=_fits_one_line(value))


def _fits_one_line(value: Config | list[Any]) -> bool:
    parts = [*value.keys(), *value.values()] if isinstance(value, dict) else value
    if any(_needs_own_line(part) for part in parts):
        return False
    if len(str(value)) <= _WIDEST_ON_ONE_LINE:
        return True
    return isinstance(value, list) and all(len(str(item)) < _SHORT_ITEM_LENGTH for item in value)


def _needs_own_line(value: Any) -> bool:
    return isinstance(value, dict | list | Commented) or (isinstance(value, str) and "\n" in value)


# The multi-representer covers subclasses of str, such as `Commented`. For str itself, PyYAML prefers a plain
# representer, so the one that it has by default must be replaced too.
_Dumper.add_multi_representer(str, _represent_text)
_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(dict, _represent_map)
_Dumper.add_representer(list, _represent_list)


def stack_file_text(origin: str, azure: Config, sections: Config, marks: Mapping[Place, list[str]]) -> str:
    """Returns the text of a stack file.

    :param origin: This completes the heading "Imported from …".
    :param azure: These settings go in the namespace `azure-native:`, and the `sections` in `batchyard:`.
    :param marks: These comments go above the entries at their places.
    """
    config = _namespaced_config(azure, sections)
    text = yaml.dump({"config": config}, Dumper=_Dumper, width=_NEVER_WRAP, allow_unicode=False)
    text = _with_comments(text, config, marks)
    heading = f"# Imported from {origin}. Look for CHANGED and FILL IN, then run `batchyard check`.\n"
    # An empty line goes before each section that has none. A text that ends in one would take in a second too.
    return heading + _SECTION_WITH_ITS_COMMENTS.sub(r"\n\1", text)


def _namespaced_config(azure: Config, sections: Config) -> Config:
    config = {_namespaced("azure-native", key): value for key, value in azure.items()}
    for key in sorted(sections, key=_SECTION_ORDER.index):
        if sections[key]:
            config[_namespaced("batchyard", key)] = sections[key]
    return config


def _namespaced(namespace: str, key: str) -> str:
    """Puts the namespace before a key. A key that carries a comment keeps it."""
    if isinstance(key, Commented):
        return Commented(f"{namespace}:{key}", key.comment)
    return f"{namespace}:{key}"


def _with_comments(text: str, config: Config, marks_by_place: Mapping[Place, list[str]]) -> str:
    """Inserts the comments into the config's YAML.

    PyYAML cannot write comments. So its output is parsed again to find each key's line, and they go in there.
    """
    root = yaml.compose(text, yaml.SafeLoader)
    assert root is not None
    # The document's only key is `config`. The comments for the top of the file go above it, on line 0.
    _, config_node = root.value[0]
    comments = [(0, comment) for comment in marks_by_place.get(TOP, ())]
    comments += _comments(config, config_node, TOP, marks_by_place)
    lines = text.split("\n")
    # The last comment goes in first, so that the numbers of the lines above it stay right.
    for number, comment in reversed(comments):
        indent = len(lines[number]) - len(lines[number].lstrip())
        lines[number:number] = _comment_lines(comment, indent)
    return "\n".join(lines)


def _comment_lines(comment: str, indent: int) -> list[str]:
    # A comment may quote the user's files, and a line break in it would end the comment.
    printable = "".join(char if char.isprintable() else " " for char in comment)
    start = " " * indent + "# "
    return textwrap.wrap(
        " ".join(printable.split()),
        _COMMENT_WIDTH,
        initial_indent=start,
        subsequent_indent=start,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _comments(
    value: Any, yaml_node: Any, place: Place, marks_by_place: Mapping[Place, list[str]]
) -> Iterator[tuple[int, str]]:
    """Yields the comments inside a value in the order of the file, each with the number of the line below it."""
    if isinstance(value, dict):
        for (key, inner), (key_node, inner_node) in zip(value.items(), yaml_node.value, strict=True):
            line = key_node.start_mark.line
            # A place names a section without its namespace, as in ("pools", "cpu").
            inner_place = (*place, key) if place else (key.removeprefix("batchyard:"),)
            if isinstance(key, Commented):
                yield line, key.comment
            for mark in marks_by_place.get(inner_place, ()):
                yield line, mark
            yield from _comments(inner, inner_node, inner_place, marks_by_place)
    elif isinstance(value, list):
        # A place consists of keys alone, so the items of a list have the place of the list.
        for inner, inner_node in zip(value, yaml_node.value, strict=True):
            yield from _comments(inner, inner_node, place, marks_by_place)
