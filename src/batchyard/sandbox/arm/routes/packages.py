"""These routes serve application packages, which batchyard uploads and activates without azure-native.

A PUT creates a pending package and gives a signed URL. The client uploads a zip file there, and then activates it.
"""

import re
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from batchyard.sandbox.arm.routes.replies import arm_error, guarded
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.storage import identity_may_use, package_container, signed_url
from batchyard.sandbox.storage.accounts import has_firewall
from batchyard.sandbox.world import Resource, World

_TOKEN = "batch:ApplicationPackage"
_PATH = "/{account:subscriptions/.+/batchAccounts/[^/]+}/applications/{name}/versions/{version}"
_VALID_VERSION = re.compile(r"[\w-][\w.-]{0,63}")
"""A version has 1 to 64 letters, digits, underscores, dashes and dots, and does not start with a dot."""


@dataclass(frozen=True)
class _Target:
    """This is the package that a request names, and the place of its zip file. The package need not exist."""

    batch_account: Resource
    application_id: str
    version: str
    """This is also the name of the zip file's blob in `container`."""
    storage_account: str
    container: str

    @property
    def package_id(self) -> str:
        return f"{self.application_id}/versions/{self.version}"


def package_routes(world: World, entra: Entra) -> list[web.RouteDef]:
    def handler_for(operation: Callable[[World, _Target], web.Response]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            target = _target_of(world, request)
            if target is None:
                return arm_error(404, "ApplicationNotFound", "The specified application does not exist.")
            if request.method != "PUT" and world.find(target.package_id) is None:
                return arm_error(404, "ApplicationPackageNotFound", "The specified application package does not exist.")
            return operation(world, target)

        return guarded(entra, handle)

    return [
        web.get(_PATH, handler_for(_show), allow_head=False),
        web.put(_PATH, handler_for(_create)),
        web.delete(_PATH, handler_for(_delete)),
        web.post(f"{_PATH}/activate", handler_for(_activate)),
    ]


def _target_of(world: World, request: web.Request) -> _Target | None:
    """Returns the package that a request names, or None if its application does not exist."""
    account_id = f"/{request.match_info['account']}"
    application = request.match_info["name"]
    application_id = f"{account_id}/applications/{application}"
    if world.find(application_id) is None:
        return None
    batch_account = world.resources[account_id.lower()]
    storage_account, container = package_container(batch_account.inputs["autoStorage"], application)
    return _Target(batch_account, application_id, request.match_info["version"], storage_account, container)


def _show(world: World, target: _Target) -> web.Response:
    package = world.resources[target.package_id.lower()]
    url = signed_url(world, target.storage_account, target.container, target.version)
    properties = {"state": package.outputs["state"], "storageUrl": url}
    return web.json_response({"id": target.package_id, "name": target.version, "properties": properties})


def _create(world: World, target: _Target) -> web.Response:
    if not _VALID_VERSION.fullmatch(target.version):
        return arm_error(400, "InvalidUri", "The version is not valid.")
    if has_firewall(world, target.storage_account):
        return _firewall_refusal()
    for identity_id in target.batch_account.inputs.get("identity", {}).get("userAssignedIdentities", []):
        identity = {"resourceId": identity_id}
        if not identity_may_use(world, identity, "blobs/write", target.storage_account, target.container):
            return arm_error(409, "AutoStorageNoPermission", "The account's identity cannot use its auto-storage.")
    world.storage_directory(target.storage_account, target.container).mkdir(parents=True, exist_ok=True)
    if world.find(target.package_id) is None:
        outputs = {"name": target.version, "state": "Pending"}
        package = Resource(target.package_id, _TOKEN, inputs={}, outputs=outputs, created=time.time())
        world.resources[target.package_id.lower()] = package
    return _show(world, target)


def _activate(world: World, target: _Target) -> web.Response:
    if not zipfile.is_zipfile(world.storage_directory(target.storage_account, target.container, target.version)):
        return arm_error(409, "ApplicationPackageBlobNotFound", "No zip file has been uploaded.")
    world.resources[target.package_id.lower()].outputs["state"] = "Active"
    return _show(world, target)


def _firewall_refusal() -> web.Response:
    """Batch's documentation says that packages do not work on storage with a firewall, but gives no error code."""
    return arm_error(409, "StorageAccountNotAccessible", "Batch cannot reach storage that has a firewall.")


def _delete(world: World, target: _Target) -> web.Response:
    if has_firewall(world, target.storage_account):
        return _firewall_refusal()
    reference = {"id": target.application_id, "version": target.version}
    for pool in world.of_type("batch:Pool"):
        if reference in pool.inputs.get("applicationPackages", []):
            return arm_error(409, "ApplicationPackageInUse", "A pool refers to the package.")
    del world.resources[target.package_id.lower()]
    world.storage_directory(target.storage_account, target.container, target.version).unlink(missing_ok=True)
    return web.Response()
