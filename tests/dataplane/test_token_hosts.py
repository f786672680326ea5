"""A URL from a task, a reply or a user never sends the caller's token to a stranger. Nothing here sends a request."""

from datetime import timedelta
from unittest import mock

import pytest

from batchyard.client import data
from batchyard.client import workspace as workspaces
from batchyard.client.workspace import Workspace
from batchyard.dataplane.storage import uploads
from batchyard.dataplane.transport.client import Batch
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.errors import BatchyardError
from batchyard.plan.clouds import PUBLIC

ACCOUNT = "https://mine.westeurope.batch.azure.com"
STRANGERS = [
    "https://other.invalid\\.blob.core.windows.net/c",
    "https://other.invalid#.blob.core.windows.net/c",
    "https://other.invalid?.blob.core.windows.net/c",
    "https://other.invalid%2f.blob.core.windows.net/c",
    "https://mine.blob.core.windows.net@other.invalid/c",
    "https://mine.blob.core.windows.net.other.invalid/c",
    "https://[other.invalid/c",
]


@pytest.fixture
def sign_in():
    return mock.Mock(**{"cloud.return_value": PUBLIC})


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(data, "BlobStore", mock.Mock())
    return data.BlobStore


@pytest.mark.parametrize("url", STRANGERS)
def test_neither_a_task_nor_saved_outputs_open_a_strangers_store(sign_in, store, url):
    with pytest.raises(BatchyardError, match="is not a storage account"):
        data.blob_store(Workspace(mock.Mock(), sign_in), url)
    outputs = mock.Mock(**{"storage.blob_endpoint": url})
    with pytest.raises(BatchyardError, match="is not a storage account"):
        data.blob_store(Workspace(mock.Mock(), sign_in, outputs=outputs))
    store.assert_not_called()


@pytest.mark.parametrize("host", ["mine.blob.core.windows.net", "mine.z12.blob.storage.azure.net"])
def test_a_store_gets_only_the_host_that_was_checked(sign_in, store, host):
    data.blob_store(Workspace(mock.Mock(), sign_in), f"https://other.invalid\\@{host}/c")
    assert store.call_args.args[0] == f"https://{host}"


@pytest.mark.parametrize("url", STRANGERS)
def test_an_uploader_makes_no_client_for_a_stranger(sign_in, monkeypatch, url):
    client = mock.Mock(side_effect=AssertionError("A client was made."))
    monkeypatch.setattr(uploads, "BlobClient", client)
    monkeypatch.setattr(uploads, "ContainerClient", client)
    monkeypatch.setattr(uploads, "resource_manager", mock.Mock())
    uploader = uploads.Uploader(ACCOUNT, sign_in, timedelta(0), print)
    with pytest.raises(BatchyardError, match="is not a storage account"):
        uploader.delete_file(url, "file")
    with pytest.raises(BatchyardError, match="is not a storage account"):
        list(uploader.list_names(url, ""))


@pytest.mark.parametrize(
    ("resource", "sent"),
    [
        (f"{ACCOUNT}/jobs?$skiptoken=a%2Fb", "/jobs?$skiptoken=a%2Fb"),
        ("https://other.invalid/jobs?page=2", "/jobs?page=2"),
        (".other.invalid/jobs", "/.other.invalid/jobs?"),
        ("@other.invalid/jobs", "/@other.invalid/jobs?"),
    ],
)
def test_a_link_to_a_next_page_stays_on_the_services_host(resource, sent):
    pipeline = mock.Mock(**{"send_request.return_value.status_code": 200})
    Batch(ACCOUNT, pipeline, timedelta(0), print).send("GET", resource)
    assert pipeline.send_request.call_args.args[0].url.startswith(ACCOUNT + sent)


def test_an_account_is_batchs_or_on_the_host_of_the_chosen_resource_manager(monkeypatch):
    chosen = SignIn({"resourceManagerEndpoint": "https://gateway.invalid"}, {})
    monkeypatch.setattr(workspaces, "sign_in_for", lambda _: chosen)
    monkeypatch.setattr(workspaces, "connect", mock.Mock())
    for url in ("https://other.invalid", f"{ACCOUNT}.other.invalid", "https://other.invalid/batch"):
        with pytest.raises(BatchyardError, match="is not a Batch account"):
            Workspace.from_account(url, print)
        with pytest.raises(BatchyardError, match="is not a Batch account"):
            Workspace.from_outputs(mock.Mock(**{"account.url": url}), print)
    workspaces.connect.assert_not_called()
    for url in (ACCOUNT, "https://mine.chinaeast2.batch.chinacloudapi.cn", "https://gateway.invalid/batch/mine"):
        assert Workspace.from_account(url, print).batch.url == url
