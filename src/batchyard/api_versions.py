"""Azure's API versions: those that batchyard and azure-native send, and those that Azure is retiring."""

import functools
import importlib.util
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic.alias_generators import to_snake

VAULT_MANAGEMENT = "2026-02-01"
"""batchyard sends this version when it calls Resource Manager itself about a key vault."""
BATCH_MANAGEMENT = "2025-06-01"
"""batchyard sends this version when it calls Resource Manager itself about Batch."""
COMPUTE_MANAGEMENT = "2024-07-01"
"""batchyard sends this version when it reads Compute's quotas and images."""
IDENTITY_MANAGEMENT = "2023-01-31"
"""batchyard sends this version when it reads a managed identity from Resource Manager."""
NETWORK_MANAGEMENT = "2024-05-01"
"""batchyard sends this version when it reads a virtual network from Resource Manager."""
STORAGE_MANAGEMENT = "2024-01-01"
"""batchyard sends this version when it reads a storage account from Resource Manager."""


@dataclass(frozen=True)
class Retirement:
    """The announced end of a service's older API versions."""

    service: str
    """The service is spelt as in azure-native's type tokens, such as `keyvault`."""
    first_kept: str
    """On `day`, Azure stops serving every version of the service's Resource Manager API that is older than this."""
    day: date


RETIREMENTS = (Retirement("keyvault", "2026-02-01", date(2027, 2, 27)),)


def retirement_of(service: str, version: str, retirements: Sequence[Retirement] = RETIREMENTS) -> Retirement | None:
    """Returns the earliest retirement that ends this version, or None if none is announced."""
    of_service = [retirement for retirement in retirements if retirement.service == service]
    # A version starts with its date, so the order of the texts is that of their age.
    of_version = [retirement for retirement in of_service if version < retirement.first_kept]
    return min(of_version, key=lambda retirement: retirement.day, default=None)


@functools.cache
def azure_native_version(token: str) -> str | None:
    """Returns the version that the installed azure-native sends for a type such as `batch:Pool`.

    The version is stated in the type's docstring. The result is None if azure-native, the type or that statement is
    missing. The source is read as text, because importing it takes longer than all of `batchyard check`.
    """
    package = importlib.util.find_spec("pulumi_azure_native")
    if package is None or package.origin is None:
        return None
    service, name = token.split(":")
    file = Path(package.origin).parent / service / f"{to_snake(name)}.py"
    if not file.exists():
        return None
    source = file.read_text(encoding="utf-8")
    statement = re.search(r"Uses Azure REST API version (\d{4}-\d\d-\d\d(?:-preview)?)", source)
    return statement[1] if statement else None
