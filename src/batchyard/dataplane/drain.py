"""Waits until a pool can be deleted without losing work."""

from batchyard.dataplane.client import Batch, any_of, ignoring, path
from batchyard.dataplane.jobs import UNFINISHED, is_managed_by
from batchyard.dataplane.waiting import DrainPolicy, polls
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body
from batchyard.spec.values import format_duration

_NODE_MOVED_ON = ("NodeNotFound", "NodeAlreadyInTargetSchedulingState", "OperationInvalidForCurrentState")


def drain(batch: Batch, name: str, pool_id: str, owner: str, policy: DrainPolicy) -> None:
    """Other people's jobs get to finish. Of the stack's own, which have moved or ended, only running tasks do."""
    if batch.find(path("pools", pool_id), "id") is None:
        return
    fenced: set[str] = set()
    for _ in polls(policy.timeout):
        jobs = _jobs_with_work(batch, pool_id)
        outside = [job["id"] for job in jobs if not is_managed_by(job, owner)]
        if jobs and not outside:
            fenced |= _fence(batch, pool_id)
        running = _running_tasks(batch, pool_id)
        if not outside and not running:
            return
        blockers = f"{running} running task(s)" + (
            f"; jobs that this stack does not own: {', '.join(outside)}" * bool(outside)
        )
        batch.progress(f"{name}: draining {pool_id}, {blockers}")
    if policy.requeue:
        batch.progress(f"{name}: deleting {pool_id} at the deadline. Batch requeues its {blockers}")
        return
    for node_id in fenced:
        with ignoring(*_NODE_MOVED_ON):
            batch.send("POST", path("pools", pool_id, "nodes", node_id, "enablescheduling"))
    raise BatchyardError(
        f"The pool {pool_id} was kept, because it is still busy after {format_duration(policy.timeout)}: {blockers}.\n"
        "Run the command again when that work has ended, or set "
        f"pools.{name}.rollout.onTimeout to requeue to delete the pool anyway."
    )


def _jobs_with_work(batch: Batch, pool_id: str) -> list[Body]:
    where = f"({any_of('state', 'active', 'enabling', 'disabling')}) and {any_of('executionInfo/poolId', pool_id)}"
    return [job for job in batch.list("/jobs", select="id,metadata", where=where) if _has_work(batch, job["id"])]


def _has_work(batch: Batch, job_id: str) -> bool:
    """Task counts lag, so ask for a task."""
    with ignoring("JobNotFound", "JobBeingDeleted"):
        return any(batch.list(path("jobs", job_id, "tasks"), select="id", where=UNFINISHED, limit=1))
    return False


def _running_tasks(batch: Batch, pool_id: str) -> int:
    where = any_of("state", "running", "leavingpool", "offline")
    nodes = batch.list(path("pools", pool_id, "nodes"), select="state,runningTasksCount", where=where)
    return sum(max(node.get("runningTasksCount", 0), node["state"].lower() == "running") for node in nodes)


def _fence(batch: Batch, pool_id: str) -> set[str]:
    """Keeps queued tasks from starting on nodes that are about to go."""
    where = any_of("state", "idle", "running")
    nodes = batch.list(path("pools", pool_id, "nodes"), select="id,schedulingState", where=where)
    open_nodes = {node["id"] for node in nodes if node.get("schedulingState", "enabled").lower() == "enabled"}
    for node_id in open_nodes:
        with ignoring(*_NODE_MOVED_ON):
            option = {"nodeDisableSchedulingOption": "taskcompletion"}
            batch.send("POST", path("pools", pool_id, "nodes", node_id, "disablescheduling"), option)
    return open_nodes
