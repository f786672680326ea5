"""Finds a stack's Batch account on Resource Manager, and sets which addresses may reach it."""

from batchyard.dataplane.transport.service import Refused, Service, ServiceError
from batchyard.plan.wire import Body


def find_account(arm: Service, group_id: str, name: str, auto_storage_id: str | None) -> Body | None:
    """Returns the group's account with this name, or else the one that uses this auto-storage, or else None.

    The storage is needed for a stack that was renamed under an earlier release of batchyard. Its account has kept a
    name that was made from the stack's old name, and `name` is not that one.
    """
    accounts = f"{group_id}/providers/Microsoft.Batch/batchAccounts"
    named = read_if_visible(arm, f"{accounts}/{name}")
    if named or not auto_storage_id:
        return named
    link: str | None = accounts
    while link:
        page = read_if_visible(arm, link) or {}
        for account in page.get("value", []):
            its_storage = account["properties"].get("autoStorage") or {}
            if its_storage.get("storageAccountId", "").lower() == auto_storage_id.lower():
                return dict(account)
        link = page.get("nextLink")
    return None


def read_if_visible(arm: Service, path: str, api_version: str | None = None) -> Body | None:
    """Reads a resource, or returns None if it is missing or the caller may not read it.

    The two cannot be told apart: to a caller with no role on the group, Azure says "forbidden" even of a missing one.
    """
    try:
        query = {"api-version": api_version} if api_version else None
        return dict(arm.send("GET", path, query=query).json())
    except Refused:
        return None
    except ServiceError as error:
        # A subscription that has not registered a resource provider has none of that provider's resources.
        if error.status == 404 or error.code == "MissingSubscriptionRegistration":
            return None
        raise


def has_profile(account: Body, profile: Body) -> bool:
    """Tells whether the account admits the same clients as the network profile does.

    The rules for nodes, `nodeManagementAccess`, are not compared. batchyard's profiles never restrict those.
    """
    return _admitted(account["properties"].get("networkProfile") or {}) == _admitted(profile)


def _admitted(profile: Body) -> tuple[str, set[str]]:
    """Returns a profile's default action and its allowed ranges. A single address is the same with or without `/32`."""
    access = profile.get("accountAccess") or {}
    sources = {rule["value"].removesuffix("/32") for rule in access.get("ipRules") or []}
    return access.get("defaultAction", "Allow"), sources


def ensure_profile(arm: Service, account_id: str, profile: Body) -> None:
    if not has_profile(arm.send("GET", account_id).json(), profile):
        arm.send("PATCH", account_id, {"properties": {"networkProfile": profile}})
