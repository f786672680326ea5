"""Pauses a job without stopping its running tasks, and resumes it.

Batch calls that disabling and enabling. A job that batchyard has paused carries a mark, so that a later deploy can
tell it from one that a person has disabled.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from batchyard.dataplane.jobs.any_job import ENDED, HAS_ENDED, SETTLE_TIMEOUT, mark_job
from batchyard.dataplane.jobs.job_marks import PAUSED_KEY
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import DrainPolicy, polls
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body
from batchyard.spec.times import format_duration

_FIELDS = "id,state,creationTime,lastModified,priority,poolInfo,metadata,onAllTasksComplete"


@dataclass(frozen=True)
class PausableJob:
    """The base of `ManagedJob` that reads and changes the job's state. It does not check who owns the job."""

    batch: Batch
    id: str

    @property
    def _path(self) -> str:
        return path("jobs", self.id)

    def _read(self) -> Body | None:
        job = self.batch.find(self._path, _FIELDS)
        if job is None:
            return None
        return {**job, "state": job["state"].lower()}

    def _require(self) -> Body:
        job = self._read()
        if job is None:
            raise BatchyardError(f"The job {self.id} was deleted meanwhile. Run `pulumi refresh`, then `pulumi up`.")
        return job

    def _mark(self, job: Body, marks: Mapping[str, str | None]) -> None:
        mark_job(self.batch, self.id, job, marks)

    def pause(self, policy: DrainPolicy, purpose: str, meanwhile: Callable[[], None] = lambda: None) -> Body:
        """Disables the job, waits for its running tasks to finish, and returns the job.

        :param purpose: Says in messages why the job is paused. It completes "it is not ready …".
        :param meanwhile: This is called at each poll of the wait.
        """
        # A job that is being enabled is about to be active, and must then be disabled like any other.
        job = self._await_state(lambda state: state != "enabling", SETTLE_TIMEOUT) or self._require()
        if job["state"] == "active":
            # The mark comes first, so that a deploy that is killed in between leaves no disabled job without it.
            self._mark(job, {PAUSED_KEY: "true"})
            self._disable("wait")
        if job["state"] != "disabled":
            self.batch.progress(f"job {self.id}: letting its running tasks finish, {purpose}")
        paused = self._await_state(_runs_nothing, policy.timeout, meanwhile)
        if paused is None and policy.requeue:
            self._disable("requeue")
            paused = self._await_state(_runs_nothing, SETTLE_TIMEOUT)
        if paused is not None:
            return paused
        raise BatchyardError(
            f"The job {self.id} still has running tasks after {format_duration(policy.timeout)}, so it is not ready "
            f"{purpose}. They run on, and its queued tasks are held.\n"
            "Run the command again to go on, or set the pool's rollout.onTimeout to requeue."
        )

    def _disable(self, tasks: str) -> None:
        """Disables the job. `tasks` says what Batch does with its running tasks: `wait` or `requeue`.

        A job that has ended, or is disabled already, runs nothing, so Batch's refusal of it is no error.
        """
        with ignoring(*HAS_ENDED, "JobDisabled"):
            self.batch.send("POST", f"{self._path}/disable", {"disableTasks": tasks})

    def resume(self, job: Body, policy: DrainPolicy) -> None:
        """Enables a job that batchyard had disabled. `job` is what `ManagedJob.ensure` returned."""
        if PAUSED_KEY not in metadata_of(job):
            return
        job = self._require()
        if job["state"] == "disabling":
            job = self._await_disabled(policy.timeout)
        if job["state"] == "disabled":
            # The job may have left that state since it was read. The wait below shows where it has got to.
            with ignoring("OperationInvalidForCurrentState", *HAS_ENDED):
                self.batch.send("POST", f"{self._path}/enable")
            job = self._await_state(lambda state: state not in ("disabled", "enabling"), SETTLE_TIMEOUT) or job
        if job["state"] == "disabled":
            raise BatchyardError(f"Batch did not enable the job {self.id}. Run `pulumi up` again.")
        self._mark(job, {PAUSED_KEY: None})

    def _await_disabled(self, timeout: timedelta) -> Body:
        """Waits for the running tasks. It never requeues them, whatever the policy, as the job stays on its pool."""
        self.batch.progress(f"job {self.id}: letting its running tasks finish, to be enabled again")
        job = self._await_state(_runs_nothing, timeout)
        if job is None:
            raise BatchyardError(
                f"An earlier deploy has paused the job {self.id}, and Batch enables it only when its running tasks "
                f"have finished. They are unharmed, and still run after {format_duration(timeout)}.\n"
                "Its queued tasks are held until then. Run the command again when the running ones have finished."
            )
        return job

    def _await_state(
        self, accept: Callable[[str], bool], timeout: timedelta, meanwhile: Callable[[], None] = lambda: None
    ) -> Body | None:
        """Returns the job once its state is acceptable, or None at the deadline."""
        for _ in polls(timeout):
            job = self._require()
            if accept(job["state"]):
                return job
            meanwhile()
        # The last call of `meanwhile` may have taken long.
        job = self._require()
        return job if accept(job["state"]) else None


def _runs_nothing(state: str) -> bool:
    return state == "disabled" or state in ENDED
