"""A snapshot shows what all accounts hold at one instant, so that a test can judge it without sending requests."""

from batchyard.sandbox.batch.account import Accounts
from batchyard.sandbox.batch.jobs.job import Job
from batchyard.sandbox.batch.pools.pool import Pool
from batchyard.sandbox.world import Json


def snapshot(accounts: Accounts) -> Json:
    """Returns the pools, jobs and schedules of all accounts together, each by its id in lower case.

    If two accounts use the same id, only the later account's is shown.
    """
    pools: Json = {}
    jobs: Json = {}
    schedules: Json = {}
    for account in accounts.values():
        pools |= {key: _pool_with_nodes(pool) for key, pool in account.pools.items()}
        jobs |= {key: _job_with_tasks(job) for key, job in account.jobs.items()}
        schedules |= {key: schedule.view() for key, schedule in account.schedules.items()}
    return {"pools": pools, "jobs": jobs, "schedules": schedules}


def _pool_with_nodes(pool: Pool) -> Json:
    return {**pool.view(), "nodes": {node.id: node.state for node in pool.nodes.values()}}


def _job_with_tasks(job: Job) -> Json:
    tasks = {key: {**task.body, "state": task.state, **task.execution_info} for key, task in job.tasks.items()}
    return {**job.view(), "tasks": tasks}
