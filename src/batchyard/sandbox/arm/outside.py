"""These functions act for a company's platform team, which makes identities and assigns roles outside any stack."""

import time
import uuid

from batchyard.sandbox.arm.errors import ArmError, not_found
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.types import TYPES
from batchyard.sandbox.world import Json, Resource, World

IDENTITY = "managedidentity:UserAssignedIdentity"
"""This is the key of a managed identity's type in `TYPES`."""


def find_identity(world: World, manager: ResourceManager, identity_id: str) -> Resource | None:
    """Returns an identity. One from outside the sandbox is added to the world at first use, without any role."""
    identity = world.find(identity_id)
    if identity is None and manager.exists(identity_id):
        no_inputs: Json = {}
        generated = TYPES[IDENTITY].read_only(world, no_inputs)
        outputs = {**generated, "name": identity_id.rpartition("/")[2]}
        identity = Resource(identity_id, IDENTITY, no_inputs, outputs, time.time(), is_outside=True)
        world.resources[identity_id.lower()] = identity
    return identity


def grant(world: World, manager: ResourceManager, role: Json) -> None:
    """Assigns a role, unless it is assigned already.

    `role` has the keys `roleId`, `scope` and `principal`. The last is an object id or an identity's resource id.
    """
    principal = role["principal"]
    if principal.startswith("/"):
        identity = find_identity(world, manager, principal)
        if identity is None:
            raise not_found(principal)
        principal = identity.outputs["principalId"]
    subscription = role["scope"].split("/")[2]
    definitions = f"/subscriptions/{subscription}/providers/Microsoft.Authorization/roleDefinitions"
    inputs = {
        "scope": role["scope"],
        "principalId": principal,
        "roleDefinitionId": f"{definitions}/{role['roleId']}",
        "roleAssignmentName": str(uuid.uuid4()),
    }
    try:
        manager.create("authorization:RoleAssignment", inputs, subscription)
    except ArmError as error:
        if error.code != "RoleAssignmentExists":
            raise
