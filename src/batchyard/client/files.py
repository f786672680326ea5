"""Lists and downloads the files of tasks and nodes.

Batch serves them only for as long as the node exists. After that, a task still has the files that it uploaded.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Literal, NamedTuple

from batchyard.client.errors import NothingToDownload, TaskFilesGone, UnmatchedPattern
from batchyard.client.jobs.stored_files import UPLOAD_FIELDS, TaskUploads
from batchyard.client.jobs.tasks import FoundTask, TaskFilter, find_task
from batchyard.client.nodes import Node, explaining_conflicts
from batchyard.client.workspace import Workspace
from batchyard.dataplane.files.download import Download
from batchyard.dataplane.files.listing import RemoteFile, fixed_start, list_files, matches
from batchyard.dataplane.jobs.attempts import Attempts, list_whole
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.service import ServiceError
from batchyard.errors import BatchyardError
from batchyard.plan.job.tasks import GATE_PREFIX

WORKING_DIRECTORY = "wd/"
"""Batch runs a task's command in this folder, which lies inside the task's own."""
_MPI_FOLDER = ".mpi"
"""This folder holds the private key and the environment of an MPI task, so it is never listed or downloaded."""
_MOST_PROBLEMS_SHOWN = 10

IfExists = Literal["refuse", "overwrite", "skip"]


class ChosenFile(NamedTuple):
    """A file that has been chosen for a download."""

    local_name: str
    """A download saves the file under this relative path."""
    remote: RemoteFile


@dataclass(frozen=True)
class Downloaded:
    """What became of the files of a download."""

    saved: Sequence[str]
    skipped: Sequence[str]
    """These existed already, and were kept."""
    problems: Sequence[str]
    """Each file that could not be saved has a sentence here."""

    def raise_for_problems(self) -> None:
        if self.problems:
            heading = f"{len(self.problems):,} file(s) were not saved:"
            raise BatchyardError("\n  ".join([heading, *self.problems[:_MOST_PROBLEMS_SHOWN]]))


def list_task_files(workspace: Workspace, job: Attempts, task: str, patterns: Sequence[str]) -> list[RemoteFile]:
    """Lists the task's files that match a pattern, or all of them if there are no patterns."""
    found = find_task(workspace, job, task, UPLOAD_FIELDS)
    return [file.remote for file in _task_files(workspace.batch, TaskUploads(workspace), found, patterns)]


def list_node_files(workspace: Workspace, node: Node, pattern: str | None) -> Iterator[RemoteFile]:
    """Lists the node's files that match the pattern, or else what lies directly in Batch's root folder."""
    with explaining_conflicts("list the node's files"):
        if pattern:
            yield from _node_files(workspace.batch, node, pattern)
        else:
            yield from list_files(workspace.batch, node.path, recursive=False)


def choose_task_files(workspace: Workspace, job: Attempts, task: str, patterns: Sequence[str]) -> list[ChosenFile]:
    """Chooses the task's files that match the patterns, for `download`. Each pattern must match a file."""
    found = find_task(workspace, job, task, UPLOAD_FIELDS)
    files = _task_files(workspace.batch, TaskUploads(workspace), found, patterns)
    for pattern in patterns:
        if not any(_matches_from_either_start(file.remote, pattern) for file in files):
            raise UnmatchedPattern(job.name, found.body["id"], pattern)
    return files


def choose_job_files(
    workspace: Workspace, job: Attempts, tasks: TaskFilter, patterns: Sequence[str], on_gone: Callable[[str], None]
) -> Iterator[ChosenFile]:
    """Chooses the matching files of a job's tasks, for `download`.

    The files of each task go into a folder that is named after it. By default, only completed tasks count.

    :param on_gone: It is told the id of each task whose files no longer exist.
    """
    uploads = TaskUploads(workspace)

    def files_of(task: FoundTask) -> list[ChosenFile]:
        task_id = task.body["id"]
        try:
            files = _task_files(workspace.batch, uploads, task, patterns)
        except TaskFilesGone:
            on_gone(task_id)
            return []
        return [ChosenFile(f"{task_id}/{file.local_name}", file.remote) for file in files]

    listed = list_whole(workspace.batch, job, f"{UPLOAD_FIELDS},nodeInfo", tasks.state or "completed", tasks.prefix)
    found = (FoundTask(attempt_id, body) for attempt_id, body in listed)
    # A task that has never been on a node has no files, and batchyard's own gate tasks write none.
    with_files = (task for task in found if task.body.get("nodeInfo") and not task.body["id"].startswith(GATE_PREFIX))
    return itertools.chain.from_iterable(in_order(files_of, with_files))


def choose_node_files(workspace: Workspace, node: Node, pattern: str) -> Iterator[ChosenFile]:
    """Chooses the node's files that match the pattern, for `download`."""
    with explaining_conflicts("read the node's files"):
        for file in _node_files(workspace.batch, node, pattern):
            yield ChosenFile(file.name, file)


def download(
    workspace: Workspace,
    files: Iterable[ChosenFile],
    folder: Path,
    if_exists: IfExists,
    on_progress: Callable[[int, int], None],
) -> Downloaded:
    """Saves the chosen files in a folder. A file that cannot be saved does not stop the others.

    :param on_progress: It is told how many bytes have just arrived, and how many files have been saved so far.
    """

    def report(new_bytes: int) -> None:
        on_progress(new_bytes, len(transfer.saved))

    transfer = Download(workspace.batch, folder, if_exists, report)
    transfer.run(files)
    if not (transfer.saved or transfer.skipped or transfer.problems):
        raise NothingToDownload
    return Downloaded(tuple(transfer.saved), tuple(transfer.skipped), tuple(sorted(transfer.problems)))


def _files_wherever_they_are(batch: Batch, uploads: TaskUploads, task: FoundTask) -> list[RemoteFile]:
    """Lists a task's files on its node, or else those that it has uploaded to storage."""
    task_id = task.body["id"]
    try:
        listed = list_files(batch, path("jobs", task.attempt_id, "tasks", task_id))
        return [file for file in listed if not is_folder(file)]
    except ServiceError as error:
        # Batch gives these two statuses if the node has gone or dropped the files, or the task has not started.
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            raise
        stored = uploads.of_task(task.body)
        if not stored:
            raise TaskFilesGone(task_id, error.code, has_run=task.body["state"].lower() == "completed") from None
    return [file.as_remote_file() for file in stored]


def _task_files(batch: Batch, uploads: TaskUploads, task: FoundTask, patterns: Sequence[str]) -> list[ChosenFile]:
    """Returns the task's files that match a pattern, each with its local name.

    A pattern may start at the task's folder or at its working directory. The local name starts at the same place.
    """
    files = _files_wherever_they_are(batch, uploads, task)
    full_names = {file.name for file in files}
    chosen = []
    for file in files:
        if matches(file.name, _MPI_FOLDER):
            continue
        short_name = file.name.removeprefix(WORKING_DIRECTORY)
        if not patterns or any(matches(file.name, pattern) for pattern in patterns):
            chosen.append(ChosenFile(file.name, file))
        elif any(matches(short_name, pattern) for pattern in patterns):
            # A task's own wd/stdout.txt must not take the name of Batch's stdout.txt.
            local_name = file.name if short_name in full_names else short_name
            chosen.append(ChosenFile(local_name, file))
    return chosen


def _matches_from_either_start(file: RemoteFile, pattern: str) -> bool:
    """Tells whether a pattern matches the file, starting at the task's folder or at its working directory."""
    return matches(file.name, pattern) or matches(file.name.removeprefix(WORKING_DIRECTORY), pattern)


def _node_files(batch: Batch, node: Node, pattern: str) -> Iterator[RemoteFile]:
    """Yields the node's files that match the pattern.

    Batch is asked only for the names that start as the pattern does, since a node's tree may hold whole mounts.
    """
    pool = batch.get(path("pools", node.pool_id), "virtualMachineConfiguration")
    prefix = fixed_start(pattern)
    if "windows" in pool["virtualMachineConfiguration"]["nodeAgentSKUId"]:
        # Batch compares the prefix with the node's own paths. The names that `list_files` returns always have `/`.
        prefix = prefix.replace("/", "\\")
    for file in list_files(batch, node.path, prefix=prefix):
        if is_folder(file) or _MPI_FOLDER in file.name.split("/"):
            continue
        if matches(file.name, pattern):
            yield file


def is_folder(file: RemoteFile) -> bool:
    return file.size is None
