"""Finds what is wrong with a config, or with the subscription that it is about to be deployed to.

The models in `batchyard.spec` validate each value by itself. The rules in `rules/` look at several together.
Each is a pure function from the spec to problems. A module lists its rules in `RULES`, or returns them from `rules()`
if they depend on the region or the day. `catalogue.py` describes them all for users.

The modules in `doctor/` are of another kind: they judge what Azure said, for `batchyard doctor`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from batchyard.checks.catalogue import CATALOGUE
from batchyard.checks.rules import (
    account,
    auto_storage,
    code,
    commands,
    container_pools,
    container_tasks,
    cost,
    dates,
    existing_pools,
    fallback,
    formulas,
    jobs,
    machine_security,
    machines,
    monitoring,
    mpi,
    names,
    network,
    nextflow,
    node_setup,
    overrides,
    own_addresses,
    pool_features,
    pools,
    protection,
    quota,
    secrets,
    slurm,
    tags,
    users,
)
from batchyard.findings import Finding
from batchyard.spec import StackSpec
from batchyard.spec.base import Invalid, suggest
from batchyard.spec.checks import QuotasSpec
from batchyard.spec.health import HEALTH_RULES, ignorable_selector, split_selector
from batchyard.spec.parse import parse_config

_JOB_MODULES = (jobs, commands, code, container_tasks, mpi)
_MODULES = (
    account,
    auto_storage,
    protection,
    names,
    network,
    machines,
    machine_security,
    pool_features,
    own_addresses,
    pools,
    existing_pools,
    fallback,
    tags,
    container_pools,
    node_setup,
    overrides,
    *_JOB_MODULES,
    users,
    slurm,
    monitoring,
    secrets,
    quota,
)
_RULES = tuple(rule for module in _MODULES for rule in module.RULES)
_SIZE_RULES = (
    *machines.RULES,
    *machine_security.RULES,
    *pool_features.SIZE_RULES,
    *pools.RULES,
    *container_pools.RULES,
    *mpi.RULES,
)
"""These rules are applied to a pool's `fallbackSizes` too, since what some of them find depends on the VM size.

The others do no harm here, as a finding that the pool also has on its `vmSize` is not repeated. The rules about quotas
are left out, since they look at the fallback sizes themselves.
"""


def check_config(
    raw: Mapping[str, Any],
    secret_names: Collection[str],
    root: Path,
    withheld: Collection[str] = (),
    today: date | None = None,
    location: str | None = None,
) -> tuple[StackSpec, list[Finding]]:
    """Parses a config and runs every rule on it. The `withheld` sections hold an encrypted value, and are not read.

    If there is an error, the spec that is returned may lack the parts that have one.
    """
    parsed = parse_config(raw, secret_names, root, withheld)
    ignored = parsed.spec.checks.ignore
    broken_sections = set(parsed.broken_sections)
    findings = [*parsed.findings, *_bad_ignores(ignored)]
    day = today or dates.today()
    rules_of_place_and_day = (*nextflow.rules(location), *dates.rules(day))
    for rule in (*_RULES, *formulas.rules(day), *rules_of_place_and_day, *cost.rules(root, location)):
        # A rule is skipped if a section that it needs did not parse, since it would judge that section's defaults.
        if set(rule.needs) & broken_sections:
            continue
        if any(section in parsed.incomplete_sections for section in rule.needs_all_of):
            continue
        findings += without_ignored(rule.apply(parsed.spec), ignored)
    # Some rules of place and day depend on the VM size too, such as that about retired sizes.
    size_rules = [rule for rule in (*_SIZE_RULES, *rules_of_place_and_day) if not set(rule.needs) & broken_sections]
    findings += without_ignored(fallback.findings_on_other_sizes(parsed.spec, size_rules), ignored)
    return parsed.spec, findings


def check_jobs(spec: StackSpec) -> list[Finding]:
    """Runs only the rules about jobs. This is for a job that is submitted to a pool which is deployed already."""
    findings: list[Finding] = []
    for module in _JOB_MODULES:
        for rule in module.RULES:
            findings += rule.apply(spec)
    return findings


def with_quotas(spec: StackSpec, quotas: QuotasSpec, *, are_computes: bool = False) -> StackSpec:
    """Returns the spec with these quotas in place of those under `checks.quotas`.

    :param are_computes: The quotas of cores are Azure Compute's for the subscription, as in user-subscription mode.
        The spec is then put in that mode, so that findings name the right quota. The config of an existing account
        does not show its mode.
    """
    checks = spec.checks.model_copy(update={"quotas": quotas})
    account_spec = spec.account
    if are_computes:
        account_spec = account_spec.model_copy(update={"allocation": "userSubscription"})
    return spec.model_copy(update={"checks": checks, "account": account_spec})


def check_quotas(spec: StackSpec) -> list[Finding]:
    """Runs only the rules about quotas, for when the account's own have been read."""
    findings = [finding for rule in quota.RULES for finding in rule.apply(spec)]
    return without_ignored(findings, spec.checks.ignore)


def without_ignored(findings: Iterable[Finding], ignored: Collection[str]) -> list[Finding]:
    """Drops the findings of the ignored rules, except those of a rule that cannot be ignored."""
    kept = []
    for finding in findings:
        is_dropped = finding.rule in ignored and CATALOGUE[finding.rule].can_be_ignored
        if not is_dropped:
            kept.append(finding)
    return kept


def _bad_ignores(ignored: Iterable[str]) -> Iterator[Finding]:
    """Finds the entries of `checks.ignore` that name no rule, or one that cannot be ignored.

    An entry may also name one of the `HEALTH_RULES`, which judge a deployed stack and are not in the catalogue.
    """
    for rule in ignored:
        if split_selector(rule)[0] in HEALTH_RULES:
            try:
                ignorable_selector(rule)
            except Invalid as problem:
                yield Finding("invalid-value", "checks.ignore", problem.message, problem.fix, rule)
        elif rule not in CATALOGUE:
            fix = suggest(rule, [*CATALOGUE, *HEALTH_RULES])
            if not fix.startswith("Did you mean"):
                # With no close match, `suggest` lists every rule, which is too many to read.
                fix = "Use the id in a finding's brackets."
            yield Finding("invalid-value", "checks.ignore", "There is no such rule.", fix, rule)
        elif not CATALOGUE[rule].can_be_ignored:
            message = "The program cannot run past this rule, so it is not ignored."
            yield Finding("invalid-value", "checks.ignore", message, "Remove it.", rule, "warning")


__all__ = ["check_config", "check_jobs", "check_quotas", "with_quotas", "without_ignored"]
