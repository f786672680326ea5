"""A job's request body, apart from its tasks, and the blob containers and roles that the job needs."""

from collections.abc import Iterator, Mapping, Sequence

from batchyard.plan.access.roles import Role
from batchyard.plan.job.task_body import JobContext, command_builder, container_place
from batchyard.plan.late import Late
from batchyard.plan.names import digest
from batchyard.plan.pool.grants import Grant, without_redundant
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import Body, compact, iso_duration, pairs
from batchyard.spec.environment import secrets_in
from batchyard.spec.job import WorkSpec
from batchyard.spec.resource_ids import name_of
from batchyard.spec.start_task import InputSpec
from batchyard.spec.sweep import BlobsSpec
from batchyard.spec.task import CommandSpec, LogsSpec

LABEL_PREFIX = "batchyard.label."
_FIXED_FIELDS = {"env", "prepare", "release"}
"""These keys of a job's config go into `fixed_settings`."""
_PULLING_ROLES = (Role.ACR_PULL, Role.REPOSITORY_READER)


def changeable_settings(job: WorkSpec) -> Body:
    """Returns what Batch can change on an existing job. It replaces `constraints` whole, so all of them are sent."""
    constraints = {
        "maxTaskRetryCount": job.retries,
        "maxWallClockTime": iso_duration(job.timeout) if job.timeout else None,
    }
    return {"priority": job.priority, "constraints": compact(constraints)}


def job_metadata(job: WorkSpec) -> dict[str, str]:
    """Returns the user's metadata for the job, with its labels among it."""
    labels = {f"{LABEL_PREFIX}{name}": value for name, value in job.labels.items()}
    return {**job.metadata, **labels}


def fixed_settings(job: WorkSpec, context: JobContext) -> Body:
    """Returns what Batch takes only when it creates a job."""
    return compact(
        {
            # This cannot be switched on later, so it is on even while no task has a dependency.
            "usesTaskDependencies": True,
            "onTaskFailure": "performexitoptionsjobaction" if job.acts_on_job else None,
            "commonEnvironmentSettings": pairs(context.environment(job.env)),
            "jobPreparationTask": _preparation_task(job, context),
            "jobReleaseTask": _release_task(job.release, context) if job.release else None,
        }
    )


def fixed_secrets(job: WorkSpec) -> set[str]:
    """Returns the names of the secrets whose values `fixed_settings` holds."""
    names = set(secrets_in(job.env))
    for command in _prepare_and_release(job):
        names.update(secrets_in(command.env))
    return names


def fixed_version(job: WorkSpec, secret_revisions: Mapping[str, int], identity: str = "") -> str:
    """Returns a hash of the config, files and secrets from which `fixed_settings` is made.

    :param identity: The existing identity that the job's pool names. It is empty if the stack makes the pool's own.
    """
    inputs = [source for command in _prepare_and_release(job) for source in command.inputs]
    files = [source.local.digest for source in inputs if source.local]
    # Setting an inert field does not change how the command runs, so it must not change the hash.
    left_out = {key: command.inert_fields for key, command in job.commands.items() if key in _FIXED_FIELDS}
    settings = job.model_dump(
        mode="json", by_alias=True, exclude_defaults=True, include=_FIXED_FIELDS, exclude=left_out
    )
    secrets = {name: secret_revisions.get(name, 0) for name in fixed_secrets(job)}
    parts = [settings, job.acts_on_job, files, secrets]
    if any(not source.url for source in inputs):
        # Such an input is fetched as the pool's identity, which another pool lacks unless it names the same one.
        parts.append(identity or job.pool)
    return digest(parts, 16)


def _prepare_and_release(job: WorkSpec) -> list[CommandSpec]:
    return [command for command in (job.prepare, job.release) if command]


def _preparation_task(job: WorkSpec, context: JobContext) -> Body | None:
    if job.prepare:
        body = _command_body(job.prepare, context)
        if job.prepare.timeout:
            body["constraints"] = {"maxWallClockTime": iso_duration(job.prepare.timeout)}
    elif job.release:
        # Batch runs a release task only on nodes where a preparation task ran, so the job gets one that does nothing.
        # Unlike an ordinary task, it needs no image on a container pool.
        body = context.host.own_task("exit 0", None)
    else:
        return None
    return {"id": "batchyard-prepare", **body, "waitForSuccess": True}


def _release_task(spec: CommandSpec, context: JobContext) -> Body:
    body = {"id": "batchyard-release", **_command_body(spec, context)}
    if spec.timeout:
        # Unlike a preparation task, a release task has no `constraints` in Batch's API.
        body["maxWallClockTime"] = iso_duration(spec.timeout)
    return body


def _command_body(spec: CommandSpec, context: JobContext) -> Body:
    """Returns the body of a command that has no parameters, as `prepare` and `release` have none."""
    build = command_builder(spec, context)
    return compact(build({}))


def container_users(job: WorkSpec) -> Iterator[InputSpec | LogsSpec]:
    """Yields each input, output and log setting for which the job's nodes use a blob container."""
    for command in job.commands.values():
        yield from (source for source in command.all_inputs if source.container)
    for task in job.tasks_by_path.values():
        yield from task.outputs
        logs = task.logs or job.logs
        if logs:
            yield logs


def listed_containers(job: WorkSpec) -> list[BlobsSpec]:
    """Returns the job's sweeps over blobs. Whoever submits the job lists those containers, and its nodes do not."""
    return [task.sweep.blobs for task in job.tasks_by_path.values() if task.sweep and task.sweep.blobs]


def job_places(job: WorkSpec, stack_context: StackContext) -> dict[Late, str | Late]:
    """Returns the "places" of one of the stack's jobs: the URLs and the identity that its tasks' requests need.

    Each key is the name under which a task's body looks a place up in `JobContext.places`. Each value is a URL, if the
    config gives the account, or else a stand-in for one that only the deploy knows. So a key often maps to itself, as
    `Late("identity")` does. A component turns the keys into text, and resolves the values.
    """
    places = {}
    for user in (*container_users(job), *listed_containers(job)):
        places[container_place(user)] = stack_context.container_url(user.account, user.container or "")
    if any(job.local_files()):
        places[Late("filesUrl")] = Late("filesUrl")
    if places:
        places[Late("identity")] = Late("identity")
    return places


def outside_places(job: WorkSpec, identity: str, storage_suffix: str, stack_endpoint: str = "") -> dict[str, str]:
    """Returns `JobContext.places` for a job that is not in its pool's stack.

    :param identity: This is the resource id of the pool's identity.
    :param stack_endpoint: A container that names no account is at this blob endpoint.
    """
    places = {str(Late("identity")): identity}
    for user in (*container_users(job), *listed_containers(job)):
        endpoint = stack_endpoint
        if user.account:
            endpoint = f"https://{name_of(user.account).lower()}.blob.{storage_suffix}/"
        places[str(container_place(user))] = f"{endpoint}{user.container}"
    return places


def storage_grants_of(job: WorkSpec, stack_context: StackContext) -> Iterator[Grant]:
    """Yields the roles that the pool's identity needs to fetch the job's inputs and to upload its outputs."""
    for user in container_users(job):
        scope = stack_context.container_id(user.account, user.container or "")
        if isinstance(user, InputSpec):
            yield Grant(Role.BLOB_READER, scope, "Its tasks have inputs there.")
        else:
            yield Grant(Role.BLOB_CONTRIBUTOR, scope, "Its tasks upload outputs or logs there.")
    if any(job.local_files()):
        yield Grant(Role.BLOB_READER, Late("files"), "Its tasks fetch uploaded local files.")


def grants_relied_on(job: WorkSpec, pool_grants: Sequence[Grant], stack_context: StackContext) -> list[Grant]:
    """Returns the roles that a job or schedule relies on, on a pool that has these grants of its own.

    These are the roles on its containers and, if it runs in a Docker image, the pool's roles on registries. Where the
    pool itself may write, that role also serves a job that only reads.
    """
    wanted = without_redundant(storage_grants_of(job, stack_context))
    used_scopes = {grant.scope for grant in wanted}
    if any(command.image for command in job.commands.values()):
        used_scopes |= {grant.scope for grant in pool_grants if grant.role in _PULLING_ROLES}
    return [grant for grant in without_redundant([*pool_grants, *wanted]) if grant.scope in used_scopes]
