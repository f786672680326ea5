"""Declares a Key Vault under a name that no deleted one holds."""

from collections.abc import Sequence

import pulumi

from batchyard import dynamic
from batchyard.components.resource_group import ResourceGroup, keeping_name

# A vault's name has at most 24 characters, of which `kv`, a hyphen and the eight random digits take 11.
_LONGEST_STEM = 13


def create_vault(
    name: str,
    group: ResourceGroup,
    parent: pulumi.Resource,
    *,
    is_for_nodes: bool = False,
    depends_on: Sequence[pulumi.Resource] = (),
) -> dynamic.Vault:
    """Declares a vault in the resource group.

    :param is_for_nodes: Azure may read the vault when it deploys VMs.
    """
    # A vault's name must be unique in all of Azure, like an account's, so it starts as an account's would.
    stem = f"kv{group.names.account(name)[:_LONGEST_STEM]}"
    return dynamic.Vault(
        name,
        subscription_id=group.caller.subscription_id,
        vault_name=unused_name(name, stem, parent),
        tenant_id=group.caller.tenant_id,
        is_for_nodes=is_for_nodes,
        **group.placement,
        opts=keeping_name(parent, "vaultName", depends_on=list(depends_on)),
    )


def unused_name(name: str, stem: str, parent: pulumi.Resource) -> pulumi.Output[str]:
    """Returns the stem with a random suffix, since the name of a deleted vault or secret stays taken in Azure.

    The suffix is a resource with the logical name `name`, so it stays the same from one deploy to the next.
    """
    suffix = dynamic.Nonce(name, pulumi.ResourceOptions(parent=parent))
    return pulumi.Output.concat(stem, "-", suffix.id)
