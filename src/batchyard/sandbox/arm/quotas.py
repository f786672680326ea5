"""A Batch account's quotas, as Resource Manager shows them."""

from aiohttp import web

from batchyard.sandbox.arm.packages import SCOPE, arm_error
from batchyard.sandbox.arm.types import quotas_of
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import World


def quota_routes(world: World, entra: Entra) -> list[web.RouteDef]:
    async def handle(request: web.Request) -> web.Response:
        if entra.principal(request, SCOPE) is None:
            return arm_error(401, "InvalidAuthenticationToken", "The access token is invalid.")
        if (account := world.find(request.path)) is None:
            return arm_error(404, "ResourceNotFound", "The Batch account was not found.")
        return web.json_response({"id": account.id, "properties": quotas_of(world)})

    return [web.get("/{account:subscriptions/.+/batchAccounts/[^/]+}", handle)]
