"""Reads the stack's config, and keeps the values of secrets away from everything that could print them."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pulumi

from batchyard.checks import check_config
from batchyard.findings import ConfigError, Finding
from batchyard.spec import StackSpec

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

    spec, checked = check_config(raw, secrets.keys(), Path.cwd(), withheld=encrypted)
    findings += checked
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
