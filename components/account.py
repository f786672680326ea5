"""The Batch account, its auto-storage, and who may use it."""

import pulumi
from pulumi_azure_native import batch

from batchyard.components.identity import assign_role, create_identity
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.components.storage import keyless_account
from batchyard.dynamic import AccountAccess
from batchyard.plan.roles import Role
from batchyard.spec import AccountSpec


class Account(pulumi.ComponentResource):
    id: pulumi.Output[str]
    name: pulumi.Output[str]
    url: pulumi.Output[str]
    resource_group_name: pulumi.Output[str]
    access: AccountAccess
    """What the dynamic resources take as `account`."""

    def __init__(
        self,
        name: str,
        spec: AccountSpec | None = None,
        *,
        group: ResourceGroup,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Account", name, None, opts)
        self.spec = spec or AccountSpec()
        self._label, self._group = name, group
        account = self._create()
        self.id, self.name, self.resource_group_name = account.id, account.name, group.name
        self.url = account.account_endpoint.apply(lambda host: f"https://{host}")
        grants = self.grant_deployers(Role.BATCH_DATA_CONTRIBUTOR, self.id, "account")
        for reader in self.spec.readers.values():
            role, options = Role.BATCH_ACCOUNT_READER, pulumi.ResourceOptions(parent=self)
            assign_role(
                f"{name}.{role.slug}.account.{reader.principal_id}", role, self.id, reader.principal_id, options
            )
        self.access = AccountAccess(self.id, self.url, self.spec.access_timeout, grants)
        self.register_outputs({})

    def grant_deployers(self, role: Role, scope: pulumi.Input[str], scope_label: str) -> list[pulumi.Resource]:
        """Azure refuses a second assignment of a role to a principal, and Pulumi creates before it deletes. So a
        grant is named after its principal, not its config key, and the first deployer's passes to its entry."""
        prefix = f"{self._label}.{role.slug}.{scope_label}"
        caller = self._group.caller.object_id
        if not self.spec.deployers:
            keep = pulumi.ResourceOptions(
                parent=self, ignore_changes=["principalId"], aliases=[pulumi.Alias(name=f"{prefix}.{caller}")]
            )
            return [assign_role(f"{prefix}.first-deployer", role, scope, caller, keep)]
        grants: list[pulumi.Resource] = []
        for principal in sorted({deployer.principal_id for deployer in self.spec.deployers.values()}):
            aliases = [pulumi.Alias(name=f"{prefix}.first-deployer")] if principal == caller else []
            options = pulumi.ResourceOptions(parent=self, aliases=aliases)
            grants.append(assign_role(f"{prefix}.{principal}", role, scope, principal, options))
        return grants

    def _create(self) -> batch.BatchAccount:
        name, group = self._label, self._group
        # Its own account, because application packages do not work on storage that has a firewall.
        auto_storage = keyless_account(f"{name}.auto-storage", group, self, protect=False)
        # User-assigned, so that it has its role before the Batch account first uses it.
        identity = create_identity(f"{name}.service", group, self)
        node_reader = create_identity(f"{name}.node-reader", group, self)
        grant = assign_role(
            f"{name}.service.auto-storage",
            Role.BLOB_CONTRIBUTOR,
            auto_storage.id,
            identity,
            pulumi.ResourceOptions(parent=self),
        )
        return batch.BatchAccount(
            name,
            account_name=group.names.account(name),
            pool_allocation_mode=batch.PoolAllocationMode.BATCH_SERVICE,
            allowed_authentication_modes=[batch.AuthenticationMode.AAD],
            identity=batch.BatchAccountIdentityArgs(
                type=batch.ResourceIdentityType.USER_ASSIGNED, user_assigned_identities=[identity.id]
            ),
            auto_storage=batch.AutoStorageBasePropertiesArgs(
                storage_account_id=auto_storage.id,
                authentication_mode=batch.AutoStorageAuthenticationMode.BATCH_ACCOUNT_MANAGED_IDENTITY,
                node_identity_reference=batch.ComputeNodeIdentityReferenceArgs(resource_id=node_reader.id),
            ),
            **group.placement,
            opts=keeping_name(self, "accountName", depends_on=[grant]),
        )
