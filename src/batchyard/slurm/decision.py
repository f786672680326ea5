"""What to do next, from what Slurm and Batch show now. One task for each name is the only record of what runs where."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from batchyard.slurm.cluster import Cluster, Job, Name, Task

MARK = "batchyard: "
"""Starts the reason of each node that is to return to service by itself."""
DRAINED = f"{MARK}drained"
_SLURMS_OWN_REASONS = ("ResumeTimeout reached", "Not responding", "Node unexpectedly rebooted")
_FAILED_NODES = ("unusable", "starttaskfailed")
_BAD_NODES = (*_FAILED_NODES, "preempted", "offline")
_MOST_REMOVED = 100
# Batch ends a task after 180 days.
_RECYCLE_SECONDS = 120 * 86400


@dataclass
class Decision:
    updates: list[tuple[str, str, str]] = field(default_factory=list)
    """A name, its new state in Slurm, and the reason."""
    deleted: list[tuple[str, str]] = field(default_factory=list)
    added: list[tuple[str, str]] = field(default_factory=list)
    """Tasks, by job id and name."""
    removals: dict[str, list[str]] = field(default_factory=dict)
    resizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By pool id. A pool is in at most one of the two."""
    hosts: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The address and Batch node of each name. A task starts slurmd only when it finds itself here."""

    def fail(self, name: str, cause: str) -> None:
        """Slurm requeues the name's jobs."""
        self.updates += [(name, "down", f"{MARK}{cause}"), (name, "power_down_force", "")]


def decide(cluster: Cluster, names: Mapping[str, Name], jobs: Mapping[str, Job], now: float) -> Decision:
    decision = Decision()
    managed = {key: name for key, name in names.items() if key in cluster.names}
    wanted = {key for key, name in managed.items() if not name.is_off and "DOWN" not in name.flags}
    serving = {
        pool.job_id for pool in cluster.pools.values() if pool.job_id in jobs and not jobs[pool.job_id].is_retired
    }
    kept: dict[str, dict[str, Task]] = {job_id: {} for job_id in jobs}
    unplaced = set(wanted)
    for job_id, job in sorted(jobs.items()):
        starved = _starved(job, wanted)
        for key, task in sorted(job.tasks.items()):
            is_retiring = job_id not in serving or now - task.created > _RECYCLE_SECONDS
            if key not in unplaced:
                decision.deleted.append((job_id, key))
                continue
            unplaced.remove(key)
            if cause := starved.get(key) or _loss(managed[key], task, job):
                decision.fail(key, cause)
            if cause or (is_retiring and task.state == "active"):
                decision.deleted.append((job_id, key))
                continue
            kept[job_id][key] = task
            if task.node in job.nodes and (address := job.nodes[task.node].address):
                decision.hosts[key] = (address, task.node)
            if is_retiring and not managed[key].is_starting and "POWER_DOWN" not in managed[key].flags:
                # An administrator's reason stays, and with it the drain.
                decision.updates.append((key, "power_down_asap", managed[key].reason or DRAINED))
    for key in sorted(unplaced):
        if not managed[key].is_starting:
            decision.fail(key, "its Batch task is gone")
        elif (job_id := cluster.names[key].job_id) in serving:
            decision.added.append((job_id, key))
            kept[job_id][key] = Task("active", now)
        else:
            decision.fail(key, f"the Batch job {job_id} is missing or retired")
    for key in sorted(managed.keys() - wanted):
        pool = cluster.names[key]
        is_warm = int(key.rpartition("-")[2]) <= pool.keep_warm and pool.job_id in serving
        if state := _next_state(managed[key], now - cluster.back_off_seconds, is_warm=is_warm):
            decision.updates.append((key, state, ""))
    is_spot = {pool.job_id: pool.is_spot for pool in cluster.pools.values()}
    for job_id, job in jobs.items():
        if job.steady_since is not None:
            _size(decision, job, kept[job_id], is_spot=is_spot.get(job_id, False))
    return decision


def _loss(name: Name, task: Task, job: Job) -> str:
    node = job.nodes.get(task.node)
    if task.state == "completed":
        return task.failure or "slurmd has ended"
    if node and node.state in ("preempted", "unusable"):
        return f"its node is {node.state}"
    # Batch requeues an evicted task even with no retries, and slurmd on another VM would hide that the job is dead.
    has_moved = task.state == "active" or bool(node and name.address and node.address != name.address)
    return "its node was evicted or restarted" if task.has_restarted or (has_moved and not name.is_starting) else ""


def _starved(job: Job, wanted: set[str]) -> dict[str, str]:
    """The queued tasks whose node has failed or could not be had, each with the cause. Asking again at once would
    buy and discard nodes until Slurm gives up."""
    if job.steady_since is None:
        return {}
    busy = {task.node for key, task in job.tasks.items() if key in wanted and task.state != "active"}
    spare = [node for key, node in sorted(job.nodes.items()) if key not in busy]
    queued = sorted((task.created, key) for key, task in job.tasks.items() if task.state == "active" and key in wanted)
    unserved = queued[sum(node.state not in _BAD_NODES for node in spare) :]
    failed = [f"its node is {node.state}: {node.failure}" for node in spare if node.state in _FAILED_NODES]
    causes = {key: cause for (_, key), cause in zip(unserved, failed, strict=False)}
    if job.resize_error and len(job.nodes) < sum(job.target):
        causes |= {key: job.resize_error for created, key in unserved[len(failed) :] if created <= job.steady_since}
    return causes


def _next_state(name: Name, rested: float, *, is_warm: bool) -> str | None:
    """For a name that has no node."""
    if not name.is_off:
        return "power_down_force"
    if "POWERING_DOWN" in name.flags:
        return None
    if name.flags & {"DOWN", "DRAIN"}:
        is_ours = name.reason.startswith((MARK, *_SLURMS_OWN_REASONS))
        return "resume" if is_ours and (name.reason == DRAINED or name.reason_time <= rested) else None
    return "power_up" if is_warm and not name.has_job and "POWER_UP" not in name.flags else None


def _size(decision: Decision, job: Job, tasks: Mapping[str, Task], *, is_spot: bool) -> None:
    """Nodes go by name only. A smaller target would let Batch choose them."""
    used = {task.node for task in tasks.values() if task.state != "active"}
    is_awaited = any(task.state == "active" for task in tasks.values())
    spare = _BAD_NODES if is_awaited else (*_BAD_NODES, "idle")
    if leaving := sorted(key for key, node in job.nodes.items() if node.state in spare and key not in used):
        decision.removals[job.pool_id] = leaving[:_MOST_REMOVED]
        return
    spot = sum(node.is_spot for node in job.nodes.values())
    dedicated, missing = len(job.nodes) - spot, max(0, len(tasks) - len(job.nodes)) * is_awaited
    target = (dedicated, spot + missing) if is_spot else (dedicated + missing, spot)
    if missing or target != job.target:
        decision.resizes[job.pool_id] = target
