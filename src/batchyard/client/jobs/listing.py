"""Lists jobs with the counts of their tasks, and says what can be done about stranded jobs and schedules.

Work is stranded when it has not ended, and its pool no longer exists.
"""

import enum
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from batchyard.client.jobs.lookup import concerns_stack, is_stranded, is_stranded_outsider, is_wanted, stack_jobs
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import Attempts, whole_counts
from batchyard.dataplane.jobs.tasks import TaskCounts
from batchyard.dataplane.jobs.wide_tasks import WideTasks
from batchyard.dataplane.transport.client import any_of, metadata_of
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.view_types import JobView, TaskView
from batchyard.dataplane.views import SCHEDULE_FIELDS, job_view, pool_of
from batchyard.plan.wire import OWNER_KEY, SUBMITTED_SUFFIX, Body


class Remedy(enum.Enum):
    """How stranded work gets a pool again, which depends on where the work came from."""

    DEPLOY = enum.auto()
    """The stack declares the job or schedule."""
    SUBMIT_AGAIN = enum.auto()
    """The job was submitted from a job file."""
    RETRY_AGAIN = enum.auto()
    """The job is a retry, and a further one would go to the pool that has replaced its own."""
    MOVE_JOB = enum.auto()
    """The job comes from elsewhere, and someone must move it by hand."""
    MOVE_SCHEDULE = enum.auto()
    """The schedule comes from elsewhere, and someone must move it by hand."""


@dataclass(frozen=True)
class WorkSummary:
    """A job or a schedule as a listing shows it."""

    view: JobView
    """For stranded work, its key `stranded` has a sentence that says what is wrong."""
    remedy: Remedy | None = None
    """This is None unless the work is stranded."""
    failures: Sequence[TaskView] = ()
    """`read_status` fills this with the first few failed tasks. It is otherwise empty."""
    counts: TaskCounts = field(default_factory=TaskCounts)
    wide_tasks: WideTasks | None = None
    """`read_status` sets this if the job has queued tasks that do not fit on a node of its pool."""


def list_jobs(workspace: Workspace, *, labels: Sequence[str] = (), state: str | None = None) -> Iterator[WorkSummary]:
    """Yields the stack's jobs and other tools' jobs on its pools, and after them the stranded schedules.

    Stranded work that batchyard did not make is listed too, since its lost pool may have been one of the stack's.

    :param state: This is one of Batch's states of a job, or `stranded`.
    """
    schedules = [schedule for schedule in open_schedules(workspace) if is_wanted(workspace, schedule, labels, state)]
    jobs = stack_jobs(workspace, with_stranded_outsiders=True)
    yield from summarise_jobs(workspace, [job for job in jobs if is_wanted(workspace, job.latest, labels, state)])
    yield from summarise_stranded_schedules(workspace, schedules)


def open_schedules(workspace: Workspace) -> list[Body]:
    """Returns the schedules of the whole account that have not ended."""
    where = any_of("state", "active", "disabled")
    return list(workspace.batch.list("/jobschedules", select=SCHEDULE_FIELDS, where=where))


def summarise_jobs(workspace: Workspace, jobs: Iterable[Attempts]) -> Iterator[WorkSummary]:
    """Yields the summary of each job, in order.

    Batch counts the tasks of one job in each request, so several requests are made at once.
    """
    return in_order(lambda job: summarise_job(workspace, job), jobs)


def summarise_job(workspace: Workspace, job: Attempts) -> WorkSummary:
    """Reads a job's task counts, and finds out whether it is stranded.

    A job that has been retried is in the state of its latest attempt, and its successes are those of all.
    """
    # A job that has been deleted since it was listed is shown with no tasks.
    counts = TaskCounts()
    with ignoring("JobNotFound", "JobBeingDeleted"):
        counts = whole_counts(workspace.batch, job)
    pool_id = pool_of(job.latest)
    view = job_view(job.latest, workspace.pool_name(pool_id), counts, stranded=None)
    # The view is of the latest attempt, but a user knows the job by the first one's id and creation time.
    view["id"] = job.name
    view["created"] = job.jobs[0].get("creationTime")
    view["attempts"] = job.ids
    if not is_stranded(workspace, job.latest):
        return WorkSummary(view, counts=counts)
    view["stranded"] = f"Its pool {pool_id} no longer exists, so no task of it can run."
    remedy = Remedy.RETRY_AGAIN if job.earlier_ids else _remedy_for_job(workspace, job.latest)
    return WorkSummary(view, remedy, counts=counts)


def _remedy_for_job(workspace: Workspace, job: Body) -> Remedy:
    # A schedule's jobs are called SCHEDULE:job-N, and a deploy moves them with their schedule.
    schedule_id, is_scheduled, _ = job["id"].partition(":")
    if workspace.declares_job(job["id"]) or (is_scheduled and workspace.declares_schedule(schedule_id)):
        return Remedy.DEPLOY
    if metadata_of(job).get(OWNER_KEY, "").endswith(SUBMITTED_SUFFIX):
        return Remedy.SUBMIT_AGAIN
    return Remedy.MOVE_JOB


def summarise_stranded_schedules(workspace: Workspace, schedules: Iterable[Body]) -> list[WorkSummary]:
    """Summarises the stranded schedules that are this stack's, or that batchyard did not make."""
    summaries = []
    for schedule in schedules:
        if not is_stranded(workspace, schedule):
            continue
        if not (concerns_stack(workspace, schedule) or is_stranded_outsider(workspace, schedule)):
            continue
        pool_id = pool_of(schedule)
        problem = f"Its pool {pool_id} no longer exists, so no job that it starts can run."
        view = job_view(schedule, workspace.pool_name(pool_id), TaskCounts(), stranded=problem)
        remedy = Remedy.DEPLOY if workspace.declares_schedule(schedule["id"]) else Remedy.MOVE_SCHEDULE
        summaries.append(WorkSummary(view, remedy))
    return summaries
