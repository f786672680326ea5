"""Finds and deletes the jobs in which a deploy was trying entrypoints when it was killed.

A trial is a throwaway job that shows whether a container image's entrypoint runs the command that it is given.

These functions are for a pool that the current deploy has yet to check, or is draining. It runs no trial on such a
pool, and only one deploy of a stack runs at a time, so a deploy's trial that is found there has been left behind.
"""

from batchyard.dataplane.jobs.any_job import delete_job
from batchyard.dataplane.transport.client import Batch, any_of, literal

DEPLOY_TRIAL_PREFIX = "batchyard-entrypoint-deploy-"
SUBMISSION_TRIAL_PREFIX = "batchyard-entrypoint-submit-"
"""A submission's trial may be under way at any time. It has a prefix of its own, so that it is not deleted here."""


def left_trials(batch: Batch, pool_id: str) -> list[str]:
    """Returns the ids of the trial jobs that deploys have left active on the pool."""
    terms = [
        f"startswith(id,{literal(DEPLOY_TRIAL_PREFIX)})",
        any_of("state", "active"),
        any_of("executionInfo/poolId", pool_id),
    ]
    return [job["id"] for job in batch.list("/jobs", select="id", where=" and ".join(terms))]


def delete_left_trials(batch: Batch, pool_id: str) -> None:
    for job_id in left_trials(batch, pool_id):
        delete_job(batch, job_id)
