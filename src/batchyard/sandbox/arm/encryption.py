"""An account with a customer-managed key works only while its identity can use that key."""

import re

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.roles import PERMISSIONS, assignments_of, is_in_effect, role_id_of
from batchyard.sandbox.world import Json, Resource, World

# A storage account's vault URL may end in a slash, which doubles the one before `keys`. The last part is a version.
_KEY_URL = re.compile(r"https://(?P<vault>[\w-]+)\.[\w.:]+/+keys/(?P<key>[\w-]+)(/\w+)?")


def _has_customer_key(inputs: Json) -> bool:
    return str(inputs.get("encryption", {}).get("keySource")).lower() == "microsoft.keyvault"


def check_encryption(world: World, token: str, inputs: Json, old: Resource | None) -> None:
    """Refuses a Batch or storage account whose customer-managed key Azure would not accept.

    `token` is the resource's type, and `old` is the resource before this update, or None if it is new.
    """
    if token not in ("batch:BatchAccount", "storage:StorageAccount") or not _has_customer_key(inputs):
        return
    key_properties = inputs["encryption"].get("keyVaultProperties", {})
    identities = inputs.get("identity", {}).get("userAssignedIdentities", [])
    if token == "batch:BatchAccount":
        url = key_properties.get("keyIdentifier", "")
        if old and not _has_customer_key(old.inputs):
            raise ArmError("InvalidRequestBody", "Only a new Batch account can be given a customer-managed key.")
    else:
        url = f"{key_properties.get('keyVaultUri')}/keys/{key_properties.get('keyName')}"
        chosen = inputs["encryption"].get("encryptionIdentity", {}).get("encryptionUserAssignedIdentity")
        identities = [identity for identity in identities if identity == chosen]
    key = _KEY_URL.fullmatch(url)
    if not key or not identities:
        raise ArmError(
            "InvalidEncryptionSettings", "A customer-managed key needs its URL and a user-assigned identity."
        )
    if not any(_may_use(world, identity, key["vault"], key["key"]) for identity in identities):
        raise ArmError("KeyVaultAuthenticationFailure", f"The account's identity cannot use the key {url}.")


def _may_use(world: World, identity_id: str, vault: str, key: str) -> bool:
    """Tells whether the identity has a role, on the key or its vault, that lets it use the key.

    The sandbox cannot see what access was given outside it. So an identity that it does not know always may, and one
    from outside needs a role only if a fault lists the vault under `guarded_vaults`.
    """
    identity = world.find(identity_id)
    if identity is None or (identity.is_outside and vault.lower() not in world.faults.subscription.guarded_vaults):
        return True
    for assignment in assignments_of(world, identity.outputs["principalId"]):
        scope = assignment.inputs["scope"]
        covers_key = scope.lower().endswith((f"/vaults/{vault}".lower(), f"/vaults/{vault}/keys/{key}".lower()))
        allows_use = "keys/wrap" in PERMISSIONS[role_id_of(assignment.inputs)]
        if covers_key and allows_use and is_in_effect(world, assignment, scope):
            return True
    return False
