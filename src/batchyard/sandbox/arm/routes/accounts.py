"""These routes read and list Batch accounts with their quotas, and make two changes to an account.

One sets its network rules, and the other unlinks its auto-storage.
"""

from aiohttp import web

from batchyard.sandbox.arm.callers import may
from batchyard.sandbox.arm.routes.paging import paged
from batchyard.sandbox.arm.routes.replies import arm_error, caller_of, guarded, not_signed_in
from batchyard.sandbox.arm.types import quotas_of
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import Json, Resource, World, is_within

# This matches /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Batch/batchAccounts/NAME.
_ACCOUNT_PATH = "/{account:subscriptions/[^/]+/[^/]+/[^/]+/providers/[^/]+/batchAccounts/[^/]+}"
_LIST_PATH = "/{scope:subscriptions/[^/]+(?:/resourceGroups/[^/]+)?}/providers/Microsoft.Batch/batchAccounts"
_UNLINK: Json = {"properties": {"autoStorage": None}}
"""This is the body of the PATCH that unlinks an account from its auto-storage."""
_SHOWN_PROPERTIES = ("accountEndpoint", "autoStorage", "networkProfile", "publicNetworkAccess", "poolAllocationMode")


def account_routes(world: World, entra: Entra) -> list[web.RouteDef]:
    async def get_account(request: web.Request) -> web.Response:
        account = world.find(request.path)
        if account is None:
            return _account_not_found()
        return web.json_response(_view(world, account))

    async def patch_account(request: web.Request) -> web.Response:
        account = world.find(request.path)
        if account is None:
            return _account_not_found()
        changes = await request.json()
        if changes == _UNLINK:
            account.inputs.pop("autoStorage", None)
            account.outputs.pop("autoStorage", None)
        elif list(changes) == ["properties"] and list(changes["properties"]) == ["networkProfile"]:
            account.inputs = {**account.inputs, **changes["properties"]}
            account.outputs = {**account.outputs, **changes["properties"]}
        else:
            return arm_error(501, "NotModelled", "The sandbox patches only networkProfile, or unlinks auto-storage.")
        world.record("arm", operation="patch", type=account.token, name=account.name)
        return web.json_response(_view(world, account))

    async def list_accounts(request: web.Request) -> web.Response:
        """Lists the Batch accounts in a scope.

        Azure refuses no caller a list. It silently leaves out the accounts that the caller may not read.
        """
        principal = caller_of(request, entra)
        if principal is None:
            return not_signed_in()
        scope = f"/{request.match_info['scope']}"
        views = []
        for account in world.of_type("batch:BatchAccount"):
            if is_within(account.id, scope) and may(world, principal, "Microsoft.Batch/batchAccounts/read", account.id):
                views.append(_view(world, account))
        return paged(request, views)

    return [
        web.get(_ACCOUNT_PATH, guarded(entra, get_account)),
        web.patch(_ACCOUNT_PATH, guarded(entra, patch_account)),
        web.get(_LIST_PATH, list_accounts),
    ]


def _account_not_found() -> web.Response:
    return arm_error(404, "ResourceNotFound", "The Batch account was not found.")


def _view(world: World, account: Resource) -> Json:
    properties = {key: account.outputs[key] for key in _SHOWN_PROPERTIES if key in account.outputs}
    view = {
        "id": account.id,
        "name": account.name,
        "type": "Microsoft.Batch/batchAccounts",
        "location": account.region,
        "properties": {
            # This is Azure's default, which the account's own mode replaces if it has one.
            "poolAllocationMode": "BatchService",
            **properties,
            "provisioningState": "Succeeded",
            **quotas_of(world, account.inputs),
        },
    }
    if account.inputs.get("tags"):
        view["tags"] = account.inputs["tags"]
    return view
