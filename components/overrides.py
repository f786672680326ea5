"""Declares azure-native resources from camelCase inputs, which is the form that `overrides` patches."""

from collections.abc import Iterator, Mapping
from typing import Any

import pulumi
from pulumi_azure_native import batch, storage

from batchyard.findings import ConfigError, Finding
from batchyard.plan.late import fill, with_stand_ins
from batchyard.plan.wire import Body, merge_patch
from batchyard.sdk_inputs import mismatches, python_names
from batchyard.spec import StackSpec

_RESERVED = {
    **dict.fromkeys(("accountName", "resourceGroupName", "location"), "batchyard sets this."),
    "poolName": "Use poolId.",
    "certificates": "Batch has retired account certificates. Use batchyard:certificates.",
    "applicationLicenses": "Batch has retired application licences. Run your own licence server.",
    **dict.fromkeys(("resourceTags", "targetNodeCommunicationMode"), "Batch has retired this. Remove it."),
}
_SECRET = "[secret]"


def override_findings(spec: StackSpec) -> Iterator[Finding]:
    yield from _findings("account", spec.account.overrides, batch.BatchAccountArgs)
    if spec.storage:
        yield from _findings("storage", spec.storage.overrides, storage.StorageAccountArgs)
    for name, pool in spec.pools.items():
        yield from _findings(f"pools.{name}", pool.overrides, batch.PoolArgs)


def require_valid(section: str, overrides: Mapping[str, Any], args_class: type) -> None:
    """For a program that makes its specs itself, and so has had no report."""
    if findings := list(_findings(section, overrides, args_class)):
        raise pulumi.RunError(str(ConfigError(findings)))


def _findings(section: str, overrides: Mapping[str, Any], args_class: type) -> Iterator[Finding]:
    for key in sorted(overrides.keys() & _RESERVED):
        yield Finding("bad-override", f"{section}.overrides.{key}", "This cannot be overridden.", _RESERVED[key])
    patch = fill(with_stand_ins(dict(overrides)), lambda _: _SECRET, str)
    if section in ("account", "storage") and patch != overrides:
        yield Finding("bad-override", f"{section}.overrides", "No input here takes a secret.", "Give the value itself.")
    for path, message, fix in mismatches(patch, args_class, partial=True):
        yield Finding("bad-override", f"{section}.overrides.{path}", message, fix)


def arguments(args_class: type, inputs: Body, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Keyword arguments for a resource. The SDK passes nested camelCase keys on as they are."""
    names = python_names(args_class)
    return {names[key]: value for key, value in merge_patch(inputs, dict(overrides or {})).items()}
