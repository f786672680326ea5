"""Gives a new pool its nodes at the declared pace, and takes them from the pool that it replaces."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from batchyard.dataplane.pools.commissioning import commission, give_back
from batchyard.dataplane.pools.drain import Drain, moves_with
from batchyard.dataplane.pools.failure_logs import save_failure_logs
from batchyard.dataplane.pools.fallback import Fallback
from batchyard.dataplane.pools.pool_state import Target, observe
from batchyard.dataplane.pools.readiness import ReadinessWait, SizeUnavailable
from batchyard.dataplane.pools.scale import EMPTY, Scale, ensure_scale, has_formula_on, set_scale
from batchyard.errors import BatchyardError
from batchyard.plan.pool.pace import Pace
from batchyard.plan.wire import Body

FAILURE_LOGS = Path("batchyard-logs")
"""The logs of a pool that has failed and been released go into this folder of the project."""


@dataclass(frozen=True)
class OldPool:
    """The pool that is in service when a roll begins."""

    drain: Drain
    declared: Scale
    owner: str
    """The mark of the jobs that will move to the new pool."""
    is_emptied_first: bool
    """The strategy is `drainFirst`, so this pool loses all its nodes before the new one is waited for."""
    most_nodes: int | None = None
    """Its config lets it have this many nodes, if that is known."""
    former_owners: Collection[str] = ()
    """The marks that the stack's jobs may still have from before it was renamed."""


@dataclass
class Rollout:
    """Takes one new pool from its creation to its declared size, in steps that each wait for its nodes to work."""

    wait: ReadinessWait
    probe: Body | None
    pace: Pace
    probe_on_spot: bool = False
    """The pool's formula would start with Spot nodes alone, so the probe and every step use only those."""
    old: OldPool | None = None
    has_served: bool = False
    """The pool was in service before, and a revert has come back to it. It may be running tasks."""
    fallback: Fallback | None = None
    _note_on_logs: str = field(default="", init=False)
    """A sentence on where the failure's logs were saved, or why they were not. It is empty until that is tried."""
    _has_saved_logs: bool = field(default=False, init=False)

    def run(self) -> float | None:
        """Takes all the steps. After a failure, it gives back the nodes that must not stay, and then raises.

        Returns the seconds from the pool's creation to its first usable node, if it had one.
        """
        gives_nodes_back = self._shrinks_old_pool or self._releases_on_failure
        self.wait = replace(self.wait, keeps_nodes=not gives_nodes_back)
        try:
            return self._try_each_size()
        except BatchyardError as error:
            notes_on_sizes = self.fallback.notes() if self.fallback else []
            lines = [str(error), *notes_on_sizes, self._note_on_logs, self._give_nodes_back()]
            raise BatchyardError("\n".join(filter(None, lines))) from None

    def _try_each_size(self) -> float | None:
        """Takes the steps from the start on each VM size, so that the canary and the probe prove the one that stays."""
        fallback = self.fallback
        if fallback is None:
            return self._take_steps()
        while True:
            # Each size gets a new wait, whose reboots and replacements are not used up.
            self.wait = replace(self.wait, may_change_size=fallback.may_leave)
            try:
                return self._take_steps()
            except SizeUnavailable as shortage:
                # If the size stays, the search is over. The steps then run once more, and a shortage is an error.
                if fallback.move_on(shortage):
                    self.probe = fallback.probe
                    # The pool has been emptied and has an unproven size, so it is treated like a new one from here on.
                    self.has_served = False

    @property
    def _shrinks_old_pool(self) -> bool:
        """Tells whether the old pool loses nodes during the roll, by `drainFirst` or to stay under `maxTotalNodes`."""
        old = self.old
        cap = self.pace.max_total_nodes
        # The config refuses a cap together with `drainFirst`.
        if old is None or cap is None:
            return old is not None and old.is_emptied_first
        # A formula that could never pass the cap is left to do its work. A fixed size may have been raised by hand.
        if old.declared.formula and old.most_nodes is not None:
            # A new pool that is declared without nodes still borrows one for its probe.
            most_new_nodes = max(sum(self.pace.most or self.pace.least), 1)
            return old.most_nodes + most_new_nodes > cap
        return True

    @property
    def _releases_on_failure(self) -> bool:
        return self.pace.releases_on_failure and not self.has_served

    def _take_steps(self) -> float | None:
        """Shrinks the old pool and grows the new one by turns, and returns what `run` does.

        The probe runs only in the first step. The last step gives the new pool its declared size or formula.
        """
        old_nodes = self._hold_old_pool()
        waits_for_jobs = self._has_jobs_to_finish()
        pace = replace(self.pace, canary=None) if self.has_served else self.pace
        # An earlier deploy may have taken some of the steps, and none is undone.
        pool = observe(self.wait.batch, self.wait.pool_id)
        new_nodes = sum(pool.target) if pool else 0
        has_formula = pool is not None and pool.autoscale
        *steps, last = pace.steps(old_nodes, new_nodes, holds_back=waits_for_jobs, has_formula_on=has_formula)

        probe = self.probe
        startup = None
        for step in steps:
            assert step.new is not None
            self._shrink_old_pool(step.old)
            seconds = self._prove(step.new, probe)
            if startup is None:
                startup = seconds
            probe = None
        if steps and waits_for_jobs:
            self._await_own_jobs()

        self._shrink_old_pool(last.old)
        if steps:
            # The steps have left the pool at a size of their own, which now gives way to the declared one.
            give_back(self.wait.batch, self.wait.pool_id, self.wait.goal.scale)
        else:
            self._apply_todays_size()
        seconds = commission(self.wait, probe, probe_on_spot=self.probe_on_spot, on_failure=self._save_logs)
        if not steps and waits_for_jobs:
            # There was no smaller size to hold the pool at, as when one node or its canary is all that it is to have.
            self._await_own_jobs()
        return seconds if startup is None else startup

    def _apply_todays_size(self) -> None:
        """Gives the pool the size of today's config.

        A pool that an earlier deploy made, and did not finish with, has the size that was declared then.
        """
        wait = self.wait
        declared = wait.goal.scale
        # A formula that is off may mean that a probe has borrowed a node, which `commission` gives back first.
        if declared.formula is None or has_formula_on(wait.batch, wait.pool_id):
            ensure_scale(wait.batch, wait.pool_id, declared)

    def _prove(self, count: int, probe: Body | None) -> float | None:
        """Sizes the new pool to so many nodes, and waits for them and for the probe."""
        wait = self.wait
        target = Target(0, count) if self.probe_on_spot else Target(*self.pace.nodes(count))
        declared = wait.goal.scale
        # The duration of a formula is its interval, and not the timeout of a resize.
        timeout = None if declared.formula else declared.duration
        goal = replace(wait.goal, scale=Scale(target, duration=timeout))
        if count <= (self.pace.canary or 0):
            # Every node of a canary must work, whatever share of failures the full pool may have.
            goal = replace(goal, min_ready_percent=100)
        wait.batch.progress(f"{wait.name}: proving {count} node(s) before it asks for more")
        ensure_scale(wait.batch, wait.pool_id, goal.scale)
        return commission(replace(wait, goal=goal), probe, on_failure=self._save_logs)

    def _hold_old_pool(self) -> int:
        """Prepares the old pool to give up nodes, if it has to. Returns how many it has then, or else 0.

        The jobs that will not move are waited for first, since they could not finish on a pool without nodes.
        """
        if self.old is None or not self._shrinks_old_pool:
            return 0
        old = self.old
        if self.pace.finishes_jobs:
            self._await_own_jobs()
        if old.is_emptied_first:
            old.drain.until_empty(old.declared, after_jobs_apart_from=self._will_move)
            return 0
        old.drain.until_jobs_finish(apart_from=self._will_move)
        return old.drain.hold_size()

    def _shrink_old_pool(self, nodes: int) -> None:
        if self.old and self._shrinks_old_pool and not self.old.is_emptied_first:
            self.old.drain.until_at_most(nodes)

    def _has_jobs_to_finish(self) -> bool:
        """Tells whether the stack has jobs that are to finish on the old pool, and that can."""
        if self.old is None or not self.pace.finishes_jobs:
            return False
        return bool(self.old.drain.jobs_still_running(apart_from=lambda job: not self._will_move(job)))

    def _await_own_jobs(self) -> None:
        """Waits until the stack's own jobs have run on the old pool, as `rollout.jobs: finish` asks."""
        assert self.old is not None
        self.old.drain.until_jobs_have_run(apart_from=lambda job: not self._will_move(job))

    def _will_move(self, job: Body) -> bool:
        return self.old is not None and moves_with(job, self.old.owner, *self.old.former_owners)

    def _save_logs(self, failure: BatchyardError) -> None:
        """Saves the failed nodes' logs, if the nodes are to be released. A failure to save them is only noted."""
        if not self._releases_on_failure:
            return
        wait = self.wait
        folder = (FAILURE_LOGS / wait.pool_id).resolve()
        try:
            nodes = save_failure_logs(wait.batch, wait.pool_id, str(failure), folder, wait.secrets)
        except OSError as error:
            self._note_on_logs = f"The logs of the failed nodes could not be saved in {folder}: {error.strerror}."
            return
        except BatchyardError as error:
            self._note_on_logs = f"The logs of the failed nodes could not be read: {error}"
            return
        self._has_saved_logs = True
        if nodes:
            self._note_on_logs = f"The logs of {nodes} failed node(s) are in {folder}."
        else:
            self._note_on_logs = f"No node has failed, so {folder} has only this error."

    def _give_nodes_back(self) -> str:
        """Gives back the nodes that a failure must not leave. Returns a sentence on that, if there is any to say.

        An error on the way becomes a part of that text, so that it does not hide the failure itself.
        """
        wait = self.wait
        if self.old and self._shrinks_old_pool:
            return self._go_back_to(self.old)
        if self._has_saved_logs:
            try:
                set_scale(wait.batch, wait.pool_id, EMPTY)
            except BatchyardError as error:
                return f"The nodes of {wait.pool_id} could not be released, and are still billing: {error}"
            return f"The nodes of {wait.pool_id} are being released. One that runs a task finishes it first."
        if self._note_on_logs:
            # The logs could not be saved, so the nodes have the only copy. This sentence follows the note on that.
            return f"So the nodes of {wait.pool_id} were kept, and are still billing."
        return ""

    def _go_back_to(self, old: OldPool) -> str:
        """Empties the new pool, gives the old one its declared size, and says how that went."""
        wait = self.wait
        old_id = old.drain.pool_id
        problems = []
        try:
            Drain(wait.batch, wait.name, wait.pool_id, old.drain.policy).until_empty(EMPTY)
        except BatchyardError as error:
            problems.append(f"The new pool is not empty yet, and its nodes are still billing: {error}")
        # The old pool has the jobs, so it needs its nodes even if the new one is slow to lose its own.
        try:
            set_scale(wait.batch, old_id, old.declared)
        except BatchyardError as error:
            return "\n".join([*problems, f"{old_id} could not be given its declared size back: {error}"])
        if problems:
            return "\n".join([*problems, f"{old_id} has been set to its declared size all the same."])
        return f"The new pool was emptied, and {old_id} is back at its declared size."
