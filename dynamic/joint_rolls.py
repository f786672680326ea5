"""Refuses rolls that each fit in the quota, but not together.

Pulumi rolls pools side by side, and deletes the old ones only at the end. A pool's resource knows nothing of the
others, but one host process serves the whole run. So each roll notes in this module how much quota it takes.
"""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from batchyard.errors import BatchyardError
from batchyard.plan.pool.capacity import Nodes, cores, quota_name
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.pace import extra_cores
from batchyard.plan.pool.sizes import family_cores, family_has_room
from batchyard.plan.pool.stored_config import with_overrides


@dataclass(frozen=True)
class _Roll:
    """One pool's roll, with the extra cores that it takes unless its new pool falls back."""

    extra: Counter[str]
    """The extra cores, by quota."""
    nodes: Nodes
    """The fewest nodes that the new pool has."""
    sizes: Sequence[str]
    """All the sizes that the new pool may take. This is empty unless it has `fallbackSizes`."""

    def cores_within(self, left: Mapping[str, int]) -> Counter[str]:
        """Returns the extra cores that the roll takes, given the cores that are `left` in each quota.

        If a VM family has too few left, the new pool is taken to fall back to its first size that has room. If no
        size has room, the cores are returned as they are, and so exceed the quota.
        """
        lacking = {quota for quota, count in self.extra.items() if quota in left and count > left[quota]}
        if not lacking:
            return self.extra
        for size in self.sizes:
            if lacking.isdisjoint(cores(size, self.nodes)) and family_has_room(size, self.nodes, left):
                in_other_quotas = {quota: count for quota, count in self.extra.items() if quota not in lacking}
                return Counter({**in_other_quotas, **family_cores(size, self.nodes)})
        return self.extra


_lock = threading.Lock()
_rolls: dict[str, dict[str, _Roll]] = {}
"""These are the rolls of this run, by the account's id and then by the pool's name."""
_doubled_pools: dict[str, set[str]] = {}
"""These are the names of the pools that exist twice during this run, by the account's id."""


def require_pool_quota(
    account_id: str, name: str, old: PoolDescription, new: PoolDescription, free: float | None
) -> None:
    """Notes a pool's roll, and raises if the rolls noted so far need more further pools than the quota leaves.

    With drainFirst too, the new pool is made before the old one is deleted. Only a pool that has a `poolId` both before
    and after the roll is deleted first.

    :param free: How many more pools the account may have. It is None or Pulumi's placeholder while it is unknown.
    """
    if old.strategy == new.strategy == "poolId" or not isinstance(free, int | float):
        return
    with _lock:
        doubled = _doubled_pools.setdefault(account_id.lower(), set())
        doubled.add(name)
        names = sorted(doubled)
    if len(names) > free:
        fix = "Ask for more pools under Quotas on the Batch account in the Azure portal"
        if free > 0:
            fix += ", or roll one pool in each deploy"
        raise BatchyardError(
            f"Rolling {', '.join(names)} takes {len(names)} more pool(s), and the account's quota leaves {free:.0f}. "
            f"[quota-roll]\n{fix}."
        )


def require_room_beside_other_rolls(
    account_id: str,
    name: str,
    old: PoolDescription,
    new: PoolDescription,
    free: dict[str, int] | None,
    *,
    old_size: str | None = None,
    new_sizes: Sequence[str] = (),
) -> None:
    """Notes a pool's roll, and raises if a quota has no room for it and for those that were noted before.

    :param free: The cores that each quota has left with the new pools in place.
    :param old_size: The size that the old pool has fallen back to, if it has.
    :param new_sizes: All the sizes of a new pool that has `fallbackSizes`.
    """
    # Only a surge has the nodes of both pools at once. Unknown free cores are None or Pulumi's placeholder.
    if new.strategy != "surge" or not isinstance(free, dict):
        return
    old = with_overrides(old)
    new = with_overrides(new)
    extra = extra_cores(old_size or old.vm_size, old.least, new.vm_size, new.pace)
    with _lock:
        rolls = _rolls.setdefault(account_id.lower(), {})
        rolls[name] = _Roll(extra, new.least, new_sizes)
        rolls_so_far = dict(rolls)
    cores_by_pool = _share_out_cores(rolls_so_far, free)
    for quota in sorted(free):
        taken = {pool: counts[quota] for pool, counts in cores_by_pool.items() if counts[quota]}
        needed = sum(taken.values())
        if taken and needed > free[quota]:
            raise BatchyardError(
                f"The pools {', '.join(sorted(taken))} roll at once, and do not fit in the quota together: they need "
                f"{needed:,} more {quota_name(quota)}, and it leaves {free[quota]:,.0f}. [quota-roll]\n"
                "Ask for more cores, or give some of them the rollout.strategy drainFirst or a low "
                "rollout.maxTotalNodes, or roll one pool in each deploy."
            )


def _share_out_cores(rolls: Mapping[str, _Roll], free: Mapping[str, int]) -> dict[str, Counter[str]]:
    """Returns the extra cores of each roll. The pools that have no choice of size take theirs first."""
    left = dict(free)
    cores_by_pool = {}
    for name in sorted(rolls, key=lambda name: (bool(rolls[name].sizes), name)):
        cores_by_pool[name] = rolls[name].cores_within(left)
        for quota in left:
            left[quota] -= cores_by_pool[name][quota]
    return cores_by_pool
