"""These routes issue tokens. Any client id can sign in with the sandbox's secret, and is its own object id.

A client reaches them at the server's address, or through `proxy` under one of Entra's real host names.
"""

import secrets
from urllib.parse import urlsplit

from aiohttp import web

from batchyard.sandbox.browser import Grant
from batchyard.sandbox.proxy import SIGN_IN_HOSTS
from batchyard.sandbox.settings import IDENTITY_PATH, TENANT_ID
from batchyard.sandbox.tokens import DEFAULT_SCOPE_SUFFIX, Tokens
from batchyard.sandbox.world import World

_TENANTS_OF_USERS = (TENANT_ID, "common", "organizations")
"""A user may sign in through Entra's aliases for any tenant. A client with a secret must name the tenant itself."""
_GRANT_FIELD_BY_TYPE = {"authorization_code": "code", "refresh_token": "refresh_token"}
_IDENTITY_OUTPUT_BY_PARAMETER = {
    "client_id": "clientId",
    "object_id": "principalId",
    "principal_id": "principalId",
    "mi_res_id": "id",
}
"""A request can choose a managed identity by any of these parameters. Each is compared with that output of it."""
_HOW_TO_SIGN_IN = "In the sandbox, sign in with AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."


class Entra:
    """The sandbox's stand-in for Microsoft Entra, which issues tokens and tells whose a token is."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._tokens = Tokens(world)
        self.routes = [
            web.get("/common/discovery/instance", self._discover_instance),
            web.get("/{tenant}/v2.0/.well-known/openid-configuration", self._openid_configuration),
            web.post("/{tenant}/oauth2/v2.0/token", self._issue),
            web.post("/{tenant}/oauth2/token", self._issue),
            web.post("/{tenant}/oauth2/v2.0/devicecode", _refuse_other_way),
            web.get(IDENTITY_PATH + "/{principal}", self._issue_for_managed_identity),
        ]

    def principal(self, request: web.Request, scope: str) -> str | None:
        """Returns the caller of a request, or None unless it has a token for this scope that has not expired."""
        return self._tokens.principal(request.headers.get("Authorization", "").removeprefix("Bearer "), scope)

    async def _discover_instance(self, request: web.Request) -> web.Response:
        """Answers the question that a library asks the real Entra: whether it may trust an authority such as ours."""
        authority = urlsplit(request.query.get("authorization_endpoint", ""))
        tenant = authority.path.removeprefix("/").partition("/")[0]
        if authority.hostname == "127.0.0.1":
            host = self.world.address
        elif authority.hostname in SIGN_IN_HOSTS:
            host = authority.netloc
        else:
            return _refusal(400, "invalid_instance", f"AADSTS50049: Unknown or invalid instance. {_HOW_TO_SIGN_IN}")
        description = f"https://{host}/{tenant}/v2.0/.well-known/openid-configuration"
        return web.json_response({"tenant_discovery_endpoint": description, "api-version": "1.1", "metadata": []})

    async def _openid_configuration(self, request: web.Request) -> web.Response:
        tenant = request.match_info["tenant"]
        if tenant not in _TENANTS_OF_USERS:
            return _unknown_tenant(tenant)
        base = f"https://{request.host}/{tenant}"
        return web.json_response(
            {
                "issuer": f"{base}/v2.0",
                "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
                "token_endpoint": f"{base}/oauth2/v2.0/token",
                "device_authorization_endpoint": f"{base}/oauth2/v2.0/devicecode",
            }
        )

    async def _issue(self, request: web.Request) -> web.Response:
        fields = await request.post()
        form = {key: str(value) for key, value in fields.items()}
        if not form.get("client_id"):
            return _missing("client_id")
        grant_type = form.get("grant_type", "")
        # An assertion comes from a certificate or a federated token, neither of which the sandbox models.
        if grant_type == "client_credentials" and "client_assertion" not in form:
            return self._issue_for_secret(request, form)
        if grant_type in _GRANT_FIELD_BY_TYPE:
            return self._issue_for_user(request, form, Grant.parse(form.get(_GRANT_FIELD_BY_TYPE[grant_type], "")))
        return await _refuse_other_way(request)

    def _issue_for_secret(self, request: web.Request, form: dict[str, str]) -> web.Response:
        """Issues a token to a client that has a secret.

        ADAL, Microsoft's older sign-in library, calls the first version of the endpoint and names a `resource`. Its
        successor MSAL calls the second, and names a `scope`.
        """
        if request.match_info["tenant"] != TENANT_ID:
            return _unknown_tenant(request.match_info["tenant"])
        if not self._is_secret(form.get("client_secret", "")):
            return _refusal(401, "invalid_client", f"AADSTS7000215: Invalid client secret provided. {_HOW_TO_SIGN_IN}")
        is_first_version = "/v2.0/" not in request.path
        if is_first_version:
            if not form.get("resource"):
                return _missing("resource")
            return web.json_response(self._tokens.for_resource(form["client_id"], form["resource"]))
        scope = _scope_of(form)
        if scope is None:
            return _invalid_scope()
        return web.json_response(self._tokens.for_scope(form["client_id"], scope))

    def _issue_for_user(self, request: web.Request, form: dict[str, str], grant: Grant) -> web.Response:
        """Issues a token to a user who has signed in.

        The user's first grant is the code that `sandbox.browser` sends. Each reply has a refresh token, which serves as
        the grant of the next request.
        """
        if request.match_info["tenant"] not in _TENANTS_OF_USERS:
            return _unknown_tenant(request.match_info["tenant"])
        if not self._is_secret(grant.secret):
            return _refusal(400, "invalid_grant", "AADSTS70000: The grant is not from this sandbox. Sign in again.")
        scope = _scope_of(form)
        if scope is None:
            return _invalid_scope()
        issuer = f"https://{request.host}/{TENANT_ID}/v2.0"
        return web.json_response(
            {
                **self._tokens.for_scope(grant.principal, scope),
                **self._tokens.about_user(grant.principal, form["client_id"], issuer, grant.nonce),
                "refresh_token": Grant(grant.secret, grant.principal).text,
            }
        )

    async def _issue_for_managed_identity(self, request: web.Request) -> web.Response:
        """Issues a token to a managed identity.

        This is App Service's protocol, which Azure's libraries prefer to the metadata address of a VM.
        """
        if not self._is_secret(request.headers.get("X-IDENTITY-HEADER", "")):
            return _refusal(401, "invalid_client", "X-IDENTITY-HEADER must have the value of IDENTITY_HEADER.")
        if not request.query.get("resource"):
            return _missing("resource")
        principal = self._chosen_identity(request)
        if principal is None:
            return _refusal(400, "invalid_request", "The sandbox has no managed identity with that id.")
        return web.json_response(self._tokens.for_resource(principal, request.query["resource"]))

    def _chosen_identity(self, request: web.Request) -> str | None:
        """Returns the principal of the managed identity that a request asks for, or None if there is none.

        The machine's identities are the principal that the command runs as, and those that a stack has made. The
        former is in the request's path, and is also the answer to a request that names no identity.
        """
        own = request.match_info["principal"]
        for parameter, output in _IDENTITY_OUTPUT_BY_PARAMETER.items():
            wanted = request.query.get(parameter, "").lower()
            if not wanted or wanted == own.lower():
                continue
            for identity in self.world.of_type("managedidentity:UserAssignedIdentity"):
                ids = {**identity.outputs, "id": identity.id}
                if ids[output].lower() == wanted:
                    return str(ids["principalId"])
            return None
        return own

    def _is_secret(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.world.secret.encode())


def _scope_of(form: dict[str, str]) -> str | None:
    """Returns the one scope that a token is asked for, or else None.

    MSAL may add OpenID's scopes to the one that it was asked for.
    """
    scopes = [scope for scope in form.get("scope", "").split() if scope.endswith(DEFAULT_SCOPE_SUFFIX)]
    return scopes[0] if len(scopes) == 1 else None


async def _refuse_other_way(_: web.Request) -> web.Response:
    return _refusal(400, "unsupported_grant_type", f"NotModelled: this way to sign in. {_HOW_TO_SIGN_IN}")


def _invalid_scope() -> web.Response:
    return _refusal(400, "invalid_scope", "AADSTS1002012: Ask for one scope that ends in /.default.")


def _refusal(status: int, error: str, description: str) -> web.Response:
    return web.json_response({"error": error, "error_description": description}, status=status)


def _missing(parameter: str) -> web.Response:
    return _refusal(400, "invalid_request", f"AADSTS900144: The request lacks the parameter '{parameter}'.")


def _unknown_tenant(tenant: str) -> web.Response:
    return _refusal(400, "invalid_tenant", f"AADSTS90002: Tenant '{tenant}' not found. {_HOW_TO_SIGN_IN}")
