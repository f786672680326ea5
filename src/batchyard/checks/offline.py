"""Checks a stack file without Pulumi, for `batchyard check`.

Only Pulumi can decrypt secrets and read other stacks. So a value from another stack is replaced by a stand-in of the
right form, and findings that may be due to a stand-in are left out.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Collection
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from batchyard.checks import check_config
from batchyard.checks.config_size import config_too_large
from batchyard.checks.job_file import check_job_file, is_job_file
from batchyard.checks.raw_config import RawConfig
from batchyard.findings import Finding
from batchyard.spec import StackSpec
from batchyard.spec.base import EVERY_NAME
from batchyard.spec.parse import parse_config
from batchyard.stackfile.pulumi_yaml import YamlProblem
from batchyard.stackfile.stack_file import StackFile, is_reference

# These ids must not look like placeholders, which have a rule of their own.
_IN_A_GROUP = "/subscriptions/57a9d1b0-6c2e-4f83-9d41-3e7b08c5a2f6/resourceGroups/other/providers/Microsoft."
_STAND_INS = (
    "standin{n}",
    f"{_IN_A_GROUP}Network/virtualNetworks/other/subnets/other{{n}}",
    "57a9d1b0-6c2e-4f83-9d41-{n:012}",
    *(
        f"{_IN_A_GROUP}{kind}/other{{n}}"
        for kind in (
            "Storage/storageAccounts",
            "Batch/batchAccounts",
            "ContainerRegistry/registries",
            "KeyVault/vaults",
            "OperationalInsights/workspaces",
            "Network/privateDnsZones",
            "Compute/galleries/other/images",
        )
    ),
    "https://other.vault.azure.net/secrets/other{n}",
)
"""These are tried in turn in place of another stack's output, until one parses. No rule looks into such values.

`{n}` is a number for each reference, which keeps two of them from being reported as the same.
"""
_TRUE_OF_ANY_VALUE = ("container-mismatch", "conflicting-keys", "unknown-key")
"""These rules are about a key being there, so their findings hold whatever value the other stack gives it."""


class Checked(NamedTuple):
    """A config as far as it could be parsed, and what is wrong with it."""

    spec: StackSpec
    findings: list[Finding]


def check_file(
    file: Path, root: Path, today: date | None = None, ignored: Collection[str] = (), *, shows_unread: bool = False
) -> Checked:
    """Checks a stack file or a job file. The spec is empty for a job file, and for a file that cannot be read.

    :param shows_unread: The warnings about parts that only Pulumi can read are returned even if their rule,
        `not-checked`, is ignored. They tell a caller that the spec is incomplete.
    """
    if is_job_file(file):
        return Checked(StackSpec(), check_job_file(file, root, ignored))
    try:
        source = StackFile.read(file, root)
    except YamlProblem as problem:
        name = os.path.relpath(problem.file or file)
        finding = Finding("unreadable-file", "config", problem.message, problem.fix, file=name, line=problem.line)
        return Checked(StackSpec(), [finding])

    raw = RawConfig(source.values, source.encrypted, source.project, source)
    sections, stand_in_fits = _with_stand_ins(raw, root)
    # Every secret counts as set here, so that one which is not does not keep its pool or job from being checked.
    spec, findings = check_config(sections, EVERY_NAME, root, raw.withheld, today, raw.location)
    findings = _without_guesses(findings, stand_in_fits)
    findings += config_too_large(source)
    if source.imports_environment:
        message = "This stack imports an ESC environment, whose config was not read."
        findings.append(_not_checked("environment", message))
    findings += _unset_secrets(raw, sections, root)

    ignored_rules = {*spec.checks.ignore, *ignored}
    if shows_unread:
        ignored_rules.discard("not-checked")
    findings = raw.finish(findings, ignored_rules)
    findings = [_as_check_sees_it(finding) for finding in findings]
    # Some errors have just become warnings, so the errors are put first again.
    return Checked(spec, sorted(findings, key=lambda finding: finding.severity))


def _not_checked(path: str, message: str) -> Finding:
    return Finding("not-checked", path, message, "Run `pulumi preview`.", severity="warning")


def _without_guesses(findings: list[Finding], stand_in_fits: dict[str, bool]) -> list[Finding]:
    """Drops the findings that may be due to a stand-in, and adds a warning for each part that went unchecked."""
    # The keys are the paths whose true value is unknown. A value is True if a stand-in fitted there, so that the part
    # of the config around that path could still be checked.
    unknown_paths = dict(stand_in_fits)
    for finding in findings:
        # A finding elsewhere that quotes the first of `_STAND_INS` has a path that depends on the other stack too.
        quotes_stand_in = re.search(r"(?i)standin\d", finding.message)
        if quotes_stand_in and not _is_under(finding.path, stand_in_fits):
            unknown_paths[finding.path] = False
    certain = [
        finding
        for finding in findings
        if finding.rule in _TRUE_OF_ANY_VALUE or not _is_under(finding.path, unknown_paths)
    ]
    message = "This depends on another stack, so what it is part of was not checked."
    warnings = [_not_checked(path, message) for path, was_checked in unknown_paths.items() if not was_checked]
    return certain + warnings


def _unset_secrets(raw: RawConfig, sections: dict[str, Any], root: Path) -> list[Finding]:
    """Parses the config again, with only the secrets that are really set, to find those that it lacks."""
    if "secure" in raw.secrets:
        # The whole map is encrypted as one value, so the names in it cannot be read.
        return []
    findings = parse_config(sections, list(raw.secrets), root, raw.withheld).findings
    return [finding for finding in findings if finding.rule == "secret-not-set"]


def _as_check_sees_it(finding: Finding) -> Finding:
    """Makes a warning of a secret or region that is not set, since whoever deploys may still set it."""
    may_be_set = finding.rule == "secret-not-set" or finding.path == "azure-native:location"
    return dataclasses.replace(finding, severity="warning") if may_be_set else finding


def _with_stand_ins(raw: RawConfig, root: Path) -> tuple[dict[str, Any], dict[str, bool]]:
    """Returns the sections with a stand-in for each reference, and whether one fitted, by the reference's path."""
    # For the path of each reference, this has the index of the stand-in that is being tried there.
    attempts: dict[str, int] = {}

    def stand_in(path: str) -> str:
        template = _STAND_INS[attempts.setdefault(path, 0)]
        return template.format(n=list(attempts).index(path))

    while True:
        sections = {key: _replace_references(value, key, stand_in) for key, value in raw.sections.items()}
        if not attempts:
            return sections, {}
        findings = parse_config(sections, EVERY_NAME, root, raw.withheld).findings
        refused = {path for path in attempts if any(_is_under(finding.path, [path]) for finding in findings)}
        to_try_again = [path for path in refused if attempts[path] + 1 < len(_STAND_INS)]
        if not to_try_again:
            return sections, {path: path not in refused for path in attempts}
        for path in to_try_again:
            attempts[path] += 1


def _replace_references(value: Any, path: str, stand_in: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_replace_references(item, f"{path}[{index}]", stand_in) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if is_reference(value):
        return stand_in(path)
    return {key: _replace_references(item, f"{path}.{key}", stand_in) for key, item in value.items()}


def _is_under(path: str, others: Collection[str]) -> bool:
    """Tells whether a config path is one of the others, or lies inside one."""
    return any(path == other or path.startswith((f"{other}.", f"{other}[")) for other in others)
