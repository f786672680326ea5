"""Works out what a container runs, as whom and where, from its image, its task and its options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from batchyard.sandbox.batch.containers.run_options import InvalidSettings, RunOptions, Volume
from batchyard.sandbox.images.image import Image
from batchyard.sandbox.images.layers import path_within

_DOCKERS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ROOT_UID = 0
# These are positions in a line of /etc/passwd, `NAME:PASSWORD:UID:GID:…`. A line of /etc/group has its gid third.
_NAME_FIELD = 0
_NUMBER_FIELD = 2
_USERS_GID_FIELD = 3


@dataclass(frozen=True)
class TaskSettings:
    """The settings with which Batch makes a task's container. The task's `RunOptions` override them."""

    command: Sequence[str]
    env: Mapping[str, str]
    uid: int
    """The uid of the task's user, who takes the place of the one that the image names."""
    workdir: str | None
    """The working directory. Without one, the container starts in the image's own."""
    batch_root: str
    """The node's folder of Batch's files, which is mounted at the same path in the container."""


@dataclass(frozen=True)
class Container:
    """All that it takes to start one container."""

    image: Image
    argv: tuple[str, ...]
    env: Mapping[str, str]
    uid: int
    gid: int
    workdir: str
    hostname: str | None
    has_network: bool
    volumes: tuple[Volume, ...]
    """The volumes in the order of mounting, so that each comes after any that it lies in."""
    writable_folders: tuple[str, ...]
    """The container's user may write to these folders of the image, and to no others."""

    @property
    def is_root(self) -> bool:
        return self.uid == ROOT_UID


def plan_container(image: Image, task: TaskSettings, options: RunOptions) -> Container:
    uid, gid = _user_and_group(image, options.user or f"{task.uid}:{task.uid}")
    volumes = [Volume(task.batch_root, task.batch_root), *options.volumes]
    return Container(
        image=image,
        argv=_argv(image, task.command, options.entrypoint),
        env=_environment(image, task, options.env),
        uid=uid,
        gid=gid,
        workdir=options.workdir or task.workdir or image.workdir,
        hostname=options.hostname,
        has_network=options.has_network,
        volumes=tuple(sorted(volumes, key=lambda volume: volume.target.rstrip("/").count("/"))),
        writable_folders=() if options.is_read_only else _writable_folders(image, uid),
    )


def _argv(image: Image, command: Sequence[str], entrypoint: str | None) -> tuple[str, ...]:
    """Returns the program and the arguments that a container runs.

    The command becomes the entrypoint's arguments. Replacing the entrypoint also drops the image's own command.

    :param entrypoint: The value of `--entrypoint`. None keeps the image's entrypoint, and an empty text removes it.
    """
    if entrypoint is None:
        argv = (*image.entrypoint, *(command or image.command))
    elif entrypoint:
        argv = (entrypoint, *command)
    else:
        argv = tuple(command)
    if not argv:
        raise InvalidSettings("No command specified: the task has none, and neither has its image.")
    return argv


def _environment(image: Image, task: TaskSettings, assignments: Sequence[str]) -> dict[str, str]:
    env = {"PATH": _DOCKERS_PATH, **image.env, **task.env}
    for assignment in assignments:
        name, has_value, value = assignment.partition("=")
        # For a bare `--env NAME`, Docker copies the variable from its caller. The sandbox ignores such an option.
        if has_value:
            env[name] = value
    return env


def _writable_folders(image: Image, uid: int) -> tuple[str, ...]:
    if uid == ROOT_UID:
        return ("/",)
    return (*image.open_folders, *image.owned_folders.get(uid, ()))


def _user_and_group(image: Image, text: str) -> tuple[int, int]:
    """Reads `USER` or `USER:GROUP`, each a number or a name that the image knows."""
    user, _, group = text.partition(":")
    account = _entry(image, "/etc/passwd", user)
    uid = _number(user, account, "passwd")
    if group:
        return uid, _number(group, _entry(image, "/etc/group", group), "group")
    if account:
        return uid, int(account[_USERS_GID_FIELD])
    # Docker puts a user whom the image does not know into root's group, which has root's number.
    return uid, ROOT_UID


def _number(name: str, entry: list[str] | None, file: str) -> int:
    """Returns the id of a user or group. A number needs no `entry` in the image's passwd or group file."""
    if name.isdecimal():
        return int(name)
    if entry is None:
        raise InvalidSettings(f"Unable to find {name}: no matching entries in the image's {file} file.")
    return int(entry[_NUMBER_FIELD])


def _entry(image: Image, path: str, name: str) -> list[str] | None:
    """Returns the fields of the line with this name or number, in the image's passwd or group file at `path`."""
    file = path_within(image.files, path)
    if not file.is_file():
        return None
    for line in file.read_text(encoding="utf-8", errors="replace").splitlines():
        fields = line.split(":")
        if len(fields) > _USERS_GID_FIELD and name in (fields[_NAME_FIELD], fields[_NUMBER_FIELD]):
            return fields
    return None
