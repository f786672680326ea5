"""How the tasks that a job has differ from those that it is declared with.

The package's docstring defines the words used here, such as "entry", "mark", "wanting", "spent" and "emptied".
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from batchyard.dataplane.jobs.any_job import ENDED
from batchyard.dataplane.jobs.job_marks import PAUSED_KEY, SPENT_KEY, EntrySet, absent_spans, emptied_entries
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.owed_tasks import spans_of
from batchyard.dataplane.jobs.submit import encoded
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.errors import BatchyardError
from batchyard.plan.job.submitted import EntryRecord, History, submitted_before
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.task_spans import SpanSet
from batchyard.plan.job.tasks import GATE_PREFIX, Mark, awaited_keys, mark_of, plan_tasks, task_versions
from batchyard.plan.wire import Body
from batchyard.spec import JobSpec

STARTED = ("preparing", "running")


class Present(NamedTuple):
    """A task that the job has."""

    mark: Mark | None
    """It is None for a task that batchyard did not add."""
    state: str
    """This is Batch's state, except that a failed task is `blocking`, since it holds up any dependents.

    A task whose exit code an `onExit` rule accepts does not count as failed, and stays `completed`.
    """
    created: str
    has_been_tried: bool
    """The task has started at least once, even if it is queued again now."""


class Comparison(NamedTuple):
    """Which tasks of a job an update keeps, adds and deletes."""

    kept: set[str]
    """The ids that Batch has as declared, and those that are not to be added again."""
    wanting: set[str]
    """The config entries of which the job lacks a task."""
    refitted: set[str]
    """The ids whose config is unchanged, and that are exchanged only to suit today's pool."""
    stale: dict[str, Present]
    """batchyard's own tasks that have to go."""


def present_tasks(batch: Batch, job_id: str) -> dict[str, Present]:
    """Lists the job's tasks by their ids, in lower case."""
    present = {}
    for task in batch.list(path("jobs", job_id, "tasks"), select="id,state,displayName,creationTime,executionInfo"):
        info = task.get("executionInfo") or {}
        has_been_tried = any(info.get(key) for key in ("startTime", "retryCount", "requeueCount"))
        present[task["id"].lower()] = Present(
            mark_of(task), task["state"].lower(), task["creationTime"], has_been_tried
        )
    entries_with_completed = {task.mark.key for task in present.values() if task.mark and task.state == "completed"}
    if entries_with_completed:
        for failure in JobWait(batch, job_id, keys=entries_with_completed).failures():
            task_id = failure["id"].lower()
            if task_id in present:
                present[task_id] = present[task_id]._replace(state="blocking")
    return present


def deleted_by_others(
    job: Body, spec: JobSpec, records: Mapping[str, EntryRecord], history: History, present: Collection[str]
) -> dict[str, str]:
    """Finds the tasks that were submitted as they are declared today, are gone, and may have succeeded.

    Those must not run again. The result gives the config entry for each task's id.
    """
    emptied = emptied_entries(job, history.stamp)
    absent = SpanSet(absent_spans(job, history.stamp))
    # A job that has ended takes no tasks, so none is owed to it.
    owed = SpanSet([] if job["state"] in ENDED else spans_of(job))
    deleted = {}
    for key, record in records.items():
        is_emptied = key in emptied
        for task_id in submitted_before(key, spec.tasks[key], record, history):
            if task_id.lower() in present or owed.has(key, task_id):
                continue
            # What an emptied entry lacks was deleted by an update, unless it was absent before that update.
            if not is_emptied or absent.has(key, task_id):
                deleted[task_id.lower()] = key
    return deleted


def changed_after_deletion(
    job: Body, records: Mapping[str, EntryRecord], history: History, present: Mapping[str, Present]
) -> set[str]:
    """Finds the entries that have changed, and of which someone has deleted a task that may have succeeded."""
    emptied = emptied_entries(job, history.stamp)
    sizes = Counter(
        task.mark.key for task_id, task in present.items() if task.mark and not task_id.startswith(GATE_PREFIX)
    )
    keys = set()
    for key, earlier in history.records.items():
        has_lost_tasks = key not in emptied and sizes[key] < earlier.size
        has_changed = key not in records or records[key].seed != earlier.seed
        if has_lost_tasks and has_changed:
            keys.add(key)
    return keys


def unsubmitted_entries(
    spec: JobSpec, records: Mapping[str, EntryRecord], present: Mapping[str, Present], deleted: Collection[str]
) -> set[str]:
    """Finds the entries with a new or changed task. This needs nothing of the pool, so a preview can tell."""
    versions = {task_id: task.mark.version for task_id, task in present.items() if task.mark}
    keys = set()
    for key, record in records.items():
        for task_id, version in task_versions(key, spec.tasks[key], record.seed):
            if versions.get(task_id.lower()) != version and task_id.lower() not in deleted:
                keys.add(key)
    return keys


def is_disabled_by_hand(job: Body) -> bool:
    """Tells whether someone other than a deploy has disabled the job."""
    return job["state"] in ("disabling", "disabled") and PAUSED_KEY not in metadata_of(job)


def require_enabled_for_reruns(
    job: Body, spec: JobSpec, records: Mapping[str, EntryRecord], history: History, present: Mapping[str, Present]
) -> None:
    """Raises if someone has disabled the job, and its update could finish only after a task had run again."""
    if not is_disabled_by_hand(job):
        return
    deleted = deleted_by_others(job, spec, records, history, present)
    wanting = unsubmitted_entries(spec, records, present, deleted)
    replaced = _entries_with_outdated_runs(spec, records, present)
    spent = EntrySet.read(job, SPENT_KEY).including(replaced | changed_after_deletion(job, records, history, present))
    for key in sorted(wanting):
        for awaited in awaited_keys(spec.tasks[key], spec):
            if awaited in spent and awaited in wanting | queued_entries(present):
                raise BatchyardError(
                    f"The job {job['id']} is disabled, and this change has to wait until {awaited} has run again "
                    f"before it adds {key}, which depends on it. No task was changed. Enable the job first."
                )


def _entries_with_outdated_runs(
    spec: JobSpec, records: Mapping[str, EntryRecord], present: Mapping[str, Present]
) -> set[str]:
    """Finds the entries with a task that has succeeded or is running, and is no longer as declared."""
    declared: set[str] = set()
    for key, record in records.items():
        declared.update(version for _, version in task_versions(key, spec.tasks[key], record.seed))
    has_run = [task.mark for task in present.values() if task.mark and task.state in (*STARTED, "completed")]
    return {mark.key for mark in has_run if mark.version not in declared}


def compare(spec: JobSpec, context: JobContext, present: Mapping[str, Present], deleted: Collection[str]) -> Comparison:
    """Sorts the declared tasks of an open job into those to keep and those to add, and finds those to delete.

    It raises for a task that Batch is sure to refuse, so that this is known before anything is deleted.

    :param deleted: The ids that `deleted_by_others` found. They count as kept, so that they are not added again.
    """
    if not present and not deleted:
        return Comparison(kept=set(), wanting=set(spec.tasks), refitted=set(), stale={})
    kept = set(deleted)
    wanting = set()
    refitted = set()
    lacking_gates = set()
    # Tasks in these states may yet run, so they must suit today's pool. That includes a failed task of a job with
    # `wait`, which the deploy runs again after a roll.
    may_yet_run = ("active", "blocking") if spec.wait else ("active",)
    for task in plan_tasks(spec, context):
        task_id = task["id"].lower()
        if task_id in deleted:
            continue
        existing = present.get(task_id)
        mark = mark_of(task)
        assert mark
        if existing and existing.mark is None:
            raise BatchyardError(f"Someone else added a task {task['id']} to the job {context.job_id}. Rename yours.")
        # A gate is a task of batchyard's own that stands for many dependencies. Its id alone says what it waits for.
        is_gate = task_id.startswith(GATE_PREFIX)
        if existing is None and is_gate:
            lacking_gates.add(mark.key)
            continue
        if existing and existing.mark and (existing.mark.version == mark.version or is_gate):
            # Besides the version, a mark has a hash of what the task takes from its pool and its job.
            suits_the_pool = existing.mark == mark
            if suits_the_pool or existing.state not in may_yet_run:
                kept.add(task_id)
                continue
            refitted.add(task_id)
        # This raises for a task that is too large.
        encoded(task)
        wanting.add(mark.key)
    # A missing gate matters only while its entry has a queued task that may wait for it.
    wanting |= lacking_gates & queued_entries(present)
    stale = {task_id: task for task_id, task in present.items() if task.mark and task_id not in kept}
    return Comparison(kept, wanting, refitted, stale)


def queued_entries(present: Mapping[str, Present]) -> set[str]:
    """Returns the config entries that have a queued task."""
    return {task.mark.key for task in present.values() if task.mark and task.state == "active"}
