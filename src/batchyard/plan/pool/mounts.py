"""A pool's mounts, as Azure Resource Manager takes them."""

from batchyard.plan.late import SHARE_KEYS, Joined, Late, with_stand_ins
from batchyard.plan.pool.blobfuse import blobfuse_options
from batchyard.plan.stack_context import BY_IDENTITY, StackContext
from batchyard.plan.wire import Body, compact
from batchyard.spec.mounts import MountSpec

# Azure Files serves NFS 4.1 with `sec=sys` only. `nconnect` spreads the traffic over several connections.
AZURE_FILES_NFS = "vers=4,minorversion=1,sec=sys,nconnect=4"
# Linux shows the files of an SMB share as root's, so tasks could not write to it without these modes.
_OPEN_TO_TASKS = "dir_mode=0777,file_mode=0777"
# `serverino` takes inode numbers from the server, and `mfsymlinks` lets the share hold symbolic links.
_AZURE_FILES_SMB = f"vers=3.1.1,{_OPEN_TO_TASKS},serverino,mfsymlinks"


def protocol_of(mount: MountSpec, stack_context: StackContext) -> str:
    """Returns `blobfuse`, `nfs`, `smb` or `cifs`. `smb` is for a share of Azure Files, and `cifs` for other servers."""
    if mount.share and mount.account:
        # A share in an account that the mount names is always mounted by SMB. Only `storage.shares` gives a protocol.
        return "smb"
    if mount.share:
        return stack_context.storage.shares[mount.share].protocol
    if mount.container:
        return "blobfuse"
    if mount.nfs:
        return "nfs"
    return "cifs"


def mount_body(name: str, mount: MountSpec, stack_context: StackContext) -> Body:
    protocol = protocol_of(mount, stack_context)
    path = {"relativeMountPath": mount.drive or name}
    if protocol == "blobfuse":
        return {"azureBlobFileSystemConfiguration": path | _blob_container(mount, stack_context)}
    if mount.nfs:
        return {"nfsMountConfiguration": path | _nfs_server(mount)}
    if mount.cifs:
        return {"cifsMountConfiguration": path | _smb_server(mount)}
    # What is left is a share of Azure Files.
    if protocol == "nfs":
        return {"nfsMountConfiguration": path | _nfs_share(mount, stack_context)}
    return {"azureFileShareConfiguration": path | _smb_share(mount, stack_context)}


def _blob_container(mount: MountSpec, stack_context: StackContext) -> Body:
    credential = compact(with_stand_ins({"accountKey": mount.key, "sasKey": mount.sas}))
    if not credential:
        credential = {"identityReference": BY_IDENTITY}
    return {
        "accountName": stack_context.storage_account(mount.account),
        "containerName": mount.container,
        **credential,
        "blobfuseOptions": blobfuse_options(mount),
    }


def _nfs_server(mount: MountSpec) -> Body:
    return compact({"source": mount.nfs, "mountOptions": _linux_options(mount)})


def _smb_server(mount: MountSpec) -> Body:
    return {
        "source": mount.cifs,
        "userName": mount.username,
        "password": with_stand_ins(mount.password),
        "mountOptions": _linux_options(mount, _OPEN_TO_TASKS),
    }


def _nfs_share(mount: MountSpec, stack_context: StackContext) -> Body:
    account = _share_account(mount, "nfs", stack_context)
    source = Joined(account, f".file.{stack_context.cloud.storage_suffix}:/", account, f"/{mount.share}")
    return {"source": source, "mountOptions": _linux_options(mount, AZURE_FILES_NFS)}


def _smb_share(mount: MountSpec, stack_context: StackContext) -> Body:
    account = _share_account(mount, "smb", stack_context)
    is_on_windows = bool(mount.drive)
    return compact(
        {
            "accountName": account,
            "azureFileUrl": Joined("https://", account, f".file.{stack_context.cloud.storage_suffix}/{mount.share}"),
            "accountKey": with_stand_ins(mount.key) or SHARE_KEYS[stack_context.storage.active_key],
            "mountOptions": mount.options if is_on_windows else _linux_options(mount, _AZURE_FILES_SMB),
        }
    )


def _share_account(mount: MountSpec, protocol: str, stack_context: StackContext) -> str | Late:
    """Returns the name of the share's storage account. A stack that makes its own has one for each protocol."""
    if mount.account or stack_context.storage.existing:
        return stack_context.storage_account(mount.account)
    return Late("shareAccount", protocol)


def _linux_options(mount: MountSpec, *defaults: str) -> str | None:
    """Returns the arguments that Batch adds to `mount`: batchyard's options, and then the user's."""
    options = list(defaults)
    if mount.read_only:
        options.append("ro")
    arguments = []
    if options:
        arguments.append(f"-o {','.join(options)}")
    if mount.options:
        arguments.append(mount.options)
    return " ".join(arguments) or None
