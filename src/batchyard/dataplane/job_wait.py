"""Waits for a job's declared tasks, and says why they will not finish."""

import itertools
from collections.abc import Iterator, Sequence
from datetime import timedelta

from batchyard.dataplane.client import Batch, any_of, path
from batchyard.dataplane.jobs import UNFINISHED
from batchyard.dataplane.logs import log_tail, quoted_output
from batchyard.dataplane.pool_state import FAULTY, observe
from batchyard.dataplane.service import describe_error, ignoring
from batchyard.dataplane.verdict import remedy, summary
from batchyard.dataplane.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.tasks import version_of
from batchyard.plan.wire import Body
from batchyard.spec.values import format_duration

_FAILURES_SHOWN = 3
_FAILED = f"{any_of('state', 'completed')} and {any_of('executionInfo/result', 'failure')}"


def task_counts(batch: Batch, job_id: str) -> str:
    """Such as `8/11 succeeded, 2 running`. Batch's counts lag, so decide nothing by them."""
    counts = batch.get(path("jobs", job_id, "taskcounts"))["taskCounts"]
    total = counts["active"] + counts["running"] + counts["completed"]
    labels = {"failed": "failed", "running": "running", "active": "queued"}
    others = [f"{counts[key]} {label}" for key, label in labels.items() if counts[key]]
    return ", ".join([f"{counts['succeeded']}/{total} succeeded", *others])


def retry_failures_of_other_pools(batch: Batch, job_id: str, pool_id: str) -> None:
    """The roll may have been made to fix them, and a wait could never succeed otherwise."""
    for task in list(_declared(batch, job_id, _FAILED)):
        if (task.get("nodeInfo") or {}).get("poolId", pool_id).lower() != pool_id.lower():
            with ignoring("TaskNotCompleted", "TaskSucceeded"):
                batch.send("POST", path("jobs", job_id, "tasks", task["id"], "reactivate"))


def wait_for_tasks(batch: Batch, job_id: str, timeout: timedelta, secrets: Sequence[str] = ()) -> None:
    for _ in polls(timeout):
        # In this order, so that a task that fails between two requests is still seen.
        job = batch.get(path("jobs", job_id), "state,executionInfo")
        unfinished = next(_declared(batch, job_id, UNFINISHED), None)
        failed = _declared(batch, job_id, _FAILED)
        failures = list(itertools.islice(failed, _FAILURES_SHOWN))
        batch.progress(f"job {job_id}: {(counts := task_counts(batch, job_id))}")
        if failures:
            heading = f"A task of the job {job_id} failed ({counts}). Tasks that depend on it will not run."
            causes = (f"  Task {task['id']} {describe_failure(batch, job_id, task, secrets)}" for task in failures)
            way_out = (
                "A failed task runs again when you change it, roll its pool, or use `az batch task reactivate`. "
                "Until the deploy succeeds, retired pools are kept and billed."
            )
            raise BatchyardError("\n".join([heading, *causes, way_out]))
        if unfinished is None:
            return
        if (state := job["state"].lower()) not in ("active", "enabling", "disabling"):
            raise BatchyardError(
                f"The job {job_id} is {state}, so its task {unfinished['id']} will not run ({counts})."
            )
        _require_working_pool(batch, job_id, job["executionInfo"]["poolId"])
    raise BatchyardError(
        f"The job {job_id} did not finish within {format_duration(timeout)} ({counts}), and keeps running. "
        f"Run `pulumi up` to wait again, or raise jobs.{job_id}.waitTimeout."
    )


def _declared(batch: Batch, job_id: str, where: str) -> Iterator[Body]:
    tasks = batch.list(
        path("jobs", job_id, "tasks"), select="id,displayName,executionInfo,nodeInfo", where=where, page_size=20
    )
    return (task for task in tasks if version_of(task))


def describe_failure(batch: Batch, job_id: str, task: Body, secrets: Sequence[str]) -> str:
    info = task["executionInfo"]
    ending = f" with exit code {info['exitCode']}" if info.get("exitCode") is not None else ""
    files = (path("jobs", job_id, "tasks", task["id"], "files", name) for name in ("stderr.txt", "stdout.txt"))
    output = quoted_output(*(log_tail(batch, file, secrets) for file in files))
    return f"failed{ending}.\n    {describe_error(info.get('failureInfo'))}\n{output}"


def _require_working_pool(batch: Batch, job_id: str, pool_id: str) -> None:
    """Batch would leave the job waiting in silence."""
    pool = observe(batch, pool_id)
    if pool is None or pool.deleting:
        raise BatchyardError(f"The job {job_id} cannot run: its pool {pool_id} is gone. Run `pulumi up --refresh`.")
    is_broken = pool.count(*FAULTY) or any(remedy(error.code) for error in pool.resize_errors)
    if pool.steady and is_broken and pool.nodes.total() == pool.count(*FAULTY):
        causes = {node.description for node in pool.faulty} | {error.description for error in pool.resize_errors}
        raise BatchyardError(
            f"The job {job_id} cannot run: its pool {pool_id} has failed ({summary(pool)}). "
            f"{' '.join(sorted(causes))}\nRun `pulumi up --refresh` to repair the pool."
        )
