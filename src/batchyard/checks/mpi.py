"""Rules for multi-instance tasks. Batch accepts most of these mistakes, and leaves the task queued for good."""

from collections.abc import Callable, Iterator

from batchyard.checks.jobs import tasks_of
from batchyard.checks.rule import Problem, Rule
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.mpi import MOST_INSTANCES, MpiSpec


def _each_mpi(find: Callable[[MpiSpec, str, PoolSpec], Iterator[Problem]]) -> Callable[[StackSpec], Iterator[Problem]]:
    def find_in_all(spec: StackSpec) -> Iterator[Problem]:
        for path, job, task in tasks_of(spec):
            if task.mpi and (pool := spec.pools.get(job.pool)):
                yield from (each._replace(path=f"{path}.{each.path}") for each in find(task.mpi, job.pool, pool))

    return find_in_all


def _unsuitable(mpi: MpiSpec, name: str, pool: PoolSpec) -> Iterator[Problem]:
    if not pool.inter_node:
        yield Problem("mpi", None, f"The nodes of {name} cannot talk to each other.", f"Set pools.{name}.interNode.")
    if pool.slots > 1:
        message = "Batch never starts a multi-instance task on nodes with several slots."
        yield Problem("mpi", None, message, f"Set pools.{name}.taskSlots to 1.")
    if pool.is_windows and mpi.uses_ssh:
        fix = "Remove `runtime`. Start smpd in `coordination`, and mpiexec in the command."
        yield Problem("mpi", None, "These runtimes start ranks by SSH, which Windows nodes lack.", fix)
    if mpi.processes_per_node == "gpus" and not pool.has_gpus:
        yield Problem("mpi.processesPerNode", "gpus", f"{pool.vm_size} has no GPU.", "Give a number, or `cores`.")


def _too_small(mpi: MpiSpec, name: str, pool: PoolSpec) -> Iterator[Problem]:
    most = pool.max_nodes
    needed = most if mpi.nodes == "pool" else mpi.nodes
    if not needed:
        message = f"The pool {name} has no nodes." if most == 0 else f"The size of {name} is up to its formula."
        yield Problem("mpi.nodes", mpi.nodes, message, f"Give a number, or set pools.{name}.nodes.")
    elif needed > MOST_INSTANCES:
        message = f"The pool has {needed} nodes, and Batch gives a task {MOST_INSTANCES} at most."
        yield Problem("mpi.nodes", mpi.nodes, message, "Give a number.")
    elif most is not None and needed > most:
        yield Problem(
            "mpi.nodes", needed, f"The pool {name} has {most} node(s) at most.", "Lower it, or grow the pool."
        )
    elif (scale := pool.autoscale) and most and scale.policy != "workingHours" and needed > max(scale.min_nodes, 1):
        message = f"The policy {scale.policy} counts this as one task, so {name} never grows to {needed} nodes."
        fix = f"Set pools.{name}.autoscale.minNodes to {needed}, or write a formula that scales by that many."
        yield Problem("mpi.nodes", mpi.nodes, message, fix)


RULES = (Rule("mpi-pool", _each_mpi(_unsuitable)), Rule("mpi-too-few-nodes", _each_mpi(_too_small)))
