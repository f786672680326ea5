"""Groups a job's failed tasks by why they failed."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from batchyard.dataplane.transport.service import describe_error
from batchyard.plan.wire import Body

MOST_LOGS_READ = 200
_LONGEST_LINE = 300
_EXITED = "FailureExitCode"
"""This is the code of the error that Batch gives a task whose command exited with another code than 0."""


@dataclass(frozen=True)
class Failure:
    """One cause of failure, with the ids of the tasks that failed for it."""

    cause: str
    tasks: Sequence[str]

    @property
    def count(self) -> int:
        return len(self.tasks)


def tasks_to_read(failed: Sequence[Body]) -> list[Body]:
    """Chooses whose stderr is read. Exit codes take turns, so that a common one does not hide a rare one."""
    by_exit_code = defaultdict(list)
    for task in failed:
        if _failed_by_exit_code(task):
            by_exit_code[task["executionInfo"]["exitCode"]].append(task)
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_exit_code.values()))
    return list(itertools.islice(filter(None, in_turn), MOST_LOGS_READ))


def group_failures(failed: Sequence[Body], stderr: dict[str, str | None]) -> list[Failure]:
    """Groups failed tasks by exit code and last line of stderr, or by Batch's error. The commonest comes first.

    :param stderr: By task id, the end of the log of each task that `tasks_to_read` chose, or None if that log is gone.
    """
    groups = defaultdict(list)
    for task in failed:
        groups[_exit_cause(task, stderr) if _failed_by_exit_code(task) else _error_without_details(task)].append(task)
    failures = []
    for cause, tasks in groups.items():
        # The details of an error often name a task's own file. They are shown only if they hold for all.
        failed_in_batch = [task for task in tasks if not _failed_by_exit_code(task)]
        errors = {describe_error(task["executionInfo"].get("failureInfo")) for task in failed_in_batch}
        shared_error = errors.pop() if len(errors) == 1 else None
        failures.append(Failure(shared_error or cause, sorted(task["id"] for task in tasks)))
    return sorted(failures, key=lambda failure: (-failure.count, failure.cause))


def _failed_by_exit_code(task: Body) -> bool:
    """Tells whether the command's own exit code is the failure. A task that Batch ends may have a code too."""
    info = task["executionInfo"]
    return bool(info.get("exitCode")) and (info.get("failureInfo") or {}).get("code", _EXITED) == _EXITED


def _exit_cause(task: Body, stderr: dict[str, str | None]) -> str:
    cause = f"exit code {task['executionInfo']['exitCode']}"
    if task["id"] not in stderr:
        return f"{cause} (stderr not read)"
    text = stderr[task["id"]]
    if text is None:
        return f"{cause} (stderr not available)"
    lines = text.strip().splitlines()
    return f"{cause}: {lines[-1].strip()[:_LONGEST_LINE]}" if lines else cause


def _error_without_details(task: Body) -> str:
    error = task["executionInfo"].get("failureInfo") or {}
    return describe_error({"code": error.get("code", "Failed"), "message": error.get("message")})
