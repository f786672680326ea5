"""The properties that a `PoolReady` keeps in Pulumi's state, and the functions that read them."""

from typing import NotRequired, TypedDict

from batchyard.dataplane.pools.fallback import size_name
from batchyard.dataplane.pools.pool_state import PoolState
from batchyard.dataplane.pools.scale import Scale
from batchyard.dataplane.pools.verdict import Goal
from batchyard.dynamic.properties import DriftProps, GrantedProps, OnPoolProps, OwnedProps
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.wire import Body


class ProbeProps(TypedDict):
    task: NotRequired[Body]
    """The task that proves that a node works. It is absent if the probe is switched off."""
    spot: bool
    """Whether a pool without nodes borrows a Spot node for the probe."""


class ReadinessProps(TypedDict):
    timeoutSeconds: float
    minReadyPercent: float
    rebootAttempts: float


class FallbackProps(TypedDict):
    sizes: list[str]
    """The pool's `vmSize`, followed by its `fallbackSizes`."""
    probe: NotRequired[Body]
    """The probe's task. `pool repair` reads it from the stack's outputs, where these settings are repeated."""


class PoolReadyProps(OnPoolProps, OwnedProps, GrantedProps, DriftProps):
    """The constructor of `PoolReady` describes the inputs. Pulumi hands every number back as a float."""

    token: str
    scale: NotRequired[Body]
    probe: ProbeProps
    strategy: str
    pace: NotRequired[str]
    """The stored form of a `Pace`."""
    readiness: ReadinessProps
    fallback: NotRequired[FallbackProps]
    otherSize: NotRequired[str | None]
    """The size that the pool had when it was last ready, unless that was its `vmSize`."""
    secrets: dict[str, str]
    description: str
    freeCores: NotRequired[dict[str, int]]
    freePools: NotRequired[float]
    startupSeconds: NotRequired[float | None]
    readyAt: NotRequired[str]
    provenTokens: NotRequired[list[str]]
    """The tokens of the latest pools that have passed their probe, oldest first."""
    poolCreatedAt: NotRequired[str | None]
    """When Batch made the pool that last passed, which tells it from a later one with the same id."""


def sizes_of(props: PoolReadyProps) -> list[str]:
    """Returns all the sizes of a pool that has `fallbackSizes`, and none for any other."""
    fallback = props.get("fallback")
    return fallback["sizes"] if fallback else []


def other_size_of(pool: PoolState, props: PoolReadyProps) -> str | None:
    """Returns the pool's size unless it is the `vmSize` of its config. It need not be among its sizes any more."""
    description = PoolDescription.read(props.get("description"))
    # An override gives the pool a size that the description does not show, and that is no fallback.
    if description is None or "overrides.vmSize" in description.fields or pool.has_size(description.vm_size):
        return None
    return size_name(pool.vm_size, sizes_of(props))


def deallocation_option(props: PoolReadyProps) -> str:
    """Returns what becomes of the tasks on a node that leaves. They finish, unless an override says otherwise."""
    scale = props.get("scale") or {}
    fixed_scale = scale.get("fixedScale") or {}
    return str(fixed_scale.get("nodeDeallocationOption", "TaskCompletion")).lower()


def proven_tokens(outputs: PoolReadyProps) -> list[str]:
    """Returns the tokens of the pools that have passed their probe, oldest first. Release 1 kept only the last."""
    tokens = outputs.get("provenTokens") or [outputs["token"]]
    return [token for token in tokens if token]


def goal_of(props: PoolReadyProps) -> Goal:
    readiness = props["readiness"]
    return Goal(Scale.read(props.get("scale")), int(readiness["minReadyPercent"]), int(readiness["rebootAttempts"]))
