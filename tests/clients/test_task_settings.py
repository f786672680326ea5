"""Other clients give a task packages of its own, or a node that it prefers."""

import itertools
import shlex

import pytest
from azure.batch import models

from batchyard.dataplane.transport.service import ServiceError
from batchyard.plan.access.roles import Role
from tests.applications import add_application, add_auto_storage, archive_of, upload_package
from tests.harness import HOLD, eventually

_task_numbers = itertools.count()


def add_task(cloud, script, job="j", **options):
    task_id = f"t{next(_task_numbers)}"
    task = models.BatchTaskCreateOptions(id=task_id, command_line=f"sh -ec {shlex.quote(script)}", **options)
    cloud.project.sdk_client(cloud.url).create_task(job, task)
    return task_id


def run(cloud, script, *packages, job="j"):
    """Returns the task's stdout, or else the code and the cause of its failure. A package is `ID` or `ID#VERSION`."""
    references = []
    for package in packages:
        name, _, version = package.partition("#")
        references.append(models.BatchApplicationPackageReference(application_id=name, version=version or None))
    task_id = add_task(cloud, script, job, application_package_references=references)
    eventually(lambda: cloud.task(job, task_id)["state"] == "completed")
    failure = cloud.task(job, task_id)["executionInfo"].get("failureInfo")
    if failure:
        return f"{failure['code']}: {failure['details'][-1]['value']}"
    return cloud.stdout(job, task_id).strip()


@pytest.fixture
def solver(cloud):
    add_auto_storage(cloud)
    add_application(cloud, "my-solver", active=["1.0", "2.0"], pending=["3.0"], defaultVersion="2.0")
    cloud.pool()
    cloud.outside_job("j", "cpu")


def test_a_task_gets_the_version_that_it_names_or_the_default_and_other_tasks_get_neither(cloud, solver):
    named = 'cat "$AZ_BATCH_APP_PACKAGE_MY_SOLVER_1_0/name.txt"'
    default = 'cat "$AZ_BATCH_APP_PACKAGE_MY_SOLVER/name.txt"'
    assert run(cloud, f"{named}; echo; {default}", "My-Solver#1.0", "my-solver") == "my-solver 1.0\nmy-solver 2.0"
    assert "AZ_BATCH_APP_PACKAGE" not in run(cloud, "env")


def test_a_node_unpacks_a_package_again_only_after_a_new_upload(cloud, solver):
    show_and_mark = 'cd "$AZ_BATCH_APP_PACKAGE_MY_SOLVER"; cat name.txt; echo " used" >>name.txt'
    assert run(cloud, show_and_mark, "my-solver") == "my-solver 2.0"
    assert run(cloud, show_and_mark, "my-solver") == "my-solver 2.0 used"
    upload_package(cloud, "my-solver", "2.0", archive_of("mended"))
    assert run(cloud, show_and_mark, "my-solver") == "mended"


def test_a_package_that_cannot_be_installed_fails_the_task_and_not_the_node(cloud, solver):
    add_application(cloud, "plain", active=["1"])
    upload_package(cloud, "plain", "1", b"no archive")
    causes = {
        "absent#1": "The application does not exist.",
        "my-solver#9": "The version 9 does not exist, or is not active.",
        "my-solver#3.0": "The version 3.0 does not exist, or is not active.",
        "plain": "The task names no version, and the application has no default.",
        "plain#1": "The package is no zip file that can be unpacked.",
    }
    for package, cause in causes.items():
        assert run(cloud, "echo ran", package) == f"ApplicationPackageError: {cause}"
    assert run(cloud, "echo ran", "my-solver") == "ran"


def test_a_tasks_package_needs_the_accounts_node_identity_and_its_role(cloud):
    identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="reader", location="westeurope")
    storage_id = add_auto_storage(cloud, nodeIdentityReference={"resourceId": identity["id"]})
    add_application(cloud, "solver", active=["1"])
    cloud.pool(identity={"type": "UserAssigned", "userAssignedIdentities": [identity["id"]]})
    cloud.pool("bare")
    cloud.outside_job("j", "cpu")
    cloud.outside_job("bare", "bare")
    assert "has no role" in run(cloud, "echo ran", "solver#1")
    cloud.grant(identity["properties"]["principalId"], Role.BLOB_READER, storage_id)
    assert run(cloud, "echo ran", "solver#1") == "ran"
    assert "The pool lacks the identity" in run(cloud, "echo ran", "solver#1", job="bare")


def test_a_task_runs_on_the_node_that_it_prefers_unless_that_is_busy_or_unknown(cloud):
    cloud.pool(dedicated=3)
    cloud.idle_nodes(3)
    cloud.outside_job("j", "cpu")
    affinities = [node.affinity_id for node in cloud.project.sdk_client(cloud.url).list_nodes("cpu")]

    def place_of(affinity, script="true", state="completed"):
        task_id = add_task(cloud, script, affinity_info=models.BatchAffinityInfo(affinity_id=affinity))
        eventually(lambda: cloud.task("j", task_id)["state"] == state)
        task = cloud.task("j", task_id)
        assert task["affinityInfo"] == {"affinityId": affinity}
        return task["nodeInfo"]["affinityId"]

    assert [place_of(affinity) for affinity in affinities] == affinities
    assert place_of(affinities[2], HOLD, "running") == affinities[2]
    assert place_of(affinities[2]) in affinities[:2]
    assert place_of("TVM:gone") in affinities[:2]


@pytest.mark.parametrize("setting", [{"affinityInfo": {}}, {"applicationPackageReferences": [{"version": "1"}]}])
def test_a_setting_without_its_id_is_refused(cloud, setting):
    cloud.outside_job("j", "cpu")
    with pytest.raises(ServiceError, match="MissingRequiredProperty"):
        cloud.batch.send("POST", "/jobs/j/tasks", {"id": "t", "commandLine": "true", **setting})
