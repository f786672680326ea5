"""Rules for a pool's slots, scale and id."""

import re
from collections.abc import Iterator

from batchyard.checks.rule import Problem, Rule, case_clashes, each_pool, repeats
from batchyard.spec import PoolSpec, StackSpec

_MAX_INTER_NODE = 100


def _slots(pool: PoolSpec) -> Iterator[Problem]:
    if pool.size and pool.slots > 4 * pool.size.cores:
        message = f"Batch allows four slots for each core, and {pool.vm_size} has {pool.size.cores}."
        yield Problem("taskSlots", pool.slots, message, f"Lower it to {4 * pool.size.cores} or less.")
    if pool.autoscale and pool.autoscale.slots_per_task > pool.slots:
        message = f"A node has {pool.slots} task slot(s), so such a task would never run."
        yield Problem("autoscale.slotsPerTask", pool.autoscale.slots_per_task, message, "Raise taskSlots.")


def _inter_node_size(pool: PoolSpec) -> Iterator[Problem]:
    if pool.inter_node and (pool.max_nodes or 0) > _MAX_INTER_NODE:
        message = f"Batch's documented limit for an inter-node pool is {_MAX_INTER_NODE} nodes."
        yield Problem("interNode", True, message, "Split the pool, unless your account's limit is higher.")


def _formula(pool: PoolSpec) -> Iterator[Problem]:
    if pool.autoscale and pool.autoscale.formula is not None:
        # Imported here: most configs have no formula of their own, and the parser is slow to load.
        from batchyard.autoscale.parser import FormulaError
        from batchyard.autoscale.review import require_sound

        try:
            require_sound(pool.autoscale.formula, pool.slots)
        except FormulaError as error:
            cold = " A new pool has no samples." if error.code == "InsufficientSampleData" else ""
            fix = "Guard the samples with GetSamplePercent." if cold else "Correct the formula."
            yield Problem("autoscale.formula", None, f"This would not scale the pool. {error}{cold}", fix)


def _requeuing_formula(pool: PoolSpec) -> Iterator[Problem]:
    formula = (pool.autoscale and pool.autoscale.formula) or ""
    if re.search(r"GetSample|time\(|\$\w+Tasks", formula) and "NodeDeallocationOption" not in formula:
        fix = "Add `$NodeDeallocationOption = taskcompletion;`, or set it to requeue if that is what you want."
        yield Problem("autoscale.formula", None, "By default, Batch stops the tasks on the nodes that it removes.", fix)


def _id_clashes(spec: StackSpec) -> Iterator[Problem]:
    yield from case_clashes("pools", spec.pools)
    yield from repeats(
        {f"pools.{name}.poolId": pool.pool_id.lower() for name, pool in spec.pools.items() if pool.pool_id}
    )


def _nextflow(spec: StackSpec) -> Iterator[Problem]:
    if spec.nextflow and (pool := spec.pools.get(spec.nextflow.pool)):
        path = f"pools.{spec.nextflow.pool}"
        if pool.containers is None:
            yield Problem(
                f"{path}.containers", None, "Nextflow runs every task in a container.", "Add `containers: {}`."
            )
        if pool.size and pool.slots != pool.size.cores:
            yield Problem(f"{path}.taskSlots", pool.slots, "Nextflow takes one slot for each CPU.", "Set it to cores.")


RULES = (
    Rule("name-clash", _id_clashes),
    Rule("too-many-slots", each_pool(_slots)),
    Rule("inter-node-size", each_pool(_inter_node_size)),
    Rule("autoscale-formula", each_pool(_formula)),
    Rule("formula-requeues", each_pool(_requeuing_formula)),
    Rule("nextflow-pool", _nextflow),
)
