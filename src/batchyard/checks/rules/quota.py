"""Rules for the account's quotas, where those are known. What other stacks use of a shared account is not counted.

A quota of cores goes by the name `DEDICATED`, `SPOT` or that of a VM family. A dedicated node counts against two of
them: the total and its family's.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from batchyard.checks.rules import dates
from batchyard.checks.rules.rule import Problem, Rule
from batchyard.plan.pool.capacity import (
    DEDICATED,
    SPOT,
    Nodes,
    cores,
    least_nodes,
    most_nodes,
    overlaps_in_a_roll,
    quota_name,
)
from batchyard.plan.pool.pace import Pace, extra_cores
from batchyard.plan.pool.probe import probes_on_spot
from batchyard.plan.pool.sizes import can_avoid, family_cores, family_has_room, on_each_size
from batchyard.plan.slurm.cluster import deployed_pools
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec, StackSpec, catalogue
from batchyard.spec.base import suggest
from batchyard.spec.checks import QuotasSpec

_ASK_BATCH = "Ask for more under Quotas on the Batch account in the Azure portal"
_ASK_COMPUTE = "Ask for more under Quotas, Compute, in the Azure portal"
_MOST_ALTERNATIVES = 5
_MOST_EXTRA_MEMORY = 1.25
"""A size with more than this many times the memory no longer counts as the same shape."""


class _Excess(NamedTuple):
    """A quota of cores that is less than the pools need."""

    quota: str
    largest_pool: str
    """Of those pools, this one takes the most of the quota."""
    needed: int
    limit: int


def account_quotas(spec: StackSpec, properties: Body) -> QuotasSpec:
    """Reads the quotas from an account's properties. An account in user-subscription mode has none for cores."""
    families: dict[str, int] = {}
    if properties.get("dedicatedCoreQuotaPerVMFamilyEnforced"):
        for family in properties.get("dedicatedCoreQuotaPerVMFamily") or []:
            families[family["name"]] = family["coreQuota"]
    if families:
        # An account lists every family that Batch offers it, even those with no cores. So any other has none.
        listed = {name.lower() for name in families}
        sizes = [each.size for pool in deployed_pools(spec).values() for each in on_each_size(pool)]
        for size in sizes:
            if size and size.quota_family and size.quota_family.lower() not in listed:
                families[size.quota_family] = 0
    return QuotasSpec(
        dedicated_cores=properties.get("dedicatedCoreQuota"),
        spot_cores=properties.get("lowPriorityCoreQuota"),
        families=families,
        pools=properties.get("poolQuota"),
        jobs=properties.get("activeJobAndJobScheduleQuota"),
    )


def _ask_for_cores(spec: StackSpec) -> str:
    return _ASK_COMPUTE if spec.account.is_user_subscription else _ASK_BATCH


@functools.cache
def _family_spellings() -> dict[str, str]:
    """Maps the name of each VM family in lower case to the catalogue's spelling."""
    return {size.quota_family.lower(): size.quota_family for size in catalogue.vm_sizes().values()}


def _limits(spec: StackSpec) -> dict[str, int]:
    """Returns each known quota of cores, with the families spelt as the catalogue spells them."""
    quotas = spec.checks.quotas
    limits = {_family_spellings().get(name.lower(), name): limit for name, limit in quotas.families.items()}
    if quotas.dedicated_cores is not None:
        limits[DEDICATED] = quotas.dedicated_cores
    if quotas.spot_cores is not None:
        limits[SPOT] = quotas.spot_cores
    return limits


def _pools_as_they_fit(spec: StackSpec) -> dict[str, PoolSpec]:
    """Returns each pool on the first of its sizes whose family has room, or else on its `vmSize`.

    The pools that have no choice take their cores first.
    """
    pools = deployed_pools(spec)
    free = _limits(spec)
    for name in sorted(pools, key=lambda name: (bool(pools[name].fallback_sizes), name)):
        pool = pools[name]
        nodes = least_nodes(pool)
        # A pool that starts empty takes no cores from the others, but its size must still have room for one node.
        needed = nodes if sum(nodes) else _one_node(pool)
        fitting = [each for each in on_each_size(pool) if family_has_room(each.vm_size, needed, free)]
        pools[name] = fitting[0] if fitting else pool
        for quota, count in family_cores(pools[name].vm_size, nodes).items():
            if quota in free:
                free[quota] -= count
    return pools


def _one_node(pool: PoolSpec) -> Nodes:
    """Returns the first node that a pool which starts empty needs, of the kind that its probe runs on."""
    return Nodes(spot=1) if probes_on_spot(pool) else Nodes(dedicated=1)


def _least_cores(spec: StackSpec) -> dict[str, Counter[str]]:
    """Returns, for each pool, the cores that it takes of each quota when it is at its smallest."""
    return {name: cores(pool.vm_size, least_nodes(pool)) for name, pool in _pools_as_they_fit(spec).items()}


def headroom(spec: StackSpec) -> dict[str, int]:
    """Returns the cores that are left of each known quota, with every pool at its smallest."""
    used = sum(_least_cores(spec).values(), Counter[str]())
    return {quota: limit - used[quota] for quota, limit in _limits(spec).items()}


def _excesses(spec: StackSpec, cores_by_pool: Mapping[str, Counter[str]]) -> Iterator[_Excess]:
    for quota, limit in sorted(_limits(spec).items()):
        taken = {name: pool_cores[quota] for name, pool_cores in cores_by_pool.items()}
        needed = sum(taken.values())
        if needed > limit:
            largest_pool = max(sorted(taken), key=taken.__getitem__)
            yield _Excess(quota, largest_pool, needed, limit)


def has_same_shape(size: catalogue.VmSize, other: catalogue.VmSize) -> bool:
    """Tells whether `other` has the size's processors, about its memory, and any InfiniBand or local disk it has."""
    return (
        (other.cores, other.gpus, other.architecture) == (size.cores, size.gpus, size.architecture)
        and size.memory_gib <= other.memory_gib <= _MOST_EXTRA_MEMORY * size.memory_gib
        and (other.rdma or not size.rdma)
        and (_has_local_disk(other) or not _has_local_disk(size))
    )


def _has_local_disk(size: catalogue.VmSize) -> bool:
    """Tells whether a VM size has a local disk. A disk of unknown capacity is still a disk."""
    return size.temp_disk_gib != 0


def sizes_like(pool: PoolSpec) -> list[catalogue.VmSize]:
    """Returns the other sizes of the pool's shape that boot its image and have not retired.

    Those with no announced end come first.
    """
    if pool.size is None:
        return []
    image = pool.chosen_image.known
    generations = {image.generation} if image else pool.size.generations
    today = dates.today()
    fitting = []
    for other in catalogue.vm_sizes().values():
        has_retired = other.retires is not None and other.retires <= today
        if other == pool.size or has_retired:
            continue
        if has_same_shape(pool.size, other) and generations <= other.generations:
            fitting.append(other)
    return sorted(fitting, key=lambda other: (other.retires is not None, other.memory_gib, other.name))


def _fix(spec: StackSpec, pool_name: str, quota: str, needed: int, otherwise: str) -> str:
    """Returns the fix for a pool that needs this many cores of a quota which lacks them.

    `otherwise` says how the pool could do with less. It is left out when a size of the same shape has quota, and when
    the quota is zero, where less would not help.
    """
    left = headroom(spec)
    alternatives = []
    if quota not in (DEDICATED, SPOT):
        similar_sizes = sizes_like(deployed_pools(spec)[pool_name])
        alternatives = [size.name for size in similar_sizes if left.get(size.quota_family, 0) >= needed]
    if alternatives:
        listed = ", ".join(alternatives[:_MOST_ALTERNATIVES])
        return f"{_ask_for_cores(spec)}, or use a size of the same shape whose family has quota: {listed}."
    ways = [_ask_for_cores(spec)]
    if _limits(spec)[quota] > 0:
        ways.append(otherwise)
    if quota != SPOT and left.get(SPOT, 0) >= needed:
        ways.append("use Spot nodes, which have quota")
    return f"{', or '.join(ways)}."


def _exceeded_quotas(spec: StackSpec) -> Iterator[Problem]:
    if _limits(spec):
        yield from _too_few_cores(spec)
        yield from _too_few_cores_for_one_node(spec)
    yield from _too_many_pools_or_jobs(spec)


def _too_few_cores(spec: StackSpec) -> Iterator[Problem]:
    least_cores = _least_cores(spec)
    for quota, name, needed, limit in _excesses(spec, least_cores):
        message = f"The pools need {needed:,} {quota_name(quota)}, and the account's quota is {limit:,}."
        if spec.account.is_user_subscription:
            message = f"The pools need {needed:,} {quota_name(quota)}, and the subscription's quota leaves {limit:,}."
        fix = _fix(spec, name, quota, least_cores[name][quota], "use fewer nodes")
        yield Problem(f"pools.{name}", None, message, fix)


def _too_few_cores_for_one_node(spec: StackSpec) -> Iterator[Problem]:
    """Finds a pool whose quota is too small for even one node.

    A pool that starts with no nodes still needs one, for its probe or when it scales up.
    """
    for name, pool in _pools_as_they_fit(spec).items():
        starts_empty = sum(least_nodes(pool)) == 0
        if not starts_empty or not (pool.readiness.probe.enabled or pool.autoscale):
            continue
        for quota, _, needed, limit in _excesses(spec, {name: cores(pool.vm_size, _one_node(pool))}):
            message = f"A single node has {needed:,} {quota_name(quota)}, and the quota is {limit:,}."
            yield Problem(f"pools.{name}", None, message, _fix(spec, name, quota, needed, "use a smaller size"))


def _too_many_pools_or_jobs(spec: StackSpec) -> Iterator[Problem]:
    quotas = spec.checks.quotas
    # A schedule takes two places in the quota of jobs: its own, and that of the job which it starts.
    jobs = len(spec.jobs) + 2 * len(spec.schedules)
    if spec.slurm:
        # Each of Slurm's pools has one job, whose tasks are the Slurm nodes.
        jobs += len(spec.slurm.pools)
    for key, count, limit in (("pools", len(spec.pools), quotas.pools), ("jobs", jobs, quotas.jobs)):
        if limit is not None and count > limit:
            message = f"The stack needs {count} {key}, and the account's quota is {limit}."
            yield Problem(key, None, message, f"{_ASK_BATCH}.")


def _unknown_families(spec: StackSpec) -> Iterator[Problem]:
    """Finds a quota whose name is not that of a VM family.

    Every family's name has `Family` or `Promo` in it, so one that the catalogue lacks is still accepted.
    """
    for name in spec.checks.quotas.families:
        if not re.search("(?i)family|promo", name):
            fix = suggest(f"standard{name}Family", {size.quota_family for size in catalogue.vm_sizes().values()})
            yield Problem(f"checks.quotas.families.{name}", None, "This is not the name of a VM family.", fix)


def _peaks(spec: StackSpec) -> Iterator[Problem]:
    """Finds a quota that holds the pools at their smallest, but not at their largest.

    A pool with a formula of the user's own has no known maximum and can have no `minNodes`, so it counts as empty.
    """
    pools = _pools_as_they_fit(spec)
    most_cores = {name: cores(pool.vm_size, most_nodes(pool) or Nodes()) for name, pool in pools.items()}
    left = headroom(spec)
    for quota, name, needed, limit in _excesses(spec, most_cores):
        # A quota that the pools exceed even at their smallest is reported as an error already.
        if left[quota] >= 0:
            message = f"At their maximum the pools take {needed:,} {quota_name(quota)}, and the quota is {limit:,}."
            yield Problem(f"pools.{name}", None, message, f"{_ask_for_cores(spec)}, or lower maxNodes.")


def _certain_fallbacks(spec: StackSpec) -> Iterator[Problem]:
    """Finds a pool that is sure to use one of its `fallbackSizes`, because its `vmSize` lacks the quota."""
    for name, pool in _pools_as_they_fit(spec).items():
        first_size = spec.pools[name].vm_size
        if spec.pools[name].fallback_sizes and pool.vm_size != first_size:
            message = f"This size's family has too little quota, so the pool will fall back to {pool.vm_size}."
            yield Problem(
                f"pools.{name}.vmSize", first_size, message, f"{_ask_for_cores(spec)}, if you want this size."
            )


def _rolls(spec: StackSpec) -> Iterator[Problem]:
    """Finds a quota that holds the pools, but not one of them and its replacement side by side.

    A quota with less than nothing left is passed over, since it is reported as an error already.
    """
    left = headroom(spec)
    on_first_sizes = deployed_pools(spec)
    surging = {name: pool for name, pool in _pools_as_they_fit(spec).items() if overlaps_in_a_roll(pool)}
    for name, pool in surging.items():
        taken = extra_cores(pool.vm_size, least_nodes(pool), pool.vm_size, Pace.of(pool))
        too_small = [quota for quota in sorted(left) if 0 <= left[quota] < taken[quota]]
        # A quota does not stop the roll if the new pool can fall back to a size that takes none of it.
        sizes = on_first_sizes[name].sizes
        too_small = [quota for quota in too_small if not can_avoid(quota, sizes, least_nodes(pool), left)]
        if too_small:
            quota = too_small[0]
            message = f"A roll needs {taken[quota]:,} more {quota_name(quota)}, and the quota has {left[quota]:,} left."
            yield Problem(f"pools.{name}.rollout", None, message, "Set its strategy to drainFirst, or ask for more.")
    # The new pool is made before the old one is deleted, even with drainFirst. Only a fixed `poolId` reverses that.
    needs_another_pool = any(not pool.pool_id for pool in spec.pools.values())
    if needs_another_pool and len(spec.pools) == spec.checks.quotas.pools:
        yield Problem("pools", None, "A roll needs one more pool than the account's quota.", f"{_ASK_BATCH}.")


def _rolls_of_all_pools(spec: StackSpec) -> Iterator[Problem]:
    """Finds a quota that holds the roll of any one pool, but not of all at once, as the stack's `revision` asks."""
    if "revision" not in spec.model_fields_set:
        return
    pools = _pools_as_they_fit(spec).values()
    surging = [pool for pool in pools if overlaps_in_a_roll(pool)]
    rolls = [extra_cores(pool.vm_size, least_nodes(pool), pool.vm_size, Pace.of(pool)) for pool in surging]
    for quota, left in sorted(headroom(spec).items()):
        taken = [roll[quota] for roll in rolls]
        if max(taken, default=0) <= left < sum(taken):
            message = (
                f"A change to this rolls all pools at once. That needs {sum(taken):,} more {quota_name(quota)}, "
                f"and the quota has {left:,} left."
            )
            fix = "Set some pools' rollout.strategy to drainFirst, or ask for more."
            yield Problem("revision", None, message, fix)
            break
    # The new pool is made before the old one is deleted, even with drainFirst. Only a fixed `poolId` reverses that.
    at_once = len(pools) + len([pool for pool in pools if not pool.pool_id])
    limit = spec.checks.quotas.pools
    # A quota that has no room for even one more pool is reported by another rule.
    if limit is not None and len(pools) < limit < at_once:
        message = f"A change to this rolls all pools at once. That makes {at_once} pools, and the quota is {limit}."
        yield Problem("revision", None, message, f"{_ASK_BATCH}, or raise one pool's rollout.revision in each deploy.")


RULES = (
    Rule("quota", _exceeded_quotas),
    Rule("quota-fallback", _certain_fallbacks),
    Rule("quota-peak", _peaks),
    Rule("quota-roll", _rolls),
    Rule("quota-roll", _rolls_of_all_pools),
    Rule("invalid-value", _unknown_families),
)
