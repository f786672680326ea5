"""The config of the storage that holds users' data."""

from datetime import timedelta
from ipaddress import IPv4Network
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from batchyard.spec.account import DiagnosticsSpec, PrincipalSpec
from batchyard.spec.base import Invalid, Model
from batchyard.spec.encryption import EncryptionKey
from batchyard.spec.resource_ids import IdentityId, StorageAccountId
from batchyard.spec.secret_refs import FreeForm
from batchyard.spec.times import Duration, between
from batchyard.spec.values import Addresses, Integer, Name, Text, any_case, matching

_SMALLEST_PREMIUM_SHARE_GIB = 100
_MOST_LIFECYCLE_RULES = 100
_MOST_UPLOAD_ADDRESSES = 199
"""This equals the limit of `account.allowFrom`, whose addresses `allowUploadsFrom` takes by default."""
_PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
StorageName = Annotated[
    Text, matching(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*", "3 to 63 lower-case letters, digits and single inner dashes")
]


def _whole_days(value: timedelta) -> timedelta:
    if value % timedelta(days=1):
        raise Invalid("Storage counts a blob's age in whole days.", f"Write {value.days + 1}d.")
    return value


def is_private_range(cidr: str) -> bool:
    return any(IPv4Network(cidr).subnet_of(IPv4Network(private)) for private in _PRIVATE_RANGES)


def _public_ranges(ranges: tuple[str, ...]) -> tuple[str, ...]:
    for cidr in ranges:
        if is_private_range(cidr):
            fix = "Remove it. Machines inside the network come through the private endpoint."
            raise Invalid(f"Storage's firewall takes only public addresses, and {cidr} is private.", fix)
    return ranges


class ContainerSpec(Model):
    """A blob container. It is private, so only those who have a role on it can use it."""

    readers: dict[Name, PrincipalSpec] = {}
    """These people and identities may list and download the container's blobs. The name of each entry is yours to
    choose."""
    writers: dict[Name, PrincipalSpec] = {}
    """These people and identities may also upload, replace and delete blobs."""
    delete_after: Annotated[Duration, AfterValidator(_whole_days), between("1d", "99999d")] | None = None
    """Storage deletes each blob this many whole days after it was last written, as in `30d`. That includes the blobs
    that are already there. By default blobs are kept."""


class ShareSpec(Model):
    """An Azure Files share, which nodes can mount."""

    protocol: Annotated[Literal["nfs", "smb"], any_case("nfs", "smb")] = "nfs"
    """Nodes mount the share by this protocol. An NFS share lives in a premium storage account that only the stack's
    subnets can reach. Windows needs SMB."""
    size_gib: Annotated[Integer, Field(ge=1, le=102_400)] = 100
    """The share holds this many GiB. An NFS share has at least 100 GiB, and is billed by this size however much of it
    is used."""

    @model_validator(mode="after")
    def _is_large_enough(self) -> Self:
        if self.protocol == "nfs" and self.size_gib < _SMALLEST_PREMIUM_SHARE_GIB:
            raise Invalid("A premium share has at least 100 GiB.", "Raise it.", at=("sizeGiB",))
        return self


class StorageSpec(Model):
    """The stack's blob containers and file shares, and the storage accounts that hold them."""

    existing: StorageAccountId | None = None
    """The stack uses the storage account with this resource id, and does not create one. The containers and shares
    named here must already be in it."""
    protect: bool = True
    """Pulumi refuses to delete a storage account, container or share. To delete one, first set this to false and run
    `pulumi up`."""
    containers: dict[StorageName, ContainerSpec] = {}
    """These are the blob containers, by name. A blob container holds files in Azure Blob Storage, and has nothing to do
    with Docker. For one without settings, write `NAME: {}`."""
    shares: dict[StorageName, ShareSpec] = {}
    """These are the Azure Files shares, by name. A share is a network file system that nodes can mount."""
    allow_keys: bool = False
    """An SMB share needs this, because Batch mounts one only with a storage account key. The SMB shares get an account
    of their own, so that key opens nothing else."""
    active_key: Annotated[Literal["key1", "key2"], any_case("key1", "key2")] = "key1"
    """Nodes mount the SMB shares with this one of the account's two keys. A change rolls the pools that mount one,
    after which the other key can be regenerated."""
    public_access: bool = True
    """If this is false, the containers can be reached only through the `blob` private endpoint. So can the account that
    local files are uploaded to, unless the stack has `applications`."""
    allow_uploads_from: Annotated[
        Addresses, Field(max_length=_MOST_UPLOAD_ADDRESSES), AfterValidator(_public_ranges)
    ] = ()
    """With `publicAccess: false`, these public addresses or ranges may still upload local files. By default they are
    those of `account.allowFrom`. It does not open the containers."""
    encryption_key: EncryptionKey | None = None
    """The containers and shares are encrypted with [this key of yours](security.md#your-own-encryption-keys), given by
    its resource id or its URL in Key Vault."""
    identity: IdentityId | None = None
    """The storage accounts reach `encryptionKey` as the managed identity with this resource id. By default the stack
    makes one."""
    diagnostics: DiagnosticsSpec | None = None
    """This sends the containers' access logs to Log Analytics."""
    overrides: FreeForm = {}
    """This sets what batchyard has no key for. It is a JSON merge patch over the inputs of the azure-native
    `StorageAccount` that holds the containers."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.existing:
            self.forbid(["public_access", "diagnostics", "overrides"], "on an existing account")
            self.forbid(["encryption_key"], "on an existing account")
        if not self.encryption_key:
            self.forbid(["identity"], "without encryptionKey")
        if self.public_access:
            self.forbid(["allow_uploads_from"], "without `publicAccess: false`")
        self._require_room_for_lifecycle_rules()
        if not any(share.protocol == "smb" for share in self.shares.values()):
            self.forbid(["active_key"], "without an SMB share")
        for name, share in self.shares.items():
            if share.protocol == "smb" and not self.allow_keys:
                message = "Batch mounts an SMB share only by account key, which gives full access to every SMB share."
                fix = "Set storage.allowKeys to true, or use nfs."
                raise Invalid(message, fix, at=("shares", name, "protocol"), rule="needs-key")
        return self

    def _require_room_for_lifecycle_rules(self) -> None:
        """Raises if the account's lifecycle policy cannot take a rule for each container with `deleteAfter`."""
        keys = [("containers", name, "deleteAfter") for name, each in self.containers.items() if each.delete_after]
        if keys and self.existing:
            message = "An account has one lifecycle policy, and this would replace that of the existing account."
            fix = "Remove it, and ask the account's owner to add a rule to their policy."
            raise Invalid(message, fix, at=keys[0], rule="conflicting-keys")
        if len(keys) > _MOST_LIFECYCLE_RULES:
            message = f"At most {_MOST_LIFECYCLE_RULES} containers of an account can have a lifecycle rule."
            raise Invalid(message, "Remove it from some.", at=keys[_MOST_LIFECYCLE_RULES])
