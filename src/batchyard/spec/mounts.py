"""The config of the file systems and disks that every node of a pool gets."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from batchyard.spec.base import Model
from batchyard.spec.resource_ids import StorageAccountId
from batchyard.spec.secret_refs import SecretRef
from batchyard.spec.storage import StorageName
from batchyard.spec.values import Count, Integer, Text, any_case, matching, require_declared

DriveLetter = Annotated[
    str, matching("[E-Ze-z]:?", "a drive letter from E to Z"), AfterValidator(lambda drive: drive[0].upper())
]
MountOptions = Annotated[str, matching(r"[\w =,./:@+-]+", "mount options, without quotes or shell characters")]
DiskPath = Annotated[str, matching(r"(/[\w+-][\w.+-]*)+/?|[E-Ze-z]:?\\?", "a path such as /scratch, or a drive letter")]
"""This is an absolute Linux path in which no folder starts with a dot, or a Windows drive such as `F` or `F:`."""
Caching = Annotated[Literal["none", "readOnly", "readWrite"], any_case("none", "readOnly", "readWrite")]
OsDiskType = Annotated[Literal["hdd", "ssd", "premium", "ephemeral"], any_case("hdd", "ssd", "premium", "ephemeral")]


class MountSpec(Model):
    container: StorageName | None = None
    """This mounts the blob container of this name, with blobfuse. Nodes sign in with the pool's identity. It works only
    on Linux."""
    share: StorageName | None = None
    """This mounts the Azure Files share of this name."""
    nfs: Annotated[str, matching(r"[\w.-]+:/\S*", "an NFS export, such as 10.0.0.4:/data")] | None = None
    """This mounts an export of any NFS server, written as `host:/path`. It works only on Linux."""
    cifs: Annotated[str, matching(r"//[\w.-]+/\S+", "a share, such as //host/name")] | None = None
    """This mounts a share of any SMB server, written as `//host/name`. It needs `username` and `password`, and works
    only on Linux."""
    account: StorageAccountId | None = None
    """If the container or share is not in the stack's own storage, give the resource id of the storage account that
    holds it. A share then needs `key`."""
    key: SecretRef | None = None
    """Nodes sign in to `account` with this storage account key, in place of the pool's identity."""
    sas: SecretRef | None = None
    """Nodes sign in to the container in `account` with this shared access signature (SAS). Nodes that join after it
    expires are unusable."""
    username: Text | None = None
    """Nodes sign in to the `cifs` share as this user."""
    password: SecretRef | None = None
    """This is the password of `username`."""
    read_only: bool = False
    """Tasks can read the mount but not write to it. This works only on Linux."""
    cache: bool | None = None
    """Each node keeps what it has read of a blob container. That is faster and allows `mmap`, but a node may never see
    a change that another has made. By default only a read-only mount caches."""
    drive: DriveLetter | None = None
    """On Windows, the share appears under this drive letter, from E to Z."""
    options: MountOptions | None = None
    """These options are passed on to blobfuse, `mount` or `net use`, such as `--cache-size-mb=20000`."""

    @model_validator(mode="after")
    def _is_one_source_with_its_keys(self, info: ValidationInfo) -> Self:
        self.require_one_of("container", "share", "nfs", "cifs")
        self.require_one_of("key", "sas", optional=True)
        if self.cifs:
            self.require("username", "password")
        else:
            self.forbid(["username", "password"], "without cifs")
        if not self.container:
            self.forbid(["cache"], "without container")
        if self.nfs or self.cifs:
            self.forbid(["account"], "without container or share")
        if not self.account:
            # A container or share is then in the stack's own storage, so the config must declare it.
            self.forbid(["key", "sas"], "without account")
            require_declared(self.container, "storage.containers", info, at=("container",))
            require_declared(self.share, "storage.shares", info, at=("share",))
        elif self.share:
            self.require("key")
        return self


class DataDiskSpec(Model):
    lun: Annotated[Count, Field(le=63)] = 0
    """Azure tells a node's disks apart by this logical unit number, from 0 to 63. Give each disk of a pool its own."""
    size_gib: Annotated[Integer, Field(ge=1, le=32_767)]
    """The disk has this many GiB."""
    path: DiskPath | None = None
    """The disk is formatted, mounted at this path or drive letter, and opened to every task. Without a path it is left
    blank."""
    type: Annotated[Literal["hdd", "ssd", "premium"], any_case("hdd", "ssd", "premium")] = "ssd"
    """The disk is a standard HDD, a standard SSD or a premium SSD. Not every VM size takes a premium one."""
    caching: Caching = "none"
    """The machine that hosts the node caches nothing of the disk, its reads, or its reads and writes."""
