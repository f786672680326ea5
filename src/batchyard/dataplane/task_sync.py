"""Brings a job and its tasks in line with their declaration, and reruns nothing that is unchanged."""

from collections.abc import Mapping
from typing import NamedTuple

from batchyard.dataplane.client import path
from batchyard.dataplane.concurrency import concurrently
from batchyard.dataplane.jobs import ENDED, ManagedJob, delete_job, recreating
from batchyard.dataplane.service import ignoring
from batchyard.dataplane.submit import submit
from batchyard.dataplane.waiting import DrainPolicy
from batchyard.errors import BatchyardError
from batchyard.plan.task_body import JobContext
from batchyard.plan.tasks import GATE_PREFIX, idle_body, plan_tasks, version_of
from batchyard.plan.wire import Body
from batchyard.spec import JobSpec

_STARTED = ("preparing", "running")
_HOLD = f"{GATE_PREFIX}hold"


class _Present(NamedTuple):
    version: str | None
    state: str
    nodes: int


def _nodes(task: Body) -> int:
    return int(task["multiInstanceSettings"].get("numberOfInstances", 1)) if task.get("multiInstanceSettings") else 1


def sync_job(job: ManagedJob, spec: JobSpec, context: JobContext, pool_id: str, policy: DrainPolicy) -> bool:
    """Returns whether the job is still open. Tasks that batchyard did not add are never touched."""
    batch, has_ended = job.batch, job.ensure(spec, context, pool_id, policy)["state"] in ENDED
    tasks = batch.list(path("jobs", job.id, "tasks"), select="id,state,displayName,multiInstanceSettings")
    present = {task["id"].lower(): _Present(version_of(task), task["state"].lower(), _nodes(task)) for task in tasks}
    if has_ended:
        present = {task_id: task._replace(state="completed") for task_id, task in present.items()}
    current, missing = _compare(job.id, spec, context, present) if present or has_ended else (set(), spec.size)
    if has_ended and not missing:
        return False
    if has_ended and not spec.recreate:
        raise BatchyardError(
            f"The job {job.id} has ended, so {missing} new or changed task(s) cannot run in it. "
            f"{recreating(job.id, job.how_to_recreate)} to discard it and run every task again, or use another id."
        )
    if has_ended:
        delete_job(batch, job.id)
        job.ensure(spec, context, pool_id, policy)
        present, current = {}, set()

    stale = {task_id: task.state for task_id, task in present.items() if task.version and task_id not in current}
    if not spec.recreate and (running := [task_id for task_id, state in stale.items() if state in _STARTED]):
        raise _would_kill(job, running)
    needs_hold = spec.auto_complete and bool(present and missing)
    if needs_hold:
        # A task that can never start keeps the job from completing while tasks are taken out and put in.
        idle = idle_body(next(iter(spec.tasks.values())), spec, context)
        submit(
            batch,
            job.id,
            [{"id": _HOLD, "displayName": "[batchyard 0]", "dependsOn": {"taskIds": [f"{_HOLD}-open"]}, **idle}],
        )
        stale.pop(_HOLD, None)
    concurrently(
        lambda task_id: _delete(job, task_id, unless_started=stale[task_id] == "active" and not spec.recreate),
        stale,
    )
    if missing:
        submit(batch, job.id, (task for task in plan_tasks(spec, context) if task["id"].lower() not in current))
    if needs_hold:
        _delete(job, _HOLD, unless_started=False)
    if spec.auto_complete:
        job.complete_when_done()
    return True


def _compare(job_id: str, spec: JobSpec, context: JobContext, present: Mapping[str, _Present]) -> tuple[set[str], int]:
    """The ids that Batch has as declared, and the number that it lacks."""
    current, missing = set(), 0
    for task in plan_tasks(spec, context):
        found = present.get(task_id := task["id"].lower())
        if found and found.version is None:
            raise BatchyardError(f"Someone else added a task {task['id']} to the job {job_id}. Rename yours.")
        # A queued task that takes the whole pool follows its size. One that has started is left alone.
        if found and found.version == version_of(task) and (found.state != "active" or found.nodes == _nodes(task)):
            current.add(task_id)
        else:
            missing += 1
    return current, missing


def _delete(job: ManagedJob, task_id: str, *, unless_started: bool) -> None:
    resource = path("jobs", job.id, "tasks", task_id)
    with ignoring("TaskNotFound"):
        if unless_started and job.batch.get(resource, "state")["state"].lower() in _STARTED:
            raise _would_kill(job, [task_id])
        job.batch.send("DELETE", resource)


def _would_kill(job: ManagedJob, task_ids: list[str]) -> BatchyardError:
    return BatchyardError(
        f"This change to the job {job.id} would kill {len(task_ids)} running task(s), such as {task_ids[0]}. "
        f"Run the command again when they have finished. {recreating(job.id, job.how_to_recreate)} to kill them."
    )
