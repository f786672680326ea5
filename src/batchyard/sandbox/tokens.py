"""The sandbox's tokens. Clients read the claims in them, and the sandbox goes only by its record of what it issued."""

import base64
import json
import secrets
import time
from dataclasses import dataclass

from batchyard.sandbox.settings import TENANT_ID
from batchyard.sandbox.world import Json, World

DEFAULT_SCOPE_SUFFIX = "/.default"
"""A scope is the URL of a service with this suffix, as in `https://management.azure.com/.default`."""
_AUDIENCE_ALIASES = {"https://management.core.windows.net": "https://management.azure.com"}


@dataclass(frozen=True)
class _Token:
    principal: str
    audience: str
    expires: float


class Tokens:
    """Issues tokens, and remembers whose each one is."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._issued: dict[str, _Token] = {}

    def principal(self, text: str, scope: str) -> str | None:
        """Returns the principal of a token, or None unless the token is for this scope and has not expired."""
        token = self._issued.get(text)
        if token is None or token.audience != _audience_of(scope) or token.expires <= time.time():
            return None
        return token.principal

    def for_scope(self, principal: str, scope: str) -> Json:
        """Returns Entra's reply with a new token."""
        text = _web_token(self._claims(principal, _audience_of(scope)))
        lifetime = self._world.faults.token_seconds
        self._issued[text] = _Token(principal, _audience_of(scope), time.time() + lifetime)
        return {"token_type": "Bearer", "access_token": text, "expires_in": lifetime}

    def for_resource(self, principal: str, resource: str) -> Json:
        """Issues a token in the form of the older protocols, which name a resource and not a scope.

        They also give the time at which the token expires, and give their numbers as text.
        """
        reply = self.for_scope(principal, resource)
        expires = self._issued[reply["access_token"]].expires
        times = {"expires_in": str(int(reply["expires_in"])), "expires_on": str(int(expires))}
        return {**reply, **times, "resource": resource}

    def about_user(self, principal: str, client_id: str, issuer: str, nonce: str) -> Json:
        """Returns the fields of a reply that tell a program which person has signed in.

        The ID token is only for that program to read. It gives no access, so it is not recorded as issued.
        """
        claims = {**self._claims(principal, client_id), "iss": issuer, "preferred_username": f"{principal}@sandbox"}
        if nonce:
            claims["nonce"] = nonce
        return {"id_token": _web_token(claims), "client_info": _encoded({"uid": principal, "utid": TENANT_ID})}

    def _claims(self, principal: str, audience: str) -> Json:
        now = int(time.time())
        times = {"iat": now, "nbf": now, "exp": now + int(self._world.faults.token_seconds)}
        return {"aud": audience, "tid": TENANT_ID, "oid": principal, "sub": principal, **times}


def _audience_of(scope: str) -> str:
    """Returns the service that a scope names, in one spelling.

    Clients name the same service with and without a slash at its end, and Resource Manager by its older name too.
    """
    audience = scope.removesuffix(DEFAULT_SCOPE_SUFFIX).removesuffix("/")
    return _AUDIENCE_ALIASES.get(audience, audience)


def _web_token(claims: Json) -> str:
    """Makes a JSON Web Token with these claims.

    A client does not check the signature of a JSON Web Token from Entra, so random bytes take its place.
    """
    return ".".join([_encoded({"typ": "JWT", "alg": "RS256"}), _encoded(claims), secrets.token_urlsafe()])


def _encoded(fields: Json) -> str:
    return base64.urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")
