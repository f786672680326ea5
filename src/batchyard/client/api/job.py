"""A job and its result, for Python callers."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from batchyard.client import files
from batchyard.client.api.arguments import (
    Duration,
    PathLike,
    TaskState,
    duration,
    explaining_file_errors,
    local_path,
    optional_text,
    require_choice,
    require_number,
    text,
    texts,
)
from batchyard.client.api.task import Task, save_files
from batchyard.client.data import OnTransfer, Transferred
from batchyard.client.errors import HOW_TO_KEEP_FILES, InvalidArgument, NothingToDownload
from batchyard.client.files import IfExists
from batchyard.client.jobs import control, tasks
from batchyard.client.jobs.downloading import download_job
from batchyard.client.jobs.failures import read_failures
from batchyard.client.jobs.listing import summarise_job
from batchyard.client.jobs.lookup import find_job
from batchyard.client.jobs.waiting import wait_for_jobs
from batchyard.client.pools import RunningTasks
from batchyard.client.usage import UsageView, read_job_usage
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import Attempts
from batchyard.dataplane.jobs.failure_causes import Failure
from batchyard.dataplane.jobs.outcome import Outcome, users_tasks
from batchyard.dataplane.view_types import JobView
from batchyard.dataplane.views import TASK_FIELDS, task_view
from batchyard.errors import BatchyardError


class JobResult:
    """What a job had come to when nothing more of it could run."""

    def __init__(self, workspace: Workspace, job: Attempts, outcome: Outcome) -> None:
        self._workspace = workspace
        self._job = job
        self._outcome = outcome
        self.ok: bool = outcome.ok
        """This is true if every task has succeeded, or has failed in a way that its `onExit` rules accept."""
        self.failed: list[Task] = [Task._from_view(view, workspace, job) for view in outcome.failed]
        self.blocked: list[Task] = [Task._from_view(view, workspace, job) for view in outcome.blocked]
        """These never ran, because a task that they wait for has failed or the job was ended."""

    @cached_property
    def succeeded(self) -> list[Task]:
        """These are read when they are first asked for, since there may be a million."""
        # A retry since the wait may have made these succeed, but the result is to stay as the wait found it.
        others = {task.id for task in (*self.failed, *self.blocked)}
        listed = users_tasks(self._workspace.batch, self._job, TASK_FIELDS, "succeeded")
        views = (task_view(task) for task in listed if task["id"] not in others)
        return [Task._from_view(view, self._workspace, self._job) for view in views]

    def __repr__(self) -> str:
        return f"<JobResult of {self._job.name}: {self._outcome}>"


class Job:
    """A job, together with its retries. Each method asks Batch anew, so the object never goes out of date."""

    def __init__(self, workspace: Workspace, renewed: Callable[[], Workspace], id: str) -> None:
        """Get a job from `Client.submit`, `Client.job` or `Client.jobs`."""
        self._workspace = workspace
        self._renewed = renewed
        """This returns the workspace with today's pools, which a deploy may have replaced since. Only `status` and
        `retry` need that, to tell whether the job is stranded and where a retry can run."""
        self.id: str = id
        self.warnings: Sequence[str] = ()
        """`Client.submit` puts here what the command would warn of."""

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def status(self) -> JobView:
        """Returns the job's state, pool, labels and task counts. Batch's counts lag by a few seconds."""
        return summarise_job(self._renewed(), self._attempts()).view

    def wait(self, timeout: Duration = "24h") -> JobResult:
        """Waits until nothing more can run. A failed task is part of the result, and raises no error.

        It raises if the job can never finish, as when its pool has failed, and at the timeout. The job goes on then.
        """
        results = []

        def keep(job: Attempts, outcome: Outcome) -> None:
            results.append(JobResult(self._workspace, job, outcome))

        wait_for_jobs(self._workspace, [self.id], duration(timeout), _without_progress_bar, on_outcome=keep)
        return results[0]

    def usage(self) -> UsageView:
        """Returns the node-hours that its tasks have used so far and their estimated cost, under the key `total`."""
        return read_job_usage(self._workspace, self._attempts()).view

    def failures(self) -> list[Failure]:
        """Groups the failed tasks by cause, with the commonest first."""
        return read_failures(self._workspace, self._attempts())

    def retry(self) -> Self:
        """Runs the failed and blocked tasks again as they were, and returns the job."""
        control.retry_jobs(self._renewed(), [self.id], on_retried=lambda *_: None)
        return self

    def download(self, to: PathLike, *, progress: OnTransfer | None = None) -> Transferred:
        """Saves the job's `outputs` and `logs` from storage in a folder, in place of any files that differ."""
        with explaining_file_errors():
            return download_job(self._workspace, self._attempts(), local_path(to), progress)

    def task(self, id: str) -> Task:
        job = self._attempts()
        return Task._from_view(tasks.read_task(self._workspace, job, text("id", id)), self._workspace, job)

    def tasks(
        self,
        state: TaskState | None = None,
        *,
        prefix: str | None = None,
        exit_code: int | None = None,
        node: str | None = None,
    ) -> Iterator[Task]:
        """Yields the tasks that match, each as it last ran. A page of them is fetched only when it is needed."""
        # The range admits a 32-bit exit code whether it is written with a sign or without.
        require_number("exit_code", exit_code, -(2**31), 2**32)
        node = optional_text("node", node)
        job = self._attempts()
        views = tasks.list_tasks(self._workspace, job, _task_filter(state, prefix), exit_code=exit_code, node=node)
        return (Task._from_view(view, self._workspace, job) for view in views)

    def download_task_files(
        self,
        to: PathLike,
        patterns: str | Sequence[str] = (),
        *,
        state: TaskState | None = None,
        prefix: str | None = None,
        if_exists: IfExists = "refuse",
    ) -> list[Path]:
        """Saves the files of each finished task in a folder of its name, and returns their paths.

        If some tasks no longer have their files, it saves those of the others and then raises.
        """
        gone: list[str] = []
        task_filter = _task_filter(state, prefix)
        chosen = files.choose_job_files(
            self._workspace, self._attempts(), task_filter, texts("patterns", patterns), gone.append
        )
        try:
            # `chosen` is lazy, so `gone` fills only while the files are saved.
            saved = save_files(self._workspace, chosen, to, if_exists)
        except NothingToDownload:
            # That the files are gone says more than "No file matches".
            if gone:
                raise _files_gone(gone) from None
            raise
        if gone:
            raise _files_gone(gone)
        return saved

    def terminate_tasks(
        self, ids: str | Sequence[str] | None = None, *, state: TaskState | None = None, prefix: str | None = None
    ) -> list[str]:
        """Ends the tasks with these ids, or else all that match. They count as failed. Returns their ids."""
        return self._end_tasks(ids, state, prefix, delete=False)

    def delete_tasks(
        self, ids: str | Sequence[str] | None = None, *, state: TaskState | None = None, prefix: str | None = None
    ) -> list[str]:
        """Deletes the tasks with these ids, or else all that match, with their files on nodes. Returns their ids."""
        return self._end_tasks(ids, state, prefix, delete=True)

    def disable(self, running_tasks: RunningTasks = "wait", *, wait: bool = False, timeout: Duration = "2h") -> None:
        """Starts no more tasks until `enable`. Those that are running may finish, be requeued or be terminated."""
        require_choice("running_tasks", running_tasks, RunningTasks)
        self._change("disable", wait, timeout, running_tasks)

    def enable(self, *, wait: bool = False, timeout: Duration = "30m") -> None:
        """Lets a disabled job go on."""
        self._change("enable", wait, timeout)

    def terminate(self, *, wait: bool = False, timeout: Duration = "30m") -> None:
        """Ends the job with its running tasks. Their files stay."""
        self._change("terminate", wait, timeout)

    def delete(self, *, wait: bool = False, timeout: Duration = "30m") -> None:
        """Deletes the job and its retries, with their tasks and the files on nodes. What is in storage stays."""
        self._change("delete", wait, timeout)

    def _attempts(self) -> Attempts:
        return find_job(self._workspace, self.id)

    def _change(
        self, change: control.StateChange, wait: bool, timeout: Duration, running_tasks: RunningTasks = "wait"
    ) -> None:
        limit = duration(timeout) if wait else None
        control.change_jobs(
            self._workspace, [self.id], change, running_tasks=running_tasks, wait=limit, on_changed=lambda _: None
        )

    def _end_tasks(
        self, ids: str | Sequence[str] | None, state: TaskState | None, prefix: str | None, *, delete: bool
    ) -> list[str]:
        has_filter = bool(state or prefix)
        has_ids = ids is not None
        if has_ids == has_filter:
            raise InvalidArgument("Give either `ids`, or `state` or `prefix`.")
        task_ids = [] if ids is None else texts("ids", ids)
        if has_ids and not task_ids:
            # A selection that has come out empty must not stand for every task.
            return []
        ending = tasks.TaskEnding(
            self._workspace, self._attempts(), task_ids, _task_filter(state, prefix), delete=delete
        )
        ending.run(on_ended=lambda: None)
        return ending.task_ids


def _files_gone(task_ids: Sequence[str]) -> BatchyardError:
    return BatchyardError(
        f"{len(task_ids):,} task(s), such as {min(task_ids)}, have no files any more, as their nodes are gone. "
        + HOW_TO_KEEP_FILES
    )


def _task_filter(state: TaskState | None, prefix: str | None) -> tasks.TaskFilter:
    require_choice("state", state, TaskState)
    return tasks.TaskFilter(state, optional_text("prefix", prefix))


def _without_progress_bar(_job_name: str) -> contextlib.nullcontext[None]:
    """Stands in for the watcher with which a command draws a job's progress."""
    return contextlib.nullcontext()
