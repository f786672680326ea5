"""Finds, creates and deletes blob containers.

The blobs' content is in files on disk. Their properties, and which blocks are uncommitted, are kept here in memory.
"""

import asyncio
import os
import time
from collections.abc import Mapping
from pathlib import Path
from weakref import WeakValueDictionary

from batchyard.sandbox.arm.manager import ResourceManager
from batchyard.sandbox.blob.properties import Properties, new_etag, stamp_of
from batchyard.sandbox.storage.accounts import container_exists, container_id
from batchyard.sandbox.storage.errors import StorageError, blob_not_found, not_modelled
from batchyard.sandbox.storage.files import BlobFiles
from batchyard.sandbox.world import Resource, World


class Container:
    """A blob container: its files, their properties, and the blocks that wait to be committed."""

    def __init__(self, files: BlobFiles, resource: Resource | None) -> None:
        """Sets up a container over its files.

        A container has no resource if Batch has made it for packages, or if it is in an outside account. That is one
        which a config names, but which was not made in the sandbox.
        """
        self.files = files
        self.resource = resource
        self.etag = new_etag()
        self.created = resource.created if resource else time.time()
        self._properties: dict[str, Properties] = {}
        self._staged_blocks: dict[str, dict[str, Path]] = {}
        """These blocks wait for a block list, by the name of their blob and then by their id."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def metadata(self) -> Mapping[str, str]:
        if self.resource is None:
            return {}
        return dict(self.resource.inputs.get("metadata", {}))

    def lock(self, name: str) -> asyncio.Lock:
        """Returns the lock of one blob.

        Joining a blob's blocks takes a while, and every other change to that blob waits for it under this lock.
        """
        return self._locks.setdefault(name, asyncio.Lock())

    def properties(self, name: str, status: os.stat_result) -> Properties:
        """Returns the properties of a blob whose file has this status.

        A node can write the file through a mount. That changes its stamp, and what a client had set no longer holds.
        """
        recorded = self._properties.get(name)
        if recorded and recorded.stamp == stamp_of(status):
            return recorded
        return Properties.of_file(status)

    def find_blob(self, name: str) -> Properties | None:
        status = self.files.status(name)
        return None if status is None else self.properties(name, status)

    def blob(self, name: str) -> Properties:
        blob = self.find_blob(name)
        if blob is None:
            raise blob_not_found()
        return blob

    def record(self, name: str, properties: Properties) -> None:
        self._properties[name] = properties

    def delete_blob(self, name: str) -> None:
        self.files.delete(name)
        self._properties.pop(name, None)
        self.discard_blocks(name)

    def staged_blocks(self, name: str) -> Mapping[str, Path]:
        return self._staged_blocks.get(name, {})

    def stage_block(self, name: str, block_id: str, file: Path) -> None:
        blocks = self._staged_blocks.setdefault(name, {})
        if block_id in blocks:
            blocks[block_id].unlink()
        blocks[block_id] = file

    def discard_blocks(self, name: str) -> None:
        for file in self._staged_blocks.pop(name, {}).values():
            file.unlink()

    def discard_all_blocks(self) -> None:
        for name in list(self._staged_blocks):
            self.discard_blocks(name)


class Containers:
    """The containers of all storage accounts.

    As on Azure, a container is the same thing to Resource Manager and to Storage, whichever of them made it.
    """

    def __init__(self, world: World, manager: ResourceManager) -> None:
        self._world = world
        self._manager = manager
        self._known: dict[tuple[str, str], Container] = {}

    def find(self, account: str, name: str) -> Container | None:
        if not container_exists(self._world, account, name):
            self._forget(account, name)
            return None
        resource = self._world.find(container_id(self._world, account, name))
        known = self._known.get((account, name))
        if known and (resource is None or resource.created == known.created):
            known.resource = resource
            return known
        # The container is new, or Resource Manager has deleted it and made another of its name.
        self._forget(account, name)
        container = Container(BlobFiles(self._world, account, name), resource)
        self._known[account, name] = container
        return container

    def of_account(self, account: str) -> dict[str, Container]:
        """Returns an account's containers in the order of their names."""
        self._require_sandbox_account(account, "listing the containers")
        containers = {}
        for directory in sorted(self._world.storage_directory(account).glob("*")):
            container = self.find(account, directory.name)
            if container:
                containers[directory.name] = container
        return containers

    def create(self, account: str, name: str, metadata: Mapping[str, str]) -> None:
        if container_exists(self._world, account, name):
            raise StorageError(409, "ContainerAlreadyExists", "The specified container already exists.")
        parent = self._require_sandbox_account(account, "creating a container")
        inputs = {
            "resourceGroupName": parent.inputs["resourceGroupName"],
            "accountName": account,
            "containerName": name,
            "metadata": dict(metadata),
        }
        # An id starts with /subscriptions/SUBSCRIPTION.
        subscription = parent.id.split("/")[2]
        self._manager.create("storage:BlobContainer", inputs, subscription)

    async def delete(self, container: Container, principal: str) -> None:
        if container.resource is None:
            raise not_modelled("deleting a container of an outside account, or one that holds packages")
        await self._manager.delete(container.resource.id, principal)
        self._forget(container.resource.inputs["accountName"], container.resource.name)

    def _require_sandbox_account(self, name: str, purpose: str) -> Resource:
        account = self._world.storage_account(name)
        if account is None:
            raise not_modelled(f"{purpose} of an outside account", "Such an account is taken to have every container.")
        return account

    def _forget(self, account: str, name: str) -> None:
        container = self._known.pop((account, name), None)
        if container:
            container.discard_all_blocks()
