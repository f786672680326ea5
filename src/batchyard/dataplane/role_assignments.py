"""Finds out whether a principal has a role, and makes and removes role assignments. Every step is safe to repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.transport.reader import all_items
from batchyard.dataplane.transport.service import Refused, Service, ServiceError, Unreachable, ignoring
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.access.needed_role import ASSIGNMENTS, NeededRole
from batchyard.plan.access.role_rights import stand_in_for
from batchyard.plan.access.roles import Role
from batchyard.plan.wire import Body, compact
from batchyard.spec.resource_ids import name_of
from batchyard.spec.times import format_duration


@dataclass(frozen=True)
class Verdict:
    """The needed roles that a look at Azure did not find."""

    missing: list[NeededRole]
    """Azure answered, and shows no assignment of these."""
    unverified: list[NeededRole]
    """Azure gave no answer about these, as when the caller may not read role assignments."""


class RoleAssignments(Service):
    """A client of Resource Manager's role assignments.

    A `Service` can repeat a refused request while it waits for the caller's own role. Make this one with a zero timeout
    for that, since `require` does its own waiting for roles.
    """

    api_version = "2022-04-01"

    def missing_role(self, error: ServiceError, method: str) -> str:
        """Returns the advice that `Service` adds to its error when the caller is refused."""
        return "If someone else assigns the roles, set batchyard:roleAssignments to external."

    def look_for(self, roles: Sequence[NeededRole]) -> Verdict:
        answers = list(zip(roles, in_order(self.is_held, roles), strict=True))
        return Verdict(
            missing=[role for role, is_held in answers if is_held is False],
            unverified=[role for role, is_held in answers if is_held is None],
        )

    def require(self, roles: Sequence[NeededRole], timeout: timedelta, fix: str) -> list[NeededRole]:
        """Waits until Azure shows the roles, and raises with those that it lacks at the deadline.

        It returns the roles that cannot be verified. What uses one of those fails later, if it is indeed missing.

        :param fix: Ends the error, and says how to have the roles assigned.
        """
        unverified = []
        for _ in polls(timeout):
            verdict = self.look_for(roles)
            unverified += verdict.unverified
            roles = verdict.missing
            if not roles:
                return unverified
            self.progress(f"waiting up to {format_duration(timeout)} for roles to be assigned:\n{as_list(roles)}")
        if [needed.role for needed in roles] == [Role.BATCH_ORCHESTRATION]:
            # No stack assigns this role, even one that assigns all its others. So the advice names only its command:
            # if someone assigned the others by hand too, the stack would fail on finding them assigned already.
            fix = f"Check account.batchServiceObjectId, and ask an owner of the subscription to run: {roles[0].command}"
        raise BatchyardError(f"These roles are not assigned:\n{as_list(roles)}\n{fix}")

    def is_held(self, needed: NeededRole) -> bool | None:
        """Tells whether the principal has the role, or others that allow as much, at the scope or above it.

        Returns None if Azure does not say.
        """
        try:
            return self._is_held(needed)
        except (Refused, Unreachable):
            return None
        except ServiceError as error:
            # Nothing can be assigned on a scope that does not exist.
            return False if error.status == HTTPStatus.NOT_FOUND else None

    def _is_held(self, needed: NeededRole) -> bool:
        at_scope = self._list(needed.scope, "atScope()")
        direct = [each for each in at_scope if each["principalId"].lower() == needed.principal_id.lower()]
        if self._allow_enough(direct, needed):
            return True
        # The principal's groups are asked about only if the roles of all groups together would be enough. A
        # `ForeignGroup` counts as a group, and so does a principal whose type Azure does not give.
        of_groups = [each for each in at_scope if each.get("principalType", "Group").endswith("Group")]
        if not of_groups or not self._allow_enough([*direct, *of_groups], needed):
            return False
        # Only this filter follows groups. Azure does not take it for a principal that is itself a group.
        through_groups = self._list(needed.scope, f"atScope() and assignedTo('{needed.principal_id}')")
        return self._allow_enough(through_groups, needed)

    def _allow_enough(self, assignments: list[Body], needed: NeededRole) -> bool:
        """Tells whether the assignments include the needed role, or together allow what it is needed for."""
        definitions = {name_of(each["roleDefinitionId"]).lower() for each in assignments}
        if needed.role.value in definitions:
            return True
        permissions = []
        for definition in sorted(definitions):
            # A definition's own id is in the subscription, where the caller may have no role. So it is read under the
            # scope instead.
            path = f"{needed.scope}/providers/Microsoft.Authorization/roleDefinitions/{definition}"
            permissions += self.send("GET", path).json()["properties"]["permissions"]
        return stand_in_for(needed.role, permissions)

    def _list(self, scope: str, condition: str) -> list[Body]:
        assignments = all_items(self, f"{scope}/{ASSIGNMENTS}", {"$filter": condition})
        return [assignment["properties"] for assignment in assignments]

    def exists(self, assignment_id: str) -> bool:
        try:
            self.send("GET", assignment_id)
        except ServiceError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return False
        return True

    def assign(self, assignment_id: str, needed: NeededRole) -> None:
        """Assigns a role. It is no error if someone else has, even for a caller who may not assign roles."""
        properties = {
            "principalId": needed.principal_id,
            "roleDefinitionId": needed.role.definition_id(needed.scope),
            # Stating the type skips a directory look-up, which fails for an identity made moments ago.
            "principalType": "ServicePrincipal" if needed.identity_id else None,
        }
        try:
            with ignoring("RoleAssignmentExists"):
                self.send("PUT", assignment_id, {"properties": compact(properties)})
        except Refused as refusal:
            if not self.is_held(needed):
                raise BatchyardError(f"You may not assign a role: {needed}.\n{refusal}") from None

    def remove(self, assignment_id: str) -> None:
        """Removes an assignment. It looks first, so the caller needs no right to remove one that was never made."""
        if self.exists(assignment_id):
            self.send("DELETE", assignment_id)


def as_list(roles: Sequence[NeededRole]) -> str:
    """Returns the roles as a list for a message, with one on each line."""
    return "\n".join(sorted({f"- {role}" for role in roles}))
