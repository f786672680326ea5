"""What a firewall must let out, and the keys that send a network's traffic through one."""

import json
import re

import pytest
from typer.testing import CliRunner

from batchyard.cli import app
from batchyard.plan.needs import outside_actions
from batchyard.plan.network.egress import openings
from tests.harness import ELSEWHERE, ROOT, SIZE, code_blocks, spec_of

POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}}
SPOKE = {"existing": {"subnets": {"nodes": f"{ELSEWHERE}/Microsoft.Network/virtualNetworks/spoke/subnets/batch"}}}
TABLE = f"{ELSEWHERE}/Microsoft.Network/routeTables/spoke"
ZONE = f"{ELSEWHERE}/Microsoft.Network/privateDnsZones/privatelink.azurecr.io"
REGISTRY = f"{ELSEWHERE}/Microsoft.ContainerRegistry/registries/Mine"
REGISTRIES = {"registries": {"mine": {"server": "mine.azurecr.io", "resourceId": REGISTRY}}}
THEIRS = f"{ELSEWHERE}/Microsoft.Storage/storageAccounts/Theirs"
STORAGE = {"storage": {"containers": {"data": {}}, "shares": {"home": {}}}}
BATCH = "BatchNodeManagement.westeurope 443/tcp, 443/udp"
ARM = {"publisher": "canonical", "offer": "ubuntu-24_04-lts", "sku": "server-arm64"}
UBUNTU = {"azure.archive.ubuntu.com 80/tcp", "security.ubuntu.com 80/tcp"}
FOR_MOUNTS = {*UBUNTU, "packages.microsoft.com 443/tcp"}


def pool(**keys):
    return {"pools": {"cpu": {**POOL, **keys}}}


def task(on=None, **keys):
    return pool(**(on or {})) | {"jobs": {"j": {"pool": "cpu", "tasks": {"t": {"command": "id", **keys}}}}}


def network(**keys):
    return {"network": keys}


PULLING = pool(containers={"images": "mine.azurecr.io/a"}) | REGISTRIES
PRIVATE_PULLS = {"outbound": "none", "privateEndpoints": ["nodeManagement", "registry"]}
OWN_DNS = {"dnsServers": "10.0.0.4", "privateEndpoints": "registry"}
NETWORK_CASES = [
    (
        "unreachable",
        "network.outbound",
        pool() | network(outbound="none"),
        pool(startTask={"packages": "jq"}) | network(outbound="none", routeTable=TABLE),
    ),
    (
        "no-way-out",
        "pools.cpu",
        pool(containers={"images": ["mine.azurecr.io/a", "ubuntu"]}) | REGISTRIES | network(**PRIVATE_PULLS),
        PULLING | network(**PRIVATE_PULLS),
    ),
    (
        "private-dns",
        "network.dnsServers",
        REGISTRIES | network(**OWN_DNS),
        REGISTRIES | network(**OWN_DNS, dnsZones={"registry": ZONE}),
    ),
    ("idle-endpoint", "network.privateEndpoints", network(privateEndpoints="registry"), network()),
    ("invalid-value", "network.dnsServers[0]", network(dnsServers=["10.0.0.4/32"]), network(dnsServers=" 10.0.0.4")),
    ("invalid-value", "network.routeTable", network(routeTable=ZONE), network(routeTable=TABLE)),
    ("conflicting-keys", "network.routeTable", network(**SPOKE, routeTable=TABLE), network(**SPOKE)),
]


def opened(config, location="westeurope"):
    return {f"{each.destination} {each.port}" for each in openings(spec_of(secrets=["s"], **config), location)}


@pytest.mark.parametrize(
    ("config", "beside_batch"),
    [
        (pool(), set()),
        (pool(startTask={"packages": "jq"}), UBUNTU),
        (pool(vmSize="Standard_D2pds_v5", image=ARM, startTask={"packages": "jq"}), {"ports.ubuntu.com 80/tcp"}),
        (pool(mounts={"home": {"share": "home"}}) | STORAGE, FOR_MOUNTS),
        (
            pool(mounts={"home": {"share": "home"}}) | STORAGE | network(**SPOKE),
            {*FOR_MOUNTS, "Storage.westeurope 2049/tcp"},
        ),
        (pool(mounts={"home": {"share": "home"}}) | STORAGE | network(**SPOKE, privateEndpoints="file"), FOR_MOUNTS),
        (pool(mounts={"a": {"nfs": "Filer.example:/a"}}), {*FOR_MOUNTS, "filer.example 2049/tcp"}),
        (
            task(inputs=[{"container": "ref", "account": THEIRS}]) | STORAGE | network(privateEndpoints="blob"),
            {"theirs.blob.core.windows.net 443/tcp"},
        ),
        (task(inputs=[{"url": "http://Files.example:8080/a?b=c"}]), {"files.example 8080/tcp"}),
        (task(inputs=[{"file": "LICENSE"}]) | network(**SPOKE), {"Storage.westeurope 443/tcp"}),
        (
            task(inputs=[{"file": "LICENSE"}])
            | network(**SPOKE, privateEndpoints="blob")
            | {"storage": {"publicAccess": False}},
            set(),
        ),
        (PULLING, {"mine.azurecr.io 443/tcp", "*.data.azurecr.io 443/tcp", "*.blob.core.windows.net 443/tcp"}),
        (
            pool(containers={"images": "ubuntu"}),
            {
                "*.docker.io 443/tcp",
                "*.docker.com 443/tcp",
                "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com 443/tcp",
            },
        ),
        (PULLING | network(privateEndpoints="registry"), set()),
        (
            pool(containers={}, startTask={"commands": "id", "container": {"image": "quay.io/a/b"}}),
            {"quay.io 443/tcp", "*.quay.io 443/tcp"},
        ),
        (pool(security={"diskEncryption": "temporaryDisk"}), {"*.vault.azure.net 443/tcp"}),
        (task({"containers": {}}, image="quay.io/a/b"), {"quay.io 443/tcp", "*.quay.io 443/tcp"}),
        (
            pool(certificates="tls") | {"certificates": {"tls": {"pem": {"secret": "s"}}}},
            {"AzureKeyVault.westeurope 443/tcp"},
        ),
        (pool() | {"account": {"submitters": {"head": {"pool": "cpu"}}}}, {"*.westeurope.batch.azure.com 443/tcp"}),
    ],
)
def test_each_use_opens_its_destination_unless_an_endpoint_leads_there(config, beside_batch):
    assert opened(config) == {BATCH, *beside_batch}


def test_a_plain_pool_behind_its_endpoint_needs_nothing():
    assert opened(pool() | network(privateEndpoints="nodeManagement")) == set()


def test_the_gpu_driver_takes_dkms_from_epel_only_outside_ubuntu():
    gpu = {"vmSize": "Standard_NC4as_T4_v3", "gpuDriver": "nvidia"}
    assert "dl.fedoraproject.org 443/tcp" in opened(pool(**gpu, image="almalinux-9"))
    assert "dl.fedoraproject.org 443/tcp" not in opened(pool(**gpu, image="ubuntu-24.04"))


def test_another_cloud_has_its_own_hosts():
    reading = task(inputs=[{"container": "ref", "account": THEIRS}])
    assert "theirs.blob.core.usgovcloudapi.net 443/tcp" in opened(reading, "USGov Virginia")


def test_doctor_asks_for_the_rights_on_the_table_and_the_registry():
    actions = outside_actions(spec_of(**REGISTRIES, **network(routeTable=TABLE, privateEndpoints="registry")))
    assert actions[TABLE] == {"Microsoft.Network/routeTables/join/action"}
    assert actions[REGISTRY] == {"Microsoft.ContainerRegistry/registries/PrivateEndpointConnectionsApproval/action"}


def firewall(file):
    result = CliRunner().invoke(app, ["firewall", str(file), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_the_command_says_that_it_leaves_out_an_existing_pool(tmp_path):
    config = {
        "azure-native:location": "swedencentral",
        "batchyard:account": {"existing": f"{ELSEWHERE}/Microsoft.Batch/batchAccounts/theirs"},
        "batchyard:pools": {"old": {"existing": "legacy"}},
    }
    (tmp_path / "stack.yaml").write_text(json.dumps({"config": config}))
    result = CliRunner().invoke(app, ["firewall", str(tmp_path / "stack.yaml")], catch_exceptions=False)
    assert result.exit_code == 0 and "pools.old has `existing`" in result.output


def test_the_manuals_table_is_what_the_command_prints_for_the_manuals_config(tmp_path):
    section = tmp_path / "section.md"
    section.write_text((ROOT / "docs/landing-zone.md").read_text().split("## What a firewall")[1].split("\n## ")[0])
    (config,) = code_blocks(section, "yaml")
    (tmp_path / "Pulumi.dev.yaml").write_text(config)
    printed = [
        f"| `{row['destination']}` | {row['port']} | {', '.join(row['why'])} | {', '.join(row['neededBy'])} |"
        for row in firewall(tmp_path / "Pulumi.dev.yaml")
    ]
    assert re.findall(r"(?m)^\| `.*", section.read_text()) == printed


def test_slurms_machines_are_listed_beside_its_pools():
    rows = firewall(ROOT / "examples/slurm/Pulumi.dev.yaml")
    reasons = {reason for row in rows if "slurm" in row["neededBy"] for reason in row["why"]}
    assert reasons >= {"Slurm's keys", "calls to the Batch account", "system packages"}
