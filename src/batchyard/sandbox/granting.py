"""Takes the roles that `batchyard roles --json` lists, and assigns them in the sandbox."""

from collections.abc import Iterator

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from batchyard.errors import BatchyardError
from batchyard.sandbox.project import Sandbox
from batchyard.sandbox.settings import SUBSCRIPTION_ID
from batchyard.spec.encryption import vault_key


class _ListedRole(BaseModel):
    principal: str
    role: str
    role_id: str = Field(alias="roleId")
    scope: str


def grant_listed(sandbox: Sandbox, text: str) -> Iterator[str]:
    """Assigns the roles that the JSON text lists, and yields a line about what became of each."""
    try:
        roles = TypeAdapter(list[_ListedRole]).validate_json(text)
    except ValidationError:
        raise BatchyardError("This is not a list of roles. Make it with `batchyard roles --json`.") from None
    if not sandbox.is_running:
        raise BatchyardError("The sandbox is not running. Start it with `batchyard sandbox up`.")
    for role in roles:
        scope = _scope_of(role)
        # The list has a description in angle brackets in place of an id that is not known yet.
        if role.principal.startswith("<") or not scope.startswith("/subscriptions/"):
            yield f"Left until a deploy has made it: {role.role} for {role.principal} on {role.scope}"
        else:
            sandbox.server.call("grant", {"principal": role.principal, "roleId": role.role_id, "scope": scope})
            yield f"Assigned: {role.role} for {role.principal} on {role.scope}"


def _scope_of(role: _ListedRole) -> str:
    """Returns the role's scope, with a made-up resource id in place of a key's URL.

    The URL does not say which resource group the vault is in, and in the sandbox any will do.
    """
    key = vault_key(role.scope)
    # A key has a `scope` only if it was given by its resource id, which needs no change.
    if key is None or key.scope:
        return role.scope
    vaults = f"/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/outside/providers/Microsoft.KeyVault/vaults"
    return f"{vaults}/{key.vault}/keys/{key.name}"
