"""Managed identities and role assignments."""

from collections.abc import Sequence
from typing import Any

import pulumi
from pulumi_azure_native import authorization, managedidentity

from batchyard import dynamic
from batchyard.components.resource_group import ResourceGroup, keeping_name
from batchyard.components.role_ledger import Assignment
from batchyard.dynamic.role_assignment import Duty
from batchyard.plan.access.roles import Role
from batchyard.plan.names import identity_mark


def create_identity(
    name: str, group: ResourceGroup, parent: pulumi.Resource, aliases: Sequence[pulumi.Alias] = ()
) -> managedidentity.UserAssignedIdentity:
    return managedidentity.UserAssignedIdentity(
        name,
        resource_name_=group.names.local(name),
        **group.placement,
        opts=keeping_name(parent, "resourceName", aliases=list(aliases)),
    )


def identity_for(
    name: str, existing: str | None, group: ResourceGroup, parent: pulumi.Resource, aliases: Sequence[pulumi.Alias] = ()
) -> managedidentity.UserAssignedIdentity:
    """Reads the identity whose id is `existing`, or else makes one."""
    if existing is None:
        return create_identity(name, group, parent, aliases)
    options = pulumi.ResourceOptions(parent=parent)
    identity = managedidentity.UserAssignedIdentity.get(f"{name}.existing", existing, options)
    # Under an older Pulumi, a preview does not know the id of what it reads, and would show its users as changed.
    # So the known id is put in its place, by way of the URN, which keeps those users dependent on the identity.
    vars(identity)["id"] = identity.urn.apply(lambda _: existing)
    group.roles.existing_identities[identity] = identity_mark(existing)
    return identity


def assign_role(
    name: str,
    role: Role,
    scope: pulumi.Input[str],
    principal: pulumi.Input[str] | managedidentity.UserAssignedIdentity,
    group: ResourceGroup,
    opts: pulumi.ResourceOptions,
    *,
    is_needed_to_create: bool = False,
) -> Assignment:
    """Gives a principal a role, or requires that someone else has. `plan.access.assignments` must list it too.

    :param is_needed_to_create: Azure refuses to make something without this role, so its check cannot wait until all
        the scopes of the stack's other roles exist.
    """
    needed: dict[str, Any] = {
        "principalId": principal,
        "roleDefinitionId": _definition_id(role, scope, group),
        "scope": scope,
    }
    # A mark is a short hash of an identity's id, and only an identity that the stack did not make has one. Such an
    # identity may have the role already, which azure-native's resource would fail on. So it gets batchyard's own
    # resource, even if the config has no `roleAssignments` and the `mode` is therefore None.
    mark = None
    if isinstance(principal, managedidentity.UserAssignedIdentity):
        mark = group.roles.existing_identities.get(principal)
        needed |= {"principalId": principal.principal_id, "identityId": principal.id}
    if mark:
        # Another identity needs another assignment, and the old one must outlive the nodes that use it.
        name = f"{name}.{mark}"
    elif group.roles.mode is None:
        return _by_azure_native(name, needed, opts)

    duty: Duty = "assign"
    check = None
    if group.roles.mode == "external":
        if not is_needed_to_create:
            check = group.roles.collect(name, needed)
        # A role that no joint check has taken is verified by its own resource.
        duty = "record" if check else "verify"
    assignment = dynamic.RoleAssignment(
        name,
        needed,
        duty=duty,
        owner=group.names.owner,
        location=group.location,
        access_timeout=group.roles.access_timeout,
        opts=opts,
    )
    if check:
        # The assignment only records the role, and does not wait for it. Resources that need the role take `created_on`
        # as an input, so this makes them wait for the check.
        assignment.created_on = check.checked_at
    return assignment


def _by_azure_native(name: str, needed: dict[str, Any], opts: pulumi.ResourceOptions) -> authorization.RoleAssignment:
    # The SDK turns a plain None into "User", which Azure refuses for any other kind of principal.
    principal_type: pulumi.Input[str | None] = pulumi.Output.from_input(None)
    if "identityId" in needed:
        # Stating the type skips a directory look-up, which fails for an identity made moments ago.
        principal_type = "ServicePrincipal"
    return authorization.RoleAssignment(
        name,
        scope=needed["scope"],
        role_definition_id=needed["roleDefinitionId"],
        principal_id=needed["principalId"],
        principal_type=principal_type,
        opts=opts,
    )


def _definition_id(role: Role, scope: pulumi.Input[str], group: ResourceGroup) -> pulumi.Output[str]:
    """Returns the id of a role's definition, which begins with its scope's subscription.

    It is known even in a preview, so that a report can name it.
    """

    def under(scope_id: object) -> str:
        if isinstance(scope_id, str):
            return role.definition_id(scope_id)
        # A scope is unknown only while this stack has yet to make it, which it will do in its own subscription.
        return role.definition_id(f"/subscriptions/{group.caller.subscription_id}")

    return pulumi.Output.from_input(scope).apply(under, run_with_unknowns=True)
