"""Tells a job that has all its tasks from one whose submission or retry was cut short."""

from batchyard.dataplane.jobs.any_job import ENDED, mark_job
from batchyard.dataplane.jobs.tasks import list_tasks
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.plan.job.tasks import GATE_PREFIX
from batchyard.plan.wire import Body

EXPECTED_KEY = "batchyard.expects"
"""While a submission or a retry changes which tasks a job has, this key of its metadata says how many it is to get."""


def expected_tasks(job: Body) -> int | None:
    """Returns how many tasks the job is to get, or None if it is known to have got them all."""
    number = metadata_of(job).get(EXPECTED_KEY, "")
    return int(number) if number.isdecimal() else None


def lacks_tasks(batch: Batch, job: Body) -> bool:
    """Tells whether the job may lack some of the tasks that it is to get."""
    expected = expected_tasks(job)
    if expected is None:
        return False
    if job["state"].lower() not in ENDED:
        # A count would not tell, since the job may still have old tasks in place of the new ones.
        return True
    # A job that has ended cannot be changed, so it may keep `EXPECTED_KEY` although it has got all its tasks. Gates are
    # tasks that batchyard adds for itself, and are not among the expected ones.
    present = [task for task in list_tasks(batch, job["id"], "id") if not task["id"].startswith(GATE_PREFIX)]
    return len(present) < expected


def mark_filled(batch: Batch, job_id: str, *, auto_complete: bool) -> None:
    """Takes `EXPECTED_KEY` off a job that has it. With `auto_complete`, the job then ends with its last task.

    One request does both, so that a kill cannot leave a job that looks filled and never ends.
    """
    job = batch.get(path("jobs", job_id), "metadata")
    settings = {"onAllTasksComplete": "terminatejob"} if auto_complete else None
    mark_job(batch, job_id, job, {EXPECTED_KEY: None}, settings)
