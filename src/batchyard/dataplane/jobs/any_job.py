"""States, questions and steps that apply to any job in an account, whoever made it."""

from collections.abc import Mapping
from datetime import timedelta

from batchyard.dataplane.transport.client import Batch, any_of, metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body, pairs

UNFINISHED = any_of("state", "active", "preparing", "running")
"""This filter selects the tasks that are queued or have started."""
ENDED = ("terminating", "completed")
"""In these states, a job takes no more tasks and no changes."""
HAS_ENDED = ("JobCompleted", "JobBeingTerminated")
"""With these codes, Batch refuses a change to a job that has ended."""
SETTLE_TIMEOUT = timedelta(minutes=30)
"""Batch gets this long for a change of state that waits for no task."""


def pool_info_of(work: Body) -> Body:
    """Returns the `poolInfo` of a job, or of the jobs that a schedule starts."""
    return (work.get("jobSpecification") or work).get("poolInfo") or {}


def is_on_pool(work: Body, pool_id: str) -> bool:
    """Says whether a job or a schedule names this pool. Batch ignores the letter case of an id."""
    return str(pool_info_of(work).get("poolId", "")).lower() == pool_id.lower()


def ends_with_its_tasks(job: Body) -> bool:
    """Says whether Batch ends the job as soon as it has no unfinished task."""
    return str(job.get("onAllTasksComplete", "")).lower() == "terminatejob"


def mark_job(
    batch: Batch, job_id: str, job: Body, marks: Mapping[str, str | None], settings: Body | None = None
) -> None:
    """Sets marks, which are batchyard's keys in a job's metadata, and removes those that are None.

    Batch replaces metadata whole, so `job` must be freshly read. A job that has ended takes no changes, and is left as
    it is without an error.

    :param settings: These are changed in the same request.
    """
    merged = {name: value for name, value in {**metadata_of(job), **marks}.items() if value is not None}
    with ignoring(*HAS_ENDED):
        batch.send("PATCH", path("jobs", job_id), {**(settings or {}), "metadata": pairs(merged)})


def has_unfinished_task(batch: Batch, job_id: str) -> bool:
    """Tells whether any task is queued or has started. Batch's task counts lag, so this asks for a task.

    A job that is gone, or is being deleted, has none.
    """
    with ignoring("JobNotFound", "JobBeingDeleted"):
        return any(batch.list(path("jobs", job_id, "tasks"), select="id", where=UNFINISHED, limit=1))
    return False


def delete_job(batch: Batch, job_id: str, collection: str = "jobs") -> None:
    """Deletes a job or a schedule, and waits, because its id stays taken until it is gone.

    For a schedule, `collection` is `jobschedules`. One that is gone already is no error.
    """
    with ignoring("JobNotFound", "JobBeingDeleted", "JobScheduleNotFound", "JobScheduleBeingDeleted"):
        batch.send("DELETE", path(collection, job_id))
    if not wait_until(lambda: batch.find(path(collection, job_id), "id") is None, SETTLE_TIMEOUT):
        raise BatchyardError(f"Batch is still deleting {job_id}. Run the command again later.")
