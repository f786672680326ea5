"""A multi-instance task runs its coordination command on all of its nodes, and then its main command on the first."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from batchyard.sandbox.batch.nodes.node import Node
from batchyard.sandbox.batch.wire.outcomes import ended_by_batch, is_success, outcome
from batchyard.sandbox.readings.nodes import COORDINATION_PROCESS
from batchyard.sandbox.world import Json, timestamp

_OUTLIVING_SECONDS = 2
"""Under the reading `outlives`, what a coordination command left running ends this long after the task."""
_PRIMARY_PORT = 6000


class MultiInstanceRun:
    """One run of a task on several nodes. `folder` is the task's directory on each, relative to Batch's root."""

    def __init__(self, body: Json, nodes: Sequence[Node], folder: str) -> None:
        self._body = body
        self._nodes = nodes
        self._primary = nodes[0]
        self._folder = folder
        self.subtasks: list[Json] = [
            {"id": number, "state": "running", "startTime": timestamp(), "nodeInfo": node.summary(folder)}
            for number, node in enumerate(nodes[1:], start=1)
        ]
        """Batch shows a subtask for each node but the primary."""

    async def execute(self, env: Mapping[str, str]) -> Json:
        """Returns the outcome of the main command, or that of the first coordination command that failed."""
        # The subtasks count as ended by Batch, unless the main command runs to its end, with whatever exit code.
        subtask_outcome = ended_by_batch()
        try:
            # Closing this stack ends the processes that the coordination commands have left in the background.
            with contextlib.ExitStack() as lingering:
                failed_outcome = await self._coordinate(env, lingering)
                if failed_outcome:
                    return failed_outcome
                primary = self._primary
                variables = self._variables(primary, env)
                # The main command keeps the files and output of the coordination command, so it is not fresh.
                result = await primary.execute(self._body, self._directory(primary), variables, is_fresh=False)
                subtask_outcome = outcome(0)
                if primary.world.reading(COORDINATION_PROCESS) == "outlives":
                    # The background processes are moved off this stack, so that they end a while after the task.
                    asyncio.get_running_loop().call_later(_OUTLIVING_SECONDS, lingering.pop_all().close)
                return result
        finally:
            self._complete_subtasks(subtask_outcome)

    async def _coordinate(self, env: Mapping[str, str], lingering: contextlib.ExitStack) -> Json | None:
        """Runs the coordination command on all nodes at once. Returns the first outcome that is a failure, if any."""
        settings = self._body["multiInstanceSettings"]
        coordination = {
            **self._body,
            "commandLine": settings["coordinationCommandLine"],
            "resourceFiles": settings.get("commonResourceFiles", []),
        }
        runs = [
            node.execute(coordination, self._directory(node), self._variables(node, env), lingering=lingering)
            for node in self._nodes
        ]
        results = await asyncio.gather(*runs)
        for subtask, result in zip(self.subtasks, results[1:], strict=True):
            if not is_success(result):
                subtask.update(result)
        for result in results:
            if not is_success(result):
                return result
        return None

    def _complete_subtasks(self, default_outcome: Json) -> None:
        for subtask in self.subtasks:
            has_own_outcome = "result" in subtask
            if not has_own_outcome:
                subtask.update(default_outcome)
            subtask["state"] = "completed"

    def _directory(self, node: Node) -> Path:
        return node.machine.batch_root / self._folder

    def _variables(self, node: Node, env: Mapping[str, str]) -> dict[str, str]:
        addresses = [member.address for member in self._nodes]
        # MS-MPI reads this as the number of nodes, followed by each node's address and number of processes.
        ccp_nodes = [str(len(addresses))] + [f"{address} 1" for address in addresses]
        return {
            **env,
            "AZ_BATCH_HOST_LIST": ",".join(addresses),
            "AZ_BATCH_NODE_LIST": ";".join(addresses),
            "AZ_BATCH_MASTER_NODE": f"{self._primary.address}:{_PRIMARY_PORT}",
            "AZ_BATCH_IS_CURRENT_NODE_MASTER": str(node is self._primary).lower(),
            "AZ_BATCH_TASK_SHARED_DIR": node.machine.seen_as(self._directory(node)),
            "CCP_NODES": " ".join(ccp_nodes),
        }
