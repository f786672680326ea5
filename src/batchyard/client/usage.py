"""Works out the node-hours and the cost of a stack's jobs, from their tasks' run times. No bill names a job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypedDict

from batchyard.client.errors import InvalidArgument
from batchyard.client.jobs.lookup import concerns_stack
from batchyard.client.pricing import Pricing, read_pricing
from batchyard.client.workspace import Workspace
from batchyard.cost.usage import Usage, Window, usage_of
from batchyard.dataplane.jobs.attempts import FIELDS, Attempts, group_attempts, whole_counts
from batchyard.dataplane.jobs.hardware_history import POOL_FIELDS, HardwareHistory
from batchyard.dataplane.jobs.hardware_marks import noted_hardware
from batchyard.dataplane.jobs.task_runs import NodeKinds, RunsByPlace, read_runs
from batchyard.dataplane.transport.client import metadata_of
from batchyard.dataplane.transport.concurrency import in_order
from batchyard.dataplane.views import labels_of, pool_of
from batchyard.plan.wire import OWNER_KEY, Body, iso_time

_BY_LABEL = "label:"
_DECIMAL_PLACES = 6
_MOST_NAMES_IN_A_NOTE = 5
_BEFORE_BATCH = datetime(2000, 1, 1, tzinfo=UTC)
"""No task is older than this. A window starts here at the earliest, so a huge `since` cannot overflow a date."""
_UNSEEN = (
    "This is not the bill. It cannot see idle nodes and slots, the start of nodes, jobs' prepare and release, deleted "
    "jobs and tasks, a task's runs before its last, storage or the network."
)


class UsageFigures(TypedDict):
    """What some tasks have used. A figure is None if it is not known for all of them."""

    tasks: int
    taskHours: float
    nodeHours: float | None
    spotNodeHours: float | None
    cost: float | None
    knownNodeHours: float
    knownCost: float
    """This and `knownNodeHours` leave out the tasks for which they are not known."""
    earlierRuns: int
    """Batch has retried or requeued the tasks this often. It keeps no times of those runs, so no figure counts them."""


class UsageRow(UsageFigures):
    name: str | None
    """This is None for the jobs that lack the label."""


class UsageView(TypedDict):
    by: str
    since: str | None
    currency: str | None
    pricesAsOf: str | None
    rows: list[UsageRow]
    total: UsageFigures
    notes: list[str]


@dataclass(frozen=True)
class UsageReport:
    """The usage of each job, pool or value of a label, with the dearest first."""

    by: str
    window: Window
    pricing: Pricing
    groups: Sequence[tuple[str | None, Usage]]
    total: Usage

    @property
    def view(self) -> UsageView:
        return {
            "by": self.by,
            "since": iso_time(self.window.start) if self.window.start else None,
            "currency": self.pricing.currency,
            "pricesAsOf": self.pricing.as_of,
            "rows": [{"name": name, **_figures(usage)} for name, usage in self.groups],
            "total": _figures(self.total),
            "notes": [self.pricing.basis, *self.caveats],
        }

    @property
    def caveats(self) -> list[str]:
        """These sentences are the `gaps`, together with what any such report assumes and cannot see."""
        return [*self.pricing.assumptions, *self.gaps, _UNSEEN]

    @property
    def gaps(self) -> list[str]:
        """These sentences say what is missing from these very figures."""
        total = self.total
        gaps = []
        if total.unknown_pools:
            gaps.append(
                f"Some tasks ran on pools that are gone, and of unknown size: {_name_a_few(total.unknown_pools)}."
            )
        # Without any prices, `pricing.basis` already says that none are known.
        if total.unpriced_sizes and self.pricing.prices:
            gaps.append(f"The price of these nodes or their disks is not known: {_name_a_few(total.unpriced_sizes)}.")
        if total.tasks_taken_as_dedicated or total.tasks_taken_as_spot:
            gaps.append(
                "Some nodes are gone, so their kind is guessed from their ids: "
                f"{total.tasks_taken_as_dedicated:,} task(s) count as dedicated, "
                f"and {total.tasks_taken_as_spot:,} as Spot."
            )
        if total.earlier_runs:
            gaps.append(f"{total.earlier_runs:,} earlier run(s) of retried or requeued tasks are not counted.")
        return gaps


def require_grouping(by: str) -> None:
    is_by_label = by.startswith(_BY_LABEL) and by != _BY_LABEL
    if by not in ("job", "pool") and not is_by_label:
        raise InvalidArgument(f"Usage cannot be grouped by `{by}`. Give job, pool or label:NAME.", "by")


def read_usage(workspace: Workspace, by: str = "job", since: timedelta | None = None) -> UsageReport:
    """Reads the usage of the stack's jobs, and of other people's jobs on its pools."""
    require_grouping(by)
    if since is not None and since <= timedelta(0):
        raise InvalidArgument("The time to look back must be more than zero.", "since")
    now = datetime.now(UTC)
    start = None if since is None else now - min(since, now - _BEFORE_BATCH)
    return _report(workspace, _jobs_of_stack(workspace), by, Window(start, now))


def count_tasks_to_price(workspace: Workspace, job: Attempts) -> int:
    """Tells how much work `read_job_usage` would be, without listing a task."""
    return whole_counts(workspace.batch, job).total


def read_job_usage(workspace: Workspace, job: Attempts) -> UsageReport:
    """Reads the usage of one job, with all its attempts."""
    return _report(workspace, [job], "job", Window(None, datetime.now(UTC)))


def _jobs_of_stack(workspace: Workspace) -> list[Attempts]:
    """Returns the jobs that listings show, and other tools' jobs on the pools that the stack is known to have had."""
    ours = []
    outsiders = []
    for job in workspace.batch.list("/jobs", select=FIELDS):
        if concerns_stack(workspace, job):
            ours.append(job)
        elif OWNER_KEY not in metadata_of(job):
            outsiders.append(job)
    former_pools = {pool_id for job in ours for pool_id in noted_hardware(job)}
    return group_attempts([*ours, *(job for job in outsiders if pool_of(job).lower() in former_pools)])


def _report(workspace: Workspace, jobs: Sequence[Attempts], by: str, window: Window) -> UsageReport:
    pricing = read_pricing(workspace)
    groups: dict[str | None, Usage] = defaultdict(Usage)
    total = Usage()
    for job, runs_by_place in _runs(workspace, jobs, window):
        for (placement, hardware), runs in runs_by_place.items():
            usage = usage_of(runs, placement, hardware, pricing.prices)
            groups[_group_name(workspace, by, job, placement.pool_id)].add(usage)
            total.add(usage)
    dearest_first = sorted(groups.items(), key=lambda group: (-group[1].cost, -group[1].task_hours, group[0] or ""))
    return UsageReport(by, window, pricing, dearest_first, total)


def _runs(workspace: Workspace, jobs: Sequence[Attempts], window: Window) -> Iterator[tuple[Attempts, RunsByPlace]]:
    batch = workspace.batch
    attempts = [(job, attempt) for job in jobs for attempt in job.jobs]
    nodes = NodeKinds(batch)
    history = HardwareHistory([attempt for _, attempt in attempts], batch.list("/pools", select=POOL_FIELDS))

    def read(job_and_attempt: tuple[Attempts, Body]) -> tuple[Attempts, RunsByPlace]:
        job, attempt = job_and_attempt
        return job, read_runs(batch, attempt, window, nodes, history)

    yield from in_order(read, attempts)


def _group_name(workspace: Workspace, by: str, job: Attempts, pool_id: str) -> str | None:
    if by == "job":
        # A schedule's jobs are called SCHEDULE:job-N, and count together.
        return job.name.partition(":")[0]
    if by == "pool":
        return workspace.pool_name(workspace.existing_pool_id(pool_id) or pool_id.lower())
    return labels_of(job.latest).get(by.removeprefix(_BY_LABEL))


def _figures(usage: Usage) -> UsageFigures:
    node_hours = round(usage.node_hours, _DECIMAL_PLACES)
    cost = round(usage.cost, _DECIMAL_PLACES)
    return {
        "tasks": usage.tasks,
        "taskHours": round(usage.task_hours, _DECIMAL_PLACES),
        "nodeHours": None if usage.unknown_pools else node_hours,
        "spotNodeHours": None if usage.unknown_pools else round(usage.spot_node_hours, _DECIMAL_PLACES),
        "cost": cost if usage.has_whole_cost else None,
        "knownNodeHours": node_hours,
        "knownCost": cost,
        "earlierRuns": usage.earlier_runs,
    }


def _name_a_few(names: set[str]) -> str:
    text = ", ".join(sorted(names)[:_MOST_NAMES_IN_A_NOTE])
    if len(names) > _MOST_NAMES_IN_A_NOTE:
        text += f" and {len(names) - _MOST_NAMES_IN_A_NOTE:,} more"
    return text
