"""Waits for jobs: until the first task fails, or until nothing more can run."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta

from batchyard.client.jobs.control import Failures
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import (
    Attempts,
    require_all_tasks,
    require_attempts,
    whole_counts,
    with_latest_read_again,
)
from batchyard.dataplane.jobs.job_end import wait_for_end
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.outcome import Outcome, read_outcome
from batchyard.dataplane.jobs.tasks import TaskCounts

JobWatcher = Callable[[str], AbstractContextManager[Callable[[TaskCounts], None] | None]]
"""This takes a job's id, and gives a context that lasts as long as the wait for that job.

If the context's value is a function, it receives the counts of the job's tasks. If it is None, they go to the
workspace's progress as lines of text.
"""


def wait_for_jobs(
    workspace: Workspace,
    names: Sequence[str],
    timeout: timedelta,
    watcher: JobWatcher,
    secrets: Sequence[str] = (),
    *,
    on_outcome: Callable[[Attempts, Outcome], None] | None = None,
    on_done: Callable[[Attempts], None] = lambda _: None,
) -> None:
    """Waits for one job after another against a single deadline, and fails if a task has failed or cannot run.

    An error in one job does not end the waits for the others. All the errors are raised together at the end.

    :param secrets: These are masked in the output of failed tasks, as the stack's own secrets are.
    :param on_outcome: This is called with each job and how it turned out. If it is given, each wait lasts until
        nothing more can run, and a failed task is no error.
    :param on_done: This is called last for each job whose wait has ended without an error.
    """
    batch = workspace.batch
    deadline = time.monotonic() + timeout.total_seconds()
    masked = [*workspace.secrets.values(), *secrets]
    failures = Failures()
    for name in names:
        with failures.collecting():
            job = require_attempts(batch, name)
            with watcher(name) as on_counts:
                wait = JobWait.of_whole(batch, job, masked, on_counts=on_counts)
                time_left = timedelta(seconds=max(deadline - time.monotonic(), 0))
                if on_outcome:
                    wait_for_end(wait, time_left)
                else:
                    wait.until_done(time_left)
            # Someone may have been adding tasks during the wait, so the job is read again. If it still lacks some of
            # them, the wait covered only a part of the job, and that is an error.
            job = with_latest_read_again(batch, job)
            require_all_tasks(batch, job)
            if on_outcome:
                on_outcome(job, read_outcome(batch, job))
            else:
                batch.progress(f"job {name} is done: {whole_counts(batch, job)}")
            on_done(job)
    failures.raise_if_any()
