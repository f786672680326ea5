"""The storage account that holds application packages and uploaded files, and who can reach it."""

import asyncio
from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi_azure_native import batch, storage

from batchyard.components.direct_calls import DirectCalls
from batchyard.components.encryption import Encryption
from batchyard.components.network import Network
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.storage import storage_account
from batchyard.dataplane.auto_storage import application_names, open_storage_id, unlink
from batchyard.dynamic import AutoStorageRecord
from batchyard.plan.auto_storage import EVERY_ADDRESS, firewall_inputs
from batchyard.plan.wire import Body


class AutoStorage:
    """Declares auto-storage. It is not a resource itself, and what it declares are children of `parent`.

    Auto-storage is Batch's name for the storage account that is linked to a Batch account. It is apart from users'
    data, because application packages do not work on storage that has a firewall. An account with a firewall is called
    closed here, and one without is open.

    A new account is made closed, since a policy may refuse any other, and gets its private endpoint afterwards. An
    account that is open now may be serving nodes, so it gets its endpoint first, and is closed once that works.
    """

    account: storage.StorageAccount
    id: pulumi.Output[str]
    """The account's id, which the endpoint needs.

    An account that is being closed waits for its endpoint. To avoid a cycle, the id then comes straight from Azure.
    """
    endpoint: list[pulumi.Resource]
    """The resources of the private endpoint, which must exist before nodes can reach a closed account."""

    def __init__(
        self,
        name: str,
        *,
        admitted: Sequence[str],
        group: ResourceGroup,
        network: Network | None,
        batch_account_name: pulumi.Output[str] | None,
        encryption: Encryption,
        parent: pulumi.Resource,
    ) -> None:
        """Declares the account, with a private endpoint if it is closed.

        :param admitted: The public address ranges that may reach it.
        :param batch_account_name: The Batch account that it is linked to, if there is one.
        """
        self._admitted = admitted
        self._group = group
        self._batch_account_name = batch_account_name
        self._parent = parent
        self._is_closed = EVERY_ADDRESS not in admitted
        self._calls = DirectCalls(group.cloud, "storage.publicAccess cannot be applied to auto-storage.")
        self._chosen_name = group.chosen_name("auto_storage", name)
        self._planned_name = self._chosen_name or group.names.account(name)
        self._record = AutoStorageRecord(
            name,
            account_name=self._planned_name,
            is_closed=self._is_closed,
            opts=pulumi.ResourceOptions(parent=parent),
        )
        # These coroutines start only after this constructor has returned, so they can read attributes that it sets
        # further down. This one is made a future, so that it runs once however often it is awaited.
        self._id_to_close = asyncio.ensure_future(self._id_if_about_to_close())
        firewall: pulumi.Output[Body] = pulumi.Output.from_input(self._firewall())
        self.account = storage_account(
            name,
            group,
            parent,
            # The names of the inputs are needed at once. Only their values can wait for `firewall`.
            {key: _item_of(firewall, key) for key in firewall_inputs(admitted)},
            protect=False,
            encryption=encryption,
            depends_on=pulumi.Output.from_input(self._endpoint_if_about_to_close()),
        )
        id_to_close: pulumi.Output[str | None] = pulumi.Output.from_input(self._id_to_close)
        self.id = id_to_close.apply(lambda known: known or self.account.id)
        self.endpoint = []
        if network and self._is_closed:
            self.endpoint = network.connect("blob", name, self.id, parent)

    async def _id_if_about_to_close(self) -> str | None:
        """Returns the account's id if it is open in Azure and the config closes it, and otherwise None."""
        if not self._is_closed:
            return None
        group_id = await self._group.id.future()
        if not group_id:
            # This is a preview, and the group has yet to be made.
            return None
        # The record's id is the account's first name. In a renamed stack, that is no longer the planned one.
        name = self._chosen_name or await self._record.id.future() or self._planned_name
        storage_id = await self._calls.run(open_storage_id, group_id, name)
        if storage_id or name == self._planned_name:
            return storage_id
        # The record is saved before the account is made, so it may hold a name that Azure refused.
        return await self._calls.run(open_storage_id, group_id, self._planned_name)

    async def _endpoint_if_about_to_close(self) -> list[pulumi.Resource]:
        return self.endpoint if await self._id_to_close else []

    async def _firewall(self) -> Body:
        """Returns the account's firewall inputs. There are none unless the stack closes it, or has ever done so."""
        has_been_closed = await self._record.has_been_closed.future()
        if not self._is_closed and not has_been_closed:
            return {}
        applications = await self._remaining_applications()
        if applications:
            pulumi.log.warn(
                f"Auto-storage stays open, because the Batch account still has the application {applications[0]}, "
                "and packages do not work behind a firewall. The first deploy after it is gone closes the account.",
                self._parent,
            )
            return firewall_inputs([EVERY_ADDRESS])
        return firewall_inputs(self._admitted)

    async def _remaining_applications(self) -> list[str]:
        """Returns the applications that closing would break, such as those of a pool that has yet to drain."""
        if not await self._id_to_close or self._batch_account_name is None:
            return []
        group_id = await self._group.id.future()
        return await self._calls.run(application_names, group_id, await self._batch_account_name.future())


def _item_of(inputs: pulumi.Output[Body], key: str) -> pulumi.Output[Any]:
    return inputs.apply(lambda known: known.get(key))


async def without_link(account: batch.BatchAccount, group: ResourceGroup) -> batch.BatchAccount:
    """Returns the account once it has no auto-storage. Azure may keep a link that an update merely leaves out."""
    if not pulumi.runtime.is_dry_run() and await account.auto_storage.future():
        calls = DirectCalls(group.cloud, "account.autoStorage cannot be applied.")
        if await calls.run(unlink, await account.id.future()):
            pulumi.log.info("Unlinked auto-storage, which the update had left in place.", account)
    return account
