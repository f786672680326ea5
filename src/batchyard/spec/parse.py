"""Reads a raw config into a `StackSpec`, and turns each of pydantic's errors into a finding for the user."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from batchyard.findings import ConfigError, Finding
from batchyard.spec.base import Invalid, Model, Source, UnknownKey, suggest
from batchyard.spec.existing_pool import EXISTING_POOLS, is_existing_pool
from batchyard.spec.network import DEFAULT_SUBNET
from batchyard.spec.stack import StackSpec

M = TypeVar("M", bound=Model)

_UNION_TAGS = ("[key]", "<map>", "<list>", "<scalar>", "<word>", "<vault>", "<pool>")
"""pydantic puts these steps into the location of an error, but they are no keys of the config."""
_NAMED_SECTIONS = ("pools", "jobs", "schedules", "users")
"""In these sections, a problem in one entry does not keep the other entries from being checked."""
_SEPARABLE_JOB_KEYS = (
    "priority",
    "retries",
    "timeout",
    "retention",
    "metadata",
    "labels",
    "wait",
    "waitTimeout",
    "onDelete",
)
"""These keys only tune a job, so one that is at fault gives way to its default, and the rest of the job is checked.

A problem in any other key leaves the whole job out.
"""
_REFERABLE_SECTIONS = (
    "pools",
    "storage.containers",
    "storage.shares",
    "network.subnets",
    "registries",
    "certificates",
    "applications",
    "users",
)
"""Other parts of the config refer to the entries of these sections by name."""
_EXPECTED_TYPES = {
    "bool": ("true or false", "Write true or false."),
    "dict": ("a map", "Write `key: value` pairs under it."),
    "model": ("a map", "Write `key: value` pairs under it."),
    "int": ("a whole number", "Write a number, such as 2."),
    "float": ("a number", "Write a number without a unit, such as 2.5."),
    "string": ("text", 'Quote it. YAML takes `a: b` and `{a}` for maps, and needs "" for empty text.'),
    "tuple": ("a list", "Write it as [a, b]."),
}
"""This maps the first word of pydantic's error type, as in `int_parsing`, to what was expected and to the fix."""
_LONGEST_VALUE_SHOWN = 80


@dataclass(frozen=True)
class Parsed:
    """The part of a config that could be parsed, and the findings about the rest."""

    spec: StackSpec
    """The parts that have findings are left out of the spec, so that the rest can still be checked."""
    findings: Sequence[Finding]
    broken_sections: Collection[str]
    """These top-level sections were left out whole, so the spec has their defaults."""
    incomplete_sections: Collection[str]
    """These top-level sections were left out whole or in part."""


def parse_config(
    raw: Mapping[str, Any], secret_names: Collection[str], root: Path, withheld: Collection[str] = ()
) -> Parsed:
    """Parses as much of a config as is valid, and returns findings for the rest.

    `raw` maps the keys of the `batchyard:` namespace, other than `secrets`, to their values. The `withheld` sections
    hold an encrypted value, which must not reach pydantic, so only the names of their entries are read. Raises
    `ConfigError` if there is a problem that leaving parts out does not remove.
    """
    source = Source({**_declared_names(raw), "secrets": secret_names}, root)
    sections = {key: value for key, value in raw.items() if key not in withheld}
    broken_sections = set(withheld)
    findings: list[Finding] = []
    # pydantic returns nothing of a config that has an error, so it is parsed again without the parts at fault. That can
    # show further errors, because a model is judged as a whole only once each of its keys is valid.
    while True:
        incomplete_sections = broken_sections | {key for key in sections if sections[key] is not raw[key]}
        try:
            return Parsed(_validate(sections, source), tuple(findings), broken_sections, incomplete_sections)
        except ValidationError as error:
            problems = [_placed_as_typed(problem) for problem in error.errors(include_url=False)]
        findings += [_finding(problem) for problem in problems]
        sections_before = dict(sections)
        for problem in problems:
            _leave_out(_removable_place(problem["loc"], sections_before), sections, broken_sections)
        if sections == sections_before:
            # Another pass would only find the same again.
            raise ConfigError(findings)


def _declared_names(raw: Mapping[str, Any]) -> dict[str, list[str]]:
    """Returns the names that the config may refer to, by section.

    They come from the raw config, so that an entry which is left out for a problem still counts as declared.
    """
    names = {section: _names_in(raw, section) for section in _REFERABLE_SECTIONS}
    existing_subnets = _names_in(raw, "network.existing.subnets")
    names["network.subnets"] = existing_subnets or names["network.subnets"] or [DEFAULT_SUBNET]
    pools = raw.get("pools")
    if isinstance(pools, Mapping):
        names[EXISTING_POOLS] = [str(name) for name, entry in pools.items() if is_existing_pool(entry)]
    return names


def _placed_as_typed(problem: ErrorDetails) -> ErrorDetails:
    """Puts the problem of an existing pool back under `pools`, where the config has that pool."""
    section, *rest = problem["loc"]
    if section == EXISTING_POOLS and rest:
        return {**problem, "loc": ("pools", *rest)}
    return problem


def _removable_place(location: Sequence[str | int], sections: Mapping[str, Any]) -> Sequence[str | int]:
    """Returns a problem's location, cut down to its section if the entry that it names cannot be found there.

    That happens with a key such as the number 1.5, which pydantic's location has as text.
    """
    entries = sections.get(str(location[0]))
    if len(location) > 1 and isinstance(entries, Mapping) and location[1] in entries:
        return location
    return location[:1]


def _leave_out(location: Sequence[str | int], sections: dict[str, Any], broken_sections: set[str]) -> None:
    """Takes as little out of `sections` as removes the problem at this location: a key, an entry or a section."""
    section = str(location[0])
    if section in broken_sections:
        # An earlier problem has taken the whole section out.
        return
    if section == "jobs" and _is_separable_job_key(location, sections):
        job_id, key = location[1:3]
        job = _without(sections["jobs"][job_id], key)
        sections["jobs"] = {**sections["jobs"], job_id: job}
    elif section in _NAMED_SECTIONS and len(location) > 1:
        sections[section] = _without(sections[section], location[1])
    else:
        sections.pop(section, None)
        broken_sections.add(section)


def _is_separable_job_key(location: Sequence[str | int], sections: Mapping[str, Any]) -> bool:
    if len(location) < 3 or location[2] not in _SEPARABLE_JOB_KEYS:
        return False
    jobs = sections["jobs"]
    job_id = location[1]
    # An earlier problem may have removed the whole job, and a key that comes from a job's file cannot be removed.
    return job_id in jobs and "file" not in jobs[job_id]


def _without(entries: Mapping[Any, Any], unwanted: str | int) -> dict[Any, Any]:
    return {key: value for key, value in entries.items() if key != unwanted}


def parse_model(model: type[M], raw: Any, file: Path, source: Source | None = None) -> M:
    """Parses a file other than the stack's config, such as a job file. `source` has the names it may refer to."""
    try:
        return model.model_validate(raw, context=source or Source({}, file.parent), by_name=False)
    except ValidationError as error:
        raise ConfigError(map(_finding, error.errors()), str(file)) from None


def describe_problems(error: ValidationError, section: str) -> str:
    """Gives the place, cause and fix of each problem in one section of a config that was parsed on its own."""
    findings = [_finding({**problem, "loc": (section, *problem["loc"])}) for problem in error.errors()]
    return "\n".join(f"{finding.path}: {finding.message} {finding.fix}" for finding in findings)


def _validate(raw: Mapping[str, Any], source: Source) -> StackSpec:
    return StackSpec.model_validate(dict(raw), context=source, by_name=False)


def _names_in(raw: Any, section: str) -> list[str]:
    """Returns the names of a section's entries. The config has not been validated yet, so it may have any shape."""
    for key in section.split("."):
        if not isinstance(raw, Mapping):
            return []
        raw = raw.get(key)
    if not isinstance(raw, Mapping | list):
        return []
    return [str(name) for name in raw]


def _finding(problem: ErrorDetails) -> Finding:
    location = [part for part in problem["loc"] if part not in _UNION_TAGS]
    value = problem["input"]
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, Invalid):
        return _finding_of_validator(cause, location, value)
    if isinstance(value, UnknownKey):
        return _finding_of_unknown_key(value, location)
    path = _path(location)
    if problem["type"] == "missing":
        return Finding("missing-key", path, "This key is required.", f"Add `{location[-1]}`.")
    kind, _, fault = problem["type"].partition("_")
    if kind in _EXPECTED_TYPES and fault in ("type", "parsing", "from_float"):
        expected, fix = _EXPECTED_TYPES[kind]
        return Finding("wrong-type", path, f"This must be {expected}.", fix, show(value))
    # What is left is a limit, such as a range or a length. pydantic's own message is reworded for it.
    message = problem["msg"].replace("Input should", "This must").replace(" after validation", "")
    return Finding("out-of-range", path, f"{message}.", "Change it to fit.", show(value))


def _finding_of_validator(cause: Invalid, location: Sequence[str | int], value: Any) -> Finding:
    # The validator was given the whole model, and the finding shows only the value of the key at fault.
    for step in cause.at:
        value = value.get(step) if isinstance(value, dict) else None
    shown = None if cause.hide or value is None else show(value)
    return Finding(cause.rule, _path([*location, *cause.at]), cause.message, cause.fix, shown)


def _finding_of_unknown_key(unknown: UnknownKey, location: Sequence[str | int]) -> Finding:
    path = _path(location)
    if unknown.retirement:
        return Finding("retired-key", path, "Azure no longer has this.", unknown.retirement, show(unknown.value))
    if len(location) == 1 and "." in path:
        # Without --path, `pulumi config set` makes one top-level key that has the dots in its name.
        fix = f"Remove it, and set it with --path: pulumi config set --path batchyard:{path} VALUE"
    elif unknown.known_keys:
        fix = suggest(str(location[-1]), unknown.known_keys)
    else:
        fix = "Remove it."
    return Finding("unknown-key", path, "This key is not known here.", fix, show(unknown.value))


def _path(location: Sequence[str | int]) -> str:
    """Writes a location as a config path, such as `jobs.film.tasks.join.inputs[0]`."""
    steps = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in location]
    return "".join(steps).lstrip(".")


def show(value: Any) -> str:
    """Writes a value for a report: as JSON, and cut short if it is long."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= _LONGEST_VALUE_SHOWN:
        return text
    return text[: _LONGEST_VALUE_SHOWN - len("...")] + "..."
