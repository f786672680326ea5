"""Gathers an overview of a stack: its pools, its jobs, what is wrong with them, and how much quota is left."""

import dataclasses
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from batchyard.client.jobs.listing import WorkSummary, open_schedules, summarise_jobs, summarise_stranded_schedules
from batchyard.client.jobs.lookup import OPEN, is_stranded, stack_jobs
from batchyard.client.node_map import PoolMap, read_pool_map
from batchyard.client.nodes import short_node_id
from batchyard.client.pools import read_account_pools
from batchyard.client.pricing import Pricing, read_pricing
from batchyard.client.workspace import NO_WAIT_FOR_ROLES, Workspace
from batchyard.cost.nodes import sum_if_known
from batchyard.cost.running import PoolHourly, pool_hourly
from batchyard.dataplane.jobs.attempts import Attempts
from batchyard.dataplane.jobs.tasks import FAILED
from batchyard.dataplane.jobs.wide_tasks import MOST_JOBS_SEARCHED, find_wide_tasks, may_have_wide_tasks
from batchyard.dataplane.pools.pool_state import FAULTY
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.management import resource_manager
from batchyard.dataplane.view_types import PoolView, QuotaView
from batchyard.dataplane.views import NODE_FIELDS, TASK_FIELDS, node_view, quota_views, task_view
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body

_FAILURES_PER_JOB = 3
_SHORTEST_INTERVAL = timedelta(seconds=1)


@dataclass(frozen=True)
class QuotaLimits:
    """The account's quotas, or the reason why they are not known."""

    account_properties: Body
    """These are the account's properties in Resource Manager. They are empty if they could not be read."""
    why_unknown: str | None = None


@dataclass(frozen=True)
class Status:
    """An overview of a stack at one moment."""

    account_url: str
    pools: Sequence[PoolView]
    jobs: Sequence[WorkSummary]
    """Stranded jobs come first, then open ones, then those that have ended. Within each group the newest leads."""
    jobs_left_out: int
    stranded_schedules: Sequence[WorkSummary]
    quotas: Sequence[QuotaView]
    pricing: Pricing
    hourly: Mapping[str, PoolHourly]
    """This has what the nodes of each pool cost an hour, by the pool's id."""
    node_map: Sequence[PoolMap] = ()
    """This is empty unless the status was read `with_map`."""

    @property
    def total_hourly(self) -> float | None:
        return sum_if_known(*(pool.total for pool in self.hourly.values()))

    @property
    def known_hourly(self) -> float:
        """This leaves out the pools whose cost is not known."""
        return sum(pool.total for pool in self.hourly.values() if pool.total is not None)


def read_quota_limits(workspace: Workspace) -> QuotaLimits:
    """Reads the account's quotas.

    Only Resource Manager has the limits. The rest of a status is useful without them, so a failure is no error.
    """
    if workspace.outputs is None:
        return QuotaLimits({}, "The quota's limits need a stack, which knows the account's id.")
    sign_in = workspace.sign_in
    cloud = sign_in.cloud(workspace.batch.url)
    manager = resource_manager(sign_in, cloud, sign_in.credential(cloud), NO_WAIT_FOR_ROLES, workspace.batch.progress)
    try:
        account = manager.send("GET", workspace.outputs.account.id).json()
    except BatchyardError as error:
        first_line = str(error).splitlines()[0]
        return QuotaLimits({}, f"The quota's limits cannot be read. {first_line}")
    return QuotaLimits(account["properties"])


def read_status(
    workspace: Workspace,
    limits: QuotaLimits,
    *,
    most_jobs: int | None = None,
    with_map: bool = False,
    whole_account: bool = False,
) -> Status:
    """Reads the stack's pools, its jobs and the use of its quotas.

    :param most_jobs: Keeps to this many of the most urgent jobs.
    :param with_map: Also reads the nodes of each pool, for `Status.node_map`.
    :param whole_account: Adds the pools and jobs that are not the stack's.
    """
    batch = workspace.batch
    listed = read_account_pools(workspace)
    every_pool = [pool.view for pool in listed]
    shown_pools = [pool for pool in listed if whole_account or workspace.uses_pool(pool.view["id"])]
    pools = [_with_node_error(batch, pool.view) for pool in shown_pools]
    pricing = read_pricing(workspace)

    jobs = _jobs_by_urgency(workspace, whole_account=whole_account)
    summaries = _job_summaries(workspace, jobs, every_pool, most_jobs)

    # Quotas belong to the account, so the pools, jobs and schedules of other stacks count too.
    schedules = open_schedules(workspace)
    open_jobs = list(batch.list("/jobs", select="id", where=any_of("state", *OPEN)))
    quotas = quota_views(limits.account_properties, every_pool, len(open_jobs) + len(schedules))

    return Status(
        account_url=batch.url,
        pools=pools,
        jobs=summaries,
        jobs_left_out=len(jobs) - len(summaries),
        stranded_schedules=summarise_stranded_schedules(workspace, schedules),
        quotas=quotas,
        pricing=pricing,
        hourly={pool.view["id"]: pool_hourly(pool.body, pool.counts, pricing.prices) for pool in shown_pools},
        node_map=list(in_order(lambda pool: read_pool_map(batch, pool), pools)) if with_map else (),
    )


def watch_status(
    workspace: Workspace,
    limits: QuotaLimits,
    duration: timedelta,
    interval: timedelta,
    *,
    most_jobs: int | None = None,
    with_map: bool = False,
    whole_account: bool = False,
) -> Iterator[Status]:
    """Yields the status at once, and again after each interval until the duration is over."""
    deadline = time.monotonic() + duration.total_seconds()
    pause = max(interval, _SHORTEST_INTERVAL).total_seconds()
    while True:
        yield read_status(workspace, limits, most_jobs=most_jobs, with_map=with_map, whole_account=whole_account)
        if time.monotonic() + pause > deadline:
            return
        time.sleep(pause)
        # A workspace remembers the account's pools, which a deploy may have replaced in the meantime.
        workspace = workspace.renewed()


def _with_node_error(batch: Batch, pool: PoolView) -> PoolView:
    """Adds the error of one failed node to the pool's errors. The nodes of a pool usually fail for the same reason."""
    if not any(state in pool["nodes"] for state in FAULTY):
        return pool
    errors = list(pool["errors"])
    nodes_path = path("pools", pool["id"], "nodes")
    for node in batch.list(nodes_path, select=NODE_FIELDS, where=any_of("state", *FAULTY), limit=1):
        # Only the view's error is used, so its index does not matter.
        error = node_view(index=0, node=node)["error"]
        errors.append(f"{short_node_id(node['id'])}: {error}")
    return {**pool, "errors": errors}


def _jobs_by_urgency(workspace: Workspace, *, whole_account: bool) -> list[Attempts]:
    """Returns the stranded jobs, then the open ones, then those that have ended. In each group the newest leads."""

    def rank(job: Attempts) -> tuple[bool, bool]:
        # False sorts before True.
        return not is_stranded(workspace, job.latest), job.has_ended

    jobs = stack_jobs(workspace, with_stranded_outsiders=True, whole_account=whole_account)
    newest_first = sorted(jobs, key=lambda job: job.latest["creationTime"], reverse=True)
    return sorted(newest_first, key=rank)


def _job_summaries(
    workspace: Workspace, jobs: Sequence[Attempts], pools: Sequence[PoolView], most_jobs: int | None
) -> list[WorkSummary]:
    """Summarises the first `most_jobs` jobs, and any later one with tasks that take more slots than a node has.

    A roll to smaller nodes leaves such "wide" tasks in the oldest jobs, which come last among the open ones. So where
    there are too many jobs to search, the last ones are taken.
    """
    shown = len(jobs) if most_jobs is None else most_jobs
    later_open = [job for job in jobs[shown:] if job.latest["state"].lower() in OPEN]
    summaries = list(summarise_jobs(workspace, [*jobs[:shown], *later_open[-MOST_JOBS_SEARCHED:]]))
    summaries = _with_wide_tasks(workspace.batch, summaries, pools)
    kept = summaries[:shown] + [job for job in summaries[shown:] if job.wide_tasks]
    return [_with_failures(workspace.batch, job) for job in kept]


def _with_wide_tasks(batch: Batch, jobs: Sequence[WorkSummary], pools: Sequence[PoolView]) -> list[WorkSummary]:
    """Adds to each summary the queued tasks that take more slots than a node has.

    Tasks are read only in a job whose counts allow for one that is too wide, and only in the last
    `MOST_JOBS_SEARCHED` of those jobs.
    """
    slots_by_pool = {pool["id"].lower(): pool["taskSlots"] for pool in pools}
    suspects = []
    for job in jobs:
        node_slots = slots_by_pool.get(job.view["poolId"].lower())
        if node_slots and job.view["state"] in OPEN and may_have_wide_tasks(job.counts, node_slots):
            suspects.append((_latest_id(job), node_slots))
    suspects = suspects[-MOST_JOBS_SEARCHED:]
    results = in_order(lambda suspect: find_wide_tasks(batch, *suspect), suspects)
    found = {job_id: wide for (job_id, _), wide in zip(suspects, results, strict=True) if wide.count}
    return [dataclasses.replace(job, wide_tasks=found.get(_latest_id(job))) for job in jobs]


def _latest_id(job: WorkSummary) -> str:
    """Returns the id in Batch of the job's latest retry, or of the job itself if it has none."""
    return job.view["attempts"][-1]


def _with_failures(batch: Batch, job: WorkSummary) -> WorkSummary:
    """Adds the job's first few failed tasks to its summary."""
    if not job.view["tasks"]["failed"]:
        return job
    tasks_path = path("jobs", _latest_id(job), "tasks")
    failed = batch.list(tasks_path, select=TASK_FIELDS, where=FAILED, limit=_FAILURES_PER_JOB)
    return dataclasses.replace(job, failures=[task_view(task) for task in failed])
