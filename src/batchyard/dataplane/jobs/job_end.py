"""Waits until nothing more of a job can run, whether or not its tasks have succeeded."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta

from batchyard.dataplane.jobs.any_job import ENDED, UNFINISHED, pool_info_of
from batchyard.dataplane.jobs.job_wait import BlockedByFailure, JobWait
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.waiting import polls
from batchyard.plan.job.dependencies import waits_for_number
from batchyard.plan.wire import Body

_INTERVAL_IN_LOOK_DURATIONS = 10
"""A look for a task that can run takes many requests in a long queue. So the time from the start of one look to the
start of the next is at least this many times as long as the look took."""


def wait_for_end(wait: JobWait, timeout: timedelta) -> None:
    """Returns when the job has ended, or when each task has ended or is blocked by one that failed.

    It first lets the tasks that have started finish. It raises at the timeout, and if a queued task can never start for
    another reason than a failed task, as when its pool is gone.
    """
    batch = wait.batch
    next_look = 0.0
    for _ in polls(timeout):
        state = batch.get(path("jobs", wait.job_id), "state")["state"].lower()
        counts = wait.report_counts()
        if _has_started_task(batch, wait.job_id):
            continue
        if state in ENDED:
            return
        look_began = time.monotonic()
        if look_began < next_look:
            continue
        task = _task_that_can_run(batch, wait.job_id)
        if task is None:
            return
        next_look = look_began + _INTERVAL_IN_LOOK_DURATIONS * (time.monotonic() - look_began)
        if task["state"].lower() == "active":
            # A dependency may have failed since the look. That is no error here, and the next look will see it.
            with contextlib.suppress(BlockedByFailure):
                wait.require_startable(task)
    raise wait.timed_out(timeout, counts)


def is_at_rest(batch: Batch, job: Body) -> bool:
    """Tells whether nothing can run in a job: its pool is gone, or each task has ended or waits for a failed one."""
    if batch.find(path("pools", pool_info_of(job)["poolId"]), "id") is None:
        return True
    return _task_that_can_run(batch, job["id"]) is None


def _has_started_task(batch: Batch, job_id: str) -> bool:
    started = any_of("state", "preparing", "running")
    return any(batch.list(path("jobs", job_id, "tasks"), select="id", where=started, limit=1))


def _task_that_can_run(batch: Batch, job_id: str) -> Body | None:
    """Returns a task that has started, or a queued one that waits for no failed task.

    A failure does not count if an `onExit` rule accepts it, since that lets the task's dependents run.
    """
    queued = []
    for task in batch.list(path("jobs", job_id, "tasks"), select="id,state,dependsOn", where=UNFINISHED):
        if task["state"].lower() != "active" or not task.get("dependsOn"):
            return task
        queued.append(task)
    if not queued:
        return None
    # Outside a deploy, a wait lists the failures of all tasks, and not only of those that batchyard added.
    failed = JobWait(batch, job_id, in_deploy=False).failures(page_size=1000)
    blocked = blocked_ids(queued, (task["id"] for task in failed))
    return next((task for task in queued if task["id"].lower() not in blocked), None)


def blocked_ids(queued: Sequence[Body], failed_ids: Iterable[str]) -> set[str]:
    """Finds the queued tasks that wait for a failed one, directly or through others. The ids are in lower case."""
    dependents = defaultdict(list)
    with_ranges = []
    for task in queued:
        dependencies = task.get("dependsOn") or {}
        for awaited in dependencies.get("taskIds") or []:
            dependents[awaited.lower()].append(task["id"].lower())
        if dependencies.get("taskIdRanges"):
            with_ranges.append(task)
    blocked: set[str] = set()
    causes = {task_id.lower() for task_id in failed_ids}
    while causes:
        numbers = sorted(int(cause) for cause in causes if cause.isdecimal())
        found = {dependent for cause in causes for dependent in dependents.get(cause, [])}
        found |= {task["id"].lower() for task in with_ranges if waits_for_number(task, numbers)}
        causes = found - blocked
        blocked |= found
    return blocked
