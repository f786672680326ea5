"""What a rule is, and the helpers that many rules share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from batchyard.checks.catalogue import CATALOGUE
from batchyard.findings import Finding, Severity
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.parse import show


class Problem(NamedTuple):
    """One thing that a rule has found. `Rule.apply` adds the rule's id to make it a `Finding`."""

    path: str
    value: Any
    """This is the value at fault, which the finding shows. With None, it shows no value."""
    message: str
    fix: str
    severity: Severity | None = None
    """If this is set, it overrides the severity that the catalogue gives the rule."""

    def under(self, parent_path: str) -> "Problem":
        """Returns this problem with its path continuing from the parent's."""
        return self._replace(path=f"{parent_path}.{self.path}")


@dataclass(frozen=True)
class Rule:
    """A function that finds problems in a config, with the id under which they are reported."""

    id: str
    """This is a key of `CATALOGUE`. Several rules may share one."""
    find: Callable[[StackSpec], Iterable[Problem]]
    needs: tuple[str, ...] = ()
    """The rule is skipped if one of these sections of the config did not parse.

    The spec then has that section's default in its place, which would give false findings.
    """
    needs_all_of: tuple[str, ...] = ()
    """The rule is skipped if even one entry of these sections did not parse, since it would miss that entry."""

    def apply(self, spec: StackSpec) -> Iterator[Finding]:
        for path, value, message, fix, severity in self.find(spec):
            shown = None if value is None else show(value)
            yield Finding(self.id, path, message, fix, shown, severity or CATALOGUE[self.id].severity)


def case_clashes(section: str, names: Iterable[str]) -> Iterator[Problem]:
    """Reports each name that differs from an earlier one only in letter case."""
    first_spellings: dict[str, str] = {}
    for name in sorted(names):
        first_spelling = first_spellings.setdefault(name.lower(), name)
        if first_spelling != name:
            message = f"Azure compares names without case, so this is the same as {first_spelling}."
            yield Problem(f"{section}.{name}", None, message, "Rename one of them.")


def repeats(values_by_path: Mapping[str, Hashable]) -> Iterator[Problem]:
    """Reports each config path that has the same value as an earlier one."""
    first_paths: dict[Hashable, str] = {}
    for path, value in sorted(values_by_path.items()):
        first_path = first_paths.setdefault(value, path)
        if first_path != path:
            yield Problem(path, value, f"{first_path} is the same.", "Give each its own.")


def each_pool(find: Callable[[PoolSpec], Iterable[Problem]]) -> Callable[[StackSpec], Iterator[Problem]]:
    """Applies `find` to every pool of a stack. The paths that it reports start inside the pool."""

    def find_in_all(spec: StackSpec) -> Iterator[Problem]:
        for name, pool in spec.pools.items():
            for problem in find(pool):
                yield problem.under(f"pools.{name}")

    return find_in_all
