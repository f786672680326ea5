"""Finds jobs by name or label, and tells which jobs and schedules are the stack's concern.

Here and in the modules beside this one, "work" is a job or a schedule as Batch returns it. Work is "stranded" when it
has not ended and its pool no longer exists. Batch reports no error for that, and the tasks stay queued for ever.
"""

from collections.abc import Sequence

from batchyard.client.errors import NoSuchJob
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.any_job import pool_info_of
from batchyard.dataplane.jobs.attempts import FIELDS, Attempts, group_attempts, read_attempts, require_attempts
from batchyard.dataplane.transport.client import metadata_of, path
from batchyard.dataplane.views import labels_of, pool_of
from batchyard.errors import BatchyardError
from batchyard.plan.wire import OWNER_KEY, SUBMITTED_SUFFIX, Body
from batchyard.spec.base import suggest

OPEN = ("active", "enabling", "disabling", "disabled")
"""A job or schedule in one of these states has not ended, and is not ending."""
_SUGGESTION_LIMIT = 200
"""A suggestion of this many characters is a list of every job, and no help."""


def find_job(workspace: Workspace, name: str) -> Attempts:
    """Returns the job of this name, with its retries. The name of a schedule stands for the schedule's latest job."""
    job = read_attempts(workspace.batch, name)
    if job:
        return job
    schedule = workspace.batch.find(path("jobschedules", name), "executionInfo")
    if not schedule:
        raise NoSuchJob(name, _suggestion(workspace, name))
    latest_job = (schedule.get("executionInfo") or {}).get("recentJob")
    if not latest_job:
        raise BatchyardError(f"The schedule {name} has not started a job yet.")
    return require_attempts(workspace.batch, latest_job["id"])


def _suggestion(workspace: Workspace, name: str) -> str | None:
    """Returns a sentence that names the jobs which may have been meant, or None if it would be no help."""
    job_ids = [job.name for job in stack_jobs(workspace)]
    if not job_ids:
        return None
    suggestion = suggest(name, job_ids)
    return suggestion if len(suggestion) < _SUGGESTION_LIMIT else None


def stack_jobs(
    workspace: Workspace, *, with_stranded_outsiders: bool = False, whole_account: bool = False
) -> list[Attempts]:
    """Returns the jobs that are the stack's concern, each with its retries.

    :param with_stranded_outsiders: Adds the stranded jobs that another tool than batchyard has made.
    :param whole_account: Adds every other job of the account.
    """
    jobs = []
    for job in workspace.batch.list("/jobs", select=FIELDS):
        is_outsider_to_show = with_stranded_outsiders and is_stranded_outsider(workspace, job)
        if whole_account or is_outsider_to_show or concerns_stack(workspace, job):
            jobs.append(job)
    return group_attempts(jobs)


def concerns_stack(workspace: Workspace, work: Body) -> bool:
    """Tells whether the work is this stack's, or was put on one of its pools by another tool than batchyard.

    A workspace without outputs has only an account and no stack. All work of the account then counts.
    """
    if workspace.outputs is None or workspace.declares_job(work["id"]):
        return True
    owner = metadata_of(work).get(OWNER_KEY)
    # This is None if the work's pool is gone.
    pool_id = workspace.existing_pool_id(pool_of(work))
    if owner:
        # A submitted job takes its owner from its pool. A pool that the config names with `existing` has none, so
        # every job that was submitted to such a pool counts.
        is_on_borrowed_pool = pool_id is not None and workspace.is_existing_pool(pool_id)
        if is_on_borrowed_pool and owner.endswith(SUBMITTED_SUFFIX):
            return True
        return owner.removesuffix(SUBMITTED_SUFFIX) in workspace.owners
    return pool_id is not None and workspace.owns_pool(pool_id)


def is_stranded(workspace: Workspace, work: Body) -> bool:
    """Tells whether the work is open, and its pool no longer exists."""
    if work["state"].lower() not in OPEN:
        return False
    if pool_info_of(work).get("autoPoolSpecification"):
        # Batch makes a pool for such work whenever it needs one.
        return False
    pool_id = pool_of(work)
    return bool(pool_id) and workspace.existing_pool_id(pool_id) is None


def is_stranded_outsider(workspace: Workspace, work: Body) -> bool:
    """Tells whether the work is stranded, and was made by another tool than batchyard.

    Such work may have been on one of this stack's pools, but nothing shows it.
    """
    return OWNER_KEY not in metadata_of(work) and is_stranded(workspace, work)


def is_wanted(workspace: Workspace, work: Body, labels: Sequence[str], state: str | None) -> bool:
    """Tells whether the work passes a listing's filter. `state` is one of Batch's, or `stranded`."""
    if not has_labels(work, labels):
        return False
    if state == "stranded":
        return is_stranded(workspace, work)
    return state is None or state == work["state"].lower()


def has_labels(work: Body, wanted: Sequence[str]) -> bool:
    """Tells whether the work has every wanted label. Each is NAME=VALUE, or NAME alone to accept any value."""
    labels = labels_of(work)
    for label in wanted:
        name, equals_sign, value = label.partition("=")
        if name not in labels:
            return False
        if equals_sign and labels[name] != value:
            return False
    return True
