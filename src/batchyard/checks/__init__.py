"""Rules that need more than one part of the config. Each is a pure function from the spec to findings."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from batchyard.checks import account, jobs, mpi, network, node_setup, pools, users
from batchyard.findings import Finding
from batchyard.spec import StackSpec
from batchyard.spec.parse import parse_config

_RULES = (*account.RULES, *network.RULES, *pools.RULES, *node_setup.RULES, *jobs.RULES, *mpi.RULES, *users.RULES)


def check_config(
    raw: Mapping[str, Any], secret_names: Collection[str], root: Path, withheld: Collection[str] = ()
) -> tuple[StackSpec, list[Finding]]:
    """Parse and check a config, apart from the `withheld` sections. With any error, the spec is partial."""
    parsed = parse_config(raw, secret_names, root, withheld)
    findings = list(parsed.findings)
    for rule in _RULES:
        if not any(section in parsed.broken_sections for section in rule.needs):
            findings += rule.apply(parsed.spec)
    return parsed.spec, findings


def check_jobs(spec: StackSpec) -> list[Finding]:
    """For jobs on pools that are deployed already."""
    return [finding for rule in (*jobs.RULES, *mpi.RULES) for finding in rule.apply(spec)]


__all__ = ["check_config", "check_jobs"]
