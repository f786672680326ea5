"""Rules for the names that the config gives to resources, and for the identities that it brings."""

import re
from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.access.assignments import existing_identities
from batchyard.plan.chosen_names import (
    DEFAULT_ENTRY,
    KINDS,
    PLACEHOLDER,
    STORAGE_KINDS,
    Choice,
    chosen_name,
    nameable_resources,
)
from batchyard.plan.names import RESERVED_WORDS, slug
from batchyard.spec import StackSpec
from batchyard.spec.base import config_key, suggest

_SECTIONS_WITH_RESOURCES = (
    "account",
    "network",
    "storage",
    "registries",
    "applications",
    "pools",
    "certificates",
    "slurm",
    "monitoring",
)
"""If one of these sections did not parse, the list of the stack's resources may be wrong.

The rules about clashes and unused entries are then skipped.
"""
_SECTIONS_WITH_ENTRIES = ("pools", "jobs", "schedules")
"""One entry of these may be the only reason for a resource: a pool's identity, or the storage for local files."""


def _choices(spec: StackSpec) -> Iterator[tuple[str, str, Choice]]:
    """Yields the kind, the logical name and the chosen name of each resource that has one."""
    for kind, logical_name in nameable_resources(spec):
        choice = chosen_name(spec.names, kind, logical_name)
        if choice:
            yield kind, logical_name, choice


def _refused_names(spec: StackSpec) -> Iterator[Problem]:
    """Finds names that Azure would refuse.

    One key of `names` may hold a pattern that names several resources. Only its first problem is reported.
    """
    problems: dict[str, Problem] = {}
    for kind, _, (name, path) in _choices(spec):
        rule = KINDS[kind].rule
        # The placeholder has been filled in by now, so a brace that is left belongs to an unknown one.
        if "{" in name:
            problem = Problem(path, name, f"{PLACEHOLDER} is the only placeholder.", "Write the rest out.")
        elif not re.fullmatch(rule.pattern, name, re.ASCII):
            problem = Problem(path, name, f"In Azure this name must be {rule.in_words}.", "Change it to fit.")
        elif KINDS[kind].is_public and RESERVED_WORDS.search(name.lower()):
            message = "Azure refuses a public name that has microsoft or windows in it, or starts with login or xbox."
            problem = Problem(path, name, message, "Choose another.")
        else:
            continue
        problems.setdefault(path, problem)
    yield from problems.values()


def _budget_without_placeholder(spec: StackSpec) -> Iterator[Problem]:
    budget = spec.names.budget
    if budget is not None and PLACEHOLDER not in budget:
        message = "A changed budget is made beside the old one, so its name must change with it."
        yield Problem("names.budget", budget, message, f"Put {PLACEHOLDER} in it.")


def _clashes(spec: StackSpec) -> Iterator[Problem]:
    """Finds two resources of one Azure type with the same name, of which the second would overwrite the first."""
    # This says what has each name, by the Azure type and the name in lower case.
    holders: dict[tuple[str, str], str] = {}
    # An identity that the config brings has taken its name already, if it lies in the stack's own resource group.
    for path, identity in existing_identities(spec).items():
        *_, group, _providers, _namespace, _type, name = identity.lower().split("/")
        if group == (spec.resource_group.existing or "").lower():
            holders["identity", name] = path
    for kind, logical_name, (name, path) in _choices(spec):
        azure_type = "storage" if kind in STORAGE_KINDS.values() else kind
        holder = holders.setdefault((azure_type, name.lower()), logical_name)
        if holder != logical_name:
            message = f"Both {holder} and {logical_name} would have this name."
            yield Problem(path, name, message, f"Give each its own, or put {PLACEHOLDER} in a pattern.")


def _unused_entries(spec: StackSpec) -> Iterator[Problem]:
    """Finds entries of `names` that are for a resource which the stack does not make."""
    resources = nameable_resources(spec)
    for kind, value in spec.names:
        # Only a map has entries for single resources.
        if not isinstance(value, dict):
            continue
        known_entries = [slug(logical_name) for other_kind, logical_name in resources if other_kind == kind]
        for entry in value:
            if entry != DEFAULT_ENTRY and entry not in known_entries:
                message = "The stack makes no such resource, so this names nothing."
                fix = suggest(entry, [*known_entries, DEFAULT_ENTRY])
                yield Problem(f"names.{config_key(kind)}.{entry}", None, message, fix)


def _identities_with_wider_roles(spec: StackSpec) -> Iterator[Problem]:
    """Finds the account's or the controller's identity in a place where users' code can sign in as it."""
    identities = {path: identity.lower() for path, identity in existing_identities(spec).items()}
    for trusted in ("account.identity", "slurm.controller.identity"):
        for path, identity in identities.items():
            is_open_to_users = path.startswith(("pools.", "slurm.login."))
            if is_open_to_users and identity == identities.get(trusted):
                message = f"This is also {trusted}, so code that runs here could use the roles that it has there."
                yield Problem(path, None, message, "Give each an identity of its own.")


RULES = (
    # The defaults of these two sections make resources that the config may not ask for.
    Rule("bad-name", _refused_names, needs=("account", "network")),
    Rule("bad-name", _budget_without_placeholder),
    Rule("name-clash", _clashes, needs=_SECTIONS_WITH_RESOURCES),
    Rule("unused-name", _unused_entries, needs=_SECTIONS_WITH_RESOURCES, needs_all_of=_SECTIONS_WITH_ENTRIES),
    Rule("shared-identity", _identities_with_wider_roles),
)
