"""Works out a resource's id in Resource Manager from its inputs.

Pulumi learns an id only from the reply to a create, so a create that was interrupted has none in the state.
"""

import re

from batchyard.recovery.state import Entry

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_GROUP = "/subscriptions/{subscription}/resourceGroups/{resourceGroupName}"
_BATCH = _GROUP + "/providers/Microsoft.Batch/batchAccounts/{accountName}"
_COMPUTE = _GROUP + "/providers/Microsoft.Compute"
_INSIGHTS = _GROUP + "/providers/Microsoft.Insights"
_NETWORK = _GROUP + "/providers/Microsoft.Network"
_STORAGE = _GROUP + "/providers/Microsoft.Storage/storageAccounts/{accountName}"
_VAULT = _GROUP + "/providers/Microsoft.KeyVault/vaults/{vaultName}"

PATHS = {
    "applicationinsights:Workbook": _INSIGHTS + "/workbooks/{resourceName}",
    "authorization:ManagementLockByScope": "{scope}/providers/Microsoft.Authorization/locks/{lockName}",
    "authorization:RoleAssignment": "{scope}/providers/Microsoft.Authorization/roleAssignments/{roleAssignmentName}",
    "batch:Application": _BATCH + "/applications/{applicationName}",
    "batch:BatchAccount": _BATCH,
    "batch:Pool": _BATCH + "/pools/{poolName}",
    "compute:AvailabilitySet": _COMPUTE + "/availabilitySets/{availabilitySetName}",
    "compute:Disk": _COMPUTE + "/disks/{diskName}",
    "compute:VirtualMachine": _COMPUTE + "/virtualMachines/{vmName}",
    "compute:VirtualMachineRunCommandByVirtualMachine": (
        _COMPUTE + "/virtualMachines/{vmName}/runCommands/{runCommandName}"
    ),
    "consumption:Budget": "{scope}/providers/Microsoft.Consumption/budgets/{budgetName}",
    "keyvault:Secret": _VAULT + "/secrets/{secretName}",
    "keyvault:Vault": _VAULT,
    "managedidentity:UserAssignedIdentity": (
        _GROUP + "/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{resourceName}"
    ),
    "monitor:ActionGroup": _INSIGHTS + "/actionGroups/{actionGroupName}",
    "monitor:DiagnosticSetting": "{resourceUri}/providers/Microsoft.Insights/diagnosticSettings/{name}",
    "monitor:MetricAlert": _INSIGHTS + "/metricAlerts/{ruleName}",
    "monitor:ScheduledQueryRule": _INSIGHTS + "/scheduledQueryRules/{ruleName}",
    "network:NatGateway": _NETWORK + "/natGateways/{natGatewayName}",
    "network:NetworkInterface": _NETWORK + "/networkInterfaces/{networkInterfaceName}",
    "network:NetworkSecurityGroup": _NETWORK + "/networkSecurityGroups/{networkSecurityGroupName}",
    "network:PrivateDnsZoneGroup": (
        _NETWORK + "/privateEndpoints/{privateEndpointName}/privateDnsZoneGroups/{privateDnsZoneGroupName}"
    ),
    "network:PrivateEndpoint": _NETWORK + "/privateEndpoints/{privateEndpointName}",
    "network:PublicIPAddress": _NETWORK + "/publicIPAddresses/{publicIpAddressName}",
    "network:Subnet": _NETWORK + "/virtualNetworks/{virtualNetworkName}/subnets/{subnetName}",
    "network:VirtualNetwork": _NETWORK + "/virtualNetworks/{virtualNetworkName}",
    "operationalinsights:Workspace": _GROUP + "/providers/Microsoft.OperationalInsights/workspaces/{workspaceName}",
    "privatedns:PrivateZone": _NETWORK + "/privateDnsZones/{privateZoneName}",
    "privatedns:VirtualNetworkLink": (
        _NETWORK + "/privateDnsZones/{privateZoneName}/virtualNetworkLinks/{virtualNetworkLinkName}"
    ),
    "resources:ResourceGroup": _GROUP,
    "storage:BlobContainer": _STORAGE + "/blobServices/default/containers/{containerName}",
    "storage:FileShare": _STORAGE + "/fileServices/default/shares/{shareName}",
    "storage:ManagementPolicy": _STORAGE + "/managementPolicies/{managementPolicyName}",
    "storage:StorageAccount": _STORAGE,
}
"""This has the form of the id for each type of azure-native's that batchyard declares. Inputs are named in braces."""


def arm_id(entry: Entry, subscription: str) -> str | None:
    """Returns a resource's id in Resource Manager, worked out from its inputs.

    The result is None for a type that batchyard does not declare, or if a part of the id is missing or is a secret,
    which the state holds as a map and not as a string.

    The entry of an interrupted create holds the inputs as they are after the provider's check. So they include the name
    even if the provider has chosen it at random.
    """
    # batchyard makes its vaults with a dynamic provider, whose inputs have the same names as azure-native's.
    token = "keyvault:Vault" if entry.kind == "Vault" else entry.token
    if token not in PATHS:
        return None
    template = PATHS[token]
    values = {**entry.inputs, "subscription": subscription}
    for name in _PLACEHOLDER.findall(template):
        value = values.get(name)
        if not value or not isinstance(value, str):
            return None
    # A scope may be written with or without its first slash.
    return "/" + template.format_map(values).lstrip("/")


def subscription_in(entries: list[Entry], entry: Entry) -> str | None:
    """Returns the subscription in which the entry's provider makes resources, if the state shows it."""
    # A vault's provider is batchyard's dynamic one and not azure-native, so the vault has the subscription as an input.
    if entry.kind == "Vault":
        return str(entry.inputs["subscriptionId"])
    provider_reference = entry.fields.get("provider")
    for other in entries:
        is_its_provider = f"{other.urn}::{other.id}" == provider_reference
        configured = other.inputs.get("subscriptionId")
        if is_its_provider and isinstance(configured, str):
            return configured
    # The provider's config names none, so look at what else it has made. A role may be assigned in another
    # subscription, but a resource that names a resource group lies in the provider's own.
    for other in entries:
        if other.fields.get("provider") == provider_reference and "resourceGroupName" in other.inputs:
            return subscription_of(other.id)
    return None


def subscription_of(resource_id: str) -> str:
    """Returns the subscription's id. Every resource's id starts with /subscriptions/ID."""
    return resource_id.split("/")[2]
