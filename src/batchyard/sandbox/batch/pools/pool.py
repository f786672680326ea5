"""A pool holds a target size, and resizes towards it in the background within its account's quota.

Where Azure's documentation leaves a question open, `world.reading` says which answer the sandbox acts out.
"""

import asyncio
import copy
import itertools
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from batchyard.sandbox.batch.nodes.node import AccountOfNode, Node
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.pools.autoscaler import DEFAULT_INTERVAL, Autoscaler
from batchyard.sandbox.batch.pools.sizes import NodeCounts, cores_of
from batchyard.sandbox.batch.wire.bodies import checked_seconds, seconds_of
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_property, wrong_state
from batchyard.sandbox.batch.wire.stateful import Stateful
from batchyard.sandbox.readings.data_plane import SHRINK_TIMEOUT
from batchyard.sandbox.readings.sizes import CAPACITY_ERROR, TIMEOUT_AFTER_FORMULA
from batchyard.sandbox.world import Json, timestamp

DEFAULT_RESIZE_TIMEOUT = "PT15M"
_LEAST_RESIZE_TIMEOUT_SECONDS = 300
_SECONDS_BETWEEN_FORMULAS = 30
_LEAVING_POLL_SECONDS = 0.05
_EMPTY_POLL_SECONDS = 0.02
_CAPACITY_CODES = {
    "timedOut": "AllocationTimedout",
    "failed": "AllocationFailed",
    "overconstrained": "OverconstrainedAllocationRequestError",
}
"""A resize for which Azure has too few VMs fails with one of these codes, by the reading of `CAPACITY_ERROR`."""
_COUNTED_STATES = (
    "creating",
    "idle",
    "offline",
    "preempted",
    "rebooting",
    "reimaging",
    "running",
    "starting",
    "startTaskFailed",
    "leavingPool",
    "unknown",
    "unusable",
    "waitingForStartTask",
    "deallocated",
    "deallocating",
    "upgradingOS",
)
"""Batch's node counts spell the states like this. A node's own state is in lower case."""


class AccountOfPool(AccountOfNode, Protocol):
    """This is what a pool needs from its Batch account, on top of what its nodes need."""

    resource_id: str

    def free_cores(self, *, dedicated: bool) -> int: ...

    def free_family_cores(self, vm_size: str) -> int | None: ...

    def allocation_refusal(self, image: Json) -> str | None: ...

    def count_queued_tasks(self, pool_id: str) -> int: ...


class Pool(Stateful):
    """A Batch pool, with its nodes."""

    def __init__(self, account: AccountOfPool, config: Json) -> None:
        super().__init__("active")
        self._account = account
        self.world = account.world
        self.settings = PoolSettings(account.resource_id, account.url, config)
        self.id = self.settings.id
        self.nodes: dict[str, Node] = {}
        self.target = NodeCounts(0, 0)
        self.allocation_state = "steady"
        self._allocation_state_since = timestamp()
        self._resize_errors: list[Json] | None = None
        self._latest_resize: asyncio.Task[None] | None = None
        self.shown_resize_timeout: str | None = None
        """If this is set, the pool shows it in place of the timeout of its latest resize.

        Batch may go on showing an earlier timeout after nodes are removed by name, or a formula is switched off.
        """
        self._timeout_before_formula: str | None = None
        """The pool showed this resize timeout when its formula was switched on."""
        self._node_numbers = itertools.count()
        self._formula_enabled_at = -math.inf
        self.autoscaler = Autoscaler(self.world, self)
        self.configure(config)

    @property
    def autoscale_settings(self) -> Json:
        """Returns the settings of the pool's formula, which are empty while it has a fixed size."""
        settings: Json = self.settings.config["scaleSettings"].get("autoScale", {})
        return settings

    @property
    def _fixed_scale_settings(self) -> Json:
        """Returns the settings of the pool's fixed size, which are empty while it has a formula."""
        settings: Json = self.settings.config["scaleSettings"].get("fixedScale", {})
        return settings

    @property
    def resize_timeout(self) -> str:
        return self.shown_resize_timeout or str(self._fixed_scale_settings.get("resizeTimeout", DEFAULT_RESIZE_TIMEOUT))

    def nodes_of_kind(self, *, dedicated: bool) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_dedicated == dedicated]

    @property
    def current_size(self) -> NodeCounts:
        return NodeCounts(len(self.nodes_of_kind(dedicated=True)), len(self.nodes_of_kind(dedicated=False)))

    def _staying_nodes(self, *, dedicated: bool) -> list[Node]:
        return [node for node in self.nodes_of_kind(dedicated=dedicated) if not node.is_leaving]

    def _leaving_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_leaving]

    def is_at_or_resizing_to(self, target: NodeCounts) -> bool:
        if target != self.target:
            return False
        return target == self.current_size or self.allocation_state != "steady"

    def require_not_deleting(self) -> None:
        if self.state == "deleting":
            raise BatchError(409, "PoolBeingDeleted", "The specified pool has been marked for deletion.")

    def require_steady(self) -> None:
        self.require_not_deleting()
        if self.allocation_state != "steady":
            raise BatchError(409, "PoolBeingResized", "The specified pool has an ongoing resize operation.")

    def configure(self, config: Json) -> None:
        """Takes a whole definition from Resource Manager. As on Azure, that sets the pool's scale again."""
        self.settings.config = copy.deepcopy(config)
        self.touch()
        scale_settings = self.settings.config.get("scaleSettings", {})
        if scale_settings.get("autoScale"):
            self._set_formula(scale_settings["autoScale"])
        else:
            self._set_fixed_scale(scale_settings.get("fixedScale", {}))

    def _set_formula(self, given: Json) -> None:
        autoscale = {"evaluationInterval": DEFAULT_INTERVAL, **given}
        self.settings.config["scaleSettings"] = {"autoScale": autoscale}
        self.autoscaler.start(autoscale["formula"], autoscale["evaluationInterval"])

    def _set_fixed_scale(self, given: Json) -> None:
        self.autoscaler.stop()
        defaults = {"targetDedicatedNodes": 0, "targetLowPriorityNodes": 0, "resizeTimeout": DEFAULT_RESIZE_TIMEOUT}
        fixed = {**defaults, **given}
        self.settings.config["scaleSettings"] = {"fixedScale": fixed}
        target = NodeCounts(fixed["targetDedicatedNodes"], fixed["targetLowPriorityNodes"])
        # A new pool goes through a resize even if its target is no nodes.
        if self._latest_resize is None or not self.is_at_or_resizing_to(target):
            self.resize(target, given.get("nodeDeallocationOption", "requeue").lower())

    def switch_formula_on(self, formula: str, interval: str) -> None:
        now = time.monotonic()
        if now - self._formula_enabled_at < _SECONDS_BETWEEN_FORMULAS / self.world.faults.autoscale_speed:
            raise BatchError(503, "TooManyEnableAutoScaleRequests", "A pool takes one formula every 30 seconds.")
        self._formula_enabled_at = now
        if not self.autoscale_settings:
            self._timeout_before_formula = self.resize_timeout
        self._set_formula({"formula": formula, "evaluationInterval": interval})

    def switch_formula_off(self, task_option: str) -> None:
        """Stops autoscaling, and resizes the pool to the formula's last target.

        `task_option` says what happens to tasks on spare nodes.
        """
        self.autoscaler.stop()
        self.settings.config["scaleSettings"] = {"fixedScale": {"resizeTimeout": DEFAULT_RESIZE_TIMEOUT}}
        # The nodes that are leaving already are named, so that `task_option` applies to their tasks too.
        self.resize(self.target, task_option, self._leaving_nodes())
        if self.world.reading(TIMEOUT_AFTER_FORMULA) == "earlier":
            self.shown_resize_timeout = self._timeout_before_formula

    def set_resize_timeout(self, timeout: str) -> None:
        if (checked_seconds("resizeTimeout", timeout) or 0) < _LEAST_RESIZE_TIMEOUT_SECONDS:
            raise invalid_property("resizeTimeout", timeout, "It is at least five minutes.")
        self._fixed_scale_settings["resizeTimeout"] = timeout

    def resize(self, target: NodeCounts, task_option: str, nodes_to_remove: Sequence[Node] = ()) -> None:
        """Starts a resize. `task_option` says what happens to the tasks on the nodes that leave.

        The `nodes_to_remove` leave in any case. If the pool is then still above its target, it picks more itself.
        """
        self.world.record("resizeStarted", pool=self.id, current=self.current_size, target=target)
        self.target = target
        self._resize_errors = None
        self.shown_resize_timeout = None
        if not self.autoscale_settings:
            self._fixed_scale_settings.update(targetDedicatedNodes=target.dedicated, targetLowPriorityNodes=target.spot)
        for node in nodes_to_remove:
            node.interrupt("leavingpool", task_option)
        for dedicated in (True, False):
            wanted = target.of_kind(dedicated=dedicated)
            nodes = sorted(self._staying_nodes(dedicated=dedicated), key=_most_worth_keeping_first)
            for node in nodes[wanted:]:
                node.interrupt("leavingpool", task_option)
        self._begin_allocation("resizing", may_grow=True)

    def stop_resize(self) -> None:
        if self.allocation_state != "resizing":
            raise wrong_state(self.allocation_state)
        message = "Desired number of nodes could not be allocated due to a stop resize operation"
        self._give_up_on_busy_nodes("ResizeStopped", message)
        self._begin_allocation("stopping", may_grow=False)

    async def empty(self) -> None:
        """Marks the pool as being deleted, and returns when its last node has gone. Its tasks are queued again."""
        self.enter("deleting")
        self.world.record("poolDeleting", pool=self.id)
        self.autoscaler.stop()
        for node in self.nodes.values():
            node.interrupt("leavingpool")
        self._begin_allocation("resizing", may_grow=False)
        while self.allocation_state != "steady":
            await asyncio.sleep(_EMPTY_POLL_SECONDS)
        self.world.record("poolDeleted", pool=self.id)

    def _enter_allocation_state(self, allocation_state: str) -> None:
        self.allocation_state = allocation_state
        self._allocation_state_since = timestamp()

    def _begin_allocation(self, allocation_state: str, *, may_grow: bool) -> None:
        if self._latest_resize:
            self._latest_resize.cancel()
        self._enter_allocation_state(allocation_state)
        self._latest_resize = asyncio.create_task(self._allocate(may_grow=may_grow))

    async def _allocate(self, *, may_grow: bool) -> None:
        """Carries out a resize: adds the missing nodes, and removes each leaving node once it has no tasks."""
        deadline = self._shrink_deadline()
        await asyncio.sleep(self.world.faults.resize_seconds)
        if may_grow:
            self._grow()
        while leaving := self._leaving_nodes():
            for node in leaving:
                if not node.tasks:
                    self._remove(node)
            if time.monotonic() > deadline and any(node.tasks for node in leaving):
                self._give_up_on_busy_nodes("RemoveNodesFailed", "The nodes could not be removed within the timeout.")
            await asyncio.sleep(_LEAVING_POLL_SECONDS)
        self.world.record(
            "resizeEnded",
            pool=self.id,
            since=self._allocation_state_since,
            current=self.current_size,
            target=self.target,
            errors=self._resize_errors or [],
        )
        self._enter_allocation_state("steady")

    def _shrink_deadline(self) -> float:
        """Returns when a resize that starts now stops waiting for the tasks on leaving nodes.

        That is never for a pool with a formula, which has no resize timeout here.
        """
        timeout = seconds_of(self._fixed_scale_settings.get("resizeTimeout"))
        if not timeout or self.world.reading(SHRINK_TIMEOUT) == "waits":
            return math.inf
        return time.monotonic() + timeout / self.world.faults.resize_timeout_speed

    def _remove(self, node: Node) -> None:
        del self.nodes[node.id]
        node.remove()
        self.world.record("nodeRemoved", pool=self.id, node=node.id)

    def _give_up_on_busy_nodes(self, code: str, message: str) -> None:
        """Fails a resize, and keeps the nodes that were to leave when their tasks had ended."""
        for node in self._leaving_nodes():
            if node.tasks:
                node.enter("running")
        self._resize_errors = [{"code": code, "message": message}]

    def _grow(self) -> None:
        errors = []
        for dedicated in (True, False):
            error = self._add_missing_nodes(dedicated=dedicated)
            if error:
                errors.append(error)
        self._resize_errors = errors or None

    def _add_missing_nodes(self, *, dedicated: bool) -> Json | None:
        """Adds as many of the missing nodes of one kind as the quota allows. Returns the resize error, if any."""
        missing = self.target.of_kind(dedicated=dedicated) - len(self._staying_nodes(dedicated=dedicated))
        if missing <= 0:
            return None
        scripted_code = self.world.take_resize_error(self.id)
        if scripted_code is not None:
            return {"code": scripted_code, "message": "Desired number of nodes could not be allocated."}
        refusal = self._account.allocation_refusal(self.settings.machine_config.get("imageReference", {}))
        if refusal:
            return {"code": "AllocationFailed", "message": refusal}
        free_cores, quota_code = self._tightest_quota(dedicated=dedicated)
        affordable = free_cores // cores_of(self.settings.vm_size)
        available = self._available_nodes(missing)
        for _ in range(min(available, affordable)):
            node = Node(self._account, self.settings, dedicated=dedicated, number=next(self._node_numbers))
            self.nodes[node.id] = node
            self.world.record("nodeAdded", pool=self.id, node=node.id)
        if missing > affordable:
            return {"code": quota_code, "message": "The account has reached its core quota."}
        if missing > available:
            code = _CAPACITY_CODES[self.world.reading(CAPACITY_ERROR)]
            return {"code": code, "message": "Desired number of nodes could not be allocated."}
        return None

    def _available_nodes(self, wanted: int) -> int:
        """Returns how many of the wanted nodes Azure can supply. That is all, unless a fault limits the VM size."""
        capacity = self.world.pool_faults(self.id).capacity.get(self.settings.vm_size.lower())
        if capacity is None:
            return wanted
        return min(wanted, max(capacity - len(self.nodes), 0))

    def _tightest_quota(self, *, dedicated: bool) -> tuple[int, str]:
        """Returns the cores that the tightest quota has left, and the code of the resize error for wanting more."""
        free_cores = self._account.free_cores(dedicated=dedicated)
        if not dedicated:
            return free_cores, "AccountLowPriorityCoreQuotaReached"
        free_family_cores = self._account.free_family_cores(self.settings.vm_size)
        if free_family_cores is not None and free_family_cores < free_cores:
            return free_family_cores, "AccountVMSeriesCoreQuotaReached"
        return free_cores, "AccountCoreQuotaReached"

    def metrics(self) -> dict[str, float]:
        """Returns the present value of each metric that a formula can sample."""
        nodes = list(self.nodes.values())
        queued = self._account.count_queued_tasks(self.id)
        running = sum(len(node.tasks) for node in nodes)
        succeeded = sum(node.tasks_succeeded for node in nodes)
        slots = len(nodes) * self.settings.slots_per_node
        size = self.current_size
        return {
            "ActiveTasks": queued,
            "RunningTasks": running,
            "PendingTasks": queued + running,
            "SucceededTasks": succeeded,
            "FailedTasks": sum(node.tasks_run for node in nodes) - succeeded,
            # No real load is measured. Each running task is taken to use all of its slot.
            "CPUPercent": 100 * running / max(1, slots),
            "CurrentDedicatedNodes": size.dedicated,
            "CurrentLowPriorityNodes": size.spot,
            "PreemptedNodeCount": len([node for node in nodes if node.state == "preempted"]),
            "UsableNodeCount": len([node for node in nodes if node.is_usable]),
        }

    def node_counts_view(self) -> Json:
        return {
            "poolId": self.id,
            "dedicated": _count_by_state(self.nodes_of_kind(dedicated=True)),
            "lowPriority": _count_by_state(self.nodes_of_kind(dedicated=False)),
        }

    def view(self) -> Json:
        size = self.current_size
        return {
            **self.settings.view(),
            **self.common_fields(),
            "allocationState": self.allocation_state,
            "allocationStateTransitionTime": self._allocation_state_since,
            "resizeTimeout": self.resize_timeout,
            "resizeErrors": self._resize_errors,
            "currentDedicatedNodes": size.dedicated,
            "currentLowPriorityNodes": size.spot,
            "targetDedicatedNodes": self.target.dedicated,
            "targetLowPriorityNodes": self.target.spot,
            "enableAutoScale": bool(self.autoscale_settings),
            "autoScaleFormula": self.autoscale_settings.get("formula"),
            "autoScaleEvaluationInterval": self.autoscale_settings.get("evaluationInterval"),
            "autoScaleRun": self.autoscaler.last_run,
        }


def _most_worth_keeping_first(node: Node) -> tuple[int, bool]:
    """Returns the sort key by which a pool that shrinks keeps its busiest nodes, and drops evicted before idle ones."""
    return (-len(node.tasks), node.state == "preempted")


def _count_by_state(nodes: Sequence[Node]) -> Json:
    nodes_in_state = Counter(node.state for node in nodes)
    counts = {state: nodes_in_state[state.lower()] for state in _COUNTED_STATES}
    return {**counts, "total": len(nodes)}
