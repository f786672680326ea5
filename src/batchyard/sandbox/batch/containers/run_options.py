"""Reads a task's `containerRunOptions`, which Batch gives to `docker create`."""

import argparse
import functools
import shlex
from dataclasses import dataclass
from typing import NoReturn

_NAMED_VOLUMES = "/var/lib/docker/volumes"
_NETWORKS = ("host", "bridge", "default", "none")
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_FALSE = ("0", "f", "F", "false", "False", "FALSE")
_FLAGS_WITHOUT_EFFECT = ("--init", "--privileged", "--interactive", "-i")
_SETTINGS_WITHOUT_EFFECT = (
    "--cap-add",
    "--cap-drop",
    "--cpu-shares",
    "--cpus",
    "--ipc",
    "--label",
    "--memory",
    "--name",
    "--publish",
    "--shm-size",
    "--ulimit",
    "-c",
    "-l",
    "-m",
    "-p",
)


class InvalidSettings(Exception):
    """Docker would not make or start this container."""


class OptionNotModelled(Exception):
    """Docker may know this option, but the sandbox does not."""


@dataclass(frozen=True)
class Volume:
    """A folder or file that is mounted into a container."""

    source: str | None
    """This is a path on the node. Without one, the container gets an empty folder of its own."""
    target: str
    is_read_only: bool = False
    creates_source: bool = True
    """`--volume` makes a source folder that is missing, and `--mount type=bind` does not."""


@dataclass(frozen=True)
class RunOptions:
    """The parsed `containerRunOptions` of a task."""

    entrypoint: str | None
    env: tuple[str, ...]
    """The environment variables, each as `NAME=VALUE` or only a name."""
    user: str | None
    workdir: str | None
    hostname: str | None
    volumes: tuple[Volume, ...]
    has_network: bool
    is_read_only: bool
    without_effect: tuple[str, ...]
    """These options were given, and concern limits, privileges or names, which the sandbox does not have."""


class _Parser(argparse.ArgumentParser):
    """A parser that raises for a mistake, where argparse's own would end the process."""

    def error(self, message: str) -> NoReturn:
        raise InvalidSettings(f"containerRunOptions: {message}")


@functools.cache
def _parser() -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    for names in (["--entrypoint"], ["--user", "-u"], ["--workdir", "-w"], ["--hostname", "-h"], ["--gpus"]):
        parser.add_argument(*names)
    for names in (["--env", "-e"], ["--volume", "-v"], ["--mount"], ["--tmpfs"]):
        parser.add_argument(*names, action="append", default=[])
    parser.add_argument("--network", "--net", default="default")
    # Nothing reads --rm, since the sandbox discards every container when it ends.
    _add_flag(parser, "--rm", dest="rm")
    _add_flag(parser, "--read-only", dest="read_only")
    # Each of these is stored under its own spelling, dashes and all, so that `without_effect` can name it as typed.
    for name in _FLAGS_WITHOUT_EFFECT:
        _add_flag(parser, name, dest=name)
    for name in _SETTINGS_WITHOUT_EFFECT:
        parser.add_argument(name, dest=name)
    return parser


def _add_flag(parser: _Parser, name: str, dest: str) -> None:
    """Adds a flag that stands alone, or has a value as in `--rm=false`.

    Docker never takes the next word for that value, as argparse would. So each value is added as a spelling of its own.
    """
    parser.add_argument(name, *(f"{name}={value}" for value in _TRUE), dest=dest, action="store_true")
    parser.add_argument(*(f"{name}={value}" for value in _FALSE), dest=dest, action="store_false", default=False)


def parse_run_options(text: str) -> RunOptions:
    """Raises `InvalidSettings` for what Docker would refuse, and `OptionNotModelled` for what the sandbox lacks."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InvalidSettings(f"containerRunOptions: {error}") from None
    given, others = _parser().parse_known_args(words)
    if others and others[0].startswith("-"):
        raise OptionNotModelled(others[0].partition("=")[0])
    if others:
        raise InvalidSettings(f"containerRunOptions: {others[0]} is no option, and belongs to none.")
    if given.gpus:
        raise InvalidSettings("containerRunOptions: Batch passes a node's GPUs in by itself, and refuses --gpus.")
    if given.network not in _NETWORKS:
        raise OptionNotModelled(f"--network={given.network}")

    volumes = [_volume(text) for text in given.volume]
    volumes += [_mount(text) for text in given.mount]
    volumes += [_tmpfs(text) for text in given.tmpfs]
    _require_distinct_absolute_targets(volumes)
    if given.workdir and not given.workdir.startswith("/"):
        raise InvalidSettings(f"The working directory {given.workdir} is not an absolute path.")
    return RunOptions(
        entrypoint=given.entrypoint,
        env=tuple(given.env),
        user=given.user,
        workdir=given.workdir,
        hostname=given.hostname,
        volumes=tuple(volumes),
        has_network=given.network != "none",
        is_read_only=given.read_only,
        without_effect=tuple(name for name in _FLAGS_WITHOUT_EFFECT + _SETTINGS_WITHOUT_EFFECT if vars(given)[name]),
    )


def _volume(text: str) -> Volume:
    """Reads `TARGET`, `SOURCE:TARGET` or `SOURCE:TARGET:MODES`."""
    parts = text.split(":")
    if len(parts) == 1:
        return Volume(None, text)
    if len(parts) > 3:
        raise InvalidSettings(f"The volume {text} has too many colons.")
    modes = parts[2].split(",") if len(parts) == 3 else []
    return Volume(_source_path(parts[0]), parts[1], is_read_only="ro" in modes)


def _tmpfs(text: str) -> Volume:
    """Reads `TARGET` or `TARGET:OPTIONS`. Of `ro` and `rw`, the last one counts."""
    target, _, options = text.partition(":")
    modes = [option for option in options.split(",") if option in ("ro", "rw")]
    return Volume(None, target, is_read_only=modes[-1:] == ["ro"])


def _mount(text: str) -> Volume:
    """Reads the long form, such as `type=bind,source=/data,target=/data,readonly`."""
    fields = {}
    for field in text.split(","):
        name, _, value = field.partition("=")
        fields[name] = value
    kind = fields.get("type", "volume")
    if kind not in ("bind", "volume", "tmpfs"):
        raise OptionNotModelled(f"--mount type={kind}")
    source = fields.get("source") or fields.get("src")
    if kind == "bind" and not source:
        raise InvalidSettings(f"The bind mount {text} has no source.")
    target = fields.get("target") or fields.get("destination") or fields.get("dst") or ""
    # A bare `readonly` has the value "", and counts as true.
    read_only = fields.get("readonly", fields.get("ro"))
    return Volume(
        _source_path(source) if source else None,
        target,
        is_read_only=read_only in ("", *_TRUE),
        creates_source=kind != "bind",
    )


def _source_path(source: str) -> str:
    """Returns the path on the node of a volume's source, which is an absolute path or the name of a Docker volume."""
    if source.startswith("/"):
        return source
    if "/" in source or not source[:1].isalnum():
        raise InvalidSettings(f"The volume's source {source} is neither an absolute path nor a name.")
    return f"{_NAMED_VOLUMES}/{source}"


def _require_distinct_absolute_targets(volumes: list[Volume]) -> None:
    """Raises if a volume's target is relative, or is that of another volume.

    Docker lets a volume be repeated, but not two different ones share a place.
    """
    by_target: dict[str, Volume] = {}
    for volume in volumes:
        if not volume.target.startswith("/"):
            raise InvalidSettings(f"The volume's target '{volume.target}' is not an absolute path.")
        if by_target.setdefault(volume.target.rstrip("/"), volume) != volume:
            raise InvalidSettings(f"Duplicate mount point: {volume.target}")
