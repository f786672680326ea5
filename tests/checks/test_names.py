"""The rules for `names`, and for identities that exist."""

import re

import pytest

from batchyard.checks import check_config
from batchyard.components.chosen_names import _TYPES
from batchyard.plan.chosen_names import KINDS, STORAGE_KINDS, chosen_name
from batchyard.sandbox.arm.types import TYPES
from batchyard.spec import NamesSpec
from tests.harness import ELSEWHERE, ROOT, SIZE

IDENTITY = f"{ELSEWHERE}/Microsoft.ManagedIdentity/userAssignedIdentities/id-one"
REGISTRY = f"{ELSEWHERE}/Microsoft.ContainerRegistry/registries/myacr"
POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}}


def named(pools=("cpu",), **names):
    return {"names": names, "storage": {"containers": {"data": {}}}, "pools": dict.fromkeys(pools, POOL)}


def with_identities(of_account, of_pool):
    return {"account": {"identity": of_account}, "pools": {"cpu": {**POOL, "identity": of_pool}}}


NAME_CASES = [
    ("bad-name", "names.account", named(account="ba-prod"), named(account="baprod")),
    ("bad-name", "names.storage", named(storage="st" + "x" * 23), named(storage="st" + "x" * 22)),
    ("bad-name", "names.storage", named(storage="stwindows1"), named(storage="stwin1")),
    ("bad-name", "names.autoStorage", named(autoStorage="st{name}"), named(autoStorage="stauto")),
    ("bad-name", "names.identity", named(identity="id-{name}-{stack}"), named(identity="id-{name}-prod")),
    ("bad-name", "names.identity", named(identity="id-{name}-é"), named(identity="id_{name}")),
    ("bad-name", "names.network", named(network="vnet."), named(network="vnet.1")),
    ("bad-name", "names.budget", named(budget="budget"), named(budget="b-{name}")),
    ("name-clash", "names.storage", named(storage="stone", autoStorage="stone"), named(storage="one", account="one")),
    ("name-clash", "names.identity", named(["a-b", "a_b"], identity="{name}"), named(["a-b", "ab"], identity="{name}")),
    (
        "name-clash",
        "names.identity.pool-cpu",
        named(identity={"batch-service": "id-one", "pool-cpu": "ID-one"}),
        named(identity={"batch-service": "id-one", "default": "id-{name}"}),
    ),
    (
        "name-clash",
        "names.identity.pool-cpu",
        {
            **named(identity={"pool-cpu": "id-one"}),
            "account": {"identity": IDENTITY},
            "resourceGroup": {"existing": "shared"},
        },
        {**named(identity={"pool-cpu": "id-one"}), "account": {"identity": IDENTITY}},
    ),
    ("unused-name", "names.identity.cpu", named(identity={"cpu": "id-cpu"}), named(identity={"pool-cpu": "id-cpu"})),
    (
        "shared-identity",
        "pools.cpu.identity",
        with_identities(IDENTITY, IDENTITY.upper()),
        with_identities(IDENTITY, f"{IDENTITY}2"),
    ),
]


def test_an_entry_wins_over_the_default_and_a_resource_without_either_keeps_its_generated_name():
    names = NamesSpec(identity={"pool-gpu": "mine", "default": "id-{name}"}, public_ip={"network-egress": "pip"})
    assert chosen_name(names, "identity", "pool.GPU") == ("mine", "names.identity.pool-gpu")
    assert chosen_name(names, "identity", "batch.node-reader") == ("id-batch-node-reader", "names.identity.default")
    assert chosen_name(names, "public_ip", "slurm.login1") is None


def test_each_key_has_a_rule_and_a_type_of_resource():
    kinds_of_types = {named.kind for named in _TYPES.values()} | set(STORAGE_KINDS.values())
    assert set(NamesSpec.model_fields) == set(KINDS) == kinds_of_types


@pytest.mark.parametrize("token", [token for token in _TYPES if token.startswith("azure-native:")])
def test_a_name_that_passes_is_one_that_the_sandbox_takes(token):
    in_sandbox = TYPES[token.removeprefix("azure-native:")]
    kind, name_input = _TYPES[token]
    assert name_input == in_sandbox.name_input
    names = ["a" * length for length in range(1, 262)]
    names += [form.format(sign) for sign in "-_. A1/&" for form in ("{}abc", "ab{}cd", "abc{}")]
    passing = [name for name in names if re.fullmatch(KINDS[kind].rule.pattern, name, re.ASCII)]
    assert passing and [name for name in passing if not re.fullmatch(in_sandbox.name_rule, name)] == []


def test_an_existing_account_takes_no_identity():
    account = {"existing": f"{ELSEWHERE}/Microsoft.Batch/batchAccounts/one", "identity": IDENTITY}
    (finding,) = check_config({"account": account}, [], ROOT)[1]
    assert (finding.rule, finding.path) == ("conflicting-keys", "account.identity")


@pytest.mark.parametrize(
    ("config", "section", "entry"),
    [
        (
            {
                "registries": {"acr": {"server": "myacr.azurecr.io", "resourceId": REGISTRY}},
                "network": {"privateEndpoints": ["registry"]},
                "names": {"privateEndpoint": {"network-myacr-registry": "pe-acr"}},
            },
            "registries",
            "acr",
        ),
        (named(identity={"pool-cpu": "id-cpu"}), "pools", "cpu"),
    ],
)
def test_a_mistake_in_a_resource_does_not_make_its_name_unused(config, section, entry):
    def errors(config):
        return [finding.rule for finding in check_config(config, [], ROOT)[1] if finding.severity == "error"]

    assert errors(config) == []
    mistaken = {entry: {**config[section][entry], "typo": 1}}
    assert errors({**config, section: mistaken}) == ["unknown-key"]


@pytest.mark.parametrize("section", ["account", "network"])
def test_a_section_that_did_not_parse_has_no_names_to_refuse(section):
    config = {section: {"typo": 1}, "names": {section: "not a name!"}}
    assert [finding.rule for finding in check_config(config, [], ROOT)[1]] == ["unknown-key"]
