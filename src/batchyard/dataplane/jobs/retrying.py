"""Runs what has not succeeded in a job once more: in the job itself while that is open, and otherwise in a new one.

The first job and those that retry it are its "attempts", which the module `attempts` describes.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from batchyard.dataplane.control import act_on_job, await_action, retry_failed_tasks
from batchyard.dataplane.jobs.any_job import (
    SETTLE_TIMEOUT,
    ends_with_its_tasks,
    has_unfinished_task,
    is_on_pool,
    mark_job,
)
from batchyard.dataplane.jobs.attempts import FROM_BATCH, Attempts, require_all_tasks, require_attempts
from batchyard.dataplane.jobs.further_attempt import FurtherAttempt
from batchyard.dataplane.jobs.job_end import is_at_rest
from batchyard.dataplane.jobs.outcome import users_tasks
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.errors import BatchyardError
from batchyard.plan.job.numbering import SEEDS_KEY, renumbered_id
from batchyard.plan.job.settings import changeable_settings, fixed_settings, fixed_version, job_metadata
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.tasks import combined_version, entry_seeds, plan_tasks, planned_gate_ids, task_versions
from batchyard.plan.names import digest
from batchyard.plan.wire import OWNER_KEY, SUBMITTED_SUFFIX
from batchyard.spec import JobSpec
from batchyard.spec.times import format_duration


class Retried(NamedTuple):
    """How many tasks a retry has queued, and where."""

    tasks: int
    in_new_job: bool = False
    """In a new job, `tasks` also counts those that waited for a failed task. In an open job, they are still queued."""


def retry_as_it_was(batch: Batch, attempts: Attempts, choose_pool: Callable[[], str]) -> Retried:
    """Queues the failed tasks again unchanged: in a new job if that is needed and possible, and otherwise in place.

    :param choose_pool: It gives the id of the pool that does the job's work today, and is called only if needed.
    """
    if not can_have_retries(attempts):
        return Retried(retry_failed_tasks(batch, attempts.latest_id))
    if attempts.latest_source != FROM_BATCH:
        # The latest attempt got its tasks from a job file. If it lacks some, Batch has no current copy of them.
        require_all_tasks(batch, attempts)
    retry = FurtherAttempt(batch, attempts, choose_pool)
    if retry.resumes:
        return Retried(retry.copy_what_remains(), in_new_job=True)
    if not _needs_new_job(batch, attempts, choose_pool):
        try:
            return Retried(retry_failed_tasks(batch, attempts.latest_id))
        except BatchyardError:
            # The job's last task may have ended the job meanwhile.
            attempts = require_attempts(batch, attempts.name)
            if not attempts.has_ended:
                raise
    retry = FurtherAttempt(batch, _ended(batch, attempts), choose_pool)
    return Retried(retry.copy_what_remains(), in_new_job=True)


def retry_as_declared(batch: Batch, attempts: Attempts, spec: JobSpec, context: JobContext, pool_id: str) -> int:
    """Runs the tasks of `spec` that have not succeeded in any attempt, and returns their number.

    They always go into a new job, since Batch cannot change the `env` or `prepare` of one that exists.
    """
    versions: dict[str, str] = {}
    for key, _, seed in entry_seeds(spec, context.secret_revisions):
        versions.update(task_versions(key, spec.tasks[key], seed))
    # An interrupted retry is resumed only if it has the same tasks, fixed settings and pool. This hash stands for them.
    # Only submitted jobs come here, and their secrets have no revisions, so `fixed_version` is given none.
    source = digest([combined_version(versions.values()), fixed_version(spec, {}), pool_id], 16)
    retry = FurtherAttempt(batch, attempts, lambda: pool_id, source)
    if retry.resumes:
        task_ids, _ = _what_remains(retry, spec, context, versions)
        _update_begun_attempt(batch, attempts.latest_id, spec)
    else:
        _require_at_rest(batch, attempts)
        task_ids, dropped_ids = _what_remains(retry, spec, context, versions)
        # If tasks were only dropped, an empty attempt is still made. Without it their failures would go on counting.
        if not task_ids and not dropped_ids:
            return 0
        retry = replace(retry, attempts=_ended(batch, attempts))
    settings = changeable_settings(spec) | fixed_settings(spec, context)
    return retry.start(settings, job_metadata(spec), plan_tasks(spec, context), task_ids)


def _update_begun_attempt(batch: Batch, job_id: str, spec: JobSpec) -> None:
    """Gives the job of an interrupted retry the settings and metadata that its file has now."""
    job = batch.get(path("jobs", job_id), "creationTime,metadata")
    age = datetime.now(UTC) - datetime.fromisoformat(job["creationTime"])
    if spec.timeout is not None and spec.timeout < age:
        raise BatchyardError(
            f"The interrupted retry {job_id} is {format_duration(age)} old, and Batch counts `timeout` from its "
            "creation, so this would end it now. Raise `timeout`, or terminate the job and try again."
        )
    mark_job(batch, job_id, job, job_metadata(spec), changeable_settings(spec))


def _require_at_rest(batch: Batch, attempts: Attempts) -> None:
    if not attempts.has_ended and not is_at_rest(batch, attempts.latest):
        raise BatchyardError(
            f"The job {attempts.name} has tasks that are running or can still run. "
            "Wait for its end, or terminate it, and then try again."
        )


def _what_remains(
    retry: FurtherAttempt, spec: JobSpec, context: JobContext, all_ids: Collection[str]
) -> tuple[set[str], list[str]]:
    """Returns the ids of the tasks and gates that must run, and the ids that `_report_dropped` has warned of.

    :param all_ids: The ids of all the tasks that `spec` declares.
    """
    successes = retry.successes()
    _require_same_numbering(retry.attempts, spec, successes)
    declared_ids = {task_id.lower() for task_id in all_ids}
    task_ids = declared_ids - successes.keys()
    if task_ids:
        task_ids |= planned_gate_ids(spec, context) - successes.keys()
    return task_ids, _report_dropped(retry.batch, retry.attempts, declared_ids)


def _require_same_numbering(attempts: Attempts, spec: JobSpec, successes: Mapping[str, str]) -> None:
    """Raises if the id of a numbered task that has succeeded now stands for other values of its sweep."""
    seeds = {seed for job in attempts.jobs for seed in metadata_of(job).get(SEEDS_KEY, "").split()}
    task_id = renumbered_id(spec, successes, seeds)
    if task_id:
        raise BatchyardError(
            f"The task {task_id} of {attempts.name} has succeeded with other values than its sweep now gives it, as "
            "`firstId` numbers tasks by their place. Keep each value in its place and add new ones at the end, "
            "or submit the rest under another id."
        )


def _report_dropped(batch: Batch, attempts: Attempts, declared_ids: Collection[str]) -> list[str]:
    """Warns of the tasks that have not succeeded and are no longer declared, and returns their ids."""
    dropped = []
    for state in ("failed", "queued"):
        listed = users_tasks(batch, attempts, "id", state)
        dropped += [task["id"] for task in listed if task["id"].lower() not in declared_ids]
    if dropped:
        batch.progress(
            f"warning: {len(dropped):,} task(s) that had not succeeded, such as {min(dropped)}, are no longer "
            f"declared, and so no longer count in {attempts.name}."
        )
    return dropped


def can_have_retries(attempts: Attempts) -> bool:
    """Tells whether the job can be retried in a new job. Only batchyard's own can, apart from those of a schedule.

    Another tool's job may rest on settings that a copy would lack.
    """
    # Batch names a schedule's jobs like `nightly:job-3`, and allows a colon in no other id.
    is_scheduled = ":" in attempts.name
    return OWNER_KEY in metadata_of(attempts.jobs[0]) and not is_scheduled


def _needs_new_job(batch: Batch, attempts: Attempts, choose_pool: Callable[[], str]) -> bool:
    """Tells whether a task that is queued again in the latest attempt might never run."""
    if attempts.has_ended:
        return True
    job = attempts.latest
    ends_by_itself = job["state"].lower() == "active" and ends_with_its_tasks(job)
    if ends_by_itself and not has_unfinished_task(batch, job["id"]):
        # Batch is about to end it.
        return True
    # A deploy moves its own jobs when their pool is replaced, and leaves the submitted ones behind.
    is_submitted = metadata_of(job)[OWNER_KEY].endswith(SUBMITTED_SUFFIX)
    return is_submitted and not is_on_pool(job, choose_pool()) and is_at_rest(batch, job)


def _ended(batch: Batch, attempts: Attempts) -> Attempts:
    """Ends the latest attempt, in which nothing can run. Returns the attempts once Batch has finished with it."""
    if not attempts.has_ended:
        act_on_job(batch, attempts.latest_id, "terminate", {"terminateReason": "Retried"})
    await_action(batch, attempts.latest_id, "terminate", SETTLE_TIMEOUT)
    now = require_attempts(batch, attempts.name)
    if now.latest_id != attempts.latest_id:
        raise BatchyardError(f"Someone else has just retried the job {attempts.name}. Wait for that retry.")
    return now
