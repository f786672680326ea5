"""The config of a schedule, under which Batch runs one task again and again, each time in a job of its own."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import model_validator

from batchyard.spec.base import Invalid
from batchyard.spec.job import WorkSpec
from batchyard.spec.task import SingleTaskSpec, TaskSpec
from batchyard.spec.times import Duration, Moment, between

Interval = Annotated[Duration, between("1m", "3650d")]


class ScheduleSpec(WorkSpec):
    task: SingleTaskSpec
    """Each job of the schedule runs this one task, and ends with it."""
    every: Interval | None = None
    """A job starts this long after the last one started, but never before that one has ended. Without this key, the
    schedule runs a single job, at `start`."""
    start: Moment | None = None
    """The first job starts at this time, which is in UTC unless it has an offset. By default it starts at once."""
    end: Moment | None = None
    """No job starts after this time."""
    start_window: Interval | None = None
    """A job is skipped if it cannot start within this long of the time when it is due."""
    paused: bool = False
    """The schedule starts no more jobs. One that is already running goes on."""

    @model_validator(mode="after")
    def _is_ever_due(self) -> Self:
        if not self.start:
            self.require("every")
        elif self.end and self.end <= self.start:
            raise Invalid("This is not after `start`.", "Move one of them.", at=("end",))
        return self

    @property
    def tasks_by_path(self) -> Mapping[str, TaskSpec]:
        # Callers expect a job's `TaskSpec`, which has more keys, such as `sweep`. Those get their defaults here.
        return {"task": TaskSpec.model_construct(**dict(self.task))}
