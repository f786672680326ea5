from batchyard.dataplane.jobs import task_sync
from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.managed_job import ManagedJob
from batchyard.plan.access.roles import Role
from batchyard.plan.job.task_body import JobContext
from batchyard.spec import JobSpec
from tests.dataplane.declaring import PATIENT


def test_a_value_names_its_own_file_and_a_pattern_means_what_batch_documents(cloud):
    identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="node", location="westeurope")
    storage = cloud.create(
        "storage:StorageAccount", accountName=cloud.name, kind="StorageV2", sku={"name": "Standard_LRS"}
    )
    cloud.create("storage:BlobContainer", accountName=cloud.name, containerName="results")
    cloud.grant(identity["properties"]["principalId"], Role.BLOB_CONTRIBUTOR, storage["id"])
    cloud.pool()
    values = ["plain", "scan[1]", "s*", "$AZ_BATCH_JOB_ID"]
    tasks = {
        "each": {
            "sweep": {"product": {"v": values}},
            "command": "touch {{v}}.txt scan1.txt j.txt",
            "outputs": {"files": "{{v}}.txt", "container": "results", "prefix": "r"},
        },
        "tree": {
            "command": "mkdir -p j/a; touch j/a/b.log j/c.log j/.hidden.log",
            "outputs": {"files": "$AZ_BATCH_JOB_ID/**/*.log", "container": "results", "prefix": "t"},
        },
    }
    url = f"https://{cloud.name}.blob.core.windows.net/results"
    context = JobContext("j", places={"identity:": identity["id"], "containerUrl:results": url})
    spec = JobSpec.model_validate({"pool": "cpu", "tasks": tasks})
    task_sync.sync_job(ManagedJob(cloud.batch, "j", "me"), spec, context, "cpu", PATIENT)
    JobWait(cloud.batch, "j").until_done(PATIENT.timeout)
    root = cloud.project.sandbox.directory / "storage" / cloud.name / "results"
    blobs = {file.relative_to(root).as_posix() for file in root.rglob("*") if file.is_file()}
    assert blobs == {*(f"r/{value}.txt" for value in values), "t/a/b.log", "t/c.log"}
