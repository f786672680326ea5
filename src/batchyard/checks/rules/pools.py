"""Rules for a pool's slots, number of nodes, names and id."""

from collections.abc import Iterator

from batchyard.checks.rules.overridden import each_deployed_pool
from batchyard.checks.rules.rendered import Rendered, Setting, rendered_rule
from batchyard.checks.rules.rule import Problem, Rule, case_clashes, repeats
from batchyard.spec import PoolSpec, StackSpec

_INTER_NODE = Setting("interNode", "interNodeCommunication")
_MAX_INTER_NODE = 100
_MAX_SLOTS_PER_CORE = 4


def _slots(pool: PoolSpec) -> Iterator[Problem]:
    # Whether Batch counts the cores that a constrained size switches off is not known. So only a number that is too
    # high even with them is refused, while the advice goes by the working cores, which is safe either way.
    if pool.size and pool.slots > _MAX_SLOTS_PER_CORE * pool.size.nominal_cores:
        message = f"Batch allows four slots for each core, and {pool.vm_size} has {pool.size.cores}."
        fix = f"Lower it to {_MAX_SLOTS_PER_CORE * pool.size.cores} or less."
        yield Problem("taskSlots", pool.slots, message, fix)
    if pool.autoscale and pool.autoscale.slots_per_task > pool.slots:
        message = f"A node has {pool.slots} task slot(s), so such a task would never run."
        yield Problem("autoscale.slotsPerTask", pool.autoscale.slots_per_task, message, "Raise taskSlots.")


def _inter_node_size(rendered: Rendered) -> Iterator[Problem]:
    # With a formula of the user's own, `max_nodes` is None, and the size cannot be checked.
    if rendered.word(_INTER_NODE) == "enabled" and (rendered.max_nodes or 0) > _MAX_INTER_NODE:
        message = f"Batch's documented limit for an inter-node pool is {_MAX_INTER_NODE} nodes."
        yield rendered.problem(_INTER_NODE, message, "Split the pool, unless your account's limit is higher.")


def _name_and_id_clashes(spec: StackSpec) -> Iterator[Problem]:
    yield from case_clashes("pools", [*spec.pools, *spec.existing_pools])
    fixed_ids = {f"pools.{name}.poolId": pool.pool_id.lower() for name, pool in spec.pools.items() if pool.pool_id}
    yield from repeats(fixed_ids)


def _previous_names(spec: StackSpec) -> Iterator[Problem]:
    renamed = {name: pool.previous_name for name, pool in spec.pools.items() if pool.previous_name}
    for name, previous in sorted(renamed.items()):
        path = f"pools.{name}.previousName"
        if previous == name:
            yield Problem(path, previous, "This is the pool's present name.", "Remove it.")
        for other in spec.pools:
            if other != name and other.lower() == previous.lower():
                message = f"The pool {other} has this name, and a renamed pool goes on using its earlier ones in Azure."
                yield Problem(path, previous, message, f"Give the pool {other} another name.")
    yield from repeats({f"pools.{name}.previousName": previous.lower() for name, previous in renamed.items()})


RULES = (
    Rule("name-clash", _name_and_id_clashes),
    Rule("name-clash", _previous_names),
    # An override can replace `vmSize` or `taskSlots`, so the slots are checked with the overrides applied.
    Rule("too-many-slots", each_deployed_pool(_slots)),
    rendered_rule("inter-node-size", _inter_node_size),
)
