"""Shows the outcomes of `batchyard autoscale simulate`."""

import shutil
import sys
from collections.abc import Sequence

from rich.console import Console

from batchyard.autoscale.simulator import Outcome
from batchyard.cli.output import tables
from batchyard.cli.output.charts import terminal_chart
from batchyard.cli.output.tables import View, column
from batchyard.cli.output.terminal import rough_duration, say, warn
from batchyard.cli.output.text import one_line
from batchyard.client.project.simulation import Simulation

_COLUMNS = (
    column("scenario"),
    column("tasks"),
    column("nodeHours", "node-hours", "{:,.1f}".format),
    column("idleShare", "idle", "{:.0%}".format),
    column("medianWaitSeconds", "median wait", rough_duration),
    column("p95WaitSeconds", "95% wait", rough_duration),
    column("requeued"),
    column("spotNodeHours", "on Spot", "{:,.1f}".format, is_optional=True),
)


def show_outcomes(simulation: Simulation, *, as_json: bool) -> None:
    outcomes = simulation.outcomes
    rows = [_row(outcome) | _cost_fields(outcome, simulation) for outcome in outcomes]
    if as_json:
        tables.show(rows, _COLUMNS, as_json=True)
    else:
        width = shutil.get_terminal_size().columns
        for outcome in outcomes:
            lines = [one_line(outcome.workload.name), *terminal_chart(outcome, width)]
            # The bars are written as UTF-8, because the console's own encoding may lack them.
            sys.stdout.buffer.write(("\n".join(lines) + "\n\n").encode())
        sys.stdout.flush()
        Console().print(tables.build_table(rows, _COLUMNS, width))
        sys.stdout.write(f"\n{_costs_text(rows, simulation)}\n")
    for outcome in outcomes:
        _report_problems(outcome)


def _row(outcome: Outcome) -> dict[str, object]:
    """Returns an outcome's figures. The JSON has them all, and the table only those in `_COLUMNS`."""
    return {
        "scenario": outcome.workload.name,
        "tasks": sum(arrival.tasks for arrival in outcome.workload.arrivals),
        "peakNodes": max(moment.dedicated + moment.spot for moment in outcome.timeline),
        "nodeHours": round(outcome.dedicated_hours + outcome.spot_hours, 2),
        "spotNodeHours": round(outcome.spot_hours, 2),
        "idleShare": round(outcome.idle_share, 3),
        "medianWaitSeconds": _wait_seconds(outcome, percentile=50),
        "p95WaitSeconds": _wait_seconds(outcome, percentile=95),
        "longestWaitSeconds": _wait_seconds(outcome, percentile=100),
        "requeued": outcome.requeued,
        "killed": outcome.killed,
        "unfinished": outcome.unfinished,
        "formulaErrors": len(outcome.errors),
    }


def _cost_fields(outcome: Outcome, simulation: Simulation) -> dict[str, object]:
    basis = simulation.prices.basis if simulation.prices else None
    money: dict[str, object] = {"cost": None, "idleCost": None, "diskCost": None, "prices": basis}
    cost = simulation.cost_of(outcome)
    if cost is not None:
        money["cost"] = round(cost, 2)
        money["idleCost"] = round(cost * outcome.idle_share, 2)
    disk_cost = simulation.disk_cost_of(outcome)
    if disk_cost is not None:
        least, most = disk_cost
        money["diskCost"] = {"min": round(least, 2), "max": round(most, 2)}
    return money


def _costs_text(rows: Sequence[View], simulation: Simulation) -> str:
    if simulation.prices is None:
        return "What the VMs cost is unknown. `batchyard cost` says why."
    lines = [f"What the VMs cost, at {simulation.prices.basis}:"]
    for row in rows:
        amount = "unknown" if row["cost"] is None else f"{row['cost']:,.2f}, of which {row['idleCost']:,.2f} was idle"
        lines.append(f"  {one_line(row['scenario'])}: {amount}")
    lines.append("What their disks add:")
    for row in rows:
        lines.append(f"  {one_line(row['scenario'])}: {_span_text(row['diskCost'])}")
    return "\n".join([*lines, *map(one_line, simulation.prices.notes)])


def _span_text(span: View | None) -> str:
    if span is None:
        return "unknown"
    if span["min"] == span["max"]:
        return f"{span['min']:,.2f}"
    return f"{span['min']:,.2f} to {span['max']:,.2f}"


def _wait_seconds(outcome: Outcome, percentile: int) -> float | None:
    """Returns a percentile of the tasks' waits in whole seconds, or None if no task has finished."""
    seconds = outcome.wait(percentile)
    if seconds is None:
        return None
    return round(seconds)


def _report_problems(outcome: Outcome) -> None:
    name = outcome.workload.name
    if outcome.errors:
        warn(f"{name}: the formula failed {len(outcome.errors):,} time(s). {outcome.errors[0]}")
    if outcome.killed:
        say(f"error: {name}: {outcome.killed:,} task(s) were terminated with their nodes.")
    if outcome.unfinished:
        duration = rough_duration(outcome.timeline[-1].time)
        say(f"error: {name}: {outcome.unfinished:,} task(s) had not finished after {duration}.")
