"""Brings a job and its tasks in line with their declaration, and reruns nothing that is unchanged.

The package's docstring defines the words used here, such as "entry", "stale", "wanting", "spent" and "hold".
"""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from batchyard.dataplane.jobs.any_job import ENDED, HAS_ENDED, delete_job
from batchyard.dataplane.jobs.filling import EXPECTED_KEY, mark_filled
from batchyard.dataplane.jobs.job_marks import ABSENT_KEY, EMPTIED_KEY, PAUSED_KEY, SPENT_KEY, EntrySet, stamp_of
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.managed_job import ManagedJob, has_ended
from batchyard.dataplane.jobs.owed_tasks import change_debt, spans_of
from batchyard.dataplane.jobs.resubmission import COPY_PREFIX, finish_replacements, submit_over_deleted
from batchyard.dataplane.jobs.submit import submit
from batchyard.dataplane.jobs.task_comparison import (
    STARTED,
    Comparison,
    Present,
    changed_after_deletion,
    compare,
    deleted_by_others,
    present_tasks,
    queued_entries,
    require_enabled_for_reruns,
    unsubmitted_entries,
)
from batchyard.dataplane.jobs.task_removal import TaskRemoval
from batchyard.dataplane.masking.logs import masking
from batchyard.dataplane.transport.client import metadata_of, path
from batchyard.dataplane.transport.service import ServiceError, ignoring
from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.errors import BatchyardError
from batchyard.plan.job.submitted import EntryRecord, History, entry_records
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.task_spans import spans_for
from batchyard.plan.job.tasks import GATE_PREFIX, awaited_keys, idle_body, plan_tasks
from batchyard.plan.wire import Body
from batchyard.spec import JobSpec

HOLD_TASK = f"{GATE_PREFIX}hold"
_TASKS_A_REQUEST = 100
"""Batch adds at most this many tasks in one request."""


class Synced(NamedTuple):
    """The result of `sync_job`."""

    is_open: bool
    history: History
    """What the next update needs to know of this one. The caller adds the sweeps, which only it has."""


def sync_job(
    job: ManagedJob,
    spec: JobSpec,
    context: JobContext,
    pool_id: str,
    policy: DrainPolicy,
    *,
    history: History | None = None,
    keeps_settings: bool = False,
    roles_settle_at: datetime | None = None,
    may_complete: bool = True,
) -> Synced:
    """Creates or updates the job, deletes its outdated tasks, and adds those that it lacks.

    Tasks that batchyard did not add are never touched. A submitted job has no state that could tell of an interruption,
    so it has `EXPECTED_KEY` from its creation, or from the first change to its tasks, until it has them all.

    :param history: What the last update submitted. Without it, every task that the job lacks is added.
    :param keeps_settings: See `ManagedJob.ensure`.
    :param roles_settle_at: See `JobWait.until_done`.
    :param may_complete: It is False if a deploy will call `complete_when_done` by itself, later.
    """
    records = entry_records(spec, context.secret_revisions)
    sync = _Sync(job, spec, context, pool_id, policy, records, history or History(), keeps_settings, roles_settle_at)
    with masking(context.hidden):
        try:
            synced = sync.run()
        except ServiceError as error:
            if error.code not in HAS_ENDED:
                raise
            raise _ended_meanwhile(job, context) from None
    if synced.is_open and not job.in_deploy:
        mark_filled(job.batch, job.id, auto_complete=spec.auto_complete)
    elif synced.is_open and spec.auto_complete and may_complete:
        job.complete_when_done()
    return synced


def _ended_meanwhile(job: ManagedJob, context: JobContext) -> BatchyardError:
    """Returns the error for a job that ended while its tasks were being added.

    The usual cause is an `onExit` rule of a task that was added a moment earlier.
    """
    message = f"The job {job.id} ended before all its tasks were added. {job.how_to_recreate} to start it anew."
    try:
        # This looks once and does not wait. It is called only for its error, which names the task that has failed.
        JobWait(job.batch, job.id, context.hidden, job.in_deploy).until_done(timedelta(0))
    except BatchyardError as cause:
        return BatchyardError(f"{message}\n{cause}")
    return BatchyardError(message)


@dataclass(frozen=True)
class _Sync:
    """One update of one job.

    In its methods, `found` is the job as Batch last showed it, and `present` has its tasks by their ids in lower case.
    `deleted` has the ids of the tasks that someone else has deleted, which are not to be added again. Where it is a
    map, it gives the entry of each.
    """

    job: ManagedJob
    spec: JobSpec
    context: JobContext
    pool_id: str
    policy: DrainPolicy
    records: Mapping[str, EntryRecord]
    history: History
    keeps_settings: bool
    roles_settle_at: datetime | None

    def run(self) -> Synced:
        job = self.job
        if job.batch.find(path("jobs", job.id), "id") is None:
            return self._fill_new_job()
        found = self._ensure()
        present = self._present()
        # Such a copy is left when the replacement of a task by itself was interrupted, and its task may be missing.
        if found["state"] not in ENDED and any(task_id.startswith(COPY_PREFIX) for task_id in present):
            finish_replacements(job.batch, job.id)
            present = self._present()
        deleted = deleted_by_others(found, self.spec, self.records, self.history, present)
        if found["state"] not in ENDED:
            return self._update(found, present, deleted)
        if not self._starts_over(present, deleted):
            return self._result(found, deleted)
        job.discard()
        return self._fill_new_job()

    def _ensure(self) -> Body:
        return self.job.ensure(
            self.spec,
            self.context,
            self.pool_id,
            self.policy,
            known_stamp=self.history.stamp,
            keeps_settings=self.keeps_settings,
        )

    def _present(self) -> dict[str, Present]:
        return present_tasks(self.job.batch, self.job.id)

    def _result(self, found: Body, deleted: Collection[str]) -> Synced:
        history = History(stamp_of(found), self.records, deleted=len(deleted))
        return Synced(found["state"] not in ENDED, history)

    def _fill_new_job(self) -> Synced:
        found = self._ensure()
        submit(self.job.batch, self.job.id, plan_tasks(self.spec, self.context))
        return self._result(found, ())

    def _starts_over(self, present: Mapping[str, Present], deleted: Collection[str]) -> bool:
        """Tells whether a job that has ended is to be made anew. Raises if it must be, and `recreate` is not set."""
        job = self.job
        spec = self.spec
        wanting = unsubmitted_entries(spec, self.records, present, deleted)
        if wanting and not spec.recreate:
            raise has_ended(job.id, min(wanting), job.how_to_recreate)
        if not spec.tasks and not spec.recreate:
            job.batch.progress(
                f"job {job.id}: it has ended, and takes no more tasks. {job.how_to_recreate} to open it anew."
            )
        is_unfinished = any(task.mark and task.state != "completed" for task in present.values())
        return spec.recreate and bool(wanting or is_unfinished or not spec.tasks)

    def _update(self, found: Body, present: dict[str, Present], deleted: Mapping[str, str]) -> Synced:
        """Exchanges the tasks of an open job, without killing one that Batch starts meanwhile."""
        job = self.job
        require_enabled_for_reruns(found, self.spec, self.records, self.history, present)
        # This update adds the owed tasks again, and takes them off the job's note at its end.
        owed = spans_of(found)
        removal = TaskRemoval(job.batch, job.id, datetime.fromisoformat(found["lastModified"]))
        already_spent = changed_after_deletion(found, self.records, self.history, present)
        plan = compare(self.spec, self.context, present, deleted)
        # A stale task that was listed as queued may have started since.
        if _queued(plan.stale) and _record_started_tasks(present, removal):
            plan = compare(self.spec, self.context, present, deleted)
        self._refuse_or_confirm(plan.stale)
        # This comes after the refusals, since a job whose change was refused is still whole.
        if not job.in_deploy and (plan.wanting or plan.stale):
            job.note(lambda _: {EXPECTED_KEY: str(self.spec.size)})
        # A paused job starts none of the tasks that are being deleted. But Batch enables it again only when its running
        # tasks have finished, so a job that has any is first tried without a pause.
        must_pause = bool(_queued(plan.stale)) and not any(task.state in STARTED for task in present.values())
        needs_hold = self.spec.auto_complete and bool(present and plan.wanting)
        must_list_again = False
        while True:
            if must_pause and found["state"] in ("active", "enabling"):
                found = job.pause(self.policy, "to exchange its queued tasks")
                if found["state"] in ENDED:
                    # The job has ended while it was being paused, and `run` deals with a job that has ended.
                    return self.run()
                if must_list_again or _record_started_tasks(present, removal):
                    removal.await_deletion()
                    present = self._present()
                    plan = compare(self.spec, self.context, present, deleted)
            # A new job gets every declared task, so it would run again those that someone has deleted.
            if not deleted and self._is_better_made_anew(found, present, plan) and not removal.has_new_outside_task():
                delete_job(job.batch, job.id)
                return self._fill_new_job()
            spent = self._note_deletions(plan.stale, present, deleted, already_spent)
            if needs_hold:
                self._add_hold()
                # A hold task that a killed update has left counts as stale, but is needed until this one ends.
                plan.stale.pop(HOLD_TASK, None)
            if self._delete_stale(plan, removal, can_start=found["state"] in ("active", "enabling")):
                break
            # Batch has started a stale task. The next round pauses the job, so nothing starts and it is the last.
            must_pause = True
            must_list_again = True
        job.resume(found, self.policy)
        self._report_deleted(deleted, plan.wanting | queued_entries(present))
        self._add(plan.wanting, plan.kept, spent)
        change_debt(job.batch, job.id, remove=owed)
        if needs_hold:
            with ignoring("TaskNotFound"):
                job.batch.send("DELETE", path("jobs", job.id, "tasks", HOLD_TASK))
        return self._result(found, deleted)

    def _refuse_or_confirm(self, stale: Mapping[str, Present]) -> None:
        """Refuses to kill a running task without `recreate`, and lets the caller object to deleting any that ran."""
        job = self.job
        running = [task_id for task_id, task in stale.items() if task.state in STARTED]
        if running and not self.spec.recreate:
            raise BatchyardError(
                f"This change to the job {job.id} would kill {len(running)} running task(s), such as {running[0]}. "
                f"Run the command again when they have finished. {job.how_to_recreate} to kill them."
            )
        started = sorted(task_id for task_id, task in stale.items() if task.state != "active")
        if started:
            job.before_discarding(f"{len(started):,} task(s) of {job.id} that have run, such as {started[0]}")

    def _is_better_made_anew(self, found: Body, present: Mapping[str, Present], plan: Comparison) -> bool:
        """Tells whether deleting the whole job loses nothing, and takes fewer requests than deleting stale tasks."""
        # A user's own pause would be lost, and Batch counts `timeout` from the job's creation.
        if found["state"] != "disabled" or PAUSED_KEY not in metadata_of(found) or self.spec.timeout:
            return False
        # The priority differs only if someone has set it by hand, and `keeps_settings` has left it so.
        if found.get("priority", 0) != self.spec.priority:
            return False
        # Only batchyard's own tasks that have never run can be added again without loss.
        if not all(task.mark and task.state == "active" and not task.has_been_tried for task in present.values()):
            return False
        # Each stale task takes a request to delete. The kept ones would be added again in bulk, and the first term
        # keeps a job from being made anew for a small gain.
        return len(plan.stale) > _TASKS_A_REQUEST + len(plan.kept) / _TASKS_A_REQUEST

    def _note_deletions(
        self,
        stale: Mapping[str, Present],
        present: Mapping[str, Present],
        deleted: Mapping[str, str],
        already_spent: Collection[str],
    ) -> EntrySet:
        """Writes to the job's metadata which tasks are about to be deleted, so that an update after a kill knows.

        Returns the spent entries, which `SPENT_KEY` describes.

        :param deleted: The entry of each task that someone else has deleted, by the task's id.
        :param already_spent: The entries that are spent because of such a deletion, and not because of this update.
        """
        emptied = {task.mark.key for task in stale.values() if task.mark}
        spent = {task.mark.key for task in stale.values() if task.mark and task.state in (*STARTED, "completed")}
        absent = []
        # An update that resumes refills the emptied entries, and must know which of their tasks to leave out.
        if emptied and deleted:
            gone = [(key, task_id) for task_id, key in deleted.items()]
            others = [(task.mark.key, task_id) for task_id, task in present.items() if task.mark]
            absent = spans_for(gone, others).texts

        def marks(job: Body) -> dict[str, str]:
            return {
                EMPTIED_KEY: str(EntrySet.read(job, EMPTIED_KEY).including(emptied)),
                SPENT_KEY: str(EntrySet.read(job, SPENT_KEY).including({*spent, *already_spent})),
                ABSENT_KEY: " ".join(absent),
            }

        return EntrySet.read(self.job.note(marks), SPENT_KEY)

    def _add_hold(self) -> None:
        """Adds a placeholder task that never starts.

        Batch ends an `autoComplete` job as soon as it has no unfinished task, as it may while its tasks are exchanged.
        """
        idle = idle_body(next(iter(self.spec.tasks.values())), self.spec, self.context)
        hold = {
            "id": HOLD_TASK,
            # This marks the task as batchyard's own, with a version that no declared task has.
            "displayName": "[batchyard 0]",
            # No task ever has this id, which is why the placeholder never starts.
            "dependsOn": {"taskIds": [f"{HOLD_TASK}-open"]},
            **idle,
        }
        submit_over_deleted(self.job.batch, self.job.id, lambda: [hold])

    def _delete_stale(self, plan: Comparison, removal: TaskRemoval, *, can_start: bool) -> bool:
        """Deletes the stale tasks. It stops, and returns False, if Batch has started one that must not be killed.

        :param can_start: The job is not disabled, so Batch may start a queued task at any moment.
        """
        queued = sorted(_queued(plan.stale), key=lambda task_id: plan.stale[task_id].created)
        watched = set(queued) if can_start else set()
        if self.spec.recreate:
            # `recreate` allows killing a task that has changed, but not one that only moves to another pool.
            watched &= plan.refitted
        if not removal.delete_queued(queued, watched):
            return False
        removal.delete(plan.stale.keys() - set(queued))
        removal.await_deletion()
        return True

    def _report_deleted(self, deleted: Mapping[str, str], unfinished: Collection[str]) -> None:
        """Reports the tasks that someone else has deleted, and warns of unfinished entries that wait for them."""
        job = self.job
        # The history has the number that the last update found, so the same deletions are not reported twice.
        if len(deleted) > self.history.deleted:
            job.batch.progress(
                f"job {job.id}: {len(deleted):,} task(s) such as {min(deleted)} have been deleted since they were "
                "submitted. They may have run, so they are not added again until they change."
            )
        lost = set(deleted.values())
        if not lost:
            return
        for key in sorted(self.spec.tasks.keys() & unfinished):
            awaited = sorted(lost.intersection(awaited_keys(self.spec.tasks[key], self.spec)))
            if awaited:
                job.batch.progress(
                    f"warning: job {job.id}: {key} depends on deleted tasks of {awaited[0]}. Unless those had "
                    f"succeeded, it never starts. To run them again, change {awaited[0]}."
                )

    def _add(self, wanting: Collection[str], kept: Collection[str], spent: EntrySet) -> None:
        """Adds the missing tasks of the `wanting` entries, in rounds.

        Batch remembers that an id has succeeded, and would start its dependents beside the new task with that id. So
        an entry that depends on a spent one is held back until the spent one has run again.
        """
        job = self.job
        spec = self.spec
        # Each entry that has not been added yet, with the spent entries that it still waits for.
        held = {key: {other for other in awaited_keys(spec.tasks[key], spec) if other in spent} for key in wanting}
        while held:
            ready = {key for key, awaited in held.items() if not awaited}
            submit_over_deleted(job.batch, job.id, functools.partial(self._missing_tasks, ready, kept))
            held = {key: awaited for key, awaited in held.items() if awaited}
            # These awaited entries are not held themselves, so their tasks are in the job and can be waited for.
            rerunning = set().union(*held.values()) - held.keys()
            if rerunning:
                self._await_reruns(rerunning, sorted(held))
                held = {key: awaited - rerunning for key, awaited in held.items()}

    def _await_reruns(self, keys: Collection[str], held: Sequence[str]) -> None:
        """Waits until the entries in `keys` have succeeded, so that the `held` ones can be added."""
        job = self.job
        job.batch.progress(f"job {job.id}: what depends on {', '.join(sorted(keys))} is added after its rerun")
        wait = JobWait(job.batch, job.id, self.context.hidden, job.in_deploy, keys=keys, held=held)
        wait.retry_failures_of_other_pools(self.pool_id)
        wait.until_done(self.spec.wait_timeout, self.roles_settle_at)

    def _missing_tasks(self, keys: Collection[str], kept: Collection[str]) -> Iterator[Body]:
        return (task for task in plan_tasks(self.spec, self.context, only=keys) if task["id"].lower() not in kept)


def _queued(tasks: Mapping[str, Present]) -> list[str]:
    return [task_id for task_id, task in tasks.items() if task.state == "active"]


def _record_started_tasks(present: dict[str, Present], removal: TaskRemoval) -> bool:
    """Brings `present` up to date. Returns whether a task that it had as queued has started."""
    has_changed = False
    for task_id, state in removal.newly_started().items():
        if task_id in present and present[task_id].state == "active":
            present[task_id] = present[task_id]._replace(state=state)
            has_changed = True
    return has_changed
