"""Reads a task's logs, also while they are written."""

import codecs
from collections.abc import Iterator, Sequence
from datetime import timedelta

from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.job.tasks import GATE_PREFIX
from batchyard.plan.wire import Body
from batchyard.spec.times import format_duration

_LONGEST_PAUSE_SECONDS = 2
_QUEUED_POLLS_PER_CHECK = 8
"""While a task is queued, one poll in this many also checks that it can ever start."""


class LogReader:
    """Reads a file that may be growing, and remembers how far it has got.

    Each piece ends on a whole character. Bytes that are not UTF-8 come as surrogates, which encode back to them.
    """

    def __init__(self, batch: Batch, file: str) -> None:
        self._batch = batch
        self._file = file
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self.exists = False
        """This becomes true once a read has found the file."""

    def read_new_text(self, *, is_last: bool) -> Iterator[str]:
        """Yields the text that has been written since the last call. A piece may be empty.

        :param is_last: No call will follow, so the bytes of an unfinished character are no longer held back.
        """
        size = self._batch.size_of(self._file)
        if size is not None:
            self.exists = True
            # Batch does not shorten a log, but a task may write another file anew.
            if size < self._offset:
                self._offset = 0
            for chunk in self._batch.chunks(self._file, self._offset, size):
                self._offset += len(chunk)
                yield self._decoder.decode(chunk)
        yield self._decoder.decode(b"", final=is_last)


def follow(
    batch: Batch, job_id: str, task_id: str, names: Sequence[str], timeout: timedelta, *, only_first: bool = False
) -> Iterator[tuple[str, str]]:
    """Yields each file's name with its new text, until the task has ended and its last bytes are read.

    :param only_first: The names are places where one file may be, so only the first that is found is read.
    """
    resource = path("jobs", job_id, "tasks", task_id)
    readers: dict[str, LogReader] = {}
    run = None
    # This does no waiting here. It only tells whether a queued task can ever start.
    wait = JobWait(batch, job_id, in_deploy=False)
    for count, _ in enumerate(polls(timeout, _LONGEST_PAUSE_SECONDS)):
        # The state is read first, since files that are read after the task has ended are complete.
        task = batch.find(resource, "id,state,executionInfo")
        if task is None:
            raise BatchyardError(f"The task {task_id} has been deleted.")
        state = task["state"].lower()
        info = task.get("executionInfo") or {}
        if state not in ("running", "completed"):
            batch.progress(f"waiting for the task {task_id} to start")
            if state == "active" and count % _QUEUED_POLLS_PER_CHECK == 0:
                wait.require_startable(task)
            continue
        # A task that is retried or requeued starts again with new files.
        run_now = (info.get("startTime"), info.get("retryCount"), info.get("requeueCount"))
        if run != run_now:
            if readers:
                batch.progress(f"the task {task_id} has started again")
            readers = {name: LogReader(batch, f"{resource}/files{path(name)}") for name in names}
            run = run_now
        for name, reader in readers.items():
            for text in reader.read_new_text(is_last=state == "completed"):
                if text:
                    yield name, text
            if only_first and reader.exists:
                readers = {name: reader}
                break
        if state == "completed":
            # A task that failed before its command started has no logs, and its failure says more.
            if not any(reader.exists for reader in readers.values()) and not info.get("failureInfo"):
                raise BatchyardError(f"The task {task_id} has ended, and has no {names[0]}, or its node is gone.")
            return
    raise BatchyardError(
        f"The task {task_id} has not ended after {format_duration(timeout)}. Raise {batch.option_names.timeout}."
    )


def task_to_show(batch: Batch, job_id: str, timeout: timedelta) -> str:
    """Returns the first running task, or else the one that ended last. If all are queued, it waits for one."""

    def tasks(*states: str) -> Iterator[Body]:
        """Lists the user's tasks in these states. Gates are batchyard's own, and have no logs worth showing."""
        where = any_of("state", *states)
        listed = batch.list(path("jobs", job_id, "tasks"), select="id,stateTransitionTime", where=where)
        return (task for task in listed if not task["id"].startswith(GATE_PREFIX))

    wait = JobWait(batch, job_id, in_deploy=False)
    for _ in polls(timeout, _LONGEST_PAUSE_SECONDS):
        # States are read in the order of a task's life, so that a task that moves on in between is still seen.
        queued = next(tasks("active", "preparing"), None)
        chosen = next(tasks("running"), None)
        if chosen is None:
            chosen = max(tasks("completed"), key=lambda task: task["stateTransitionTime"], default=None)
        if chosen:
            return str(chosen["id"])
        if queued is None:
            raise BatchyardError(f"The job {job_id} has no tasks.")
        wait.require_startable(queued)
        batch.progress(f"waiting for a task of {job_id} to start")
    options = batch.option_names
    raise BatchyardError(f"No task of {job_id} has started. Pass {options.follow} to wait, or raise {options.timeout}.")
