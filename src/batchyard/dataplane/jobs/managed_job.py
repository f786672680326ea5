"""Creates, moves and removes a job. Each step reads where the last one got to, so any can be resumed.

The package's docstring defines "mark", "owner", "stamp", "owed" and "held".
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from batchyard.dataplane.jobs.any_job import (
    ENDED,
    HAS_ENDED,
    delete_job,
    ends_with_its_tasks,
    is_on_pool,
    pool_info_of,
)
from batchyard.dataplane.jobs.attempts import delete_attempts
from batchyard.dataplane.jobs.filling import EXPECTED_KEY
from batchyard.dataplane.jobs.hardware_marks import hardware_mark, read_hardware
from batchyard.dataplane.jobs.job_marks import (
    EMPTIED_KEY,
    EVERY_ENTRY,
    FIXED_KEY,
    OWED_KEY,
    PAUSED_KEY,
    RELEASED_KEY,
    REVISIONS_KEY,
    STAMP_KEY,
    carried_marks,
    new_stamp,
    revisions_text,
    stamp_of,
)
from batchyard.dataplane.jobs.pausable_job import PausableJob
from batchyard.dataplane.pools.handover import Handover
from batchyard.dataplane.transport.client import metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.errors import BatchyardError
from batchyard.plan.job.settings import changeable_settings, fixed_settings, fixed_version, job_metadata
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.wire import OWNER_KEY, Body, pairs
from batchyard.spec import JobSpec
from batchyard.spec.times import format_duration

INTERRUPTED_UPDATE = "an update was interrupted"
"""This is the fault of a job or schedule whose stamp differs from the one in the state."""


def cannot_change(job_id: str, how_to_recreate: str = "") -> BatchyardError:
    """Returns the error for a change that Batch cannot make to a job that exists."""
    return BatchyardError(
        f"Batch cannot make this change to the job {job_id}: env, prepare, release, whether any onExit rule acts on "
        "the job, and switching autoComplete off. The inputs of prepare and release also name the pool's identity. "
        f"{how_to_recreate or _set_recreate(job_id)} to delete it and run it again."
    )


def has_ended(job_id: str, entry: str, how_to_recreate: str = "") -> BatchyardError:
    """Returns the error for new or changed tasks in a job that has ended."""
    return BatchyardError(
        f"The job {job_id} has ended, so new or changed tasks, such as {entry}, cannot run in it. "
        f"{how_to_recreate or _set_recreate(job_id)} to discard it and run every task again, or use another id."
    )


def _set_recreate(job_id: str) -> str:
    return f"Set jobs.{job_id}.recreate to true"


def taken(kind: str, resource_id: str, existing: Body) -> BatchyardError:
    """Returns the error for an id that someone else's job or schedule already has."""
    creator = metadata_of(existing).get(OWNER_KEY, "someone else")
    return BatchyardError(
        f"The account already has a {kind} {resource_id}, made by {creator}. It was left as it is. "
        "Give yours another id."
    )


@dataclass(frozen=True)
class ManagedJob(PausableJob):
    """A job that batchyard has made or is to make. One with the same id and another owner's mark is never changed.

    `follow` and `note` do not look at the owner, and rely on their callers for that.
    """

    owner: str
    former_owners: Collection[str] = ()
    """What the stack was called when it made the job."""
    in_deploy: bool = True
    """It is False for a job that is submitted from a file, and so is in no stack's config."""
    before_discarding: Callable[[str], None] = lambda _: None
    """This is called with a description of the work that is about to be deleted, and may raise to prevent that."""
    handover: Handover | None = None
    """This gives back idle nodes while the job waits to move to another pool."""

    @property
    def how_to_recreate(self) -> str:
        """The start of a sentence that tells the user how to let batchyard delete the job and make it anew."""
        if self.in_deploy:
            return _set_recreate(self.id)
        return f"Pass {self.batch.option_names.recreate}"

    def ensure(
        self,
        spec: JobSpec,
        context: JobContext,
        pool_id: str,
        policy: DrainPolicy,
        *,
        known_stamp: str | None = None,
        keeps_settings: bool = False,
    ) -> Body:
        """Creates or updates the job, moves it to the pool, and returns it. Its tasks are left to the caller.

        A job that has ended stays as it is. One that has moved stays disabled until `resume`, so that the caller can
        first exchange the queued tasks that do not suit the new pool.

        :param known_stamp: The stamp in the stack's state.
        :param keeps_settings: The declaration is unchanged, so a priority that someone has set by hand stays.
        """
        revisions = {name: context.secret_revisions.get(name, 0) for name in spec.secret_names}
        marks = {
            **job_metadata(spec),
            OWNER_KEY: self.owner,
            FIXED_KEY: fixed_version(spec, revisions, context.host.identity),
            STAMP_KEY: new_stamp(),
        }
        hardware = read_hardware(self.batch, pool_id)
        # A new job has none of the tasks that the state may list. Every entry counts as emptied, so that an update
        # after a kill adds those tasks, and does not take them for ones that a user has deleted.
        first_marks = {**marks, **hardware_mark(hardware), EMPTIED_KEY: EVERY_ENTRY}
        if revisions:
            first_marks[REVISIONS_KEY] = revisions_text(revisions)
        if not self.in_deploy:
            # With the number of its tasks on record, a submission that is cut short is never taken for a success.
            first_marks[EXPECTED_KEY] = str(spec.size)
        settings = changeable_settings(spec)
        body = {
            "id": self.id,
            "poolInfo": {"poolId": pool_id},
            **settings,
            **fixed_settings(spec, context),
            "metadata": pairs(first_marks),
        }
        job = self._find_or_create(body)
        self.require_time_left(job, spec)
        needs_new_job = _has_unappliable_change(job, spec, marks[FIXED_KEY])
        if needs_new_job and not spec.recreate:
            raise cannot_change(self.id, self.how_to_recreate)
        if needs_new_job or _is_past_limit(job, spec):
            self.discard()
            job = self._find_or_create(body)
        was_just_created = stamp_of(job) == marks[STAMP_KEY]
        if job["state"] in ENDED or was_just_created:
            return job
        changes = {"metadata": pairs(marks | carried_marks(job, known_stamp, revisions) | hardware_mark(hardware, job))}
        # An interrupted update may have sent the settings of another declaration.
        if not keeps_settings or stamp_of(job) != known_stamp:
            changes |= settings
        with ignoring(*HAS_ENDED):
            self.batch.send("PATCH", self._path, changes)
        return self._move(self._require(), pool_id, policy)

    def require_time_left(self, job: Body, spec: JobSpec) -> None:
        """Raises if the job is already older than its declared `timeout`, unless it may be recreated."""
        if _is_past_limit(job, spec) and not spec.recreate:
            raise BatchyardError(
                f"The job {self.id} is {format_duration(_age(job))} old, and Batch counts `timeout` from its creation, "
                f"so this would end it now. Raise it. {self.how_to_recreate} to start the job anew."
            )

    def find(self) -> Body | None:
        """Returns the job, or None if it is gone, on its way out, or someone else's."""
        job = self._read()
        if job is None or job["state"] == "deleting" or not self._is_ours(job):
            return None
        return job

    def discard(self) -> None:
        """Deletes the job and its retries, unless `before_discarding` objects."""
        self.before_discarding(f"the job {self.id}, with its tasks and their files")
        delete_attempts(self.batch, self.id)

    def follow(self, pool_id: str, policy: DrainPolicy) -> None:
        """Moves a schedule's job to the pool. Its other settings stay as they were when it started."""
        job = self._read()
        if job and job["state"] not in (*ENDED, "deleting"):
            self.resume(self._move(job, pool_id, policy), policy)

    def _move(self, job: Body, pool_id: str, policy: DrainPolicy) -> Body:
        """Moves an open job to the pool. That leaves it paused, since Batch moves only a job that is disabled."""
        if job["state"] not in ENDED and not is_on_pool(job, pool_id):
            job = self._pause_to_move(job, pool_id, policy)
            with ignoring(*HAS_ENDED):
                self.batch.send("PATCH", self._path, {"poolInfo": {"poolId": pool_id}})
        return job

    def _pause_to_move(self, job: Body, pool_id: str, policy: DrainPolicy) -> Body:
        purpose = f"to move to {pool_id}"
        handover = self.handover
        if handover is None:
            return self.pause(policy, purpose)
        old_id = pool_info_of(job)["poolId"]
        try:
            return self.pause(policy, purpose, meanwhile=lambda: handover.while_waiting(old_id))
        finally:
            handover.end_wait()

    def note(self, marks: Callable[[Body], Mapping[str, str]]) -> Body:
        """Sets the marks that a function makes from the job as it is now. Returns the job with them.

        An empty value is skipped, so this never removes a mark.
        """
        job = self._require()
        before = metadata_of(job)
        changes = {key: value for key, value in marks(job).items() if value and value != before.get(key)}
        if changes:
            self._mark(job, changes)
        return {**job, "metadata": pairs(before | changes)}

    def complete_when_done(self) -> None:
        """Lets the job end with its last task. Call this only once every task is there: Batch ends an empty job too."""
        with ignoring(*HAS_ENDED):
            self.batch.send("PATCH", self._path, {"onAllTasksComplete": "terminatejob"})

    def drift(
        self, priority: int, pool_id: str, known_stamp: str | None, *, must_be_open: bool = False
    ) -> list[str] | None:
        """Says how the job differs from its declaration, for a refresh. Returns None if it is gone.

        :param must_be_open: The job is a queue that a deploy makes anew if it has ended, so its end is a difference.
        """
        job = self.find()
        if job is None:
            return None
        differences = _faults(job, pool_id, known_stamp)
        if job["state"] in ENDED and must_be_open:
            differences.append("it has ended")
        if job["state"] not in ENDED and job.get("priority", 0) != priority:
            differences.append(f"its priority is {job.get('priority', 0)}")
        return differences

    def faults(self, pool_id: str, known_stamp: str | None) -> list[str]:
        """Says, in one request, what is so wrong with the job that a deploy repairs it even without a refresh."""
        job = self.find()
        if job is None:
            return ["it is gone"]
        return _faults(job, pool_id, known_stamp)

    def remove(self, how: str, policy: DrainPolicy) -> None:
        """Lets go of a job that has left the config.

        :param how: The job's `onDelete`. `delete` deletes it, and `terminate` ends it at once. `drain` ends it when
            its running tasks have finished. `retain` leaves it running, and undoes a pause of batchyard's.
        """
        job = self._read()
        if job is None or not self._is_ours(job):
            return
        if how == "delete" or job["state"] == "deleting":
            delete_attempts(self.batch, self.id)
            return
        if how == "retain" and job["state"] not in ENDED:
            self.end_hold_for_good(policy)
            job = self._require()
        if how == "drain" and job["state"] not in ENDED:
            job = self.pause(policy, "to be terminated")
        if job["state"] not in ENDED:
            self._mark(job, {RELEASED_KEY: "true"})
            if how != "retain":
                with ignoring(*HAS_ENDED):
                    self.batch.send("POST", f"{self._path}/terminate", {"terminateReason": "RemovedFromStack"})

    def hold(self, policy: DrainPolicy, purpose: str) -> None:
        """Pauses the job: its running tasks finish, and no more start until `end_hold` or the next deploy."""
        job = self._read()
        if job and self._is_ours(job) and job["state"] not in (*ENDED, "deleting"):
            self.pause(policy, purpose)

    def is_held(self) -> bool:
        """Tells whether batchyard has paused the job, and has not resumed it yet."""
        job = self.find()
        return job is not None and job["state"] not in ENDED and PAUSED_KEY in metadata_of(job)

    def end_hold(self) -> None:
        """Enables the job again if batchyard has paused it, and the pause has taken effect."""
        job = self._read()
        if job and self._is_ours(job) and job["state"] == "disabled":
            # The policy is needed only for a job that is still being disabled, so this one allows no wait.
            self.resume(job, DrainPolicy(timedelta(0), requeue=False))

    def end_hold_for_good(self, policy: DrainPolicy) -> None:
        """Works like `end_hold` for a job that no later deploy will know of, so it waits for the pause to take effect.

        With `requeue` in the policy it goes on at the deadline, but requeues nothing, as the job stays on its pool.
        """
        job = self._read()
        if job is None or not self._is_ours(job) or job["state"] in (*ENDED, "deleting"):
            return
        is_being_paused = job["state"] == "disabling" and PAUSED_KEY in metadata_of(job)
        if is_being_paused and policy.requeue:
            paused = self._await_state(lambda state: state != "disabling", policy.timeout)
            if paused is None:
                self.batch.progress(f"job {self.id}: left paused. Enable it when its running tasks have finished")
                return
        self.resume(job, policy)

    def _is_ours(self, job: Body) -> bool:
        return metadata_of(job).get(OWNER_KEY) in (self.owner, *self.former_owners)

    def _find_or_create(self, body: Body) -> Body:
        """Returns the job, which is created if it is missing. Raises if it is someone else's.

        A job that left the config and has ended starts afresh: it is deleted and made anew. So is one being deleted.
        """
        job = self._read()
        if job and self._is_ours(job):
            was_removed = job["state"] in ENDED and RELEASED_KEY in metadata_of(job)
            if not was_removed and job["state"] != "deleting":
                return job
            delete_job(self.batch, self.id)
            job = None
        if job is None:
            job = self._create(body)
        if not self._is_ours(job):
            raise taken("job", self.id, job)
        return job

    def _create(self, body: Body) -> Body:
        """Creates the job. Returns the one that then has the id, which someone else may have just made."""
        with ignoring("JobExists", "JobScheduleWithSameIdExists"):
            self.batch.send("POST", "/jobs", body)
        job = self._read()
        if job is not None:
            return job
        # Jobs and schedules share their ids.
        schedule = self.batch.find(path("jobschedules", self.id), "metadata")
        if schedule is not None:
            raise taken("schedule", self.id, schedule)
        return self._require()


def _faults(job: Body, pool_id: str, known_stamp: str | None) -> list[str]:
    """Lists what a deploy has to repair in the job, as phrases for the user."""
    marks = metadata_of(job)
    is_open = job["state"] not in ENDED
    faults = {
        "it is on another pool": is_open and not is_on_pool(job, pool_id),
        "a move or removal was interrupted": RELEASED_KEY in marks or (is_open and PAUSED_KEY in marks),
        INTERRUPTED_UPDATE: stamp_of(job) != known_stamp,
        "tasks were deleted before they had succeeded": is_open and OWED_KEY in marks,
    }
    return [text for text, applies in faults.items() if applies]


def _has_unappliable_change(job: Body, spec: JobSpec, declared_version: str) -> bool:
    """Tells whether the declaration has changed in a way that Batch cannot apply to an existing job."""
    if ends_with_its_tasks(job) and not spec.auto_complete:
        return True
    return metadata_of(job).get(FIXED_KEY) != declared_version


def _age(job: Body) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(job["creationTime"])


def _is_past_limit(job: Body, spec: JobSpec) -> bool:
    return spec.timeout is not None and spec.timeout < _age(job) and job["state"] not in ENDED
