"""The sandbox refuses what Azure would, so that passing in it means something."""

import shlex
import uuid

import psutil
import pytest
from azure.batch import models
from azure.core.exceptions import HttpResponseError

from batchyard.dataplane.transport.service import ServiceError
from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from batchyard.sandbox.settings import DEFAULT_PRINCIPAL
from tests.harness import ROOT, eventually


def run(cloud, script, **task):
    cloud.outside_job("j", "cpu")
    cloud.batch.send("POST", "/jobs/j/tasks", {"id": "t", "commandLine": f"bash -c {shlex.quote(script)}", **task})
    eventually(lambda: cloud.task("j", "t")["state"] == "completed")
    return cloud.stdout("j", "t").split("\n")[:-1]


def test_a_task_sees_the_batch_layout_and_nothing_of_the_host(cloud):
    cloud.pool()
    script = f"""
        pwd; echo $AZ_BATCH_NODE_SHARED_DIR $AZ_BATCH_JOB_ID $AZ_BATCH_POOL_ID; id -u
        test -e {shlex.quote(str(ROOT / "src"))} || echo no checkout
        touch /usr/x || touch /etc/x || echo read-only
        tail -n +3 /proc/net/dev | grep -c -e eth -e en
        env | grep -c -e ^ARM_ -e ^AZURE_ -e ^PULUMI_
    """
    assert run(cloud, script) == [
        "/mnt/batch/tasks/workitems/j/job-1/t/wd",
        "/mnt/batch/tasks/shared j cpu",
        "1000",
        "no checkout",
        "read-only",
        "0",
        "0",
    ]


def test_what_an_admin_start_task_installs_is_there_for_tasks(cloud):
    install = "echo 'echo installed' > /usr/local/bin/tool; chmod +x /usr/local/bin/tool; mkdir -m 777 /scratch"
    admin = {"autoUser": {"elevationLevel": "Admin"}}
    cloud.pool(startTask={"commandLine": f"bash -ec {shlex.quote(install)}", "userIdentity": admin})
    assert run(cloud, "tool > /scratch/out; cat /scratch/out") == ["installed"]


def test_a_link_on_a_node_does_not_serve_a_host_file(cloud):
    cloud.pool()
    run(cloud, f"ln -s {shlex.quote(str(ROOT / 'README.md'))} link")
    with pytest.raises(ServiceError, match="FileNotFound"):
        cloud.batch.send("GET", "/jobs/j/tasks/t/files/wd%2Flink")


def test_it_listens_on_loopback_only(cloud):
    sockets = psutil.Process(cloud.project.sandbox.server.pid).net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_the_plain_sdk_works_and_roles_are_enforced(cloud):
    cloud.pool()
    reader = str(uuid.uuid4())
    cloud.grant(reader, Role.BATCH_ACCOUNT_READER, cloud.account_id)
    job = models.BatchJobCreateOptions(id="j", pool_info=models.BatchPoolInfo(pool_id="cpu"))
    with pytest.raises(HttpResponseError, match="PermissionDenied"):
        cloud.project.sdk_client(cloud.url, reader).create_job(job)
    sdk = cloud.project.sdk_client(cloud.url)
    sdk.create_job(job)
    sdk.create_tasks("j", [models.BatchTaskCreateOptions(id="t", command_line="no-such-program")])
    info = eventually(lambda: sdk.get_task("j", "t").execution_info.failure_info)
    assert info.code == "CommandProgramNotFound"
    assert sdk.get_pool("cpu").virtual_machine_configuration.node_agent_sku_id == "batch.node.ubuntu 24.04"
    assert "stderr.txt" in [file.name for file in sdk.list_task_files("j", "t")]
    assert sdk.get_task_file_properties("j", "t", "stdout.txt").content_length == 0


@pytest.mark.parametrize(
    ("method", "resource", "body", "code"),
    [
        ("GET", "/poolusagemetrics", None, "NotModelled"),
        ("POST", "/jobs", {"id": "k", "poolInfo": {"poolId": "p"}, "maxParallelTasks": 2}, "UnsupportedProperty"),
        ("POST", "/jobs", {"id": "J", "poolInfo": {"poolId": "p"}}, "JobExists"),
        ("PATCH", "/jobs/j", {"poolInfo": {"poolId": "other"}}, "OperationInvalidForCurrentState"),
        ("POST", "/jobs/j/addtaskcollection", {"value": [{}] * 101}, "RequestBodyTooLarge"),
        ("POST", "/jobs/j/tasks", {"id": "t", "commandLine": "x" * 2**20}, "RequestBodyTooLarge"),
    ],
)
def test_the_data_plane_refuses(cloud, method, resource, body, code):
    cloud.outside_job("j", "cpu")
    with pytest.raises(ServiceError, match=code):
        cloud.batch.send(method, resource, body)


def test_inputs_are_checked_against_the_sdk_and_the_name_rules(cloud):
    inputs = cloud.pool_inputs("a b", vmSze="x", taskSlotsPerNode="2", taskSchedulingPolicy={"nodeFillType": "Tight"})
    del inputs["accountName"]
    reasons = [failure["reason"] for failure in cloud.call("check", "batch:Pool", news=inputs)["failures"]]
    assert sorted(reason.split()[0] for reason in reasons) == [
        "'poolName'",
        "accountName:",
        "taskSchedulingPolicy.nodeFillType:",
        "taskSlotsPerNode:",
        "vmSze:",
    ]


def test_resource_manager_refuses(cloud):
    with pytest.raises(BatchyardError, match="RoleAssignmentExists"):
        cloud.grant(DEFAULT_PRINCIPAL, Role.BATCH_DATA_CONTRIBUTOR, cloud.account_id)
    with pytest.raises(BatchyardError, match="InvalidResourceReference"):
        cloud.pool(networkConfiguration={"subnetId": f"{cloud.group_id}/providers/Microsoft.Network/nothing"})
    cloud.pool()
    with pytest.raises(BatchyardError, match="already existing"):
        cloud.pool()
    eventually(lambda: list(cloud.batch.list("/pools/cpu/nodes")))
    bigger = cloud.pool_inputs(vmSize="Standard_D4ds_v5")
    assert cloud.call("diff", "batch:Pool", old_inputs=cloud.pool_inputs(), news=bigger)["replaces"] == []
    with pytest.raises(BatchyardError, match="PropertyCannotBeUpdated"):
        cloud.call("update", "batch:Pool", news=bigger)


def test_a_pool_that_is_being_deleted_does_not_grow_again(cloud):
    cloud.pool()
    cloud.idle_nodes(1)
    cloud.project.faults(resize_seconds=2)
    cloud.batch.send("DELETE", "/pools/cpu")
    with pytest.raises(ServiceError, match="PoolBeingDeleted"):
        cloud.batch.send("POST", "/pools/cpu/disableautoscale")
    cloud.project.faults()
