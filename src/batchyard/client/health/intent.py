"""Works out what size a pool is meant to have, by running its formula on a made-up pool."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from batchyard.autoscale.evaluator import LENIENT, Decision
from batchyard.autoscale.parser import FormulaError
from batchyard.autoscale.trials import SETTLED, Trial, moments
from batchyard.client.health.survey import SurveyedPool

_HEAVY_LOAD = 10_000
"""A formula that asks for no node while this many tasks are queued is taken to allow none at that time."""


def nodes_kept_on_purpose(pool: SurveyedPool, now: datetime) -> int:
    """Returns how many nodes the pool is declared to have when there is no work."""
    if pool.formula:
        # Working hours may have ended since the formula last ran, and the pool keeps its nodes until the next run. So
        # the formula is also tried just over one interval ago, and at its last run, and the largest answer counts.
        times = [now, now - pool.interval - timedelta(minutes=1)]
        if pool.state.formula_run_time:
            times.append(datetime.fromisoformat(pool.state.formula_run_time))
        return max(_sizes(pool, times, queued=0), default=0)
    if pool.description:
        return sum(pool.description.least)
    # Without the state, nothing tells a size that was declared from one that was set by hand.
    return sum(pool.state.target)


def is_outside_working_hours(pool: SurveyedPool, now: datetime, grace: timedelta) -> bool:
    """Tells whether the formula allows nodes at some times of the week, but none now, or none a while ago.

    :param grace: This is how long ago. A pool whose working hours began since then may still be getting its nodes.
    """
    if not pool.formula or 0 not in _sizes(pool, [now, now - grace], _HEAVY_LOAD):
        return False
    try:
        week = moments(pool.formula, now.date())
    except FormulaError:
        return False
    return any(_sizes(pool, week, _HEAVY_LOAD))


def _sizes(pool: SurveyedPool, times: Iterable[datetime], queued: int) -> list[int]:
    """Returns the size that the formula gives an empty pool at each time. Times at which it fails are left out."""
    results = [Trial(time, pool.task_slots, SETTLED, queued=queued).run(pool.formula, LENIENT) for time in times]
    return [sum(result.target) for result in results if isinstance(result, Decision)]
