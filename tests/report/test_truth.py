"""The report says no more and no less than the deploy would do, and its first line sums that up."""

import json

import pytest

from batchyard.plan.access.roles import Role
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.slurm.cluster import ssh_rule
from batchyard.plan.stack_context import StackContext
from batchyard.report.preview import UNKNOWN
from tests.harness import SIZE, SSH, spec_of
from tests.report.previews import lead, report_of, step, urn

READER = {"roleDefinitionId": Role.BLOB_READER.definition_id("/subscriptions/s"), "scope": "/a/containers/logs"}
ONE_UPDATE = {"update": 1}


def planned(**settings):
    """Returns the inputs of the Batch pool `cpu`, and those of its guard and its `PoolReady`."""
    spec = spec_of(pools={"cpu": {"vmSize": SIZE, **settings}})
    context = StackContext(spec)
    plan = plan_pool("cpu", spec.pools["cpu"], context)
    description = str(PoolDescription.of(spec.pools["cpu"], plan, context))
    inputs = {"pool": "cpu", "description": description, "scale": plan.inputs["scaleSettings"], "token": plan.hash}
    return json.loads(json.dumps(plan.inputs, default=str)), inputs


def pool_steps(before, after):
    return [
        step("update", kind, "cpu", planned(**before)[1], planned(**after)[1]) for kind in ("PoolGuard", "PoolReady")
    ]


def with_sources(one_step, **sources):
    for state in ("oldState", "newState"):
        if state in one_step:
            one_step[state]["propertyDependencies"] = {key: [source] for key, source in sources.items()}
    return one_step


@pytest.mark.parametrize(
    "types",
    [
        "kubernetes:batch/v1:Job",
        "azure-native:automation:Schedule",
        "pulumi-python:dynamic/mine:PoolGuard",
        "azure-native:compute:Disk",
        "azure-native:batch:Pool",
        "batchyard:index/east:Environment$azure-native:authorization:RoleAssignment",
        "batchyard:index:Pool$azure-native:compute:Disk",
        "batchyard:index:Pool$aws:iam:NodeUser",
    ],
)
def test_other_peoples_resources_are_listed_plainly(types):
    inputs = {"spec": {"password": "hidden"}, "metadata": {"name": "x"}}
    text = report_of(
        step("create", types, "a", new=inputs),
        step("update", types, "b", inputs, inputs),
        step("replace", types, "c", inputs, inputs),
        step("delete", types, "d", old=inputs),
    )
    fates = {"c": "**replaced**", "d": "**deleted**", "a": "created", "b": "updated"}
    token = types.rpartition("$")[2]
    assert text.splitlines()[6:] == [f"- `{name}`, of the type `{token}`, is {fate}." for name, fate in fates.items()]
    assert lead(text) == "**Review with care:** this change alters resources that are not batchyard's."


def test_a_new_tag_is_named_once_and_replaces_nothing():
    old = {"tags": {"batchyardHash": "1"}}
    new = {"tags": {"batchyardHash": "1", "team": "x"}}
    role = step("replace", "RoleAssignment", "r", {**READER, "principalId": "7"}, {**READER, "principalId": UNKNOWN})
    text = report_of(
        *(step("update", kind, "cpu", old, new) for kind in ("StorageAccount", "UserAssignedIdentity", "PoolLabels")),
        with_sources(role, principalId=urn("UserAssignedIdentity", "cpu")),
        changeSummary={"update": 3, "replace": 1},
    )
    assert lead(text).startswith("**Safe:**")
    assert text.endswith("Resources: 3 updated.\n\n### Tags\n\n- `tags.team`: not set → `x`\n")


def test_the_role_of_an_identity_that_is_made_again_is_replaced():
    role = step("replace", "RoleAssignment", "r", {**READER, "principalId": "7"}, {**READER, "principalId": UNKNOWN})
    text = report_of(
        step("create", "UserAssignedIdentity", "cpu", new={}),
        with_sources(role, principalId=urn("UserAssignedIdentity", "cpu")),
        changeSummary={"create": 1, "replace": 1},
    )
    assert "1 replaced" in text and "Wider access" in text


def test_a_tag_of_one_pool_is_named_under_that_pool():
    text = report_of(step("update", "PoolLabels", "cpu", {"tags": {}}, {"tags": {"own": "1"}}))
    assert "- `cpu` has a **live** change, and keeps its nodes.\n  - `tags.own`: not set → `1`" in text


def firewall(*sources):
    return {"networkRuleSet": {"defaultAction": "Deny", "ipRules": [{"value": each} for each in sources]}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, firewall("192.0.2.7"), "will be open only to `192.0.2.7`. It was open to **every address**."),
        (firewall("192.0.2.7"), {"publicNetworkAccess": "Disabled"}, "will be **closed** to public addresses"),
        (firewall("192.0.2.0/24", "203.0.113.1"), firewall("192.0.2.7", UNKNOWN), "open only to `192.0.2.7`"),
        ({"allowSharedKeyAccess": True}, {"allowSharedKeyAccess": False}, "no longer accepts account keys"),
        (firewall("192.0.2.7", "203.0.113.1"), firewall("192.0.2.7", UNKNOWN), None),
        (firewall("192.0.2.7"), firewall("192.0.2.0/24"), None),
    ],
)
def test_an_account_that_admits_less_is_reported(old, new, expected):
    text = report_of(step("update", "StorageAccount", "s", old, new), changeSummary=ONE_UPDATE)
    assert ("narrows access" in lead(text)) == bool(expected)
    assert expected in text if expected else "Narrower access" not in text


def test_lost_roles_users_and_ports_are_reported():
    def reachable(source):
        return planned(publicIps=True, inboundNat={"ssh": {**SSH, "allowFrom": source}})[0]

    user = {"userName": "ops", "poolId": "cpu", "admin": True}
    ssh = [{"securityRules": [ssh_rule((source,))]} for source in ("192.0.2.0/24", "192.0.2.0/28")]
    text = report_of(
        step("delete", "RoleAssignment", "reader", {**READER, "principalId": "7"}),
        step("delete", "NodeUser", "cpu.ops", user),
        step("update", "NetworkSecurityGroup", "login", *ssh),
        step("delete", "Pool", "cpu-1", old=reachable("192.0.2.0/24")),
        step("create", "Pool", "cpu-2", new=reachable("192.0.2.0/28")),
    )
    narrowing = "will be open only to `192.0.2.0/28`. It was open to `192.0.2.0/24`."
    assert text.partition("### Narrower access\n\n")[2].splitlines() == [
        f"- Port 22 of `cpu` {narrowing}",
        f"- SSH to Slurm's VMs, in `login`, {narrowing}",
        "- The user `ops` on `cpu` can no longer log in.",
        "- `7` loses `blob-reader` on `logs`.",
    ]


def test_a_role_that_goes_with_its_identity_locks_nobody_out():
    role = step("delete", "RoleAssignment", "r", {**READER, "principalId": "7"})
    identity = step("delete", "UserAssignedIdentity", "pool.cpu", {})
    assert "Narrower access" not in report_of(with_sources(role, principalId=identity["urn"]), identity)


@pytest.mark.parametrize(
    ("failed_at", "is_added", "expected"),
    [
        (urn("PoolReady", "cpu"), False, "`cpu` would roll, and **the roll is refused**"),
        (urn("Job", "j"), False, "`cpu` would get **new nodes**"),
        (urn("Job", "j"), True, "`cpu` is **new**"),
    ],
)
def test_a_failed_preview_calls_only_an_added_pool_new(failed_at, is_added, expected):
    steps = [step("create", "PoolGuard", "cpu-2", new=planned(nodes={"dedicated": 1})[1])]
    if is_added:
        steps.append(step("create", "batchyard:index:Pool", "cpu", new={}))
    text = report_of(*steps, diagnostics=[{"urn": failed_at, "severity": "error", "message": "no room"}])
    assert expected in text and ("+2 dedicated cores" in text) == is_added


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (
            {"nodes": {"dedicated": 1}},
            "is not replaced. Its size is set to 1 dedicated node(s), even if it was resized",
        ),
        ({"autoscale": {"maxNodes": 2}}, "is not replaced. Its formula decides its size, even if it was resized"),
        ({"nodes": {"dedicated": 2}, "metadata": {"a": "b"}}, "keeps its nodes."),
    ],
)
def test_a_live_change_says_whether_it_undoes_a_resize_by_hand(after, expected):
    text = report_of(*pool_steps({"nodes": {"dedicated": 2}}, after), changeSummary=ONE_UPDATE)
    assert f"`cpu` has a **live** change, and {expected}" in text and lead(text).startswith("**Safe:**")


def test_a_pool_that_is_made_again_is_not_said_to_keep_its_nodes():
    inputs, _ = planned()
    text = report_of(*pool_steps({}, {"metadata": {"a": "b"}}), step("replace", "Pool", "cpu-1", inputs, inputs))
    assert "`cpu` is **made again**, with new nodes." in text and "keeps its nodes" not in text
    assert "`cpu` is **missing**, and is made" in report_of(step("create", "Pool", "cpu-1", new=inputs))


@pytest.mark.parametrize(("strategy", "start"), [("surge", "**Safe:**"), ("drainFirst", "**Review with care:**")])
def test_only_a_roll_that_keeps_the_pool_working_is_safe(strategy, start):
    steps = pool_steps({}, {"rollout": {"revision": 1, "strategy": strategy}})
    assert lead(report_of(*steps, changeSummary=ONE_UPDATE)).startswith(start)


REQUEUES = {"onTimeout": "requeue"}
TERMINATES = {"scaleSettings": {"fixedScale": {"nodeDeallocationOption": "Terminate"}}}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"rollout": {**REQUEUES, "revision": 1}}, "old nodes of `cpu` after `2h` are **stopped**"),
        ({}, {"rollout": {**REQUEUES, "revision": 1, "drainTimeout": "5m"}}, "after `5m` are **stopped**"),
        ({"rollout": REQUEUES}, None, "after `2h` are **stopped**"),
        ({"nodes": {"dedicated": 2}}, {"overrides": TERMINATES}, "that `cpu` gives up are **stopped**"),
        ({}, {"rollout": REQUEUES}, None),
        ({"rollout": REQUEUES}, {"rollout": {"revision": 1}}, None),
    ],
)
def test_a_config_that_lets_the_deploy_stop_tasks_is_not_called_safe(before, after, expected):
    steps = [step("delete", kind, "cpu", planned(**before)[1]) for kind in ("PoolGuard", "PoolReady")]
    if after is not None:
        steps = pool_steps(before, after)
    text = report_of(*steps, changeSummary=ONE_UPDATE)
    assert ("may stop running tasks" in lead(text)) == bool(expected)
    assert expected in text if expected else lead(text).startswith("**Safe:**")


def test_the_first_line_names_every_concern_and_points_to_findings():
    def job(command):
        return {"spec": json.dumps({"tasks": {"a": {"command": command}}}), "fixed": ""}

    text = report_of(
        step("update", "Job", "j", job("id"), job("true")),
        step("delete", "Job", "k", job("id")),
        step("delete", "FileShare", "home", {}),
    )
    assert lead(text) == "**Review with care:** this change deletes data, stops or removes tasks and reruns tasks."
    text = report_of(changeSummary=ONE_UPDATE, diagnostics=[{"severity": "warning", "message": "look"}])
    assert lead(text).endswith("Read its findings all the same.")


@pytest.mark.parametrize(
    ("old", "new", "has_formula"),
    [
        ({"autoScale": {"formula": "a"}}, {"autoScale": {"formula": "b"}}, True),
        ({"fixedScale": {}}, {"fixedScale": {"resizeTimeout": "PT30M"}}, False),
        ({"autoScale": {"formula": "a"}}, None, False),
    ],
)
def test_only_a_pool_with_a_formula_is_said_to_get_it_anew(old, new, has_formula):
    _, inputs = planned()
    text = report_of(
        step("same", "PoolGuard", "cpu", inputs, inputs),
        step("update", "PoolReady", "cpu", {**inputs, "scale": old}, {**inputs, "scale": new}),
    )
    assert "`cpu` has a **live** change" in text
    assert ("autoscale formula" in text) == has_formula
