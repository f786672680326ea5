"""A job's preparation and release tasks, once on each node."""

import asyncio
from typing import TYPE_CHECKING

from batchyard.sandbox.batch.node import Node
from batchyard.sandbox.world import Json, timestamp

if TYPE_CHECKING:
    from batchyard.sandbox.batch.job import Job


class Preparations:
    def __init__(self, job: "Job") -> None:
        self._job = job
        self._runs: dict[Node, asyncio.Task[None]] = {}
        self.statuses: dict[Node, Json] = {}

    def has_failed_on(self, node: Node) -> bool:
        return bool(self.statuses.get(node, {}).get("jobPreparationTaskExecutionInfo", {}).get("result") == "failure")

    async def ensure(self, node: Node) -> dict[str, str]:
        """Returns the variables that the job's tasks get there."""
        if (task := self._job.body.get("jobPreparationTask")) is None:
            return {}
        if node not in self._runs:
            self.statuses[node] = {"poolId": node.pool.id, "nodeId": node.id, "nodeUrl": node.url}
            self._runs[node] = asyncio.create_task(
                self._run(node, task, "jobPreparationTaskExecutionInfo", "jobpreparation")
            )
        await asyncio.shield(self._runs[node])
        directory = node.machine.seen_as(node.machine.batch_root / self._directory(task, "jobpreparation"))
        return {"AZ_BATCH_JOB_PREP_DIR": directory, "AZ_BATCH_JOB_PREP_WORKING_DIR": f"{directory}/wd"}

    def release(self) -> None:
        task = self._job.body.get("jobReleaseTask")
        for node, status in self.statuses.items():
            if task and node.id in node.pool.nodes and "jobReleaseTaskExecutionInfo" not in status:
                self._runs[node].cancel()
                self._runs[node] = asyncio.create_task(
                    self._run(node, task, "jobReleaseTaskExecutionInfo", "jobrelease")
                )

    def _directory(self, task: Json, default_id: str) -> str:
        return f"{self._job.folder}/{task.get('id', default_id)}"

    async def _run(self, node: Node, task: Json, key: str, default_id: str) -> None:
        directory = self._directory(task, default_id)
        info = self.statuses[node][key] = {"state": "running", "startTime": timestamp(), "taskRootDirectory": directory}
        env = {**self._job.environment, "AZ_BATCH_TASK_ID": task.get("id", default_id)}
        info.update(await node.execute(task, node.machine.batch_root / directory, env), state="completed")
