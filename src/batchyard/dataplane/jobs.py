"""Creates, moves and removes a job. Each step reads where the last one got to, so any can be resumed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta

from batchyard.dataplane.client import Batch, any_of, metadata_of, path
from batchyard.dataplane.service import ignoring
from batchyard.dataplane.waiting import DrainPolicy, polls
from batchyard.errors import BatchyardError
from batchyard.plan.wire import OWNER_KEY, Body, pairs
from batchyard.spec import JobSpec
from batchyard.spec.values import format_duration

UNFINISHED = any_of("state", "active", "preparing", "running")
ENDED = ("terminating", "completed")

_PAUSED_KEY = "batchyard.paused"
"""Set while batchyard has the job disabled, to tell that from a user's own pause."""
_RELEASED_KEY = "batchyard.released"
"""Set when the job has left the config."""
_FIELDS = "id,state,priority,poolInfo,metadata"
_SETTLE_TIMEOUT = timedelta(minutes=30)


def _is_managed_by(job: Body, owner: str) -> bool:
    marks = metadata_of(job)
    return marks.get(OWNER_KEY) == owner and _RELEASED_KEY not in marks


@dataclass(frozen=True)
class ManagedJob:
    batch: Batch
    id: str
    owner: str
    former_owners: Collection[str] = ()
    """What the stack was called when it made the job."""

    @property
    def _path(self) -> str:
        return path("jobs", self.id)

    def ensure(self, spec: JobSpec, pool_id: str, policy: DrainPolicy) -> Body:
        """The job as declared, on that pool, without regard to its tasks. One that has ended stays as it is."""
        job = self._find_or_create(spec, pool_id)
        if job["state"] in ENDED:
            return job
        marks = metadata_of(job)
        if job.get("priority", 0) != spec.priority or not _is_managed_by(job, self.owner):
            self._patch(job, {"priority": spec.priority}, {OWNER_KEY: self.owner, _RELEASED_KEY: None})
        if job["poolInfo"].get("poolId", "").lower() != pool_id.lower():
            job = self._pause(policy, f"to move to {pool_id}")
            if job["state"] in ENDED:
                return job
            self.batch.send("PATCH", self._path, {"poolInfo": {"poolId": pool_id}})
        elif _PAUSED_KEY not in marks:
            return job
        return self._resume(policy)

    def drift(self, spec: JobSpec, pool_id: str) -> list[str] | None:
        """How the job differs from its declaration, or None if it is gone."""
        job = self._read()
        if job is None or job["state"] == "deleting" or not self._is_ours(job):
            return None
        if job["state"] in ENDED:
            return []
        differences = {
            f"its priority is {job.get('priority', 0)}": job.get("priority", 0) != spec.priority,
            "it is on another pool": job["poolInfo"].get("poolId", "").lower() != pool_id.lower(),
            "a move or removal was interrupted": not metadata_of(job).keys().isdisjoint((_PAUSED_KEY, _RELEASED_KEY)),
        }
        return [text for text, differs in differences.items() if differs]

    def remove(self, how: str, policy: DrainPolicy) -> None:
        job = self._read()
        if job is None or not self._is_ours(job):
            return
        if how == "delete" or job["state"] == "deleting":
            delete_job(self.batch, self.id)
            return
        if how == "drain" and job["state"] not in ENDED:
            job = self._pause(policy, "to be terminated")
        if job["state"] not in ENDED:
            self._patch(job, {}, {_RELEASED_KEY: "true"})
            if how != "retain":
                with ignoring("JobCompleted", "JobBeingTerminated"):
                    self.batch.send("POST", f"{self._path}/terminate", {"terminateReason": "RemovedFromStack"})

    def _read(self) -> Body | None:
        job = self.batch.find(self._path, _FIELDS)
        return job and {**job, "state": job["state"].lower()}

    def _require(self) -> Body:
        if (job := self._read()) is None:
            raise BatchyardError(f"The job {self.id} was deleted meanwhile. Run `pulumi refresh`, then `pulumi up`.")
        return job

    def _is_ours(self, job: Body) -> bool:
        return metadata_of(job).get(OWNER_KEY) in (self.owner, *self.former_owners)

    def _find_or_create(self, spec: JobSpec, pool_id: str) -> Body:
        job = self._read()
        if job and self._is_ours(job):
            was_removed = job["state"] in ENDED and _RELEASED_KEY in metadata_of(job)
            if not was_removed and job["state"] != "deleting":
                return job
            delete_job(self.batch, self.id)
            job = None
        if job is None:
            body = {
                "id": self.id,
                "poolInfo": {"poolId": pool_id},
                "priority": spec.priority,
                # Always on: it cannot be switched on later.
                "usesTaskDependencies": True,
                "metadata": pairs({OWNER_KEY: self.owner}),
            }
            with ignoring("JobExists"):
                self.batch.send("POST", "/jobs", body)
            job = self._require()
        if not self._is_ours(job):
            creator = metadata_of(job).get(OWNER_KEY, "someone else")
            raise BatchyardError(
                f"The account already has a job {self.id}, made by {creator}. It was left as it is. "
                f"Rename jobs.{self.id}, or delete that job."
            )
        return job

    def _patch(self, job: Body, changes: Body, marks: dict[str, str | None]) -> None:
        """Batch replaces metadata whole."""
        merged = {name: value for name, value in {**metadata_of(job), **marks}.items() if value is not None}
        self.batch.send("PATCH", self._path, {**changes, "metadata": pairs(merged)})

    def _pause(self, policy: DrainPolicy, purpose: str) -> Body:
        """Disables the job once its running tasks have finished."""
        job = self._await_state(lambda state: state != "enabling", _SETTLE_TIMEOUT) or self._require()
        if job["state"] == "active":
            self._patch(job, {}, {_PAUSED_KEY: "true"})
            self._disable("wait")
        if job["state"] != "disabled":
            self.batch.progress(f"job {self.id}: letting its running tasks finish, {purpose}")
        if paused := self._await_state(_is_still, policy.timeout):
            return paused
        if policy.requeue:
            self._disable("requeue")
            if paused := self._await_state(_is_still, _SETTLE_TIMEOUT):
                return paused
        raise BatchyardError(
            f"The job {self.id} still has running tasks after {format_duration(policy.timeout)}, so it is not ready "
            f"{purpose}. They run on, and its queued tasks are held.\n"
            "Run the command again to go on, or set the pool's rollout.onTimeout to requeue."
        )

    def _disable(self, tasks: str) -> None:
        with ignoring("JobCompleted", "JobBeingTerminated", "JobDisabled"):
            self.batch.send("POST", f"{self._path}/disable", {"disableTasks": tasks})

    def _resume(self, policy: DrainPolicy) -> Body:
        job = self._require()
        if _PAUSED_KEY not in metadata_of(job):
            return job
        if job["state"] == "disabling":
            job = self._pause(policy, "to be enabled again")
        if job["state"] == "disabled":
            with ignoring("OperationInvalidForCurrentState"):
                self.batch.send("POST", f"{self._path}/enable")
            job = self._await_state(lambda state: state not in ("disabled", "enabling"), _SETTLE_TIMEOUT) or job
        if job["state"] == "disabled":
            raise BatchyardError(f"Batch did not enable the job {self.id}. Run `pulumi up` again.")
        # With its last task done, the job may end at any moment.
        with ignoring("JobCompleted", "JobBeingTerminated"):
            self._patch(job, {}, {_PAUSED_KEY: None})
        return job

    def _await_state(self, accept: Callable[[str], bool], timeout: timedelta) -> Body | None:
        return next((job for _ in polls(timeout) if accept((job := self._require())["state"])), None)


def delete_job(batch: Batch, job_id: str) -> None:
    """Waits, because the id stays taken until the job is gone."""
    with ignoring("JobNotFound", "JobBeingDeleted"):
        batch.send("DELETE", path("jobs", job_id))
    if not any(batch.find(path("jobs", job_id), "id") is None for _ in polls(_SETTLE_TIMEOUT)):
        raise BatchyardError(f"Batch is still deleting the job {job_id}. Run the command again later.")


def _is_still(state: str) -> bool:
    return state == "disabled" or state in ENDED
