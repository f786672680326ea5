"""Shows a resource in Resource Manager's shape. azure-native's differs, since it flattens `properties`."""

import time
from datetime import UTC, datetime

from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.world import Json, Resource, World

_TOP_LEVEL_FIELDS = ("name", "location", "tags", "identity")
_TIME_PROPERTY_BY_TYPE = {
    "storage:StorageAccount": "creationTime",
    "storage:BlobContainer": "lastModifiedTime",
    "storage:FileShare": "lastModifiedTime",
}
"""The property in which a type shows a time, from which `batchyard recover` tells how old a resource is.

A container or a share shows only when it last changed. The sandbox gives the time of its creation for that too.
"""


def view_of(world: World, manager: ResourceManager, resource: Resource) -> Json:
    outputs = manager.outputs(resource)
    top_level = {key: value for key, value in outputs.items() if key in _TOP_LEVEL_FIELDS}
    flattened = {key: value for key, value in outputs.items() if key not in _TOP_LEVEL_FIELDS}
    # For a few types, such as vaults and secrets, azure-native keeps `properties` as it is.
    properties = {"provisioningState": "Succeeded", **outputs.get("properties", flattened)}
    is_still_being_made = time.time() < resource.created + world.faults.provisioning_seconds.get(resource.token, 0)
    if is_still_being_made:
        # Key Vault has a word of its own for this state.
        properties["provisioningState"] = "RegisteringDns" if resource.token == "keyvault:Vault" else "Creating"
    if "networkRuleSet" in properties:
        # azure-native has its own name for a storage account's firewall.
        properties["networkAcls"] = properties.pop("networkRuleSet")
    if resource.token in _TIME_PROPERTY_BY_TYPE:
        properties[_TIME_PROPERTY_BY_TYPE[resource.token]] = creation_time(resource)
    return {"id": resource.id, **top_level, "properties": properties}


def creation_time(resource: Resource) -> str:
    return datetime.fromtimestamp(resource.created, UTC).isoformat()
