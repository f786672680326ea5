"""Rules for a pool's `fallbackSizes`.

A fallback changes only the size. The image, slots, disks and tasks stay, so they must suit every size.
"""

import re
from collections.abc import Iterator, Sequence

from batchyard.checks.rules.jobs import tasks_of
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.findings import Finding
from batchyard.plan.pool.sizes import on_size
from batchyard.spec import PoolSpec, StackSpec

_CHOOSE_ANOTHER = "Remove it, or choose a size that is more like vmSize."
_DOCKER_CPUS = re.compile(r"(?:^| )--cpus[= ](\d+(?:\.\d+)?)")


def _fallbacks(spec: StackSpec) -> Iterator[tuple[str, str, PoolSpec]]:
    """Yields the config path of each fallback size, the name of its pool, and the pool as it would be on that size."""
    for name, pool in spec.pools.items():
        for index, size in enumerate(pool.fallback_sizes):
            yield f"pools.{name}.fallbackSizes[{index}]", name, on_size(pool, size)


def _mismatches(pool: PoolSpec, other: PoolSpec) -> Iterator[str]:
    """Says why the work that is meant for `pool` could not run on `other`, which is that pool on a fallback size."""
    if other.architecture != pool.architecture:
        yield f"This size is {other.architecture}, and {pool.vm_size} is {pool.architecture}."
    if pool.has_gpus and not other.has_gpus:
        yield f"This size has no GPU, and {pool.vm_size} has."
    elif pool.has_gpus and other.has_amd_gpus != pool.has_amd_gpus:
        yield f"Its GPUs are of another make than those of {pool.vm_size}."
    elif pool.size and other.size and other.size.gpus < pool.size.gpus:
        yield f"This size has {other.size.gpus:g} GPU(s), and {pool.vm_size} has {pool.size.gpus:g}."
    if pool.task_slots == "cores" and (other.size is None or other.size.cores < pool.slots):
        has = f"has {other.size.cores}" if other.size else "is not known to have as many"
        yield f"`taskSlots: cores` gives each node the {pool.slots} slots of {pool.vm_size}, and this size {has}."
    if pool.inter_node and pool.size and other.size and pool.size.rdma != other.size.rdma:
        yield f"Only one of this size and {pool.vm_size} has InfiniBand, and MPI tasks are set up for one or the other."


def _drawbacks(pool: PoolSpec, other: PoolSpec) -> Iterator[str]:
    """Says what `other` has less of. Only the user knows whether the tasks need it."""
    if pool.size is None or other.size is None:
        return
    if other.size.memory_gib < pool.size.memory_gib:
        yield f"This size has {other.size.memory_gib:g} GiB of memory, and {pool.vm_size} has {pool.size.memory_gib:g}."
    if other.size.temp_disk_gib == 0 and pool.size.temp_disk_gib != 0:
        yield f"This size has no local disk, unlike {pool.vm_size}, so tasks' files go on the system disk."


def _tasks_with_more_cpus(spec: StackSpec, pool_name: str, other: PoolSpec) -> Iterator[str]:
    """Says which of the pool's container tasks ask Docker for more cores than `other` has."""
    for path, work, task in tasks_of(spec):
        if work.pool != pool_name or not task.image or not other.size:
            continue
        cpus = _DOCKER_CPUS.search(" ".join(task.container_options))
        if cpus and float(cpus[1]) > other.size.cores:
            yield f"This size has {other.size.cores} cores, so Docker would refuse the --cpus {cpus[1]} of {path}."


def _unsuitable(spec: StackSpec) -> Iterator[Problem]:
    for path, name, other in _fallbacks(spec):
        for message in (*_mismatches(spec.pools[name], other), *_tasks_with_more_cpus(spec, name, other)):
            yield Problem(path, other.vm_size, message, _CHOOSE_ANOTHER)


def _smaller(spec: StackSpec) -> Iterator[Problem]:
    for path, name, other in _fallbacks(spec):
        for message in _drawbacks(spec.pools[name], other):
            yield Problem(path, other.vm_size, message, "Make sure that the tasks fit, or remove it.")


def findings_on_other_sizes(spec: StackSpec, rules: Sequence[Rule]) -> Iterator[Finding]:
    """Applies the rules to each pool as it would be on each of its fallback sizes.

    A finding that the pool also has on its `vmSize` is left out, since it is reported there.
    """
    fallbacks = list(_fallbacks(spec))
    if not fallbacks:
        return
    on_first_sizes = {(finding.rule, finding.path) for rule in rules for finding in rule.apply(spec)}
    for path, name, other in fallbacks:
        after_fallback = spec.model_copy(update={"pools": {**spec.pools, name: other}})
        for rule in rules:
            for finding in rule.apply(after_fallback):
                if (finding.rule, finding.path) in on_first_sizes:
                    continue
                # Every finding moves to the fallback size's path. One about another key must therefore name that key.
                if finding.path == f"pools.{name}.vmSize":
                    message = finding.message
                    fix = finding.fix
                else:
                    message = f"It does not suit {finding.path}. {finding.message}"
                    fix = _CHOOSE_ANOTHER
                yield Finding(finding.rule, path, message, fix, other.vm_size, finding.severity)


RULES = (Rule("fallback-size", _unsuitable), Rule("fallback-size-smaller", _smaller))
