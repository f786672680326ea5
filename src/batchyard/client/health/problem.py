"""What the health check finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from batchyard.client.jobs.listing import WorkSummary
from batchyard.spec.times import format_duration

Remedy = Literal["repair", "repair-again", "resize", "other-size"]
"""How repairing the pool would help.

- `repair`: an ordinary repair puts the problem right.
- `repair-again`: earlier repairs have given up, so the next must be told to try again.
- `resize`: a repair asks for the missing nodes again.
- `other-size`: a repair moves the pool to another of its VM sizes.
"""


@dataclass(frozen=True)
class Problem:
    """One thing that needs a person."""

    rule: str
    """This is the rule of the health check that found the problem, such as `missing-pool`."""
    kind: str
    """This is what has the problem: a `pool`, `job`, `schedule`, `certificate` or `account`."""
    name: str
    """This says which one of that kind it is."""
    message: str
    advice: str = ""
    """This is the part of the fix that depends on the cause. The command line adds the rule's general advice."""
    pool: str | None = None
    """This is the config's name of the pool that the problem is about, or that the job runs on."""
    stranded: WorkSummary | None = None
    """This is the job or schedule, if the problem is that its pool is gone."""
    remedy: Remedy | None = None


@dataclass(frozen=True)
class Health:
    """The result of one check."""

    account_url: str
    pools_checked: int
    problems: Sequence[Problem]
    ignored: Sequence[Problem]
    """The user has asked to ignore these, so they are not among `problems`."""
    notes: Sequence[str]
    """These say what the check could not see, and what it has left to a deploy that seems to be running."""


def time_since(moment: datetime, now: datetime) -> str:
    """Writes how long ago something was, to the minute."""
    minutes = max(int((now - moment).total_seconds() // 60), 0)
    if not minutes:
        return "under a minute"
    return format_duration(timedelta(minutes=minutes))
