"""Polling with a deadline, which every wait in batchyard is built on, and the types that those waits share."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

_SHORTEST_PAUSE_SECONDS = 0.25
_PAUSE_SHARE = 0.04

Progress = Callable[[str], None]
"""A wait calls this with a line that says how it is getting on. The receiver drops repeated lines."""


@dataclass(frozen=True)
class DrainPolicy:
    """How long a drain waits for running tasks to finish, and what happens to those that do not."""

    timeout: timedelta
    requeue: bool
    """If set, the caller goes on at the deadline and lets Batch requeue the tasks. Otherwise it fails."""
    finishes_jobs: bool = False
    """If set, a roll lets the stack's jobs run their queued tasks on the old pool too."""


def polls(timeout: timedelta, longest_pause: float = 60) -> Iterator[None]:
    """Yields at once, then at growing intervals, and a last time at the deadline.

    An interval is 4% of the time waited so far, so long waits make few requests and overshoot by little.
    `longest_pause` caps it, in seconds.
    """
    start = time.monotonic()
    yield
    while True:
        waited = time.monotonic() - start
        left = timeout.total_seconds() - waited
        if left <= 0:
            return
        pause = max(_SHORTEST_PAUSE_SECONDS, _PAUSE_SHARE * waited)
        time.sleep(min(pause, longest_pause, left))
        yield


def wait_until(condition: Callable[[], bool], timeout: timedelta) -> bool:
    """Polls the condition. Returns False if it still does not hold at the deadline."""
    return any(condition() for _ in polls(timeout))
