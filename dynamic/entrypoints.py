"""Tries whether images' entrypoints would run a job's or schedule's new commands, before a deploy changes Batch."""

from datetime import timedelta

import pulumi

from batchyard.dataplane.jobs.entrypoint_trial import TrialRun
from batchyard.dataplane.jobs.left_trials import DEPLOY_TRIAL_PREFIX
from batchyard.dataplane.masking.logs import masking
from batchyard.dataplane.transport.client import Batch
from batchyard.dynamic.properties import roles_settle_at
from batchyard.dynamic.work_properties import WorkProps
from batchyard.plan.job.entrypoints import trials_of_job
from batchyard.plan.job.task_body import JobContext
from batchyard.report.job_facts import stored_spec
from batchyard.spec.job import WorkSpec


def try_entrypoints(
    batch: Batch,
    path: str,
    spec: WorkSpec,
    context: JobContext,
    state: WorkProps | None,
    news: WorkProps,
    node_timeout: timedelta | None = None,
) -> None:
    """Tries a job's new and changed commands in their images, and raises if one would not run.

    A command that the state holds is not tried again. So if this raises, the caller must not save the new spec.

    :param path: The config path of the job or schedule.
    :param state: The resource's saved properties, or None if it is new. `news` has today's.
    :param node_timeout: How long the trials may wait for a node. With None, they run only if a node is idle.
    """
    before = _stored_commands(state) if state else {}
    unchanged = {key for key, command in _stored_commands(news).items() if before.get(key) == command}
    trials = trials_of_job(spec, context, prefix=f"{path}.", unchanged=unchanged)
    run = TrialRun(
        batch,
        news["poolId"],
        warn=pulumi.log.warn,
        secrets=context.hidden,
        node_timeout=node_timeout,
        roles_settle_at=roles_settle_at(news),
        job_prefix=DEPLOY_TRIAL_PREFIX,
    )
    with masking(context.hidden):
        run.require_commands_run(context.job_id, trials)


def _stored_commands(props: WorkProps) -> dict[str, object]:
    """Returns the commands of a stored spec, by their config paths.

    The stored spec is not parsed, since the local files that an earlier one names may be gone.
    """
    spec = stored_spec(props)
    # A schedule has one `task`, where a job has `tasks`.
    commands = {key: spec.get(key) for key in ("prepare", "release", "task")}
    return commands | {f"tasks.{key}": task for key, task in spec.get("tasks", {}).items()}
