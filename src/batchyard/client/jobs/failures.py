"""Says why the tasks of a job have failed."""

from batchyard.client.jobs.stored_files import UPLOAD_FIELDS, TaskUploads
from batchyard.client.workspace import Workspace
from batchyard.dataplane.jobs.attempts import Attempts, require_all_tasks
from batchyard.dataplane.jobs.failure_causes import Failure, group_failures, tasks_to_read
from batchyard.dataplane.jobs.outcome import users_tasks
from batchyard.dataplane.masking.logs import READ_BYTES, masked_tail
from batchyard.dataplane.transport.client import path
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.errors import BatchyardError
from batchyard.plan.wire import Body

_STDERR = "stderr.txt"


def read_failures(workspace: Workspace, job: Attempts) -> list[Failure]:
    """Groups the failed tasks by cause. It reads the stderr of only some of them, which `tasks_to_read` chooses.

    A log that cannot be read counts as missing. One warning then quotes one of the errors.
    """
    batch = workspace.batch
    require_all_tasks(batch, job)
    uploads = TaskUploads(workspace)
    read_errors = set()

    def end_of_stderr(task: Body) -> str | None:
        """Reads from the task's node, or else from the copy that the task uploaded. None means that there is no log."""
        # Every failed task is in the latest attempt, since only successes count from the earlier ones.
        resource = path("jobs", job.latest_id, "tasks", task["id"])
        try:
            if batch.size_of(f"{resource}/files/{_STDERR}") is not None:
                return batch.tail(f"{resource}/files/{_STDERR}", READ_BYTES)
            copies = uploads.of_task(batch.get(resource, UPLOAD_FIELDS), only=[_STDERR])
            if copies:
                return copies[0].store.tail(copies[0].blob, READ_BYTES).decode(errors="replace")
        except BatchyardError as error:
            read_errors.add(str(error))
        return None

    failed = list(users_tasks(batch, job, fields="id,executionInfo", state="failed"))
    chosen = tasks_to_read(failed)
    stderr = {}
    for task, text in zip(chosen, in_order(end_of_stderr, chosen), strict=True):
        stderr[task["id"]] = None if text is None else masked_tail(text, batch.secrets)
    if read_errors:
        batch.progress(f"warning: Some logs could not be read. {min(read_errors)}")
    return group_failures(failed, stderr)
