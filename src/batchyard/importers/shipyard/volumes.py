"""Converts Shipyard's shared volumes into a pool's mounts, and all its volumes into containers' bind options."""

import posixpath
import re
import shlex
from dataclasses import dataclass, field

from batchyard.importers.config import Commented, Config, present, slug, unique
from batchyard.importers.shipyard.accounts import container_name, container_reference, share_reference
from batchyard.importers.shipyard.draft import Draft, text_with_fill_ins
from batchyard.importers.shipyard.source import Node

SCRATCH = "auto-scratch"
"""The name of the share, and of its mount, that takes the place of Shipyard's `auto_scratch`."""
_SMALLEST_SHARE_GIB = 100
_LARGEST_SHARE_GIB = 102_400
_SHORTEST_SHARE_NAME = 3
_LONGEST_SHARE_NAME = 50
# Batch's own directories move with the image, and a bind mount's source cannot be a variable. So the start task links
# each shared volume into this fixed folder.
_LINK_FOLDER = "/opt/volumes"
_BATCH_DIRECTORY = re.compile(r"\$\{?AZ_BATCH_NODE_(SHARED|ROOT|MOUNTS)_DIR\b\}?")
# This says where each of those directories is, from the node's root directory.
_BATCH_FOLDERS = {"ROOT": ".", "SHARED": "shared", "MOUNTS": "fsmounts"}
_FREE_DRIVES = "ZYXWVUTSRQ"
"""A drive letter for each of the ten mounts that Batch allows. They repeat on a pool with more, which is invalid."""


@dataclass
class NodeSetup:
    """This collects the mounts and the start task's commands that a pool's volumes and tasks need."""

    is_windows: bool
    mounts: Config = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)

    def mount(self, name: str, mount: Config) -> str:
        """Adds the mount unless the pool has an equal one, and returns its path as the node's shell would write it."""
        key = self._key_of(mount)
        if key is None:
            key = unique(slug(name), self.mounts)
            drive = _FREE_DRIVES[len(self.mounts) % len(_FREE_DRIVES)] if self.is_windows else None
            self.mounts[key] = {**mount, **present(drive=drive)}
        if self.is_windows:
            return f"{self.mounts[key]['drive']}:"
        return f"$AZ_BATCH_NODE_MOUNTS_DIR/{key}"

    def _key_of(self, mount: Config) -> str | None:
        for key, other in self.mounts.items():
            without_drive = {name: value for name, value in other.items() if name != "drive"}
            if without_drive == mount:
                return key
        return None


def double_quoted(path: str) -> str:
    """Returns one shell word in which variables still work, as they did in Shipyard's paths, but commands do not."""
    return '"' + re.sub(r'["`\\]|\$\(', r"\\\g<0>", path) + '"'


def nfs_share(draft: Draft, name: str, gib: int = _SMALLEST_SHARE_GIB, comment: str = "") -> str:
    """Adds a share to the stack's storage unless it is there, and returns its name, which is one that Azure allows."""
    share = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[:_LONGEST_SHARE_NAME].rstrip("-")
    if len(share) < _SHORTEST_SHARE_NAME:
        share = f"{share}-share".lstrip("-")
    size = min(max(gib, _SMALLEST_SHARE_GIB), _LARGEST_SHARE_GIB)
    key = Commented(share, comment) if comment else share
    draft.section("storage", "shares").setdefault(key, {"sizeGiB": size})
    return share


def cluster_share(draft: Draft, name: str, source: Node) -> str:
    """Adds an NFS share in place of one of Shipyard's file servers, with the size of all that server's disks."""
    cluster = draft.remote_fs["storage_clusters"][name]
    # Either type of server becomes the same share. Reading the key makes the report say so, and not call it unused.
    cluster["file_server"]["type"].read()
    if not cluster:
        source.partly_kept(f"fs.yaml has no cluster {name}, so it becomes a new NFS share of the smallest size.")
    disk_count = sum(len(machine["disk_array"].texts) for machine in cluster["vm_disk_map"])
    disk_gib = draft.remote_fs["managed_disks"]["disk_size_gb"].number or 0
    comment = "CHANGED: In place of a file server. It starts empty, and is billed by this size."
    return nfs_share(draft, name, disk_count * disk_gib, comment)


def mount_volumes(draft: Draft, setup: NodeSetup, *, for_slurm: bool) -> None:
    """Mounts every shared volume on a pool, as Shipyard does.

    :param for_slurm: The pool belongs to a Slurm cluster, which mounts the file servers that it lists by itself.
    """
    for volume in draft.resources["volumes"]["shared_data_volumes"]:
        driver = volume["volume_driver"].text
        name = _folder_name(draft, volume)
        if for_slurm and driver == "storage_cluster" and draft.slurm["shared_data_volumes"][volume.name]:
            volume.changed("The Slurm cluster mounts it on every machine, at its `host_mount_path`.")
        elif setup.is_windows and driver != "azurefile":
            volume.unsupported("Windows nodes mount only SMB shares. Use an Azure Files share.")
        elif setup.is_windows:
            drive = setup.mount(name, _mount(draft, volume))
            volume["container_path"].unsupported(f"The share is the drive {drive} of the node. Use that in commands.")
        elif driver == "custom_linux_mount" and not _is_nfs(volume["fstab_entry"]):
            _link_volume(draft, volume, _mount_in_start_task(volume, name, setup), setup)
        else:
            _link_volume(draft, volume, setup.mount(name, _mount(draft, volume)), setup)


def _link_volume(draft: Draft, volume: Node, mount_path: str, setup: NodeSetup) -> None:
    """Has the start task link to a mounted volume from the path at which containers will look for it."""
    link = text_with_fill_ins(volume["container_path"]).rstrip("/")
    # A container sees Batch's directories by itself, so a link at a path in one of those needs no bind mount.
    # Any other volume is linked into `_LINK_FOLDER`, from where `_binding` binds it.
    if not _BATCH_DIRECTORY.match(link):
        link = _link_path(draft, volume)
    if _from_node_root(link) == _from_node_root(mount_path):
        return
    if not _can_be_link(draft, link):
        note = f"No link can replace Batch's own directory, or lie in a mount. Use {mount_path} in commands."
        volume["container_path"].unsupported(note)
        return
    command = f"ln -sfn {double_quoted(mount_path)} {double_quoted(link)}"
    parent = link.rpartition("/")[0]
    # Batch's own directories exist already.
    parent_exists = _BATCH_DIRECTORY.fullmatch(parent)
    if not parent_exists:
        command = f"mkdir -p {double_quoted(parent)} && {command}"
    setup.commands.append(command)


def _from_node_root(path: str) -> str:
    """Returns one spelling for all the ways to write a path in Batch's directories."""
    return posixpath.normpath(_BATCH_DIRECTORY.sub(lambda match: _BATCH_FOLDERS[match[1]], path))


def _can_be_link(draft: Draft, link: str) -> bool:
    """Tells whether the path is free. Given a folder that exists, `ln` would write the link into that folder."""
    path = _from_node_root(link)
    if path in _BATCH_FOLDERS.values():
        return False
    volumes = draft.resources["volumes"]["shared_data_volumes"]
    mount_folders = tuple(f"{_BATCH_FOLDERS['MOUNTS']}/{_folder_name(draft, volume)}/" for volume in volumes)
    return not f"{path}/".startswith(mount_folders)


def _link_path(draft: Draft, volume: Node) -> str:
    return f"{_LINK_FOLDER}/{_folder_name(draft, volume)}"


def _folder_name(draft: Draft, volume: Node) -> str:
    """Returns a valid name for a shared volume's mount and link, which no other shared volume has."""
    names: dict[str, str] = {}
    for other in draft.resources["volumes"]["shared_data_volumes"]:
        names[other.name] = unique(slug(other.name), names.values())
    return names[volume.name]


def _is_nfs(entry: Node) -> bool:
    """Tells whether an `fstab_entry` is an NFS export of the form `HOST:/PATH`, which Batch can mount by itself."""
    return entry["fs_vfstype"].text in ("nfs", "nfs4") and bool(re.fullmatch(r"[\w.-]+:/\S*", entry["fs_spec"].text))


def _mount(draft: Draft, volume: Node) -> Config:
    """Returns a shared volume as an entry of a pool's `mounts`."""
    driver = volume["volume_driver"]
    account_link = volume["storage_account_settings"]
    options_source = volume["mount_options"].read()
    options = _as_option_list(options_source.texts)
    if driver.text == "azureblob":
        mount = container_reference(draft, account_link, _storage_name(volume["azure_blob_container_name"]))
        # Each of blobfuse's options is a whole argument already.
        options = " ".join(options_source.texts)
    elif driver.text == "azurefile":
        mount = share_reference(draft, account_link, _storage_name(volume["azure_file_share_name"]))
    elif driver.text == "custom_linux_mount":
        mount = {"nfs": volume["fstab_entry"]["fs_spec"].text}
        options_source = volume["fstab_entry"]["fs_mntops"]
        options = f"-o {options_source.text}" if options_source.text else ""
    elif driver.text == "storage_cluster":
        mount = {"share": cluster_share(draft, volume.name, driver)}
        options = ""
        if options_source:
            options_source.partly_kept("An Azure Files share takes its own options.")
    else:
        # The only driver left is `glusterfs_on_compute`.
        driver.changed("An NFS share takes the place of GlusterFS on the nodes, and outlives them.")
        mount = {"share": nfs_share(draft, volume.name, comment="CHANGED: In place of GlusterFS on the nodes.")}
    if not re.fullmatch(r"[\w =,./:@+-]*", options):
        options_source.unsupported("These hold quotes or shell characters. Add plain ones to the mount's `options`.")
        options = ""
    return {**mount, **present(readOnly=_is_read_only(volume), options=options)}


def _as_option_list(options: list[str]) -> str:
    return f"-o {','.join(options)}" if options else ""


def _storage_name(source: Node) -> str:
    return container_name(source, text_with_fill_ins(source))


def _is_read_only(volume: Node) -> bool:
    return volume["bind_options"].text == "ro"


def _mount_in_start_task(volume: Node, name: str, setup: NodeSetup) -> str:
    """Mounts a file system that Batch cannot, such as Lustre, and returns its path."""
    entry = volume["fstab_entry"]
    if not entry:
        volume.fail("A custom_linux_mount needs an fstab_entry.", "Add it.")
    options = []
    if entry["fs_mntops"].text:
        options.append(entry["fs_mntops"].text)
    if _is_read_only(volume):
        options.append("ro")
    words = ["mount", "-t", entry["fs_vfstype"].text]
    if options:
        words += ["-o", ",".join(options)]
    words.append(entry["fs_spec"].text)
    entry.partly_kept("The start task mounts it. Install the file system's client there first.")

    path = f"$AZ_BATCH_NODE_MOUNTS_DIR/{name}"
    folder = double_quoted(path)
    setup.commands.append(f"mkdir -p {folder} && {{ mountpoint -q {folder} || {shlex.join(words)} {folder}; }}")
    return path


def bind_options(draft: Draft, owners: list[Node], flag: str, *, is_windows: bool) -> list[str]:
    """Returns a container's options for the volumes that a job and its task list. `flag` is Docker's or Apptainer's."""
    options = []
    for kind in ("data_volumes", "shared_data_volumes"):
        for owner in owners:
            for volume in _listed_volumes(draft, owner[kind], kind):
                binding = _binding(draft, volume, kind, in_docker=flag == "--volume", is_windows=is_windows)
                if binding is not None:
                    options.append(f"{flag}={binding}")
    return list(dict.fromkeys(options))


def _listed_volumes(draft: Draft, names: Node, kind: str) -> list[Node]:
    volumes = [draft.resources["volumes"][kind][name] for name in names.texts]
    missing = [volume.name for volume in volumes if not volume]
    if missing:
        names.unsupported(f"config.yaml has no volume {', '.join(missing)}. Declare it, and import again.")
    return [volume for volume in volumes if volume]


def _binding(draft: Draft, volume: Node, kind: str, *, in_docker: bool, is_windows: bool) -> str | None:
    """Returns `HOST_PATH:CONTAINER_PATH`, or None if the volume needs no bind mount or can have none.

    A data volume without a host path gives only `CONTAINER_PATH`, for which Docker makes an empty volume.
    """
    container_path = text_with_fill_ins(volume["container_path"])
    if volume["bind_options"].text not in ("", "ro", "rw"):
        volume["bind_options"].unsupported("Only ro carries over. Add others to the task's `containerOptions`.")
    if kind == "data_volumes":
        host_path = text_with_fill_ins(volume["host_path"])
    elif is_windows or _BATCH_DIRECTORY.match(container_path):
        return None
    else:
        host_path = _link_path(draft, volume)

    if "$" in container_path + host_path:
        volume.unsupported("A bind mount takes no variable. Containers see Batch's directories without one.")
        return None
    if host_path:
        mode = ":ro" if _is_read_only(volume) else ""
        return f"{host_path}:{container_path}{mode}"
    if not in_docker:
        volume.unsupported("Apptainer has no volumes of its own. Give a host_path, or use `--scratch`.")
        return None
    if _is_read_only(volume):
        volume["bind_options"].unsupported("A volume without a host_path starts empty, and is writable.")
    return container_path
