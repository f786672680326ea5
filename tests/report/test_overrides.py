"""What the report says of settings that come from `overrides`, and of pools whose cores it cannot count."""

import pytest

from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import POOL_KEY, pairs
from batchyard.report.preview import UNKNOWN
from tests.harness import SIZE, spec_of
from tests.report.previews import report_of, section, step

BATCH_ACCOUNT = "batchyard:index:Account$azure-native:batch:BatchAccount"


def described(**keys):
    spec = spec_of(secrets=["s"], pools={"cpu": {"vmSize": SIZE, **keys}})
    pool = spec.pools["cpu"]
    context = StackContext(spec)
    return PoolDescription.of(pool, plan_pool("cpu", pool, context), context)


def report_of_pool(old, new):
    olds, news = ({"pool": "cpu", "description": str(described(**keys))} for keys in (old, new))
    return report_of(step("update", "PoolReady", "cpu", olds, news), step("update", "PoolGuard", "cpu", olds, news))


def addresses(configuration):
    return {"overrides": {"networkConfiguration": {"publicIPAddressConfiguration": configuration}}}


@pytest.mark.parametrize(
    ("private", "public"),
    [
        ({}, addresses({"provision": "BatchManaged"})),
        ({}, addresses({"provision": None})),
        ({}, addresses(None)),
        ({}, {"overrides": {"networkConfiguration": None}}),
        ({"publicIps": True, **addresses({"provision": "NoPublicIPAddresses"})}, {"publicIps": True}),
    ],
)
def test_an_override_gives_or_takes_a_public_address(private, public):
    assert "get a public address" in report_of_pool(private, public)
    assert "lose their public address" in report_of_pool(public, private)


def with_ssh(*rules):
    nat = {"backendPort": 22}
    if rules:
        keys = ("priority", "access", "sourceAddressPrefix")
        nat["networkSecurityGroupRules"] = [dict(zip(keys, rule, strict=True)) for rule in rules]
    network = {"endpointConfiguration": {"inboundNatPools": [nat]}}
    return {"metadata": pairs({POOL_KEY: "cpu"}), "networkConfiguration": network}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (with_ssh((200, "Allow", "203.0.113.7")), with_ssh()),
        (with_ssh((300, "Allow", "*"), (200, "Deny", "*")), with_ssh((300, "Allow", "*"))),
    ],
)
def test_a_port_opens_when_its_rules_go(old, new):
    text = report_of(step("replace", "Pool", "cpu", old, new))
    assert section(text, "Wider access")[0] == "- Port 22 of `cpu` opens to **every address**."
    assert "Narrower access" not in text


def test_an_account_without_the_setting_on_keys_accepts_them():
    batch = step("update", BATCH_ACCOUNT, "batch", {"allowedAuthenticationModes": ["AAD"]}, {"location": "x"})
    assert "`batch` accepts account keys" in report_of(batch)
    assert "`s` accepts account keys" in report_of(step("create", "StorageAccount", "s", new={"location": "x"}))


def test_anonymous_access_to_blobs_is_access():
    closed = {"allowBlobPublicAccess": False}
    opened = {"allowBlobPublicAccess": True}
    assert "anonymous" in section(report_of(step("update", "StorageAccount", "s", closed, opened)), "Wider access")[0]
    assert (
        "anonymous" in section(report_of(step("update", "StorageAccount", "s", opened, closed)), "Narrower access")[0]
    )


def test_a_pool_whose_peak_is_known_on_one_side_only_adds_nothing_to_the_sum():
    fixed = {"nodes": {"dedicated": 20}}
    by_formula = {"autoscale": {"formula": "$TargetDedicatedNodes = 20;"}}
    for old, new in ((fixed, by_formula), (by_formula, fixed)):
        lines = section(report_of_pool(old, new), "Peak cores")
        assert lines[0] == "- With every pool at its maximum: no change."
        assert lines[1].startswith("- Not counted")


@pytest.mark.parametrize(
    ("keys_with", "rolls"),
    [
        (lambda number: {"overrides": {"metadata": [{"name": "team", "value": str(number)}]}}, False),
        (lambda number: {"overrides": {"applicationPackages": [{"id": "app", "version": str(number)}]}}, True),
    ],
)
def test_a_change_inside_a_list_rolls_as_its_key_does(keys_with, rolls):
    old = described(**keys_with(64))
    new = described(**keys_with(128))
    (difference,) = new.differences(old)
    assert difference.rolls == new.rolls_from(old) == rolls


@pytest.mark.parametrize(
    ("old", "new", "paths"),
    [
        (
            {"metadata": {"team": "a", "team.lead": "x"}},
            {"metadata": {"team": "b", "team.lead": "x"}},
            ["metadata.team"],
        ),
        ({"metadata": {"team": "a"}}, {"metadata": {"team.lead": "x"}}, ["metadata.team", "metadata.team.lead"]),
        (
            {"image": {"publisher": "canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "1.0.0"}},
            {"image": {"publisher": "microsoft-dsvm", "offer": "ubuntu-hpc", "sku": "2404", "version": "2.0.0"}},
            ["image", "image.version"],
        ),
        ({"containers": {}}, {"containers": {"images": ["alpine:3"]}}, ["containers.images"]),
        (
            {"image": "ubuntu-24.04"},
            {"image": {"publisher": "a", "offer": "b", "sku": "c", "nodeAgent": "batch.node.ubuntu 24.04"}},
            ["image.nodeAgent", "image.offer", "image.publisher", "image.sku"],
        ),
    ],
)
def test_a_key_is_listed_unless_the_keys_inside_it_tell_its_change(old, new, paths):
    for before, after in ((old, new), (new, old)):
        assert [difference.path for difference in described(**after).differences(described(**before))] == paths


def storage_report(old, new):
    return report_of(step("update", "StorageAccount", "s", old, new))


@pytest.mark.parametrize("setting", ["allowSharedKeyAccess", "allowBlobPublicAccess", "isSftpEnabled"])
def test_a_storage_account_keeps_a_setting_that_an_override_removes(setting):
    for value in (True, False):
        text = storage_report({setting: value}, {"location": "x"})
        assert "Narrower access" not in text and "Wider access" not in text


def test_sftp_is_access():
    assert "`s` accepts SFTP." in section(storage_report({}, {"isSftpEnabled": True}), "Wider access")[0]
    text = storage_report({"isSftpEnabled": True}, {"isSftpEnabled": False})
    assert "`s` no longer accepts SFTP." in section(text, "Narrower access")[0]


def admitting(*subnets):
    rules = [{"virtualNetworkResourceId": subnet} for subnet in subnets]
    return {"networkRuleSet": {"defaultAction": "Deny", "virtualNetworkRules": rules}}


def test_a_subnet_in_a_firewall_is_access():
    own = "/virtualNetworks/own/subnets/nodes"
    other = "/virtualNetworks/hub/subnets/office"
    text = storage_report(admitting(own), admitting(other))
    assert section(text, "Wider access")[0] == "- The storage account `s` admits the subnet `hub/subnets/office`."
    assert "no longer admits the subnet `own/subnets/nodes`." in section(text, "Narrower access")[0]
    assert "subnet" not in storage_report(admitting(own), admitting(UNKNOWN))
    assert "Wider access" not in storage_report({}, admitting(own))


def overridden_user(level):
    return {"overrides": {"userAccounts": [{"name": "ops", "password": {"secret": "s"}, "elevationLevel": level}]}}


def test_a_pools_user_accounts_are_access():
    declared = {"userAccounts": {"ops": {"password": {"secret": "s"}}}}
    removed = {**declared, "overrides": {"userAccounts": None}}
    assert "`ops` on `cpu` can log in, **as an admin**." in report_of_pool({}, overridden_user("Admin"))
    assert "`ops` on `cpu` can log in." in report_of_pool({}, declared)
    assert "`ops` on `cpu` becomes **an admin**." in report_of_pool(declared, overridden_user("Admin"))
    assert "`ops` on `cpu` can no longer log in." in report_of_pool(declared, removed)
    assert "`ops` on `cpu`" not in report_of_pool(declared, overridden_user("NonAdmin"))
