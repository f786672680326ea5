"""The errors of the client whose fix depends on who calls it.

Each message states the cause, and the attributes hold the facts. `batchyard.cli.advice` adds the command or flag that
helps.

An error whose fix is the same for every caller, such as a change of the config, has the fix in its message, and is
usually a plain `BatchyardError`. This module has only a few of that kind, whose messages end in `HOW_TO_KEEP_FILES`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from batchyard.errors import BatchyardError

Argument = Literal[
    "account_url",
    "by",
    "example",
    "ignored_rules",
    "job_id",
    "jump",
    "labels",
    "outputs",
    "since",
    "stack",
    "thresholds",
    "user",
]
"""These name the arguments that the client may refuse. `batchyard.cli.advice` has the flag for each."""


class InvalidArgument(BatchyardError):
    """The caller gave a value that cannot be used. `argument` says which, unless the message itself does."""

    def __init__(self, message: str, argument: Argument | None = None) -> None:
        super().__init__(message)
        self.argument = argument


# Projects and stacks


class NoProject(InvalidArgument):
    def __init__(self) -> None:
        super().__init__("There is no Pulumi.yaml here or above.")


class PulumiMissing(BatchyardError):
    def __init__(self) -> None:
        super().__init__("The Pulumi CLI is not on PATH.")


class PulumiFailure(BatchyardError):
    """A Pulumi command has failed. `cause` has what it printed about that."""

    def __init__(self, command: str, cause: str) -> None:
        super().__init__(f"`pulumi {command}` failed: {cause}")
        self.cause = cause


class StackUnreadable(BatchyardError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Pulumi cannot read the stack: {cause}")


class RefreshFailed(BatchyardError):
    """The refresh at the end of a recovery failed. The recovery can be run again once the cause is gone."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The refresh failed:\n{cause}")


class UnknownOrigin(BatchyardError):
    """A new project needs a path or URL to install batchyard from, and none is known."""

    def __init__(self) -> None:
        super().__init__("pip did not record where this batchyard came from.")


class OutputIsAnInput(BatchyardError):
    def __init__(self, output: Path) -> None:
        super().__init__(f"{output} is one of the files to import.")


class OutputOwnsImport(BatchyardError):
    """An import would overwrite the config of the stack that made `what`, which is an imported pool or account."""

    def __init__(self, output: Path, what: str) -> None:
        super().__init__(f"{output} is the config of the stack that made {what}, which its next deploy would delete.")


class OutputExists(BatchyardError):
    def __init__(self, output: Path) -> None:
        super().__init__(f"{output} exists, and was left as it is.")


# Pools and nodes


class PoolIsAutoscaled(BatchyardError):
    """A pool cannot be resized by hand while it has an autoscale formula."""

    def __init__(self, pool: str) -> None:
        super().__init__(f"A formula sizes {pool}.")
        self.pool = pool


class PoolHasNoNodes(BatchyardError):
    def __init__(self, pool: str) -> None:
        super().__init__(f"The pool {pool} has no nodes now.")


class NoSingleNode(BatchyardError):
    """`wanted` is an index or the start of an id, and `matches`, the number of nodes that it fits, is not one."""

    def __init__(self, pool: str, wanted: str, matches: int, pool_size: int) -> None:
        if matches:
            super().__init__(f"{matches} nodes of {pool} start with {wanted}.")
        else:
            super().__init__(f"{pool} has no node {wanted}.")
        self.pool = pool
        self.pool_size = pool_size


# Jobs and tasks


class NoSuchJob(BatchyardError):
    """No job has this name. `suggestion` is a sentence that offers a similar one, if there is any."""

    def __init__(self, name: str, suggestion: str | None) -> None:
        message = f"There is no job {name}."
        if suggestion:
            message += f" {suggestion}"
        super().__init__(message)
        self.suggestion = suggestion


class NoJobWithLabels(BatchyardError):
    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__(f"No job has the label {' and '.join(labels)}.")


class JobHasRun(BatchyardError):
    """A job was submitted again after it had ended, and Batch runs nothing more in such a job."""

    def __init__(self, job_id: str) -> None:
        super().__init__(f"The job {job_id} has run and ended.")


class NoSuchTask(BatchyardError):
    def __init__(self, job_id: str, task_id: str) -> None:
        super().__init__(f"The job {job_id} has no task {task_id}.")
        self.job_id = job_id


class TaskNotStarted(BatchyardError):
    def __init__(self, task_id: str) -> None:
        super().__init__(f"The task {task_id} has not started.")


# Logs and files


class NoTaskLog(BatchyardError):
    """A task lacks a log. If the task has failed, `failure` has Batch's reason, which usually explains that too."""

    def __init__(self, job_id: str, task_id: str, file: str, failure: str | None) -> None:
        message = f"The task {task_id} has no {file}."
        if failure:
            message += f" {failure}"
        super().__init__(message)
        self.job_id = job_id
        self.task_id = task_id
        self.failure = failure


class NoStartTaskLog(BatchyardError):
    def __init__(self) -> None:
        super().__init__("The node has run no start task.")


class NoSuchNodeFile(BatchyardError):
    def __init__(self, pool: str, node_index: int, file: str) -> None:
        super().__init__(f"The node has no file {file}.")
        self.pool = pool
        self.node_index = node_index


HOW_TO_KEEP_FILES = "To keep files next time, give the job `logs` and its tasks `outputs`, which go to storage."


class TaskFilesGone(BatchyardError):
    """Neither a node nor storage has any file of a task."""

    def __init__(self, task_id: str, error_code: str, *, has_run: bool) -> None:
        if has_run:
            super().__init__(
                f"The task {task_id} has no files: its node is gone or its retention has ended ({error_code}), "
                f"and it has left none in storage. {HOW_TO_KEEP_FILES}"
            )
        else:
            super().__init__(f"The task {task_id} has no files, as it has not started ({error_code}).")


class TaskLogGone(BatchyardError):
    def __init__(self, task_id: str, file: str) -> None:
        super().__init__(
            f"The node of the task {task_id} is gone, and its {file} is not in storage. {HOW_TO_KEEP_FILES}"
        )


class NothingStored(BatchyardError):
    """No task of a job has uploaded a file."""

    def __init__(self, job_id: str, *, declares_uploads: bool) -> None:
        if declares_uploads:
            super().__init__(f"No finished task of the job {job_id} has a file in storage.")
        else:
            super().__init__(f"The job {job_id} has no finished task that uploads files. {HOW_TO_KEEP_FILES}")
        self.job_id = job_id
        self.declares_uploads = declares_uploads


class UnmatchedPattern(BatchyardError):
    def __init__(self, job_id: str, task_id: str, pattern: str) -> None:
        super().__init__(f"No file matches {pattern}.")
        self.job_id = job_id
        self.task_id = task_id


class NothingToDownload(BatchyardError):
    def __init__(self) -> None:
        super().__init__("No file matches.")


# Logins


class NodeHasNoAddress(BatchyardError):
    def __init__(self, node: str, state: str) -> None:
        super().__init__(f"{node} is {state}, and has no address yet.")


class NoPublicEndpoint(BatchyardError):
    def __init__(self, node: str, private_address: str | None, port: int, *, is_windows: bool) -> None:
        super().__init__(f"{node} has no public endpoint for port {port}.")
        self.private_address = private_address
        self.port = port
        self.is_windows = is_windows


class NoUserChosen(BatchyardError):
    """The caller named no user to log in as, and the pool's declared users give no default."""

    def __init__(self, pool: str, declared_users: Sequence[str], *, is_windows: bool) -> None:
        super().__init__(f"Which user should log in to {pool}?")
        self.declared_users = declared_users
        self.is_windows = is_windows


class NoSshOnWindows(BatchyardError):
    def __init__(self, node: str, pool: str) -> None:
        super().__init__(f"{node} runs Windows, which has no SSH.")
        self.pool = pool
