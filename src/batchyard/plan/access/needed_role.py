"""A role assignment whose principal and scope are known by their ids."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from batchyard.plan.access.role_rights import RIGHTS
from batchyard.plan.access.roles import Role
from batchyard.spec.resource_ids import name_of

ASSIGNMENTS = "providers/Microsoft.Authorization/roleAssignments"


@dataclass(frozen=True)
class NeededRole:
    """A role that a principal must have on a scope."""

    principal_id: str
    role: Role
    scope: str
    identity_id: str = ""
    """If the principal is a managed identity, this is its resource id. It is otherwise empty."""

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        """Reads the properties of a role assignment in the state."""
        role = Role(name_of(stored["roleDefinitionId"]))
        return cls(stored["principalId"], role, stored["scope"], stored.get("identityId", ""))

    def __str__(self) -> str:
        who = self.principal_id
        if self.identity_id:
            who = f"the identity {name_of(self.identity_id)} ({self.principal_id})"
        return f"{who} needs {RIGHTS[self.role].title} on {self.scope}"

    @property
    def key(self) -> str:
        """Returns a text that is equal for two assignments if Azure takes them for the same."""
        return f"{self.principal_id} {self.role.value} {self.scope}".lower()

    @property
    def command(self) -> str:
        """Returns the command of the Azure CLI that gives the role to a service principal."""
        return (
            f"az role assignment create --assignee-object-id {self.principal_id} "
            f"--assignee-principal-type ServicePrincipal --role {self.role.value} --scope {self.scope}"
        )

    def assignment_id(self, owner: str) -> str:
        """Returns the id under which a stack assigns this role. It is the same each time, and no other stack's.

        :param owner: This names the stack, as `ORGANISATION/PROJECT/STACK`.
        """
        return f"{self.scope}/{ASSIGNMENTS}/{uuid.uuid5(uuid.NAMESPACE_URL, f'{owner} {self.key}')}"
