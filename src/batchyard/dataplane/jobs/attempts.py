"""Reads a job together with its retries, since a user knows them all by the first job's name.

Batch runs nothing in a job that has ended. So a retry of one is a further job, which holds every task that has not
succeeded yet. The first job and its retries are "attempts". Only the latest can be open, and only its failures count.
In the names here, "whole" means all the attempts, taken as one job.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from batchyard.dataplane.jobs.any_job import ENDED, delete_job
from batchyard.dataplane.jobs.filling import expected_tasks, lacks_tasks
from batchyard.dataplane.jobs.tasks import TaskCounts, list_tasks, task_counts
from batchyard.dataplane.transport.client import Batch, literal, metadata_of, path
from batchyard.errors import BatchyardError
from batchyard.plan.names import digest
from batchyard.plan.wire import Body

RETRY_OF_KEY = "batchyard.retryOf"
"""A retry's metadata has the first job's id and creation time here. Because of the time, a new job with the same id
does not inherit the retries of an old one."""
SOURCE_KEY = "batchyard.retryFrom"
"""A retry's metadata says here where its tasks come from: `FROM_BATCH`, or a hash of the file that was submitted."""
FROM_BATCH = "batch"
FIELDS = "id,state,priority,creationTime,poolInfo,executionInfo,metadata,onAllTasksComplete"
"""The jobs in an `Attempts` are read with these fields. Some are only for the callers, which show or retry a job."""

_LONGEST_STEM = 52
"""A job's id has at most 64 characters, and a retry's id needs 12 of them for `-retry-` and its number."""


@dataclass(frozen=True)
class Attempts:
    """The jobs in Batch that one name stands for: the first, and any retries of it."""

    jobs: Sequence[Body]
    """They are as Batch returned them, oldest first."""

    @property
    def name(self) -> str:
        return str(self.jobs[0]["id"])

    @property
    def latest(self) -> Body:
        return self.jobs[-1]

    @property
    def latest_id(self) -> str:
        return str(self.latest["id"])

    @property
    def ids(self) -> list[str]:
        return [job["id"] for job in self.jobs]

    @property
    def earlier_ids(self) -> list[str]:
        return self.ids[:-1]

    @property
    def has_ended(self) -> bool:
        return self.latest["state"].lower() in ENDED

    @property
    def latest_source(self) -> str | None:
        """This says where the latest attempt's tasks came from. It is None if there has been no retry."""
        return metadata_of(self.latest).get(SOURCE_KEY)

    @property
    def retry_mark(self) -> str:
        """This is the value that each retry of the job has under `RETRY_OF_KEY`."""
        return _retry_mark(self.jobs[0])


def read_attempts(batch: Batch, job_id: str) -> Attempts | None:
    """Reads a job and its retries, given the id of any of them. Returns None if there is no such job."""
    job = batch.find(path("jobs", job_id), FIELDS)
    if job is None:
        return None
    mark = metadata_of(job).get(RETRY_OF_KEY)
    if mark:
        first = batch.find(path("jobs", mark.partition(" ")[0]), FIELDS)
        if first and _retry_mark(first) == mark:
            job = first
    if job["state"].lower() not in (*ENDED, "deleting"):
        # Only a job that has ended can have retries, so the search for them is spared.
        return Attempts([job])
    retries = [retry for retry in _jobs_named_as_retries(batch, job["id"]) if _is_retry_of(retry, job)]
    return _with_retries(job, retries)


def require_attempts(batch: Batch, job_id: str) -> Attempts:
    attempts = read_attempts(batch, job_id)
    if attempts is None:
        raise BatchyardError(f"The job {job_id} has been deleted.")
    return attempts


def with_latest_read_again(batch: Batch, attempts: Attempts) -> Attempts:
    """Returns the same attempts, with the latest as it is now. A retry that has begun since is left out."""
    latest = batch.get(path("jobs", attempts.latest_id), FIELDS)
    return Attempts([*attempts.jobs[:-1], latest])


def require_all_tasks(batch: Batch, attempts: Attempts) -> None:
    """Raises if the latest attempt has not been given all its tasks, so that it is never taken for a success."""
    if not lacks_tasks(batch, attempts.latest):
        return
    options = batch.option_names
    if attempts.latest_source == FROM_BATCH:
        fix = f"finish it with {options.retry.format(job=attempts.name)}"
    elif attempts.latest_source or attempts.has_ended:
        fix = f"submit it again with {options.only_failed}"
    else:
        fix = "submit it again"
    raise BatchyardError(
        f"The job {attempts.name} does not have all its tasks. Unless they are still being added, {fix}."
    )


def delete_attempts(batch: Batch, job_id: str) -> None:
    """Deletes a job with its retries. The job goes last, so that its name still finds the others after a kill."""
    attempts = read_attempts(batch, job_id)
    for attempt_id in reversed(attempts.ids if attempts else []):
        delete_job(batch, attempt_id)


def group_attempts(jobs: Iterable[Body]) -> list[Attempts]:
    """Joins each retry in a listing to its first job. One whose first job is gone stands alone."""
    listed = list(jobs)
    retries: dict[str, list[Body]] = {_retry_mark(job): [] for job in listed}
    first_jobs = []
    for job in listed:
        mark = metadata_of(job).get(RETRY_OF_KEY, "")
        if mark in retries:
            retries[mark].append(job)
        else:
            first_jobs.append(job)
    return [_with_retries(job, retries[_retry_mark(job)]) for job in first_jobs]


def next_retry_id(batch: Batch, attempts: Attempts) -> str:
    """Chooses a free id for a retry. Two callers at once choose the same, so Batch lets only one make the job."""
    known = set(attempts.ids)
    taken = set()
    for job in _jobs_named_as_retries(batch, attempts.name):
        # A live retry that `attempts` lacks has just been made by another caller. Its id is not counted as taken,
        # so that this caller chooses it too.
        if job["id"] in known or not _is_retry_of(job, attempts.jobs[0]) or job["state"].lower() == "deleting":
            taken.add(job["id"].lower())
    ids = (f"{_retry_prefix(attempts.name)}{number}" for number in itertools.count(1))
    return next(retry_id for retry_id in ids if retry_id.lower() not in taken)


def list_whole(
    batch: Batch,
    attempts: Attempts,
    fields: str,
    state: str | None = None,
    prefix: str | None = None,
    exit_code: int | None = None,
) -> Iterator[tuple[str, Body]]:
    """Yields each task of all attempts once, as it was last run, with the id of the attempt that holds it."""
    # An earlier attempt gives only its successes, since its other tasks are in a later attempt too.
    if state in (None, "completed", "succeeded"):
        for job_id in attempts.earlier_ids:
            for task in list_tasks(batch, job_id, fields, "succeeded", prefix, exit_code):
                yield job_id, task
    for task in list_tasks(batch, attempts.latest_id, fields, state, prefix, exit_code):
        yield attempts.latest_id, task


def find_in_whole(batch: Batch, attempts: Attempts, task_id: str, fields: str) -> tuple[str, Body] | None:
    """Finds a task in any attempt. Returns that attempt's id and the task as it was last run, or None."""
    for job in reversed(attempts.jobs):
        task = batch.find(path("jobs", job["id"], "tasks", task_id), fields)
        if task is not None:
            return job["id"], task
    return None


def earlier_successes(batch: Batch, attempts: Attempts) -> int:
    """Counts the tasks that succeeded in the attempts before the latest."""
    return sum(task_counts(batch, job_id).succeeded for job_id in attempts.earlier_ids)


def whole_counts(batch: Batch, attempts: Attempts) -> TaskCounts:
    """Counts the tasks of all attempts, for showing. Those that are yet to be added count as queued."""
    counts = task_counts(batch, attempts.latest_id)
    missing = max((expected_tasks(attempts.latest) or 0) - counts.total, 0)
    succeeded = counts.succeeded + earlier_successes(batch, attempts)
    return dataclasses.replace(counts, queued=counts.queued + missing, succeeded=succeeded)


def _with_retries(first: Body, retries: Iterable[Body]) -> Attempts:
    """Puts a job's retries after it, oldest first, and leaves out those that are being deleted."""
    kept = [retry for retry in retries if retry["state"].lower() != "deleting"]
    return Attempts([first, *sorted(kept, key=lambda retry: retry["creationTime"])])


def _retry_mark(first: Body) -> str:
    return f"{first['id']} {first['creationTime']}"


def _is_retry_of(job: Body, first: Body) -> bool:
    return metadata_of(job).get(RETRY_OF_KEY) == _retry_mark(first)


def _retry_prefix(name: str) -> str:
    """Returns the start of the ids of a job's retries. A long name is cut, and kept unique by a hash."""
    if len(name) > _LONGEST_STEM:
        ending = f"-{digest(name.lower(), 8)}"
        name = name[: _LONGEST_STEM - len(ending)] + ending
    return f"{name}-retry-"


def _jobs_named_as_retries(batch: Batch, name: str) -> Iterator[Body]:
    return batch.list("/jobs", select=FIELDS, where=f"startswith(id,{literal(_retry_prefix(name))})")
