"""Counts a pool's nodes by state, and its running ones by the share of their slots that is in use."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.view_types import PoolView

LOADS = ("quarter", "half", "most", "full")
"""These say how many of its slots a running node uses: up to a quarter, up to half, fewer than all, or all."""
_MOST_NODES_READ = 1000
"""This is one page of Batch's list of nodes."""


@dataclass(frozen=True)
class PoolMap:
    """How many nodes of one pool are in each state. The `LOADS` take the place of the state `running`."""

    name: str
    nodes: Mapping[str, int]


def read_pool_map(batch: Batch, pool: PoolView) -> PoolMap:
    """Counts a pool's nodes by state and load.

    It reads at most one page of running nodes. If there are more, their loads are estimated from that page.
    """
    nodes = Counter(pool["nodes"])
    running = nodes.pop("running", 0)
    sample: Counter[str] = Counter()
    if running and pool["taskSlots"] > 1:
        # The pool may have been deleted since `pool` was read.
        with ignoring("PoolNotFound"):
            listed = batch.list(
                path("pools", pool["id"], "nodes"),
                select="id,runningTaskSlotsCount",
                where=any_of("state", "running"),
                limit=_MOST_NODES_READ,
            )
            sample.update(_load(node.get("runningTaskSlotsCount", 0), pool["taskSlots"]) for node in listed)
    if sample:
        nodes.update(_scaled(sample, running))
    else:
        # A running node with a single slot is full. So, as far as is known, is one that could not be read.
        nodes["full"] += running
    return PoolMap(pool["name"], Counter({state: count for state, count in nodes.items() if count > 0}))


def _load(used: int, slots: int) -> str:
    if used >= slots:
        return "full"
    if 2 * used > slots:
        return "most"
    if 4 * used > slots:
        return "half"
    return "quarter"


def _scaled(sample: Counter[str], total: int) -> Counter[str]:
    """Returns counts in the sample's proportions that add up to the total."""
    scaled = Counter({load: count * total // sample.total() for load, count in sample.items()})
    # Rounding down leaves a few nodes over, which go to the commonest load.
    commonest, _ = sample.most_common(1)[0]
    scaled[commonest] += total - scaled.total()
    return scaled
