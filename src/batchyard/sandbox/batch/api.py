"""This web application is Batch's data plane. It checks a request's sign-in and roles before a route sees it."""

from aiohttp import web
from aiohttp.typedefs import Handler

from batchyard.sandbox.batch.account import Account, Accounts
from batchyard.sandbox.batch.routes import applications, files, jobs, logins, nodes, pools, schedules, tasks
from batchyard.sandbox.batch.routes.lookup import ACCOUNTS, account_of
from batchyard.sandbox.batch.routes.statistics import check_expansion
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.roles import is_allowed

_TOKEN_SCOPE = "https://batch.core.windows.net//.default"
"""The two slashes are meant, since Batch's own identifier ends in one."""
_MODELLED_PARAMETERS = {
    "api-version",
    # Azure's Python SDK spells this parameter with a capital O.
    "timeOut",
    "timeout",
    "$select",
    "$filter",
    "$expand",
    "$skiptoken",
    "maxresults",
    "recursive",
}


def data_plane(accounts: Accounts, entra: Entra) -> web.Application:
    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _admit(request, entra)
            return await handler(request)
        except BatchError as error:
            return web.json_response(error.body, status=error.status)

    app = web.Application(middlewares=[gate])
    app[ACCOUNTS] = accounts
    for module in (pools, nodes, jobs, tasks, schedules, logins, files, applications):
        app.add_routes(module.routes)
    app.router.add_route("*", "/{account}/{rest:.*}", _not_modelled)
    return app


async def _not_modelled(request: web.Request) -> web.Response:
    raise BatchError(501, "NotModelled", f"The sandbox does not model {request.method} {request.path}.")


def _admit(request: web.Request, entra: Entra) -> None:
    if request.match_info.http_exception is not None:
        raise BatchError(404, "InvalidUri", "The requested URI does not represent any resource on the server.")
    account = account_of(request)
    principal = entra.principal(request, _TOKEN_SCOPE)
    if principal is None:
        raise BatchError(401, "AuthenticationFailed", "The account takes only a valid Entra token for Batch.")
    _require_permission(account, principal, _permission_for(request))
    # A route that the sandbox lacks must say so, and not complain about one of its parameters.
    if request.match_info.handler is not _not_modelled:
        _check_query(request)


def _permission_for(request: web.Request) -> str:
    """Returns a permission such as `jobs/write`. Schedules count as jobs, and everything else as pools."""
    # The path has the form /batch/ACCOUNT/COLLECTION/...
    collection = request.path.removeprefix("/batch/").split("/")[1]
    area = "jobs" if collection.startswith("job") else "pools"
    verb = "read" if request.method in ("GET", "HEAD") else "write"
    return f"{area}/{verb}"


def _require_permission(account: Account, principal: str, permission: str) -> None:
    # The roles on an account from outside the sandbox are unknown, so every caller is taken to have them.
    if account.world.resources[account.resource_id.lower()].is_outside:
        return
    if not is_allowed(account.world, principal, permission, account.resource_id):
        raise BatchError(403, "PermissionDenied", f"The principal '{principal}' may not perform {permission}.")


def _check_query(request: web.Request) -> None:
    if "api-version" not in request.query:
        raise BatchError(400, "MissingRequiredQueryParameter", "api-version is required.")
    for name in request.query:
        if name not in _MODELLED_PARAMETERS:
            raise BatchError(400, "UnsupportedQueryParameter", "The sandbox does not model this.", Name=name)
    check_expansion(request)
