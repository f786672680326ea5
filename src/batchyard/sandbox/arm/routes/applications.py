"""These routes list a Batch account's pools, its applications and their versions, and storage's containers."""

from aiohttp import web
from aiohttp.typedefs import Handler

from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.routes.paging import paged
from batchyard.sandbox.arm.routes.replies import arm_error, guarded
from batchyard.sandbox.arm.routes.views import view_of
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import World, is_within

# These regular expressions match the id of a Batch account and of a storage account, without its first slash.
_ACCOUNT = "subscriptions/.+/batchAccounts/[^/]+"
_STORAGE = "subscriptions/.+/storageAccounts/[^/]+"


def application_routes(world: World, entra: Entra, manager: ResourceManager) -> list[web.RouteDef]:
    def lister_of(type_token: str) -> Handler:
        """Returns a handler that lists the resources of one Pulumi type inside the route's `parent`."""

        async def list_children(request: web.Request) -> web.Response:
            parent_id = f"/{request.match_info['parent']}"
            if world.find(parent_id) is None:
                return arm_error(404, "ParentResourceNotFound", f"The resource '{parent_id}' was not found.")
            children = [child for child in world.of_type(type_token) if is_within(child.id, parent_id)]
            return paged(request, [view_of(world, manager, child) for child in children])

        return guarded(entra, list_children)

    return [
        web.get(f"/{{parent:{_STORAGE}}}/blobServices/default/containers", lister_of("storage:BlobContainer")),
        web.get(f"/{{parent:{_ACCOUNT}}}/pools", lister_of("batch:Pool")),
        web.get(f"/{{parent:{_ACCOUNT}}}/applications", lister_of("batch:Application")),
        web.get(f"/{{parent:{_ACCOUNT}/applications/[^/]+}}/versions", lister_of("batch:ApplicationPackage")),
    ]
