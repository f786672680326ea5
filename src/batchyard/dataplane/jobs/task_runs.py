"""Reads where and for how long a job's tasks have run. It holds one page of tasks at a time."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from batchyard.cost.nodes import Hardware
from batchyard.cost.usage import RUN_FIELDS, NodeKind, Placement, Runs, Window, hours_in, placement_of
from batchyard.dataplane.jobs.hardware_history import HardwareHistory
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.plan.wire import Body

_SPOT_ID_ENDING = "_p"

RunsByPlace = dict[tuple[Placement, Hardware | None], Runs]


class NodeKinds:
    """Tells Spot nodes from dedicated ones. It lists the nodes of a pool when it is first asked about that pool."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._is_spot_by_pool: dict[str, Mapping[str, bool]] = {}

    def of(self, pool_id: str, node_id: str) -> NodeKind:
        """Returns a node's kind, or a guess at it if Batch no longer lists the node.

        The guess goes by the ending of the node's id, which Azure does not document.
        """
        if pool_id not in self._is_spot_by_pool:
            self._is_spot_by_pool[pool_id] = self._read_is_spot_by_node(pool_id)
        is_spot = self._is_spot_by_pool[pool_id].get(node_id)
        if is_spot is None:
            return NodeKind(node_id.endswith(_SPOT_ID_ENDING), is_guess=True)
        return NodeKind(is_spot)

    def _read_is_spot_by_node(self, pool_id: str) -> dict[str, bool]:
        """Tells for each node's id whether it is a Spot node. A pool that is gone has no nodes."""
        with ignoring("PoolNotFound", "PoolBeingDeleted"):
            nodes = self._batch.list(path("pools", pool_id, "nodes"), select="id,isDedicated")
            return {node["id"]: not node["isDedicated"] for node in nodes if "isDedicated" in node}
        return {}


def read_runs(batch: Batch, job: Body, window: Window, nodes: NodeKinds, history: HardwareHistory) -> RunsByPlace:
    """Adds up the runs of a job's tasks in the window. A job that is deleted meanwhile has none."""
    ended = (job.get("executionInfo") or {}).get("endTime")
    if window.start and ended and datetime.fromisoformat(ended) < window.start:
        return {}
    runs: RunsByPlace = defaultdict(Runs)
    with ignoring("JobNotFound", "JobBeingDeleted"):
        for task in batch.list(path("jobs", job["id"], "tasks"), select=RUN_FIELDS, where=_filter_for_runs_in(window)):
            hours = hours_in(window, task)
            if hours is not None:
                node = task["nodeInfo"]
                kind = nodes.of(node["poolId"], node.get("nodeId", ""))
                start = datetime.fromisoformat(task["executionInfo"]["startTime"])
                hardware = history.of_run(job, node["poolId"], start)
                runs[placement_of(task, kind), hardware].add(task, hours)
        return runs
    return {}


def _filter_for_runs_in(window: Window) -> str:
    """Returns one filter for running and completed tasks. Two listings would count twice a task that ends between."""
    completed = any_of("state", "completed")
    if window.start:
        completed = f"({completed} and stateTransitionTime ge datetime'{window.start:%Y-%m-%dT%H:%M:%S.%fZ}')"
    return f"{any_of('state', 'running')} or {completed}"
