"""The model of the whole `batchyard:` namespace, apart from the values of its secrets."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, model_validator

from batchyard.spec.account import AccountSpec, ResourceGroupSpec
from batchyard.spec.base import Model
from batchyard.spec.checks import ChecksSpec
from batchyard.spec.cost import CostSpec
from batchyard.spec.existing_pool import EXISTING_POOLS, ExistingPoolSpec, is_existing_pool
from batchyard.spec.job import Job, WorkSpec
from batchyard.spec.monitoring import MonitoringSpec
from batchyard.spec.names import NamesSpec
from batchyard.spec.network import NetworkSpec
from batchyard.spec.nextflow import NextflowSpec
from batchyard.spec.pool import PoolSpec, UserName
from batchyard.spec.schedule import ScheduleSpec
from batchyard.spec.slurm import SlurmSpec
from batchyard.spec.software import ApplicationSpec, CertificateSpec, RegistrySpec
from batchyard.spec.storage import StorageSpec
from batchyard.spec.tags import Tags
from batchyard.spec.user import UserSpec
from batchyard.spec.values import BatchId, Count, Many, Name, any_case, matching

CertificateName = Annotated[Name, matching("[A-Za-z0-9-]+", "letters, digits and dashes")]
RoleAssignments = Literal["stack", "external"]


class StackSpec(Model):
    tags: Tags = {}
    """Every Azure resource that takes tags gets these."""
    names: NamesSpec = NamesSpec()
    """This gives resources [your own names](landing-zone.md#naming-resources), in place of generated ones."""
    role_assignments: Annotated[RoleAssignments, any_case("stack", "external")] | None = None
    """With `external`, [someone else assigns the roles](landing-zone.md#when-someone-else-assigns-the-roles) that
    `batchyard roles` lists, and a deploy only checks them. Otherwise the stack assigns them. Once this key has been
    deployed, go back by setting it to `stack`, and not by removing it."""
    resource_group: ResourceGroupSpec = ResourceGroupSpec()
    """This Azure resource group holds everything that the stack creates."""
    account: AccountSpec = AccountSpec()
    """The Batch account holds the pools and jobs. This section also says who may use it."""
    network: NetworkSpec = NetworkSpec()
    """The nodes are in this virtual network."""
    storage: StorageSpec | None = None
    """This gives the stack an Azure storage account for your data."""
    locks: Many[Annotated[Literal["account", "storage"], any_case("account", "storage")]] = ()
    """Azure refuses to delete these, or their resource group, until someone removes [the
    lock](security.md#delete-locks). Pools still roll."""
    registries: dict[Name, RegistrySpec] = {}
    """These are the container registries that nodes must sign in to, each under a name of your choice."""
    certificates: dict[CertificateName, CertificateSpec] = {}
    """These are the certificates that pools can ask for, by name. The Key Vault VM extension delivers them to the
    nodes."""
    applications: dict[Name, ApplicationSpec] = {}
    """These are the application packages that pools can ask for, by name. A package is a set of files that Batch
    unpacks on each node."""
    pools: dict[Name, PoolSpec] = {}
    """These are the pools, by name. A pool is a set of like virtual machines, called nodes, on which Batch runs
    tasks. An entry with [`existing`](#poolsname-with-existing) names a pool that the stack does not make."""
    existing_pools: dict[Name, ExistingPoolSpec] = Field(default={}, exclude=True)
    """The config has these entries under `pools`. They are kept apart, since the stack makes nothing for them."""
    revision: Count = 0
    """Raise this number to replace every pool at once, such as to give the nodes this month's image. Lowering or
    removing it replaces them too."""
    users: dict[UserName, UserSpec] = {}
    """These are the people who log in to nodes, by user name."""
    jobs: dict[BatchId, Job] = {}
    """These are the jobs, by their id in Batch. A job is a set of tasks that run on one pool. `{file: jobs/a.yaml}`
    takes a job's keys from that file."""
    schedules: dict[BatchId, ScheduleSpec] = {}
    """These are the schedules, by their id in Batch. A schedule starts a job at set times, and its jobs are called
    `ID:job-1`, `ID:job-2` and so on."""
    slurm: SlurmSpec | None = None
    """This adds a Slurm cluster, which grows and shrinks some of the pools to run its jobs."""
    nextflow: NextflowSpec | None = None
    """This prepares the stack for Nextflow. It exports the stack output `nextflowConfig`, and lets `account.submitters`
    use the storage as Nextflow does."""
    cost: CostSpec = CostSpec()
    """This says how the stack is priced, and how much it may cost."""
    monitoring: MonitoringSpec | None = None
    """This adds [alerts and a workbook](monitoring.md), and says whom Azure tells."""
    checks: ChecksSpec = ChecksSpec()
    """This tells batchyard's checks which rules to leave out, and what the account's quotas are."""

    @model_validator(mode="before")
    @classmethod
    def _read_as_typed(cls, data: Any, info: ValidationInfo) -> Any:
        """Overrides `Model`'s validator, to also move the entries of `pools` with `existing` to their own field."""
        values = cls.with_known_keys(data, info)
        if not isinstance(values, dict) or not isinstance(values.get("pools"), dict):
            return values
        existing = {name: entry for name, entry in values["pools"].items() if is_existing_pool(entry)}
        if not existing:
            return values
        own = {name: entry for name, entry in values["pools"].items() if name not in existing}
        # `values` comes second, so that a config that has typed the key `existingPools` is still told it is unknown.
        return {EXISTING_POOLS: existing, **values, "pools": own}

    @property
    def work(self) -> dict[str, WorkSpec]:
        """Returns the jobs and the schedules together, by config path, such as `jobs.film`."""
        jobs = {f"jobs.{name}": job for name, job in self.jobs.items()}
        schedules = {f"schedules.{name}": schedule for name, schedule in self.schedules.items()}
        return {**jobs, **schedules}
