"""The data that a deploy would delete, which a reviewer must not miss."""

from collections.abc import Iterator

from batchyard.plan.lifecycle import days_by_container
from batchyard.report.job_facts import stored_spec
from batchyard.report.jobs import is_made_again
from batchyard.report.markdown import bullet, code
from batchyard.report.preview import Inputs, Preview

# Each kind of resource that holds data has the words that describe it, with `{}` for the resource's name.
_HOLDERS_OF_DATA = {
    "ResourceGroup": "The resource group {}, with everything in it",
    "BatchAccount": "The Batch account {}, with all its jobs",
    "StorageAccount": "The storage account {}",
    "BlobContainer": "The container {}, with its blobs",
    "FileShare": "The share {}, with its files",
    "Disk": "The disk {}, with Slurm's queue and accounting",
    "Workspace": "The Log Analytics workspace {}, with its events",
    "Vault": "The Key Vault {}",
    "Secret": "The vault secret {}",
}


def deleted_data(preview: Preview) -> Iterator[str]:
    """Yields a Markdown bullet for each loss. A change has no `old` if it creates, and no `new` if it deletes."""
    for change in preview.of(*_HOLDERS_OF_DATA):
        if change.old is not None and (change.new is None or change.is_replaced):
            how = "deleted" if change.new is None else "replaced by an empty one"
            yield bullet(f"{_HOLDERS_OF_DATA[change.kind].format(code(change.name))}: **{how}**.")
    yield from _expiring_blobs(preview)
    for change in preview.of("Job", "Schedule"):
        if change.old and change.new is None and stored_spec(change.old).get("onDelete") == "delete":
            yield bullet(f"The tasks of {code(change.name)}, with their files on the nodes.")
        if change.kind == "Job" and is_made_again(change, preview):
            yield bullet(f"The tasks of {code(change.name)}, with their files on the nodes, since it is made again.")
    for change in preview.of("NodeUser"):
        # Batch cannot change whether a user is an admin, so such a user is deleted and made anew.
        if change.old and (change.new is None or change.old["admin"] != change.new["admin"]):
            yield bullet(f"The account {code(change.name)} on its nodes, perhaps with its home directory.")


def _expiring_blobs(preview: Preview) -> Iterator[str]:
    """Yields a bullet for each new or shorter `deleteAfter`, since it also applies to blobs that are already there."""
    for change in preview.of("ManagementPolicy"):
        old_days = _days_kept(change.old)
        for container, days in _days_kept(change.new).items():
            if container not in old_days or days < old_days[container]:
                yield bullet(f"The blobs in {code(container)}, once they are **{days:,} day(s) old**.")


def _days_kept(inputs: Inputs | None) -> dict[str, int]:
    return days_by_container(inputs["policy"]["rules"]) if inputs else {}
