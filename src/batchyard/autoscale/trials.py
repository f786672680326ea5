"""Runs a formula on made-up pools, to learn what it does without having one."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta

from batchyard.autoscale.evaluator import LENIENT, STRICT, Decision, Dialect, evaluate
from batchyard.autoscale.history import SAMPLE_PERIOD, History, Sample
from batchyard.autoscale.parser import FormulaError, names_in

DIALECTS = (STRICT, LENIENT)
"""No source settles some details of the formula language, so Batch may behave like either of these."""
LAGS = (timedelta(0), timedelta(minutes=1), timedelta(minutes=2))
"""The delays of samples that trials allow for. Batch's samples reach a formula about a minute late."""
SETTLED = timedelta(hours=4)
"""A pool of this age counts as having a complete history."""

_HOURS_A_WEEK = 168
_DAY_AND_HOUR_MEMBERS = {"weekday", "hour", "day"}
"""A formula reads the day or the hour through these members of a time, as in `time().hour`."""
_LOADS = (1, 100, 10_000)
"""These numbers of queued tasks are tried in turn, to find the lightest load that gets a pool any nodes."""


@dataclass(frozen=True)
class Trial:
    """A trial is a made-up pool, whose metrics have been the same ever since autoscale was switched on."""

    now: datetime
    task_slots: int = 1
    age: timedelta = timedelta(0)
    """Autoscale was switched on this long ago."""
    lag: timedelta = timedelta(0)
    """Samples reach the formula this long after they are taken."""
    queued: int = 0
    nodes: tuple[int, int] = (0, 0)
    """The pool has this many dedicated and Spot nodes. If any tasks are queued, each node is also running one."""
    evicted: int = 0
    """Azure has taken back this many of the Spot nodes. They still count in `nodes`, but run no task."""

    def run(self, formula: str, dialect: Dialect = STRICT) -> Decision | FormulaError:
        try:
            return evaluate(formula, _history(self), dialect)
        except FormulaError as error:
            return error


@functools.lru_cache(maxsize=16)
def _history(trial: Trial) -> History:
    usable = sum(trial.nodes) - trial.evicted
    running = usable if trial.queued else 0
    values = {
        "ActiveTasks": trial.queued,
        "RunningTasks": running,
        "PendingTasks": trial.queued + running,
        # A trial does not model tasks that end. These two are merely zero while no task runs, and positive otherwise.
        "SucceededTasks": running,
        "FailedTasks": running,
        "CPUPercent": 100 if running else 0,
        "CurrentDedicatedNodes": trial.nodes[0],
        "CurrentLowPriorityNodes": trial.nodes[1],
        "PreemptedNodeCount": trial.evicted,
        "UsableNodeCount": usable,
    }
    newest = trial.now - trial.lag
    count = (trial.age - trial.lag) // SAMPLE_PERIOD
    samples = [Sample(newest - SAMPLE_PERIOD * earlier, values) for earlier in reversed(range(count))]
    return History(trial.now, samples, trial.task_slots, target=trial.nodes, nodes=trial.nodes)


def moments(formula: str, day: date) -> Sequence[datetime]:
    """Returns the times to try a formula at. For one that reads the day or hour, that is every hour of a week."""
    midnight = datetime.combine(day, time(), UTC)
    if not names_in(formula) & _DAY_AND_HOUR_MEMBERS:
        return [midnight]
    return [midnight + timedelta(hours=hours) for hours in range(_HOURS_A_WEEK)]


@functools.lru_cache(maxsize=64)
def starts_on_spot(formula: str, task_slots: int, day: date) -> bool:
    """Tells whether the lightest load that gets an empty pool any nodes gets it only Spot nodes.

    The answer is no for a formula that does not parse, and for one that gives no node under any load.
    """
    try:
        times = moments(formula, day)
    except FormulaError:
        return False
    for queued in _LOADS:
        results = [Trial(now, task_slots, SETTLED, queued=queued).run(formula) for now in times]
        decisions = [result for result in results if isinstance(result, Decision)]
        if any(decision.dedicated for decision in decisions):
            return False
        if any(decision.spot for decision in decisions):
            return True
    return False


def keeps_nodes(formula: str, nodes: tuple[int, int], now: datetime) -> bool:
    """Tells whether the formula, just switched on, may ask for more nodes if the pool has `nodes` than if it is empty.

    A formula that fails keeps the nodes too, since Batch then leaves the pool as it is.
    """
    for dialect in DIALECTS:
        from_empty = Trial(now).run(formula, dialect)
        from_these = Trial(now, nodes=nodes).run(formula, dialect)
        if isinstance(from_empty, FormulaError) or isinstance(from_these, FormulaError):
            return True
        if from_these.dedicated > from_empty.dedicated or from_these.spot > from_empty.spot:
            return True
    return False


def fails_only_without_samples(formula: str, now: datetime) -> bool:
    """Tells whether the formula fails just after autoscale is switched on, but works on a settled pool with work."""
    new = Trial(now)
    settled = replace(new, age=SETTLED, queued=1)
    return isinstance(new.run(formula), FormulaError) and isinstance(settled.run(formula), Decision)
