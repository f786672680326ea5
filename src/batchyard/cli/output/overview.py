"""The screen of `batchyard status`, and its forms for a pipe."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from batchyard.cli.output import columns, tables
from batchyard.cli.output.amounts import amount, json_amount, plain_amount, pricing_line
from batchyard.cli.output.heat_map import heat_map
from batchyard.cli.output.jobs import stranded_line, work_row
from batchyard.cli.output.tables import Column, View
from batchyard.cli.output.text import one_line
from batchyard.client.jobs.listing import WorkSummary
from batchyard.client.status import Status

JOBS_ON_SCREEN = 12
"""`batchyard status` reads this many of the most urgent jobs for a screen, and any other with tasks too wide to run."""
_BAR_WIDTH = 16
_LINES_BESIDE_MAP = 4
"""The map of the nodes leaves this many lines for the account, a problem, and the sign that the screen is cut off."""


def print_json(statuses: Iterable[Status]) -> None:
    """Prints each status as one line of JSON."""
    for status in statuses:
        document = {
            "account": status.account_url,
            "pools": status.pools,
            "jobs": [{**work_row(job), "failures": job.failures, "tooWide": _too_wide(job)} for job in status.jobs],
            "olderJobs": status.jobs_left_out,
            "strandedSchedules": [work_row(schedule) for schedule in status.stranded_schedules],
            "quota": status.quotas,
            "cost": _cost_json(status),
        }
        sys.stdout.write(f"{json.dumps(document)}\n")
        sys.stdout.flush()


def print_lines(statuses: Iterable[Status]) -> None:
    """Prints each status as tab-separated lines.

    Each line starts with the kind of thing that it describes, and an empty line parts one status from the next.
    """
    separator = ""
    for status in statuses:
        lines = [f"pool\t{tables.pipe_line(pool, columns.POOLS_IN_BRIEF)}" for pool in status.pools]
        lines += _cost_lines(status)
        lines += [f"job\t{tables.pipe_line(job.view, columns.JOBS_IN_BRIEF)}" for job in status.jobs]
        lines += [f"quota\t{tables.pipe_line(quota, columns.QUOTAS)}" for quota in status.quotas]
        problems = [*_pool_errors(status), *_stranded_work(status), *_wide_tasks(status), *_failed_tasks(status)]
        lines += [f"error\t{problem}" for problem in problems]
        sys.stdout.write(separator + "".join(f"{line}\n" for line in lines))
        sys.stdout.flush()
        separator = "\n"


def draw_once(status: Status) -> None:
    console = Console()
    console.print(_screen(status, console.width, console.height))


def draw_live(statuses: Iterable[Status]) -> None:
    """Draws each status in the place of the one before."""
    with Live(auto_refresh=False) as live:
        for status in statuses:
            live.update(_screen(status, live.console.width, live.console.height), refresh=True)


def _screen(status: Status, width: int, height: int) -> RenderableType:
    """Lays out one status for a terminal.

    The map of the nodes and the problems come first, and the jobs last, since a short terminal cuts off the end.
    """
    parts: list[RenderableType] = [Text(one_line(status.account_url), "bold")]
    parts += heat_map(status.node_map, width, height - _LINES_BESIDE_MAP)
    # These lines wrap and are never cut, since the cause or the fix is at their end.
    for line in (*_pool_errors(status), *_stranded_work(status), *_wide_tasks(status)):
        parts.append(Text(line, "red"))
    for line in _failed_tasks(status):
        parts.append(Text(line, "red", no_wrap=True, overflow="ellipsis"))

    jobs = [job.view for job in status.jobs]
    hourly = Column("an hour", lambda pool: amount(status.hourly[pool["id"]].total), is_optional=True)
    parts += _section(status.pools, [*columns.POOLS_IN_BRIEF, hourly], width, if_none="No pools.")
    if status.pools:
        parts.append(Text(one_line(_total_cost(status)), "dim"))
    parts += _section(status.quotas, columns.QUOTAS, width, if_none="No quota.")
    parts += _section(jobs, _job_columns(jobs, width), width, if_none="No jobs.")
    if status.jobs_left_out:
        parts.append(Text(f"and {status.jobs_left_out:,} more: batchyard job list", "dim"))
    return Group(*parts)


def _total_cost(status: Status) -> str:
    prices = status.pricing.prices
    if prices is None:
        return pricing_line(status.pricing)
    return f"Nodes and their disks, an hour: {amount(status.total_hourly, status.known_hourly)}, at {prices.basis}."


def _cost_lines(status: Status) -> list[str]:
    """Returns a line for each pool's hourly cost, and one for their total with the prices that it is at."""
    if not status.pools:
        return []
    lines = [f"cost\t{pool['name']}\t{plain_amount(status.hourly[pool['id']].total)}" for pool in status.pools]
    return [*lines, f"total\t{plain_amount(status.total_hourly)}\t{one_line(pricing_line(status.pricing))}"]


def _cost_json(status: Status) -> View:
    pools = {}
    for pool in status.pools:
        cost = status.hourly[pool["id"]]
        pools[pool["name"]] = {
            "hourly": json_amount(cost.total),
            "vms": json_amount(cost.vms),
            "disks": json_amount(cost.disks),
        }
    return {
        "currency": status.pricing.currency,
        "pricesAsOf": status.pricing.as_of,
        "hourly": json_amount(status.total_hourly),
        "knownHourly": json_amount(status.known_hourly),
        "pools": pools,
        "notes": [pricing_line(status.pricing), *status.pricing.assumptions],
    }


def _section(rows: Sequence[View], row_columns: Sequence[Column], width: int, *, if_none: str) -> list[RenderableType]:
    empty_line = Text()
    if not rows:
        return [empty_line, Text(if_none)]
    return [empty_line, tables.build_table(rows, row_columns, width)]


def _job_columns(jobs: Sequence[View], width: int) -> list[Column]:
    """Chooses the columns of the table of jobs.

    Each job keeps to one line. Where the sentence about its tasks would wrap, narrow columns take its place.
    """
    progress = Column("progress", _progress_bar, is_optional=True)
    tasks_on_one_line = dataclasses.replace(columns.JOB_TASKS, wraps=False)
    # The progress bar is not measured, since a table that is too wide drops its optional columns.
    if tables.fits(jobs, [columns.JOB_ID, columns.JOB_STATE, columns.JOB_POOL, tasks_on_one_line], width):
        return [columns.JOB_ID, columns.JOB_STATE, columns.JOB_POOL, progress, columns.JOB_TASKS]
    return [
        columns.JOB_ID,
        columns.JOB_STATE,
        dataclasses.replace(columns.JOB_POOL, is_optional=True),
        progress,
        Column("succeeded", lambda job: f"{job['tasks']['succeeded']}/{job['tasks']['total']}"),
        Column("failed", lambda job: job["tasks"]["failed"] or None),
        Column("running", lambda job: job["tasks"]["running"] or None),
    ]


def _progress_bar(job: View) -> str:
    tasks = job["tasks"]
    if tasks["total"] == 0:
        return ""
    finished = tasks["succeeded"] + tasks["failed"]
    filled: int = finished * _BAR_WIDTH // tasks["total"]
    return "█" * filled + "░" * (_BAR_WIDTH - filled)


def _pool_errors(status: Status) -> list[str]:
    lines = []
    for pool in status.pools:
        lines += [one_line(f"pool {pool['name']}: {error}") for error in pool["errors"]]
    return lines


def _stranded_work(status: Status) -> list[str]:
    """Returns a line for each job or schedule whose pool is gone. Only such work has a `remedy`."""
    return [stranded_line(work) for work in (*status.jobs, *status.stranded_schedules) if work.remedy]


def _wide_tasks(status: Status) -> list[str]:
    return [one_line(f"job {job.view['id']}: too wide. {_too_wide(job)}") for job in status.jobs if job.wide_tasks]


def _too_wide(job: WorkSummary) -> str | None:
    """Describes the job's queued tasks that need more slots than a node has, or returns None if it has none."""
    wide = job.wide_tasks
    if wide is None:
        return None
    return (
        f"A node of {job.view['pool']} has {wide.node_slots} task slot(s), which is too few for {wide}. They will "
        f"never start. Give the pool {wide.widest_slots} slots or more, or end them with `batchyard task terminate`."
    )


def _failed_tasks(status: Status) -> list[str]:
    """Returns one line for each job that has failed tasks."""
    lines = []
    for job in status.jobs:
        if not job.failures:
            continue
        line = f"job {job.view['id']}: failed: {', '.join(map(_task_with_cause, job.failures))}"
        unnamed = job.view["tasks"]["failed"] - len(job.failures)
        if unnamed > 0:
            line += f" and {unnamed:,} more"
        lines.append(one_line(line))
    return lines


def _task_with_cause(task: View) -> str:
    if task["exitCode"]:
        return f"{task['id']} (exit {task['exitCode']})"
    return f"{task['id']} ({task['failure']})"
