"""Azure keeps these settings of a resource when an update leaves them out."""

from batchyard.sandbox.readings.resource_manager import OMITTED_AUTO_STORAGE
from batchyard.sandbox.world import Json, Resource, World


def kept_settings(world: World, old: Resource) -> Json:
    """Returns those inputs of a resource, as it was before an update, that stay unless the update gives them."""
    keys = []
    if old.token == "storage:StorageAccount":
        keys = ["publicNetworkAccess", "networkRuleSet", "encryption"]
    elif old.token == "batch:BatchAccount":
        keys = ["encryption"]
        if world.reading(OMITTED_AUTO_STORAGE) == "kept":
            keys.append("autoStorage")
    return {key: old.inputs[key] for key in keys if key in old.inputs}
