"""A pool's mounts. Each names its storage account by id, so that the stack neither makes nor deletes any storage.

`to_text("mounts")` returns a property's value, and reports that it went to the config's key `mounts`. `changed` reports
a note instead, and the later of the two reports is the one that stays.
"""

import re

from batchyard.importers.config import Config, present, slug, unique
from batchyard.importers.pools.draft import Twin
from batchyard.importers.pools.inventory import STORAGE_ACCOUNTS
from batchyard.importers.pools.source import Node

_SCHEME_AND_HOST = re.compile(r"^\w+://[^/]*")
_SMB_OPTIONS_NOTE = "batchyard puts options before these, which open the files to every task."


def add_mounts(twin: Twin) -> None:
    # Each takes the mount's new name, after which it names the mount's secret, if there is one.
    converters = {
        "azureBlobFileSystemConfiguration": _blob_container,
        "azureFileShareConfiguration": _file_share,
        "nfsMountConfiguration": _nfs_server,
        "cifsMountConfiguration": _smb_server,
    }
    mounts: Config = {}
    for mount in twin.pool["mountConfiguration"].items:
        for kind, convert in converters.items():
            source = mount[kind]
            if not source:
                continue
            if twin.is_windows and convert is not _file_share:
                twin.leave_out(source, "On Windows, Batch mounts only the shares of Azure Files.")
                continue
            path = source["relativeMountPath"]
            name = unique(slug(path.to_text("mounts")), mounts)
            mounts[name] = convert(twin, source, name)
            if twin.is_windows:
                mounts[name]["drive"] = path.text
            elif name != path.text:
                twin.fill_in(path, f"A mount's name is its path, which is now {name}. Change the tasks that use it.")
    twin.config.update(present(mounts=mounts))


def _account_id(twin: Twin, source: Node) -> str:
    name = source["accountName"]
    return twin.id_of(STORAGE_ACCOUNTS, name.to_text("mounts"), name)


def _blob_container(twin: Twin, source: Node, name: str) -> Config:
    container = source["containerName"].to_text("mounts")
    entry: Config = {"container": container, "account": _account_id(twin, source)}
    if source["accountKey"]:
        entry["key"] = twin.secret(source["accountKey"], f"{name}-key")
    elif source["sasKey"]:
        entry["sas"] = twin.secret(source["sasKey"], f"{name}-sas")
    elif source["identityReference"]:
        twin.report_sign_in(source["identityReference"])
    else:
        note = "The old pool signs in with a key or token, which Azure does not show. The new one uses its identity."
        twin.ask(source, f"{note} If that cannot be given a role, set the mount's `key`.")

    options = source["blobfuseOptions"]
    options.changed("batchyard puts options before these, which let tasks in and let the mount survive a reboot.")
    # The old mount has blobfuse's default, which is to cache. Without `cache`, batchyard caches only read-only mounts.
    return {**entry, "cache": True, **present(options=options.text.strip())}


def _file_share(twin: Twin, source: Node, name: str) -> Config:
    url = source["azureFileUrl"]
    url_path = _SCHEME_AND_HOST.sub("", url.to_text("mounts")).strip("/")
    share, _, folder = url_path.partition("/")
    if folder:
        twin.fill_in(url, f"The whole share is mounted, and not its folder {folder}. Change the tasks that use it.")
    options = source["mountOptions"].to_text("mounts")
    if not twin.is_windows:
        source["mountOptions"].changed(_SMB_OPTIONS_NOTE)
    key = twin.secret(source["accountKey"], f"{name}-key")
    return present(share=share, account=_account_id(twin, source), key=key, options=options)


def _nfs_server(twin: Twin, source: Node, name: str) -> Config:
    return present(nfs=source["source"].to_text("mounts"), options=source["mountOptions"].to_text("mounts"))


def _smb_server(twin: Twin, source: Node, name: str) -> Config:
    source["mountOptions"].changed(_SMB_OPTIONS_NOTE)
    return present(
        cifs=source["source"].to_text("mounts"),
        username=source["userName"].to_text("mounts"),
        password=twin.secret(source["password"], f"{name}-password"),
        options=source["mountOptions"].text,
    )
