"""A pool, its identity and grants, and the resources that make a change to it safe."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pulumi

from batchyard.components.account import Account
from batchyard.components.application import Application
from batchyard.components.batch_pool import BatchPool
from batchyard.components.certificates import Certificates
from batchyard.components.identity import identity_for
from batchyard.components.network import Network
from batchyard.components.overrides import require_valid
from batchyard.components.pool_inventory import PoolInventory
from batchyard.components.pool_roles import PoolRoles
from batchyard.components.pool_sources import PoolSources, naming_what_is_missing
from batchyard.components.pool_uploads import PoolUploads
from batchyard.components.pool_work import PoolWork
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.role_ledger import Assignment
from batchyard.components.storage import Storage
from batchyard.dynamic import Job, NodeUser, PoolLabels, PoolReady, Schedule
from batchyard.plan.access.roles import Role
from batchyard.plan.late import Late, fill, stand_ins, with_parts
from batchyard.plan.pool.client_grants import submitter_grants
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.grants import Grant, job_access_grants
from batchyard.plan.pool.inputs import PoolPlan, earlier_identities, plan_pool
from batchyard.plan.slurm.cluster import as_scaled, for_slurm
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import Body
from batchyard.spec import JobSpec, PoolSpec, RegistrySpec, ScheduleSpec, UserSpec
from batchyard.spec.slurm import SlurmSpec


class Pool(pulumi.ComponentResource):
    """A Batch pool that is replaced without losing work whenever a change needs new nodes. That is called a roll.

    Such a change alters the hash in the names of the resources of a `BatchPool`. Pulumi then makes new ones, waits in
    `PoolReady` until the new nodes work, updates whatever uses `id`, and only then drains and deletes the old ones.
    """

    id: pulumi.Output[str]
    """The Batch pool id, once that pool is ready."""
    planned_id: str
    """The id that the pool gets if it is made now."""
    batch_id: pulumi.Output[str]
    """The id that the pool has, without waiting for its nodes. A renamed pool keeps its earlier id until it rolls,
    and so does a Slurm pool of release 1."""
    former_names: list[str]
    """The logical names that its hashed resources had in an earlier release, or under its `previousName`."""
    resource_id: pulumi.Output[str]
    vm_size: pulumi.Output[str]
    """The size that its nodes have, which may be one of its `fallbackSizes`."""
    identity_client_id: pulumi.Output[str]
    startup_seconds: pulumi.Output[float | None]
    secrets: dict[str, pulumi.Input[str]]
    """The secrets that its nodes have, and so could write to a log."""
    inventory: PoolInventory

    def __init__(
        self,
        name: str,
        spec: PoolSpec,
        *,
        group: ResourceGroup,
        account: Account,
        network: Network,
        storage: Storage | None = None,
        registries: Mapping[str, RegistrySpec] | None = None,
        certificates: Certificates | None = None,
        applications: Mapping[str, Application] | None = None,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        slurm: SlurmSpec | None = None,
        storage_grants: Sequence[Grant] = (),
        revision: int = 0,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """Declares the pool with its identity, its roles and the wait for its nodes.

        :param slurm: The cluster that sizes this pool, if one of its partitions names it.
        :param storage_grants: Roles on storage that the tasks' own code needs, beyond those of the spec's `jobAccess`.
        :param revision: The stack's `revision`. A change to it rolls the pool.
        """
        self._previous_name = spec.previous_name
        renamed = pulumi.ResourceOptions(aliases=self.aliases(lambda previous: previous))
        super().__init__("batchyard:index:Pool", name, None, pulumi.ResourceOptions.merge(opts, renamed))
        require_valid(f"pools.{name}", spec.overrides)
        if spec.inbound_nat and not network.spec.existing and name not in network.pools:
            raise pulumi.RunError(
                f"The pool {name} has inboundNat. Pass it to its Network in `pools`, which opens the ports."
            )
        self._label = name
        self._group = group
        self._account = account
        self.slurm = slurm if slurm and name in slurm.pools else None
        account.quotas.add_pool(name, spec, self.slurm)
        self.spec = spec
        self._sized_spec = spec
        if self.slurm:
            self.spec = for_slurm(spec, self.slurm)
            # The spec of a Slurm pool gives no size. This one has the sizes between which Slurm scales it.
            self._sized_spec = as_scaled(self.spec, self.slurm.pools[name])
        self._sources = PoolSources(
            account, network, storage, registries or {}, certificates, applications or {}, secrets or {}
        )
        former_identities = self.aliases(lambda previous: f"pool.{previous}")
        self.identity = identity_for(f"pool.{name}", spec.identity, group, self, former_identities)
        self.identity_client_id = self.identity.client_id
        stack = self._sources.as_stack(group.tags, revision, group.chosen_names)
        self._stack_context = StackContext(stack, group.names.owner, group.cloud, account.node_reader_id is not None)
        client_grants = [*submitter_grants(name, account.spec), *storage_grants]

        with naming_what_is_missing(self._label):
            self._plan = self._planned_as(name)
            self.inventory = PoolInventory(name, self._plan.hash, self.spec.rollout, self.identity.id)
            self._uploads = PoolUploads(account, self.inventory, self)
            self._roles = PoolRoles(
                self.inventory,
                identity=self.identity,
                group=group,
                stack_context=self._stack_context,
                own_grants=self._plan.grants,
                job_access=[*job_access_grants(self.spec, self._stack_context), *client_grants],
                resolve=self._resolve,
                parent=self,
            )
            values = {late: self._resolve(late) for late in stand_ins(self._plan.inputs)}
            grants = [self._roles.grant(grant) for grant in dict.fromkeys([*self._plan.grants, *client_grants])]
        self.planned_id = self._plan.id
        self.former_names = self._former_names()
        self.secrets = {late.name or late.kind: value for late, value in values.items() if late.is_secret}
        self._declare_pool(values, grants)
        self._work = PoolWork(
            account=account,
            pool_id=self.id,
            pool=self.spec,
            stack_context=self._stack_context,
            inventory=self.inventory,
            sources=self._sources,
            resolve=self._resolve,
            roles=self._roles,
            uploads=self._uploads,
            node_secrets=self.secrets,
            previous_pool=self._previous_name,
        )
        self.register_outputs({})

    def add_job(self, name: str, spec: JobSpec, opts: pulumi.ResourceOptions | None = None) -> Job:
        """Declares a job on this pool, with the uploads and the roles that the job's files need."""
        return self._work.add_job(name, spec, opts)

    def add_schedule(self, name: str, spec: ScheduleSpec, opts: pulumi.ResourceOptions | None = None) -> Schedule:
        """Declares a job schedule on this pool, with the uploads and the roles that its files need."""
        return self._work.add_schedule(name, spec, opts)

    def add_user(self, name: str, spec: UserSpec, opts: pulumi.ResourceOptions | None = None) -> NodeUser:
        """Declares a log-in user on each node of this pool, whatever `spec.pools` says."""
        with naming_what_is_missing(self._label):
            password = self._resolve(Late("secret", spec.password.secret)) if spec.password else None
        renamed = pulumi.ResourceOptions(aliases=self.aliases(lambda previous: f"{previous}.{name}"))
        return NodeUser(
            f"{self._label}.{name}",
            name,
            spec,
            account=self._account.access,
            pool_id=self.id,
            pool=self.spec,
            ready_at=self._ready_at,
            password=password,
            opts=pulumi.ResourceOptions.merge(opts, renamed),
        )

    def aliases(self, logical_name: Callable[[str], str]) -> list[pulumi.Alias]:
        """Returns the aliases of a resource that is named after this pool.

        :param logical_name: Gives the resource's logical name for the pool's `previousName`.
        """
        if self._previous_name is None:
            return []
        return [pulumi.Alias(name=logical_name(self._previous_name))]

    @property
    def job_access(self) -> dict[str, Any]:
        """Returns what jobs from outside the stack may use: the stack's containers, and where local files go."""
        access: dict[str, Any] = {
            "read": self._roles.containers_with(Role.BLOB_READER),
            "write": self._roles.containers_with(Role.BLOB_CONTRIBUTOR),
        }
        if self._roles.has(Role.BLOB_READER, Late("files")):
            access["filesUrl"] = self._account.files.url
        if not self._account.spec.auto_storage:
            access["autoStorage"] = False
        return access

    def _planned_as(self, name: str) -> PoolPlan:
        return plan_pool(name, self.spec, self._stack_context, is_sized_elsewhere=self.slurm is not None)

    def _former_names(self) -> list[str]:
        previous = None
        if self._previous_name:
            # The name is in the hash of a Slurm pool, and of one whose start task has uploaded files.
            previous = (self._previous_name, self._planned_as(self._previous_name))
        return [f"{name}-{hash_}" for name, hash_ in earlier_identities(self._label, self._plan, previous)]

    def _declare_pool(self, values: Mapping[Late, pulumi.Input[str]], grants: list[Assignment]) -> None:
        """Declares the Batch pool, the wait for its nodes, and its labels.

        `values` has the value of each stand-in in the plan.
        """
        slurm_sizes = self._sized_spec if self.slurm else None
        description = str(PoolDescription.of(self.spec, self._plan, self._stack_context, slurm_sizes))
        files = self._uploads.for_start_task(self._plan.uploads)
        # A renamed pool's files stay in their folder, so only a file's `id` says where it is.
        paths = {f"/{blob}": pulumi.Output.concat("/", file.id) for blob, file in files.items()}
        inputs = fill(with_parts(self._plan.inputs, paths), values.__getitem__, pulumi.Output.concat)
        pool = BatchPool(
            self._label,
            self.spec,
            self._plan,
            account=self._account,
            owner=self._group.names.owner,
            inputs=inputs,
            values=values,
            description=description,
            prerequisites=[*grants, *self._sources.prerequisites(self.spec), *files.values()],
            former_names=self.former_names,
            parent=self,
        )
        self.batch_id = pool.id
        # These two keep their names through a roll. After a rename, Pulumi derives their aliases from the component's.
        ready = self._declare_readiness(pool, description, grants)
        self._declare_labels(pool, inputs, ready)

    def _declare_readiness(self, pool: BatchPool, description: str, grants: list[Assignment]) -> PoolReady:
        account = self._account
        if self.spec.applications:
            grants = [*grants, *account.package_grants]
        ready = PoolReady(
            self._label,
            account=account.access,
            pool_id=pool.id,
            token=pool.token,
            pool=self._sized_spec,
            scale=None if self.slurm else self._plan.inputs.get("scaleSettings"),
            owner=self._group.names.owner,
            granted_at=[grant.created_on for grant in grants],
            secrets=self.secrets,
            description=description,
            free_cores=account.free_cores,
            free_pools=account.quotas.free_pools,
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.inventory.resources.append(ready)
        self._ready_at = ready.ready_at
        self.id = ready.pool_id
        self.vm_size = ready.other_size.apply(lambda size: size or self.spec.vm_size)
        self.startup_seconds = ready.startup_seconds
        self.resource_id = pulumi.Output.concat(account.id, "/pools/", ready.pool_id)
        return ready

    def _declare_labels(self, pool: BatchPool, inputs: Body, ready: PoolReady) -> None:
        # With this, a preview refuses a new pool whose id is taken. `ClaimProps` describes its fields.
        claim: dict[str, Any] = {
            "pool": self._label,
            "poolId": self._plan.id,
            "isFixed": self.spec.pool_id is not None,
            "hash": self._plan.hash,
            "resourceId": pool.resource_id,
            "accountId": self._account.id,
            "location": self._group.location,
            "owner": self._group.names.owner,
        }
        PoolLabels(
            self._label,
            account=self._account.access,
            pool_id=pool.id,
            token=pool.token,
            metadata=inputs.get("metadata", []),
            tags=inputs.get("tags", {}),
            is_sized_elsewhere=self.slurm is not None,
            claim=claim,
            # If the two ran at once, they would stop each other's resizes.
            opts=pulumi.ResourceOptions(parent=self, depends_on=[ready]),
        )

    def _resolve(self, value: str | Late) -> pulumi.Input[str]:
        """Returns the value, or the Pulumi output that a `Late` placeholder stands for."""
        return self._sources.value(value, self.identity) if isinstance(value, Late) else value
