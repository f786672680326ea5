"""What batchyard needs of each role, so that other roles which allow as much can stand in for it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from batchyard.plan.access.roles import Role
from batchyard.plan.wire import Body

_BATCH = "Microsoft.Batch/batchAccounts"
_BLOBS = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs"
_REGISTRIES = "Microsoft.ContainerRegistry/registries"
_VAULTS = "Microsoft.KeyVault/vaults"
_MANAGE_JOBS = (f"{_BATCH}/jobs/read", f"{_BATCH}/jobs/write", f"{_BATCH}/jobs/delete")


class Rights(NamedTuple):
    """A role's name in Azure, and those of its actions that batchyard relies on."""

    title: str
    actions: tuple[str, ...] = ()
    data_actions: tuple[str, ...] = ()
    """Azure keeps data actions apart from actions. A role such as Owner has every action, but no data action."""


RIGHTS = {
    Role.BATCH_DATA_CONTRIBUTOR: Rights("Azure Batch Data Contributor", (f"{_BATCH}/pools/write",), _MANAGE_JOBS),
    Role.BATCH_ACCOUNT_READER: Rights("Azure Batch Account Reader", (f"{_BATCH}/read",), (f"{_BATCH}/jobs/read",)),
    Role.BATCH_JOB_SUBMITTER: Rights("Azure Batch Job Submitter", (f"{_BATCH}/pools/read",), _MANAGE_JOBS),
    Role.BATCH_ORCHESTRATION: Rights(
        "Azure Batch Service Orchestration Role",
        actions=(
            "Microsoft.Compute/virtualMachineScaleSets/write",
            "Microsoft.Resources/subscriptions/resourceGroups/write",
        ),
    ),
    Role.ACR_PULL: Rights("AcrPull", actions=(f"{_REGISTRIES}/pull/read",)),
    Role.REPOSITORY_READER: Rights(
        "Container Registry Repository Reader", data_actions=(f"{_REGISTRIES}/repositories/content/read",)
    ),
    Role.SECRETS_OFFICER: Rights(
        "Key Vault Secrets Officer", data_actions=(f"{_VAULTS}/secrets/delete", f"{_VAULTS}/secrets/recover/action")
    ),
    Role.SECRETS_USER: Rights("Key Vault Secrets User", data_actions=(f"{_VAULTS}/secrets/getSecret/action",)),
    Role.KEY_USER: Rights(
        "Key Vault Crypto Service Encryption User",
        data_actions=(f"{_VAULTS}/keys/read", f"{_VAULTS}/keys/wrap/action", f"{_VAULTS}/keys/unwrap/action"),
    ),
    Role.BLOB_CONTRIBUTOR: Rights(
        "Storage Blob Data Contributor", data_actions=(f"{_BLOBS}/read", f"{_BLOBS}/write", f"{_BLOBS}/delete")
    ),
    Role.BLOB_READER: Rights("Storage Blob Data Reader", data_actions=(f"{_BLOBS}/read",)),
}


def stand_in_for(role: Role, permissions: list[Body]) -> bool:
    """Tells whether the `permissions` of some role definitions together allow what batchyard needs of this role."""
    needed = RIGHTS[role]
    has_actions = all(entries_allowing(permissions, action) for action in needed.actions)
    return has_actions and all(_allow_data_action(permissions, action) for action in needed.data_actions)


def entries_allowing(permissions: list[Body], action: str) -> list[Body]:
    """Returns the entries of `permissions` that allow an action. An entry's `notActions` limit only that entry."""
    return [
        entry
        for entry in permissions
        if _matches(action, entry.get("actions")) and not _matches(action, entry.get("notActions"))
    ]


def _allow_data_action(permissions: list[Body], action: str) -> bool:
    return any(
        _matches(action, entry.get("dataActions")) and not _matches(action, entry.get("notDataActions"))
        for entry in permissions
    )


def _matches(action: str, patterns: Iterable[str] | None) -> bool:
    """Tells whether an action matches one of a role's patterns, such as `Microsoft.Batch/*`."""
    for pattern in patterns or []:
        expression = re.escape(pattern).replace(r"\*", ".*")
        if re.fullmatch(expression, action, re.IGNORECASE):
            return True
    return False
