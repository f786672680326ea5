"""The steps by which a repair mends a pool, while a deploy or a person may be resizing it too.

A deploy knows which size the pool should have, and sets it. A repair does not. So before it shrinks a pool or stops its
formula, it writes what the pool had into the pool's `RepairNote`. That scale is "owed" to the pool until it is back.
"""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from batchyard.dataplane.pools.pool_state import USABLE, FaultyNode, PoolState, Target
from batchyard.dataplane.pools.readiness import ReadinessWait
from batchyard.dataplane.pools.repair_note import REPAIR_TIMEOUT, RepairNote, change_note
from batchyard.dataplane.pools.scale import PAUSE_MARK, Scale, actual_scale, pause_formula, present_nodes, try_scale
from batchyard.dataplane.pools.verdict import Repair, remedy
from batchyard.dataplane.transport.client import Batch, path
from batchyard.errors import BatchyardError
from batchyard.plan.pool.probe import probe_job_id

MOST_ATTEMPTS = 3
"""Once this many repairs in a row have rebooted or replaced nodes in vain, later ones leave the nodes alone."""


class LeftAlone(BatchyardError):
    """Something else is at work on the pool. The message says what."""


class NotReady(BatchyardError):
    """A repair's wait has ended, and not all the pool's nodes work."""


def awaits_capacity(pool: PoolState) -> bool:
    """Tells whether the pool only has to wait for Azure to have capacity.

    Batch keeps asking for missing Spot nodes, and for the nodes that a formula wants, so those need no repair.
    """
    working = pool.count(*USABLE)
    evicted = pool.count("preempted")
    if not pool.steady or pool.formula_error or pool.size != working + evicted:
        return False
    if pool.size >= sum(pool.target):
        # No node is missing, so the pool waits only if Azure has evicted them all.
        return evicted > 0 and working == 0
    # Nodes are missing. Only errors without a `remedy`, which are shortages and timeouts, may pass by themselves.
    if not pool.resize_errors or any(remedy(error.code) for error in pool.resize_errors):
        return False
    # A formula that a repair has switched off counts too, since the pool gets it back.
    owed = RepairNote.of(pool).owed
    has_formula = pool.autoscale or (owed is not None and owed.formula is not None)
    lacks_only_spot_nodes = sum(pool.dedicated.values()) >= pool.target.dedicated
    return has_formula or lacks_only_spot_nodes


def require_no_deploy(batch: Batch, pool: PoolState) -> None:
    """Raises if a deploy has given the pool a temporary size, is pausing its formula, or is probing it."""
    actual = actual_scale(batch, pool.id) or Scale()
    note = RepairNote.of(pool)
    # A repair pauses a formula in the same way as a deploy, but it first notes the formula as owed.
    is_being_paused = PAUSE_MARK in (actual.formula or "") and note.owed is None
    # A deploy marks a temporary size by an odd resize timeout, which `pool.is_parked` looks for. But once a repair has
    # switched a formula off, the pool may show that timeout from a resize of long ago.
    is_parked = pool.is_parked and not note.explains(actual)
    if is_parked or is_being_paused or batch.find(path("jobs", probe_job_id(pool.id)), "id"):
        raise LeftAlone("A deploy is at work on it. If that deploy was killed, the next one finishes the work.")


@dataclass
class Lease:
    """One repair's sole right to change a pool, with the changes of its size that the repair has to undo.

    Both are kept in the pool's `RepairNote`, where other repairs and deploys can read them.
    """

    batch: Batch
    pool_id: str
    term: timedelta
    """Each write to the note extends the lease by this long."""
    _token: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)
    _original_target: Target = field(default=Target(0, 0), init=False)
    """The number of nodes that the pool was to have before this repair changed its scale."""
    _has_counted_attempt: bool = field(default=False, init=False)

    def write(self, change: Callable[[RepairNote], RepairNote] = lambda note: note) -> RepairNote:
        """Takes or extends the lease, and changes the note. Raises if another repair holds it."""

        def change_if_free(note: RepairNote) -> RepairNote:
            now = datetime.now(UTC)
            if note.holder != self._token and note.is_held(now):
                raise LeftAlone(f"Another repair is at work on it, until {note.held_until:%H:%M} UTC at the latest.")
            return replace(change(note), holder=self._token, held_until=now + self.term)

        return change_note(self.batch, self.pool_id, change_if_free)

    def release(self, *, has_succeeded: bool) -> None:
        """Gives up the lease, if this repair still holds it. A success also resets the count of attempts."""

        def released(note: RepairNote) -> RepairNote:
            if note.holder != self._token:
                return note
            attempts = 0 if has_succeeded else note.attempts
            return replace(note, holder="", held_until=None, attempts=attempts)

        change_note(self.batch, self.pool_id, released)

    def count_attempt(self) -> bool:
        """Counts this repair among those that have rebooted or replaced nodes. Returns False if there were too many."""
        if not self._has_counted_attempt:
            attempts = self.write().attempts
            if attempts >= MOST_ATTEMPTS:
                return False
            self.write(lambda note: replace(note, attempts=attempts + 1))
            self._has_counted_attempt = True
        return True

    def owe(self, pool: PoolState, *, may_leave: Sequence[Scale] = ()) -> None:
        """Notes the pool's size or formula before a step changes it, so that it can be put back.

        :param may_leave: The scales that the pool may show after the step. They are not taken for someone else's.
        """
        actual = actual_scale(self.batch, pool.id)
        if actual is None:
            return
        left = list(may_leave)
        if actual.formula is None:
            left.append(actual)
        else:
            # A pool whose formula is switched off stays at its last target, or at the nodes that it has.
            left += [Scale(pool.target), Scale(present_nodes(self.batch, pool.id))]
        note = RepairNote.of(pool)
        owed = note.owed
        # If a repair gave the pool its present scale, what was owed before stays owed. Otherwise that scale is owed.
        if not note.explains(actual):
            owed = actual
            self._original_target = pool.target
        self.write(lambda note: replace(note, owed=owed, left=tuple(left)))

    def note_own_resize(self) -> None:
        """Notes that the pool now shows `REPAIR_TIMEOUT`, so that any other size is someone else's."""
        self.write(lambda note: replace(note, left=()))

    def regrow(self, pool: PoolState) -> bool:
        """Asks for the nodes that the pool was to have, unless someone else has resized it since.

        Returns False if Batch did not take the resize, and the caller should try again. It returns True in every other
        case, also when there is nothing to ask for. A formula stays off for now, since without its samples it would
        hold the lower size.
        """
        note = RepairNote.of(pool)
        actual = actual_scale(self.batch, pool.id)
        if note.owed is None or actual is None or not note.explains(actual):
            return True
        scale = note.owed if note.owed.target else Scale(self._original_target, duration=REPAIR_TIMEOUT)
        if not try_scale(self.batch, pool, scale):
            return False
        self.note_own_resize()
        return True


@dataclass(kw_only=True)
class RepairWait(ReadinessWait):
    """A readiness wait that ends no task, and that gives way to whoever else sizes the pool."""

    tasks_on_faulty_nodes: ClassVar[str] = "taskcompletion"

    lease: Lease
    actions: Counter[str]
    """The wait counts here the nodes that it has `rebooted` and `replaced`, and the resizes that it has `repeated`."""

    def _repair(self, pool: PoolState, repair: Repair) -> None:
        require_no_deploy(self.batch, pool)
        if (repair.reboot or repair.replace) and not self.lease.count_attempt():
            reason = (
                f"{MOST_ATTEMPTS} repairs in a row have not helped, so its nodes were left alone. "
                f"Remove the cause, and repair it with {self.batch.option_names.again}."
            )
            raise self._failure(pool, reason, pool.faulty)
        super()._repair(pool, repair)
        self.actions["rebooted"] += len(repair.reboot)

    def _remove(self, pool: PoolState, repair: Repair) -> None:
        if pool.autoscale:
            self.lease.owe(pool)
            # The next look finds the formula off, and removes the nodes.
            pause_formula(self.batch, pool.id)
            return
        shown = actual_scale(self.batch, pool.id) or Scale()
        # Batch may subtract the removed nodes from the pool's target or from the nodes that it has. It may also go on
        # showing the earlier resize timeout. So both sizes are noted, with that timeout, as this repair's doing.
        sizes = (pool.target, present_nodes(self.batch, pool.id))
        self.lease.owe(pool, may_leave=[replace(shown, target=_size_without(size, repair.replace)) for size in sizes])
        removal = {
            "nodeList": [node.id for node in repair.replace],
            "nodeDeallocationOption": self.tasks_on_faulty_nodes,
            "resizeTimeout": REPAIR_TIMEOUT,
        }
        if self.batch.post_if_allowed(path("pools", pool.id, "removenodes"), removal):
            self._tried.replacements += len(repair.replace)
            self._tried.handled.update(repair.replace)
            self._tried.owes_resize = True
            self.actions["replaced"] += len(repair.replace)

    def _resize(self, pool: PoolState) -> None:
        """Grows the pool back after nodes were removed, or else repeats a failed resize, at most once in a wait."""
        if self._tried.owes_resize:
            self._tried.owes_resize = not self.lease.regrow(pool)
        elif self._tried.resizes:
            raise self._failure(pool, "Batch cannot allocate its nodes. The next repair asks again.", pool.faulty)
        elif pool.autoscale and pool.size:
            remedies = (remedy(error.code) for error in pool.resize_errors)
            advice = next((text for text in remedies if text), "Its formula asks again.")
            raise self._failure(pool, f"Batch cannot allocate all its nodes. {advice}", pool.faulty)
        elif self._repeat_resize(pool):
            self._tried.resizes += 1
            self.actions["repeated"] += 1

    def _repeat_resize(self, pool: PoolState) -> bool:
        """Asks again for the pool's present target, and tells whether Batch took the request.

        It asks for nothing, and returns False, if the pool has gone or has got another target since it was observed.
        """
        if pool.autoscale:
            self.lease.owe(pool)
            return try_scale(self.batch, pool, Scale(pool.target, duration=REPAIR_TIMEOUT))
        actual = actual_scale(self.batch, pool.id)
        if actual is None or actual.target != pool.target:
            return False
        return try_scale(self.batch, pool, actual)

    def _failure(self, pool: PoolState, reason: str, nodes: Sequence[FaultyNode]) -> NotReady:
        """Returns the usual message as a `NotReady`, so that a repair can tell it from other errors."""
        return NotReady(str(super()._failure(pool, reason, nodes)))


def _size_without(size: Target, nodes: Sequence[FaultyNode]) -> Target:
    spot = len([node for node in nodes if node.is_spot])
    dedicated = len(nodes) - spot
    return Target(size.dedicated - dedicated, size.spot - spot)
