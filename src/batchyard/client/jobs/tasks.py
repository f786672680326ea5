"""Finds and lists the tasks of a job, and terminates or deletes them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from batchyard.client.errors import NoSuchTask
from batchyard.client.nodes import choose_node, list_nodes
from batchyard.client.workspace import Workspace
from batchyard.dataplane.control import end_task
from batchyard.dataplane.jobs.attempts import Attempts, find_in_whole, list_whole
from batchyard.dataplane.jobs.owed_tasks import OWED_FIELDS, Deletion
from batchyard.dataplane.transport.concurrency import concurrently
from batchyard.dataplane.view_types import TaskView
from batchyard.dataplane.views import TASK_FIELDS, pool_of, task_view
from batchyard.plan.wire import Body

_FIELDS_FOR_ENDING = f"{OWED_FIELDS},multiInstanceSettings"
"""These are the fields of a task that `Deletion` and `end_task` read."""


@dataclass(frozen=True)
class TaskFilter:
    """Selects tasks by their state and by the start of their ids."""

    state: str | None = None
    """This is `queued` or its synonym `active`, `running`, `completed`, `succeeded` or `failed`."""
    prefix: str | None = None
    """Only the tasks whose ids start with this pass."""


class FoundTask(NamedTuple):
    """A task as it was last run."""

    attempt_id: str
    """This is the job in Batch that holds it, which may be a retry."""
    body: Body


def find_task(workspace: Workspace, job: Attempts, task_id: str, fields: str) -> FoundTask:
    """Reads these fields of a task, from the latest attempt that has it. Raises if none has."""
    found = find_in_whole(workspace.batch, job, task_id, fields)
    if found is None:
        raise NoSuchTask(job.name, task_id)
    return FoundTask(*found)


def read_task(workspace: Workspace, job: Attempts, task_id: str) -> TaskView:
    return task_view(find_task(workspace, job, task_id, TASK_FIELDS).body)


def list_tasks(
    workspace: Workspace, job: Attempts, tasks: TaskFilter, *, exit_code: int | None = None, node: str | None = None
) -> Iterator[TaskView]:
    """Yields the tasks as Batch's pages arrive.

    :param node: This is a node's index, or the start of its id. A node that has left its pool has only an id.
    """
    if node and node.isdecimal():
        pool_id = pool_of(job.latest)
        node = choose_node(list_nodes(workspace, pool_id), workspace.pool_name(pool_id), node).id
    for _, task in list_whole(workspace.batch, job, TASK_FIELDS, tasks.state, tasks.prefix, exit_code):
        view = task_view(task)
        if not node or (view["node"] or "").startswith(node):
            yield view


class TaskEnding:
    """Tasks that are about to be terminated or deleted. Nothing happens to them until `run` is called.

    A deploy adds a deleted task of its job again if that task had not succeeded. Batch keeps nothing of a deleted
    task, so such tasks are noted in the job's metadata.
    """

    def __init__(
        self, workspace: Workspace, job: Attempts, task_ids: Sequence[str], tasks: TaskFilter, *, delete: bool
    ) -> None:
        """Chooses the tasks: those that are named, or else those that pass the filter."""
        self._batch = workspace.batch
        self._delete = delete
        if task_ids:
            chosen = [find_task(workspace, job, task_id, _FIELDS_FOR_ENDING) for task_id in dict.fromkeys(task_ids)]
        else:
            listed = list_whole(self._batch, job, _FIELDS_FOR_ENDING, tasks.state, tasks.prefix)
            chosen = [FoundTask(*found) for found in listed]
        if not delete:
            chosen = [task for task in chosen if task.body["state"].lower() != "completed"]
        self._tasks = chosen
        # A deploy knows only the first attempt, whose id is the job's name, so only that one's tasks are noted.
        self._first_attempt_id = job.name
        noted = [task.body for task in self._tasks if delete and task.attempt_id == self._first_attempt_id]
        # When the tasks are only terminated, this gets none of them, and so does nothing.
        self._deletion = Deletion(self._batch, self._first_attempt_id, noted)

    @property
    def task_ids(self) -> list[str]:
        return [task.body["id"] for task in self._tasks]

    @property
    def left_out_of_note(self) -> int:
        """The job's metadata has no room for this many of the tasks, so no deploy will add them again."""
        return self._deletion.debt.left_out

    def run(self, on_ended: Callable[[], None]) -> int:
        """Terminates or deletes the tasks.

        Returns how many of the tasks the next deploy adds again. `on_ended` is called once for each task.
        """
        ended_in_first_attempt = []

        def end(task: FoundTask) -> None:
            last_seen = end_task(self._batch, task.attempt_id, task.body, delete=self._delete)
            if task.attempt_id == self._first_attempt_id:
                ended_in_first_attempt.append(last_seen)
            on_ended()

        self._deletion.begin()
        # Queued tasks must have ended first, or they would start on the nodes that the others set free.
        concurrently(end, [task for task in self._tasks if _is_queued(task)])
        concurrently(end, [task for task in self._tasks if not _is_queued(task)])
        return self._deletion.finish(ended_in_first_attempt)


def _is_queued(task: FoundTask) -> bool:
    return bool(task.body["state"].lower() == "active")
