"""Storage lets in only whom Azure would: by role, by SAS and by network. That holds for clients and for tasks."""

import base64
import hmac
from urllib.parse import parse_qsl, urlencode

import pytest
import requests
from azure.storage.blob import BlobClient, BlobServiceClient, generate_blob_sas, generate_container_sas

from batchyard.plan.access.roles import Role
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL
from batchyard.sandbox.storage import account_key
from tests.harness import eventually
from tests.storage_account import OTHER, StorageAccount, in_hours, refusal

MISMATCH = (403, "AuthorizationPermissionMismatch")
FAILED = (403, "AuthenticationFailed")


@pytest.fixture
def storage(cloud):
    made = StorageAccount(cloud)
    made.data.upload_blob("in/a b", b"ACGT")
    return made


def altered(sas, **fields):
    return urlencode({**dict(parse_qsl(sas)), **fields})


def test_a_role_allows_its_own_operations_within_its_own_scope(storage):
    storage.add_container("more")
    service = storage.client(OTHER)
    data = service.get_container_client("data")
    assert refusal(data.download_blob, "in/a b") == MISMATCH
    assert refusal(data.download_blob, "missing") == MISMATCH

    storage.cloud.grant(OTHER, Role.BLOB_READER, storage.data_id)
    assert data.download_blob("in/a b").readall() == b"ACGT"
    assert data.exists() and list(data.list_blob_names()) == ["in/a b"]
    assert refusal(data.upload_blob, "new", b"") == MISMATCH
    assert refusal(data.get_blob_client("new").stage_block, "1", b"x") == MISMATCH
    assert refusal(data.delete_blob, "in/a b") == MISMATCH
    assert refusal(data.delete_container) == MISMATCH
    assert refusal(list, service.get_container_client("more").list_blobs()) == MISMATCH
    assert refusal(list, service.list_containers()) == MISMATCH
    # A key takes a role on the whole account.
    assert refusal(storage.key, OTHER) == MISMATCH


def test_an_owner_manages_containers_but_cannot_touch_blobs(storage):
    owner = storage.client(DEFAULT_PRINCIPAL)
    assert refusal(owner.create_container("more").upload_blob, "b", b"") == MISMATCH
    owners_sas = storage.sas("r", storage.key(DEFAULT_PRINCIPAL))
    assert refusal(storage.by_sas(owners_sas).download_blob, "in/a b") == MISMATCH


def test_a_request_needs_a_token_or_a_delegated_sas(storage):
    url = f"{storage.data_url}/in/a b"
    anonymous = requests.get(url, timeout=60)
    assert (anonymous.status_code, anonymous.headers["x-ms-error-code"]) == (401, "NoAuthenticationInformation")
    assert "resource_id=https://storage.azure.com" in anonymous.headers["WWW-Authenticate"]
    unknown = requests.get(url, headers={"Authorization": "Bearer unknown"}, timeout=60)
    assert (unknown.status_code, unknown.headers["x-ms-error-code"]) == (401, "InvalidAuthenticationInfo")

    no_keys = (403, "KeyBasedAuthenticationNotPermitted")
    key = account_key(storage.name)
    assert refusal(list, BlobServiceClient(storage.url, key).list_containers()) == no_keys
    by_key = generate_container_sas(storage.name, "data", key, permission="r", expiry=in_hours(1))
    assert refusal(storage.by_sas(by_key).download_blob, "in/a b") == no_keys


def test_a_sas_allows_only_its_permissions(storage):
    uses = {
        "r": lambda data: data.download_blob("in/a b"),
        "l": lambda data: list(data.list_blobs()),
        "w": lambda data: data.upload_blob("in/a b", b"new", overwrite=True),
        "d": lambda data: data.delete_blob("in/a b"),
    }
    for letter, use in uses.items():
        assert refusal(use, storage.by_sas(storage.sas("rwdl".replace(letter, "")))) == MISMATCH
        use(storage.by_sas(storage.sas(letter)))
    creator = storage.by_sas(storage.sas("c"))
    creator.upload_blob("new", b"1")
    assert refusal(creator.upload_blob, "new", b"2", overwrite=True) == (403, "UnauthorizedBlobOverwrite")
    assert refusal(storage.by_sas(storage.sas("racwdl")).delete_container) == MISMATCH
    assert (storage.names(), storage.read("new")) == (["new"], b"1")


def test_only_a_recent_version_uploads_blocks_with_the_permission_to_create(storage):
    def blob(permission, **options):
        return BlobClient(storage.url, "data", "new", credential=storage.sas(permission), retry_total=0, **options)

    old_creator = blob("c", api_version="2025-11-05")
    assert refusal(old_creator.stage_block, "1", b"x") == MISMATCH
    blob("w", api_version="2025-11-05").stage_block("1", b"x")
    assert refusal(old_creator.commit_block_list, ["1"]) == MISMATCH
    blob("c").stage_block("2", b"y")
    blob("c").commit_block_list(["1", "2"])
    assert storage.read("new") == b"xy"


def test_a_sas_is_bound_to_its_signature_and_its_place(storage):
    storage.add_container("more")
    sas = storage.sas("rl")
    assert refusal(list, storage.by_sas(sas, "more").list_blobs()) == FAILED
    later = f"{in_hours(30 * 24):%Y-%m-%dT%H:%M:%SZ}"
    for change in ({"sp": "rwl"}, {"se": later}, {"ske": later}, {"skoid": OTHER}, {"sig": "é"}, {"se": "soon"}):
        assert refusal(list, storage.by_sas(altered(sas, **change)).list_blobs()) == FAILED

    options = {"user_delegation_key": storage.key(), "permission": "r", "expiry": in_hours(1)}
    for_blob = storage.by_sas(generate_blob_sas(storage.name, "data", "in/a b", content_type="text/x-own", **options))
    download = for_blob.download_blob("in/a b")
    assert (download.readall(), download.properties.content_settings.content_type) == (b"ACGT", "text/x-own")
    assert refusal(for_blob.download_blob, "in/other") == FAILED
    assert refusal(list, for_blob.list_blobs()) == FAILED


def test_a_sas_of_an_older_version_is_signed_over_fewer_lines(storage):
    key = storage.key()
    expiry = f"{in_hours(1):%Y-%m-%dT%H:%M:%SZ}"
    key_fields = [key.signed_oid, key.signed_tid, key.signed_start, key.signed_expiry, "b", key.signed_version]
    for version, blanks_before, blanks_after in (("2020-02-10", 5, 6), ("2020-12-06", 5, 7), ("2025-07-05", 7, 7)):
        lines = ["l", "", expiry, f"/blob/{storage.name}/data", *key_fields]
        lines += [*[""] * blanks_before, version, "c", *[""] * blanks_after]
        signature = hmac.digest(base64.b64decode(key.value), "\n".join(lines).encode(), "sha256")
        sas = altered(storage.sas("l", key), sv=version, se=expiry, sig=base64.b64encode(signature))
        assert list(storage.by_sas(sas).list_blob_names()) == ["in/a b"]


def test_a_sas_ends_with_its_own_time_its_key_or_its_signers_role(storage):
    assert refusal(storage.key, expiry=7 * 24 + 1) == (400, "InvalidXmlNodeValue")
    long_key = storage.key(expiry=7 * 24 - 1)
    untimely = [
        storage.sas("r", long_key, expiry=in_hours(-0.1)),
        storage.sas("r", long_key, start=in_hours(0.5)),
        storage.sas("r", storage.key(start=-2, expiry=-1)),
    ]
    # Whoever holds a key can sign anything with it, but cannot make it last longer.
    stretched = storage.key()
    stretched.signed_expiry = f"{in_hours(30 * 24):%Y-%m-%dT%H:%M:%SZ}"
    for sas in (*untimely, storage.sas("r", stretched)):
        assert refusal(storage.by_sas(sas).download_blob, "in/a b") == FAILED

    storage.cloud.grant(OTHER, Role.BLOB_READER, storage.id)
    readers = storage.by_sas(storage.sas("rw", storage.key(OTHER)))
    assert readers.download_blob("in/a b").readall() == b"ACGT"
    assert refusal(readers.upload_blob, "new", b"") == MISMATCH
    writers = storage.by_sas(storage.sas("r", long_key))
    assert writers.download_blob("in/a b").readall() == b"ACGT"
    storage.cloud.call("delete", "authorization:RoleAssignment", id=storage.writers_role["id"])
    assert refusal(writers.download_blob, "in/a b") == MISMATCH


def run_tasks(cloud, pool="cpu", **tasks):
    """Returns each task's failure code, or its output if it has succeeded."""
    cloud.outside_job(pool, pool)
    for name, body in tasks.items():
        cloud.batch.send("POST", f"/jobs/{pool}/tasks", {"id": name, "commandLine": "grep -r .", **body})
    eventually(lambda: all(task["state"] == "completed" for task in cloud.batch.list(f"/jobs/{pool}/tasks")))
    results = {}
    for name in tasks:
        failure = cloud.task(pool, name)["executionInfo"].get("failureInfo")
        results[name] = failure["code"] if failure else cloud.stdout(pool, name).strip()
    return results


def fetching(**file):
    return {"resourceFiles": [file]}


def uploading(container_url, path):
    destination = {"container": {"containerUrl": container_url, "path": path}}
    file = {"filePattern": "out", "destination": destination, "uploadOptions": {"uploadCondition": "tasksuccess"}}
    return {"commandLine": "sh -c 'echo result > out'", "outputFiles": [file]}


def test_a_task_transfers_files_by_sas(storage):
    cloud = storage.cloud
    cloud.pool(taskSlotsPerNode=4)
    storage.data.upload_blob("other", b"no")
    data = storage.data_url
    expired = storage.sas("rl", expiry=in_hours(-0.1))
    results = run_tasks(
        cloud,
        blob=fetching(httpUrl=f"{data}/in/a%20b?{storage.sas('r')}", filePath="x"),
        container=fetching(storageContainerUrl=f"{data}?{storage.sas('rl')}", blobPrefix="in/"),
        upload=uploading(f"{data}?{storage.sas('w')}", "out/1"),
        unsigned=fetching(httpUrl=f"{data}/in/a%20b", filePath="x"),
        expired=fetching(httpUrl=f"{data}/in/a%20b?{expired}", filePath="x"),
        missing=fetching(httpUrl=f"{data}/none?{storage.sas('r')}", filePath="x"),
        unlisted=fetching(storageContainerUrl=f"{data}?{storage.sas('r')}"),
        unwritable=uploading(f"{data}?{storage.sas('rl')}", "out/2"),
        nowhere=uploading(f"{storage.url}gone?{storage.sas('w', container='gone')}", "out/3"),
        escaping=uploading(f"{data}?{storage.sas('w')}", "../out"),
        outside=fetching(httpUrl="https://elsewhere.blob.core.windows.net/data/b?sig=planted", filePath="x")
        | {"commandLine": "ls"},
    )
    assert results == {
        "blob": "x:ACGT",
        "container": "in/a b:ACGT",
        "upload": "",
        "unsigned": "BlobAccessDenied",
        "expired": "BlobAccessDenied",
        "missing": "BlobNotFound",
        "unlisted": "ResourceContainerAccessDenied",
        "unwritable": "FileUploadMiscError",
        "nowhere": "FileUploadContainerNotFound",
        "escaping": "FileUploadMiscError",
        "outside": "x",
    }
    assert (storage.names(), storage.read("out/1")) == (["in/a b", "other", "out/1"], b"result\n")
    assert [path.name for path in storage.directory.parent.iterdir()] == ["data"]
    notices = "\n".join(cloud.project.sandbox.server.call("notices"))
    assert "not valid in the specified time frame" in notices and "planted" not in notices


def test_a_node_mounts_a_container_by_sas(storage):
    cloud = storage.cloud
    tokens = {
        "plain": storage.sas("rl"),
        "marked": f"?{storage.sas('rl')}",
        "expired": storage.sas("rl", expiry=in_hours(-0.1)),
        "unlisted": storage.sas("r"),
        "unsigned": "sp=rl",
    }
    mount = {"accountName": storage.name, "containerName": "data", "relativeMountPath": "data"}
    for pool, sas in tokens.items():
        cloud.pool(pool, mountConfiguration=[{"azureBlobFileSystemConfiguration": {**mount, "sasKey": sas}}])

    def has_mounted(pool):
        def settled():
            return [node for node in cloud.batch.list(f"/pools/{pool}/nodes") if node["state"] in ("idle", "unusable")]

        return eventually(settled)[0]["state"] == "idle"

    assert list(filter(has_mounted, tokens)) == ["plain", "marked"]


def test_the_output_of_a_task_whose_folder_has_become_a_link_stays_within_the_node(storage, tmp_path):
    cloud = storage.cloud
    (tmp_path / "wd").mkdir()
    (tmp_path / "wd/out").write_text("the host's")
    cloud.pool()
    cloud.outside_job("j", "cpu")
    for name, target in (("out", tmp_path), ("circle", "circle")):
        body = uploading(f"{storage.data_url}?{storage.sas('w')}", name)
        command = f"sh -c 'cd ../.. && mv {name} {name}.moved && ln -s {target} {name}'"
        cloud.batch.send("POST", "/jobs/j/tasks", {**body, "id": name, "commandLine": command})
    eventually(lambda: all(task["state"] == "completed" for task in cloud.batch.list("/jobs/j/tasks")))
    assert cloud.task("j", "out")["executionInfo"]["exitCode"] == 0
    assert storage.names() == ["in/a b"]


def test_without_public_access_only_the_network_reaches_an_account(cloud):
    storage = StorageAccount(cloud, publicNetworkAccess="Disabled")
    (storage.directory / "b").write_text("ACGT")
    closed = (403, "AuthorizationFailure")
    cloud.project.faults(insideNetwork=True)
    assert refusal(storage.read, "b") == closed
    storage.add_private_endpoint()
    assert storage.read("b") == b"ACGT"
    sas = storage.sas("rl")

    cloud.project.faults()
    assert refusal(storage.data.upload_blob, "new", b"") == closed
    assert refusal(storage.by_sas(sas).download_blob, "b") == closed
    cloud.pool()
    assert run_tasks(cloud, node=fetching(storageContainerUrl=f"{storage.data_url}?{sas}")) == {"node": "b:ACGT"}


def set_auto_storage(cloud, storage, **settings):
    inputs = {"resourceGroupName": cloud.name, "accountName": cloud.name, "location": "westeurope"}
    inputs["autoStorage"] = {"storageAccountId": storage.id, **settings}
    inputs["identity"] = {"type": "SystemAssigned"}
    cloud.call("update", "batch:BatchAccount", id=cloud.account_id, news=inputs)


def test_a_task_fetches_a_container_of_the_auto_storage(cloud):
    storage = StorageAccount(cloud, allowSharedKeyAccess=True)
    storage.data.upload_blob("in/a", b"ACGT")
    storage.data.upload_blob("other", b"no")
    reader = cloud.create("managedidentity:UserAssignedIdentity", resourceName="reader", location="westeurope")
    cloud.grant(reader["properties"]["principalId"], Role.BLOB_READER, storage.data_id)
    storage.add_container("closed")
    task = fetching(autoStorageContainerName="data", blobPrefix="in", filePath="to")
    denied = "ResourceContainerAccessDenied"
    for pool in ("none", "keys", "lacking"):
        cloud.pool(pool)
    cloud.pool("having", identity={"type": "UserAssigned", "userAssignedIdentities": [reader["id"]]})

    assert run_tasks(cloud, "none", task=task) == {"task": denied}
    set_auto_storage(cloud, storage)
    assert run_tasks(cloud, "keys", task=task) == {"task": "to/in/a:ACGT"}
    by_identity = {"authenticationMode": "BatchAccountManagedIdentity"}
    set_auto_storage(cloud, storage, **by_identity, nodeIdentityReference={"resourceId": reader["id"]})
    assert run_tasks(cloud, "lacking", task=task) == {"task": denied}
    results = run_tasks(cloud, "having", task=task, closed=fetching(autoStorageContainerName="closed"))
    assert results == {"task": "to/in/a:ACGT", "closed": denied}
