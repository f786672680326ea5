"""What a node of a live pool costs an hour, from the way in which Batch describes the pool."""

from typing import NamedTuple

from batchyard.cost.billed_pool import DISK_TYPES, LARGEST_DISK_GIB, usual_os_disk_gib
from batchyard.cost.items import disk_price
from batchyard.cost.prices import HOURS_A_MONTH, PriceList
from batchyard.plan.wire import Body
from batchyard.spec import catalogue

HARDWARE_FIELDS = "vmSize,taskSlotsPerNode,virtualMachineConfiguration"
DISKS_NOTE = "A node's price includes its disks. A system disk of unknown type counts as the dearest that fits."
"""Commands show this beside the prices of live nodes, to tell the user what `hardware_of` assumes."""


class Disk(NamedTuple):
    """A managed disk. Its type is in Batch's spelling, in lower case."""

    type: str
    gib: int | None
    """It is None for the system disk of a gallery image, unless the pool sets its size."""


class Hardware(NamedTuple):
    """All that a node's price, and a task's share of it, depend on. Jobs keep it in their metadata, in this order."""

    vm_size: str
    task_slots: int
    pays_for_windows: bool
    disks: tuple[Disk, ...]

    def vm_hourly(self, prices: PriceList, *, spot: bool) -> float | None:
        """Returns the VM's price. It is None if the list lacks the size.

        Batch shows the size `Mix` for a pool whose nodes may be of several sizes, and that has no price.
        """
        return prices.vm(self.vm_size, windows=self.pays_for_windows, spot=spot)

    def disks_hourly(self, prices: PriceList) -> float | None:
        monthly = [_monthly(disk, prices) for disk in self.disks]
        total = sum_if_known(*monthly)
        return None if total is None else total / HOURS_A_MONTH

    def hourly(self, prices: PriceList, *, spot: bool) -> float | None:
        return sum_if_known(self.vm_hourly(prices, spot=spot), self.disks_hourly(prices))


def sum_if_known(*amounts: float | None) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, 0.0) if len(known) == len(amounts) else None


def hardware_of(pool: Body) -> Hardware:
    """Reads a pool that was fetched with `HARDWARE_FIELDS`."""
    vm_size = pool.get("vmSize", "").lower()
    machine = pool.get("virtualMachineConfiguration") or {}
    is_windows = "windows" in machine.get("nodeAgentSKUId", "").lower()
    # With Hybrid Benefit, a Windows node is billed as a Linux one.
    has_own_licence = (machine.get("licenseType") or "").lower().startswith("windows_")

    disks = []
    os_disk = machine.get("osDisk") or {}
    # An ephemeral system disk is part of the VM, and costs nothing more.
    if not os_disk.get("ephemeralOSDiskSettings"):
        disk_type = (os_disk.get("managedDisk") or {}).get("storageAccountType") or _dearest_disk_type(vm_size)
        gib = os_disk.get("diskSizeGB")
        image = machine.get("imageReference") or {}
        if gib is None and image.get("offer"):
            gib = usual_os_disk_gib(image["offer"], is_windows=is_windows, image_sku=image.get("sku"))
        disks.append(Disk(disk_type.lower(), gib))
    for disk in machine.get("dataDisks") or []:
        # Newer versions of the API have the type under `managedDisk`.
        disk_type = (disk.get("managedDisk") or {}).get("storageAccountType") or disk.get("storageAccountType")
        # Batch's default for a data disk is Standard_LRS.
        disks.append(Disk((disk_type or "standard_lrs").lower(), disk["diskSizeGB"]))
    return Hardware(vm_size, pool.get("taskSlotsPerNode", 1), is_windows and not has_own_licence, tuple(disks))


def _dearest_disk_type(vm_size: str) -> str:
    size = catalogue.vm_sizes().get(vm_size)
    return "standardssd_lrs" if size and not size.premium_storage else "premium_lrs"


def _monthly(disk: Disk, prices: PriceList) -> float | None:
    if disk.type not in DISK_TYPES or disk.gib is None or disk.gib > LARGEST_DISK_GIB:
        return None
    return disk_price(prices, DISK_TYPES[disk.type], disk.gib)
