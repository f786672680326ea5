"""What a Batch account in user-subscription mode needs beside itself: a vault, and two roles for Batch."""

import pulumi

from batchyard import dynamic
from batchyard.components.identity import assign_role
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.vault_resource import create_vault
from batchyard.plan.access import stack_grants
from batchyard.plan.pool.grants import Grant
from batchyard.plan.wire import Body
from batchyard.spec import AccountSpec
from batchyard.spec.resource_ids import name_of


class BatchVault:
    """Declares the vault in which Batch keeps its nodes' secrets. Its resources are children of `parent`."""

    reference: Body
    """The account's `keyVaultReference`."""
    prerequisites: list[pulumi.Resource]
    """What the account must wait for."""

    def __init__(
        self, name: str, spec: AccountSpec, group: ResourceGroup, guard: pulumi.Resource, parent: pulumi.Resource
    ) -> None:
        """Declares the vault and Batch's role on it.

        :param guard: The account's guard. The vault waits for it, so a refused change of mode creates nothing.
        """
        # `AccountSpec` demands this key in user-subscription mode.
        assert spec.batch_service_object_id
        self._principal = spec.batch_service_object_id
        self._spec = spec
        self._group = group
        self._parent = parent
        subscription = f"/subscriptions/{group.caller.subscription_id}"
        # Every such account of the subscription shares this role, so a stack neither assigns nor removes it.
        shared_role = self._check_role(
            f"{name}.orchestration", stack_grants.BATCH_ON_SUBSCRIPTION, subscription, after=guard
        )
        vault = create_vault(name, group, parent, is_for_nodes=True, depends_on=[guard, shared_role])
        grant = stack_grants.batch_on_vault(name)
        child = pulumi.ResourceOptions(parent=parent)
        assignment = assign_role(
            f"{name}.vault.{grant.role.slug}",
            grant.role,
            vault.id,
            self._principal,
            group,
            child,
            is_needed_to_create=True,
        )
        self.prerequisites = [assignment]
        # With `external`, the assignment's own resource assigns nothing and checks the role, so one check is enough.
        if group.roles.mode != "external":
            # Batch tries the vault when the account is made, and azure-native does not wait for a role.
            self.prerequisites.append(self._check_role(f"{name}.vault", grant, vault.id, after=assignment))
        url = pulumi.Output.concat("https://", vault.id.apply(name_of), f".{group.cloud.vault_suffix}/")
        self.reference = {"id": vault.id, "url": url}

    def _check_role(
        self, name: str, grant: Grant, scope: pulumi.Input[str], after: pulumi.Resource
    ) -> dynamic.RoleCheck:
        """Declares a check that Batch has the role on this scope. It assigns nothing."""
        definition = grant.role.definition_id(f"/subscriptions/{self._group.caller.subscription_id}")
        role = {"principalId": self._principal, "roleDefinitionId": definition, "scope": scope}
        return dynamic.RoleCheck(
            name,
            [role],
            location=self._group.location,
            access_timeout=self._spec.access_timeout,
            # The subscription's role can be assigned before the first deploy. The vault's must wait for the vault.
            fails_preview=grant == stack_grants.BATCH_ON_SUBSCRIPTION,
            opts=pulumi.ResourceOptions(parent=self._parent, depends_on=[after]),
        )
