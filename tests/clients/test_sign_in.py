"""Scripts that were written for Azure sign in to the sandbox unchanged."""

import sys

import pytest
import requests

from batchyard.plan.access.roles import Role
from batchyard.sandbox.browser import Grant
from batchyard.sandbox.settings import TENANT_ID
from tests.clients.running import SUBMITTER

LIST_POOLS = """
import os, sys

def stop_unless_local(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "localhost"):
        print("was about to reach", host, flush=True)
        os._exit(1)

sys.addaudithook(stop_unless_local)

from azure.batch import BatchClient
from azure.identity import *

for credential in sys.argv[2:]:
    print(*[pool.id for pool in BatchClient(sys.argv[1], eval(credential)).list_pools()])
"""


def test_by_the_variables_alone_each_credential_signs_in_as_the_principal_and_asks_no_other_host(cloud, sandbox_run):
    cloud.pool(dedicated=0)
    cloud.grant(SUBMITTER, Role.BATCH_JOB_SUBMITTER, cloud.account_id)
    credentials = [
        "DefaultAzureCredential()",
        "DefaultAzureCredential(authority='login.microsoftonline.com')",
        "DefaultAzureCredential(exclude_environment_credential=True)",
        "ManagedIdentityCredential()",
        "InteractiveBrowserCredential(timeout=60)",
    ]
    users_own = {"AZURE_CLIENT_SECRET": "mine", "MSI_ENDPOINT": "http://mine.invalid", "NO_PROXY": "*"}
    command = [sys.executable, "-c", LIST_POOLS, cloud.url, *credentials]
    result = sandbox_run(*command, principal=SUBMITTER, options=["--host-network"], env=users_own)
    assert result.stdout.split() == ["cpu"] * len(credentials)


def ask_for_token(cloud, tenant=TENANT_ID, **changes):
    server = cloud.project.sandbox.server
    form = {"grant_type": "client_credentials", "client_id": SUBMITTER, "client_secret": server.secret}
    form |= {"scope": "https://batch.core.windows.net/.default", **changes}
    return requests.post(f"https://{server.address}/{tenant}/oauth2/v2.0/token", form, timeout=60).json()


def test_batch_takes_its_scope_with_one_slash_or_two_and_no_other(cloud):
    cloud.grant(SUBMITTER, Role.BATCH_JOB_SUBMITTER, cloud.account_id)

    def status_with(audience):
        token = ask_for_token(cloud, scope=f"{audience}/.default")["access_token"]
        headers = {"Authorization": f"Bearer {token}"}
        return requests.get(f"{cloud.url}/jobs?api-version=2024-07-01.20.0", headers=headers, timeout=60).status_code

    assert status_with("https://batch.core.windows.net") == 200
    assert status_with("https://batch.core.windows.net/") == 200
    assert status_with("https://management.azure.com") == 401


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"client_secret": "a real secret"}, "invalid_client"),
        ({"tenant": "contoso.example"}, "invalid_tenant"),
        ({"scope": "https://batch.core.windows.net"}, "invalid_scope"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
        ({"grant_type": "authorization_code", "code": Grant("guess", SUBMITTER).text}, "invalid_grant"),
        ({"grant_type": "refresh_token", "refresh_token": "a real token"}, "invalid_grant"),
    ],
)
def test_a_wrong_sign_in_is_refused(cloud, changes, error):
    assert ask_for_token(cloud, **changes)["error"] == error
