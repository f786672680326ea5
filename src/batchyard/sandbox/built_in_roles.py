"""This table has what Azure's built-in roles allow on Resource Manager, for the services that the sandbox models."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class BuiltInRole:
    """A built-in role, with the actions that it allows and those that it excepts."""

    id: str
    actions: tuple[str, ...]
    not_actions: tuple[str, ...] = ()

    def allows(self, action: str) -> bool:
        return _matches(action, self.actions) and not _matches(action, self.not_actions)


def _matches(action: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)


_ACCOUNTS = "Microsoft.Batch/batchAccounts"
_CONTAINERS = "Microsoft.Storage/storageAccounts/blobServices/containers"
_GET_DELEGATION_KEY = "Microsoft.Storage/storageAccounts/blobServices/generateUserDelegationKey/action"
_READ_GROUPS = "Microsoft.Resources/subscriptions/resourceGroups/read"
_READ_ACCESS = "Microsoft.Authorization/*/read"

ROLES = {
    "Owner": BuiltInRole("8e3af657-a8ff-443c-a75c-2fe8c4bcb635", ("*",)),
    "Contributor": BuiltInRole(
        "b24988ac-6180-42a0-ab88-20f7382dd24c",
        ("*",),
        not_actions=("Microsoft.Authorization/*/Delete", "Microsoft.Authorization/*/Write"),
    ),
    "Reader": BuiltInRole("acdd72a7-3385-48ef-bd42-f606fba81ae7", ("*/read",)),
    "Role Based Access Control Administrator": BuiltInRole(
        "f58310d9-a9f6-439a-9e8d-f62e7b41a168",
        ("Microsoft.Authorization/roleAssignments/write", "Microsoft.Authorization/roleAssignments/delete", "*/read"),
    ),
    "User Access Administrator": BuiltInRole(
        "18d7d88d-d35e-4fb5-a5c3-7773c20a72d9", ("*/read", "Microsoft.Authorization/*")
    ),
    "Network Contributor": BuiltInRole(
        "4d97b98b-1d4f-4787-a291-c67834d212e7", ("Microsoft.Network/*", _READ_ACCESS, _READ_GROUPS)
    ),
    "Azure Batch Account Contributor": BuiltInRole(
        "29fe4964-1e60-436b-bd3a-77fd4c178b3c", (f"{_ACCOUNTS}/*", _READ_ACCESS, _READ_GROUPS)
    ),
    "Azure Batch Data Contributor": BuiltInRole(
        "6aaa78f1-f7de-44ca-8722-c64a23943cae",
        (
            f"{_ACCOUNTS}/read",
            f"{_ACCOUNTS}/applications/*",
            f"{_ACCOUNTS}/pools/*",
            "Microsoft.Batch/locations/*/read",
            _READ_ACCESS,
            _READ_GROUPS,
        ),
    ),
    "Azure Batch Job Submitter": BuiltInRole(
        "48e5e92e-a480-4e71-aa9c-2778f4c13781",
        (
            f"{_ACCOUNTS}/applications/read",
            f"{_ACCOUNTS}/applications/versions/read",
            f"{_ACCOUNTS}/pools/read",
            _READ_GROUPS,
        ),
    ),
    "Azure Batch Account Reader": BuiltInRole(
        "11076f67-66f6-4be0-8f6b-f0609fd05cc9", (f"{_ACCOUNTS}/read", f"{_ACCOUNTS}/*/read", _READ_GROUPS)
    ),
    "Azure Batch Service Orchestration Role": BuiltInRole(
        "a35466a1-cfd6-450a-b35e-683fcdf30363",
        (
            "Microsoft.Compute/virtualMachineScaleSets/write",
            "Microsoft.Insights/diagnosticSettings/read",
            "Microsoft.Network/virtualNetworks/delete",
            "Microsoft.Network/virtualNetworks/write",
            "Microsoft.Resources/subscriptions/resourceGroups/delete",
            "Microsoft.Resources/subscriptions/resourceGroups/write",
            _READ_GROUPS,
        ),
    ),
    "Storage Blob Data Contributor": BuiltInRole(
        "ba92f5b4-2d11-453d-a403-e96b0029c9fe",
        (f"{_CONTAINERS}/read", f"{_CONTAINERS}/write", f"{_CONTAINERS}/delete", _GET_DELEGATION_KEY),
    ),
    "Storage Blob Data Reader": BuiltInRole(
        "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1", (f"{_CONTAINERS}/read", _GET_DELEGATION_KEY)
    ),
    "Key Vault Secrets Officer": BuiltInRole(
        "b86a8fe4-44ce-4948-aee5-eccb2c155cd7", ("Microsoft.KeyVault/vaults/*/read", _READ_ACCESS, _READ_GROUPS)
    ),
}
"""The built-in roles by name.

A stack also assigns roles that are missing here. Those apply only to a data plane, and allow nothing on Resource
Manager.
"""

ROLE_NAMES = {role.id: name for name, role in ROLES.items()}

_JOBS = (f"{_ACCOUNTS}/jobs/*", f"{_ACCOUNTS}/jobSchedules/*")
_SECRETS = "Microsoft.KeyVault/vaults/secrets"
DATA_ACTIONS = {
    ROLES["Azure Batch Account Contributor"].id: (f"{_ACCOUNTS}/*",),
    ROLES["Azure Batch Data Contributor"].id: _JOBS,
    ROLES["Azure Batch Job Submitter"].id: _JOBS,
    ROLES["Azure Batch Account Reader"].id: (f"{_ACCOUNTS}/*/read",),
    ROLES["Storage Blob Data Contributor"].id: tuple(
        f"{_CONTAINERS}/blobs/{verb}" for verb in ("read", "write", "delete")
    ),
    ROLES["Storage Blob Data Reader"].id: (f"{_CONTAINERS}/blobs/read",),
    ROLES["Key Vault Secrets Officer"].id: (f"{_SECRETS}/*",),
}
"""The data actions that a role's definition lists when a client reads it, by the role's id.

They are only shown. What the data planes enforce is in `batchyard.sandbox.roles`.
"""
