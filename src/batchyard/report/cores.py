"""Says how many cores a roll takes, and how the stack's peak changes."""

from collections import Counter
from collections.abc import Iterator

from batchyard.plan.pool.capacity import DEDICATED, SPOT, Nodes, cores, quota_name
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.stored_config import vm_sizes
from batchyard.report.markdown import bullet, code
from batchyard.report.pool_changes import PoolChange, pool_changes
from batchyard.report.preview import Preview

_ONE_DEDICATED_NODE = Nodes(1, 0)


def roll_cores(pool: PoolChange) -> str:
    """Returns a sentence on the cores that a roll takes."""
    if pool.new and not _has_known_size(pool.new):
        return "The cores of its size are not known."
    return f"Extra while it rolls: {_cores_in_words(_extra_cores(pool))}."


def _has_known_size(pool: PoolDescription) -> bool:
    """Tells whether the catalogue has each of the pool's sizes. A node of any other size counts as no cores."""
    return all(cores(size, _ONE_DEDICATED_NODE) for size in vm_sizes(pool))


def _most_cores(pool: PoolDescription, nodes: Nodes) -> Counter[str]:
    """Returns the most that these nodes take of each quota, on any of the pool's sizes."""
    most = Counter[str]()
    for size in vm_sizes(pool):
        # On counters, `|` keeps the larger count of each key, and `&` the smaller.
        most |= cores(size, nodes)
    return most


def _fewest_cores(pool: PoolDescription, nodes: Nodes) -> Counter[str]:
    """Returns the least that these nodes take of each quota, on any of the pool's sizes."""
    fewest = _most_cores(pool, nodes)
    for size in vm_sizes(pool):
        fewest &= cores(size, nodes)
    return fewest


def _extra_cores(change: PoolChange) -> Counter[str]:
    """Returns the most cores of each quota that a roll takes on top of the old pool's."""
    assert change.old and change.new
    peak = Counter[str]()
    # At each step of the roll, the new pool has added some nodes and the old one has released some. Either may be on
    # any of its sizes, so the worst case is counted. On counters, `-` drops what would be negative.
    for overlap in change.overlaps:
        peak |= _most_cores(change.new, overlap.added) - _fewest_cores(change.old, overlap.released)
    return peak


def _cores_in_words(counts: Counter[str]) -> str:
    parts = [f"{counts[quota]:,} {quota_name(quota)}" for quota in (DEDICATED, SPOT) if counts[quota]]
    return " and ".join(parts) or "no cores"


def core_items(preview: Preview) -> Iterator[str]:
    """Yields the report's bullets on cores: how the peak changes, what the rolls add, and what is not counted."""
    # If the preview failed before it showed what a pool was, there is nothing to compare that pool with.
    pools = [pool for pool in pool_changes(preview) if not pool.is_cut_short]
    growth, uncounted = _peak_growth(pools, preview)
    # The two totals come before the VM families.
    quotas = sorted(growth, key=lambda quota: (quota not in (DEDICATED, SPOT), quota))
    parts = [f"{growth[quota]:+,} {quota_name(quota)}" for quota in quotas if growth[quota]]
    if pools:
        yield bullet(f"With every pool at its maximum: {', '.join(parts) or 'no change'}.")
    extra = sum((_extra_cores(pool) for pool in pools if pool.rolls), Counter[str]())
    if extra:
        yield bullet(f"During the rolls: {_cores_in_words(extra)} on top of today's.")
    if uncounted:
        yield bullet("Not counted, since a formula or an unknown size decides:", [code(name) for name in uncounted])


def _peak_growth(pools: list[PoolChange], preview: Preview) -> tuple[Counter[str], list[str]]:
    """Returns how the pools' peak grows in each quota, and the names of the pools whose peak is not known."""
    # A pool's `PoolReady` has the pool's name, and is deleted only when the pool leaves the config.
    leaving_config = {change.name for change in preview.of("PoolReady") if change.new is None}
    growth = Counter[str]()
    uncounted = []
    for pool in pools:
        # A pool that is only left over from an earlier roll is no part of today's peak.
        is_left_over = pool.new is None and pool.name not in leaving_config
        before = _peak_cores(None if is_left_over else pool.old)
        after = _peak_cores(pool.new)
        if before is None or after is None:
            uncounted.append(pool.name)
            continue
        growth.subtract(before)
        growth.update(after)
    return growth, uncounted


def _peak_cores(pool: PoolDescription | None) -> Counter[str] | None:
    """Returns the most cores that a pool takes of each quota. A pool that is not there takes none.

    The result is None if a formula decides the pool's size, or if the cores of its VM size are not known.
    """
    if pool is None:
        return Counter()
    if pool.most is None or not _has_known_size(pool):
        return None
    return _most_cores(pool, pool.most)
