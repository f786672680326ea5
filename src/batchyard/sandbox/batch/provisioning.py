"""What a node needs before its start task, and why it may come up unusable instead."""

from typing import TYPE_CHECKING

from batchyard.sandbox.batch.machine import Mount
from batchyard.sandbox.roles import is_allowed
from batchyard.sandbox.world import Json, World

if TYPE_CHECKING:
    from batchyard.sandbox.batch.pool import Pool


class Unusable(Exception):
    def __init__(self, code: str, message: str, **details: str) -> None:
        pairs = [{"name": name, "value": value} for name, value in details.items()]
        self.error = {"code": code, "message": message, "errorDetails": pairs}


def provision(world: World, pool: "Pool") -> list[Mount]:
    if world.take_fault(pool.id, "unusable_nodes"):
        raise Unusable("DiskFull", "There is not enough disk space on the node.")
    _require_way_out(world, pool.config.get("networkConfiguration", {}))
    return [_mount(world, mount) for mount in pool.config.get("mountConfiguration", [])]


def identity_may(world: World, reference: Json, permission: str, resource_id: str) -> bool:
    identity = world.find(reference["resourceId"])
    return identity is None or is_allowed(world, identity.outputs["principalId"], permission, resource_id)


def _require_way_out(world: World, network: Json) -> None:
    subnet = world.find(network.get("subnetId", ""))
    is_private = network.get("publicIPAddressConfiguration", {}).get("provision") == "NoPublicIPAddresses"
    if is_private and subnet and not subnet.is_outside and "natGateway" not in subnet.inputs:
        raise Unusable("NodeUnreachable", "The node has no public address and its subnet no way out to Batch.")


def _mount(world: World, configuration: Json) -> Mount:
    blob = configuration["azureBlobFileSystemConfiguration"]
    name, options = blob["relativeMountPath"], blob.get("blobfuseOptions", "").replace(",", " ").split()
    if account := world.storage_account(blob["accountName"]):
        container_id = f"{account.id}/blobServices/default/containers/{blob['containerName']}"
        if "identityReference" in blob:
            has_access = identity_may(world, blob["identityReference"], "blobs/write", container_id)
        else:
            has_access = account.inputs.get("allowSharedKeyAccess", True)
        if not has_access or not (account.is_outside or world.find(container_id)):
            message = "An error was encountered while configuring specified mount(s)"
            raise Unusable("MountConfigurationError", message, MountConfigurationPath=name)
    directory = world.storage_directory(blob["accountName"], blob["containerName"])
    directory.mkdir(parents=True, exist_ok=True)
    return Mount(name, directory, read_only="ro" in options, root_only="allow_other" not in options)
