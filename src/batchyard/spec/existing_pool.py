"""The config of a pool that someone else made, and that the stack's jobs and schedules only use."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ValidationInfo, model_validator

from batchyard.spec.base import Invalid, Model, Source
from batchyard.spec.resource_ids import IdentityId
from batchyard.spec.rollout import RolloutSpec
from batchyard.spec.times import Timeout
from batchyard.spec.values import BatchId, Text, any_case, declared_in

EXISTING_POOLS = "existingPools"
"""The entries of `pools` that have `existing` are parsed as a section of their own, under this name.

Users do not write it. It appears in `Source.names` and in the location of a validation error.
"""


class ExistingRolloutSpec(Model):
    drain_timeout: Timeout = timedelta(hours=2)
    """A deploy waits this long for a job's running tasks, before it moves the job to this pool or removes the job."""
    on_timeout: Annotated[Literal["fail", "requeue"], any_case("fail", "requeue")] = "fail"
    """This says what happens when `drainTimeout` has passed. With `fail`, the deploy fails and the tasks run on. With
    `requeue`, they are stopped and queued again."""

    @property
    def as_rollout(self) -> RolloutSpec:
        return RolloutSpec(drain_timeout=self.drain_timeout, on_timeout=self.on_timeout)


class ExistingPoolSpec(Model):
    """A pool that the stack never changes or deletes."""

    existing: BatchId
    """This is the id in Batch of a pool of `account.existing`. The stack's jobs and schedules can use that pool, and
    the stack [never changes or deletes it](importing.md#using-a-pool-as-it-is)."""
    identity: IdentityId | None = None
    """Tasks reach storage as this managed identity, which the pool must have. The stack gives it the roles that its
    jobs and schedules need."""
    rollout: ExistingRolloutSpec = ExistingRolloutSpec()
    """This says how long running tasks are waited for."""

    @model_validator(mode="before")
    @classmethod
    def _takes_no_settings(cls, data: Any) -> Any:
        # `vmSize` shows that a whole pool's config was given `existing`. Any other key is refused as unknown.
        if isinstance(data, dict) and "vmSize" in data:
            message = "The stack does not change a pool that it names with `existing`."
            fix = "Remove `existing` to make a new pool from these keys, or remove the keys."
            raise Invalid(message, fix, at=("vmSize",), rule="conflicting-keys")
        return data


def is_existing_pool(entry: object) -> bool:
    """Tells whether an entry of `pools`, which may not be validated yet, names a pool that exists."""
    return isinstance(entry, ExistingPoolSpec) or (isinstance(entry, dict) and "existing" in entry)


def _require_own_pool(name: str, info: ValidationInfo) -> str:
    if isinstance(info.context, Source) and name in info.context.names.get(EXISTING_POOLS, ()):
        message = f"The pool {name} has `existing`, so only jobs and schedules can use it."
        raise Invalid(message, "Name a pool that the stack makes.", rule="existing-pool")
    return name


OwnPoolName = Annotated[Text, declared_in("pools"), AfterValidator(_require_own_pool)]
"""This is the name of a pool that the stack makes."""
