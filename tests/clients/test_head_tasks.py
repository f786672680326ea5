"""The recipe for a head task, and what deploys do to its roles and to outside clients' tasks. These take minutes."""

import json

import pytest

from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from tests.clients.recipes import output_of, recipe
from tests.clients.running import SUBMITTER, SandboxRun
from tests.harness import HOLD, SIZE, eventually, release_tasks

pytestmark = pytest.mark.clients

POOL = {"vmSize": SIZE, "nodes": {"dedicated": 1}, "rollout": {"drainTimeout": "1s"}}
WORK = {**POOL, "poolId": "work", "jobAccess": {"localFiles": True}}
EMPTY = "$TargetDedicatedNodes = 0; $NodeDeallocationOption = taskcompletion"


def report_of(project):
    preview = project.sandbox.pulumi("preview", "--json", "--parallel", "32")
    (project.directory / "preview.json").write_text(preview)
    return project.batchyard("report", "preview.json").stdout


def assignments_of(project, principal):
    """Returns the id of each of the principal's role assignments, by the role."""
    assignments = project.resources("authorization:RoleAssignment")
    own = [each for each in assignments if each["inputs"]["principalId"] == principal]
    return {Role(each["inputs"]["roleDefinitionId"][-36:]): each["id"] for each in own}


def test_the_manuals_script_submits_as_the_identity_of_the_head_pool_and_of_no_other(
    project, namespaces, workflow_tools
):
    (project.directory / "Pulumi.dev.yaml").write_text(recipe("yaml", "A stack for head tasks."))
    (project.directory / "submit.py").write_text(recipe("python", "submit.py"))
    project.sandbox.configure(project.directory / "Pulumi.dev.yaml")
    project.up()
    script = recipe("sh", "Act as a head task.") + recipe("sh", "Submit from a task.")
    run = SandboxRun(project)
    assert run("bash", "-ec", script, principal=SUBMITTER).stdout == output_of("submit.py")
    refused = run("bash", "-ec", script.replace(".head.", ".cpu."), status=1)
    assert "may not perform jobs/write" in refused.stderr


def test_a_head_task_keeps_its_roles_through_a_rename_a_roll_and_their_removal(project):
    def configure(name, *, submits=True, **keys):
        submitters = {"pipelines": {"pool": name}} if submits else {}
        project.configure(account={"submitters": submitters}, pools={name: {**POOL, **keys}, "work": WORK})

    def submit_as_head(job):
        batch = project.batch(principal=head["identityPrincipalId"], access_seconds=0)
        batch.send("POST", "/jobs", {"id": job, "poolInfo": {"poolId": "work"}})

    def start_head_task(job, pool_id):
        batch = project.batch()
        batch.send("POST", "/jobs", {"id": job, "poolInfo": {"poolId": pool_id}})
        batch.send("POST", f"/jobs/{job}/tasks", {"id": "head", "commandLine": f"sh -c '{HOLD}'"})
        eventually(lambda: batch.get(f"/jobs/{job}/tasks/head")["state"] == "running")

    configure("head", submits=False)
    project.up()
    head = project.outputs()["pools"]["head"]
    (identity,) = (each for each in project.resources() if each["id"] == head["identityResourceId"])
    assert identity["type"] == "managedidentity:UserAssignedIdentity"
    with pytest.raises(BatchyardError, match="needs the role"):
        submit_as_head("too-early")

    configure("head")
    report = report_of(project)
    assert "The identity `pool.head` gets `batch-job-submitter` on `batch`. So any task on that pool" in report
    assert "**rolls**" not in report and "Findings" not in report
    project.up()
    roles = assignments_of(project, head["identityPrincipalId"])
    assert roles.keys() == {Role.BATCH_JOB_SUBMITTER, Role.BLOB_CONTRIBUTOR}
    start_head_task("first", head["id"])

    configure("main", previousName="head")
    project.up()
    configure("main", vmSize="Standard_D4ds_v5")
    assert "unfinished job(s) first" in project.up(fails=True)
    # The old pool still runs the task when the role leaves the config too.
    configure("main", submits=False, vmSize="Standard_D4ds_v5")
    assert "unfinished job(s) first" in project.up(fails=True)
    project.configure(pools={"work": WORK})
    assert "unfinished job(s) first" in project.up(fails=True)
    assert "unfinished job(s) first" in project.destroy(fails=True)
    assert assignments_of(project, head["identityPrincipalId"]) == roles
    submit_as_head("child")

    release_tasks(project)
    eventually(lambda: project.batch().get("/jobs/first/tasks/head")["state"] == "completed")
    configure("main", vmSize="Standard_D8ds_v5")
    project.up()
    start_head_task("second", project.outputs()["pools"]["main"]["id"])
    configure("main", submits=False, vmSize="Standard_D8ds_v5")
    assert "the task head of second started with the role to submit jobs" in project.up(fails=True)
    assert assignments_of(project, head["identityPrincipalId"]) == roles

    release_tasks(project)
    eventually(lambda: project.batch().get("/jobs/second/tasks/head")["state"] == "completed")
    project.up()
    assert assignments_of(project, head["identityPrincipalId"]) == {}
    assert project.task_runs() == ["head", "head"]


def test_a_roll_to_fewer_slots_names_the_queued_tasks_that_it_strands(project):
    def configure(slots):
        pool = {"vmSize": SIZE, "taskSlots": slots, "autoscale": {"formula": EMPTY}, "readiness": {"probe": False}}
        project.configure(pools={"cpu": {**pool, "poolId": "cpu"}, "own": pool}, jobs={"intake": {"pool": "own"}})

    configure(4)
    project.up()
    batch = project.batch()
    batch.send("POST", "/jobs", {"id": "align", "poolInfo": {"poolId": "cpu"}})
    for job in ("align", "intake"):
        batch.send("POST", f"/jobs/{job}/tasks", {"id": "wide", "commandLine": "true", "requiredSlots": 4})

    configure(2)
    findings = report_of(project).partition("Findings")[2]
    for pool, job in (("cpu", "align"), ("own", "intake")):
        assert f"The pool {pool} rolls from 4 to 2 task slot(s)" in findings
        assert f"{job} has 1 queued task(s), such as wide with 4 slots" in findings
    assert project.up().count("They would never start.") >= 2
    status = json.loads(project.batchyard("status", "--json", "--stack", "sandbox").stdout)
    assert sorted(job["id"] for job in status["jobs"] if job["tooWide"]) == ["align", "intake"]
