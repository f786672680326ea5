"""A pool of nodes."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from batchyard.spec.base import Invalid, Model
from batchyard.spec.mounts import MountSpec
from batchyard.spec.start_task import StartTaskSpec
from batchyard.spec.values import Count, Integer, Name, Text, Timeout, any_case, declared_in


def _vm_size(value: str) -> str:
    if not (size := re.fullmatch(r"(?:standard_)?([a-z]+)(\d[\w-]*)", value.strip().lower())):
        raise Invalid("This is not the name of a VM size.", "Write it like Standard_D4ds_v5.")
    return f"Standard_{size[1].upper()}{size[2]}"


class NodesSpec(Model):
    dedicated: Count = 0
    """Dedicated nodes."""
    spot: Count = 0
    """Spot nodes, which Azure may evict."""


class ReadinessSpec(Model):
    timeout: Timeout = timedelta(minutes=30)
    """How long `pulumi up` waits for the nodes."""
    min_ready_percent: Annotated[Integer, Field(ge=1, le=100)] = 100
    """The share of the target that must be idle or running."""
    reboot_attempts: Annotated[Count, Field(le=20)] = 1
    """How often a node whose start task failed is rebooted before the deploy fails."""


class RolloutSpec(Model):
    drain_timeout: Timeout = timedelta(hours=2)
    """How long work on a retired pool is waited for."""
    on_timeout: Annotated[Literal["fail", "requeue"], any_case("fail", "requeue")] = "fail"
    """What happens then: the deploy fails, or the pool is deleted and Batch requeues its tasks."""
    revision: Count = 0
    """Raise it to roll the pool."""


class PoolSpec(Model):
    vm_size: Annotated[str, AfterValidator(_vm_size)]
    """An Azure VM size, such as Standard_D4ds_v5."""
    subnet: Annotated[Text, declared_in("network.subnets")] | None = None
    """By default the only subnet, or the one called `nodes`."""
    nodes: NodesSpec | None = None
    """A fixed number of nodes."""
    task_slots: Annotated[Integer, Field(ge=1, le=256)] = 1
    """How many tasks a node runs at once."""
    mounts: Annotated[dict[Name, MountSpec], Field(max_length=10)] = {}
    """Each appears at `$AZ_BATCH_NODE_MOUNTS_DIR/NAME`."""
    start_task: StartTaskSpec | None = None
    """Runs on each node before any task, and again after a reboot."""
    readiness: ReadinessSpec = ReadinessSpec()
    """When the pool counts as working."""
    rollout: RolloutSpec = RolloutSpec()
    """How the pool is replaced when a change needs new nodes."""
