"""Which renames and network changes a preview refuses."""

import pytest

from batchyard.dynamic.network_guard import layout_in_azure
from batchyard.plan.network.subnet_changes import Layout, layout_of, refusals
from batchyard.plan.pool.renames import NamedPool, case_refusals, pool_refusals, with_earlier_names
from tests.harness import SIZE, spec_of

CPU = ["the pool cpu"]
SPACE = ["10.40.0.0/16"]
NODES = {"nodes": "10.40.0.0/20"}
DEPLOYED = Layout(SPACE, {**NODES, "spare": "10.40.16.0/24"}, {"nodes": CPU})


@pytest.mark.parametrize(
    ("spaces", "ranges", "refusal"),
    [
        (SPACE, {"nodes": "10.40.0.0/21"}, "is in use by the pool cpu, so Azure refuses to change its range"),
        (SPACE, {"work": "10.40.0.0/20"}, "would overlap nodes"),
        (SPACE, {"work": "10.40.64.0/20"}, "cannot go in the same deploy"),
        (SPACE, {"Nodes": "10.40.64.0/20"}, "without case"),
        (SPACE, {**NODES, "other": "10.40.16.0/25"}, "Remove spare in one `up`"),
        (["10.50.0.0/16"], {"nodes": "10.50.0.0/20"}, "such as 10.32.0.0/11"),
        (["10.40.0.0/20"], NODES, "does not hold the subnet spare"),
        (SPACE, NODES, None),
        (SPACE, {**NODES, "spare": "10.40.16.0/22"}, None),
        (["10.0.0.0/8"], {**NODES, "work": "10.50.0.0/20"}, None),
    ],
)
def test_a_subnet_changes_only_as_azure_allows(spaces, ranges, refusal):
    found = refusals(DEPLOYED, Layout(spaces, ranges))
    assert refusal in found[0] if refusal else found == []


def test_a_subnet_may_go_with_its_last_pool():
    assert refusals(DEPLOYED, Layout(SPACE, {"spare": "10.40.16.0/24"}), leaving_users=CPU) == []


def test_endpoints_and_slurm_use_a_subnet_too():
    subnets = {"nodes": {"cidr": "10.40.0.0/20"}, "ends": {"cidr": "10.40.16.0/24"}}
    spec = spec_of(
        network={"subnets": subnets, "privateEndpoints": ["blob"], "endpointSubnet": "ends"},
        pools={"hpc": {"vmSize": SIZE}},
        storage={"shares": {"home": {}}},
        slurm={"sharedHome": {"share": "home"}, "partitions": {"all": {"pools": {"hpc": {"maxNodes": 2}}}}},
    )
    assert layout_of(spec.network, spec.pools, spec.slurm).users == {
        "ends": ["the private endpoints"],
        "nodes": ["the pool hpc", "Slurm's machines"],
    }


def test_without_a_record_only_a_renamed_subnet_is_refused_and_not_someone_elses():
    busy = {"ipConfigurations": [{"id": "address"}]}
    subnets = [
        {"name": "nodes", "properties": {"addressPrefix": "10.40.0.0/20", **busy}},
        {"name": "theirs", "properties": {"addressPrefixes": ["fd00::/64", "10.40.200.0/24"], **busy}},
    ]
    network = {"properties": {"addressSpace": {"addressPrefixes": SPACE}, "subnets": subnets}}
    same = Layout(SPACE, NODES, {"nodes": CPU})
    assert refusals(layout_in_azure(network, None, same), same) == []
    renamed = Layout(SPACE, {"work": "10.40.64.0/20"}, {"work": CPU})
    assert "The subnet nodes (10.40.0.0/20) is in use" in refusals(layout_in_azure(network, None, renamed), renamed)[0]


RENAMED = {"main": NamedPool(earlier_names=["cpu"]), "fixed": NamedPool(pool_id="shared")}


@pytest.mark.parametrize(
    ("new", "refusal"),
    [
        ({**RENAMED, "Cpu": NamedPool()}, "was once called Cpu"),
        ({"third": NamedPool("main"), "cpu": NamedPool()}, "The pool third was once called cpu"),
        ({"cpu": NamedPool()}, "set pools.cpu.previousName to main"),
        ({"Main": NamedPool()}, "set pools.Main.previousName to main"),
        ({"other": NamedPool(pool_id="SHARED")}, "set pools.other.previousName to fixed"),
        ({"fixed": NamedPool(pool_id="b"), "other": NamedPool(pool_id="shared")}, "Give fixed another poolId"),
        ({"main": NamedPool("fixed")}, "both exist"),
        ({"cpu": NamedPool("main"), "Fixed": NamedPool("fixed", "shared")}, None),
        ({"main": NamedPool("cpu"), "fixed": NamedPool(pool_id="Shared")}, None),
    ],
)
def test_a_name_or_id_that_the_stack_still_holds_is_refused(new, refusal):
    found = list(pool_refusals(RENAMED, new))
    assert refusal in found[0] if refusal else found == []


def test_a_pool_remembers_each_name_that_it_has_had():
    third = with_earlier_names(RENAMED, {"third": NamedPool("main")})
    assert with_earlier_names(third, {"third": NamedPool()})["third"].earlier_names == ["cpu", "main"]
    assert with_earlier_names(third, {"cpu": NamedPool("third")})["cpu"].earlier_names == ["main", "third"]


def test_only_a_rename_by_case_is_refused_for_other_things():
    (refusal,) = case_refusals("applications", ["Tool", "old", "kept"], ["tool", "new", "kept"])
    assert "applications.tool is the same as Tool" in refusal
