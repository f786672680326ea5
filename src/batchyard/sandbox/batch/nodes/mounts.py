"""A node mounts blob containers, SMB shares and NFS exports. In the sandbox each of them is a directory of the host."""

import re
from pathlib import Path
from urllib.parse import parse_qsl

from batchyard.sandbox.batch.blobfuse import Blobfuse, RefusedOption
from batchyard.sandbox.batch.machine.blob_view import BlobView
from batchyard.sandbox.batch.machine.machine import Machine, Mount
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.nodes.unusable import Unusable
from batchyard.sandbox.readings.nodes import BLOB_CACHE_AFTER_REBOOT, BLOBFUSE_VERSION, SECOND_BLOB_MOUNT
from batchyard.sandbox.storage import account_keys, identity_may_use
from batchyard.sandbox.storage.access import LIST, READ, node_may
from batchyard.sandbox.storage.addresses import BlobAddress
from batchyard.sandbox.world import Json, World

_BLOB = "azureBlobFileSystemConfiguration"
_SMB = "azureFileShareConfiguration"
_NFS = "nfsMountConfiguration"
_AZURE_NFS_SOURCE = re.compile(r"(?P<account>\w+)\.file\.[\w.]+:/(?P=account)/(?P<share>[\w-]+)")


def mounts_of(world: World, pool: PoolSettings, machine: Machine) -> list[Mount]:
    """Returns a node's mounts, or raises `Unusable` for the first that would fail on Azure."""
    is_ubuntu_24 = pool.machine_config["nodeAgentSkuId"].startswith("batch.node.ubuntu 24.04")
    takes_only_one_container = is_ubuntu_24 and world.reading(SECOND_BLOB_MOUNT) == "fails"
    mounts = []
    has_container = False
    for configuration in pool.config.get("mountConfiguration", []):
        ((kind, settings),) = configuration.items()
        directory = _source_directory(world, pool, kind, settings)
        if kind != _BLOB:
            mounts.append(_share_mount(world, kind, settings, directory))
        elif has_container and takes_only_one_container:
            raise _mount_error(settings)
        else:
            mounts.append(_blob_mount(world, machine, settings, directory))
            has_container = True
    return mounts


def _mount_error(settings: Json, **details: str) -> Unusable:
    message = "An error was encountered while configuring specified mount(s)"
    return Unusable("MountConfigurationError", message, MountConfigurationPath=settings["relativeMountPath"], **details)


def _share_mount(world: World, kind: str, settings: Json, directory: Path) -> Mount:
    options = (settings.get("mountOptions") or "").replace(",", " ").split()
    # An SMB share is for root alone unless its options open it. NFS has no such option.
    is_open_to_all = kind == _NFS or "dir_mode=0777" in options
    return Mount(
        settings["relativeMountPath"],
        directory,
        read_only="ro" in options,
        root_only=not is_open_to_all,
        # On Azure a share may outlast its key until it next reconnects. The sandbox takes it away at once.
        is_lost=lambda: kind == _SMB and not _key_works(world, settings),
    )


def _blob_mount(world: World, machine: Machine, settings: Json, container: Path) -> Mount:
    name = settings["relativeMountPath"]
    blobfuse = _start_blobfuse(world, machine, settings)
    view = None
    directory = container
    # A view imitates blobfuse's cache. It is not needed without caching, or while the sandbox only pretends to run
    # commands.
    if world.faults.execute and not blobfuse.caching.is_off:
        view = BlobView(container, machine.disk.locate(Path("var/cache/blobfuse", name)), blobfuse.caching)
        directory = view.directory
    return Mount(name, directory, read_only=blobfuse.is_read_only, root_only=not blobfuse.is_open_to_all, view=view)


def _start_blobfuse(world: World, machine: Machine, settings: Json) -> Blobfuse:
    is_old = world.reading(BLOBFUSE_VERSION) == "old"
    try:
        blobfuse = Blobfuse.started_with(settings.get("blobfuseOptions") or "", is_old=is_old)
    except RefusedOption as refusal:
        release = "2.3, by the reading blobfuseVersion: old" if is_old else "2.5"
        raise _mount_error(settings, Message=f"{refusal} (the sandbox acts as blobfuse {release})") from None
    cache_has_files = machine.has_used_mounts and world.reading(BLOB_CACHE_AFTER_REBOOT) == "kept"
    if cache_has_files and blobfuse.needs_empty_cache_folder:
        raise _mount_error(settings, Message="config error in file_cache [temp directory not empty]")
    return blobfuse


def _source_directory(world: World, pool: PoolSettings, kind: str, settings: Json) -> Path:
    """Returns the directory that stands for the container, share or export, if the node may mount it."""
    if kind == _BLOB:
        directory = _container_directory(world, settings)
    elif kind == _SMB:
        directory = _smb_directory(world, settings)
    else:
        # This is an NFS export, or a share of an SMB server that is given by its address (`cifsMountConfiguration`).
        directory = _export_directory(world, pool, settings["source"])
    if directory is None:
        raise _mount_error(settings)
    # A Windows node can mount nothing but an Azure file share over SMB.
    if pool.is_windows and kind != _SMB:
        raise _mount_error(settings)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _container_directory(world: World, settings: Json) -> Path | None:
    account = settings["accountName"]
    container = settings["containerName"]
    if "identityReference" in settings:
        # Batch documents that blobfuse needs the right to write, with no exception for a read-only mount.
        has_access = identity_may_use(world, settings["identityReference"], "blobs/write", account, container)
    elif "sasKey" in settings:
        address = BlobAddress(account, container, query=dict(parse_qsl(settings["sasKey"].removeprefix("?"))))
        has_access = node_may(world, None, LIST, address) and node_may(world, None, READ, address)
    else:
        has_access = _key_works(world, settings)
    if has_access and world.has_container(account, container):
        return world.storage_directory(account, container)
    return None


def _smb_directory(world: World, settings: Json) -> Path | None:
    account = settings["accountName"]
    share = settings["azureFileUrl"].rpartition("/")[2]
    if _key_works(world, settings) and world.has_share(account, share):
        return world.storage_directory(account, share)
    return None


def _export_directory(world: World, pool: PoolSettings, source: str) -> Path | None:
    """Returns the directory behind a server's export or share, or None if the node cannot mount it.

    Any source but an NFS share of Azure Files is taken to exist and to let the node in.
    """
    azure_source = _AZURE_NFS_SOURCE.fullmatch(source)
    if azure_source is None:
        return world.storage_directory("servers", re.sub(r"\W+", "-", source).strip("-"))
    account = azure_source["account"]
    share = azure_source["share"]
    if _nfs_admits(world, pool, account) and world.has_share(account, share):
        return world.storage_directory(account, share)
    return None


def _key_works(world: World, settings: Json) -> bool:
    """Tells whether a mount's storage key is accepted. Any key works for a storage account from outside the sandbox."""
    account = world.storage_account(settings["accountName"])
    if account is None:
        return True
    if not account.inputs.get("allowSharedKeyAccess", True):
        return False
    return settings.get("accountKey") in account_keys(world, settings["accountName"]).values()


def _nfs_admits(world: World, pool: PoolSettings, account_name: str) -> bool:
    """Tells whether a storage account lets a pool's nodes mount over NFS.

    NFS has no sign-in. Azure Files admits a node by its network, and only if the account does not require TLS.
    """
    account = world.storage_account(account_name)
    if account is None:
        return True
    rules = account.inputs.get("networkRuleSet", {}).get("virtualNetworkRules", [])
    admitted_subnets = [rule["virtualNetworkResourceId"] for rule in rules]
    is_subnet_admitted = pool.network_config.get("subnetId") in admitted_subnets
    is_reachable = is_subnet_admitted or world.has_private_endpoint(account.id, "file")
    return is_reachable and account.inputs.get("enableHttpsTrafficOnly") is False
