from datetime import timedelta

import pytest
import yaml

from batchyard.dataplane.jobs.task_secrets import new_ssh_key
from tests.harness import ELSEWHERE
from tests.shipyard.conftest import POOL, SUBSCRIPTION, docker

KEY = new_ssh_key()[1]
NETWORK = {
    "name": "net",
    "resource_group": "lab",
    "address_space": "10.0.0.0/16",
    "subnet": {"name": "a", "address_prefix": "10.0.1.0/24"},
}


def image(publisher, offer, sku):
    return {"vm_configuration": {"platform_image": {"publisher": publisher, "offer": offer, "sku": sku}}}


@pytest.mark.parametrize(
    ("pool", "in_docker", "size", "sku"),
    [
        ({"vm_size": "STANDARD_A9"}, False, "Standard_HB120rs_v3", "2404"),
        ({"vm_size": "Standard_NV6_Promo"}, True, "Standard_NC8as_T4_v3", "2404"),
        (
            {"vm_size": "standard_d2_v3", **image("Canonical", "ubuntu-24_04-lts", "server-gen1")},
            False,
            "Standard_D2_v3",
            "server-gen1",
        ),
        (image("OpenLogic", "CentOS", 7.6), False, "Standard_D4ds_v5", "9-gen2"),
        (image("canonical", "ubuntu-24_04-lts", "server"), True, "Standard_D4ds_v5", "2404"),
        (
            image("MicrosoftWindowsServer", "WindowsServer", "2012-R2-Datacenter"),
            False,
            "Standard_D4ds_v5",
            "2022-datacenter-g2",
        ),
    ],
)
def test_only_what_cannot_stay_gets_a_successor(imported, pool, in_docker, size, sku):
    result = imported(pool=pool, resources={"docker_images": ["tools:1"] * in_docker})
    assert (result.pool.vm_size, result.pool.image.sku) == (size, sku)
    assert (result.outcome("image.sku")[0] == "changed") == (sku != "server-gen1") == ("CHANGED: " in result.text)


def scenario(name, **keys):
    return {"autoscale": {"scenario": {"name": name, "maximum_vm_count": {"dedicated": 4, "low_priority": 8}, **keys}}}


def test_scenarios(imported):
    scale = imported(pool={**scenario("pending_tasks"), "task_slots_per_node": 4}).pool
    assert (scale.slots, scale.fill, scale.autoscale.interval) == (4, "pack", timedelta(minutes=15))
    assert (scale.autoscale.min_nodes, scale.autoscale.max_nodes, scale.autoscale.spot_percent) == (2, 12, 67)
    hours = imported(
        pool=scenario("workday", time_ranges={"work_hours": {"start": 7, "end": 23}})
    ).pool.autoscale.working_hours
    assert (hours.days, hours.hours) == (("mon", "tue", "wed", "thu", "fri"), "07:00-24:00")
    weekend = imported(pool=scenario("weekend", bias_node_type="dedicated")).pool.autoscale
    assert (weekend.working_hours.days, weekend.max_nodes, weekend.spot_percent) == (("sun", "sat"), 4, 0)
    formula = imported(pool=scenario("workday_with_offpeak_max_low_priority")).pool.autoscale.formula
    assert "$TargetDedicatedNodes = $open ? 4 : 2;\n$TargetLowPriorityNodes = 8;" in formula
    auto = imported(tasks=[docker()], job={"auto_pool": {"pool_lifetime": "job"}}).pool.autoscale
    assert (auto.min_nodes, auto.max_nodes) == (0, 2)


def test_a_user_with_a_key_keeps_the_access_rules(imported, tmp_path):
    (tmp_path / "id.pub").write_text(f"\ufeff{KEY}\r\n")
    rules = {"allow": ["203.0.113.7", "198.51.100.0/24"], "deny": ["*"], "starting_port": 49500}
    result = imported(
        pool={"ssh": {"username": "ops", "ssh_public_key": "id.pub", "expiry_days": 7}, "remote_access_control": rules}
    )
    user, nat = result.spec.users["ops"], result.pool.inbound_nat["ssh"]
    assert (user.ssh_public_key, user.pools, f"{user.expires:%F}") == (KEY, ("work",), "2027-01-01")
    assert (nat.frontend_ports, nat.allow_from) == ((49500, 49999), ("198.51.100.0/24", "203.0.113.7/32"))


def test_a_user_without_a_key_is_reported_and_opens_no_port(imported):
    result = imported(pool={"ssh": {"username": "ops", "ssh_public_key_data": new_ssh_key()[0]}})
    assert not result.spec.users and not result.pool.public_ips and "PRIVATE" not in result.text
    assert "has no key" in result.outcome("ssh.username")[1]


def test_own_addresses_carry_over(imported):
    addresses = tuple(f"{ELSEWHERE}/Microsoft.Network/publicIPAddresses/{name}" for name in "ab")
    result = imported(pool={"public_ips": list(addresses)})
    assert result.pool.own_addresses == addresses and "A roll needs a second set" in str(result.report.keys)


def test_a_windows_pool(imported):
    share = {
        "volume_driver": "azurefile",
        "storage_account_settings": "data",
        "azure_file_share_name": "art",
        "container_path": "C:\\art",
    }
    pool = {
        **image("MicrosoftWindowsServer", "WindowsServer", "2019-Datacenter-with-Containers"),
        "rdp": {"username": "ops", "password": "Tr0ub4dor&3"},
        "remote_access_control": {"allow": ["203.0.113.7"]},
        "additional_node_prep": {"commands": {"post": ["dir C:\\"]}},
    }
    result = imported(
        pool=pool,
        tasks=[docker('C:\\bin\\r.exe "a b"')],
        resources={"volumes": {"shared_data_volumes": {"art": share}}},
    )
    assert result.tasks()["task-00000"]["commandLine"] == 'C:\\bin\\r.exe "a b"'
    assert (result.pool.mounts["art"].drive, result.pool.inbound_nat["rdp"].backend_port) == ("Z", 3389)
    assert sorted(result.report.secrets) == ["labdata-key", "rdp-password"] and result.pool.start_task.shell == "cmd"


def test_what_exists_is_used_where_the_files_give_its_id(imported):
    batch = {"account_service_url": "https://lab.westus2.batch.azure.com/", "resource_group": "lab"}
    result = imported(pool={"virtual_network": NETWORK}, credentials={"batch": batch})
    group = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/lab/providers"
    assert result.spec.account.existing == f"{group}/Microsoft.Batch/batchAccounts/lab"
    assert result.spec.network.existing.subnets == {"a": f"{group}/Microsoft.Network/virtualNetworks/net/subnets/a"}
    assert "azure-native:location: westus2" in result.text and result.pool.public_ips and not result.report.gaps
    made = imported(pool={"virtual_network": {**NETWORK, "create_nonexistant": True}}).spec.network
    assert made.ranges == {"a": "10.0.1.0/24"}


def test_a_slurm_cluster(imported, tmp_path):
    (tmp_path / "login.sh").write_text("true\n")
    machines = {
        "ssh": {"username": "ops", "ssh_public_key_data": KEY},
        "vm_size": "STANDARD_D2_V2",
        "virtual_network": NETWORK,
    }
    pool = {"compute_node_type": "low_priority", "max_compute_nodes": 9, "weight": 4}
    own = {
        "partition": "PartitionName=lab Nodes=lab[1-2],big Default=YES",
        "nodes": ["NodeName=lab[1-2],big CPUs=8 State=UNKNOWN"],
    }
    slurm = {
        "cluster_id": "My-Cluster",
        "controller": {**machines, "vm_count": 3, "public_ip": {"enabled": False}, "network_security": {"ssh": ["*"]}},
        "login": {**machines, "network_security": {"ssh": ["203.0.113.7"]}, "additional_prep_script": "login.sh"},
        "shared_data_volumes": {
            "apps": {"host_mount_path": "/apps", "store_slurmctld_state": False},
            "home": {"host_mount_path": "/shared", "store_slurmctld_state": True},
        },
        "slurm_options": {
            "elastic_partitions": {
                "spot": {
                    "batch_pools": {"My_Pool": pool},
                    "other_options": "MaxNodes=4",
                    "preempt_mode": "suspend,gang",
                }
            },
            "unmanaged_partitions": [own],
        },
    }
    spec = imported(pool={"id": "My_Pool", "virtual_network": NETWORK}, slurm={"slurm": slurm}).spec
    cluster = spec.slurm
    assert (cluster.name, cluster.shared_home.path, cluster.volumes["apps"].path) == ("mycluster", "/shared", "/apps")
    assert (cluster.controller.count, cluster.controller.allow_from, cluster.login.allow_from) == (
        2,
        (),
        ("203.0.113.7/32",),
    )
    assert (cluster.login.users, cluster.login.script.text, list(spec.pools)) == (("ops",), "true\n", ["my-pool"])
    assert cluster.pools["my-pool"].model_dump(exclude_defaults=True) == {
        "max_nodes": 9,
        "priority": "spot",
        "weight": 5,
    }
    assert (cluster.partitions["spot"].options, cluster.partitions["spot"].preempt) == ({"MaxNodes": "4"}, "suspend")
    assert cluster.nodes == {"lab[1-2]": {"CPUs": "8"}, "big": {"CPUs": "8"}} and cluster.partitions["lab"].default
    assert not spec.pools["my-pool"].apptainer

    both_kinds = {"docker_images": ["tools:1"], "singularity_images": {"unsigned": [{"image": "docker://tools:1"}]}}
    pool = {"id": "My_Pool", "virtual_network": NETWORK}
    assert imported(pool=pool, slurm={"slurm": slurm}, resources=both_kinds).spec.pools["my-pool"].apptainer


@pytest.mark.parametrize(
    ("state", "options", "status"),
    [("DRAIN", {"State": "DRAIN"}, "mapped"), ("unknown", {}, "mapped"), ("CLOUD", {}, "changed")],
)
def test_the_state_of_an_unmanaged_node_is_kept_or_reported(imported, state, options, status):
    machines = {
        "ssh": {"username": "ops", "ssh_public_key_data": KEY},
        "vm_size": "STANDARD_D2_V2",
        "virtual_network": NETWORK,
    }
    pools = {"work": {"compute_node_type": "dedicated", "max_compute_nodes": 2}}
    own = {"partition": "PartitionName=lab Nodes=big", "nodes": [f"NodeName=big State={state}"]}
    slurm = {
        "cluster_id": "lab",
        "controller": machines,
        "login": machines,
        "shared_data_volumes": {"home": {"host_mount_path": "/shared", "store_slurmctld_state": True}},
        "slurm_options": {"elastic_partitions": {"all": {"batch_pools": pools}}, "unmanaged_partitions": [own]},
    }
    result = imported(pool={"virtual_network": NETWORK}, slurm={"slurm": slurm})
    assert result.spec.slurm.nodes == {"big": options}
    assert result.outcome("unmanaged_partitions[0].nodes")[0] == status


@pytest.mark.parametrize(
    ("ids", "names"),
    [(["gpu_a", "gpu-a"], ["gpu-a", "gpu-a-2"]), (["a" * 44 + "1", "a" * 44 + "2"], ["a" * 44, "a" * 44 + "-2"])],
)
def test_slurm_pools_whose_ids_give_the_same_name_stay_apart(imported, ids, names):
    machines = {"ssh": {"username": "ops", "ssh_public_key_data": KEY}, "vm_size": "STANDARD_D2_V2"}
    partitions = {
        "small": {"batch_pools": {ids[0]: {"compute_node_type": "dedicated", "max_compute_nodes": 2}}},
        "large": {"batch_pools": {ids[1]: {"compute_node_type": "dedicated", "max_compute_nodes": 2}}},
    }
    slurm = {
        "cluster_id": "lab",
        "controller": machines,
        "login": machines,
        "slurm_options": {"elastic_partitions": partitions},
    }
    large = {"pool_specification": {**POOL, "id": ids[1], "vm_size": "STANDARD_D8DS_V5"}}
    # The partitions are written in this order.
    cluster = yaml.safe_dump({"slurm": slurm}, sort_keys=False)
    result = imported(pool={"id": ids[0]}, slurm=cluster, **{"pool-large": large})
    converted = result.spec.slurm.partitions
    assert [*converted["small"].pools, *converted["large"].pools] == names
    assert [result.spec.pools[name].vm_size for name in names] == ["Standard_D4ds_v5", "Standard_D8ds_v5"]
    assert any(f"It is called {names[1]}," in key.note for key in result.report.keys)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r"powershell Get-Item 'C:\data'", ["powershell", "Get-Item", r"'C:\data'"]),
        ("say it's done #1", ["say", "it's", "done", "#1"]),
        (r'say "a \"b\"" ""', ["say", 'a "b"', ""]),
        (r'copy \\host\share\ "C:\a b\\"', ["copy", "\\\\host\\share\\", "C:\\a b\\"]),
    ],
)
def test_a_windows_command_is_split_as_windows_splits_it(imported, command, words):
    pool = image("MicrosoftWindowsServer", "WindowsServer", "2019-Datacenter-with-Containers")
    result = imported(pool=pool, tasks=[docker(command)])
    (task,) = result.spec.jobs["j"].tasks.values()
    assert list(task.command) == words
    assert result.tasks()["task-00000"]["commandLine"] == command


def test_a_windows_command_with_a_backslash_before_its_last_quote_stays_text(imported):
    pool = image("MicrosoftWindowsServer", "WindowsServer", "2019-Datacenter-with-Containers")
    command = r'dir "C:\a b\"'
    (task,) = imported(pool=pool, tasks=[docker(command)]).spec.jobs["j"].tasks.values()
    assert task.command == command


@pytest.mark.parametrize("kind", ["dedicated", "low_priority"])
@pytest.mark.parametrize(("least", "most"), [(50, 100), (150, 150)])
def test_what_stands_in_for_no_limit_is_at_least_the_pools_size(imported, kind, least, most):
    result = imported(pool={"vm_count": {kind: least}, **scenario("active_tasks", maximum_vm_count={kind: -1})})
    assert (result.pool.autoscale.min_nodes, result.pool.autoscale.max_nodes) == (least, most)
    assert f"no limit became {most}." in result.outcome(f"maximum_vm_count.{kind}")[1]


@pytest.mark.parametrize("ids", [["work", "other"], ["other", "work"]])
def test_a_slurm_pool_without_a_file_leaves_the_report_on_its_model_alone(imported, ids):
    def outcomes(pool_ids):
        machines = {"ssh": {"username": "ops", "ssh_public_key_data": KEY}, "vm_size": "STANDARD_D2_V2"}
        pools = {pool_id: {"compute_node_type": "dedicated", "max_compute_nodes": 2} for pool_id in pool_ids}
        options = {"elastic_partitions": {"all": {"batch_pools": pools}}}
        slurm = {"cluster_id": "lab", "controller": machines, "login": machines, "slurm_options": options}
        result = imported(pool={"vm_size": "STANDARD_D2_V2"}, slurm=yaml.safe_dump({"slurm": slurm}, sort_keys=False))
        return [key for key in result.report.keys if key.file == "pool.yaml"]

    assert outcomes(ids) == outcomes(["work"])


@pytest.mark.parametrize("is_windows", [False, True])
@pytest.mark.parametrize("option", ["--label={{x}}", '--label="{{x}}"'])
def test_braces_in_an_option_are_no_parameter(imported, option, is_windows):
    windows = image("MicrosoftWindowsServer", "WindowsServer", "2019-Datacenter-with-Containers")
    result = imported(pool=windows if is_windows else None, tasks=[docker(additional_docker_run_options=[option])])
    (task,) = result.tasks().values()
    assert "--label={{x}}" in task["containerSettings"]["containerRunOptions"]
