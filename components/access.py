"""Roles for the people and pipelines that an account's spec names."""

from collections.abc import Mapping
from functools import cached_property

import pulumi

from batchyard.components.identity import assign_role
from batchyard.components.resource_group import ResourceGroup
from batchyard.dynamic import FirstName
from batchyard.plan.access.roles import Role
from batchyard.spec import AccountSpec
from batchyard.spec.account import PrincipalSpec


class Principals:
    """Assigns roles to an account's deployers, readers and submitters.

    Azure refuses a second assignment of a role to a principal, and Pulumi creates before it deletes. So an assignment
    is named after its principal and not after its key in the config, which could be renamed.

    If the config lists no deployers, the roles go to whoever deployed first. When that principal is listed later, or
    the list is removed, an alias passes each assignment on.
    """

    def __init__(self, spec: AccountSpec, group: ResourceGroup, account: pulumi.Resource) -> None:
        self._spec = spec
        self._account = account
        self._group = group
        self._caller = group.caller.object_id
        self._first_deployer: pulumi.Output[str] | None = None
        """The principal of the first role that `grant_deployers` assigns, when the config lists no deployers."""
        self._granted_to_deployers: set[str] = set()
        """The roles that the deployers have, as `NAME.ROLE`. A submitter who also deploys must not get one again."""

    @cached_property
    def deployer_ids(self) -> pulumi.Output[list[str]]:
        """These are the deployers' object ids. They are known in a preview too, so a role can be named after one."""
        if self._spec.deployers:
            return pulumi.Output.from_input(sorted({entry.principal_id for entry in self._spec.deployers.values()}))
        first_deployer = known_or(self._first_deployer, self._caller)
        if self._spec.existing:
            # Such an account may have no assignment that records who deployed first.
            record = FirstName("first-deployer", first_deployer, pulumi.ResourceOptions(parent=self._account))
            first_deployer = known_or(record.id, first_deployer)
        return first_deployer.apply(lambda principal: [principal.lower()])

    def grant_deployers(
        self, name: str, role: Role, scope: pulumi.Input[str], parent: pulumi.Resource
    ) -> list[pulumi.Resource]:
        """Gives a role to the deployers, and returns the assignments. `name` starts their logical names.

        Call it before `grant_submitters` with the same name and role, so that nobody gets the role twice.
        """
        prefix = f"{name}.{role.slug}"
        self._granted_to_deployers.add(prefix)
        if self._spec.deployers:
            # Who deployed first is not known here, so the caller is taken for that principal.
            return self._grant(prefix, self._spec.deployers, role, scope, parent, first_deployer=self._caller)
        return [self._grant_first_deployer(prefix, role, scope, parent)]

    def grant_readers(self, name: str, role: Role, scope: pulumi.Input[str], parent: pulumi.Resource) -> None:
        self._grant(f"{name}.{role.slug}", self._spec.readers, role, scope, parent)

    def grant_submitters(self, name: str, role: Role, scope: pulumi.Input[str], parent: pulumi.Resource) -> None:
        """Gives a role to the submitters that are not pools.

        A pool that is a submitter assigns its own roles, so that they follow its rename and outlive its nodes.
        """
        prefix = f"{name}.{role.slug}"
        submitters = self._spec.outside_submitters
        if prefix in self._granted_to_deployers:
            submitters = self._submitters_who_do_not_deploy()
        self._grant(prefix, submitters, role, scope, parent)

    def _submitters_who_do_not_deploy(self) -> dict[str, PrincipalSpec]:
        submitters = self._spec.outside_submitters
        deployers = self._spec.deployers
        # With no deployers listed, the caller may hold the role as the first deployer, and would get it twice.
        if not deployers and any(submitter.principal_id == self._caller for submitter in submitters.values()):
            raise pulumi.RunError("You deploy, and are among account.submitters. List yourself in account.deployers.")
        return {key: submitter for key, submitter in submitters.items() if submitter not in deployers.values()}

    def _grant_first_deployer(
        self, prefix: str, role: Role, scope: pulumi.Input[str], parent: pulumi.Resource
    ) -> pulumi.Resource:
        name = f"{prefix}.first-deployer"
        # The alias takes over the assignment that the caller had while the config listed its deployers.
        options = pulumi.ResourceOptions(parent=parent, aliases=[pulumi.Alias(name=f"{prefix}.{self._caller}")])
        if self._first_deployer is not None:
            return assign_role(name, role, scope, self._first_deployer, self._group, options)
        # The first assignment ignores later callers, and so is the record of who deployed first.
        options = options.merge(pulumi.ResourceOptions(ignore_changes=["principalId"]))
        assignment = assign_role(name, role, scope, self._caller, self._group, options)
        self._first_deployer = assignment.principal_id
        return assignment

    def _grant(
        self,
        prefix: str,
        entries: Mapping[str, PrincipalSpec],
        role: Role,
        scope: pulumi.Input[str],
        parent: pulumi.Resource,
        first_deployer: str | None = None,
    ) -> list[pulumi.Resource]:
        """Assigns a role to each of the principals, and returns the assignments.

        `first_deployer` is the principal that takes over the first deployer's assignment, if it is listed.
        """
        grants: list[pulumi.Resource] = []
        for principal in sorted({entry.principal_id for entry in entries.values()}):
            aliases = [pulumi.Alias(name=f"{prefix}.first-deployer")] if principal == first_deployer else []
            options = pulumi.ResourceOptions(parent=parent, aliases=aliases)
            grants.append(assign_role(f"{prefix}.{principal}", role, scope, principal, self._group, options))
        return grants


def known_or(value: pulumi.Output[str] | None, fallback: pulumi.Input[str]) -> pulumi.Output[str]:
    """Returns the value that a resource has recorded, or the fallback if there is none or it is unknown.

    It is unknown in the preview of a resource that is yet to be made. Callers pass as the fallback what that resource
    will record, so the result is known in a preview too.
    """

    def choose(known: object) -> pulumi.Input[str]:
        return known if isinstance(known, str) and known else fallback

    return pulumi.Output.from_input(value).apply(choose, run_with_unknowns=True)
