"""How fast a new pool gets its nodes, and the pool that it replaces gives up its own."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from batchyard.plan.pool.capacity import Nodes, cores, least_nodes, most_nodes, overlaps_in_a_roll
from batchyard.spec import PoolSpec
from batchyard.spec.rollout import DEFAULT_RELEASE_IDLE_AFTER


class Step(NamedTuple):
    """One step of a roll: the old pool shrinks to at most `old` nodes, and then the new one grows."""

    old: int
    new: int | None
    """The nodes that the new pool gets. It is None in the last step, which sets the declared size or formula."""


@dataclass(frozen=True)
class Pace:
    """A pool's `rollout` settings for new nodes, with the sizes that they refer to.

    `stored()` gives the form that is in users' state, so these fields keep their names.
    """

    canary: int | None = None
    max_total_nodes: int | None = None
    finishes_jobs: bool = False
    releases_on_failure: bool = False
    release_idle_seconds: float = DEFAULT_RELEASE_IDLE_AFTER.total_seconds()
    least: Nodes = Nodes()  # noqa: RUF009
    """These are the fewest nodes that the new pool is declared to have. For a fixed size, they equal `most`."""
    most: Nodes | None = None
    """These are the most nodes that it can have, or None if a formula of the user's own decides that."""

    @classmethod
    def of(cls, pool: PoolSpec) -> Self:
        rollout = pool.rollout
        return cls(
            canary=rollout.canary,
            max_total_nodes=rollout.max_total_nodes,
            finishes_jobs=rollout.jobs == "finish",
            releases_on_failure=rollout.on_failure == "release",
            release_idle_seconds=rollout.release_idle_after.total_seconds(),
            least=least_nodes(pool),
            most=most_nodes(pool),
        )

    @classmethod
    def read(cls, stored: str | None) -> Self:
        if stored is None:
            return cls()
        data = json.loads(stored)
        most = Nodes(*data["most"]) if data["most"] else None
        return cls(**{**data, "least": Nodes(*data["least"]), "most": most})

    def stored(self) -> str | None:
        """Returns the form for the state, or None if every `rollout` setting has its default, whatever the sizes."""
        if self == Pace(least=self.least, most=self.most):
            return None
        return json.dumps(asdict(self), sort_keys=True)

    @property
    def starts_empty(self) -> bool:
        """Tells whether a new pool is made without nodes, so that the deploy can add them in steps."""
        return bool(self.canary or self.max_total_nodes or self.finishes_jobs)

    def steps(self, old: int, new: int = 0, *, holds_back: bool = False, has_formula_on: bool = False) -> list[Step]:
        """Plans the way from two pools' present numbers of nodes to the new pool's declared size.

        Under `max_total_nodes`, each step doubles the new pool, so that the old pool gives up no more nodes than the
        new one has proved. A step is larger if there is room for that without taking nodes from the old pool.

        :param holds_back: The new pool must not get its full size in the first step, even without a canary. That is so
            while jobs have yet to finish on the old pool.
        :param has_formula_on: The new pool has been given its formula, which is the last step.
        """
        least = sum(self.least)
        first = self._first_size(old, holds_back)
        # A size of 0 leaves only the last step.
        size = 0 if has_formula_on else max(new, first)
        steps = []
        # A formula may ask for more than its least at any time, so such a pool is first proved at a fixed size.
        needs_fixed_step = self.most != self.least and first > 0
        while size and (size < least or needs_fixed_step):
            needs_fixed_step = False
            old = self._old_nodes_kept(old, size)
            steps.append(Step(old, size))
            size = least if self.max_total_nodes is None else max(2 * size, self.max_total_nodes - old)
        # A pool that is declared without nodes still borrows one for its probe.
        largest = max(sum(self.most or self.least), 1)
        return [*steps, Step(self._old_nodes_kept(old, largest), None)]

    def _first_size(self, old: int, holds_back: bool) -> int:
        """Returns the nodes of the first step, or 0 if the new pool goes straight to its declared size."""
        size = 0
        if self.canary:
            size = self.canary
        elif holds_back:
            size = 1
        elif self.max_total_nodes and old:
            # The new pool takes the room that the old one leaves under the cap, and one node if there is none.
            size = max(min(self.max_total_nodes - old, sum(self.least)), 1)
        if self.most is None:
            return size
        return min(size, sum(self.most))

    def _old_nodes_kept(self, old: int, new: int) -> int:
        """Returns how many of its nodes the old pool may keep beside so many of the new pool's."""
        if self.max_total_nodes is None:
            return old
        return max(min(old, self.max_total_nodes - new), 0)

    def nodes(self, count: int) -> Nodes:
        """Splits the nodes of a step into dedicated and Spot, within what the pool is declared to have."""
        if count <= sum(self.least):
            return trimmed(self.least, count)
        return trimmed(self.most or Nodes(dedicated=count), count)


def trimmed(nodes: Nodes, count: int) -> Nodes:
    """Returns at most `count` of the nodes, with the dedicated ones first."""
    dedicated = min(nodes.dedicated, count)
    return Nodes(dedicated, min(nodes.spot, count - dedicated))


def extra_cores(old_size: str, old: Nodes, new_size: str, pace: Pace) -> Counter[str]:
    """Returns the most cores of each quota that a roll takes, beyond those that the new pool has afterwards."""
    afterwards = cores(new_size, pace.least)
    peak: Counter[str] = Counter()
    for step in pace.steps(sum(old)):
        new = pace.least if step.new is None else pace.nodes(step.new)
        # For counters, `|` keeps the larger of each count, and `-` drops those that are not positive.
        peak |= cores(old_size, trimmed(old, step.old)) + cores(new_size, new) - afterwards
    return peak


def extra_nodes(pool: PoolSpec) -> int:
    """Returns the most nodes that a roll adds to a pool that is at its largest.

    It is 0 for a formula of the user's own, whose largest size is unknown.
    """
    if not overlaps_in_a_roll(pool):
        return 0
    most = pool.max_nodes or 0
    if pool.rollout.max_total_nodes is None:
        return most
    return min(most, pool.rollout.max_total_nodes - most)
