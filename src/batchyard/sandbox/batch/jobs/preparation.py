"""A job's preparation task runs on each node before its first task there, and its release task at the end."""

import asyncio

from batchyard.sandbox.batch.jobs.job_settings import JobSettings
from batchyard.sandbox.batch.nodes.node import Node
from batchyard.sandbox.world import Json, timestamp

_PREPARATION_INFO = "jobPreparationTaskExecutionInfo"
_RELEASE_INFO = "jobReleaseTaskExecutionInfo"


class Preparations:
    """The runs of one job's preparation and release tasks, by node."""

    def __init__(self, job: JobSettings) -> None:
        self._job = job
        self._runs: dict[Node, asyncio.Task[None]] = {}
        """Each node's latest run. That is of the preparation task, until the release task takes its place."""
        self.statuses: dict[Node, Json] = {}
        """What Batch's API shows of the two tasks on each node."""

    def has_failed_on(self, node: Node) -> bool:
        """Tells whether the preparation task has failed on a node."""
        info = self.statuses.get(node, {}).get(_PREPARATION_INFO, {})
        return bool(info.get("result") == "failure")

    async def prepare(self, node: Node) -> dict[str, str]:
        """Waits until the preparation task has run on a node. Returns the variables that name its folders there.

        The sandbox ignores the task's `waitForSuccess`, and always waits.
        """
        task = self._job.body.get("jobPreparationTask")
        if task is None:
            return {}
        task_id = task.get("id", "jobpreparation")
        if node not in self._runs:
            self.statuses[node] = {"poolId": node.pool.id, "nodeId": node.id, "nodeUrl": node.url}
            self._runs[node] = asyncio.create_task(self._run(node, task, task_id, _PREPARATION_INFO))
            if self._on_restart not in node.restart_listeners:
                node.restart_listeners.append(self._on_restart)
        # Other tasks wait for the same run, so it must go on if the task that waits here is killed.
        await asyncio.shield(self._runs[node])
        directory = node.machine.seen_as(node.machine.batch_root / self._job.folder / task_id)
        return {"AZ_BATCH_JOB_PREP_DIR": directory, "AZ_BATCH_JOB_PREP_WORKING_DIR": f"{directory}/wd"}

    def _on_restart(self, node: Node) -> None:
        """Forgets a node's preparation if Batch would run it again before the job's next task there."""
        is_reimaged = node.state == "reimaging"
        if node in self._runs and (is_reimaged or self._reruns_after_reboot(node)):
            self._runs.pop(node).cancel()
        if is_reimaged:
            # A reimaged node may take the job's tasks again, and runs no release task unless it is prepared again.
            self.statuses.pop(node, None)

    def _reruns_after_reboot(self, node: Node) -> bool:
        # A preparation that failed keeps the job off the node until the node is reimaged. And once the release task has
        # started, the job has no more tasks to prepare for.
        if self.has_failed_on(node) or _RELEASE_INFO in self.statuses[node]:
            return False
        if not self._runs[node].done():
            # The reboot has cut the preparation short.
            return True
        return bool(self._job.body["jobPreparationTask"].get("rerunOnNodeRebootAfterSuccess", True))

    def start_release_tasks(self) -> None:
        """Starts the release task, once on each node that started the preparation task and is still in its pool."""
        task = self._job.body.get("jobReleaseTask")
        if not task:
            return
        task_id = task.get("id", "jobrelease")
        for node, status in self.statuses.items():
            if not node.is_removed and _RELEASE_INFO not in status:
                if node in self._runs:
                    self._runs[node].cancel()
                self._runs[node] = asyncio.create_task(self._run(node, task, task_id, _RELEASE_INFO))

    async def _run(self, node: Node, task: Json, task_id: str, info_key: str) -> None:
        folder = f"{self._job.folder}/{task_id}"
        info = {"state": "running", "startTime": timestamp(), "taskRootDirectory": folder}
        self.statuses[node][info_key] = info
        result = await node.execute(task, node.machine.batch_root / folder, self._job.variables_for(task_id))
        info.update(result, state="completed")
