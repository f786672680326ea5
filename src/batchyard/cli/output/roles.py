"""Writes a stack's role assignments as rows, and as commands of the Azure CLI."""

import shlex
from collections.abc import Sequence

from batchyard.cli.output.tables import View, column
from batchyard.cli.output.text import one_line
from batchyard.client.roles import ListedRole
from batchyard.spec.encryption import vault_key


def _short_id(resource_id: str) -> str:
    """Shortens a resource id to its last type and name, such as `containers/data`."""
    return "/".join(resource_id.split("/")[-2:])


COLUMNS = [
    column("principal", brief=_short_id),
    column("role"),
    column("scope", brief=_short_id),
    column("why", wraps=True),
]
"""The columns that show the rows of `as_row`. `roleId` has none, and so appears only in JSON."""


def as_row(role: ListedRole) -> View:
    return {
        "principal": role.principal,
        "role": role.role,
        "roleId": role.role_id,
        "scope": role.scope,
        "why": role.why,
    }


def az_script(roles: Sequence[ListedRole]) -> str:
    """Returns a script for a POSIX shell. The command for a role that cannot be assigned yet is a comment in it."""
    paragraphs = []
    for role in roles:
        command = _command(role)
        if not role.can_be_assigned:
            command = f"# After the next deploy: {one_line(command)}"
        paragraphs.append(f"# {role.role}. {one_line(role.why)}\n{command}\n")
    return "\n".join(paragraphs)


def _command(role: ListedRole) -> str:
    principal = shlex.quote(role.principal)
    if role.principal.startswith("/"):
        # This is an identity's resource id, so the script looks up its principal.
        principal = f'"$(az identity show --ids {principal} --query principalId --output tsv)"'
    scope = shlex.quote(role.scope)
    key = vault_key(role.scope)
    if key and key.scope is None:
        # A key's URL lacks its vault's id, so the script looks that up. The two names need no quoting, since they have
        # only letters, digits and dashes.
        scope = f'"$(az keyvault show --name {key.vault} --query id --output tsv)/keys/{key.name}"'
    options = ["--role", role.role_id]
    if role.is_for_identity:
        # Stating the type skips a directory look-up, which fails for an identity made moments ago.
        options = ["--assignee-principal-type", "ServicePrincipal", *options]
    return f"az role assignment create --assignee-object-id {principal} {shlex.join(options)} --scope {scope}"
