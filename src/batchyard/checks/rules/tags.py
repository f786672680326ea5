"""Rules for a pool's own tags. A pool gets those in addition to the stack's tags."""

from collections.abc import Iterator

from batchyard.checks.rules.rule import Problem, Rule, case_clashes, each_pool
from batchyard.plan.pool.inputs import HASH_TAG
from batchyard.plan.pool.tags import pool_tags
from batchyard.spec import PoolSpec, StackSpec
from batchyard.spec.tags import MOST_TAGS


def _name_clashes(pool: PoolSpec) -> Iterator[Problem]:
    yield from case_clashes("tags", pool.tags)
    for name in pool.tags:
        if name.lower() == HASH_TAG.lower():
            yield Problem(f"tags.{name}", None, "batchyard uses this tag itself.", "Rename it.")


def _too_many(spec: StackSpec) -> Iterator[Problem]:
    for name, pool in spec.pools.items():
        count = len(pool_tags(spec.tags, pool.tags))
        if count > MOST_TAGS:
            message = (
                f"With the stack's, the pool has {count} tags. Azure allows 50, and batchyard keeps one for itself."
            )
            yield Problem(f"pools.{name}.tags", None, message, f"Remove {count - MOST_TAGS}.")


RULES = (
    Rule("name-clash", each_pool(_name_clashes)),
    Rule("out-of-range", _too_many),
)
