"""Uploads, downloads and lists the files in a stack's blob containers.

A place in storage is written `CONTAINER` or `CONTAINER/PREFIX`. A prefix is the whole name of a folder or of one blob,
so `data/a` does not stand for `data/ab/c`.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from batchyard.client.errors import InvalidArgument
from batchyard.client.workspace import Workspace
from batchyard.dataplane.storage.blob_errors import StorageFirewalled, StorageRefused
from batchyard.dataplane.storage.blob_store import Blob, BlobStore
from batchyard.dataplane.storage.endpoints import trusted_endpoint
from batchyard.dataplane.storage.transfer_names import blob_name_problem
from batchyard.dataplane.storage.transfers import (
    OnTransfer,
    TransferIncomplete,
    TransferProgress,
    Transferred,
    save_blobs,
    upload_files,
)
from batchyard.errors import BatchyardError

__all__ = [
    "Blob",
    "BlobStore",
    "OnTransfer",
    "StorageFirewalled",
    "StorageRefused",
    "TransferIncomplete",
    "TransferProgress",
    "Transferred",
    "blob_store",
    "download",
    "list_data",
    "save_blobs",
    "upload",
]

_CONTAINER = re.compile(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*")
"""This is Azure's rule for the name of a container."""
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
"""Python turns each byte of an argument that is not UTF-8 into a lone surrogate, which this finds."""


def blob_store(workspace: Workspace, url: str | None = None) -> BlobStore:
    """Opens the storage account that the URL lies in, or else the stack's. The URL may be a container's or a blob's."""
    storage = workspace.outputs.storage if workspace.outputs else None
    if url is None:
        if workspace.outputs is None:
            raise BatchyardError("Only a stack knows its storage account, and this Batch account was opened without.")
        if storage is None:
            raise BatchyardError("The stack has no storage. Add a container to storage.containers, and deploy.")
        url = storage.blob_endpoint
    cloud = workspace.sign_in.cloud(workspace.batch.url)
    endpoint = trusted_endpoint(url, cloud)
    is_the_stacks = storage is not None and endpoint == storage.blob_endpoint.rstrip("/")
    credential = workspace.sign_in.credential(cloud)
    if is_the_stacks:
        return BlobStore(endpoint, credential, _advise_config_key)
    return BlobStore(endpoint, credential)


def upload(
    workspace: Workspace, path: str | os.PathLike[str], destination: str, progress: OnTransfer | None = None
) -> Transferred:
    """Uploads a file, or a folder's content, into the destination. A blob that differs is replaced.

    A file keeps its name, which the destination may already end with.
    """
    container, prefix = _parse(destination)
    source = Path(path).expanduser()
    parent, _, last_name = prefix.rpartition("/")
    # `Path.is_file` would raise for some bad paths, such as one that is too long. Those are left to `upload_files`.
    if last_name == source.name and os.path.isfile(source):  # noqa: PTH113
        prefix = parent
    folder = _as_folder(prefix)
    problem = blob_name_problem(folder.removesuffix("/")) if folder else None
    if problem:
        raise InvalidArgument(f"Cannot upload to {destination}: {problem}.")
    return upload_files(blob_store(workspace), source, container, folder, progress)


def download(
    workspace: Workspace, source: str, to: str | os.PathLike[str], progress: OnTransfer | None = None
) -> Transferred:
    """Saves one blob, or a folder's content, in the local folder `to`. A file that differs is replaced."""
    container, prefix = _parse(source)
    store = blob_store(workspace)
    targets = [(blob, _relative_name(blob, prefix)) for blob in _blobs_at(store, container, prefix)]
    if not targets:
        raise BatchyardError(f"There is nothing at {source}. Give the whole name of a folder or a blob.")
    return save_blobs(store, targets, Path(to).expanduser(), progress)


def list_data(workspace: Workspace, source: str) -> Iterator[Blob]:
    """Yields the blob of that name, and all blobs in the folder of that name. Pages are fetched as they are needed."""
    container, prefix = _parse(source)
    return _blobs_at(blob_store(workspace), container, prefix)


def _blobs_at(store: BlobStore, container: str, prefix: str) -> Iterator[Blob]:
    folder = _as_folder(prefix)
    may_name_a_blob = prefix != folder
    if may_name_a_blob:
        blob = store.find(container, prefix)
        if blob:
            yield blob
    yield from store.list(container, folder)


def _relative_name(blob: Blob, prefix: str) -> str:
    """Returns the name under which a blob is saved, which leaves out the folder that was asked for."""
    if blob.name == prefix:
        return prefix.rpartition("/")[2]
    return blob.name.removeprefix(_as_folder(prefix))


def _parse(place: str) -> tuple[str, str]:
    """Splits a place in storage into its container and its prefix."""
    container, _, prefix = place.partition("/")
    if not _CONTAINER.fullmatch(container):
        raise InvalidArgument(
            f"{place!r} does not start with a container's name. Write CONTAINER[/PREFIX], such as data/scans."
        )
    if {".", ".."} & set(prefix.split("/")) or _NOT_UTF8.search(prefix):
        raise InvalidArgument(f"{place!r} is no place in storage. Write it in UTF-8, without `.` and `..`.")
    return container, prefix


def _as_folder(prefix: str) -> str:
    if not prefix or prefix.endswith("/"):
        return prefix
    return f"{prefix}/"


def _advise_config_key(container: str, writes: bool) -> str:
    """Says which config key gives access to one of the stack's containers."""
    key = "writers" if writes else "readers"
    return (
        f"If the name is right, have your principal added to storage.containers.{container}.{key} in the stack's "
        "config, and the stack deployed. A new role can take ten minutes to work."
    )
