"""The command `batchyard autoscale simulate`."""

import enum
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from batchyard.cli.advice import usage_errors
from batchyard.cli.options import AsJson, after, duration_option

app = typer.Typer(help="Try a pool's autoscale formula without Azure.", no_args_is_help=True, rich_markup_mode=None)

_SHORTEST_TASK = timedelta(seconds=1)
_LONGEST_TASK = timedelta(days=7)
_LONGEST_DELAY = timedelta(days=1)


class Scenario(enum.StrEnum):
    """The built-in workloads."""

    COLD_START = "cold-start"
    BURST = "burst"
    STEADY = "steady"
    EVICTIONS = "evictions"


@app.command()
def simulate(
    name: Annotated[str, typer.Argument(metavar="POOL", help="Its name in the config.")],
    file: Annotated[Path | None, typer.Option("--file", "-f", metavar="FILE", help="The stack file.")] = None,
    stack: Annotated[str | None, typer.Option("--stack", "-s", metavar="NAME", help="Or the stack's name.")] = None,
    scenarios: Annotated[
        list[Scenario] | None, typer.Option("--scenario", help="Repeatable. By default all of them.")
    ] = None,
    arrivals: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Your own tasks, in the columns time, duration and count.")
    ] = None,
    task_time: Annotated[timedelta, duration_option(help="How long a task runs.")] = after("10m"),
    boot: Annotated[timedelta, duration_option(help="Until a new node takes tasks.")] = after("4m"),
    sample_lag: Annotated[timedelta, duration_option(help="Until the formula sees a sample.")] = after("1m"),
    start: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M"], metavar="TIME", help="In UTC. By default Monday, 09:00."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it in an .svg or .png file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay tasks through a pool's formula, and show the cost and the waits."""
    from batchyard.cli.output import charts, terminal
    from batchyard.cli.output.simulation import show_outcomes
    from batchyard.client.project.simulation import Timings, simulate_pool
    from batchyard.client.project.stack_files import chosen_stack_file

    if plot and plot.suffix.lower() not in (".svg", ".png"):
        raise typer.BadParameter("Give a name that ends in .svg or .png.", param_hint="--plot")
    if not _SHORTEST_TASK <= task_time <= _LONGEST_TASK or max(boot, sample_lag) > _LONGEST_DELAY:
        raise typer.BadParameter("--task-time runs from 1s to 7d, and --boot and --sample-lag up to 1d.")
    if file and stack:
        # batchyard's first release accepted both options together, so this is a warning and not an error.
        terminal.warn(f"--stack is ignored, because --file names {file}. Give only one of them.")
    with usage_errors():
        file = file or chosen_stack_file(stack)
    if not scenarios and not arrivals:
        scenarios = list(Scenario)
    if start:
        start = start.replace(tzinfo=UTC)

    scenario_names = [scenario.value for scenario in scenarios or []]
    simulation = simulate_pool(file, name, scenario_names, arrivals, Timings(task_time, boot, sample_lag, start))

    show_outcomes(simulation, as_json=as_json)
    for warning in simulation.warnings:
        terminal.warn(warning)
    if plot:
        charts.plot(simulation.outcomes, f"Simulated autoscaling of {name} ({simulation.vm_size})", plot)
    # The formula has failed if, in any scenario, it left tasks unfinished or killed some by removing their nodes.
    if any(outcome.unfinished or outcome.killed for outcome in simulation.outcomes):
        raise typer.Exit(1)
