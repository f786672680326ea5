"""What a job has come to, once nothing more of it can run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from batchyard.dataplane.jobs.attempts import Attempts, list_whole
from batchyard.dataplane.jobs.tasks import is_accepted
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.view_types import TaskView
from batchyard.dataplane.views import TASK_FIELDS, task_view
from batchyard.plan.job.tasks import GATE_PREFIX
from batchyard.plan.wire import Body


@dataclass(frozen=True)
class Outcome:
    """How the tasks of a job have ended, over all its attempts."""

    succeeded: int
    failed: Sequence[TaskView]
    blocked: Sequence[TaskView]
    """These have not run, because a task that they wait for has failed or the job was ended."""
    accepted: int
    """This many of the failed tasks had an exit code that an `onExit` rule accepts."""

    @property
    def ok(self) -> bool:
        """Tells whether every task has run, and has either succeeded or failed in a way that is accepted."""
        return not self.blocked and len(self.failed) == self.accepted

    def __str__(self) -> str:
        """Returns a line such as `493 succeeded, 7 failed, 1 blocked`."""
        failed = f"{len(self.failed):,} failed"
        if self.accepted:
            failed += f" ({self.accepted:,} accepted by onExit)"
        return f"{self.succeeded:,} succeeded, {failed}, {len(self.blocked):,} blocked"


def read_outcome(batch: Batch, attempts: Attempts) -> Outcome:
    """Reads a job's outcome. It lists the tasks, since Batch's own counts lag.

    Nothing more of the job must be able to run, since every task that is still queued is counted as blocked.
    """
    failed = list(users_tasks(batch, attempts, f"{TASK_FIELDS},exitConditions", "failed"))
    return Outcome(
        succeeded=sum(1 for _ in users_tasks(batch, attempts, "id", "succeeded")),
        failed=[task_view(task) for task in failed],
        blocked=[task_view(task) for task in users_tasks(batch, attempts, TASK_FIELDS, "queued")],
        accepted=len([task for task in failed if is_accepted(task)]),
    )


def users_tasks(batch: Batch, attempts: Attempts, fields: str, state: str) -> Iterator[Body]:
    """Yields the user's own tasks that are in one state, and not those that batchyard adds for its own purposes.

    :param fields: The fields to read of each task, with commas between them. They must include `id`.
    :param state: A state as `list_tasks` takes it, such as `queued`, `succeeded` or `failed`.
    """
    for _, task in list_whole(batch, attempts, fields, state):
        if not task["id"].startswith(GATE_PREFIX):
            yield task
