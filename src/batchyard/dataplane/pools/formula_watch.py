"""Tells a formula that is only waiting for samples from one that will never give a pool its nodes."""

import re
from dataclasses import dataclass, field

from batchyard.dataplane.jobs.any_job import has_unfinished_task
from batchyard.dataplane.pools.pool_state import PoolState
from batchyard.dataplane.transport.client import Batch, any_of
from batchyard.dataplane.transport.waiting import Progress
from batchyard.plan.pool.probe import probe_job_id

FORMULA_FIX = "Correct the pool's `autoscale.formula`. A check of the config says when it fails, and why."

# Batch's error says which share of the wanted samples a formula got.
_RECEIVED = re.compile(r"received (\d+(?:\.\d+)?)%")
_STUCK_AFTER_RUNS_WITHOUT_GAIN = 2
"""A run is without gain if it fails, and had no more samples than the best of the failed runs just before it."""


@dataclass
class FormulaWatch:
    """Follows the runs of one pool's formula during one wait."""

    _last_run_time: str = field(default="", init=False)
    _most_received: float | None = field(default=None, init=False)
    _runs_without_gain: int = field(default=0, init=False)
    _reported: set[str] = field(default_factory=set, init=False)

    @property
    def is_stuck(self) -> bool:
        """Tells whether several runs in a row have failed, and the later ones had no more samples than the first."""
        return self._runs_without_gain >= _STUCK_AFTER_RUNS_WITHOUT_GAIN

    def note(self, pool: PoolState, name: str, progress: Progress) -> None:
        """Takes note of the formula's latest run, and reports each cause of failure once."""
        if not pool.formula_error:
            self._most_received = None
            self._runs_without_gain = 0
            return
        # The share changes from run to run, and must not make the same cause look new.
        cause = _RECEIVED.sub("", pool.formula_error)
        if cause not in self._reported:
            self._reported.add(cause)
            progress(f"warning: {name} keeps its size while its autoscale formula fails. {pool.formula_error}")
        if pool.formula_run_time != self._last_run_time:
            self._last_run_time = pool.formula_run_time
            self._count_failed_run(pool.formula_error)

    def _count_failed_run(self, error: str) -> None:
        percentage = _RECEIVED.search(error)
        received = float(percentage[1]) if percentage else 0.0
        if self._most_received is None or received > self._most_received:
            self._most_received = received
            self._runs_without_gain = 0
        else:
            self._runs_without_gain += 1


def has_work(batch: Batch, pool_id: str) -> bool:
    """Tells whether any active job but the probe has an unfinished task on the pool."""
    where = f"{any_of('state', 'active')} and {any_of('executionInfo/poolId', pool_id)}"
    for job in batch.list("/jobs", select="id", where=where):
        if job["id"] != probe_job_id(pool_id) and has_unfinished_task(batch, job["id"]):
            return True
    return False


def is_starved(batch: Batch, pool: PoolState) -> bool:
    """Tells whether work waits for a pool that a failing formula keeps at zero nodes."""
    return pool.is_kept_empty and has_work(batch, pool.id)
