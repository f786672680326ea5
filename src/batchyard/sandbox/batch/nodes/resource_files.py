"""A node puts a task's resource files in its working directory before the command starts."""

import shutil
from pathlib import Path

from batchyard.sandbox.batch.machine.disk import Disk
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.wire.outcomes import failure
from batchyard.sandbox.storage.access import LIST, READ, node_may
from batchyard.sandbox.storage.accounts import auto_storage_account, container_exists
from batchyard.sandbox.storage.addresses import BlobAddress, blob_endpoint
from batchyard.sandbox.storage.files import BlobFiles
from batchyard.sandbox.storage.sas import signed_url
from batchyard.sandbox.world import Json, World

_DEFAULT_FILE_MODE = "0770"
_OWNER_READS_AND_WRITES = 0o600
_AUTO_STORAGE_CONTAINER = "autoStorageContainerName"
_CONTAINER_DENIED = "Access for one of the specified Azure Blob container(s) is denied"


def with_auto_storage_urls(world: World, pool: PoolSettings, task: Json) -> Json:
    """Returns a task in which each container of the account's auto-storage has a URL, if the pool can sign in to it."""
    if "resourceFiles" not in task:
        return task
    return {**task, "resourceFiles": [_with_auto_storage_url(world, pool, file) for file in task["resourceFiles"]]}


def _with_auto_storage_url(world: World, pool: PoolSettings, file: Json) -> Json:
    """Returns a resource file with a URL in place of the name of its auto-storage container.

    Nodes use the identity that the Batch account names for them. If it names none, Batch signs a URL for them.
    If there is no auto-storage, or the pool lacks that identity, the file is returned as it is, and `fetch` fails it.
    """
    if _AUTO_STORAGE_CONTAINER not in file:
        return file
    auto_storage = world.resources[pool.account_id.lower()].inputs.get("autoStorage")
    if auto_storage is None:
        return file
    account = auto_storage_account(auto_storage)
    container = file[_AUTO_STORAGE_CONTAINER]
    identity = auto_storage.get("nodeIdentityReference")
    if identity is None:
        return {**file, "storageContainerUrl": signed_url(world, account, container)}
    if identity["resourceId"] not in pool.identity_ids:
        return file
    return {**file, "storageContainerUrl": f"{blob_endpoint(account)}{container}", "identityReference": identity}


def fetch(world: World, disk: Disk, file: Json, workdir: Path) -> Json | None:
    """Fetches one resource file, which is a single URL or a container's blobs. Returns the task's failure, if any."""
    url = file.get("httpUrl") or file.get("storageContainerUrl")
    if url is None:
        # The file names an auto-storage container, and `with_auto_storage_urls` could give it no URL.
        container = file.get(_AUTO_STORAGE_CONTAINER, "")
        cause = "The Batch account has no auto-storage, or the pool lacks the identity with which nodes read it."
        return failure("ResourceContainerAccessDenied", _CONTAINER_DENIED, BlobSource=container, Message=cause)
    # `locate` follows links as the node would, so that none leads to the host's own files.
    workdir = disk.locate(workdir)
    target = workdir / file.get("filePath", "")
    if not target.resolve().is_relative_to(workdir.resolve()):
        message = "The file's path leaves the working directory."
        return failure("ResourceFileWriteFailed", message, FilePath=file["filePath"])
    target = disk.locate(target)
    address = BlobAddress.parse(url)
    if address is None:
        # The URL is not one of Blob Storage, and the sandbox fetches nothing from the internet.
        _write_stand_in(world, file, url, target)
        return None
    if "httpUrl" in file:
        return _fetch_blob(world, file, url, address, target)
    return _fetch_container(world, disk, file, url, address, target)


def _fetch_blob(world: World, file: Json, url: str, address: BlobAddress, target: Path) -> Json | None:
    if not node_may(world, file.get("identityReference"), READ, address):
        return failure("BlobAccessDenied", "Access for one of the specified Azure Blob(s) is denied", BlobSource=url)
    if _copy_blob(BlobFiles(world, address.account, address.container), address.blob, file, target):
        return None
    if world.storage_account(address.account):
        return failure("BlobNotFound", "The specified Azure Blob was not found", BlobSource=url)
    # A storage account from outside the sandbox is taken to have the blob.
    _write_stand_in(world, file, url, target)
    return None


def _fetch_container(world: World, disk: Disk, file: Json, url: str, address: BlobAddress, target: Path) -> Json | None:
    identity = file.get("identityReference")
    if not node_may(world, identity, LIST, address) or not node_may(world, identity, READ, address):
        return failure("ResourceContainerAccessDenied", _CONTAINER_DENIED, BlobSource=url)
    if not container_exists(world, address.account, address.container):
        return failure("BlobNotFound", "The specified Azure Blob container was not found", BlobSource=url)
    blobs = BlobFiles(world, address.account, address.container)
    for name, _ in blobs.walk(file.get("blobPrefix", "")):
        _copy_blob(blobs, name, file, disk.locate(target / name))
    return None


def _copy_blob(blobs: BlobFiles, name: str, file: Json, destination: Path) -> bool:
    """Copies a blob to a node, and returns False if there is no such blob."""
    source = blobs.open(name)
    if source is None:
        return False
    destination.parent.mkdir(parents=True, exist_ok=True)
    with source, destination.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    _set_mode(file, destination)
    return True


def _write_stand_in(world: World, file: Json, url: str, destination: Path) -> None:
    """Writes an empty file in place of one from outside the sandbox.

    The notice leaves out the URL's query, which may be a SAS.
    """
    world.notice(f"{url.partition('?')[0]} was not fetched. Nodes got an empty file in its place.")
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.touch()
    _set_mode(file, destination)


def _set_mode(file: Json, destination: Path) -> None:
    """Gives a file its `fileMode`. Whatever that is, the sandbox owns the file and can still read or overwrite it."""
    mode = int(file.get("fileMode", _DEFAULT_FILE_MODE), base=8)
    destination.chmod(mode | _OWNER_READS_AND_WRITES)
