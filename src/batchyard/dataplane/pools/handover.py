"""Gives back the nodes that would stand idle while a job waits for a long task before it can move to a new pool.

Batch moves only a job that is disabled, and a disabled job starts no task. So until its last running task has ended,
neither the rest of the old pool nor the new pool has anything to do.
"""

import threading
from dataclasses import dataclass, field, replace
from datetime import timedelta
from time import monotonic

from batchyard.dataplane.pools.formula_watch import has_work
from batchyard.dataplane.pools.node_removal import least_busy_nodes, remove_nodes
from batchyard.dataplane.pools.pool_state import PARKED_TIMEOUT, Target, observe
from batchyard.dataplane.pools.readiness import ReadinessWait
from batchyard.dataplane.pools.repair_note import RepairNote, lasting_scale
from batchyard.dataplane.pools.scale import Scale, actual_scale, pause_formula, set_scale, try_scale
from batchyard.dataplane.transport.client import metadata_of, path
from batchyard.errors import BatchyardError
from batchyard.plan.wire import OWNER_KEY, POOL_KEY


@dataclass
class Handover:
    """Watches a new pool, and the pools that it replaces, for all the jobs that are moving there.

    A new pool that has been shrunk to one node is called *parked*.
    """

    wait: ReadinessWait
    """The wait for the new pool's nodes."""
    owner: str
    """The stack that the pools belong to, as their metadata names it."""
    idle_limit: timedelta
    """How long a pool may be without work before it gives nodes back."""
    may_park: bool = True
    """This is False for a pool that has a node user, since the nodes that it got back would lack that user."""
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    _idle_since: dict[str, float] = field(default_factory=dict, init=False)
    _size_before_parking: Scale | None = field(default=None, init=False)
    _sizes_before_trimming: dict[str, Scale] = field(default_factory=dict, init=False)
    _jobs_awaiting_nodes: int = field(default=0, init=False)
    _readiness_lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    """This is held for the whole wait for the nodes. `_lock` is not, so that other jobs can go on meanwhile."""
    _is_ready: bool = field(default=False, init=False)
    _failure: BatchyardError | None = field(default=None, init=False)

    def while_waiting(self, old_id: str) -> None:
        """Looks at both pools. A job calls this again and again while it waits for its tasks on the old one."""
        with self._lock:
            if self._replaces(old_id):
                self._trim_old_pool(old_id)
                self._tend_new_pool()

    def end_wait(self) -> None:
        """Gives the new pool its nodes back, since a job can now move there or has given up."""
        with self._lock:
            self._unpark()

    def await_nodes(self) -> None:
        """Waits until the new pool's nodes work. All the jobs that have moved share one wait, and its result.

        It does so even if nothing was parked, since an earlier deploy may have asked for the nodes and then ended.
        """
        with self._lock:
            self._unpark()
            self._jobs_awaiting_nodes += 1
        try:
            with self._readiness_lock:
                self._await_readiness()
        finally:
            with self._lock:
                self._jobs_awaiting_nodes -= 1

    def _await_readiness(self) -> None:
        if self._failure:
            raise BatchyardError(f"The pool {self.wait.pool_id} did not get its nodes back, as another error says.")
        if self._is_ready:
            return
        size = actual_scale(self.wait.batch, self.wait.pool_id)
        # A pool with a formula has no `target`. It is never parked, so there is nothing to wait for.
        if size and size.target:
            # `keeps_nodes=False` only keeps an error from saying that a fixed or reverted config removes the nodes.
            try:
                replace(self.wait, goal=replace(self.wait.goal, scale=size), keeps_nodes=False).run()
            except BatchyardError as error:
                self._failure = error
                raise
        self._is_ready = True

    def _replaces(self, old_id: str) -> bool:
        """Tells whether the new pool takes this one's place. A job can also move between two pools that both stay."""
        pool = self.wait.batch.find(path("pools", old_id), "metadata")
        marks = metadata_of(pool or {})
        return marks.get(OWNER_KEY) == self.owner and marks.get(POOL_KEY) == self.wait.name

    def _has_idled_too_long(self, pool_id: str) -> bool:
        """Tells whether the pool has had no work for `idle_limit`, counted from the first call that found none."""
        if has_work(self.wait.batch, pool_id):
            self._idle_since.pop(pool_id, None)
            return False
        since = self._idle_since.setdefault(pool_id, monotonic())
        return monotonic() - since >= self.idle_limit.total_seconds()

    def _trim_old_pool(self, old_id: str) -> None:
        """Removes the old pool's idle nodes, but never its last node.

        The pool gets them again if work arrives there, or from a revert.
        """
        batch = self.wait.batch
        if not self._has_idled_too_long(old_id):
            size = self._sizes_before_trimming.pop(old_id, None)
            if size:
                set_scale(batch, old_id, size)
            return
        pool = observe(batch, old_id)
        # Someone may yet submit an MPI task, which would wait for good on what is left of an inter-node pool.
        if pool is None or pool.inter_node or not pool.steady or pool.size < 2 or not pool.count("idle"):
            return
        size = lasting_scale(batch, old_id)
        if size:
            self._sizes_before_trimming.setdefault(old_id, size)
        if pool.autoscale:
            pause_formula(batch, old_id)
        idle = [node.id for node in least_busy_nodes(batch, old_id, pool.size - 1) if not node.tasks]
        if idle and remove_nodes(batch, old_id, idle):
            batch.progress(f"{self.wait.name}: releasing {len(idle)} idle node(s) of {old_id}")

    def _tend_new_pool(self) -> None:
        """Parks the new pool once it has idled too long, and gives it its nodes back if work arrives there."""
        if not self._has_idled_too_long(self.wait.pool_id):
            if self._size_before_parking:
                self._unpark()
        elif self.may_park and self._size_before_parking is None and not self._jobs_awaiting_nodes:
            self._park()

    def _park(self) -> None:
        batch = self.wait.batch
        pool = observe(batch, self.wait.pool_id)
        if pool is None or not pool.steady or sum(pool.target) < 2 or pool.count("running"):
            return
        if RepairNote.of(pool).owed:
            # The pool's present size is a repair's, and not the one to come back to.
            return
        # A formula sizes its pool by the work already. An MPI task could not run on only some of the nodes.
        if pool.autoscale or pool.inter_node:
            return
        self._is_ready = False
        # This is set first, since the request may take effect and still fail.
        self._size_before_parking = actual_scale(batch, pool.id)
        one_node = Target(1, 0) if pool.target.dedicated else Target(0, 1)
        if try_scale(batch, pool, Scale(one_node, duration=PARKED_TIMEOUT)):
            batch.progress(f"{self.wait.name}: keeping {pool.id} at one node until a job can move there")

    def _unpark(self) -> None:
        """Gives the new pool its size back if it is parked. Either way, its idle time starts afresh."""
        self._idle_since.pop(self.wait.pool_id, None)
        size = self._size_before_parking
        if size:
            set_scale(self.wait.batch, self.wait.pool_id, size)
            self._size_before_parking = None
