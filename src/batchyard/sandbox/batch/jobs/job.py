"""A job has a state, and a queue of those of its tasks that wait for nothing but a node."""

import asyncio
from collections import defaultdict, deque
from typing import Any, Protocol

from batchyard.sandbox.batch.jobs.job_settings import JobSettings
from batchyard.sandbox.batch.jobs.preparation import Preparations
from batchyard.sandbox.batch.jobs.task import Task
from batchyard.sandbox.batch.wire.bodies import checked_fields, checked_id, checked_option, checked_seconds, seconds_of
from batchyard.sandbox.batch.wire.defaults import with_defaults
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_property, wrong_state
from batchyard.sandbox.batch.wire.stateful import Stateful
from batchyard.sandbox.readings.nodes import DELETED_TASK_ID
from batchyard.sandbox.world import Json, World, timestamp

CHANGEABLE_FIELDS = ("priority", "constraints", "metadata", "onAllTasksComplete", "poolInfo", "maxParallelTasks")
_FIXED_FIELDS = (
    "displayName",
    "usesTaskDependencies",
    "commonEnvironmentSettings",
    "onTaskFailure",
    "jobPreparationTask",
    "jobReleaseTask",
    "jobManagerTask",
)
SPECIFICATION_FIELDS = (*CHANGEABLE_FIELDS, *_FIXED_FIELDS)
"""These are all the fields of a new job but its id, and so also those of a schedule's `jobSpecification`."""
_ERROR_BY_CLOSED_STATE = {
    "completed": "JobCompleted",
    "terminating": "JobBeingTerminated",
    "deleting": "JobBeingDeleted",
}
_NO_PARALLEL_LIMIT = -1
_MAX_PRIORITY = 1000
_TRANSITION_SECONDS = 0.05
_ID_RESERVED_SECONDS = 0.3


class AccountOfJob(Protocol):
    """This is what a job needs from its Batch account."""

    world: World
    url: str

    def wake_scheduler(self) -> None: ...

    def forget_job(self, job_id: str) -> None: ...


class Job(Stateful):
    """A Batch job, with its tasks."""

    def __init__(self, account: AccountOfJob, body: Any, number_in_schedule: int | None = None) -> None:
        """Makes a job from the body of a request.

        For a schedule's job, `body` has the id of the schedule. Batch names its jobs `ID:job-1` and so on.
        """
        super().__init__("active")
        body = checked_fields(body, required=("id", "poolInfo"), optional=SPECIFICATION_FIELDS)
        # This is the job's folder on a node. As in Batch, it ends in `job-1` for a job that has no schedule.
        folder = f"workitems/{checked_id(body['id'])}/job-{number_in_schedule or 1}"
        if number_in_schedule:
            body["id"] += f":job-{number_in_schedule}"
        if "jobReleaseTask" in body and "jobPreparationTask" not in body:
            raise invalid_property("jobReleaseTask", "", "A release task needs a preparation task.")

        self._account = account
        self.id: str = body["id"]
        # The manager task is checked against these settings. `_apply` adds the rest of the body after it.
        initial_body = {
            "priority": 0,
            "usesTaskDependencies": False,
            "onAllTasksComplete": "noaction",
            "onTaskFailure": body.get("onTaskFailure", "noaction"),
        }
        self.settings = JobSettings(self.id, f"{account.url}/jobs/{self.id}", folder, initial_body)
        self.preparations = Preparations(self.settings)

        # Batch compares task ids without regard to case, so every id that is a key or a member here is in lower case.
        self.tasks: dict[str, Task] = {}
        self.running: set[Task] = set()
        self.queue: deque[Task] = deque()
        self._dependents_by_id: defaultdict[str, list[Task]] = defaultdict(list)
        self._satisfied_ids: set[str] = set()
        """The ids of the tasks that no longer hold up their dependents.

        Batch counts an id as satisfied for good, even after its task has been deleted or added again.
        """
        self._just_deleted_ids: set[str] = set()
        """The ids of tasks that were deleted a moment ago, which Batch may still refuse as taken."""

        self._end_info: Json = {}
        self._start_time = asyncio.get_running_loop().time()
        self._time_limit: asyncio.TimerHandle | None = None
        self._task_that_ends_job: Task | None = None
        # The manager comes before the other settings, since an empty job that ends with its tasks would end at once.
        if body.get("jobManagerTask"):
            self._add_manager(body["jobManagerTask"])
        self._apply(body)

    def _add_manager(self, manager: Json) -> None:
        body = dict(manager)
        ends_job = body.pop("killJobOnCompletion", True)
        # The sandbox accepts `runExclusive` but does not model it: the node stays open to other tasks.
        body.pop("runExclusive", None)
        task = self.add_task(body)
        if ends_job:
            self._task_that_ends_job = task

    def require_open(self) -> None:
        if self.state in _ERROR_BY_CLOSED_STATE:
            raise BatchError(409, _ERROR_BY_CLOSED_STATE[self.state], f"The specified job is {self.state}.")

    def update(self, changes: Json) -> None:
        self.require_open()
        changes_pool = "poolInfo" in changes and changes["poolInfo"] != self.settings.body["poolInfo"]
        if changes_pool and self.state != "disabled":
            raise wrong_state(self.state)
        switches_off = str(changes.get("onAllTasksComplete")).lower() == "noaction"
        if self.settings.ends_when_tasks_complete and switches_off:
            raise invalid_property("onAllTasksComplete", "noaction", "It cannot be switched off again.")
        self._apply(changes)

    def _apply(self, changes: Json) -> None:
        """Checks and stores changed settings, and sets the timer of the time limit, which counts from the start."""
        self.settings.body = _checked_body({**self.settings.body, **changes})
        if self._time_limit:
            self._time_limit.cancel()
        limit_seconds = seconds_of(self.settings.constraints["maxWallClockTime"])
        if limit_seconds:
            deadline = self._start_time + limit_seconds
            self._time_limit = asyncio.get_running_loop().call_at(deadline, self.terminate, "MaxWallClockTimeExpiry")
        self.touch()
        self._react_to_change()

    def add_task(self, body: Any) -> Task:
        task = Task(self, body)
        key = task.id.lower()
        if key in self.tasks or key in self._just_deleted_ids:
            raise BatchError(409, "TaskExists", "The specified task already exists.")
        self.tasks[key] = task
        task.awaited_ids = task.awaited_ids - self._satisfied_ids
        for awaited_id in task.awaited_ids:
            self._dependents_by_id[awaited_id].append(task)
        self.queue_if_ready(task)
        return task

    def delete_task(self, task: Task) -> None:
        key = task.id.lower()
        task.leave_nodes()
        task.enter("deleted")
        del self.tasks[key]
        # Azure does not document whether a deleted task's id is free at once, so the sandbox can act either way.
        if self._account.world.reading(DELETED_TASK_ID) == "taken":
            self._just_deleted_ids.add(key)
            asyncio.get_running_loop().call_later(_ID_RESERVED_SECONDS, self._just_deleted_ids.discard, key)
        self._react_to_change()

    def queue_if_ready(self, task: Task) -> None:
        if not task.awaited_ids:
            self.queue.append(task)
        self._react_to_change()

    def on_task_completed(self, task: Task) -> None:
        if task.satisfies_dependents:
            self._release_dependents(task.id.lower())
        if task is self._task_that_ends_job:
            self.terminate("JMComplete")
        if self.settings.acts_on_task_failure and not task.has_succeeded and self.state == "active":
            action = str(task.exit_options.get("jobAction") or "terminate").lower()
            if action == "terminate":
                self.terminate("TaskFailed")
            # The only other action is `disable`.
            elif action != "none":
                self.disable("requeue")
        self._react_to_change()

    def _release_dependents(self, task_id: str) -> None:
        self._satisfied_ids.add(task_id)
        for dependent in self._dependents_by_id.pop(task_id, []):
            dependent.awaited_ids.discard(task_id)
            self.queue_if_ready(dependent)

    def disable(self, task_option: str) -> None:
        """Disables the job. `task_option` says what happens to the running tasks: `requeue`, `terminate` or `wait`."""
        self.require_open()
        if self.state == "enabling":
            raise wrong_state(self.state)
        if self.state != "disabled":
            self.enter("disabling")
        for task in list(self.running):
            if task_option == "requeue":
                task.requeue()
            elif task_option == "terminate":
                task.terminate()
        self._react_to_change()

    def enable(self) -> None:
        self.require_open()
        if self.state != "disabled":
            raise wrong_state(self.state)
        self._pass_through("enabling", "active")

    def terminate(self, reason: str) -> None:
        """Ends the job and its running tasks. As on Azure, its queued tasks stay `active` for good."""
        if self.state in _ERROR_BY_CLOSED_STATE or self.state == "deleted":
            return
        self._end_info = {"endTime": timestamp(), "terminateReason": reason}
        self._pass_through("terminating", "completed")
        for task in list(self.running):
            task.terminate()
        self.preparations.start_release_tasks()

    def delete(self) -> None:
        self._pass_through("deleting", "deleted")
        for task in list(self.running):
            task.leave_nodes()
        self.preparations.start_release_tasks()

    def _pass_through(self, passing_state: str, final_state: str) -> None:
        """Shows a state such as `enabling` for a moment, so that a client which does not wait for it is caught out."""
        self.enter(passing_state)
        asyncio.get_running_loop().call_later(_TRANSITION_SECONDS, self._finish_transition, passing_state, final_state)

    def _finish_transition(self, passing_state: str, final_state: str) -> None:
        # Another request may have moved the job on meanwhile.
        if self.state != passing_state:
            return
        self.enter(final_state)
        if final_state == "deleted":
            self._account.forget_job(self.id)
        self._react_to_change()

    def _react_to_change(self) -> None:
        """Moves the job on if it was waiting for its tasks, and has the scheduler look at its queue."""
        if self.state == "disabling" and not self.running:
            self._pass_through("disabling", "disabled")
        if self.state == "active" and self.settings.ends_when_tasks_complete and self._are_all_tasks_complete():
            self.terminate("AllTasksComplete")
        self._account.wake_scheduler()

    def _are_all_tasks_complete(self) -> bool:
        """Tells whether every task has completed. For Batch this is also true of a job without tasks."""
        # Looking at the running tasks first saves a walk through all tasks after each one that ends.
        return not self.running and all(task.state == "completed" for task in self.tasks.values())

    def task_counts_view(self) -> Json:
        groups = ("active", "running", "completed", "succeeded", "failed")
        task_counts = dict.fromkeys(groups, 0)
        slot_counts = dict.fromkeys(groups, 0)
        for task in self.tasks.values():
            for group in _groups_that_count(task):
                task_counts[group] += 1
                slot_counts[group] += task.slots
        return {"taskCounts": task_counts, "taskSlotCounts": slot_counts}

    def view(self) -> Json:
        return {
            **with_defaults(self.settings.body),
            **self.common_fields(),
            "url": self.settings.url,
            "constraints": with_defaults(self.settings.constraints),
            "maxParallelTasks": _NO_PARALLEL_LIMIT,
            "allowTaskPreemption": False,
            "executionInfo": {"startTime": self.created, "poolId": self.settings.pool_id, **self._end_info},
        }


def _checked_body(body: Json) -> Json:
    checked_fields(body["poolInfo"], required=("poolId",))
    limits = checked_fields(body.get("constraints", {}), optional=("maxTaskRetryCount", "maxWallClockTime"))
    checked_seconds("maxWallClockTime", limits.get("maxWallClockTime"))
    if body.get("maxParallelTasks", _NO_PARALLEL_LIMIT) != _NO_PARALLEL_LIMIT:
        raise BatchError(400, "UnsupportedProperty", "The sandbox models no limit.", PropertyName="maxParallelTasks")
    if not -_MAX_PRIORITY <= int(body["priority"]) <= _MAX_PRIORITY:
        raise invalid_property("priority", body["priority"], "Priority runs from -1000 to 1000.")
    return {**body, "onAllTasksComplete": checked_option(body, "onAllTasksComplete", "noaction", "terminatejob")}


def _groups_that_count(task: Task) -> list[str]:
    if task.state == "completed":
        return ["completed", "succeeded" if task.has_succeeded else "failed"]
    if task.state == "preparing":
        return ["running"]
    return [task.state]
