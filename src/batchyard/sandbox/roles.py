"""These functions check roles on the data planes, where a principal has only what has been assigned to it."""

import time

from batchyard.sandbox.world import Json, Resource, World, is_within

_BATCH_READ = frozenset({"pools/read", "jobs/read"})
PERMISSIONS = {
    "29fe4964-1e60-436b-bd3a-77fd4c178b3c": _BATCH_READ | {"pools/write", "jobs/write"},  # Batch Account Contributor
    "6aaa78f1-f7de-44ca-8722-c64a23943cae": _BATCH_READ | {"pools/write", "jobs/write"},  # Batch Data Contributor
    "48e5e92e-a480-4e71-aa9c-2778f4c13781": _BATCH_READ | {"jobs/write"},  # Batch Job Submitter
    "11076f67-66f6-4be0-8f6b-f0609fd05cc9": _BATCH_READ,  # Batch Account Reader
    "a35466a1-cfd6-450a-b35e-683fcdf30363": frozenset({"scaleSets/write"}),  # Batch Service Orchestration Role
    "ba92f5b4-2d11-453d-a403-e96b0029c9fe": frozenset({"blobs/read", "blobs/write"}),  # Storage Blob Data Contributor
    "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1": frozenset({"blobs/read"}),  # Storage Blob Data Reader
    "7f951dda-4ed3-4680-a7ca-43fe172d538d": frozenset({"images/pull"}),  # AcrPull
    "b93aa761-3e63-49ed-ac28-beffa264f7ac": frozenset({"images/pull"}),  # Container Registry Repository Reader
    "b86a8fe4-44ce-4948-aee5-eccb2c155cd7": frozenset({"secrets/read", "secrets/delete"}),  # Key Vault Secrets Officer
    "4633458b-17de-408a-b874-0445c86b69e6": frozenset({"secrets/read"}),  # Key Vault Secrets User
    "e147488a-f6f5-4113-8e2d-b22465e65bf6": frozenset({"keys/wrap"}),  # Key Vault Crypto Service Encryption User
}
"""These are the permissions of each role, by its id. Their names are the sandbox's own, and coarser than Azure's.

The sandbox refuses to assign any other role, so the role of every assignment is here.
"""


def role_id_of(assignment_inputs: Json) -> str:
    return str(assignment_inputs["roleDefinitionId"]).rpartition("/")[2]


def assignments_of(world: World, principal: str) -> list[Resource]:
    """Returns the assignments of a principal, and of the groups that it is in."""
    groups = world.faults.subscription.groups
    holders = {principal.lower(), *(group for group, members in groups.items() if principal.lower() in members)}
    assignments = world.of_type("authorization:RoleAssignment")
    return [assignment for assignment in assignments if assignment.inputs["principalId"].lower() in holders]


def is_in_effect(world: World, assignment: Resource, resource_id: str) -> bool:
    """Tells whether a role assignment works for a resource yet.

    An assignment works for all that lies within its scope, but only after the delay that the fault script sets.
    """
    has_delay_passed = assignment.created <= time.time() - world.faults.role_delay_seconds
    return has_delay_passed and is_within(resource_id, assignment.inputs["scope"])


def is_allowed(world: World, principal: str, permission: str, resource_id: str) -> bool:
    for assignment in assignments_of(world, principal):
        if is_in_effect(world, assignment, resource_id) and permission in PERMISSIONS[role_id_of(assignment.inputs)]:
            return True
    return False


def identity_may(world: World, identity_reference: Json, permission: str, resource_id: str) -> bool:
    """Tells whether a managed identity has a permission on a resource.

    There is one exception to the rule that a principal has only its assigned roles. An identity from outside the
    sandbox enters the world only when a program reads it, or `sandbox grant` gives it a role. Until then it has no
    principal id to which a role could be assigned, so its owner is taken to have given it the roles that it needs.
    """
    identity = world.find(identity_reference["resourceId"])
    return identity is None or is_allowed(world, identity.outputs["principalId"], permission, resource_id)
