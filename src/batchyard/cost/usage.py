"""Adds up the time that tasks have run, their share of their nodes, and what that share costs."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import NamedTuple

from batchyard.cost.nodes import Hardware
from batchyard.cost.prices import PriceList
from batchyard.plan.job.tasks import GATE_PREFIX
from batchyard.plan.wire import Body

RUN_FIELDS = "id,state,executionInfo,nodeInfo,requiredSlots,multiInstanceSettings"
"""This module reads these fields of a task, so whoever lists the tasks must ask Batch for them."""
_SECONDS_AN_HOUR = 3600


class Window(NamedTuple):
    """The period whose usage is added up. `end` is the present, and a `start` of None takes in all of the past."""

    start: datetime | None
    end: datetime


class NodeKind(NamedTuple):
    """Whether a node is a Spot node, and whether that is only a guess."""

    is_spot: bool
    is_guess: bool = False


class Placement(NamedTuple):
    """Where a task ran, and how much room it took there."""

    pool_id: str
    kind: NodeKind
    slots: int
    instances: int
    """A multi-instance task has this many whole nodes. It is 0 for any other task."""


@dataclass
class Runs:
    """The sum of some tasks' latest runs."""

    tasks: int = 0
    hours: float = 0
    earlier_runs: int = 0
    """Batch has retried or requeued the tasks this often, and keeps no times of those runs."""

    def add(self, task: Body, hours: float) -> None:
        self.hours += hours
        # A gate is a task that batchyard adds to a job. Its time counts, but it is not one of the user's tasks.
        if not task["id"].startswith(GATE_PREFIX):
            self.tasks += 1
        info = task["executionInfo"]
        self.earlier_runs += info.get("retryCount", 0) + info.get("requeueCount", 0)


@dataclass
class Usage:
    """What some tasks have used. The node-hours and the cost leave out the tasks for which they are not known."""

    tasks: int = 0
    task_hours: float = 0
    node_hours: float = 0
    spot_node_hours: float = 0
    cost: float = 0
    earlier_runs: int = 0
    tasks_taken_as_dedicated: int = 0
    """It is only a guess that these tasks ran on dedicated nodes."""
    tasks_taken_as_spot: int = 0
    """It is only a guess that these tasks ran on Spot nodes."""
    unknown_pools: set[str] = field(default_factory=set)
    """Tasks ran on these pools, of whose nodes nothing is known."""
    unpriced_sizes: set[str] = field(default_factory=set)

    @property
    def has_whole_cost(self) -> bool:
        return not self.unknown_pools and not self.unpriced_sizes

    def add(self, other: "Usage") -> None:
        for each in fields(self):
            ours = getattr(self, each.name)
            theirs = getattr(other, each.name)
            setattr(self, each.name, ours | theirs if isinstance(ours, set) else ours + theirs)


def hours_in(window: Window, task: Body) -> float | None:
    """Returns how much of a task's latest run lies in the window, or None if it has no run there."""
    info = task.get("executionInfo") or {}
    has_node = bool((task.get("nodeInfo") or {}).get("poolId"))
    state = task["state"].lower()
    if state not in ("running", "completed") or not info.get("startTime") or not has_node:
        return None
    start = datetime.fromisoformat(info["startTime"])
    end = window.end
    if state == "completed":
        end = datetime.fromisoformat(info.get("endTime") or info["startTime"])
    if window.start:
        if end < window.start:
            return None
        start = max(start, window.start)
    # This machine's clock may be behind Batch's.
    return max((end - start).total_seconds(), 0) / _SECONDS_AN_HOUR


def placement_of(task: Body, kind: NodeKind) -> Placement:
    instances = 0
    if task.get("multiInstanceSettings"):
        instances = task["multiInstanceSettings"].get("numberOfInstances", 1)
    return Placement(task["nodeInfo"]["poolId"], kind, task.get("requiredSlots", 1), instances)


def usage_of(runs: Runs, placement: Placement, hardware: Hardware | None, prices: PriceList | None) -> Usage:
    """Returns what runs in one place have used. `hardware` and `prices` are None if they are not known."""
    usage = Usage(tasks=runs.tasks, task_hours=runs.hours, earlier_runs=runs.earlier_runs)
    if hardware is None:
        usage.unknown_pools.add(placement.pool_id)
        return usage
    # A multi-instance task has whole nodes. Any other has its share of one node's slots, and at most all of them.
    nodes = placement.instances or placement.slots / max(hardware.task_slots, placement.slots)
    usage.node_hours = runs.hours * nodes
    is_spot, is_guess = placement.kind
    if is_spot:
        usage.spot_node_hours = usage.node_hours
    if is_guess and is_spot:
        usage.tasks_taken_as_spot = runs.tasks
    elif is_guess:
        usage.tasks_taken_as_dedicated = runs.tasks
    hourly = hardware.hourly(prices, spot=is_spot) if prices else None
    if hourly is None:
        usage.unpriced_sizes.add(f"{hardware.vm_size} (Spot)" if is_spot else hardware.vm_size)
    else:
        usage.cost = usage.node_hours * hourly
    return usage
