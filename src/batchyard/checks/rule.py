"""What a rule is."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from batchyard.checks.catalogue import CATALOGUE
from batchyard.findings import Finding, Severity
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.parse import show


class Problem(NamedTuple):
    path: str
    value: Any
    message: str
    fix: str
    severity: Severity | None = None
    """Where it is not the rule's own."""


@dataclass(frozen=True)
class Rule:
    id: str
    find: Callable[[StackSpec], Iterable[Problem]]
    needs: tuple[str, ...] = ()
    """Config sections that must have parsed. Their defaults would give false findings."""

    def apply(self, spec: StackSpec) -> Iterator[Finding]:
        for path, value, message, fix, severity in self.find(spec):
            shown = None if value is None else show(value)
            yield Finding(self.id, path, message, fix, shown, severity or CATALOGUE[self.id].severity)


def case_clashes(section: str, names: Iterable[str]) -> Iterator[Problem]:
    first: dict[str, str] = {}
    for name in sorted(names):
        if (other := first.setdefault(name.lower(), name)) != name:
            message = f"Azure compares names without case, so this is the same as {other}."
            yield Problem(f"{section}.{name}", None, message, "Rename one of them.")


def repeats(values: Mapping[str, Hashable]) -> Iterator[Problem]:
    """`values` is by config path."""
    first: dict[Hashable, str] = {}
    for path, value in sorted(values.items()):
        if (other := first.setdefault(value, path)) != path:
            yield Problem(path, value, f"{other} is the same.", "Give each its own.")


def each_pool(find: Callable[[PoolSpec], Iterable[Problem]]) -> Callable[[StackSpec], Iterator[Problem]]:
    """For a rule whose paths start inside a pool."""

    def find_in_all(spec: StackSpec) -> Iterator[Problem]:
        for name, pool in spec.pools.items():
            yield from (problem._replace(path=f"pools.{name}.{problem.path}") for problem in find(pool))

    return find_in_all
