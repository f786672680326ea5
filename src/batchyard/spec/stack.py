"""The whole `batchyard:` namespace, apart from the values of secrets."""

from typing import Annotated

from pydantic import Field

from batchyard.spec.account import AccountSpec, ResourceGroupSpec
from batchyard.spec.base import Model
from batchyard.spec.checks import ChecksSpec
from batchyard.spec.job import Job, WorkSpec
from batchyard.spec.network import NetworkSpec
from batchyard.spec.pool import PoolSpec, UserName
from batchyard.spec.schedule import ScheduleSpec
from batchyard.spec.slurm import SlurmSpec
from batchyard.spec.software import ApplicationSpec, CertificateSpec, RegistrySpec
from batchyard.spec.storage import StorageSpec
from batchyard.spec.user import UserSpec
from batchyard.spec.values import BatchId, Name, Text, declared_in, matching

# Storage accounts have the tightest limits on tags.
TagName = Annotated[Text, matching(r"[^<>%&\\?/]{1,128}", "1 to 128 characters, without < > % & \\ ? or /")]
TagValue = Annotated[Text, Field(max_length=256)]


CertificateName = Annotated[Name, matching("[A-Za-z0-9-]+", "letters, digits and dashes")]


class NextflowSpec(Model):
    pool: Annotated[Text, declared_in("pools")]
    """A container pool with one task slot per core."""
    container: Annotated[Text, declared_in("storage.containers")]
    """Holds Nextflow's work directory."""


class StackSpec(Model):
    tags: Annotated[dict[TagName, TagValue], Field(max_length=49)] = {}
    """Azure tags for every resource that takes them."""
    resource_group: ResourceGroupSpec = ResourceGroupSpec()
    """The resource group that holds everything."""
    account: AccountSpec = AccountSpec()
    """The Batch account, and who may use it."""
    network: NetworkSpec = NetworkSpec()
    """The virtual network of the nodes."""
    storage: StorageSpec | None = None
    """A storage account for your data."""
    registries: dict[Name, RegistrySpec] = {}
    """Container registries that need a sign-in."""
    certificates: dict[CertificateName, CertificateSpec] = {}
    """Certificates, which the Key Vault VM extension delivers to nodes."""
    applications: dict[Name, ApplicationSpec] = {}
    """Application packages."""
    pools: dict[Name, PoolSpec] = {}
    """Pools, by name."""
    users: dict[UserName, UserSpec] = {}
    """People who log in to nodes, by user name."""
    jobs: dict[BatchId, Job] = {}
    """Jobs, by Batch job id. `{file: jobs/a.yaml}` takes a job's keys from that file."""
    schedules: dict[BatchId, ScheduleSpec] = {}
    """Job schedules, by Batch id. Their jobs are called `ID:job-1`, `ID:job-2` and so on."""
    slurm: SlurmSpec | None = None
    """A Slurm cluster that grows and shrinks some of the pools."""
    nextflow: NextflowSpec | None = None
    """Exports `nextflowConfig`, and lets `account.submitters` use the storage as Nextflow does."""
    checks: ChecksSpec = ChecksSpec()
    """What the checks leave out, and what they know of the account."""

    @property
    def work(self) -> dict[str, WorkSpec]:
        """Jobs and schedules, by config path."""
        jobs = {f"jobs.{name}": job for name, job in self.jobs.items()}
        return {**jobs, **{f"schedules.{name}": schedule for name, schedule in self.schedules.items()}}
