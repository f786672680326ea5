"""A job's request body, apart from its tasks, and the roles that it needs of its pool."""

from collections.abc import Iterator, Mapping

from batchyard.plan.grants import Grant
from batchyard.plan.late import Late
from batchyard.plan.names import digest
from batchyard.plan.roles import Role
from batchyard.plan.surroundings import Surroundings
from batchyard.plan.task_body import JobContext, command_builder, container_place
from batchyard.plan.wire import Body, compact, iso_duration, pairs
from batchyard.spec import JobSpec
from batchyard.spec.job import secrets_in
from batchyard.spec.start_task import InputSpec
from batchyard.spec.task import CommandSpec, LogsSpec

_FIXED_FIELDS = {"env", "prepare", "release"}


def changeable_settings(job: JobSpec) -> Body:
    """Batch replaces `constraints` whole, so all of them are always sent."""
    constraints = {"maxTaskRetryCount": job.retries, "maxWallClockTime": job.timeout and iso_duration(job.timeout)}
    return {"priority": job.priority, "constraints": compact(constraints)}


def job_metadata(job: JobSpec) -> dict[str, str]:
    return {**job.metadata, **{f"batchyard.label.{name}": value for name, value in job.labels.items()}}


def fixed_settings(job: JobSpec, context: JobContext) -> Body:
    """What Batch takes only when it creates a job."""
    # Batch runs a release task only where a preparation task ran.
    prepare = job.prepare or (job.release and CommandSpec(command="exit 0", image=job.release.image))
    return compact(
        {
            # Always on: it cannot be switched on later.
            "usesTaskDependencies": True,
            "onTaskFailure": "performexitoptionsjobaction" if job.acts_on_job else None,
            "commonEnvironmentSettings": pairs(context.environment(job.env)),
            "jobPreparationTask": prepare and _preparation(prepare, context),
            "jobReleaseTask": job.release and _release(job.release, context),
        }
    )


def fixed_secrets(job: JobSpec) -> set[str]:
    """The secrets that `fixed_settings` holds."""
    return secrets_in(job.env).union(*(secrets_in(each.env) for each in (job.prepare, job.release) if each))


def fixed_version(job: JobSpec, secret_revisions: Mapping[str, int]) -> str:
    """Changes when `fixed_settings` would."""
    around = [each for each in (job.prepare, job.release) if each]
    files = [source.file.digest for each in around for source in each.inputs if source.file]
    settings = job.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=_FIXED_FIELDS)
    secrets = {name: secret_revisions.get(name, 0) for name in fixed_secrets(job)}
    return digest([settings, job.acts_on_job, files, secrets], 16)


def _preparation(spec: CommandSpec, context: JobContext) -> Body:
    constraints = compact({"maxWallClockTime": spec.timeout and iso_duration(spec.timeout)})
    body = {"id": "batchyard-prepare", **command_builder(spec, context)({}), "constraints": constraints}
    return compact({**body, "waitForSuccess": True})


def _release(spec: CommandSpec, context: JobContext) -> Body:
    body = {"id": "batchyard-release", **command_builder(spec, context)({})}
    return compact({**body, "maxWallClockTime": spec.timeout and iso_duration(spec.timeout)})


def _container_users(job: JobSpec) -> Iterator[InputSpec | LogsSpec]:
    yield from (source for each in job.commands.values() for source in each.inputs if source.container)
    for task in job.tasks.values():
        yield from (*task.outputs, *filter(None, [task.logs or job.logs]))


def job_places(job: JobSpec, around: Surroundings) -> dict[Late, str | Late]:
    """What fills `JobContext.places`."""
    places = {
        container_place(user): around.container_url(user.account, user.container or "")
        for user in _container_users(job)
    }
    places |= {Late("filesUrl"): Late("filesUrl")} if any(job.local_files()) else {}
    return {**places, Late("identity"): Late("identity")} if places else {}


def job_grants(job: JobSpec, around: Surroundings) -> Iterator[Grant]:
    for user in _container_users(job):
        role = Role.BLOB_READER if isinstance(user, InputSpec) else Role.BLOB_CONTRIBUTOR
        yield Grant(role, around.container_id(user.account, user.container or ""))
    if any(job.local_files()):
        yield Grant(Role.BLOB_READER, Late("files"))
