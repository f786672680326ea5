"""Tells a running deploy from one that has failed or was killed, and finds what the latter has left behind.

Batch shows the same for both: two versions of a pool (the old and the new one of a roll), a paused job, or a parked
pool, which is one that a deploy has shrunk for a while.

If the stack's state can be read, is up to date and has had no pending step for a minute, the deploy has ended.
Otherwise it counts as ended once nothing has happened for longer than any of its waits may last.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from batchyard.client.health.deployed import longest_silence
from batchyard.client.health.problem import Problem, time_since
from batchyard.client.health.survey import Survey, SurveyedPool, changed_at
from batchyard.dataplane.jobs.job_marks import PAUSED_KEY
from batchyard.dataplane.transport.client import metadata_of
from batchyard.plan.pool.probe import probe_job_id
from batchyard.plan.wire import OWNER_KEY, Body

_RULE = "unfinished-deploy"
_BETWEEN_STEPS = timedelta(minutes=1)
"""A running deploy has no pending step for a moment after each one."""
_FIXED_ID_MARK = re.compile(r"\[[0-9a-f]+\]$")
"""The display name of a pool with a `poolId` ends in its hash."""


def is_stack_deploying(survey: Survey) -> bool:
    """Tells whether a deploy seems to be running, because it wrote the stack's state only recently.

    The answer is no if the state cannot be read.
    """
    deployed = survey.deployed
    if deployed is None:
        return False
    allowed_silence = _allowed_silence(survey, None)
    if not deployed.has_pending_steps:
        allowed_silence = min(allowed_silence, _BETWEEN_STEPS)
    return survey.now - deployed.written_at < allowed_silence


def is_being_deployed(survey: Survey, pool: SurveyedPool) -> bool:
    """Tells whether a deploy seems to be at work on the pool, or on another version of it."""
    versions = survey.versions_of(pool)
    deployed = survey.deployed_for(pool)
    is_pending = deployed is not None and any(version.id in deployed.pending_pool_ids for version in versions)
    if not is_pending and not any(_shows_a_deploy(survey, version) for version in versions):
        return False

    last_step = max(_last_step(version) for version in versions)
    if deployed and deployed.has_pending_steps:
        last_step = max(last_step, deployed.written_at)
    elif deployed and deployed.written_at >= versions[-1].state.created:
        # The state was written after the newest pool was made, so it is up to date. It has no pending step, so the
        # deploy has either ended or is between two steps.
        return survey.now - deployed.written_at < min(_BETWEEN_STEPS, _allowed_silence(survey, pool))
    return survey.now - last_step < _allowed_silence(survey, pool)


def is_awaited_by_deploy(survey: Survey, pool: SurveyedPool) -> bool:
    """Tells whether a deploy is waiting for this pool's nodes. It then repairs them, or fails and says why."""
    if not is_being_deployed(survey, pool):
        return False
    deployed = survey.deployed_for(pool)
    if deployed:
        is_new = pool.id not in deployed.ready_pool_ids
        return is_new or pool.id in deployed.pending_pool_ids
    # Without the stack's state, only what Batch shows can tell.
    versions = survey.versions_of(pool)
    is_new_in_a_roll = len(versions) > 1 and pool is versions[-1]
    return is_new_in_a_roll or _probe_of(pool) is not None


def failed_deploy(pool: SurveyedPool, failure: Problem) -> Problem:
    """Rewords the failure of a pool that never came into service, so that it advises a config change, not a repair."""
    advice = f"{failure.advice} Correct or revert the config.".strip()
    return pool.problem(_RULE, f"A deploy has left it, and its nodes bill. {failure.message}", advice)


def left_by_a_deploy(survey: Survey, pool: SurveyedPool) -> Iterator[Problem]:
    """Finds what a deploy that has ended left on one pool."""
    if is_extra(survey, pool):
        others = [version.id for version in survey.versions_of(pool) if version is not pool]
        if others:
            message = f"A roll has not finished, and its {pool.state.size:,} node(s) bill beside {', '.join(others)}."
        else:
            message = f"No deploy has finished with it, and its {pool.state.size:,} node(s) bill."
        yield pool.problem(_RULE, message)
    elif pool.state.is_parked and not sum(pool.state.target):
        message = f"A deploy emptied it for another size {time_since(pool.resized_at, survey.now)} ago."
        yield pool.problem(_RULE, message)
    elif pool.state.is_parked:
        yield pool.problem(_RULE, f"A roll shrank it to one node {time_since(pool.resized_at, survey.now)} ago.")
    elif _probe_of(pool):
        yield pool.problem(_RULE, "A deploy has left its probe, so the pool may not have its declared size.")
    for job in _paused_jobs(pool):
        message = f"A deploy paused it {time_since(changed_at(job), survey.now)} ago, and it starts no task."
        yield Problem(_RULE, "job", job["id"], message, pool=pool.name)


def _allowed_silence(survey: Survey, pool: SurveyedPool | None) -> timedelta:
    """Returns how long a running deploy may be silent, on this pool or, with None, on the stack as a whole.

    Unless the user has set a threshold, that is the longest time that any pool of the stack allows, since a wait for
    one pool may hold up all the others.
    """
    descriptions = survey.deployed.descriptions.values() if survey.deployed else ()
    default = max(map(longest_silence, descriptions), default=longest_silence(None))
    return survey.settings.threshold(_RULE, pool.name if pool else "", default)


def _shows_a_deploy(survey: Survey, pool: SurveyedPool) -> bool:
    """Tells whether Batch shows a sign of a deploy on this pool, be that deploy running or ended."""
    if is_extra(survey, pool) or pool.state.is_parked or _probe_of(pool) or _paused_jobs(pool):
        return True
    if len(survey.versions_of(pool)) > 1:
        return True
    # A roll by `poolId` first empties the pool, and leaves its jobs as they are.
    has_fixed_id = bool(_FIXED_ID_MARK.search(pool.body.get("displayName") or ""))
    is_being_emptied = not pool.state.autoscale and not sum(pool.state.target) and not pool.state.steady
    return has_fixed_id and is_being_emptied


def is_extra(survey: Survey, pool: SurveyedPool) -> bool:
    """Tells whether the pool keeps nodes although it is not the version that is in service.

    A pool that has no nodes or is giving them all up does not count, such as a failed one that a deploy has released.
    """
    is_being_emptied = not sum(pool.state.target) and not pool.state.steady
    if not pool.state.size or is_being_emptied:
        return False
    deployed = survey.deployed_for(pool)
    if deployed:
        return pool.id not in deployed.ready_pool_ids
    # Nothing in Batch says which version serves. The oldest does until the roll's last steps.
    return pool is not survey.versions_of(pool)[0]


def _probe_of(pool: SurveyedPool) -> Body | None:
    """Returns the open job with which a deploy tests the pool's nodes, if there is one."""
    return next((job for job in pool.jobs if job["id"] == probe_job_id(pool.id)), None)


def _paused_jobs(pool: SurveyedPool) -> list[Body]:
    """Returns the jobs that batchyard has disabled. One that a user has disabled lacks the mark."""
    disabled = [job for job in pool.jobs if job["state"].lower() in ("disabling", "disabled")]
    return [job for job in disabled if PAUSED_KEY in metadata_of(job)]


def _last_step(pool: SurveyedPool) -> datetime:
    """Returns the time of the last change that a deploy may have made to the pool or its jobs."""
    times = [pool.state.created]
    # A formula and Slurm resize their pools all the time, so a resize there is no sign of a deploy.
    if not pool.state.autoscale and not pool.is_slurm_pool:
        times.append(pool.resized_at)
    for job in pool.jobs:
        # The job of a schedule is called SCHEDULE:job-N, and starts whether or not a deploy is running.
        is_scheduled = ":" in job["id"]
        is_declared = pool.owner and metadata_of(job).get(OWNER_KEY) == pool.owner and not is_scheduled
        if is_declared or PAUSED_KEY in metadata_of(job) or job is _probe_of(pool):
            times.append(changed_at(job))
    return max(times)
