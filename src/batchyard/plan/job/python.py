"""Wraps a task's command line so that it runs in its job's Python environment, which uv builds once on each node.

A job's preparation task would not do for the build. Batch cannot change it on a job that exists, and when it fails the
job's tasks stay queued and show no cause.
"""

import posixpath
import shlex
from typing import NamedTuple

from batchyard.plan.commands import shell
from batchyard.plan.job.folders import Wrap, archive_path
from batchyard.plan.names import digest
from batchyard.plan.script_files import load_script
from batchyard.spec.job import WorkSpec
from batchyard.spec.task import TaskSpec

CANNOT_BUILD_STATUS = 88
"""A task exits with this code if its environment cannot be built. `docs/jobs.md` gives users the number."""


class Wheel(NamedTuple):
    """A build of uv for one kind of processor, which a node downloads."""

    url: str
    sha256: str


UV_VERSION = "0.13.15"
"""Change this and the two wheels together. None of them is part of a task's version, so that reruns no task."""
_PYPI = "https://files.pythonhosted.org/packages"
INTEL_WHEEL = Wheel(
    f"{_PYPI}/3c/02/3b4eb5ec9e7fa1dc7d195a09e46dbc828ba671f728d7fe257ae6ec77c7b5/"
    f"uv-{UV_VERSION}-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl",
    "58264a947daa2a6da71cd7d63542c0cb3369e70aec905fa13d936d7c67c93b28",
)
ARM_WHEEL = Wheel(
    f"{_PYPI}/1f/c5/10ce0dbd6da22cd6863ecdb9447377e14309719fd802fd7a9b042278ff46/"
    f"uv-{UV_VERSION}-py3-none-manylinux_2_28_aarch64.whl",
    "7f8d136d62775710dbcf4b00b784ffbee59151d6f6a68e5dc832505290fb4086",
)


def activating(task: TaskSpec, job: WorkSpec, directory_variable: str) -> Wrap:
    """Returns a wrapper that builds the job's Python environment if need be, and runs a command in it.

    `directory_variable` names the environment variable that says where Batch has put the archive of the job's
    requirements.
    """
    assert job.python
    requirements = job.python.requirements
    # `start` is the path, inside the archive, of the requirements file that names any others.
    folder, file = posixpath.split(requirements.start)
    script = load_script(
        "task/python.sh",
        name=_environment_name(task, job),
        archive=f'"${directory_variable}"/{archive_path(requirements)}',
        get_uv=_get_uv(),
        folder=shlex.quote(folder or "."),
        file=shlex.quote(f"./{file}"),
        # Without a version, uv gets the path of the node's own Python. Given only `python3`, it would prefer one that
        # it has downloaded for another job.
        python=job.python.version or '"$(command -v python3 || echo python3)"',
        message=shlex.quote(f"batchyard: could not build the Python environment of {requirements.path}"),
        status=CANNOT_BUILD_STATUS,
    )
    # Every task carries the script, so it is sent without its indents.
    return shell.before_command("\n".join(line.lstrip() for line in script.split("\n")))


def _environment_name(task: TaskSpec, job: WorkSpec) -> str:
    """Returns the hash that names the job's environment on a node.

    Tasks share one only if they agree on uv's settings, such as its index, and on the variables in the requirements.
    """
    assert job.python
    env = job.model_dump(mode="json", include={"env"})["env"] | task.model_dump(mode="json", include={"env"})["env"]
    in_requirements = job.python.requirements.variables
    settings = {name: value for name, value in env.items() if name.startswith("UV_") or name in in_requirements}
    return digest([job.python.identity, settings], 16)


def _get_uv() -> str:
    """Returns the shell lines that fetch uv."""
    return load_script(
        "task/get_uv.sh",
        version=UV_VERSION,
        intel_url=INTEL_WHEEL.url,
        intel_hash=INTEL_WHEEL.sha256,
        arm_url=ARM_WHEEL.url,
        arm_hash=ARM_WHEEL.sha256,
    )
