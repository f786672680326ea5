"""The autoscaler samples a pool and applies its formula, on a clock that runs faster than Batch's."""

import asyncio
import itertools
from collections import deque
from datetime import UTC, datetime, timedelta
from typing import Protocol

from batchyard.autoscale.evaluator import LACKS_SAMPLES, Decision, Dialect, evaluate
from batchyard.autoscale.history import SAMPLE_PERIOD, History, Sample
from batchyard.autoscale.parser import FormulaError, parse
from batchyard.sandbox.batch.nodes.pool_settings import PoolSettings
from batchyard.sandbox.batch.pools.sizes import NodeCounts
from batchyard.sandbox.batch.wire.bodies import checked_seconds, seconds_of
from batchyard.sandbox.batch.wire.errors import BatchError, invalid_property
from batchyard.sandbox.readings import scaling
from batchyard.sandbox.world import Json, World, timestamp

DEFAULT_INTERVAL = "PT15M"
_SHORTEST_INTERVAL = timedelta(minutes=5)
_LONGEST_INTERVAL = timedelta(hours=168)
_LAG_BY_READING = {"twoMinutes": timedelta(minutes=2), "oneMinute": timedelta(minutes=1), "none": timedelta(0)}
"""How old a sample must be before a formula sees it, by the fault script's answer to `scaling.SAMPLE_LAG`."""
_SAMPLES_KEPT = timedelta(days=1) // SAMPLE_PERIOD


class ScaledPool(Protocol):
    """This is what the autoscaler needs from its pool."""

    state: str
    settings: PoolSettings
    target: NodeCounts

    @property
    def current_size(self) -> NodeCounts: ...

    def metrics(self) -> dict[str, float]: ...

    def is_at_or_resizing_to(self, target: NodeCounts) -> bool: ...

    def resize(self, target: NodeCounts, task_option: str) -> None: ...


def require_valid_formula(formula: str, interval: str) -> None:
    interval_seconds = checked_seconds("autoScaleEvaluationInterval", interval) or 0
    if not _SHORTEST_INTERVAL.total_seconds() <= interval_seconds <= _LONGEST_INTERVAL.total_seconds():
        raise invalid_property("autoScaleEvaluationInterval", interval, "It runs from 5 minutes to 168 hours.")
    try:
        parse(formula)
    except FormulaError as error:
        raise BatchError(400, error.code, str(error)) from None


class Autoscaler:
    """Samples one pool's metrics, and runs its formula at each interval."""

    def __init__(self, world: World, pool: ScaledPool) -> None:
        self._world = world
        self._pool = pool
        self._samples: deque[dict[str, float]] = deque(maxlen=_SAMPLES_KEPT)
        self._loop: asyncio.Task[None] | None = None
        self.last_run: Json | None = None

    def start(self, formula: str, interval: str) -> None:
        """Switches autoscale on, or replaces the formula. Either way the formula runs at once."""
        self._cancel_loop()
        if self._world.reading(scaling.SAMPLES_AFTER_ENABLING) == "lost":
            self._samples.clear()
        samples_per_interval = round((seconds_of(interval) or 0) / SAMPLE_PERIOD.seconds)
        self._loop = asyncio.create_task(self._sample_and_scale(formula, samples_per_interval))

    def stop(self) -> None:
        """Switches autoscale off.

        Azure may or may not go on sampling such a pool. With the reading `kept` the sandbox does, for a later formula.
        """
        self._cancel_loop()
        if self._world.reading(scaling.SAMPLES_AFTER_ENABLING) == "kept" and self._pool.state != "deleting":
            self._loop = asyncio.create_task(self._only_sample())
        else:
            self._samples.clear()

    def _cancel_loop(self) -> None:
        if self._loop:
            self._loop.cancel()
        self.last_run = None

    def evaluate(self, formula: str, *, is_first_run: bool = False) -> tuple[Decision | None, Json]:
        """Returns a formula's decision without applying it, and the run as Batch reports it.

        A formula that fails makes no decision, and its run shows the targets that the pool already has.
        """
        pool = self._pool
        target = pool.target
        if is_first_run and self._world.reading(scaling.TARGET_AFTER_ENABLING) == "zero":
            target = NodeCounts(0, 0)
        now = datetime.now(UTC)
        history = History(now, self._arrived_samples(now), pool.settings.slots_per_node, target, pool.current_size)
        try:
            decision = evaluate(formula, history, _dialect(self._world))
        except FormulaError as error:
            # `requeue` is Batch's default for the tasks of nodes that leave.
            unchanged = Decision(pool.target.dedicated, pool.target.spot, "requeue")
            return None, {"timestamp": timestamp(), "results": str(unchanged), "error": _run_error(error)}
        return decision, {"timestamp": timestamp(), "results": str(decision)}

    def _arrived_samples(self, now: datetime) -> list[Sample]:
        """Returns the samples that a formula can already see.

        They are dated as if the clock ran at Batch's speed and the newest had been taken just now.
        """
        lag = _LAG_BY_READING[self._world.reading(scaling.SAMPLE_LAG)]
        samples = []
        for number, values in enumerate(self._samples, start=1):
            age = SAMPLE_PERIOD * (len(self._samples) - number)
            if age >= lag:
                samples.append(Sample(now - age, values))
        return samples

    async def _sample_and_scale(self, formula: str, samples_per_interval: int) -> None:
        for tick in itertools.count():
            if tick % samples_per_interval == 0:
                decision, run = self.evaluate(formula, is_first_run=tick == 0)
                self.last_run = run
                self._world.record("formulaRun", pool=self._pool.settings.id, error=run.get("error"))
                if decision:
                    self._apply(decision)
            await self._take_next_sample()

    def _apply(self, decision: Decision) -> None:
        target = NodeCounts(*decision.target)
        if self._pool.is_at_or_resizing_to(target):
            return
        task_option = decision.deallocation
        if task_option == "retaineddata":
            self._world.notice("A formula's retaineddata was taken as taskcompletion. Azure keeps nodes longer.")
            task_option = "taskcompletion"
        self._pool.resize(target, task_option)

    async def _only_sample(self) -> None:
        while True:
            await self._take_next_sample()

    async def _take_next_sample(self) -> None:
        await asyncio.sleep(SAMPLE_PERIOD.seconds / self._world.faults.autoscale_speed)
        self._samples.append(self._pool.metrics())


def _dialect(world: World) -> Dialect:
    """Returns the dialect in which the sandbox reads formulas.

    The formula language has points that Microsoft does not document, and the fault script chooses a reading.
    """
    return Dialect(
        empty_window_fails=world.reading(scaling.NO_SAMPLES) == "refused",
        no_samples_read_as_zero=world.reading(scaling.NO_SAMPLES) == "zero",
        logic_reads_both_sides=world.reading(scaling.LOGICAL_OPERATORS) == "bothSides",
        retired_metrics_fail=world.reading(scaling.RETIRED_METRICS) == "fails",
        sunday=7 if world.reading(scaling.SUNDAY) == "seven" else 0,
    )


def _run_error(error: FormulaError) -> Json:
    """Returns a formula's failure as Batch reports it: a general message, with the line and the cause as a value."""
    if error.code == LACKS_SAMPLES:
        message = "Autoscale evaluation failed due to insufficient sample data"
    else:
        message = "The autoscale formula could not be evaluated"
    return {"code": error.code, "message": message, "values": [{"name": "Message", "value": str(error)}]}
