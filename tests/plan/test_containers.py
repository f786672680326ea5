"""People's roles on blob containers, and their lifecycle rules."""

import pytest

from batchyard.checks import check_config
from batchyard.plan import needs
from batchyard.plan.access.container_access import listed_grants, submitters_grants
from batchyard.plan.lifecycle import days_by_container, lifecycle_rules
from batchyard.plan.pool.client_grants import client_storage_grants
from tests.harness import ELSEWHERE, ROOT, SIZE, spec_of

ONE = "aaaaaaaa-0000-0000-0000-000000000001"
TWO = "aaaaaaaa-0000-0000-0000-000000000002"
THEIRS = f"{ELSEWHERE}/Microsoft.Storage/storageAccounts/theirs"


def team(**storage):
    def pool(**access):
        return {"vmSize": SIZE, "nodes": {"dedicated": 1}, "jobAccess": access}

    containers = {"data": {"readers": {"a": {"principalId": TWO.upper()}}}, "out": {}, "private": {}}
    return spec_of(
        account={"submitters": {"one": {"principalId": ONE}, "two": {"principalId": TWO}, "head": {"pool": "head"}}},
        storage={"containers": containers, **storage},
        pools={"a": pool(write=["out"]), "b": pool(read=["data", "out"]), "head": pool()},
    )


def test_submitters_get_the_widest_role_that_any_pool_offers():
    """These labels are in users' state."""
    spec = team()
    assert [grant.label for grant in listed_grants(spec.storage)] == [f"data.blob-reader.{TWO}"]
    labels = [grant.label for grant in submitters_grants(spec, deployer_ids=[TWO])]
    assert labels == [f"data.blob-reader.{ONE}", f"out.blob-contributor.{ONE}"]
    labels = [grant.label for grant in client_storage_grants("head", spec)]
    assert labels == ["blob-reader.container.data", "blob-contributor.container.out"]


def test_on_an_existing_account_only_those_who_are_listed_get_a_role():
    spec = team(existing=THEIRS)
    assert submitters_grants(spec, deployer_ids=[]) == client_storage_grants("head", spec) == []
    spec = spec_of(storage={"existing": THEIRS, "containers": {"data": {"writers": {"a": {"principalId": ONE}}}}})
    assert needs.outside_actions(spec) == {f"{THEIRS}/blobServices/default/containers/data": {needs.ASSIGN_ROLES}}


def test_each_lifecycle_rule_covers_its_own_container_only():
    spec = spec_of(
        storage={"containers": {"logs": {"deleteAfter": "48h"}, "lo-gs": {"deleteAfter": "400d"}, "logs2": {}}}
    )
    rules = lifecycle_rules(spec.storage)
    assert [rule["definition"]["filters"]["prefixMatch"] for rule in rules] == [["lo-gs/"], ["logs/"]]
    assert days_by_container(rules) == {"lo-gs": 400, "logs": 2}
    assert len({rule["name"] for rule in rules if rule["name"].isalnum()}) == 2
    assert "Microsoft.Storage/storageAccounts/managementPolicies/write" in needs.group_actions(spec)


@pytest.mark.parametrize(
    ("storage", "message"),
    [
        ({"containers": {"logs": {"deleteAfter": "36h"}}}, "whole days"),
        ({"containers": {"logs": {"deleteAfter": "0d"}}}, "between 1d and"),
        ({"containers": {"logs": {"deleteAfter": 30}}}, "with a unit"),
        ({"containers": {"logs": {"deleteAfter": "1d"}}, "existing": THEIRS}, "would replace that of the existing"),
        ({"containers": {name: {"deleteAfter": "1d"} for name in [*map(str, range(100, 200)), "logs"]}}, "At most 100"),
    ],
)
def test_a_lifecycle_rule_that_azure_cannot_have_is_refused(storage, message):
    _, (finding,) = check_config({"storage": storage}, (), ROOT)
    assert finding.path == "storage.containers.logs.deleteAfter" and message in finding.message
