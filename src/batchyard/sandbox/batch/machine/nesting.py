"""A container is started in three steps, each inside the one before.

1. `with_writable_image` mounts the image under a layer that takes the container's changes, and is lost with it.
2. The machine's bubblewrap starts as for any command, so that a volume's source is found as the node sees it.
3. A second bubblewrap, with `container_options`, makes the image the root.
"""

from collections.abc import Iterator
from pathlib import Path

from batchyard.sandbox.batch.containers.container import Container
from batchyard.sandbox.batch.machine.layout import BUBBLEWRAP_FOLDER, CONTAINER_FOLDER

_ROOT = f"/{CONTAINER_FOLDER}/root"
_MOUNT_IMAGE = Path(__file__).with_name("mount_image.sh").read_text()


def with_writable_image(machine_directory: Path, container: Container) -> list[str]:
    """Returns the words to put before the machine's bubblewrap, which mount the image under a writable layer."""
    script = [
        "/bin/sh",
        "-c",
        _MOUNT_IMAGE,
        "sh",  # This is the script's $0.
        str(machine_directory / CONTAINER_FOLDER),
        str(container.image.files),
    ]
    return ["unshare", "--user", "--map-root-user", "--mount", *script]


def machine_options(machine_directory: Path, bubblewrap: str) -> list[str]:
    """Returns the options that the machine's own bubblewrap needs in order to hold a container.

    They mount the image, and the inner bubblewrap. For that, the whole installation around its `bin` folder is mounted,
    since a bubblewrap from conda has its libraries there.
    """
    installation = Path(bubblewrap).resolve().parent.parent
    return [
        *("--bind", f"{machine_directory}{_ROOT}", _ROOT),
        *("--ro-bind", str(installation), f"/{BUBBLEWRAP_FOLDER}"),
    ]


def inner_bubblewrap(bubblewrap: str) -> str:
    """Returns the path at which the machine finds bubblewrap."""
    program = Path(bubblewrap).resolve()
    return f"/{BUBBLEWRAP_FOLDER}/{program.parent.name}/{program.name}"


def container_options(container: Container, hostname: str) -> Iterator[str]:
    """Yields the options of the inner bubblewrap, which is the container.

    `hostname` is used unless the container has its own. The container shares the machine's list of processes, since a
    second /proc cannot be mounted inside the first.
    """
    yield from ("--unshare-user", "--uid", str(container.uid), "--gid", str(container.gid), "--cap-drop", "ALL")
    yield from ("--unshare-uts", "--hostname", container.hostname or hostname)
    if not container.has_network:
        yield "--unshare-net"
    yield from _file_system_options(container)
    yield "--clearenv"
    for name, value in {"HOSTNAME": container.hostname or hostname, **container.env}.items():
        yield from ("--setenv", name, value)
    yield from ("--chdir", container.workdir)


def _file_system_options(container: Container) -> Iterator[str]:
    """Yields the options that lay out a container's file system.

    The root and each tmpfs stay writable until the end, so that missing mount points can be made in them.
    """
    yield from ("--bind", _ROOT, "/")
    for folder in container.writable_folders:
        if folder != "/":
            yield from ("--bind", _ROOT + folder, folder)
    yield from ("--bind", "/proc", "/proc", "--dev", "/dev", "--ro-bind", "/etc/hosts", "/etc/hosts")
    for volume in container.volumes:
        if volume.source is None:
            yield from ("--tmpfs", volume.target)
        elif volume.is_read_only:
            yield from ("--ro-bind", volume.source, volume.target)
        else:
            yield from ("--bind", volume.source, volume.target)
    yield from ("--dir", container.workdir)
    for volume in container.volumes:
        if volume.source is None and volume.is_read_only:
            yield from ("--remount-ro", volume.target)
    if "/" not in container.writable_folders:
        yield from ("--remount-ro", "/")
