import re
from datetime import date

import pytest

from batchyard.checks import check_config
from batchyard.checks.catalogue import CATALOGUE
from batchyard.checks.rules import api_versions
from batchyard.dataplane.jobs.task_secrets import new_ssh_key
from tests.autoscale.test_rules import FORMULA_CASES
from tests.checks.test_auto_storage import AUTO_STORAGE_CASES
from tests.checks.test_clients import CLIENT_CASES
from tests.checks.test_existing_pools import EXISTING_POOL_CASES
from tests.checks.test_files import FILE_CASES
from tests.checks.test_names import NAME_CASES
from tests.checks.test_pool_features import FEATURE_CASES
from tests.checks.test_protection import PROTECTION_CASES
from tests.checks.test_user_subscription import USER_SUBSCRIPTION_CASES
from tests.harness import ELSEWHERE, ROOT, SIZE
from tests.monitoring.test_config import MONITORING_CASES
from tests.plan.test_egress import NETWORK_CASES
from tests.slurm.test_files import SLURM_CASES

POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}}
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
SOMEONE = {"principalId": "3f8a6c1d-52b7-4e09-a4c3-9d17e6b20f58"}
PYTHON = {"python": {"requirements": "requirements-dev.txt"}}
ID = {"command": "id"}
OLDER = "Standard_D2ds_v4"
FALLBACK = "pools.cpu.fallbackSizes[0]"


def pool(**keys):
    return {"pools": {"cpu": {**POOL, **keys}}}


def tasks(job=None, on=None, **entries):
    return {**pool(**(on or {})), "jobs": {"j": {"pool": "cpu", "tasks": entries, **(job or {})}}}


def sweep(command, **product):
    return {"command": command, "sweep": {"product": product}}


def mpi(settings=None, **keys):
    return tasks(on={"interNode": True, "nodes": {"dedicated": 2}, **keys}, a={"command": "id", "mpi": settings})


def schedule(**keys):
    return {**pool(), "schedules": {"s": {"pool": "cpu", "every": "24h", "task": {"command": "id"}, **keys}}}


def user(on=None, **keys):
    return {**pool(**(on or {})), "users": {"ops": {"sshPublicKey": KEY, "pools": "cpu", **keys}}}


def subnets(**ranges):
    return {"network": {"subnets": {name: {"cidr": cidr} for name, cidr in ranges.items()}}}


def nat(*, public=True, **entries):
    defaults = {"backendPort": 80, "frontendPorts": "15000-15099", "allowFrom": "203.0.113.0/24"}
    return pool(publicIps=public, inboundNat={name: {**defaults, **entry} for name, entry in entries.items()})


def windows(**keys):
    return {**pool(image="windows-2022", **keys), "storage": STORAGE}


def windows_container_as(*, admin):
    accounts = {"worker": {"password": {"secret": "s"}, "admin": admin}}
    return tasks(on={**WINDOWS_DOCKER, "userAccounts": accounts}, a={"image": "tools:1", "user": "worker"})


WINDOWS_DOCKER = {"image": "windows-containers-2019", "containers": {}}
STORAGE = {"containers": {"data": {}}, "shares": {"files": {"protocol": "smb"}}, "allowKeys": True}
OTHER_PORTS = {"backendPort": 81, "frontendPorts": "15100-15199"}
DISK = {"sizeGiB": 8, "path": "/scratch"}
VAULTED = {"certificates": {"c": {"vaultId": f"{ELSEWHERE}/Microsoft.KeyVault/vaults/v"}}}
STRICT = (
    "$TargetDedicatedNodes = avg($ActiveTasks.GetSample(TimeInterval_Minute * %d, 70));"
    " $NodeDeallocationOption = requeue"
)

CASES = [
    ("unknown-vm-size", "pools.cpu.vmSize", pool(vmSize="Standard_D2ds_v99"), pool(vmSize="d4ds_v5")),
    (
        "unknown-image",
        "pools.cpu.image",
        pool(image={"publisher": "me", "offer": "ubuntu-24_04", "sku": "x"}),
        pool(image="AlmaLinux-9"),
    ),
    (
        "image-generation",
        "pools.cpu.image",
        pool(vmSize="Standard_D2_v2"),
        pool(
            vmSize="Standard_D2_v2", image={"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server-gen1"}
        ),
    ),
    ("no-container-runtime", "pools.cpu.image", pool(containers=None, image="ubuntu-24.04"), pool(containers=None)),
    ("too-many-slots", "pools.cpu.taskSlots", pool(taskSlots=9), pool(taskSlots=8)),
    ("inter-node-size", "pools.cpu.interNode", pool(interNode=True, nodes={"spot": 101}), pool(interNode=True)),
    (
        "autoscale-formula",
        "pools.cpu.autoscale.formula",
        pool(nodes=None, autoscale={"formula": STRICT % 8}),
        pool(nodes=None, autoscale={"formula": "$TargetDedicatedNodes = 1"}),
    ),
    (
        "formula-samples",
        "pools.cpu.autoscale.formula",
        pool(nodes=None, autoscale={"formula": STRICT % 5}),
        pool(nodes=None, autoscale={"formula": "$TargetDedicatedNodes = 1"}),
    ),
    (
        "no-gpu",
        "pools.cpu.gpuDriver",
        pool(gpuDriver="nvidia"),
        pool(gpuDriver="nvidia", vmSize="Standard_NC4as_T4_v3"),
    ),
    (
        "name-clash",
        "pools.b.poolId",
        {"pools": {"a": {**POOL, "poolId": "x"}, "b": {**POOL, "poolId": "X"}}},
        pool(poolId="x"),
    ),
    (
        "mount-not-supported",
        "pools.cpu.mounts.m",
        windows(mounts={"m": {"container": "data"}}),
        windows(mounts={"m": {"share": "files", "drive": "s:"}}),
    ),
    ("mount-not-supported", "pools.cpu.mounts.m.drive", windows(mounts={"m": {"share": "files"}}), windows()),
    (
        "disk-placement",
        "pools.cpu.dataDisks.b.lun",
        pool(dataDisks={"a": DISK, "b": {"sizeGiB": 8}}),
        pool(dataDisks={"a": DISK, "b": {"sizeGiB": 8, "lun": 1}}),
    ),
    (
        "disk-placement",
        "pools.cpu.dataDisks.a.path",
        windows(dataDisks={"a": DISK}),
        windows(dataDisks={"a": {**DISK, "path": "F:"}}),
    ),
    (
        "wrong-system",
        "pools.cpu.startTask.packages",
        windows(startTask={"packages": "git"}),
        pool(startTask={"packages": "git"}),
    ),
    (
        "wrong-system",
        "pools.cpu.certificates",
        VAULTED | pool(certificates="c", image="almalinux-9"),
        VAULTED | pool(certificates="c"),
    ),
    (
        "start-task-user",
        "pools.cpu.startTask.admin",
        pool(dataDisks={"a": DISK}, startTask={"admin": False}),
        pool(startTask={"admin": False}),
    ),
    (
        "start-task-user",
        "pools.cpu.startTask.user",
        pool(startTask={"user": "u"}),
        pool(startTask={"user": "u"}, userAccounts={"u": {"password": {"secret": "s"}}}),
    ),
    (
        "container-mismatch",
        "jobs.j.tasks.a.image",
        tasks(on={"containers": {}}, a={"command": "id"}),
        tasks(on={"containers": {}}, a={"command": "id", "image": "x"}),
    ),
    (
        "container-mismatch",
        "jobs.j.tasks.a.image",
        tasks(a={"command": "id", "image": "x"}),
        tasks(a={"command": "id"}),
    ),
    (
        "subnet-too-small",
        "network.subnets.a.cidr",
        subnets(a="10.40.0.0/29") | pool(nodes={"spot": 4}),
        subnets(a="10.40.0.0/29") | pool(nodes={"spot": 3}, rollout={"strategy": "drainFirst"}),
    ),
    (
        "subnet-too-small",
        "network.subnets.a.cidr",
        subnets(a="10.40.0.0/29") | pool(nodes={"spot": 2}),
        subnets(a="10.40.0.0/29") | pool(),
    ),
    (
        "unreachable",
        "network.outbound",
        {"network": {"outbound": "none"}} | pool(),
        {"network": {"outbound": "none", "privateEndpoints": "nodeManagement"}} | pool(),
    ),
    (
        "unreachable",
        "account.publicAccess",
        {"account": {"publicAccess": False}},
        {"account": {"publicAccess": False}, "network": {"privateEndpoints": ["batchAccount", "nodeManagement"]}},
    ),
    (
        "idle-endpoint",
        "network.privateEndpoints",
        {"network": {"privateEndpoints": "blob"}},
        {"network": {"privateEndpoints": "blob"}, "storage": {}},
    ),
    ("nat-ports", "pools.cpu.inboundNat", nat(public=False, a={}), nat(a={})),
    ("nat-ports", "pools.cpu.inboundNat.a.backendPort", nat(a={"backendPort": 29876}), nat(a={"backendPort": 3389})),
    (
        "nat-ports",
        "pools.cpu.inboundNat.a.frontendPorts",
        nat(a={"frontendPorts": "100-138"}),
        nat(a={"frontendPorts": "100 - 139"}),
    ),
    (
        "nat-ports",
        "pools.cpu.inboundNat.a.frontendPorts",
        nat(a={"frontendPorts": "49000-50000"}),
        nat(a={"frontendPorts": "55001-55040"}),
    ),
    (
        "nat-ports",
        "pools.cpu.inboundNat.b.frontendPorts",
        nat(a={}, b={**OTHER_PORTS, "frontendPorts": "15099-15199"}),
        nat(a={}, b=OTHER_PORTS),
    ),
    (
        "nat-ports",
        "pools.cpu.inboundNat.b.backendPort",
        nat(a={}, b={**OTHER_PORTS, "backendPort": 80}),
        nat(a={}, b=OTHER_PORTS),
    ),
    (
        "nat-ports",
        "pools.cpu.inboundNat",
        nat(a={"allowFrom": [f"203.0.113.{2 * n}" for n in range(25)]}),
        nat(a={"allowFrom": [f"203.0.113.{2 * n}" for n in range(24)]}),
    ),
    (
        "open-login",
        "pools.cpu.inboundNat.a.allowFrom",
        nat(a={"backendPort": 22, "allowFrom": "*"}),
        nat(a={"allowFrom": "*"}),
    ),
    ("needs-key", "storage.shares.files.protocol", {"storage": {**STORAGE, "allowKeys": False}}, {"storage": STORAGE}),
    ("retired-key", "pools.cpu.applicationLicenses", pool(applicationLicenses=["maya"]), pool()),
    (
        "expiring-url",
        "pools.cpu.startTask.inputs[0].url",
        pool(startTask={"inputs": {"url": "https://a.example/b?sig=x"}}),
        pool(startTask={"inputs": {"url": "https://a.example/b?v=2"}}),
    ),
    (
        "missing-file",
        "pools.cpu.startTask.script",
        pool(startTask={"script": "nothing.sh"}),
        pool(startTask={"script": ".ci/run"}),
    ),
    ("conflicting-keys", "pools.cpu", pool(autoscale={"maxNodes": 2}), pool(nodes=None, autoscale={"maxNodes": 2})),
    (
        "quote-it",
        "applications.a.version",
        {"applications": {"a": {"source": "docs", "version": 2.1}}},
        {"applications": {"a": {"source": "docs", "version": "2.10"}}},
    ),
    (
        "repeated-principal",
        "account.readers.b.principalId",
        {"account": {"readers": {"a": SOMEONE, "b": SOMEONE}}},
        {"account": {"readers": {"a": SOMEONE}, "deployers": {"b": SOMEONE}}},
    ),
    ("subnet-range", "network.subnets.a.cidr", subnets(a="10.41.0.0/24"), subnets(a="10.40.0.0/24")),
    ("subnet-range", "network.subnets.a.cidr", subnets(a="10.40.0.0/30"), subnets(a="10.40.0.0/29")),
    (
        "subnet-range",
        "network.subnets.b.cidr",
        subnets(a="10.40.0.0/20", b="10.40.15.0/24"),
        subnets(a="10.40.0.0/20", b="10.40.16.0/24"),
    ),
    (
        "subnet-not-chosen",
        "pools.cpu.subnet",
        subnets(a="10.40.0.0/24", b="10.40.1.0/24") | pool(),
        subnets(a="10.40.0.0/24", nodes="10.40.1.0/24") | pool(),
    ),
    (
        "name-clash",
        "pools.main.previousName",
        {"pools": {"CPU": POOL, "main": {**POOL, "previousName": "cpu"}}},
        {"pools": {"gpu": POOL, "CPU": {**POOL, "previousName": "cpu"}}},
    ),
    (
        "name-clash",
        "pools.b.previousName",
        {"pools": {"a": {**POOL, "previousName": "cpu"}, "b": {**POOL, "previousName": "Cpu"}}},
        {"pools": {"a": {**POOL, "previousName": "cpu"}, "b": {**POOL, "previousName": "gpu"}}},
    ),
    ("name-clash", "pools.cpu.previousName", pool(previousName="cpu"), pool(previousName="Cpu")),
    ("name-clash", "pools.cpu", {"pools": {"cpu": POOL, "CPU": POOL}}, {"pools": {"cpu": POOL, "GPU": POOL}}),
    (
        "name-clash",
        "jobs.j.tasks.a-2",
        tasks(a=sweep("id", i=[1, 2]), **{"a-2": {"command": "id"}}),
        tasks(a=sweep("id", i=[1, 2]), **{"a-3": {"command": "id"}}),
    ),
    (
        "start-task-too-long",
        "pools.cpu.startTask",
        pool(startTask={"commands": ["x" * 33_000]}),
        pool(startTask={"commands": ["x" * 30_000]}),
    ),
    (
        "command-too-long",
        "jobs.j.tasks.a.command",
        tasks(a={"command": "é" * 66_000}),
        tasks(a={"command": "e" * 66_000}),
    ),
    (
        "command-too-long",
        "jobs.j.tasks.a.env.LIST",
        tasks(a={"command": "id", "env": {"LIST": "x" * 140_000}}),
        tasks(a={"command": ["echo", "x" * 70_000, "x" * 70_000]}),
    ),
    (
        "command-too-long",
        "jobs.j.tasks.a.command",
        tasks(on={"image": "windows-2022"}, a={"command": "echo hello\n" * 500}),
        tasks(on={"image": "windows-2022"}, a={"command": "echo hello\n" * 499}),
    ),
    ("python-unsupported", "jobs.j.python", tasks(PYTHON, {"image": "windows-2022"}, a=ID), tasks(PYTHON, a=ID)),
    (
        "python-unsupported",
        "jobs.j.python",
        tasks(PYTHON, {"apptainer": True}, a={**ID, "apptainer": "docker://python"}),
        tasks(PYTHON, {"apptainer": True}, a=ID),
    ),
    (
        "folder-on-windows",
        "jobs.j.tasks.a.inputs",
        tasks(on={"image": "windows-2022"}, a={"command": "id", "inputs": [{"folder": "docs", "path": "%TEMP%"}]}),
        tasks(on={"image": "windows-2022"}, a={"command": "id", "inputs": [{"folder": "docs"}]}),
    ),
    (
        "too-many-tasks",
        "jobs.j.tasks",
        tasks(a=sweep("id", i={"from": 1, "to": 10**12})),
        tasks(a=sweep("id", i={"from": 1, "to": 10**6})),
    ),
    (
        "unknown-reference",
        "jobs.j.tasks.b.dependsOn",
        tasks(b={"command": "id", "dependsOn": "a"}),
        tasks(a={"command": "id"}, b={"command": "id", "dependsOn": "a"}),
    ),
    (
        "unknown-parameter",
        "jobs.j.tasks.a.command",
        tasks(a={"command": "echo {{.Id}}"}),
        tasks(a={"command": r"echo \{{.Id}}"}),
    ),
    (
        "parameter-misplaced",
        "jobs.j.tasks.a.sweep",
        tasks(a=sweep("echo $(( {{i}} ))", i=[1, "a[$(id)]"])),
        tasks(a=sweep("echo $(( {{i}} ))", i=[1, -2])),
    ),
    (
        "parameter-parsed-again",
        "jobs.j.tasks.a.command",
        tasks(a=sweep('bash -c "echo [{{v}}]"', v=["a", "x; echo RAN"])),
        tasks(a=sweep('bash -c "echo [{{v}}]"', v=["a", "b.txt"])),
    ),
    (
        "task-needs-more-slots",
        "jobs.j.tasks.a.slots",
        tasks(a={"command": "id", "slots": 2}),
        tasks(on={"taskSlots": 2}, a={"command": "id", "slots": 2}),
    ),
    (
        "job-without-nodes",
        "jobs.j.wait",
        tasks({"wait": True}, {"nodes": {}}, a={"command": "id"}),
        tasks({"wait": True}, a={"command": "id"}),
    ),
    (
        "unknown-reference",
        "jobs.j.tasks.b.dependsOn",
        tasks(**{"1": {"command": "id"}}, b={"command": "id", "dependsOn": {"from": 1, "to": 2**31 - 1}}),
        tasks(**{"1": {"command": "id"}}, b={"command": "id", "dependsOn": {"from": 1, "to": 1}}),
    ),
    (
        "unknown-parameter",
        "jobs.j.tasks.a.expectFiles",
        tasks(a={**sweep("id", n=[1]), "expectFiles": "{{m}}.png"}),
        tasks(a={**sweep("id", n=[1]), "expectFiles": "{{n}}.png"}),
    ),
    (
        "container-mismatch",
        "jobs.j.prepare.image",
        tasks({"prepare": {"command": "id", "image": "busybox"}}),
        tasks({"prepare": {"command": "id"}}, {"containers": {}}),
    ),
    (
        "container-mismatch",
        "jobs.j.tasks.a.apptainer",
        tasks(a={"command": "id", "apptainer": "a.sif"}),
        tasks(on={"apptainer": True}, a={"command": "id", "apptainer": "a.sif"}),
    ),
    (
        "conflicting-keys",
        "jobs.j.tasks.a.expectFiles",
        tasks(on={"containers": {}}, a={"command": ["--out"], "image": "tool", "expectFiles": "x"}),
        tasks(on={"containers": {}}, a={"command": ["tool", "--out"], "image": "tool", "expectFiles": "x"}),
    ),
    ("mpi-pool", "jobs.j.tasks.a.mpi", mpi(interNode=False), mpi()),
    ("mpi-pool", "jobs.j.tasks.a.mpi", mpi(taskSlots=2), mpi()),
    ("mpi-pool", "jobs.j.tasks.a.mpi", mpi(image="windows-2022"), mpi({"coordination": "smpd"}, image="windows-2022")),
    ("mpi-too-few-nodes", "jobs.j.tasks.a.mpi.nodes", mpi({"nodes": 3}), mpi({"nodes": "2"})),
    (
        "mpi-too-few-nodes",
        "jobs.j.tasks.a.mpi.nodes",
        mpi({"nodes": 2}, nodes=None, autoscale={"maxNodes": 4}),
        mpi({"nodes": 2}, nodes=None, autoscale={"maxNodes": 4, "minNodes": 2}),
    ),
    (
        "mpi-too-few-nodes",
        "jobs.j.tasks.a.mpi.nodes",
        mpi(nodes=None, autoscale={"formula": "$TargetDedicatedNodes = 2"}),
        mpi({"nodes": 2}, nodes=None, autoscale={"formula": "$TargetDedicatedNodes = 2"}),
    ),
    ("unknown-parameter", "jobs.j.tasks.a.mpi.setup", mpi({"setup": "load {{v}}"}), mpi({"setup": "load v"})),
    (
        "invalid-value",
        "jobs.j.env.A.vaultSecret",
        tasks({"env": {"A": {"vaultSecret": "https://vault.example.org/secrets/a"}}}),
        tasks({"env": {"A": {"vaultSecret": "https://Mine.vault.azure.net/secrets/a/ "}}}),
    ),
    (
        "name-clash",
        "network.subnets.GatewaySubnet",
        subnets(GatewaySubnet="10.40.0.0/24"),
        subnets(gateway="10.40.0.0/24"),
    ),
    ("name-clash", "schedules.s", {**schedule(), "jobs": {"S": {"pool": "cpu"}}}, schedule()),
    ("invalid-value", "schedules.s.every", schedule(every="30s"), schedule(every="1m")),
    ("missing-key", "schedules.s.every", schedule(every=None), schedule(every=None, start="2030-01-01 02:00")),
    (
        "invalid-value",
        "schedules.s.end",
        schedule(start="2030-01-01T00:30:00Z", end="2030-01-01T01:00+01:00"),
        schedule(start="2030-01-01", end="2030-01-01T01:00"),
    ),
    ("container-mismatch", "schedules.s.task.image", schedule(task={"command": "id", "image": "a"}), schedule()),
    ("user-credential", "users.ops.password", user(on={"image": "windows-2022"}), user()),
    ("user-credential", "users.ops.sshPublicKey", user(sshPublicKey=None, password={"secret": "s"}), user()),
    ("invalid-value", "users.ops.sshPublicKey", user(sshPublicKey=KEY[:-9]), user(sshPublicKey=f" {KEY}  a b\r\n")),
    ("invalid-value", "users.ops.sshPublicKey", user(sshPublicKey=f"{KEY}\n{KEY}"), user()),
    ("invalid-value", "users.ops.expires", user(expires="30d"), user(expires="2030-06-30 00:00:00 +0000 UTC")),
    ("name-clash", "users.ops", user(on={"userAccounts": {"Ops": {"password": {"secret": "s"}}}}), user()),
    (
        "invalid-value",
        "jobs.j.autoComplete",
        tasks({"autoComplete": True}),
        tasks({"autoComplete": True}, a={"command": "id"}),
    ),
    (
        "invalid-value",
        "jobs.j.tasks.a.onExit",
        tasks(a={"command": "id", "onExit": [{"codes": "3-5"}, {"codes": 5}]}),
        tasks(a={"command": "id", "onExit": [{"codes": "3-5"}, {"codes": 6}]}),
    ),
]


def image(publisher, offer, sku, **keys):
    return {"publisher": publisher, "offer": offer, "sku": sku, **keys}


def quotas(**limits):
    return {"checks": {"quotas": limits}}


FOCAL = image("canonical", "0001-com-ubuntu-server-focal", "20_04-lts")
NOBLE = image("canonical", "ubuntu-24_04-lts", "server")
UNLISTED = {"checks": {"ignore": ["unknown-image", "unknown-vm-size"]}}
GPU = {"vmSize": "Standard_NC4as_T4_v3", "image": "ubuntu-24.04"}
FOLLOWING = "$TargetDedicatedNodes = $PendingTasks;"
CLOSED = {"network": {"outbound": "none", "privateEndpoints": ["nodeManagement", "batchAccount"]}}
BLOB_SWEEP = tasks(a={"sweep": {"blobs": {"container": "data"}}, "command": "wc {{blob.path}}"})
BLOB_SWEEP |= {"network": {"privateEndpoints": ["blob"]}}
DRAINING = pool(rollout={"strategy": "drainFirst"})
CONTAINER = {"container": "data", "account": f"{ELSEWHERE}/Microsoft.Storage/storageAccounts/theirs"}


def formula(text):
    return pool(nodes=None, autoscale={"formula": f"{text}; $NodeDeallocationOption = taskcompletion"})


GUARDED = "$TargetDedicatedNodes = $ActiveTasks.GetSamplePercent(TimeInterval_Hour) < 70 ? 0 : max($%s.GetSample(3))"
NO_ROOM = subnets(a="10.40.0.0/29")["network"] | {"privateEndpoints": ["batchAccount", "nodeManagement", "blob"]}

CASES += [
    (
        "autoscale-formula",
        "pools.cpu.autoscale.formula",
        formula(GUARDED % "ActiveTask"),
        formula(GUARDED % "ActiveTasks"),
    ),
    (
        "autoscale-formula",
        "pools.cpu.autoscale.formula",
        formula("$TargetDedicatedNode = 3"),
        formula("$TargetDedicated = 3"),
    ),
    (
        "too-many-slots",
        "pools.cpu.autoscale.slotsPerTask",
        pool(nodes=None, autoscale={"maxNodes": 1, "slotsPerTask": 2}),
        pool(nodes=None, autoscale={"maxNodes": 1, "slotsPerTask": 2}, taskSlots=2),
    ),
    (
        "subnet-too-small",
        "network.subnets.a.cidr",
        pool() | {"network": NO_ROOM, "storage": {}},
        {"network": NO_ROOM, "storage": {}},
    ),
    ("no-gpu", "pools.cpu.gpuDriver", pool(**GPU, gpuDriver="amd"), pool(**GPU, gpuDriver="nvidia")),
    (
        "invalid-value",
        "checks.quotas.families.DDSv5",
        quotas(families={"DDSv5": 1}),
        quotas(families={"standardDDSv5Family": 1}),
    ),
    ("not-filled-in", "jobs.j.env.URL", tasks({"env": {"URL": "to-fill-in"}}), tasks({"env": {"URL": "filled"}})),
    (
        "name-clash",
        "jobs.j.tasks.t09",
        tasks(a={"command": "x", "sweep": {"repeat": 3, "firstId": "T08"}}, t09={"command": "x"}),
        tasks(a={"command": "x", "sweep": {"repeat": 3, "firstId": "T08"}}, t11={"command": "x"}),
    ),
    (
        "missing-key",
        "jobs.j.tasks.a.command",
        tasks(a={"retries": 1}),
        tasks(on={"containers": {}}, a={"image": "hello-world"}),
    ),
    (
        "looks-like-a-secret",
        "jobs.j.env.SECRET_KEY",
        tasks({"env": {"SECRET_KEY": "abcdEFGH1234abcd"}}),
        tasks({"env": {"RENDER_PASS": "beauty", "VAULT_SECRET": "my-secret-name"}}),
    ),
    (
        "looks-like-a-secret",
        "jobs.j.env.DB",
        tasks({"env": {"DB": "User=sa;Password=Hunter2Hunter2;"}}),
        tasks({"env": {"DB": "Password=$DB_PASSWORD2", "PASSWORD": "$DB_PASSWORD2"}}),
    ),
    ("unknown-key", "pools.cpu.node", pool(node=1), pool()),
    ("wrong-type", "pools.cpu.nodes.spot", pool(nodes={"spot": [1]}), pool(nodes={"spot": "1"})),
    ("out-of-range", "jobs.j.priority", tasks({"priority": 1001}), tasks({"priority": 1000})),
    (
        "bad-override",
        "pools.cpu.overrides.displayNam",
        pool(overrides={"displayNam": "x"}),
        pool(overrides={"displayName": "x"}),
    ),
    (
        "secret-not-set",
        "jobs.j.env.A.secret",
        tasks({"env": {"A": {"secret": "t"}}}),
        tasks({"env": {"A": {"secret": "s"}}}),
    ),
    (
        "looks-like-a-secret",
        "jobs.j.env.DB_PASSWORD",
        tasks({"env": {"DB_PASSWORD": "Tr0ub4dor&3x"}}),
        tasks({"env": {"PASSWORD_FILE": "/etc/db"}}),
    ),
    (
        "looks-like-a-secret",
        "jobs.j.tasks.a.command",
        tasks(a={"command": f"get AccountKey={'aB3' * 28}xy=="}),
        tasks(a={"command": "get AccountKey=$KEY"}),
    ),
    (
        "expiring-mount",
        "pools.cpu.mounts.m.sas",
        pool(mounts={"m": {**CONTAINER, "sas": {"secret": "s"}}}),
        pool(mounts={"m": CONTAINER}),
    ),
    ("image-end-of-life", "pools.cpu.image", pool(image=FOCAL), pool(image=NOBLE)),
    (
        "image-near-end-of-life",
        "pools.cpu.image",
        pool(image=image("microsoftwindowsserver", "windowsserver", "2016-datacenter")),
        pool(image="windows-2022"),
    ),
    ("vm-size-retired", "pools.cpu.vmSize", pool(vmSize="Standard_DC2s_v2"), pool(vmSize="Standard_D2ds_v4")),
    ("vm-size-retiring", "pools.cpu.vmSize", pool(vmSize="Standard_HB120rs_v2"), pool(vmSize="Standard_HB120rs_v3")),
    (
        "managed-image",
        "pools.cpu.image.gallery",
        pool(image={"gallery": f"{ELSEWHERE}/Microsoft.Compute/images/i", "nodeAgent": "batch.node.el 9"}),
        pool(image={"gallery": f"{ELSEWHERE}/Microsoft.Compute/galleries/g/images/i", "nodeAgent": "batch.node.el 9"}),
    ),
    (
        "image-architecture",
        "pools.cpu.image",
        pool(image=image("canonical", "ubuntu-24_04-lts", "server-arm64")) | UNLISTED,
        pool(vmSize="Standard_D2ps_v5", image=image("canonical", "ubuntu-24_04-lts", "server-arm64")) | UNLISTED,
    ),
    (
        "node-agent",
        "pools.cpu.image.nodeAgent",
        pool(image={**NOBLE, "nodeAgent": "batch.node.el 9"}),
        pool(image={**NOBLE, "nodeAgent": "batch.node.ubuntu 24.04"}),
    ),
    (
        "image-not-offered",
        "pools.cpu.image",
        pool(image=image("redhat", "rhel", "85-gen2")),
        pool(image="almalinux-9"),
    ),
    (
        "placeholder-id",
        "account.readers.a.principalId",
        {"account": {"readers": {"a": {"principalId": "00000000-0000-0000-0000-000000000001"}}}},
        {"account": {"readers": {"a": SOMEONE}}},
    ),
    (
        "container-option",
        "jobs.j.tasks.a.containerOptions",
        tasks(on={"containers": {}}, a={"image": "tools:1", "containerOptions": ["--gpus", "all"]}),
        tasks(on={"containers": {}}, a={"image": "tools:1", "containerOptions": ["--cpus", "2"]}),
    ),
    ("container-user", "jobs.j.tasks.a.user", windows_container_as(admin=False), windows_container_as(admin=True)),
    (
        "container-machine",
        "pools.cpu.vmSize",
        pool(**WINDOWS_DOCKER, vmSize="Standard_DS1_v2"),
        pool(**WINDOWS_DOCKER, vmSize="Standard_DS2_v2"),
    ),
    (
        "container-network",
        "network.addressSpace",
        pool(containers={}) | {"network": {"addressSpace": "172.17.0.0/16"}},
        pool() | {"network": {"addressSpace": "172.17.0.0/16"}},
    ),
    ("no-gpu-driver", "pools.cpu.image", pool(**GPU), pool(**GPU, gpuDriver="nvidia")),
    (
        "disk-not-supported",
        "pools.cpu.dataDisks.a.type",
        pool(vmSize="Standard_D2d_v5", dataDisks={"a": {**DISK, "type": "premium"}}),
        pool(dataDisks={"a": {**DISK, "type": "premium"}}),
    ),
    ("disk-not-supported", "pools.cpu.osDiskGiB", windows(osDiskGiB=64), windows(osDiskGiB=127)),
    (
        "formula-requeues",
        "pools.cpu.autoscale.formula",
        pool(nodes=None, autoscale={"formula": FOLLOWING}),
        pool(nodes=None, autoscale={"formula": f"{FOLLOWING} $NodeDeallocationOption = taskcompletion"}),
    ),
    (
        "registry-not-on-pool",
        "pools.cpu.containers.images",
        pool(containers={"images": "mine.azurecr.io/a"}),
        pool(containers={"images": "mcr.microsoft.com/a"}),
    ),
    ("no-way-out", "pools.cpu", CLOSED | pool(startTask={"packages": "jq"}), CLOSED | pool()),
    (
        "private-account",
        "account.publicAccess",
        CLOSED | pool() | {"account": {"publicAccess": False}},
        CLOSED | pool(),
    ),
    (
        "private-sweep",
        "jobs.j.tasks.a.sweep.blobs",
        BLOB_SWEEP | {"storage": {"containers": {"data": {}}, "publicAccess": False}},
        BLOB_SWEEP | {"storage": {"containers": {"data": {}}}},
    ),
    ("expired", "users.ops.expires", user(expires="2026-12-24"), user(expires="2026-12-26")),
    (
        "dependency-cycle",
        "jobs.j.tasks.a.dependsOn",
        tasks(a={"command": "id", "dependsOn": "a"}),
        tasks(a={"command": "id"}),
    ),
    (
        "job-without-nodes",
        "jobs.j.pool",
        tasks(on={"nodes": {"dedicated": 0}}),
        tasks(on={"nodes": None, "autoscale": {"maxNodes": 1}}),
    ),
    ("quota", "pools.cpu", DRAINING | quotas(dedicatedCores=1), DRAINING | quotas(dedicatedCores=2)),
    (
        "quota",
        "pools.cpu",
        DRAINING | quotas(families={"standardddsv5family": 0}),
        DRAINING | quotas(families={"standardFSv2Family": 0}),
    ),
    (
        "quota",
        "pools.cpu",
        pool(nodes={"spot": 0}) | quotas(dedicatedCores=0),
        pool(nodes={"spot": 1}) | quotas(dedicatedCores=0),
    ),
    ("quota", "jobs", tasks() | quotas(jobs=0), tasks() | quotas(jobs=1)),
    (
        "quota-peak",
        "pools.cpu",
        pool(nodes=None, autoscale={"maxNodes": 3, "spotPercent": 100}) | quotas(spotCores=5),
        pool(nodes=None, autoscale={"maxNodes": 3, "spotPercent": 100}) | quotas(spotCores=6),
    ),
    (
        "quota-fallback",
        "pools.cpu.vmSize",
        pool(fallbackSizes=[OLDER]) | quotas(families={"standardDDSv5Family": 0, "standardDDSv4Family": 4}),
        pool(fallbackSizes=[OLDER]) | quotas(families={"standardDDSv5Family": 4, "standardDDSv4Family": 0}),
    ),
    (
        "quota",
        "pools.cpu",
        pool(fallbackSizes=[OLDER]) | quotas(families={"standardDDSv5Family": 0, "standardDDSv4Family": 0}),
        # The old pool keeps its family's cores, and the new one falls back.
        pool(fallbackSizes=[OLDER]) | quotas(families={"standardDDSv5Family": 2, "standardDDSv4Family": 2}),
    ),
    ("fallback-size-smaller", FALLBACK, pool(fallbackSizes=["Standard_F2s_v2"]), pool(fallbackSizes=[OLDER])),
    (
        "fallback-size",
        FALLBACK,
        pool(vmSize="Standard_NC4as_T4_v3", fallbackSizes=["Standard_E4ds_v5"]),
        pool(vmSize="Standard_NC4as_T4_v3", fallbackSizes=["Standard_NC8as_T4_v3"]),
    ),
    (
        "fallback-size",
        FALLBACK,
        pool(vmSize="Standard_D4ds_v5", taskSlots="cores", fallbackSizes=["Standard_E2ds_v5"]),
        pool(vmSize="Standard_D4ds_v5", taskSlots=2, fallbackSizes=["Standard_E2ds_v5"]),
    ),
    (
        "too-many-slots",
        FALLBACK,
        pool(vmSize="Standard_D4ds_v5", taskSlots=9, fallbackSizes=["Standard_E2ds_v5"]),
        pool(vmSize="Standard_D4ds_v5", taskSlots=8, fallbackSizes=["Standard_E2ds_v5"]),
    ),
    ("invalid-value", "pools.cpu.fallbackSizes", pool(fallbackSizes=[SIZE.lower()]), pool(fallbackSizes=[])),
    ("quota-roll", "pools.cpu.rollout", pool() | quotas(dedicatedCores=3), pool() | quotas(dedicatedCores=4)),
    ("quota-roll", "pools", pool() | quotas(pools=1), pool(poolId="fixed") | quotas(pools=1)),
    ("quota-roll", "pools", DRAINING | quotas(pools=1), DRAINING | quotas(pools=2)),
]

CASES += AUTO_STORAGE_CASES
CASES += NETWORK_CASES
CASES += USER_SUBSCRIPTION_CASES
CASES += SLURM_CASES
CASES += CLIENT_CASES
CASES += FEATURE_CASES
CASES += PROTECTION_CASES
CASES += MONITORING_CASES
CASES += EXISTING_POOL_CASES
CASES += NAME_CASES


def test_every_rule_has_a_failing_and_a_passing_case():
    in_tables = {case[0] for case in (*CASES, *FILE_CASES, *FORMULA_CASES)}
    tested_below = {"api-version-retiring"}
    # These need files, and are in tests/checks/test_inputs.py.
    tested_below |= {"config-too-large", "csv-row-incomplete", "script-runs-on"}
    # This is about job files alone, and is in tests/checks/test_job_files.py.
    tested_below.add("job-access")
    # This needs a late day, and is in tests/autoscale/test_time_zones.py.
    tested_below.add("time-zone-ending")
    # This needs what Azure shows of a pool, and is in tests/checks/test_existing_pools.py.
    tested_below.add("existing-pool-empty")
    # These need a region, and are in tests/cost/test_limit.py.
    tested_below |= {"cost-limit", "cost-unknown"}
    # These need Pulumi, and are in tests/e2e/test_pools.py.
    tested_in_a_preview = {"stack-reference", "bad-certificate"}
    assert in_tables | tested_below | tested_in_a_preview == CATALOGUE.keys()


def test_a_retiring_api_version_is_reported(monkeypatch):
    """No version that this release sends has an end date, so the failing case sends an older one."""
    config = {"certificates": {"tls": {"pem": {"secret": "s"}}}}
    day = date(2027, 1, 1)
    assert check_config(config, ["s"], ROOT, today=day)[1] == []
    monkeypatch.setattr(api_versions, "VAULT_MANAGEMENT", "2024-11-01")
    findings = check_config(config, ["s"], ROOT, today=day)[1]
    assert [(finding.rule, finding.path, finding.severity) for finding in findings] == [
        ("api-version-retiring", "certificates", "warning")
    ]


@pytest.mark.parametrize(("rule", "path", "failing", "passing"), CASES, ids=[case[0] for case in CASES])
def test_rule(rule, path, failing, passing):
    assert [(finding.rule, finding.path) for finding in check_config(failing, ["s"], ROOT)[1]] == [(rule, path)]
    assert check_config(passing, ["s"], ROOT)[1] == []


def test_a_private_key_in_place_of_the_public_one_is_refused_without_being_shown():
    (finding,) = check_config(user(sshPublicKey=new_ssh_key()[0]), [], ROOT)[1]
    assert "This is a private key" in finding.message and finding.value is None


@pytest.mark.parametrize(
    ("name", "value", "severities"),
    [
        ("DB_PWD", "Tr0ub4dor", ["error"]),
        ("PROD_PWD", "Tr0ub4dor", ["warning"]),
        ("ad_pwd", "Tr0ub4dor", ["warning"]),
        ("GOLD_PWD", "Tr0ub4dor", ["warning"]),
        ("CLOUD_PWD", "Password=Hunter2Hunter2", ["error"]),
        ("OLD_PWD", "scratch", []),
        ("BUILD_PWD", "/scratch", []),
    ],
)
def test_a_password_under_a_name_that_release_1_accepted_is_only_warned_of(name, value, severities):
    findings = check_config(tasks({"env": {name: value}}), [], ROOT)[1]
    assert [finding.severity for finding in findings] == severities


def repeated(**keys):
    return {"command": "id", "sweep": {"repeat": 3, **keys}}


@pytest.mark.parametrize(
    ("entries", "dependency", "advice"),
    [
        ({"s": repeated(firstId="1")}, {"from": 1, "to": 3}, "The task 1 belongs to the sweep s.*Depend on s,"),
        ({"1": ID, "s": repeated(firstId="02")}, {"from": 1, "to": 3}, "The task 2 belongs to the sweep s"),
        ({"s": repeated(firstId="1")}, {"from": 4, "to": 5}, "This job has no task 4"),
        ({"s": repeated(firstId="t1")}, {"from": 1, "to": 3}, "This job has no task 1"),
        ({"1": repeated()}, {"from": 1, "to": 1}, 'no task 1, since the entry 1 is a sweep.*Depend on "1",'),
        ({"1": repeated(firstId="5")}, {"from": 1, "to": 1}, "the entry 1 is a sweep"),
        ({"1": repeated(firstId="1")}, {"from": 1, "to": 1}, None),
        ({"01": ID, "2": ID}, {"from": 1, "to": 2}, None),
        ({"s": repeated()}, "s-2", "The task s-2 belongs to the sweep s.*Depend on s,"),
        ({"s": repeated()}, "s-4", "This job has no such task"),
    ],
)
def test_a_dependency_on_a_part_of_a_sweep_is_told_to_name_its_key(entries, dependency, advice):
    findings = check_config(tasks(**entries, last={**ID, "dependsOn": dependency}), [], ROOT)[1]
    if advice is None:
        assert findings == []
    else:
        (finding,) = findings
        assert re.search(advice, f"{finding.message} {finding.fix}")


@pytest.mark.parametrize(
    ("keys", "severities"),
    [
        ({"nodes": {"dedicated": 1}}, []),
        ({"nodes": {"dedicated": 3}}, ["error"]),
        ({"nodes": {"dedicated": 3}, "readiness": {"minReadyPercent": 30}}, ["warning"]),
        ({"nodes": None, "autoscale": {"maxNodes": 3}}, ["warning"]),
        ({"nodes": None, "autoscale": {"maxNodes": 4}}, ["error"]),
        ({"overrides": {"scaleSettings": {"fixedScale": {"targetDedicatedNodes": 4}}}}, ["warning"]),
    ],
)
def test_endpoints_that_no_key_places_are_counted_in_the_first_subnet(keys, severities):
    config = pool(subnet="a", rollout={"strategy": "drainFirst"}, **keys) | subnets(a="10.40.0.0/29", z="10.40.1.0/24")
    config["network"]["privateEndpoints"] = ["batchAccount", "nodeManagement"]
    findings = check_config(config, [], ROOT)[1]
    assert [(finding.rule, finding.severity) for finding in findings] == [
        ("subnet-too-small", severity) for severity in severities
    ]


@pytest.mark.parametrize(
    ("keys", "paths"),
    [
        (
            {"interNode": True, "overrides": {"scaleSettings": {"fixedScale": {"targetDedicatedNodes": 150}}}},
            ["interNode"],
        ),
        (
            {"nodes": {"dedicated": 150}, "overrides": {"interNodeCommunication": "Enabled"}},
            ["overrides.interNodeCommunication"],
        ),
        ({"interNode": True, "nodes": {"dedicated": 150}, "overrides": {"interNodeCommunication": "Disabled"}}, []),
    ],
)
def test_the_size_of_an_inter_node_pool_is_judged_with_its_overrides(keys, paths):
    findings = check_config(pool(**keys), [], ROOT)[1]
    assert [(finding.rule, finding.path) for finding in findings] == [
        ("inter-node-size", f"pools.cpu.{path}") for path in paths
    ]


def test_a_formula_is_judged_on_the_day_that_is_asked_for():
    formula = (
        "$NodeDeallocationOption = taskcompletion; $TargetDedicatedNodes = "
        "time().year > 2029 ? max($PendingTasks.GetSample(TimeInterval_Minute * 5, 70)) : 1;"
    )
    config = pool(nodes=None, autoscale={"formula": formula})

    def rules_on(day):
        return [finding.rule for finding in check_config(config, [], ROOT, today=day)[1]]

    assert "formula-samples" not in rules_on(date(2027, 1, 1))
    assert "formula-samples" in rules_on(date(2031, 1, 1))
