"""These functions act out Batch accounts in user-subscription mode, whose nodes are the subscription's own VMs."""

import json

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.offers import compute_limit, used_cores
from batchyard.sandbox.arm.types import is_user_subscription
from batchyard.sandbox.built_in_roles import ROLES
from batchyard.sandbox.roles import is_allowed
from batchyard.sandbox.settings import SIGN_IN_FILE
from batchyard.sandbox.world import Json, Resource, World

_ORCHESTRATION = ROLES["Azure Batch Service Orchestration Role"].id
_VAULT_SWITCHES = ("enabledForDeployment", "enabledForTemplateDeployment", "enabledForDiskEncryption")


def check_mode(world: World, resource_id: str, inputs: Json) -> None:
    """Raises if an account's allocation mode changes, or if it lacks what user-subscription mode needs."""
    old = world.find(resource_id)
    if old and is_user_subscription(old.inputs) != is_user_subscription(inputs):
        raise ArmError("PropertyCannotBeUpdated", "An account's pool allocation mode cannot change.")
    if not is_user_subscription(inputs):
        return
    if "keyVaultReference" not in inputs:
        raise ArmError("MissingRequiredProperty", "An account in user-subscription mode needs keyVaultReference.")
    if "SharedKey" in inputs.get("allowedAuthenticationModes", []):
        raise ArmError("InvalidPropertyValue", "An account in user-subscription mode has no shared keys.")
    vault = world.find(inputs["keyVaultReference"]["id"])
    if vault is None:
        # The vault was not made in the sandbox, so its settings are unknown and are taken to be right.
        return
    if inputs["keyVaultReference"]["url"].partition(".")[0] != f"https://{vault.name}":
        raise ArmError("InvalidKeyVaultReference", "The URL is not that of the vault.")
    if not all(vault.inputs["properties"].get(switch) for switch in _VAULT_SWITCHES):
        raise ArmError("InvalidKeyVaultReference", "The vault is not enabled for deployments and disk encryption.")
    if not batch_principals(world, inputs):
        raise ArmError("InvalidKeyVaultReference", "Batch may not manage the vault's secrets.")


def batch_principals(world: World, account_inputs: Json) -> set[str]:
    """Returns the object ids that may be the Batch service's.

    That id differs by tenant, so the sandbox takes anyone who may manage the secrets of the account's vault for Batch.
    """
    vault_id = account_inputs["keyVaultReference"]["id"]
    holders = {each.inputs["principalId"] for each in world.of_type("authorization:RoleAssignment")}
    return {holder for holder in holders if is_allowed(world, holder, "secrets/delete", vault_id)}


def _subscription_of(resource_id: str) -> str:
    """Returns the `/subscriptions/ID` with which a resource's id starts."""
    return "/".join(resource_id.split("/")[:3])


def standing_assignments(world: World, scope: str) -> list[Json]:
    """Returns the role that Batch has on a scope's subscription from outside any stack, as Azure lists it."""
    # The sandbox notes in this file which object id the stack's config gives for the Batch service, if any.
    file = world.directory / SIGN_IN_FILE
    principal = json.loads(file.read_text()).get("batch") if file.exists() else None
    if principal is None or not world.faults.subscription.batch_has_role:
        return []
    subscription = _subscription_of(scope)
    authorization = f"{subscription}/providers/Microsoft.Authorization"
    properties = {
        "principalId": principal,
        "principalType": "ServicePrincipal",
        "roleDefinitionId": f"{authorization}/roleDefinitions/{_ORCHESTRATION}",
        "scope": subscription,
    }
    return [{"id": f"{authorization}/roleAssignments/{principal}", "name": principal, "properties": properties}]


class SubscriptionNodes:
    """Says which nodes the subscription lets an account in user-subscription mode have."""

    def __init__(self, world: World, account: Resource) -> None:
        self._world = world
        self._account = account

    def refusal(self, image: Json) -> str | None:
        """Says why Batch can make no VM of this image, if it cannot."""
        world = self._world
        # Batch has its role from outside any stack, unless a fault takes that away. A stack must then assign it. That
        # can be checked only with a vault from the sandbox, since Batch's object id is inferred from the vault's roles.
        if world.find(self._account.inputs["keyVaultReference"]["id"]) and not world.faults.subscription.batch_has_role:
            subscription = _subscription_of(self._account.id)
            principals = batch_principals(world, self._account.inputs)
            if not any(is_allowed(world, principal, "scaleSets/write", subscription) for principal in principals):
                return "Batch is not authorized to create scale sets in the subscription."
        image_name = ":".join(image.get(key, "") for key in ("publisher", "offer", "sku")).lower()
        if world.faults.subscription.image_terms.get(image_name) == "pending":
            return "Allocation failed due to marketplace purchase eligibility check."
        return None

    def free_cores(self, quota: str) -> int:
        """Returns what is left in the account's region of one of the subscription's quotas, such as `cores`."""
        return compute_limit(self._world, quota) - used_cores(self._world, self._account.region)[quota.lower()]
