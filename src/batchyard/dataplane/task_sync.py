"""Brings a job's tasks in line with their declaration, and reruns nothing that is unchanged."""

from batchyard.dataplane.client import Batch, path
from batchyard.dataplane.service import ignoring
from batchyard.dataplane.submit import concurrently, submit
from batchyard.errors import BatchyardError
from batchyard.plan.task_host import TaskHost
from batchyard.plan.tasks import plan_tasks, version_of
from batchyard.spec import JobSpec

_STARTED = ("preparing", "running")


def sync_tasks(batch: Batch, job_id: str, spec: JobSpec, host: TaskHost, *, job_has_ended: bool) -> None:
    """Tasks that batchyard did not add are never touched."""
    tasks = batch.list(path("jobs", job_id, "tasks"), select="id,state,displayName")
    present = {task["id"].lower(): (version_of(task), task["state"].lower()) for task in tasks}
    current, missing = set(), 0
    for task in plan_tasks(spec, host) if present or job_has_ended else ():
        task_id = task["id"].lower()
        if task_id in present and present[task_id][0] is None:
            raise BatchyardError(f"Someone else added a task {task['id']} to the job {job_id}. Rename yours.")
        if task_id in present and present[task_id][0] == version_of(task):
            current.add(task_id)
        else:
            missing += 1
    if job_has_ended:
        if missing:
            raise BatchyardError(
                f"The job {job_id} has ended, so {missing} new or changed task(s) cannot run in it. "
                "Declare them in a job with another name."
            )
        return

    stale = {task_id: state for task_id, (version, state) in present.items() if version and task_id not in current}
    if running := [task_id for task_id, state in stale.items() if state in _STARTED]:
        raise _would_kill(job_id, running)

    def delete(task_id: str) -> None:
        resource = path("jobs", job_id, "tasks", task_id)
        with ignoring("TaskNotFound"):
            if stale[task_id] == "active" and batch.get(resource, "state")["state"].lower() in _STARTED:
                raise _would_kill(job_id, [task_id])
            batch.send("DELETE", resource)

    concurrently(delete, stale)
    submit(batch, job_id, (task for task in plan_tasks(spec, host) if task["id"].lower() not in current))


def _would_kill(job_id: str, task_ids: list[str]) -> BatchyardError:
    return BatchyardError(
        f"This change to the job {job_id} would kill {len(task_ids)} running task(s), such as {task_ids[0]}. "
        "Run `pulumi up` again when they have finished."
    )
