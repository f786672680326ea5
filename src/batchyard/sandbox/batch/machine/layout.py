"""A machine's directory is laid out like the file system of a Linux node, with the host's programs lent to it."""

from pathlib import Path

from batchyard.sandbox.batch.machine.disk import Disk
from batchyard.sandbox.tools import NODE_PROGRAMS

BATCH_ROOT = "mnt/batch/tasks"
# These five are the mount points for what a node needs to run containers and Apptainer's images.
APPTAINER_FOLDER = "var/lib/sandbox/apptainer"
BUBBLEWRAP_FOLDER = "var/lib/sandbox/bubblewrap"
CONTAINER_FOLDER = "var/lib/sandbox/container"
IMAGES_FOLDER = "var/lib/sandbox/images"
IMAGE_LINKS_FOLDER = "var/lib/sandbox/image-links"
_SANDBOX_FOLDERS = (APPTAINER_FOLDER, BUBBLEWRAP_FOLDER, CONTAINER_FOLDER, IMAGES_FOLDER, IMAGE_LINKS_FOLDER)
SERVICES_FOLDER = "run/sandbox-services"
"""A node's `systemd-run` leaves a file here for each service that the sandbox is to start."""
UV_FILE = "var/lib/sandbox/uv"
"""The host's uv is mounted here."""
_BATCH_FOLDERS = ("applications", "fsmounts", "shared", "startup", "volatile", "workitems")
_SYSTEM_FOLDERS = ("dev", "proc", "etc/ssl", "opt", "root", "run", "var/lib", "var/log", "local/bin", "sys/class/net")
_FOLDERS_OPEN_TO_ALL = ("tmp", "var/tmp", "home/_azbatch")
_HOST_PROGRAMS = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
_HOST_SETTINGS = ("alternatives", "ld.so.cache", "localtime", "openmpi", "os-release", "ssl/certs")
_PRETENDED_PROGRAMS = ("apt-get", "dnf", "tdnf", "mkfs.ext4", "mount", "module")
"""The programs that only print a line on a node. They need a network, a real disk, or Azure's own images."""
_SCRIPTS_BY_PROGRAM = {"apptainer": "apptainer.sh", "systemctl": "systemd.sh", "systemd-run": "systemd.sh"}
"""The programs that a script beside this module stands in for."""
_USERS = "root:x:0:0::/root:/bin/bash\n_azbatch:x:1000:1000::/home/_azbatch:/bin/bash\n"
_GROUPS = "root:x:0:\n_azbatchgrp:x:1000:\n"


def host_paths() -> list[Path]:
    """Returns the folders and files of the host that a node sees, read-only and in the same place."""
    programs = [Path("/", name) for name in _HOST_PROGRAMS]
    settings = [Path("/etc", name) for name in _HOST_SETTINGS]
    return [path for path in (*programs, *settings, NODE_PROGRAMS) if path.exists()]


def lay_out(disk: Disk, address: str) -> None:
    """Creates a node's folders and system files. It runs at every boot, and leaves other files as they are."""
    _write_stand_in_programs(disk)
    _make_folders(disk)
    disk.write("etc/passwd", _USERS)
    disk.write("etc/group", _GROUPS)
    host_name = disk.root.name
    disk.write("etc/hosts", f"127.0.0.1 localhost\n{address} {host_name}\n")
    disk.place_for_file("etc/resolv.conf").touch()
    _make_mount_points_for_host_paths(disk)


def link_uv(disk: Disk, program: str) -> None:
    """Puts uv on a node's search path. A real node downloads it, which one without a network cannot.

    :param program: The path at which the node's commands find the real program.
    """
    # The real program is mounted over this empty file.
    disk.place_for_file(UV_FILE).touch()
    link = disk.make_folder("local/sbin") / "uv"
    link.unlink(missing_ok=True)
    link.symlink_to(program)


def _write_stand_in_programs(disk: Disk) -> None:
    # A node sees the folder `local` as /usr/local, which comes first on its search path.
    folder = Path("local/sbin")
    for program in _PRETENDED_PROGRAMS:
        script = f'#!/bin/sh\necho "sandbox: not really run: {program} $*"\n'
        disk.write(folder / program, script, 0o755)
    for program, source in _SCRIPTS_BY_PROGRAM.items():
        script = Path(__file__).with_name(source).read_text(encoding="utf-8")
        disk.write(folder / program, script, 0o755)


def _make_folders(disk: Disk) -> None:
    for name in _BATCH_FOLDERS:
        disk.make_folder(f"{BATCH_ROOT}/{name}")
    for name in (*_SYSTEM_FOLDERS, *_SANDBOX_FOLDERS):
        disk.make_folder(name)
    for name in _FOLDERS_OPEN_TO_ALL:
        disk.make_folder(name).chmod(0o1777)
    link = disk.locate("var") / "run"
    if not link.is_symlink():
        link.symlink_to("../run")


def _make_mount_points_for_host_paths(disk: Disk) -> None:
    """Creates the places at which the host's programs are mounted.

    bubblewrap cannot create these itself when the root is read-only, as it is for all users but an admin.
    """
    for source in host_paths():
        mount_point = source.relative_to("/")
        if source.is_dir():
            disk.make_folder(mount_point)
        else:
            disk.place_for_file(mount_point).touch()
