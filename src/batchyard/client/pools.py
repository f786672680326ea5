"""Lists pools, waits for their nodes, and resizes them by hand."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, NamedTuple

from batchyard.client.errors import PoolIsAutoscaled
from batchyard.client.workspace import Workspace
from batchyard.dataplane.pools.pool_state import POOL_FIELDS, USABLE, PoolState, Target, observe
from batchyard.dataplane.pools.readiness import ReadinessWait
from batchyard.dataplane.pools.repair_note import forget_owed_scale
from batchyard.dataplane.pools.scale import Scale, set_scale
from batchyard.dataplane.pools.verdict import Goal
from batchyard.dataplane.view_types import PoolView
from batchyard.dataplane.views import pool_view
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body

_LISTED_FIELDS = f"{POOL_FIELDS},taskSlotsPerNode,metadata,virtualMachineConfiguration"

RunningTasks = Literal["wait", "requeue", "terminate"]
"""This says what happens to running tasks when their node is stopped, or their job is disabled."""


def deallocation_option(running_tasks: RunningTasks) -> str:
    """Returns Batch's word for this choice where nodes stop. There, waiting is called `taskcompletion`."""
    return "taskcompletion" if running_tasks == "wait" else running_tasks


class ListedPool(NamedTuple):
    """A pool's row, with the pool and its node counts as Batch gave them."""

    view: PoolView
    body: Body
    counts: Body


def account_pools(workspace: Workspace) -> list[PoolView]:
    """Returns only the rows of what `read_account_pools` reads."""
    return [pool.view for pool in read_account_pools(workspace)]


def read_account_pools(workspace: Workspace) -> list[ListedPool]:
    """Returns every pool of the account in the order of their names, including those of other stacks."""
    node_counts = {counts["poolId"]: counts for counts in workspace.batch.list("/nodecounts")}
    pools = []
    for pool in workspace.batch.list("/pools", select=_LISTED_FIELDS):
        counts = node_counts.get(pool["id"], {})
        pools.append(ListedPool(pool_view(workspace.pool_name(pool["id"]), pool, counts), pool, counts))
    return sorted(pools, key=lambda pool: pool.view["name"])


def list_pools(workspace: Workspace) -> list[PoolView]:
    """Returns the pools that the stack makes or uses, in the order of their names."""
    return [pool for pool in account_pools(workspace) if workspace.uses_pool(pool["id"])]


def wait_for_pool(
    workspace: Workspace,
    pool: str,
    timeout: timedelta,
    *,
    min_ready_percent: int = 100,
    on_progress: Callable[[int, int], None],
) -> None:
    """Waits until the pool's nodes work. Unlike a deploy, it repairs none that has failed.

    :param on_progress: It is told how many nodes are usable, and how many the pool is meant to have.
    """

    def report(state: PoolState) -> None:
        on_progress(state.count(*USABLE), sum(state.target))

    wait = ReadinessWait(
        workspace.batch,
        pool,
        workspace.pool_id(pool),
        # An empty `Scale` leaves the pool's size or formula as it is.
        Goal(Scale(), min_ready_percent, reboot_attempts=0),
        timeout,
        secrets=list(workspace.secrets.values()),
        # This removes no node. It only keeps an error from saying that the next `pulumi up` removes the billing nodes.
        keeps_nodes=False,
        only_watches=True,
        on_state=report,
    )
    wait.run()


@dataclass(frozen=True)
class Resize:
    """A change of a pool's size that has not been made yet, so that the caller can first see what it removes."""

    pool_id: str
    before: Target
    after: Target

    @property
    def nodes_leaving(self) -> int:
        dedicated = max(self.before.dedicated - self.after.dedicated, 0)
        spot = max(self.before.spot - self.after.spot, 0)
        return dedicated + spot


def plan_resize(
    workspace: Workspace, pool: str, *, dedicated: int | None, spot: int | None, stop_autoscale: bool
) -> Resize:
    """Works out a resize without making it.

    A number that is None stays as it is. A pool that has a formula is refused, unless `stop_autoscale` is set.
    """
    pool_id = workspace.pool_id(pool)
    state = observe(workspace.batch, pool_id)
    if state is None or state.deleting:
        raise BatchyardError(f"The pool {pool} is being deleted.")
    if state.autoscale and not stop_autoscale:
        raise PoolIsAutoscaled(pool)
    if dedicated is None:
        dedicated = state.target.dedicated
    if spot is None:
        spot = state.target.spot
    return Resize(pool_id, state.target, Target(dedicated, spot))


def start_resize(workspace: Workspace, resize: Resize, running_tasks: RunningTasks) -> None:
    # A repair that shrinks a pool notes the earlier size, which the next repair puts back unless the size has changed
    # since. A resize to the very size that the repair left would not show as a change, so the note is removed.
    forget_owed_scale(workspace.batch, resize.pool_id)
    set_scale(workspace.batch, resize.pool_id, Scale(resize.after), deallocation_option(running_tasks))
