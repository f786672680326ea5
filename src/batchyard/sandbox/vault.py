"""These routes serve Key Vault's secrets. A request names its vault by host name, and comes through `proxy`."""

import json

from aiohttp import web

from batchyard.sandbox.arm.errors import ArmError
from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.arm.routes.replies import arm_error
from batchyard.sandbox.entra import Entra
from batchyard.sandbox.roles import is_allowed
from batchyard.sandbox.throwaways import throwaway_text
from batchyard.sandbox.world import Resource, World

_SECRET_PATH = "/secrets/{name}"
_ONLY_VERSION = "0" * 32
"""A version is 32 hex digits. The sandbox keeps one value for each secret, and serves it for any version."""


class VaultRoutes:
    """Serves the data plane of every Key Vault."""

    def __init__(self, world: World, entra: Entra, manager: ResourceManager) -> None:
        self._world = world
        self._entra = entra
        self._manager = manager
        self._outside_secrets: dict[tuple[str, str], str | None] = {}
        """The secrets that clients have set in vaults from outside the sandbox, by the vault's name and their own.
        None marks a secret that a client has deleted."""
        self.routes = [
            web.post("/deletedsecrets/{name}/recover", self._recover),
            web.route("GET", _SECRET_PATH, self._handle),
            web.route("PUT", _SECRET_PATH, self._handle),
            web.route("DELETE", _SECRET_PATH, self._handle),
            web.get(_SECRET_PATH + "/{version:.*}", self._handle),
        ]

    def _caller_of(self, request: web.Request) -> str | None:
        """Returns the principal whose token a request carries.

        The token must be for the vaults of the right cloud. The host name gives that after the vault's own name, as
        `vault.azure.net` for example.
        """
        suffix = request.host.lower().partition(".")[2]
        return self._entra.principal(request, f"https://{suffix}/.default")

    async def _handle(self, request: web.Request) -> web.Response:
        principal = self._caller_of(request)
        if principal is None:
            return arm_error(401, "Unauthorized", "AKV10000: Request is missing a Bearer or PoP token.")
        vault = self._world.find(self._world.id_of("vaults", _vault_name(request)))
        if vault is None:
            return await self._handle_outside_secret(request)
        return await self._handle_own_secret(request, vault, principal)

    async def _handle_own_secret(self, request: web.Request, vault: Resource, principal: str) -> web.Response:
        if request.method == "PUT":
            return arm_error(501, "NotModelled", "The stack's own secrets are set only through Resource Manager.")
        secret_id = f"{vault.id}/secrets/{request.match_info['name']}"
        permission = "secrets/read" if request.method == "GET" else "secrets/delete"
        if not is_allowed(self._world, principal, permission, secret_id):
            return _forbidden()
        secret = self._world.find(secret_id)
        if secret is None:
            return _secret_not_found(request)
        if request.method == "DELETE":
            await self._manager.delete(secret_id, principal)
            return web.json_response({"id": _url_of(request)})
        return _secret_reply(request, secret.inputs["properties"]["value"])

    async def _handle_outside_secret(self, request: web.Request) -> web.Response:
        """Answers a request for a secret in a vault from outside the sandbox.

        An outside vault lets every caller in, and has a throwaway value for each secret that nobody has set.
        """
        vault_name = _vault_name(request)
        name = request.match_info["name"]
        key = (vault_name, name)
        if request.method == "PUT":
            body = await request.json()
            self._outside_secrets[key] = body["value"]
        elif request.method == "DELETE":
            self._outside_secrets[key] = None
        elif key not in self._outside_secrets:
            self._world.notice(f"The secret {name} of the vault {vault_name} was given a throwaway value.")
            # A config may read a secret as one value or as a JSON map of variables, and this text passes as both.
            return _secret_reply(request, json.dumps({"SANDBOX_THROWAWAY": throwaway_text(name)}))
        elif self._outside_secrets[key] is None:
            return _secret_not_found(request)
        return _secret_reply(request, self._outside_secrets[key])

    async def _recover(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        secret_id = f"{self._world.id_of('vaults', _vault_name(request))}/secrets/{name}"
        principal = self._caller_of(request)
        # The roles that may delete a secret may also recover one.
        if principal is None or not is_allowed(self._world, principal, "secrets/delete", secret_id):
            return _forbidden()
        try:
            self._manager.recover(secret_id)
        except ArmError:
            return arm_error(404, "SecretNotFound", f"Deleted Secret not found: {name}")
        return web.json_response({"id": _url_of(request)})


def _vault_name(request: web.Request) -> str:
    return request.host.lower().partition(".")[0]


def _url_of(request: web.Request) -> str:
    return f"https://{request.host}/secrets/{request.match_info['name']}"


def _secret_reply(request: web.Request, value: str | None) -> web.Response:
    return web.json_response({"id": f"{_url_of(request)}/{_ONLY_VERSION}", "value": value})


def _secret_not_found(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    return arm_error(404, "SecretNotFound", f"A secret with (name/id) {name} was not found in this key vault.")


def _forbidden() -> web.Response:
    return arm_error(403, "Forbidden", "Caller is not authorized to perform action on resource.")
