"""Shipyard's multi-instance settings as a task's `mpi`."""

import re
import shlex

from batchyard.importers.config import Config, present
from batchyard.importers.shipyard.commands import as_command, literal, option_words
from batchyard.importers.shipyard.draft import Draft
from batchyard.importers.shipyard.scaling import node_counts
from batchyard.importers.shipyard.source import Node
from batchyard.importers.shipyard.transfers import resource_files

# In Shipyard, a command may give the number of processes on each node. batchyard has words for these two.
_PROCESS_COUNTS = {"nproc": "cores", "nvidia-smi -L | wc -l": "gpus"}
# In Shipyard's multi-instance tasks, the Docker containers reach each other through this SSH server.
_SHIPYARDS_SSHD = ["/usr/sbin/sshd", "-p", "23"]


def mpi_settings(
    draft: Draft, task: Node, pool: Node, command: str, steps: list[str], *, in_docker: bool, is_windows: bool
) -> tuple[Config, str | None]:
    """Returns the `mpi` settings, and a bash script if one must take the command's place.

    :param steps: These shell commands must run on every node first.
    """
    source = task["multi_instance"]
    mpi = source["mpi"]
    pre_execution = source["pre_execution_command"]
    nodes = _node_count(source["num_instances"], pool)
    coordination = _coordination(source["coordination_command"], is_windows)

    # Only a Docker task's command takes over the launch. An Apptainer task's could not, since it runs inside the
    # container that the node's launcher has to start.
    if mpi and not (in_docker and _needs_own_launch(task)):
        # batchyard starts the launcher.
        settings = {"runtime": mpi["runtime"].text.removesuffix("-ofa"), "nodes": nodes, **_launcher(draft, mpi)}
        setup = [*steps, literal(pre_execution.text)]
        script = None
    else:
        # The command runs once, on the first node, and starts any launcher itself.
        settings = {"nodes": nodes}
        setup = steps
        script = _first_node_script(source, command)
        if not mpi and in_docker and not coordination and not is_windows:
            # Such a command reaches the other nodes by the image's own SSH set-up.
            coordination = _SHIPYARDS_SSHD
        if coordination and steps:
            # A task with a coordination command and no runtime has no `setup`, so the steps go into that command.
            coordination_text = coordination if isinstance(coordination, str) else shlex.join(coordination)
            coordination = " && ".join([*steps, coordination_text])
            setup = []

    if mpi["runtime"].text.endswith("-ofa"):
        mpi["runtime"].partly_kept("It is intelmpi. Choose a fabric with I_MPI_FABRICS in `env`, if the default fails.")
    settings |= present(
        setup="; ".join(step for step in setup if step),
        coordination=coordination,
        inputs=literal(resource_files(draft, source["resource_files"])),
    )
    return settings, script


def _node_count(source: Node, pool: Node) -> int | str:
    """Converts the number of nodes of a multi-instance task.

    Shipyard has words for the number of a pool's dedicated nodes, the default, and of its low-priority ones.
    batchyard's word `pool` counts both kinds, and on an autoscaled pool the most that there can be. So for a pool that
    has both kinds or is autoscaled, the result is the number in its `vm_count`. If the pool has none of the kind that
    the word names, there is no number to use, and the result is `pool`.
    """
    pool_nodes = node_counts(pool["vm_count"])
    word = source.text.strip().lower()
    if word.isdecimal():
        return int(word)
    if not re.fullmatch("(pool_(current|specification_vm_count)_(dedicated|low_priority))?", word):
        source.fail("This is not a number of nodes.", "Write a number, or pool_current_dedicated.")
    count = pool_nodes.spot if word.endswith("low_priority") else pool_nodes.dedicated
    if count and pool["autoscale"]:
        source.partly_kept(f"It is fixed at {count}, the pool's vm_count, and does not follow the pool.")
        return count
    if pool_nodes.dedicated and pool_nodes.spot:
        return count
    return "pool"


def _coordination(source: Node, is_windows: bool) -> str | list[str] | None:
    if not source:
        return None
    return as_command(source, literal(source.text), is_windows=is_windows)


def _processes_per_node(source: Node) -> int | str | None:
    """Converts the number of processes on each node.

    Returns None if the key is absent, or is a command that batchyard has no word for.
    """
    text = " ".join(source.text.split())
    return int(text) if text.isdecimal() else _PROCESS_COUNTS.get(text)


def _needs_own_launch(task: Node) -> bool:
    """Says whether the launch needs the first node's shell, and so cannot be written as `mpi` settings.

    `mpi.setup` runs on every node, where the task's own files are not, and no shell expands `mpi.options`.
    """
    mpi = task["multi_instance"]["mpi"]
    pre_execution = task["multi_instance"]["pre_execution_command"].text
    uses_task_files = any(file["file_path"].text in pre_execution for file in task["resource_files"])
    has_variables = any("$" in text for text in [mpi["executable_path"].text, *mpi["options"].texts])
    # Without a count that batchyard understands, it is a shell command or the options that place the processes.
    is_placed_by_hand = False
    if _processes_per_node(mpi["processes_per_node"]) is None:
        is_placed_by_hand = bool(mpi["processes_per_node"] or mpi["options"])
    return uses_task_files or has_variables or is_placed_by_hand


def _launcher(draft: Draft, mpi: Node) -> Config:
    source = mpi["processes_per_node"]
    processes = _processes_per_node(source)
    if source and processes is None:
        source.changed("A command cannot give this, so it is 1.")
        draft.gap(source, "mpi.processesPerNode, as a number, `cores` or `gpus`.")
    launcher = mpi["executable_path"]
    if "$" in launcher.text:
        launcher.partly_kept("No shell reads this, so a $VARIABLE in it stays as it is. Write its value.")
    return present(processesPerNode=processes, launcher=launcher.text, options=option_words(mpi["options"]))


def _first_node_script(source: Node, command: str) -> str | None:
    """Returns a script with the pre-execution command and the launcher, or None if the task has neither."""
    mpi = source["mpi"]
    pre_execution = source["pre_execution_command"]
    if not mpi and not pre_execution:
        return None
    lines = []
    if pre_execution:
        pre_execution.changed("It is the start of the command, on the first node.")
        lines.append(literal(pre_execution.text))
    if mpi:
        mpi.changed("These need the first node's shell, so the command starts the launcher itself.")
        lines += _launch_lines(mpi, command)
    elif command:
        lines.append(command)
    return "\n".join(lines)


def _launch_lines(mpi: Node, command: str) -> list[str]:
    """Returns the shell lines that run the command under the MPI launcher."""
    is_open_mpi = mpi["runtime"].text == "openmpi"
    options = mpi["options"].texts
    words = [mpi["executable_path"].text or "mpirun"]
    if is_open_mpi:
        words.append("--allow-run-as-root")
        if not any("btl_tcp_if_" in option for option in options):
            # Docker's bridge has the same address on every node, and ranks that try it hang.
            words.append("--mca btl_tcp_if_exclude lo,docker0")
    words += literal(options)

    processes = mpi["processes_per_node"].text.strip()
    if not processes:
        return [" ".join([*words, command])]
    # The shell variable `each` holds the processes per node, and -np is that times the number of hosts.
    set_processes = f"each={processes}" if processes.isdecimal() else f"each=$({literal(processes)})"
    words.append('-np $((each * $(echo "$AZ_BATCH_HOST_LIST" | tr , "\\n" | wc -l)))')
    if is_open_mpi:
        words.append('--oversubscribe -host "$AZ_BATCH_HOST_LIST" --map-by ppr:$each:node')
    else:
        words.append('-hosts "$AZ_BATCH_HOST_LIST" -ppn $each')
    return [set_processes, " ".join([*words, command])]
