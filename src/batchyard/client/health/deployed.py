"""What a stack's state says of its pools, and of the deploy that last wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from batchyard.plan.pool.description import PoolDescription
from batchyard.recovery.state import State
from batchyard.spec.rollout import ReadinessSpec, RolloutSpec
from batchyard.spec.times import parse_duration


@dataclass(frozen=True)
class Deployed:
    """The facts that only the state has. They are those of the last deploy, whatever the config says today."""

    written_at: datetime
    has_pending_steps: bool
    """A deploy is running, or was killed. The state cannot tell which."""
    pending_pool_ids: frozenset[str]
    """The pools that the pending steps are about."""
    ready_pool_ids: frozenset[str]
    """The pools that are in service, because a deploy has found their nodes to work."""
    descriptions: Mapping[str, PoolDescription]
    """The config that each pool was deployed with, by the pool's id."""

    @classmethod
    def read(cls, state: State) -> Self:
        pending = [operation.entry for operation in state.operations]
        # batchyard's dynamic resources call a pool's id `poolId`, and azure-native's pool calls it `poolName`.
        pending_ids = [entry.inputs.get(key) for entry in pending for key in ("poolId", "poolName")]
        ready = [entry for entry in state.entries if entry.kind == "PoolReady" and not entry.is_replaced]
        descriptions = {}
        # A pool that never became ready is described only by its `PoolGuard`. For any other pool, the second loop
        # replaces that with the description in `PoolReady`, which has the size that took effect.
        for entry in state.entries:
            description = PoolDescription.read(entry.inputs.get("description"))
            if entry.kind == "PoolGuard" and description:
                descriptions[entry.inputs["poolId"]] = description
        for entry in ready:
            description = PoolDescription.read(entry.outputs.get("description"))
            if description:
                descriptions[entry.outputs["poolId"]] = description
        return cls(
            written_at=state.written_at,
            has_pending_steps=bool(pending),
            pending_pool_ids=frozenset(pool_id for pool_id in pending_ids if isinstance(pool_id, str)),
            ready_pool_ids=frozenset(entry.outputs["poolId"] for entry in ready if "poolId" in entry.outputs),
            descriptions=descriptions,
        )


def readiness_timeout(description: PoolDescription | None) -> timedelta:
    """Returns the `readiness.timeout` that a pool was deployed with, or the default if the state does not say."""
    fields = description.fields if description else {}
    return parse_duration(fields.get("readiness.timeout", ReadinessSpec().timeout))


def longest_silence(description: PoolDescription | None) -> timedelta:
    """Returns how long a running deploy may go without a visible step.

    It may wait one readiness timeout for the pool's nodes, another for its probe, and then for the old pool to drain.
    """
    fields = description.fields if description else {}
    drain_timeout = parse_duration(fields.get("rollout.drainTimeout", RolloutSpec().drain_timeout))
    return 2 * readiness_timeout(description) + drain_timeout
