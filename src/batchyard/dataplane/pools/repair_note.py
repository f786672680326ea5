"""The note that repairs keep in a pool's metadata, for each other and for a deploy.

A repair has no state of its own, and may be killed at any time. So before it changes a pool's size or stops its
formula, it notes what the pool had. Whoever comes next puts that back, unless someone else has resized the pool since.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from pydantic import TypeAdapter, ValidationError

from batchyard.dataplane.jobs.any_job import delete_job
from batchyard.dataplane.pools.pool_state import REPAIR_KEY, PoolState, observe
from batchyard.dataplane.pools.scale import PAUSE_MARK, SCALE_FIELDS, Scale, actual_scale, try_scale
from batchyard.dataplane.transport.client import Batch, metadata_of, path
from batchyard.dataplane.transport.service import ignoring
from batchyard.dataplane.transport.waiting import polls
from batchyard.errors import BatchyardError
from batchyard.plan.pool.probe import repair_probe_job_id
from batchyard.plan.wire import pairs

REPAIR_TIMEOUT = "PT16M16S"
"""A repair marks its own resizes with this timeout, which nobody else would choose. Batch shows it until the next."""

_WRITE_TIMEOUT = timedelta(minutes=1)
_RESIZE_TIMEOUT = timedelta(minutes=30)


@dataclass(frozen=True)
class RepairNote:
    """What repairs have noted on one pool. It is stored in Azure, so these fields keep their names."""

    holder: str = ""
    """The token of the repair that is at work on the pool."""
    held_until: datetime | None = None
    """After this time, that repair is taken to have been killed."""
    attempts: int = 0
    """The number of repairs that have rebooted or replaced nodes since the pool last worked."""
    owed: Scale | None = None
    """The size or formula that the pool had before a repair changed it."""
    left: tuple[Scale, ...] = ()
    """The sizes at which the repair's latest step may have left the pool.

    One of these, like any size with `REPAIR_TIMEOUT`, is the repair's doing. Any other was set by someone else.
    """

    @classmethod
    def of(cls, pool: PoolState) -> Self:
        return cls.read(pool.repair_note)

    @classmethod
    def read(cls, stored: str) -> Self:
        """Parses the stored form. Anyone may edit a pool's metadata, so text that is no note counts as none."""
        if not stored:
            return cls()
        try:
            return TypeAdapter(cls).validate_json(stored)
        except ValidationError:
            return cls()

    def stored(self) -> str:
        return TypeAdapter(RepairNote).dump_json(self, exclude_defaults=True).decode()

    def is_held(self, now: datetime) -> bool:
        """Tells whether a repair is at work on the pool, or was killed too recently to know."""
        return bool(self.holder) and self.held_until is not None and self.held_until > now

    def is_due(self, actual: Scale) -> bool:
        """Tells whether the pool has yet to get back the size or formula that a repair has taken from it."""
        return self.owed is not None and self.explains(actual) and not self.owed.is_met_by(actual)

    def explains(self, actual: Scale) -> bool:
        """Tells whether the pool has this scale because of the repair, and not because someone else has set it."""
        if self.owed is None:
            return False
        if actual.formula is not None:
            return PAUSE_MARK in actual.formula
        return actual.duration == REPAIR_TIMEOUT or any(scale.is_met_by(actual) for scale in self.left)


def change_note(batch: Batch, pool_id: str, change: Callable[[RepairNote], RepairNote]) -> RepairNote:
    """Changes the note, and returns it. If someone else changes the pool meanwhile, it reads the note again.

    `change` may therefore be called more than once. A pool that no longer exists has an empty note.
    """
    resource = path("pools", pool_id)
    for _ in polls(_WRITE_TIMEOUT):
        pool = batch.find(resource, "eTag,metadata")
        if pool is None:
            return RepairNote()
        metadata = metadata_of(pool)
        before = RepairNote.read(metadata.pop(REPAIR_KEY, ""))
        after = change(before)
        if after == before:
            return after
        if after != RepairNote():
            metadata[REPAIR_KEY] = after.stored()
        # After either error, the next round reads the pool again.
        with ignoring("ConditionNotMet", "PoolNotFound"):
            batch.send("PATCH", resource, {"metadata": pairs(metadata)}, headers={"If-Match": pool["eTag"]})
            return after
    raise BatchyardError(f"Something keeps changing the pool {pool_id}. Run the command again later.")


def lasting_scale(batch: Batch, pool_id: str) -> Scale | None:
    """Returns the pool's size or formula, or the one that it gets back if a repair has changed it for a while."""
    pool = batch.find(path("pools", pool_id), f"{SCALE_FIELDS},metadata")
    if pool is None:
        return None
    actual = Scale.shown_by(pool)
    note = RepairNote.read(metadata_of(pool).get(REPAIR_KEY, ""))
    return note.owed if note.explains(actual) else actual


def restore_owed_scale(batch: Batch, pool_id: str) -> None:
    """Gives a pool back the size or formula that a repair has taken from it, unless it has been resized since.

    If the note owes a scale, then in both cases it forgets that, and any probe job that the repair left is deleted.
    """
    for _ in polls(_RESIZE_TIMEOUT):
        pool = observe(batch, pool_id)
        if pool is None or pool.deleting:
            return
        note = RepairNote.of(pool)
        if note.owed is None:
            return
        actual = actual_scale(batch, pool_id)
        is_due = actual is not None and note.is_due(actual)
        if not is_due or (pool.steady and try_scale(batch, pool, note.owed)):
            delete_job(batch, repair_probe_job_id(pool_id))
            forget_owed_scale(batch, pool_id)
            return
    raise BatchyardError(f"The pool {pool_id} is still resizing. Run the command again later.")


def forget_owed_scale(batch: Batch, pool_id: str) -> None:
    change_note(batch, pool_id, lambda note: replace(note, owed=None, left=()))
