"""What a formula can see of its pool: the samples that Batch takes of each metric, and the pool's present size."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

SAMPLE_PERIOD = timedelta(seconds=30)
"""Batch takes a sample this often."""
METRICS = (
    "ActiveTasks",
    "RunningTasks",
    "PendingTasks",
    "SucceededTasks",
    "FailedTasks",
    "CPUPercent",
    "CurrentDedicatedNodes",
    "CurrentLowPriorityNodes",
    "PreemptedNodeCount",
    "UsableNodeCount",
    "TaskSlotsPerNode",
)
"""A formula can read these, each with a `$` before its name."""
RETIRED_METRICS = (
    "WallClockSeconds",
    "MemoryBytes",
    "DiskBytes",
    "DiskReadBytes",
    "DiskWriteBytes",
    "DiskReadOps",
    "DiskWriteOps",
    "NetworkInBytes",
    "NetworkOutBytes",
    "SampleNodeCount",
)
"""Batch has retired these. A formula that still names one may fail, or may read 0."""


@dataclass(frozen=True, slots=True)
class Sample:
    """The values of a pool's metrics at one time."""

    time: datetime
    values: Mapping[str, float]
    """The value of each metric. A metric that is left out is 0."""


@dataclass(frozen=True)
class History:
    """All that a formula can see of its pool at one moment."""

    now: datetime
    samples: Sequence[Sample] = ()
    """These are the samples that have arrived, oldest first. There are none just after autoscale is switched on."""
    task_slots: int = 1
    target: tuple[int, int] = (0, 0)
    """These are the pool's targets for dedicated and Spot nodes, which a formula can read before it sets them."""
    nodes: tuple[int, int] = (0, 0)
    """The pool has this many dedicated and Spot nodes now. Batch knows that without any samples."""

    def between(self, start: datetime, end: datetime) -> tuple[Sequence[Sample], float]:
        """Returns the samples after `start` and up to `end`, and the percentage of the expected ones that arrived."""
        first = bisect.bisect(self.samples, start, key=lambda sample: sample.time)
        last = bisect.bisect(self.samples, end, key=lambda sample: sample.time)
        expected = max(1.0, (end - start) / SAMPLE_PERIOD)
        return self.samples[first:last], min(100.0, 100 * (last - first) / expected)

    def values_of(self, metric: str, samples: Sequence[Sample]) -> tuple[float, ...]:
        if metric == "TaskSlotsPerNode":
            # This is a setting of the pool, so it is the same in every sample.
            return (float(self.task_slots),) * len(samples)
        return tuple(float(sample.values.get(metric, 0)) for sample in samples)

    def latest(self, metric: str) -> float:
        """Returns what a bare name such as `$ActiveTasks` stands for in a formula, with no `.GetSample(…)` after it."""
        known_without_samples = {
            "CurrentDedicatedNodes": self.nodes[0],
            "CurrentLowPriorityNodes": self.nodes[1],
            "TaskSlotsPerNode": self.task_slots,
        }
        if metric in known_without_samples:
            return float(known_without_samples[metric])
        if not self.samples:
            return 0.0
        return float(self.samples[-1].values.get(metric, 0))
