"""Deletes many tasks at about one request each, and stops when Batch starts one of them.

Batch cannot delete a task only if it is still queued: a task's ETag stays the same when it starts.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from batchyard.dataplane.jobs.resubmission import DELETION_TIMEOUT, still_deleting
from batchyard.dataplane.jobs.tasks import DELETION_FIELDS, delete_task
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.concurrency import concurrently
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import polls
from batchyard.plan.job.tasks import mark_of
from batchyard.plan.wire import iso_time

_FEW_TASKS = 10
"""Up to this many tasks are each read, terminated and deleted, which takes three requests for each. It is worth that
because Batch's scheduler goes on trying a deleted task unless it was terminated first."""
_TASKS_IN_LAST_GROUP = 10
_TASKS_BETWEEN_LOOKS = 100
_CLOCK_MARGIN = timedelta(seconds=5)


class TaskRemoval:
    """Deletes tasks for one update of a job, and looks out for those that Batch starts meanwhile.

    A "look" is one call of `newly_started`.

    The ids that it takes and returns are in lower case.
    """

    def __init__(self, batch: Batch, job_id: str, listed_after: datetime) -> None:
        """Prepares a removal, and makes no request yet.

        :param listed_after: A time on Batch's clock, from before the job's tasks were listed.
        """
        self._batch = batch
        self._job_id = job_id
        self._tasks = path("jobs", job_id, "tasks")
        self._listed_after = listed_after
        self._newest_change = listed_after
        self.deleted: set[str] = set()

    def newly_started(self) -> dict[str, str]:
        """Returns the state of each task that has left the queue since the last look. It may repeat earlier ones."""
        states = any_of("state", "preparing", "running", "completed")
        where = f"({states}) and stateTransitionTime ge {_since(self._newest_change)}"
        tasks = list(self._batch.list(self._tasks, select="id,state,stateTransitionTime", where=where))
        times = [datetime.fromisoformat(task["stateTransitionTime"]) for task in tasks]
        self._newest_change = max([self._newest_change, *times])
        return {task["id"].lower(): task["state"].lower() for task in tasks}

    def has_new_outside_task(self) -> bool:
        """Tells whether someone else has added a task since the job's tasks were listed."""
        where = f"creationTime ge {_since(self._listed_after)}"
        new_tasks = self._batch.list(self._tasks, select="id,displayName", where=where)
        return any(mark_of(task) is None for task in new_tasks)

    def delete_queued(self, task_ids: Sequence[str], watched: Collection[str]) -> bool:
        """Deletes queued tasks, which are given with the oldest first.

        It stops, and returns False, as soon as a task in `watched` has left the queue.
        """
        if len(task_ids) <= _FEW_TASKS:
            return all(self._delete_unless_watched_and_started(task_id, watched) for task_id in reversed(task_ids))
        for group in _groups_newest_first(task_ids):
            if watched and any(task_id in watched for task_id in self.newly_started()):
                return False
            self.delete(group)
        # These tasks were not terminated first, so Batch's scheduler goes on trying them.
        self._batch.progress(f"job {self._job_id}: Batch may take ten minutes to take deleted tasks off its queue")
        return True

    def delete(self, task_ids: Collection[str]) -> None:
        """Deletes the tasks whatever their state."""
        concurrently(self._delete, task_ids)
        self.deleted.update(task_ids)

    def await_deletion(self) -> None:
        """Waits until Batch lists none of the deleted tasks.

        While Batch has an old task, it answers TaskExists for the new one of that id, which would then be lost.
        """
        if not self.deleted:
            return
        for _ in polls(DELETION_TIMEOUT):
            if not any(task["id"].lower() in self.deleted for task in self._batch.list(self._tasks, select="id")):
                return
        raise still_deleting(self._job_id)

    def _delete(self, task_id: str) -> None:
        with ignoring("TaskNotFound"):
            self._batch.send("DELETE", self._tasks + path(task_id))

    def _delete_unless_watched_and_started(self, task_id: str, watched: Collection[str]) -> bool:
        """Deletes a task, unless it is in `watched` and has left the queue. Returns False in that case."""
        with ignoring("TaskNotFound"):
            task = self._batch.get(self._tasks + path(task_id), DELETION_FIELDS)
            is_queued = task["state"].lower() == "active"
            if task_id in watched and not is_queued:
                return False
            delete_task(self._batch, self._job_id, task)
        self.deleted.add(task_id)
        return True


def _groups_newest_first(oldest_first: Sequence[str]) -> list[Sequence[str]]:
    """Splits tasks into the groups that are deleted between two looks for a started task.

    The oldest tasks are the likeliest to start, so they go last, in a small group that follows a look closely.
    """
    groups = [oldest_first[:_TASKS_IN_LAST_GROUP]]
    for start in range(_TASKS_IN_LAST_GROUP, len(oldest_first), _TASKS_BETWEEN_LOOKS):
        groups.append(oldest_first[start : start + _TASKS_BETWEEN_LOOKS])
    groups.reverse()
    return groups


def _since(time: datetime) -> str:
    """Writes a time for one of Batch's filters, set back a little so that nothing at the boundary is missed."""
    return f"datetime'{iso_time(time - _CLOCK_MARGIN)}'"
