"""What a preview says of a roll: why the pool rolls, and whether both pools fit in the quota."""

from collections.abc import Sequence

from batchyard.errors import BatchyardError
from batchyard.plan.pool.capacity import quota_name
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.pace import extra_cores
from batchyard.plan.pool.sizes import can_avoid
from batchyard.plan.pool.stored_config import with_overrides
from batchyard.report.markdown import shortened

_MOST_CAUSES_SHOWN = 5
_LONGEST_VALUE_SHOWN = 60


def roll_causes(old: PoolDescription, new: PoolDescription) -> str:
    """Returns the words that complete "The pool rolls, because …"."""
    causes = [
        f"{difference.path} changes from {_brief(difference.old)} to {_brief(difference.new)}"
        for difference in new.differences(old)
        if difference.rolls
    ]
    if not causes:
        # None of the pool's own keys explains the roll. The other causes are nouns, which need "because of".
        causes = [f"of {cause}" for cause in new.other_causes(old)]
    text = "; ".join(causes[:_MOST_CAUSES_SHOWN])
    if len(causes) > _MOST_CAUSES_SHOWN:
        text += f", and {len(causes) - _MOST_CAUSES_SHOWN} more"
    return text


def _brief(value: str | None) -> str:
    if value is None:
        return "its default"
    return shortened(" ".join(value.split()), _LONGEST_VALUE_SHOWN)


def require_room(
    name: str,
    old: PoolDescription,
    new: PoolDescription,
    free: dict[str, int] | None,
    *,
    old_size: str | None = None,
    new_sizes: Sequence[str] = (),
) -> None:
    """Raises if the roll would have both pools at once, and a quota has no room for the old one.

    :param free: The cores that each quota has left with the new pool in place.
    :param old_size: The size that the old pool has fallen back to, if it has.
    :param new_sizes: All the sizes of a new pool that has `fallbackSizes`. A quota that is too small is no reason to
        refuse if one of these sizes does not draw on it, and has room in its own.
    """
    if new.strategy != "surge":
        # Every other strategy takes the old pool's nodes away first.
        return
    if not isinstance(free, dict):
        # The quotas are not known. In a preview, Pulumi may then pass a placeholder in spite of the type.
        return
    old = with_overrides(old)
    new = with_overrides(new)
    # Each pool is counted at its smallest number of nodes, `least`.
    extra_by_quota = extra_cores(old_size or old.vm_size, old.least, new.vm_size, new.pace)
    for quota, count in sorted(extra_by_quota.items()):
        is_short = quota in free and count > free[quota]
        if is_short and not can_avoid(quota, new_sizes, new.least, free):
            raise BatchyardError(
                f"The old and the new pool {name} do not fit side by side: the roll takes {count:,} more "
                f"{quota_name(quota)}, and the quota has {free[quota]:,.0f} left. [quota-roll]\n"
                f"Ask for more cores, or set pools.{name}.rollout.strategy to drainFirst. "
                "A low enough rollout.maxTotalNodes also makes room."
            )
