"""Refuses a change to a Batch account that Azure would refuse, or that would delete what is still in use."""

from typing import NotRequired, TypedDict

import pulumi
from pulumi import dynamic

from batchyard.api_versions import BATCH_MANAGEMENT, STORAGE_MANAGEMENT
from batchyard.dynamic.account import with_provider
from batchyard.dynamic.lookup import look_up, name_in_azure
from batchyard.dynamic.properties import changed, is_known
from batchyard.dynamic.provider import Provider
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body

_PACKAGE_CONTAINER_PREFIX = "app-"
"""Batch makes such a container for each application. It may outlive its application, so it is not counted as in use."""


class AccountGuardProps(TypedDict):
    groupId: str
    accountName: str
    location: str
    allocationMode: str
    autoStorage: bool
    hasKey: NotRequired[bool]


class AccountGuard(dynamic.Resource, module="batchyard", name="AccountGuard"):
    """Refuses three changes to a Batch account that exists.

    They are a change of its allocation mode, the addition of a customer-managed key to an account that has none, and
    the removal of auto-storage that still holds something.

    The account depends on this resource, so a refusal comes before any change to it. The `id` is the account's name,
    which it keeps when its stack is renamed.
    """

    def __init__(
        self,
        name: str,
        *,
        group_id: pulumi.Input[str],
        account_name: str,
        location: str,
        allocation_mode: str,
        auto_storage: bool,
        has_key: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        inputs = {
            "groupId": group_id,
            "accountName": account_name,
            "location": location,
            "allocationMode": allocation_mode,
            "autoStorage": auto_storage,
            "hasKey": has_key,
        }
        super().__init__(_AccountProvider(), name, inputs, with_provider(opts))


class _AccountProvider(Provider, kind="accountGuard"):
    """The provider of `AccountGuard`. It compares in `check`, so it shows no change but a corrected name."""

    def check(self, olds: AccountGuardProps, news: AccountGuardProps) -> dynamic.CheckResult:
        """Refuses an impossible change, and puts the name that the account has in Azure into the inputs.

        Nothing is compared if the resource group is yet to be made, or is another one than in the last deploy.
        """
        name = olds.get("accountName", news["accountName"])
        is_another_account = bool(olds and changed(olds, news, ["groupId"]))
        if is_known(news["groupId"]) and not is_another_account:
            name = name_in_azure(self, news["location"], _accounts(news), BATCH_MANAGEMENT, name, news["accountName"])
            self._require_possible_change(olds, {**news, "accountName": name})
        return dynamic.CheckResult({**news, "accountName": name}, [])

    def diff(self, _id: str, olds: AccountGuardProps, news: AccountGuardProps) -> dynamic.DiffResult:
        if changed(olds, news, ["accountName"]):
            # The name is the guard's id, and only a replacement changes an id.
            return dynamic.DiffResult(changes=True, replaces=["accountName"], delete_before_replace=False)
        return dynamic.DiffResult(changes=False)

    def create(self, props: AccountGuardProps) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["accountName"], dict(props))

    def _require_possible_change(self, olds: AccountGuardProps, news: AccountGuardProps) -> None:
        """Raises if the account cannot be changed as `news` asks.

        It compares with what Azure has, since the last deploy may have failed, and a stack from an earlier release has
        no `olds`. If Azure does not answer, only the allocation mode is checked, against `olds`.
        """
        if olds and not changed(olds, news, ["allocationMode", "autoStorage", "hasKey"]):
            return
        account_id = f"{_accounts(news)}/{news['accountName']}"
        answer = look_up(self, news["location"], account_id, BATCH_MANAGEMENT)
        if answer.resource is not None:
            _require_same_mode(answer.resource["properties"]["poolAllocationMode"], news["allocationMode"])
            if news.get("hasKey"):
                _require_customer_key(answer.resource)
            if not news["autoStorage"]:
                self._require_empty_storage(answer.resource, news["location"])
        elif olds and not answer.is_absent:
            _require_same_mode(olds["allocationMode"], news["allocationMode"])

    def _require_empty_storage(self, account: Body, location: str) -> None:
        """Raises if auto-storage holds anything.

        The account loses its link early in the deploy, while old pools may still run tasks from their packages.
        """
        storage_id = (account["properties"].get("autoStorage") or {}).get("storageAccountId")
        if not storage_id:
            return
        applications = self._names(f"{account['id']}/applications", BATCH_MANAGEMENT, location)
        containers = self._names(f"{storage_id}/blobServices/default/containers", STORAGE_MANAGEMENT, location)
        contents = [f"the application {name}" for name in applications]
        contents += [f"the container {name}" for name in containers if not name.startswith(_PACKAGE_CONTAINER_PREFIX)]
        if contents:
            raise BatchyardError(
                f"account.autoStorage: false would delete auto-storage, which still holds {', '.join(contents)}. "
                "First deploy this config without that key, which removes the stack's own files and packages once no "
                "task needs them. Delete anything else there yourself. Then set the key."
            )

    def _names(self, collection: str, api_version: str, location: str) -> list[str]:
        """Returns the names on the first page of a collection.

        If Azure does not answer, there are none, so that a caller who may not read the collection can still deploy.
        """
        page = look_up(self, location, collection, api_version).resource or {}
        return sorted(item["name"] for item in page.get("value", []))


def _accounts(props: AccountGuardProps) -> str:
    """Returns the path of the resource group's collection of Batch accounts."""
    return f"{props['groupId']}/providers/Microsoft.Batch/batchAccounts"


def _require_customer_key(account: Body) -> None:
    """Raises unless the account in Azure already has a customer-managed key."""
    key_source = (account["properties"].get("encryption") or {}).get("keySource")
    if key_source != "Microsoft.KeyVault":
        raise BatchyardError(
            "account.encryptionKey cannot be added: Azure takes such a key only for a new Batch account. Remove it. "
            "To move, deploy a new stack with the key, and then destroy this one."
        )


def _require_same_mode(present: str, wanted: str) -> None:
    if present.lower() != wanted.lower():
        as_in_config = present[0].lower() + present[1:]
        raise BatchyardError(
            f"account.allocation cannot change: the Batch account was made as {as_in_config}, and Azure cannot "
            f"convert it. Set it back to {as_in_config}. To move, deploy a new stack with the other mode, and then "
            "destroy this one."
        )
