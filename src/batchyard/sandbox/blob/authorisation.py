"""These functions find out who sends a request, and refuse it as Azure would: by network, sign-in and then role."""

from dataclasses import dataclass

from aiohttp import web

from batchyard.sandbox.arm.callers import may
from batchyard.sandbox.blob.call import Call, Caller
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.storage.access import CREATE, WRITE, BlobUse, require_role, require_sas_permission
from batchyard.sandbox.storage.accounts import account_id, container_id, is_reachable
from batchyard.sandbox.storage.addresses import BlobAddress
from batchyard.sandbox.storage.errors import StorageError, permission_mismatch
from batchyard.sandbox.storage.sas import Sas, account_key_refusal, verified_sas
from batchyard.sandbox.world import World

_SCOPE_OF_ALL_ACCOUNTS = "https://storage.azure.com/.default"
_FIRST_VERSION_TO_CREATE_BY_BLOCKS = "2026-04-06"
"""From this version of Storage's API, a SAS that may only create blobs can also upload a new one in blocks."""


@dataclass(frozen=True)
class Action:
    """A right of Resource Manager, which an operation on containers or on user delegation keys needs.

    Since it is not a right to data, Owner and Contributor have it, and no SAS does.
    """

    name: str


Need = BlobUse | Action
"""This is what an operation asks of its caller."""


def identify_caller(world: World, entra: Entra, request: web.Request, address: BlobAddress) -> Caller:
    if not is_reachable(world, address.account, is_inside_network=world.faults.inside_network):
        raise StorageError(
            403,
            "AuthorizationFailure",
            "This request is not authorized to perform this operation. The account has no public access. To act as a "
            "machine that reaches its private endpoint, set `insideNetwork: true` in the sandbox's fault script.",
        )
    if address.has_sas:
        return verified_sas(world, address)
    authorization = request.headers.get("Authorization", "")
    if not authorization:
        raise StorageError(401, "NoAuthenticationInformation", "The request has neither a token nor a SAS.")
    if authorization.startswith("SharedKey"):
        raise account_key_refusal(world, address.account)
    for scope in (_SCOPE_OF_ALL_ACCOUNTS, f"https://{request.host}/.default"):
        principal = entra.principal(request, scope)
        if principal:
            return principal
    message = f"The token is unknown, has expired, or is not for the scope {_SCOPE_OF_ALL_ACCOUNTS}."
    raise StorageError(401, "InvalidAuthenticationInfo", message)


def authorise(call: Call, need: Need) -> None:
    if isinstance(need, Action):
        _require_action(call, need)
    elif isinstance(call.caller, Sas):
        require_sas_permission(call.world, call.caller, _use_by_sas(call, call.caller, need), call.address)
    else:
        require_role(call.world, call.caller, need, call.address)


def require_may_overwrite(call: Call) -> None:
    """Refuses a SAS that may create blobs but not write them. A role that may create a blob may also replace it."""
    if isinstance(call.caller, Sas) and WRITE.sas_letter not in call.caller.permissions:
        raise StorageError(
            403, "UnauthorizedBlobOverwrite", "This request is not authorized to perform blob overwrites."
        )


def _use_by_sas(call: Call, sas: Sas, use: BlobUse) -> BlobUse:
    """Returns the use that a SAS must permit for this call.

    The permission to write includes the one to create. So where the SAS lacks the permission to create, or that is not
    enough for this call, it is checked for the permission to write.
    """
    if use == CREATE and (CREATE.sas_letter not in sas.permissions or _blocks_need_write(call)):
        return WRITE
    return use


def _blocks_need_write(call: Call) -> bool:
    """Tells whether a call uploads blocks under a version in which that needs the permission to write.

    Both the SAS and the request have a version, and the older of the two is taken to count.
    """
    signed_version = call.query["sv"]
    version = min(signed_version, call.headers.get("x-ms-version", signed_version))
    return call.query.get("comp") in ("block", "blocklist") and version < _FIRST_VERSION_TO_CREATE_BY_BLOCKS


def _require_action(call: Call, action: Action) -> None:
    if isinstance(call.caller, Sas):
        raise permission_mismatch("A user delegation SAS is only for blobs, and for listing them.")
    address = call.address
    if address.container:
        scope = container_id(call.world, address.account, address.container)
        place = f"the container {address.container}"
    else:
        scope = account_id(call.world, address.account)
        place = f"the whole account {address.account}"
    if not may(call.world, call.caller, action.name, scope):
        raise permission_mismatch(f"{call.caller} needs a role with {action.name} on {place}.")
