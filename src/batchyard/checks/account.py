"""Rules for the account."""

from collections.abc import Iterator

from batchyard.checks.rule import Problem, Rule, repeats
from batchyard.spec import StackSpec


def _repeated_principals(spec: StackSpec) -> Iterator[Problem]:
    """Azure refuses to assign a role twice."""
    for key in ("deployers", "readers", "submitters"):
        group = getattr(spec.account, key)
        yield from repeats({f"account.{key}.{name}.principalId": each.principal_id for name, each in group.items()})


RULES = (Rule("repeated-principal", _repeated_principals),)
