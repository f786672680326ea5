"""Brings a new pool into service: makes room in the quota, waits for its nodes, and runs its probe."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from batchyard.dataplane.jobs.any_job import delete_job
from batchyard.dataplane.pools.drain import Drain
from batchyard.dataplane.pools.fallback import Fallback
from batchyard.dataplane.pools.formula_watch import has_work
from batchyard.dataplane.pools.pool_state import USABLE, Target, observe
from batchyard.dataplane.pools.probe import await_probe, queued_probe
from batchyard.dataplane.pools.readiness import ReadinessWait, SizeUnavailable
from batchyard.dataplane.pools.scale import EMPTY, Scale, ensure_scale, set_scale
from batchyard.dataplane.transport.client import Batch, metadata_of
from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.errors import BatchyardError
from batchyard.plan.pool.probe import probe_job_id
from batchyard.plan.wire import OWNER_KEY, POOL_KEY, Body


def commission(
    wait: ReadinessWait,
    probe: Body | None,
    *,
    probe_on_spot: bool = False,
    on_failure: Callable[[BatchyardError], None] = lambda _: None,
) -> float | None:
    """Waits for the pool's nodes and its probe. A pool that has no node borrows one for the probe.

    Returns the seconds from the pool's creation to its first usable node, if it had one.

    :param on_failure: This is called with the error while the pool still has its nodes, even a borrowed one.
    """
    if probe:
        _give_back_left_node(wait)
    # The probe's job is deleted before the node is given back, so that a formula does not count it as work.
    with contextlib.ExitStack() as loan:
        try:
            if probe is None:
                return wait.run()
            with queued_probe(wait.batch, wait.name, wait.pool_id, probe):
                startup = wait.run()
                pool = observe(wait.batch, wait.pool_id)
                if pool and not (sum(pool.target) and pool.count(*USABLE)):
                    # This comes first, since the request for the node may take effect and still fail.
                    loan.enter_context(_giving_back_afterwards(wait))
                    startup = _borrow_a_node(wait, on_spot=probe_on_spot)
                await_probe(wait.batch, wait.name, wait.pool_id, probe, wait.timeout, wait.secrets)
                return startup
        except SizeUnavailable:
            # The pool has not failed, since another size may still serve.
            raise
        except BatchyardError as error:
            on_failure(error)
            raise


def _give_back_left_node(wait: ReadinessWait) -> None:
    """Gives back the node that a killed deploy borrowed, which would stay for as long as that deploy's probe runs.

    The sign of such a node is a pool that should have a formula and has none.
    """
    if not wait.goal.scale.formula:
        return
    pool = observe(wait.batch, wait.pool_id)
    if pool and not pool.autoscale:
        delete_job(wait.batch, probe_job_id(wait.pool_id))
        give_back(wait.batch, wait.pool_id, wait.goal.scale)


@contextlib.contextmanager
def _giving_back_afterwards(wait: ReadinessWait) -> Iterator[None]:
    """Gives a borrowed node back at the end of the block. If the block and that both fail, the error tells of both."""
    first_error = None
    try:
        yield
    except BatchyardError as error:
        first_error = error
        raise
    finally:
        try:
            give_back(wait.batch, wait.pool_id, wait.goal.scale)
        except BatchyardError as error:
            if first_error is None:
                raise
            raise BatchyardError(
                f"{first_error}\nThe node that was borrowed for the probe may be billed until the next deploy, "
                f"since it could not be given back. {error}"
            ) from None


def await_serving_pool(wait: ReadinessWait, fallback: Fallback, *, is_proven: bool, probe_on_spot: bool) -> None:
    """Waits for a pool that is in service and has other sizes. It is probed on each size that it moves to.

    :param is_proven: The pool has passed a deploy's probe on the size that it has now.
    """
    # A probe would queue behind the long tasks of a pool that has work.
    probe = None if is_proven or has_work(wait.batch, wait.pool_id) else fallback.probe
    while True:
        try:
            commission(replace(wait, may_change_size=fallback.may_leave), probe, probe_on_spot=probe_on_spot)
            return
        except SizeUnavailable as shortage:
            if _move_serving_pool(wait, fallback, shortage):
                probe = fallback.probe
        except BatchyardError as error:
            raise BatchyardError("\n".join([str(error), *fallback.notes()])) from None


def _move_serving_pool(wait: ReadinessWait, fallback: Fallback, shortage: SizeUnavailable) -> bool:
    """Gives the pool its next size. If that fails or is called off, the pool gets its nodes back at once."""
    has_changed = False
    try:
        has_changed = fallback.move_on(shortage)
    finally:
        if not has_changed:
            ensure_scale(wait.batch, wait.pool_id, wait.goal.scale)
    return has_changed


def _borrow_a_node(wait: ReadinessWait, *, on_spot: bool) -> float | None:
    """Sizes the pool to one node, and waits for it. After a kill, the next wait restores the declared size."""
    target = Target(dedicated=0, spot=1) if on_spot else Target(dedicated=1, spot=0)
    one_node = Scale(target)
    set_scale(wait.batch, wait.pool_id, one_node)
    return replace(wait, goal=replace(wait.goal, scale=one_node), keeps_nodes=False).run()


def give_back(batch: Batch, pool_id: str, declared: Scale) -> None:
    """Sets the declared size or formula of a pool that was given a size of batchyard's choosing, as for a probe.

    A formula may hold the size that it finds, as the presets do without samples. Then the pool is emptied first.
    """
    pool = observe(batch, pool_id)
    if pool is None or declared.formula is None:
        # A pool that Slurm sizes declares neither a size nor a formula, so it is emptied.
        set_scale(batch, pool_id, declared if declared.target else EMPTY)
        return
    # The formula parser is slow to load, and only a pool with a formula needs it.
    from batchyard.autoscale.trials import keeps_nodes

    # Batch takes no formula until the node has left, and it stays for as long as other people's tasks run on it.
    through_zero = keeps_nodes(declared.formula, pool.target, datetime.now(UTC)) and not has_work(batch, pool_id)
    if through_zero:
        set_scale(batch, pool_id, EMPTY)
    set_scale(batch, pool_id, declared, interrupt=not through_zero)


def empty_failed_attempts(
    wait: ReadinessWait, owner: str, policy: DrainPolicy, *, replaced_id: str | None = None
) -> None:
    """Takes the nodes from this pool's earlier versions that never came into service.

    Pulumi deletes the pool of a failed deploy only after the next one is ready, and that one may need its quota.

    :param replaced_id: In a roll, the id of the version that is still in service. It is spared, like the wait's own.
    """
    batch = wait.batch
    for pool in list(batch.list("/pools", select="id,metadata,currentDedicatedNodes,currentLowPriorityNodes")):
        marks = metadata_of(pool)
        has_nodes = pool.get("currentDedicatedNodes") or pool.get("currentLowPriorityNodes")
        is_same_pool = marks.get(OWNER_KEY) == owner and marks.get(POOL_KEY) == wait.name
        if is_same_pool and has_nodes and pool["id"] not in (wait.pool_id, replaced_id):
            # A probe that a killed deploy has left must not count as work.
            delete_job(batch, probe_job_id(pool["id"]))
            drain = Drain(batch, wait.name, pool["id"], policy)
            if drain.is_unused():
                batch.progress(f"{wait.name}: releasing the nodes of {pool['id']}")
                drain.until_empty(EMPTY)
