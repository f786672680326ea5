"""Says which queued tasks a roll to nodes with fewer task slots would leave unable to start."""

from collections.abc import Collection
from dataclasses import dataclass

from batchyard.dataplane.jobs.tasks import TaskCounts, task_counts
from batchyard.dataplane.jobs.wide_tasks import MOST_JOBS_SEARCHED, WideTasks, find_wide_tasks, may_have_wide_tasks
from batchyard.dataplane.pools.drain import moves_with, open_jobs
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.service import ignoring
from batchyard.plan.wire import Body

_MOST_JOBS_NAMED = 5


@dataclass(frozen=True)
class NarrowingRoll:
    """A roll to a pool whose nodes have fewer task slots."""

    name: str
    """The pool's name in the config."""
    old_id: str
    keeps_id: bool
    """The new pool gets the old one's id, so every job of the old pool goes on there, whoever owns it."""
    old_slots: int
    new_slots: int
    owner: str
    """The stack puts this mark in the metadata of its jobs."""
    former_owners: Collection[str] = ()
    """The marks that the stack's jobs may still have from before it was renamed."""

    def warnings(self, batch: Batch) -> list[str]:
        """Returns warnings about the queued tasks that would go to the new pool, unless all are known to fit it."""
        jobs = open_jobs(batch, self.old_id, "id,metadata")
        if not self.keeps_id:
            # Only the stack's own jobs move. The others stay on the old pool, and the roll waits for their tasks.
            jobs = [job for job in jobs if moves_with(job, self.owner, *self.former_owners)]
        searched = jobs[:MOST_JOBS_SEARCHED]
        results = list(in_order(lambda job: self._wide_tasks(batch, job), searched))

        warnings = []
        found = {job["id"]: wide for job, wide in zip(searched, results, strict=True) if wide.count}
        if found:
            warnings.append(self._too_wide(found))
        unsearched = len(jobs) - len(searched)
        # A job that was only partly read, but had wide tasks, is in the first warning already.
        partly_read = sum(not wide.is_complete and not wide.count for wide in results)
        unsure = unsearched + partly_read
        if unsure:
            warnings.append(self.unchecked(f"not all the queued tasks of {unsure:,} job(s) were read"))
        return warnings

    def unchecked(self, reason: str) -> str:
        """Returns the warning for a search that could not be finished."""
        return (
            f"{self._change}, and {reason}. A task that takes more than {self.new_slots} slot(s) would never start. "
            "After the deploy, the stack's status shows any such task."
        )

    @property
    def _change(self) -> str:
        return f"The pool {self.name} rolls from {self.old_slots} to {self.new_slots} task slot(s) a node"

    def _wide_tasks(self, batch: Batch, job: Body) -> WideTasks:
        """Finds the job's queued tasks that need more slots than a new node has. A job that has gone has none."""
        counts = TaskCounts()
        with ignoring("JobNotFound", "JobBeingDeleted"):
            counts = task_counts(batch, job["id"])
        if not may_have_wide_tasks(counts, self.new_slots):
            return WideTasks(self.new_slots)
        # A deploy replaces a declared job's queued tasks with today's, which the rule `task-needs-more-slots` has
        # judged. So only the tasks that other programs added to it count. A deploy replaces no task in the job of a
        # schedule, which is called SCHEDULE:job-N.
        is_declared = moves_with(job, self.owner, *self.former_owners) and ":" not in job["id"]
        return find_wide_tasks(batch, job["id"], self.new_slots, only_outside=is_declared)

    def _too_wide(self, found: dict[str, WideTasks]) -> str:
        jobs = [f"{job_id} has {wide}" for job_id, wide in found.items()]
        listed = "; ".join(jobs[:_MOST_JOBS_NAMED])
        if len(jobs) > _MOST_JOBS_NAMED:
            listed += f"; and {len(jobs) - _MOST_JOBS_NAMED:,} more job(s)"
        widest = max(wide.widest_slots for wide in found.values())
        return (
            f"{self._change}, which is too few for tasks that are queued now: {listed}. They would never start. "
            f"Let them run first, or give the pool {widest} slots or more."
        )
