"""Rules for an autoscale formula that the user wrote. `batchyard.autoscale.review` does the judging."""

import functools
from collections.abc import Iterator
from datetime import date, timedelta

from batchyard.checks.rules.rule import Problem, Rule, each_pool
from batchyard.spec import PoolSpec

_PATH = "autoscale.formula"


@functools.lru_cache(maxsize=64)
def _problems(formula: str, task_slots: int, interval: timedelta, day: date) -> tuple[tuple[str, Problem], ...]:
    """Returns a pair of a rule's id and a problem, for each problem. A formula that has an error gets no warnings.

    A review is slow and four rules share its result, so it is cached.
    """
    # This is imported here because the parser is slow to load, and most configs have no formula of their own.
    from batchyard.autoscale.review import Review, requeues_by_default, retired_parts

    review = Review(formula, task_slots, interval, day)
    fault = review.fault()
    if fault:
        return (("autoscale-formula", Problem(_PATH, None, fault.message, fault.fix)),)
    problems = [("formula-retired", Problem(_PATH, None, part.message, part.fix)) for part in retired_parts(formula)]
    doubt = review.doubt()
    if doubt:
        problems.append(("formula-samples", Problem(_PATH, None, doubt.message, doubt.fix)))
    if requeues_by_default(formula):
        message = "By default, Batch stops the tasks on the nodes that it removes."
        fix = "Add `$NodeDeallocationOption = taskcompletion;`, or set it to requeue if that is what you want."
        problems.append(("formula-requeues", Problem(_PATH, None, message, fix)))
    return tuple(problems)


def _rule(rule_id: str, day: date) -> Rule:
    """Returns the rule that reports, for each pool, those of its formula's problems that have this id."""

    def find(pool: PoolSpec) -> Iterator[Problem]:
        if pool.autoscale is None or pool.autoscale.formula is None:
            return
        for found_by, problem in _problems(pool.autoscale.formula, pool.slots, pool.autoscale.interval, day):
            if found_by == rule_id:
                yield problem

    return Rule(rule_id, each_pool(find))


def rules(day: date) -> tuple[Rule, ...]:
    """Returns these rules as they stand on that day, since a formula may read the date."""
    return (
        _rule("autoscale-formula", day),
        _rule("formula-requeues", day),
        _rule("formula-retired", day),
        _rule("formula-samples", day),
    )
