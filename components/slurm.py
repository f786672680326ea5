"""A Slurm cluster: its machines, secrets and roles, and the Batch jobs that hold its compute nodes."""

from collections.abc import Mapping
from typing import Any

import pulumi

from batchyard.components.account import Account
from batchyard.components.identity import assign_role
from batchyard.components.network import Network
from batchyard.components.pool import Pool
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.slurm_machines import Machines
from batchyard.components.storage import Storage
from batchyard.components.vault import Vault
from batchyard.dynamic import FirstName, FixedValues, GeneratedSecret, SlurmJob
from batchyard.plan.access.stack_grants import MUNGE_READERS, machine_grants
from batchyard.plan.slurm.bootstrap import Bootstrap, DeployedValues
from batchyard.plan.slurm.cluster import controller_addresses, fixed_values, job_prefix
from batchyard.spec import UserSpec
from batchyard.spec.slurm import SlurmSpec

# A job's id has at most 64 characters, and the stack's prefix takes some.
_LONGEST_POOL_ID_IN_JOB_ID = 50


class SlurmCluster(pulumi.ComponentResource):
    """A Slurm cluster whose compute nodes are the nodes of Batch pools.

    A deploy makes the first controller's VM, then a job for each pool, and then configures the controllers one after
    another, and last the login machines. Deleting goes the other way, so the first controller is still there to drain
    a job's nodes.
    """

    controller_hosts: list[pulumi.Output[str]]
    login_hosts: list[pulumi.Output[str]]

    def __init__(
        self,
        name: str,
        spec: SlurmSpec,
        *,
        group: ResourceGroup,
        account: Account,
        network: Network,
        storage: Storage,
        pools: Mapping[str, Pool],
        users: Mapping[str, UserSpec] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the cluster's machines, and configures Slurm on them.

        The `network` and the cluster's `pools` must each have been given this spec as `slurm`.
        """
        super().__init__("batchyard:index:SlurmCluster", name, None, opts)
        unfit_pools = [key for key in spec.pools if key not in pools or pools[key].slurm != spec]
        if unfit_pools:
            raise pulumi.RunError(f"The cluster {name} uses {', '.join(unfit_pools)}. Pass each, made with `slurm`.")
        self._label = name
        self._spec = spec
        self._group = group
        self._account = account
        self._pools = {key: pools[key] for key in spec.pools}
        self._addresses = controller_addresses(spec, network.spec)
        child = pulumi.ResourceOptions(parent=self)
        way_out = "Put it back, or remove the cluster in one deploy and add the new one in the next."
        # This resource refuses a deploy that changes one of these values, and ends its refusal with `way_out`.
        FixedValues(name, fixed_values(spec, self._addresses), way_out, child)
        self._declare_machines(network, protect_state=storage.spec.protect)

        vault = Vault(name, group, account, network, self)
        # Munge is the service by which Slurm's machines and nodes trust each other. They all share its key.
        munge_id, munge_url = vault.store("munge", GeneratedSecret(f"{name}.munge", opts=child).value)
        database_id, database_url = vault.store("database", GeneratedSecret(f"{name}.database", opts=child).value)
        prerequisites = [*self._grant_machines(munge_id, database_id), *vault.prerequisites, *storage.prerequisites]
        jobs = {key: self._job(key, pool, munge_id, prerequisites) for key, pool in self._pools.items()}

        deployed = pulumi.Output.all(
            account_url=account.url,
            munge_url=munge_url,
            database_url=database_url,
            client_ids={machines.kind: machines.identity.client_id for machines in self._machines},
            pool_client_ids={key: pool.identity_client_id for key, pool in self._pools.items()},
            job_ids={key: job.id for key, job in jobs.items()},
            node_stems={key: self._node_stem(key, pool) for key, pool in self._pools.items()},
            exports={
                key: pulumi.Output.concat(share["host"], ":", share["path"]) for key, share in storage.shares.items()
            },
        )
        bootstrap = deployed.apply(lambda values: self._bootstrap(users or {}, DeployedValues(**values)))
        self._configure_machines(bootstrap, prerequisites)
        self.controller_hosts = self._controllers.hosts
        self.login_hosts = self._logins.hosts if self._logins else []
        self.register_outputs({})

    @property
    def _machines(self) -> list[Machines]:
        return [machines for machines in (self._controllers, self._logins) if machines]

    def _declare_machines(self, network: Network, *, protect_state: bool) -> None:
        """Declares what the controllers and the login machines need.

        Only the first controller's VM is declared here. `_configure_machines` declares the other VMs.
        """
        name = self._label
        # Azure wants a key for each VM's administrator. Nobody has the private half of this one.
        admin_key = GeneratedSecret(f"{name}.admin-key", "publicKey", pulumi.ResourceOptions(parent=self))
        common: dict[str, Any] = {
            "group": self._group,
            # The checks refuse a config in which the cluster has no subnet, so the "" only satisfies the type.
            "subnet_id": network.subnet_ids[network.spec.subnet_for(self._spec.subnet) or ""],
            "admin_key": admin_key.value,
            "parent": self,
        }
        self._controllers = Machines(name, "controller", self._spec, **common)
        self._controllers.add(address=self._addresses[0], protect=protect_state)
        self._logins = Machines(name, "login", self._spec, **common) if self._spec.login.count else None

    def _grant_machines(self, munge_id: pulumi.Input[str], database_id: pulumi.Input[str]) -> list[pulumi.Resource]:
        scopes = {"account": self._account.id, "database": database_id, "munge": munge_id}
        child = pulumi.ResourceOptions(parent=self)
        grants: list[pulumi.Resource] = []
        for machines in self._machines:
            for scope, grant in machine_grants(machines.kind).items():
                name = f"{self._label}.{machines.kind}.{grant.role.slug}.{scope}"
                grants.append(assign_role(name, grant.role, scopes[scope], machines.identity, self._group, child))
        return grants

    def _job(self, key: str, pool: Pool, munge_id: pulumi.Input[str], prerequisites: list[pulumi.Resource]) -> SlurmJob:
        """Declares the Batch job whose tasks are the Slurm nodes of one pool. `key` is the pool's name."""
        owner = self._group.names.owner
        return SlurmJob(
            f"{self._label}.{pool.planned_id}",
            account=self._account.access,
            job_id=pool.batch_id.apply(lambda pool_id: job_prefix(owner) + pool_id[-_LONGEST_POOL_ID_IN_JOB_ID:]),
            pool=key,
            pool_id=pool.id,
            owner=owner,
            rollout=pool.spec.rollout,
            opts=pulumi.ResourceOptions(
                parent=self,
                aliases=[pulumi.Alias(name=f"{self._label}.{former}") for former in pool.former_names],
                depends_on=[
                    self._let_nodes_read_munge_key(key, pool, munge_id),
                    *prerequisites,
                    *self._controllers.vms,
                ],
            ),
        )

    def _bootstrap(self, users: Mapping[str, UserSpec], deployed: DeployedValues) -> Bootstrap:
        pools = {key: pool.spec for key, pool in self._pools.items()}
        group = self._group
        bootstrap = Bootstrap(self._spec, pools, users, self._addresses, group.cloud, group.names.owner, deployed)
        return bootstrap.by_node_stems()

    def _configure_machines(self, bootstrap: pulumi.Output[Bootstrap], prerequisites: list[pulumi.Resource]) -> None:
        """Runs the bootstrap script on each machine.

        It also declares each VM but the first controller's. One controller is changed at a time, so that the other
        answers meanwhile. The login machines are configured last.
        """
        earlier_steps = prerequisites
        for number in range(1, self._spec.controller.count + 1):
            if number > 1:
                self._controllers.add(earlier_steps, self._addresses[number - 1])
            step = self._controllers.configure(number, _script(bootstrap, "controller", number), earlier_steps)
            earlier_steps = [*earlier_steps, step]
        if self._logins:
            for number in range(1, self._spec.login.count + 1):
                self._logins.add()
                self._logins.configure(number, _script(bootstrap, "login", number), earlier_steps)

    def _let_nodes_read_munge_key(self, key: str, pool: Pool, munge_id: pulumi.Input[str]) -> pulumi.Resource:
        def logical_name(pool_name: str) -> str:
            return f"{self._label}.pool.{pool_name}.{MUNGE_READERS.role.slug}.munge"

        options = pulumi.ResourceOptions(parent=self, aliases=pool.aliases(logical_name))
        return assign_role(logical_name(key), MUNGE_READERS.role, munge_id, pool.identity, self._group, options)

    def _node_stem(self, key: str, pool: Pool) -> pulumi.Output[str]:
        """Returns what the names of a pool's nodes begin with.

        Slurm would end the jobs of a node whose name changed, so a renamed pool's nodes keep their names.
        """

        def logical_name(pool_name: str) -> str:
            return f"{self._label}.pool.{pool_name}"

        options = pulumi.ResourceOptions(parent=self, aliases=pool.aliases(logical_name))
        # `FirstName` keeps the first value that it gets. A state of release 1 has none yet, so if the pool is renamed
        # in the same deploy, that value must be the previous name, which its nodes have.
        return FirstName(logical_name(key), pool.spec.previous_name or key, options).id


def _script(bootstrap: pulumi.Output[Bootstrap], kind: str, number: int) -> pulumi.Output[str]:
    return bootstrap.apply(lambda known: known.machine_script(kind, number))
