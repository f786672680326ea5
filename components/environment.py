"""Everything that one stack config declares."""

from typing import Any

import pulumi
from pulumi_azure_native import authorization, managedidentity
from pulumi_azure_native.network import PrivateEndpoint

from batchyard.components.account import Account
from batchyard.components.application import Application
from batchyard.components.budget import Budget
from batchyard.components.certificates import Certificates
from batchyard.components.chosen_names import with_chosen_names
from batchyard.components.config import StackConfig
from batchyard.components.existing_pool import ExistingPool
from batchyard.components.locks import Locks
from batchyard.components.monitoring import Monitoring
from batchyard.components.network import Network
from batchyard.components.output_entries import pool_output, user_output, work_output
from batchyard.components.pool import Pool
from batchyard.components.quota_gate import QuotaGate
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.role_ledger import RoleLedger
from batchyard.components.safeguard import Safeguard
from batchyard.components.separation import claim_account, claim_name
from batchyard.components.slurm import SlurmCluster
from batchyard.components.storage import Storage
from batchyard.components.storage_access import let_people_use_storage
from batchyard.dynamic import Job, NameGuard, NodeUser, RoleAssignment, Schedule
from batchyard.outputs import SCHEMA_VERSION
from batchyard.plan.auto_storage import admitted_ranges
from batchyard.plan.nextflow import DeployedNames, nextflow_config
from batchyard.plan.pool.client_grants import client_storage_grants
from batchyard.plan.slurm.cluster import job_prefix
from batchyard.report.environments import environment_type
from batchyard.spec import NextflowSpec


class Environment:
    """Declares every component of a config.

    Without a `name` it adds no resource of its own. So a program can stop using it, and declare the same components one
    by one, without replacing anything.
    """

    group: ResourceGroup
    network: Network
    storage: Storage | None
    account: Account
    certificates: Certificates | None
    monitoring: Monitoring | None
    budget: Budget | None
    locks: Locks | None
    applications: dict[str, Application]
    pools: dict[str, Pool]
    existing_pools: dict[str, ExistingPool]
    slurm: SlurmCluster | None
    jobs: dict[str, Job]
    schedules: dict[str, Schedule]
    users: dict[str, dict[str, NodeUser]]
    """The log-in users, by their name and then by their pool's."""

    def __init__(
        self, config: StackConfig, opts: pulumi.ResourceOptions | None = None, *, name: str | None = None
    ) -> None:
        """Declares everything that the config describes.

        :param opts: The options of its components, such as a `parent` or `providers`. Every other resource lies
            inside one of those, and gets only what Pulumi passes on from a parent. The provider that signs in to Batch
            belongs to the whole stack, and gets none of them.
        :param name: Tells it from the program's other environments, of which one may have no name. Everything is then
            declared inside a component of this name. It is part of the URNs and of the generated Azure names.
        """
        self.spec = config.spec
        self._config = config
        group_name = claim_name(name, self.spec.resource_group)
        if name is not None:
            component = pulumi.ComponentResource(environment_type(name), name, None, opts)
            component.register_outputs({})
            opts = pulumi.ResourceOptions(parent=component)
        self._opts = pulumi.ResourceOptions.merge(opts, with_chosen_names(self.spec.names))
        # Most resources wait at this gate for the check of the quotas. So a first deploy that lacks quota leaves only
        # what is free: the account, its own storage, identities and roles.
        self._gate = QuotaGate()

        roles = RoleLedger(self.spec.role_assignments, self.spec.account.access_timeout)
        self.group = ResourceGroup(
            group_name,
            self.spec.resource_group,
            location=config.location,
            tags=self.spec.tags,
            # `self._opts` would only add the config's `names`, which have no entry for the resource group.
            opts=opts,
            roles=roles,
            chosen_names=self.spec.names,
        )
        with roles.checking_together(self.group.location, self.group):
            self._declare_components()

    def _declare_components(self) -> None:
        with self._gate.failing_on_error():
            self._declare_network_and_storage()
            self._declare_account()
        # `free_cores` resolves only if the quotas suffice. It is None for a config without pools, which needs no check.
        self._gate.open_after(self.account.free_cores)
        self._declare_certificates()
        self._declare_monitoring()
        self._look_up_existing_pools()
        self._declare_pools()
        self._declare_slurm()
        self._declare_work_and_users()
        self._declare_locks()
        self._declare_safeguard()
        let_people_use_storage(self.spec, self.group, self.account, self.storage)

    def _options(self, own: pulumi.ResourceOptions) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions.merge(self._opts, own)

    def _after_quota_check(self, kind: type[pulumi.Resource] = pulumi.CustomResource) -> pulumi.ResourceOptions:
        """Returns options with which a component's resources of the class `kind` wait for the check of the quotas."""
        return self._options(self._gate.holding(kind))

    def _declare_network_and_storage(self) -> None:
        spec = self.spec
        self.network = Network(
            "network",
            spec.network,
            group=self.group,
            pools=spec.pools,
            slurm=spec.slurm,
            opts=self._after_quota_check(),
        )
        for _, registry in sorted(spec.registries.items()):
            self.network.connect_registry(registry)
        self.storage = None
        if spec.storage:
            # Auto-storage is made before the quotas are checked, and may need the identity and the role of the
            # storage's encryption key. So identities and roles, which cost nothing, do not wait for that check.
            free = (managedidentity.UserAssignedIdentity, authorization.RoleAssignment, RoleAssignment)
            opts = self._options(self._gate.holding(but=free))
            self.storage = Storage("storage", spec.storage, group=self.group, network=self.network, opts=opts)

    def _declare_account(self) -> None:
        self.account = Account(
            "batch",
            self.spec.account,
            group=self.group,
            network=self.network,
            # The network waits for the check of the quotas, and there is such a check only if there are pools.
            before_network=bool(self.spec.pools),
            storage_key=self.storage.key if self.storage else None,
            uploads_from=admitted_ranges(self.spec),
            # The quotas are read from the account, so it cannot wait for them. Only its private endpoints do.
            opts=self._after_quota_check(PrivateEndpoint),
        )
        claim_account(self.account.planned_name, self.group.location)
        self.account.quotas.add_config(self.spec, self._config.placed)

    def _declare_certificates(self) -> None:
        self.certificates = None
        if self.spec.certificates:
            self.certificates = Certificates(
                "certificates",
                self.spec.certificates,
                group=self.group,
                account=self.account,
                secrets=self._config.secrets,
                network=self.network,
                opts=self._after_quota_check(),
            )

    def _declare_monitoring(self) -> None:
        spec = self.spec
        self.monitoring = None
        self.budget = None
        if spec.monitoring:
            self.monitoring = Monitoring(
                "monitoring",
                spec.monitoring,
                group=self.group,
                account=self.account,
                secrets=self._config.secrets,
                opts=self._after_quota_check(),
            )
        if spec.cost.budget:
            if self.monitoring is None:
                raise pulumi.RunError("cost.budget has nobody to tell. Add monitoring.notify.")
            self.budget = Budget(
                "budget",
                spec.cost.budget,
                group=self.group,
                account=self.account,
                monitoring=self.monitoring,
                opts=self._after_quota_check(),
            )

    def _look_up_existing_pools(self) -> None:
        self.existing_pools = {}
        for name, pool in sorted(self.spec.existing_pools.items()):
            self.existing_pools[name] = ExistingPool(
                name,
                pool,
                group=self.group,
                account=self.account,
                network=self.network,
                storage=self.storage,
                secrets=self._config.secrets,
                checks=self.spec.checks,
                with_line=self._config.placed,
            )

    def _declare_pools(self) -> None:
        spec = self.spec
        name_guard = NameGuard(
            "names",
            spec,
            account_id=self.account.early_id,
            location=self.group.location,
            owner=self.group.names.owner,
            deployer=self.group.caller.object_id,
            # If the guard refused while the quotas were being looked up, that look-up would end with a traceback.
            opts=self._after_quota_check(),
        )
        # What a component depends on, its children wait for too.
        after_guard = self._options(pulumi.ResourceOptions(depends_on=[name_guard]))
        self.applications = {
            name: Application(name, application, group=self.group, account=self.account, opts=after_guard)
            for name, application in sorted(spec.applications.items())
        }
        self.pools = {}
        for name, pool in sorted(spec.pools.items()):
            self.pools[name] = Pool(
                name,
                pool,
                group=self.group,
                account=self.account,
                network=self.network,
                storage=self.storage,
                registries=spec.registries,
                certificates=self.certificates,
                applications=self.applications,
                secrets=self._config.secrets,
                slurm=spec.slurm,
                storage_grants=client_storage_grants(name, spec),
                revision=spec.revision,
                opts=after_guard,
            )

    def _declare_slurm(self) -> None:
        self.slurm = None
        # A config with `slurm` always has storage, since the cluster's homes are on one of its shares.
        if self.spec.slurm and self.storage:
            self.slurm = SlurmCluster(
                "slurm",
                self.spec.slurm,
                group=self.group,
                account=self.account,
                network=self.network,
                storage=self.storage,
                pools=self.pools,
                users=self.spec.users,
                opts=self._after_quota_check(),
            )

    def _declare_work_and_users(self) -> None:
        spec = self.spec
        hosts: dict[str, Pool | ExistingPool] = {**self.pools, **self.existing_pools}
        self.jobs = {}
        for name, job in sorted(spec.jobs.items()):
            self.jobs[name] = hosts[job.pool].add_job(name, job, self._opts)
        self.schedules = {}
        for name, schedule in sorted(spec.schedules.items()):
            self.schedules[name] = hosts[schedule.pool].add_schedule(name, schedule, self._opts)
        self.users = {}
        for name, user in sorted(spec.users.items()):
            self.users[name] = {
                pool: self.pools[pool].add_user(name, user, self._opts) for pool in sorted(set(user.pools))
            }

    def _declare_locks(self) -> None:
        self.locks = None
        if self.spec.locks:
            self.locks = Locks(
                "locks",
                group=self.group,
                account=self.account if "account" in self.spec.locks else None,
                storage=self.storage if "storage" in self.spec.locks else None,
                opts=self._after_quota_check(),
            )

    def _declare_safeguard(self) -> None:
        # A destroy that the safeguard refuses leaves the pools running, so it must leave what protects them too.
        protections = (self.monitoring, self.budget, self.locks)
        kept_with_pools = [resource for component in protections if component for resource in component.resources]
        Safeguard(
            "safeguard",
            [*self.pools.values(), *self.existing_pools.values()],
            group=self.group,
            account=self.account,
            kept_with_pools=kept_with_pools,
            opts=self._opts,
        )

    @property
    def outputs(self) -> dict[str, Any]:
        """Returns the stack outputs, as `batchyard.outputs.StackOutputs` reads them."""
        account = self.account
        storage = self.storage
        pools = {name: pool_output(pool, self._config.secrets) for name, pool in self.pools.items()}
        pools |= {name: pool.output for name, pool in self.existing_pools.items()}
        outputs = {
            "schemaVersion": SCHEMA_VERSION,
            "resourceGroup": self.group.name,
            "account": {"id": account.id, "name": account.name, "url": account.url},
            "network": {"id": self.network.id, "subnetIds": self.network.subnet_ids},
            "pools": pools,
            "jobs": {name: work_output(job) for name, job in self.jobs.items()},
            "schedules": {name: work_output(schedule) for name, schedule in self.schedules.items()},
            "users": {name: user_output(user) for name, user in self.spec.users.items()},
            "jobAccess": {name: pool.job_access for name, pool in self.pools.items()},
            "certificates": self.certificates.details if self.certificates else {},
        }
        if storage:
            outputs["storage"] = {
                "id": storage.id,
                "name": storage.name,
                "blobEndpoint": storage.blob_endpoint,
                "shares": storage.shares,
            }
        if self.slurm and self.spec.slurm:
            outputs["slurm"] = {
                "loginHosts": self.slurm.login_hosts,
                "controllerHosts": self.slurm.controller_hosts,
                "users": sorted(set(self.spec.slurm.login.users)),
                "jobPrefix": job_prefix(self.group.names.owner),
            }
        if storage and self.spec.nextflow:
            outputs["nextflowConfig"] = self._nextflow_config(self.spec.nextflow, storage)
        return outputs

    def _nextflow_config(self, nextflow: NextflowSpec, storage: Storage) -> pulumi.Output[str]:
        arguments = pulumi.Output.all(
            location=self.group.location,
            account=self.account.name,
            url=self.account.url,
            storage=storage.name,
            pool_id=self.pools[nextflow.pool].id,
            client_ids={name: pool.identity_client_id for name, pool in self.pools.items()},
        )
        return arguments.apply(lambda values: nextflow_config(nextflow, DeployedNames(**values)))
