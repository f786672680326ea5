"""Reads which of a pool's queued tasks wait for nothing but a node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from batchyard.client.health.survey import SurveyedPool, changed_at
from batchyard.dataplane.jobs.tasks import is_accepted
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.service import ignoring
from batchyard.plan.pool.probe import probe_job_id
from batchyard.plan.wire import Body, iso_time

_MOST_QUEUED_READ = 2000
_MOST_COMPLETED_READ = 10_000
_TIMES = "creationTime,stateTransitionTime"
"""These are the fields of a task that `changed_at` reads."""


@dataclass(frozen=True)
class Queue:
    """A summary of one active job's queued tasks. Of a long queue, only the first tasks are read."""

    job_id: str
    ready_since: datetime | None
    """A task that fits on a node has been free to start since this time. It is None if there is no such task."""
    last_requeue: datetime | None
    """This is when a task last went back into the queue, if any has."""
    widest: Body | None
    """This is the task that needs the most slots, if it needs more than a node has."""


def read_queues(batch: Batch, pool: SurveyedPool) -> list[Queue]:
    """Summarises the queue of each active job on the pool, apart from the job with which a deploy probes it."""
    jobs = [job for job in pool.jobs if job["state"].lower() == "active" and job["id"] != probe_job_id(pool.id)]
    return list(in_order(lambda job: _read_queue(batch, job, pool.task_slots), jobs))


def has_finished_a_task(batch: Batch, pool: SurveyedPool, since: datetime) -> bool:
    where = f"{any_of('state', 'completed')} and stateTransitionTime ge DateTime'{iso_time(since)}'"
    return any(in_order(lambda job: _tasks(batch, job, "id", where, 1), pool.jobs))


def _tasks(batch: Batch, job: Body, fields: str, where: str, limit: int) -> list[Body]:
    """Lists a job's tasks that pass the filter. A job that has been deleted since it was surveyed has none."""
    with ignoring("JobNotFound", "JobBeingDeleted"):
        return list(batch.list(path("jobs", job["id"], "tasks"), select=fields, where=where, limit=limit))
    return []


def _read_queue(batch: Batch, job: Body, node_slots: int) -> Queue:
    fields = f"id,{_TIMES},dependsOn,requiredSlots,executionInfo"
    queued = _tasks(batch, job, fields, any_of("state", "active"), _MOST_QUEUED_READ)
    wide = [task for task in queued if task.get("requiredSlots", 1) > node_slots]
    fitting = [task for task in queued if task.get("requiredSlots", 1) <= node_slots]

    ready_times = [changed_at(task) for task in fitting if not _has_dependencies(task)]
    # Following dependencies takes a listing of the completed tasks, so it is done only if no other task is ready.
    if fitting and not ready_times:
        ready_times = _times_when_freed(fitting, _satisfied_ids(batch, job))
    requeues = [changed_at(task) for task in queued if (task.get("executionInfo") or {}).get("requeueCount")]
    return Queue(
        job_id=job["id"],
        # A job that was disabled has been waiting only since it was enabled.
        ready_since=max(min(ready_times), changed_at(job)) if ready_times else None,
        last_requeue=max(requeues, default=None),
        widest=max(wide, key=lambda task: task["requiredSlots"], default=None),
    )


def _has_dependencies(task: Body) -> bool:
    dependencies = task.get("dependsOn") or {}
    return bool(dependencies.get("taskIds") or dependencies.get("taskIdRanges"))


def _satisfied_ids(batch: Batch, job: Body) -> dict[str, datetime]:
    """Returns the tasks that no longer hold up their dependents: each one's id in lower case, and when it ended."""
    fields = f"id,{_TIMES},executionInfo,exitConditions"
    satisfied = {}
    for task in _tasks(batch, job, fields, any_of("state", "completed"), _MOST_COMPLETED_READ):
        if task["executionInfo"].get("result", "").lower() == "success" or is_accepted(task):
            # A dependent may name the task by its id, or by a range, in which Batch takes the id 004 for the number 4.
            satisfied[_as_in_a_range(task["id"])] = changed_at(task)
            satisfied[task["id"].lower()] = changed_at(task)
    return satisfied


def _as_in_a_range(task_id: str) -> str:
    return str(int(task_id)) if task_id.isdecimal() else task_id.lower()


def _times_when_freed(tasks: Sequence[Body], satisfied: Mapping[str, datetime]) -> list[datetime]:
    """Returns, for each task whose dependencies are all satisfied, when that became so."""
    times = []
    # The tasks of a sweep share their dependencies, which may be thousands.
    freed_by_dependencies: dict[str, datetime | None] = {}
    for task in tasks:
        key = str(task["dependsOn"])
        if key not in freed_by_dependencies:
            freed_by_dependencies[key] = _freed_at(task["dependsOn"], satisfied)
        freed = freed_by_dependencies[key]
        if freed:
            times.append(max(freed, changed_at(task)))
    return times


def _freed_at(dependencies: Body, satisfied: Mapping[str, datetime]) -> datetime | None:
    """Returns when the last of the dependencies was satisfied, or None if one is not satisfied yet."""
    awaited = [task_id.lower() for task_id in dependencies.get("taskIds") or []]
    for span in dependencies.get("taskIdRanges") or []:
        # A range with more ids than there are satisfied tasks cannot be satisfied, and may be too long to list.
        if span["end"] - span["start"] >= len(satisfied):
            return None
        awaited += map(str, range(span["start"], span["end"] + 1))
    if not all(task_id in satisfied for task_id in awaited):
        return None
    return max((satisfied[task_id] for task_id in awaited), default=None)
