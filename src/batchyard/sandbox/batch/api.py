"""The data plane's front door: sign-in, roles, scripted faults and the journal."""

from aiohttp import web
from aiohttp.typedefs import Handler

from batchyard.sandbox.batch import file_routes, job_routes, login_routes, pool_routes, schedule_routes
from batchyard.sandbox.batch.lookup import WORLD, account_of
from batchyard.sandbox.batch.wire import BatchError
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.roles import is_allowed
from batchyard.sandbox.world import World

_SCOPE = "https://batch.core.windows.net//.default"
_QUERY = {"api-version", "timeOut", "timeout", "$select", "$filter", "$skiptoken", "maxresults", "recursive"}
_BUSY = {"429": "TooManyRequests", "500": "InternalError", "503": "ServerBusy"}


def data_plane(world: World, entra: Entra) -> web.Application:
    def admit(request: web.Request) -> None:
        if request.match_info.http_exception is not None:
            raise BatchError(501, "NotModelled", f"The sandbox does not model {request.method} {request.path}.")
        account = account_of(request)
        if (principal := entra.principal(request, _SCOPE)) is None:
            raise BatchError(401, "AuthenticationFailed", "The account takes only a valid Entra token for Batch.")
        area = "jobs" if request.path.split("/")[3].startswith("job") else "pools"
        permission = f"{area}/{'read' if request.method in ('GET', 'HEAD') else 'write'}"
        is_outside = world.resources[account.resource_id.lower()].is_outside
        if not is_outside and not is_allowed(world, principal, permission, account.resource_id):
            raise BatchError(403, "PermissionDenied", f"The principal '{principal}' may not perform {permission}.")
        if "api-version" not in request.query:
            raise BatchError(400, "MissingRequiredQueryParameter", "api-version is required.")
        for name in request.query.keys() - _QUERY:
            raise BatchError(400, "UnsupportedQueryParameter", "The sandbox does not model this.", Name=name)

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        script = world.faults.requests
        fault = world.dice.choice(script.kinds) if world.dice.random() < script.rate else None
        try:
            if fault in _BUSY:
                raise BatchError(int(fault), _BUSY[fault], "A scripted fault.")
            admit(request)
            response = web.Response(status=500) if fault == "drop" else await handler(request)
        except BatchError as error:
            response = web.json_response(error.body, status=error.status)
        resource = "/" + request.path.split("/", 3)[-1]
        world.record("request", method=request.method, path=resource, status=response.status, fault=fault)
        if fault in ("drop", "lostReply") and request.transport:
            request.transport.abort()
        return response

    app = web.Application(middlewares=[gate])
    app[WORLD] = world
    for module in (pool_routes, job_routes, schedule_routes, login_routes, file_routes):
        app.add_routes(module.routes)
    return app
