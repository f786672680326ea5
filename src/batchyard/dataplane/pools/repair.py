"""Repairs a pool between deploys: it does what a deploy's wait does, and keeps the node count that it finds."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TypedDict

from batchyard.dataplane.pools.fallback import Fallback, size_name
from batchyard.dataplane.pools.formula_watch import has_work, is_starved
from batchyard.dataplane.pools.pool_state import USABLE, PoolState, observe
from batchyard.dataplane.pools.probe import await_probe, queued_probe
from batchyard.dataplane.pools.readiness import SizeUnavailable
from batchyard.dataplane.pools.repair_note import REPAIR_TIMEOUT, RepairNote, restore_owed_scale
from batchyard.dataplane.pools.repair_steps import (
    Lease,
    LeftAlone,
    NotReady,
    RepairWait,
    awaits_capacity,
    require_no_deploy,
)
from batchyard.dataplane.pools.scale import EMPTY
from batchyard.dataplane.pools.verdict import Goal, Ready, Tried, judge, summary
from batchyard.dataplane.transport.client import Batch, any_of, literal
from batchyard.dataplane.transport.service import Refused, Unreachable, ignoring
from batchyard.dataplane.transport.waiting import wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.pool.probe import repair_probe_job_id
from batchyard.plan.slurm.cluster import job_prefix
from batchyard.plan.wire import Body

_LEASE_MARGIN = timedelta(minutes=10)
"""The lease, which keeps other repairs away from the pool, lasts this much longer than one wait may."""
_REGROW_TIMEOUT = timedelta(minutes=30)
"""A pool that was emptied for another VM size has this long to accept the resize that asks for its nodes again."""
_ACTIONS_IN_WORDS = {
    "rebooted": "rebooted {} node(s)",
    "replaced": "replaced {} node(s)",
    "repeated": "repeated {} resize(s)",
}


class RepairView(TypedDict):
    """What a repair did to one pool, and how it left it."""

    name: str
    id: str
    vmSize: str
    ok: bool
    """This is False if the repair has failed, or if it had to leave failed nodes to a deploy or another repair."""
    nodes: str
    """A summary such as `3/4 ready, 1 unusable`."""
    actions: list[str]
    leftAlone: str | None
    """If the pool is left to something else, such as a deploy, this says what."""
    error: str | None


class _AwaitsCapacity(Exception):
    """This ends a wait when Azure only lacks capacity. Batch goes on asking for the nodes, so no repair would help."""


@dataclass
class PoolRepair:
    """One repair of one pool."""

    batch: Batch
    name: str
    pool_id: str
    goal: Goal
    """Its `scale` is an empty `Scale()`, which asks for no other node count or formula than the pool has."""
    timeout: timedelta
    owner: str
    """The stack's mark in the pool's metadata, from which the ids of Slurm's jobs follow. It is empty without one."""
    fallback: Fallback | None = None
    """This moves the pool to another VM size if Azure has too few of its own. With None, it keeps its VM size."""
    secrets: Sequence[str] = field(default=(), repr=False)
    again: bool = False
    """The nodes are repaired even if earlier repairs have given up on them."""
    _counts: Counter[str] = field(default_factory=Counter, init=False)
    """The waits count their steps here, under the keys of `_ACTIONS_IN_WORDS`."""
    _actions: list[str] = field(default_factory=list, init=False)
    """These are the steps that are not counted, already in words."""
    _left_alone: str | None = field(default=None, init=False)

    def run(self) -> RepairView:
        """Repairs the pool. If the pool still does not work, the result says so, and no error is raised.

        A missing role or an account that does not answer is no fault of the pool, so those errors are raised. A pool
        that has been deleted needs no repair, so it counts as ok whatever went wrong before.
        """
        is_ok = True
        error = None
        try:
            self._repair()
        except LeftAlone as reason:
            self._left_alone = str(reason)
            pool = observe(self.batch, self.pool_id)
            is_ok = pool is None or not pool.faulty
        except (Refused, Unreachable):
            raise
        except BatchyardError as failure:
            is_ok = False
            notes = self.fallback.notes() if self.fallback else []
            error = "\n".join([str(failure), *notes])
        pool = observe(self.batch, self.pool_id)
        if pool is None or pool.deleting:
            self._left_alone = "It has been deleted. A deploy may have replaced it."
            is_ok = True
            error = None
        counted = [_ACTIONS_IN_WORDS[action].format(count) for action, count in self._counts.items() if count]
        return {
            "name": self.name,
            "id": self.pool_id,
            "vmSize": self._size_of(pool) if pool else "",
            "ok": is_ok,
            "nodes": summary(pool) if pool else "gone",
            "actions": [*self._actions, *counted],
            "leftAlone": self._left_alone,
            "error": error,
        }

    @property
    def _goal_of_all_nodes(self) -> Goal:
        """Returns the goal that every node works. A repair aims for that, since even a spare failed node bills."""
        return replace(self.goal, min_ready_percent=100)

    def _meets(self, goal: Goal, pool: PoolState) -> bool:
        """Tells whether the pool is ready by this goal, and no failing formula keeps it empty while work waits."""
        # The empty `Tried` stands for no repairs so far, since the pool is judged as it is, outside any wait.
        return isinstance(judge(pool, goal, Tried()), Ready) and not is_starved(self.batch, pool)

    def _size_of(self, pool: PoolState) -> str:
        return size_name(pool.vm_size, self.fallback.sizes if self.fallback else ())

    def _repair(self) -> None:
        pool = self._observe()
        if self._is_slurm_pool():
            self._left_alone = "Slurm sizes it, and replaces its failed nodes."
            return
        require_no_deploy(self.batch, pool)
        # Even a pool that works needs the steps below if an earlier repair has left a note, which they clear.
        has_note = RepairNote.of(pool) != RepairNote()
        if self._meets(self._goal_of_all_nodes, pool) and not has_note:
            return

        lease = Lease(self.batch, self.pool_id, self.timeout + _LEASE_MARGIN)
        note = lease.write(lambda note: replace(note, attempts=0) if self.again else note)
        has_succeeded = False
        try:
            # A scale is owed if a repair has shrunk the pool or stopped its formula, and has not yet undone that.
            if note.owed:
                restore_owed_scale(self.batch, self.pool_id)
                self._actions.append("finished an interrupted repair")
            self._await_nodes(lease)
            has_succeeded = True
        finally:
            try:
                restore_owed_scale(self.batch, self.pool_id)
            finally:
                lease.release(has_succeeded=has_succeeded)

    def _await_nodes(self, lease: Lease) -> None:
        """Waits for the nodes, and starts again on another VM size whenever Azure has too few of the present one.

        The loop ends, since the fallback tries each VM size once. If the pool could not move, the fallback's search is
        over, so the next wait is the last and does not raise `SizeUnavailable`.
        """
        probe = None
        while True:
            try:
                self._wait_and_probe(lease, probe)
                return
            except SizeUnavailable as shortage:
                # The wait raises this only if `_may_change_size` agrees, which takes a fallback.
                assert self.fallback is not None
                if self._change_size(lease, self.fallback, shortage):
                    probe = self.fallback.probe

    def _wait_and_probe(self, lease: Lease, probe: Body | None) -> None:
        """Repairs nodes until they work.

        After a change of VM size there may be a probe task. It must succeed too, unless no node is there to run it.
        """
        wait = RepairWait(
            self.batch,
            self.name,
            self.pool_id,
            self._goal_of_all_nodes,
            self.timeout,
            secrets=self.secrets,
            # This only keeps a deploy's advice about nodes that still bill out of the error message.
            keeps_nodes=False,
            on_state=self._stop_if_only_capacity_lacks,
            may_change_size=self._may_change_size,
            lease=lease,
            actions=self._counts,
        )
        job_id = repair_probe_job_id(self.pool_id)
        with contextlib.ExitStack() as stack:
            if probe:
                stack.enter_context(queued_probe(self.batch, self.name, self.pool_id, probe, job_id))
            try:
                wait.run()
            except _AwaitsCapacity:
                self._left_alone = "Azure has too few nodes of its size for now, and goes on looking for them."
            except NotReady:
                # Not all nodes work, but that is enough if the pool's own goal is lower and is met.
                if self.goal == self._goal_of_all_nodes or not self._meets(self.goal, self._observe()):
                    raise
            if probe and self._observe().count(*USABLE):
                # This extends the lease for the further wait.
                lease.write()
                # A deploy that takes the pool over deletes this job.
                with ignoring("JobNotFound", "JobBeingDeleted"):
                    await_probe(self.batch, self.name, self.pool_id, probe, self.timeout, self.secrets, job_id)

    def _stop_if_only_capacity_lacks(self, pool: PoolState) -> None:
        if awaits_capacity(pool) and not self._needs_another_size(pool):
            raise _AwaitsCapacity

    def _needs_another_size(self, pool: PoolState) -> bool:
        """Tells whether the pool has other VM sizes to try, and is empty while work waits.

        A change of VM size would cost a pool the nodes that it has, and only a deploy gives those up.
        """
        return self.fallback is not None and not pool.size and has_work(self.batch, pool.id)

    def _may_change_size(self, pool: PoolState) -> bool:
        return self.fallback is not None and self._needs_another_size(pool) and self.fallback.may_leave(pool)

    def _change_size(self, lease: Lease, fallback: Fallback, shortage: SizeUnavailable) -> bool:
        """Moves the pool to the next VM size if it can, and asks for its nodes again. Returns whether it moved."""
        require_no_deploy(self.batch, shortage.pool)
        lease.owe(shortage.pool)
        # `REPAIR_TIMEOUT` is an odd resize timeout, which shows others that a repair has emptied the pool.
        has_changed = fallback.move_on(shortage, replace(EMPTY, duration=REPAIR_TIMEOUT), lease.note_own_resize)
        if has_changed:
            self._actions.append(f"moved to {self._size_of(self._observe())}")
        if not wait_until(lambda: lease.regrow(self._observe()), _REGROW_TIMEOUT):
            raise BatchyardError(f"The pool {self.pool_id} is still resizing. Run the command again later.")
        return has_changed

    def _is_slurm_pool(self) -> bool:
        """Tells whether the pool has one of the jobs whose tasks are its stack's Slurm nodes."""
        terms = [f"startswith(id,{literal(job_prefix(self.owner))})", any_of("executionInfo/poolId", self.pool_id)]
        return any(self.batch.list("/jobs", select="id", where=" and ".join(terms), limit=1))

    def _observe(self) -> PoolState:
        pool = observe(self.batch, self.pool_id)
        if pool is None or pool.deleting:
            raise BatchyardError(f"The pool {self.pool_id} has been deleted.")
        return pool
