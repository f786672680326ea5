"""Counts and lists a job's tasks, reruns or deletes one, and says why one has failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from batchyard.dataplane.jobs.resubmission import replace_with_itself
from batchyard.dataplane.masking.logs import quoted_output
from batchyard.dataplane.transport.client import Batch, any_of, literal, path
from batchyard.dataplane.transport.service import ServiceError, describe_error, ignoring
from batchyard.plan.job.task_host import MISSING_FILE, MISSING_FILE_STATUS
from batchyard.plan.job.tasks import mark_of
from batchyard.plan.wire import Body

FAILED = f"{any_of('state', 'completed')} and {any_of('executionInfo/result', 'failure')}"
_BY_STATE = {
    # Batch calls a queued task `active`, and users may say either.
    "queued": any_of("state", "active"),
    "active": any_of("state", "active"),
    "running": any_of("state", "preparing", "running"),
    "completed": any_of("state", "completed"),
    "succeeded": f"{any_of('state', 'completed')} and {any_of('executionInfo/result', 'success')}",
    "failed": FAILED,
}


@dataclass(frozen=True)
class TaskCounts:
    """How many tasks of a job are in each state."""

    queued: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    queued_slots: int = field(default=0, compare=False)
    """The queued tasks take this many task slots in all."""

    @property
    def total(self) -> int:
        return self.queued + self.running + self.succeeded + self.failed

    def __str__(self) -> str:
        """Returns a line such as `8/11 succeeded, 2 running`."""
        parts = [f"{self.succeeded}/{self.total} succeeded"]
        others = {"failed": self.failed, "running": self.running, "queued": self.queued}
        parts += [f"{count} {state}" for state, count in others.items() if count]
        return ", ".join(parts)


def task_counts(batch: Batch, job_id: str) -> TaskCounts:
    """Returns counts that are only for showing. They lag behind the tasks, so nothing is decided by them."""
    reply = batch.get(path("jobs", job_id, "taskcounts"))
    counts = reply["taskCounts"]
    queued_slots = reply["taskSlotCounts"]["active"]
    return TaskCounts(counts["active"], counts["running"], counts["succeeded"], counts["failed"], queued_slots)


def list_tasks(
    batch: Batch,
    job_id: str,
    fields: str | None,
    state: str | None = None,
    prefix: str | None = None,
    exit_code: int | None = None,
) -> Iterator[Body]:
    """Lists the job's tasks that pass the filters. `state` is one of the keys of `_BY_STATE`."""
    terms = []
    if state:
        terms.append(_BY_STATE[state])
    if prefix:
        terms.append(f"startswith(id,{literal(prefix)})")
    if exit_code is not None:
        terms.append(f"executionInfo/exitCode eq {exit_code}")
    where = " and ".join(f"({term})" for term in terms)
    return batch.list(path("jobs", job_id, "tasks"), select=fields, where=where or None)


def reactivate(batch: Batch, job_id: str, task_id: str) -> bool:
    """Runs a failed task again. Returns False if it stays failed, as it does in a job that has ended.

    A task that is already queued or running again is left alone, and the result is True.
    """
    resource = path("jobs", job_id, "tasks", task_id)
    try:
        with ignoring("TaskNotCompleted"):
            batch.send("POST", f"{resource}/reactivate")
    except ServiceError as error:
        if error.code in ("JobCompleted", "JobBeingTerminated"):
            return False
        if error.code != "TaskSucceeded":
            raise
        return _rerun_after_failed_upload(batch, job_id, batch.get(resource))
    return True


def _rerun_after_failed_upload(batch: Batch, job_id: str, task: Body) -> bool:
    """Deletes a task and adds it anew, to run it again. Returns False if it stays failed.

    This is for a task that exited with 0 and failed in its upload, which Batch may refuse to reactivate.
    """
    if task["executionInfo"].get("result", "").lower() != "failure":
        # A request whose reply was lost has already run it again.
        return True
    if mark_of(task) is None:
        # Tasks that batchyard did not add are never deleted.
        return False
    with ignoring("JobCompleted", "JobBeingTerminated"):
        replace_with_itself(batch, job_id, task)
        return True
    return False


def was_refused(task: Body) -> bool:
    """Tells whether storage or a registry may have refused a failed task's download, upload or image."""
    code = task["executionInfo"].get("failureInfo", {}).get("code", "")
    # Batch may report a refused upload or image by one of these two general codes, which do not mention access.
    return "AccessDenied" in code or code in ("FileUploadMiscError", "ContainerInvalidImage")


DELETION_FIELDS = "id,state,dependsOn,exitConditions"


def delete_task(batch: Batch, job_id: str, task: Body) -> None:
    """Deletes a task that has been read with `DELETION_FIELDS`.

    Batch's scheduler goes on trying a queued task for up to ten minutes after its deletion, and holds up others.
    Terminating it first prevents that, and is done unless the task has dependencies, or exit conditions to set off.
    """
    resource = path("jobs", job_id, "tasks", task["id"])
    if task["state"].lower() == "active" and not task.get("exitConditions") and not task.get("dependsOn"):
        batch.post_if_allowed(f"{resource}/terminate")
    batch.send("DELETE", resource)


def subtasks(batch: Batch, job_id: str, task_id: str) -> Iterator[Body]:
    """Lists the parts of a multi-instance task, which has one on every node but its first."""
    return batch.list(path("jobs", job_id, "tasks", task_id, "subtasksinfo"))


def is_accepted(task: Body) -> bool:
    """Tells whether a failed task's exit conditions, which batchyard makes from `onExit`, let its dependents run."""
    options = _exit_options(task.get("exitConditions") or {}, task["executionInfo"])
    return str(options.get("dependencyAction")).lower() == "satisfy"


def _exit_options(conditions: Body, info: Body) -> Body:
    """Returns the options that Batch applies to a failure. A rule for the exit code wins over one for an upload."""
    code = info.get("exitCode")
    for rule in conditions.get("exitCodes") or []:
        if rule["code"] == code:
            return dict(rule["exitOptions"])
    for span in conditions.get("exitCodeRanges") or []:
        if code is not None and span["start"] <= code <= span["end"]:
            return dict(span["exitOptions"])
    failure = (info.get("failureInfo") or {}).get("code") or ""
    if failure.startswith("FileUpload") and "fileUploadError" in conditions:
        return dict(conditions["fileUploadError"])
    # A task that failed before its command could start has no exit code.
    if code is None and "preProcessingError" in conditions:
        return dict(conditions["preProcessingError"])
    return dict(conditions.get("default") or {})


def describe_failure(batch: Batch, job_id: str, task: Body, secrets: Sequence[str]) -> str:
    """Says why a task failed, with the end of its output, in words that can follow the task's name."""
    info = task["executionInfo"]
    ending = f" with exit code {info['exitCode']}" if info.get("exitCode") is not None else ""
    output = quoted_output(batch, path("jobs", job_id, "tasks", task["id"], "files"), secrets)
    # A user's command may exit with the same code, so the message must be there too.
    if info.get("exitCode") == MISSING_FILE_STATUS and MISSING_FILE in output:
        return f"did not write its expected output.\n{output}"
    lines = [f"failed{ending}.", f"    {describe_error(info.get('failureInfo'))}", output]
    for subtask in subtasks(batch, job_id, task["id"]):
        # Batch ends every other part with `TaskEnded` when one fails, so the cause is the part with another code.
        if (subtask.get("failureInfo") or {}).get("code", "TaskEnded") != "TaskEnded":
            node = subtask["nodeInfo"]
            files = path("pools", node["poolId"], "nodes", node["nodeId"], "files")
            lines.append(f"    On {node['nodeId']}: {describe_error(subtask['failureInfo'])}")
            lines.append(quoted_output(batch, files, secrets, node["taskRootDirectory"].replace("\\", "/")))
            break
    return "\n".join(lines)
