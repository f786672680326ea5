"""The command lines of a multi-instance task on Linux.

Batch runs such a task's coordination command on every node, and then its command line on the first node alone.

MPI launchers reach other nodes by SSH, which Batch documents only for named users and never inside a container. So each
node starts an sshd for this task alone, as the task's user. Its sessions get the task's environment, and it ends with
the task.
"""

import shlex

from batchyard.plan.commands import shell
from batchyard.plan.script_files import load_script
from batchyard.spec.mpi import MpiSpec

KEY_VARIABLE = "BATCHYARD_MPI_KEY"
"""This variable of the task brings the private SSH key, which `start_sshd.sh` writes to a file on each node."""

# The lines below use two shell variables. `$mpi` is the task's folder for its SSH files and its list of hosts, and
# `$each` is the number of processes on each node.
_SET_MPI_FOLDER = 'mpi="$AZ_BATCH_TASK_SHARED_DIR/.mpi"'
_WRITE_HOST_FILE = r'''echo "$AZ_BATCH_HOST_LIST" | tr , '\n' | sed "s/\$/ slots=$each/" > "$mpi/hosts"'''
_OPEN_MPI_PLACEMENT = '--allow-run-as-root --hostfile "$mpi/hosts"'
# The other runtimes all launch with Hydra. It is given its own address, since the other nodes may not resolve its name.
_HYDRA_PLACEMENT = '-hosts "$AZ_BATCH_HOST_LIST" -localhost "${AZ_BATCH_MASTER_NODE%:*}" -ppn "$each"'


def coordination_line(user_command_line: str | None, setup: str | None) -> str:
    """Returns the command line that runs the user's coordination command, if there is one, and then starts sshd."""
    # `start_sshd.sh` has the sshd run the script in `$session` for each SSH session.
    session = "\n".join([*_environment_steps(setup), load_script("mpi/run_ssh_command.sh")])
    steps = ["set -e"]
    if user_command_line:
        steps.append(user_command_line)
    steps += [_SET_MPI_FOLDER, f"session={shlex.quote(session)}", load_script("mpi/start_sshd.sh")]
    return shell.under_shell("\n".join(steps))


def launch_line(mpi: MpiSpec, nodes: int, command_line: str, setup: str | None, options: list[str]) -> str:
    """Returns the first node's command line.

    `setup` and `options` are `mpi.setup` and `mpi.options`, after a sweep's values have been filled in.
    """
    # The key is in its file by now, so the user's command does not need it in its environment.
    steps = [f"unset {KEY_VARIABLE}", *_environment_steps(setup)]
    if mpi.runtime is None:
        steps.append(f"exec {command_line}")
        return shell.under_shell("\n".join(steps))

    steps.append(f"each={_processes_per_node(mpi)} || exit")
    if mpi.runtime == "openmpi":
        placement = _OPEN_MPI_PLACEMENT
        steps.append(_WRITE_HOST_FILE)
        # `btl_tcp_if_include` and `btl_tcp_if_exclude` tell Open MPI which network interfaces to use.
        user_chooses_interfaces = any("btl_tcp_if_" in option for option in options)
        if not user_chooses_interfaces:
            steps.append(load_script("mpi/avoid_docker_bridge.sh"))
    else:
        placement = _HYDRA_PLACEMENT
        if mpi.runtime == "intelmpi":
            steps.append(load_script("mpi/name_interface.sh"))
    launcher = [shlex.quote(mpi.launcher), placement, f'-np "$((each * {nodes}))"', *map(shlex.quote, options)]
    steps.append(f"exec {' '.join(launcher)} {command_line}")
    return shell.under_shell("\n".join(steps))


def _processes_per_node(mpi: MpiSpec) -> str:
    """Returns a shell word that expands to the number of processes on each node."""
    if mpi.processes_per_node == "cores":
        # nproc is not used, since it prints the value of OMP_NUM_THREADS if that is set.
        return "$(getconf _NPROCESSORS_ONLN)"
    if mpi.processes_per_node == "gpus":
        return "$(nvidia-smi -L | grep -c ^GPU)"
    return str(mpi.processes_per_node)


def _environment_steps(setup: str | None) -> list[str]:
    """Returns the shell lines that set up SSH and run the user's `setup`.

    These steps run before the launcher on the first node, and before each SSH command on the others.
    """
    steps = [_SET_MPI_FOLDER, load_script("mpi/use_task_ssh.sh")]
    if setup:
        steps += [load_script("mpi/load_modules.sh"), f"eval {shlex.quote(setup)} || exit"]
    return steps
