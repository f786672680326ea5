"""Says which roles a caller of Resource Manager has. `batchyard.sandbox.roles` does the same for the data planes."""

import json

from batchyard.sandbox.built_in_roles import ROLE_NAMES, ROLES, BuiltInRole
from batchyard.sandbox.roles import assignments_of, is_in_effect, role_id_of
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL, SIGN_IN_FILE
from batchyard.sandbox.world import Resource, World


def may(world: World, principal: str, action: str, scope: str) -> bool:
    """Tells whether one of the caller's roles allows the action at the scope, and no deny assignment refuses it."""
    if action.lower() in world.faults.subscription.denied_actions:
        return False
    return any(role.allows(action) for role in roles_at(world, principal, scope))


def roles_at(world: World, principal: str, scope: str) -> list[BuiltInRole]:
    """Returns the roles that the subscription gives a caller, and those that a stack has given it for the scope."""
    principal = principal.lower()
    assignments = assignments_of(world, principal)
    assigned_names = {_role_name(assignment) for assignment in assignments}
    names = _standing_roles(world, principal, scope, assigned_names)
    for assignment in assignments:
        if is_in_effect(world, assignment, scope):
            names.append(_role_name(assignment))
    return [ROLES[name] for name in names if name in ROLES]


def _role_name(assignment: Resource) -> str:
    """Returns the name of the assigned role, which is empty for a role that the sandbox does not know."""
    return ROLE_NAMES.get(role_id_of(assignment.inputs), "")


def _standing_roles(world: World, principal: str, scope: str, assigned_names: set[str]) -> list[str]:
    """Returns the roles that a caller has from outside any stack.

    Unless the fault script lists the caller, they are guessed from what a stack has assigned to it. A caller of whom
    nothing is known is taken for a colleague of the deployer, with the same roles.
    """
    script = world.faults.subscription
    if principal in script.principals:
        return list(script.principals[principal])
    if not _is_the_deployer(world, principal):
        if _is_managed_identity(world, principal):
            return []
        # A stack gives each of its deployers, readers and submitters a Batch role that tells which it is.
        is_listed_as_deployer = "Azure Batch Data Contributor" in assigned_names
        if not is_listed_as_deployer:
            # The manual says to give a stack's readers the role Reader on the subscription, so that they can refresh.
            if "Azure Batch Account Reader" in assigned_names:
                return ["Reader"]
            # This is one of a stack's submitters, which has only what the stack has assigned to it.
            if "Azure Batch Job Submitter" in assigned_names:
                return []
    group_name = scope.lower().partition("/resourcegroups/")[2].partition("/")[0]
    return [*script.roles, *script.group_roles.get(group_name, ())]


def _is_the_deployer(world: World, principal: str) -> bool:
    """Says whether `batchyard sandbox` signs in as this principal when it is not given another."""
    file = world.directory / SIGN_IN_FILE
    configured = json.loads(file.read_text())["principal"] if file.exists() else None
    return principal == (configured or DEFAULT_PRINCIPAL)


def _is_managed_identity(world: World, principal: str) -> bool:
    for identity in world.of_type("managedidentity:UserAssignedIdentity"):
        if principal in (identity.outputs["principalId"], identity.outputs["clientId"]):
            return True
    return False
