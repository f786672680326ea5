"""The inputs that encrypt an account with a customer-managed key, and the role that is needed to use the key."""

from batchyard.plan.access.roles import Role
from batchyard.plan.clouds import Cloud
from batchyard.plan.pool.grants import Grant
from batchyard.plan.wire import Body
from batchyard.spec.encryption import VaultKey, vault_key

# Azure keeps an account's key if an update leaves it out. So these tell an account to go back to Microsoft's key.
BATCH_WITHOUT_KEY = {"encryption": {"keySource": "Microsoft.Batch"}}
STORAGE_WITHOUT_KEY = {"encryption": {"keySource": "Microsoft.Storage"}}


def _vault_url(key: VaultKey, cloud: Cloud) -> str:
    return f"https://{key.vault}.{key.suffix or cloud.vault_suffix}"


def batch_encryption(key: VaultKey, cloud: Cloud) -> Body:
    # The version is empty if Batch is to follow the key's newest one. The URL then ends with the key's name.
    url = f"{_vault_url(key, cloud)}/keys/{key.name}/{key.version}".rstrip("/")
    return {"encryption": {"keySource": "Microsoft.KeyVault", "keyVaultProperties": {"keyIdentifier": url}}}


def storage_encryption(key: VaultKey, cloud: Cloud, identity_id: object) -> Body:
    """`identity_id` names the identity as which Storage uses the key. It may be a Pulumi output, and not yet text."""
    # An empty version has Storage follow the key's newest one.
    key_properties = {"keyVaultUri": _vault_url(key, cloud), "keyName": key.name, "keyVersion": key.version}
    return {
        "identity": {"type": "UserAssigned", "userAssignedIdentities": [identity_id]},
        "encryption": {
            # Storage spells this with a small v, and Batch with a capital one.
            "keySource": "Microsoft.Keyvault",
            "keyVaultProperties": key_properties,
            "encryptionIdentity": {"encryptionUserAssignedIdentity": identity_id},
        },
    }


def key_grants(encryption_key: str | None) -> list[Grant]:
    """Returns the role that an identity needs on the key.

    A role is assigned at a resource id, so there is none for a key that the config gives by its URL.
    """
    key = vault_key(encryption_key)
    if key is None or key.scope is None:
        return []
    return [Grant(Role.KEY_USER, key.scope, "Azure encrypts the account with this key.")]
