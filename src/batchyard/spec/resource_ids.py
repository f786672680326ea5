"""The ids of Azure resources that the stack uses but does not own.

An id has the form `/subscriptions/ID/resourceGroups/GROUP/providers/NAMESPACE/TYPE/NAME`.
"""

import re
from typing import Annotated

from pydantic import AfterValidator

from batchyard.spec.base import Invalid


def _id_of(*resource_types: str) -> AfterValidator:
    """Accepts the id of a resource of this type. A child resource has its parent's type first, and then its own."""
    types_and_names = "/".join(f"{resource_type}/*" for resource_type in resource_types)
    layout = f"/subscriptions/*/resourceGroups/*/providers/{types_and_names}"

    def validate(value: str) -> str:
        value = value.strip().rstrip("/")
        pattern = re.escape(layout).replace(r"\*", r"[^/\s]+")
        if not re.fullmatch(pattern, value, re.IGNORECASE):
            raise Invalid("This is not the id of such a resource.", f"Write it as {layout.replace('*', '…')}.")
        return value

    return AfterValidator(validate)


ActionGroupId = Annotated[str, _id_of("Microsoft.Insights/actionGroups")]
BatchAccountId = Annotated[str, _id_of("Microsoft.Batch/batchAccounts")]
DnsZoneId = Annotated[str, _id_of("Microsoft.Network/privateDnsZones")]
IdentityId = Annotated[str, _id_of("Microsoft.ManagedIdentity/userAssignedIdentities")]
PublicIpId = Annotated[str, _id_of("Microsoft.Network/publicIPAddresses")]
RegistryId = Annotated[str, _id_of("Microsoft.ContainerRegistry/registries")]
RouteTableId = Annotated[str, _id_of("Microsoft.Network/routeTables")]
StorageAccountId = Annotated[str, _id_of("Microsoft.Storage/storageAccounts")]
SubnetId = Annotated[str, _id_of("Microsoft.Network/virtualNetworks", "subnets")]
VaultId = Annotated[str, _id_of("Microsoft.KeyVault/vaults")]
WorkspaceId = Annotated[str, _id_of("Microsoft.OperationalInsights/workspaces")]


def name_of(resource_id: str) -> str:
    return resource_id.rpartition("/")[2]


def group_of(resource_id: str) -> str:
    return resource_id.split("/")[4]


def subscription_of(resource_id: str) -> str:
    """Returns the subscription's id in lower case, so that it can be compared with another."""
    return resource_id.split("/")[2].lower()
