"""The keys of `monitoring` and `cost.budget`: what is refused, what is planned, and what a deploy needs for it."""

import re
import subprocess
import sys

import pytest
import yaml

from batchyard.checks import check_config
from batchyard.checks.rules.monitoring import webhook_findings
from batchyard.client.project.stack_files import review_stack_files
from batchyard.components.alert_advice import description_of
from batchyard.plan.monitoring.alerts import alert_rules
from batchyard.plan.monitoring.workspace import makes_workspace, needs_setting
from batchyard.plan.needs import group_actions, outside_actions, providers, subscription_actions
from batchyard.spec import AlertsSpec, QuotasSpec
from batchyard.spec.base import config_key
from tests.harness import ELSEWHERE, ROOT, SIZE, spec_of

NOTIFY = {"emails": ["oncall@example.org"]}
ACCOUNT = {"existing": f"{ELSEWHERE}/Microsoft.Batch/batchAccounts/theirs"}
WORKSPACE = f"{ELSEWHERE}/Microsoft.OperationalInsights/workspaces/logs"
ACTION_GROUP = f"{ELSEWHERE}/microsoft.insights/actionGroups/oncall"
DIAGNOSTICS = {"diagnostics": {"workspaceId": WORKSPACE}}
TAGS = {"stack": "film-prod"}
KEYS = [config_key(field) for field in AlertsSpec.model_fields if field != "enabled"]


def watched(**keys):
    return {"monitoring": {"notify": NOTIFY, **keys}}


def budgeted(**keys):
    return {**watched(alerts=False), "tags": TAGS, "cost": {"budget": {"monthly": 3000, **keys}}}


def pool_tagged(**tags):
    return {"pools": {"cpu": {"vmSize": SIZE, "tags": tags}}}


def rules(quotas=None, **sections):
    spec = spec_of(**sections)
    return alert_rules(spec.monitoring, spec.account, quotas or QuotasSpec())


MONITORING_CASES = [
    ("missing-key", "cost.budget", {"cost": {"budget": {"monthly": 1}}}, budgeted()),
    ("missing-key", "monitoring.notify", watched(notify=None), watched(notify={"actionGroup": ACTION_GROUP})),
    ("missing-key", "monitoring.notify", {**budgeted(), **watched(notify={"emails": []})}, budgeted()),
    ("invalid-value", "monitoring.notify.emails[0]", watched(notify={"emails": "a@x.org, b@x.org"}), watched()),
    (
        "plain-secret",
        "monitoring.notify.webhook",
        watched(notify={"webhook": "https://example.org/hook"}),
        watched(notify={"webhook": {"secret": "s"}}),
    ),
    (
        "invalid-value",
        "monitoring.alerts.unusableNodes.after",
        watched(alerts={"unusableNodes": {"after": "20m"}}),
        watched(alerts={"unusableNodes": {"after": "60m"}}),
    ),
    (
        "conflicting-keys",
        "monitoring.dailyCapGiB",
        watched(workspaceId=WORKSPACE, dailyCapGiB=2),
        watched(dailyCapGiB=2),
    ),
    (
        "conflicting-keys",
        "monitoring.workspaceId",
        {**watched(workspaceId=f"{WORKSPACE}2"), "account": DIAGNOSTICS},
        {**watched(workspaceId=WORKSPACE.upper()), "account": DIAGNOSTICS},
    ),
    (
        "alerts-without-events",
        "monitoring.sendLogs",
        watched(sendLogs=False),
        {**watched(sendLogs=False), "account": DIAGNOSTICS},
    ),
    ("alerts-on-shared-account", "monitoring", {**watched(), "account": ACCOUNT}, watched()),
    ("out-of-range", "cost.budget.percents", budgeted(percents=[1, 2, 3, 4, 5]), budgeted(percents=50)),
    ("unknown-reference", "cost.budget.tag", budgeted(tag="stak"), budgeted(tag="stack")),
    (
        "budget-counts-others",
        "cost.budget",
        {**budgeted(), "resourceGroup": {"existing": "shared"}},
        {**budgeted(tag="stack"), "resourceGroup": {"existing": "shared"}},
    ),
    ("budget-counts-others", "cost.budget", {**budgeted(), "account": ACCOUNT}, budgeted()),
    ("budget-misses-nodes", "cost.budget.tag", {**budgeted(tag="stack"), "account": ACCOUNT}, budgeted(tag="stack")),
    (
        "budget-misses-nodes",
        "pools.cpu.tags",
        {**budgeted(tag="stack"), **pool_tagged(Stack="other")},
        {**budgeted(tag="stack"), **pool_tagged(team="other")},
    ),
]


def test_a_budget_on_an_account_in_user_subscription_mode_is_refused():
    config = {**budgeted(), "account": {"overrides": {"poolAllocationMode": "UserSubscription"}}}
    assert "budget-misses-nodes" in [finding.rule for finding in check_config(config, [], ROOT)[1]]


@pytest.mark.parametrize(
    ("url", "is_refused"), [("https://example.org/k3y\r\n", False), ("http://example.org/k3y", True), ("k3y", True)]
)
def test_a_webhook_must_be_an_https_url_and_is_never_shown(url, is_refused):
    spec = spec_of(secrets=["hook"], **watched(notify={"webhook": {"secret": "hook"}}))
    findings = list(webhook_findings(spec, {"hook": url}))
    assert bool(findings) == is_refused
    assert "k3y" not in repr(findings)


@pytest.mark.parametrize("key", KEYS)
def test_each_alert_can_be_switched_off_alone_and_has_a_command_and_a_runbook_entry(key):
    assert {rule.key for rule in rules(**watched(alerts={key: False}))} == set(KEYS) - {key}
    tuned = [rule for rule in rules(**watched(alerts={key: {"severity": 0}})) if rule.severity == 0]
    assert {rule.key for rule in tuned} == {key}
    for rule in tuned:
        assert re.search(r"Run `batchyard [^`]+ --stack prod`", description_of(rule, "film", "prod"))
    assert f"| `{key}` |" in (ROOT / "docs/operations.md").read_text()


def test_a_rule_on_a_quota_that_the_account_lacks_is_switched_off():
    planned = {rule.name: rule for rule in rules(QuotasSpec(dedicated_cores=11, spot_cores=0), **watched())}
    assert planned["dedicated-core-quota"].threshold == 9
    assert {name for name, rule in planned.items() if not rule.is_active} == {"spot-core-quota", "job-quota"}


@pytest.mark.parametrize(
    ("sections", "setting", "workspace"),
    [
        (watched(), True, True),
        (watched(alerts=False), True, True),
        (watched(alerts=False, workbook=False), False, False),
        (watched(workspaceId=WORKSPACE), True, False),
        ({**watched(), "account": DIAGNOSTICS}, False, False),
        ({**watched(sendLogs=False), "account": ACCOUNT}, False, False),
    ],
)
def test_a_workspace_is_made_only_if_events_are_read_and_have_nowhere_to_go(sections, setting, workspace):
    spec = spec_of(**sections)
    assert needs_setting(spec.monitoring, spec.account) == setting
    assert makes_workspace(spec.monitoring, spec.account) == workspace
    assert ("Microsoft.OperationalInsights" in providers(spec)) == workspace
    assert workspace or "log-cap" not in [rule.name for rule in rules(**sections)]


def test_a_deploy_needs_its_actions_where_each_resource_lies():
    make_budget = "Microsoft.Consumption/budgets/write"
    own = spec_of(**budgeted())
    assert make_budget in group_actions(own) and subscription_actions(own) == set()
    assert "Microsoft.Insights" in providers(own) and "Microsoft.Insights" not in providers(spec_of())

    sections = {
        **budgeted(),
        **watched(notify={"actionGroup": ACTION_GROUP}, workspaceId=WORKSPACE),
        "account": ACCOUNT,
    }
    theirs = spec_of(**sections)
    assert make_budget not in group_actions(theirs) and subscription_actions(theirs) == {make_budget}
    assert outside_actions(theirs).keys() == {ACCOUNT["existing"], ACTION_GROUP, WORKSPACE}
    assert "Microsoft.Insights/diagnosticSettings/write" in outside_actions(theirs)[ACCOUNT["existing"]]
    assert subscription_actions(spec_of(**sections, resourceGroup={"existing": "Shared"})) == set()


@pytest.mark.slow
def test_importing_the_components_loads_no_sdk_of_monitoring():
    program = "import sys, batchyard.components; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    services = "monitor|consumption|applicationinsights|operationalinsights"
    assert [name for name in modules if re.match(rf"pulumi_azure_native\.({services})\.", name)] == []


@pytest.mark.parametrize(("notify", "is_told"), [(NOTIFY, True), ({"actionGroup": ACTION_GROUP}, False)])
def test_the_check_says_that_an_address_must_be_verified(notify, is_told, tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: watched\nruntime: python\n")
    file = tmp_path / "Pulumi.dev.yaml"
    config = {"azure-native:location": "westeurope", "batchyard:monitoring": {"notify": notify}}
    file.write_text(yaml.safe_dump({"config": config}))
    assert any("passcode" in note for note in review_stack_files([file]).notes) == is_told


@pytest.mark.parametrize("section", ["account", "storage"])
def test_diagnostics_need_an_action_on_their_workspace(section):
    spec = spec_of(**{section: {"diagnostics": {"workspaceId": WORKSPACE}}})
    assert outside_actions(spec) == {WORKSPACE: {"Microsoft.OperationalInsights/workspaces/sharedKeys/action"}}
