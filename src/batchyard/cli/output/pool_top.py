"""Draws the load of a pool's nodes."""

import json
from statistics import fmean

import typer

from batchyard.cli.output import tables
from batchyard.cli.output.tables import Column, View, column
from batchyard.cli.output.terminal import say
from batchyard.client.nodes import short_node_id


def _percent_column(title: str, key: str, *, is_optional: bool = False) -> Column:
    """Makes a column of whole percentages. Where a node has a figure for each GPU, it shows their mean."""

    def value(row: View) -> int | None:
        figures = row[key] if isinstance(row[key], list) else [row[key]]
        known = [figure for figure in figures if figure is not None]
        return round(fmean(known)) if known else None

    return Column(title, value, lambda percent: f"{percent}%", is_optional=is_optional)


_COLUMNS = [
    column("index", "#"),
    column("id", "node", short_node_id),
    column("state"),
    column("runningTasks", "tasks"),
    _percent_column("cpu", "cpu"),
    _percent_column("mean cpu", "meanCpu", is_optional=True),
    _percent_column("memory", "memory"),
    _percent_column("disk", "disk"),
    _percent_column("gpu", "gpu"),
    _percent_column("gpu memory", "gpuMemory", is_optional=True),
    # Under `samples`, a row says how fresh the node's figures are. A terminal shows that only if they are not fresh.
    column("samples", brief=lambda freshness: "" if freshness == "fresh" else freshness),
]


def show_top(pool: str, view: View, *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(view, indent=1))
        return
    tables.show(view["nodes"], _COLUMNS, if_none=f"{pool} has no nodes that are up.")
    for note in view["notes"]:
        say(note)
    for advice in view["advice"]:
        say(advice["message"])
