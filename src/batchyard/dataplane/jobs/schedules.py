"""Creates, changes and removes a job schedule. Each step reads where the last one got to, so any can be resumed.

The package's docstring defines "mark", "owner" and "stamp".
"""

from collections.abc import Collection
from dataclasses import dataclass

from batchyard.dataplane.jobs.any_job import ENDED, delete_job, is_on_pool
from batchyard.dataplane.jobs.hardware_marks import hardware_mark, read_hardware
from batchyard.dataplane.jobs.job_marks import RELEASED_KEY, STAMP_KEY, new_stamp, stamp_of
from batchyard.dataplane.jobs.managed_job import INTERRUPTED_UPDATE, ManagedJob, taken
from batchyard.dataplane.pools.handover import Handover
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.dataplane.transport.service import ServiceError, ignoring
from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.errors import BatchyardError
from batchyard.plan.job.schedule import job_specification, timing
from batchyard.plan.job.settings import job_metadata
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.names import digest
from batchyard.plan.wire import OWNER_KEY, Body, pairs
from batchyard.spec import ScheduleSpec

_TIMING_KEY = "batchyard.timing"
"""A hash of the timing that Batch was last given."""
_NOT_YET = {"doNotRunUntil": "2099-01-01T00:00:00Z"}
"""A timing under which no job starts."""
_ERRORS_OF_AN_ENDED_SCHEDULE = ("JobScheduleCompleted", "JobScheduleBeingTerminated")


@dataclass(frozen=True)
class ManagedSchedule:
    """A schedule that batchyard has made or is to make. One with another owner's mark is never changed."""

    batch: Batch
    id: str
    owner: str
    former_owners: Collection[str] = ()
    """What the stack was called when it made the schedule."""
    handover: Handover | None = None
    """This is passed on to the schedule's jobs. See `ManagedJob.handover`."""

    @property
    def _path(self) -> str:
        return path("jobschedules", self.id)

    def ensure(self, spec: ScheduleSpec, context: JobContext, pool_id: str, policy: DrainPolicy) -> str | None:
        """Creates or updates the schedule, and returns its stamp.

        Its later jobs are as declared. A job that has already started only moves to the pool.
        """
        timing_hash = _timing_hash(spec)
        marks = {**job_metadata(spec), OWNER_KEY: self.owner, STAMP_KEY: new_stamp()}
        specification = job_specification(spec, context, pool_id, self.owner)
        specification["metadata"] += pairs(hardware_mark(read_hardware(self.batch, pool_id)))
        body = {
            "schedule": timing(spec),
            "jobSpecification": specification,
            "metadata": pairs({**marks, _TIMING_KEY: timing_hash}),
        }
        body_if_new = body
        if spec.paused:
            # Batch cannot create a schedule as disabled, and might start a job before the request that disables it.
            # The timing's hash is left out too, so that the real timing is sent below.
            body_if_new = {**body, "schedule": _NOT_YET, "metadata": pairs(marks)}
        schedule = self._find_or_create(body_if_new)
        self.require_changeable(schedule, spec)
        if _has_ended_with_other_times(schedule, spec):
            delete_job(self.batch, self.id, "jobschedules")
            schedule = self._find_or_create(body_if_new)
        if schedule["state"] in ENDED:
            return stamp_of(schedule)
        if metadata_of(schedule).get(_TIMING_KEY) == timing_hash:
            # The timing is left out, so that Batch has no cause to count the interval anew.
            del body["schedule"]
        if spec.paused and schedule["state"] != "disabled":
            # Batch may take no change once the schedule is paused, so the specification of its jobs is sent first. New
            # times are not sent yet, since they could start a job. The new stamp is sent, so that if this update is
            # killed, the next deploy does not take the pause for a user's.
            stamped = pairs({**metadata_of(schedule), STAMP_KEY: marks[STAMP_KEY]})
            self._change({"jobSpecification": body["jobSpecification"], "metadata": stamped})
            self._switch("disable")
        is_changed = self._change(body)
        if not spec.paused and schedule["state"] == "disabled":
            self._switch("enable")
            is_changed = is_changed or self._change(body)
        if not is_changed:
            self.batch.progress(f"schedule {self.id}: Batch takes its changes only when it is no longer paused")
        job = self.recent_job()
        if job:
            job.follow(pool_id, policy)
        return stamp_of(self._read() or {})

    def require_changeable(self, schedule: Body, spec: ScheduleSpec) -> None:
        """Raises if the schedule has ended and is declared with new times, unless it may be recreated."""
        if _has_ended_with_other_times(schedule, spec) and not spec.recreate:
            raise BatchyardError(
                f"The schedule {self.id} has ended, and Batch cannot give it new times. Set "
                f"schedules.{self.id}.recreate to true to discard it with its jobs, or declare another schedule."
            )

    def find(self) -> Body | None:
        """Returns the schedule, or None if it is gone, on its way out, or someone else's."""
        schedule = self._read()
        if schedule is None or schedule["state"] == "deleting" or not self._is_ours(schedule):
            return None
        return schedule

    def drift(self, paused: bool, pool_id: str, known_stamp: str | None) -> list[str] | None:
        """Says how the schedule differs from its declaration, for a refresh. Returns None if it is gone."""
        schedule = self.find()
        if schedule is None:
            return None
        differences = _faults(schedule, paused, pool_id, known_stamp)
        if schedule["state"] == "disabled" and not paused:
            differences.append("it is disabled")
            if not is_on_pool(schedule, pool_id):
                differences.append("it is on another pool")
        return differences

    def faults(self, paused: bool, pool_id: str, known_stamp: str | None) -> list[str]:
        """Says what a deploy repairs even without a refresh. A pause by hand is left alone."""
        schedule = self.find()
        if schedule is None:
            return ["it is gone"]
        faults = _faults(schedule, paused, pool_id, known_stamp)
        job = self._recent_job_of(schedule)
        if schedule["state"] == "active" and job and job.is_held():
            faults.append("an earlier deploy left its job paused")
        return faults

    def remove(self, how: str, policy: DrainPolicy) -> None:
        """Lets go of a schedule that has left the config. `how` is its `onDelete`.

        Unless it is deleted, it is marked as released, so that it is made anew if it has ended and is declared again.
        """
        schedule = self._read()
        if schedule is None or not self._is_ours(schedule):
            return
        if how == "delete" or schedule["state"] == "deleting":
            delete_job(self.batch, self.id, "jobschedules")
            return
        marks = metadata_of(schedule)
        is_marked = RELEASED_KEY in marks or self._change({"metadata": pairs({**marks, RELEASED_KEY: "true"})})
        if how == "retain":
            # A job that an earlier deploy left paused would never end, and so would keep all later ones from starting.
            job = self._recent_job_of(schedule)
            if job:
                job.end_hold_for_good(policy)
            return
        self._switch("disable")
        if how == "drain":
            job = self.recent_job()
            if job:
                job.remove("drain", policy)
        if is_marked:
            self._switch("terminate")
        else:
            # If it ended without the mark, it would pass for one that ran its course, and could not be declared again.
            self.batch.progress(f"schedule {self.id}: left paused, since Batch does not change a paused schedule")

    def _change(self, body: Body) -> bool:
        """Patches the schedule. Returns False if Batch refuses because it is disabled.

        A schedule that has ended refuses too. That returns True, since it starts no more jobs and needs no change.
        """
        try:
            self.batch.send("PATCH", self._path, body)
        except ServiceError as error:
            if error.code == "JobScheduleDisabled":
                return False
            if error.code not in _ERRORS_OF_AN_ENDED_SCHEDULE:
                raise
        return True

    def _switch(self, action: str) -> None:
        """Enables, disables or terminates the schedule, if its state allows that."""
        self.batch.post_if_allowed(f"{self._path}/{action}")

    def recent_job(self) -> ManagedJob | None:
        """Returns the schedule's latest job. No earlier one can still be running."""
        return self._recent_job_of(self._read() or {})

    def _recent_job_of(self, schedule: Body) -> ManagedJob | None:
        recent = schedule.get("executionInfo", {}).get("recentJob")
        if not recent:
            return None
        return ManagedJob(self.batch, recent["id"], self.owner, self.former_owners, handover=self.handover)

    def _read(self) -> Body | None:
        schedule = self.batch.find(self._path, "id,state,metadata,executionInfo,jobSpecification")
        if schedule is None:
            return None
        return {**schedule, "state": schedule["state"].lower()}

    def _is_ours(self, schedule: Body) -> bool:
        return metadata_of(schedule).get(OWNER_KEY) in (self.owner, *self.former_owners)

    def _find_or_create(self, body: Body) -> Body:
        """Returns the schedule, which is created if it is missing or was removed. Raises if the id is taken."""
        schedule = self._read()
        if schedule and self._is_ours(schedule):
            was_removed = schedule["state"] in ENDED and RELEASED_KEY in metadata_of(schedule)
            if was_removed or schedule["state"] == "deleting":
                delete_job(self.batch, self.id, "jobschedules")
                schedule = None
        if schedule is None:
            # The request may be sent twice, or the id may be someone else's. What is read next tells which it was.
            with ignoring("JobScheduleExists", "JobWithSameIdExists"):
                self.batch.send("POST", "/jobschedules", {"id": self.id, **body})
            schedule = self._read()
        if schedule is None:
            # Jobs and schedules share their ids.
            job = self.batch.find(path("jobs", self.id), "metadata")
            if job is not None:
                raise taken("job", self.id, job)
        if schedule is None or not self._is_ours(schedule):
            raise taken("schedule", self.id, schedule or {})
        return schedule


def _timing_hash(spec: ScheduleSpec) -> str:
    return digest(timing(spec), 16)


def _has_ended_with_other_times(schedule: Body, spec: ScheduleSpec) -> bool:
    """Tells whether the schedule has ended, and is now declared with other times than it had."""
    return schedule["state"] in ENDED and metadata_of(schedule).get(_TIMING_KEY) != _timing_hash(spec)


def _faults(schedule: Body, paused: bool, pool_id: str, known_stamp: str | None) -> list[str]:
    """Lists what a deploy has to repair in the schedule, as phrases for the user."""
    is_active = schedule["state"] == "active"
    faults = {
        "it is active": is_active and paused,
        "it is on another pool": is_active and not is_on_pool(schedule, pool_id),
        "a removal was interrupted": RELEASED_KEY in metadata_of(schedule),
        INTERRUPTED_UPDATE: stamp_of(schedule) != known_stamp,
    }
    return [text for text, holds in faults.items() if holds]
