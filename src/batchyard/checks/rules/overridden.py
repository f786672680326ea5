"""Lets the rules judge a pool as Azure gets it once its `overrides` are applied."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from batchyard.checks.rules.rule import Problem, each_pool
from batchyard.plan.pool.deployed import MACHINE, OVERRIDE_OF_KEY, as_deployed, is_overridden, is_patched, value_at
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.fit import DiskNeeds

_PREMIUM_DISK_TYPES = ("premium", "premium_lrs")
"""The first is the config's spelling, and the second is Azure's, which an override has."""


def _data_disk_types(pool: PoolSpec) -> dict[str, Any]:
    """Returns each data disk's type, by the path that sets it. An override replaces all of the config's disks."""
    machine = value_at(pool.overrides, MACHINE)
    if not isinstance(machine, dict) or "dataDisks" not in machine:
        return {f"dataDisks.{name}.type": disk.type for name, disk in pool.data_disks.items()}
    disks = machine["dataDisks"]
    if not isinstance(disks, list | tuple):
        # The override removes the disks with null, or has a wrong shape, which the rule `bad-override` reports.
        return {}
    types = {}
    for index, disk in enumerate(disks):
        # API version 2025-06-01 moved the type under managedDisk.
        key = "managedDisk.storageAccountType" if value_at(disk, "managedDisk") else "storageAccountType"
        types[f"overrides.{MACHINE}.dataDisks[{index}].{key}"] = value_at(disk, key)
    return types


def premium_disks(pool: PoolSpec) -> dict[str, str]:
    """Returns the type of each premium disk as it is written, by the path that sets it."""
    system_disk = f"{MACHINE}.osDisk.managedDisk.storageAccountType"
    types = _data_disk_types(pool)
    if is_patched(pool.overrides, system_disk):
        types[f"overrides.{system_disk}"] = value_at(pool.overrides, system_disk)
    else:
        types["osDiskType"] = pool.os_disk_type
    return {path: kind for path, kind in types.items() if str(kind).lower() in _PREMIUM_DISK_TYPES}


def disk_needs(pool: PoolSpec) -> DiskNeeds:
    """Returns what a VM size must support for the pool's disks, including those that its overrides set."""
    return DiskNeeds(data_disks=len(_data_disk_types(pool)), premium=bool(premium_disks(pool)))


def each_deployed_pool(find: Callable[[PoolSpec], Iterable[Problem]]) -> Callable[[StackSpec], Iterator[Problem]]:
    """Works like `each_pool`, with overrides applied. A problem with an overridden key is reported at its override."""

    def find_in_one(pool: PoolSpec) -> Iterator[Problem]:
        for problem in find(as_deployed(pool)):
            if is_overridden(pool, problem.path):
                yield problem._replace(path=f"overrides.{OVERRIDE_OF_KEY[problem.path]}")
            else:
                yield problem

    return each_pool(find_in_one)
