"""Finds queued tasks that take more task slots than a node has.

Batch accepts such a task, reports no error and never starts it. An autoscaled pool even keeps nodes for it.
"""

from dataclasses import dataclass

from batchyard.dataplane.jobs.tasks import TaskCounts
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.plan.job.tasks import mark_of
from batchyard.plan.wire import Body

# Batch cannot filter tasks by their slots, so they must be read. These two limits keep the requests few.
MOST_JOBS_SEARCHED = 100
"""`find_wide_tasks` searches one job. A status or a roll's warning calls it for at most this many jobs."""
MOST_TASKS_READ = 2000
"""`find_wide_tasks` reads at most this many queued tasks of a job."""


@dataclass(frozen=True)
class WideTasks:
    """The queued tasks of one job that do not fit on a node with `node_slots`."""

    node_slots: int
    count: int = 0
    widest_id: str = ""
    widest_slots: int = 0
    is_complete: bool = True
    """If this is false, the job may have more queued tasks than were read, and the count may be too low."""

    def __str__(self) -> str:
        count = f"{self.count:,}" if self.is_complete else f"at least {self.count:,}"
        return f"{count} queued task(s), such as {self.widest_id} with {self.widest_slots} slots"


def may_have_wide_tasks(counts: TaskCounts, node_slots: int) -> bool:
    """Tells from a job's counts alone whether a queued task could be too wide for a node.

    Every task takes at least one slot, and one that is too wide takes at least `node_slots` further ones. So none is
    too wide unless the queued slots outnumber the queued tasks by that much.
    """
    return counts.queued_slots - counts.queued >= node_slots


def find_wide_tasks(batch: Batch, job_id: str, node_slots: int, *, only_outside: bool = False) -> WideTasks:
    """Searches the job's first queued tasks for those that take more slots than a node has.

    A job that has gone, or is being deleted, has none.

    :param only_outside: Count only the tasks that other programs added, and not those that batchyard added.
    """
    tasks: list[Body] = []
    with ignoring("JobNotFound", "JobBeingDeleted"):
        tasks += batch.list(
            path("jobs", job_id, "tasks"),
            select="id,displayName,requiredSlots",
            where=any_of("state", "active"),
            limit=MOST_TASKS_READ,
        )
    is_complete = len(tasks) < MOST_TASKS_READ
    wide = [task for task in tasks if task.get("requiredSlots", 1) > node_slots]
    if only_outside:
        wide = [task for task in wide if mark_of(task) is None]
    if not wide:
        return WideTasks(node_slots, is_complete=is_complete)
    widest = max(wide, key=lambda task: task["requiredSlots"])
    return WideTasks(node_slots, len(wide), widest["id"], widest["requiredSlots"], is_complete)
