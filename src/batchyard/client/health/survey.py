"""Reads the pools and the open jobs that the health check judges.

An open job is one that has not ended and is not ending. The number of requests does not grow with that of nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from batchyard.client.health.deployed import Deployed
from batchyard.client.health.problem import Problem, Remedy
from batchyard.client.health.settings import Settings
from batchyard.client.jobs.lookup import OPEN
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import FIELDS
from batchyard.dataplane.pools.pool_state import POOL_FIELDS, PoolState
from batchyard.dataplane.transport.client import any_of, metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.views import pool_of
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.wire import OWNER_KEY, POOL_KEY, Body
from batchyard.slurm.cluster import JOB_STATE_KEY
from batchyard.spec.times import parse_duration

NODES_READ = 1000
"""The check lists at most this many nodes of a pool, which is one page. Of the others it knows only the counts."""
_POOL_FIELDS = (
    f"{POOL_FIELDS},displayName,allocationStateTransitionTime,autoScaleEvaluationInterval,taskSlotsPerNode,metadata,"
    "virtualMachineConfiguration"
)
_DEFAULT_INTERVAL = "PT15M"
"""Batch runs a formula this often if its pool gives no interval."""


def changed_at(item: Body) -> datetime:
    """Returns when a job, task or node entered its state."""
    return datetime.fromisoformat(item.get("stateTransitionTime") or item["creationTime"])


@dataclass(frozen=True)
class SurveyedPool:
    """A pool with its open jobs, and with what its stack declared if that is known."""

    shown_name: str
    """This is its name, or its id if another pool has that name, as in a roll."""
    body: Body
    state: PoolState
    jobs: Sequence[Body]
    description: PoolDescription | None

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def name(self) -> str:
        """This is its name in the config, which the old and the new pool of a roll share."""
        return metadata_of(self.body).get(POOL_KEY, self.id)

    @property
    def owner(self) -> str | None:
        return metadata_of(self.body).get(OWNER_KEY)

    @property
    def task_slots(self) -> int:
        return int(self.body.get("taskSlotsPerNode", 1))

    @property
    def resized_at(self) -> datetime:
        """This is when its last resize began or ended."""
        return datetime.fromisoformat(self.body.get("allocationStateTransitionTime") or self.body["creationTime"])

    @property
    def formula(self) -> str:
        """This is empty unless a formula sizes the pool now."""
        return str(self.body.get("autoScaleFormula") or "") if self.state.autoscale else ""

    @property
    def interval(self) -> timedelta:
        """This is the time between two runs of its formula, and zero without one."""
        if not self.state.autoscale:
            return timedelta(0)
        return parse_duration(self.body.get("autoScaleEvaluationInterval") or _DEFAULT_INTERVAL)

    @property
    def is_slurm_pool(self) -> bool:
        """Tells whether Slurm scales it. Either its description says so, or it has the job that runs Slurm's nodes."""
        if self.description and any(key.startswith("slurm") for key in self.description.fields):
            return True
        return any(JOB_STATE_KEY in metadata_of(job) for job in self.jobs)

    def problem(self, rule: str, message: str, advice: str = "", *, remedy: Remedy | None = None) -> Problem:
        return Problem(rule, "pool", self.shown_name, message, advice, pool=self.name, remedy=remedy)


@dataclass(frozen=True)
class Survey:
    """What the health check has read of a Batch account and its stack, at one moment."""

    workspace: Workspace
    settings: Settings
    now: datetime
    deployed: Deployed | None
    """This is None if the stack's state cannot be read."""
    pools: Sequence[SurveyedPool]
    """These are the pools to check, without those that are being deleted."""
    open_jobs: Sequence[Body]
    """These are the open jobs of the whole account, and not only those on `pools`."""
    deleting_ids: frozenset[str]
    """These are the ids of the whole account's pools that are being deleted."""

    @classmethod
    def read(cls, workspace: Workspace, settings: Settings, now: datetime, *, whole_account: bool) -> Self:
        """Reads the pools that the stack owns or names with `existing`, or all pools with `whole_account`."""
        batch = workspace.batch
        deployed = Deployed.read(workspace.state) if workspace.state else None
        # The jobs are read before the pools. Otherwise a job that moved to a new pool in between would seem stranded.
        jobs = list(batch.list("/jobs", select=f"{FIELDS},stateTransitionTime", where=any_of("state", *OPEN)))
        node_counts = {counts["poolId"]: counts for counts in batch.list("/nodecounts")}
        pools = []
        deleting_ids = set()
        for body in batch.list("/pools", select=_POOL_FIELDS):
            pool_id = body["id"]
            state = PoolState.read(body, node_counts.get(pool_id, {}))
            if state.deleting:
                deleting_ids.add(pool_id)
                continue
            if not whole_account and not workspace.uses_pool(pool_id):
                continue
            own_jobs = [job for job in jobs if pool_of(job).lower() == pool_id.lower()]
            description = deployed.descriptions.get(pool_id) if deployed else None
            pools.append(SurveyedPool(workspace.pool_name(pool_id), body, state, own_jobs, description))
        pools.sort(key=lambda pool: pool.shown_name)
        return cls(workspace, settings, now, deployed, pools, jobs, frozenset(deleting_ids))

    def versions_of(self, pool: SurveyedPool) -> list[SurveyedPool]:
        """Returns the pools that have this one's name and owner, oldest first. A roll has two."""
        return self._versions[pool.owner, pool.name]

    @cached_property
    def _versions(self) -> dict[tuple[str | None, str], list[SurveyedPool]]:
        versions: dict[tuple[str | None, str], list[SurveyedPool]] = {}
        for pool in sorted(self.pools, key=lambda pool: pool.state.created):
            versions.setdefault((pool.owner, pool.name), []).append(pool)
        return versions

    def deployed_for(self, pool: SurveyedPool) -> Deployed | None:
        """Returns what the stack's state says. It is None if that cannot be read, or the pool is not this stack's."""
        return self.deployed if self.workspace.owns_pool(pool.id) else None

    def nodes(self, pool: SurveyedPool, fields: str, states: Sequence[str] = ()) -> list[Body]:
        """Reads one page of a pool's nodes, in these states or else in any. A pool that has gone has none."""
        where = any_of("state", *states) or None
        with ignoring("PoolNotFound"):
            nodes_path = path("pools", pool.id, "nodes")
            return list(self.workspace.batch.list(nodes_path, select=fields, where=where, limit=NODES_READ))
        return []
