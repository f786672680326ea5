"""Trial tasks that show whether an image's entrypoint runs the command that it is given.

A command that is written as a string runs as `/bin/sh -c COMMAND`, and Docker passes those words to the entrypoint as
arguments. An entrypoint that is an ordinary program takes them for its input, and may exit with 0 having done nothing.
Only a node can see an image, so a node has to try it.
"""

import shlex
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

from batchyard.plan.job.sweep import members
from batchyard.plan.job.task_body import JobContext, command_builder
from batchyard.plan.job.task_host import TaskHost
from batchyard.plan.names import digest
from batchyard.plan.wire import Body, compact, pairs
from batchyard.spec import TaskSpec
from batchyard.spec.docker_options import PASS_THROUGH_ENTRYPOINT
from batchyard.spec.job import WorkSpec
from batchyard.spec.task import CommandSpec

PROOF = "batchyard-shell-ran"
# This prints the proof in two parts, so that an entrypoint which only echoes its arguments does not pass.
_PRINT_PROOF = "printf '%s-%s\\n' batchyard shell-ran"
_SHELLS = ("/bin/sh -c ", "/bin/bash -c ")
_TIME_LIMIT = {"maxWallClockTime": "PT15M"}
"""An entrypoint may never end. The limit leaves time to pull a large image."""


@dataclass(frozen=True)
class EntrypointTrial:
    """Two tasks that together show whether an image's entrypoint runs a shell command."""

    path: str
    """The command that the trial stands for is at this config path."""
    image: str
    through: Body
    """This task gives the entrypoint a shell that prints the proof."""
    direct: Body
    """This task prints the proof without the entrypoint. If it cannot, the entrypoint is not at fault."""
    is_complete: bool
    """The entrypoint has all that it would have in the real task. Otherwise it may fail only for want of a file."""
    other_paths: tuple[str, ...] = ()
    """The commands at these paths use the image in the same way, so the trial stands for them too."""


def trial_of(path: str, task: Body, *, is_complete: bool = True) -> EntrypointTrial | None:
    """Returns the trial for a task, or None unless the task would give a shell to a Linux image's entrypoint."""
    container = task.get("containerSettings")
    if not container or not task["commandLine"].startswith(_SHELLS):
        return None
    if PASS_THROUGH_ENTRYPOINT in container["containerRunOptions"]:
        return None
    surroundings = compact({key: task.get(key) for key in ("containerSettings", "environmentSettings", "userIdentity")})
    name = digest(path, 10)
    through = {"id": f"through-{name}", "commandLine": shlex.join(["/bin/sh", "-c", _PRINT_PROOF]), **surroundings}
    direct = {"id": f"direct-{name}", **TaskHost().own_task(_PRINT_PROOF, container["imageName"])}
    for body in (through, direct):
        body["constraints"] = _TIME_LIMIT
    return EntrypointTrial(path, container["imageName"], through, direct, is_complete)


def trials_of_job(
    job: WorkSpec, context: JobContext, *, prefix: str = "", unchanged: Container[str] = ()
) -> list[EntrypointTrial]:
    """Returns one trial for each way in which the job uses an image. A sweep's first task stands for all of it.

    :param prefix: The config path of each of the job's commands starts with this.
    :param unchanged: The commands at these paths inside the job are already in Batch, and are not tried.
    """
    trials: dict[str, EntrypointTrial] = {}
    for path, command in job.commands.items():
        # A config that sets `imageEntrypoint`, to true or to false, has settled what a trial would ask.
        if path in unchanged or not command.image or command.image_entrypoint is not None:
            continue
        task = _first_task(command, job, context)
        if task is None:
            continue
        trial = trial_of(prefix + path, task, is_complete=_needs_no_files(command, job))
        if trial is None:
            continue
        use = digest([task["containerSettings"], trial.is_complete], 16)
        if use in trials:
            first = trials[use]
            trials[use] = replace(first, other_paths=(*first.other_paths, trial.path))
        else:
            trials[use] = trial
    return list(trials.values())


def _first_task(command: CommandSpec, job: WorkSpec, context: JobContext) -> Body | None:
    """Returns the body of a command's first task, with the job's variables as its own. An empty sweep gives None."""
    values: Mapping[str, str] = {}
    if isinstance(command, TaskSpec):
        # The key goes only into the tasks' ids, which are not needed here.
        first = next(members(key="", task=command), None)
        if first is None:
            return None
        _, values = first
    task = command_builder(command, context)(values)
    own_variables = {variable["name"]: variable["value"] for variable in task.get("environmentSettings", [])}
    return {**task, "environmentSettings": pairs({**context.environment(job.env), **own_variables})}


def _needs_no_files(command: CommandSpec, job: WorkSpec) -> bool:
    """Tells whether the command can do without files from inputs, other tasks or the job's `prepare`.

    An MPI task is taken to need files, since its trial has neither `mpi.inputs` nor the coordination command.
    """
    if isinstance(command, TaskSpec) and (command.depends_on or command.mpi):
        return False
    runs_after_prepare = job.prepare not in (None, command)
    runs_after_tasks = command is job.release
    return not (command.inputs or runs_after_prepare or runs_after_tasks)
