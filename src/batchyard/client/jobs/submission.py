"""Submits a job to a pool that is already deployed.

A submitted job takes the same path as a job that a stack declares: the rules of `check_jobs`, then
`with_task_secrets`, `list_blobs` and `sync_job`. This module supplies what a deploy would take from the config and the
state, by reading it from the live pool and the stack's outputs.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from batchyard.checks import check_jobs
from batchyard.client.errors import HOW_TO_KEEP_FILES, JobHasRun, NoSuchJob
from batchyard.client.jobs.job_file import JobDefinition
from batchyard.client.jobs.storage_access import check_existing_pools_access, check_storage_access
from batchyard.client.workspace import NO_WAIT_FOR_ROLES, Workspace
from batchyard.dataplane.jobs.any_job import ENDED
from batchyard.dataplane.jobs.attempts import Attempts, read_attempts
from batchyard.dataplane.jobs.entrypoint_trial import TrialRun
from batchyard.dataplane.jobs.managed_job import ManagedJob, taken
from batchyard.dataplane.jobs.retrying import retry_as_declared
from batchyard.dataplane.jobs.task_secrets import with_task_secrets
from batchyard.dataplane.jobs.task_sync import sync_job
from batchyard.dataplane.masking.logs import masking
from batchyard.dataplane.pools.live_pool import LivePool
from batchyard.dataplane.storage.blob_sweeps import list_blobs
from batchyard.dataplane.transport.client import metadata_of
from batchyard.dataplane.transport.waiting import DrainPolicy
from batchyard.dataplane.views import labels_of
from batchyard.errors import BatchyardError
from batchyard.findings import ConfigError, Finding
from batchyard.outputs import JobAccessOutput
from batchyard.plan.job.entrypoints import trials_of_job
from batchyard.plan.job.numbering import seeds_mark
from batchyard.plan.job.settings import outside_places
from batchyard.plan.job.sweep import with_blobs
from batchyard.plan.job.task_body import JobContext, job_uploads
from batchyard.plan.late import Late
from batchyard.plan.wire import OWNER_KEY, SUBMITTED_SUFFIX, Body
from batchyard.spec import JobSpec, StackSpec

_MOVE_POLICY = DrainPolicy(timedelta(hours=2), requeue=False)
"""A job that is submitted again to another pool waits this long for its running tasks, and never kills them."""


@dataclass(frozen=True)
class Submitter:
    """How a submission speaks to whoever asked for it."""

    how_to_give_stack: str
    """An error's fix begins with these words if the job needs what only the pool's stack knows."""
    on_warning: Callable[[Finding | str], None]
    before_discarding: Callable[[str], None]
    """This is told what work is about to be deleted, and may raise to prevent it."""
    node_timeout: timedelta | None = None
    """Someone who will wait for the job anyway lets the trial of an image wait this long for a node."""


@dataclass(frozen=True)
class Submitted:
    """What a submission did."""

    is_new: bool
    """This is False if the job existed, and only got the tasks that were missing or had changed."""
    is_disabled: bool
    """Someone had disabled the job, and it has been left so."""
    secrets: Sequence[str] = field(repr=False)
    """The job's tasks were given these values, which must be masked in their output."""
    rerun_count: int | None = None
    """If only what had not succeeded was submitted, this is the number of those tasks."""


def submit_job(
    workspace: Workspace,
    definition: JobDefinition,
    submitter: Submitter,
    *,
    recreate: bool = False,
    only_failed: bool = False,
) -> Submitted:
    """Creates the job, or brings it up to date. Nothing is changed until all that can be checked has been.

    :param recreate: An earlier job of this id is deleted first, so that every task runs again. The spec's own
        `recreate` is milder: it only allows `sync_job` to do that, or to kill a running task, if a change needs it.
    :param only_failed: The job must exist. Its tasks that have succeeded are kept, even where they have changed.
    """
    batch = workspace.batch
    pool = _read_pool(workspace, definition.spec.pool)
    access = _job_access(workspace, pool)
    if workspace.is_existing_pool(pool.id):
        storage_findings = check_existing_pools_access(definition.spec, pool)
    else:
        storage_findings = check_storage_access(definition.spec, pool, access, submitter.how_to_give_stack)
    _check(definition, pool, storage_findings, submitter)

    context = _job_context(workspace, definition, pool, access)
    blobs = list_blobs(definition.spec, context.places, batch, workspace.sign_in, NO_WAIT_FOR_ROLES)
    spec = with_blobs(definition.spec, blobs)
    job = ManagedJob(
        batch,
        definition.id,
        # The suffix keeps a deploy from taking the job for one of the stack's own.
        pool.owner + SUBMITTED_SUFFIX,
        in_deploy=False,
        before_discarding=submitter.before_discarding,
    )
    earlier = _earlier_submission(job)
    if only_failed and earlier is None:
        raise NoSuchJob(job.id, None)
    if earlier and only_failed:
        # Outputs land under the id as the first run spelled it.
        context = dataclasses.replace(context, job_id=earlier.name)
    elif earlier and earlier.jobs[0]["state"].lower() in ENDED and not recreate and not spec.recreate:
        raise JobHasRun(job.id)
    trial_run = TrialRun(batch, pool.id, submitter.on_warning, context.hidden, submitter.node_timeout)
    trial_run.require_commands_run(job.id, trials_of_job(spec, context))

    if access and access.files_url:
        _upload_local_files(workspace, definition, access.files_url)
    if earlier and recreate:
        job.discard()
        earlier = None
    if earlier:
        spec = _with_labels_of(earlier.latest, spec)
    # A numbered sweep names its tasks by their position. By this mark, a later submission can tell whether the same
    # task id has come to stand for other values.
    spec = _with_metadata(spec, seeds_mark(spec))
    if earlier and only_failed:
        with masking(context.hidden):
            count = retry_as_declared(batch, earlier, spec, context, pool.id)
        return Submitted(is_new=False, is_disabled=False, secrets=context.hidden, rerun_count=count)
    batch.progress(f"Submitting {spec.size:,} task(s) to {spec.pool}.")
    synced = sync_job(job, spec, context, pool.id, _MOVE_POLICY)

    if not earlier:
        return Submitted(is_new=True, is_disabled=False, secrets=context.hidden)
    # An earlier job that `sync_job` found ended, and did not make anew, has run nothing for this submission.
    if not synced.is_open:
        raise JobHasRun(job.id)
    is_disabled = earlier.latest["state"].lower() in ("disabled", "disabling")
    return Submitted(is_new=False, is_disabled=is_disabled, secrets=context.hidden)


def _read_pool(workspace: Workspace, name: str) -> LivePool:
    """Reads the pool from Batch.

    A pool that the stack names with `existing` may have several identities. The stack's outputs say which one its
    tasks use.
    """
    pool = LivePool.read(workspace.batch, workspace.pool_id(name))
    if workspace.outputs and workspace.is_existing_pool(pool.id):
        declared = workspace.outputs.pools[workspace.pool_name(pool.id)]
        return dataclasses.replace(pool, identity=declared.identity_resource_id or pool.identity)
    return pool


def _job_access(workspace: Workspace, pool: LivePool) -> JobAccessOutput | None:
    """Returns the storage that the pool's nodes may use, or None if the pool's stack is not known."""
    if workspace.outputs is None:
        return None
    return workspace.outputs.job_access.get(workspace.pool_name(pool.id))


def _check(
    definition: JobDefinition, pool: LivePool, storage_findings: Iterable[Finding], submitter: Submitter
) -> None:
    """Raises for the job's errors, and reports its warnings.

    The rules for a stack's jobs are applied to a stack that holds only this job and its pool.
    """
    spec = definition.spec
    stack = StackSpec.model_construct(pools={spec.pool: pool.spec}, jobs={definition.id: spec})
    findings = []
    for finding in check_jobs(stack):
        path_in_job = finding.path.removeprefix(f"jobs.{definition.id}.")
        findings.append(dataclasses.replace(finding, path=path_in_job))
    findings += storage_findings
    if pool.spec.autoscale and spec.tasks and not _keeps_files(spec):
        submitter.on_warning(
            f"{spec.pool} removes its nodes when they are idle, and this job's logs and files go with them. "
            + HOW_TO_KEEP_FILES
        )

    for finding in findings:
        if finding.severity == "warning":
            submitter.on_warning(finding)
    errors = [finding for finding in findings if finding.severity == "error"]
    if errors:
        raise ConfigError(errors, definition.origin)


def _keeps_files(spec: JobSpec) -> bool:
    """Tells whether the job uploads any logs or outputs, which then outlive its nodes."""
    return bool(spec.logs) or any(task.outputs or task.logs for task in spec.tasks.values())


def _job_context(
    workspace: Workspace, definition: JobDefinition, pool: LivePool, access: JobAccessOutput | None
) -> JobContext:
    """Gathers the storage URLs, the identity and the secrets that the job's tasks refer to."""
    batch = workspace.batch
    stack_endpoint = ""
    if workspace.outputs and workspace.outputs.storage:
        stack_endpoint = workspace.outputs.storage.blob_endpoint
    storage_suffix = workspace.sign_in.cloud(batch.url).storage_suffix
    places = outside_places(definition.spec, pool.identity or "", storage_suffix, stack_endpoint)
    if access and access.files_url:
        places[str(Late("filesUrl"))] = access.files_url
    context = JobContext(definition.id, pool.host, places, workspace.secrets, is_submitted=True)
    return with_task_secrets(context, definition.spec, workspace.sign_in, batch.url, batch.progress, NO_WAIT_FOR_ROLES)


def _earlier_submission(job: ManagedJob) -> Attempts | None:
    """Returns the job that was submitted under this id before, with its retries, or None.

    Someone else's job of this id is refused here, before a file is uploaded for it or it is discarded.
    """
    earlier = read_attempts(job.batch, job.id)
    if earlier is None:
        return None
    if earlier.name.lower() != job.id.lower():
        raise BatchyardError(f"The id {job.id} is that of a retry of the job {earlier.name}. Give yours another id.")
    if metadata_of(earlier.jobs[0]).get(OWNER_KEY) != job.owner:
        raise taken("job", job.id, earlier.jobs[0])
    return earlier


def _with_metadata(spec: JobSpec, marks: dict[str, str]) -> JobSpec:
    return spec.model_copy(update={"metadata": spec.metadata | marks})


def _with_labels_of(earlier: Body, spec: JobSpec) -> JobSpec:
    """Adds the earlier job's labels to the spec, so that a label need not be given again at each submission."""
    return spec.model_copy(update={"labels": labels_of(earlier) | spec.labels})


def _upload_local_files(workspace: Workspace, definition: JobDefinition, container_url: str) -> None:
    uploads = job_uploads(definition.id, definition.spec, is_submitted=True)
    if not uploads:
        return
    # The storage SDK is slow to load, and most jobs have no local files.
    from batchyard.dataplane.storage.uploads import Uploader

    uploader = Uploader(workspace.batch.url, workspace.sign_in, NO_WAIT_FOR_ROLES, workspace.batch.progress)
    for blob, upload in uploads.items():
        uploader.put_upload(container_url, blob, upload, definition.root)
