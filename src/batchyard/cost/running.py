"""What the nodes that a pool has now cost an hour."""

from typing import NamedTuple

from batchyard.cost.items import times
from batchyard.cost.nodes import hardware_of, sum_if_known
from batchyard.cost.prices import PriceList
from batchyard.plan.wire import Body


class PoolHourly(NamedTuple):
    """What all the nodes of a pool cost an hour. None means unknown."""

    vms: float | None
    disks: float | None

    @property
    def total(self) -> float | None:
        return sum_if_known(self.vms, self.disks)


def pool_hourly(pool: Body, counts: Body, prices: PriceList | None) -> PoolHourly:
    """Prices a pool, given its entry among Batch's node counts. A pool without nodes costs nothing at any price."""
    hardware = hardware_of(pool)
    vms: list[float | None] = []
    disks: list[float | None] = []
    for kind, size_field in (("dedicated", "currentDedicatedNodes"), ("lowPriority", "currentLowPriorityNodes")):
        by_state = counts.get(kind) or {}
        # The counts by state lag behind the pool's own number.
        nodes = max(pool.get(size_field, 0), by_state.get("total", 0))
        # An evicted Spot node costs nothing, and a deallocated node costs only its disks.
        with_disks = nodes - by_state.get("preempted", 0)
        switched_on = with_disks - by_state.get("deallocated", 0)
        if switched_on:
            vms.append(times(switched_on, hardware.vm_hourly(prices, spot=kind == "lowPriority")) if prices else None)
        if with_disks:
            disks.append(times(with_disks, hardware.disks_hourly(prices)) if prices else None)
    return PoolHourly(sum_if_known(*vms), sum_if_known(*disks))
