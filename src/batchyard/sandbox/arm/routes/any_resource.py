"""These routes read a resource of any type, delete a role assignment, and refuse what no route models."""

from aiohttp import web

from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.routes.replies import arm_error, caller_of, guarded
from batchyard.sandbox.arm.routes.views import creation_time, view_of
from batchyard.sandbox.arm.types import TYPES
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import World


def any_resource_routes(world: World, entra: Entra, manager: ResourceManager) -> list[web.RouteDef]:
    """Returns routes that must come after all others, since the last one matches any path in a subscription."""

    async def read(request: web.Request) -> web.Response:
        resource = world.find(request.path)
        if resource is None:
            return arm_error(404, "ResourceNotFound", f"The resource '{request.path}' was not found.")
        view = view_of(world, manager, resource)
        if resource.token == "resources:ResourceGroup" and request.query.get("$expand") == "createdTime":
            view["createdTime"] = creation_time(resource)
        return web.json_response(view)

    async def delete(request: web.Request) -> web.Response:
        await manager.delete(request.path, caller_of(request, entra) or "")
        return web.Response(status=204)

    routes = [web.get(_route_path(token), guarded(entra, read)) for token in TYPES]
    routes.append(web.delete(_route_path("authorization:RoleAssignment"), guarded(entra, delete)))
    routes.append(web.route("*", "/{path:subscriptions/.*}", _not_modelled))
    return routes


async def _not_modelled(request: web.Request) -> web.Response:
    return arm_error(501, "NotModelled", f"The sandbox does not model {request.method} {request.path}.")


def _route_path(token: str) -> str:
    """Returns the route that matches the ids of a type.

    The id of a role assignment or a diagnostic setting starts with another resource's id, which has slashes.
    """
    path = TYPES[token].path
    if path.startswith("{"):
        # The leading placeholder stands for that id, so it is replaced by one that matches slashes too.
        return "/{scope:subscriptions/.+}" + path.partition("}")[2]
    return path
