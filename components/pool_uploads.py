"""The local files that are uploaded for a pool's start task, jobs and schedules."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi

from batchyard.components.account import Account
from batchyard.components.pool_inventory import PoolInventory
from batchyard.dynamic import UploadedFile
from batchyard.plan.job.task_body import files_folder, job_uploads
from batchyard.plan.resource_files import Upload, blob_name
from batchyard.spec.job import WorkSpec


@dataclass(frozen=True)
class PoolUploads:
    """Declares uploads as children of a `Pool`, for its start task and for its work: its jobs and schedules.

    The files of its work are also noted in its inventory, so that none is removed while a task needs it. The start
    task's files need no note: the Batch pool depends on them, so Pulumi deletes them only after it.
    """

    account: Account
    inventory: PoolInventory
    parent: pulumi.Resource

    def for_start_task(self, uploads: Sequence[Upload]) -> dict[str, UploadedFile]:
        """Returns the files by the blob names that the plan has for them."""
        # A blob's folder is named after the pool. The blob must stay in that folder when the pool is renamed.
        keeping_folder = pulumi.ResourceOptions(ignore_changes=["name"])
        files = {}
        for upload in uploads:
            blob = blob_name(self.inventory.pool, upload.digest)
            files[blob] = self._upload(blob, upload, keeping_folder)
        return files

    def for_work(self, name: str, spec: WorkSpec) -> list[UploadedFile]:
        """Returns the files of the job or schedule with this name."""
        # The folder has that name in lower case, but release 1 kept it as it was typed. The blob's name is also the
        # resource's logical name, so an alias lets Pulumi find such a file in an older state.
        former_folder = f"jobs/{name}"
        files = []
        for blob, upload in job_uploads(name, spec).items():
            self.inventory.add_file(pulumi.Output.concat(self.account.files.url, "/", blob))
            aliases = []
            if former_folder != files_folder(name):
                aliases.append(pulumi.Alias(name=blob_name(former_folder, upload.digest)))
            files.append(self._upload(blob, upload, pulumi.ResourceOptions(aliases=aliases)))
        return files

    def _upload(self, blob: str, upload: Upload, opts: pulumi.ResourceOptions) -> UploadedFile:
        store = self.account.files
        return UploadedFile(
            blob,
            upload,
            account=self.account.access,
            container_id=store.id,
            container_url=store.url,
            opts=pulumi.ResourceOptions(parent=self.parent, depends_on=store.grants).merge(opts),
        )
