"""What the report says of cost. It prices resources, and must agree with `batchyard cost`, which prices a config."""

import json

import pytest
from markdown_it import MarkdownIt

from batchyard.client.project.reporting import report_on
from batchyard.client.project.stack_files import check_stack_file
from batchyard.cost import built_in
from batchyard.cost.estimate import estimate
from batchyard.cost.pools import pool_items
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.pool.stored_config import billed_fields, pool_from
from batchyard.plan.stack_context import StackContext
from batchyard.report.cost_change import cost_change
from batchyard.report.environments import environment_type
from batchyard.report.preview import Preview
from batchyard.sandbox.arm.types import TYPES as SANDBOX_TYPES
from batchyard.spec.base import config_key
from tests.harness import ELSEWHERE, SIZE, spec_of
from tests.plan.test_pool import CHANGES, stack
from tests.report.previews import IN_STORAGE, TYPES, lead, section, step
from tests.upgrades.everything import FIRST

PRICES = built_in.price_list("westeurope")
BASIS = "list prices of 2026-08-20 for westeurope, in USD"
SMALL = {"nodes": {"dedicated": 1}}
A100 = {"vmSize": "Standard_NC24ads_A100_v4", "nodes": {"dedicated": 20}}
FORMULA = {"autoscale": {"formula": "$TargetDedicatedNodes = 1;"}}
OVERRIDDEN_DISKS = {
    "osDisk": {"diskSizeGB": 500, "managedDisk": {"storageAccountType": "Premium_LRS"}},
    "dataDisks": [{"lun": lun, "diskSizeGB": 100 * (lun + 1)} for lun in range(3)],
    "extensions": [{"name": "a", "publisher": "b", "type": "c", "settings": {"d": 1, "d.e": 2}}],
}
NEEDED_WITH = {
    "autoscale": {"nodes": None},
    "windows": {"image": "windows-2022"},
    "inbound_nat": {"publicIps": True},
    "gpu_driver": {"vmSize": A100["vmSize"], "image": "ubuntu-24.04"},
}
GATEWAY = "batchyard:index:Network$azure-native:network:NatGateway"
# A round figure for each price makes the sums easy to follow.
FILE = {
    "asOf": "2026-11-05",
    "meters": {"S4": 1, "P4": 3, "S6": 2, "P6": 7.3, "natGatewayHour": 0.1},
    "vms": {"d2dsv5": [0.1, 0.01, None, None], "nc24adsa100v4": [5, None, None, None]},
}


def planned(settings):
    spec = spec_of(pools={"cpu": {"vmSize": SIZE, **settings}})
    pool = spec.pools["cpu"]
    context = StackContext(spec)
    description = PoolDescription.of(pool, plan_pool("cpu", pool, context), context)
    return pool, {"pool": "cpu", "description": str(description)}


def pool_step(before, after, kind="PoolReady", name="cpu"):
    operation = "create" if before is None else "same" if before == after else "update"
    return step(operation, kind, name, None if before is None else planned(before)[1], planned(after)[1])


def preview_of(*steps, cost=None, hidden=0, **rest):
    """`hidden` counts the unchanged resources that the preview does not list."""
    config = {"azure-native:location": "West Europe", "batchyard:cost": json.dumps(cost or {})}
    counts = {"update": 1, "same": hidden + sum(each["op"] == "same" for each in steps)}
    return Preview.read(json.dumps({"steps": steps, "config": config, "changeSummary": counts, **rest}).encode(), "p")


@pytest.fixture
def report(tmp_path):
    """Reports from a folder inside a project that has a file of prices in euros."""
    (tmp_path / "Pulumi.yaml").write_text("name: p\nruntime: python\n")
    (tmp_path / "prices").mkdir()
    (tmp_path / "prices/westeurope-EUR.json").write_text(json.dumps(FILE))
    return lambda *steps, max_bytes=60_000, **rest: report_on(
        preview_of(*steps, **rest), tmp_path / "prices", max_bytes
    )


def cost_in(text):
    return lead(text).partition("**Cost:** ")[2]


def test_one_small_node_to_twenty_a100_nodes_reads_in_money(report):
    text = report(pool_step(SMALL, A100), step("same", GATEWAY, "egress", {}, {}), cost={"currency": "eur"})
    basis = "list prices of 2026-11-05 for westeurope, in EUR"
    assert lead(text).startswith("**Safe:**")
    assert cost_in(text) == (
        f"floor +72,966.00 and ceiling +73,070.00 a month, plus 100.20 an hour while pools roll, at {basis}."
    )
    assert section(text, "Cost") == [
        f"The figures are {basis}, and leave out what is billed by usage.",
        "",
        "- The roll of `cpu` adds 100.20 an hour, for as long as it has both old and new nodes.",
        "",
        "| A month | Before | After | Floor | Ceiling |",
        "|---|--:|--:|--:|--:|",
        "| **The whole stack** | **147.00 to 149.00** | **73,113.00 to 73,219.00** | **+72,966.00** | **+73,070.00** |",
        "| `pools.cpu`: `1 x D2ds_v5` → `20 x NC24ads_A100_v4` | 73.00 | 73,000.00 | +72,927.00 | +72,927.00 |",
        "| `pools.cpu.osDiskGiB`: `30 GiB system disk on each node` → `64 GiB system disk on each node` "
        "| 1.00 to 3.00 | 40.00 to 146.00 | +39.00 | +143.00 |",
    ]


@pytest.mark.parametrize(
    ("rollout", "size", "hourly", "cores", "verdict"),
    [
        ({"canary": 1}, SIZE, "0.42", "8 dedicated cores", "Safe"),
        ({"maxTotalNodes": 6}, SIZE, "0.21", "4 dedicated cores", "Safe"),
        # In the last step there are four nodes at 5.01, and two fewer at 0.104.
        ({"maxTotalNodes": 6}, A100["vmSize"], "19.83", "92 dedicated cores", "Safe"),
        ({"maxTotalNodes": 4}, SIZE, "0.00", "no cores", "Review with care"),
    ],
)
def test_a_roll_in_steps_adds_only_what_its_dearest_step_does(report, rollout, size, hourly, cores, verdict):
    before = {"nodes": {"dedicated": 4}}
    after = {**before, "vmSize": size, "rollout": {"revision": 1, **rollout}}
    text = report(pool_step(before, after), pool_step(before, after, "PoolGuard"), cost={"currency": "EUR"})
    assert f"adds {hourly} an hour" in text and f"Extra while it rolls: {cores}." in text
    assert lead(text).startswith(f"**{verdict}")
    assert ("in steps, with at most" in text) == ("maxTotalNodes" in rollout)


def test_a_preview_that_hides_unchanged_resources_gives_no_sum_for_the_stack(report):
    text = report(pool_step(SMALL, {"nodes": {"dedicated": 2}}), hidden=30, cost={"currency": "EUR"})
    assert "| **The items that change** | **74.00 to 76.00** | **148.00 to 152.00** |" in text
    assert "**The whole stack**" not in text and "--show-sames" in text and "roll" not in text


def test_the_discount_applies_and_may_come_from_the_projects_defaults(report):
    config = {
        "azure-native:location": "westeurope",
        "batchyard:defaults": json.dumps({"cost": {"currency": "EUR", "discountPercent": 10}}),
        "batchyard:cost": json.dumps({"discountPercent": 50, "maxMonthly": {"stack": "a/b/c", "output": "limit"}}),
    }
    text = report(step("delete", GATEWAY, "egress", {}), config=config)
    assert cost_in(text) == "-36.50 a month, at list prices of 2026-11-05 for westeurope, in EUR, less 50%."


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (SMALL, FORMULA, "floor -100.82 and ceiling unknown a month"),
        (FORMULA, {"autoscale": {"formula": "$TargetDedicatedNodes = 90;"}}, "floor +0.00 and ceiling unknown a month"),
        (SMALL, {**SMALL, "vmSize": "Standard_D2zz_v9"}, "changes by an unknown amount, plus an unknown amount while"),
        (FORMULA, {**FORMULA, "metadata": {"a": "b"}}, "no monthly change."),
        (
            SMALL,
            {**SMALL, "rollout": {"revision": 1}},
            f"no monthly change, plus 0.14 an hour while pools roll, at {BASIS}",
        ),
        (SMALL, {**SMALL, "rollout": {"revision": 1, "strategy": "drainFirst"}}, "no monthly change."),
    ],
)
def test_the_first_line_says_what_is_known_and_no_more(report, before, after, expected):
    assert cost_in(report(pool_step(before, after))).startswith(expected)


def test_an_unknown_item_that_stays_hides_the_stacks_ceiling_but_not_the_difference(report):
    text = report(pool_step(FORMULA, FORMULA), step("create", GATEWAY, "egress", new={}))
    assert "| **0.00 to unknown** | **32.85 to unknown** | **+32.85** | **+32.85** |" in text


@pytest.mark.parametrize(
    ("cost", "reason"),
    [
        ({"currency": "SEK"}, "westeurope-SEK.json"),
        ({"discountPercent": {"stack": "a/b/c", "output": "discount"}}, "as plain values"),
        ({"stack": "a/b/c", "output": "cost"}, "as plain values"),
        ("[secret]", "as plain values"),
    ],
)
def test_without_prices_the_rest_of_the_report_stands(report, cost, reason):
    text = report(pool_step(SMALL, A100), cost=cost)
    assert cost_in(text).startswith("unknown") and reason in text and "`cpu` **rolls**" in text


def test_a_failed_preview_gives_no_figure(report):
    text = report(pool_step(None, A100), diagnostics=[{"severity": "error", "message": "no room"}])
    assert lead(text).endswith("its cost is not known.") and "### Cost" not in text


def test_new_prices_alone_are_no_change(report):
    text = report(pool_step(SMALL, SMALL), cost={"currency": "EUR"}, changeSummary={"same": 1})
    assert text == "## batchyard: `dev`\n\nNo changes.\n"


def test_other_peoples_resources_are_said_not_to_count(report):
    text = report(step("create", "azure-native:network:NatGateway", "theirs", new={}))
    assert cost_in(text) == "no monthly change, apart from the resources that are not batchyard's."


def test_a_named_environment_is_priced_only_in_a_region_that_its_resources_show(report):
    inside = f"{environment_type('us')}$"
    pool = pool_step(None, SMALL, inside + TYPES["PoolReady"])
    assert cost_in(report(pool, hidden=9)) == "changes by an unknown amount."
    placed = {"location": "eastus"}
    text = report(pool, step("same", inside + TYPES["StorageAccount"], "storage", placed, placed))
    assert "for eastus" in lead(text) and "`pools.cpu` in `us`" in text and "westeurope, in" not in text


def test_a_cut_table_keeps_its_sum_and_its_dearest_row(report):
    steps = [step("create", GATEWAY, f"a|b{number}", new={}) for number in range(200)]
    text = report(*steps, pool_step(None, A100), max_bytes=3000)
    html = MarkdownIt().enable("table").render(text)
    assert len(text.encode()) <= 3000 and "The whole stack" in text and "| `pools.cpu`: `20 x NC24" in text
    assert "<code>a|b0</code>" in html and "<p>And " in html


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"nodes": {}},
        {**SMALL, "osDiskType": "ssd"},
        {**SMALL, "publicIps": [f"{ELSEWHERE}/Microsoft.Network/publicIPAddresses/ip{number}" for number in range(5)]},
        {"nodes": {"dedicated": 2, "spot": 3}, "publicIps": True, "osDiskGiB": 200},
        {**SMALL, "image": "windows-2022"},
        {**SMALL, "image": "windows-2022", "windows": {"licenseType": "server"}},
        {**SMALL, "containers": {}},
        {**SMALL, "containers": {"images": ["python:3.12"]}},
        {
            **SMALL,
            "image": {"publisher": "canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "1.2.3"},
        },
        {**SMALL, "image": {"gallery": "/SharedGalleries/a/Images/b", "nodeAgent": "windows amd64"}},
        {**SMALL, "dataDisks": {"a": {"sizeGiB": 999, "type": "premium", "path": "/a"}, "b": {"sizeGiB": 9, "lun": 1}}},
        {"autoscale": {"minNodes": 2, "maxNodes": 9, "spotPercent": 70, "dedicatedFallback": 2, "interval": "90m"}},
        {
            "autoscale": {
                "maxNodes": 9,
                "policy": "workingHours",
                "workingHours": {"days": "sat", "hours": "22:00-06:00"},
            }
        },
        {"autoscale": {"maxNodes": 9, "policy": "workingHours", "workingHours": {"utcOffset": 5.5}}},
        {"autoscale": {"formula": "$TargetDedicatedNodes = 1;" + "// long\n" * 90}},
        A100,
        {**SMALL, "fallbackSizes": ["Standard_D4ds_v5", "Standard_D2s_v5"]},
        {**SMALL, "overrides": {"vmSize": A100["vmSize"], "displayName": "free"}},
        {**SMALL, "overrides": {"scaleSettings": {"fixedScale": {"targetDedicatedNodes": 7}}}},
        {**SMALL, "overrides": {"networkConfiguration": {"publicIPAddressConfiguration": None}}},
        {**SMALL, "overrides": {"deploymentConfiguration": {"virtualMachineConfiguration": OVERRIDDEN_DISKS}}},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_a_pool_costs_the_same_by_its_stored_description_as_by_its_config(settings):
    change = cost_change(preview_of(pool_step(None, settings)), built_in.price_list)
    assert change.new_items == list(pool_items("cpu", planned(settings)[0], PRICES))


@pytest.mark.parametrize("field", CHANGES)
def test_no_key_of_a_pool_is_priced_by_its_config_alone(field):
    spec = stack({**SMALL, config_key(field): CHANGES[field], **NEEDED_WITH.get(field, {})})
    pool = spec.pools["cpu"]
    context = StackContext(spec)
    description = PoolDescription.of(pool, plan_pool("cpu", pool, context), context)
    stored = pool_from(billed_fields(description))
    assert list(pool_items("cpu", stored, PRICES)) == list(pool_items("cpu", pool, PRICES))


def test_a_fallback_size_raises_the_ceiling_the_roll_and_the_cores(report):
    before = {"nodes": {"dedicated": 2}}
    after = {**before, "fallbackSizes": [A100["vmSize"]], "rollout": {"revision": 1}}
    text = report(pool_step(before, after), pool_step(before, after, "PoolGuard"), cost={"currency": "EUR"})
    # Two nodes at 5 in place of 0.1, and a disk at 3 a month on each.
    assert cost_in(text).startswith("floor +0.00 and ceiling +7,154.00 a month, plus 10.01 an hour while")
    assert "Extra while it rolls: 48 dedicated cores." in text and "maximum: +44 dedicated cores" in text


def test_the_ceiling_has_a_premium_disk_if_any_size_takes_one():
    def disk_ceiling(*fallback_sizes):
        pool, _ = planned({**SMALL, "vmSize": "Standard_D2d_v5", "fallbackSizes": fallback_sizes})
        return list(pool_items("cpu", pool, PRICES))[1].most

    assert (disk_ceiling(), disk_ceiling(SIZE)) == (PRICES.meter("E4"), PRICES.meter("P4"))


def test_a_pool_whose_guard_alone_changes_is_priced_once(report):
    """This is how a preview shows a new `maxNodes` of a Slurm partition."""
    larger = {"nodes": {"dedicated": 3}}
    guard = pool_step(SMALL, larger, "PoolGuard", "cpu-0123abcd")
    listed = {**pool_step(SMALL, larger), "op": "same"}
    for text in (report(guard, hidden=1, cost={"currency": "EUR"}), report(guard, listed, cost={"currency": "EUR"})):
        assert cost_in(text).startswith("floor +148.00 and ceiling +152.00 a month") and "`pools.cpu`" in text


def test_an_overridden_size_and_scale_are_what_the_report_counts(report):
    overrides = {"vmSize": A100["vmSize"], "scaleSettings": {"fixedScale": {"targetDedicatedNodes": 7}}}
    text = report(pool_step(None, {"overrides": overrides}, "PoolGuard"))
    assert "is **new**: `Standard_NC24ads_A100_v4`, 7 dedicated node(s)." in text and "+168 dedicated cores" in text
    text = report(pool_step(SMALL, {"overrides": overrides}), cost={"currency": "EUR"})
    assert "plus 35.03 an hour while pools roll" in text


def test_names_in_the_file_of_prices_stay_text_and_leave_room_for_the_table(report, tmp_path):
    names = ["[a](http://b)\n# @team `<img>", *(f"*size{number}*" for number in range(9000))]
    content = {
        **FILE,
        "meters": {**FILE["meters"], **dict.fromkeys(names, 1)},
        "vms": {**FILE["vms"], **dict.fromkeys(names, [1] * 4)},
        "older": dict.fromkeys(names[:3], "2020-01-01"),
    }
    (tmp_path / "prices/westeurope-EUR.json").write_text(json.dumps(content))
    text = report(pool_step(SMALL, A100), cost={"currency": "EUR"})
    html = MarkdownIt().render(text)
    assert "and 8,991 more" in text and "The whole stack" in text
    assert not any(markup in html for markup in ("<a ", "<h1", "<em>", "<img", "@team"))


def test_the_state_of_release_1_costs_what_its_config_does():
    resources = json.loads((FIRST / "state.json").read_text())["deployment"]["resources"]
    steps = [{"op": "delete", "urn": each["urn"], "oldState": each} for each in resources]
    expected = estimate(check_stack_file(FIRST / "Pulumi.dev.yaml").spec, PRICES)
    change = cost_change(preview_of(*steps), built_in.price_list)
    assert change.difference == pytest.approx((-expected.floor, -expected.ceiling))


@pytest.mark.parametrize("token", [*SANDBOX_TYPES, "cache:Redis"])
def test_every_type_that_a_stack_can_have_is_priced_and_any_other_is_unknown(token):
    """If this fails for a new type, `batchyard.report.billing` must learn what it costs."""
    parent = "batchyard:index:SlurmCluster$azure-native:" if token.startswith("compute:") else IN_STORAGE
    inputs = {"diskSizeGB": 64, "hardwareProfile": {"vmSize": SIZE}}
    change = cost_change(preview_of(step("create", parent + token, "a", new=inputs)), built_in.price_list)
    assert (None in change.difference) == (token == "cache:Redis")
