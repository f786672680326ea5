"""A pool's declared size: setting it, and putting it back after batchyard has had to change it."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import isodate

from batchyard.dataplane.pools.pool_state import PoolState, Target, observe
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.waiting import polls, wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body, compact

PAUSE_MARK = "batchyardIsPausing"
"""Before a pool's formula is switched off, a temporary one replaces it, which sets a variable of this name.

The variable does nothing. It lets other commands recognise a pause that is under way, or that was interrupted.
"""

_STOP_TIMEOUT = timedelta(minutes=30)
"""This is how long to wait for a resize that is in the way to stop or finish."""
_SETTLE_TIMEOUT = timedelta(minutes=2)
"""This is how long to wait for a pool to show a change that Batch has accepted."""
SCALE_FIELDS = (
    "enableAutoScale,autoScaleFormula,autoScaleEvaluationInterval,"
    "targetDedicatedNodes,targetLowPriorityNodes,resizeTimeout"
)
"""These are the fields of a pool that `Scale.shown_by` reads."""


@dataclass(frozen=True)
class Scale:
    """A fixed size or an autoscale formula. With neither, something else sizes the pool, such as Slurm."""

    target: Target | None = None
    formula: str | None = None
    duration: str | None = None
    """The resize timeout of a target, or the evaluation interval of a formula, in ISO 8601."""

    @classmethod
    def read(cls, settings: Body | None) -> Self:
        """Reads a pool's `scaleSettings`, as Resource Manager has them."""
        settings = settings or {}
        autoscale = settings.get("autoScale")
        if autoscale:
            return cls(formula=autoscale["formula"], duration=autoscale.get("evaluationInterval"))
        fixed = settings.get("fixedScale")
        if fixed is None:
            return cls()
        target = Target(int(fixed.get("targetDedicatedNodes", 0)), int(fixed.get("targetLowPriorityNodes", 0)))
        return cls(target, duration=fixed.get("resizeTimeout"))

    @classmethod
    def shown_by(cls, pool: Body) -> Self:
        """Reads a pool as the data plane shows it."""
        if pool.get("enableAutoScale"):
            return cls(formula=pool.get("autoScaleFormula", ""), duration=pool.get("autoScaleEvaluationInterval"))
        target = Target(pool.get("targetDedicatedNodes", 0), pool.get("targetLowPriorityNodes", 0))
        return cls(target, duration=pool.get("resizeTimeout"))

    def is_met_by(self, actual: "Scale") -> bool:
        """Compares two scales, whatever the spacing of the formula and the spelling of the duration.

        The durations count only if both scales have one.
        """
        if self.target != actual.target or (self.formula or "").split() != (actual.formula or "").split():
            return False
        if self.duration is None or actual.duration is None:
            return True
        return bool(isodate.parse_duration(self.duration) == isodate.parse_duration(actual.duration))

    def is_in_force(self, pool: PoolState) -> bool:
        """Tells whether the pool has this target, or for a formula whether it has any formula on.

        A scale with neither asks for nothing, and so is always in force.
        """
        if self.target is None:
            return pool.autoscale or self.formula is None
        return not pool.autoscale and pool.target == self.target


EMPTY = Scale(Target(0, 0))


def is_shrinking(pool: PoolState) -> bool:
    return not pool.steady and (pool.size > sum(pool.target) or pool.count("leavingpool") > 0)


def _keep_every_node(batch: Batch, pool_id: str) -> None:
    """Sets a formula whose targets are the nodes that the pool has, and waits until Batch has run it.

    When a formula is switched off, Batch resizes the pool to its last targets, and may kill the tasks on spare nodes.
    """
    resource = path("pools", pool_id)
    sent = None
    for _ in polls(_STOP_TIMEOUT):
        pool = observe(batch, pool_id)
        if pool is None or pool.deleting or not pool.autoscale or not pool.size:
            return
        if is_shrinking(pool):
            batch.post_if_allowed(f"{resource}/stopresize")
            continue
        if not pool.steady:
            # It is growing, so it has no spare node, and Batch would take no formula now.
            return
        present = present_nodes(batch, pool_id)
        if sent != present:
            if batch.post_if_allowed(f"{resource}/enableautoscale", {"autoScaleFormula": _keeping_formula(present)}):
                sent = present
        elif pool.target == present:
            # Only now has Batch run the formula, which it need not do at once.
            return
    raise _still_resizing(pool_id)


def present_nodes(batch: Batch, pool_id: str) -> Target:
    pool = batch.get(path("pools", pool_id), "currentDedicatedNodes,currentLowPriorityNodes")
    return Target(pool.get("currentDedicatedNodes", 0), pool.get("currentLowPriorityNodes", 0))


def _keeping_formula(nodes: Target) -> str:
    return (
        f"{PAUSE_MARK} = 1;"
        f"$TargetDedicatedNodes = {nodes.dedicated};"
        f"$TargetLowPriorityNodes = {nodes.spot};"
        "$NodeDeallocationOption = taskcompletion;"
    )


def pause_formula(batch: Batch, pool_id: str) -> None:
    """Switches the formula off without losing a node. While one is on, Batch takes no resize and removes no node.

    It then waits a short while for the pool to be steady, and returns without an error even if it is not.
    """
    _keep_every_node(batch, pool_id)
    batch.post_if_allowed(path("pools", pool_id, "disableautoscale"))
    for _ in polls(_SETTLE_TIMEOUT):
        pool = batch.find(path("pools", pool_id), "allocationState")
        if pool is None or pool["allocationState"].lower() == "steady":
            return


def try_scale(batch: Batch, pool: PoolState, scale: Scale, tasks: str = "taskcompletion") -> bool:
    """Sets the target or formula. Returns False if Batch refuses, as it does while the pool is resizing.

    A scale with neither leaves nothing to set, so the result is True.

    :param tasks: Batch's `nodeDeallocationOption`, which says what happens to the tasks on nodes that leave.
    """
    resource = path("pools", pool.id)
    if scale.target is None:
        if scale.formula is None:
            return True
        formula = {"autoScaleFormula": scale.formula, "autoScaleEvaluationInterval": scale.duration}
        return batch.post_if_allowed(f"{resource}/enableautoscale", compact(formula))
    if pool.autoscale:
        pause_formula(batch, pool.id)
    size = {
        "targetDedicatedNodes": scale.target.dedicated,
        "targetLowPriorityNodes": scale.target.spot,
        "resizeTimeout": scale.duration,
        "nodeDeallocationOption": tasks,
    }
    return batch.post_if_allowed(f"{resource}/resize", compact(size))


def set_scale(
    batch: Batch, pool_id: str, scale: Scale, tasks: str = "taskcompletion", *, interrupt: bool = True
) -> None:
    """Sets the target or formula, and does not wait for the nodes.

    A resize that is in the way is stopped if `interrupt` is set, and is otherwise waited for. A pool that is gone, or
    is being deleted, is left alone. `tasks` is as for `try_scale`.
    """
    for _ in polls(_STOP_TIMEOUT):
        pool = observe(batch, pool_id)
        if pool is None or pool.deleting:
            return
        if pool.steady and try_scale(batch, pool, scale, tasks):
            return
        if interrupt and not pool.steady:
            batch.post_if_allowed(path("pools", pool_id, "stopresize"))
    raise _still_resizing(pool_id)


def _still_resizing(pool_id: str) -> BatchyardError:
    return BatchyardError(f"The pool {pool_id} is still resizing. Run the command again later.")


def actual_scale(batch: Batch, pool_id: str) -> Scale | None:
    pool = batch.find(path("pools", pool_id), SCALE_FIELDS)
    return None if pool is None else Scale.shown_by(pool)


def has_formula_on(batch: Batch, pool_id: str) -> bool:
    actual = actual_scale(batch, pool_id)
    return actual is not None and actual.formula is not None


def formula_drift(batch: Batch, pool_id: str, declared: Scale) -> list[str]:
    """Says how a formula that is on differs from the declared one."""
    if not declared.formula:
        return []
    actual = actual_scale(batch, pool_id)
    if actual is None or actual.formula is None or declared.is_met_by(actual):
        return []
    return ["its autoscale formula differs"]


def ensure_scale(batch: Batch, pool_id: str, declared: Scale, tasks: str = "taskcompletion") -> None:
    """Sets the target or formula unless the pool has it, and reads it back. The resize is not waited for."""

    def is_settled() -> bool:
        actual = actual_scale(batch, pool_id)
        return actual is None or declared.is_met_by(actual)

    is_sized_by_others = declared == Scale()
    if is_sized_by_others or is_settled():
        return
    set_scale(batch, pool_id, declared, tasks)
    if not wait_until(is_settled, _SETTLE_TIMEOUT):
        raise BatchyardError(
            f"Batch took the new size or formula of the pool {pool_id}, but shows another. "
            "Something else may be sizing the pool: stop that, and run `pulumi up` again."
        )


def resume_stopped_shrink(batch: Batch, pool_id: str) -> None:
    """Sends a fixed-size pool its own target again, if a resize was stopped before the pool had reached it.

    A change of labels stops only a resize that shrinks the pool, but this also resumes a growth that was stopped.
    A pool with a formula needs no help, since it is resized whenever the formula runs.
    """
    pool = observe(batch, pool_id)
    if pool is None or pool.autoscale or not any(error.code == "ResizeStopped" for error in pool.resize_errors):
        return
    if present_nodes(batch, pool_id) == pool.target:
        return
    actual = actual_scale(batch, pool_id)
    if actual:
        set_scale(batch, pool_id, actual)
