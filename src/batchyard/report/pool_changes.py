"""Works out from a preview's resources what happens to each pool as a whole."""

from dataclasses import dataclass
from typing import NamedTuple

from batchyard.plan.pool.capacity import Nodes
from batchyard.plan.pool.description import PoolDescription
from batchyard.plan.pool.pace import trimmed
from batchyard.plan.pool.stored_config import with_overridden_nodes
from batchyard.plan.wire import POOL_KEY
from batchyard.report.kinds import POOL_COMPONENT
from batchyard.report.preview import Change, Inputs, Preview


class Overlap(NamedTuple):
    """One moment of a roll: the nodes that the new pool has, and those that the old pool has given up for them."""

    added: Nodes
    released: Nodes


@dataclass
class PoolChange:
    """One pool before and after a deploy."""

    name: str
    old: PoolDescription | None = None
    new: PoolDescription | None = None
    previous_name: str | None = None
    """The name that it had, if this deploy renames it."""
    is_taken_over: bool = False
    """Whether it is renamed and keeps its `PoolGuard`. It does not roll then, since only the name changed its hash."""
    moves: bool = False
    """Whether it moves to another Batch account, because its account is replaced. That does not count as a roll."""
    is_remade: bool = False
    """Whether the pool under its fixed id is deleted and made again, even if its config is back to what it was."""
    is_made_already: bool = False
    """Whether a deploy that did not finish has already put the new pool under its fixed id."""
    is_cut_short: bool = False
    """Whether the stack already has the pool, and the preview failed before it showed what the pool was."""

    @property
    def rolls(self) -> bool:
        if not self.old or not self.new or self.moves:
            return False
        if self.is_remade:
            return True
        if self.old.fields.get("poolId") != self.new.fields.get("poolId"):
            return True
        return self.new.rolls_from(self.old) and not self.is_taken_over

    @property
    def strategy(self) -> str:
        """Returns the way in which the pool rolls.

        That is its `rollout.strategy`, or `poolId` if it is deleted before its successor is made. Only a pool whose id
        is fixed both before and after is.
        """
        assert self.old and self.new
        if self.new.strategy == "poolId" and self.old.strategy != "poolId":
            return self.new.fields.get("rollout.strategy", "surge")
        return self.new.strategy

    @property
    def overlaps(self) -> list[Overlap]:
        """Returns each step of a roll in which both pools may have nodes."""
        if self.old is None or self.new is None or self.strategy != "surge":
            return []
        pace = self.new.pace
        old = self.old.least
        overlaps = []
        for step in pace.steps(sum(old)):
            kept = trimmed(old, step.old)
            released = Nodes(old.dedicated - kept.dedicated, old.spot - kept.spot)
            overlaps.append(Overlap(self._proved_nodes if step.new is None else pace.nodes(step.new), released))
        return overlaps

    @property
    def empties_old_pool(self) -> bool:
        """Tells whether the old pool is left without nodes before its jobs have moved."""
        assert self.old and self.new
        if self.strategy != "surge":
            return True
        # A new pool that may fill the cap by itself leaves no room for the old one.
        cap = self.new.pace.max_total_nodes
        return cap is not None and cap <= sum(self.new.most or self.new.least)

    @property
    def _proved_nodes(self) -> Nodes:
        """Returns the nodes of a new pool that is ready. A pool without nodes borrows one for its probe."""
        pool = self.new
        assert pool
        is_probed = pool.fields.get("readiness.probe.enabled") != "false"
        if sum(pool.least) or not is_probed:
            return pool.least
        has_only_spot = pool.most and pool.most.spot and not pool.most.dedicated
        return Nodes(spot=1) if has_only_spot else Nodes(dedicated=1)


def pool_changes(preview: Preview) -> list[PoolChange]:
    """Returns the pools that change, in the order of their names."""
    present_names = _present_names(preview)
    pools = {name: PoolChange(name, previous_name=previous) for previous, name in present_names.items()}

    def pool_of(inputs: Inputs) -> PoolChange:
        stored_name: str = inputs["pool"]
        name = present_names.get(stored_name, stored_name)
        return pools.setdefault(name, PoolChange(name))

    for guard in preview.of("PoolGuard"):
        _note_guard(pool_of(guard.new or guard.old or {}), guard)
    for ready in preview.of("PoolReady"):
        if ready.old and ready.new:
            _note_readiness(pool_of(ready.new), ready.old, ready.new)
    # A failed roll has left its own pool under a fixed id, so a revert replaces that one too.
    replaced_ids = [change.new.get("poolName") for change in preview.of("Pool") if change.new and change.is_replaced]
    added_pools = {change.name for change in preview.of(POOL_COMPONENT, "PoolReady") if change.old is None}
    new_guards = {change.new["pool"] for change in preview.of("PoolGuard") if change.new and change.old is None}
    created_ids = [change.new.get("poolName") for change in preview.of("Pool") if change.new and change.old is None]
    for pool in pools.values():
        pool.is_cut_short = bool(preview.errors) and pool.old is None and pool.name not in added_pools
        fixed_id = pool.new.fields.get("poolId") if pool.new else None
        pool.is_remade = fixed_id is not None and fixed_id in replaced_ids
        # A roll with neither its pool nor its guard left to make was begun by an earlier deploy. A preview that has
        # failed may lack any of its steps, so it cannot show that.
        if pool.rolls and pool.strategy == "poolId" and not preview.errors:
            pool.is_made_already = not (pool.is_remade or fixed_id in created_ids or pool.name in new_guards)
    return [pool for _, pool in sorted(pools.items()) if pool.old or pool.new]


def pools_made_in_place(preview: Preview) -> dict[str, Change]:
    """Returns each Batch pool that is made without another one being retired for it, by the pool's name."""
    changes = preview.of("Pool")
    retired = {pool_name(change.old) for change in changes if change.old and change.new is None}
    made = {pool_name(each.new): each for each in changes if each.new and (each.old is None or each.is_replaced)}
    return {name: change for name, change in made.items() if name and name not in retired}


def pool_name(pool: Inputs) -> str:
    """Returns what the config calls a Batch pool, from the metadata among its inputs."""
    return next((str(pair["value"]) for pair in pool.get("metadata", []) if pair["name"] == POOL_KEY), "")


def _present_names(preview: Preview) -> dict[str, str]:
    """Returns the new name of each pool that this deploy renames, by its old name."""
    names = {}
    for change in preview.of("PoolGuard", "PoolReady"):
        if change.old and change.new and change.old["pool"] != change.new["pool"]:
            names[change.old["pool"]] = change.new["pool"]
    return names


def _note_guard(pool: PoolChange, guard: Change) -> None:
    """Notes what the change of a `PoolGuard` says about its pool.

    A roll creates one guard and deletes another. Any other change to a pool updates its guard.
    """
    if guard.old:
        pool.old = _description(guard.old)
    if guard.new:
        pool.new = _description(guard.new)
    if guard.new and guard.is_replaced:
        # A guard is replaced only when its account is.
        pool.moves = True
    elif guard.old and guard.new and guard.old["pool"] != guard.new["pool"]:
        pool.is_taken_over = True


def _note_readiness(pool: PoolChange, olds: Inputs, news: Inputs) -> None:
    """Notes what the change of a `PoolReady` says about its pool.

    After a failed roll a pool has several guards, and only its `PoolReady` knows which one is in service.
    """
    old = _description(olds)
    new = _description(news)
    is_unknown_to_guards = pool.new is None
    if old and new and (new.rolls_from(old) or is_unknown_to_guards):
        pool.old = old
        pool.new = new
    # Each Batch pool that is made gets a token of its own, so another token means more than a rename.
    if olds.get("token") != news.get("token"):
        pool.is_taken_over = False
    if _account_id(olds) != _account_id(news):
        pool.moves = True


def _description(inputs: Inputs) -> PoolDescription | None:
    stored = PoolDescription.read(inputs.get("description"))
    return with_overridden_nodes(stored) if stored else None


def _account_id(inputs: Inputs) -> object:
    """Returns the account's id from a resource's inputs. In a preview, the whole `account` can be one unknown value."""
    account = inputs.get("account")
    return account.get("id") if isinstance(account, dict) else account
