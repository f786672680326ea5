"""What a pool with `fallbackSizes` looks like on each of its VM sizes, and which quotas it takes there."""

from collections.abc import Mapping, Sequence

from batchyard.plan.pool.capacity import DEDICATED, SPOT, Nodes, cores
from batchyard.spec import PoolSpec


def on_size(pool: PoolSpec, vm_size: str) -> PoolSpec:
    """Returns the pool as it is after a fallback. Only its size changes, so it keeps its image and its slots."""
    return pool.model_copy(
        update={"image": pool.chosen_image, "task_slots": pool.slots, "vm_size": vm_size, "fallback_sizes": ()}
    )


def on_each_size(pool: PoolSpec) -> list[PoolSpec]:
    return [pool, *(on_size(pool, size) for size in pool.fallback_sizes)]


def family_cores(vm_size: str, nodes: Nodes) -> dict[str, int]:
    """Returns the cores that the nodes take of their VM family's quota.

    The quotas of all dedicated and all Spot cores are left out, since they apply to whichever size the pool has.
    """
    return {quota: count for quota, count in cores(vm_size, nodes).items() if quota not in (DEDICATED, SPOT)}


def family_has_room(vm_size: str, nodes: Nodes, free: Mapping[str, int]) -> bool:
    """Tells whether the nodes fit in the free cores of their VM family. A quota that is not known has room."""
    needed = family_cores(vm_size, nodes)
    return all(count <= free[quota] for quota, count in needed.items() if quota in free)


def can_avoid(quota: str, sizes: Sequence[str], nodes: Nodes, free: Mapping[str, int]) -> bool:
    """Tells whether a fallback gets around this quota: some size takes none of it, and that size's family has room.

    `sizes` are the pool's `vmSize` and then its `fallbackSizes`, so with fewer than two there is no fallback.
    """
    if len(sizes) < 2:
        return False
    return any(quota not in cores(size, nodes) and family_has_room(size, nodes, free) for size in sizes)
