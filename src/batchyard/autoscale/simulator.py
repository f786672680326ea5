"""Replays a workload through a pool's formula. docs/autoscale.md lists what the model assumes.

The simulation jumps from one event to the next, such as a task's arrival or the end of a node's boot. All its times are
seconds from the start.
"""

import heapq
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Literal, NamedTuple

from batchyard.autoscale.evaluator import STRICT, Dialect, evaluate
from batchyard.autoscale.history import SAMPLE_PERIOD, History, Sample
from batchyard.autoscale.parser import FormulaError
from batchyard.autoscale.workload import LONGEST, Arrival, Workload

MOST_NODES = 10_000
"""The simulated Azure has capacity for this many nodes of each kind, whatever a formula asks for."""
_STEP = SAMPLE_PERIOD.total_seconds()
_HOUR = timedelta(hours=1).total_seconds()
_OUTAGE = timedelta(minutes=30).total_seconds()
"""An evicted node is replaced after this long."""
_COOL_DOWN = timedelta(minutes=45).total_seconds()
"""The simulation goes on for this long after the last task, to show the pool shrinking."""
_PATIENCE = timedelta(days=8).total_seconds()
"""Queued tasks are given up on after this long without progress, which is longer than any gap between shifts."""
_LONGEST_RUN = 3 * LONGEST.total_seconds()
"""A simulation is cut off after three times the longest span that a workload may have, even if tasks are left."""

_State = Literal["starting", "up", "leaving", "evicted", "gone"]
"""A node that is `leaving` has been removed from the pool, but is still finishing its tasks."""
_PAID_STATES: tuple[_State, ...] = ("starting", "up", "leaving")


@dataclass(frozen=True)
class PoolModel:
    """The settings of the pool that is simulated."""

    formula: str
    interval: timedelta
    task_slots: int
    """A node has this many slots. Only the formula reads the number."""
    tasks_per_node: int
    """A node runs this many tasks at once, which is fewer than its slots if a task takes several."""
    packs: bool
    """Tasks fill one node before they go to the next. Otherwise they are spread over the nodes."""
    boot: timedelta
    """A node takes tasks this long after it is allocated."""
    sample_lag: timedelta
    """The formula sees a sample this long after it is taken."""
    dialect: Dialect = STRICT


class Moment(NamedTuple):
    """The numbers of nodes and tasks at one time of a simulation."""

    time: float
    dedicated: int
    spot: int
    running: int
    queued: int


@dataclass
class Outcome:
    """What one workload came to: its waits, its node hours and its interrupted tasks."""

    workload: Workload
    timeline: list[Moment] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    """This has the seconds from each finished task's arrival to its last start, sorted once the run is over."""
    dedicated_hours: float = 0
    spot_hours: float = 0
    idle_share: float = 0
    """For this part of the time that was paid for, a place for a task stood empty."""
    requeued: int = 0
    """Tasks were put back in the queue this many times, when their node was evicted or removed."""
    killed: int = 0
    """This many tasks were ended for good, by a formula that removes nodes with `terminate`."""
    unfinished: int = 0
    errors: list[str] = field(default_factory=list)
    """This has a message for each run of the formula that failed. Such a run leaves the pool as it is."""

    def wait(self, percentile: float) -> float | None:
        """Returns the wait that this percentage of the finished tasks did not exceed, or None if none finished."""
        if not self.waits:
            return None
        rank = math.ceil(len(self.waits) * percentile / 100)
        return self.waits[rank - 1]


@dataclass(eq=False)
class _Node:
    is_spot: bool
    state: _State = "starting"
    tasks: dict[int, Arrival] = field(default_factory=dict)
    """These are running on the node, each under the number that it got when it started.

    A task is represented by the arrival that brought it, which all the tasks of that arrival share.
    """


def _removal_order(node: _Node) -> tuple[bool, int, bool]:
    """Returns the key that sorts nodes for removal.

    Evicted nodes are removed first, then those with the fewest tasks, and among those the ones still starting.
    """
    return (node.state != "evicted", len(node.tasks), node.state == "up")


def simulate(pool: PoolModel, workload: Workload, start: datetime) -> Outcome:
    return _Simulation(pool, workload, start).run()


class _Simulation:
    """One replay of a workload through a pool."""

    def __init__(self, pool: PoolModel, workload: Workload, start: datetime) -> None:
        self.pool = pool
        self.start = start
        self.outcome = Outcome(workload)
        self.now = 0.0

        # This is a heap of each event's time, number and action. The numbers keep events of one time in order.
        self.events: list[tuple[float, int, Callable[[], None]]] = []
        self.numbers = itertools.count()

        self.future_arrivals = deque(workload.arrivals)
        self.queue: deque[Arrival] = deque()
        self.running = 0
        self.busy_seconds = 0.0
        self.last_progress = 0.0

        # A dict serves as a set that keeps its order, so that a simulation can be repeated.
        self.nodes: dict[_Node, None] = {}
        # The next task goes to the first of these. A node that is no longer up is dropped when its turn comes.
        self.nodes_with_room: deque[_Node] = deque()
        # This counts the nodes by whether they are Spot nodes and by state, which saves going through them all.
        self.node_counts: Counter[tuple[bool, _State]] = Counter()
        # These are the numbers of dedicated and Spot nodes that the formula last asked for.
        self.target = (0, 0)

        # A sample waits here until `sample_lag` has passed. It then moves to `samples`, which the formula sees.
        self.samples_on_their_way: deque[Sample] = deque()
        self.samples: list[Sample] = []
        self.last_sampled = 0.0

    def run(self) -> Outcome:
        for time in self.outcome.workload.evictions:
            self._after(time, self._evict)
        self._after(0, self._run_formula)
        self._schedule_next_arrival()
        for time in itertools.count(0, _STEP):
            self._run_events_until(time)
            self._sample_if_due()
            dedicated = self._count(is_spot=False)
            spot = self._count(is_spot=True)
            self.outcome.timeline.append(Moment(time, dedicated, spot, self.running, len(self.queue)))
            if self._is_over():
                break
        return self._summed_up()

    def _run_events_until(self, time: float) -> None:
        while self.events and self.events[0][0] <= time:
            event_time, _, action = heapq.heappop(self.events)
            self._advance_clock(event_time)
            action()
            self._start_queued_tasks()
        self._advance_clock(time)

    def _is_over(self) -> bool:
        if self.future_arrivals:
            return False
        if self.now > _LONGEST_RUN:
            return True
        if self.running:
            return False
        quiet_seconds = self.now - self.last_progress
        if self.queue:
            return quiet_seconds >= _PATIENCE
        # A formula with a long interval still gets two runs in which to shrink the pool.
        return quiet_seconds >= max(_COOL_DOWN, 2 * self.pool.interval.total_seconds())

    def _summed_up(self) -> Outcome:
        outcome = self.outcome
        paid_task_seconds = (outcome.dedicated_hours + outcome.spot_hours) * _HOUR * self.pool.tasks_per_node
        if paid_task_seconds:
            outcome.idle_share = max(0.0, 1 - self.busy_seconds / paid_task_seconds)
        outcome.unfinished = len(self.queue) + self.running
        outcome.waits.sort()
        return outcome

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._at(self.now + seconds, action)

    def _at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self.events, (time, next(self.numbers), action))

    def _count(self, *, is_spot: bool, states: tuple[_State, ...] = _PAID_STATES) -> int:
        return sum(self.node_counts[is_spot, state] for state in states)

    def _advance_clock(self, time: float) -> None:
        seconds = time - self.now
        if seconds == 0:
            return
        self.outcome.dedicated_hours += self._count(is_spot=False) * seconds / _HOUR
        self.outcome.spot_hours += self._count(is_spot=True) * seconds / _HOUR
        self.busy_seconds += self.running * seconds
        self.now = time

    def _schedule_next_arrival(self) -> None:
        if self.future_arrivals:
            self._at(self.future_arrivals[0].time, self._arrive)

    def _arrive(self) -> None:
        arrival = self.future_arrivals.popleft()
        self.last_progress = self.now
        self.queue.extend(itertools.repeat(arrival, arrival.tasks))
        self._schedule_next_arrival()

    def _start_queued_tasks(self) -> None:
        while self.queue and self.nodes_with_room:
            node = self.nodes_with_room.popleft()
            if node.state != "up":
                continue
            number = next(self.numbers)
            task = self.queue.popleft()
            node.tasks[number] = task
            self.running += 1
            wait = self.now - task.time
            self._after(task.duration, partial(self._finish_task, node, number, wait))
            if len(node.tasks) < self.pool.tasks_per_node:
                self._offer_room(node)

    def _offer_room(self, node: _Node) -> None:
        """Puts a node in line for the next task.

        A pool that packs gives its next task to a node that has some already. Otherwise the nodes take turns.
        """
        if self.pool.packs and node.tasks:
            self.nodes_with_room.appendleft(node)
        else:
            self.nodes_with_room.append(node)

    def _finish_task(self, node: _Node, number: int, wait: float) -> None:
        if number not in node.tasks:
            # The task was stopped when its node was evicted or removed.
            return
        was_full = len(node.tasks) == self.pool.tasks_per_node
        del node.tasks[number]
        self.running -= 1
        self.last_progress = self.now
        self.outcome.waits.append(wait)
        if node.state == "leaving" and not node.tasks:
            self._set_state(node, "gone")
        elif was_full:
            # A node that was not full is in line already.
            self._offer_room(node)

    def _stop_tasks(self, node: _Node, *, requeue: bool) -> None:
        self.running -= len(node.tasks)
        if requeue:
            self.queue.extendleft(reversed(node.tasks.values()))
            self.outcome.requeued += len(node.tasks)
        else:
            self.outcome.killed += len(node.tasks)
        node.tasks.clear()

    def _set_state(self, node: _Node, state: _State) -> None:
        self.node_counts[node.is_spot, node.state] -= 1
        self.node_counts[node.is_spot, state] += 1
        node.state = state
        if state == "gone":
            del self.nodes[node]

    def _add_node(self, *, is_spot: bool) -> None:
        node = _Node(is_spot)
        self.nodes[node] = None
        self.node_counts[is_spot, node.state] += 1
        self._after(self.pool.boot.total_seconds(), partial(self._finish_boot, node))

    def _finish_boot(self, node: _Node) -> None:
        if node.state == "starting":
            self._set_state(node, "up")
            self._offer_room(node)

    def _evict(self) -> None:
        """Takes every second Spot node away."""
        spot_nodes = [node for node in self.nodes if node.is_spot and node.state in ("starting", "up")]
        for node in spot_nodes[::2]:
            self._stop_tasks(node, requeue=True)
            self._set_state(node, "evicted")
            self._after(_OUTAGE, partial(self._replace_evicted, node))

    def _replace_evicted(self, node: _Node) -> None:
        if node.state == "evicted":
            self._set_state(node, "gone")
            self._add_node(is_spot=True)

    def _sample_if_due(self) -> None:
        if self.now < self.last_sampled + _STEP:
            return
        self.last_sampled = self.now
        dedicated = self._count(is_spot=False)
        spot = self._count(is_spot=True)
        evicted = self._count(is_spot=True, states=("evicted",))
        usable = self._count(is_spot=False, states=("up",)) + self._count(is_spot=True, states=("up",))
        values = {
            "ActiveTasks": len(self.queue),
            "RunningTasks": self.running,
            "PendingTasks": len(self.queue) + self.running,
            "SucceededTasks": len(self.outcome.waits),
            "FailedTasks": self.outcome.killed,
            "CPUPercent": 100 * self.running / max(1, (dedicated + spot) * self.pool.tasks_per_node),
            "CurrentDedicatedNodes": dedicated,
            "CurrentLowPriorityNodes": spot + evicted,
            "PreemptedNodeCount": evicted,
            "UsableNodeCount": usable,
        }
        self.samples_on_their_way.append(Sample(self.start + timedelta(seconds=self.now), values))

    def _run_formula(self) -> None:
        self._after(self.pool.interval.total_seconds(), self._run_formula)
        # If samples have no lag, a run sees the one that is taken at its own moment.
        self._sample_if_due()
        now = self.start + timedelta(seconds=self.now)
        while self.samples_on_their_way and self.samples_on_their_way[0].time <= now - self.pool.sample_lag:
            self.samples.append(self.samples_on_their_way.popleft())
        dedicated = self._count(is_spot=False)
        # Batch goes on counting a node that has been evicted.
        spot = self._count(is_spot=True, states=(*_PAID_STATES, "evicted"))
        history = History(now, self.samples, self.pool.task_slots, self.target, nodes=(dedicated, spot))
        try:
            decision = evaluate(self.pool.formula, history, self.pool.dialect)
        except FormulaError as error:
            self.outcome.errors.append(str(error))
            return
        self.target = decision.target
        self._resize(min(decision.dedicated, MOST_NODES), decision.deallocation, is_spot=False)
        self._resize(min(decision.spot, MOST_NODES), decision.deallocation, is_spot=True)

    def _resize(self, target: int, deallocation: str, *, is_spot: bool) -> None:
        present = self._count(is_spot=is_spot, states=("starting", "up", "evicted"))
        if present <= target:
            for _ in range(target - present):
                self._add_node(is_spot=is_spot)
            return
        candidates = [node for node in self.nodes if node.is_spot == is_spot and node.state != "leaving"]
        for node in heapq.nsmallest(present - target, candidates, key=_removal_order):
            if deallocation in ("requeue", "terminate"):
                self._stop_tasks(node, requeue=deallocation == "requeue")
            self._set_state(node, "leaving" if node.tasks else "gone")
