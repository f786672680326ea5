"""Finds the unfinished tasks that need a role or an uploaded file.

Either is a "supply", which a deploy must not take away while a task needs it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from batchyard.dataplane.jobs.any_job import UNFINISHED
from batchyard.dataplane.transport.client import Batch, any_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.plan.inventory import Item
from batchyard.plan.wire import Body

JOB_FIELDS = "id,jobPreparationTask,jobReleaseTask"
"""A job that is passed to `StorageUsers.first_need` must have been read with these fields."""
_TASK_FIELDS = "id,resourceFiles,outputFiles,multiInstanceSettings"


class Transfer(NamedTuple):
    """A download or upload that Batch makes for a task, as a managed identity."""

    url: str
    identity: str
    writes: bool


def transfers_of(task: Body) -> Iterator[Transfer]:
    """Yields the downloads and uploads that a task's body asks of Batch."""
    shared_files = (task.get("multiInstanceSettings") or {}).get("commonResourceFiles") or []
    for file in [*(task.get("resourceFiles") or []), *shared_files]:
        url = file.get("httpUrl") or file.get("storageContainerUrl") or ""
        yield Transfer(unquote(url), _identity_of(file), writes=False)
    for file in task.get("outputFiles") or []:
        container = file["destination"]["container"]
        yield Transfer(container["containerUrl"], _identity_of(container), writes=True)


def _identity_of(place: Body) -> str:
    return str((place.get("identityReference") or {}).get("resourceId", "")).lower()


def needs(transfer: Transfer, supply: Item) -> bool:
    """Tells whether the transfer fetches that uploaded file, or is allowed by that role."""
    if supply.kind == "file":
        # Case is ignored, because release 1 named a job's folder as its id was typed.
        return transfer.url.lower() == supply.name.lower()
    if transfer.identity != supply.identity.lower() or (transfer.writes and not supply.writes):
        return False
    # A role's name is the URL of what it is on. The slashes keep the container `data` from covering `data2`.
    return f"{transfer.url}/".startswith(f"{supply.name}/")


@dataclass
class StorageUsers:
    """Searches jobs for a task that still needs a supply.

    One wait asks this again and again, so it remembers the jobs in which it has found no such task.
    """

    batch: Batch
    _cleared: set[tuple[str, tuple[Item, ...]]] = field(default_factory=set)
    """Each is a job's id, with supplies that none of its tasks was found to need for a download or upload."""
    _running_at_first: dict[str, set[str]] = field(default_factory=dict)
    """These are the ids of the tasks that were running at the first look, by their job's id."""

    def first_need(self, job: Body, supplies: Sequence[Item], other_roles: Sequence[Item]) -> str | None:
        """Describes one of the job's tasks that needs a supply. Returns None if there is none, or the job is gone.

        :param other_roles: These roles stay. A download or upload that one of them allows needs no supply.
        """
        with ignoring("JobNotFound", "JobBeingDeleted"):
            return self._named_need(job, supplies, other_roles) or self._possible_need(job["id"], supplies)
        return None

    def _named_need(self, job: Body, supplies: Sequence[Item], other_roles: Sequence[Item]) -> str | None:
        """Describes the first unfinished task whose downloads or uploads need one of the supplies, if any."""
        if (job["id"], tuple(supplies)) in self._cleared:
            return None
        prepare_and_release = [job.get("jobPreparationTask") or {}, job.get("jobReleaseTask") or {}]
        common = [transfer for task in prepare_and_release for transfer in transfers_of(task)]
        for task in self.batch.list(path("jobs", job["id"], "tasks"), select=_TASK_FIELDS, where=UNFINISHED):
            for transfer in [*common, *transfers_of(task)]:
                for supply in supplies:
                    if needs(transfer, supply) and not any(needs(transfer, role) for role in other_roles):
                        return f"the task {task['id']} of {job['id']} needs {_describe(supply)}"
        self._cleared.add((job["id"], tuple(supplies)))
        return None

    def _possible_need(self, job_id: str, supplies: Sequence[Item]) -> str | None:
        """Describes a running task whose own code may be using a `jobAccess` role among the supplies, if any.

        Such code signs in as the pool, unseen by Batch. So each task that was running at the first look is taken to
        need the role until it has finished. Tasks that start later are not waited for.
        """
        job_access_roles = [supply for supply in supplies if supply.is_job_access]
        if not job_access_roles:
            return None
        started = self.batch.list(path("jobs", job_id, "tasks"), select="id", where=any_of("state", "running"))
        running = {task["id"] for task in started}
        still_running = self._running_at_first.setdefault(job_id, running) & running
        if not still_running:
            return None
        return f"the task {min(still_running)} of {job_id} started with {_describe(job_access_roles[0])}"


def _describe(supply: Item) -> str:
    if supply.kind == "file":
        return "a local file that is no longer in the config"
    if supply.kind == "submitter":
        return "the role to submit jobs"
    if not urlsplit(supply.name).path:
        return "the role on the whole storage account"
    container = supply.name.rpartition("/")[2]
    return f"the role to {'write to' if supply.writes else 'read'} the container {container}"
