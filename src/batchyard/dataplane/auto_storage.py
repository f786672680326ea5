"""Calls to Resource Manager that a deploy needs when it closes auto-storage behind a firewall, or removes it.

Before closing it, a deploy asks whether it is still open, and whether the Batch account has applications, whose
packages do not work behind a firewall. Before removing it, a deploy unlinks it from the Batch account.
"""

from batchyard.api_versions import STORAGE_MANAGEMENT
from batchyard.dataplane.account_firewall import read_if_visible
from batchyard.dataplane.transport.service import Service
from batchyard.errors import BatchyardError
from batchyard.plan.locks import ANCHOR
from batchyard.plan.wire import Body
from batchyard.spec.resource_ids import name_of

_NO_AUTO_STORAGE: tuple[Body | None, ...] = (None, {})
"""The values of `autoStorage` that may unlink it, in the order in which they are tried.

The API documents no way to unlink. Batch's team says to send null, and users report that an empty object works.
"""


def open_storage_id(arm: Service, group_id: str, name: str) -> str | None:
    """Returns the id of the storage account if it exists and is open, which means that it admits every address."""
    path = f"{group_id}/providers/Microsoft.Storage/storageAccounts/{name}"
    account = read_if_visible(arm, path, STORAGE_MANAGEMENT)
    if account is None:
        return None
    properties = account["properties"]
    has_firewall = (properties.get("networkAcls") or {}).get("defaultAction") == "Deny"
    if has_firewall or properties.get("publicNetworkAccess") == "Disabled":
        return None
    return str(account["id"])


def application_names(arm: Service, group_id: str, batch_account: str) -> list[str]:
    """Returns the names of a Batch account's applications, except the empty one that only carries its delete lock.

    It reads only the first page, which is enough to tell whether there are any and to name one.
    """
    page = read_if_visible(arm, f"{group_id}/providers/Microsoft.Batch/batchAccounts/{batch_account}/applications")
    return sorted({application["name"] for application in (page or {}).get("value", [])} - {ANCHOR})


def unlink(arm: Service, account_id: str) -> bool:
    """Unlinks a Batch account from its auto-storage, and tells whether it was linked."""
    if not _is_linked(arm, account_id):
        return False
    for empty_value in _NO_AUTO_STORAGE:
        arm.send("PATCH", account_id, {"properties": {"autoStorage": empty_value}})
        if not _is_linked(arm, account_id):
            return True
    raise BatchyardError(
        f"account.autoStorage: Azure keeps the link from {name_of(account_id)} to its auto-storage, which therefore "
        "stays. Remove the link in the portal, and run `pulumi up` again."
    )


def _is_linked(arm: Service, account_id: str) -> bool:
    link = arm.send("GET", account_id).json()["properties"].get("autoStorage") or {}
    return bool(link.get("storageAccountId"))
