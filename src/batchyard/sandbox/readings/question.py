"""A question is one row of the table of what is unknown about Azure."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    """An open question about Azure, with its possible answers, which are called readings."""

    name: str
    """Under `readings` in a fault script, this key is the "switch" that chooses which answer the sandbox acts out. It
    also names the question in the live test's report."""
    text: str
    readings: Mapping[str, str]
    """This says what each possible answer means. The first is the sandbox's default. That is the one which is
    hardest for batchyard, unless `evidence` gives a reason for a milder one."""
    evidence: str
    """This says what is known, and then what batchyard does to be safe. A "recording" is a log of real Batch traffic,
    from the tests of Microsoft's own SDKs and tools."""
    live_step: str
    """This says what `pytest -m live` does to settle the question, or why it cannot."""
    why_no_switch: str = ""
    """If the sandbox cannot act out the readings, this says why."""

    @property
    def default_reading(self) -> str:
        """Returns the reading that the sandbox acts out unless a fault script chooses another."""
        return next(iter(self.readings))
