"""The commands `import account` and `import pool`. tests/importers has what becomes of each property."""

import json
from pathlib import Path

import pytest
import yaml

from batchyard.plan.names import Names
from tests.importers.definitions import ACCOUNT, account, plain_pool


def config_in(file):
    return yaml.safe_load(Path(file).read_text())["config"]


def sign_in_with(roles, cloud, monkeypatch):
    principal = "0e5c2b7a-91d4-4c3f-8a60-7f1b2d9e4c55"
    cloud.project.faults(subscription={"principals": {principal: roles}})
    for name, value in cloud.project.environment(principal).items():
        monkeypatch.setenv(name, value)


def test_a_reader_gets_a_twin_of_each_pool_of_an_account(run, cloud, monkeypatch):
    storage = cloud.create(
        "storage:StorageAccount",
        accountName=cloud.name,
        location="westeurope",
        kind="StorageV2",
        sku={"name": "Standard_LRS"},
    )
    mount = {
        "accountName": cloud.name,
        "containerName": "data",
        "relativeMountPath": "data",
        "accountKey": "a2V5a2V5a2V5",
    }
    cloud.pool("mounted", 0, mountConfiguration=[{"azureBlobFileSystemConfiguration": mount}])
    cloud.pool("wide", 0, taskSlotsPerNode=2)
    sign_in_with(["Reader"], cloud, monkeypatch)
    before = len(cloud.journal("arm"))

    report = run("import", "account", f"{cloud.account_id}/", "--format", "json").json

    config = config_in("Pulumi.imported.yaml")
    assert config["azure-native:location"] == "westeurope"
    assert config["batchyard:account"] == {"existing": cloud.account_id}
    assert config["batchyard:pools"]["wide"]["taskSlots"] == 2
    assert config["batchyard:pools"]["mounted"]["mounts"]["data"]["account"] == storage["id"]
    assert [key for key in report["keys"] if key["status"] == "unsupported"] == []
    assert [finding for finding in report["findings"] if finding["severity"] == "error"] == []
    assert len(cloud.journal("arm")) == before


def test_an_account_that_cannot_be_read_leaves_no_file(run, cloud, monkeypatch):
    assert "is not the resource id of a Batch account" in run("import", "account", cloud.name, status=2).err
    assert "az batch account list" in run("import", "account", f"{cloud.account_id}x", status=1).err
    sign_in_with([], cloud, monkeypatch)
    assert "has the role Reader" in run("import", "account", cloud.account_id, status=1).err
    assert not Path("Pulumi.imported.yaml").exists()


def test_no_file_is_overwritten_unasked_and_no_input_at_all(run):
    Path("pool.json").write_text(json.dumps(plain_pool(userAccounts=[{"name": "a"}])))
    out = run("import", "pool", "pool.json").out
    assert "pool.json: vmSize -> `vmSize`" in out
    assert "--path batchyard:secrets.work-a-password --config-file Pulumi.imported.yaml" in out
    assert "Pass --force" in run("import", "pool", "pool.json", status=1).err
    assert (
        "one of the files to import" in run("import", "pool", "pool.json", "-o", "pool.json", "--force", status=1).err
    )


GENERATED = Names("a-subscription", "org", "film", "dev").account("batch")


@pytest.mark.parametrize(
    ("documents", "made"),
    [
        ([plain_pool(metadata=[{"name": "batchyard.owner", "value": "org/film/dev"}])], "the pool work"),
        ([plain_pool(url=f"https://{GENERATED}.westeurope.batch.azure.com/pools/work")], f"the account {GENERATED}"),
        ([plain_pool(), account()], f"the account {ACCOUNT.rpartition('/')[2]}"),
    ],
    ids=["pool", "generated name", "chosen name"],
)
def test_the_config_of_the_stack_that_made_the_original_is_never_written(run, documents, made):
    Path("Pulumi.yaml").write_text("name: film\nruntime: python\n")
    config = "config:\n  batchyard:names: {account: labbatch}\n"
    Path("Pulumi.dev.yaml").write_text(config)
    Path("pools.json").write_text(json.dumps(documents))

    refusal = run("import", "pool", "pools.json", "-o", "Pulumi.dev.yaml", "--force", status=1).err

    assert f"the stack that made {made}" in " ".join(refusal.split())
    assert Path("Pulumi.dev.yaml").read_text() == config
    run("import", "pool", "pools.json", "-o", "Pulumi.twin.yaml")


def test_an_account_that_the_stack_names_with_a_pattern_is_its_own_too(run):
    Path("Pulumi.yaml").write_text("name: film\nruntime: python\n")
    Path("Pulumi.dev.yaml").write_text("config:\n  batchyard:names: {account: 'lab{name}'}\n")
    Path("pools.json").write_text(json.dumps([plain_pool(), account()]))
    refusal = run("import", "pool", "pools.json", "-o", "Pulumi.dev.yaml", "--force", status=1).err
    assert "the stack that made the account labbatch" in " ".join(refusal.split())


def test_a_file_in_place_of_the_outputs_folder_is_named(run):
    Path("pool.json").write_text(json.dumps(plain_pool()))
    Path("notes").touch()
    refusal = run("import", "pool", "pool.json", "-o", "notes/Pulumi.dev.yaml", "--force", status=1).err
    assert "notes is not a folder" in " ".join(refusal.split())
