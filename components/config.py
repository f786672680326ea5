"""Reads the stack's config, and keeps the values of secrets away from everything that could print them."""

import contextlib
import difflib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pulumi

from batchyard.checks import check_config
from batchyard.components.certificates import certificate_from
from batchyard.components.overrides import override_findings
from batchyard.components.stack_references import StackReferences
from batchyard.findings import ConfigError, Finding
from batchyard.spec import StackSpec
from batchyard.spec.base import Invalid
from batchyard.spec.typed_numbers import altered_numbers

_NAMESPACE = "batchyard:"


@dataclass(frozen=True)
class StackConfig:
    spec: StackSpec
    location: str
    secrets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict, repr=False)


async def load_config() -> StackConfig:
    """Fails with one report of every problem."""
    raw = {
        key.removeprefix(_NAMESPACE): _decode(text)
        for key, text in pulumi.runtime.get_config_env().items()
        if key.startswith(_NAMESPACE)
    }
    secrets = raw.pop("secrets", None) or {}
    findings = list(_secret_findings(secrets))
    secrets = secrets if isinstance(secrets, dict) else {}

    # Pulumi hands over a nested encrypted value as plain text, and flags only its top-level key.
    encrypted = [key for key in raw if pulumi.runtime.is_config_secret(_NAMESPACE + key)]
    fix = "Set it with `pulumi config set --secret --path batchyard:secrets.NAME`, and write {secret: NAME} here."
    findings += [Finding("misplaced-secret", key, "This holds an encrypted value.", fix) for key in encrypted]

    location = pulumi.Config("azure-native").get("location") or os.environ.get("ARM_LOCATION")
    if not location:
        fix = "Run: pulumi config set azure-native:location westeurope"
        findings.append(Finding("missing-key", "azure-native:location", "No Azure region is set.", fix))

    references = StackReferences()
    raw = {key: value if key in encrypted else await references.resolve(value, key) for key, value in raw.items()}
    unresolved = {re.split(r"[.\[]", finding.path)[0] for finding in references.findings}

    spec, checked = check_config(raw, secrets.keys(), Path.cwd(), withheld={*encrypted, *unresolved})
    findings += [*references.findings, *checked, *override_findings(spec), *_certificate_findings(spec, secrets)]
    findings += _misplaced_sections()
    reported = {finding.path for finding in findings}
    findings += [
        found for found in altered_numbers(Path(f"Pulumi.{pulumi.get_stack()}.yaml")) if found.path not in reported
    ]
    for finding in findings:
        if finding.severity == "warning":
            pulumi.log.warn(str(finding))
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise pulumi.RunError(str(ConfigError(errors)))
    assert location
    return StackConfig(spec, location, {name: pulumi.Output.secret(value) for name, value in secrets.items()})


def _decode(text: str) -> Any:
    """Maps and lists arrive as JSON, other values as they are, and a key left empty as ""."""
    with contextlib.suppress(ValueError):
        return json.loads(text)
    return text or None


def _secret_findings(secrets: Any) -> Iterator[Finding]:
    fix = "Set each with `pulumi config set --secret --path batchyard:secrets.NAME`."
    if not isinstance(secrets, dict):
        yield Finding("wrong-type", "secrets", "This must be a map of names to secrets.", fix)
        return
    if secrets and not pulumi.runtime.is_config_secret(f"{_NAMESPACE}secrets"):
        yield Finding("plain-secret", "secrets", "These values are not encrypted.", fix)
    for name, value in secrets.items():
        if not isinstance(value, str):
            yield Finding("wrong-type", f"secrets.{name}", "This must be encrypted text.", fix)


def _certificate_findings(spec: StackSpec, secrets: Mapping[str, Any]) -> Iterator[Finding]:
    for name, certificate in spec.certificates.items():
        try:
            if not certificate.vault_id:
                certificate_from(certificate, {key: str(value) for key, value in secrets.items()})
        except Invalid as problem:
            yield Finding(problem.rule, f"certificates.{name}", problem.message, problem.fix)


def _misplaced_sections() -> Iterator[Finding]:
    """Ignoring `batchyrd:pools` would delete every pool. Pulumi puts a bare `pools` in the project's namespace."""
    sections = {field.alias for field in StackSpec.model_fields.values()}
    for key in pulumi.runtime.get_config_env():
        namespace, _, section = key.partition(":")
        is_typo = bool(difflib.get_close_matches(f"{namespace.lower()}:", [_NAMESPACE], cutoff=0.8))
        if section in sections and not key.startswith(_NAMESPACE) and (is_typo or namespace == pulumi.get_project()):
            # A program of the user's own may have its own `tags` or `network`.
            severity: Literal["error", "warning"] = (
                "error" if is_typo or section in ("pools", "jobs", "schedules") else "warning"
            )
            message, fix = "batchyard reads only its own namespace.", f"Did you mean {_NAMESPACE}{section}?"
            yield Finding("wrong-namespace", key, message, fix, severity=severity)
