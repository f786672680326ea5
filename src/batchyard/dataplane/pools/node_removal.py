"""Takes chosen nodes out of a pool.

A resize would let Batch choose, and Batch may choose a node whose task runs for hours while another stands idle.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from batchyard.dataplane.pools.pool_state import MAX_NODES_A_CALL
from batchyard.dataplane.transport.client import Batch, path
from batchyard.plan.wire import Body, iso_duration

_DEFAULT_TIMEOUT = timedelta(minutes=30)


class NodeLoad(NamedTuple):
    """A node, with the number of tasks that run on it. `least_busy_nodes` sorts by the fields in this order."""

    tasks: int
    is_dedicated: bool
    id: str


def tasks_on(node: Body) -> int:
    """Counts the tasks that run on a node. One in the state `running` has a task, even if its count shows none."""
    count: int = node.get("runningTasksCount", 0)
    if node["state"].lower() == "running":
        return max(count, 1)
    return count


def least_busy_nodes(batch: Batch, pool_id: str, count: int) -> list[NodeLoad]:
    """Returns the `count` nodes with the fewest tasks, or fewer if one request could not remove that many.

    Among nodes that are equally busy, Spot nodes come first.
    """
    nodes = batch.list(path("pools", pool_id, "nodes"), select="id,state,runningTasksCount,isDedicated")
    loads = sorted(NodeLoad(tasks_on(node), node.get("isDedicated", True), node["id"]) for node in nodes)
    return loads[: min(count, MAX_NODES_A_CALL)]


def remove_nodes(batch: Batch, pool_id: str, node_ids: Sequence[str], timeout: timedelta = _DEFAULT_TIMEOUT) -> bool:
    """Has each node leave when its tasks have finished. This does not wait for them.

    Returns False if the pool is gone, or if its state does not allow a removal.
    """
    removal = {
        "nodeList": list(node_ids),
        "nodeDeallocationOption": "taskcompletion",
        "resizeTimeout": iso_duration(timeout),
    }
    return batch.post_if_allowed(path("pools", pool_id, "removenodes"), removal)
