"""Jobs with local files, on a Batch account that has no stack."""

from datetime import timedelta
from pathlib import Path

from batchyard.dataplane.jobs.job_wait import JobWait
from batchyard.dataplane.jobs.managed_job import ManagedJob
from batchyard.dataplane.jobs.task_secrets import with_task_secrets
from batchyard.dataplane.jobs.task_sync import sync_job
from batchyard.dataplane.storage.uploads import Uploader
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.plan.access.roles import Role
from batchyard.plan.job.task_body import JobContext, job_uploads
from batchyard.spec import JobSpec
from tests.dataplane.declaring import PATIENT
from tests.storage_account import WRITER, StorageAccount


class Sender:
    """Uploads the local files of a job from the working directory, and submits it to the pool `cpu`."""

    def __init__(self, cloud):
        self.cloud = cloud
        self.storage = StorageAccount(cloud)
        identity = cloud.create("managedidentity:UserAssignedIdentity", resourceName="node", location="westeurope")
        cloud.grant(identity["properties"]["principalId"], Role.BLOB_READER, self.storage.id)
        self._places = {"identity:": identity["id"], "filesUrl:": self.storage.data_url}
        self._sign_in = SignIn({}, cloud.project.environment(WRITER))
        self._uploader = Uploader(cloud.url, self._sign_in, timedelta(0), print)

    def submit(self, job_id, tasks, **keys):
        spec = JobSpec.model_validate({"pool": "cpu", "tasks": tasks, **keys})
        for blob, upload in job_uploads(job_id, spec, is_submitted=True).items():
            self._uploader.put_upload(self.storage.data_url, blob, upload, Path())
        context = JobContext(job_id, places=self._places, is_submitted=True)
        context = with_task_secrets(context, spec, self._sign_in, self.cloud.url, print)
        sync_job(ManagedJob(self.cloud.batch, job_id, "me"), spec, context, "cpu", PATIENT)

    def wait(self, job_id):
        JobWait(self.cloud.batch, job_id).until_done(PATIENT.timeout)

    def run(self, job_id, tasks, **keys):
        self.submit(job_id, tasks, **keys)
        self.wait(job_id)
