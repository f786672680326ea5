"""Signs in as the principal that azure-native would choose, from the same settings in the same order."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from azure import identity
from azure.batch import BatchClient
from azure.core import PipelineClient
from azure.core.credentials import AccessToken, TokenCredential
from azure.core.exceptions import AzureError
from azure.core.pipeline import policies
from azure.core.pipeline.transport import RequestsTransport

from batchyard.dataplane.transport.direct_session import DirectSession
from batchyard.dataplane.transport.settings import VARIABLES
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import CLOUDS, Cloud

# The SDKs log failures that they also raise or recover from, and Python would print those with a traceback.
logging.getLogger("azure").addHandler(logging.NullHandler())

AZURE_CLI = "the Azure CLI"
_DEFAULT_CHAIN = "the default credential chain"
_CERTIFICATE = "a client certificate"
_SECRET = "a client secret"
_OIDC = "OIDC"
_MANAGED_IDENTITY = "a managed identity"

_CLI_TIMEOUT_SECONDS = 60
"""How long `az` may take to give a token. The SDK would allow it only 10 seconds."""
_CONNECTIONS_PER_HOST = 64


class SignInError(BatchyardError):
    """No token could be had. Waiting does not help with that, whereas it may when a service refuses a token."""


@dataclass(frozen=True)
class SignIn:
    """The way of signing in that a stack's config and the environment choose."""

    config: Mapping[str, str] = field(repr=False)
    """The stack's `azure-native:` keys, without that namespace. They win over the environment."""
    environ: Mapping[str, str] = field(repr=False)

    @property
    def method(self) -> str:
        """Returns the way of signing in, in words that can follow "signed in with"."""
        if self._is_on("useDefaultAzureCredential"):
            return _DEFAULT_CHAIN
        if self._get("clientCertificatePath"):
            return _CERTIFICATE
        if self._get("clientSecret"):
            return _SECRET
        if self._is_on("useOidc"):
            return _OIDC
        if self._is_on("useMsi"):
            return _MANAGED_IDENTITY
        return AZURE_CLI

    @property
    def subscription_id(self) -> str:
        """Returns the subscription's id, which is empty if no setting names one.

        The Azure CLI then uses its own default.
        """
        return self._get("subscriptionId")

    def cloud(self, account_url: str) -> Cloud:
        """Returns the cloud that a Batch account's URL is in. For any other URL, the setting `environment` decides.

        The URL comes first because with the Azure CLI, azure-native follows `az cloud set`, which no setting shows.
        """
        host = urlsplit(account_url).hostname or ""
        name = self._get("environment").lower() or "public"
        for cloud in CLOUDS:
            if host.endswith(f".{cloud.batch_suffix}"):
                return cloud
        for cloud in CLOUDS:
            if name in cloud.names:
                return cloud
        raise SignInError(f"azure-native:environment is {name!r}. Use public, usgovernment or china.")

    def credential(self, cloud: Cloud) -> TokenCredential:
        options: dict[str, Any] = {
            "authority": self.environ.get("AZURE_AUTHORITY_HOST") or cloud.authority,
            "disable_instance_discovery": self._is_on("disableInstanceDiscovery"),
        }
        credential: TokenCredential
        method = self.method
        try:
            if method == _DEFAULT_CHAIN:
                credential = identity.DefaultAzureCredential(**options)
            elif method == _CERTIFICATE:
                path = self._get("clientCertificatePath")
                password = self._get("clientCertificatePassword") or None
                credential = identity.CertificateCredential(
                    *self._tenant_and_client(), path, password=password, **options
                )
            elif method == _SECRET:
                credential = identity.ClientSecretCredential(
                    *self._tenant_and_client(), self._get("clientSecret"), **options
                )
            elif method == _OIDC:
                credential = identity.ClientAssertionCredential(*self._tenant_and_client(), self._oidc_token, **options)
            elif method == _MANAGED_IDENTITY:
                credential = identity.ManagedIdentityCredential(client_id=self._get("clientId") or None)
            else:
                subscription = self.subscription_id or None
                credential = identity.AzureCliCredential(
                    subscription=subscription, process_timeout=_CLI_TIMEOUT_SECONDS
                )
        except (ValueError, TypeError, OSError) as error:
            raise _failure(method, error) from None
        return _ExplainingCredential(credential, method)

    def resource_manager(self, cloud: Cloud) -> str:
        return (self._get("resourceManagerEndpoint") or cloud.resource_manager).rstrip("/")

    def _get(self, key: str) -> str:
        values = (self.config.get(key), *(self.environ.get(variable) for variable in VARIABLES[key]))
        return next((value for value in values if value), "")

    def _is_on(self, key: str) -> bool:
        return self._get(key) == "true"

    def _require(self, key: str) -> str:
        value = self._get(key)
        if not value:
            raise ValueError(f"Neither azure-native:{key} nor {VARIABLES[key][0]} is set.")
        return value

    def _tenant_and_client(self) -> tuple[str, str]:
        return self._require("tenantId"), self._require("clientId")

    def _oidc_token(self) -> str:
        """Fetches an OIDC token.

        The credential calls this for every new access token, since an OIDC token lasts only minutes.
        """
        token = self._get("oidcToken")
        if token:
            return token
        path = self._get("oidcTokenFilePath")
        if path:
            return Path(path).read_text(encoding="utf-8").strip()
        reply = requests.get(
            self._require("oidcRequestUrl"),
            params={"audience": self._get("oidcAudience") or "api://AzureADTokenExchange"},
            headers={"Authorization": f"Bearer {self._require('oidcRequestToken')}"},
            timeout=30,
        )
        reply.raise_for_status()
        return str(reply.json()["value"])


def pooled_transport(url: str) -> RequestsTransport:
    """Returns a transport for one host, with a connection for each thread that may share it."""
    session = DirectSession()
    for scheme in list(session.adapters):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS_PER_HOST))
    # The environment is read once. Otherwise requests scans it every time, and lets ~/.netrc replace the token.
    settings = session.merge_environment_settings(url, proxies={}, stream=None, verify=True, cert=None)
    session.proxies = dict(settings["proxies"])
    session.trust_env = False
    return RequestsTransport(
        session=session,
        connection_verify=settings["verify"],
        connection_timeout=15,
        read_timeout=90,
        # By default a reply is read 4 KB at a time.
        connection_data_block_size=2**18,
    )


def signed_pipeline(url: str, credential: TokenCredential, audience: str) -> "PipelineClient[Any, Any]":
    """Returns a pipeline for the few calls to Resource Manager and Key Vault, which need no SDK of their own."""
    bearer = policies.BearerTokenCredentialPolicy(credential, f"{audience}/.default")
    # `CustomHookPolicy` runs the `raw_response_hook` with which `Service` reads each reply.
    return PipelineClient(url, policies=[bearer, policies.CustomHookPolicy()], transport=pooled_transport(url))


def connect(url: str, sign_in: SignIn) -> BatchClient:
    """Returns the SDK's client, whose pipeline `Batch` sends through. It caches its token, so callers share it."""
    cloud = sign_in.cloud(url)
    return BatchClient(
        url,
        sign_in.credential(cloud),
        credential_scopes=[cloud.batch_scope],
        transport=pooled_transport(url),
        # `Service.send` does the retrying.
        retry_total=0,
    )


def _failure(method: str, error: Exception) -> SignInError:
    return SignInError(
        f"Could not sign in to Azure with {method}: {error}\n"
        "batchyard uses the same ARM_* variables and azure-native: config as the Azure provider. Check those."
    )


@dataclass(frozen=True)
class _ExplainingCredential:
    """Raises `SignInError` when no token can be had, so that this is not taken for Batch's 401, which is retried."""

    credential: TokenCredential
    method: str

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        try:
            return self.credential.get_token(*scopes, **options)
        except (AzureError, ValueError, OSError) as error:
            raise _failure(self.method, error) from None
