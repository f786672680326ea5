"""The config of the names that a company gives to resources."""

from typing import Annotated

from pydantic import Discriminator, Tag

from batchyard.spec.base import Model
from batchyard.spec.values import Text, scalar_or_map

# This is one name for all the resources of a kind, which may hold `{name}`, or a map with a name for each.
# The tags are the values that `scalar_or_map` returns, so pydantic reports errors only for the form that was written.
PatternOrNames = Annotated[
    Annotated[Text, Tag("<scalar>")] | Annotated[dict[Text, Text], Tag("<map>")], Discriminator(scalar_or_map)
]


class NamesSpec(Model):
    """Each value is a name, in which `{name}` stands for batchyard's own word for the resource, such as `pool-cpu`.

    Where a stack can have several resources of a kind, the value can also be a map from those words to names. Its
    entry `default` is for the rest.
    """

    account: Text | None = None
    """This names the Batch account."""
    storage: Text | None = None
    """This names the storage account of your containers."""
    auto_storage: Text | None = None
    """This names the storage account of application packages and uploaded files."""
    smb_storage: Text | None = None
    """This names the storage account of the SMB shares."""
    nfs_storage: Text | None = None
    """This names the storage account of the NFS shares."""
    identity: PatternOrNames | None = None
    """This names the managed identities, such as `batch-service`, `batch-node-reader` and `pool-cpu`."""
    network: Text | None = None
    """This names the virtual network."""
    nat_gateway: Text | None = None
    """This names the NAT gateway."""
    public_ip: PatternOrNames | None = None
    """This names the public addresses, such as `network-egress` and `slurm-login1`."""
    security_group: PatternOrNames | None = None
    """This names the network security groups, such as `network-nodes` and `slurm-login`."""
    private_endpoint: PatternOrNames | None = None
    """This names the private endpoints, such as `storage-blob` and `batch-nodemanagement`."""
    vault: PatternOrNames | None = None
    """This names the Key Vaults, which are `batch`, `certificates` and `slurm`."""
    virtual_machine: PatternOrNames | None = None
    """This names Slurm's VMs, such as `slurm-controller1` and `slurm-login1`."""
    network_interface: PatternOrNames | None = None
    """This names the network interfaces of Slurm's VMs, which have the same words as the VMs."""
    availability_set: PatternOrNames | None = None
    """This names Slurm's availability sets, `slurm-controller` and `slurm-login`."""
    disk: Text | None = None
    """This names the disk with Slurm's state."""
    workspace: Text | None = None
    """This names the Log Analytics workspace."""
    action_group: Text | None = None
    """This names the action group."""
    alert: PatternOrNames | None = None
    """This names the alert rules, such as `monitoring-unusable-nodes`."""
    budget: Text | None = None
    """This names the budget. It must have `{name}`, since a changed budget is a new one beside the old."""
