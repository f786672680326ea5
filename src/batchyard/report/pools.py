"""Writes the report's items that say what a previewed deploy does to each pool.

Throughout, `ready` is the change to the pool's `PoolReady` resource, if the preview has one.
"""

from collections.abc import Iterator

from batchyard.plan.pool.capacity import Nodes
from batchyard.plan.pool.description import Difference, PoolDescription
from batchyard.plan.pool.stored_config import vm_sizes
from batchyard.report.cores import roll_cores
from batchyard.report.markdown import bullet, code, old_and_new
from batchyard.report.pool_changes import PoolChange, pool_changes, pools_made_in_place
from batchyard.report.preview import UNKNOWN, Change, Inputs, Preview
from batchyard.report.tags import stack_tag_changes, tag_changes
from batchyard.report.verdict import Concern, Item
from batchyard.spec.rollout import RolloutSpec
from batchyard.spec.times import format_duration

_STRATEGIES = {
    "surge": "surge: the new pool is made ready first, and running tasks finish on the old one",
    "drainFirst": "drainFirst: the old pool is emptied first, so no task starts meanwhile",
    "poolId": "a fixed id: it is drained and deleted before the new one is made",
}
_CAUSES_OF_A_MOVE = (
    ("BatchAccount", "location"),
    ("ResourceGroup", "resourceGroupName"),
    ("BatchAccount", "accountName"),
)
"""Each is a kind of resource and an input of it. A change to one replaces the Batch account, and so moves its pools."""


def pool_items(preview: Preview) -> Iterator[Item]:
    # The logical name of a `PoolReady` or a `PoolLabels` is the name of its pool.
    readiness = {change.name: change for change in preview.of("PoolReady")}
    stack_tags = stack_tag_changes(preview)
    labels = {change.name: _label_lines(change, stack_tags) for change in preview.of("PoolLabels")}
    pools = {pool.name: pool for pool in pool_changes(preview)}
    made = pools_made_in_place(preview)
    for name in sorted({*pools, *labels, *made}):
        pool = pools.get(name, PoolChange(name))
        item = _added_deleted_or_replaced_item(pool, readiness.get(name), preview)
        if item is None and name in made:
            item = _made_item(pool, made[name])
        if item is None:
            item = _live_item(pool, readiness.get(name), labels.get(name, []))
        if item:
            yield item
        warning = _stopped_tasks_warning(pool, readiness.get(name))
        if warning:
            yield Item(bullet(warning), Concern.MAY_STOP_TASKS)


def _stopped_tasks_warning(pool: PoolChange, ready: Change | None) -> str | None:
    """Returns a sentence if the pool's config lets this deploy stop tasks that would otherwise finish."""
    if pool.old is None:
        return None
    if pool.new is None or pool.rolls or pool.moves:
        fields = (pool.new or pool.old).fields
        if fields.get("rollout.onTimeout") != "requeue":
            return None
        timeout = fields.get("rollout.drainTimeout") or format_duration(RolloutSpec().drain_timeout)
        return (
            f"Tasks that still run on the old nodes of {code(pool.name)} after {code(timeout)} are **stopped**, "
            "since its `rollout.onTimeout` is `requeue`."
        )
    option = pool.new.fields.get("overrides.scaleSettings.fixedScale.nodeDeallocationOption", "")
    if ready and _sets_size(ready) and option.lower() in ("requeue", "terminate"):
        return f"Tasks on the nodes that {code(pool.name)} gives up are **stopped**, as its `overrides` ask."
    return None


def _title(pool: PoolChange) -> str:
    """Returns the start of a sentence about the pool, which a verb such as "rolls" must follow."""
    if pool.previous_name:
        return f"{code(pool.name)} is **renamed** from {code(pool.previous_name)}, and"
    return code(pool.name)


def _added_deleted_or_replaced_item(pool: PoolChange, ready: Change | None, preview: Preview) -> Item | None:
    """Returns the item for a pool that the config adds, deletes or replaces, and None for any other."""
    old = pool.old
    new = pool.new
    title = _title(pool)
    if new is None:
        if old is None:
            return None
        if ready and ready.new is None:
            text = f"{title} is **deleted**, once its running tasks have finished."
            return Item(bullet(text), Concern.DELETES_POOL)
        # The pool's `PoolReady` is not deleted, so this is only an old pool that an earlier deploy has left.
        return Item(bullet(f"{title}: a retired pool is drained and deleted."))
    if old is None:
        sizes = " or ".join(map(code, vm_sizes(new)))
        return Item(bullet(f"{title} {_arrival(pool, preview)}: {sizes}, {_size(new)}."))
    if pool.moves:
        text = f"{title} is **replaced**, with all its nodes, since its Batch account is."
        return Item(bullet(text, [*_move_lines(preview), *_causes(old, new)]), Concern.INTERRUPTS_POOL)
    if pool.is_made_already:
        text = f"{title} **finishes its roll**: an earlier deploy made the new pool, which is now made ready."
        return Item(bullet(text, _causes(old, new)))
    if pool.rolls:
        text = f"{title} **rolls** ({_manner(pool)}). {roll_cores(pool)}"
        return Item(bullet(text, _causes(old, new)), Concern.INTERRUPTS_POOL if pool.empties_old_pool else None)
    return None


def _manner(pool: PoolChange) -> str:
    """Describes how a pool rolls."""
    assert pool.new
    pace = pool.new.pace
    parts = [_STRATEGIES[pool.strategy]]
    if pace.max_total_nodes and pool.strategy == "surge":
        parts = [f"in steps, with at most {pace.max_total_nodes:,} node(s) in the old and the new pool together"]
        if pool.empties_old_pool:
            parts.append("the old pool is empty for the last step, so no task starts meanwhile")
    if pace.canary:
        parts.append(f"{pace.canary:,} new node(s) are proved before the rest")
    if pace.finishes_jobs:
        parts.append("the stack's jobs finish on the old pool first")
    return "; ".join(parts)


def _move_lines(preview: Preview) -> Iterator[str]:
    """Yields a line for each change of a region or a name that replaces the Batch account."""
    for kind, key in _CAUSES_OF_A_MOVE:
        for change in preview.of(kind):
            if change.old and change.new and change.new.get(key) not in (UNKNOWN, change.old.get(key)):
                yield old_and_new(key, change.old.get(key), change.new.get(key))


def _arrival(pool: PoolChange, preview: Preview) -> str:
    """Says what happens to a pool whose old config is not in the preview: it is new, or the preview failed early."""
    if not pool.is_cut_short:
        return "is **new**"
    # A `PoolReady` fails a preview only when it refuses a roll.
    if any(refusal.kind == "PoolReady" and refusal.name == pool.name for refusal in preview.refusals):
        return "would roll, and **the roll is refused**"
    return "would get **new nodes**, perhaps in place of those that it has"


def _made_item(pool: PoolChange, batch_pool: Change) -> Item:
    """Returns the item for a pool that is made although its config does not roll it."""
    if batch_pool.is_replaced:
        return Item(bullet(f"{_title(pool)} is **made again**, with new nodes."), Concern.INTERRUPTS_POOL)
    # An earlier deploy failed to make it, or a refresh found it deleted.
    return Item(bullet(f"{_title(pool)} is **missing**, and is made with new nodes."))


def _live_item(pool: PoolChange, ready: Change | None, label_lines: list[str]) -> Item | None:
    """Returns the item for a pool that stays, or None if nothing changes that a reviewer would notice."""
    lines = label_lines
    outcome = "keeps its nodes."
    if pool.old and pool.new:
        lines = _live_changes(pool.old, pool.new, ready, label_lines)
        if ready and ready.new and _sets_size(ready):
            outcome = f"is not replaced. {_new_size(ready.new['scale'])}, even if it was resized by hand."
    if pool.previous_name:
        return Item(bullet(f"{_title(pool)} {outcome}", lines))
    if lines:
        return Item(bullet(f"{_title(pool)} has a **live** change, and {outcome}", lines))
    return None


def _sets_size(ready: Change) -> bool:
    """Says whether the deploy applies the declared size or formula again. It never does to a pool that Slurm sizes."""
    return bool(ready.new and ready.new.get("scale") and (ready.drift or _changes_scale(ready)))


def _new_size(scale: Inputs) -> str:
    fixed = scale.get("fixedScale")
    if fixed is None:
        return "Its formula decides its size"
    nodes = Nodes(int(fixed.get("targetDedicatedNodes", 0)), int(fixed.get("targetLowPriorityNodes", 0)))
    return f"Its size is set to {_nodes_in_words(nodes)}"


def _causes(old: PoolDescription, new: PoolDescription) -> list[str]:
    """Returns a line for each way in which a pool changes.

    The differences that make the pool roll come first, since a long list is cut short.
    """
    differences = sorted(new.differences(old), key=lambda difference: not difference.rolls)
    return [*new.other_causes(old), *map(_line, differences)]


def _live_changes(
    old: PoolDescription, new: PoolDescription, ready: Change | None, label_lines: list[str]
) -> list[str]:
    differences = new.differences(old)
    lines = [*map(_line, differences), *label_lines]
    if ready and ready.drift:
        lines.append(f"repairs {code(ready.drift)}")
    if ready and not differences and _changes_scale(ready):
        if _has_formula(ready.old) and _has_formula(ready.new):
            lines.append("this release of batchyard writes its autoscale formula anew")
        else:
            lines.append("its scale settings change, although its own config does not")
    return lines


def _has_formula(ready_inputs: Inputs | None) -> bool:
    return bool(ready_inputs and "autoScale" in (ready_inputs.get("scale") or {}))


def _changes_scale(ready: Change) -> bool:
    return bool(ready.old and ready.new and ready.old.get("scale") != ready.new.get("scale"))


def _label_lines(labels: Change, stack_tags: list[Difference]) -> list[str]:
    """Returns a line for drift that is repaired, and one for each tag that changes on this pool and not on the stack.

    A pool's metadata is in its description, but only its `PoolLabels` has its tags.
    """
    if labels.old is None or labels.new is None:
        return []
    lines = [f"repairs {code(labels.drift)}"] if labels.drift else []
    return [*lines, *(_line(difference) for difference in tag_changes(labels) if difference not in stack_tags)]


def _line(difference: Difference) -> str:
    return old_and_new(*difference)


def _size(pool: PoolDescription) -> str:
    if pool.most is None:
        return "sized by its formula"
    nodes = _nodes_in_words(pool.most)
    return nodes if pool.most == pool.least else f"up to {nodes}"


def _nodes_in_words(nodes: Nodes) -> str:
    kinds = []
    if nodes.dedicated:
        kinds.append(f"{nodes.dedicated:,} dedicated")
    if nodes.spot:
        kinds.append(f"{nodes.spot:,} Spot")
    return f"{' and '.join(kinds) or 'no'} node(s)"
