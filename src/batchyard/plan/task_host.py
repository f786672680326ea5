"""How a command is run on a given pool's nodes."""

import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from batchyard.plan import shell
from batchyard.plan.linux_setup import CERTIFICATES
from batchyard.plan.template import ShellTemplate, Template, cmd_script
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec

Render = Callable[[Mapping[str, str]], tuple[str, dict[str, str]]]


@dataclass(frozen=True)
class TaskHost:
    windows: bool = False
    container_options: str = "--rm"

    @classmethod
    def of(cls, pool: PoolSpec) -> "TaskHost":
        # Batch leaves finished containers behind until the disk is full. It passes in its own directories only.
        options = ["--rm"]
        if not pool.is_windows:
            options += sorted(f"-v {disk.path}:{disk.path}" for disk in pool.data_disks.values() if disk.path)
            options += [f"-v {CERTIFICATES}:{CERTIFICATES}:ro"] if pool.certificates else []
        return cls(pool.is_windows, " ".join(options))

    def container(self, image: str | None) -> Body:
        """A part of a task's body."""
        return (
            {"containerSettings": {"imageName": image, "containerRunOptions": self.container_options}} if image else {}
        )

    def renderer(self, command: str | Sequence[str], *, in_container: bool) -> Render:
        """From a sweep's values to a command line, and the variables that it needs."""
        if not isinstance(command, str):
            words, join = (
                [Template.parse(word) for word in command],
                subprocess.list2cmdline if self.windows else shlex.join,
            )
            return lambda values: (join([word.render(values) for word in words]), {})
        if self.windows:
            template = Template.parse(command)
            return lambda values: cmd_script(template, values)
        script = ShellTemplate(command)

        def render(values: Mapping[str, str]) -> tuple[str, dict[str, str]]:
            text, variables = script.render(values)
            # Many images have no bash.
            return shell.under_shell(text, "/bin/sh" if in_container else "/bin/bash"), variables

        return render

    def command_line(self, command: str | Sequence[str], *, in_container: bool) -> str:
        """For a command without parameters, in which `{{ }}` is plain text."""
        if not isinstance(command, str):
            return (subprocess.list2cmdline if self.windows else shlex.join)(command)
        return self.renderer(command.replace("{{", "\\{{"), in_container=in_container)({})[0]
