"""These routes list the applications that nodes can use. Only Resource Manager creates or changes one."""

from aiohttp import web

from batchyard.sandbox.batch.account import Account
from batchyard.sandbox.batch.routes.lookup import account_of
from batchyard.sandbox.batch.routes.replies import item_reply, list_reply
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.world import Json, is_within

routes = web.RouteTableDef()


@routes.get("/{account}/applications")
async def list_applications(request: web.Request) -> web.Response:
    # The items are JSON already, so `dict` only copies them.
    return list_reply(request, _usable_applications(account_of(request)), view_of=dict, filterable=())


@routes.get("/{account}/applications/{application}")
async def get_application(request: web.Request) -> web.Response:
    for view in _usable_applications(account_of(request)):
        if view["id"].lower() == request.match_info["application"].lower():
            return item_reply(request, view)
    raise BatchError(404, "ApplicationNotFound", "The specified application does not exist.")


def _usable_applications(account: Account) -> list[Json]:
    """Lists the applications that tasks can use.

    Batch leaves out a version that has not been activated, and an application that has no active version.
    """
    packages = account.world.of_type("batch:ApplicationPackage")
    active_packages = [package for package in packages if package.outputs["state"] == "Active"]
    views = []
    for application in account.world.of_type("batch:Application"):
        versions = [package.name for package in active_packages if is_within(package.id, application.id)]
        if versions and is_within(application.id, account.resource_id):
            display_name = application.inputs.get("displayName")
            views.append({"id": application.name, "displayName": display_name, "versions": versions})
    return views
