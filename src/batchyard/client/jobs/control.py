"""Selects jobs, and disables, enables, terminates, deletes or retries them.

A failure with one job never keeps the others from their turn. All failures are raised together at the end.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Literal

from batchyard.client.errors import NoJobWithLabels
from batchyard.client.jobs.lookup import OPEN, find_job, has_labels, stack_jobs
from batchyard.client.pools import RunningTasks
from batchyard.client.workspace import Workspace
from batchyard.dataplane.control import act_on_job, await_action
from batchyard.dataplane.jobs.attempts import Attempts, read_attempts, require_attempts
from batchyard.dataplane.jobs.retrying import Retried, can_have_retries, retry_as_it_was
from batchyard.dataplane.transport.concurrency import concurrently
from batchyard.dataplane.views import pool_of
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body

StateChange = Literal["disable", "enable", "terminate", "delete"]
Action = StateChange | Literal["retry", "wait"]

_APPLICABLE_STATES: dict[Action, Sequence[str]] = {
    "disable": ("active", "disabling"),
    "enable": ("disabled",),
    "terminate": OPEN,
    "retry": OPEN,
}
"""An action that is not listed applies to a job in any state. `_applies` lets some ended jobs be retried too."""


def select_jobs(
    workspace: Workspace, action: Action, *, names: Sequence[str] = (), labels: Sequence[str] = ()
) -> list[str]:
    """Returns the ids of the named jobs. Without names, it takes all with these labels that the action applies to."""
    if names:
        job_ids = [find_job(workspace, name).name for name in names]
        return list(dict.fromkeys(job_ids))
    jobs = [job for job in stack_jobs(workspace) if has_labels(job.latest, labels)]
    if labels and not jobs:
        raise NoJobWithLabels(labels)
    return [job.name for job in jobs if _applies(action, job, by_label=bool(labels))]


def _applies(action: Action, job: Attempts, *, by_label: bool) -> bool:
    """Tells whether the action is meant for this job, when the jobs have not been named one by one."""
    if action == "retry" and job.has_ended:
        # An account keeps its ended jobs for good, and retrying them all would rerun every failure there ever was.
        # So an ended job is taken only if a label has picked it out.
        return by_label and can_have_retries(job)
    return action not in _APPLICABLE_STATES or job.latest["state"].lower() in _APPLICABLE_STATES[action]


def change_jobs(
    workspace: Workspace,
    job_ids: Sequence[str],
    change: StateChange,
    *,
    running_tasks: RunningTasks = "wait",
    wait: timedelta | None = None,
    on_changed: Callable[[str], None],
) -> None:
    """Asks Batch to change the state of each job. A deletion takes its retries too, and the rest act on the latest.

    :param running_tasks: Only disabling a job offers this choice.
    :param wait: Batch is given this long to finish each change. Without it, the change is only begun.
    :param on_changed: It is told the id of each job that is done, and is called from several threads.
    """
    body = _request_body(change, running_tasks)
    failures = Failures()

    def change_job(job_id: str) -> None:
        with failures.collecting():
            attempt_ids = _attempts_to_change(workspace, job_id, change)
            for attempt_id in attempt_ids:
                act_on_job(workspace.batch, attempt_id, change, body)
            if wait:
                for attempt_id in attempt_ids:
                    await_action(workspace.batch, attempt_id, change, wait)
            on_changed(job_id)

    concurrently(change_job, job_ids)
    failures.raise_if_any()


def _attempts_to_change(workspace: Workspace, job_id: str, change: StateChange) -> list[str]:
    """Returns the ids of the jobs in Batch that the change goes to: the latest attempt, or all for a deletion."""
    job = read_attempts(workspace.batch, job_id)
    if job is None:
        # The job is gone. It is passed on all the same, since `act_on_job` decides whether that is an error.
        return [job_id]
    if change == "delete":
        # The first job goes last, so that its name still finds the others after an interruption.
        return job.ids[::-1]
    return [job.latest_id]


def _request_body(change: StateChange, running_tasks: RunningTasks) -> Body | None:
    if change == "disable":
        return {"disableTasks": running_tasks}
    if change == "terminate":
        return {"terminateReason": "UserTerminate"}
    return None


def retry_jobs(workspace: Workspace, job_ids: Sequence[str], on_retried: Callable[[str, Retried], None]) -> None:
    """Queues the failed tasks of each job again. For an ended job, it also queues those that never ran.

    :param on_retried: It is told each job's id and how many tasks were queued, and is called from several threads.
    """
    failures = Failures()

    def retry_job(job_id: str) -> None:
        with failures.collecting():
            job = require_attempts(workspace.batch, job_id)
            retried = retry_as_it_was(workspace.batch, job, lambda: workspace.serving_pool_id(pool_of(job.latest)))
            on_retried(job_id, retried)

    concurrently(retry_job, job_ids)
    failures.raise_if_any()


class Failures:
    """Holds the errors of several jobs until all have had their turn. Errors with the same message count once."""

    def __init__(self) -> None:
        self._messages: set[str] = set()

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Catches and keeps a `BatchyardError` that the block raises."""
        try:
            yield
        except BatchyardError as error:
            self._messages.add(str(error))

    def raise_if_any(self) -> None:
        if self._messages:
            raise BatchyardError("\n".join(sorted(self._messages)))
