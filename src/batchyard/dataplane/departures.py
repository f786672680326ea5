"""Waits until everything that leaves a stack can go, before any of it does. So a refusal ends no work."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic

from batchyard.dataplane.jobs.managed_job import ManagedJob
from batchyard.dataplane.jobs.schedules import ManagedSchedule
from batchyard.dataplane.jobs.slurm_jobs import node_job_owner
from batchyard.dataplane.pools.drain import Drain, open_jobs
from batchyard.dataplane.storage.storage_users import JOB_FIELDS, StorageUsers
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.dataplane.transport.concurrency import concurrently
from batchyard.dataplane.transport.waiting import DrainPolicy, polls
from batchyard.errors import BatchyardError
from batchyard.plan.inventory import Item
from batchyard.plan.wire import OWNER_KEY, POOL_KEY, Body
from batchyard.spec.times import format_duration


@dataclass(frozen=True)
class ServingPool:
    """A pool that stays in the stack."""

    name: str
    id: str
    identity: str


@dataclass(frozen=True)
class Departures:
    """What leaves a stack in one run: pools, jobs, schedules, and the supplies of tasks, which are roles and files."""

    batch: Batch
    owner: str
    leaving: Sequence[Item]
    staying: Sequence[Item]
    serving: Sequence[ServingPool]
    access_timeout: timedelta
    """How long a new role may take to work."""
    present_names: Mapping[str, str] = field(default_factory=dict)
    """Today's name of each pool that is being renamed, by its previous name."""

    def await_clearance(self) -> None:
        """Waits until no running task needs what leaves, and raises at the deadline.

        No step ends any work. The last one pauses jobs, and resumes them if it fails.
        """
        self._resume_retained_work()
        self._await_pools()
        for pool in self.serving:
            self._await_supplies(pool)
        self._pause_work()

    @property
    def _leaving_work(self) -> list[Item]:
        return [item for item in self.leaving if item.kind in ("job", "schedule")]

    def _is_ending(self, job_id: str) -> bool:
        """Tells whether this run ends the job, because it or its schedule leaves and is not retained."""
        # A schedule's jobs are called SCHEDULE:job-N.
        name = job_id.partition(":")[0].lower()
        return any(item.name.lower() == name and item.on_delete != "retain" for item in self._leaving_work)

    def _job_of(self, item: Item) -> ManagedJob | None:
        """Returns the job that the item stands for, or the latest job of its schedule."""
        if item.kind == "job":
            return ManagedJob(self.batch, item.name, self.owner)
        return ManagedSchedule(self.batch, item.name, self.owner).recent_job()

    def _policy(self, pool_name: str) -> DrainPolicy:
        """Returns the pool's drain policy of today, or the last that it had if it has left the config.

        For a pool of which there is no record, the policy allows no wait.
        """
        pool_name = self.present_names.get(pool_name, pool_name)
        latest_first = sorted(self.leaving, key=lambda item: -(item.left_at or 0))
        pools = [item for item in [*self.staying, *latest_first] if item.kind == "pool" and item.pool == pool_name]
        if not pools:
            return DrainPolicy(timedelta(0), requeue=False)
        return DrainPolicy(timedelta(seconds=pools[0].drain_seconds), pools[0].requeue)

    def _resume_retained_work(self) -> None:
        """Enables the retained jobs that an earlier deploy left paused. A paused job would hold its pool for ever."""
        for item in self._leaving_work:
            policy = self._policy(item.pool)
            # With `requeue`, the job's own removal does the waiting, and never refuses.
            if item.on_delete != "retain" or policy.requeue:
                continue
            job = self._job_of(item)
            if job:
                job.end_hold_for_good(policy)

    def _await_pools(self) -> None:
        """Waits for the jobs on the pools that leave, apart from the jobs that leave too."""
        # The names of the items that stay count too. A pool that only gets another id keeps its hash, by which items
        # are told apart. So its item stays, although the pool with the old id leaves.
        names = {item.pool for item in (*self.leaving, *self.staying) if item.kind == "pool"}
        serving_ids = {pool.id.lower() for pool in self.serving}
        drains = []
        for pool in self.batch.list("/pools", select="id,metadata"):
            marks = metadata_of(pool)
            is_ours = marks.get(OWNER_KEY) == self.owner and marks.get(POOL_KEY) in names
            if is_ours and pool["id"].lower() not in serving_ids:
                drains.append(Drain(self.batch, marks[POOL_KEY], pool["id"], self._policy(marks[POOL_KEY])))
        # A pool that goes anyway at its deadline never refuses, and its own drain does the waiting.
        refusing = [drain for drain in drains if not drain.policy.requeue]
        concurrently(lambda drain: drain.until_jobs_finish(apart_from=self._goes_before_its_pool), refusing)

    def _goes_before_its_pool(self, job: Body) -> bool:
        """Tells whether a job is deleted before its pool is.

        A Slurm node job is among these, since Slurm gives up its nodes only once that job is being deleted.
        """
        return self._is_ending(job["id"]) or metadata_of(job).get(OWNER_KEY) == node_job_owner(self.owner)

    def _await_supplies(self, pool: ServingPool) -> None:
        """Waits for the tasks on a pool that stays, if they need a role or a file that leaves."""
        supplies = [item for item in self.leaving if item.identity and item.identity.lower() == pool.identity.lower()]
        if not supplies:
            return
        policy = self._policy(pool.name)
        users = StorageUsers(self.batch)
        started = monotonic()
        for _ in polls(policy.timeout):
            # A role that stays may be one that this deploy has only just assigned. So none counts as working until
            # a new role has had the time to take effect.
            has_settled = monotonic() - started >= self.access_timeout.total_seconds()
            working_roles = []
            if has_settled:
                working_roles = [item for item in self.staying if item.kind == "role"]
            needed = [item for item in supplies if not _is_superseded(item, working_roles)]
            need = self._first_need(pool, users, needed, working_roles)
            if need is None:
                return
            self.batch.progress(f"{pool.name}: waiting, because {need}")
        if policy.requeue:
            self.batch.progress(f"{pool.name}: going on at the deadline, although {need}")
            return
        raise BatchyardError(
            f"Nothing was removed, because after {format_duration(policy.timeout)} {need}.\n"
            f"Run the command again when that work has ended, or set pools.{pool.name}.rollout.onTimeout to requeue "
            "to go on anyway. To keep a container's role, list it under the pool's jobAccess."
        )

    def _first_need(
        self, pool: ServingPool, users: StorageUsers, supplies: Sequence[Item], working_roles: Sequence[Item]
    ) -> str | None:
        """Describes the first need of a job on the pool for one of the supplies, or returns None if there is none.

        A job that this run ends does not count. Its `onDelete` says whether its running tasks may finish first.
        """
        if not supplies:
            return None
        for job in open_jobs(self.batch, pool.id, JOB_FIELDS):
            if self._is_ending(job["id"]):
                continue
            need = users.first_need(job, supplies, working_roles)
            if need:
                return need
        return None

    def _pause_work(self) -> None:
        """Lets the running tasks of every job that is to be drained finish, before the first job is terminated."""
        jobs: dict[str, tuple[ManagedJob, DrainPolicy]] = {}
        for item in self._leaving_work:
            job = self._job_of(item)
            policy = self._policy(item.pool)
            # With `requeue`, the job's own removal does the waiting, and never refuses.
            if job and item.on_delete == "drain" and not policy.requeue:
                jobs[job.id] = (job, policy)

        def hold(job_id: str) -> None:
            job, policy = jobs[job_id]
            job.hold(policy, "to be terminated")

        try:
            concurrently(hold, jobs)
            if jobs:
                # The holds may have taken hours, in which others could submit work to the pools that leave.
                self._await_pools()
        except BatchyardError:
            _resume_those_that_can(jobs)
            raise


def await_outside_jobs(drain: Drain, owner: str) -> None:
    """Waits for other people's jobs on a pool that is leaving, before one of the stack's own jobs there is ended.

    `Departures` does this for a whole stack. But the resource that runs it, `Clearance`, is in a stack's state only
    once a deploy has succeeded.
    """
    pool = drain.batch.find(path("pools", drain.pool_id), "metadata")
    if pool is None or metadata_of(pool).get(OWNER_KEY) != owner or drain.policy.requeue:
        return
    own_marks = (owner, node_job_owner(owner))
    drain.until_jobs_finish(apart_from=lambda job: metadata_of(job).get(OWNER_KEY) in own_marks)


def _is_superseded(supply: Item, working_roles: Sequence[Item]) -> bool:
    """Tells whether a role to read is not needed, because a role to write the same container stays."""
    if supply.kind != "role" or supply.writes:
        return False
    writing = Item("role", supply.name, supply.pool, supply.identity, writes=True)
    return any(role.key == writing.key for role in working_roles)


def _resume_those_that_can(jobs: Mapping[str, tuple[ManagedJob, DrainPolicy]]) -> None:
    """Enables the held jobs again where it can. It ignores errors, since the caller has an earlier one to raise.

    Batch enables a job only when its running tasks have finished. The next deploy resumes a job that stays paused.
    """
    for job, _ in jobs.values():
        with contextlib.suppress(BatchyardError):
            job.end_hold()
