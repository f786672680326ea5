from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from batchyard.dataplane.pools.commissioning import commission
from batchyard.dataplane.pools.pool_state import Target, observe
from batchyard.dataplane.pools.readiness import ReadinessWait
from batchyard.dataplane.pools.scale import Scale
from batchyard.dataplane.pools.verdict import Goal
from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from batchyard.plan.pool.probe import probe_job_id
from tests.dataplane.declaring import until_running
from tests.harness import eventually


def wait(cloud, dedicated=2, spot=0, seconds=60, reboots=1, **options):
    goal = Goal(Scale(Target(dedicated, spot)), reboot_attempts=reboots)
    return ReadinessWait(cloud.batch, "cpu", "cpu", goal, timedelta(seconds=seconds), **options).run()


def test_a_pool_that_works_reports_progress_and_its_startup(cloud):
    cloud.project.faults(bootSeconds=1)
    cloud.pool(dedicated=2)
    assert wait(cloud) >= 1
    assert cloud.progress[-1] == "cpu: 2/2 ready"


def test_a_failed_start_task_is_rebooted_then_reported(cloud):
    start_task = {"commandLine": "sh -c 'seq 500 >&2; echo key hunter2 is wrong >&2; exit 3'"}
    cloud.pool(dedicated=5, startTask=start_task)
    with pytest.raises(BatchyardError) as failure:
        wait(cloud, 5, reboots=2, secrets=["hunter2"])
    message = str(failure.value)
    assert "starttaskfailed with exit code 3: tvmps_" in message and "FailureExitCode" in message
    assert "| 500\n      | key [secret] is wrong" in message and message.count("End of stderr") == 1
    assert "5 standard_d2ds_v5 node(s) are still billing" in message
    assert 2 <= len(cloud.journal("reboot")) <= 10


@pytest.mark.parametrize(
    "faults",
    [{"failedStartTasks": 2}, {"unusableNodes": 2}, {"resizeErrors": ["AllocationFailed", "AllocationTimedout"]}],
)
def test_passing_faults_are_repaired_at_the_declared_size(cloud, faults):
    cloud.project.faults(pools={"cpu": faults})
    cloud.pool(dedicated=2, startTask={"commandLine": "true"})
    wait(cloud, reboots=2)
    assert observe(cloud.batch, "cpu").dedicated == {"idle": 2}


def test_an_eviction_is_no_fault(cloud):
    cloud.project.faults(pools={"cpu": {"evictedNodes": 1}})
    cloud.pool(dedicated=0, spot=2)
    wait(cloud, 0, 2)
    assert cloud.progress[-1] == "cpu: 1/2 ready, 1 evicted"


@pytest.mark.parametrize(
    ("faults", "seconds", "message"),
    [
        ({"dedicatedCores": 2}, 60, r"Quotas(?s:.*)AccountCoreQuotaReached"),
        ({"pools": {"cpu": {"unusableNodes": 99}}}, 60, r"node\(s\) unusable: tvmps_.*\n.*DiskFull"),
        ({"bootSeconds": 99}, 1, r"0/2 ready, 2 starting(?s:.*)within 1s.*pools\.cpu\.readiness\.timeout"),
    ],
)
def test_lasting_faults_fail_with_their_cause(cloud, faults, seconds, message):
    cloud.project.faults(**faults)
    cloud.pool(dedicated=2)
    with pytest.raises(BatchyardError, match=message):
        wait(cloud, seconds=seconds)


def test_nodes_that_mounted_before_their_role_worked_are_replaced_without_limit(cloud):
    identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="nodes")
    cloud.create("storage:StorageAccount", accountName=cloud.name)
    container = cloud.create("storage:BlobContainer", accountName=cloud.name, containerName="data")
    mount = {"accountName": cloud.name, "containerName": "data", "relativeMountPath": "data"}
    cloud.pool(
        identity={"type": "UserAssigned", "userAssignedIdentities": [identity["id"]]},
        mountConfiguration=[
            {"azureBlobFileSystemConfiguration": {**mount, "identityReference": {"resourceId": identity["id"]}}}
        ],
    )
    granted = []

    def grant_after_four_replacements(_):
        if not granted and sum(entry["path"].endswith("removenodes") for entry in cloud.journal("request")) >= 4:
            granted.append(cloud.grant(identity["properties"]["principalId"], Role.BLOB_CONTRIBUTOR, container["id"]))

    cloud.batch.progress = grant_after_four_replacements
    wait(cloud, 1, roles_settle_at=datetime.now(UTC) + timedelta(minutes=5))
    assert granted


def test_a_poll_costs_the_same_for_a_thousand_nodes(cloud):
    def requests_for(name, nodes):
        cloud.pool(name, dedicated=nodes)
        eventually(lambda: observe(cloud.batch, name).count("unusable", "idle") == nodes)
        before = len(cloud.journal("request"))
        assert observe(cloud.batch, name).faulty
        return len(cloud.journal("request")) - before

    cloud.project.faults(execute=False, pools={"small": {"unusableNodes": 1}, "large": {"unusableNodes": 500}})
    assert requests_for("small", 2) == requests_for("large", 1000) == 3


AT_ZERO = [{"fixedScale": {}}, {"autoScale": {"formula": "$TargetDedicatedNodes = 0;", "evaluationInterval": "PT5M"}}]


def probe(cloud, scale, command, **options):
    waiting = ReadinessWait(
        cloud.batch, "cpu", "cpu", Goal(Scale.read(scale)), timedelta(seconds=60), secrets=["hunter2"]
    )
    return commission(waiting, {"commandLine": command}, **options)


def assert_back_at_zero(cloud, scale):
    pool = eventually(lambda: (found := observe(cloud.batch, "cpu")).steady and not found.nodes and found)
    assert (pool.target, pool.autoscale) == ((0, 0), "autoScale" in scale)
    assert list(cloud.batch.list("/jobs")) == []


@pytest.mark.parametrize("scale", AT_ZERO)
def test_a_pool_at_zero_borrows_a_node_for_its_probe(cloud, scale):
    cloud.pool(scaleSettings=scale)
    assert probe(cloud, scale, "sh -c 'test $AZ_BATCH_NODE_IS_DEDICATED = false'", probe_on_spot=True) > 0
    assert cloud.task_runs() == ["probe"]
    assert_back_at_zero(cloud, scale)


@pytest.mark.parametrize("scale", AT_ZERO)
def test_a_failed_probe_is_reported_and_the_node_given_back(cloud, scale):
    cloud.pool(scaleSettings=scale)
    with pytest.raises(
        BatchyardError, match=r"(?s)probe on tvmps_\w+ failed with exit code 4.*\| no \[secret\].*readiness.probe"
    ):
        probe(cloud, scale, "sh -c 'echo no hunter2 >&2; exit 4'")
    assert_back_at_zero(cloud, scale)


def test_a_node_that_cannot_be_given_back_does_not_hide_why_the_probe_failed(cloud):
    cloud.pool(scaleSettings=AT_ZERO[0])
    with (
        mock.patch("batchyard.dataplane.pools.commissioning.give_back", side_effect=BatchyardError("Batch is down.")),
        pytest.raises(BatchyardError, match=r"(?s)exit code 4.*may be billed.*Batch is down"),
    ):
        probe(cloud, AT_ZERO[0], "sh -c 'exit 4'")


def test_a_start_task_that_fails_on_the_borrowed_node_bills_nothing(cloud):
    cloud.pool(scaleSettings=AT_ZERO[1], startTask={"commandLine": "false"})
    with pytest.raises(BatchyardError, match="exit code 1") as failure:
        probe(cloud, AT_ZERO[1], "true")
    assert "billing" not in str(failure.value)
    assert_back_at_zero(cloud, AT_ZERO[1])


def test_the_probe_goes_before_jobs_that_wait_for_the_pool(cloud):
    cloud.project.faults(bootSeconds=1.5)
    cloud.outside_job("theirs", "cpu", long="sleep 1000")
    cloud.pool()
    probe(cloud, cloud.pool_inputs()["scaleSettings"], "true")
    assert cloud.journal("task")[0]["task"] == "probe"


def test_an_unusable_node_of_an_autoscaled_pool_is_replaced(cloud):
    scale = {"autoScale": {"formula": "$TargetDedicatedNodes = 2;", "evaluationInterval": "PT168H"}}
    cloud.project.faults(pools={"cpu": {"unusableNodes": 1}})
    cloud.pool(scaleSettings=scale)
    probe(cloud, scale, "true")
    assert observe(cloud.batch, "cpu").dedicated == {"idle": 2}


def test_a_formula_that_fails_on_the_service_fails_the_pool(cloud):
    scale = {"autoScale": {"formula": "$TargetDedicatedNodes = $Nothing;"}}
    cloud.pool(scaleSettings=scale)
    with pytest.raises(BatchyardError, match=r"formula fails.*\$Nothing has no value"):
        probe(cloud, scale, "true")


def test_a_node_that_a_killed_deploy_borrowed_is_given_back(cloud):
    cloud.pool(dedicated=0, spot=1)
    cloud.outside_job(probe_job_id("cpu"), "cpu", probe="sleep 1000")
    until_running(cloud, "probe", probe_job_id("cpu"))
    probe(cloud, AT_ZERO[1], "true", probe_on_spot=True)
    assert_back_at_zero(cloud, AT_ZERO[1])


@pytest.mark.parametrize("kept", ["0", "$CurrentLowPriorityNodes"])
def test_a_formula_comes_back_at_once_while_others_work_on_the_borrowed_node(cloud, kept):
    formula = f"$TargetLowPriorityNodes = {kept}; $NodeDeallocationOption = taskcompletion"
    scale = {"autoScale": {"formula": formula, "evaluationInterval": "PT5M"}}
    cloud.pool(scaleSettings=scale, taskSlotsPerNode=2)
    cloud.outside_job("theirs", "cpu", long="sleep 1000")
    probe(cloud, scale, "sleep 1", probe_on_spot=True)
    assert observe(cloud.batch, "cpu").autoscale
    assert cloud.task("theirs", "long")["state"] == "running"
