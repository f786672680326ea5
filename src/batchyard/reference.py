"""Writes configuration.md, checks.md and config.schema.json from the models and the catalogue of rules.

`make docs` runs it, as `python -m batchyard.reference docs`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from batchyard.checks.catalogue import SECTIONS
from batchyard.plan.pool.inputs import UPDATE_POLICY
from batchyard.spec.base import config_key
from batchyard.spec.image import ALIASES
from batchyard.spec.json_schema import Schema, described_models, json_schema
from batchyard.spec.times import format_duration, parse_duration

_CONFIGURATION_INTRODUCTION = """\
# Configuration

<!-- Made from the models by `make docs`. -->

This page lists every key of a stack file, such as `Pulumi.dev.yaml`. The top-level keys go under `config:` with the
prefix `batchyard:`, whatever your project is called. Each heading below is the path to a group of keys, in which `NAME`
stands for a name that you choose, and `[]` for an item of a list. So `pools.NAME.nodes` describes the last line here:

```yaml
config:
  azure-native:location: swedencentral
  batchyard:pools:
    cpu:
      vmSize: Standard_D4ds_v5
      nodes: {dedicated: 2}
```

A group of keys that is used in several places is listed once, at the first of them.

These rules hold for every key:

- A value from a fixed set of choices, or a VM size, may be written in any letter case.
- Where a list is expected, a single value stands for a list of one.
- A duration is written as `90m`, `1h30m`, `PT90M` or `01:30:00`.
- Put versions and file modes in quotes, because YAML turns 22.10 into 22.1.
- A secret is written as `{secret: name}`. Set it with `pulumi config set --secret --path batchyard:secrets.name`.
- Any value may come from another stack's outputs, written as `{stack: org/project/stack, output: path.to.value}`.
- `batchyard:defaults` holds sections that [several stacks share](pull-requests.md#stacks-that-share-defaults).
- The path of a local file is relative to the folder that holds `Pulumi.yaml`.

The table of a pool's keys has a column called Change. A *live* key is changed in place. A change to a *roll* key
needs new nodes, so batchyard [replaces the pool](operations.md#changing-a-pool), which is called a roll.

For completion in an editor, start the stack file with `# yaml-language-server: $schema=PATH/config.schema.json`.
"""
_CHECKS_INTRODUCTION = """\
# Checks

<!-- Made from the rules by `make docs`. -->

To find the mistakes in a config before you deploy it, run:

    batchyard check [FILE]... [--format text|json|markdown]

The command needs no credentials, network or Pulumi. With no FILE it checks every stack file of the project. A FILE may
also be a [job file](jobs.md#checking-a-job-file). It exits with 1 if it finds an error.

`pulumi preview` and `pulumi up` run the same rules. They can check more, because they also read secrets, other stacks
and the account's quotas.

Each finding names its rule in brackets, and the tables below say what each rule finds. An error stops a deploy, and a
warning does not. To leave a rule out, list it in the config or pass it to `--ignore`. A rule that is marked "always"
cannot be left out.

```yaml
batchyard:checks:
  ignore: [open-login]
  quotas: {dedicatedCores: 350, spotCores: 100, families: {standardDDSv5Family: 64}}
```

`batchyard check` does not ask Azure for the account's quotas, so it knows only those that you give under `quotas`.

Some rules depend on the date, such as those for images that Azure retires. `--today DATE` shows what they will say on
that day. The variable `BATCHYARD_TODAY` does the same, for a preview too.

With `--format json`, the output is `{"findings": [{"rule", "severity", "path", "message", "fix", "file", "line"}]}`.
If a pool has a `timeZone`, the output also has `notes`, whose sentences say how far ahead its formula is right.
"""
_WITH_EXISTING = "<existing>"
"""Two models have the path `pools.NAME`: a pool that the stack makes, and one that exists. This is added to the path of
the second, and is turned into words in its headings."""
_FORMATS = {"duration": "duration", "date-time": "date and time"}
_TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false", "object": "map"}


def configuration_markdown() -> str:
    """Returns the text of configuration.md."""
    models = described_models()
    lines = [_CONFIGURATION_INTRODUCTION]
    lines += _sections("", models, models["$defs"], listed=set())
    lines += [
        "## Image aliases\n",
        "A pool's `image` may be one of these aliases. Each stands for an Azure Marketplace image, and always will.\n",
        *_table_head(["Alias", "Publisher / offer / SKU"]),
    ]
    for alias, image in ALIASES.items():
        lines.append(_table_row([f"`{alias}`", " / ".join(image)]))
    return "\n".join(lines) + "\n"


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table_head(columns: list[str]) -> list[str]:
    return [_table_row(columns), "|---" * len(columns) + "|"]


def _sections(path: str, model: Schema, definitions: Schema, listed: set[str]) -> Iterator[str]:
    """Yields the lines of a model's section, and then those of each model inside it that has no section yet.

    `listed` holds the names of the models that have one, and this function adds to it.
    """
    heading = f"`{path}`" if path else "Top level"
    if _WITH_EXISTING in path:
        heading = f"`{path.replace(_WITH_EXISTING, '')}` with `existing`"
    yield f"## {heading}\n"
    yield from _table_of_keys(path, model)
    yield ""
    for key, schema in model["properties"].items():
        for step, name in _nested_models(schema):
            # A group is listed once. Secrets are explained in the introduction, and some groups have no keys.
            if name in listed or name.endswith("SecretRef") or not definitions[name]["properties"]:
                continue
            listed.add(name)
            inner_path = f"{path}.{key}{step}".lstrip(".")
            if name == "ExistingPoolSpec":
                inner_path += _WITH_EXISTING
            yield from _sections(inner_path, definitions[name], definitions, listed)


def _table_of_keys(path: str, model: Schema) -> Iterator[str]:
    columns = ["Key", "Value", "Default", "Meaning"]
    update_policies = {}
    if path == "pools.NAME":
        columns.append("Change")
        update_policies = {config_key(field): policy for field, policy in UPDATE_POLICY.items()}
    yield from _table_head(columns)
    for key, schema in model["properties"].items():
        default = "required" if key in model.get("required", ()) else _default(schema)
        meaning = " ".join(schema["description"].split())
        cells = [f"`{key}`", _kind(schema), default, meaning]
        if key in update_policies:
            cells.append(update_policies[key])
        yield _table_row(cells)


def _members(schema: Schema) -> list[Schema]:
    """Returns the members of a union, apart from null. A schema that is no union has none."""
    members = schema.get("anyOf") or schema.get("oneOf") or []
    return [member for member in members if member.get("type") != "null"]


def _nested_models(schema: Any, step: str = "") -> Iterator[tuple[str, str]]:
    """Yields each model that a key's value may hold: the path from the key to it, such as `.NAME`, and its name."""
    if not isinstance(schema, dict):
        # The calls below pass None for a part that the schema lacks, and `additionalProperties` may be a boolean.
        return
    if "$ref" in schema:
        yield step, schema["$ref"].rpartition("/")[2]
    for member in _members(schema):
        yield from _nested_models(member, step)
    yield from _nested_models(schema.get("additionalProperties"), f"{step}.NAME")
    yield from _nested_models(schema.get("items"), f"{step}[]")


def _kind(schema: Schema) -> str:
    """Says in words what kind of value a key takes, for the Value column."""
    members = _members(schema)
    if members:
        distinct_kinds = dict.fromkeys(_kind(member) for member in members)
        return " or ".join(distinct_kinds)
    if "$ref" in schema:
        return "secret" if schema["$ref"].endswith("SecretRef") else "map"
    if "const" in schema:
        return f"`{schema['const']}`"
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("type") == "array":
        item = _kind(schema["items"])
        if " or " in item:
            item = f"({item})"
        return f"list of {item}"
    # A map has a schema here if its values are of one type. For a map of anything, there is `true` or `{}`.
    if isinstance(schema.get("additionalProperties"), dict) and schema["additionalProperties"]:
        return "map by name"
    return _FORMATS.get(schema.get("format", "")) or _TYPES[schema.get("type", "object")]


def _default(schema: Schema) -> str:
    """Returns the cell of the Default column. It is blank for no default, for an empty list and for any map."""
    value = schema.get("default")
    if value is None or value == [] or isinstance(value, dict):
        return ""
    if schema.get("format") == "duration":
        # The schema has it in ISO 8601, such as `PT30M`, and the page shows it as people write it.
        return f"`{format_duration(parse_duration(value))}`"
    if isinstance(value, str):
        return f"`{value}`"
    return f"`{json.dumps(value)}`"


def checks_markdown() -> str:
    """Returns the text of checks.md."""
    lines = [_CHECKS_INTRODUCTION]
    for title, rules in SECTIONS.items():
        lines.append(f"## {title}\n")
        lines += _table_head(["Rule", "Severity", "Finds"])
        for rule, description in rules.items():
            severity = description.severity if description.can_be_ignored else "error, always"
            lines.append(_table_row([f"`{rule}`", severity, description.finds]))
        lines.append("")
    return "\n".join(lines)


def files() -> dict[str, str]:
    """Returns the text of each generated file, by its name."""
    return {
        "configuration.md": configuration_markdown(),
        "checks.md": checks_markdown(),
        "config.schema.json": json.dumps(json_schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for file_name, text in files().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
