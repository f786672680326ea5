"""The line that leads a report, and says whether the change is safe."""

from collections.abc import Collection
from enum import Enum
from typing import NamedTuple


class Concern(Enum):
    """A reason to review a change with care. Its value completes "This change …".

    The members are in order of gravity, the gravest first, and the verdict names them in that order.
    """

    DELETES_DATA = "deletes data"
    STOPS_TASKS = "stops or removes tasks"
    MAY_STOP_TASKS = "may stop running tasks"
    RERUNS_TASKS = "reruns tasks"
    DELETES_POOL = "deletes a pool"
    INTERRUPTS_POOL = "leaves a pool without nodes for a while"
    DISTURBS_SLURM = "removes or replaces a part of Slurm"
    RECONFIGURES_SLURM = "reconfigures Slurm"
    WIDENS_ACCESS = "widens access"
    NARROWS_ACCESS = "narrows access"
    WEAKENS_ALERTS = "weakens the alerts or the budget"
    TOUCHES_OTHERS = "alters resources that are not batchyard's"
    UNFORESEEN = "has effects that the preview cannot tell"


class Item(NamedTuple):
    """One entry in a section of the report, with the concern that it raises, if any."""

    text: str
    concern: Concern | None = None


def verdict(concerns: Collection[Concern], *, has_findings: bool) -> str:
    """Returns the line, as Markdown. Findings about the config do not make a change unsafe: they only add a hint."""
    phrases = [concern.value for concern in Concern if concern in concerns]
    if not phrases:
        line = "**Safe:** the preview shows no lost data, no stopped or rerun task, and no change of access."
        return f"{line} Read its findings all the same." if has_findings else line
    *others, last = phrases
    listed = f"{', '.join(others)} and {last}" if others else last
    return f"**Review with care:** this change {listed}."
