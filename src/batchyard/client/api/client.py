"""The entry to the Python client: a deployed stack, or a Batch account."""

import functools
import secrets
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from batchyard.client import data
from batchyard.client.api.arguments import (
    Duration,
    JobState,
    PathLike,
    duration,
    explaining_file_errors,
    label_texts,
    local_path,
    optional_text,
    require_choice,
    text,
)
from batchyard.client.api.job import Job
from batchyard.client.api.pool import Pool
from batchyard.client.data import OnTransfer, Transferred
from batchyard.client.errors import InvalidArgument, JobHasRun
from batchyard.client.jobs.job_file import JobDefinition, as_submitted, define_job, parse_job, read_job_file
from batchyard.client.jobs.lookup import find_job, is_wanted, stack_jobs
from batchyard.client.jobs.submission import Submitter, submit_job
from batchyard.client.local.pulumi_cli import PulumiStack
from batchyard.client.pools import list_pools
from batchyard.client.saved_outputs import read_saved_outputs
from batchyard.client.usage import UsageView, read_usage
from batchyard.client.workspace import Workspace
from batchyard.dataplane.storage.blob_store import Blob
from batchyard.dataplane.transport.option_names import OptionNames
from batchyard.dataplane.transport.waiting import Progress
from batchyard.errors import BatchyardError
from batchyard.outputs import StackOutputs
from batchyard.spec import JobSpec

_OPTION_NAMES = OptionNames(
    recreate="`recreate=True`",
    follow="a longer `timeout`",
    folder="`to`",
    overwrite='`if_exists="overwrite"`',
    skip_existing='`if_exists="skip"`',
    retry="`retry()`",
)


class Client:
    """Moves data, and runs and controls jobs. It raises only `BatchyardError`, and never prints or asks.

    `progress`, if given, is called with a line of text whenever a wait has news. `print` will do.
    """

    def __init__(self, account_url: str, *, progress: Progress | None = None) -> None:
        """Opens a Batch account without its stack, and so without the stack's storage and secrets."""
        self._workspace = Workspace.from_account(
            text("account_url", account_url), _without_repeats(progress), _OPTION_NAMES
        )

    @classmethod
    def from_stack(
        cls, stack: str | None = None, *, directory: PathLike | None = None, progress: Progress | None = None
    ) -> Self:
        """Opens a stack with the Pulumi CLI. By default that is the selected one, of the project here or above."""
        project = None if directory is None else local_path(directory)
        if project and not project.is_dir():
            raise InvalidArgument(f"There is no folder {project}. Give the one that holds Pulumi.yaml.")
        with explaining_file_errors():
            return cls._of(
                Workspace.from_stack(
                    PulumiStack(optional_text("stack", stack), project), _without_repeats(progress), _OPTION_NAMES
                )
            )

    @classmethod
    def from_outputs(
        cls, outputs: PathLike | Mapping[str, Any] | StackOutputs, *, progress: Progress | None = None
    ) -> Self:
        """Opens a stack from a saved copy of `pulumi stack output --json`. That needs neither Pulumi nor its state."""
        if isinstance(outputs, Mapping):
            outputs = StackOutputs.read(outputs)
        elif not isinstance(outputs, StackOutputs):
            outputs = read_saved_outputs(local_path(outputs))
        return cls._of(Workspace.from_outputs(outputs, _without_repeats(progress), _OPTION_NAMES))

    @classmethod
    def _of(cls, workspace: Workspace) -> Self:
        """Makes a client of an open workspace. It skips `__init__`, which would open another from a URL."""
        client = cls.__new__(cls)
        client._workspace = workspace
        return client

    def __repr__(self) -> str:
        return f"<Client of {self._workspace.batch.url}>"

    def upload(self, path: PathLike, destination: str, *, progress: OnTransfer | None = None) -> Transferred:
        """Copies a file, or a folder's content, to `CONTAINER[/PREFIX]`. What is unchanged is skipped."""
        with explaining_file_errors():
            return data.upload(self._workspace, local_path(path), text("destination", destination), progress)

    def download(self, source: str, to: PathLike, *, progress: OnTransfer | None = None) -> Transferred:
        """Copies the blobs at `CONTAINER[/PREFIX]` into a folder. What is unchanged is skipped."""
        with explaining_file_errors():
            return data.download(self._workspace, text("source", source), local_path(to), progress)

    def list_data(self, source: str) -> Iterator[Blob]:
        """Yields the blobs at `CONTAINER[/PREFIX]`. A page of them is fetched only when it is needed."""
        return data.list_data(self._workspace, text("source", source))

    def submit(
        self,
        job: PathLike | Mapping[str, Any] | JobSpec,
        *,
        id: str | None = None,
        pool: str | None = None,
        labels: Mapping[str, str] | None = None,
        only_failed: bool = False,
        recreate: bool = False,
        rerun_changed: bool = False,
    ) -> Job:
        """Submits a job, and returns without waiting. Called again, it adds only what is missing or has changed.

        :param job: This is a job file, the keys of one as a dict, or a `JobSpec`.
        :param id: By default this is the file's name. A job that has no file gets a new id each time.
        :param only_failed: Run only the tasks that have not succeeded in the job of this id so far.
        :param recreate: Delete the job if it exists, and run all of it.
        :param rerun_changed: Allow deleting the tasks of an open job that have run and have changed since.
        """
        if recreate and only_failed:
            raise InvalidArgument("Give `recreate` or `only_failed`, not both.")
        workspace = self._renewed()
        warnings = []

        def warn(warning: object) -> None:
            warnings.append(str(warning))
            workspace.batch.progress(f"warning: {warning}")

        def require_consent(work: str) -> None:
            if not (recreate or rerun_changed):
                raise BatchyardError(f"This would delete {work}. Pass `rerun_changed=True` to allow that.")

        submitter = Submitter(
            how_to_give_stack="Open the client with `from_stack` or `from_outputs`",
            on_warning=warn,
            before_discarding=require_consent,
        )
        with explaining_file_errors():
            definition = _definition(
                workspace, job, optional_text("id", id), optional_text("pool", pool), label_texts(labels)
            )
            try:
                submitted = submit_job(workspace, definition, submitter, recreate=recreate, only_failed=only_failed)
            except JobHasRun as error:
                raise BatchyardError(f"{error} Pass `only_failed=True`, `recreate=True` or another `id`.") from None
        # From now on, the errors and failures that this client returns have the job's secrets masked too.
        workspace.batch.hiding(submitted.secrets)
        if submitted.is_disabled:
            warn("The job is disabled, so nothing starts until it is enabled.")
        submitted_job = self._job(definition.id)
        submitted_job.warnings = tuple(warnings)
        return submitted_job

    def job(self, id: str) -> Job:
        """Finds a job. The name of a schedule stands for the schedule's latest job."""
        return self._job(find_job(self._workspace, text("id", id)).name)

    def jobs(self, *, labels: Mapping[str, str] | None = None, state: JobState | None = None) -> list[Job]:
        """Lists the stack's jobs, and those of others on its pools."""
        require_choice("state", state, JobState)
        workspace = self._renewed()
        # Nothing shows whose pool another tool's stranded job was on, so such a job is listed only on request.
        jobs = stack_jobs(workspace, with_stranded_outsiders=state == "stranded")
        return [self._job(job.name) for job in jobs if is_wanted(workspace, job.latest, label_texts(labels), state)]

    def pool(self, name: str) -> Pool:
        """Finds a pool by its name in the config, or by its id."""
        workspace = self._renewed()
        return Pool(self._renewed, workspace.pool_name(workspace.pool_id(text("name", name))))

    def usage(self, by: str = "job", *, since: Duration | None = None) -> UsageView:
        """Returns node-hours and their estimated cost by `job`, `pool` or `label:NAME`."""
        window = None if since is None else duration(since, "since")
        return read_usage(self._renewed(), text("by", by), window).view

    def pools(self) -> list[Pool]:
        return [Pool(self._renewed, view["name"]) for view in list_pools(self._renewed())]

    def _job(self, job_id: str) -> Job:
        return Job(self._workspace, self._renewed, job_id)

    def _renewed(self) -> Workspace:
        """Brings the workspace up to date and returns it, since a notebook may outlive a deploy.

        A deploy may replace pools, so the methods that depend on which pools exist use this. Those that only move data
        or find a job by its id use `_workspace` as it is. The stack is read again only if one of its pools has gone.
        """
        self._workspace = self._workspace.renewed()
        return self._workspace


def _without_repeats(progress: Progress | None) -> Progress:
    """Drops a line that repeats the one before it, since a wait reports the same line on every poll."""
    if progress is None:
        return lambda _: None
    # A cache of one entry skips a call that has the same argument as the last.
    return functools.lru_cache(maxsize=1)(progress)


def _definition(
    workspace: Workspace,
    job: PathLike | Mapping[str, Any] | JobSpec,
    job_id: str | None,
    pool: str | None,
    labels: list[str],
) -> JobDefinition:
    if not isinstance(job, Mapping | JobSpec):
        file = local_path(job)
        return parse_job(workspace, job_id or file.stem, read_job_file(file, pool, labels), file)
    job_id = job_id or f"job-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    if isinstance(job, JobSpec):
        return define_job(workspace, job_id, job, pool, labels)
    folder = workspace.stack.directory if workspace.stack and workspace.stack.directory else Path.cwd()
    # A dict has no file. This made-up path names the job in errors, and lets `parse_job` find the project.
    return parse_job(workspace, job_id, as_submitted(job, pool, labels), folder / job_id)
