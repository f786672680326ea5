"""These routes serve the pools, networks, vaults and secrets that batchyard reads and changes itself."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from batchyard.sandbox.arm import pools
from batchyard.sandbox.arm.admission import admit
from batchyard.sandbox.arm.errors import ArmError, Refusal, not_found
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.routes.replies import arm_error, caller_of, guarded, not_signed_in, refusal_if_unregistered
from batchyard.sandbox.arm.routes.views import view_of
from batchyard.sandbox.arm.types import TYPES
from batchyard.sandbox.arm.values import resource_ids
from batchyard.sandbox.arm.versions import require_served
from batchyard.sandbox.batch.wire.errors import BatchError
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.world import Json, Resource, World

_TYPES_WITH_ADDRESSES = ("batch:Pool", "network:NetworkInterface", "network:PrivateEndpoint")
_STATUS_BY_CODE = {"ParentResourceNotFound": 404, "ResourceNotFound": 404, "Conflict": 409, "ConflictError": 409}

Operation = Callable[[web.Request, Json], Awaitable[Json | None]]
"""An operation takes a request with its body, and returns the body of the reply if that has one."""


class DirectRoutes:
    """Serves the requests that batchyard sends to Resource Manager without azure-native."""

    def __init__(self, world: World, entra: Entra, manager: ResourceManager) -> None:
        self._world = world
        self._entra = entra
        self._manager = manager
        self.routes = [
            self._route("GET", "batch:Pool", self._get),
            self._route("PUT", "batch:Pool", self._put_pool),
            self._route("PATCH", "batch:Pool", self._patch_pool),
            self._route("GET", "network:VirtualNetwork", self._get_network),
            self._route("GET", "keyvault:Vault", self._get),
            self._route("PUT", "keyvault:Vault", self._put_vault),
            self._route("PATCH", "keyvault:Vault", self._patch_vault),
            self._route("DELETE", "keyvault:Vault", self._delete_vault),
            self._route("GET", "keyvault:Secret", self._get),
            self._route("PUT", "keyvault:Secret", self._put_secret),
            web.post("/subscriptions/{subscription}/providers/{namespace}/register", self._register),
        ]

    def _route(self, method: str, token: str, operation: Operation) -> web.RouteDef:
        async def perform(request: web.Request) -> web.Response:
            body = await request.json() if request.body_exists else {}
            try:
                require_served(self._world, token, request.query["api-version"])
                reply = await operation(request, body)
            except (Refusal, BatchError) as error:
                return arm_error(error.status, error.code, error.message)
            except ArmError as error:
                return arm_error(_STATUS_BY_CODE.get(error.code, 400), error.code, error.message)
            return web.Response() if reply is None else web.json_response(reply)

        perform_if_allowed = guarded(self._entra, perform)

        async def handle(request: web.Request) -> web.StreamResponse:
            # `guarded` would register a missing provider, as azure-native does. A direct caller has to do that itself,
            # so it is refused before `guarded` sees the request.
            if method == "PUT":
                refusal = refusal_if_unregistered(request, self._world)
                if refusal is not None:
                    return refusal
            return await perform_if_allowed(request)

        return web.route(method, TYPES[token].path, handle)

    async def _register(self, request: web.Request) -> web.Response:
        principal = caller_of(request, self._entra)
        if principal is None:
            return not_signed_in()
        namespace = request.match_info["namespace"]
        try:
            # Admitting a write registers its provider, if the caller may do so. batchyard registers only Key Vault's
            # provider, so the write is to a made-up vault.
            admit(self._world, principal, "write", request.path.replace("/register", "/vaults/any"))
        except Refusal as refusal:
            return arm_error(refusal.status, refusal.code, refusal.message)
        return web.json_response({"namespace": namespace, "registrationState": "Registering"})

    def _existing(self, request: web.Request) -> Resource:
        resource = self._world.find(request.path)
        if resource is None:
            raise not_found(request.path)
        return resource

    def _view(self, resource: Resource) -> Json:
        return view_of(self._world, self._manager, resource)

    def _put(self, request: web.Request, token: str, inputs: Json) -> Json:
        """Creates or replaces a resource. The names in its path join its inputs, as azure-native has them."""
        path_inputs = dict(request.match_info)
        subscription = path_inputs.pop("subscription")
        principal = caller_of(request, self._entra) or ""
        # `guarded` has admitted the caller, but it has not seen the region, which is in the body.
        admit(self._world, principal, "write", request.path, inputs.get("location"))
        inputs = {**inputs, **path_inputs}
        if self._world.find(request.path):
            resource = self._manager.put(token, inputs, subscription)
        else:
            # Unlike `put`, this knows of deleted resources that can be recovered and still hold their names.
            resource = self._manager.create(token, inputs, subscription)
        return self._view(resource)

    async def _get(self, request: web.Request, _: Json) -> Json:
        return self._view(self._existing(request))

    async def _get_network(self, request: web.Request, _: Json) -> Json:
        network = self._view(self._existing(request))
        all_subnets = self._world.of_type("network:Subnet")
        subnets = [subnet for subnet in all_subnets if subnet.id.startswith(f"{network['id']}/")]
        network["properties"]["subnets"] = [self._subnet_view(subnet) for subnet in subnets]
        return network

    def _subnet_view(self, subnet: Resource) -> Json:
        """Returns a subnet as Resource Manager shows it.

        Azure lists the addresses that are in use. Here one entry stands for all those of a resource.
        """
        view = self._view(subnet)
        addresses = []
        for token in _TYPES_WITH_ADDRESSES:
            for user in self._world.of_type(token):
                if subnet.id in resource_ids(user.inputs):
                    addresses.append({"id": user.id})
        if addresses:
            view["properties"]["ipConfigurations"] = addresses
        return view

    async def _put_pool(self, request: web.Request, body: Json) -> Json:
        """Creates or replaces a pool.

        The sandbox keeps a pool in azure-native's shape, with its identities as a list and not a map.
        """
        inputs = _flattened(body)
        if "identity" in inputs:
            identities = list(inputs["identity"]["userAssignedIdentities"])
            inputs["identity"] = {**inputs["identity"], "userAssignedIdentities": identities}
        return self._put(request, "batch:Pool", inputs)

    async def _patch_pool(self, request: web.Request, body: Json) -> Json:
        resource = self._existing(request)
        pools.patch(self._world, self._manager.accounts, resource, _flattened(body))
        return self._view(resource)

    async def _put_vault(self, request: web.Request, body: Json) -> Json:
        missing = {"tenantId", "sku", "accessPolicies"} - body["properties"].keys()
        if missing:
            raise ArmError("BadRequest", f"The parameter {min(missing)} is not specified.")
        return self._put(request, "keyvault:Vault", body)

    async def _patch_vault(self, request: web.Request, body: Json) -> Json:
        if body.keys() != {"tags"}:
            raise ArmError("NotModelled", "The sandbox changes only a vault's tags by PATCH.")
        return self._put(request, "keyvault:Vault", {**self._existing(request).inputs, **body})

    async def _delete_vault(self, request: web.Request, _: Json) -> None:
        await self._manager.delete(request.path, caller_of(request, self._entra) or "")

    async def _put_secret(self, request: web.Request, body: Json) -> Json:
        return self._put(request, "keyvault:Secret", body)


def _flattened(body: Json) -> Json:
    """Lifts what is under `properties` to the top level, as azure-native has it."""
    top_level = {key: value for key, value in body.items() if key != "properties"}
    return {**body.get("properties", {}), **top_level}
