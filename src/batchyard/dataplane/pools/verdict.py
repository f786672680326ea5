"""Whether a pool works: a pure function of what was observed and what has been tried."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from batchyard.dataplane.pools.node_faults import may_await_role
from batchyard.dataplane.pools.pool_state import FAULTY, USABLE, FaultyNode, PoolState, Target
from batchyard.dataplane.pools.scale import Scale
from batchyard.dataplane.pools.shortage import has_just_failed, lacks_its_size

_QUOTA_REMEDY = (
    "Ask for more cores under Quotas on the Batch account in the Azure portal, or lower the node count. "
    "New accounts often start with none. In user-subscription mode, ask under Compute instead."
)
_REMEDIES = (
    (re.compile("Quota"), _QUOTA_REMEDY),
    (re.compile("VMSize|Sku", re.I), "Choose a vmSize that Batch offers in this region, and that suits the image."),
    (re.compile("Image|Marketplace"), "Choose an image that Batch supports, in the same generation as the vmSize."),
    (re.compile("Subnet|Network"), "Give the pool a subnet with enough free addresses, in the account's region."),
    (re.compile("Policy"), "An Azure Policy forbids these VMs. Ask its owner for an exemption."),
)
_LEAST_REPLACEMENT_BUDGET = 2
"""One wait replaces at most as many nodes as the pool's target, or this many if that is more."""


@dataclass(frozen=True)
class Goal:
    """What a pool must reach to count as ready, and how often a node may be rebooted on the way."""

    scale: Scale
    min_ready_percent: int = 100
    reboot_attempts: int = 1


@dataclass
class Tried:
    """The repairs that one wait has made so far."""

    reboots: Counter[str] = field(default_factory=Counter)
    replacements: int = 0
    resizes: int = 0
    owes_resize: bool = False
    """Nodes were removed, which lowers the target, and no resize has restored it yet."""
    target_before_removal: Target | None = None
    """The pool's target before nodes were removed. A pool with a formula is resized back to it, since the
    formula would hold the lower size until it has samples."""
    handled: set[FaultyNode] = field(default_factory=set)
    """The faults that have had their repair. Batch goes on showing one for a moment afterwards."""


@dataclass(frozen=True)
class Ready:
    """Enough nodes work."""


@dataclass(frozen=True)
class Waiting:
    """Batch is still at work, and there is nothing to repair."""


@dataclass(frozen=True)
class Repair:
    """These steps may yet make the pool work."""

    reboot: tuple[FaultyNode, ...] = ()
    replace: tuple[FaultyNode, ...] = ()
    resize: bool = False
    free: tuple[FaultyNode, ...] = ()
    """The nodes whose repair does not count as an attempt, since they may only be waiting for a new role."""


@dataclass(frozen=True)
class Failed:
    """Neither waiting nor a repair will help."""

    reason: str
    is_quota: bool = False


@dataclass(frozen=True)
class OtherSize:
    """Azure has too few nodes of the pool's VM size, and the pool can move to another."""


Verdict = Ready | Waiting | Repair | Failed | OtherSize


def remedy(resize_error_code: str) -> str | None:
    """Returns what the user must do, or None for a shortage or timeout that may pass."""
    for pattern, advice in _REMEDIES:
        if pattern.search(resize_error_code):
            return advice
    return None


def judge(
    pool: PoolState, goal: Goal, tried: Tried, *, roles_are_new: bool = False, may_change_size: bool = False
) -> Verdict:
    """Decides what a wait does next, from one observation of the pool.

    :param roles_are_new: The pool's roles may not work yet, so a fault that this could explain uses up no repair.
    :param may_change_size: The pool has another VM size to try, and may be emptied for it.
    """
    if pool.deleting:
        return Failed("It is being deleted.")
    if tried.owes_resize or not goal.scale.is_in_force(pool):
        return Repair(resize=True) if pool.steady else Waiting()
    if pool.awaits_formula:
        return Waiting()
    if pool.formula_error and not pool.formula_lacks_samples:
        return Failed(f"Its autoscale formula fails. {pool.formula_error}")

    # Azure restores evicted nodes by itself when it can, so they are not expected.
    expected = sum(pool.target) - pool.count("preempted")
    needed = math.ceil(expected * goal.min_ready_percent / 100)
    if sum(pool.target):
        # A pool that is meant to have nodes is never ready with none, even if all were evicted.
        needed = max(needed, 1)
    # A pool for MPI needs every one of its dedicated nodes, whatever the percentage.
    usable_dedicated = sum(pool.dedicated.get(state, 0) for state in USABLE)
    mpi_is_short = pool.inter_node and usable_dedicated < pool.target.dedicated
    # A pool that shrinks stays `resizing` for as long as its tasks run, so one with nodes to lose counts as settled.
    settled = pool.steady or pool.nodes.total() > sum(pool.target)
    if settled and pool.count(*USABLE) >= needed and not mpi_is_short:
        return Ready()

    repair, lost = _plan_repairs(pool, goal, tried, roles_are_new)
    # This many nodes may be past repair, and the pool can still reach its goal.
    spare = max(expected - needed, 0)
    if mpi_is_short and not pool.spot:
        # Without Spot nodes, every lost node is a dedicated one, and a pool for MPI can spare none of those.
        spare = 0
    if lost > spare and not tried.reboots and not tried.replacements:
        return Failed("Too many nodes failed.")
    if lost > spare:
        return Failed("Too many nodes failed, and repairing them did not help.")
    if repair.reboot or repair.replace:
        return repair

    allocated = pool.nodes.total() - pool.count("preempted")
    lacks_dedicated = mpi_is_short and sum(pool.dedicated.values()) < pool.target.dedicated
    lacks_nodes = allocated - lost < needed or lacks_dedicated
    # While the counts by state lag behind the pool's size, it may only seem to lack nodes.
    if pool.steady and pool.resize_errors and lacks_nodes and not pool.counts_lag:
        # An old error gets one more resize at this VM size. A fresh one does not, as that could use up the whole wait.
        if may_change_size and lacks_its_size(pool) and (tried.resizes or has_just_failed(pool)):
            return OtherSize()
        return _judge_failed_resize(pool, tried)
    return Waiting()


def _judge_failed_resize(pool: PoolState, tried: Tried) -> Verdict:
    """Decides whether to repeat a resize that failed, or to give up.

    An error stays on the pool until its next resize, and may predate a raised quota. So even one that only the user
    can remedy gets one more try. Any other may pass by itself, so the resize is repeated for as long as the wait lasts.
    """
    remedies = list(filter(None, (remedy(error.code) for error in pool.resize_errors)))
    if tried.resizes and remedies:
        return Failed(f"Batch cannot allocate its nodes. {remedies[0]}", is_quota=_QUOTA_REMEDY in remedies)
    return Repair(resize=True)


def _plan_repairs(pool: PoolState, goal: Goal, tried: Tried, roles_are_new: bool) -> tuple[Repair, int]:
    """Returns the repairs to make now, and the number of nodes that are past repair."""
    reboot = []
    replace = []
    free = []
    lost = 0
    replacements_left = max(_LEAST_REPLACEMENT_BUDGET, sum(pool.target)) - tried.replacements
    for node in pool.faulty:
        if node in tried.handled:
            continue
        if node.is_spot and node.may_pass(pool.observed):
            # This may be an eviction that Batch does not show as one yet. That must not use up the replacements.
            continue
        waits_for_role = roles_are_new and may_await_role(node.description, node.exit_code)
        if waits_for_role:
            free.append(node)
        if node.state == "starttaskfailed" and (waits_for_role or tried.reboots[node.id] < goal.reboot_attempts):
            reboot.append(node)
        elif node.state == "unusable" and (waits_for_role or replacements_left > 0):
            if not waits_for_role:
                replacements_left -= 1
            replace.append(node)
        else:
            lost += 1
    if pool.faulty and lost == len(pool.faulty):
        # Only one page of faulty nodes was read, and nothing on it can be repaired to make way for the rest.
        lost = pool.count(*FAULTY)
    if not pool.steady:
        # Batch removes nodes only from a steady pool.
        replace = []
    return Repair(tuple(reboot), tuple(replace), free=tuple(free)), lost


def summary(pool: PoolState) -> str:
    """Returns a line such as `14/16 ready, 2 starting`."""
    labels = {
        "creating": "starting",
        "waitingforstarttask": "starting",
        "starttaskfailed": "failed their start task",
        "upgradingos": "upgrading their system",
        "leavingpool": "leaving",
        "preempted": "evicted",
    }
    others: Counter[str] = Counter()
    for state, count in pool.nodes.items():
        if state not in USABLE:
            others[labels.get(state, state)] += count
    parts = [f"{pool.count(*USABLE)}/{sum(pool.target)} ready"]
    parts += [f"{count} {label}" for label, count in sorted(others.items())]
    parts += [error.code for error in pool.resize_errors]
    if pool.formula_error:
        parts.append("formula fails")
    return ", ".join(parts)
