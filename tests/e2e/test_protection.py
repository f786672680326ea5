"""Customer-managed keys, delete locks and a pool's own addresses, under the real engine."""

import json

import pytest

from tests.e2e.test_doctor import problems
from tests.harness import ELSEWHERE, SIZE, Cloud

KEYS = f"{ELSEWHERE}/Microsoft.KeyVault/vaults/central/keys"
LOCK = "authorization:ManagementLockByScope"
PLAIN_STORAGE = {"kind": "StorageV2", "sku": {"name": "Standard_LRS"}}
ACCOUNT = {"accessTimeout": "2s"}
STORAGE = {"protect": False, "containers": {"data": {}}, "shares": {"home": {}}}


def pool(addresses, **keys):
    ids = [f"{ELSEWHERE}/Microsoft.Network/publicIPAddresses/{name}" for name in addresses]
    return {"cpu": {"vmSize": SIZE, "nodes": {"dedicated": 1}, "readiness": {"probe": False}, "publicIps": ids, **keys}}


def key_names(project):
    """Returns the name of each account's key, by the account's logical name."""
    names = {entry.get("id"): entry["urn"].rpartition("::")[2] for entry in project.state()}
    keys = {}
    for account in (*project.resources("storage:StorageAccount"), *project.resources("batch:BatchAccount")):
        place = account["inputs"]["encryption"].get("keyVaultProperties", {})
        keys[names[account["id"]]] = place.get("keyName") or place.get("keyIdentifier")
    return keys


def test_a_locked_and_encrypted_stack_rolls_gives_up_its_keys_and_is_destroyed(project):
    project.faults(roleDelaySeconds=1)
    keyed = {"storage": {**STORAGE, "encryptionKey": f"{KEYS}/data"}, "locks": ["account", "storage"]}
    account = {**ACCOUNT, "encryptionKey": f"{KEYS}/batch"}
    project.configure(account=account, pools=pool("ab", mounts={"data": {"container": "data"}}), **keyed)
    project.up()
    assert key_names(project) == {
        "batch": "https://central.vault.azure.net/keys/batch",
        "batch.auto-storage": "batch",
        "storage": "data",
        "storage.nfs": "data",
    }
    assigned = {role["inputs"]["scope"] for role in project.resources("authorization:RoleAssignment")}
    listed = {role["scope"] for role in json.loads(project.batchyard("roles", "--json").stdout)}
    assert listed == assigned and f"{KEYS}/data" in listed
    project.assert_settled()
    locked = [lock["inputs"]["scope"] for lock in project.resources(LOCK)]
    accounts = [
        each["id"] for kind in ("storage:StorageAccount", "batch:BatchAccount") for each in project.resources(kind)
    ]
    assert sum(any(scope.startswith(f"{each}/") for scope in locked) for each in accounts) == 3
    assert "locks" not in problems(project, "warning")

    (first,) = project.pool_ids()
    project.configure(account=account, pools=pool("bc"), **keyed)
    refusal = project.pulumi("preview", fails=True)
    assert f"would get the address b, which the pool {first} still has" in refusal

    # This deletes a pool and its role under the locks, and moves auto-storage to the storage's key.
    project.configure(account=ACCOUNT, pools=pool("cd"), **keyed)
    project.up()
    assert first not in project.pool_ids()
    assert key_names(project) == {"batch": None, "batch.auto-storage": "data", "storage": "data", "storage.nfs": "data"}

    project.configure(account=account, pools=pool("cd"), **keyed)
    assert "account.encryptionKey cannot be added" in project.pulumi("preview", fails=True)

    project.configure(account=ACCOUNT, pools=pool("cd"), storage=STORAGE, locks="account")
    (project.directory / "preview.json").write_text(project.pulumi("preview", "--json"))
    report = project.batchyard("report", "preview.json").stdout
    assert report.count("back to Microsoft's keys") == 3 and "The delete lock `locks.storage` is **removed**" in report
    project.up()
    assert set(key_names(project).values()) == {None}
    project.destroy()
    assert project.resources() == []


def test_a_lock_holds_what_is_inside_and_around_it_and_doctor_finds_one_that_pools_inherit(project):
    with Cloud(project) as cloud:
        project.configure(resourceGroup={"existing": cloud.name})
        assert "locks" not in problems(project, "warning")
        project.configure(resourceGroup={"existing": cloud.name}, locks="account")
        project.faults(subscription={"roles": ["Contributor", "Role Based Access Control Administrator"]})
        assert "give you User Access Administrator on" in problems(project)["roles"]
        project.faults()
        lock = cloud.create(LOCK, scope=cloud.group_id, lockName="theirs", level="CanNotDelete")
        assert "Ask its owner" in problems(project, "warning")["locks"]
        with pytest.raises(Exception, match="ScopeLocked"):
            cloud.call("delete", "batch:BatchAccount", id=cloud.account_id)
        cloud.call("delete", LOCK, id=lock["id"])

        storage = cloud.create("storage:StorageAccount", accountName=cloud.name, location="westeurope", **PLAIN_STORAGE)
        container = cloud.create("storage:BlobContainer", accountName=cloud.name, containerName="anchor")
        lock = cloud.create(LOCK, scope=container["id"], lockName="ours", level="CanNotDelete")
        for token, holder in (("storage:StorageAccount", storage["id"]), ("resources:ResourceGroup", cloud.group_id)):
            with pytest.raises(Exception, match="ScopeLocked"):
                cloud.call("delete", token, id=holder)
        cloud.call("delete", LOCK, id=lock["id"])
