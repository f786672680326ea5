"""Samples a pool and applies its formula, on a clock that runs faster than Batch's."""

import asyncio
import itertools
from collections import deque
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from batchyard.autoscale.evaluator import SAMPLE_PERIOD, Decision, History, Sample, evaluate
from batchyard.autoscale.parser import FormulaError, parse
from batchyard.sandbox.batch.wire import BatchError, invalid, seconds
from batchyard.sandbox.world import Json, timestamp

if TYPE_CHECKING:
    from batchyard.sandbox.batch.pool import Pool


def require_valid(formula: str, interval: str) -> None:
    if not 300 <= (seconds(interval) or 0) <= 168 * 3600:
        raise invalid("autoScaleEvaluationInterval", interval, "It runs from 5 minutes to 168 hours.")
    try:
        parse(formula)
    except FormulaError as error:
        raise BatchError(400, error.code, str(error)) from None


class Autoscaler:
    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._samples: deque[dict[str, float]] = deque(maxlen=2880)
        self._loop: asyncio.Task[None] | None = None
        self.last_run: Json | None = None

    def start(self, formula: str, interval: str) -> None:
        self.stop()
        self._loop = asyncio.create_task(self._run(formula, round((seconds(interval) or 0) / SAMPLE_PERIOD.seconds)))

    def stop(self) -> None:
        if self._loop:
            self._loop.cancel()
        self.last_run = None

    def evaluate(self, formula: str) -> tuple[Decision | None, Json]:
        """A formula that fails leaves the targets as they are."""
        now, pool = datetime.now(UTC), self._pool
        samples = [
            Sample(now - SAMPLE_PERIOD * (len(self._samples) - n), values) for n, values in enumerate(self._samples)
        ]
        try:
            decision = evaluate(formula, History(now, samples, pool.slots, pool.target))
        except FormulaError as error:
            results = str(Decision(*pool.target, "requeue"))
            return None, {
                "timestamp": timestamp(),
                "results": results,
                "error": {"code": error.code, "message": str(error)},
            }
        return decision, {"timestamp": timestamp(), "results": str(decision)}

    async def _run(self, formula: str, samples_an_interval: int) -> None:
        pool = self._pool
        for tick in itertools.count():
            if tick % samples_an_interval == 0:
                decision, self.last_run = self.evaluate(formula)
                if decision and not pool.has_size((decision.dedicated, decision.spot)):
                    pool.resize((decision.dedicated, decision.spot), decision.deallocation)
            await asyncio.sleep(SAMPLE_PERIOD.seconds / pool.world.faults.autoscale_speed)
            self._samples.append(self._sample())

    def _sample(self) -> dict[str, float]:
        pool = self._pool
        jobs = [job for job in pool.account.jobs.values() if job.pool_id.lower() == pool.id.lower()]
        active = sum(task.state == "active" for job in jobs if job.state == "active" for task in job.queue)
        running = sum(len(node.tasks) for node in pool.nodes.values())
        succeeded = sum(node.tasks_succeeded for node in pool.nodes.values())
        return {
            "ActiveTasks": active,
            "RunningTasks": running,
            "PendingTasks": active + running,
            "SucceededTasks": succeeded,
            "FailedTasks": sum(node.tasks_run for node in pool.nodes.values()) - succeeded,
            "CPUPercent": 100 * running / max(1, len(pool.nodes) * pool.slots),
            "CurrentDedicatedNodes": len(pool.members(dedicated=True)),
            "CurrentLowPriorityNodes": len(pool.members(dedicated=False)),
            "PreemptedNodeCount": sum(node.state == "preempted" for node in pool.nodes.values()),
            "UsableNodeCount": sum(node.state in ("idle", "running") for node in pool.nodes.values()),
        }
