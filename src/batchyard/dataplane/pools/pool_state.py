"""What a pool looks like now, in a number of requests that does not depend on its size."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from batchyard.dataplane.transport.client import Batch, any_of, metadata_of, path
from batchyard.dataplane.transport.service import describe_error
from batchyard.plan.wire import Body

USABLE = ("idle", "running")
FAULTY = ("starttaskfailed", "unusable")
MAX_NODES_A_CALL = 100
"""Batch removes at most this many nodes in one request. The listings of nodes here stop at the same number."""
UNUSABLE_GRACE = timedelta(minutes=10)
"""How long an unusable node is given to show as evicted, or to recover. Azure gives no figure."""
PARKED_TIMEOUT = "PT17M17S"
"""A deploy that shrinks a pool only for a while gives that resize this odd timeout. Batch shows it until the next
resize, so a later deploy can tell what a killed one has left from a size that was set by hand."""
REPAIR_KEY = "batchyard.repair"
"""A repair keeps its note under this name in a pool's metadata."""
# A node whose error code has one of these words in it was set up wrongly, and does not recover.
_SETUP_ERRORS = re.compile("Mount|Disk|Package|Container|Image|Extension|Certificate|StartTask|Authoriz", re.I)

POOL_FIELDS = (
    "id,state,creationTime,allocationState,resizeErrors,vmSize,enableAutoScale,enableInterNodeCommunication,"
    "targetDedicatedNodes,targetLowPriorityNodes,currentDedicatedNodes,currentLowPriorityNodes,autoScaleRun,"
    "autoScaleFormula,resizeTimeout"
)
"""The fields to select for `PoolState.read`. A caller adds those for `allocation_since` and `repair_note` if needed."""
FAULT_FIELDS = "id,state,stateTransitionTime,startTaskInfo,errors,isDedicated"
"""The fields to select for `FaultyNode.read`."""


class Target(NamedTuple):
    """How many nodes of each kind a pool is to have."""

    dedicated: int
    spot: int


class ResizeError(NamedTuple):
    """One reason why a pool's last resize failed."""

    code: str
    description: str


@dataclass(frozen=True)
class FaultyNode:
    """A node that does not work, with the cause that Batch gives."""

    id: str
    state: str
    since: str
    """When the node entered its state, in ISO 8601. It is empty if Batch does not say."""
    code: str = ""
    description: str = ""
    exit_code: int | None = None
    """The start task's exit code, unless that is 0."""
    is_spot: bool = False

    @classmethod
    def read(cls, node: Body) -> Self:
        start_task = node.get("startTaskInfo") or {}
        errors = node.get("errors") or []
        if not errors and start_task.get("failureInfo"):
            errors = [start_task["failureInfo"]]
        return cls(
            id=node["id"],
            state=node["state"].lower(),
            since=node.get("stateTransitionTime", ""),
            code=errors[0].get("code", "") if errors else "",
            description="; ".join(map(describe_error, errors)),
            exit_code=start_task.get("exitCode") or None,
            is_spot=node.get("isDedicated") is False,
        )

    def may_pass(self, now: datetime) -> bool:
        """Tells whether the fault may go away by itself.

        Batch also calls a node unusable when it has lost touch with it, and may do so at first when it is evicted.
        """
        if self.state != "unusable" or _SETUP_ERRORS.search(self.code) or not self.since:
            return False
        return now - datetime.fromisoformat(self.since) < UNUSABLE_GRACE


@dataclass(frozen=True)
class PoolState:
    """One observation of a pool and its nodes."""

    id: str
    created: datetime
    vm_size: str
    target: Target
    steady: bool = True
    deleting: bool = False
    autoscale: bool = False
    inter_node: bool = False
    resize_errors: tuple[ResizeError, ...] = ()
    dedicated: Mapping[str, int] = field(default_factory=dict)
    """The number of dedicated nodes in each state. The states' names are in lower case."""
    spot: Mapping[str, int] = field(default_factory=dict)
    """The same for Spot nodes."""
    faulty: tuple[FaultyNode, ...] = ()
    """At most `MAX_NODES_A_CALL` of the faulty nodes. `dedicated` and `spot` count them all."""
    awaits_formula: bool = False
    """The pool's formula has not run yet, so its targets mean nothing."""
    formula_error: str = ""
    size: int = 0
    """The number of nodes that the pool itself reports. The counts by state lag behind it."""
    formula_lacks_samples: bool = False
    """The formula has failed only for want of samples, so it may work once more of them have arrived."""
    formula_run_time: str = ""
    is_parked: bool = False
    """A deploy has shrunk the pool until a job can move to it, or to change its VM size."""
    allocation_since: datetime | None = field(default=None, compare=False)
    """When the pool's last resize ended, or its present one began."""
    repair_note: str = ""
    """The stored form of a `RepairNote`, if a repair has left one."""
    observed: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    """When this observation was made, by this machine's clock."""

    @classmethod
    def read(cls, pool: Body, counts: Body, faulty: tuple[FaultyNode, ...] = ()) -> Self:
        """Builds the state from Batch's JSON for the pool, and from the pool's entry in `/nodecounts`."""
        run = pool.get("autoScaleRun") or {}
        allocation_since = pool.get("allocationStateTransitionTime")
        error = run.get("error") if pool.get("enableAutoScale") else None
        return cls(
            id=pool["id"],
            created=datetime.fromisoformat(pool["creationTime"]),
            vm_size=pool.get("vmSize", ""),
            target=Target(pool.get("targetDedicatedNodes", 0), pool.get("targetLowPriorityNodes", 0)),
            steady=pool["allocationState"].lower() == "steady",
            deleting=pool["state"].lower() == "deleting",
            autoscale=pool.get("enableAutoScale", False),
            inter_node=pool.get("enableInterNodeCommunication", False),
            resize_errors=tuple(map(_resize_error, pool.get("resizeErrors", []))),
            dedicated=_by_state(counts.get("dedicated")),
            spot=_by_state(counts.get("lowPriority")),
            faulty=faulty,
            awaits_formula=pool.get("enableAutoScale", False) and not pool.get("autoScaleRun"),
            formula_error=_describe_formula_error(error) if error else "",
            formula_lacks_samples=bool(error and _lacks_samples(error, pool.get("autoScaleFormula", ""))),
            formula_run_time=run.get("timestamp", ""),
            is_parked=not pool.get("enableAutoScale") and pool.get("resizeTimeout") == PARKED_TIMEOUT,
            allocation_since=datetime.fromisoformat(allocation_since) if allocation_since else None,
            repair_note=metadata_of(pool).get(REPAIR_KEY, ""),
            size=pool.get("currentDedicatedNodes", 0) + pool.get("currentLowPriorityNodes", 0),
        )

    @property
    def nodes(self) -> Counter[str]:
        """Returns the number of nodes in each state, dedicated and Spot together."""
        return Counter(self.dedicated) + Counter(self.spot)

    @property
    def counts_lag(self) -> bool:
        """Tells whether the pool has nodes that the counts by state do not show yet."""
        return self.nodes.total() < self.size

    @property
    def is_kept_empty(self) -> bool:
        """Tells whether the pool's targets are zero, and stay so because its formula fails."""
        return bool(self.formula_error) and not sum(self.target)

    def has_size(self, vm_size: str) -> bool:
        return self.vm_size.lower() == vm_size.lower()

    def count(self, *states: str) -> int:
        return sum(self.nodes[state] for state in states)


def _resize_error(error: Body) -> ResizeError:
    return ResizeError(error.get("code", ""), describe_error(error))


def _describe_formula_error(error: Body) -> str:
    """Describes a formula's failure in one line.

    Batch's message is a general one. The line and the cause are among its values.
    """
    causes = [entry["value"] for entry in error.get("values") or [] if entry.get("name") == "Message"]
    if not causes:
        return describe_error(error)
    return f"{error.get('code', '')}: {' '.join(causes)}"


def _lacks_samples(error: Body, formula: str) -> bool:
    """Tells whether a formula failed only for want of samples.

    An empty list of samples can also fail a formula later on, with a code that does not say so.
    """
    if error.get("code") == "InsufficientSampleData":
        return True
    # The formula parser is slow to load, and formulas seldom fail.
    from batchyard.autoscale.trials import fails_only_without_samples

    return fails_only_without_samples(formula, datetime.now(UTC))


def _by_state(counts: Body | None) -> dict[str, int]:
    return {state.lower(): count for state, count in (counts or {}).items() if count and state != "total"}


def observe(batch: Batch, pool_id: str) -> PoolState | None:
    """Reads a pool's state in two requests, or three if a node is faulty. Returns None if there is no such pool."""
    pool = batch.find(path("pools", pool_id), f"{POOL_FIELDS},allocationStateTransitionTime,metadata")
    if pool is None:
        return None
    counts = next(batch.list("/nodecounts", where=any_of("poolId", pool_id)), {})
    state = PoolState.read(pool, counts)
    if not state.count(*FAULTY):
        return state
    nodes = batch.list(
        path("pools", pool_id, "nodes"),
        select=FAULT_FIELDS,
        where=any_of("state", *FAULTY),
        limit=MAX_NODES_A_CALL,
    )
    return PoolState.read(pool, counts, tuple(map(FaultyNode.read, nodes)))


def startup_seconds(batch: Batch, pool: PoolState) -> float | None:
    """Returns the time from the pool's creation to its first usable node, by the service's clock."""
    nodes = batch.list(
        path("pools", pool.id, "nodes"),
        select="stateTransitionTime,startTaskInfo",
        where=any_of("state", *USABLE),
        limit=MAX_NODES_A_CALL,
    )
    # A node's state also changes with its tasks, so the end of its start task is the better time if it has one.
    times = [(node.get("startTaskInfo") or {}).get("endTime") or node["stateTransitionTime"] for node in nodes]
    if not times:
        return None
    first_usable = min(map(datetime.fromisoformat, times))
    return round((first_usable - pool.created).total_seconds(), 1)
