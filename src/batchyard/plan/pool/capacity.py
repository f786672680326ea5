"""The nodes and cores that a pool takes."""

import math
from collections import Counter
from typing import NamedTuple

from batchyard.spec import PoolSpec, catalogue

DEDICATED = "dedicated"
SPOT = "spot"


class Nodes(NamedTuple):
    """A number of dedicated nodes, and one of Spot nodes."""

    dedicated: int = 0
    spot: int = 0


def least_nodes(pool: PoolSpec) -> Nodes:
    """Returns the nodes that a deploy waits for."""
    autoscale = pool.autoscale
    if autoscale:
        return split_nodes(max(autoscale.min_nodes, autoscale.initial_nodes), autoscale.spot_percent)
    if pool.nodes:
        return Nodes(pool.nodes.dedicated, pool.nodes.spot)
    return Nodes()


def most_nodes(pool: PoolSpec) -> Nodes | None:
    """Returns the most nodes of each kind, or None if a formula of the user's own decides.

    A pool that falls back from Spot to dedicated nodes does not reach both numbers at once.
    """
    autoscale = pool.autoscale
    if autoscale is None:
        return least_nodes(pool)
    if autoscale.max_nodes is None:
        return None
    dedicated, spot = split_nodes(autoscale.max_nodes, autoscale.spot_percent)
    return Nodes(dedicated + min(autoscale.dedicated_fallback, spot), spot)


def split_nodes(nodes: int, spot_percent: int) -> Nodes:
    """Divides a number of nodes into the two kinds. The dedicated share is rounded up."""
    dedicated = math.ceil(nodes * (100 - spot_percent) / 100)
    return Nodes(dedicated, nodes - dedicated)


def cores(vm_size: str, nodes: Nodes) -> Counter[str]:
    """Counts the nodes' cores by quota: `dedicated`, `spot`, and the size's family. An unknown size counts nothing."""
    by_quota: Counter[str] = Counter()
    size = catalogue.vm_sizes().get(vm_size.lower())
    if size is None:
        return by_quota
    by_quota[DEDICATED] = size.cores * nodes.dedicated
    by_quota[SPOT] = size.cores * nodes.spot
    if size.quota_family:
        # Batch limits only dedicated cores by family.
        by_quota[size.quota_family] = size.cores * nodes.dedicated
    return Counter({quota: count for quota, count in by_quota.items() if count > 0})


def quota_name(quota: str) -> str:
    return {DEDICATED: "dedicated cores", SPOT: "Spot cores"}.get(quota, f"cores of {quota}")


def overlaps_in_a_roll(pool: PoolSpec) -> bool:
    """Says whether the old and the new pool have nodes at once while the pool is replaced, and so both need quota."""
    return pool.rollout.strategy == "surge" and not pool.pool_id
