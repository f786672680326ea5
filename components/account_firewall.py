"""Which addresses may reach the Batch account."""

import asyncio
from collections.abc import Callable

import pulumi
from pulumi_azure_native import batch

from batchyard.components.direct_calls import DirectCalls
from batchyard.components.resource_group import ResourceGroup
from batchyard.dataplane.account_firewall import ensure_profile, find_account, has_profile
from batchyard.plan.wire import Body, merge_patch
from batchyard.spec import AccountSpec

Declare = Callable[[Body, list[str]], batch.BatchAccount]
"""Declares the account with a network profile, and with the inputs whose changes it ignores."""


def network_profile(spec: AccountSpec, egress_address: pulumi.Input[str | None] | None) -> Body:
    """Returns the account's firewall rules, which restrict its clients and never the nodes that report to it.

    An account without `allowFrom` gets a profile too, so that removing that key lifts the restriction.
    """
    if not spec.is_restricted:
        return {"accountAccess": {"defaultAction": "Allow"}, "nodeManagementAccess": {"defaultAction": "Allow"}}
    # The spec holds a single address as a /32 range, and the account gets it as a plain address.
    allowed: list[pulumi.Input[str | None]] = [source.removesuffix("/32") for source in spec.allow_from]
    if egress_address is not None:
        allowed.append(egress_address)
    rules = [{"action": "Allow", "value": source} for source in allowed]
    return {
        "accountAccess": {"defaultAction": "Deny", "ipRules": rules},
        "nodeManagementAccess": {"defaultAction": "Allow"},
    }


class AccountBeforeAddress:
    """Declares an account that must admit the stack's egress address, although the account has to come first.

    The address is billed by the hour, so it is made only once the account's quotas have been checked. A new account is
    therefore made without the address, which is patched in as soon as it exists. An account that Azure already has can
    show its quotas first, and so takes the address as an ordinary input.
    """

    account: pulumi.Output[batch.BatchAccount]
    """The account, once it admits the address."""
    early_id: pulumi.Output[str]
    """The account's id, without a wait for the address."""

    def __init__(
        self,
        spec: AccountSpec,
        group: ResourceGroup,
        *,
        name: pulumi.Output[str],
        auto_storage_id: pulumi.Output[str] | None,
        egress_address: pulumi.Output[str | None] | None,
        declare: Declare,
    ) -> None:
        self._spec = spec
        self._group = group
        self._egress_address = egress_address
        self._calls = DirectCalls(group.cloud, "account.allowFrom cannot be applied.")
        self._is_left_to_pulumi = False
        self._existing = asyncio.ensure_future(self._find(name, auto_storage_id))
        self._declared = asyncio.ensure_future(self._declare(declare))
        self.account = pulumi.Output.from_input(self._admitting_address())
        existing_id: pulumi.Output[str] = pulumi.Output.from_input(self._existing_id())
        self.early_id = existing_id.apply(self._or_declared_id)

    async def _find(self, name: pulumi.Output[str], auto_storage_id: pulumi.Output[str] | None) -> Body | None:
        """Returns the account as Azure has it, or None if it is new.

        If the name finds no account, the one that uses this auto-storage is taken.
        """
        group_id = await self._group.id.future()
        storage_id = None if auto_storage_id is None else await auto_storage_id.future()
        # In a preview, a group or a storage that is yet to be made has no id. The account then counts as new too.
        if not group_id or (auto_storage_id is not None and not storage_id):
            return None
        return await self._calls.run(find_account, group_id, await name.future(), storage_id)

    async def _existing_id(self) -> str:
        """Returns the id of the account that Azure has, or an empty string if the account is new."""
        existing = await self._existing
        return str(existing["id"]) if existing else ""

    def _or_declared_id(self, existing_id: str) -> pulumi.Input[str]:
        if existing_id:
            return existing_id
        declared: pulumi.Output[batch.BatchAccount] = pulumi.Output.from_input(self._declared)
        return declared.apply(lambda account: account.id)

    async def _declare(self, declare: Declare) -> batch.BatchAccount:
        """Declares the account, and decides whether Pulumi's update or a later patch sets its firewall."""
        existing = await self._existing
        if existing is None:
            return declare(network_profile(self._spec, None), [])
        # The state lacks an address that was patched in, so Pulumi would see a change that Azure does not need. The
        # profile is therefore ignored, until a real change to it or to the tags updates the account and records it.
        wanted = await self._wanted_profile()
        is_unchanged = (
            wanted is not None
            and has_profile(existing, wanted)
            and (existing.get("tags") or {}) == self._group.tags
            # `has_profile` compares only who is admitted, and an override may set other parts of the profile.
            and "networkProfile" not in self._spec.overrides
        )
        # A stack that no longer has an egress address still needs the patch. Its state may match the config, so that
        # Pulumi updates nothing, while Azure goes on admitting the address that was patched in.
        self._is_left_to_pulumi = not is_unchanged and self._egress_address is not None
        ignored_inputs = ["networkProfile"] if is_unchanged else []
        return declare(network_profile(self._spec, self._egress_address), ignored_inputs)

    async def _admitting_address(self) -> batch.BatchAccount:
        """Patches the address into the account's firewall, unless Pulumi's own update has put it there."""
        account = await self._declared
        # A patch would apply an edit even in a run that leaves the account alone, such as one with `--target`.
        if not pulumi.runtime.is_dry_run() and not self._is_left_to_pulumi:
            account_id = await account.id.future()
            wanted = await self._wanted_profile()
            if account_id and wanted:
                await self._calls.run(ensure_profile, account_id, wanted)
        return account

    async def _wanted_profile(self) -> Body | None:
        """Returns the firewall rules that the account should have, or None while the egress address is unknown.

        That is so in the preview of a new address.
        """
        address = None
        if self._egress_address is not None:
            address = await self._egress_address.future()
            if not address:
                return None
        inputs = merge_patch({"networkProfile": network_profile(self._spec, address)}, dict(self._spec.overrides))
        profile: Body | None = inputs.get("networkProfile")
        return profile
