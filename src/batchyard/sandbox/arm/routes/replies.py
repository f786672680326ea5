"""These functions check who calls Resource Manager and what they may do, and build the replies that refuse them.

Key Vault's errors have the same form, so `arm_error` serves for those too.
"""

from aiohttp import web
from aiohttp.typedefs import Handler

from batchyard.sandbox.arm.admission import admit, is_registered, namespace_of
from batchyard.sandbox.arm.errors import Refusal
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import World

_TOKEN_SCOPE = "https://management.azure.com/.default"
_ACTION_BY_METHOD = {"GET": "read", "HEAD": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}


def arm_error(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"error": {"code": code, "message": message}}, status=status)


def caller_of(request: web.Request, entra: Entra) -> str | None:
    return entra.principal(request, _TOKEN_SCOPE)


def not_signed_in() -> web.Response:
    return arm_error(401, "InvalidAuthenticationToken", "The access token is invalid.")


def refusal_if_unregistered(request: web.Request, world: World) -> web.Response | None:
    namespace = namespace_of(request.path)
    if is_registered(world, namespace):
        return None
    message = f"The subscription is not registered to use namespace '{namespace}'."
    return arm_error(409, "MissingSubscriptionRegistration", message)


def guarded(entra: Entra, handler: Handler) -> Handler:
    """Lets a handler see only requests whose caller is signed in, and has a role for that method on that path."""

    async def handle(request: web.Request) -> web.StreamResponse:
        principal = caller_of(request, entra)
        if principal is None:
            return not_signed_in()
        resource_id, action = _resource_and_action(request)
        try:
            admit(entra.world, principal, action, resource_id)
        except Refusal as refusal:
            return arm_error(refusal.status, refusal.code, refusal.message)
        return await handler(request)

    return handle


def _resource_and_action(request: web.Request) -> tuple[str, str]:
    """Returns the resource that a request is about, and the action that it needs.

    A POST names its action in the last step of its path, as in `.../versions/1/activate`.
    """
    if request.method == "POST":
        resource_id, _, verb = request.path.rpartition("/")
        return resource_id, f"{verb}/action"
    return request.path, _ACTION_BY_METHOD[request.method]
