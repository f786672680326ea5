"""Waits until a pool can be deleted without losing work."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from time import monotonic

from batchyard.dataplane.jobs.any_job import delete_job, has_unfinished_task, is_on_pool
from batchyard.dataplane.jobs.job_end import is_at_rest
from batchyard.dataplane.jobs.job_marks import RELEASED_KEY
from batchyard.dataplane.jobs.left_trials import delete_left_trials
from batchyard.dataplane.pools.node_removal import least_busy_nodes, remove_nodes, tasks_on
from batchyard.dataplane.pools.pool_state import FAULTY, observe
from batchyard.dataplane.pools.repair_note import RepairNote, forget_owed_scale
from batchyard.dataplane.pools.scale import EMPTY, Scale, present_nodes, set_scale, try_scale
from batchyard.dataplane.transport.client import Batch, any_of, metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import DrainPolicy, polls, wait_until
from batchyard.errors import BatchyardError
from batchyard.plan.pool.probe import probe_job_id, repair_probe_job_id
from batchyard.plan.wire import OWNER_KEY, Body, iso_duration
from batchyard.spec.times import format_duration

_RELEASE_TIMEOUT = timedelta(minutes=30)
"""Batch gets this long to take nodes away or to delete a pool, on top of any wait for tasks."""


def open_jobs(batch: Batch, pool_id: str, fields: str) -> list[Body]:
    """Lists the pool's jobs that have not ended. A disabled one counts, since it may be enabled at any time."""
    is_open = any_of("state", "active", "enabling", "disabling", "disabled")
    return list(batch.list("/jobs", select=fields, where=f"({is_open}) and {any_of('executionInfo/poolId', pool_id)}"))


def moves_with(job: Body, *owners: str) -> bool:
    """Tells whether a stack's roll takes the job to the new pool.

    `owners` are the marks that the stack puts on its jobs, or once did. A retained job has left the stack, and stays.
    """
    marks = metadata_of(job)
    return marks.get(OWNER_KEY) in owners and RELEASED_KEY not in marks


@dataclass(frozen=True)
class Drain:
    """The wait for one pool's work. At its deadline it fails or goes on, as the policy says."""

    batch: Batch
    name: str
    """The pool's name in the config."""
    pool_id: str
    policy: DrainPolicy

    def until_unused(self) -> None:
        """Waits for every job on a pool whose id will not be used again, since any that is left would be stranded."""
        if self._begin():
            self._wait(lambda: self._jobs_with_work() + self._running_tasks(), self.policy.timeout)

    def until_jobs_finish(self, apart_from: Callable[[Body], bool]) -> None:
        """Waits for the pool's jobs. `apart_from` gets each one's id, state and metadata, and exempts it with True."""
        if self._begin():
            self._wait(lambda: self._jobs_with_work(apart_from), self.policy.timeout)

    def until_jobs_have_run(self, apart_from: Callable[[Body], bool] = lambda _: False) -> None:
        """Waits like `until_jobs_finish`, but not for jobs that are paused or stuck. Those go on with the next pool."""
        if self._begin():
            self._wait(lambda: self.jobs_still_running(apart_from), self.policy.timeout)

    def jobs_still_running(self, apart_from: Callable[[Body], bool]) -> list[str]:
        """Describes the jobs that are enabled, and have a task that runs or could start."""
        # The roll may be meant to replace a pool whose nodes have all failed. Its jobs would be waited for in vain.
        if not self._can_run_tasks():
            return []

        def is_exempt(job: Body) -> bool:
            return apart_from(job) or job["state"].lower() != "active" or is_at_rest(self.batch, job)

        return self._jobs_with_work(is_exempt)

    def _can_run_tasks(self) -> bool:
        """Tells whether the pool has a node that works, or may get one without anyone's help."""
        pool = observe(self.batch, self.pool_id)
        if pool is None:
            return False
        has_sound_node = pool.nodes.total() > pool.count(*FAULTY)
        # A resize may bring a sound node, and there may be one that Batch's counts by state do not show yet.
        if has_sound_node or not pool.steady or pool.counts_lag:
            return True
        # The pool is now either empty or all faulty. Only an empty one is expected to get nodes from its formula.
        return pool.autoscale and not pool.faulty

    def stranded(self) -> list[str]:
        """Names the jobs and schedules that will have no pool once this one is deleted."""
        names = [f"the job {job['id']}" for job in open_jobs(self.batch, self.pool_id, "id")]
        is_open = any_of("state", "active", "disabled")
        for schedule in self.batch.list("/jobschedules", select="id,jobSpecification", where=is_open):
            if is_on_pool(schedule, self.pool_id):
                names.append(f"the schedule {schedule['id']}")
        return names

    def until_empty(self, declared: Scale, *, after_jobs_apart_from: Callable[[Body], bool] | None = None) -> None:
        """Takes the nodes away as their tasks finish, and leaves queued tasks for the next pool.

        :param declared: The size or formula that is restored if this fails.
        :param after_jobs_apart_from: If this is given, it first waits for the jobs for which this returns False.
        """
        if not self._begin():
            return
        started = monotonic()
        if after_jobs_apart_from:
            self._wait(lambda: self._jobs_with_work(after_jobs_apart_from), self.policy.timeout)
        # Batch gives up a resize after its timeout, also one that only waits for tasks.
        resize_timeout = iso_duration(self.policy.timeout + _RELEASE_TIMEOUT)
        set_scale(self.batch, self.pool_id, replace(EMPTY, duration=resize_timeout))
        time_left = self.policy.timeout - timedelta(seconds=monotonic() - started)
        try:
            if not self._wait(self._running_tasks, time_left):
                set_scale(self.batch, self.pool_id, EMPTY, "requeue")
            if not wait_until(self._is_released, _RELEASE_TIMEOUT):
                raise self._not_released()
        except BatchyardError:
            set_scale(self.batch, self.pool_id, declared)
            raise

    def hold_size(self) -> int:
        """Keeps the pool at the nodes that it has, by stopping its formula and any resize. Returns their number."""
        pool = observe(self.batch, self.pool_id)
        if pool is None:
            return 0
        if pool.autoscale or not pool.steady or pool.size != sum(pool.target):
            set_scale(self.batch, self.pool_id, Scale(present_nodes(self.batch, self.pool_id)))
        return self._steady_size()

    def until_at_most(self, nodes: int) -> None:
        """Takes nodes away until only so many are left: first the idle ones, and then others as their tasks finish."""
        for _ in polls(self.policy.timeout + _RELEASE_TIMEOUT):
            surplus = self._steady_size() - nodes
            if surplus <= 0:
                return
            leaving = [node.id for node in least_busy_nodes(self.batch, self.pool_id, surplus)]
            self.batch.progress(f"{self.name}: releasing {len(leaving)} node(s) of {self.pool_id}")
            if remove_nodes(self.batch, self.pool_id, leaving, self.policy.timeout + _RELEASE_TIMEOUT):
                self._await_tasks_on(leaving)
        if self._steady_size() > nodes:
            raise self._not_released()

    def _await_tasks_on(self, leaving: Collection[str]) -> None:
        """Waits for the tasks on nodes that are being removed.

        If the policy is to go on at the deadline, the removal gives way to a resize to the same target that requeues.
        """
        if self._wait(lambda: self._running_tasks(leaving), self.policy.timeout):
            return
        pool = observe(self.batch, self.pool_id)
        if pool:
            set_scale(self.batch, self.pool_id, Scale(pool.target), "requeue")

    def _steady_size(self) -> int:
        """Returns the number of nodes once Batch has ended its resize.

        If an unfinished repair has noted a size that the pool is to get back, that note is dropped first.
        """
        for _ in polls(_RELEASE_TIMEOUT):
            pool = observe(self.batch, self.pool_id)
            if pool is None:
                return 0
            if pool.steady and RepairNote.of(pool).owed:
                # The next repair would restore that size, and so take the roll beyond `rollout.maxTotalNodes`.
                forget_owed_scale(self.batch, self.pool_id)
            elif pool.steady:
                return pool.size
        raise self._not_released()

    def _not_released(self) -> BatchyardError:
        return BatchyardError(f"Batch has not released the nodes of {self.pool_id}. Run the command again later.")

    def delete_pool(self) -> None:
        """Deletes a pool that Pulumi does not know of, and waits, since its subnet is free only once it is gone."""
        with ignoring("PoolNotFound", "PoolBeingDeleted"):
            self.batch.send("DELETE", path("pools", self.pool_id))
        if not wait_until(lambda: not self._exists(), _RELEASE_TIMEOUT):
            raise BatchyardError(f"Batch is still deleting the pool {self.pool_id}. Run the command again later.")

    def is_unused(self) -> bool:
        return not self._jobs_with_work() and not self._running_tasks()

    def _begin(self) -> bool:
        """Deletes the probes and trials that a killed deploy or repair has left. Returns False if the pool is gone."""
        delete_job(self.batch, probe_job_id(self.pool_id))
        delete_job(self.batch, repair_probe_job_id(self.pool_id))
        delete_left_trials(self.batch, self.pool_id)
        return self._exists()

    def _exists(self) -> bool:
        return self.batch.find(path("pools", self.pool_id), "id") is not None

    def _is_released(self) -> bool:
        """Tells whether the nodes have gone. If the resize to zero has failed, it is tried again."""
        pool = observe(self.batch, self.pool_id)
        if pool and pool.steady and pool.nodes and pool.resize_errors:
            try_scale(self.batch, pool, EMPTY)
        return pool is None or (pool.steady and not pool.nodes)

    def _wait(self, find_work: Callable[[], list[str]], timeout: timedelta) -> bool:
        """Waits until `find_work` finds none. Returns False if the deadline passed and the policy is to go on."""
        for _ in polls(timeout):
            work = "; ".join(find_work())
            if not work:
                return True
            self.batch.progress(f"{self.name}: draining {self.pool_id}: {work}")
        if self.policy.requeue:
            self.batch.progress(f"{self.name}: giving up on {self.pool_id} at the deadline. Batch requeues: {work}")
            return False
        way_out = f"pools.{self.name}.rollout.onTimeout to requeue"
        if self.policy.finishes_jobs:
            way_out = f"pools.{self.name}.rollout.jobs to move, or its onTimeout to requeue,"
        raise BatchyardError(
            f"The pool {self.pool_id} was kept, because it is still busy after {format_duration(self.policy.timeout)}: "
            f"{work}.\nRun the command again when that work has ended, or set {way_out} to go on anyway."
        )

    def _jobs_with_work(self, is_exempt: Callable[[Body], bool] = lambda _: False) -> list[str]:
        busy = []
        for job in open_jobs(self.batch, self.pool_id, "id,state,metadata,poolInfo"):
            if is_exempt(job) or not has_unfinished_task(self.batch, job["id"]):
                continue
            if job["state"].lower() == "disabled":
                busy.append(f"{job['id']} (disabled: enable or terminate it)")
            else:
                busy.append(job["id"])
        if not busy:
            return []
        work = f"unfinished job(s) {', '.join(busy)}"
        if not self._can_run_tasks():
            work += ", which cannot go on since the pool has no node that works (give it one, or terminate them)"
        return [work]

    def _running_tasks(self, node_ids: Collection[str] | None = None) -> list[str]:
        """Describes the tasks that run on these nodes, or else on any."""
        # A node that is leaving the pool or offline takes no new tasks, but may still be finishing some.
        where = any_of("state", "running", "leavingpool", "offline")
        with ignoring("PoolNotFound"):
            fields = "id,state,runningTasksCount"
            nodes = self.batch.list(path("pools", self.pool_id, "nodes"), select=fields, where=where)
            count = sum(tasks_on(node) for node in nodes if node_ids is None or node["id"] in node_ids)
            if count:
                return [f"{count} running task(s)"]
        return []
