"""Rules for a pool's size, image and scale."""

import difflib
from collections.abc import Iterator
from datetime import UTC, datetime

from batchyard.autoscale.evaluator import History, evaluate
from batchyard.autoscale.parser import FormulaError
from batchyard.checks.rule import Problem, Rule, case_clashes, each_pool, repeats
from batchyard.spec import PoolSpec, StackSpec, catalogue

_MAX_INTER_NODE = 100


def _unknown_size(pool: PoolSpec) -> Iterator[Problem]:
    if pool.size is None:
        close = difflib.get_close_matches(pool.vm_size, [size.name for size in catalogue.vm_sizes().values()], n=1)
        fix = f"Check the spelling{f' ({close[0]}?)' if close else ''}, and that Batch offers it in your region."
        yield Problem("vmSize", pool.vm_size, "This size is not in batchyard's catalogue, so it is not checked.", fix)


def _unknown_image(pool: PoolSpec) -> Iterator[Problem]:
    image = pool.chosen_image
    if not image.known and not image.gallery:
        message = f"This image is not in batchyard's catalogue, so it is not checked. It gets {image.agent}."
        yield Problem("image", f"{image.publisher}/{image.offer}/{image.sku}", message, "Check that Batch supports it.")


def _generation(pool: PoolSpec) -> Iterator[Problem]:
    if pool.size and (known := pool.chosen_image.known) and known.generation not in pool.size.generations:
        image = pool.chosen_image
        fitting = [
            f"{{publisher: {publisher}, offer: {offer}, sku: {sku}}}"
            for (publisher, offer, sku), other in catalogue.images().items()
            if (other.node_agent, other.containers) == (image.agent, known.containers)
            and other.generation in pool.size.generations
        ]
        message = f"The image is generation {known.generation}, which {pool.vm_size} cannot boot."
        yield Problem("image", None, message, f"Use {fitting[0]}, or another size." if fitting else "Use another size.")


def _container_runtime(pool: PoolSpec) -> Iterator[Problem]:
    if pool.containers and (known := pool.chosen_image.known) and not known.containers:
        fix = f"Use {'windows-containers-2019' if pool.is_windows else 'ubuntu-hpc-24.04'}."
        yield Problem("image", None, "This image has no container runtime.", fix)


def _slots(pool: PoolSpec) -> Iterator[Problem]:
    if pool.size and pool.slots > 4 * pool.size.cores:
        message = f"Batch allows four slots for each core, and {pool.vm_size} has {pool.size.cores}."
        yield Problem("taskSlots", pool.slots, message, f"Lower it to {4 * pool.size.cores} or less.")


def _inter_node_size(pool: PoolSpec) -> Iterator[Problem]:
    if pool.inter_node and (pool.max_nodes or 0) > _MAX_INTER_NODE:
        message = f"Batch's documented limit for an inter-node pool is {_MAX_INTER_NODE} nodes."
        yield Problem("interNode", True, message, "Split the pool, unless your account's limit is higher.")


def _formula(pool: PoolSpec) -> Iterator[Problem]:
    if pool.autoscale and pool.autoscale.formula is not None:
        try:
            evaluate(pool.autoscale.formula, History(datetime.now(UTC), task_slots=pool.slots))
        except FormulaError as error:
            cold = " A new pool has no samples." if error.code == "InsufficientSampleData" else ""
            fix = "Guard the samples with GetSamplePercent." if cold else "Correct the formula."
            yield Problem("autoscale.formula", None, f"Batch could not evaluate this. {error}{cold}", fix)


def _gpu_driver(pool: PoolSpec) -> Iterator[Problem]:
    if pool.gpu_driver and not pool.has_gpus:
        yield Problem(
            "gpuDriver", pool.gpu_driver, f"{pool.vm_size} has no GPU.", "Remove it, or use an N-series size."
        )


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
    Rule("unknown-vm-size", each_pool(_unknown_size), severity="warning"),
    Rule("unknown-image", each_pool(_unknown_image), severity="warning"),
    Rule("image-generation", each_pool(_generation)),
    Rule("no-container-runtime", each_pool(_container_runtime)),
    Rule("too-many-slots", each_pool(_slots)),
    Rule("inter-node-size", each_pool(_inter_node_size), severity="warning"),
    Rule("autoscale-formula", each_pool(_formula)),
    Rule("no-gpu", each_pool(_gpu_driver)),
    Rule("nextflow-pool", _nextflow),
)
