"""Problems found in a config, and the one report that lists them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from batchyard.errors import BatchyardError

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Finding:
    rule: str
    path: str
    message: str
    fix: str
    value: str | None = None
    severity: Severity = "error"
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = self.path if self.value is None else f"{self.path} = {self.value}"
        place += f"  ({self.file}:{self.line})" if self.line else ""
        return f"{place}\n    {self.message} [{self.rule}]\n    Fix: {self.fix}"


class ConfigError(BatchyardError):
    def __init__(self, findings: Iterable[Finding], subject: str = "The batchyard config") -> None:
        self.findings: Sequence[Finding] = sorted(findings, key=lambda finding: finding.path)
        count = len(self.findings)
        heading = f"{subject} has {count} problem{'s' if count != 1 else ''}:"
        super().__init__("\n\n".join([heading, *(f"  {finding}" for finding in self.findings)]))
