"""The checks that `PoolReady` makes while Pulumi compares it with its state, before anything has changed."""

import pulumi

from batchyard.dataplane.pools.narrowing import NarrowingRoll
from batchyard.dynamic.foresight import try_reading
from batchyard.dynamic.joint_rolls import require_pool_quota, require_room_beside_other_rolls
from batchyard.dynamic.pool_ready_properties import PoolReadyProps, sizes_of
from batchyard.dynamic.properties import changed, is_another_account
from batchyard.dynamic.provider import Provider
from batchyard.dynamic.roll_preview import require_room, roll_causes
from batchyard.plan.pool.description import PoolDescription


def foresee_change(provider: Provider, olds: PoolReadyProps, news: PoolReadyProps) -> None:
    """Says why the pool rolls, and raises if the roll cannot fit. Of a pool that stays, it warns of an odd size."""
    old = PoolDescription.read(olds.get("description"))
    new = PoolDescription.read(news.get("description"))
    # A renamed pool may have another hash and still be the same pool. Its token then stays.
    if old and new and new.rolls_from(old) and changed(olds, news, ["token"]):
        _foresee_roll(provider, olds, news, old, new)
    elif olds.get("otherSize"):
        _warn_if_unlisted(olds["otherSize"], news)


def _foresee_roll(
    provider: Provider, olds: PoolReadyProps, news: PoolReadyProps, old: PoolDescription, new: PoolDescription
) -> None:
    name = news["pool"]
    pulumi.log.info(f"{name} rolls, because {roll_causes(old, new)}")
    free = news.get("freeCores")
    old_size = olds.get("otherSize")
    require_room(name, old, new, free, old_size=old_size, new_sizes=sizes_of(news))
    if is_another_account(olds, news):
        # The other checks are about old and new pools that share an account's quotas and jobs.
        return
    account_id = olds["account"]["id"]
    require_room_beside_other_rolls(account_id, name, old, new, free, old_size=old_size, new_sizes=sizes_of(news))
    require_pool_quota(account_id, name, old, new, news.get("freePools"))
    if new.slots < old.slots:
        _warn_of_wide_tasks(provider, olds, news, old.slots, new.slots)


def _warn_of_wide_tasks(
    provider: Provider, olds: PoolReadyProps, news: PoolReadyProps, old_slots: int, new_slots: int
) -> None:
    """Warns of queued tasks that need more slots than the new pool's nodes have."""
    # A preview does not know a generated id yet, and a fixed one it does.
    keeps_id = str(news["poolId"]).lower() == olds["poolId"].lower()
    # Renaming the stack does not update this resource, so the jobs may have either mark.
    roll = NarrowingRoll(news["pool"], olds["poolId"], keeps_id, old_slots, new_slots, news["owner"], [olds["owner"]])
    warnings = try_reading(provider, olds, roll.warnings)
    if warnings is None:
        warnings = [roll.unchecked("its queued tasks could not be read")]
    for warning in warnings:
        pulumi.log.warn(warning)


def _warn_if_unlisted(vm_size: str | None, props: PoolReadyProps) -> None:
    if vm_size not in sizes_of(props):
        name = props["pool"]
        pulumi.log.warn(
            f"{name} runs on {vm_size}, which is not among its fallbackSizes, so checks and estimates leave it out. "
            f"The pool keeps that size until it rolls. To roll it now, raise pools.{name}.rollout.revision."
        )
