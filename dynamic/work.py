"""What the job and schedule resources share."""

import abc
import json
from collections.abc import Mapping, Sequence
from typing import TypeVar

import pulumi
from pulumi import dynamic
from pydantic import ValidationError

from batchyard.dataplane.departures import await_outside_jobs
from batchyard.dataplane.pools.drain import Drain
from batchyard.dataplane.pools.live_pool import LivePool
from batchyard.dynamic.account import AccountAccess, with_provider
from batchyard.dynamic.deployment import run_inputs
from batchyard.dynamic.policy import is_made_again, policy_input, todays_policy
from batchyard.dynamic.properties import access_timeout, changed, is_another_account
from batchyard.dynamic.provider import IN_ANOTHER_ACCOUNT, Provider
from batchyard.dynamic.work_properties import HostProps, WorkProps
from batchyard.errors import BatchyardError
from batchyard.plan.job.settings import container_users, fixed_version, listed_containers, outside_places
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.names import digest
from batchyard.report.job_facts import stored_spec
from batchyard.spec import PoolSpec
from batchyard.spec.job import WorkSpec
from batchyard.spec.rollout import RolloutSpec
from batchyard.spec.table import Table

SpecT = TypeVar("SpecT", bound=WorkSpec)

_FILES_VERSION_LENGTH = 16
_FILE_DIGEST_LENGTH = 10


class Work(dynamic.Resource, abc.ABC):
    """This is the base class of `Job` and `Schedule`."""

    @property
    def pool_id(self) -> pulumi.Output[str]:
        # Pulumi sets each property as an attribute of that very name, which the type checker cannot know.
        output: pulumi.Output[str] = vars(self)["poolId"]
        return output

    def __init__(
        self,
        name: str,
        spec: WorkSpec,
        *,
        account: AccountAccess,
        pool_id: pulumi.Input[str],
        owner: str,
        pool: PoolSpec | None = None,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        places: Mapping[str, pulumi.Input[str]] | None = None,
        granted_at: Sequence[pulumi.Input[str]] = (),
        previous_pool: str | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares a job or schedule.

        :param name: The Batch id.
        :param owner: The mark that says that it is this stack's. A job or schedule with another mark is never touched.
        :param pool: The pool's spec, which gives its system and size, what its containers see, and how long running
            tasks are waited for.
        :param secrets: The secrets that the spec names, and others to mask in what its tasks wrote.
        :param places: See `JobContext.places`. Without them, each container must name its storage account.
        :param granted_at: When each role that its files need was assigned.
        :param previous_pool: The `previousName` of its pool.
        """
        if places is None:
            _require_no_stack_storage(name, spec)
        host = TaskHost.of(pool) if pool else TaskHost()
        inputs: dict[str, object] = {
            "account": account.as_input(),
            "pool": spec.pool,
            "poolId": pool_id,
            "owner": owner,
            "drain": policy_input(pool.rollout if pool else RolloutSpec()),
            "host": _host_input(spec, host),
            "secrets": {key: pulumi.Output.secret(value) for key, value in (secrets or {}).items()},
            "places": dict(places or {}),
            "grantedAt": list(granted_at),
            "files": _files_version(spec),
            "contents": json.dumps(_contents(spec), sort_keys=True),
            "spec": json.dumps(spec.model_dump(mode="json", by_alias=True, exclude_defaults=True), sort_keys=True),
        }
        provider, own_inputs = self._provider_and_inputs(name, spec, host)
        if previous_pool:
            inputs["previousPool"] = previous_pool
            # A report compares this with the job's old `fixed`, to see a renamed pool as no change. Like that hash, it
            # gets no revisions of secrets, which only the provider knows.
            before_rename = spec.model_copy(update={"pool": previous_pool})
            inputs["previousFixed"] = fixed_version(before_rename, secret_revisions={}, identity=host.identity)
        opts = with_provider(opts, account)
        # Batch ignores the case of an id, so the logical name does too. Release 1 had it as typed.
        if name != name.lower():
            opts = opts.merge(pulumi.ResourceOptions(aliases=[pulumi.Alias(name=name)]))
        super().__init__(provider, name.lower(), {**inputs, **own_inputs, **run_inputs()}, opts)

    @abc.abstractmethod
    def _provider_and_inputs(self, name: str, spec: WorkSpec, host: TaskHost) -> tuple[Provider, dict[str, object]]:
        """Returns the provider of a job or a schedule, and the inputs that only it has."""


def _host_input(spec: WorkSpec, host: TaskHost) -> HostProps:
    """Returns the stored form of the host, without the optional keys that this work does not use."""
    stored: HostProps = {"windows": host.windows, "containerOptions": host.container_options}
    if host.identity:
        stored["identity"] = host.identity
    if host.apptainer_options:
        stored["apptainerOptions"] = list(host.apptainer_options)
    if any(task.mpi and task.mpi.nodes == "pool" for task in spec.tasks_by_path.values()):
        # Only such work stores the pool's size, so that a resize updates no other job.
        stored["nodes"] = host.nodes
    return stored


def _require_no_stack_storage(name: str, spec: WorkSpec) -> None:
    """Raises if work that is declared outside its pool's stack relies on that stack's storage.

    Only a pool's own stack knows its storage account, and has a place for uploads.
    """
    for user in (*container_users(spec), *listed_containers(spec)):
        if not user.account:
            raise pulumi.RunError(
                f"{name} uses the container {user.container}, and is declared outside its pool's stack. Give the "
                "storage account's id as `account`, and list the container under the pool's jobAccess."
            )
    file = next(spec.local_files(), None)
    if file:
        raise pulumi.RunError(
            f"{name} needs the local file {file.path}, and is declared outside its pool's stack, where nothing uploads "
            "it. Put the file in a container, or declare the job with `Pool.add_job`."
        )


def _tables(spec: WorkSpec) -> list[Table]:
    return [task.sweep.csv for task in spec.tasks_by_path.values() if task.sweep and task.sweep.csv]


def _files_version(spec: WorkSpec) -> str:
    tables = [table.content for table in _tables(spec)]
    return digest(sorted(content.digest for content in (*spec.local_files(), *tables)), _FILES_VERSION_LENGTH)


def _contents(spec: WorkSpec) -> dict[str, tuple[str, int]]:
    """Returns each local file's digest and number of rows, for a report. Only a sweep's CSV file has any rows."""
    contents = {file.path: (file.digest[:_FILE_DIGEST_LENGTH], 0) for file in spec.local_files()}
    for table in _tables(spec):
        contents[table.content.path] = (table.content.digest[:_FILE_DIGEST_LENGTH], table.size)
    return contents


def diff_work(olds: WorkProps, news: WorkProps) -> dynamic.DiffResult:
    """Compares the inputs of a job or schedule. The `drift` that a refresh or a failed update left is a change too."""
    if is_another_account(olds, news):
        return IN_ANOTHER_ACCOUNT
    differs = changed(olds, news, ("account", "poolId", "owner", "drain", "host", "spec", "files", "secrets"))
    return dynamic.DiffResult(changes=bool(differs or olds.get("drift")))


def may_have_moved(olds: WorkProps, news: WorkProps) -> bool:
    """Tells whether the work moves to another pool in this update, or may have begun to in an earlier one.

    An update that failed halfway leaves `drift`. While work waits to move, it may shrink the new pool.
    """
    return olds["poolId"] != news["poolId"] or bool(olds.get("drift"))


def diff_by_faults(name: str, faults: Sequence[str]) -> dynamic.DiffResult:
    """Returns the diff of work whose config is unchanged. It is updated only if Batch shows these faults."""
    if faults:
        pulumi.log.info(f"{name} is repaired: {'; '.join(faults)}")
    return dynamic.DiffResult(changes=bool(faults))


def await_outside_jobs_before_removal(provider: Provider, props: WorkProps) -> None:
    """Keeps a job or schedule from being ended by a deploy or destroy that its pool's drain would then refuse.

    It waits for other people's jobs on the pool. That is needless if the work is retained, and so is not ended, or if
    today's config still has a pool with that id.
    """
    if stored_spec(props).get("onDelete") != "retain" and not is_made_again(props):
        drain = Drain(provider.batch(props), props["pool"], props["poolId"], todays_policy(props))
        await_outside_jobs(drain, props["owner"])


def parsed_spec(model: type[SpecT], name: str, props: WorkProps) -> SpecT:
    """Parses the stored config, which reads its local files again. They must be as the program saw them."""
    try:
        spec = model.model_validate(stored_spec(props))
    except ValidationError:
        # The program has validated this config, so only a changed file can make it invalid now.
        spec = None
    if spec is None or _files_version(spec) != props["files"]:
        raise BatchyardError(f"A file of {name} changed during the deploy. Run `pulumi up` again.")
    return spec


def job_context(
    provider: Provider, name: str, spec: WorkSpec, props: WorkProps, revisions: Mapping[str, int]
) -> JobContext:
    """Returns all that the bodies of the tasks are made from besides their spec."""
    # This import loads Azure's SDKs, which a preview does not need.
    from batchyard.dataplane.jobs.task_secrets import with_task_secrets

    stored = props["host"]
    host = TaskHost(
        stored["windows"],
        stored["containerOptions"],
        stored.get("apptainerOptions", ()),
        int(stored.get("nodes", 0)),
        stored.get("identity", ""),
    )
    batch = provider.batch(props)
    places = props.get("places") or _places_by_pool(provider, name, spec, props)
    context = JobContext(name, host, places, props.get("secrets", {}), revisions)
    return with_task_secrets(context, spec, provider.sign_in(), batch.url, batch.progress, access_timeout(props))


def _places_by_pool(provider: Provider, name: str, spec: WorkSpec, props: WorkProps) -> dict[str, str]:
    """Returns the pool's identity and the storage addresses that a job's tasks need.

    A job outside its pool's stack is given no `places`, so it has to ask Batch for the pool's identity.
    """
    if not any(container_users(spec)) and not listed_containers(spec):
        return {}
    batch = provider.batch(props)
    identity = LivePool.read(batch, props["poolId"]).identity
    if identity is None and any(container_users(spec)):
        raise BatchyardError(f"{name} uses storage, but its pool {props['poolId']} has no identity. Choose another.")
    return outside_places(spec, identity or "", provider.sign_in().cloud(batch.url).storage_suffix)
