"""The Batch job whose tasks are a pool's Slurm nodes.

It is called the "node job". The "reconciler" is batchyard's service on the Slurm controller.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from batchyard.dataplane.jobs.any_job import ENDED, UNFINISHED, delete_job
from batchyard.dataplane.transport.client import Batch, literal, metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import DrainPolicy, polls
from batchyard.dataplane.view_types import SlurmNodeView, SlurmPoolView
from batchyard.errors import BatchyardError
from batchyard.plan.wire import OWNER_KEY, Body, pairs
from batchyard.slurm.cluster import JOB_STATE_KEY, RETIRED
from batchyard.spec.times import format_duration

_SERVING = "serving"
"""A node job has this mark until it gets `RETIRED`."""


def node_job_owner(stack_owner: str) -> str:
    """Returns the owner that a node job's metadata names.

    It is not the stack's usual one, so that what is done to all of a stack's jobs, as in a roll, leaves a node job out.
    """
    return f"{stack_owner}#slurm"


@dataclass(frozen=True)
class NodeJob:
    """One pool's node job, each task of which runs `slurmd` on one Batch node.

    The reconciler on the controller adds and deletes the tasks.
    """

    batch: Batch
    id: str
    pool: str
    """This is the pool's name in the config, for messages."""
    owner: str
    """This is the owner that the stack's other jobs name in their metadata."""

    def is_active(self) -> bool:
        job = self.batch.find(path("jobs", self.id), "state")
        return job is not None and job["state"].lower() == "active"

    def faults(self) -> list[str]:
        """Says what a removal that did not finish has left, which `create` repairs."""
        job = self.batch.find(path("jobs", self.id), "state,metadata")
        if job is None or job["state"].lower() == "deleting":
            return ["it is gone"]
        if metadata_of(job).get(JOB_STATE_KEY) == RETIRED:
            return ["a removal was interrupted"]
        return []

    def create(self, pool_id: str) -> None:
        """Makes sure that the job exists and is active, and marks it as serving."""
        if not self.is_active():
            self._revive_or_delete()
        with ignoring("JobExists"):
            self.batch.send(
                "POST", "/jobs", {"id": self.id, "poolInfo": {"poolId": pool_id}, **self._metadata(_SERVING)}
            )
        # A job that was there already may still be marked as retired.
        self._mark(_SERVING)

    def retire(self, policy: DrainPolicy) -> None:
        """Marks the job as retired, waits for its tasks to go, and deletes it.

        The reconciler sees the mark, lets Slurm drain the nodes, and deletes each task when its node is free. If
        tasks are left at the timeout, the job is marked as serving again and this raises, unless the policy is to
        requeue.
        """
        # A job that has ended or is gone has no nodes to wait for.
        with ignoring("JobNotFound", "JobBeingDeleted", "JobCompleted"):
            self._mark(RETIRED)
            names: list[str] = []
            for _ in polls(policy.timeout):
                tasks = self.batch.list(path("jobs", self.id, "tasks"), select="id", where=UNFINISHED, limit=20)
                names = [task["id"] for task in tasks]
                if not names:
                    break
                self.batch.progress(f"{self.pool}: Slurm is draining {', '.join(names)}")
            if names and not policy.requeue:
                self._mark(_SERVING)
                raise BatchyardError(
                    f"Slurm still has the node(s) {', '.join(names)} after {format_duration(policy.timeout)}, so they "
                    f"were kept. Run the command again when their jobs have ended, or set "
                    f"pools.{self.pool}.rollout.onTimeout to requeue to go on anyway."
                )
        delete_job(self.batch, self.id)

    def _revive_or_delete(self) -> None:
        """Enables a disabled job, whose nodes may still be at work. One that has ended has no nodes, and is deleted."""
        self.batch.post_if_allowed(path("jobs", self.id, "enable"))
        job = self.batch.find(path("jobs", self.id), "state")
        if job and job["state"].lower() in (*ENDED, "deleting"):
            delete_job(self.batch, self.id)

    def _metadata(self, state: str) -> dict[str, object]:
        """Returns the job's metadata, which tells the reconciler whether the job is serving or retired."""
        return {"metadata": pairs({OWNER_KEY: node_job_owner(self.owner), JOB_STATE_KEY: state})}

    def _mark(self, state: str) -> None:
        self.batch.send("PATCH", path("jobs", self.id), self._metadata(state))


def cluster_view(
    batch: Batch, prefix: str, name_of: Callable[[str], str]
) -> tuple[list[SlurmPoolView], list[SlurmNodeView]]:
    """Lists a cluster's pools, and its nodes that are up, are starting or have failed.

    :param prefix: What the ids of the cluster's node jobs begin with.
    :param name_of: Gives a pool's name in the config from its id.
    """
    pools = []
    nodes = []
    for job in batch.list("/jobs", select="id,poolInfo", where=f"startswith(id, {literal(prefix)})"):
        pool_id = job["poolInfo"]["poolId"]
        pool = batch.find(path("pools", pool_id))
        if pool is None:
            # The job has outlived its pool, and so has no nodes.
            continue
        machines = batch.list(path("pools", pool_id, "nodes"), select="id,ipAddress")
        addresses = {machine["id"]: machine.get("ipAddress") for machine in machines}
        pools.append(_pool_view(name_of(pool_id), pool, len(addresses)))
        for task in batch.list(path("jobs", job["id"], "tasks"), select="id,state,stateTransitionTime,nodeInfo"):
            nodes.append(_node_view(task, job["id"], name_of(pool_id), addresses))
    # Shorter names come first, so that node 2 is before node 10.
    nodes.sort(key=lambda node: (node["pool"], len(node["name"]), node["name"]))
    return pools, nodes


def _pool_view(name: str, pool: Body, nodes: int) -> SlurmPoolView:
    return {
        "pool": name,
        "state": pool["allocationState"].lower(),
        "nodes": nodes,
        "target": (pool.get("targetDedicatedNodes") or 0) + (pool.get("targetLowPriorityNodes") or 0),
        "errors": ", ".join(error["code"] for error in pool.get("resizeErrors") or []) or None,
    }


def _node_view(task: Body, job_id: str, pool_name: str, addresses: Mapping[str, str | None]) -> SlurmNodeView:
    """Describes a Slurm node from its task.

    A node's task runs until it is deleted, so one that has completed has failed.
    """
    task_state = task["state"].lower()
    state = {"active": "queued", "completed": "failed"}.get(task_state, task_state)
    node_id = None
    if state != "queued":
        node_id = (task.get("nodeInfo") or {}).get("nodeId")
    return {
        "name": task["id"],
        "pool": pool_name,
        "state": state,
        "address": addresses.get(node_id) if node_id else None,
        "node": node_id,
        "job": job_id,
        "since": task["stateTransitionTime"],
    }
