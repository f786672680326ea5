"""Waits for a job's declared tasks, and says why they will not finish."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from batchyard.dataplane.client import Batch, any_of, path
from batchyard.dataplane.jobs import UNFINISHED
from batchyard.dataplane.logs import quoted_output
from batchyard.dataplane.pool_state import FAULTY, observe
from batchyard.dataplane.service import describe_error, ignoring
from batchyard.dataplane.verdict import remedy, summary
from batchyard.dataplane.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.task_host import MISSING_FILE, MISSING_FILE_STATUS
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
        if (task.get("nodeInfo") or {}).get("poolId", pool_id).lower() != pool_id.lower() and not _is_accepted(task):
            _reactivate(batch, job_id, task)


def wait_for_tasks(
    batch: Batch, job_id: str, timeout: timedelta, secrets: Sequence[str] = (), roles_settle_at: datetime | None = None
) -> None:
    """Until `roles_settle_at`, a task that storage refused is run again."""
    for _ in polls(timeout):
        # In this order, so that a task that fails between two requests is still seen.
        job = batch.get(path("jobs", job_id), "state,executionInfo,jobPreparationTask")
        unfinished = next(_declared(batch, job_id, UNFINISHED), None)
        failed: Iterable[Body] = (task for task in _declared(batch, job_id, _FAILED) if not _is_accepted(task))
        if roles_settle_at and datetime.now(UTC) < roles_settle_at:
            tasks = list(failed)
            failed = itertools.filterfalse(_was_refused, tasks)
            for task in filter(_was_refused, tasks):
                _reactivate(batch, job_id, task)
                unfinished = unfinished or task
        failures = list(itertools.islice(failed, _FAILURES_SHOWN))
        batch.progress(f"job {job_id}: {(counts := task_counts(batch, job_id))}")
        if failures:
            raise _task_failure(batch, job_id, counts, failures, secrets)
        if unfinished is None:
            return
        if (state := job["state"].lower()) not in ("active", "enabling", "disabling"):
            reason = job["executionInfo"].get("terminateReason")
            why = f" ({reason})" if reason else ""
            raise BatchyardError(
                f"The job {job_id} is {state}{why}, so its task {unfinished['id']} will not run ({counts})."
            )
        _require_working_pool(batch, job_id, job["executionInfo"]["poolId"])
        if job.get("jobPreparationTask"):
            _require_preparation(batch, job_id, job["executionInfo"]["poolId"], secrets)
    raise BatchyardError(
        f"The job {job_id} did not finish within {format_duration(timeout)} ({counts}), and keeps running. "
        f"Run `pulumi up` to wait again, or raise jobs.{job_id}.waitTimeout."
    )


def _reactivate(batch: Batch, job_id: str, task: Body) -> None:
    with ignoring("TaskNotCompleted", "TaskSucceeded", "JobCompleted", "JobBeingTerminated"):
        batch.send("POST", path("jobs", job_id, "tasks", task["id"], "reactivate"))


def _was_refused(task: Body) -> bool:
    return "AccessDenied" in task["executionInfo"].get("failureInfo", {}).get("code", "")


def _is_accepted(task: Body) -> bool:
    """Whether an `onExit` rule lets the task's dependents run."""
    conditions, code = task.get("exitConditions") or {}, task["executionInfo"].get("exitCode")
    spans = conditions.get("exitCodeRanges") or []
    matching = (span["exitOptions"] for span in spans if code is not None and span["start"] <= code <= span["end"])
    return str(next(matching, conditions.get("default") or {}).get("dependencyAction")).lower() == "satisfy"


def _task_failure(
    batch: Batch, job_id: str, counts: str, failures: list[Body], secrets: Sequence[str]
) -> BatchyardError:
    lines = [f"A task of the job {job_id} failed ({counts})."]
    lines += (f"  Task {task['id']} {describe_failure(batch, job_id, task, secrets)}" for task in failures)
    failed_ids = {task["id"].lower() for task in failures}
    queued = batch.list(
        path("jobs", job_id, "tasks"), select="id,dependsOn", where=any_of("state", "active"), limit=1000
    )
    blocked = [
        task["id"]
        for task in queued
        if failed_ids & set(map(str.lower, (task.get("dependsOn") or {}).get("taskIds", [])))
    ]
    if blocked:
        lines.append(f"  Blocked by a failed dependency: {', '.join(blocked[:5])}{' and more' * (len(blocked) > 5)}.")
    lines.append(
        "A failed task runs again when you change it, roll its pool, or use `az batch task reactivate`. "
        "Until the deploy succeeds, retired pools are kept and billed."
    )
    return BatchyardError("\n".join(lines))


def _require_preparation(batch: Batch, job_id: str, pool_id: str, secrets: Sequence[str]) -> None:
    """Batch schedules nothing on a node where it failed, and reports that nowhere else."""
    where = f"{any_of('poolId', pool_id)} and {any_of('jobPreparationTaskExecutionInfo/state', 'completed')}"
    for entry in batch.list(path("jobs", job_id, "jobpreparationandreleasetaskstatus"), where=where):
        info = entry["jobPreparationTaskExecutionInfo"]
        if info.get("result", "").lower() == "failure":
            directory = info.get("taskRootDirectory", "").replace("\\", "/")
            files = path("pools", pool_id, "nodes", entry["nodeId"], "files")
            raise BatchyardError(
                f"The tasks of {job_id} cannot be scheduled on {entry['nodeId']}: the job's prepare task failed "
                f"with exit code {info.get('exitCode')}.\n    {describe_error(info.get('failureInfo'))}\n"
                + quoted_output(batch, files, secrets, directory)
            )


def _declared(batch: Batch, job_id: str, where: str) -> Iterator[Body]:
    tasks = batch.list(
        path("jobs", job_id, "tasks"),
        select="id,displayName,executionInfo,nodeInfo,exitConditions",
        where=where,
        page_size=20,
    )
    return (task for task in tasks if version_of(task))


def describe_failure(batch: Batch, job_id: str, task: Body, secrets: Sequence[str]) -> str:
    info = task["executionInfo"]
    ending = f" with exit code {info['exitCode']}" if info.get("exitCode") is not None else ""
    output = quoted_output(batch, path("jobs", job_id, "tasks", task["id"], "files"), secrets)
    if info.get("exitCode") == MISSING_FILE_STATUS and MISSING_FILE in output:
        return f"did not write its expected output.\n{output}"
    return f"failed{ending}.\n    {describe_error(info.get('failureInfo'))}\n{output}"


def _require_working_pool(batch: Batch, job_id: str, pool_id: str) -> None:
    """Batch would leave the job waiting in silence."""
    pool = observe(batch, pool_id)
    if pool is None or pool.deleting:
        raise BatchyardError(f"The job {job_id} cannot run: its pool {pool_id} is gone. Run `pulumi up --refresh`.")
    if pool.steady and not pool.autoscale and not sum(pool.target):
        raise BatchyardError(f"The tasks of {job_id} cannot be scheduled: its pool {pool_id} is fixed at zero nodes.")
    is_broken = pool.count(*FAULTY) or any(remedy(error.code) for error in pool.resize_errors)
    if pool.steady and is_broken and pool.nodes.total() == pool.count(*FAULTY):
        causes = {node.description for node in pool.faulty} | {error.description for error in pool.resize_errors}
        raise BatchyardError(
            f"The job {job_id} cannot run: its pool {pool_id} has failed ({summary(pool)}). "
            f"{' '.join(sorted(causes))}\nRun `pulumi up --refresh` to repair the pool."
        )
