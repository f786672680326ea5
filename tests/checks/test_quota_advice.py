"""What the quota rule advises."""

import dataclasses

import pytest

from batchyard.checks import check_quotas, with_quotas
from batchyard.checks.rules.quota import account_quotas, has_same_shape
from batchyard.spec import catalogue
from tests.harness import spec_of

DDSV4 = "standardDDSv4Family"
DDSV5 = "standardDDSv5Family"
DSV3 = "standardDSv3Family"


def fixes(families, *, spot=0, enforced=True, others=None, **pool):
    spec = spec_of(pools={"cpu": {"vmSize": "Standard_D2ds_v5", "nodes": {"dedicated": 2}, **pool}, **(others or {})})
    properties = {
        "dedicatedCoreQuota": 500,
        "lowPriorityCoreQuota": spot,
        "dedicatedCoreQuotaPerVMFamilyEnforced": enforced,
        "dedicatedCoreQuotaPerVMFamily": [{"name": name, "coreQuota": cores} for name, cores in families.items()],
    }
    findings = check_quotas(with_quotas(spec, account_quotas(spec, properties)))
    return [finding.fix for finding in findings if finding.rule == "quota"]


@pytest.mark.parametrize("pool", [{}, {"nodes": None, "autoscale": {"maxNodes": 2}}])
def test_it_lists_sizes_of_the_same_shape_with_those_that_retire_last(pool):
    # The other families have half or twice the memory, Arm processors, or no generation 2.
    unlike = dict.fromkeys(
        ("standardFSv2Family", "standardEDSv4Family", "standardDPDSv5Family", "standardDv2Family"), 99
    )
    (fix,) = fixes({DDSV5: 0, DSV3: 4, DDSV4.upper(): 4, **unlike}, **pool)
    assert fix.endswith("whose family has quota: Standard_D2ds_v4, Standard_D2s_v3.")


def test_a_family_must_have_room_beside_the_other_pools():
    other = {"more": {"vmSize": "Standard_D4ds_v4", "nodes": {"dedicated": 1}}}
    assert "Standard_D2ds_v4" in fixes({DDSV5: 0, DDSV4: 8}, others=other)[0]
    assert "Standard_D2ds_v4" not in fixes({DDSV5: 0, DDSV4: 7}, others=other)[0]


def test_the_size_and_node_count_of_an_override_are_the_ones_that_count():
    other_size = {"vmSize": "Standard_D2ds_v4"}
    assert fixes({DDSV5: 0, DDSV4: 4}, overrides=other_size) == []
    assert "whose family has quota: Standard_D2ds_v5" in fixes({DDSV5: 4}, overrides=other_size)[0]
    more_nodes = {"scaleSettings": {"fixedScale": {"targetDedicatedNodes": 3}}}
    assert fixes({DDSV5: 4}, overrides=more_nodes)[0].endswith("or use fewer nodes.")


def test_without_such_a_size_it_advises_only_what_would_help():
    assert fixes({DDSV5: 0})[0].endswith("in the Azure portal.")
    assert fixes({DDSV5: 2})[0].endswith("or use fewer nodes.")
    assert fixes({DDSV5: 0}, spot=4)[0].endswith("portal, or use Spot nodes, which have quota.")


def test_a_family_that_the_account_does_not_list_has_no_cores_if_families_count():
    assert len(fixes({DDSV4: 100})) == 1
    assert fixes({DDSV4: 100}, enforced=False) == fixes({DDSV5.lower(): 4}) == []


@pytest.mark.parametrize(
    ("own", "others", "fits"), [(75, None, True), (None, 75, True), (None, 0, False), (75, 0, False), (0, None, True)]
)
def test_a_local_disk_of_unknown_capacity_counts_as_a_disk(own, others, fits):
    size = catalogue.vm_sizes()["standard_d2ds_v4"]
    sizes = [dataclasses.replace(size, temp_disk_gib=capacity) for capacity in (own, others)]
    assert has_same_shape(*sizes) == fits
