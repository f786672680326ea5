"""Gives accounts a customer-managed key, and takes it away again."""

import asyncio
from datetime import UTC, datetime, timedelta

import pulumi
from pulumi_azure_native import managedidentity

from batchyard.components.dependencies import together
from batchyard.components.identity import assign_role
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.role_ledger import Assignment
from batchyard.dynamic import KeyRecord
from batchyard.plan import encryption
from batchyard.plan.wire import Body
from batchyard.spec.encryption import vault_key

_ROLE_DELAY = timedelta(minutes=2)
"""A new role on a key is given this long to take effect, unless the timeout for access is shorter."""


class CustomerKey:
    """A key, with the role by which an identity reaches it. It is not a resource itself."""

    as_batch_inputs: Body
    as_storage_inputs: Body
    prerequisites: pulumi.Output[list[pulumi.Resource]]
    """What an account that uses the key must depend on."""

    def __init__(
        self,
        name: str,
        encryption_key: str,
        identity: managedidentity.UserAssignedIdentity,
        group: ResourceGroup,
        parent: pulumi.Resource,
    ) -> None:
        key = vault_key(encryption_key)
        # The config's model has refused any text that is not a key.
        assert key
        self.as_batch_inputs = encryption.batch_encryption(key, group.cloud)
        self.as_storage_inputs = encryption.storage_encryption(key, group.cloud, identity.id)
        options = pulumi.ResourceOptions(parent=parent)
        # Another key gets another assignment, so the old key stays usable until the accounts have left it.
        # A key that is given by its URL gets none, since a role is assigned at a resource id.
        roles = [
            assign_role(
                f"{name}.{grant.label}",
                grant.role,
                str(grant.scope),
                identity,
                group,
                options,
                is_needed_to_create=True,
            )
            for grant in encryption.key_grants(encryption_key)
        ]
        delay = min(_ROLE_DELAY, group.roles.access_timeout)
        self.prerequisites = pulumi.Output.from_input(_once_in_effect(roles, delay, parent))


async def _once_in_effect(roles: list[Assignment], delay: timedelta, parent: pulumi.Resource) -> list[pulumi.Resource]:
    """Returns the roles once each is as old as the delay.

    Azure refuses an account whose identity cannot use the key yet, and azure-native does not try again. Only that
    identity could test its role, so all that a deploy can do is to wait.
    """
    for role in roles:
        created_on = await role.created_on.future()
        if not created_on or pulumi.runtime.is_dry_run():
            continue
        # The wait is capped, in case this machine's clock is behind Azure's.
        remaining = min(delay, datetime.fromisoformat(created_on) + delay - datetime.now(UTC))
        if remaining > timedelta(0):
            pulumi.log.info("Waiting for the role on the encryption key to take effect.", parent)
            await asyncio.sleep(remaining.total_seconds())
    return list(roles)


class Encryption:
    """What the accounts of one component are encrypted with. It is not a resource itself."""

    batch_inputs: Body
    storage_inputs: Body
    prerequisites: pulumi.Output[list[pulumi.Resource]]

    def __init__(
        self, name: str, parent: pulumi.Resource, *, batch: CustomerKey | None = None, storage: CustomerKey | None
    ) -> None:
        """Declares the record of the keys. `batch` is the Batch account's key, and `storage` the storage accounts'."""
        keys = [key for key in (batch, storage) if key]
        self._record = KeyRecord(name, has_key=bool(keys), opts=pulumi.ResourceOptions(parent=parent))
        if batch:
            self.batch_inputs = batch.as_batch_inputs
        else:
            self.batch_inputs = self._only_if_key_was_removed(encryption.BATCH_WITHOUT_KEY)
        if storage:
            self.storage_inputs = storage.as_storage_inputs
        else:
            self.storage_inputs = self._only_if_key_was_removed(encryption.STORAGE_WITHOUT_KEY)
        # The record is saved before an account gets its key, so that no failure can leave a key unrecorded.
        record = [self._record] if keys else []
        self.prerequisites = together(record, *(key.prerequisites for key in keys))

    def _only_if_key_was_removed(self, inputs: Body) -> Body:
        """Returns the inputs, with every value None unless the component has ever had a key.

        Azure keeps an account's key if an update leaves it out, so an account that had one must be told to drop it.
        """

        async def value_of(name: str) -> object:
            # In a preview, a record that does not exist yet gives None. That is right, since it has seen no key.
            return inputs[name] if await self._record.has_had_key.future() else None

        return {name: pulumi.Output.from_input(value_of(name)) for name in inputs}
