"""Problems found in a config, and the one report that lists them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from batchyard.errors import BatchyardError

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    """A finding is one problem in a config, with its place, its cause and its fix."""

    rule: str
    """This is the id of a rule in `batchyard.checks.catalogue`."""
    path: str
    """The problem is at this config path, such as `pools.cpu.vmSize`."""
    message: str
    fix: str
    value: str | None = None
    """This is the value at fault, ready to print. It is None if there is none, or if it could be a credential."""
    severity: Severity = "error"
    file: str | None = None
    """Together with `line`, this says where the problem is written, if that is known."""
    line: int | None = None

    def __str__(self) -> str:
        place = self.path if self.value is None else f"{self.path} = {self.value}"
        if self.line:
            place += f"  ({self.file}:{self.line})"
        return f"{place}\n    {self.message} [{self.rule}]\n    Fix: {self.fix}"


class ConfigError(BatchyardError):
    """This error lists every problem of a config at once, so that the user can fix them in one go."""

    def __init__(self, findings: Iterable[Finding], subject: str = "The batchyard config") -> None:
        self.findings: Sequence[Finding] = sorted(findings, key=lambda finding: finding.path)
        count = len(self.findings)
        noun = "problem" if count == 1 else "problems"
        paragraphs = [f"{subject} has {count} {noun}:"]
        paragraphs += [f"  {finding}" for finding in self.findings]
        super().__init__("\n\n".join(paragraphs))
