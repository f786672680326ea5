"""A pool, its identity and grants, and the resources that make a change to it safe."""

from collections.abc import Mapping

import pulumi
from pulumi_azure_native import batch
from pydantic.alias_generators import to_snake

from batchyard.components.account import Account
from batchyard.components.identity import assign_role, create_identity
from batchyard.components.network import Network
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.storage import Storage
from batchyard.dynamic import PoolDrain, PoolGuard, PoolReady
from batchyard.plan.grants import pool_grants
from batchyard.plan.late import Late, fill, stand_ins
from batchyard.plan.pool import plan_pool
from batchyard.spec import PoolSpec
from batchyard.spec.pool import NodesSpec


class Pool(pulumi.ComponentResource):
    """A change that needs new nodes changes the hash in the names of the guard, pool and drain. Pulumi then makes
    the new three, waits in PoolReady, updates whatever uses `id`, and only then drains and deletes the old three."""

    id: pulumi.Output[str]
    """The Batch pool id, once that pool is ready."""
    resource_id: pulumi.Output[str]
    identity_client_id: pulumi.Output[str]
    startup_seconds: pulumi.Output[float | None]

    def __init__(
        self,
        name: str,
        spec: PoolSpec,
        *,
        group: ResourceGroup,
        account: Account,
        network: Network,
        storage: Storage | None = None,
        secrets: Mapping[str, pulumi.Input[str]] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Pool", name, None, opts)
        self.spec = spec
        child = pulumi.ResourceOptions(parent=self)
        identity = create_identity(f"pool.{name}", group, self)

        available: dict[Late, pulumi.Input[str]] = {Late("identity"): identity.id}
        available |= {Late("subnet", key): value for key, value in network.subnet_ids.items()}
        available |= {Late("secret", key): pulumi.Output.secret(value) for key, value in (secrets or {}).items()}
        if storage:
            available[Late("storageAccount")] = storage.name
            available |= {Late("container", key): value for key, value in storage.container_ids.items()}

        def resolve(late: Late) -> pulumi.Input[str]:
            if late not in available:
                raise pulumi.RunError(f"The pool {name} uses {late}. Pass the component or secret that provides it.")
            return available[late]

        subnet = network.spec.subnet_for(spec.subnet) or spec.subnet or ""
        plan = plan_pool(name, spec, subnet=subnet, owner=group.names.owner)
        used = {late: resolve(late) for late in stand_ins(plan.inputs)}
        grants = [
            assign_role(f"{name}.{grant.label}", grant.role, resolve(grant.scope), identity, child)
            for grant in pool_grants(spec)
        ]
        guard = PoolGuard(
            plan.id,
            account=account.access,
            pool=name,
            values={str(late): value for late, value in used.items()},
            rollout=spec.rollout,
            opts=child,
        )
        pool = batch.Pool(
            plan.id,
            resource_group_name=account.resource_group_name,
            account_name=account.name,
            pool_name=plan.id,
            tags=group.tags or None,
            **{to_snake(key): value for key, value in fill(plan.inputs, resolve).items()},
            opts=pulumi.ResourceOptions(
                parent=self,
                # A retired pool keeps these, so its grants outlive it.
                depends_on=[guard, *grants],
                # ARM returns a start task's environment as plain text.
                additional_secret_outputs=[
                    key for key, value in plan.inputs.items() if any(late.kind == "secret" for late in stand_ins(value))
                ],
            ),
        )
        drain = PoolDrain(
            plan.id,
            account=account.access,
            pool=name,
            pool_id=plan.id,
            pool_resource_id=pool.id,
            owner=group.names.owner,
            rollout=spec.rollout,
            opts=child,
        )
        ready = PoolReady(
            name,
            account=account.access,
            pool_id=plan.id,
            token=drain.token,
            nodes=spec.nodes or NodesSpec(),
            readiness=spec.readiness,
            granted_at=[grant.created_on for grant in grants],
            secrets={late.name: value for late, value in used.items() if late.kind == "secret"},
            opts=child,
        )
        self.id, self.startup_seconds = ready.pool_id, ready.startup_seconds
        self.resource_id = pulumi.Output.concat(account.id, "/pools/", ready.pool_id)
        self.identity_client_id = identity.client_id
        self.register_outputs({})
