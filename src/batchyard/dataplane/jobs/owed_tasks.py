"""A note in a job's metadata of the declared tasks that were deleted before they had succeeded.

Batch keeps nothing of a deleted task, so without the note a deploy could not tell those from tasks that have run.

Such a task is "owed", because the next deploy adds it again. Together they are the job's "debt". The note is written in
the spans of `batchyard.plan.job.task_spans`.
"""

from collections.abc import Collection, Iterable

from batchyard.dataplane.jobs.any_job import ENDED, mark_job
from batchyard.dataplane.jobs.job_marks import OWED_KEY
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.plan.job.task_spans import Spans, spans_for
from batchyard.plan.job.tasks import GATE_PREFIX, mark_of
from batchyard.plan.wire import OWNER_KEY, SUBMITTED_SUFFIX, Body

OWED_FIELDS = "id,state,displayName,executionInfo"
"""The tasks that are given to a `Deletion` must have been read with these fields."""


class Deletion:
    """Keeps the note up to date while someone deletes tasks.

    `debt` is what this deletion adds to the note, beside the spans that earlier ones left there.
    """

    def __init__(self, batch: Batch, job_id: str, tasks: Collection[Body]) -> None:
        self._batch = batch
        self._job_id = job_id
        self._earlier: list[str] = []
        self.debt = Spans(texts=[], named=0, left_out=0)
        if not tasks:
            return
        job = batch.get(path("jobs", job_id), "state,metadata")
        if _can_be_owed(job):
            self._earlier = spans_of(job)
            self.debt = _debt_for(tasks, self._earlier)

    def begin(self) -> None:
        """Writes the note. Call this before the first task is deleted, so that an interruption loses none."""
        change_debt(self._batch, self._job_id, add=self.debt.texts)

    def finish(self, deleted: Collection[Body]) -> int:
        """Takes out of the note the tasks that succeeded after `begin`. Returns how many deleted tasks are owed.

        :param deleted: These are the tasks as they were last seen, just before each was deleted.
        """
        if not self.debt.texts:
            return 0
        final = _debt_for(deleted, self._earlier)
        if final != self.debt:
            change_debt(self._batch, self._job_id, add=final.texts, remove=set(self.debt.texts) - set(self._earlier))
        return final.named


def spans_of(job: Body) -> list[str]:
    """Returns the owed tasks, in the short form that `task_spans` reads."""
    return metadata_of(job).get(OWED_KEY, "").split()


def _can_be_owed(job: Body) -> bool:
    """Tells whether a deploy could add a deleted task to this job again.

    Only a stack's job is deployed again, and one that has ended takes no task.
    """
    owner = metadata_of(job).get(OWNER_KEY)
    return owner is not None and not owner.endswith(SUBMITTED_SUFFIX) and job["state"].lower() not in ENDED


def _debt_for(deleted: Iterable[Body], earlier: Collection[str]) -> Spans:
    """Returns the spans of the deleted tasks that are owed. They must fit beside the `earlier` spans.

    A span can cover a range of ids, so `spans_for` is also told which tasks succeeded, to keep those out of it.
    """
    owed = []
    succeeded = []
    for task in deleted:
        mark = mark_of(task)
        # Only a task that the config declares can be owed. One without a mark was added by someone else.
        if mark is None or task["id"].startswith(GATE_PREFIX):
            continue
        if _has_succeeded(task):
            succeeded.append((mark.key, task["id"]))
        else:
            owed.append((mark.key, task["id"]))
    return spans_for(owed, succeeded, earlier)


def change_debt(batch: Batch, job_id: str, *, add: Collection[str] = (), remove: Collection[str] = ()) -> None:
    """Adds spans to the job's note of owed tasks, and removes others from it."""
    if not add and not remove:
        return
    job = batch.get(path("jobs", job_id), "metadata")
    spans = set(spans_of(job)).difference(remove).union(add)
    mark_job(batch, job_id, job, {OWED_KEY: " ".join(sorted(spans)) or None})


def _has_succeeded(task: Body) -> bool:
    result = (task.get("executionInfo") or {}).get("result", "")
    return bool(task["state"].lower() == "completed" and result.lower() == "success")
