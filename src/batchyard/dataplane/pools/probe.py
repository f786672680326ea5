"""The probe: a real task that a new pool must run successfully before it counts as ready."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import timedelta

from batchyard.dataplane.jobs.any_job import delete_job
from batchyard.dataplane.jobs.entrypoint_trial import TrialRun, add_trials
from batchyard.dataplane.jobs.tasks import describe_failure
from batchyard.dataplane.transport.client import Batch, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.job.entrypoints import EntrypointTrial, trial_of
from batchyard.plan.pool.probe import probe_job_id
from batchyard.plan.wire import Body
from batchyard.spec.times import format_duration

_TASK_ID = "probe"
_TOP_PRIORITY = 1000


@contextlib.contextmanager
def queued_probe(batch: Batch, name: str, pool_id: str, task: Body, job_id: str | None = None) -> Iterator[None]:
    """Keeps the probe's job in the account for the length of the block.

    It is queued before the nodes are up, and at the top priority, so that waiting jobs cannot take every slot first.

    :param name: The pool's name in the config.
    :param job_id: An id in place of the one that deploys use. A repair gives one, since a deploy may be probing too.
    """
    job_id = job_id or probe_job_id(pool_id)
    # A run that was killed may have left its probe, whose result must not count.
    delete_job(batch, job_id)
    try:
        job = {
            "id": job_id,
            "displayName": f"Probe of {pool_id}",
            "priority": _TOP_PRIORITY,
            "poolInfo": {"poolId": pool_id},
        }
        # A request may be sent twice, and the second then finds what the first has made.
        with ignoring("JobExists"):
            batch.send("POST", "/jobs", job)
        with ignoring("TaskExists"):
            batch.send("POST", path("jobs", job_id, "tasks"), {"id": _TASK_ID, **task})
        add_trials(batch, job_id, _entrypoint_trials(name, task))
        yield
    finally:
        delete_job(batch, job_id)


def _entrypoint_trials(name: str, probe: Body) -> list[EntrypointTrial]:
    """Returns the trial of whether the probe's container image runs the command that it is given, if it needs one."""
    trial = trial_of(f"pools.{name}.readiness.probe", probe)
    return [trial] if trial else []


def await_probe(
    batch: Batch,
    name: str,
    pool_id: str,
    probe: Body,
    timeout: timedelta,
    secrets: Sequence[str],
    job_id: str | None = None,
) -> None:
    """Waits for the probe that `queued_probe` has added, and raises unless it succeeds in time.

    :param secrets: The values to hide in any output that an error quotes.
    :param job_id: The same as was given to `queued_probe`.
    """
    job_id = job_id or probe_job_id(pool_id)
    fix = f"Fix the pool, or set pools.{name}.readiness.probe to another command or to false."
    batch.progress(f"{name}: probing")
    for _ in polls(timeout):
        task = batch.get(path("jobs", job_id, "tasks", _TASK_ID), "id,state,executionInfo,nodeInfo")
        if task["state"].lower() != "completed":
            continue
        # The trial is judged first, since an image's entrypoint can exit with 0 without running the probe's command.
        trials = _entrypoint_trials(name, probe)
        if trials:
            TrialRun(batch, pool_id, batch.progress, secrets).judge(job_id, trials, timeout)
        if task["executionInfo"].get("result", "").lower() == "success":
            return
        node = (task.get("nodeInfo") or {}).get("nodeId", "no node")
        cause = describe_failure(batch, job_id, task, secrets)
        raise BatchyardError(f"Pool {name} ({pool_id}) is not ready.\n  Its probe on {node} {cause}\n{fix}")
    raise BatchyardError(
        f"Pool {name} ({pool_id}) is not ready.\n  Its probe is still {task['state']} "
        f"after {format_duration(timeout)}.\n{fix}"
    )
