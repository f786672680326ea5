"""The rules for Nextflow and other outside clients. tests/checks/test_rules.py runs `CLIENT_CASES`."""

import pytest
import yaml

from batchyard.checks import check_config
from batchyard.checks.offline import check_file
from batchyard.spec import AccountSpec, PoolIdentitySpec, PrincipalSpec
from tests.harness import ELSEWHERE, ROOT, SIZE

OBJECT_ID = "3f8a6c1d-52b7-4e09-a4c3-9d17e6b20f58"
CLIENT_ID = "b41d7e90-2c6a-4f35-8e17-5a9c03d6f2b8"
SOMEONE = {"app": {"principalId": OBJECT_ID}}
HEAD = {"head": {"pool": "head"}}
POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}}
FIXED = {**POOL, "poolId": "cpu"}
PUBLIC = {**POOL, "publicIps": True}
NO_WAY_OUT = {
    "network": {"outbound": "none", "privateEndpoints": ["nodeManagement", "blob"]},
    "checks": {"ignore": ["no-way-out"]},
}
INSTALLS_AZCOPY = {"startTask": {"commands": 'install -D azcopy "$AZ_BATCH_NODE_SHARED_DIR/bin/azcopy"'}}
LOADS_A_PROFILE = {"startTask": {"commands": "apparmor_parser -r fusion.profile", "admin": True}}
ARM_IMAGE = f"{ELSEWHERE}/Microsoft.Compute/galleries/own/images/docker/versions/1.0.0"
ON_ARM = {"vmSize": "Standard_D4pds_v5", "image": {"gallery": ARM_IMAGE, "nodeAgent": "batch.node.ubuntu 24.04-arm64"}}
READS_REFERENCE = {"jobAccess": {"read": ["reference"]}}


def submitting(submitters, **pools):
    return {"account": {"submitters": submitters}, "pools": pools}


def nextflow(on=None, submitters=SOMEONE, **keys):
    workers = {**FIXED, "containers": {}, "taskSlots": "cores", **(on or {})}
    return {
        **submitting(submitters, cpu=workers, head=POOL),
        "storage": {"containers": {"work": {}, "reference": {}}},
        "nextflow": {"pool": "cpu", "container": "work", **keys},
    }


def without_gateway(*endpoints):
    return {"network": {"outbound": "none", "privateEndpoints": list(endpoints)}}


def mounting(container):
    return {"mounts": {"data": {"container": container, "readOnly": True}}}


CLIENT_CASES = [
    ("changing-pool-id", "account.submitters", submitting(SOMEONE, cpu=POOL), submitting(SOMEONE, cpu=FIXED, b=POOL)),
    (
        "changing-pool-id",
        "account.submitters",
        submitting(SOMEONE, cpu=POOL) | {"jobs": {"j": {"pool": "cpu", "tasks": {"t": {"command": "id"}}}}},
        submitting(SOMEONE, cpu=POOL) | {"jobs": {"queue": {"pool": "cpu"}}},
    ),
    ("changing-pool-id", "account.submitters", submitting(HEAD, head=POOL, cpu=POOL), submitting(HEAD, head=POOL)),
    ("changing-pool-id", "pools.cpu.poolId", nextflow({"poolId": None}), nextflow()),
    ("shared-head-pool", "pools.head", submitting(HEAD, head=FIXED), submitting(HEAD, head=POOL, cpu=FIXED)),
    (
        "shared-head-pool",
        "pools.cpu",
        nextflow(submitters={"head": {"pool": "cpu"}}, managedIdentity={"pool": "cpu"}),
        nextflow(submitters=HEAD, managedIdentity={"pool": "head"}),
    ),
    (
        "head-pool-route",
        "account.submitters.head.pool",
        submitting(HEAD, head=POOL) | without_gateway("nodeManagement"),
        submitting(HEAD, head=POOL) | without_gateway("nodeManagement", "batchAccount"),
    ),
    (
        "head-pool-route",
        "account.submitters.head.pool",
        submitting(HEAD, head=PUBLIC) | without_gateway() | {"account": {"submitters": HEAD, "allowFrom": "20.1.2.3"}},
        submitting(HEAD, head=PUBLIC) | without_gateway(),
    ),
    (
        "repeated-principal",
        "account.submitters.head.pool",
        submitting({**HEAD, "again": {"pool": "head"}}, head=POOL),
        submitting(HEAD, head=POOL),
    ),
    ("unknown-reference", "account.submitters.head.pool", submitting(HEAD, cpu=POOL), submitting(HEAD, head=POOL)),
    ("nextflow-pool", "pools.cpu.taskSlots", nextflow({"taskSlots": 1}), nextflow({"taskSlots": 2})),
    ("nextflow-pool", "pools.cpu.containers", nextflow() | {"pools": {"cpu": {**FIXED, "taskSlots": 2}}}, nextflow()),
    ("nextflow-pool", "pools.cpu.image", nextflow({"image": "windows-containers-2019"}), nextflow()),
    (
        "nextflow-size",
        "pools.cpu.vmSize",
        nextflow({"vmSize": "Standard_E16ds_v7"}),
        nextflow({"vmSize": "Standard_E16ds_v5"}),
    ),
    (
        "nextflow-size",
        "pools.cpu.taskSlots",
        nextflow({"vmSize": "Standard_E16-4ds_v5"}),
        nextflow({"vmSize": "Standard_E16-4ds_v5", "taskSlots": 16}),
    ),
    ("nextflow-submitter", "account.submitters", nextflow(submitters={}), nextflow()),
    ("nextflow-sign-in", "nextflow.managedIdentity", nextflow(submitters=HEAD), nextflow(managedIdentity="System")),
    (
        "nextflow-sign-in",
        "nextflow.managedIdentity",
        nextflow(submitters=HEAD, managedIdentity="system"),
        nextflow(submitters=SOMEONE | HEAD, managedIdentity="system"),
    ),
    (
        "nextflow-sign-in",
        "nextflow.managedIdentity.pool",
        nextflow(managedIdentity={"pool": "head"}),
        nextflow(submitters=SOMEONE | HEAD, managedIdentity={"pool": "head"}),
    ),
    (
        "nextflow-sign-in",
        "nextflow.managedIdentity",
        nextflow(managedIdentity=OBJECT_ID.upper()),
        nextflow(managedIdentity=CLIENT_ID),
    ),
    ("invalid-value", "nextflow.managedIdentity", nextflow(managedIdentity=True), nextflow(managedIdentity="system")),
    ("nextflow-token", "nextflow.tokenDuration", nextflow(tokenDuration="8d"), nextflow(tokenDuration="7d")),
    ("nextflow-token", "nextflow.tokenDuration", nextflow(tokenDuration="30m"), nextflow(tokenDuration="1h")),
    (
        "nextflow-container",
        "pools.cpu.mounts.data.container",
        nextflow(mounting("reference")),
        nextflow(mounting("work")),
    ),
    (
        "nextflow-container",
        "pools.cpu.jobAccess.read",
        nextflow(READS_REFERENCE),
        nextflow(READS_REFERENCE | LOADS_A_PROFILE, fusion=True),
    ),
    (
        "nextflow-azcopy",
        "nextflow.azcopy",
        nextflow() | NO_WAY_OUT,
        nextflow(INSTALLS_AZCOPY, azcopy="node") | NO_WAY_OUT,
    ),
    ("nextflow-azcopy", "nextflow.azcopy", nextflow(ON_ARM), nextflow(ON_ARM | INSTALLS_AZCOPY, azcopy="node")),
    ("nextflow-azcopy", "nextflow.azcopy", nextflow(azcopy="node"), nextflow(INSTALLS_AZCOPY, azcopy="node")),
    (
        "conflicting-keys",
        "nextflow.azcopy",
        nextflow(fusion=True, azcopy="node"),
        nextflow(LOADS_A_PROFILE, fusion=True),
    ),
    ("nextflow-fusion", "pools.cpu.image", nextflow(fusion=True), nextflow({"image": "ubuntu-hpc-22.04"}, fusion=True)),
]


@pytest.mark.parametrize(
    ("region", "size", "paths"),
    [
        ("usgovvirginia", SIZE, ["nextflow"]),
        ("chilecentral", SIZE, ["pools.cpu.vmSize"]),
        ("swedencentral", "Standard_FX12mds", ["pools.cpu.vmSize"]),
        ("westeurope", "Standard_HB176rs_v4", ["pools.cpu.vmSize"]),
        ("West Europe", "Standard_FX12mds", []),
    ],
)
def test_nextflow_knows_a_size_only_in_some_regions(tmp_path, region, size, paths):
    sections = {f"batchyard:{key}": value for key, value in nextflow({"vmSize": size}).items()}
    file = tmp_path / "Pulumi.dev.yaml"
    file.write_text(yaml.safe_dump({"config": {"azure-native:location": region, **sections}}))
    findings = check_file(file, tmp_path).findings
    assert [(finding.rule, finding.path) for finding in findings] == [("nextflow-size", path) for path in paths]


def test_what_release_1_accepted_is_only_warned_of():
    config = nextflow({"vmSize": "Standard_E16-4ds_v5", "poolId": None, **mounting("reference")}, submitters={})
    findings = check_config(config | NO_WAY_OUT, [], ROOT, location="chilecentral")[1]
    assert {finding.severity for finding in findings} == {"warning"}
    assert {finding.rule for finding in findings} == {
        "changing-pool-id",
        "nextflow-azcopy",
        "nextflow-container",
        "nextflow-size",
        "nextflow-submitter",
    }


def test_a_program_can_give_either_kind_of_submitter_as_a_model():
    person = PrincipalSpec(principal_id=OBJECT_ID)
    account = AccountSpec(submitters={"person": person, "head": PoolIdentitySpec(pool="cpu")})
    assert account.outside_submitters == {"person": person}
    assert account.submitting_pools == {"head": "cpu"}


@pytest.mark.parametrize(
    ("config", "rules"),
    [
        (submitting(HEAD, head=FIXED, work={"existing": "work"}), []),
        (submitting(HEAD, head=FIXED, work={**POOL, "typo": 1}), ["unknown-key"]),
        (submitting(SOMEONE, other=POOL, work={**FIXED, "typo": 1}), ["unknown-key"]),
    ],
)
def test_a_pool_that_exists_or_did_not_parse_may_be_the_submitters(config, rules):
    account = {**config["account"], "existing": f"{ELSEWHERE}/Microsoft.Batch/batchAccounts/theirs"}
    findings = check_config({**config, "account": account}, [], ROOT)[1]
    assert [finding.rule for finding in findings] == rules
