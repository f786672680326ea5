"""Draws a simulation's nodes and tasks over time, on the terminal or in a file."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from batchyard.autoscale.simulator import Outcome
from batchyard.cli.output.terminal import rough_duration
from batchyard.errors import BatchyardError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLOCKS = " ▁▂▃▄▅▆▇█"
"""The character at each index fills that many eighths of a row."""
_EIGHTHS_PER_ROW = 8
_ROWS = 3
_TITLE_WIDTH = 6
_NUMBER_WIDTH = 10
_LABEL_WIDTH = _TITLE_WIDTH + _NUMBER_WIDTH + len("┤")
_FEWEST_COLUMNS = 20
_WIDEST_CHART = 120

_INCHES_PER_OUTCOME = 3.2
_LEAST_WIDTH_INCHES = 8
_HEIGHT_INCHES = 5
_SECONDS_PER_HOUR = 3600


def terminal_chart(outcome: Outcome, width: int) -> Iterator[str]:
    """Yields the lines of two bar charts, and of the time axis that they share."""
    timeline = outcome.timeline
    # The last column of the terminal stays free, or some terminals would wrap the line.
    columns = max(_FEWEST_COLUMNS, min(width, _WIDEST_CHART) - _LABEL_WIDTH - 1)
    yield from _bar_chart("nodes", [moment.dedicated + moment.spot for moment in timeline], columns)
    yield from _bar_chart("queued", [moment.queued for moment in timeline], columns)
    yield " " * _LABEL_WIDTH + "0" + rough_duration(timeline[-1].time).rjust(columns - 1)


def _bar_chart(title: str, values: Sequence[int], columns: int) -> Iterator[str]:
    peaks = _peak_of_each_column(values, columns)
    highest = max(peaks)
    heights_in_eighths = [math.ceil(peak * _ROWS * _EIGHTHS_PER_ROW / max(highest, 1)) for peak in peaks]
    for row in reversed(range(_ROWS)):
        if row == _ROWS - 1:
            label = f"{title:<{_TITLE_WIDTH}}{highest:>{_NUMBER_WIDTH},}┤"
        elif row == 0:
            label = "0┤"
        else:
            label = "│"
        blocks = "".join(_block(height, row) for height in heights_in_eighths)
        yield (label.rjust(_LABEL_WIDTH) + blocks).rstrip()


def _peak_of_each_column(values: Sequence[int], columns: int) -> list[int]:
    """Shrinks a series to one value for each column of a chart.

    A column shows the highest value of its stretch of time and not the mean, so that no peak is lost.
    """
    edges = [len(values) * column // columns for column in range(columns + 1)]
    peaks = []
    for start, end in itertools.pairwise(edges):
        # With fewer values than columns, some stretches would be empty.
        peaks.append(max(values[start : max(end, start + 1)]))
    return peaks


def _block(height_in_eighths: int, row: int) -> str:
    """Returns the part of a bar that lies in this row. The lowest row is 0."""
    eighths_above_floor_of_row = height_in_eighths - row * _EIGHTHS_PER_ROW
    return _BLOCKS[max(0, min(eighths_above_floor_of_row, _EIGHTHS_PER_ROW))]


def plot(outcomes: Sequence[Outcome], title: str, file: Path) -> None:
    """Saves a picture of the simulations' outcomes.

    Each outcome gets a column of two charts, with its nodes above its tasks.
    """
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise BatchyardError("--plot needs matplotlib. Install it: pip install matplotlib") from None

    width_inches = max(_LEAST_WIDTH_INCHES, _INCHES_PER_OUTCOME * len(outcomes))
    figure = Figure(figsize=(width_inches, _HEIGHT_INCHES), layout="constrained")
    # Without `parse_math=False`, matplotlib would take the text between two dollar signs for a formula.
    figure.suptitle(title, parse_math=False)
    node_charts, task_charts = figure.subplots(2, len(outcomes), sharex="col", sharey="row", squeeze=False)
    for outcome, node_chart, task_chart in zip(outcomes, node_charts, task_charts, strict=True):
        _plot_outcome(outcome, node_chart, task_chart)
    _label_row(node_charts, "nodes")
    _label_row(task_charts, "tasks")
    figure.savefig(file, dpi=110)


def _plot_outcome(outcome: Outcome, node_chart: "Axes", task_chart: "Axes") -> None:
    times, dedicated, spot, running, queued = zip(*outcome.timeline, strict=True)
    hours = [seconds / _SECONDS_PER_HOUR for seconds in times]

    blues = ("#1f4e79", "#7fb2dc")
    node_chart.stackplot(hours, dedicated, spot, labels=("dedicated", "Spot"), colors=blues, step="post")
    node_hours = outcome.dedicated_hours + outcome.spot_hours
    caption = f"{outcome.workload.name}\n{node_hours:,.1f} node-hours, {outcome.idle_share:.0%} idle"
    node_chart.set_title(caption, fontsize="medium", parse_math=False)

    green_and_orange = ("#2e7d5b", "#f0a848")
    task_chart.stackplot(hours, running, queued, labels=("running", "queued"), colors=green_and_orange, step="post")
    task_chart.set(xlabel="hours", xlim=(0, hours[-1]))


def _label_row(charts: Sequence["Axes"], label: str) -> None:
    """Gives a row of charts one labelled axis on the left, and one legend on the right."""
    from matplotlib.ticker import MaxNLocator

    charts[0].set_ylabel(label)
    charts[0].yaxis.set_major_locator(MaxNLocator(integer=True))
    charts[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for chart in charts:
        chart.spines[["top", "right"]].set_visible(False)
