"""Wraps a command line so that it first unpacks the folders among its inputs, which Batch fetches as archives."""

import shlex
from collections.abc import Callable, Sequence

from batchyard.plan.commands import cmd, shell
from batchyard.plan.script_files import load_script
from batchyard.spec.bundle import Bundle
from batchyard.spec.start_task import InputSpec

CANNOT_UNPACK_STATUS = 87
"""A task exits with this code if a folder cannot be unpacked. docs/jobs.md tells users the number."""
WORKING_DIRECTORY = "AZ_BATCH_TASK_WORKING_DIR"
"""A task's own inputs are in the directory that this variable names."""
SHARED_DIRECTORY = "AZ_BATCH_TASK_SHARED_DIR"
"""The common files of an MPI task are in the directory that this variable names."""

_CANNOT_UNPACK = "batchyard: could not unpack with tar the input folder"

Wrap = Callable[[str], str]
"""Such a function takes a command line, and returns one that does something first and then runs it."""


def archive_path(bundle: Bundle) -> str:
    """Returns the path on the node to which Batch downloads a bundle's archive.

    It has no extension, so that few patterns of `outputs` match it.
    """
    return f".batchyard/{bundle.digest[:16]}"


def unpacking(inputs: Sequence[InputSpec], directory_variable: str, *, windows: bool) -> Wrap | None:
    """Returns a wrapper that unpacks the folders among the inputs, or None if there are none.

    `directory_variable` names the environment variable that says where Batch has put the inputs.
    """
    folders = [(archive_path(source.folder), source.folder_target) for source in inputs if source.folder]
    if not folders:
        return None
    if windows:
        steps = "& ".join(_step_on_windows(archive, target, directory_variable) for archive, target in folders)
        return lambda command_line: f'cmd /d /s /c "{steps}& {cmd.passed_on(command_line)}"'
    lines = [_step_on_linux(archive, target, directory_variable) for archive, target in folders]
    return shell.before_command("\n".join(lines))


def _step_on_linux(archive: str, target: str, directory_variable: str) -> str:
    return load_script(
        "task/unpack.sh",
        archive=f'"${directory_variable}"/{archive}',
        target=f'"${directory_variable}"/{shlex.quote(target)}',
        message=shlex.quote(f"{_CANNOT_UNPACK} {target}"),
        status=CANNOT_UNPACK_STATUS,
    )


def _step_on_windows(archive: str, target: str, directory_variable: str) -> str:
    """Returns the cmd command that unpacks one archive.

    Windows' own tar is named in full, since that of Git for Windows mistakes a drive letter for a host's name. The
    error of `mkdir` is hidden, since the folder may exist already.

    The target is always in quotes, where cmd acts only on `%` and `"`. The rule `folder-on-windows` refuses those.
    """
    source = f'"%{directory_variable}%/{archive}"'.replace("/", "\\")
    place = f'"%{directory_variable}%/{target}"'.replace("/", "\\")
    fail = f'1>&2 echo {_CANNOT_UNPACK} "{target}"& exit {CANNOT_UNPACK_STATUS}'
    return f'mkdir {place} 2>nul& ("%SystemRoot%\\System32\\tar.exe" -xzf {source} -C {place} || ({fail}))'
