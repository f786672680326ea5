import json

from batchyard.plan.access.roles import Role
from batchyard.sandbox.settings import SUBSCRIPTION_ID
from tests.checks.test_user_subscription import BATCH, OWN
from tests.e2e.test_doctor import UBUNTU, problems
from tests.harness import SIZE, eventually
from tests.plan.test_egress import REGISTRIES, TABLE
from tests.roles import assigned

ACCOUNT = {**OWN, "accessTimeout": "5s"}
SHARED_ROLE = (BATCH, Role.BATCH_ORCHESTRATION.value, f"/subscriptions/{SUBSCRIPTION_ID}")
OWN_TABLE = f"/subscriptions/{SUBSCRIPTION_ID}/{TABLE.split('/', 3)[3]}"


def test_nodes_run_in_the_subscription_and_behind_its_route_table(project):
    config = {
        "network": {
            "outbound": "none",
            "routeTable": OWN_TABLE,
            "dnsServers": ["168.63.129.16"],
            "privateEndpoints": ["registry"],
        },
        "pools": {"cpu": {"vmSize": SIZE, "nodes": {"dedicated": 1}, "rollout": {"strategy": "drainFirst"}}},
        "jobs": {"work": {"pool": "cpu", "tasks": {"t": {"command": "true"}}}},
        **REGISTRIES,
    }
    project.configure(account=ACCOUNT, **config)
    project.faults(
        subscription={"batchHasRole": False, "computeCores": {"cores": 1}, "imageTerms": {UBUNTU: "pending"}}
    )
    fixes = problems(project)
    assert fixes.keys() == {"roles", "terms", "cores"} and "az vm image terms accept" in fixes["terms"]
    project.faults(subscription={"batchHasRole": False})
    assert f"az role assignment create --assignee-object-id {BATCH}" in project.pulumi("preview", fails=True)
    project.faults(subscription={"computeCores": {"cores": 1}})
    assert "the subscription's quota leaves 1" in project.pulumi("preview", fails=True)

    # The node takes the whole quota, and the account's own quota of cores does not apply.
    subscription = {"batchHasRole": False, "computeCores": {"cores": 2}, "imageTerms": {UBUNTU: "accepted"}}
    project.faults(subscription=subscription, dedicatedCores=0, roleDelaySeconds=1)
    project.sandbox.server.call("grant", dict(zip(("principal", "roleId", "scope"), SHARED_ROLE, strict=True)))
    project.up()
    eventually(lambda: project.task_runs() == ["t"])
    listed = json.loads(project.batchyard("roles", "--json").stdout)
    assert sorted((role["principal"], role["roleId"], role["scope"].lower()) for role in listed) == assigned(project)
    (network,) = project.resources("network:VirtualNetwork")
    (zone,) = project.resources("privatedns:PrivateZone")
    assert network["inputs"]["dhcpOptions"] == {"dnsServers": ["168.63.129.16"]}
    assert zone["id"].endswith("/privatelink.azurecr.io")
    project.assert_settled()

    project.configure(**config)
    assert "account.allocation cannot change" in project.pulumi("preview", fails=True)
    project.destroy()
    assert assigned(project) == [SHARED_ROLE]
