"""These variables lead Azure's libraries and tools to the sandbox, and away from the user's own credentials."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from batchyard.sandbox.settings import BROWSER_FILE, CA_FILE, IDENTITY_PATH, TENANT_ID, Server

_PREFIXES_OF_USERS_VARIABLES = (
    "ACTIONS_ID_TOKEN_",
    "ALL_PROXY",
    "ARM_",
    "AZCOPY_",
    "AZD_",
    "AZURE_",
    "AZURESUBSCRIPTION_",
    "IDENTITY_",
    "IMDS_",
    "MSAL_",
    "MSI_",
    "PULUMI_",
    "SYSTEM_OIDCREQUESTURI",
    "VAULT_",
    "all_proxy",
)
"""A variable that starts with one of these could give a tool the user's own sign-in, backend or proxy."""
_HOSTS_WITHOUT_PROXY = "127.0.0.1,localhost"
_TRUST_VARIABLES = ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class Caller:
    """The principal that a command signs in as, and its subscription."""

    principal: str
    subscription: str


def without_users_settings(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not name.startswith(_PREFIXES_OF_USERS_VARIABLES)}


def client_variables(server: Server, caller: Caller) -> dict[str, str]:
    return {**_network_variables(server), **_sign_in_variables(server, caller), **_tool_variables(server, caller)}


def _network_variables(server: Server) -> dict[str, str]:
    """Returns the variables that make programs use the sandbox's proxy and trust its certificate.

    Some programs read a proxy's variables only in capitals, and others only in small letters.
    """
    variables = dict.fromkeys(_TRUST_VARIABLES, str(Path(server.directory, CA_FILE)))
    proxy_settings = {"HTTPS_PROXY": server.proxy, "HTTP_PROXY": server.proxy, "NO_PROXY": _HOSTS_WITHOUT_PROXY}
    for name, value in proxy_settings.items():
        variables[name] = value
        variables[name.lower()] = value
    return variables


def _sign_in_variables(server: Server, caller: Caller) -> dict[str, str]:
    """Returns the variables with which programs sign in to the sandbox.

    azure-native reads the variables that start with `ARM_`, and Azure's SDKs read those with `AZURE_`.
    """
    url = f"https://{server.address}"
    variables = {
        "ARM_DISABLE_INSTANCE_DISCOVERY": "true",
        "ARM_RESOURCE_MANAGER_ENDPOINT": url,
        # With this, `DefaultAzureCredential` does not try the sign-ins of PowerShell, VS Code and the shared cache.
        "AZURE_TOKEN_CREDENTIALS": "prod",
        # A tool that signs in through a browser starts this program, in place of the user's browser.
        "BROWSER": str(Path(server.directory, BROWSER_FILE)),
        # With these two, a managed identity's credential asks the sandbox, and not the metadata address.
        "IDENTITY_ENDPOINT": f"{url}{IDENTITY_PATH}/{quote(caller.principal, safe='')}",
        "IDENTITY_HEADER": server.secret,
    }
    sign_in = {
        "TENANT_ID": TENANT_ID,
        "SUBSCRIPTION_ID": caller.subscription,
        "CLIENT_ID": caller.principal,
        "CLIENT_SECRET": server.secret,
        "AUTHORITY_HOST": url,
    }
    for name, value in sign_in.items():
        variables[f"ARM_{name}"] = value
        variables[f"AZURE_{name}"] = value
    return variables


def _tool_variables(server: Server, caller: Caller) -> dict[str, str]:
    """Returns the variables that give az, azd and azcopy their folders, switch telemetry off, and sign azcopy in.

    Each principal has its own folders for the tools, so that none is handed the tokens of another.
    """
    folder = Path(server.directory, "clients", quote(caller.principal, safe=""))
    return {
        "AZURE_CONFIG_DIR": str(folder / "az"),
        "AZURE_CORE_COLLECT_TELEMETRY": "false",
        "AZURE_CORE_SURVEY_MESSAGE": "false",
        "AZD_CONFIG_DIR": str(folder / "azd"),
        "AZURE_DEV_COLLECT_TELEMETRY": "no",
        "AZCOPY_AUTO_LOGIN_TYPE": "SPN",
        "AZCOPY_TENANT_ID": TENANT_ID,
        "AZCOPY_SPA_APPLICATION_ID": caller.principal,
        "AZCOPY_SPA_CLIENT_SECRET": server.secret,
        # `azcopy login` stores its sign-in in the user's keyring under this name, and must not replace the real one.
        "AZCOPY_LOGIN_CACHE_NAME": f"batchyard-sandbox-{caller.principal}",
        "AZCOPY_LOG_LOCATION": str(folder / "azcopy"),
        "AZCOPY_JOB_PLAN_LOCATION": str(folder / "azcopy/plans"),
    }
