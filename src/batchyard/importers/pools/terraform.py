"""Reads the `azurerm_batch_pool` resources of a Terraform state or plan, into the shape of Batch's data plane."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from batchyard.errors import BatchyardError
from batchyard.importers.pools.inventory import Inventory
from batchyard.importers.pools.source import Node, Sensitive, Unresolved
from batchyard.spec.values import FILL_IN

_MACHINE = "virtualMachineConfiguration"
_NAMED_BY_POOLS = ("azurerm_storage_account", "azurerm_container_registry")
"""A pool gives only the name of such a resource, so the import collects their ids."""
_MAPS_OF_THE_USER = ("metadata", "common_environment_properties", "environment")
"""The user chose the keys of these maps, so none of them is renamed."""
_JSON_TEXTS = ("settings_json", "protected_settings")
"""Terraform holds these arguments of an extension as text that is JSON."""

_SINGLE_BLOCKS = (
    "auto_scale",
    "auto_user",
    "azure_blob_file_system",
    "container",
    "container_configuration",
    "fixed_scale",
    "identity",
    "linux_user_configuration",
    "network_configuration",
    "node_placement",
    "registry",
    "security_profile",
    "start_task",
    "storage_image_reference",
    "task_scheduling_policy",
    "user_identity",
    "windows",
    "windows_user_configuration",
    "azure_file_share",
    "cifs_mount",
    "nfs_mount",
)
"""Terraform writes every block as a list, and Batch takes only one of each of these."""

_BATCH_PATHS = {
    "accelerated_networking_enabled": "enableAcceleratedNetworking",
    "automatic_upgrade_enabled": "enableAutomaticUpgrade",
    "azure_blob_file_system": "azureBlobFileSystemConfiguration",
    "azure_file_share": "azureFileShareConfiguration",
    "certificate": "certificates",
    "cifs_mount": "cifsMountConfiguration",
    "common_environment_properties": "environmentSettings",
    "container": "containerSettings",
    "container_configuration": f"{_MACHINE}.containerConfiguration",
    "data_disks": f"{_MACHINE}.dataDisks",
    "disk_encryption": f"{_MACHINE}.diskEncryptionConfiguration.targets",
    "endpoint_configuration": "endpointConfiguration.inboundNatPools",
    "environment": "environmentSettings",
    "extensions": f"{_MACHINE}.extensions",
    "host_encryption_enabled": "encryptionAtHost",
    "identity_id": "identityReference.resourceId",
    "identity_ids": "userAssignedIdentities",
    "license_type": f"{_MACHINE}.licenseType",
    "mount": "mountConfiguration",
    "nfs_mount": "nfsMountConfiguration",
    "node_agent_sku_id": f"{_MACHINE}.nodeAgentSkuId",
    "node_placement": f"{_MACHINE}.nodePlacementConfiguration",
    "os_disk_placement": f"{_MACHINE}.osDisk.ephemeralOSDiskSettings.placement",
    "public_address_provisioning_type": "publicIPAddressConfiguration.provision",
    "public_ips": "publicIPAddressConfiguration.ipAddressIds",
    "resource_file": "resourceFiles",
    "run_options": "containerRunOptions",
    "secure_boot_enabled": "uefiSettings.secureBootEnabled",
    "security_profile": f"{_MACHINE}.securityProfile",
    "settings_json": "settings",
    "storage_image_reference": f"{_MACHINE}.imageReference",
    "task_retry_maximum": "maxTaskRetryCount",
    "user_assigned_identity_id": "identityReference.resourceId",
    "vtpm_enabled": "uefiSettings.vTpmEnabled",
    "windows": f"{_MACHINE}.windowsConfiguration",
}
"""Batch's path for each of Terraform's arguments, starting at the block that holds the argument.

An argument that is not listed differs from Batch's name only in letter case and underscores, which `Node` ignores.
"""

_SCALE_SETTINGS = {
    ("fixed_scale", "target_dedicated_nodes"): "targetDedicatedNodes",
    ("fixed_scale", "target_low_priority_nodes"): "targetLowPriorityNodes",
    ("fixed_scale", "resize_timeout"): "resizeTimeout",
    ("fixed_scale", "node_deallocation_method"): "nodeDeallocationOption",
    ("auto_scale", "formula"): "autoScaleFormula",
    ("auto_scale", "evaluation_interval"): "autoScaleEvaluationInterval",
}
"""Terraform has these arguments in a block, given as (block, argument). Batch has them on the pool itself."""


class _Resource(NamedTuple):
    address: str
    type: str
    is_managed: bool
    values: dict[str, Any]


def is_terraform(document: Any) -> bool:
    return isinstance(document, dict) and bool({"format_version", "terraform_version"} & document.keys())


def add_resources(inventory: Inventory, document: dict[str, Any], file: str) -> None:
    """Adds the pools that Terraform manages, all Batch accounts, and the ids of resources that pools may name."""
    if "format_version" not in document:
        fix = "Run `terraform show -json` on it, and import what that prints."
        raise BatchyardError(f"{file} is Terraform's own state file. {fix}")
    try:
        resources = list(_resources(document))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BatchyardError(f"{file} is not as `terraform show -json` prints it. Save that again.") from None
    for resource in resources:
        if resource.type == "azurerm_batch_pool" and resource.is_managed:
            pool = Node.of(resource.values, file, resource.address)
            _parse_json_texts(pool)
            # The inventory lists the pool's values in the file's order, so it gets the pool before it is reshaped.
            inventory.add_pool(pool)
            _reshape_pool(pool)
        elif resource.type == "azurerm_batch_account":
            # The other values include the account's keys, and a stack that leaves the account as it is needs none.
            needed = ("id", "location", "storage_account_id", "public_network_access_enabled")
            account = Node.of({key: resource.values.get(key) for key in needed}, file, resource.address)
            inventory.add_account(account)
            account.put("autoStorage.storageAccountId", account.take("storage_account_id"))
        elif resource.type in _NAMED_BY_POOLS:
            inventory.resource_ids.append(str(resource.values.get("id")))


def _resources(document: dict[str, Any]) -> Iterator[_Resource]:
    """Yields the resources as they are in a state, or as they will be once a plan has been applied."""
    if "resource_changes" not in document:
        yield from _in_module(document.get("values", {}).get("root_module", {}))
        return
    for resource in document["resource_changes"]:
        change = resource["change"]
        if change["after"] is not None:
            values = _marked(change["after"], change.get("after_sensitive"), change.get("after_unknown"))
            yield _Resource(resource["address"], resource["type"], resource["mode"] == "managed", dict(values))


def _in_module(module: dict[str, Any]) -> Iterator[_Resource]:
    for resource in module.get("resources", []):
        values = _marked(resource["values"], resource.get("sensitive_values"), unknown=None)
        yield _Resource(resource["address"], resource["type"], resource["mode"] == "managed", dict(values))
    for child in module.get("child_modules", []):
        yield from _in_module(child)


def _marked(value: Any, sensitive: Any, unknown: Any) -> Any:
    """Applies Terraform's two trees of marks, in which `true` stands where a value is sensitive or not yet known."""
    if unknown is True:
        return Unresolved(FILL_IN, "Terraform knows it only once the plan has been applied.")
    if isinstance(value, dict):
        # Terraform leaves out a value that is not yet known, so its key is only among the marks.
        keys = dict.fromkeys([*value, *(unknown or {})])
        return {key: _marked(value.get(key), _mark_at(sensitive, key), _mark_at(unknown, key)) for key in keys}
    if isinstance(value, list):
        return [_marked(item, _mark_at(sensitive, at), _mark_at(unknown, at)) for at, item in enumerate(value)]
    if sensitive is True and isinstance(value, str) and value:
        return Sensitive(value)
    return value


def _mark_at(marks: Any, step: str | int) -> Any:
    """Returns the marks of one key or list item. A mark on a whole map or list holds for all that is in it."""
    if isinstance(marks, dict):
        return marks.get(step)
    if isinstance(marks, list) and isinstance(step, int):
        return marks[step] if step < len(marks) else None
    return marks


def _parse_json_texts(pool: Node) -> None:
    """Replaces each extension's JSON texts with what they hold. One that the user must still fill in stays as it is."""
    for extension in pool["extensions"].items:
        for name in _JSON_TEXTS:
            source = extension[name]
            if not source or source.is_open:
                continue
            try:
                value = json.loads(source.text)
            except (ValueError, RecursionError):
                source.fail("This must be JSON.")
            extension.take(name)
            value = _marked(value, sensitive=isinstance(source.value, Sensitive), unknown=None)
            extension.put(name, Node.of(value, source.file, source.path))


def _reshape_pool(pool: Node) -> None:
    # Terraform has a block around each disk to encrypt, where Batch has a plain list of them.
    targets = pool["disk_encryption"]
    targets.children = [block["disk_encryption_target"] for block in targets.items]
    _reshape(pool)
    for (block, name), path in _SCALE_SETTINGS.items():
        pool.put(path, pool[block].take(name))
    for user in pool["user_accounts"].items:
        for name in ("uid", "gid"):
            number = user["linux_user_configuration"][name]
            # The provider stores 0 for a number that is not set. To a `Node`, an empty text means that.
            if number.value == 0:
                number.value = ""


def _reshape(block: Node) -> None:
    """Unwraps the single blocks at and below this one, and moves each argument to Batch's path for it."""
    if block.kind == "list":
        for item in block.children:
            _reshape(item)
        return
    for argument in list(block.children):
        name = argument.name
        if name in _SINGLE_BLOCKS and argument.kind == "list" and argument.children:
            # Terraform sent Batch only the first block. Any others are dropped, and the report lists them as left out.
            argument = block.take(name).children[0]
            block.put(name, argument)
        if name not in (*_MAPS_OF_THE_USER, *_JSON_TEXTS):
            _reshape(argument)
        if name in _BATCH_PATHS and argument:
            block.put(_BATCH_PATHS[name], block.take(name))
