"""Gives a glimpse of what the jobs of a finished deploy came to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from batchyard.client.local.pulumi_cli import sign_in_for
from batchyard.dataplane.jobs.tasks import TaskCounts, task_counts
from batchyard.dataplane.masking.logs import log_tail
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.sign_in import connect
from batchyard.outputs import StackOutputs

_WAIT_FOR_ROLES = timedelta(minutes=1)
"""The deploy may only just have assigned the caller's role on the account."""


@dataclass(frozen=True)
class JobResult:
    """The task counts of one job, and the output of its last task."""

    job_id: str
    counts: TaskCounts
    last_task_id: str | None = None
    """This is the task that finished last, if any has finished."""
    last_stdout: str = ""
    """This is the end of that task's stdout, with secrets masked."""


def job_results(outputs: StackOutputs, secrets: Sequence[str]) -> Iterator[JobResult]:
    """Yields the result of each job that the stack declares, with the `secrets` masked.

    This follows a deploy to the sandbox, whose credentials are in the environment. So the sign-in takes no config.
    """
    url = outputs.account.url
    batch = Batch(url, connect(url, sign_in_for(config={})), _WAIT_FOR_ROLES, progress=lambda _: None)
    for job in outputs.jobs.values():
        yield _result_of(batch, job.id, secrets)


def _result_of(batch: Batch, job_id: str, secrets: Sequence[str]) -> JobResult:
    counts = task_counts(batch, job_id)
    completed = batch.list(path("jobs", job_id, "tasks"), select="id,executionInfo", where=any_of("state", "completed"))
    last_task = max(completed, key=lambda task: task["executionInfo"]["endTime"], default=None)
    if last_task is None:
        return JobResult(job_id, counts)
    stdout = log_tail(batch, path("jobs", job_id, "tasks", last_task["id"], "files", "stdout.txt"), secrets)
    return JobResult(job_id, counts, last_task["id"], stdout)
