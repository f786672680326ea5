"""Downloads all that the tasks of a job have uploaded: their outputs and their logs."""

from collections import Counter
from pathlib import Path

from batchyard.client.data import Blob, OnTransfer, Transferred, save_blobs
from batchyard.client.errors import NothingStored
from batchyard.client.jobs.stored_files import UPLOAD_FIELDS, TaskUploads
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import Attempts
from batchyard.dataplane.jobs.outcome import users_tasks


def download_job(workspace: Workspace, job: Attempts, to: Path, progress: OnTransfer | None = None) -> Transferred:
    """Saves the job's uploads in a folder.

    Each file keeps its name in its container, without a first folder that is named after the job.
    Files of several containers that would then share a name go into folders named after their containers, and keep
    their whole names. If the job uploads to several storage accounts, those folders lie in one for each account.
    """
    tasks = users_tasks(workspace.batch, job, UPLOAD_FIELDS, "completed")
    storage_accounts = list(TaskUploads(workspace).of_tasks(tasks))
    if not any(account.blobs for account in storage_accounts):
        raise NothingStored(job.name, declares_uploads=bool(storage_accounts))
    # A schedule's job is named `SCHEDULE:job-N`, and its tasks upload under the schedule's name.
    job_folder = job.name.partition(":")[0] + "/"
    blobs_per_name = Counter(
        blob.name.removeprefix(job_folder) for account in storage_accounts for blob in account.blobs
    )

    def local_name(blob: Blob, account_folder: str) -> str:
        name = blob.name.removeprefix(job_folder)
        if blobs_per_name[name] == 1:
            return name
        return f"{account_folder}{blob.container}/{blob.name}"

    transfers = []
    for account in storage_accounts:
        account_folder = ""
        if len(storage_accounts) > 1:
            account_folder = account.store.url.removeprefix("https://").partition(".")[0] + "/"
        targets = [(blob, local_name(blob, account_folder)) for blob in account.blobs]
        transfers.append(save_blobs(account.store, targets, to, progress))
    empty = [f"{place.container}/{place.path}" for account in storage_accounts for place in account.empty]
    if empty:
        workspace.batch.progress(
            f"warning: {len(empty):,} declared output(s) have no file in storage, such as {min(empty)}. "
            "The task did not write it, or it has been deleted."
        )
    return Transferred(
        files=sum(transfer.files for transfer in transfers),
        bytes=sum(transfer.bytes for transfer in transfers),
        skipped=sum(transfer.skipped for transfer in transfers),
    )
