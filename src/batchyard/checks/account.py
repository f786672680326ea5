"""Rules for the account."""

from collections.abc import Iterator

from batchyard.checks.rule import Problem, Rule
from batchyard.spec import StackSpec


def _repeated_principals(spec: StackSpec) -> Iterator[Problem]:
    for key, group in ((key, getattr(spec.account, key)) for key in ("deployers", "readers", "submitters")):
        first: dict[str, str] = {}
        for name, principal in sorted(group.items()):
            if (other := first.setdefault(principal.principal_id, name)) != name:
                message = f"{other} is the same principal, and Azure refuses to assign a role twice."
                yield Problem(f"account.{key}.{name}.principalId", principal.principal_id, message, "Remove one.")


RULES = (Rule("repeated-principal", _repeated_principals),)
