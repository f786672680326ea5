"""What becomes of a pool's properties."""

import copy
import json
import shlex
import subprocess

import pytest

from tests.importers.definitions import (
    ACCOUNT,
    FULL_POOL,
    GROUP,
    IDENTITY,
    SECRETS,
    STORAGE,
    SUBNET,
    WINDOWS,
    account,
    plain_pool,
)
from tests.importers.round_trip import differences, leaves


def test_every_property_of_a_full_pool_is_reported_and_the_mapped_ones_render_again(imported):
    result = imported(FULL_POOL, account())
    keys = [key for key in result.report.keys if key.file == "pool.json"]

    assert result.errors == []
    assert [key.path for key in keys] == list(leaves(FULL_POOL))
    assert differences(FULL_POOL, result, "pool.json") == []
    assert [key.path for key in keys if key.status == "unsupported"] == []
    assert {key.path.rpartition(".")[2] for key in keys if key.status == "changed"} == {
        *("id", "name", "password", "sshPrivateKey", "accountKey", "workspace", "value", "httpUrl"),
        *("priority", "access", "sourceAddressPrefix", "blobfuseOptions"),
        *("commandLine", "containerRunOptions", "autoStorageContainerName"),
    }
    assert result.pool["identity"] == IDENTITY
    assert result.pool["startTask"]["inputs"][2] == {"container": "plugins", "account": STORAGE, "path": "plugins"}


def test_the_comparison_notices_a_value_that_is_rendered_differently(imported):
    other = copy.deepcopy(FULL_POOL)
    other["properties"]["userAccounts"][0]["linuxUserConfiguration"]["uid"] = 3002
    other["properties"]["displayName"] = "render: final"
    found = differences(other, imported(FULL_POOL), "pool.json")
    assert [path for path, _, _ in found] == [".displayname", ".useraccounts"]


def test_no_secret_is_copied(imported):
    result = imported(FULL_POOL)
    everything = result.text + repr(result.report) + repr(result.findings)
    assert [name for name, value in SECRETS.items() if value in everything] == []
    assert len(result.report.secrets) == len(SECRETS) - 1
    assert result.pool["startTask"]["commands"] == ["/bin/sh -c 'echo $HOME && login to-fill-in'"]
    assert "It held a credential" in result.gap("commandLine")
    assert result.pool["startTask"]["inputs"][0]["blob"] == "a b.sh"


KEY = "Zm9v" * 21 + "Zg=="


@pytest.mark.parametrize(
    "pool",
    [
        plain_pool(metadata=[{"name": "key", "value": KEY}]),
        plain_pool(tags={"dbPassword": "Zm9vZm9vZm9v"}),
        plain_pool(displayName=f"AccountKey={KEY}"),
        plain_pool(startTask={"commandLine": f"az storage blob list --account-key {KEY}"}),
        plain_pool(startTask={"commandLine": "a", "resourceFiles": [{"httpUrl": "https://x.example/a?sig=Zm9vZm9v"}]}),
        plain_pool(startTask={"commandLine": "a", "resourceFiles": [{"httpUrl": "https://me:Zm9vZm9v@x.example/a"}]}),
        plain_pool({"extensions": [{"name": "a", "publisher": "b", "type": "c", "settings": {"a": [{"k": KEY}]}}]}),
        plain_pool(
            mountConfiguration=[
                {
                    "nfsMountConfiguration": {
                        "source": "a:/b",
                        "relativeMountPath": "c",
                        "mountOptions": "password=Zm9vZm9v",
                    }
                }
            ]
        ),
        plain_pool(unheardOf={"token": KEY}),
    ],
)
def test_a_credential_in_any_place_is_left_behind_and_the_user_is_told(imported, pool):
    result = imported(pool)
    assert "Zm9vZm9v" not in result.text + repr(result.report)
    assert result.errors == []
    assert result.report.secrets or [gap for gap in result.report.gaps if gap.path]


def test_the_twin_never_has_the_id_or_the_marks_of_the_original(imported):
    marks = [{"name": "batchyard.owner", "value": "org/old/dev"}, {"name": "batchyard.pool", "value": "work"}]
    result = imported(plain_pool(metadata=marks, tags={"batchyardHash": "1a2b3c4d"}), account())
    assert result.plan().id.startswith("work-")
    assert not {"poolId", "previousName", "metadata", "tags"} & result.pool.keys()
    assert result.config["batchyard:account"] == {"existing": ACCOUNT}
    assert "batchyard:storage" not in result.config
    assert "The stack org/old/dev manages this pool" in result.comments


def test_an_unknown_property_or_value_is_marked(imported):
    result = imported(
        plain_pool({"placement": {"zonePlacementPolicy": "Auto"}}, taskSchedulingPolicy={"nodeFillType": 1})
    )
    assert result.status("zonePlacementPolicy") == result.status("nodeFillType") == "unsupported"
    assert "placement.zonePlacementPolicy, taskSchedulingPolicy.nodeFillType (pool.json)" in result.comments


def test_what_the_checks_refuse_is_marked_at_its_pool(imported):
    result = imported(plain_pool(taskSlotsPerNode=17))
    assert "FILL IN: pools.work.taskSlots (the new config): Batch allows four slots for each core" in result.comments


def test_pools_with_one_id_get_names_of_their_own(imported):
    result = imported([plain_pool(), plain_pool(id="WORK"), plain_pool(id="_" + "x" * 63), plain_pool(id="007")])
    assert list(result.config["batchyard:pools"]) == ["work", "WORK-2", "x" * 44, "007"]
    assert result.errors == []


def test_a_mix_becomes_fallback_sizes_by_rank(imported):
    sizes = [{"name": "standard_d4ads_v5", "rank": 1}, {"name": "standard_d4ds_v5", "rank": 0}]
    result = imported(plain_pool(vmSize="Mix", vmSkuProfile={"vmSizes": sizes, "allocationStrategy": "prioritized"}))
    assert (result.pool["vmSize"], result.pool["fallbackSizes"]) == ("Standard_D4ds_v5", ["Standard_D4ads_v5"])
    assert result.status("vmSize") == result.status("allocationStrategy") == "changed"
    assert result.errors == []


def test_a_mix_without_its_sizes_is_to_be_filled_in(imported):
    assert "The pool mixes sizes" in imported(plain_pool(vmSize="mix")).gap("vmSize")


@pytest.mark.parametrize(
    ("size", "machine", "expected"),
    [
        ("standard_d4ds_v5", {}, {"image": "ubuntu-24.04"}),
        ("standard_d4ds_v5", {"containerConfiguration": {}}, {"image": "ubuntu-hpc-24.04", "containers": {}}),
        ("standard_d4ds_v5", {"nodeAgentSKUId": "batch.node.centos 7"}, {"image": "almalinux-9"}),
        ("standard_nc6", {}, {"image": "ubuntu-hpc-24.04", "vmSize": "Standard_NC8as_T4_v3"}),
    ],
)
def test_what_is_retired_gets_a_successor(imported, size, machine, expected):
    old = {"imageReference": {"offer": "old", "sku": "old"}, "nodeAgentSKUId": "batch.node.ubuntu 18.04"}
    result = imported(plain_pool({**old, **machine}, vmSize=size))
    assert expected.items() <= result.pool.items()
    assert result.status("offer") == "changed"
    assert "CHANGED: Batch has retired old old" in result.comments
    assert result.errors == []


@pytest.mark.parametrize(("path", "is_kept"), [("galleries/lab/images/base/versions/1.0.0", True), ("images/a", False)])
def test_a_custom_image_is_kept_if_it_is_in_a_gallery(imported, path, is_kept):
    image_id = f"{GROUP}/Microsoft.Compute/{path}"
    reference = {"virtualMachineImageId": image_id, "publisher": None, "offer": None, "sku": None}
    result = imported(plain_pool({"imageReference": reference}))
    assert (result.pool["image"]["gallery"] == image_id) == is_kept
    assert bool(result.gap("imageReference")) != is_kept
    assert result.errors == []


@pytest.mark.parametrize(
    "arguments",
    ["$HOME * ; x", "\"a  b\" 'c $d' e\\ f", '"it\'s" `id` > ~', "'line\nbreak' # no comment", "{{x}} ünï"],
)
def test_a_start_task_gets_the_words_that_it_got_without_a_shell(imported, arguments):
    line = f"printf %s| {arguments}"
    command_line = imported(plain_pool(startTask={"commandLine": line})).rendered()["startTask"]["commandLine"]
    assert subprocess.check_output(shlex.split(command_line)) == subprocess.check_output(shlex.split(line))


@pytest.mark.parametrize(
    ("line", "is_marked"),
    [
        ("cmd /c a.cmd %AZ_BATCH_POOL_ID% & b", False),
        ('powershell -c "a | b"', False),
        ("cmd.exe /c for %i in (a) do echo %i", True),
        ("setup.exe a&b", True),
    ],
)
def test_a_windows_command_is_marked_if_a_cmd_file_would_read_it_differently(imported, line, is_marked):
    result = imported(plain_pool(WINDOWS, startTask={"commandLine": line}))
    assert result.pool["startTask"] == {"shell": "cmd", "commands": [line]}
    assert bool(result.gap("commandLine")) == is_marked


def test_a_share_on_windows_keeps_its_drive(imported):
    share = {"accountName": "labdata", "azureFileUrl": "https://labdata.file.core.windows.net/home"}
    pool = plain_pool(
        WINDOWS, mountConfiguration=[{"azureFileShareConfiguration": {**share, "relativeMountPath": "S"}}]
    )
    result = imported(pool)
    assert result.errors == differences(pool, result, "pool.json") == []
    assert "Fill in the subscription and resource group of labdata" in result.comments
    assert next(iter(result.report.secrets.values())).endswith("accountKey, which Azure does not show")


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        ([], ["0.0.0.0/0"]),
        ([("deny", "*", 300), ("allow", "10.0.0.1", 200)], ["10.0.0.1/32"]),
        ([("deny", "10.0.0.0/25", 200), ("allow", "10.0.0.0/24", 300)], ["10.0.0.128/25"]),
        ([("allow", "AzureCloud", 200), ("allow", "10.0.0.1", 300)], ["10.0.0.1/32"]),
        ([("deny", "*", 200), ("allow", "10.0.0.1", 300)], None),
        ([("deny", "AzureCloud", 200), ("allow", "Internet", 300)], None),
        ([("deny", "*", 200)], None),
    ],
)
def test_a_port_is_open_to_no_more_addresses_than_it_was(imported, rules, allowed):
    keys = ("access", "sourceAddressPrefix", "priority")
    nat = {"name": "web", "backendPort": 80, "frontendPortRangeStart": 100, "frontendPortRangeEnd": 199}
    nat["networkSecurityGroupRules"] = [dict(zip(keys, rule, strict=True)) for rule in rules]
    result = imported(plain_pool(networkConfiguration={"endpointConfiguration": {"inboundNATPools": [nat]}}))
    assert result.pool.get("inboundNat", {}).get("web", {}).get("allowFrom") == allowed
    assert result.errors == []


def test_a_missing_port_range_is_left_to_fill_in(imported):
    nat = {"name": "web", "backendPort": 80, "frontendPortRangeStart": 100}
    result = imported(plain_pool(networkConfiguration={"endpointConfiguration": {"inboundNATPools": [nat]}}))
    assert result.pool["inboundNat"]["web"]["frontendPorts"] == "to-fill-in"


def test_the_addresses_of_the_old_pool_stay_with_it(imported):
    addresses = {"provision": "usermanaged", "ipAddressIds": [f"{GROUP}/Microsoft.Network/publicIPAddresses/a"]}
    result = imported(plain_pool(networkConfiguration={"publicIPAddressConfiguration": addresses}))
    assert result.pool["publicIps"] is True
    assert "An address serves one pool" in result.gap("ipAddressIds")


def test_each_pool_keeps_its_subnet(imported):
    private = {"subnetId": SUBNET, "publicIPAddressConfiguration": {"provision": "NoPublicIPAddresses"}}
    other = SUBNET.replace("/lab/subnets", "/other/subnets")
    networks = [private, {"subnetId": other}, {"subnetId": SUBNET.upper()}, None]
    result = imported([plain_pool(networkConfiguration=network) for network in networks])
    pools = result.config["batchyard:pools"].values()
    assert result.config["batchyard:network"] == {"existing": {"subnets": {"batch": SUBNET, "batch-2": other}}}
    assert [pool["subnet"] for pool in pools] == ["batch", "batch-2", "batch", "batch"]
    assert [pool.get("publicIps") for pool in pools] == [None, True, True, True]
    assert result.comments.count("The old pool is in no subnet") == 1


def test_every_identity_is_kept_and_the_one_in_use_comes_first(imported):
    pool = json.loads(json.dumps(FULL_POOL))
    pool["identity"]["userAssignedIdentities"] = {f"{IDENTITY}2": {"clientId": "c"}, IDENTITY: {"clientId": "d"}}
    result = imported(pool)
    assert result.pool["identity"] == IDENTITY
    assert result.rendered()["identity"]["userAssignedIdentities"] == [f"{IDENTITY}2", IDENTITY]


def test_packages_are_used_where_they_are_if_the_stack_has_their_account(imported):
    pool = plain_pool(applicationPackageReferences=[{"applicationId": "solver", "version": "1.10"}])
    packages = imported(pool, account()).rendered()["applicationPackages"]
    assert packages == [{"id": f"{ACCOUNT}/applications/solver", "version": "1.10"}]
    assert imported(pool).status("applicationId") == "unsupported"


def test_an_account_is_not_taken_for_the_pool_of_another(imported):
    result = imported(plain_pool(url="https://other.northeurope.batch.azure.com/pools/work"), account())
    assert "batchyard:account" not in result.config
    assert result.config["azure-native:location"] == "northeurope"


@pytest.mark.parametrize(
    ("properties", "words"),
    [
        ({"networkProfile": {"accountAccess": {"defaultAction": "Deny"}}}, "admits only some addresses"),
        ({"allowedAuthenticationModes": ["SharedKey"]}, "Allow AAD on the account"),
    ],
)
def test_an_account_that_a_deploy_could_not_reach_is_marked(imported, properties, words):
    assert words in imported(plain_pool(), account(**properties)).comments


@pytest.mark.parametrize("own", [{"secure": "yes"}, {"secret": "name"}, {"stack": "a", "output": "b"}])
def test_the_users_maps_are_not_taken_for_a_secret_or_another_stacks_output(imported, own):
    extension = {
        "name": "a",
        "publisher": "b",
        "type": "c",
        "typeHandlerVersion": "1.0",
        "settings": {"d": own, "e": 1},
    }
    task = {"commandLine": "a", "environmentSettings": [{"name": name, "value": value} for name, value in own.items()]}
    result = imported(plain_pool({"extensions": [extension]}, tags=own, startTask=task))
    assert "tags" not in result.pool
    assert result.pool["startTask"] == {"commands": ["a"]}
    assert result.pool["extensions"]["a"]["settings"] == {"d": {}, "e": 1}
    assert result.comments.count("a map of just these keys") == 3


def test_an_extension_waits_for_the_same_one_after_both_are_renamed(imported):
    common = {"publisher": "b", "type": "c", "typeHandlerVersion": "1.0"}
    app = {"name": "app", "provisionAfterExtensions": ["gpu.driver"], **common}
    drivers = [{"name": name, **common} for name in ("gpu-driver", "gpu.driver")]
    extensions = imported(plain_pool({"extensions": [app, *drivers]})).pool["extensions"]
    assert list(extensions) == ["app", "gpu-driver", "gpu-driver-2"]
    assert extensions["app"]["after"] == ["gpu-driver-2"]
