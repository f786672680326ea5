"""Lets a rule judge the body that Azure gets for a pool, so that a key and an override meet the same rule."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from batchyard.checks.rules.rule import Problem, Rule
from batchyard.findings import Severity
from batchyard.plan.pool.capacity import Nodes, most_nodes
from batchyard.plan.pool.deployed import as_deployed, is_patched, value_at, with_deployed_scale
from batchyard.plan.pool.inputs import plan_pool
from batchyard.plan.slurm.cluster import as_scaled
from batchyard.plan.stack_context import StackContext
from batchyard.plan.wire import Body
from batchyard.spec import PoolSpec, StackSpec

SECTIONS_OF_A_BODY = ("applications", "certificates", "network", "registries", "storage")
"""The sections of the config, beside `pools`, that a pool's body is rendered from."""


class Setting(NamedTuple):
    """One input of a pool's body, with the key of the config that renders it."""

    key: str
    """A path inside the pool's config."""
    input: str
    """A path inside the body, with dots between its steps."""


@dataclass(frozen=True)
class Rendered:
    """A pool as Azure gets it, with its overrides applied.

    An override may have any shape, so these methods give an empty result where the body has an unexpected one.
    """

    pool: PoolSpec
    """The pool's spec, with the VM size and the image that it has once the overrides are applied."""
    body: Body
    most: Nodes | None
    """The most nodes that the pool can have. None if the user's own formula or a senseless override hides that."""
    max_nodes: int | None
    """The most nodes of both kinds that it can have at once, or None as for `most`."""

    def value(self, setting: Setting) -> Any:
        return value_at(self.body, setting.input)

    def word(self, setting: Setting) -> str:
        """Returns the choice of an enum in lower case, since Azure ignores its case, or "" if there is none."""
        return str(self.value(setting) or "").lower()

    def items(self, setting: Setting) -> list[Any]:
        value = self.value(setting)
        return list(value) if isinstance(value, list | tuple) else []

    def is_patched(self, setting: Setting) -> bool:
        """Tells whether the pool's `overrides` change this setting."""
        return is_patched(self.pool.overrides, setting.input)

    def path(self, setting: Setting) -> str:
        """Returns the place in the pool's config that decides a setting."""
        return f"overrides.{setting.input}" if self.is_patched(setting) else setting.key

    def mild_for_override(self, setting: Setting) -> Severity | None:
        """Returns `warning` if the setting comes from an override, and otherwise None, for the rule's own severity.

        Use it for a mistake that Azure may accept, since an override that Azure accepts must still deploy.
        """
        return "warning" if self.is_patched(setting) else None

    def problem(self, setting: Setting, message: str, fix: str, severity: Severity | None = None) -> Problem:
        return Problem(self.path(setting), None, message, fix, severity)


def rendered_pools(spec: StackSpec) -> Iterator[tuple[str, Rendered]]:
    """Yields the name of each pool, with the pool as Azure gets it."""
    stack_context = StackContext(spec)
    for name, pool in spec.pools.items():
        # This copy only serves to count nodes. It has the size that the overrides or Slurm give the pool.
        sized = with_deployed_scale(pool)
        if spec.slurm and name in spec.slurm.pools:
            sized = as_scaled(pool, spec.slurm.pools[name])
        body = plan_pool(name, pool, stack_context).inputs
        most = most_nodes(sized) if sized else None
        max_nodes = sized.max_nodes if sized else None
        yield name, Rendered(as_deployed(pool), body, most, max_nodes)


def rendered_rule(rule_id: str, find: Callable[[Rendered], Iterable[Problem]]) -> Rule:
    """Makes a rule that applies `find` to every pool. The paths that it reports start inside the pool."""

    def find_in_all(spec: StackSpec) -> Iterator[Problem]:
        for name, rendered in rendered_pools(spec):
            for problem in find(rendered):
                yield problem.under(f"pools.{name}")

    return Rule(rule_id, find_in_all, needs=SECTIONS_OF_A_BODY)
