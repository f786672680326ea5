"""What an operator does to a job, task or node. Doing it twice is no error."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from batchyard.dataplane.jobs.any_job import ENDED
from batchyard.dataplane.jobs.resubmission import finish_replacements
from batchyard.dataplane.jobs.tasks import DELETION_FIELDS, FAILED, delete_task, reactivate, subtasks
from batchyard.dataplane.pools.node_faults import advice_for
from batchyard.dataplane.pools.pool_state import FAULTY, MAX_NODES_A_CALL, USABLE, FaultyNode, observe
from batchyard.dataplane.pools.scale import PAUSE_MARK, Scale, pause_formula, set_scale
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.concurrency import concurrently
from batchyard.dataplane.transport.service import ServiceError, ignoring
from batchyard.dataplane.transport.waiting import polls, wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body, iso_duration
from batchyard.spec.times import format_duration

_GONE = "deleted"


class _Outcome(NamedTuple):
    """The state in which an action leaves a job, and the one that the job passes through on its way there."""

    final_state: str
    passing_state: str


_OUTCOMES = {
    "disable": _Outcome("disabled", "disabling"),
    "enable": _Outcome("active", "enabling"),
    "terminate": _Outcome("completed", "terminating"),
    "delete": _Outcome(_GONE, "deleting"),
}
_LEAST_RESIZE_TIMEOUT = timedelta(minutes=15)
"""Batch gives up a removal at its resize timeout. So a removal gets at least this long, however short the wait."""
_SUBTASK_TIMEOUT = timedelta(minutes=5)


def job_state(batch: Batch, job_id: str) -> str:
    """Returns the job's state in lower case, or `deleted` if there is no such job."""
    job = batch.find(path("jobs", job_id), "state")
    if job is None:
        return _GONE
    return str(job["state"]).lower()


def act_on_job(batch: Batch, job_id: str, action: str, body: Body | None = None) -> None:
    """Asks Batch to disable, enable, terminate or delete a job. One that is already so, or on its way, is fine."""
    try:
        if action == "delete":
            batch.send("DELETE", path("jobs", job_id))
        else:
            batch.send("POST", path("jobs", job_id, action), body)
    except ServiceError as error:
        if error.status not in (404, 409):
            raise
        state = job_state(batch, job_id)
        outcome = _OUTCOMES[action]
        if state not in (outcome.final_state, outcome.passing_state):
            raise BatchyardError(f"The job {job_id} is {state}, so Batch cannot {action} it.") from None


def await_action(batch: Batch, job_id: str, action: str, timeout: timedelta) -> None:
    """Waits until Batch has finished what `act_on_job` began."""
    passing_state = _OUTCOMES[action].passing_state
    if not wait_until(lambda: job_state(batch, job_id) != passing_state, timeout):
        raise BatchyardError(f"The job {job_id} is still {passing_state} after {format_duration(timeout)}.")


def retry_failed_tasks(batch: Batch, job_id: str) -> int:
    """Queues the job's failed tasks again, and returns their number.

    An interrupted retry may have deleted a task without adding it again. Such tasks are restored, and counted too.
    """
    # The list is read whole first, since reactivating takes tasks out of it while it is being paged.
    failed = [task["id"] for task in batch.list(path("jobs", job_id, "tasks"), select="id", where=FAILED)]
    if failed:
        _require_open(batch, job_id)
    refused = []

    def retry(task_id: str) -> None:
        if not reactivate(batch, job_id, task_id):
            refused.append(task_id)

    concurrently(retry, failed)
    queued = len(failed) - len(refused) + finish_replacements(batch, job_id)
    if refused:
        raise BatchyardError(
            f"Batch did not run {len(refused):,} failed task(s) of {job_id} again, such as {min(refused)}. "
            f"{queued:,} were queued again. It refuses once the job has ended, and for a task that exited with 0 and "
            "failed only in its upload. Delete such a task, and add it again."
        )
    return queued


def _require_open(batch: Batch, job_id: str) -> None:
    state = job_state(batch, job_id)
    if state in ENDED:
        raise BatchyardError(
            f"The job {job_id} is {state}, and Batch runs nothing more in it. "
            "Its tasks can be copied to a new job only if batchyard made it, and no schedule did. "
            "Submit its work again in the way that it came."
        )


def end_task(batch: Batch, job_id: str, task: Body, *, delete: bool) -> Body:
    """Terminates or deletes a task, and returns it as it was last seen.

    Batch ends a multi-instance task on its other nodes only later, so that is waited for, even before a deletion.
    It is no error if the task is gone, or if it or its job has ended already.
    """
    resource = path("jobs", job_id, "tasks", task["id"])
    is_multi_instance = bool(task.get("multiInstanceSettings"))
    with ignoring("TaskNotFound"):
        if is_multi_instance or not delete:
            with ignoring("TaskCompleted", "JobCompleted", "JobBeingTerminated"):
                batch.send("POST", f"{resource}/terminate")
        if is_multi_instance and not wait_until(
            lambda: _has_left_its_nodes(batch, job_id, task["id"]), _SUBTASK_TIMEOUT
        ):
            raise BatchyardError(f"The task {task['id']} still runs on some of its nodes. Reboot those, or try again.")
        if delete:
            # The task may have started or succeeded since it was listed, and nothing of it can be read once it is gone.
            task = {**task, **batch.get(resource, f"{DELETION_FIELDS},executionInfo")}
            delete_task(batch, job_id, task)
    return task


def _has_left_its_nodes(batch: Batch, job_id: str, task_id: str) -> bool:
    return all(subtask["state"].lower() == "completed" for subtask in subtasks(batch, job_id, task_id))


def reboot_node(batch: Batch, pool_id: str, node_id: str, task_option: str) -> str | None:
    """Starts a reboot. Returns the time of the node's last boot, by which `await_reboot` can tell the next.

    :param task_option: Batch's word for what becomes of the node's running tasks, such as `requeue`.
    """
    resource = path("pools", pool_id, "nodes", node_id)
    booted: str | None = batch.get(resource, "lastBootTime").get("lastBootTime")
    with ignoring("NodeBeingRebooted"):
        batch.send("POST", f"{resource}/reboot", {"nodeRebootOption": task_option})
    return booted


def await_reboot(batch: Batch, pool_id: str, boots: Mapping[str, str | None], timeout: timedelta) -> None:
    """Waits until the nodes are back, and raises if one comes back faulty. `boots` has what `reboot_node` returned."""
    pending = dict(boots)
    for _ in polls(timeout):
        for node_id, booted in list(pending.items()):
            node = batch.get(path("pools", pool_id, "nodes", node_id), "id,state,lastBootTime,startTaskInfo,errors")
            if node.get("lastBootTime") == booted:
                # Batch still shows the state from before the reboot.
                continue
            state = node["state"].lower()
            if state in FAULTY:
                fault = FaultyNode.read(node)
                advice = advice_for(fault.description, fault.exit_code)
                raise BatchyardError(f"{node_id} came back {state}. {fault.description}\n{advice}".strip())
            # A node that is offline has booted, and only has its scheduling of tasks switched off.
            if state in (*USABLE, "offline"):
                del pending[node_id]
        if not pending:
            return
    raise BatchyardError(
        f"{len(pending)} node(s) are not back after {format_duration(timeout)}. Raise {batch.option_names.timeout}."
    )


def remove_nodes(
    batch: Batch, pool_id: str, node_ids: Sequence[str], task_option: str, timeout: timedelta, *, wait: bool
) -> None:
    """Removes nodes from a pool. `task_option` is as for `reboot_node`.

    A pool's formula has to be off meanwhile. To switch it on again, this waits for the nodes whatever `wait` says.
    """
    pool = batch.get(path("pools", pool_id), "enableAutoScale,autoScaleFormula,autoScaleEvaluationInterval")
    if not pool.get("enableAutoScale"):
        _remove_nodes(batch, pool_id, node_ids, task_option, timeout, wait=wait)
        return
    if PAUSE_MARK in pool["autoScaleFormula"]:
        raise BatchyardError(
            f"An interrupted command has left {pool_id} with a formula that holds its size. "
            "Run `pulumi up --refresh` to put its own formula back, and then remove the nodes."
        )
    try:
        pause_formula(batch, pool_id)
        _remove_nodes(batch, pool_id, node_ids, task_option, timeout, wait=True)
    finally:
        set_scale(
            batch, pool_id, Scale(formula=pool["autoScaleFormula"], duration=pool.get("autoScaleEvaluationInterval"))
        )


def _is_steady(batch: Batch, pool_id: str) -> bool:
    pool = observe(batch, pool_id)
    return pool is not None and pool.steady


def _remove_nodes(
    batch: Batch, pool_id: str, node_ids: Sequence[str], task_option: str, timeout: timedelta, *, wait: bool
) -> None:
    """Removes nodes from a pool whose formula is off.

    Batch takes a hundred at a time, and only from a pool that is not resizing. With `wait`, this returns when the nodes
    have gone. Without it, this returns as soon as Batch has accepted the removal of the last of them.
    """
    for _ in polls(timeout):
        listed = batch.list(path("pools", pool_id, "nodes"), select="id,state")
        states = {node["id"]: node["state"].lower() for node in listed if node["id"] in node_ids}
        still_to_remove = [node_id for node_id, state in states.items() if state != "leavingpool"]
        if not states or (not wait and not still_to_remove):
            return
        if still_to_remove and _is_steady(batch, pool_id):
            body = {
                "nodeList": still_to_remove[:MAX_NODES_A_CALL],
                "nodeDeallocationOption": task_option,
                "resizeTimeout": iso_duration(max(timeout, _LEAST_RESIZE_TIMEOUT)),
            }
            is_accepted = batch.post_if_allowed(path("pools", pool_id, "removenodes"), body)
            if is_accepted and not wait and len(still_to_remove) <= MAX_NODES_A_CALL:
                return
        else:
            batch.progress(f"waiting for {pool_id} to finish resizing")
    raise BatchyardError(f"{len(states)} node(s) are still in {pool_id} after {format_duration(timeout)}.")
