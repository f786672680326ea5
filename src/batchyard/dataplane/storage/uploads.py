"""Local files and application packages, on their way into Azure Storage."""

import contextlib
import io
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, TypeVar

from azure.core.exceptions import AzureError, HttpResponseError, ResourceNotFoundError
from azure.storage.blob import BlobClient, ContainerClient

from batchyard.dataplane.storage.archives import open_archive
from batchyard.dataplane.storage.endpoints import trusted_endpoint
from batchyard.dataplane.transport.management import resource_manager
from batchyard.dataplane.transport.service import ServiceError
from batchyard.dataplane.transport.sign_in import SignIn
from batchyard.dataplane.transport.waiting import Progress, polls
from batchyard.errors import BatchyardError
from batchyard.plan.resource_files import Upload
from batchyard.spec.local import content_digest, files_in, is_executable
from batchyard.spec.times import format_duration

T = TypeVar("T")

_ZIP_EPOCH = (1980, 1, 1, 0, 0, 0)
"""Every file in a zip gets this time, which is the earliest that the format can hold."""
_UNIX = 3
"""With this code, a zip says that an entry was made on Unix, and so has a Unix mode."""
_RETRIES: dict[str, Any] = {"retry_total": 6, "initial_backoff": 1, "increment_base": 2}
_BY_NETWORK = "AuthorizationFailure"
"""Storage gives this code when its network rules refuse a caller. A change to them takes a while to work."""
_FILES_GRANT = "account.deployers gives it, and so does account.submitters if a pool has jobAccess.localFiles."
_NETWORK_FIX = (
    "The account's network rules keep this machine out, as `storage.publicAccess: false` does. "
    "Run the command from inside the network. For local files, storage.allowUploadsFrom can admit this machine."
)


def write_zip(folder: Path, target: IO[bytes]) -> None:
    """Writes a folder as a zip. The same files give the same zip, whenever and wherever they were checked out."""
    with zipfile.ZipFile(target, "w") as archive:
        for file in files_in(folder):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix(), _ZIP_EPOCH)
            entry.create_system = _UNIX
            entry.compress_type = zipfile.ZIP_DEFLATED
            mode = 0o100755 if is_executable(file) else 0o100644
            # A zip keeps the Unix mode in the upper half of this field.
            entry.external_attr = mode << 16
            # `zipfile` must know the size beforehand, to use the 64-bit format for a file that needs it.
            entry.file_size = file.stat().st_size
            with file.open("rb") as source, archive.open(entry, "w") as packed:
                shutil.copyfileobj(source, packed)


@contextlib.contextmanager
def _open_content(digest: str, path: str | None, text: str | None = None) -> Iterator[IO[bytes]]:
    """Opens a file as it is, a folder as a zip, or else the given text.

    `digest` is what the plan found at `path`. A file or folder that no longer has it is refused.
    """
    if path is None:
        yield io.BytesIO((text or "").encode())
    elif not Path(path).exists() or content_digest(Path(path)) != digest:
        raise BatchyardError(f"{path} changed during the deploy. Run `pulumi up` again.")
    elif Path(path).is_dir():
        with tempfile.TemporaryFile() as archive:
            write_zip(Path(path), archive)
            yield archive
    else:
        with Path(path).open("rb") as file:
            yield file


class Uploader:
    """Puts local files and application packages into storage, and waits for a new role to start working."""

    open = staticmethod(_open_content)
    """This opens the content that `put_file` and `put_package` take."""

    def __init__(self, account_url: str, sign_in: SignIn, access_timeout: timedelta, progress: Progress) -> None:
        cloud = sign_in.cloud(account_url)
        self._cloud = cloud
        self._credential = sign_in.credential(cloud)
        self._timeout = access_timeout
        self._progress = progress
        self._arm = resource_manager(sign_in, cloud, self._credential, access_timeout, progress)

    def put_file(self, container_url: str, name: str, content: IO[bytes]) -> None:
        self._upload(self._blob(container_url, name), content, "This principal", _FILES_GRANT)

    def put_upload(self, container_url: str, name: str, upload: Upload, root: Path) -> None:
        """Uploads what a plan asks for. The upload's path is relative to `root`.

        A blob is named after its content, so a bundle whose blob exists is neither packed nor uploaded again.
        """
        if not upload.bundle:
            path = str(root / upload.path) if upload.path else None
            with self.open(upload.digest, path, upload.text) as content:
                self.put_file(container_url, name, content)
            return
        blob = self._blob(container_url, name)
        if not self._patiently(
            blob.exists, f"write the blob {_place(blob)}", "This principal", "Contributor", _FILES_GRANT
        ):
            with open_archive(upload, root) as content:
                self.put_file(container_url, name, content)

    def delete_file(self, container_url: str, name: str) -> None:
        """Deletes a blob. If this machine is kept out of the account, the blob is left to go with its container."""
        blob = self._blob(container_url, name)

        def delete() -> None:
            try:
                blob.delete_blob()
            except ResourceNotFoundError:
                return
            except HttpResponseError as error:
                if getattr(error, "error_code", "") != _BY_NETWORK:
                    raise
                self._progress(f"leaving the blob {_place(blob)}, since storage's network rules keep this machine out")

        self._patiently(delete, f"write the blob {_place(blob)}", "This principal", "Contributor", _FILES_GRANT)

    def list_names(self, container_url: str, prefix: str) -> Iterator[str]:
        """Lists a container's blobs, without the folders that a hierarchical account lists among them.

        Such a folder has `hdi_isfolder` in its metadata.
        """
        account_url = trusted_endpoint(container_url, self._cloud)
        name = container_url.rpartition("/")[2]
        container = ContainerClient(account_url, name, credential=self._credential, **_RETRIES)
        pages = container.list_blobs(prefix or None, include=["metadata"]).by_page()
        task = f"list the container {name}"
        how_to_grant = f"For a container of the stack, storage.containers.{name}.readers gives it."
        while True:
            page = self._patiently(lambda: next(pages, None), task, "This principal", "Reader", how_to_grant)
            if page is None:
                return
            yield from (blob.name for blob in page if "hdi_isfolder" not in (blob.metadata or {}))

    def has_package(self, package_id: str) -> bool:
        """Tells whether an application package has been uploaded and activated."""
        try:
            return bool(self._arm.send("GET", package_id).json()["properties"]["state"].lower() == "active")
        except ServiceError as error:
            if error.status != 404:
                raise
            return False

    def put_package(self, package_id: str, content: IO[bytes]) -> None:
        """Uploads and activates a package. Its signed URL is fetched here, so it is never in state, nor out of date."""
        signed_url = self._arm.send("PUT", package_id, {}).json()["properties"]["storageUrl"]
        self._upload(BlobClient.from_blob_url(signed_url, **_RETRIES), content, "The Batch account's identity")
        self._arm.send("POST", f"{package_id}/activate", {"format": "zip"})

    def delete_package(self, package_id: str) -> None:
        try:
            self._arm.send("DELETE", package_id)
        except ServiceError as error:
            if error.status != 404:
                raise

    def _blob(self, container_url: str, name: str) -> BlobClient:
        account_url = trusted_endpoint(container_url, self._cloud)
        container = container_url.rpartition("/")[2]
        return BlobClient(account_url, container, name, credential=self._credential, **_RETRIES)

    def _upload(self, blob: BlobClient, content: IO[bytes], who: str, how_to_grant: str = "") -> None:
        def upload() -> None:
            content.seek(0)
            blob.upload_blob(content, overwrite=True, max_concurrency=4)

        self._patiently(upload, f"write the blob {_place(blob)}", who, "Contributor", how_to_grant)

    def _patiently(self, action: Callable[[], T], task: str, who: str, role: str, how_to_grant: str) -> T:
        """Runs the action, and repeats it while storage refuses it, since a new role takes minutes to work.

        The other arguments are only words for the progress and the errors. `task` completes "Could not …", and `role`
        is the last word of the Storage Blob Data role that `who` needs.
        """
        code = ""
        for _ in polls(self._timeout):
            try:
                return action()
            except AzureError as error:
                status = error.status_code if isinstance(error, HttpResponseError) else None
                code = getattr(error, "error_code", "")
                if status not in (401, 403):
                    cause = f"{status} {code}" if status else type(error).__name__
                    raise BatchyardError(f"Could not {task}: {cause}. Run the command again.") from None
            obstacle = "storage's network rules to let this machine in" if code == _BY_NETWORK else "access to storage"
            self._progress(f"waiting for {obstacle}, to {task}")
        fix = _NETWORK_FIX
        if code != _BY_NETWORK:
            fix = f"{who} needs the role Storage Blob Data {role} on it. {how_to_grant}".strip()
            fix += " A new role can take ten minutes to work."
        if self._timeout:
            raise BatchyardError(f"Storage still refuses to {task} after {format_duration(self._timeout)}. {fix}")
        raise BatchyardError(f"Storage refuses to {task}. {fix}")


def _place(blob: BlobClient) -> str:
    """Names a blob for an error. Its URL would not do, since that may be signed."""
    return f"{blob.container_name}/{blob.blob_name}"
