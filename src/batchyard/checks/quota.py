"""Rules for the account's quotas, where those are known. What other stacks use of a shared account is not counted."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from batchyard.checks.rule import Problem, Rule
from batchyard.plan.capacity import (
    DEDICATED,
    SPOT,
    Nodes,
    cores,
    least_nodes,
    most_nodes,
    overlaps_in_a_roll,
    quota_name,
)
from batchyard.plan.probe import probes_on_spot
from batchyard.plan.slurm_cluster import sized_pools
from batchyard.spec import StackSpec, catalogue
from batchyard.spec.base import suggest

_ASK = "Ask for more under Quotas on the Batch account in the Azure portal"


def _limits(spec: StackSpec) -> dict[str, int]:
    quotas = spec.checks.quotas
    spellings = {size.quota_family.lower(): size.quota_family for size in catalogue.vm_sizes().values()}
    limits = {spellings.get(name.lower(), name): limit for name, limit in quotas.families.items()}
    totals = {DEDICATED: quotas.dedicated_cores, SPOT: quotas.spot_cores}
    return limits | {key: limit for key, limit in totals.items() if limit is not None}


def _least(spec: StackSpec) -> dict[str, Counter[str]]:
    return {name: cores(pool.vm_size, least_nodes(pool)) for name, pool in sized_pools(spec).items()}


def headroom(spec: StackSpec) -> dict[str, int]:
    """The cores of each known quota that are left with every pool at its least."""
    used = sum(_least(spec).values(), Counter[str]())
    return {quota: limit - used[quota] for quota, limit in _limits(spec).items()}


def _over(spec: StackSpec, uses: Mapping[str, Counter[str]]) -> Iterator[tuple[str, str, int, int]]:
    """Each quota that is passed, with the pool that takes most of it, the total and the limit."""
    for quota, limit in sorted(_limits(spec).items()):
        if (total := sum(use[quota] for use in uses.values())) > limit:
            yield quota, max(sorted(uses), key=lambda name: uses[name][quota]), total, limit


def _too_little(spec: StackSpec) -> Iterator[Problem]:
    if not _limits(spec) and spec.checks.quotas.pools is None and spec.checks.quotas.jobs is None:
        return
    for quota, name, total, limit in _over(spec, _least(spec)):
        message = f"The pools need {total:,} {quota_name(quota)}, and the account's quota is {limit:,}."
        yield Problem(f"pools.{name}", None, message, f"{_ASK}, or use fewer nodes.")
    for name, pool in sized_pools(spec).items():
        if (pool.readiness.probe.enabled or pool.autoscale) and not sum(least_nodes(pool)):
            borrowed = cores(pool.vm_size, Nodes(0, 1) if probes_on_spot(pool) else Nodes(1, 0))
            for quota, _, total, limit in _over(spec, {name: borrowed}):
                message = f"A single node has {total:,} {quota_name(quota)}, and the quota is {limit:,}."
                yield Problem(f"pools.{name}", None, message, f"{_ASK}, or use another size.")
    # A schedule's job takes a place beside the schedule's own.
    counts = {
        "pools": len(spec.pools),
        "jobs": len(spec.jobs) + 2 * len(spec.schedules) + len(spec.slurm.pools if spec.slurm else ()),
    }
    for key, count in counts.items():
        if (most := getattr(spec.checks.quotas, key)) is not None and count > most:
            yield Problem(key, None, f"The stack needs {count} {key}, and the account's quota is {most}.", f"{_ASK}.")


def _unknown_families(spec: StackSpec) -> Iterator[Problem]:
    """The account's own names all have this form, whether or not the catalogue knows them."""
    for name in spec.checks.quotas.families:
        if not re.search("(?i)family|promo", name):
            fix = suggest(f"standard{name}Family", {size.quota_family for size in catalogue.vm_sizes().values()})
            yield Problem(f"checks.quotas.families.{name}", None, "This is not the name of a VM family.", fix)


def _peaks(spec: StackSpec) -> Iterator[Problem]:
    uses = {name: cores(pool.vm_size, most_nodes(pool) or Nodes()) for name, pool in sized_pools(spec).items()}
    left = headroom(spec)
    for quota, name, total, limit in _over(spec, uses):
        if left[quota] >= 0:
            message = f"At their maximum the pools take {total:,} {quota_name(quota)}, and the quota is {limit:,}."
            yield Problem(f"pools.{name}", None, message, f"{_ASK}, or lower maxNodes.")


def _rolls(spec: StackSpec) -> Iterator[Problem]:
    left, surging = headroom(spec), {name: pool for name, pool in sized_pools(spec).items() if overlaps_in_a_roll(pool)}
    for name, pool in surging.items():
        taken = cores(pool.vm_size, least_nodes(pool))
        if short := next((quota for quota in sorted(left) if 0 <= left[quota] < taken[quota]), None):
            message = f"A roll needs {taken[short]:,} more {quota_name(short)}, and the quota has {left[short]:,} left."
            yield Problem(f"pools.{name}.rollout", None, message, "Set its strategy to drainFirst, or ask for more.")
    if surging and len(spec.pools) == spec.checks.quotas.pools:
        yield Problem("pools", None, "A roll needs one more pool than the account's quota.", f"{_ASK}.")


RULES = (
    Rule("quota", _too_little),
    Rule("quota-peak", _peaks),
    Rule("quota-roll", _rolls),
    Rule("invalid-value", _unknown_families),
)
