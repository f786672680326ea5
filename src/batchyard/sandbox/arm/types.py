"""This table has the resource types that the sandbox models: their ids, name rules and generated properties.

A type is known by its token, which is azure-native's module and class for it, such as `batch:Pool`.
"""

import functools
import importlib
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from batchyard.sandbox.settings import TENANT_ID
from batchyard.sandbox.storage.addresses import blob_endpoint
from batchyard.sandbox.world import Json, World, timestamp
from batchyard.sdk_inputs import shape_of
from batchyard.spec.shapes import Shape
from batchyard.startup import lasting_imports


def _generates_nothing(world: World, inputs: Json) -> Json:
    return {}


@dataclass(frozen=True)
class ResourceType:
    """How Azure and azure-native treat the resources of one type."""

    path: str
    """This is a resource's id with inputs in braces. The last is its own name, and a change to any replaces it."""
    name_rule: str
    """The whole of a resource's name must match this regular expression."""
    replaced_by: tuple[str, ...] = ()
    """A change to one of these inputs also makes azure-native replace the resource."""
    has_location: bool = True
    has_global_name: bool = False
    """No two resources of this type have the same name, even in different groups."""
    held_while_used: bool = False
    """Azure refuses to delete such a resource while another refers to it."""
    is_soft_deleted: bool = False
    """The name of such a resource stays taken after it has been deleted."""
    read_only: Callable[[World, Json], Json] = _generates_nothing
    """This makes the properties that Azure generates for a new resource, from its inputs."""

    @property
    def path_inputs(self) -> list[str]:
        placeholders = re.findall(r"\{(\w+)\}", self.path)
        return [name for name in placeholders if name != "subscription"]

    @property
    def name_input(self) -> str:
        return self.path_inputs[-1]

    @property
    def is_child(self) -> bool:
        """Tells whether resources of this type lie inside another.

        The id of a child, such as a subnet, has its parent's name between its group's name and its own.
        """
        return len(self.path_inputs) > 2

    def id_of(self, subscription: str, inputs: Json) -> str:
        return self.path.format_map({**inputs, "subscription": subscription})


@functools.cache
def args_class(token: str) -> Any:
    """Returns the class of the installed azure-native that describes a type's inputs."""
    module_name, name = token.split(":")
    with lasting_imports():
        resource = getattr(importlib.import_module(f"pulumi_azure_native.{module_name}"), name)
    # If a nested input type has taken the name `NameArgs`, azure-native calls the resource's own `NameInitArgs`.
    own_module = importlib.import_module(resource.__module__)
    if f"{name}InitArgs" in own_module.__all__:
        return getattr(own_module, f"{name}InitArgs")
    return getattr(own_module, f"{name}Args")


def input_shape(token: str) -> Shape:
    """Returns the shape of a type's inputs. Of a metric alert's kinds of criteria, only one is modelled."""
    shape = shape_of(args_class(token))
    if token == "monitor:MetricAlert":
        # The SDK takes a union of kinds here, of which `shape_of` would see only the first.
        monitor = importlib.import_module("pulumi_azure_native.monitor")
        criteria = monitor.MetricAlertSingleResourceMultipleMetricCriteriaArgs
        shape["fields"]["criteria"] = functools.partial(shape_of, criteria)
    return shape


_GROUP = "/subscriptions/{subscription}/resourceGroups/{resourceGroupName}"
_NETWORK = f"{_GROUP}/providers/Microsoft.Network"
_COMPUTE = f"{_GROUP}/providers/Microsoft.Compute"
_INSIGHTS = f"{_GROUP}/providers/Microsoft.Insights"
_STORAGE = f"{_GROUP}/providers/Microsoft.Storage/storageAccounts/{{accountName}}"
_BATCH = f"{_GROUP}/providers/Microsoft.Batch/batchAccounts/{{accountName}}"
_VAULT = f"{_GROUP}/providers/Microsoft.KeyVault/vaults/{{vaultName}}"
_ENDPOINT = f"{_NETWORK}/privateEndpoints/{{privateEndpointName}}"
_ZONE = f"{_NETWORK}/privateDnsZones/{{privateZoneName}}"
_NETWORK_NAME = r"[A-Za-z0-9]([\w.-]{0,78}\w)?"
_ALERT_NAME = r"[^*#&+:<>?@%{}\\/|]{0,259}[^*#&+:<>?@%{}\\/|. ]"
_ACCOUNT_NAME = "[a-z0-9]{3,24}"
_CONTAINER_NAME = r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*"


def is_user_subscription(account_inputs: Json) -> bool:
    return account_inputs.get("poolAllocationMode") == "UserSubscription"


def quotas_of(world: World, account_inputs: Json) -> Json:
    """Returns a Batch account's quotas, as its properties. In user-subscription mode it has none for cores."""
    counts = {"poolQuota": 1000, "activeJobAndJobScheduleQuota": 10_000}
    if is_user_subscription(account_inputs):
        return {"dedicatedCoreQuotaPerVMFamilyEnforced": True, **counts}
    families = [{"name": name, "coreQuota": cores} for name, cores in world.faults.family_cores.items()]
    return {
        "dedicatedCoreQuota": world.faults.dedicated_cores,
        "dedicatedCoreQuotaPerVMFamily": families,
        "dedicatedCoreQuotaPerVMFamilyEnforced": bool(families),
        "lowPriorityCoreQuota": world.faults.spot_cores,
        **counts,
    }


def _generated_for_role_assignment(world: World, inputs: Json) -> Json:
    return {"createdOn": timestamp()}


def _generated_for_identity(world: World, inputs: Json) -> Json:
    return {"clientId": str(uuid.uuid4()), "principalId": str(uuid.uuid4()), "tenantId": TENANT_ID}


def _generated_for_public_address(world: World, inputs: Json) -> Json:
    # Every public address is this one, from a range that is reserved for documentation.
    properties: Json = {"ipAddress": "192.0.2.10"}
    label = inputs.get("dnsSettings", {}).get("domainNameLabel")
    if label:
        properties["dnsSettings"] = {"domainNameLabel": label, "fqdn": f"{label}.sandbox.invalid"}
    return properties


def _generated_for_interface(world: World, inputs: Json) -> Json:
    # This stands for an address that Azure would choose. One that the inputs give takes its place.
    configurations = [{"privateIPAddress": "10.0.255.4", **given} for given in inputs["ipConfigurations"]]
    return {"ipConfigurations": configurations}


def _generated_for_storage_account(world: World, inputs: Json) -> Json:
    name = inputs["accountName"]
    endpoints = {"blob": blob_endpoint(name), "file": f"https://{world.address}/file/{name}/"}
    return {"primaryEndpoints": endpoints}


def _generated_for_batch_account(world: World, inputs: Json) -> Json:
    return {"accountEndpoint": f"{world.address}/batch/{inputs['accountName']}", **quotas_of(world, inputs)}


def _generated_for_budget(world: World, inputs: Json) -> Json:
    """Azure ends a budget that has no end after ten years."""
    start = inputs["timePeriod"]["startDate"]
    return {"timePeriod": {"endDate": f"{int(start[:4]) + 10}{start[4:]}", **inputs["timePeriod"]}}


TYPES = {
    "resources:ResourceGroup": ResourceType(_GROUP, r"[-\w.()]{0,89}[-\w()]", replaced_by=("location",)),
    "authorization:ManagementLockByScope": ResourceType(
        "{scope}/providers/Microsoft.Authorization/locks/{lockName}", r"[\w.()-]{0,89}[\w()-]", has_location=False
    ),
    "authorization:RoleAssignment": ResourceType(
        "{scope}/providers/Microsoft.Authorization/roleAssignments/{roleAssignmentName}",
        "[0-9a-f-]{36}",
        replaced_by=("principalId",),
        has_location=False,
        read_only=_generated_for_role_assignment,
    ),
    "managedidentity:UserAssignedIdentity": ResourceType(
        f"{_GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{{resourceName}}",
        r"[A-Za-z0-9][A-Za-z0-9_-]{2,127}",
        replaced_by=("location",),
        read_only=_generated_for_identity,
    ),
    "network:VirtualNetwork": ResourceType(
        f"{_NETWORK}/virtualNetworks/{{virtualNetworkName}}", r"[A-Za-z0-9][\w.-]{0,62}\w", replaced_by=("location",)
    ),
    "network:Subnet": ResourceType(
        f"{_NETWORK}/virtualNetworks/{{virtualNetworkName}}/subnets/{{subnetName}}",
        _NETWORK_NAME,
        has_location=False,
        held_while_used=True,
    ),
    "network:NetworkSecurityGroup": ResourceType(
        f"{_NETWORK}/networkSecurityGroups/{{networkSecurityGroupName}}", _NETWORK_NAME, held_while_used=True
    ),
    "network:NatGateway": ResourceType(
        f"{_NETWORK}/natGateways/{{natGatewayName}}", _NETWORK_NAME, held_while_used=True
    ),
    "network:PublicIPAddress": ResourceType(
        f"{_NETWORK}/publicIPAddresses/{{publicIpAddressName}}",
        _NETWORK_NAME,
        replaced_by=("location", "sku"),
        held_while_used=True,
        read_only=_generated_for_public_address,
    ),
    "network:NetworkInterface": ResourceType(
        f"{_NETWORK}/networkInterfaces/{{networkInterfaceName}}",
        _NETWORK_NAME,
        replaced_by=("location",),
        held_while_used=True,
        read_only=_generated_for_interface,
    ),
    "compute:AvailabilitySet": ResourceType(
        f"{_COMPUTE}/availabilitySets/{{availabilitySetName}}", _NETWORK_NAME, held_while_used=True
    ),
    "compute:Disk": ResourceType(f"{_COMPUTE}/disks/{{diskName}}", r"[\w-]{1,80}", held_while_used=True),
    "compute:VirtualMachine": ResourceType(f"{_COMPUTE}/virtualMachines/{{vmName}}", r"[A-Za-z0-9]([\w.-]{0,62}\w)?"),
    "compute:VirtualMachineRunCommandByVirtualMachine": ResourceType(
        f"{_COMPUTE}/virtualMachines/{{vmName}}/runCommands/{{runCommandName}}", _NETWORK_NAME
    ),
    "storage:StorageAccount": ResourceType(
        _STORAGE,
        _ACCOUNT_NAME,
        replaced_by=("isHnsEnabled", "location"),
        has_global_name=True,
        read_only=_generated_for_storage_account,
    ),
    "storage:BlobContainer": ResourceType(
        f"{_STORAGE}/blobServices/default/containers/{{containerName}}", _CONTAINER_NAME, has_location=False
    ),
    "storage:ManagementPolicy": ResourceType(
        f"{_STORAGE}/managementPolicies/{{managementPolicyName}}", "default", has_location=False
    ),
    "batch:BatchAccount": ResourceType(
        _BATCH,
        _ACCOUNT_NAME,
        has_global_name=True,
        read_only=_generated_for_batch_account,
    ),
    "batch:Application": ResourceType(
        f"{_BATCH}/applications/{{applicationName}}", "[A-Za-z0-9_-]{1,64}", has_location=False
    ),
    "storage:FileShare": ResourceType(
        f"{_STORAGE}/fileServices/default/shares/{{shareName}}",
        _CONTAINER_NAME,
        replaced_by=("enabledProtocols",),
        has_location=False,
    ),
    "keyvault:Vault": ResourceType(
        _VAULT, "(?=.{3,24}$)[A-Za-z](-?[A-Za-z0-9])+", has_global_name=True, is_soft_deleted=True
    ),
    "keyvault:Secret": ResourceType(
        f"{_VAULT}/secrets/{{secretName}}", "[A-Za-z0-9-]{1,127}", has_location=False, is_soft_deleted=True
    ),
    "network:PrivateEndpoint": ResourceType(_ENDPOINT, r"[A-Za-z0-9][\w.-]{0,62}\w", replaced_by=("subnet",)),
    "network:PrivateDnsZoneGroup": ResourceType(
        f"{_ENDPOINT}/privateDnsZoneGroups/{{privateDnsZoneGroupName}}", _NETWORK_NAME, has_location=False
    ),
    "privatedns:PrivateZone": ResourceType(_ZONE, r"[\w-]+(\.[\w-]+)+"),
    "privatedns:VirtualNetworkLink": ResourceType(
        f"{_ZONE}/virtualNetworkLinks/{{virtualNetworkLinkName}}", _NETWORK_NAME
    ),
    "monitor:DiagnosticSetting": ResourceType(
        "{resourceUri}/providers/Microsoft.Insights/diagnosticSettings/{name}",
        r"[^<>%&:\\?/]{1,260}",
        has_location=False,
    ),
    "monitor:ActionGroup": ResourceType(f"{_INSIGHTS}/actionGroups/{{actionGroupName}}", _ALERT_NAME),
    "monitor:MetricAlert": ResourceType(f"{_INSIGHTS}/metricAlerts/{{ruleName}}", _ALERT_NAME),
    "monitor:ScheduledQueryRule": ResourceType(
        f"{_INSIGHTS}/scheduledQueryRules/{{ruleName}}", _ALERT_NAME, replaced_by=("location",)
    ),
    "applicationinsights:Workbook": ResourceType(
        f"{_INSIGHTS}/workbooks/{{resourceName}}", "[0-9a-f-]{36}", replaced_by=("location",)
    ),
    "operationalinsights:Workspace": ResourceType(
        f"{_GROUP}/providers/Microsoft.OperationalInsights/workspaces/{{workspaceName}}",
        "[A-Za-z0-9][A-Za-z0-9-]{2,61}[A-Za-z0-9]",
        replaced_by=("location",),
    ),
    "consumption:Budget": ResourceType(
        "{scope}/providers/Microsoft.Consumption/budgets/{budgetName}",
        "[A-Za-z0-9_-]{1,63}",
        has_location=False,
        read_only=_generated_for_budget,
    ),
    "batch:Pool": ResourceType(f"{_BATCH}/pools/{{poolName}}", "[A-Za-z0-9_-]{1,64}", has_location=False),
}
