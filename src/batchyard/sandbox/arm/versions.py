"""This module knows which of Azure's API versions are still served, and what differs between them."""

import copy
from typing import Any

from batchyard.api_versions import retirement_of
from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.world import Json, World

_NESTS_DISK_TYPE = "2025-06-01"
"""From this version of Batch's API, a data disk has its type under `managedDisk`."""


def require_served(world: World, token: str, version: str) -> None:
    """Raises if an API version has been retired. Nothing is retired unless a fault script says what day it is.

    :param token: The resource's type, which begins with its service, as in `keyvault:Secret`.
    """
    service = token.partition(":")[0]
    retirement = retirement_of(service, version)
    today = world.faults.today
    if retirement and today and today >= retirement.day:
        message = f"The api-version '{version}' was retired on {retirement.day}. Use {retirement.first_kept} or later."
        raise ArmError("InvalidApiVersionParameter", message)


def without_disk_types(pool: Json) -> Json:
    """Returns a pool's inputs in the shape that every version shares, so that any installed SDK can check them."""
    pool = copy.deepcopy(pool)
    for disk in _data_disks(pool):
        disk.pop("storageAccountType", None)
        disk.pop("managedDisk", None)
    return pool


def pool_as_sent(pool: Json, version: str) -> Json:
    """Returns what reaches Azure of a pool's inputs, since azure-native silently drops a field that its version lacks.

    A disk's type that does arrive is stored as the disk's own `storageAccountType`, where version 2024-07-01 has it.
    """
    pool = copy.deepcopy(pool)
    for disk in _data_disks(pool):
        flat_type = disk.pop("storageAccountType", None)
        nested_type = disk.pop("managedDisk", {}).get("storageAccountType")
        sent_type = nested_type if version >= _NESTS_DISK_TYPE else flat_type
        if sent_type:
            disk["storageAccountType"] = sent_type
    return pool


def _data_disks(pool: Json) -> list[Json]:
    """Returns a pool's data disks.

    In a preview, any step on the way to the disks may be an unknown value and not a map.
    """
    value: Any = pool
    for key in ("deploymentConfiguration", "virtualMachineConfiguration", "dataDisks"):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, list) else []
