"""Reads what tasks and start tasks have written to stdout, stderr or another file."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from batchyard.client.errors import NoStartTaskLog, NoSuchNodeFile, NoTaskLog, TaskLogGone, TaskNotStarted
from batchyard.client.files import WORKING_DIRECTORY
from batchyard.client.jobs.stored_files import UPLOAD_FIELDS, TaskUploads
from batchyard.client.jobs.tasks import FoundTask, find_task
from batchyard.client.nodes import Node
from batchyard.client.workspace import Workspace
from batchyard.dataplane.files import following
from batchyard.dataplane.files.following import LogReader
from batchyard.dataplane.jobs.attempts import Attempts
from batchyard.dataplane.transport.client import path
from batchyard.dataplane.views import task_view
from batchyard.plan.wire import Body

TASK_STDOUT = "stdout.txt"
TASK_STDERR = "stderr.txt"
_FIELDS = f"{UPLOAD_FIELDS},nodeInfo"
_START_TASK_STDOUT = "startup/stdout.txt"
_START_TASK_STDERR = "startup/stderr.txt"


@dataclass(frozen=True)
class LogText:
    """A piece of a log. Bytes that are not UTF-8 are kept as surrogates, which encode back to the same bytes."""

    text: str
    is_stderr: bool


def task_to_show(workspace: Workspace, job: Attempts, timeout: timedelta) -> str:
    """Returns the first running task, or else the one that ended last. If all are queued, it waits for one to start."""
    return following.task_to_show(workspace.batch, job.latest_id, timeout)


def read_task_log(workspace: Workspace, job: Attempts, task_id: str, file: str | None = None) -> Iterator[LogText]:
    """Yields what the task has written so far to stdout and then to stderr, or else to `file`.

    If its node no longer has them, they come from storage.
    """
    task = find_task(workspace, job, task_id, _FIELDS)
    view = task_view(task.body)
    if view["state"] in ("queued", "preparing"):
        raise TaskNotStarted(task_id)
    names = _task_log_names(file)
    readers = _readers(workspace, path("jobs", task.attempt_id, "tasks", task_id), names)
    for name, reader in readers.items():
        for text in reader.read_new_text(is_last=True):
            yield LogText(text, is_stderr=not file and name == TASK_STDERR)
        # `names` are then the places where that one file may be, so the first that exists is enough.
        if file and reader.exists:
            return
    if any(reader.exists for reader in readers.values()):
        return
    stored = TaskUploads(workspace).of_task(task.body, only=names)
    for copy in sorted(stored, key=lambda copy: names.index(copy.name)):
        for text in codecs.iterdecode(copy.store.chunks(copy.blob), "utf-8", "surrogateescape"):
            yield LogText(text, is_stderr=not file and copy.name == TASK_STDERR)
        if file:
            return
    if stored:
        return
    # A task with an exit code has run, and so did have logs on its node.
    if view["exitCode"] is not None and _has_lost_its_node(workspace, task.body):
        raise TaskLogGone(task_id, names[0])
    raise NoTaskLog(job.name, task_id, names[0], view["failure"])


def follow_task_log(
    workspace: Workspace, job: Attempts, task_id: str, timeout: timedelta, file: str | None = None
) -> Iterator[LogText]:
    """Yields the task's stdout and stderr, or else `file`, while they are written and until the task has ended."""
    task = find_task(workspace, job, task_id, _FIELDS)
    # Reading, unlike following, also finds logs in storage once the node is gone. A task that ended without an exit
    # code is still followed, since that takes its missing logs for no error if the task has failed.
    if _has_exited(task):
        yield from read_task_log(workspace, job, task_id, file)
        return
    names = _task_log_names(file)
    pieces = following.follow(workspace.batch, task.attempt_id, task_id, names, timeout, only_first=bool(file))
    for name, text in pieces:
        yield LogText(text, is_stderr=not file and name == TASK_STDERR)


def _has_exited(task: FoundTask) -> bool:
    """Tells whether the task has completed with an exit code. One whose command never started has none."""
    return task.body["state"].lower() == "completed" and task_view(task.body)["exitCode"] is not None


def _has_lost_its_node(workspace: Workspace, task: Body) -> bool:
    place = task.get("nodeInfo")
    if not place:
        return False
    node = workspace.batch.find(path("pools", place["poolId"], "nodes", place["nodeId"]), "state")
    return node is None or node["state"].lower() in ("leavingpool", "preempted")


def read_node_log(workspace: Workspace, pool: str, node: Node, file: str | None = None) -> Iterator[LogText]:
    """Yields the stdout and then the stderr of the node's start task, or else a file under Batch's root folder."""
    names = [file] if file else [_START_TASK_STDOUT, _START_TASK_STDERR]
    readers = _readers(workspace, node.path, names)
    for name, reader in readers.items():
        for text in reader.read_new_text(is_last=True):
            yield LogText(text, is_stderr=not file and name == _START_TASK_STDERR)
    if any(reader.exists for reader in readers.values()):
        return
    if file:
        raise NoSuchNodeFile(pool, node.view["index"], file)
    raise NoStartTaskLog


def _task_log_names(file: str | None) -> list[str]:
    """Returns the files to read: stdout and stderr, or else `file`.

    A file's name may start at the task's folder, or at the working directory inside it, so both are tried. Only
    the first that exists is to be read.
    """
    if file in (TASK_STDOUT, TASK_STDERR):
        # These always mean Batch's own logs, even once they are gone and a file of the task's has the same name.
        return [file]
    if file:
        return [file, f"{WORKING_DIRECTORY}{file}"]
    return [TASK_STDOUT, TASK_STDERR]


def _readers(workspace: Workspace, owner_path: str, names: Sequence[str]) -> dict[str, LogReader]:
    """Returns a reader for each of these files of the task or node at `owner_path`."""
    return {name: LogReader(workspace.batch, owner_path + path("files", name)) for name in names}
