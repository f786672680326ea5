"""Waits until a pool's new roles work, for a job that a refusal would harm for good.

It finds that out by a "trial": a throwaway task, in a job of its own, that needs the same roles.
"""

from datetime import datetime

from batchyard.dataplane.jobs.any_job import delete_job
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.managed_job import ManagedJob
from batchyard.dataplane.jobs.submit import submit
from batchyard.dataplane.transport.service import ignoring
from batchyard.plan.job.task_body import JobContext, command_builder
from batchyard.plan.names import digest
from batchyard.spec import JobSpec


def await_access(job: ManagedJob, spec: JobSpec, context: JobContext, pool_id: str, roles_settle_at: datetime) -> None:
    """Runs a trial task that fetches the files of the job's `prepare`, until storage lets it.

    A node on which `prepare` itself could not fetch them would take no task of the job until it is reimaged.
    """
    # An input that is given by its URL is fetched without a role.
    if not spec.prepare or all(source.url for source in spec.prepare.inputs):
        return
    batch = job.batch
    trial_id = f"batchyard-access-{digest(job.id.lower(), 12)}"
    # A container pool runs a task only in an image. Any of the job's will do, unless a sweep fills in its name.
    images = [task.image for task in spec.commands.values() if task.image and "{{" not in task.image]
    image = images[0] if images else None
    # `prepare` has no sweep, so its body is built with no values.
    files = command_builder(spec.prepare, context)({})["resourceFiles"]
    # A deploy's `JobWait` covers only the tasks that have batchyard's mark in their display name. The 0 stands
    # for the version that a mark must have.
    task = {"id": "fetch", "displayName": "[batchyard 0]", **context.host.own_task("exit 0", image)}
    # A deploy that was killed may have left its trial behind.
    delete_job(batch, trial_id)
    try:
        with ignoring("JobExists"):
            batch.send("POST", "/jobs", {"id": trial_id, "priority": spec.priority, "poolInfo": {"poolId": pool_id}})
        submit(batch, trial_id, [{**task, "resourceFiles": files}])
        JobWait(batch, trial_id, context.hidden).until_done(spec.wait_timeout, roles_settle_at)
    finally:
        delete_job(batch, trial_id)
