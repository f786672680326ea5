"""Running a task again, and exchanging one, under each reading of what Batch allows."""

import pytest

from batchyard.dataplane.control import retry_failed_tasks
from batchyard.dataplane.jobs import resubmission, task_sync
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.managed_job import ManagedJob
from batchyard.dataplane.jobs.tasks import was_refused
from batchyard.errors import BatchyardError
from batchyard.plan.access.roles import Role
from batchyard.plan.job import tasks as planning
from batchyard.plan.job.task_body import JobContext
from batchyard.plan.job.task_host import TaskHost
from batchyard.sandbox.readings import nodes as questions
from batchyard.spec import JobSpec
from tests.dataplane.declaring import PATIENT, declare, until_running
from tests.harness import HOLD, eventually


def job_with_a_refused_upload(cloud):
    """Returns a function that grants the missing role."""
    identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="node", location="westeurope")
    storage = cloud.create(
        "storage:StorageAccount", accountName=cloud.name, kind="StorageV2", sku={"name": "Standard_LRS"}
    )
    cloud.create("storage:BlobContainer", accountName=cloud.name, containerName="results")
    cloud.pool()
    tasks = {
        "first": {"command": "true"},
        "upload": {"command": "touch out", "dependsOn": "first", "outputs": {"files": "out", "container": "results"}},
        "last": {"command": "true", "dependsOn": "upload"},
    }
    spec = JobSpec.model_validate({"pool": "cpu", "tasks": tasks, "autoComplete": True})
    url = f"https://{cloud.name}.blob.core.windows.net/results"
    context = JobContext("j", places={"identity:": identity["id"], "containerUrl:results": url})
    task_sync.sync_job(ManagedJob(cloud.batch, "j", "me"), spec, context, "cpu", PATIENT)
    eventually(lambda: cloud.task("j", "upload")["state"] == "completed")
    assert cloud.task("j", "upload")["executionInfo"]["exitCode"] == 0
    return lambda: cloud.grant(identity["properties"]["principalId"], Role.BLOB_CONTRIBUTOR, storage["id"])


def assert_only_the_upload_ran_twice(cloud):
    JobWait(cloud.batch, "j").until_done(PATIENT.timeout)
    assert cloud.task_runs() == ["first", "last", "upload", "upload"]
    assert sorted(task["id"] for task in cloud.batch.list("/jobs/j/tasks")) == ["first", "last", "upload"]
    eventually(lambda: cloud.batch.get("/jobs/j")["state"] == "completed")


@pytest.mark.parametrize(("reactivating", "code"), [("refused", "misc"), ("allowed", "accessDenied")])
def test_a_task_that_failed_only_in_its_upload_runs_again_as_it_was(cloud, reactivating, code):
    cloud.project.faults(readings={"reactivatingFailedUpload": reactivating, "refusedUploadCode": code})
    grant = job_with_a_refused_upload(cloud)
    before = cloud.task("j", "upload")
    assert was_refused(before)
    grant()
    assert retry_failed_tasks(cloud.batch, "j") == 1
    assert_only_the_upload_ran_twice(cloud)
    after = cloud.task("j", "upload")
    assert all(after[key] == before[key] for key in ("displayName", "dependsOn", "outputFiles", "constraints"))


def test_a_retry_that_is_killed_after_its_deletion_loses_no_task(cloud, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    job_with_a_refused_upload(cloud)()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(resubmission, "_restore", killed)
        retry_failed_tasks(cloud.batch, "j")
    assert cloud.batch.find("/jobs/j/tasks/upload") is None
    assert retry_failed_tasks(cloud.batch, "j") == 1
    assert_only_the_upload_ran_twice(cloud)


def test_someone_elses_task_that_batch_will_not_rerun_is_kept_and_not_counted(cloud):
    cloud.pool()
    cloud.outside_job("theirs", "cpu")
    output = {
        "filePattern": "../stdout.txt",
        "destination": {"container": {"containerUrl": "https://example.org/nowhere"}},
        "uploadOptions": {"uploadCondition": "taskcompletion"},
    }
    cloud.batch.send("POST", "/jobs/theirs/tasks", {"id": "t", "commandLine": "true", "outputFiles": [output]})
    eventually(lambda: cloud.task("theirs", "t")["state"] == "completed")
    with pytest.raises(BatchyardError, match=r"did not run 1 failed task.* such as t\. 0 were queued"):
        retry_failed_tasks(cloud.batch, "theirs")
    assert cloud.task_runs() == ["t"] and cloud.task("theirs", "t")["state"] == "completed"


@pytest.mark.parametrize("reading", questions.DELETED_TASK_ID.readings)
def test_a_replaced_task_is_never_lost_to_its_old_id(cloud, reading):
    cloud.project.faults(readings={"deletedTaskId": reading})
    cloud.pool()
    declare(cloud, {"a": "echo 1"})
    declare(cloud, {"a": "echo 2"})
    assert cloud.stdout("j", "a") == "2\n"


def test_a_jobs_new_retries_reach_only_tasks_that_are_added_later(cloud):
    cloud.pool(dedicated=0)
    declare(cloud, {"old": "true"}, wait=False, retries=1)
    declare(cloud, {"old": "true", "new": "true"}, wait=False, retries=5)
    assert [cloud.task("j", task)["constraints"]["maxTaskRetryCount"] for task in ("old", "new")] == [1, 5]


def test_a_queued_task_that_starts_while_it_is_being_refitted_runs_on(cloud, monkeypatch):
    cloud.pool()
    declare(cloud, {"a": HOLD}, wait=False)
    until_running(cloud, "a")
    listed = task_sync._Sync._present

    def as_it_was_a_moment_ago(sync):
        return {task_id: task._replace(state="active") for task_id, task in listed(sync).items()}

    monkeypatch.setattr(task_sync._Sync, "_present", as_it_was_a_moment_ago)
    declare(cloud, {"a": HOLD}, wait=False, retention="1h")
    assert cloud.task("j", "a")["state"] == "running" and cloud.task_runs() == ["a"]


def test_finished_gates_do_not_run_again_when_their_container_options_change(cloud, monkeypatch):
    monkeypatch.setattr(planning, "_MAX_DEPENDENCY_TEXT", 70)
    cloud.project.faults(execute=False)
    inputs = cloud.pool_inputs()["deploymentConfiguration"]
    inputs["virtualMachineConfiguration"]["containerConfiguration"] = {"type": "DockerCompatible"}
    cloud.pool(deploymentConfiguration=inputs)
    task = {"command": "id", "image": "tool"}
    tasks = {"many": {**task, "sweep": {"repeat": 12}}, "last": {**task, "dependsOn": "many"}}
    declare(cloud, tasks, host=TaskHost(container_options="--rm --device=/dev/infiniband"))
    runs = cloud.task_runs()
    assert any(each.startswith(planning.GATE_PREFIX) for each in runs)
    declare(cloud, tasks)
    assert cloud.task_runs() == runs
