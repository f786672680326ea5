"""A job schedule has a clock, which starts a job whenever one is due and the previous job has ended."""

import asyncio
import copy
import math
import time
from typing import Any, Protocol

from batchyard.sandbox.batch.jobs.job import SPECIFICATION_FIELDS, AccountOfJob, Job
from batchyard.sandbox.batch.wire.bodies import checked_fields, checked_id, checked_seconds, checked_time, seconds_of
from batchyard.sandbox.batch.wire.defaults import with_defaults
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_property
from batchyard.sandbox.batch.wire.stateful import Stateful
from batchyard.sandbox.world import Json, timestamp

REQUIRED_FIELDS = ("schedule", "jobSpecification")
CHANGEABLE_FIELDS = (*REQUIRED_FIELDS, "metadata")
_ERROR_BY_CLOSED_STATE = {
    "completed": "JobScheduleCompleted",
    "terminating": "JobScheduleBeingTerminated",
    "deleting": "JobScheduleBeingDeleted",
}
_SHORTEST_DURATION_SECONDS = 60
_TICK_SECONDS = 0.05
_NEVER = math.inf


class AccountOfSchedule(AccountOfJob, Protocol):
    """This is what a schedule needs from its Batch account, on top of what its jobs need."""

    jobs: dict[str, Job]

    def forget_schedule(self, schedule_id: str) -> None: ...


class Schedule(Stateful):
    """A job schedule, with the jobs that it has started."""

    def __init__(self, account: AccountOfSchedule, body: Any) -> None:
        super().__init__("active")
        body = checked_fields(body, required=("id", *REQUIRED_FIELDS), optional=("displayName", "metadata"))
        self._account = account
        self.id = checked_id(body["id"])
        self.body: Json = {}
        self.jobs: list[Job] = []
        self._next_job_time = _NEVER
        self._clock: asyncio.Task[None] | None = None
        self.update(body)

    def start_clock(self) -> None:
        self._clock = asyncio.create_task(self._run_clock())

    def require_open(self) -> None:
        """Raises Batch's error if the schedule has completed, or is being terminated or deleted."""
        if self.state in _ERROR_BY_CLOSED_STATE:
            raise BatchError(409, _ERROR_BY_CLOSED_STATE[self.state], f"The specified job schedule is {self.state}.")

    def update(self, changes: Json) -> None:
        self.require_open()
        body = {**self.body, **changes}
        _check_times(body["schedule"])
        specification = checked_fields(body["jobSpecification"], required=("poolInfo",), optional=SPECIFICATION_FIELDS)
        # A trial job, which the account never lists, makes the schedule refuse now what its jobs would refuse later.
        self._new_job(specification).terminate("Trial")
        self.body = body
        if "schedule" in changes:
            # New times start the count afresh, so the next job is due as soon as they allow.
            self._next_job_time = max(self._time_of("doNotRunUntil", default=0), time.time())
        self.touch()

    def switch_to(self, state: str) -> None:
        self.require_open()
        self.enter(state)
        if state == "terminating":
            for job in self.jobs:
                job.terminate("TerminateJobSchedule")

    def delete(self) -> None:
        self.enter("deleting")
        for job in self.jobs:
            if job.state not in ("deleting", "deleted"):
                job.delete()

    def _new_job(self, specification: Json, number: int | None = None) -> Job:
        return Job(self._account, {"id": self.id, **copy.deepcopy(specification)}, number)

    def _time_of(self, key: str, *, default: float) -> float:
        text = self.body["schedule"].get(key)
        return checked_time(key, text).timestamp() if text else default

    def _duration_of(self, key: str) -> float:
        """Returns a duration of the schedule in seconds of the sandbox's faster clock. An unset one is endless."""
        seconds = seconds_of(self.body["schedule"].get(key)) or math.inf
        return seconds / self._account.world.faults.schedule_speed

    async def _run_clock(self) -> None:
        """Advances the schedule as time passes, and removes it once it has been deleted and its jobs have gone."""
        while self.state != "deleting" or any(job.state != "deleted" for job in self.jobs):
            if not self.jobs or self.jobs[-1].state in ("completed", "deleted"):
                self._advance(time.time())
            await asyncio.sleep(_TICK_SECONDS)
        self._account.forget_schedule(self.id)

    def _advance(self, now: float) -> None:
        """Completes the schedule if it has no more jobs to start, or starts the job that is due.

        A job that is later than `startWindow` allows is skipped.
        """
        is_over = self._next_job_time == _NEVER or now > self._time_of("doNotRunAfter", default=_NEVER)
        if self.state == "terminating" or (self.state == "active" and is_over):
            self.enter("completed")
        if self.state != "active" or now < self._next_job_time:
            return
        # A schedule that does not recur has an endless interval, which makes the time of its next job `_NEVER`.
        interval = self._duration_of("recurrenceInterval")
        # Batch does not make up for turns that were missed, so only the lateness for the latest turn counts.
        lateness = (now - self._next_job_time) % interval
        self._next_job_time = now - lateness + interval
        if lateness <= self._duration_of("startWindow"):
            job = self._new_job(self.body["jobSpecification"], len(self.jobs) + 1)
            self._account.jobs[job.id.lower()] = job
            self.jobs.append(job)

    def view(self) -> Json:
        execution_info: Json = {}
        if self.jobs:
            latest_job = self.jobs[-1]
            execution_info["recentJob"] = {"id": latest_job.id, "url": latest_job.settings.url}
        if self.state == "active" and self._next_job_time != _NEVER:
            execution_info["nextRunTime"] = timestamp(self._next_job_time)
        url = f"{self._account.url}/jobschedules/{self.id}"
        return {**with_defaults(self.body), **self.common_fields(), "url": url, "executionInfo": execution_info}


def _check_times(given: Json) -> None:
    times = checked_fields(given, optional=("doNotRunUntil", "doNotRunAfter", "startWindow", "recurrenceInterval"))
    for key in ("doNotRunUntil", "doNotRunAfter"):
        if key in times:
            checked_time(key, times[key])
    for key in ("startWindow", "recurrenceInterval"):
        seconds = checked_seconds(key, times.get(key))
        if seconds and seconds < _SHORTEST_DURATION_SECONDS:
            raise invalid_property(key, times[key], "It must be at least one minute.")
