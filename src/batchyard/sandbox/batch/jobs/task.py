"""A task waits for its dependencies and for nodes, runs, and is then retried or completed."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from batchyard.sandbox.batch.jobs.job_settings import JobSettings
from batchyard.sandbox.batch.jobs.multi_instance import MultiInstanceRun
from batchyard.sandbox.batch.jobs.preparation import Preparations
from batchyard.sandbox.batch.jobs.task_body import (
    checked_constraints,
    checked_task_body,
    dependency_ids,
    exit_options_of_failure,
)
from batchyard.sandbox.batch.machine.machine import Machine
from batchyard.sandbox.batch.nodes.node import Node
from batchyard.sandbox.batch.nodes.output_files import upload
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.batch.wire.outcomes import ended_by_batch, failure, is_success, outcome
from batchyard.sandbox.batch.wire.stateful import Stateful
from batchyard.sandbox.world import Json, timestamp


class JobOfTask(Protocol):
    """This is what a task needs from its job."""

    settings: JobSettings
    preparations: Preparations
    running: set["Task"]

    def queue_if_ready(self, task: "Task") -> None: ...

    def on_task_completed(self, task: "Task") -> None: ...


class Task(Stateful):
    """A task of a job."""

    def __init__(self, job: JobOfTask, body: Any) -> None:
        super().__init__("active")
        self._job = job
        self.body = checked_task_body(job.settings, body)
        self.id: str = self.body["id"]
        self.url = f"{job.settings.url}/tasks/{self.id}"
        self._folder = f"{job.settings.folder}/{self.id}"
        self.slots = int(self.body.get("requiredSlots", 1))
        self.nodes_needed = int(self.body.get("multiInstanceSettings", {}).get("numberOfInstances", 1))
        self.affinity_id: str | None = self.body.get("affinityInfo", {}).get("affinityId")
        self.awaited_ids = dependency_ids(job.settings, self.body)
        """The ids of the tasks that this one still waits for. It is queued when its job has removed the last."""
        self.execution_info: Json = {"retryCount": 0, "requeueCount": 0}
        self.subtasks: list[Json] = []
        self._nodes: Sequence[Node] = ()
        """These are the nodes of the latest run, with the primary first. They are remembered after the run."""
        self._run: asyncio.Task[None] | None = None
        """This is what `leave_nodes` cancels. A run that ends by itself first sets it to None."""

    def set_constraints(self, constraints: Json) -> None:
        self.body["constraints"] = checked_constraints(self._job.settings, constraints)

    @property
    def is_multi_instance(self) -> bool:
        return "multiInstanceSettings" in self.body

    @property
    def has_succeeded(self) -> bool:
        return self.state == "completed" and is_success(self.execution_info)

    @property
    def exit_options(self) -> Json:
        """Returns the options that say what the task's failure does to its job and to the tasks that depend on it."""
        return exit_options_of_failure(self.body, self.execution_info.get("exitCode"))

    @property
    def satisfies_dependents(self) -> bool:
        if self.has_succeeded:
            return True
        return self.state == "completed" and str(self.exit_options.get("dependencyAction")).lower() == "satisfy"

    @property
    def machine(self) -> Machine:
        """Returns the machine that holds the task's files."""
        if not self._nodes:
            raise BatchError(409, "OperationInvalidForCurrentState", "The task has not run, so it has no files.")
        primary = self._nodes[0]
        if primary.is_removed:
            raise BatchError(409, "TaskFilesUnavailable", "The node that ran the task has been removed.")
        return primary.machine

    @property
    def directory(self) -> Path:
        """A command may have put a link in this place, so whoever reads from it must locate it on the disk first."""
        return self.machine.batch_root / self._folder

    def start(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        # The run begins only at a later turn of the event loop, and the task must not look queued until then.
        self.enter("running")
        self.execution_info["startTime"] = timestamp()
        for node in nodes:
            node.tasks.add(self)
            node.recent_tasks.append(self)
            node.update_state()
        self._job.running.add(self)
        self._run = asyncio.create_task(self._run_once(nodes[0]))

    async def _run_once(self, primary: Node) -> None:
        self.enter("preparing")
        env = self._job.settings.variables_for(self.id)
        for node in self._nodes:
            env |= await self._job.preparations.prepare(node)
        if any(self._job.preparations.has_failed_on(node) for node in self._nodes):
            # The run ends by itself, so it must be neither cancelled nor recorded as killed.
            self._run = None
            self._back_to_queue()
            return

        self.enter("running")
        self._record("task", primary)
        result = await self._execute(primary, env)
        # If the fault script says that commands are only pretended, they have made no files to upload.
        if primary.world.faults.execute:
            result = self._upload_output_files(primary, env, result)
        self._run = None
        self._record("taskEnded", primary, result=result["result"], code=result.get("failureInfo", {}).get("code"))
        primary.tasks_run += 1
        if is_success(result):
            primary.tasks_succeeded += 1
        self._retry_or_complete(result)

    async def _execute(self, primary: Node, env: Mapping[str, str]) -> Json:
        is_container_task = "containerSettings" in self.body
        is_container_pool = "containerConfiguration" in primary.pool.machine_config
        if is_container_task != is_container_pool:
            message = "Every task on a container pool has container settings, and no task on another pool has."
            return outcome(None, failure("ContainerInvalidSettings", message))
        if self.is_multi_instance:
            run = MultiInstanceRun(self.body, self._nodes, self._folder)
            self.subtasks = run.subtasks
            return await run.execute(env)
        return await primary.execute(self.body, self.directory, env)

    def _upload_output_files(self, primary: Node, env: Mapping[str, str], result: Json) -> Json:
        """Returns the task's outcome after the uploads. A failed upload fails a task that had succeeded."""
        disk = primary.machine.disk
        for output in self.body.get("outputFiles", []):
            problem = upload(primary.world, disk, output, self.directory, env, succeeded=is_success(result))
            if problem:
                result = outcome(result.get("exitCode"), result.get("failureInfo", problem))
        return result

    def _retry_or_complete(self, result: Json) -> None:
        """Queues the task again if it may be retried, and otherwise completes it.

        Batch retries only a command that exited with a code other than 0. A limit of -1 is never reached.
        """
        is_out_of_retries = self.execution_info["retryCount"] == int(self.body["constraints"]["maxTaskRetryCount"])
        if result.get("exitCode") and not is_out_of_retries:
            self.execution_info["retryCount"] += 1
            self._back_to_queue()
        else:
            self._complete(result)

    def _record(self, kind: str, node: Node, **details: Any) -> None:
        job_id = self._job.settings.id
        display_name = self.body.get("displayName")
        node.world.record(kind, job=job_id, task=self.id, pool=node.pool.id, displayName=display_name, **details)

    def requeue(self) -> None:
        self.execution_info["requeueCount"] += 1
        self._back_to_queue()

    def terminate(self) -> None:
        self._complete(ended_by_batch())

    def reactivate(self) -> None:
        self.execution_info = {"retryCount": 0, "requeueCount": self.execution_info["requeueCount"]}
        self._back_to_queue()

    def leave_nodes(self) -> None:
        """Frees the task's slots, and kills its command if that still runs."""
        if self._run:
            # A cancelled run stays in `_run`, so a later call must not record the same kill again.
            if self in self._job.running:
                self._record("taskKilled", self._nodes[0])
            self._run.cancel()
        for node in self._nodes:
            node.tasks.discard(self)
            node.update_state()
        self._job.running.discard(self)

    def _back_to_queue(self) -> None:
        self.leave_nodes()
        self.enter("active")
        self._job.queue_if_ready(self)

    def _complete(self, result: Json) -> None:
        self.leave_nodes()
        self.execution_info.update(result)
        self.enter("completed")
        self._job.on_task_completed(self)

    def summary(self) -> Json:
        """Returns the task's entry among a node's `recentTasks`."""
        return {
            "taskUrl": self.url,
            "jobId": self._job.settings.id,
            "taskId": self.id,
            "taskState": self.state,
            "executionInfo": self.execution_info,
        }

    def view(self) -> Json:
        view = {
            **self.body,
            **self.common_fields(),
            "url": self.url,
            "requiredSlots": self.slots,
            "executionInfo": self.execution_info,
        }
        if self._nodes:
            view["nodeInfo"] = self._nodes[0].summary(self._folder)
        elif self.state == "completed":
            # Batch shows an empty object for a task that was terminated before it ran.
            view["nodeInfo"] = {}
        return view
