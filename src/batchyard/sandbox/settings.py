"""The sandbox's processes share these ids and file names, and find the server through `Server`."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

import urllib3

from batchyard.errors import BatchyardError

TENANT_ID = "5a4db0c5-0000-4000-8000-000000000001"
SUBSCRIPTION_ID = "5a4db0c5-0000-4000-8000-000000000002"
DEFAULT_PRINCIPAL = "5a4db0c5-0000-4000-8000-000000000003"
SERVER_FILE = "server.json"
CA_FILE = "ca.pem"
"""Clients trust the server through the certificate in this file."""
BROWSER_FILE = "browser"
"""This script stands in for a web browser when `az login` opens its sign-in page."""
SIGN_IN_FILE = "sign-in.json"
"""This file has the principal and the subscription with which the sandbox's stack is deployed."""
LOGIN_PORTS_FOLDER = "login-ports"
"""This folder has an empty file for each port of 127.0.0.1 that a client has been given for a login to a node."""
IDENTITY_PATH = "/managed-identity"
"""Under this path, the server gives tokens to clients that sign in as a managed identity."""
STACK_KEY_NAME = "sandbox"
"""Pulumi asks for the stack's encryption key under this name. The module `stack_key` answers."""
_CALL_TIMEOUT_SECONDS = 600
_KEPT_CONNECTIONS = 32


def token_of(urn: str) -> str:
    """Returns the type of an azure-native resource, such as `batch:Pool`, which Pulumi calls its token.

    A URN has the form `urn:pulumi:STACK::PROJECT::PARENT_TYPE$TYPE::NAME`.
    """
    types = urn.split("::")[2]
    return types.rpartition("$")[2].removeprefix("azure-native:")


@dataclass(frozen=True)
class Server:
    """The description of a running server, which it writes to a file in the sandbox's directory."""

    directory: str
    address: str
    """The host and port at which it serves HTTPS."""
    secret: str
    """`call` sends this to prove that it may control the server."""
    pid: int
    isolated: bool
    """The nodes run their commands inside bubblewrap."""
    proxy: str = ""
    """The URL of the proxy through which clients reach the server by the real host names of Azure's services."""

    @classmethod
    def read(cls, directory: Path) -> "Server":
        fields = json.loads((directory / SERVER_FILE).read_bytes())
        # The project may have been moved or copied since the server wrote the file.
        fields["directory"] = str(directory)
        return cls(**fields)

    def write(self) -> None:
        """Writes the server's settings to their file.

        Another process waits for the file to exist, so the file is renamed into place when it is complete.
        """
        draft = Path(self.directory, f"{SERVER_FILE}.new")
        draft.write_text(json.dumps(asdict(self)), encoding="utf-8")
        draft.replace(draft.with_name(SERVER_FILE))

    @cached_property
    def _connections(self) -> urllib3.PoolManager:
        """Keeps connections open, since a deploy makes hundreds of calls and a TLS handshake costs more than most."""
        authority = str(Path(self.directory, CA_FILE))
        return urllib3.PoolManager(
            ca_certs=authority, maxsize=_KEPT_CONNECTIONS, retries=False, timeout=_CALL_TIMEOUT_SECONDS
        )

    def call(self, operation: str, arguments: Any = None, *, secret: str | None = None) -> Any:
        """Calls an operation of the module `control`, with the server's own secret unless another is given."""
        url = f"https://{self.address}/sandbox/{operation}"
        headers = {"Authorization": self.secret if secret is None else secret}
        try:
            reply = self._connections.request("POST", url, body=json.dumps(arguments), headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise BatchyardError(f"The sandbox's server does not answer: {error}") from None
        if reply.status != HTTPStatus.OK:
            raise BatchyardError(reply.data.decode())
        return reply.json()
