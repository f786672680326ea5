"""A node uploads a task's output files to blob storage when the command has ended."""

import glob
import shutil
from collections.abc import Mapping
from pathlib import Path

from batchyard.sandbox.batch.machine.disk import Disk
from batchyard.sandbox.batch.nodes.variables import expand_variables
from batchyard.sandbox.batch.wire.outcomes import failure
from batchyard.sandbox.readings.nodes import REFUSED_UPLOAD_CODE
from batchyard.sandbox.storage.access import WRITE, node_may
from batchyard.sandbox.storage.accounts import container_exists
from batchyard.sandbox.storage.addresses import BlobAddress
from batchyard.sandbox.storage.errors import StorageError
from batchyard.sandbox.storage.files import BlobFiles, temporary_draft
from batchyard.sandbox.world import Json, World

_WILDCARDS = "*?["
_MISCELLANEOUS_ERROR = "A miscellaneous error was encountered while uploading output files"


def upload(
    world: World, disk: Disk, output: Json, task_directory: Path, env: Mapping[str, str], *, succeeded: bool
) -> Json | None:
    """Uploads the files that one entry of `outputFiles` matches. Returns the task's failure, if any.

    :param succeeded: Whether the task's command succeeded, which decides the entry's `uploadCondition`.
    """
    # The third condition, `taskcompletion`, is always met.
    unmet_condition = "taskfailure" if succeeded else "tasksuccess"
    if output["uploadOptions"]["uploadCondition"].lower() == unmet_condition:
        return None
    destination = output["destination"]["container"]
    address = BlobAddress.parse(destination["containerUrl"])
    identity = destination.get("identityReference")
    if address is None or not node_may(world, identity, WRITE, address):
        return _refused_upload(world)
    if not container_exists(world, address.account, address.container):
        message = "One of the specified Azure container(s) was not found while attempting to upload an output file"
        return failure("FileUploadContainerNotFound", message)
    if destination.get("uploadHeaders"):
        world.notice("Output files were uploaded without their `uploadHeaders`.")

    try:
        task_directory = disk.locate(task_directory)
    except OSError as error:
        return failure("FileUploadMiscError", _MISCELLANEOUS_ERROR, Message=error)
    blobs = BlobFiles(world, address.account, address.container)
    pattern = expand_variables(output["filePattern"], env)
    workdir = task_directory / "wd"
    for file, blob_name in _blob_names(workdir, pattern, destination.get("path")).items():
        # Neither a link nor `..` may lead to a file of the host.
        if not file.is_file() or not file.resolve().is_relative_to(task_directory.resolve()):
            continue
        try:
            _upload_file(world, file, blobs, blob_name.as_posix())
        except StorageError as error:
            return failure("FileUploadMiscError", _MISCELLANEOUS_ERROR, Message=error)
    return None


def _upload_file(world: World, file: Path, blobs: BlobFiles, name: str) -> None:
    with temporary_draft(world) as draft:
        shutil.copyfile(file, draft)
        blobs.install(draft, name)


def _refused_upload(world: World) -> Json:
    """Returns the failure of a task that storage has refused. Its code is not documented, so a reading decides it."""
    if world.reading(REFUSED_UPLOAD_CODE) == "misc":
        return failure("FileUploadMiscError", _MISCELLANEOUS_ERROR)
    return failure("FileUploadAccessDenied", "Access for one of the specified Azure Blob container(s) is denied")


def _blob_names(workdir: Path, pattern: str, destination_path: str | None) -> dict[Path, Path]:
    """Returns the name in the container of each file that a pattern matches.

    For a pattern without wildcards, the destination's path is the name of the one blob. Otherwise it is a folder, in
    which each file keeps the part of its path that begins at the first wildcard.
    """
    fixed_part, wildcard_part = _split_at_first_wildcard(pattern)
    base = workdir / fixed_part
    if not wildcard_part:
        return {base: Path(base.name if destination_path is None else destination_path)}
    # Unlike pathlib, glob leaves out the names that start with a dot, as Batch does.
    names = glob.glob(wildcard_part, root_dir=base, recursive=True)  # noqa: PTH207
    return {base / name: Path(destination_path or "", name) for name in names}


def _split_at_first_wildcard(pattern: str) -> tuple[str, str]:
    """Splits a pattern before the first step of its path that has a wildcard: `a/b*/c` gives `a` and `b*/c`."""
    steps = pattern.split("/")
    for index, step in enumerate(steps):
        if any(wildcard in step for wildcard in _WILDCARDS):
            return "/".join(steps[:index]), "/".join(steps[index:])
    return pattern, ""
