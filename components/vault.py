"""A Key Vault of the stack's own."""

import pulumi

from batchyard import dynamic
from batchyard.components.account import Account
from batchyard.components.network import Network
from batchyard.components.resource_group import ResourceGroup
from batchyard.components.vault_resource import create_vault, unused_name
from batchyard.plan.access.stack_grants import deployers_on_vault
from batchyard.spec.resource_ids import name_of


class Vault:
    """Declares a Key Vault and the secrets in it.

    It is not a resource itself. What it declares are children of `parent`.
    """

    def __init__(
        self, name: str, group: ResourceGroup, account: Account, network: Network | None, parent: pulumi.Resource
    ) -> None:
        self._label = name
        self._group = group
        self._parent = parent
        self._access_timeout = account.spec.access_timeout
        self._vault = create_vault(name, group, parent)
        self.prerequisites = network.connect("vault", name, self._vault.id, parent) if network else []
        """The private endpoint and its DNS, if the vault has one. Whatever reads a secret must wait for them."""
        # The deployers need this role on the vault to delete and recover its secrets.
        self._grants = account.principals.grant_deployers(name, deployers_on_vault(name).role, self._vault.id, parent)

    def store(
        self, key: str, value: pulumi.Input[str], content_type: str = "text/plain"
    ) -> tuple[pulumi.Output[str], pulumi.Output[str]]:
        """Declares a secret whose name starts with `key`. Returns its id, and its URL without a version."""
        name = f"{self._label}.{key}"
        secret = dynamic.VaultSecret(
            name,
            vault_id=self._vault.id,
            location=self._group.location,
            secret_name=unused_name(name, key, self._parent),
            value=value,
            content_type=content_type,
            access_seconds=self._access_timeout.total_seconds(),
            # A secret takes fewer tags than other resources.
            tags=self._group.few_tags,
            opts=pulumi.ResourceOptions(parent=self._parent, depends_on=self._grants),
        )
        # The names come from the ids, which a preview knows even while the resources are being updated.
        host = pulumi.Output.concat(self._vault.id.apply(name_of), f".{self._group.cloud.vault_suffix}")
        return secret.id, pulumi.Output.concat("https://", host, "/secrets/", secret.id.apply(name_of))
