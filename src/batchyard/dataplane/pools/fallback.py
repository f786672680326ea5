"""Moves a pool to another of its VM sizes when Azure has too few nodes of the one that it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from batchyard.dataplane.pools.formula_watch import has_work
from batchyard.dataplane.pools.pool_state import PARKED_TIMEOUT, PoolState
from batchyard.dataplane.pools.readiness import SizeUnavailable
from batchyard.dataplane.pools.scale import EMPTY, Scale, set_scale
from batchyard.dataplane.pools.vm_size import SizeChanger, SizeRefused
from batchyard.plan.wire import Body
from batchyard.spec import catalogue

_PARKED_EMPTY = replace(EMPTY, duration=PARKED_TIMEOUT)
"""A scale of zero nodes. Its odd timeout tells a later deploy that a deploy emptied the pool, and only for a while."""


def size_name(vm_size: str, spellings: Sequence[str] = ()) -> str:
    """Returns a VM size as `spellings` has it, or else as the catalogue does. Batch gives sizes in lower case."""
    for spelling in spellings:
        if spelling.lower() == vm_size.lower():
            return spelling
    known = catalogue.vm_sizes().get(vm_size.lower())
    return known.name if known else vm_size


@dataclass
class Fallback:
    """One search among a pool's sizes.

    Each size is tried once, in the order of the config. If none has enough nodes, the pool ends on the one that had
    the most.
    """

    name: str
    """The pool's name in the config, for messages."""
    changer: SizeChanger
    sizes: Sequence[str]
    """The pool's `vmSize`, followed by its `fallbackSizes`."""
    probe: Body | None = None
    """The task that proves the pool on another size. The caller runs it after a move."""
    _nodes_by_size: dict[str, int] = field(default_factory=dict, init=False)
    _refused: set[str] = field(default_factory=set, init=False)
    _outcomes: list[str] = field(default_factory=list, init=False)
    _is_over: bool = field(default=False, init=False)
    _was_kept_for_work: bool = field(default=False, init=False)

    def may_leave(self, pool: PoolState) -> bool:
        """Tells whether the pool may be emptied for another size. One that has both nodes and work may not.

        Nor may any once the search is over. If work is the reason, that is remembered for `notes`.
        """
        if self._is_over:
            return False
        is_working = bool(pool.size) and (pool.count("running") > 0 or has_work(self.changer.batch, pool.id))
        self._was_kept_for_work = is_working
        return not is_working

    def move_on(
        self, shortage: SizeUnavailable, empty: Scale = _PARKED_EMPTY, on_emptying: Callable[[], None] = lambda: None
    ) -> bool:
        """Empties the pool and gives it the next size. Returns whether it has another size now.

        The caller then asks for nodes again, whatever the result.

        :param empty: A scale of zero nodes, whose timeout shows who emptied the pool.
        :param on_emptying: This is called once Batch has taken that scale.
        """
        pool = shortage.pool
        batch = self.changer.batch
        present = size_name(pool.vm_size, self.sizes)
        codes = ", ".join(error.code for error in pool.resize_errors) or "not in time"
        outcome = f"{present} gave {pool.size} of {sum(pool.target)} node(s) ({codes})"
        self._nodes_by_size[present] = pool.size
        self._outcomes.append(outcome)

        while True:
            size = self._next_size(present)
            if size == present:
                return False
            batch.progress(f"warning: {self.name}: {outcome}, so it moves to {size}")
            # A task that has started since the pool was looked at finishes first.
            set_scale(batch, pool.id, empty)
            on_emptying()
            try:
                has_changed = self.changer.change(size, empty)
            except SizeRefused as refusal:
                self._refused.add(size)
                outcome = str(refusal).rstrip(".")
                self._outcomes.append(outcome)
                continue
            if not has_changed:
                # The pool is gone, or work has come to its nodes, or someone else has resized it.
                self._is_over = True
            return has_changed

    def _next_size(self, present: str) -> str:
        """Returns the first size not yet tried. If there is none, it ends the search and returns the best one."""
        allowed = [size for size in self.sizes if size not in self._refused]
        for size in allowed:
            if size not in self._nodes_by_size:
                return size
        self._is_over = True
        return max(allowed, key=lambda size: self._nodes_by_size[size], default=present)

    def notes(self) -> list[str]:
        """Returns sentences for the error of a pool that did not get ready."""
        notes = []
        if self._outcomes:
            notes.append(f"These sizes were tried: {'; '.join(self._outcomes)}.")
        if self._was_kept_for_work:
            notes.append("The pool keeps its size, because it has work and only a pool without nodes can change size.")
        return notes
