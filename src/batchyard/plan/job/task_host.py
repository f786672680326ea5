"""How a command is run on a given pool's nodes: under which shell, and with which container options."""

import re
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from batchyard.plan.commands import cmd, shell
from batchyard.plan.commands.template import ShellTemplate, Template, cmd_script
from batchyard.plan.pool.linux_setup import CERTIFICATES
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec, TaskSpec
from batchyard.spec.task import CommandSpec

MISSING_FILE = "batchyard: an expected file is missing:"
MISSING_FILE_STATUS = 86
"""A task that lacks an expected file prints `MISSING_FILE` and exits with this code. The two together identify that
failure, since a user's command may exit with the same code."""

VOLUMES_KEY = "batchyard.volumes"
APPTAINER_KEY = "batchyard.apptainer"

Render = Callable[[Mapping[str, str]], tuple[str, dict[str, str]]]
"""Such a function takes a sweep's values, and returns a command line with the environment variables that it needs."""


def host_metadata(pool: PoolSpec) -> dict[str, str]:
    """Returns metadata for the pool. A job from outside the stack needs these facts, and Batch does not show them."""
    metadata = {}
    volumes = _volumes(pool)
    if volumes and (pool.containers is not None or pool.apptainer):
        metadata[VOLUMES_KEY] = ",".join(volumes)
    if pool.apptainer:
        metadata[APPTAINER_KEY] = "true"
    return metadata


@dataclass(frozen=True)
class TaskHost:
    """All that the body of a task takes from its pool."""

    windows: bool = False
    container_options: str = "--rm"
    apptainer_options: Sequence[str] = ()
    nodes: int = 0
    """`mpi.nodes: pool` stands for this number."""
    identity: str = ""
    """The pool's `identity` in lower case. It is empty if the stack makes the pool's identity.

    It counts in hashes. A task's body takes the identity's id from `JobContext.places` instead.
    """

    @classmethod
    def of(cls, pool: PoolSpec, volumes: Sequence[str] | None = None) -> "TaskHost":
        """Reads the host from a pool's spec.

        A caller that lacks the pool's config passes the `volumes` that it has read from the pool's metadata.
        """
        if volumes is None:
            volumes = _volumes(pool)
        nodes = 0
        if pool.inter_node and pool.max_nodes:
            nodes = pool.max_nodes
        identity = (pool.identity or "").lower()
        return cls(pool.is_windows, _docker_options(pool, volumes), _apptainer_options(pool, volumes), nodes, identity)

    def container(self, image: str | None, options: Sequence[str] = ()) -> Body:
        """Returns the keys of a task's body that run it in a Docker image. Without an image there are none."""
        if not image:
            return {}
        run_options = " ".join([self.container_options, *(self._join([word]) for word in options)])
        body: Body = {"containerSettings": {"imageName": image, "containerRunOptions": run_options}}
        if self.windows:
            # Batch runs a Windows container only for an admin.
            body["userIdentity"] = {"autoUser": {"scope": "pool", "elevationLevel": "admin"}}
        return body

    def own_task(self, script: str, image: str | None) -> Body:
        """Returns the body for one of batchyard's own scripts, which must run even if the image has an entrypoint."""
        if image and not self.windows:
            # The shell takes the place of the image's entrypoint, so the command line is only its arguments.
            return {"commandLine": shlex.join(["-c", script]), **self.container(image, ["--entrypoint=/bin/sh"])}
        return {"commandLine": self.command_line(script, in_container=bool(image)), **self.container(image)}

    def with_file_check(self, command_line: str, files: Sequence[list[str]]) -> str:
        """Wraps a command line so that it fails unless it leaves these files behind.

        The check is part of the task, so that the tasks that depend on this one do not start without the files. Each
        file is given as the texts between its wildcards.
        """
        if self.windows:
            return _expecting_on_windows(command_line, files)
        return _expecting_on_linux(command_line, files)

    def renderer(self, command: str | Sequence[str], *, in_container: bool) -> Render:
        """Parses a command once for a whole sweep. A text runs under a shell, and a list of words does not."""
        if not isinstance(command, str):
            words = [Template.parse(word) for word in command]
            return lambda values: (self._join([word.render(values) for word in words]), {})
        if self.windows:
            template = Template.parse(command)
            return lambda values: cmd_script(template, values)
        script = ShellTemplate(command)
        program = _shell_program(in_container=in_container)
        return lambda values: (shell.under_shell(script.render(values), program), {})

    def runs_cmd_script(self, spec: CommandSpec) -> bool:
        """Says whether a command of the spec runs from a .cmd file, as one of several lines does on Windows.

        This counts in the hash of what a task takes from its pool, because release 1 joined such a command's lines.
        """
        if not self.windows:
            return False
        if isinstance(spec, TaskSpec) and spec.mpi and cmd.is_script(spec.mpi.coordination):
            return True
        return cmd.is_script(spec.command)

    def command_line(self, command: str | Sequence[str], *, in_container: bool) -> str:
        """Renders a command that has no parameters, and in which `{{ }}` is therefore plain text."""
        if not isinstance(command, str):
            return self._join(command)
        if not self.windows:
            return shell.under_shell(command, _shell_program(in_container=in_container))
        # The variables that this also returns only carry parameters, so here there are none.
        command_line, _ = cmd_script(Template(literals=(command,), names=()), {})
        return command_line

    def _join(self, words: Sequence[str]) -> str:
        return subprocess.list2cmdline(words) if self.windows else shlex.join(words)


def _shell_program(*, in_container: bool) -> str:
    # Many images have no bash.
    return "/bin/sh" if in_container else "/bin/bash"


def _volumes(pool: PoolSpec) -> list[str]:
    """Returns the bind mounts that the pool's containers get.

    Batch passes only its own directories into a container, so data disks and certificates need bind mounts.
    """
    if pool.is_windows:
        return []
    volumes = sorted(f"{disk.path}:{disk.path}" for disk in pool.data_disks.values() if disk.path)
    if pool.certificates:
        volumes.append(f"{CERTIFICATES}:{CERTIFICATES}:ro")
    return volumes


def _docker_options(pool: PoolSpec, volumes: Sequence[str]) -> str:
    # Without this, Batch leaves finished containers behind until the disk is full.
    options = ["--rm"]
    options += [f"-v {volume}" for volume in volumes]
    if pool.inter_node and pool.size and pool.size.rdma and not pool.is_windows:
        # Batch passes the InfiniBand devices in by itself, but RDMA must also be able to lock memory.
        options += ["--cap-add=IPC_LOCK", "--ulimit=memlock=-1"]
    return " ".join(options)


def _apptainer_options(pool: PoolSpec, volumes: Sequence[str]) -> tuple[str, ...]:
    if not pool.apptainer:
        return ()
    options = [f"--bind={volume}" for volume in volumes]
    if pool.has_gpus:
        options.append("--rocm" if pool.gpu_driver == "amd" or pool.has_amd_gpus else "--nv")
    return tuple(options)


def _expecting_on_windows(command_line: str, files: Sequence[list[str]]) -> str:
    """Wraps a command line in cmd's check for the expected files."""
    steps = [cmd.passed_on(command_line)]
    for parts in files:
        # cmd would act on a quote or a percent sign in the name, so each becomes the wildcard for one character.
        name = re.sub('["%]', "?", "*".join(parts).replace("/", "\\"))
        steps.append(f'(if not exist "{name}" (1>&2 echo {MISSING_FILE} "{name}"& exit {MISSING_FILE_STATUS}))')
    return f'cmd /d /s /c "{" && ".join(steps)}"'


def _expecting_on_linux(command_line: str, files: Sequence[list[str]]) -> str:
    """Wraps a command line in the shell's check for the expected files."""
    # `"$@"` is the wrapped command. If it fails, the task exits with its code, and no file is checked.
    steps = ['"$@" || exit']
    for parts in files:
        pattern = "*".join(shlex.quote(part) if part else "" for part in parts)
        message = shlex.quote(f"{MISSING_FILE} {'*'.join(parts)}")
        fail = f"printf '%s\\n' {message} >&2; exit {MISSING_FILE_STATUS}"
        # A pattern that matches nothing stays as it is, and then `$1` names no file.
        steps.append(f'set -- {pattern}; [ -e "$1" ] || {{ {fail}; }}')
    return shell.with_arguments("\n".join(steps), command_line)
