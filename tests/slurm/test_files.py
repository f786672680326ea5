"""The configuration and the scripts that a cluster's machines get."""

import subprocess
import sys

import pytest
import yaml

from batchyard.checks import check_config
from batchyard.plan.clouds import PUBLIC
from batchyard.plan.slurm.bootstrap import Bootstrap, DeployedValues, cloud_init, reconciler_archive
from batchyard.plan.slurm.cluster import controller_addresses, ssh_rule, uid_of
from batchyard.plan.slurm.conf import conf_files
from tests.harness import ELSEWHERE, ROOT, SIZE, assert_golden, spec_of
from tests.slurm.programs import under_overlay

KEY = f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43}"


def stack(pool=None, partition=None, sections=None, **slurm):
    main = {"pools": {"cpu": {"maxNodes": 4}}, **(partition or {})}
    return {
        "storage": {"shares": {"home": {}, "state": {}, "smb": {"protocol": "smb"}}, "allowKeys": True},
        "users": {"ops": {"sshPublicKey": f"{KEY} it's $(id)", "admin": True}},
        "pools": {
            "cpu": {"vmSize": SIZE, **(pool or {})},
            "gpu": {"vmSize": "Standard_NC48ads_A100_v4", "readiness": {"probe": False}},
        },
        "slurm": {"sharedHome": {"share": "home"}, "login": {"users": "ops"}, "partitions": {"main": main}, **slurm},
        **(sections or {}),
    }


FULL = stack(
    controller={"count": 2, "stateShare": "state"},
    volumes={"apps": {"nfs": "10.0.0.9:/apps", "path": "/apps"}},
    nodes={"lab[01-04]": {"CPUs": 8, "NodeAddr": "192.168.0.[1-4]"}},
    partitions={
        "low": {"pools": {"cpu": None, "gpu": None}, "preempt": "requeue", "oversubscribe": "force:2", "default": True},
        "cpu": {"pools": {"cpu": {"maxNodes": 4, "keepWarm": 1, "priority": "spot"}}, "nodes": "lab[01-04]"},
        "gpu": {
            "pools": {"gpu": {"maxNodes": 2, "weight": 5, "features": "big"}},
            "maxTime": "36h",
            "priorityTier": 2,
            "options": {"Hidden": True},
        },
    },
    extraConfig={
        "slurmctldparameters": "max_dbd_msg_action=discard",
        "TreeWidth": 100,
        "RebootProgram": "/sbin/shutdown -r",
    },
)
THERE = {name: f"{ELSEWHERE}/Microsoft.Network/virtualNetworks/{name}/subnets/a" for name in ("nodes", "far")}
EXISTING = {"network": {"existing": {"subnets": THERE}}}
FIXED = {"addresses": "10.1.0.9"}
RDMA = {"vmSize": "Standard_HB120rs_v3", "interNode": True}
BOTH = {"pools": {"cpu": {"maxNodes": 1}, "gpu": {"maxNodes": 1}}}
INJECTED = "a\nSlurmUser=root"

SLURM_CASES = [
    ("slurm-pool", "pools.cpu.image", stack({"image": "almalinux-9"}), stack({"image": "ubuntu-hpc-24.04"})),
    ("slurm-pool", "pools.cpu.image", stack({"image": "windows-2022"}), stack()),
    ("slurm-pool", "pools.cpu.nodes", stack({"nodes": {"dedicated": 1}}), stack()),
    ("slurm-pool", "pools.cpu.autoscale", stack({"autoscale": {"maxNodes": 1}}), stack()),
    (
        "slurm-pool",
        "users.a.pools",
        stack(sections={"users": {"a": {"sshPublicKey": KEY, "pools": "cpu"}}}, login={}),
        stack(),
    ),
    (
        "slurm-partition",
        "slurm.partitions.main.pools.cpu",
        stack(RDMA, BOTH),
        stack({**RDMA, "interNode": False}, BOTH),
    ),
    ("slurm-partition", "slurm.partitions.main.pools.cpu.maxNodes", stack(partition={"pools": {"cpu": None}}), FULL),
    (
        "slurm-partition",
        "slurm.partitions.main.nodes",
        stack(partition={"nodes": "lab1"}),
        stack(partition={"nodes": "lab1"}, nodes={"lab1": {}}),
    ),
    ("slurm-name", "slurm.partitions.Default", stack(partitions={"Default": BOTH}), stack(partitions={"normal": BOTH})),
    (
        "slurm-name",
        "slurm.extraConfig.include",
        stack(extraConfig={"include": "/tmp/a"}),
        stack(extraConfig={"MinJobAge": 9}),
    ),
    (
        "slurm-user",
        "users.slurm",
        stack(sections={"users": {"slurm": {"sshPublicKey": KEY}}}, login={"users": "slurm"}),
        stack(),
    ),
    ("slurm-volume", "slurm.sharedHome.share", stack(sharedHome={"share": "smb"}), stack()),
    ("missing-key", "slurm.sharedHome", stack(sharedHome=None), stack()),
    ("missing-key", "slurm.controller.stateShare", stack(controller={"count": 2}), stack()),
    (
        "slurm-network",
        "slurm.controller.addresses",
        stack(sections=EXISTING),
        stack(sections=EXISTING, controller=FIXED),
    ),
    (
        "slurm-network",
        "slurm.controller.addresses",
        stack(controller=FIXED),
        stack(controller={"addresses": "10.40.0.9"}),
    ),
    ("slurm-network", "pools.cpu.subnet", stack({"subnet": "far"}, sections=EXISTING, controller=FIXED), stack()),
    (
        "slurm-machine",
        "slurm.login.vmSize",
        stack(login={"vmSize": "Standard_D2_v2"}),
        stack(login={"vmSize": "d4ds_v5"}),
    ),
    (
        "invalid-value",
        "slurm.login.dnsName",
        stack(login={"allowFrom": "203.0.113.7", "dnsName": "acme-login"}),
        stack(login={"allowFrom": "203.0.113.7", "dnsName": "acme-hpc"}),
    ),
    (
        "open-login",
        "slurm.login.allowFrom",
        stack(login={"allowFrom": "0.0.0.0/0"}),
        stack(login={"allowFrom": "203.0.113.7"}),
    ),
    (
        "quota-peak",
        "pools.cpu",
        stack(sections={"checks": {"quotas": {"dedicatedCores": 7}}}),
        stack(sections={"checks": {"quotas": {"dedicatedCores": 8}}}),
    ),
    ("invalid-value", "slurm.extraConfig.A", stack(extraConfig={"A": INJECTED}), stack(extraConfig={"A": "a b"})),
    ("invalid-value", "slurm.partitions.main.options.A", stack(partition={"options": {"A": 'a" B="c'}}), stack()),
    (
        "invalid-value",
        "slurm.sharedHome.path",
        stack(sharedHome={"share": "home", "path": "/etc/a"}),
        stack(sharedHome={"share": "home", "path": "/mnt/a/"}),
    ),
]


def bootstrap(config=FULL):
    spec = spec_of(**config)
    names = {name: name for name in ("controller", "login", "cpu", "gpu")}
    deployed = DeployedValues(
        "https://a", "https://m", "https://d", names, names, names, {"home": "h:/a", "state": "h:/b"}
    )
    addresses = controller_addresses(spec.slurm, spec.network)
    return Bootstrap(spec.slurm, spec.pools, spec.users, addresses, PUBLIC, "o/p/s", deployed)


def test_jobs_of_the_stack_cannot_use_a_slurm_pool():
    findings = check_config(stack(sections={"jobs": {"j": {"pool": "cpu"}}}), [], ROOT)[1]
    assert [(each.rule, each.path) for each in findings] == [("slurm-pool", "jobs.j.pool")]


def test_the_rendered_files_addresses_and_uids():
    made = bootstrap()
    files = {name: text.splitlines() for name, text in conf_files(made.slurm, made.pools, made.addresses).items()}
    assert "NodeName=gpu-[1-2] Name=gpu File=/dev/nvidia[0-1]" in files["gres.conf"]
    gpu = "State=CLOUD CPUs=48 Sockets=1 CoresPerSocket=48 ThreadsPerCore=1 RealMemory=428032 Gres=gpu:2 Weight=5"
    gpu += " Features=standard_nc48ads_a100_v4,a100,dedicated,big"
    assert {f"NodeName=gpu-[1-2] {gpu}", "SuspendExcNodes=cpu-[1-1],lab[01-04]"} <= set(files["slurm.conf"])
    assert_golden("slurm", {**files, "uid": uid_of("ops", made.users["ops"])})


def test_slurm_reads_a_config_with_every_feature(tmp_path, slurm_tree):
    made = bootstrap()
    text = conf_files(made.slurm, made.pools, made.addresses)["slurm.conf"].replace("SlurmUser=slurm", "SlurmUser=root")
    (tmp_path / "slurm.conf").write_text(text)
    command = under_overlay("scontrol", "show", "aliases", "lab02")
    result = subprocess.run(
        command, env={"SLURM_CONF": str(tmp_path / "slurm.conf"), "PATH": "/usr/bin"}, capture_output=True, text=True
    )
    assert (result.stdout.strip(), result.stderr) == ("lab02", "")


@pytest.mark.parametrize("kind", ["controller", "login", "node"])
def test_the_scripts_pass_shellcheck(kind, workflow_tools):
    script = bootstrap().node_script("cpu") if kind == "node" else bootstrap().machine_script(kind, 1)
    if kind != "node":
        script = script.replace('. "$staged/common.sh"', (ROOT / "src/batchyard/slurm/scripts/common.sh").read_text())
    # SC2016 is for the files that a script carries as quoted text.
    result = subprocess.run(["shellcheck", "-e", "SC2016,SC1003", "-"], input=script, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:]


def test_cloud_init_takes_its_config(tmp_path, slurm_tree):
    (tmp_path / "user-data").write_text(cloud_init())
    command = under_overlay("/usr/bin/python3", "/usr/bin/cloud-init", "schema", "-c", tmp_path / "user-data")
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "Valid" in result.stdout, result
    # The schema lets a misspelt top-level key pass.
    assert yaml.safe_load(cloud_init()).keys() == {"ssh_pwauth", "disable_root", "bootcmd"}


def test_the_reconciler_is_the_same_file_each_time_and_needs_only_python(tmp_path):
    (tmp_path / "a.pyz").write_bytes(reconciler_archive())
    assert reconciler_archive() == (tmp_path / "a.pyz").read_bytes()
    result = subprocess.run([sys.executable, "-I", "-S", tmp_path / "a.pyz", "--help"], capture_output=True, text=True)
    assert "make-room" in result.stdout, result


def test_ssh_ranges_that_overlap_become_one():
    rule = ssh_rule(("203.0.113.7/32", "192.0.2.0/24", "203.0.113.0/24"))
    assert rule["sourceAddressPrefixes"] == ["192.0.2.0/24", "203.0.113.0/24"]


@pytest.mark.parametrize("name", ["slurm-data", "slurm_data"])
def test_a_mount_with_a_reserved_name_is_told_of_both_prefixes(name):
    findings = check_config(stack({"mounts": {name: {"share": "state"}}}), [], ROOT)[1]
    (finding,) = [each for each in findings if each.rule == "slurm-pool"]
    assert "slurm- or slurm_" in finding.message


@pytest.mark.parametrize(
    ("size", "classes"),
    [
        ("Standard_NC144ds_xl_RTXPRO6000BSE_v6", "rtxpro6000"),
        ("Standard_NV4as_v4", "mi25"),
        ("Standard_NC4as_T4_v3", "t4"),
        ("Standard_ND96asr_v4", "a100"),
        ("Standard_ND40rs_v2", "v100"),
        # Release 1 gave these sizes the first word too, and jobs may ask for it.
        ("Standard_NC6s_v3", "nc6s,v100"),
        ("Standard_NV12s_v3", "nv12s,m60"),
    ],
)
def test_a_node_has_its_gpu_class_as_a_feature(size, classes):
    spec = spec_of(**stack())
    # The size is set after the checks, which refuse one that Azure has retired.
    pools = {"cpu": spec.pools["cpu"].model_copy(update={"vm_size": size})}
    text = conf_files(spec.slurm, pools, ["10.0.0.4"])["slurm.conf"]
    assert f"Features={size.lower()},{classes},dedicated\n" in text


def test_an_inter_node_pool_is_judged_by_the_size_that_slurm_gives_it():
    config = stack({"interNode": True}, {"pools": {"cpu": {"maxNodes": 150}}})
    assert "inter-node-size" in [finding.rule for finding in check_config(config, [], ROOT)[1]]


@pytest.mark.parametrize(("hosts", "paths"), [((9, 9, 8), ["slurm.controller.addresses"]), ((9, 8, 8), [])])
def test_two_controllers_cannot_get_one_address(hosts, paths):
    controller = {"count": 2, "stateShare": "state", "addresses": [f"10.40.0.{host}" for host in hosts]}
    findings = check_config(stack(controller=controller), [], ROOT)[1]
    assert [finding.path for finding in findings if finding.rule == "invalid-value"] == paths
