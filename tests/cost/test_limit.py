"""The rules behind `cost.maxMonthly`."""

import pytest

from batchyard.checks import check_config
from tests.harness import ELSEWHERE, SIZE

POOLS = {"cpu": {"vmSize": SIZE, "autoscale": {"maxNodes": 10}}}
CEILING = round(36.5 + 10 * (0.136 * 730 + 5.8072), 2)


def test_the_ceiling_may_reach_the_limit_and_not_pass_it(folder):
    folder.configure(pools=POOLS, cost={"maxMonthly": CEILING})
    assert folder.findings() == []

    folder.configure(pools=POOLS, cost={"maxMonthly": CEILING - 0.01})
    (finding,) = folder.findings()
    assert (finding["rule"], finding["severity"], finding["path"]) == ("cost-limit", "error", "cost.maxMonthly")
    assert "1,087.37 a month, at list prices of 2026-08-20" in finding["message"]
    assert "pools.cpu" in finding["message"]
    assert folder.run("check").exit_code == 1
    assert folder.cost()["monthly"]["max"] == CEILING


def test_the_check_that_a_preview_runs_has_the_rule(tmp_path):
    _, findings = check_config({"pools": POOLS, "cost": {"maxMonthly": 0}}, (), tmp_path, location="westeurope")
    assert [finding.rule for finding in findings] == ["cost-limit"]


@pytest.mark.parametrize(
    ("location", "autoscale", "currency", "fix"),
    [
        ("eastus", {"maxNodes": 1, "spotPercent": 100}, "USD", "--update-prices"),
        ("westeurope", {"maxNodes": 1}, "eur", "--update-prices"),
        ("westeurope", {"formula": "$TargetDedicatedNodes = 1;"}, "USD", "maxNodes"),
    ],
)
def test_a_limit_that_cannot_be_checked_does_not_pass(folder, location, autoscale, currency, fix):
    pools = {"cpu": {"vmSize": SIZE, "autoscale": autoscale}}
    folder.configure(location, pools=pools, cost={"maxMonthly": 1e6, "currency": currency})
    (finding,) = [finding for finding in folder.findings() if finding["severity"] == "error"]
    assert finding["rule"] == "cost-unknown"
    assert fix in finding["fix"]

    folder.configure(location, pools=pools, cost={"currency": currency})
    assert folder.run("check").exit_code == 0


def test_what_is_known_still_counts_when_the_unknown_is_ignored(folder):
    pools = {**POOLS, "new": {"vmSize": "Standard_D2ds_v99", "nodes": {"dedicated": 1}}}
    folder.configure(pools=pools, cost={"maxMonthly": 500}, checks={"ignore": ["cost-unknown"]})
    (finding,) = [finding for finding in folder.findings() if finding["severity"] == "error"]
    assert finding["rule"] == "cost-limit"
    assert "or more a month" in finding["message"]


def test_an_account_that_did_not_parse_is_not_priced_as_a_new_one(tmp_path):
    config = {
        "account": {"existing": f"{ELSEWHERE}/Microsoft.Batch/batchAccounts/theirs", "typo": 1},
        "network": {"privateEndpoints": ["batchAccount"]},
        "cost": {"maxMonthly": 40},
    }
    _, findings = check_config(config, (), tmp_path, location="swedencentral")
    assert [finding.rule for finding in findings] == ["unknown-key"]
