"""The forms in which a pool's definition comes, and files as people save them."""

import copy
import json
from pathlib import Path

import pytest
import yaml
from pydantic.alias_generators import to_snake

from batchyard.errors import BatchyardError
from batchyard.importers.pools.documents import read_files
from batchyard.importers.writer import stack_file_text
from tests.importers.definitions import (
    FULL_POOL,
    FULL_POOL_IN_TERRAFORM,
    REGISTRY,
    SECRETS,
    STORAGE,
    UBUNTU,
    account,
    plain_pool,
    terraform_state,
)
from tests.importers.round_trip import leaves

POOL = plain_pool(displayName="Größe", resizeTimeout="PT26H", taskSlotsPerNode=2)
TEXT = json.dumps(POOL, indent=2, ensure_ascii=False)


def with_keys(spell, value):
    if isinstance(value, dict):
        return {spell(key): with_keys(spell, inner) for key, inner in value.items()}
    return value


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-be"),
        [POOL],
        {"odata.metadata": "https://labbatch.example/$metadata#pools", "value": [POOL]},
        {**POOL, "resizeTimeout": "1 day, 2:00:00", "startTask": None, "metadata": None, "additionalProperties": {}},
        {**POOL, "taskSlotsPerNode": None, "maxTasksPerNode": "2"},
        {**POOL, "taskSlotsPerNode": 2.0},
        with_keys(to_snake, POOL),
        with_keys(lambda key: key[0].upper() + key[1:], POOL),
        {"pool": {"type": "Microsoft.Batch/batchAccounts/pools", "properties": POOL}},
    ],
    ids=lambda _: "",
)
def test_a_file_gives_the_same_stack_however_it_was_saved(imported, saved):
    assert imported(saved).text == imported(POOL).text
    assert imported(saved).pool["resizeTimeout"] == "1d2h"


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b" \r\n", "pool.json is empty"),
        (TEXT.encode("cp1252"), "pool.json is not text in UTF-8 or UTF-16"),
        (b"WARNING: preview\n" + TEXT.encode(), "pool.json:1:1: This is not JSON"),
        (b'{\n"id": "a",\n}', "pool.json:3:1: This is not JSON"),
        (b"[" * 100 + b"]" * 100, "nested more than 64 levels"),
        (b"[" * 100_000, "nested more than 64 levels"),
        (b"1" * 5000, "a number that is too long"),
        ([], "There is no pool in pool.json"),
        (account(), "There is no pool in pool.json"),
        ({"format_version": "1.0"}, "There is no pool in pool.json"),
        (["work"], r"pool.json: \[0\] is not a pool"),
        ({"id": "work", "state": "active"}, "not a whole pool, since it has no vmSize"),
        ({"error": {"code": "NotFound"}}, "is an error from Azure"),
        ({"version": 4, "terraform_version": "1.9.0", "resources": []}, "Run `terraform show -json` on it"),
        ({"format_version": "1.0", "values": []}, "not as `terraform show -json` prints it"),
        (plain_pool(taskSlotsPerNode=1.5), "pool.json: taskSlotsPerNode: This must be a whole number"),
        (plain_pool(resizeTimeout="soon"), "pool.json: resizeTimeout: This must be a duration"),
        (plain_pool(startTask="@{commandLine=a}"), "pool.json: startTask: This must be an object"),
        ({"variables": {"a": "[variables('a')]"}, "pool": "[variables('a')]"}, "refers to itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_imported_is_refused_with_its_cause(imported, saved, message):
    with pytest.raises(BatchyardError, match=message):
        imported(saved)


def test_a_folder_or_a_missing_file_is_named(tmp_path):
    for file, cause in ((tmp_path, "Is a directory"), (Path(tmp_path, "none.json"), "No such file")):
        with pytest.raises(BatchyardError, match=f"Cannot read {file}: {cause}"):
            read_files([file])


def test_one_page_of_a_longer_list_is_marked(imported):
    assert "one page of a list" in imported({"value": [POOL], "odata.nextLink": "https://labbatch.example/2"}).comments


def test_terraform_gives_the_same_config_as_resource_manager(imported):
    result = imported(terraform_state(FULL_POOL_IN_TERRAFORM))
    expected = imported(FULL_POOL, account()).text
    for resource_id in (STORAGE, REGISTRY):
        open_id = resource_id.replace("7c1e5a90-3b2d-4f6a-9c8e-52d0b4a61f37", "to-fill-in").replace(
            "/lab/", "/to-fill-in/"
        )
        expected = expected.replace(open_id, resource_id)

    assert result.config == yaml.safe_load(expected)["config"]
    assert "Horse" not in result.text + repr(result.report)
    assert [key for key in result.report.keys if key.status == "unsupported"] == []
    reported = [key.path for key in result.report.keys]
    for path in leaves(FULL_POOL_IN_TERRAFORM, "azurerm_batch_pool.it"):
        assert any(each.startswith(path) for each in reported), path


def test_terraforms_other_arguments_are_mapped(imported):
    image = {"publisher": "MicrosoftWindowsServer", "offer": "WindowsServer", "sku": "2022-datacenter-smalldisk-g2"}
    user = {"name": "a", "password": "b", "windows_user_configuration": [{"login_mode": "Interactive"}]}
    pool = {
        "name": "win",
        "vm_size": "Standard_D8ds_v5",
        "storage_image_reference": [image],
        "node_agent_sku_id": "batch.node.windows amd64",
        "fixed_scale": [{"target_dedicated_nodes": 2, "target_low_priority_nodes": 0, "resize_timeout": "PT20M"}],
        "windows": [{"enable_automatic_updates": False}],
        "license_type": "Windows_Server",
        "os_disk_placement": "CacheDisk",
        "user_accounts": [user],
        "start_task": [{"command_line": "a", "user_identity": [{"auto_user": [{"elevation_level": "Admin"}]}]}],
    }
    expected = {
        "nodes": {"dedicated": 2},
        "resizeTimeout": "20m",
        "windows": {"licenseType": "server"},
        "osDiskType": "ephemeral",
        "userAccounts": {"a": {"password": {"secret": "win-a-password"}, "loginMode": "interactive"}},
        "startTask": {"shell": "cmd", "commands": ["a"], "admin": True},
    }
    config = imported(terraform_state(pool)).pool
    assert {key: config[key] for key in expected} == expected


def test_a_variable_keeps_its_name_when_terraform_has_an_argument_of_that_name(imported):
    variables = {"container": "x", "mount": "/m"}
    pool = copy.deepcopy(FULL_POOL_IN_TERRAFORM)
    pool["start_task"] = [{"command_line": "a", "environment": variables}]
    assert imported(terraform_state(pool)).pool["startTask"]["env"] == variables


def test_what_terraform_calls_sensitive_is_a_secret_whatever_it_looks_like(imported):
    pool = copy.deepcopy(FULL_POOL_IN_TERRAFORM)
    pool["start_task"][0]["common_environment_properties"] = {"PHRASE": "open sesame"}
    marks = {
        "start_task": [{"common_environment_properties": {"PHRASE": True}}],
        "extensions": [{"protected_settings": True}],
    }
    result = imported(terraform_state(pool, marks))
    assert result.pool["startTask"]["env"] == {"PHRASE": {"secret": "render-phrase"}}
    assert "sesame" not in result.text
    assert SECRETS["protected"] not in result.text


def test_what_a_terraform_plan_does_not_know_yet_is_to_be_filled_in(imported):
    after = copy.deepcopy(FULL_POOL_IN_TERRAFORM)
    del after["id"], after["network_configuration"][0]["subnet_id"]
    unknown = {"id": True, "network_configuration": [{"subnet_id": True}]}
    resource = {"address": "azurerm_batch_pool.it", "type": "azurerm_batch_pool", "mode": "managed"}
    changes = [
        {**resource, "change": change} for change in ({"after": after, "after_unknown": unknown}, {"after": None})
    ]
    result = imported({"format_version": "1.2", "resource_changes": changes})
    assert list(result.config["batchyard:pools"]) == ["render"]
    assert "only once the plan has been applied" in result.gap("subnet_id")


def template(**properties):
    parameters = {
        "Count": {"type": "int", "defaultValue": 3},
        "name": {"type": "string", "defaultValue": "it's"},
        "open": {"type": "string"},
        "phrase": {"type": "secureString", "defaultValue": "open sesame"},
    }
    variables = {"os": {"machine": UBUNTU}, "label": "[concat(parameters('name'), '-', parameters('count'))]"}
    pool = plain_pool(virtualMachineConfiguration="[variables('os').machine]", **properties)
    return {"parameters": parameters, "variables": variables, "pool": pool}


@pytest.mark.parametrize(
    ("written", "meant", "advice"),
    [
        ("[variables('label')]", "it's-3", ""),
        ("[parameters('name')] and [parameters('count')]", "it's and 3", ""),
        ("[format('{1}''{0}', 'a', 2)]", "2'a", ""),
        ("[format('echo ${{HOME}} {0}', 'a')]", "echo ${HOME} a", ""),
        ("[format('awk {{0}} {{{0}}}', 'a')]", "awk {0} {a}", ""),
        ("[format('{0:D3} {1:d2} {0:D}', 7, -7)]", "007 -07 7", ""),
        ("[format('of {0:N0}', 7)]", "of to-fill-in", "does not evaluate {0:N0}"),
        ("[format('of {0,5}', 7)]", "of to-fill-in", "does not evaluate {0,5}"),
        ("[format('of {0:D3}', parameters('open'))]", "of to-fill-in", "parameter open has no default"),
        ("[format(parameters('open'), 'a')]", "to-fill-in", "parameter open has no default"),
        ("[format(parameters('phrase'), 'a')]", "to-fill-in", "A secure parameter is part of it"),
        ("[ -d x ]", "[ -d x ]", ""),
        ("[[a()]", "[a()]", ""),
        ("of [parameters('open')]", "of to-fill-in", "parameter open has no default"),
        ("[concat('of ', parameters('phrase'))]", "of to-fill-in", "A secure parameter is part of it"),
        ("[uniqueString('a')]", "to-fill-in", "does not evaluate the template's function uniquestring"),
    ],
)
def test_a_templates_expressions_are_evaluated_or_marked(imported, written, meant, advice):
    result = imported(template(displayName=written, targetDedicatedNodes="[parameters('count')]"))
    assert (result.pool["displayName"], result.pool["nodes"]) == (meant, {"dedicated": 3})
    assert advice in result.gap("displayName")
    assert bool(advice) == bool(result.gap("displayName"))


def test_a_secure_parameter_becomes_a_secret(imported):
    task = {"commandLine": "a", "environmentSettings": [{"name": "PHRASE", "value": "[parameters('phrase')]"}]}
    result = imported(template(startTask=task, targetDedicatedNodes="[parameters('open')]"))
    assert result.pool["startTask"]["env"] == {"PHRASE": {"secret": "work-phrase"}}
    assert "sesame" not in result.text
    assert "has no default" in result.gap("targetDedicatedNodes")


def test_a_template_that_expands_without_bound_is_refused(imported):
    variables = {f"v{level}": f"[concat(variables('v{level + 1}'), variables('v{level + 1}'))]" for level in range(40)}
    with pytest.raises(BatchyardError, match="expands to too much"):
        imported({"variables": {**variables, "v40": "x"}, "pool": plain_pool(displayName="[variables('v0')]")})


def test_a_template_of_resource_manager_gives_its_pools(imported):
    pool = {"type": "Microsoft.Batch/batchAccounts/pools", "name": "[concat(parameters('account'), '/render')]"}
    pool |= {"identity": FULL_POOL["identity"], "properties": FULL_POOL["properties"]}
    others = [{"type": "Microsoft.Storage/storageAccounts", "name": "[uniqueString('a')]"}]
    assert (
        imported({"resources": [*others, pool]}).config["batchyard:pools"]
        == imported(FULL_POOL).config["batchyard:pools"]
    )


@pytest.mark.parametrize("formula", ["a;\nb;", "a;\nb;\n", "a;\nb;\n\n", "\n"])
@pytest.mark.parametrize("marks", [{}, {("jobs",): ["One.", "Two."]}])
def test_the_text_that_ends_a_section_reads_back_as_it_was(formula, marks):
    pools = {"a": {"autoscale": {"formula": formula}}}
    text = stack_file_text("here", {}, {"pools": pools, "jobs": {"j": {"pool": "a"}}}, marks)
    assert yaml.safe_load(text)["config"]["batchyard:pools"] == pools
