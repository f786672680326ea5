"""People's roles on containers, and the lifecycle policy, under the real engine."""

import json

import yaml

from batchyard.plan.access.roles import Role
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL as DEPLOYER
from tests.harness import ELSEWHERE, SIZE, Cloud
from tests.roles import assert_as_planned

SUBMITTER = "22222222-2222-2222-2222-222222222222"
WRITER = "33333333-3333-3333-3333-333333333333"
READER = "44444444-4444-4444-4444-444444444444"
SWEEP = {"pool": "cpu", "tasks": {"each": {"command": "echo {{blob.path}}", "sweep": {"blobs": {"container": "data"}}}}}


def named(**principals):
    return {key: {"principalId": principal} for key, principal in principals.items()}


def assignments(project):
    """Returns the id of each assignment to a person, by principal, role and container."""
    found = {}
    for assignment in project.resources("authorization:RoleAssignment"):
        inputs = assignment["inputs"]
        if "/containers/" in inputs["scope"] and "principalType" not in inputs:
            role = Role(inputs["roleDefinitionId"].rpartition("/")[2])
            found[inputs["principalId"], role, inputs["scope"].rpartition("/")[2]] = assignment["id"]
    return found


def report_of(project):
    (project.directory / "preview.json").write_text(project.sandbox.pulumi("preview", "--json", "--parallel", "32"))
    return project.batchyard("report", "preview.json").stdout


def test_people_use_the_containers_and_keep_their_roles_when_the_reasons_change(project):
    def configure(containers, jobs=None, **account):
        pool = {"vmSize": SIZE, "poolId": "cpu", "nodes": {"dedicated": 1}}
        pool["jobAccess"] = {"read": ["data"], "write": ["results"]}
        storage = {"containers": containers}
        project.configure(account=account, storage=storage, pools={"cpu": pool}, jobs=jobs or {})

    containers = {"data": {"writers": named(a=WRITER)}, "results": {"readers": named(b=READER), "deleteAfter": "30d"}}
    configure(containers, submitters=named(science=SUBMITTER))
    report = report_of(project)
    assert "The blobs in `results`, once they are **30 day(s) old**." in report
    assert f"`{DEPLOYER}` gets `blob-contributor` on `storage.data`." in report
    assert f"`{SUBMITTER}` gets `blob-reader` on `storage.data`." in report
    project.up()
    assert_as_planned(project)
    first = assignments(project)
    assert first.keys() == {
        (DEPLOYER, Role.BLOB_CONTRIBUTOR, "data"),
        (DEPLOYER, Role.BLOB_CONTRIBUTOR, "results"),
        (SUBMITTER, Role.BLOB_READER, "data"),
        (SUBMITTER, Role.BLOB_CONTRIBUTOR, "results"),
        (WRITER, Role.BLOB_CONTRIBUTOR, "data"),
        (READER, Role.BLOB_READER, "results"),
    }
    assert len(project.resources("storage:ManagementPolicy")) == 1

    (project.directory / "job.yaml").write_text(yaml.safe_dump(SWEEP))
    project.batchyard("data", "upload", "job.yaml", "data/in", principal=WRITER)
    assert "Submitting 1 task(s)" in project.batchyard("job", "submit", "job.yaml", principal=SUBMITTER).stderr
    refused = project.batchyard("data", "list", "data", principal=READER, status=1)
    assert "storage.containers.data.readers" in refused.stderr

    # Each principal keeps its roles, under other keys, for other reasons, or for several.
    containers = {
        "data": {"writers": named(renamed=WRITER, twice=WRITER, me=DEPLOYER), "readers": named(science=SUBMITTER)},
        "results": {"readers": named(b=READER), "writers": named(science=SUBMITTER)},
    }
    configure(containers, {"declared": SWEEP}, submitters=named(me=DEPLOYER))
    # Someone else's preview must not take them for the deployer, or give the first deployer a role again.
    project.faults(subscription={"principals": {SUBMITTER: ["Owner"]}})
    steps = json.loads(project.pulumi("preview", "--json", principal=SUBMITTER))["steps"]
    assert [
        step["urn"] for step in steps if step["op"] != "same" and "index:Storage$azure-native:auth" in step["urn"]
    ] == []
    project.faults()
    project.up()
    assert assignments(project) == first and project.resources("storage:ManagementPolicy") == []

    configure(containers, {"declared": SWEEP}, deployers=named(me=DEPLOYER))
    project.up()
    assert assignments(project) == first
    project.assert_settled()


def test_the_first_deployer_is_remembered_on_an_existing_batch_account(project):
    with Cloud(project) as cloud:
        project.configure(account={"existing": cloud.account_id}, storage={"containers": {"data": {}}})
        assert f"`{DEPLOYER}` gets `blob-contributor` on `storage.data`." in report_of(project)
        project.up()
        project.faults(subscription={"principals": {WRITER: ["Owner"]}})
        project.up("--expect-no-changes", principal=WRITER)
        assert list(assignments(project)) == [(DEPLOYER, Role.BLOB_CONTRIBUTOR, "data")]


def test_a_role_on_an_existing_storage_account_survives_another_spelling_of_its_id(project):
    def configure(account_id):
        project.configure(storage={"existing": account_id, "containers": {"data": {"readers": named(a=READER)}}})

    configure(f"{ELSEWHERE}/Microsoft.Storage/storageAccounts/theirs")
    project.up()
    assert list(assignments(project)) == [(READER, Role.BLOB_READER, "data")]
    configure(f"{ELSEWHERE.replace('shared', 'SHARED')}/Microsoft.Storage/storageAccounts/theirs")
    project.pulumi("preview", "--expect-no-changes")
