"""These functions say who may use a container's blobs: a principal, the holder of a SAS, or a node."""

from dataclasses import dataclass

from batchyard.sandbox.roles import identity_may, is_allowed
from batchyard.sandbox.settings import TENANT_ID
from batchyard.sandbox.storage.accounts import container_id, is_reachable
from batchyard.sandbox.storage.addresses import BlobAddress
from batchyard.sandbox.storage.errors import StorageError, permission_mismatch
from batchyard.sandbox.storage.sas import Sas, verified_sas
from batchyard.sandbox.world import Json, World


@dataclass(frozen=True)
class BlobUse:
    """This is one way to use blobs, with what it takes of a SAS and of a role."""

    sas_letter: str
    permission: str
    """A role must give this, in the terms of `sandbox.roles`. Those count deleting a blob as writing it."""
    least_role: str
    """A refusal names this role as the one to assign."""


READ = BlobUse("r", "blobs/read", "Storage Blob Data Reader")
LIST = BlobUse("l", "blobs/read", "Storage Blob Data Reader")
WRITE = BlobUse("w", "blobs/write", "Storage Blob Data Contributor")
CREATE = BlobUse("c", "blobs/write", "Storage Blob Data Contributor")
DELETE = BlobUse("d", "blobs/write", "Storage Blob Data Contributor")


def require_role(world: World, principal: str, use: BlobUse, address: BlobAddress) -> None:
    """Raises unless a principal has a role that allows this use of a blob.

    Owner and Contributor are no help here, since they manage an account but may not touch its blobs.
    """
    if not is_allowed(world, principal, use.permission, container_id(world, address.account, address.container)):
        raise permission_mismatch(f"{principal} needs the role {use.least_role} on the container {address.container}.")


def require_sas_permission(world: World, sas: Sas, use: BlobUse, address: BlobAddress) -> None:
    """Raises unless a SAS, and whoever signed it, may use a blob in this way.

    The signer's roles count as they are now, so a SAS stops working when its signer loses them.
    """
    if use.sas_letter not in sas.permissions:
        raise permission_mismatch(f"The SAS lacks the permission `{use.sas_letter}`.")
    if sas.signer is not None:
        require_role(world, sas.signer, use, address)


def identity_may_use(world: World, identity: Json | None, permission: str, account_name: str, container: str) -> bool:
    """Says whether a node, which comes from inside the network, may use a container as one of its identities.

    Without an identity it may use only an account that was not made in the sandbox. The sandbox cannot check a URL of
    such an account, and takes it to be public or signed.
    """
    if not is_reachable(world, account_name, is_inside_network=True):
        return False
    if not identity:
        return world.storage_account(account_name) is None
    return identity_may(world, identity, permission, container_id(world, account_name, container))


def node_may(world: World, identity: Json | None, use: BlobUse, address: BlobAddress) -> bool:
    """Says whether a node may use a container or a blob, by the SAS in its address or else as the given identity."""
    if not _has_checkable_sas(world, address):
        return identity_may_use(world, identity, use.permission, address.account, address.container)
    try:
        require_sas_permission(world, verified_sas(world, address), use, address)
    except StorageError as error:
        # Batch's own error does not give the cause.
        world.notice(f"Storage refused a node's SAS for the container {address.container}. {error}")
        return False
    return is_reachable(world, address.account, is_inside_network=True)


def _has_checkable_sas(world: World, address: BlobAddress) -> bool:
    """Tells whether an address has a SAS that the sandbox can verify.

    A SAS for an outside account may have been signed on the real Azure, with a key that the sandbox lacks. One
    that the sandbox signed has the sandbox's tenant in `sktid`, the field for the tenant of the signing key.
    """
    if not address.has_sas:
        return False
    return world.storage_account(address.account) is not None or address.query.get("sktid") == TENANT_ID
