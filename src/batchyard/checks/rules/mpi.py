"""Rules for tasks that run on several nodes.

Batch accepts most of the mistakes that they find, and then leaves the task queued for good.
"""

from collections.abc import Callable, Iterator

from batchyard.checks.rules.jobs import tasks_of
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.spec import AutoscaleSpec, PoolSpec, StackSpec
from batchyard.spec.mpi import MOST_INSTANCES, MpiSpec


def _each_mpi(find: Callable[[MpiSpec, str, PoolSpec], Iterator[Problem]]) -> Callable[[StackSpec], Iterator[Problem]]:
    """Applies `find` to each task that has `mpi`, with its pool's name and spec.

    The paths of the problems that `find` yields are relative to the task. A task is skipped if its pool is not among
    the config's `pools`, since that pool's settings are not known.
    """

    def find_in_all(spec: StackSpec) -> Iterator[Problem]:
        for path, job, task in tasks_of(spec):
            pool = spec.pools.get(job.pool)
            if task.mpi and pool:
                for problem in find(task.mpi, job.pool, pool):
                    yield problem.under(path)

    return find_in_all


def _unsuitable_pool(mpi: MpiSpec, name: str, pool: PoolSpec) -> Iterator[Problem]:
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


def _too_few_nodes(mpi: MpiSpec, name: str, pool: PoolSpec) -> Iterator[Problem]:
    # This is None if the user's own formula sizes the pool. `nodes: pool` asks for as many nodes as the pool can have.
    max_nodes = pool.max_nodes
    needed = max_nodes if mpi.nodes == "pool" else mpi.nodes
    if not needed:
        message = f"The pool {name} has no nodes." if max_nodes == 0 else f"The size of {name} is up to its formula."
        yield Problem("mpi.nodes", mpi.nodes, message, f"Give a number, or set pools.{name}.nodes.")
    elif needed > MOST_INSTANCES:
        message = f"The pool has {needed} nodes, and Batch gives a task {MOST_INSTANCES} at most."
        yield Problem("mpi.nodes", mpi.nodes, message, "Give a number.")
    elif max_nodes is not None and needed > max_nodes:
        message = f"The pool {name} has {max_nodes} node(s) at most."
        yield Problem("mpi.nodes", needed, message, "Lower it, or grow the pool.")
    elif pool.autoscale and _never_grows_to(needed, pool.autoscale):
        message = (
            f"The policy {pool.autoscale.policy} counts this as one task, so {name} never grows to {needed} nodes."
        )
        fix = f"Set pools.{name}.autoscale.minNodes to {needed}, or write a formula that scales by that many."
        yield Problem("mpi.nodes", mpi.nodes, message, fix)


def _never_grows_to(nodes: int, autoscale: AutoscaleSpec) -> bool:
    """Tells whether autoscale would never give a multi-instance task its nodes.

    A policy that counts tasks asks for one node for this task, however many the task needs.
    """
    # Only a formula of the user's own goes without `maxNodes`, and `policy` then just has its default.
    follows_policy = autoscale.max_nodes is not None
    counts_tasks = follows_policy and autoscale.policy != "workingHours"
    return counts_tasks and nodes > max(autoscale.min_nodes, 1)


RULES = (Rule("mpi-pool", _each_mpi(_unsuitable_pool)), Rule("mpi-too-few-nodes", _each_mpi(_too_few_nodes)))
