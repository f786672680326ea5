"""Rules for auto-storage: what needs it, and whether it is as private as the stack's other storage."""

from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.auto_storage import admitted_ranges, file_uploads, holds_packages, is_private, lacks_endpoint
from batchyard.spec import StackSpec

_STAYS_OPEN = "so auto-storage keeps its public address. It holds the uploaded files, and every request needs a token."


def _uploads_without_storage(spec: StackSpec) -> Iterator[Problem]:
    if spec.account.auto_storage:
        return
    for name in sorted(spec.applications):
        message = "Batch keeps packages in auto-storage, and account.autoStorage is false."
        fix = "Remove account.autoStorage, or install the software from a container in the pool's start task."
        yield Problem(f"applications.{name}", None, message, fix)
    for path in file_uploads(spec):
        message = "This needs local files to be uploaded to auto-storage, and account.autoStorage is false."
        fix = "Remove account.autoStorage, or put the files in a container and take them from there."
        yield Problem(path, None, message, fix)


def _storage_left_open(spec: StackSpec) -> Iterator[Problem]:
    """Reports the storage that stays public although the config has `storage.publicAccess: false`."""
    if spec.storage is None or not is_private(spec):
        return
    if spec.account.auto_storage and holds_packages(spec):
        message = f"Batch cannot serve application packages from storage that has a firewall, {_STAYS_OPEN}"
        fix = "To close it, remove `applications`, and give the software as startTask.inputs or in a container image."
        yield Problem("storage.publicAccess", False, message, fix)
    elif spec.account.auto_storage and lacks_endpoint(spec):
        message = f"Nodes have no private endpoint to fetch local files through, {_STAYS_OPEN}"
        yield Problem("storage.publicAccess", False, message, "Add blob to network.privateEndpoints.")
    for name, share in sorted(spec.storage.shares.items()):
        if share.protocol == "smb":
            message = "SMB shares are in a separate account, which anyone who has its key can still reach."
            yield Problem(f"storage.shares.{name}.protocol", "smb", message, "Use nfs, or ignore this rule.")


def _uploads_from_outside(spec: StackSpec) -> Iterator[Problem]:
    """Reports that local files can be uploaded only from inside the network. It names just the first upload."""
    if not is_private(spec) or not spec.account.auto_storage:
        return
    if admitted_ranges(spec):
        # Either the config lists who may upload, or auto-storage stays open to every address.
        return
    first_upload = next(file_uploads(spec), None)
    # Whoever can call a private Batch account is inside the network already.
    if first_upload and spec.account.public_access:
        message = (
            "This uploads local files to auto-storage, which storage.publicAccess: false closes. So `pulumi up` and "
            "`job submit` can upload only from inside the network."
        )
        fix = "List the addresses that they run from in storage.allowUploadsFrom. If they run inside, ignore this rule."
        yield Problem(first_upload, None, message, fix)


RULES = (
    # This one lists no `needs`. If `account` does not parse, its default has auto-storage, and so nothing is found.
    Rule("no-auto-storage", _uploads_without_storage),
    Rule("public-storage", _storage_left_open, needs=("account", "network")),
    Rule("private-uploads", _uploads_from_outside, needs=("account", "network"), needs_all_of=("applications",)),
)
