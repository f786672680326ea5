"""The facts that a pool is billed by, once its `overrides` are applied.

An override may have any shape, and the rule `bad-override` reports a wrong one. Here it only makes a fact unknown.
"""

from typing import Any, NamedTuple

from batchyard.plan.pool.deployed import MACHINE, PROVISION, as_deployed, value_at, with_deployed_scale
from batchyard.plan.pool.inputs import public_addresses
from batchyard.plan.pool.machine import os_disk
from batchyard.plan.pool.sizes import on_each_size
from batchyard.plan.wire import Body, merge_patch
from batchyard.spec import PoolSpec
from batchyard.spec.image import ImageSpec

DISK_TYPES = {"standard_lrs": "hdd", "standardssd_lrs": "ssd", "premium_lrs": "premium"}
"""This maps Azure's name for a type of disk, in lower case, to the config's name for it."""
LARGEST_DISK_GIB = 32767
"""Azure has no larger disk of those types."""
_WINDOWS_IMAGE_GIB = 128
_HPC_IMAGE_GIB = 64
_SMALL_IMAGE_GIB = 30


class Disk(NamedTuple):
    """A managed disk that each node has."""

    key: str
    """This key of the pool's config sets the disk."""
    gib: int | None
    """This is None if the size is not known."""
    types: tuple[str, ...]
    """The types that the disk may have, with the cheapest first. This is empty if its type is not in `DISK_TYPES`."""
    is_system: bool = False


class BilledPool(NamedTuple):
    """What a pool's cost depends on."""

    vm_size: str
    is_windows: bool
    has_hybrid_benefit: bool
    """The user brings a Windows licence, so Azure does not bill one."""
    disks: list[Disk]
    has_load_balancers: bool
    has_addresses: bool
    """Batch makes public addresses for the pool, which are billed."""
    sized: PoolSpec | None
    """The pool, with the `nodes` or `autoscale` that Azure gets. It is None if an override makes those unclear."""


def billed_pool(pool: PoolSpec) -> BilledPool:
    deployed = as_deployed(pool)
    # `deployed` keeps the config's size if the override is not a valid name, which would price the wrong size.
    vm_size = pool.overrides.get("vmSize", pool.vm_size)
    configured = {"licenseType": pool.windows.license_type, "osDisk": os_disk(pool)}
    machine = _overridden(pool, MACHINE, configured)
    provision = _overridden(pool, PROVISION, public_addresses(pool)["provision"])
    # An override may remove the input, and Batch then provides the addresses.
    provision = str(provision or "BatchManaged").lower()
    licence = str(value_at(machine, "licenseType")).lower().removeprefix("windows_")
    return BilledPool(
        vm_size=vm_size if isinstance(vm_size, str) else "unknown size",
        is_windows=deployed.is_windows,
        has_hybrid_benefit=licence in ("server", "client"),
        disks=[*_system_disks(value_at(machine, "osDisk"), deployed), *_data_disks(pool)],
        has_load_balancers=provision != "nopublicipaddresses",
        # With `UserManaged`, the addresses are not the stack's.
        has_addresses=provision == "batchmanaged",
        sized=with_deployed_scale(pool),
    )


def usual_os_disk_gib(image_offer: str | None, *, is_windows: bool, image_sku: str | None = None) -> int:
    """Returns the size that the system disk of a marketplace image usually has, judging by the image's names."""
    if is_windows and "smalldisk" not in (image_sku or "").lower():
        return _WINDOWS_IMAGE_GIB
    if "hpc" in (image_offer or "").lower():
        return _HPC_IMAGE_GIB
    return _SMALL_IMAGE_GIB


def _overridden(pool: PoolSpec, path: str, configured: Any) -> Any:
    """Returns the input at this dotted path once the overrides are applied. Without them, it is `configured`."""
    inputs = configured
    for step in reversed(path.split(".")):
        inputs = {step: inputs}
    return value_at(merge_patch(inputs, pool.overrides), path)


def _system_disks(disk: Body | None, deployed: PoolSpec) -> list[Disk]:
    """Returns a list of the one system disk, or an empty list if that is not billed."""
    # An ephemeral disk lies on the VM's own storage, and is free.
    if value_at(disk, "ephemeralOSDiskSettings.placement"):
        return []
    gib = value_at(disk, "diskSizeGB")
    if gib is None:
        gib = _image_gib(deployed.chosen_image, is_windows=deployed.is_windows)
    account_type = value_at(disk, "managedDisk.storageAccountType")
    # Batch does not document which type it gives a system disk by default. So without a type, the price ranges from
    # the cheapest one to the dearest that any of the pool's sizes may take.
    if account_type:
        types = _types_of(account_type)
    elif not any(each.size is None or each.size.premium_storage for each in on_each_size(deployed)):
        types = ("hdd", "ssd")
    else:
        types = ("hdd", "premium")
    return [Disk("osDiskGiB", _valid_gib(gib), types, is_system=True)]


def _image_gib(image: ImageSpec, *, is_windows: bool) -> int | None:
    if image.gallery:
        # The id of a gallery's image does not tell its size.
        return None
    return usual_os_disk_gib(image.offer, is_windows=is_windows, image_sku=image.sku)


def _data_disks(pool: PoolSpec) -> list[Disk]:
    """Returns the config's disks, unless an override replaces them all."""
    configured = [
        Disk(f"dataDisks.{name}", disk.size_gib, (disk.type,)) for name, disk in sorted(pool.data_disks.items())
    ]
    deployed: object = _overridden(pool, f"{MACHINE}.dataDisks", configured)
    # `_overridden` hands back the very same list if no override touches it. Any other value has Azure's shape.
    if deployed is configured:
        return configured
    if not isinstance(deployed, list | tuple):
        return []
    disks = []
    for index, disk in enumerate(deployed):
        # API version 2025-06-01 moved the type under managedDisk.
        account_type = value_at(disk, "managedDisk.storageAccountType") or value_at(disk, "storageAccountType")
        gib = _valid_gib(value_at(disk, "diskSizeGB"))
        # Batch's default for a data disk is Standard_LRS.
        disks.append(Disk(f"overrides.dataDisks[{index}]", gib, _types_of(account_type or "Standard_LRS")))
    return disks


def _types_of(account_type: object) -> tuple[str, ...]:
    known = DISK_TYPES.get(str(account_type).lower())
    return (known,) if known else ()


def _valid_gib(gib: object) -> int | None:
    return gib if isinstance(gib, int) and 0 < gib <= LARGEST_DISK_GIB else None
