"""Delete locks on the Batch account and on the storage accounts."""

import pulumi
from pulumi_azure_native import authorization, batch
from pulumi_azure_native.storage import BlobContainer

from batchyard.components.account import Account
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.storage import Storage
from batchyard.plan.locks import ANCHOR


class Locks(pulumi.ComponentResource):
    """Makes Azure refuse to delete the accounts that it is given, and so their resource group too.

    Each lock is on an empty application or container inside its account, so pools, roles and packages can still be
    deleted. `batchyard.plan.locks` explains that. Pulumi removes a lock before it deletes the account.
    """

    resources: list[pulumi.Resource]
    """The locks. A `Safeguard` takes them as `kept_with_pools`, so that a refused destroy keeps them."""

    def __init__(
        self,
        name: str,
        *,
        group: ResourceGroup,
        account: Account | None = None,
        storage: Storage | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("batchyard:index:Locks", name, None, opts)
        self._label = name
        self._group = group
        self.resources = []
        child = pulumi.ResourceOptions(parent=self)
        if account:
            application = batch.Application(
                f"{name}.account",
                resource_group_name=account.resource_group_name,
                account_name=account.name,
                application_name=ANCHOR,
                opts=child,
            )
            self._lock("account", application.id)
        if storage:
            container = BlobContainer(
                f"{name}.storage",
                resource_group_name=group.name,
                account_name=storage.name,
                container_name=ANCHOR,
                opts=child,
            )
            self._lock("storage", container.id)
            # Shares lie in storage accounts of their own. A lock on a share blocks no role's removal, since none is
            # assigned there, so those accounts need nothing empty to hold their locks.
            for share, share_id in storage.share_ids.items():
                self._lock(f"storage.{share}", share_id)
        self.register_outputs({})

    def _lock(self, subject: str, scope: pulumi.Output[str]) -> None:
        lock = authorization.ManagementLockByScope(
            f"{self._label}.{subject}",
            scope=scope,
            lock_name=ANCHOR,
            level="CanNotDelete",
            notes="batchyard keeps this account from being deleted. To lift the lock, change `locks` in the stack.",
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.resources.append(lock)
