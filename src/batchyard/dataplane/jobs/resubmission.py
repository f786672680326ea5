"""Adds a task under the id of one that has been deleted."""

from collections.abc import Callable, Collection, Iterable
from datetime import timedelta

from batchyard.dataplane.jobs.submit import submit
from batchyard.dataplane.transport.client import Batch, literal, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import polls, wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.job.tasks import GATE_PREFIX
from batchyard.plan.names import digest
from batchyard.plan.wire import Body

DELETION_TIMEOUT = timedelta(minutes=15)
COPY_PREFIX = f"{GATE_PREFIX}copy-"
"""The id of a task's copy starts like that of a gate task, so what leaves out batchyard's own tasks leaves it out."""

# A display name that ends like this marks a task as batchyard's own. No declared task has the version 0.
_COPY_MARK = " [batchyard 0]"
# A copy depends on this id, which no task has, and so never starts.
_NEVER = "batchyard-job-retry-was-interrupted"
_REQUEST_FIELDS = (
    "id",
    "displayName",
    "commandLine",
    "containerSettings",
    "environmentSettings",
    "resourceFiles",
    "outputFiles",
    "constraints",
    "requiredSlots",
    "applicationPackageReferences",
    "userIdentity",
    "multiInstanceSettings",
    "dependsOn",
    "exitConditions",
)
"""These fields of a task are sent when it is added again. Batch also shows others, such as its state."""


def submit_over_deleted(batch: Batch, job_id: str, tasks: Callable[[], Iterable[Body]]) -> None:
    """Adds tasks whose ids may be those of tasks that Batch is still deleting.

    Batch may answer TaskExists for an id that it no longer lists, so what it lacks afterwards is sent again.

    :param tasks: It is called anew for each attempt, and must give the same tasks each time.
    """
    sent: set[str] = set()

    def tasks_to_send(listed: Collection[str]) -> Iterable[Body]:
        """Yields the tasks that Batch does not list, and notes their ids in `sent`."""
        for task in tasks():
            if task["id"].lower() not in listed:
                sent.add(task["id"].lower())
                yield task

    listed: set[str] = set()
    for _ in polls(DELETION_TIMEOUT):
        submit(batch, job_id, tasks_to_send(listed))
        # If there was no task to send, the job's tasks need not be listed.
        if sent:
            listed = {task["id"].lower() for task in batch.list(path("jobs", job_id, "tasks"), select="id")}
        if sent.issubset(listed):
            return
    raise still_deleting(job_id)


def still_deleting(job_id: str) -> BatchyardError:
    return BatchyardError(f"Batch is still deleting old tasks of {job_id}. Run the command again later.")


def replace_with_itself(batch: Batch, job_id: str, task: Body) -> None:
    """Queues a finished task again by deleting and adding it.

    A copy that can never start is added first. It keeps an `autoComplete` job open meanwhile, and after an interruption
    `finish_replacements` restores the task from it.
    """
    request = request_for(task)
    dependencies = request.get("dependsOn", {})
    copy = {
        **request,
        "id": COPY_PREFIX + digest(task["id"].lower(), 16),
        "displayName": f"{task['id']} {task['displayName']}{_COPY_MARK}",
        "dependsOn": {**dependencies, "taskIds": [*dependencies.get("taskIds", []), _NEVER]},
    }
    _add(batch, job_id, copy)
    resource = path("jobs", job_id, "tasks", task["id"])
    with ignoring("TaskNotFound"):
        batch.send("DELETE", resource)
    if not wait_until(lambda: batch.find(resource, "id") is None, DELETION_TIMEOUT):
        raise still_deleting(job_id)
    _restore(batch, job_id, copy)


def finish_replacements(batch: Batch, job_id: str) -> int:
    """Restores the tasks that an interrupted `replace_with_itself` left out of the job, and returns their number."""
    copies = list(batch.list(path("jobs", job_id, "tasks"), where=f"startswith(id,{literal(COPY_PREFIX)})"))
    restored = 0
    for copy in copies:
        if batch.find(path("jobs", job_id, "tasks", _original(copy)["id"]), "id") is None:
            restored += 1
        _restore(batch, job_id, copy)
    return restored


def _restore(batch: Batch, job_id: str, copy: Body) -> None:
    """Adds the task that a copy was made from, unless the job has it already, and then deletes the copy."""
    _add(batch, job_id, _original(copy))
    with ignoring("TaskNotFound"):
        batch.send("DELETE", path("jobs", job_id, "tasks", copy["id"]))


def _add(batch: Batch, job_id: str, task: Body) -> None:
    """Adds one task, and repeats that until Batch shows it."""
    for _ in polls(DELETION_TIMEOUT):
        submit(batch, job_id, [task])
        if batch.find(path("jobs", job_id, "tasks", task["id"]), "id"):
            return
    raise still_deleting(job_id)


def request_for(task: Body) -> Body:
    """Turns a task, as Batch shows it, into the request that would add it again."""
    return {field: task[field] for field in _REQUEST_FIELDS if task.get(field) is not None}


def _original(copy: Body) -> Body:
    """Returns the task that a copy was made from. The copy's display name holds that task's id and display name."""
    task = request_for(copy)
    task_id, _, display_name = copy["displayName"].removesuffix(_COPY_MARK).partition(" ")
    task["id"] = task_id
    task["displayName"] = display_name
    dependencies = dict(task.pop("dependsOn"))
    dependencies["taskIds"] = [awaited for awaited in dependencies["taskIds"] if awaited != _NEVER]
    if any(dependencies.values()):
        task["dependsOn"] = {key: value for key, value in dependencies.items() if value}
    return task
