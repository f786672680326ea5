"""Reads YAML so that a value means what it would in a stack file."""

import re
from pathlib import Path
from typing import Any

import yaml

from batchyard.spec.pulumi_yaml import MAX_YAML_BYTES

_MAX_VALUES = 1_000_000


class _Loader(yaml.BaseLoader):
    """Scalars stay as typed, which the models accept: `no`, `01:30:00` and `3.10` are all text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in own:
                raise yaml.MarkedYAMLError(problem="this key is repeated, or is not text", problem_mark=key.start_mark)
            own[key.value] = self.construct_object(value, deep=True)
        bases = own.pop("<<", [])
        for base in reversed(bases if isinstance(bases, list) else [bases]):
            merged.update(base if isinstance(base, dict) else {"<<": base})
        return {**merged, **own}

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and re.fullmatch("|~|null|Null|NULL", node.value) else node.value


def read_yaml(file: Path) -> Any:
    if file.stat().st_size > MAX_YAML_BYTES:
        raise ValueError("it is over 5 MB. Use a sweep over a CSV file.")
    with file.open("rb") as stream:
        content = yaml.load(stream, _Loader)
    pending, count = [content], 0
    while pending:
        value = pending.pop()
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if (count := count + 1) > _MAX_VALUES:
            raise ValueError("its aliases expand to more than a million values.")
    return content
