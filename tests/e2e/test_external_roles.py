"""A stack whose roles someone else assigns, and whose pools use identities that exist."""

from batchyard.sandbox.settings import SUBSCRIPTION_ID
from tests.harness import HOLD, SIZE, eventually, release_tasks
from tests.roles import assert_as_planned, assigned

IDENTITIES = f"/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/ids/providers/Microsoft.ManagedIdentity"
SHARED = f"{IDENTITIES}/userAssignedIdentities/shared"
CONTRIBUTOR = {"roles": ["Contributor"]}


def report(project):
    (project.directory / "preview.json").write_text(project.pulumi("preview", "--json"))
    return project.batchyard("report", "preview.json").stdout


def test_roles_pass_to_someone_else_and_back_under_a_running_task(project):
    mounting = {"vmSize": SIZE, "nodes": {"dedicated": 1}, "mounts": {"data": {"container": "data"}}}
    idle = {**mounting, "nodes": {"dedicated": 0}, "identity": SHARED}
    config = {
        "account": {"accessTimeout": "2s"},
        "names": {"storage": "stdata001", "identity": "id-{name}", "securityGroup": "nsg-{name}"},
        "storage": {"containers": {"data": {}, "out": {}}},
        "pools": {"cpu": mounting, "one": idle, "two": {**idle, "identity": SHARED.replace("/ids/", "/IDS/")}},
        "jobs": {"long": {"pool": "cpu", "tasks": {"t": {"command": HOLD}}}},
    }
    project.configure(**config)
    project.up()
    before = assigned(project)
    assert_as_planned(project)
    eventually(lambda: project.batch().get("/jobs/long/tasks/t")["state"] == "running")

    writers = {"nodes": {"principalId": project.outputs()["pools"]["one"]["identityPrincipalId"]}}
    project.configure(**{**config, "storage": {"containers": {"data": {"writers": writers}, "out": {}}}})
    assert "Azure refuses a role twice" in project.pulumi("preview", fails=True)

    project.faults(subscription=CONTRIBUTOR)
    project.configure(**config, roleAssignments="external")
    summary = report(project)
    assert "stay in Azure" in summary and "loses" not in summary and "Wider access" not in summary
    project.up()
    assert assigned(project) == before

    config["pools"]["cpu"] = {**mounting, "jobAccess": {"read": ["out"]}}
    project.configure(**config, roleAssignments="external")
    assert "`id-pool-cpu` must be given `blob-reader` on `storage.out`" in report(project)
    project.configure(**{**config, "names": {"storage": "stdata002"}}, roleAssignments="external")
    refusal = project.pulumi("preview", fails=True)
    assert "stdata001 cannot become stdata002" in refusal

    # The pool that leaves shares its role with one that stays.
    del config["pools"]["one"]
    config["pools"]["two"] = idle
    config["names"]["securityGroup"] = "nsg-{name}-2"
    project.faults()
    project.configure(**config)
    assert "Set it to `stack`" in project.pulumi("preview", fails=True)
    project.configure(**config, roleAssignments="stack")
    project.up()
    assert set(before) < set(assigned(project))
    assert_as_planned(project)
    (group,) = project.resources("network:NetworkSecurityGroup")
    assert group["id"].endswith("/nsg-network-nodes-2")
    project.assert_settled()

    del config["pools"]["two"]
    config["pools"]["cpu"] = mounting
    release_tasks(project)
    project.configure(**config, roleAssignments="stack")
    project.up()
    assert len(assigned(project)) == len(before) - 1
    assert_as_planned(project)
    assert project.task_runs() == ["t"]
