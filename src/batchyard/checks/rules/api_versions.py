"""The rule for API versions that Azure is about to stop serving."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from batchyard.api_versions import (
    BATCH_MANAGEMENT,
    RETIREMENTS,
    VAULT_MANAGEMENT,
    Retirement,
    azure_native_version,
    retirement_of,
)
from batchyard.checks.rules.rule import Problem
from batchyard.spec import StackSpec

_NOTICE = timedelta(days=120)
"""A retirement is reported from this long before its day."""


class _Use(NamedTuple):
    """A version of a service's API that a deploy sends because of one section of the config."""

    section: str
    service: str
    version: str | None
    """This is None if the installed azure-native does not say which version it sends."""
    package: str
    """This Python package chooses the version, so it is the one to upgrade."""


def retiring_versions(
    today: date, spec: StackSpec, retirements: Sequence[Retirement] = RETIREMENTS
) -> Iterator[Problem]:
    services_with_retirements = {retirement.service for retirement in retirements}
    for use in _uses(spec, services_with_retirements):
        if not use.version:
            continue
        retirement = retirement_of(use.service, use.version, retirements)
        if retirement is None or retirement.day - today > _NOTICE:
            continue
        verb = "stops" if today < retirement.day else "stopped"
        message = f"On {retirement.day} Azure {verb} serving the {use.service} API version {use.version}."
        fix = f"Upgrade {use.package} to a release that sends {retirement.first_kept} or later, and run `pulumi up`."
        yield Problem(use.section, None, message, fix)


def _uses(spec: StackSpec, services: set[str]) -> Iterator[_Use]:
    """Yields the API versions that a deploy sends.

    Finding one of azure-native's means reading a file, so that is done only for `services`.
    """
    # One type of resource stands for all that a section declares.
    declared = {"account": "batch:BatchAccount"}
    if spec.storage:
        declared["storage"] = "storage:StorageAccount"
    if not spec.network.existing:
        declared["network"] = "network:VirtualNetwork"
    if spec.slurm:
        declared["slurm"] = "compute:VirtualMachine"
    for section, token in declared.items():
        service = token.partition(":")[0]
        if service in services:
            yield _Use(section, service, azure_native_version(token), "pulumi-azure-native")
    # batchyard makes these calls itself: to patch pools, and for the vaults that hold Slurm's secrets and certificates.
    if spec.pools:
        yield _Use("pools", "batch", BATCH_MANAGEMENT, "batchyard")
    if spec.slurm:
        yield _Use("slurm", "keyvault", VAULT_MANAGEMENT, "batchyard")
    if any(not certificate.vault_id for certificate in spec.certificates.values()):
        yield _Use("certificates", "keyvault", VAULT_MANAGEMENT, "batchyard")
