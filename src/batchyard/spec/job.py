"""A job and its tasks."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from batchyard.spec.base import Model
from batchyard.spec.sweep import SweepSpec
from batchyard.spec.values import (
    BatchId,
    Command,
    Integer,
    Many,
    Retries,
    Text,
    Timeout,
    VariableName,
    any_case,
    declared_in,
)

OnDelete = Annotated[
    Literal["drain", "terminate", "delete", "retain"], any_case("drain", "terminate", "delete", "retain")
]


class TaskSpec(Model):
    command: Command
    """A string runs under the shell, and a list is argv. `{{name}}` stands for a sweep parameter."""
    image: Text | None = None
    """The container image, on a container pool. The container is removed afterwards."""
    user: Text | None = None
    """Run as this one of the pool's `userAccounts`."""
    depends_on: Many[Text] = ()
    """Tasks of this job that must succeed first. The name of a sweep stands for all its tasks."""
    sweep: SweepSpec | None = None
    """Makes one task for each set of values."""
    env: dict[VariableName, Text] = {}
    """Environment variables."""
    slots: Annotated[Integer, Field(ge=1, le=256)] = 1
    """How many of a node's task slots it takes."""
    retries: Retries = 0
    """How often Batch runs it again after a failure; -1 for no limit."""
    timeout: Timeout | None = None
    """Batch ends the task after this long."""

    @property
    def size(self) -> int:
        return self.sweep.size if self.sweep else 1


class JobSpec(Model):
    pool: Annotated[Text, declared_in("pools")]
    """The pool that runs it. The job follows the pool through a roll."""
    priority: Annotated[Integer, Field(ge=-1000, le=1000)] = 0
    """Jobs with a higher priority are scheduled first."""
    tasks: dict[BatchId, TaskSpec] = {}
    """By task id. With none, the job is a standing queue that other systems fill."""
    wait: bool = False
    """Make `pulumi up` wait for the tasks, and fail if one fails."""
    wait_timeout: Timeout = timedelta(hours=2)
    """How long it waits."""
    on_delete: OnDelete = "drain"
    """When the job leaves the config: `drain` lets running tasks finish and then terminates it, `terminate` and
    `delete` stop them at once, and `retain` leaves it running."""

    @property
    def size(self) -> int:
        return sum(task.size for task in self.tasks.values())
