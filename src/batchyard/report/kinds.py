"""Tells batchyard's resources from those that a user's program declares beside them, by their whole type tokens."""

from collections.abc import Sequence

POOL_COMPONENT = "PoolComponent"
"""This is the kind of batchyard's `Pool` component. The kind `Pool` is azure-native's Batch pool inside it."""
_COMPONENT = "batchyard:index:"
_DYNAMIC = "pulumi-python:dynamic/batchyard:"
_AZURE_TYPES_REPORTED = {
    "azure-native:authorization:ManagementLockByScope",
    "azure-native:authorization:RoleAssignment",
    "azure-native:batch:BatchAccount",
    "azure-native:batch:Pool",
    "azure-native:compute:Disk",
    "azure-native:compute:VirtualMachine",
    "azure-native:compute:VirtualMachineRunCommandByVirtualMachine",
    "azure-native:consumption:Budget",
    "azure-native:keyvault:Secret",
    "azure-native:keyvault:Vault",
    "azure-native:managedidentity:UserAssignedIdentity",
    "azure-native:monitor:ActionGroup",
    "azure-native:monitor:MetricAlert",
    "azure-native:monitor:ScheduledQueryRule",
    "azure-native:network:NetworkSecurityGroup",
    "azure-native:operationalinsights:Workspace",
    "azure-native:resources:ResourceGroup",
    "azure-native:storage:BlobContainer",
    "azure-native:storage:FileShare",
    "azure-native:storage:ManagementPolicy",
    "azure-native:storage:StorageAccount",
}
"""These are the types of azure-native whose inputs the report may read. Any other has no kind."""


def is_foreign(types: Sequence[str]) -> bool:
    """Says whether a resource is neither batchyard's nor Pulumi's own.

    `types` has the type tokens of its ancestors, outermost first, and then its own.
    """
    *parents, token = types
    if token.startswith(("batchyard:", "pulumi:", _DYNAMIC)):
        return False
    parent = parents[-1] if parents else ""
    # batchyard declares VMs and disks only for Slurm, so one under any other component is the user's.
    if token.startswith("azure-native:compute:"):
        return parent != f"{_COMPONENT}SlurmCluster"
    return not (token.startswith("azure-native:") and parent.startswith(_COMPONENT))


def is_pools_identity(types: Sequence[str]) -> bool:
    """Says whether a resource is the identity of a pool. `types` is as in `is_foreign`."""
    if kind_of(types) != "UserAssignedIdentity":
        return False
    # The identity of an existing pool is the only one that is declared directly under the resource group.
    return types[-2] in (f"{_COMPONENT}Pool", f"{_COMPONENT}ResourceGroup")


def kind_of(types: Sequence[str]) -> str:
    """Returns a resource's kind: the short name, such as `PoolReady`, by which the report looks for its type.

    The kind is empty if the report does not read the resource's inputs. `types` is as in `is_foreign`.
    """
    token = types[-1]
    if token == f"{_COMPONENT}Pool":
        return POOL_COMPONENT
    if token.startswith(_DYNAMIC) or (token in _AZURE_TYPES_REPORTED and not is_foreign(types)):
        return token.rpartition(":")[2]
    return ""
