"""Batch has operations that batchyard never calls, but other clients do."""

import shlex
from datetime import timedelta

import pytest
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError

from batchyard.dataplane.transport.service import ServiceError
from batchyard.plan.access.roles import Role
from tests.applications import add_application, add_auto_storage
from tests.clients.running import SUBMITTER
from tests.harness import eventually


@pytest.fixture
def sdk(cloud):
    return cloud.project.sdk_client(cloud.url)


def run_task(cloud, script):
    cloud.pool()
    cloud.outside_job("j", "cpu", t=f"sh -ec {shlex.quote(script)}")
    assert eventually(lambda: cloud.task("j", "t")["executionInfo"].get("result")) == "success"


def test_a_task_has_statistics_on_request_and_a_young_job_has_none(cloud, sdk):
    run_task(cloud, "sleep 0.2")
    assert sdk.get_task("j", "t").task_statistics is None
    task = sdk.get_task("j", "t", expand=["stats"])
    ran_for = task.execution_info.end_time - task.execution_info.start_time
    assert task.task_statistics.wall_clock_time == ran_for >= timedelta(seconds=0.2)
    assert task.task_statistics.wait_time == task.execution_info.start_time - task.creation_time
    (listed,) = sdk.list_tasks("j", expand=["stats"], select=["id", "stats"])
    assert (listed.task_statistics, listed.state) == (task.task_statistics, None)
    assert sdk.get_job("j", expand=["stats"]).job_statistics is None
    assert [pool.pool_statistics for pool in sdk.list_pools(expand=["stats"])] == [None]
    with pytest.raises(HttpResponseError, match="InvalidQueryParameterValue"):
        sdk.get_job("j", expand=["tasks"])
    with pytest.raises(ServiceError, match="UnsupportedQueryParameter"):
        cloud.batch.send("GET", "/pools/cpu/nodes", query={"$expand": "stats"})


def test_files_are_deleted_and_a_full_folder_only_recursively(cloud, sdk):
    run_task(cloud, "mkdir -p empty full/deep; touch one two full/deep/file")
    cloud.grant(SUBMITTER, Role.BATCH_JOB_SUBMITTER, cloud.account_id)
    submitter = cloud.project.sdk_client(cloud.url, SUBMITTER)
    submitter.delete_task_file("j", "t", "wd/one")
    submitter.delete_task_file("j", "t", "wd/empty")
    with pytest.raises(ResourceNotFoundError):
        submitter.delete_task_file("j", "t", "wd/one")
    with pytest.raises(HttpResponseError, match="not empty"):
        submitter.delete_task_file("j", "t", "wd/full")
    submitter.delete_task_file("j", "t", "wd/full", recursive=True)

    def files_left():
        return [file.name for file in sdk.list_task_files("j", "t", recursive=True) if file.name.startswith("wd/")]

    assert files_left() == ["wd/two"]
    node = sdk.get_task("j", "t").node_info
    on_node = ("cpu", node.node_id, f"{node.task_root_directory}/wd/two")
    with pytest.raises(HttpResponseError, match="PermissionDenied"):
        submitter.delete_node_file(*on_node)
    sdk.delete_node_file(*on_node)
    assert files_left() == []


def test_a_deletion_never_leaves_its_folder(cloud, sdk, tmp_path):
    kept = tmp_path / "kept"
    kept.touch()
    run_task(cloud, f"ln -s {tmp_path} link")
    for name in ("wd/link/kept", str(kept), "../t/stdout.txt", "wd/..", "wd/a\0b"):
        with pytest.raises(ResourceNotFoundError):
            sdk.delete_task_file("j", "t", name, recursive=True)
    sdk.delete_task_file("j", "t", "wd/link", recursive=True)
    assert kept.exists()
    assert "wd/link" not in [file.name for file in sdk.list_task_files("j", "t", recursive=True)]


def test_batch_lists_the_usable_applications_and_resource_manager_all(cloud, sdk):
    add_auto_storage(cloud)
    add_application(cloud, "solver", active=["1", "2"], pending=["3"])
    add_application(cloud, "solver2", pending=["1"])
    assert [(each.id, each.versions) for each in sdk.list_applications()] == [("solver", ["1", "2"])]
    assert sdk.get_application("SOLVER").versions == ["1", "2"]
    with pytest.raises(ResourceNotFoundError):
        sdk.get_application("solver2")

    def names(path):
        listed = cloud.resource_manager().send("GET", f"{cloud.account_id}/{path}").json()
        return [each["name"] for each in listed["value"]]

    assert names("applications") == ["solver", "solver2"]
    assert names("applications/solver/versions") == ["1", "2", "3"]
    with pytest.raises(ServiceError, match="NotModelled"):
        names("detectors")
