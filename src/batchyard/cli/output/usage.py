"""Shows what jobs have used and cost."""

import json
import sys

import typer

from batchyard.cli.output import tables, terminal
from batchyard.cli.output.amounts import amount, plain_amount, pricing_line
from batchyard.cli.output.tables import Column, View, column
from batchyard.client.usage import UsageReport
from batchyard.cost.usage import Usage

_PIPE_COLUMNS = (
    column("name"),
    column("tasks"),
    Column("task-hours", lambda row: plain_amount(row["taskHours"])),
    Column("node-hours", lambda row: plain_amount(row["nodeHours"])),
    Column("on Spot", lambda row: plain_amount(row["spotNodeHours"])),
    Column("cost", lambda row: plain_amount(row["cost"])),
)


def show_usage(report: UsageReport, *, as_json: bool) -> None:
    """Shows the report as JSON or as a table. A terminal gets a row for the total, and a pipe gets plain numbers."""
    view = report.view
    if as_json:
        typer.echo(json.dumps(view, indent=1))
        return
    if not report.groups:
        terminal.say("No task has run in that time." if report.window.start else "No task has run.")
    elif sys.stdout.isatty():
        # The jobs that lack the label by which the report is grouped form a group without a name.
        rows = [_terminal_row("(none)" if name is None else name, usage) for name, usage in report.groups]
        rows.append(_terminal_row("total", report.total))
        # `report.by` is `job`, `pool` or `label:NAME`.
        name_heading = report.by.removeprefix("label:")
        columns = [
            column("name", name_heading),
            column("tasks"),
            column("task-hours", is_optional=True),
            column("node-hours"),
            column("on Spot", is_optional=True),
            column("cost"),
        ]
        tables.show(rows, columns)
        terminal.say("")
    else:
        tables.show(view["rows"], _PIPE_COLUMNS)
    terminal.say(pricing_line(report.pricing))
    for note in report.caveats:
        terminal.say(note)


def job_cost_line(name: str, report: UsageReport) -> str:
    """Says in one line what a job has used and cost, and what that leaves out."""
    total = report.total
    prices = report.pricing.prices
    line = f"job {name} used {_node_hours(total)} node-hours"
    if prices is None:
        return f"{line}. {pricing_line(report.pricing)}"
    return " ".join([f"{line}. Estimated cost: {_cost(total)}, without idle time, at {prices.basis}.", *report.gaps])


def _terminal_row(name: str, usage: Usage) -> View:
    return {
        "name": name,
        "tasks": f"{usage.tasks:,}",
        "task-hours": amount(usage.task_hours),
        "node-hours": _node_hours(usage),
        "on Spot": amount(usage.spot_node_hours) if usage.spot_node_hours else None,
        "cost": _cost(usage),
    }


def _node_hours(usage: Usage) -> str:
    """Formats the node-hours, as "at least" so many if some tasks ran on pools whose nodes are unknown."""
    return amount(None if usage.unknown_pools else usage.node_hours, known_part=usage.node_hours)


def _cost(usage: Usage) -> str:
    """Formats the cost, as "at least" so much if only a part of it is known."""
    return amount(usage.cost if usage.has_whole_cost else None, known_part=usage.cost)
